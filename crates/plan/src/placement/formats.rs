//! Disk formats that a storage refuses. A clone falls back to a format that will do; these do not.

use capve_api::{AdditionalVolume, DiskFormat};
use capve_proxmox_types::{NodeName, StorageId, VmConfig, VolumeId};

use super::{Doubt, Findings, demand::asked_storage, route::Route};
use crate::{Inventory, Storage, Template, VmSpec, boot};

/// Whether it matters if a thick LVM storage takes qcow2, as one with volume chains does.
pub(super) fn are_at_stake(desired: &VmSpec, template: &VmConfig) -> bool {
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

pub(super) fn data_disks(
    desired: &VmSpec,
    template: &Template,
    host: &NodeName,
    inventory: &Inventory,
    findings: &mut Findings,
) {
    let of_boot_disk = || {
        Some(
            boot::disk(desired, &template.config)
                .ok()?
                .1
                .storage()
                .clone(),
        )
    };
    for volume in desired.spec.additional_volumes() {
        let id = match &volume.storage {
            Some(named) => StorageId::new(named.trim()).ok(),
            None => asked_storage(desired).or_else(of_boot_disk),
        };
        let (Some(id), Some(format)) = (id, volume.format) else {
            continue;
        };
        let (slot, name) = (&volume.disk, format.as_str());
        match inventory.storage(host, &id).map(|facts| refuses(facts, format)) {
            Some(Some(true)) => findings.against.push(format!(
                "cannot make the data disk {slot} as {name} on the storage {id}: remove its format, or name another storage"
            )),
            Some(None) => findings.doubted(
                Doubt::None,
                format!("{host} did not tell whether the storage {id} takes {name}, which the data disk {slot} needs"),
            ),
            _ => {}
        }
    }
}

/// The template's cloud-init drive, if its copy is made as qcow2 on a storage that prefers that.
fn cloud_init_in_qcow2(desired: &VmSpec, template: &VmConfig) -> Option<VolumeId> {
    let mut volumes = template.drives().filter_map(|(_, drive)| drive.volume());
    let volume = volumes.find(VolumeId::is_cloud_init)?;
    let is_raw = match desired.spec.format.filter(|_| desired.spec.is_full_clone()) {
        Some(format) => format == DiskFormat::Raw,
        None => !matches!(volume.name().rsplit_once('.'), Some((_, "qcow2" | "vmdk"))),
    };
    (!is_raw).then_some(volume)
}

/// On LVM Proxmox names that copy without `.qcow2`, and then refuses the name for the format.
pub(super) fn cloud_init_drive(
    desired: &VmSpec,
    template: &Template,
    route: &Route,
    inventory: &Inventory,
    findings: &mut Findings,
) {
    let Some(volume) = cloud_init_in_qcow2(desired, &template.config) else {
        return;
    };
    let id = match desired.storage() {
        Some(_) => &route.clone_storage.id,
        None => volume.storage(),
    };
    let has_chains = |storage: &Storage| storage.kind == "lvm" && storage.formats.contains("qcow2");
    if !route.needs_raw
        && inventory
            .storage(&template.host, id)
            .is_some_and(has_chains)
    {
        findings.against.push(format!(
            "cannot have the cloud-init drive of the template {} cloned as qcow2 to {id}, which is LVM with volume \
             chains: remove that drive, which capve does not need, or set format to raw",
            template.vmid
        ));
    }
}
