//! Identifiers. Each is checked when it is made, so none can split a property string or leave its
//! place in a URL path.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize};

use super::{InvalidValue, display, grammar, serde_as_text};

/// The number of a VM or container, unique within a Proxmox cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct VmId(u32);

impl VmId {
    pub const MIN: Self = Self(100);
    pub const MAX: Self = Self(999_999_999);

    pub fn new(id: u32) -> Result<Self, InvalidValue> {
        if (Self::MIN.0..=Self::MAX.0).contains(&id) {
            Ok(Self(id))
        } else {
            Err(Self::refusal(&id.to_string()))
        }
    }

    pub const fn get(self) -> u32 {
        self.0
    }

    fn refusal(text: &str) -> InvalidValue {
        InvalidValue::new("VMID", text, "use a number from 100 to 999999999")
    }
}

impl FromStr for VmId {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::new(grammar::decimal(text).ok_or_else(|| Self::refusal(text))?)
    }
}

macro_rules! vmid_conversions {
    ($($number:ty),*) => {$(
        impl TryFrom<$number> for VmId {
            type Error = InvalidValue;

            fn try_from(id: $number) -> Result<Self, InvalidValue> {
                id.to_string().parse()
            }
        }
    )*};
}
vmid_conversions!(i32, i64, u32, u64);

impl From<VmId> for u32 {
    fn from(id: VmId) -> Self {
        id.0
    }
}

impl From<VmId> for i64 {
    fn from(id: VmId) -> Self {
        id.0.into()
    }
}

display!(VmId, |id, f| fmt::Display::fmt(&id.0, f));

impl<'de> Deserialize<'de> for VmId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(serde::de::Error::custom)
    }
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $field:literal, $is_valid:expr, $problem:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        impl $name {
            pub fn new(text: impl AsRef<str>) -> Result<Self, InvalidValue> {
                text.as_ref().parse()
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, InvalidValue> {
                if $is_valid(text) {
                    Ok(Self(text.to_owned()))
                } else {
                    Err(InvalidValue::new($field, text, $problem))
                }
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        display!($name, |name, f| f.pad(&name.0));

        serde_as_text!($name);
    };
}

name!(
    /// The name of a Proxmox host. Case matters.
    NodeName,
    "host name",
    grammar::is_label,
    "use letters, digits and inner hyphens, without a domain"
);

name!(
    /// The name of a storage, such as `local-lvm`.
    StorageId,
    "storage",
    is_storage,
    "start with a letter, end with a letter or digit, and use only those and - _ ."
);

name!(
    /// The name of a resource pool, nested up to three levels.
    PoolId,
    "pool",
    is_pool,
    "use letters, digits and - _ . in up to three levels separated by /"
);

name!(
    /// The name of an HA group or rule.
    HaName,
    "HA group or rule",
    grammar::is_config_id,
    "use two or more letters, digits, - or _, starting with a letter"
);

fn is_storage(text: &str) -> bool {
    text.len() >= 2
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.ends_with(|c: char| c.is_ascii_alphanumeric())
        && grammar::is_word(text, "-_.")
}

fn is_pool(text: &str) -> bool {
    text.split('/').count() <= 3 && text.split('/').all(|level| grammar::is_word(level, "-_."))
}

/// A volume on a storage: `local-lvm:vm-100-disk-0`, `local:iso/seed.iso`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VolumeId {
    storage: StorageId,
    name: String,
}

impl VolumeId {
    /// Any name that a storage can list is accepted, commas included; `ConfigUpdate` and
    /// [`super::Drive::cdrom`] keep such a name from splitting a drive.
    pub fn new(storage: StorageId, name: &str) -> Result<Self, InvalidValue> {
        if name.is_empty() || name.contains(char::is_control) || name.split('/').any(|p| p == "..")
        {
            let problem = "give a name without control characters or ..";
            return Err(InvalidValue::new("volume", name, problem));
        }
        let name = name.to_owned();
        Ok(Self { storage, name })
    }

    /// The volume that uploading `file_name` makes. Names that Proxmox would change are refused.
    pub fn iso(storage: StorageId, file_name: &str) -> Result<Self, InvalidValue> {
        let is_image = file_name.ends_with(".iso") || file_name.ends_with(".img");
        if !is_image || !grammar::is_file_name(file_name) {
            let problem = "use at most 255 letters, digits and - _ . ending in .iso or .img";
            return Err(InvalidValue::new("ISO name", file_name, problem));
        }
        Self::new(storage, &format!("iso/{file_name}"))
    }

    pub fn storage(&self) -> &StorageId {
        &self.storage
    }

    /// Everything after the storage, such as `iso/seed.iso`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The last part of the name, such as `seed.iso`.
    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_iso(&self) -> bool {
        self.name.starts_with("iso/")
    }

    /// Whether it is the volume of a cloud-init drive.
    pub fn is_cloud_init(&self) -> bool {
        is_cloud_init_name(self.file_name())
    }

    /// The guest that Proxmox destroys this volume with. A linked clone's volume names its base
    /// first, and belongs to the clone.
    pub fn owner(&self) -> Option<VmId> {
        let mut parts = self.name.rsplit('/');
        let file = parts.next()?;
        let is_guest_volume = |name: &str| {
            let (kind, rest) = name.split_once('-')?;
            ["vm", "base", "subvol", "basevol"]
                .contains(&kind)
                .then(|| rest.split_once('-')?.0.parse().ok())?
        };
        match parts.next() {
            None => is_guest_volume(file),
            Some(base) if is_guest_volume(base).is_some() => is_guest_volume(file),
            // On file storage the directory decides, whatever the file is called.
            Some(directory) => directory.parse().ok(),
        }
    }

    /// For a linked clone's volume, the template that it depends on.
    pub fn base_owner(&self) -> Option<VmId> {
        let (parents, _) = self.name.rsplit_once('/')?;
        let base = parents.split('/').find_map(|p| p.strip_prefix("base-"))?;
        base.split_once('-')?.0.parse().ok()
    }
}

pub(super) fn is_cloud_init_name(name: &str) -> bool {
    let stem = [".raw", ".qcow2", ".qcow", ".qed", ".vmdk", ".cloop"]
        .iter()
        .find_map(|format| name.strip_suffix(format))
        .unwrap_or(name);
    let vmid = || stem.strip_prefix("vm-")?.strip_suffix("-cloudinit");
    stem == "cloudinit" || vmid().is_some_and(grammar::is_digits)
}

impl FromStr for VolumeId {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (storage, name) = text
            .split_once(':')
            .ok_or_else(|| InvalidValue::new("volume", text, "write it as storage:name"))?;
        Self::new(storage.parse()?, name)
    }
}

display!(VolumeId, |id, f| write!(f, "{}:{}", id.storage, id.name));

serde_as_text!(VolumeId);
