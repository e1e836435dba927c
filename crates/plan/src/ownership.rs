//! Whose VM stands at our VMID.
//!
//! Only [`examine`] makes an [`OwnedVm`], from the VM's marks, and [`crate::prove`] then holds it
//! against the record. Everything that stops, changes or destroys a VM takes one. Names and VMIDs
//! prove nothing: both are reused.

use std::collections::BTreeSet;

use capve_proxmox_types::{NodeName, VmConfig, VmId};
use uuid::Uuid;

use crate::{HostVolume, Marks, Notes, Problem};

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
    /// The record is a copy, or may be one. Nothing that it names is touched.
    Unproven(Problem),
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

    /// capve's block in the notes, if it was written for `uuid`.
    pub fn notes(&self, uuid: Uuid) -> Option<Notes> {
        Marks::of(&self.config).notes_of(uuid).cloned()
    }

    /// The volumes that Proxmox may destroy with the VM. ISOs and the CSI plugin's disks are not
    /// among them. Those whose names tell no owner are: only a listing can tell more.
    pub fn own_volumes(&self) -> BTreeSet<HostVolume> {
        self.config
            .drives()
            .filter(|(_, drive)| drive.is_disk() || drive.is_cloud_init())
            .filter_map(|(_, drive)| drive.volume())
            .filter(|volume| volume.owner().is_none_or(|owner| owner == self.vmid))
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
        // Its name may be another tenant's.
        _ if Marks::of(&config).is_machine() => {
            Vm::Foreign(format!("another object's VM on {host}"))
        }
        (_, Some(name)) => Vm::Foreign(format!("the VM {name:?} on {host}")),
        (_, None) => Vm::Foreign(format!("a VM on {host}")),
    }
}

pub(crate) fn is_marked(uuid: Uuid, config: &VmConfig) -> bool {
    Marks::of(config).carries(uuid)
}

/// The least notes that mark a VM: the user's text, then its UUID.
pub fn description(text: Option<&str>, uuid: Uuid) -> String {
    let notes = Notes {
        id: uuid,
        ..Notes::default()
    };
    notes.after(text)
}
