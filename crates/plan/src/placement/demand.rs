//! The NICs and the disk space that a clone will have.

use std::collections::BTreeMap;

use capve_api::AdditionalVolume;
use capve_proxmox_types::{Bus, Nic, NodeName, StorageId, VmConfig, VolumeId};

use crate::vm_spec::own_storage;
use crate::{Inventory, VmSpec, boot};
use crate::{hardware, inventory::GIB};

/// A thin disk takes only what is written to it. A template's disk is taken to hold at most this.
const THIN_COPY_GIB: u64 = 8;

/// GiB by storage. Every storage that the VM uses has an entry, even for no space.
pub(super) type Space = BTreeMap<StorageId, u64>;

/// The NICs that a clone of `template` will have.
pub(super) fn nics(desired: &VmSpec, template: &VmConfig) -> BTreeMap<u16, Nic> {
    let asked = desired.spec.network_devices().iter().filter_map(|device| {
        let index = device.index()?.into();
        Some((index, hardware::nic(device, template.nic(index)).ok()?))
    });
    template.nics().chain(asked).collect()
}

/// The volumes in a template's drives, ISO images included.
pub(super) fn volumes(template: &VmConfig) -> impl Iterator<Item = VolumeId> {
    let attached = (template.drives()).filter(|(slot, _)| slot.bus() != Bus::Unused);
    attached.filter_map(|(_, drive)| drive.volume())
}

/// The storage on which the copy of a template's `volume` ends up.
pub(super) fn destination(desired: &VmSpec, volume: &VolumeId) -> StorageId {
    let asked = desired.storage_id().unwrap_or_default();
    asked.unwrap_or_else(|| volume.storage().clone())
}

/// The storage of a data disk: its own, or else the boot disk's.
pub(super) fn data_storage(
    desired: &VmSpec,
    template: &VmConfig,
    volume: &AdditionalVolume,
) -> Option<StorageId> {
    let of_boot_disk = || Some(destination(desired, &boot::disk(desired, template).ok()?.1));
    own_storage(volume)
        .and_then(Result::ok)
        .or_else(of_boot_disk)
}

pub(super) fn space(
    desired: &VmSpec,
    template: &VmConfig,
    host: &NodeName,
    inventory: &Inventory,
) -> Space {
    let mut space = Space::new();
    let mut take = |id: StorageId, size: u64, written: u64| {
        let is_thick = (inventory.storage(host, &id)).is_some_and(|storage| storage.kind == "lvm");
        let total = space.entry(id).or_default();
        *total = total.saturating_add(if is_thick { size } else { written });
    };
    let growth = hardware::growth(desired, template).unwrap_or_default();
    let most_written = if desired.is_full_clone() {
        THIN_COPY_GIB
    } else {
        0
    };
    for (slot, drive) in boot::disks(template) {
        let size = drive.size_bytes().unwrap_or_default().div_ceil(GIB);
        let grown = growth
            .filter(|(boot, _)| *boot == slot)
            .map_or(size, |(_, gib)| gib);
        if let Some(volume) = drive.volume() {
            take(destination(desired, &volume), grown, size.min(most_written));
        }
    }
    // EFI variables, TPM state and a cloud-init drive are tiny, but their storage must be there.
    for volume in volumes(template).filter(|volume| !volume.is_iso()) {
        take(destination(desired, &volume), 0, 0);
    }
    for volume in desired.spec.additional_volumes() {
        if let Some(storage) = data_storage(desired, template, volume) {
            take(storage, volume.size_gb.into(), 0);
        }
    }
    space
}
