//! Whether a VM will boot from its disk, and the `boot` value that makes it.

use capve_proxmox_types::{Boot, Bus, ConfigUpdate, Slot, VmConfig, VolumeId};

use crate::{Problem, Reason, VmSpec, hardware::invalid};

/// The disk that the system is on.
pub fn disk(desired: &VmSpec, config: &VmConfig) -> Result<(Slot, VolumeId), Problem> {
    let disks = system_disks(desired, config);
    let named = |name: &str| {
        disks
            .iter()
            .find(|(slot, _)| slot.to_string() == name.trim())
            .cloned()
    };
    let Some(first) = [Bus::Scsi, Bus::Virtio, Bus::Sata, Bus::Ide]
        .into_iter()
        .find_map(|bus| disks.iter().find(|(slot, _)| slot.bus() == bus))
    else {
        return Err(Problem::new(
            Reason::NotBootable,
            "the template has no disk to boot from: add one to it",
        ));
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
            let mut hints = order
                .iter()
                .map(String::as_str)
                .chain(config.get("bootdisk"));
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
            if let Some(missing) = given
                .iter()
                .find(|device| !will_exist(desired, config, device))
            {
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

/// The bootable disks that came with the template. Data disks are empty, so they do not count.
fn system_disks(desired: &VmSpec, config: &VmConfig) -> Vec<(Slot, VolumeId)> {
    config
        .drives()
        .filter(|(slot, drive)| {
            slot.is_bootable() && drive.is_disk() && !is_data_disk(desired, &slot.to_string())
        })
        .filter_map(|(slot, drive)| Some((slot, drive.volume()?)))
        .collect()
}

pub(crate) fn is_data_disk(desired: &VmSpec, device: &str) -> bool {
    desired
        .spec
        .additional_volumes()
        .iter()
        .any(|volume| volume.disk == device)
}

/// Counts what the manifest adds, so that a template can be judged before it is cloned.
fn will_exist(desired: &VmSpec, config: &VmConfig, device: &str) -> bool {
    let spec = desired.spec;
    let is_cloud_init = device
        .parse()
        .ok()
        .and_then(|slot| config.drive(slot))
        .is_some_and(|drive| drive.is_cloud_init());
    (config.get(device).is_some() && !is_cloud_init)
        || is_data_disk(desired, device)
        || spec.network_devices().iter().any(|nic| nic.name == device)
        || (0..spec.pci_devices.len()).any(|index| device == format!("hostpci{index}"))
}
