//! High availability. Proxmox 8 confines resources to hosts with groups, and 9 with rules.

use std::collections::{BTreeMap, BTreeSet};

use crate::value::{HaName, NodeName, VmId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HaStatus {
    /// Hosts that HA is emptying or keeping empty.
    pub maintenance: BTreeSet<NodeName>,
    pub services: Vec<HaService>,
}

/// What the HA manager is doing with a VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaService {
    pub vmid: VmId,
    /// Such as `started`, `migrate` or `error`.
    pub state: Option<String>,
}

/// A VM that HA is told to manage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaResource {
    pub vmid: VmId,
    /// The requested state.
    pub state: String,
    pub group: Option<HaName>,
    pub max_restart: Option<u32>,
    pub max_relocate: Option<u32>,
    pub comment: Option<String>,
}

/// Hosts, each with an optional priority; the highest is preferred.
pub type HaNodes = BTreeMap<NodeName, Option<u32>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaGroup {
    pub name: HaName,
    pub nodes: HaNodes,
    /// Whether members may run on these hosts only.
    pub restricted: bool,
    pub nofailback: bool,
    pub comment: Option<String>,
    /// Of all groups, as read. An update that carries it fails if any has changed since.
    pub digest: Option<String>,
}

/// A node-affinity rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaRule {
    pub name: HaName,
    pub nodes: HaNodes,
    pub vms: BTreeSet<VmId>,
    /// Kept so that an update does not drop them.
    pub containers: BTreeSet<VmId>,
    /// Whether members may run on these hosts only.
    pub strict: bool,
    pub comment: Option<String>,
    /// Of all rules, as read. An update that carries it fails if any has changed since.
    pub digest: Option<String>,
}

/// A resource-affinity rule that keeps its VMs on different hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaSeparation {
    pub name: HaName,
    pub vms: BTreeSet<VmId>,
    /// Of all rules, as read. `None` for a rule that has yet to be made.
    pub digest: Option<String>,
}
