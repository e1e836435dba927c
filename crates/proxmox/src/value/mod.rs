//! Proxmox's values as types, without I/O.
//!
//! Reading is tolerant and keeps what it does not know. Writing is strict: a value reaches a
//! request only through a type that checked it.

mod boot;
mod config;
mod drive;
pub(crate) mod grammar;
mod id;
mod nic;
mod property;
mod slot;
mod smbios;
mod tags;
mod update;
mod upid;

pub use boot::Boot;
pub use config::VmConfig;
pub use drive::Drive;
pub use id::{HaName, NodeName, PoolId, StorageId, VmId, VolumeId};
pub use nic::Nic;
pub use property::PropertyString;
pub use slot::{Bus, Slot};
pub use smbios::Smbios;
pub use tags::Tags;
pub use update::ConfigUpdate;
pub use upid::Upid;

/// A value that Proxmox would refuse, or would read as something else.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {field} {value:?}: {problem}")]
pub struct InvalidValue {
    /// The config key, option or kind of identifier.
    pub field: String,
    /// The start of the refused text.
    pub value: String,
    /// What is expected instead.
    pub problem: String,
}

impl InvalidValue {
    pub(crate) fn new(field: &str, value: &str, problem: impl Into<String>) -> Self {
        Self {
            field: excerpt(field, 80),
            value: excerpt(value, 80),
            problem: problem.into(),
        }
    }
}

/// At most `limit` characters of `text`, marking a cut.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    let mut characters = text.chars();
    let mut start: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        start.push('…');
    }
    start
}

/// Serialises a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
use serde_as_text;
