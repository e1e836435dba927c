//! What a host offers to a VM: processors, bridges, room for disks and mapped devices.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Bridge, Client, Content, NodeName, NodeStatus, PciMapping, Result, StorageResource,
    client::{FromJson, Json, Malformed, Parsed, Request, path},
    grammar,
};

impl FromJson for PciMapping {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            id: row.required("id")?,
            devices: devices_by_host(row)?,
            mdev: row.flag("mdev")?,
        })
    }
}

fn devices_by_host(mapping: Json<'_>) -> Parsed<BTreeMap<NodeName, usize>> {
    let mut devices = BTreeMap::new();
    for entry in mapping.list("map", Json::parse::<String>)? {
        let node = grammar::list(&entry)
            .find_map(|option| option.strip_prefix("node=")?.parse().ok())
            .ok_or_else(|| Malformed("map: a device has no host".into()))?;
        *devices.entry(node).or_default() += 1;
    }
    Ok(devices)
}

/// Proxmox passes on whatever the host's file says, so anything but a number counts as unstated.
fn stated_mtu(interface: Json<'_>) -> Option<u32> {
    interface.optional("mtu").ok().flatten()
}

/// 9 has `formats`. 8 has only `format`: the formats as an object's keys, and then the default.
/// It leaves that out for a storage that takes only raw disks.
fn disk_formats(storage: Json<'_>) -> Parsed<BTreeSet<String>> {
    let supported = storage.field("formats").list("supported", Json::parse)?;
    let mut formats = BTreeSet::from_iter(supported);
    if let Some(valid) = (storage.field("format").items().ok()).and_then(|mut pair| pair.next()) {
        formats.extend(valid.entries()?.map(|(format, _)| format.to_owned()));
    }
    formats.insert("raw".into());
    Ok(formats)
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

    /// The bridges that the token may use or audit. Others are left out without notice, as are those
    /// that are defined outside `/etc/network/interfaces`.
    pub async fn bridges(&self, node: &NodeName) -> Result<Vec<Bridge>> {
        let request = Request::get("bridges", path!["nodes", node, "network"]);
        let read = |row: Json<'_>| {
            Ok(Bridge {
                name: row.required("iface")?,
                kind: row.or_default("type")?,
                active: row.flag("active")?,
                vlan_aware: row.flag("bridge_vlan_aware")? || row.flag("vlanaware")?,
                mtu: stated_mtu(row),
            })
        };
        self.call(request.with("type", "any_bridge"), |r| r.data().rows(read))
            .await
    }

    /// Whether the host raises the MTU of any interface. A bridge that states none takes its ports'.
    pub async fn raises_an_mtu(&self, node: &NodeName) -> Result<bool> {
        let request = Request::get("interfaces", path!["nodes", node, "network"]);
        let raises = |row: Json<'_>| {
            // Such as `post-up ip link set eno1 mtu 9000`.
            let options = row.list("options", Json::parse::<String>)?;
            let by_command = options.iter().any(|line| line.contains("mtu"));
            Ok(by_command || stated_mtu(row) > Some(Bridge::DEFAULT_MTU))
        };
        self.call(request, |r| Ok(r.data().rows(raises)?.contains(&true)))
            .await
    }

    /// The built-in CPU models, and the custom ones that the token may see.
    pub async fn cpu_models(&self, node: &NodeName) -> Result<BTreeSet<String>> {
        let path = path!["nodes", node, "capabilities", "qemu", "cpu"];
        let names = |r: Json<'_>| r.data().rows(|row| row.required("name"));
        let names = self.call(Request::get("cpu_models", path), names).await;
        names.map(BTreeSet::from_iter)
    }

    /// The storages for disks as the host sees them now, each with the formats that it takes. Unlike
    /// in the resource list, a file system's reserved blocks count as used.
    pub async fn disk_storages(
        &self,
        node: &NodeName,
    ) -> Result<Vec<(StorageResource, BTreeSet<String>)>> {
        let request = Request::get("disk_storages", path!["nodes", node, "storage"])
            .with("content", Content::Images)
            .with("format", 1);
        let read = |row: Json<'_>| {
            let total = row.bytes("total")?;
            let storage = StorageResource {
                storage: row.required("storage")?,
                node: node.clone(),
                available: row.flag("active")?,
                shared: row.flag("shared")?,
                content: row.words("content")?,
                plugintype: row.or_default("type")?,
                maxdisk: total,
                disk: total.saturating_sub(row.bytes("avail")?),
            };
            Ok((storage, disk_formats(row)?))
        };
        self.call(request, |r| r.data().rows(read)).await
    }

    /// The resource mappings of one `kind` (`pci`, `usb` or `dir`) that the token may see, each with
    /// its number of devices on each host.
    pub async fn mappings(
        &self,
        kind: &str,
    ) -> Result<BTreeMap<String, BTreeMap<NodeName, usize>>> {
        let request = Request::get("mappings", path!["cluster", "mapping", kind]);
        let read = |row: Json<'_>| Ok((row.required("id")?, devices_by_host(row)?));
        let rows = self.call(request, |r| r.data().rows(read)).await;
        rows.map(BTreeMap::from_iter)
    }

    pub async fn pci_mappings(&self) -> Result<Vec<PciMapping>> {
        let request = Request::get("pci_mappings", path!["cluster", "mapping", "pci"]);
        self.fetch(request).await
    }
}
