//! The cluster's inventory in one call.
//!
//! It is a hint. Existence, host, lock, tags and pool are current; the rest comes from statistics
//! that lag by ten seconds, are absent for a new VM, and may describe a predecessor with its VMID.
//! Guests that the token may not audit are left out without notice.

use std::collections::BTreeSet;

use super::storage::Content;
use crate::value::{NodeName, StorageId, Tags, VmId};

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
}
