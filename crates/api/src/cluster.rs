//! ProxmoxCluster: how to reach Proxmox, and the hosts and addresses that machines may use.

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    ApiEndpoint, DEFAULT_ZONE, FailureDomain, IdentityReference, IpFamily, MachineDefaults,
    ProxmoxClusterStatus, SecretReference,
    ranges::{AddressSet, RangeError},
    schema::{ZONE, keyed_by, rule, set},
};

const IS_DURATION: &str =
    "self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$') && self != ''";

/// What the user asks of a cluster.
#[skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "ProxmoxCluster",
    doc = "The Proxmox side of one Kubernetes cluster: credentials, hosts and addresses.",
    namespaced,
    status = "ProxmoxClusterStatus",
    derive = "Default",
    derive = "PartialEq",
    category = "cluster-api",
    printcolumn(
        name = "Cluster",
        type_ = "string",
        json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"
    ),
    printcolumn(
        name = "Endpoint",
        type_ = "string",
        json_path = ".spec.controlPlaneEndpoint.host"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "State",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[schemars(transform = rule(
    "!has(self.controlPlaneEndpointClaim) || !has(self.externalManagedControlPlane) || !self.externalManagedControlPlane",
    "controlPlaneEndpointClaim cannot be used with externalManagedControlPlane: remove one of them"
))]
#[schemars(transform = rule(
    "!has(self.credentialsRef) || !has(self.identityRef)",
    "credentialsRef cannot be used with identityRef: remove one of them"
))]
pub struct ProxmoxClusterSpec {
    /// Where the cluster's API server answers. Keep the address out of the ranges for machines.
    /// Leave it out with `controlPlaneEndpointClaim` or `externalManagedControlPlane`.
    #[schemars(transform = rule("has(self.port)", "controlPlaneEndpoint.port is missing: set it, usually to 6443"))]
    pub control_plane_endpoint: Option<ApiEndpoint>,
    /// Takes the control plane's address from the cluster's ranges, for as long as it exists,
    /// and writes it to `controlPlaneEndpoint`. Write `{}` for the defaults.
    pub control_plane_endpoint_claim: Option<ControlPlaneEndpointClaim>,
    /// True when another provider runs the control plane and fills in `controlPlaneEndpoint`.
    #[schemars(extend("default" = false))]
    pub external_managed_control_plane: Option<bool>,
    /// The Secret with the Proxmox URL and API token. Without it, the manager's own are used.
    pub credentials_ref: Option<SecretReference>,
    /// A ProxmoxIdentity that gives the credentials, and confines the cluster's machines.
    pub identity_ref: Option<IdentityReference>,
    /// Hosts of the default site that machines may run on. A machine's own list replaces this one.
    /// With neither, a VM stays on its template's host.
    #[schemars(transform = set)]
    pub allowed_nodes: Vec<String>,
    /// Values for the fields that a machine leaves out. A change reaches running VMs, and replaces none.
    pub machine_defaults: Option<MachineDefaults>,
    /// Tunes placement and cloning.
    pub scheduler_hints: Option<SchedulerHints>,
    /// Groups of hosts to publish to Cluster API, which then spreads machines over them. Without
    /// them, machines are still spread over hosts.
    #[schemars(length(max = 100), transform = keyed_by("name"))]
    pub failure_domains: Vec<FailureDomain>,
    /// IPv4 addresses for machines. Not needed when they use DHCP or `ipPoolRef`.
    pub ipv4_config: Option<IpConfig>,
    /// IPv6 addresses for machines. Not needed when they use DHCP or `ipPoolRef`.
    pub ipv6_config: Option<IpConfig>,
    /// IP addresses of the machines' name servers.
    #[schemars(length(min = 1), transform = set)]
    pub dns_servers: Vec<String>,
    /// Further networks, each with its own addresses. A machine picks one with `network.zone`.
    #[schemars(transform = keyed_by("zone"))]
    pub zone_config: Vec<ZoneConfig>,
    /// Proxmox storage for the ISO that carries a machine's bootstrap data. It must allow ISO
    /// images. By default one is chosen among the host's.
    #[schemars(length(min = 1))]
    pub seed_storage: Option<String>,
    /// How long the deletion of a machine waits for a dead host, or for one of several sites, such as
    /// `30m` or `1h30m`. Then the machine is abandoned, and its VM is destroyed when the host
    /// returns. By default it waits without limit.
    #[schemars(length(max = 32), transform = rule(
        IS_DURATION,
        "abandonAfter is not a duration: write hours, minutes and seconds, such as 30m or 1h30m"
    ))]
    pub abandon_after: Option<String>,
    /// How long one of several sites may be unavailable before its failure domains are withdrawn from
    /// new control-plane machines. By default `5m`. A shorter `abandonAfter` takes its place.
    #[schemars(length(max = 32), transform = rule(
        IS_DURATION,
        "withdrawAfter is not a duration: write hours, minutes and seconds, such as 5m or 1h30m"
    ))]
    pub withdraw_after: Option<String>,
}

impl ProxmoxClusterSpec {
    pub fn is_externally_managed_control_plane(&self) -> bool {
        self.external_managed_control_plane.unwrap_or(false)
    }

    /// `abandonAfter`, parsed. `None` means never.
    pub fn abandon_after(&self) -> Result<Option<Duration>, InvalidDuration> {
        self.abandon_after.as_deref().map(duration).transpose()
    }

    /// `withdrawAfter`, parsed.
    pub fn withdraw_after(&self) -> Result<Duration, InvalidDuration> {
        (self.withdraw_after.as_deref()).map_or(Ok(Duration::from_mins(5)), duration)
    }

