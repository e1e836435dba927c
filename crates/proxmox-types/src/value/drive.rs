//! The value of a drive key: a volume or medium, and options.

use std::{fmt, str::FromStr};

use super::{
    Bus, InvalidValue, PropertyString, StorageId, VolumeId, display,
    grammar::{self, Rule},
    id::is_cloud_init_name,
    property,
};

const FILE: &str = "file";

/// Equality ignores the order of options.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drive(PropertyString);

impl Drive {
    /// A CD-ROM drive, empty or holding `medium`.
    ///
    /// A name with a comma cannot be written in a drive. It is percent-encoded, so that Proxmox
    /// reports a missing volume instead of reading further options.
    pub fn cdrom(medium: Option<VolumeId>) -> Self {
        let file = medium.map_or_else(|| "none".to_owned(), |volume| unsplittable(&volume));
        Self::with(file, Some(("media", "cdrom".to_owned())))
    }

    /// A request for a new disk. Proxmox allocates another volume each time that it is sent.
    pub fn allocate(storage: impl std::borrow::Borrow<StorageId>, gib: u64) -> Self {
        Self::with(format!("{}:{gib}", storage.borrow()), None)
    }

    /// A request for a new disk on `storage`, filled from `source`.
    pub fn import(storage: &StorageId, source: &VolumeId) -> Self {
        let source = ("import-from", unsplittable(source));
        Self::with(format!("{storage}:0"), Some(source))
    }

    fn with(file: String, option: Option<(&str, String)>) -> Self {
        let mut options = PropertyString::new(Some(FILE));
        options.put(FILE, file);
        if let Some((key, value)) = option {
            options.put(key, value);
        }
        Self(options)
    }

    /// A volume, a host path, `none`, `cdrom`, or `storage:size`.
    pub fn file(&self) -> &str {
        self.0.get(FILE).unwrap_or_default()
    }

    /// `None` for an empty drive, a host device and a disk that is yet to be allocated.
    pub fn volume(&self) -> Option<VolumeId> {
        let volume: VolumeId = self.file().parse().ok()?;
        (!grammar::is_number(volume.name())).then_some(volume)
    }

    /// Cloud-init drives are CD-ROMs too.
    pub fn is_cdrom(&self) -> bool {
        self.get("media") == Some("cdrom") || self.file() == "cdrom"
    }

    /// Whether this is the drive that Proxmox fills from its own cloud-init settings.
    pub fn is_cloud_init(&self) -> bool {
        let name = self.file().rsplit_once([':', '/']);
        name.is_some_and(|(_, name)| is_cloud_init_name(name))
    }

    pub fn is_disk(&self) -> bool {
        !self.is_cdrom() && !self.is_cloud_init() && self.file() != "none"
    }

    /// The size that the config states.
    pub fn size_bytes(&self) -> Option<u64> {
        grammar::size_bytes(self.get("size")?)
    }

    pub fn get(&self, option: &str) -> Option<&str> {
        self.0.get(option)
    }

    pub fn flag(&self, option: &str) -> Option<bool> {
        self.0.flag(option)
    }

    /// Sets an option that some bus knows. `ConfigUpdate::set` checks it against the slot's bus.
    pub fn set(&mut self, option: &str, value: impl fmt::Display) -> Result<(), InvalidValue> {
        let value = value.to_string();
        grammar::check_option(option, &value, rule(option).map(|(rule, _)| rule))?;
        self.0.set(option, value)
    }

    /// Removes an option. The file is not one, and stays.
    pub fn remove(&mut self, option: &str) -> Option<String> {
        (option != FILE).then(|| self.0.remove(option))?
    }

