//! The boot order that a config yields, after `device_bootorder` in `QemuServer.pm`.

use super::{Drive, default_property, property, split_list};
use crate::VmConfig;

/// The devices that `order=` names, if it is given.
pub fn listed(boot: &str) -> Option<Vec<String>> {
    Some(
        split_list(property(boot, "order")?)
            .map(String::from)
            .collect(),
    )
}

/// The value that Proxmox stores for an order. An empty one reads back as a space.
pub fn format(devices: &[String]) -> String {
    if devices.is_empty() {
        " ".into()
    } else {
        format!("order={}", devices.join(";"))
    }
}

/// The devices that the firmware tries, in order. `legacy` wins over `order`.
pub fn effective_order(config: &VmConfig) -> Vec<String> {
    let boot = config.get("boot").map_or("cdn", String::as_str);
    let devices = match default_property(boot, "legacy") {
        Some(letters) => letters
            .chars()
            .flat_map(|letter| legacy(config, letter))
            .collect(),
        None => listed(boot).unwrap_or_default(),
    };
    // A device that is named twice takes its last position.
    let mut order: Vec<String> = Vec::new();
    for device in devices {
        order.retain(|earlier| *earlier != device);
        order.push(device);
    }
    order
}

fn legacy(config: &VmConfig, letter: char) -> Vec<String> {
    let on_bus = |bus: &'static str| {
        let keys = (0..32).map(move |index| format!("{bus}{index}"));
        keys.filter_map(|key| Some((Drive::parse(config.get(&key)?), key)))
    };
    let drives = ["ide", "scsi", "virtio", "sata"]
        .into_iter()
        .flat_map(on_bus);
    let devices: Vec<_> = match letter {
        'c' => drives
            .filter(|(d, key)| !d.is_cdrom() && config.get("bootdisk") == Some(key))
            .collect(),
        'd' => drives.filter(|(drive, _)| drive.is_removable()).collect(),
        'n' => on_bus("net").collect(),
        _ => Vec::new(),
    };
    devices.into_iter().map(|(_, key)| key).collect()
}
