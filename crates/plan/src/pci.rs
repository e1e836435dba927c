//! The mapped PCI devices that a VM has, or will have.

use capve_api::ProxmoxMachineSpec;
use capve_proxmox_types::{PropertyString, VmConfig};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedDevice {
    pub mapping: String,
    /// A mediated device is a slice, of which one card has many.
    pub is_whole: bool,
}

pub fn asked_for(spec: &ProxmoxMachineSpec) -> impl Iterator<Item = MappedDevice> {
    spec.pci_devices.iter().map(|device| MappedDevice {
        mapping: device.mapping.clone(),
        is_whole: device.mdev.is_none(),
    })
}

pub fn in_config(config: &VmConfig) -> impl Iterator<Item = MappedDevice> {
    from_slot(0, config)
}

/// The template's devices that stay. The manifest's own take the first slots.
pub fn inherited<'a>(
    spec: &ProxmoxMachineSpec,
    template: &'a VmConfig,
) -> impl Iterator<Item = MappedDevice> + use<'a> {
    from_slot(spec.pci_devices.len(), template)
}

/// The mapping of each whole device.
pub fn whole(devices: impl IntoIterator<Item = MappedDevice>) -> Vec<String> {
    let whole = devices.into_iter().filter(|device| device.is_whole);
    whole.map(|device| device.mapping).collect()
}

/// The `hostpciN` or `numaN` entries of a config, for that `prefix`: each `N` with its options.
pub(crate) fn numbered(
    config: &VmConfig,
    prefix: &str,
) -> impl Iterator<Item = (usize, PropertyString)> {
    config.iter().filter_map(move |(key, value)| {
        let index = key.strip_prefix(prefix)?.parse().ok()?;
        Some((index, PropertyString::parse(value, Some("host")).ok()?))
    })
}

fn from_slot(first: usize, config: &VmConfig) -> impl Iterator<Item = MappedDevice> {
    numbered(config, "hostpci").filter_map(move |(slot, options)| {
        Some(MappedDevice {
            mapping: options.get("mapping").filter(|_| slot >= first)?.into(),
            is_whole: options.get("mdev").is_none(),
        })
    })
}
