//! What is reported about a cluster. Status is output only: erasing it loses nothing.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Condition, Initialization, LocalReference,
    schema::{ZONE, atomic_list, keyed_by},
};

/// What was last observed of a cluster.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxmoxClusterStatus {
    /// `Ready`, `ProxmoxAvailable` and `Paused`, each with a reason and a message.
    #[schemars(length(max = 32), transform = keyed_by("type"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Tells Cluster API when machines can be made.
    pub initialization: Option<Initialization>,
    /// The Proxmox cluster or lone host that the credentials lead to, while they work.
    pub site: Option<String>,
    /// Every site, the default one first, if a failure domain has credentials of its own.
    #[schemars(transform = atomic_list)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<SiteStatus>,
    /// The failure domains of the spec, as Cluster API reads them.
    #[schemars(length(min = 1, max = 100), transform = keyed_by("name"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failure_domains: Vec<FailureDomainStatus>,
    /// The host of each machine.
    pub node_locations: Option<NodeLocations>,
    /// The address pools that CAPMOX made for the cluster. capve makes none.
    #[schemars(transform = atomic_list)]
    #[serde(
        rename = "inClusterIPPoolRef",
        default,
        skip_serializing_if = "Vec::is_empty"
    )]
    pub in_cluster_ip_pool_ref: Vec<LocalReference>,
    /// The address pools that CAPMOX made for each zone. capve makes none.
    #[schemars(transform = keyed_by("zone"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub in_cluster_zone_ref: Vec<ZonePools>,
}

/// One of a cluster's sites.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SiteStatus {
    /// The credentials that lead there: `default`, `secret/<name>` or `identity/<name>`.
    pub credentials: String,
    /// Its region, or else the name of the Proxmox cluster or lone host, once it has answered.
    pub name: Option<String>,
    /// The failure domains on it.
    #[schemars(transform = atomic_list)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failure_domains: Vec<String>,
    /// `Available`, or why it is not.
    pub reason: String,
    /// Since when it has not been available.
    pub unavailable_since: Option<Time>,
}

/// A failure domain in the form of Cluster API's contract.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureDomainStatus {
    /// Name of the domain.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// Whether control-plane machines may be put here.
    pub control_plane: Option<bool>,
    /// Facts about the domain, for people to read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
}

/// The hosts of a cluster's machines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeLocations {
    /// Machines of the control plane.
    #[schemars(transform = atomic_list)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub control_plane: Vec<NodeLocation>,
    /// All other machines.
    #[schemars(transform = atomic_list)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<NodeLocation>,
}

/// The host of one machine.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeLocation {
    /// The ProxmoxMachine.
    pub machine: LocalReference,
    /// The Proxmox host.
    #[schemars(length(min = 1))]
    pub node: String,
    /// The machine's network zone.
    #[schemars(regex(pattern = ZONE))]
    pub zone: Option<String>,
}

/// The InClusterIPPools of one zone.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ZonePools {
    /// Name of the zone.
    #[schemars(regex(pattern = ZONE), extend("default" = crate::DEFAULT_ZONE))]
    pub zone: Option<String>,
    /// The pool for IPv4.
    #[serde(rename = "inClusterIPPoolRefV4")]
    pub in_cluster_ip_pool_ref_v4: Option<LocalReference>,
    /// The pool for IPv6.
    #[serde(rename = "inClusterIPPoolRefV6")]
    pub in_cluster_ip_pool_ref_v6: Option<LocalReference>,
}
