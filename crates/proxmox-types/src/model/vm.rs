//! The request for a clone, and a VM's status.

use super::resources::Power;
use crate::value::{ConfigUpdate, InvalidValue, NodeName, PoolId, StorageId, VmId, grammar, words};

words!(
    /// The format of a disk on file storage.
    DiskFormat, "disk format", { Raw = "raw", Qcow2 = "qcow2", Vmdk = "vmdk" }
);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloneRequest {
    /// The host that holds the source.
    pub node: NodeName,
    pub source: VmId,
    pub new_id: VmId,
    pub name: Option<String>,
    pub description: Option<String>,
    pub full: bool,
    /// Another host for the clone; all volumes must then be on shared storage.
    pub target: Option<NodeName>,
    /// For full clones only, as is `format`.
    pub storage: Option<StorageId>,
    pub format: Option<DiskFormat>,
    pub pool: Option<PoolId>,
    pub snapshot: Option<String>,
}

impl CloneRequest {
    /// A linked clone beside its source.
    pub fn new(node: NodeName, source: VmId, new_id: VmId) -> Self {
        Self {
            node,
            source,
            new_id,
            name: None,
            description: None,
            full: false,
            target: None,
            storage: None,
            format: None,
            pool: None,
            snapshot: None,
        }
    }

    /// What `Client::clone_vm` checks before it sends anything.
    pub fn check(&self) -> Result<(), InvalidValue> {
        for (key, value) in [("name", &self.name), ("description", &self.description)] {
            if let Some(value) = value {
                ConfigUpdate::new().set(key, value)?;
            }
        }
        if let Some(name) = &self.snapshot
            && (name.len() > 40 || !grammar::is_config_id(name))
        {
            let problem = "use 2 to 40 letters, digits, - or _, starting with a letter";
            return Err(InvalidValue::new("snapshot", name, problem));
        }
        let problem = "a linked clone stays with its template; leave this out or make a full clone";
        match (self.full, &self.storage, self.format) {
            (false, Some(id), _) => Err(InvalidValue::new("storage", id.as_str(), problem)),
            (false, _, Some(format)) => Err(InvalidValue::new("format", format.as_str(), problem)),
            _ => Ok(()),
        }
    }
}

/// What the VM's host knows of it now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VmStatus {
    /// Never `Unknown`.
    pub status: Power,
    /// QEMU's own word, such as `paused` or `io-error`.
    pub qmpstatus: Option<String>,
    pub lock: Option<String>,
    pub ha_managed: bool,
    pub uptime_seconds: u64,
    pub cpus: u32,
    pub maxmem: u64,
}

impl VmStatus {
    pub fn is_running(&self) -> bool {
        self.status == Power::Running
    }
}
