//! What a host offers to a VM: processors, bridges and mapped devices.

use std::collections::BTreeMap;

use crate::value::NodeName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeStatus {
    /// As `uname -m` gives it, such as `x86_64`. Early 8 does not tell.
    pub architecture: Option<String>,
    pub cpus: u32,
    pub memory_bytes: u64,
}

/// A Linux or OVS bridge, or an SDN vnet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bridge {
    pub name: String,
    /// `bridge`, `OVSBridge` or `vnet`.
    pub kind: String,
    /// False for one that is configured but not up, as before a change is applied.
    pub active: bool,
    pub vlan_aware: bool,
    /// As the host's configuration states it. A vnet's is never shown.
    pub mtu: Option<u32>,
}

impl Bridge {
    /// The MTU of an interface that nothing sets another on.
    pub const DEFAULT_MTU: u32 = 1500;

    pub fn is_vnet(&self) -> bool {
        self.kind == "vnet"
    }

    pub fn is_open_vswitch(&self) -> bool {
        self.kind == "OVSBridge"
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PciMapping {
    pub id: String,
    /// How many devices each host has under this name.
    pub devices: BTreeMap<NodeName, usize>,
    /// Whether VMs share the devices as mediated ones.
    pub mdev: bool,
}