    /// Options that are unknown here pass: they were read from a newer Proxmox.
    pub(super) fn check(&self, bus: Bus) -> Result<(), InvalidValue> {
        for (option, value) in self.0.iter() {
            let Some((rule, buses)) = rule(option) else {
                continue;
            };
            if !buses.contains(&bus) {
                let problem = format!("{bus} drives do not have this option");
                return Err(InvalidValue::new(option, value, problem));
            }
            rule.check(option, value)?;
        }
        let refuse = |problem| Err(InvalidValue::new("drive", &self.to_string(), problem));
        let disk_options = ["snapshot", "format"];
        if self.is_cdrom() && bus == Bus::Virtio {
            refuse("put a CD-ROM on ide, sata or scsi")
        } else if self.is_cdrom() && disk_options.iter().any(|option| self.get(option).is_some()) {
            refuse("a CD-ROM takes neither snapshot nor format")
        } else if !self.is_cdrom() && self.volume().is_some_and(|volume| volume.is_iso()) {
            refuse("an ISO needs media=cdrom")
        } else {
            Ok(())
        }
    }
}

fn unsplittable(volume: &VolumeId) -> String {
    volume.to_string().replace(property::splits, "%2C")
}

/// An option's grammar and the buses that have it.
fn rule(option: &str) -> Option<(Rule, &'static [Bus])> {
    use Bus::{EfiDisk, Ide, Sata, Scsi, TpmState, Virtio};
    const DATA: &[Bus] = &[Ide, Scsi, Virtio, Sata];
    const ATTACHED: &[Bus] = &[Ide, Scsi, Virtio, Sata, EfiDisk, TpmState];
    let is_volume = |text: &str| text.parse::<VolumeId>().is_ok();
    let is_file = |text: &str| {
        matches!(text, "none" | "cdrom")
            || text.starts_with('/')
            || text.parse::<VolumeId>().is_ok()
    };
    let is_size = |text: &str| grammar::size_bytes(text).is_some();
    let formats = &["raw", "qcow", "qed", "qcow2", "vmdk", "cloop"];
    let caches = &["none", "writethrough", "writeback", "unsafe", "directsync"];
    Some(match option {
        FILE => (Rule::Text(is_file, "storage:volume or none"), &Bus::ALL),
        "import-from" => (Rule::Text(is_volume, "storage:volume"), ATTACHED),
        "size" => (Rule::Text(is_size, "a size such as 32G"), ATTACHED),
        "format" => (Rule::OneOf(formats), ATTACHED),
        "media" => (Rule::OneOf(&["cdrom", "disk"]), DATA),
        "aio" => (Rule::OneOf(&["native", "threads", "io_uring"]), DATA),
        "cache" => (Rule::OneOf(caches), DATA),
        "discard" => (Rule::OneOf(&["ignore", "on"]), DATA),
        "rerror" => (Rule::OneOf(&["ignore", "report", "stop"]), DATA),
        "werror" => (Rule::OneOf(&["enospc", "ignore", "report", "stop"]), DATA),
        "backup" | "detect_zeroes" | "replicate" | "shared" | "snapshot" => (Rule::Boolean, DATA),
        "serial" => (Rule::Text(is_serial, "up to 20 letters or digits"), DATA),
        "iothread" | "ro" => (Rule::Boolean, &[Scsi, Virtio]),
        "ssd" => (Rule::Boolean, &[Ide, Scsi, Sata]),
        "queues" => (Rule::Integer(2, grammar::LARGE), &[Scsi]),
        "efitype" => (Rule::OneOf(&["2m", "4m"]), &[EfiDisk]),
        "pre-enrolled-keys" => (Rule::Boolean, &[EfiDisk]),
        "version" => (Rule::OneOf(&["v1.2", "v2.0"]), &[TpmState]),
        _ => return None,
    })
}

/// Twenty bytes, each of which may be percent-encoded.
fn is_serial(text: &str) -> bool {
    text.len() <= 60 && grammar::is_word(text, "-%_.!~*'()")
}

impl FromStr for Drive {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let mut options = PropertyString::parse(text, Some(FILE))?;
        match (options.remove("volume"), options.get(FILE)) {
            (None, Some(_)) => {}
            (Some(alias), None) => options.put(FILE, alias),
            _ => return Err(InvalidValue::new("drive", text, "name exactly one volume")),
        }
        Ok(Self(options))
    }
}

display!(Drive, |drive, f| write!(f, "{}", drive.0));
