//! What a test can see: the request log, counters and snapshots of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use crate::{Boot, Fault};

/// A VM's config: keys and values as they stand in its file.
pub type VmConfig = BTreeMap<String, String>;

/// One request, logged when it arrives and completed when it is answered.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Its place in the log, from 0.
    pub index: usize,
    /// Simulated seconds since the start.
    pub at: f64,
    /// The host that received it.
    pub endpoint: String,
    /// The token or user that sent it, if authenticated.
    pub user: Option<String>,
    pub method: String,
    /// The route's template as in Proxmox's API schema; the path if there is no such route.
    pub route: String,
    /// The path below `/api2/json`.
    pub path: String,
    /// Parameters from the path, query and body. An upload has its file name, not its data.
    pub params: Vec<(String, String)>,
    /// The host in the path.
    pub node: Option<String>,
    /// The VMID in the path.
    pub vmid: Option<u32>,
    /// For a write to a VM, which VM had that VMID. A clone does not write to its source.
    pub incarnation: Option<u64>,
    /// The status sent; none while it is unanswered or if the connection was dropped.
    pub status: Option<u16>,
    /// The error that was sent, with the reason for each refused parameter.
    pub error: Option<String>,
    /// The `data` of a successful reply, if replies are recorded.
    pub reply: Option<Value>,
    /// The injected fault, if one fired.
    pub fault: Option<Fault>,
}

impl Request {
    pub fn is(&self, method: &str, route: &str) -> bool {
        self.method == method && self.route == route
    }

    /// Whether it may change something. Logging in and asking a guest agent do not.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && self.route != "/access/ticket" && !self.route.contains("/agent/")
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        let found = self.params.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }

    /// The VMID that a clone or create asks for.
    pub fn new_vmid(&self) -> Option<u32> {
        let name = if self.is("POST", "/nodes/{node}/qemu") {
            "vmid"
        } else {
            "newid"
        };
        self.param(name)?.parse().ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Waits for a storage lock that timed out.
    pub lock_timeouts: u64,
    /// The most clones at once, by destination: `ceph`, or `pve1/local-lvm` if not shared.
    pub peak_clones: BTreeMap<String, usize>,
}

/// The true state of the cluster at one moment, without lag or permissions.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// Guests and templates.
    pub vms: BTreeMap<u32, Vm>,
    /// Guests that no longer exist, as they last were, failed clones included.
    pub destroyed: Vec<Vm>,
    /// Disks and cloud-init drives.
    pub volumes: Vec<Volume>,
    pub isos: Vec<Volume>,
    /// Downloaded or uploaded images to import.
    pub imports: Vec<Volume>,
    pub ha: Ha,
    /// Replication jobs by ID, such as `100-0`.
    pub replication: BTreeMap<String, ReplicationJob>,
    pub tasks: Vec<Task>,
}

impl Snapshot {
    /// The guests that were made through the API.
    pub fn created(&self) -> Vec<&Vm> {
        self.vms
            .values()
            .filter(|vm| vm.created_by.is_some())
            .collect()
    }

    /// The disks that no guest's config names, replicas included.
    pub fn orphaned_volumes(&self) -> Vec<&Volume> {
        self.volumes
            .iter()
            .filter(|volume| !volume.is_named_in(&self.vms))
            .collect()
    }
}

/// A VM, template or container.
#[derive(Clone, Debug, Default)]
pub struct Vm {
    pub vmid: u32,
    /// Unique to this VM, even when its VMID is used again.
    pub incarnation: u64,
    /// The token or user that made it; none if an administrator did.
    pub created_by: Option<String>,
    pub cloned_from: Option<u32>,
    pub host: String,
    pub container: bool,
    pub running: bool,
    /// Whether a backup keeps a paused QEMU process for it, though its guest is off.
    pub prelaunch: bool,
    pub pool: Option<String>,
    pub config: VmConfig,
    /// Changes that wait for the next start; `None` deletes the key.
    pub pending: BTreeMap<String, Option<String>>,
    pub snapshots: BTreeMap<String, VmConfig>,
    /// Every start that reached the guest, oldest first.
    pub boots: Vec<Arc<Boot>>,
    /// Why each refused start was refused, oldest first.
    pub refused_boots: Vec<String>,
    /// See [`crate::Sim::hang_monitor`].
    pub monitor_hangs: bool,
    /// See [`crate::Sim::ignore_shutdown`].
    pub ignores_shutdown: bool,
}

