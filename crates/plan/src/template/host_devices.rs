//! What a clone inherits that belongs to a host: devices, media and scripts.

use capve_proxmox_types::{Bus, PropertyString, Slot, VmConfig, VolumeId};

use crate::{Problem, Reason, Template, seed_drive};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum HostDevice {
    /// A PCI or USB device named by its address. Only root may clone that, and a token never is.
    Unmapped,
    /// A drive that is a path on the host, which Proxmox does not clone.
    Path,
    /// The host's own CD drive. It is ejected from the clone.
    CdDrive,
    /// A serial or parallel port, or shared memory. It is cloned, but not migrated.
    Port,
    /// A USB device or a directory, with its kind as the API spells it. PCI is counted in `pci`.
    Mapped(&'static str, String),
    /// A medium that stays in its drive. Every start needs it.
    Iso(VolumeId),
    Hookscript(VolumeId),
}

/// Each such device of `config`, with its key.
pub(crate) fn host_devices(config: &VmConfig) -> impl Iterator<Item = (&str, HostDevice)> {
    (config.iter()).filter_map(|(key, value)| Some((key, classify(config, key, value)?)))
}

fn classify(config: &VmConfig, key: &str, value: &str) -> Option<HostDevice> {
    if let Ok(slot) = key.parse::<Slot>() {
        return medium(config, slot);
    }
    let option = |default_key, name| {
        PropertyString::parse(value, Some(default_key))
            .ok()?
            .remove(name)
    };
    match key.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "hostpci" => option("host", "host").map(|_| HostDevice::Unmapped),
        "usb" => match option("host", "host") {
            Some(host) => (!host.eq_ignore_ascii_case("spice")).then_some(HostDevice::Unmapped),
            None => Some(HostDevice::Mapped("usb", option("host", "mapping")?)),
        },
        "virtiofs" => Some(HostDevice::Mapped("dir", option("dirid", "dirid")?)),
        "serial" if value == "socket" => None,
        "serial" | "parallel" | "ivshmem" => Some(HostDevice::Port),
        "hookscript" => value.parse().ok().map(HostDevice::Hookscript),
        _ => None,
    }
}

fn medium(config: &VmConfig, slot: Slot) -> Option<HostDevice> {
    let drive = config.drive(slot).filter(|_| slot.bus() != Bus::Unused)?;
    match drive.file() {
        "cdrom" => Some(HostDevice::CdDrive),
        file if file.starts_with('/') => Some(HostDevice::Path),
        // Another `cidata` ISO is replaced by the machine's seed.
        _ if seed_drive::rivals(config).any(|rival| rival == slot) => None,
        _ => drive.volume().filter(VolumeId::is_iso).map(HostDevice::Iso),
    }
}

/// The devices for which Proxmox refuses the clone.
pub(super) fn faults(template: &Template) -> impl Iterator<Item = Problem> {
    host_devices(&template.config).filter_map(|(key, device)| {
        let why = match device {
            HostDevice::Unmapped => {
                "a device of its host, which only root may clone: remove it, or use a resource mapping"
            }
            HostDevice::Path => {
                "a path on its host, which Proxmox does not clone: remove it, or use a storage"
            }
            _ => return None,
        };
        let message = format!("{key} of the template {} is {why}", template.vmid);
        Some(Problem::new(Reason::TemplateUnsuitable, message))
    })
}
