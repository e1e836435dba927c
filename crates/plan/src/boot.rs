//! Whether a VM will boot from its disk, and the `boot` value that makes it.

use capve_proxmox_types::{Boot, Bus, ConfigUpdate, Drive, Slot, VmConfig, VolumeId};

use crate::{Problem, Reason, VmSpec, hardware::invalid};

/// The disk that the system is on.
pub fn disk(desired: &VmSpec, config: &VmConfig) -> Result<(Slot, VolumeId), Problem> {
    let disks = system_disks(desired, config);
    let named = |name: &str| {
        let is_named = |(slot, _): &&(Slot, _)| slot.to_string() == name.trim();
        disks.iter().find(is_named).cloned()
    };
    let Some(first) = [Bus::Scsi, Bus::Virtio, Bus::Sata, Bus::Ide]
        .into_iter()
        .find_map(|bus| disks.iter().find(|(slot, _)| slot.bus() == bus))
    else {
        let message = "the template has no disk to boot from: add one to it";
        return Err(Problem::new(Reason::NotBootable, message));
    };
    match desired.spec.boot_volume() {
        Some(volume) => named(&volume.disk).ok_or_else(|| {
            let slots: Vec<_> = disks.iter().map(|(slot, _)| slot.to_string()).collect();
            let message = format!(
                "spec.disks.bootVolume.disk: the template has no disk {:?}; it has {}",
                volume.disk,
                slots.join(", ")
            );
            Problem::new(Reason::NotBootable, message)
        }),
        None => {
            let order = config.boot_order();
            let mut hints = (order.iter().map(String::as_str)).chain(config.get("bootdisk"));
            Ok(hints.find_map(named).unwrap_or_else(|| first.clone()))
        }
    }
}

/// The write that makes the VM boot; empty if it would already. It goes in a request of its own,
/// after all devices exist, since attaching a CD-ROM edits the order too.
pub fn order(desired: &VmSpec, config: &VmConfig) -> Result<ConfigUpdate, Problem> {
    let present = config.boot_order();
    let disks = system_disks(desired, config);
    let is_disk = |device: &String| disks.iter().any(|(slot, _)| slot.to_string() == *device);
    let wanted = match desired.spec.boot_order.as_slice() {
        [] if present.iter().any(is_disk) => present.clone(),
        [] => {
            let rest = present.iter().filter(|device| config.get(device).is_some());
            std::iter::once(disk(desired, config)?.0.to_string())
                .chain(rest.cloned())
                .collect()
        }
        given => {
            if let Some(missing) = given.iter().find(|one| !will_exist(desired, config, one)) {
                let message = format!(
                    "spec.bootOrder: the VM has no device {missing}: remove it from the list"
                );
                return Err(Problem::new(Reason::NotBootable, message));
            }
            if !given.iter().any(is_disk) {
                let slot = disk(desired, config)?.0;
                let message =
                    format!("spec.bootOrder: it reaches no disk of the template: add {slot}");
                return Err(Problem::new(Reason::NotBootable, message));
            }
            given.to_vec()
        }
    };
    let mut update = ConfigUpdate::new();
    if wanted != present {
        Boot::order(&wanted)
            .and_then(|boot| update.set("boot", boot))
            .map_err(invalid("bootOrder"))?;
    }
    Ok(update)
}

/// The disks that a VM can boot from, which leaves out EFI variables and TPM state.
pub(crate) fn disks(config: &VmConfig) -> impl Iterator<Item = (Slot, Drive)> {
    (config.drives()).filter(|(slot, drive)| slot.is_bootable() && drive.is_disk())
}

/// The disks that came with the template. Data disks are empty, so they do not count.
fn system_disks(desired: &VmSpec, config: &VmConfig) -> Vec<(Slot, VolumeId)> {
    disks(config)
        .filter(|(slot, _)| !desired.is_data_disk(&slot.to_string()))
        .filter_map(|(slot, drive)| Some((slot, drive.volume()?)))
        .collect()
}

/// Counts what the manifest adds, so that a template can be judged before it is cloned.
fn will_exist(desired: &VmSpec, config: &VmConfig, device: &str) -> bool {
    let spec = desired.spec;
    let drive = device.parse().ok().and_then(|slot| config.drive(slot));
    let is_cloud_init = drive.is_some_and(|drive| drive.is_cloud_init());
    (config.get(device).is_some() && !is_cloud_init)
        || desired.is_data_disk(device)
        || spec.network_devices().iter().any(|nic| nic.name == device)
        || (0..spec.pci_devices.len()).any(|index| device == format!("hostpci{index}"))
}
