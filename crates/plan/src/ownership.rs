//! Whose VM stands at our VMID.
//!
//! Only [`examine`] makes an [`OwnedVm`], and everything that stops, changes or destroys a VM
//! takes one. Names and VMIDs prove nothing: both are reused.

use std::collections::BTreeSet;

use capve_proxmox::{NodeName, VmConfig, VmId};
use uuid::Uuid;

use crate::HostVolume;

/// What a fresh look at a VMID found. "Unknown" is an error, never one of these.
#[derive(Clone, Debug, PartialEq)]
pub enum Vm {
    Absent,
    /// A guest that is not ours, described for a message.
    Foreign(String),
    /// A stub without marks, as a clone or an import begins with and a destroy ends with. It may be ours.
    Undecided {
        host: NodeName,
        vmid: VmId,
        lock: String,
    },
    Ours(OwnedVm),
}

/// A VM whose config, as just read, carries our mark.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnedVm {
    host: NodeName,
    vmid: VmId,
    config: VmConfig,
}

impl OwnedVm {
    pub fn host(&self) -> &NodeName {
        &self.host
    }

    pub fn vmid(&self) -> VmId {
        self.vmid
    }

    pub fn config(&self) -> &VmConfig {
        &self.config
    }

    /// The volumes that Proxmox destroys with the VM. ISOs and the CSI plugin's disks are not.
    pub fn own_volumes(&self) -> BTreeSet<HostVolume> {
        self.config
            .drives()
            .filter_map(|(_, drive)| drive.volume())
            .filter(|volume| volume.owner() == Some(self.vmid))
            .map(|volume| HostVolume {
                host: self.host.clone(),
                volume,
            })
            .collect()
    }
}

/// Judges a config that was just read from `host`.
pub fn examine(uuid: Uuid, host: NodeName, vmid: VmId, config: VmConfig) -> Vm {
    if is_marked(uuid, &config) {
        return Vm::Ours(OwnedVm { host, vmid, config });
    }
    match (config.lock(), config.name()) {
        (Some(lock @ ("clone" | "create" | "destroyed")), None) => Vm::Undecided {
            host,
            vmid,
            lock: lock.into(),
        },
        (_, Some(name)) => Vm::Foreign(format!("the VM {name:?} on {host}")),
        (_, None) => Vm::Foreign(format!("a VM on {host}")),
    }
}

/// Either mark will do, so an admin may edit the notes.
pub(crate) fn is_marked(uuid: Uuid, config: &VmConfig) -> bool {
    config.smbios_uuid() == Some(uuid)
        || config
            .description()
            .is_some_and(|notes| notes.contains(&mark(uuid)))
}

/// The notes that a clone is given: the user's text, then our mark.
pub fn description(text: Option<&str>, uuid: Uuid) -> String {
    match text.map(str::trim_end).filter(|text| !text.is_empty()) {
        Some(text) => format!("{text}\n\n{}", mark(uuid)),
        None => mark(uuid),
    }
}

fn mark(uuid: Uuid) -> String {
    format!("capve-id: {uuid}")
}
