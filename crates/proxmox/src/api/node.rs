//! What a host offers to a VM: processors, bridges and mapped devices.

use std::collections::BTreeMap;

use crate::{
    Client, NodeName, Result,
    client::{
        reply::{Json, Malformed, Parsed},
        request::{Request, path},
    },
    value::grammar,
};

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
    pub active: bool,
    pub vlan_aware: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PciMapping {
    pub id: String,
    /// How many devices each host has under this name.
    pub devices: BTreeMap<NodeName, usize>,
    /// Whether VMs share the devices as mediated ones.
    pub mdev: bool,
}

impl PciMapping {
    fn read(row: Json<'_>) -> Parsed<Self> {
        let mut devices = BTreeMap::new();
        let map = row.field("map");
        let entries: Vec<String> = if map.is_null() {
            Vec::new()
        } else {
            map.rows(Json::parse)?
        };
        for entry in entries {
            let node = grammar::list(&entry)
                .find_map(|option| option.strip_prefix("node=")?.parse().ok())
                .ok_or_else(|| Malformed("map: a device has no host".into()))?;
            *devices.entry(node).or_default() += 1;
        }
        Ok(Self {
            id: row.required("id")?,
            devices,
            mdev: row.flag("mdev")?,
        })
    }
}

impl Client {
    pub async fn node_status(&self, node: &NodeName) -> Result<NodeStatus> {
        let request = Request::get("node_status", path!["nodes", node, "status"]);
        self.call(request, |reply| {
            let data = reply.data();
            Ok(NodeStatus {
                architecture: data.field("current-kernel").optional("machine")?,
                cpus: data.field("cpuinfo").required("cpus")?,
                memory_bytes: data.field("memory").required("total")?,
            })
        })
        .await
    }

    /// The bridges that the token may use or audit; others are left out without notice.
    pub async fn bridges(&self, node: &NodeName) -> Result<Vec<Bridge>> {
        let request = Request::get("bridges", path!["nodes", node, "network"]);
        let read = |row: Json<'_>| {
            Ok(Bridge {
                name: row.required("iface")?,
                kind: row.or_default("type")?,
                active: row.flag("active")?,
                vlan_aware: row.flag("bridge_vlan_aware")?,
            })
        };
        self.call(request.with("type", "any_bridge"), |r| r.data().rows(read))
            .await
    }

    pub async fn pci_mappings(&self) -> Result<Vec<PciMapping>> {
        let request = Request::get("pci_mappings", path!["cluster", "mapping", "pci"]);
        self.call(request, |r| r.data().rows(PciMapping::read))
            .await
    }
}
