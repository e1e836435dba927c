//! A failure domain: some hosts, perhaps on a site of their own, and what differs for machines there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    IdentityReference, LocalReference, SecretReference, TemplateSelector,
    schema::{NIC, ZONE, keyed_by, rule, set},
};

/// Hosts that tend to fail together, such as a rack or a datacenter.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "!has(self.credentialsRef) || !has(self.identityRef)",
    "credentialsRef cannot be used with identityRef: remove one of them"
))]
pub struct FailureDomain {
    /// The name by which Machines refer to the domain.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// The Proxmox hosts in the domain.
    #[schemars(length(min = 1), transform = set)]
    pub nodes: Vec<String>,
    /// The entry of `zoneConfig` for machines in this domain that name no `network.zone`.
    #[schemars(regex(pattern = ZONE))]
    pub zone: Option<String>,
    /// Whether control-plane machines may be put here. By default true.
    pub control_plane: Option<bool>,
    /// The Secret for the domain's own Proxmox cluster or lone host. Without it or `identityRef`,
    /// the domain is on the cluster's default site.
    pub credentials_ref: Option<SecretReference>,
    /// Like `credentialsRef`, but through a ProxmoxIdentity.
    pub identity_ref: Option<IdentityReference>,
    /// The region in the meta-data of every guest on the domain's site, as the cloud controller and
    /// the CSI plugin know it. By default the Proxmox cluster's name.
    #[schemars(regex(pattern = ZONE))]
    pub region: Option<String>,
    /// What differs from the machine's own spec when its Machine asks for this domain.
    pub overrides: Option<Overrides>,
}

impl FailureDomain {
    pub fn allows_control_plane(&self) -> bool {
        self.control_plane.unwrap_or(true)
    }
}

/// Settings that take the place of a machine's own.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "[has(self.templateID), has(self.templateName), has(self.templateSelector), has(self.imageRef)].filter(given, given).size() <= 1",
    "set at most one of templateID, templateName, templateSelector and imageRef"
))]
pub struct Overrides {
    /// VMID of the template to clone.
    #[serde(rename = "templateID")]
    pub template_id: Option<i32>,
    /// Name of the template to clone.
    #[schemars(length(min = 1))]
    pub template_name: Option<String>,
    /// Finds the template by its tags.
    pub template_selector: Option<TemplateSelector>,
    /// A ProxmoxImage in this namespace, which is kept on the domain's site.
    pub image_ref: Option<LocalReference>,
    /// Storage for the disks of a full clone, and for every data disk.
    #[schemars(length(min = 1))]
    pub storage: Option<String>,
    /// Storage for the ISO with the bootstrap data.
    #[schemars(length(min = 1))]
    pub seed_storage: Option<String>,
    /// Proxmox resource pool that the VM joins.
    #[schemars(length(min = 1))]
    pub pool: Option<String>,
    /// The bridge and VLAN of each device. One that the machine does not have is ignored.
    #[schemars(length(max = 32), transform = keyed_by("name"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub network_devices: Vec<DeviceOverride>,
}

impl Overrides {
    pub fn names_a_template(&self) -> bool {
        self.template_id.is_some()
            || self.template_name.is_some()
            || self.template_selector.is_some()
            || self.image_ref.is_some()
    }
}

/// Where one network device is connected.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceOverride {
    /// The device's slot in Proxmox, `net0` to `net31`.
    #[schemars(length(min = 4), regex(pattern = NIC))]
    pub name: String,
    /// Bridge or SDN vnet to connect to.
    #[schemars(length(min = 1))]
    pub bridge: Option<String>,
    /// VLAN tag, or 0 for none.
    #[schemars(range(min = 0, max = 4094))]
    pub vlan: Option<u16>,
}
