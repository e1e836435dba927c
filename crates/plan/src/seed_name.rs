//! Which files on a storage are a record's. A record lists its files, but only their names say
//! whether they may be deleted.

use capve_proxmox_types::VolumeId;

use crate::Record;

/// Whether capve uploaded or downloaded `volume` for this record: `capve-<uuid>-*.iso`, or an
/// image's `capve-<uuid>.<format>`.
pub(crate) fn is_own(record: &Record, volume: &VolumeId) -> bool {
    let Some((folder, file)) = volume.name().split_once('/') else {
        return false;
    };
    let rest = file.strip_prefix(&format!("capve-{}", record.uuid));
    rest.is_some_and(|rest| match folder {
        _ if rest.contains('/') => false,
        "iso" => rest.starts_with('-') && rest.ends_with(".iso"),
        "import" => rest.starts_with('.'),
        _ => false,
    })
}

/// The number in the name of one of the record's seeds.
pub(crate) fn attempt(record: &Record, volume: &VolumeId) -> Option<u32> {
    let rest = volume
        .file_name()
        .strip_prefix(&format!("capve-{}-", record.uuid))?;
    rest.split(['-', '.']).next()?.parse().ok()
}

/// Whether `volume` is the ISO that CAPMOX made for an adopted machine's VMID. The name holds no
/// UUID, so it counts only while the VM at that VMID is proven.
pub(crate) fn is_capmoxs(record: &Record, volume: &VolumeId) -> bool {
    let vmid = record.vmid.filter(|_| record.adopted);
    vmid.is_some_and(|vmid| volume.name() == format!("iso/user-data-{vmid}.iso"))
}
