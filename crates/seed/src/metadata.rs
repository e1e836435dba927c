//! The `meta-data` file: who the machine is and where it runs.
//!
//! Every key is always written, because cloud-init renders a missing one as a marker and goes on.
//! Keys that become Node labels are always valid label values.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::Serialize;

use crate::Error;

const MAX_LABEL_LENGTH: usize = 63;

/// What the guest learns about itself. Templates read it as `ds.meta_data.<key>`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// The VM's SMBIOS UUID.
    pub instance_id: String,
    pub hostname: String,
    pub provider_id: String,
    pub region: String,
    /// The Proxmox host's name, which is what the CSI plugin expects of a zone.
    pub zone: String,
    pub proxmox_node: String,
    pub instance_type: String,
    pub kubernetes_version: Option<String>,
    /// For the kubelet, which reports both families only if it is told its addresses.
    pub ipv4_address: Option<Ipv4Addr>,
    pub ipv6_address: Option<Ipv6Addr>,
    /// For kube-vip, when the address is not known as the manifest is written.
    pub control_plane_endpoint: Option<Endpoint>,
}

/// Where the cluster's API server listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Document<'a> {
    instance_id: &'a str,
    local_hostname: &'a str,
    hostname: &'a str,
    provider_id: &'a str,
    region: String,
    zone: String,
    #[serde(rename = "proxmox_node")]
    proxmox_node: String,
    instance_type: String,
    kubernetes_version: &'a str,
    ipv4_address: String,
    ipv6_address: String,
    control_plane_endpoint_host: &'a str,
    control_plane_endpoint_port: String,
}

impl Metadata {
    pub(crate) fn render(&self) -> Result<String, Error> {
        for (field, value) in [
            ("instance-id", &self.instance_id),
            ("hostname", &self.hostname),
        ] {
            if value.is_empty() {
                return Err(Error::invalid(field, "must not be empty"));
            }
        }
        let endpoint = self.control_plane_endpoint.as_ref();
        let document = Document {
            instance_id: &self.instance_id,
            local_hostname: &self.hostname,
            hostname: &self.hostname,
            provider_id: &self.provider_id,
            region: label_value(&self.region),
            zone: label_value(&self.zone),
            proxmox_node: label_value(&self.proxmox_node),
            instance_type: label_value(&self.instance_type),
            kubernetes_version: self.kubernetes_version.as_deref().unwrap_or_default(),
            ipv4_address: text(self.ipv4_address),
            ipv6_address: text(self.ipv6_address),
            control_plane_endpoint_host: endpoint.map_or("", |e| &e.host),
            control_plane_endpoint_port: text(endpoint.map(|e| e.port)),
        };
        serde_saphyr::to_string(&document).map_err(|e| Error::write("meta-data", e))
    }
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The nearest valid label value. A kubelet refuses to start with an invalid one.
pub fn label_value(text: &str) -> String {
    let is_edge = |c: char| !c.is_ascii_alphanumeric();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let value: String = text
        .trim_start_matches(is_edge)
        .chars()
        .map(|c| if allowed(c) { c } else { '-' })
        .take(MAX_LABEL_LENGTH)
        .collect();
    value.trim_end_matches(is_edge).to_owned()
}
