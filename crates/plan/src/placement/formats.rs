//! Disk formats that a storage refuses. Proxmox falls back to another format for a template's
//! disks, but not for data disks or a cloud-init drive.

use capve_api::{AdditionalVolume, DiskFormat};
use capve_proxmox_types::{VmConfig, VolumeId};

use super::{Candidate, Findings, demand, route::Route};
use crate::{Reason, Storage, VmSpec};

/// Whether it matters if a thick LVM storage takes qcow2, as one with volume chains does.
pub(super) fn may_need_qcow2(desired: &VmSpec, template: &VmConfig) -> bool {
    let is_qcow2 = |volume: &AdditionalVolume| volume.format == Some(DiskFormat::Qcow2);
    desired.spec.additional_volumes().iter().any(is_qcow2)
        || cloud_init_in_qcow2(desired, template).is_some()
}

/// `None` if that is unknown. Ceph makes a raw disk whatever is asked.
fn refuses(storage: &Storage, format: DiskFormat) -> Option<bool> {
    match (storage.kind.as_str(), format) {
        (_, DiskFormat::Raw) => Some(false),
        ("lvm", DiskFormat::Qcow2) => {
            (!storage.formats.is_empty()).then(|| !storage.formats.contains("qcow2"))
        }
        (kind, _) => Some(matches!(kind, "lvm" | "lvmthin" | "zfs" | "zfspool")),
    }
}

/// The template's cloud-init drive, if its copy is made as qcow2 on a storage that prefers that.
fn cloud_init_in_qcow2(desired: &VmSpec, template: &VmConfig) -> Option<VolumeId> {
    let mut volumes = template.drives().filter_map(|(_, drive)| drive.volume());
    let volume = volumes.find(VolumeId::is_cloud_init)?;
    let is_raw = match desired.format() {
        Some(format) => format == DiskFormat::Raw,
        None => !matches!(volume.name().rsplit_once('.'), Some((_, "qcow2" | "vmdk"))),
    };
    (!is_raw).then_some(volume)
}

impl Candidate<'_> {
    pub fn check_data_disk_formats(&self, findings: &mut Findings) {
        let host = self.host;
        for volume in self.desired.spec.additional_volumes() {
            let id = demand::data_storage(self.desired, &self.template.config, volume);
            let (Some(id), Some(format)) = (id, volume.format) else {
                continue;
            };
            let (slot, name) = (&volume.disk, format.as_str());
            match self.facts.inventory.storage(host, &id).map(|storage| refuses(storage, format)) {
                Some(Some(true)) => findings.against.push(format!(
                    "cannot make the data disk {slot} as {name} on the storage {id}: remove its format, or name another storage"
                )),
                Some(None) => findings.warn(
                    Reason::NotChecked,
                    format!("{host} did not tell whether the storage {id} takes {name}, which the data disk {slot} needs"),
                ),
                _ => {}
            }
        }
    }

    /// On LVM, Proxmox names the drive's copy without `.qcow2`, and then refuses that name for qcow2.
    pub fn check_cloud_init_format(&self, route: &Route, findings: &mut Findings) {
        let Some(volume) = cloud_init_in_qcow2(self.desired, &self.template.config) else {
            return;
        };
        let id = match self.desired.storage() {
            Some(_) => &route.clone_storage.id,
            None => volume.storage(),
        };
        let storage = self.facts.inventory.storage(&self.template.host, id);
        let has_chains = |one: &Storage| one.kind == "lvm" && one.formats.contains("qcow2");
        if !route.needs_raw && storage.is_some_and(has_chains) {
            findings.against.push(format!(
                "cannot have the cloud-init drive of the template {} cloned as qcow2 to {id}, which is LVM with volume \
                 chains: remove that drive, which capve does not need, or set format to raw",
                self.template.vmid
            ));
        }
    }
}
