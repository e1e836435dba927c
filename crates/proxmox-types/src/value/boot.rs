//! The value of `boot`: a list of devices, the older drive letters, or both.
//!
//! A `Boot` always prints as something that Proxmox's format check accepts.

use std::{fmt, str::FromStr};

use super::{InvalidValue, Nic, PropertyString, Slot, VmConfig, grammar};

/// What a VM without a `boot` key uses.
const DEFAULT_LETTERS: &str = "cdn";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Boot {
    legacy: Option<String>,
    order: Option<Vec<String>>,
}

impl Boot {
    /// `order=` with these devices, of which there must be at least one.
    pub fn order(
        devices: impl IntoIterator<Item = impl fmt::Display>,
    ) -> Result<Self, InvalidValue> {
        let devices = checked_devices(devices)?;
        if devices.is_empty() {
            let problem = "name at least one device";
            return Err(InvalidValue::new("boot order", "", problem));
        }
        Ok(Self {
            legacy: None,
            order: Some(devices),
        })
    }

    /// The drive letters, such as `cdn`.
    pub fn legacy(&self) -> Option<&str> {
        self.legacy.as_deref()
    }

    /// The devices after `order=`, as written.
    pub fn devices(&self) -> Option<&[String]> {
        self.order.as_deref()
    }

    /// The devices that a VM tries, first to last, when this value stands in its config. Letters
    /// win over a list there, though writing both stores only the list.
    pub fn effective_order(&self, config: &VmConfig) -> Vec<String> {
        let devices = match &self.legacy {
            Some(letters) => letters.chars().flat_map(|l| expand(l, config)).collect(),
            None => self.order.clone().unwrap_or_default(),
        };
        // Of a device that is named twice, the later place counts.
        let mut order = Vec::new();
        for device in devices {
            order.retain(|earlier| *earlier != device);
            order.push(device);
        }
        order
    }
}

impl Default for Boot {
    fn default() -> Self {
        Self {
            legacy: Some(DEFAULT_LETTERS.to_owned()),
            order: None,
        }
    }
}

fn expand(letter: char, config: &VmConfig) -> Vec<String> {
    let drives = config.drives().filter(|(slot, _)| slot.is_bootable());
    match letter {
        'c' => drives
            .filter(|(_, drive)| !drive.is_cdrom() || drive.is_cloud_init())
            .map(|(slot, _)| slot.to_string())
            .filter(|slot| Some(slot.as_str()) == config.get("bootdisk"))
            .collect(),
        'd' => drives
            .filter(|(_, drive)| drive.is_cdrom() && !drive.is_cloud_init())
            .map(|(slot, _)| slot.to_string())
            .collect(),
        'n' => config.nics().map(|(n, _)| format!("net{n}")).collect(),
        _ => Vec::new(),
    }
}

fn checked_devices(
    devices: impl IntoIterator<Item = impl fmt::Display>,
) -> Result<Vec<String>, InvalidValue> {
    let check = |device: String| {
        let is_valid = device.parse().is_ok_and(Slot::is_bootable)
            || grammar::index(&device, "net", Nic::CAPACITY).is_some()
            || grammar::index(&device, "hostpci", grammar::PCI_DEVICES).is_some()
            || grammar::index(&device, "usb", 14).is_some();
        let problem = "use ide0-3, sata0-5, scsi0-30, virtio0-15, net0-31, usb0-13 or hostpci0-15";
        if is_valid {
            Ok(device)
        } else {
            Err(InvalidValue::new("boot device", &device, problem))
        }
    };
    devices.into_iter().map(|d| check(d.to_string())).collect()
}

impl FromStr for Boot {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let refuse = || {
            let problem = "write order=scsi0;net0, or one to four of the letters a, c, d and n";
            InvalidValue::new("boot", text, problem)
        };
        let mut options = PropertyString::parse(text, Some("legacy")).map_err(|_| refuse())?;
        let (legacy, order) = (options.remove("legacy"), options.remove("order"));
        let are_letters = |l: &String| l.len() <= 4 && l.chars().all(|c| "acdn".contains(c));
        if !options.is_empty() || !legacy.iter().all(are_letters) {
            return Err(refuse());
        }
        let order = order
            .map(|list| checked_devices(grammar::list(&list)))
            .transpose()?;
        Ok(Self { legacy, order })
    }
}

impl fmt::Display for Boot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = self.order.as_ref().map(|devices| match devices.as_slice() {
            // Proxmox refuses an option without a value.
            [] => "order=;".to_owned(),
            devices => format!("order={}", devices.join(";")),
        });
        let parts: Vec<String> = self.legacy.iter().cloned().chain(order).collect();
        f.write_str(&parts.join(","))
    }
}