impl Vm {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    pub fn name(&self) -> Option<&str> {
        self.get("name")
    }

    pub fn is_template(&self) -> bool {
        self.get("template") == Some("1")
    }

    /// The SMBIOS UUID.
    pub fn uuid(&self) -> Option<&str> {
        crate::grammar::property(self.get("smbios1")?, "uuid")
    }

    /// The devices that its firmware would try, in order.
    pub fn boot_order(&self) -> Vec<String> {
        crate::grammar::boot::effective_order(&self.config)
    }

    /// The volumes that its config names, pending and unused ones included.
    pub fn volume_ids(&self) -> Vec<String> {
        let pending = self
            .pending
            .iter()
            .filter_map(|(key, value)| Some((key, value.as_ref()?)));
        let drives = crate::grammar::drives(self.config.iter().chain(pending));
        drives
            .filter(|(_, drive)| drive.storage().is_some())
            .map(|(_, drive)| drive.file)
            .collect()
    }
}

/// A disk or file on a storage.
#[derive(Clone, Debug, Default)]
pub struct Volume {
    /// Such as `local:iso/seed.iso` or `ceph:vm-100-disk-0`.
    pub volid: String,
    /// The host that holds it; none on shared storage.
    pub host: Option<String>,
    /// `images`, `iso` or `import`.
    pub content: &'static str,
    pub vmid: Option<u32>,
    pub size: u64,
    /// The base volume of a linked clone.
    pub base: Option<String>,
    /// The UPID of the task that made this disk, if no config named it when that task ended.
    pub stranded_by: Option<String>,
    /// The index of the task that made it.
    pub(crate) made_by: Option<usize>,
    /// A file's bytes, less its trailing zeros.
    pub(crate) data: Bytes,
    /// The size of the disk in an image to import.
    pub(crate) disk_size: u64,
    /// Whether a disk holds an operating system; a new, blank one does not.
    pub(crate) bootable: bool,
}

impl Volume {
    /// The files of an ISO labelled `cidata`.
    pub fn seed(&self) -> Option<BTreeMap<String, Vec<u8>>> {
        crate::iso::read_seed(&self.data, self.size)
    }

    pub(crate) fn is_named_in(&self, vms: &BTreeMap<u32, Vm>) -> bool {
        self.vmid.and_then(|vmid| vms.get(&vmid)).is_some_and(|vm| {
            self.host.as_ref().is_none_or(|host| *host == vm.host)
                && vm.volume_ids().contains(&self.volid)
        })
    }

    pub(crate) fn storage(&self) -> &str {
        self.volid.split(':').next().unwrap_or_default()
    }
}

/// HA entries by ID (`vm:100`, or a group's or rule's name), each with its properties.
pub type HaSection = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Clone, Debug, Default)]
pub struct Ha {
    pub resources: HaSection,
    /// Proxmox VE 8, or 9 while an upgrade is not finished.
    pub groups: HaSection,
    /// Proxmox VE 9 only.
    pub rules: HaSection,
    /// The manager's state of each resource that it has seen, such as `request_stop` or `error`.
    pub states: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct ReplicationJob {
    pub guest: u32,
    pub target: String,
    /// Once it is marked for removal: `full`, or `local` if the replicas are to stay.
    pub remove_job: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub upid: String,
    pub host: String,
    /// Such as `qmclone`.
    pub kind: &'static str,
    /// Usually a VMID; for a clone, that of the source.
    pub id: String,
    pub user: String,
    /// Simulated seconds since the start.
    pub started: f64,
    pub ended: Option<f64>,
    /// `OK`, `WARNINGS: n` or the error; none while it runs.
    pub exit_status: Option<String>,
    pub log: Vec<String>,
    pub(crate) pid: usize,
    pub(crate) start_time: u64,
    pub(crate) end_time: Option<u64>,
}