    /// The percentage of a host's memory that may be allocated; 0 turns the check off.
    pub fn memory_adjustment(&self) -> u64 {
        self.scheduler_hints
            .as_ref()
            .and_then(|hints| hints.memory_adjustment)
            .unwrap_or(100)
    }

    /// The limit on clones and destroys that run at once on one storage, if the user set one.
    pub fn max_clones_per_storage(&self) -> Option<u32> {
        self.scheduler_hints.as_ref()?.max_clones_per_storage
    }

    pub fn failure_domain(&self, name: &str) -> Option<&FailureDomain> {
        self.failure_domains
            .iter()
            .find(|domain| domain.name == name)
    }

    /// The network of a zone, or the cluster's own for no zone. `None` if there is no such zone.
    pub fn zone(&self, name: Option<&str>) -> Option<Zone<'_>> {
        let name = name.unwrap_or(DEFAULT_ZONE);
        self.zones().find(|zone| zone.name == name)
    }

    /// The cluster's own network, named [`DEFAULT_ZONE`], and then those of `zoneConfig`.
    pub fn zones(&self) -> impl Iterator<Item = Zone<'_>> {
        let own = Zone {
            name: DEFAULT_ZONE,
            ipv4_config: self.ipv4_config.as_ref(),
            ipv6_config: self.ipv6_config.as_ref(),
            dns_servers: &self.dns_servers,
        };
        std::iter::once(own).chain(self.zone_config.iter().map(|zone| Zone {
            name: &zone.zone,
            ipv4_config: zone.ipv4_config.as_ref(),
            ipv6_config: zone.ipv6_config.as_ref(),
            dns_servers: if zone.dns_servers.is_empty() {
                &self.dns_servers
            } else {
                &zone.dns_servers
            },
        }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration: write hours, minutes and seconds, such as 30m or 1h30m")]
pub struct InvalidDuration(String);

fn duration(text: &str) -> Result<Duration, InvalidDuration> {
    let signed = text.parse::<jiff::SignedDuration>().ok();
    (signed.and_then(|signed| signed.try_into().ok())).ok_or_else(|| InvalidDuration(text.into()))
}

/// One network of a cluster, whether it is the cluster's own or comes from `zoneConfig`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Zone<'a> {
    pub name: &'a str,
    pub ipv4_config: Option<&'a IpConfig>,
    pub ipv6_config: Option<&'a IpConfig>,
    pub dns_servers: &'a [String],
}

impl<'a> Zone<'a> {
    pub fn ip_config(&self, family: IpFamily) -> Option<&'a IpConfig> {
        match family {
            IpFamily::V4 => self.ipv4_config,
            IpFamily::V6 => self.ipv6_config,
        }
    }
}

/// A request for a control-plane address.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneEndpointClaim {
    /// Which range the address comes from. By default IPv4, or IPv6 if the cluster has only that.
    pub ip_family: Option<IpFamily>,
    /// Port of the API server. By default 6443.
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
}

impl ControlPlaneEndpointClaim {
    pub fn ip_family(&self, cluster: &ProxmoxClusterSpec) -> IpFamily {
        let only_v6 = cluster.ipv4_config.is_none() && cluster.ipv6_config.is_some();
        self.ip_family
            .unwrap_or(if only_v6 { IpFamily::V6 } else { IpFamily::V4 })
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(6443)
    }
}

/// Settings for placement and cloning.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulerHints {
    /// Percentage of a host's memory that guests may be given, by default 100. More than 100
    /// overcommits, and 0 skips the check.
    pub memory_adjustment: Option<u64>,
    /// How many clones and destroys may run at once on one storage. The rest wait in a queue.
    #[schemars(range(min = 1))]
    pub max_clones_per_storage: Option<u32>,
}

/// Addresses of one family on one subnet.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["addresses", "gateway", "prefix"]))]
pub struct IpConfig {
    /// Addresses to give out. Each entry is a range (`192.0.2.10-192.0.2.50`), a CIDR block or one
    /// address. Gateways and network and broadcast addresses are skipped.
    #[schemars(transform = set, transform = rule(
        "self.size() > 0",
        "addresses is empty: list a range, a CIDR block or an address"
    ))]
    pub addresses: Vec<String>,
    /// Prefix length of the subnet, such as 24.
    #[schemars(range(min = 1, max = 128))]
    pub prefix: u8,
    /// IP address of the default gateway.
    #[schemars(length(min = 1))]
    // Objects from `v1alpha1` may lack it. They must still be readable, to be told so.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub gateway: String,
    /// Metric of the default route.
    #[schemars(extend("default" = IpConfig::DEFAULT_METRIC))]
    pub metric: Option<u32>,
}

impl IpConfig {
    pub const DEFAULT_METRIC: u32 = 100;

    pub fn metric(&self) -> u32 {
        self.metric.unwrap_or(Self::DEFAULT_METRIC)
    }

    /// `addresses`, parsed. Nothing is taken out, not even the gateway.
    pub fn address_set(&self) -> Result<AddressSet, RangeError> {
        AddressSet::parse(&self.addresses)
    }
}

/// A further network for machines.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ZoneConfig {
    /// The name by which machines refer to the zone.
    #[schemars(regex(pattern = ZONE))]
    pub zone: String,
    /// IPv4 addresses for machines in the zone.
    pub ipv4_config: Option<IpConfig>,
    /// IPv6 addresses for machines in the zone.
    pub ipv6_config: Option<IpConfig>,
    /// IP addresses of the zone's name servers. By default the cluster's.
    #[schemars(length(min = 1), transform = set)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dns_servers: Vec<String>,
}
