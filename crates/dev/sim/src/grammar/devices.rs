//! Drives and NICs: read leniently from a config, written in Proxmox's canonical order.

use std::collections::BTreeMap;
use std::fmt;

use super::{default_property, parts, property};
use crate::VmConfig;

pub const NIC_MODELS: &str = "e1000|e1000-82540em|e1000-82544gc|e1000-82545em|e1000e|i82551|\
    i82557b|i82559er|ne2k_isa|ne2k_pci|pcnet|rtl8139|virtio|vmxnet3";

/// Each kind of numbered key, and how many of it a VM can have.
const SLOTS: &[(&str, u32)] = &[
    ("ide", 4),
    ("sata", 6),
    ("scsi", 31),
    ("virtio", 16),
    ("efidisk", 1),
    ("tpmstate", 1),
    ("unused", 256),
    ("net", 32),
    ("ipconfig", 32),
    ("hostpci", 16),
    ("usb", 14),
    ("serial", 4),
    ("parallel", 3),
    ("numa", 8),
    ("virtiofs", 10),
];

/// Splits a valid numbered key, such as `scsi0`.
pub fn slot(key: &str) -> Option<(&str, u32)> {
    let kind = key.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = key.strip_prefix(kind)?;
    let index = digits
        .parse()
        .ok()
        .filter(|_| digits == "0" || !digits.starts_with('0'))?;
    SLOTS
        .iter()
        .any(|&(name, count)| name == kind && index < count)
        .then_some((kind, index))
}

/// The kind of a numbered key, or nothing for any other key.
pub fn bus(key: &str) -> &str {
    slot(key).map_or("", |(kind, _)| kind)
}

pub fn is_drive(key: &str) -> bool {
    matches!(
        bus(key),
        "ide" | "sata" | "scsi" | "virtio" | "efidisk" | "tpmstate"
    )
}

/// The drives of a config, with unused disks and the memory of a hibernated VM.
pub fn drives<'a>(
    config: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> impl Iterator<Item = (&'a str, Drive)> {
    let drives = config
        .into_iter()
        .filter(|(key, _)| is_drive(key) || bus(key) == "unused" || *key == "vmstate");
    drives.map(|(key, value)| (key.as_str(), Drive::parse(value)))
}

pub fn nics(config: &VmConfig) -> impl Iterator<Item = (&str, Nic)> {
    let nics = config.iter().filter(|(key, _)| bus(key) == "net");
    nics.map(|(key, value)| (key.as_str(), Nic::parse(value)))
}

/// The kind and name of the resource mapping that a device uses.
pub fn mapping<'a>(key: &str, value: &'a str) -> Option<(&'static str, &'a str)> {
    match bus(key) {
        "hostpci" => Some(("pci", property(value, "mapping")?)),
        "usb" => Some(("usb", property(value, "mapping")?)),
        "virtiofs" => Some(("dir", default_property(value, "dirid")?)),
        _ => None,
    }
}

/// Whether a key names a device of one host directly, and not through a mapping.
pub fn is_host_device(key: &str, value: &str) -> bool {
    match bus(key) {
        "hostpci" | "usb" => {
            default_property(value, "host").is_some_and(|host| !host.eq_ignore_ascii_case("spice"))
        }
        "serial" => value != "socket",
        "parallel" => true,
        _ => key == "ivshmem",
    }
}

const UNITS: [(char, u32); 4] = [('T', 40), ('G', 30), ('M', 20), ('K', 10)];

pub fn parse_size(size: &str) -> Option<u64> {
    let scaled = UNITS
        .iter()
        .find_map(|&(unit, shift)| Some((size.strip_suffix(unit)?, shift)));
    let (number, shift) = scaled.unwrap_or((size, 0));
    Some((number.parse::<f64>().ok()? * (1u64 << shift) as f64) as u64)
}

pub fn format_size(bytes: u64) -> String {
    match UNITS
        .iter()
        .find(|(_, shift)| bytes > 0 && bytes.trailing_zeros() >= *shift)
    {
        Some((unit, shift)) => format!("{}{unit}", bytes >> shift),
        None => bytes.to_string(),
    }
}

fn write_options(f: &mut fmt::Formatter<'_>, options: &BTreeMap<String, String>) -> fmt::Result {
    options
        .iter()
        .try_for_each(|(key, value)| write!(f, ",{key}={value}"))
}

/// Writes a switch as Proxmox does, as 0 or 1. `discard=on` is a word, not a switch.
fn normal_option(key: &str, value: &str) -> (String, String) {
    const SWITCHES: &str = "backup detect_zeroes firewall iothread link_down pre-enrolled-keys \
        replicate ro scsiblock shared snapshot ssd";
    let switch = super::types::parse_bool(value).filter(|_| SWITCHES.split(' ').any(|s| s == key));
    (
        key.into(),
        switch.map_or_else(|| value.into(), |on| u8::from(on).to_string()),
    )
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Drive {
    pub file: String,
    pub options: BTreeMap<String, String>,
}

impl Drive {
    pub fn parse(text: &str) -> Self {
        let mut drive = Self::default();
        for (key, value) in parts(text) {
            match key {
                None | Some("file" | "volume") => drive.file = value.into(),
                Some(key) => drive.options.extend([normal_option(key, value)]),
            }
        }
        drive
    }

    pub fn storage(&self) -> Option<&str> {
        self.file.split_once(':').map(|(storage, _)| storage)
    }

    pub fn is_cdrom(&self) -> bool {
        self.options
            .get("media")
            .is_some_and(|media| media == "cdrom")
    }

    /// Whether it is, or asks for, Proxmox's own cloud-init drive.
    pub fn is_cloudinit(&self) -> bool {
        let name = self
            .file
            .trim_end_matches(".qcow2")
            .trim_end_matches(".raw");
        name.ends_with(":cloudinit") || name.ends_with("-cloudinit")
    }

    /// A CD drive other than a cloud-init drive.
    pub fn is_removable(&self) -> bool {
        self.is_cdrom() && !self.is_cloudinit()
    }

    /// The size in bytes that `STORAGE:GIB` asks to allocate.
    pub fn new_size(&self) -> Option<u64> {
        let (_, gib) = self.file.split_once(':')?;
        gib.bytes()
            .all(|b| b.is_ascii_digit() || b == b'.')
            .then_some(())?;
        parse_size(&format!("{gib}G"))
    }

    pub fn size(&self) -> Option<u64> {
        parse_size(self.options.get("size")?)
    }

    pub fn set_size(&mut self, bytes: u64) {
        self.options.insert("size".into(), format_size(bytes));
    }
}

impl fmt::Display for Drive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        write_options(f, &self.options)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Nic {
    pub model: String,
    pub mac: Option<String>,
    pub options: BTreeMap<String, String>,
}

impl Nic {
    pub fn parse(text: &str) -> Self {
        let mut nic = Self::default();
        for (key, value) in parts(text) {
            match key {
                None | Some("model") => nic.model = value.into(),
                Some("macaddr") => nic.mac = Some(value.into()),
                Some(key) if NIC_MODELS.split('|').any(|model| model == key) => {
                    nic.model = key.into();
                    nic.mac = Some(value.into());
                }
                Some(key) => nic.options.extend([normal_option(key, value)]),
            }
        }
        nic
    }

    pub fn bridge(&self) -> Option<&str> {
        self.options.get("bridge").map(String::as_str)
    }
}

impl fmt::Display for Nic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.model)?;
        if let Some(mac) = &self.mac {
            write!(f, "={mac}")?;
        }
        write_options(f, &self.options)
    }
}
