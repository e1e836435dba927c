//! ProxmoxHostMaintenance: keeps new machines off a host, and may clear it of those that it has.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Condition,
    schema::{atomic_list, keyed_by, rule},
};

/// Which host, and what becomes of its machines. Deleting the object lifts the cordon.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "ProxmoxHostMaintenance",
    doc = "Takes one Proxmox host out of service for the machines of all clusters.",
    status = "ProxmoxHostMaintenanceStatus",
    derive = "Default",
    derive = "PartialEq",
    category = "proxmox",
    printcolumn(name = "Site", type_ = "string", json_path = ".status.site"),
    printcolumn(name = "Host", type_ = "string", json_path = ".spec.host"),
    printcolumn(name = "Strategy", type_ = "string", json_path = ".spec.strategy"),
    printcolumn(
        name = "Drained",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Drained")].status"#
    ),
    printcolumn(name = "Remaining", type_ = "integer", json_path = ".status.remaining"),
    printcolumn(
        name = "State",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Drained")].reason"#
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[schemars(transform = rule(
    "self.host == oldSelf.host && has(self.site) == has(oldSelf.site) && (!has(self.site) || self.site == oldSelf.site)",
    "host and site cannot change: delete the object, and make another"
))]
pub struct ProxmoxHostMaintenanceSpec {
    /// The host's name in Proxmox.
    #[schemars(
        length(min = 1, max = 63),
        regex(pattern = "^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$")
    )]
    pub host: String,
    /// Needed if several sites have a host of that name. It is a region, the name of a Proxmox
    /// cluster, or the fingerprint of its certificate authority.
    #[schemars(length(min = 1, max = 253))]
    pub site: Option<String>,
    /// `Cordon` only stops new placements. `Migrate` also moves the host's VMs while they run.
    /// `Replace` has Cluster API replace their Machines.
    #[serde(default)]
    pub strategy: MaintenanceStrategy,
    /// Whether the VMs that were migrated go back when this object is deleted.
    pub return_machines: Option<bool>,
    /// How many VMs of the site migrate at once, or how many workers of one pool are replaced at
    /// once. By default 2.
    #[schemars(range(min = 1, max = 32))]
    pub max_parallel: Option<u8>,
}

impl ProxmoxHostMaintenanceSpec {
    pub const DEFAULT_PARALLEL: u8 = 2;

    pub fn max_parallel(&self) -> usize {
        self.max_parallel.unwrap_or(Self::DEFAULT_PARALLEL).into()
    }
}

/// What becomes of a host's machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum MaintenanceStrategy {
    #[default]
    Cordon,
    Migrate,
    Replace,
}

/// How far a maintenance is.
#[skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProxmoxHostMaintenanceStatus {
    /// `Drained` is true when no machine is on the host.
    #[schemars(length(max = 32), transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
    /// The site that the host was found on.
    pub site: Option<String>,
    /// How many machines have yet to leave, or to return.
    pub remaining: Option<u32>,
    /// The machines that are on the host, and those that were migrated from it.
    #[schemars(transform = atomic_list)]
    pub machines: Vec<MachineProgress>,
}

/// One machine's part in a maintenance.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MachineProgress {
    /// Namespace of the ProxmoxMachine.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its VMID.
    pub vmid: Option<u32>,
    /// The host that it is on now.
    pub host: String,
    /// `Staying` under a cordon, `Pending`, `Migrating`, `Replacing`, `Blocked`, or `Moved`.
    pub state: MaintenanceState,
    /// What it waits for, or why it is blocked.
    pub message: Option<String>,
}

/// Where one machine stands in a maintenance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum MaintenanceState {
    Staying,
    Pending,
    Migrating,
    Replacing,
    Blocked,
    Moved,
}
