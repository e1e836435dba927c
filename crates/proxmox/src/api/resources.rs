//! The cluster's inventory in one call.
//!
//! It is a hint. Existence, host, lock, tags and pool are current; the rest comes from statistics
//! that lag by ten seconds, are absent for a new VM, and may describe a predecessor with its VMID.
//! Guests that the token may not audit are left out without notice.

use std::collections::BTreeSet;

use crate::{
    Client, Content, NodeName, Result, StorageId, Tags, VmId,
    client::{
        reply::{Json, Malformed, Parsed},
        request::{Request, path},
    },
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    pub hosts: Vec<Host>,
    pub guests: Vec<Guest>,
    /// One for each storage on each host.
    pub storages: Vec<StorageResource>,
}

/// Figures are 0 when the host is not online or the token lacks `Sys.Audit` on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: NodeName,
    pub status: HostStatus,
    pub maxcpu: u32,
    /// In bytes, as is `mem`, the part in use.
    pub maxmem: u64,
    pub mem: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HostStatus {
    Online,
    /// It is in the cluster and may well work, but its `pvestatd` sends no statistics.
    Unknown,
    /// It has dropped out of the cluster.
    #[default]
    Offline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GuestKind {
    Qemu,
    Lxc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Power {
    Running,
    /// QEMU holds its memory but the guest does not run: it is paused, or a disk has failed.
    Halted,
    Stopped,
    /// There are no statistics: the guest is new, or its host is silent.
    Unknown,
}

impl Power {
    pub(super) fn read(row: Json<'_>) -> Parsed<Self> {
        // The inventory passes on QEMU's own states, such as `paused` and `io-error`.
        Ok(match row.optional::<String>("status")?.as_deref() {
            None | Some("unknown") => Self::Unknown,
            Some("stopped") => Self::Stopped,
            Some("running") => Self::Running,
            Some(_) => Self::Halted,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Guest {
    pub vmid: VmId,
    pub kind: GuestKind,
    pub node: NodeName,
    pub name: Option<String>,
    pub status: Power,
    pub lock: Option<String>,
    pub pool: Option<String>,
    pub tags: Tags,
    pub template: bool,
    pub maxcpu: u32,
    /// In bytes, as is `maxdisk`, the size of the boot disk.
    pub maxmem: u64,
    pub maxdisk: u64,
    pub hastate: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageResource {
    pub storage: StorageId,
    pub node: NodeName,
    /// Whether its `status` is `available`.
    pub available: bool,
    pub shared: bool,
    pub content: BTreeSet<String>,
    /// Such as `lvmthin` or `rbd`.
    pub plugintype: String,
    /// In bytes, as is `disk`, the part in use.
    pub maxdisk: u64,
    pub disk: u64,
}

impl StorageResource {
    pub fn holds(&self, content: Content) -> bool {
        self.content.contains(content.as_str())
    }

    pub fn free_bytes(&self) -> u64 {
        self.maxdisk.saturating_sub(self.disk)
    }
}

impl Resources {
    pub fn host(&self, name: &NodeName) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == *name)
    }

    pub fn guest(&self, vmid: VmId) -> Option<&Guest> {
        self.guests.iter().find(|guest| guest.vmid == vmid)
    }

    pub fn storage(&self, node: &NodeName, storage: &StorageId) -> Option<&StorageResource> {
        let mut storages = self.storages.iter();
        storages.find(|row| row.node == *node && row.storage == *storage)
    }

    fn read(data: Json<'_>) -> Parsed<Self> {
        let mut all = Self::default();
        for row in data.items()? {
            match row.required::<String>("type")?.as_str() {
                "node" => all.hosts.push(read_host(row)?),
                "qemu" => all.guests.push(read_guest(row, GuestKind::Qemu)?),
                "lxc" => all.guests.push(read_guest(row, GuestKind::Lxc)?),
                "storage" => all.storages.push(read_storage(row)?),
                _ => {}
            }
        }
        // Every token sees the hosts.
        if all.hosts.is_empty() {
            return Err(Malformed("it lists no host".into()));
        }
        // Proxmox's order changes from call to call.
        all.hosts.sort_by(|a, b| a.name.cmp(&b.name));
        all.guests.sort_by_key(|guest| guest.vmid);
        all.storages
            .sort_by(|a, b| (&a.node, &a.storage).cmp(&(&b.node, &b.storage)));
        Ok(all)
    }
}

/// A container's CPU limit may be a fraction.
pub(super) fn read_cpus(row: Json<'_>, field: &'static str) -> Parsed<u32> {
    Ok(row.or_default::<f64>(field)?.ceil() as u32)
}

/// Statistics are averages, so a count of bytes may have a fraction.
pub(super) fn read_bytes(row: Json<'_>, field: &'static str) -> Parsed<u64> {
    Ok(row.or_default::<f64>(field)? as u64)
}

fn read_host(row: Json<'_>) -> Parsed<Host> {
    Ok(Host {
        name: row.required("node")?,
        status: match row.or_default::<String>("status")?.as_str() {
            "online" => HostStatus::Online,
            "offline" => HostStatus::Offline,
            _ => HostStatus::Unknown,
        },
        maxcpu: read_cpus(row, "maxcpu")?,
        maxmem: read_bytes(row, "maxmem")?,
        mem: read_bytes(row, "mem")?,
    })
}

fn read_guest(row: Json<'_>, kind: GuestKind) -> Parsed<Guest> {
    Ok(Guest {
        vmid: row.required("vmid")?,
        kind,
        node: row.required("node")?,
        name: row.optional("name")?,
        status: Power::read(row)?,
        lock: row.optional("lock")?,
        pool: row.optional("pool")?,
        tags: Tags::read(&row.or_default::<String>("tags")?),
        template: row.flag("template")?,
        maxcpu: read_cpus(row, "maxcpu")?,
        maxmem: read_bytes(row, "maxmem")?,
        maxdisk: read_bytes(row, "maxdisk")?,
        hastate: row.optional("hastate")?,
    })
}

fn read_storage(row: Json<'_>) -> Parsed<StorageResource> {
    Ok(StorageResource {
        storage: row.required("storage")?,
        node: row.required("node")?,
        available: row.or_default::<String>("status")? == "available",
        shared: row.flag("shared")?,
        content: row.words("content")?,
        plugintype: row.or_default("plugintype")?,
        maxdisk: read_bytes(row, "maxdisk")?,
        disk: read_bytes(row, "disk")?,
    })
}

impl Client {
    pub async fn resources(&self) -> Result<Resources> {
        let request = Request::get("resources", path!["cluster", "resources"]);
        self.call(request, |r| Resources::read(r.data())).await
    }
}
