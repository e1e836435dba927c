//! Proxmox's values as types, without I/O.
//!
//! Reading is tolerant and keeps what it does not know. Writing is strict: a value reaches a
//! request only through a type that checked it.

mod boot;
mod config;
mod drive;
#[doc(hidden)]
pub mod grammar;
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
    #[doc(hidden)]
    pub fn new(field: &str, value: &str, problem: impl Into<String>) -> Self {
        Self {
            field: excerpt(field, 80),
            value: excerpt(value, 80),
            problem: problem.into(),
        }
    }
}

/// At most `limit` characters of `text`, marking a cut.
#[doc(hidden)]
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut characters = text.chars();
    let mut start: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        start.push('…');
    }
    start
}

/// Implements `Display` with one expression.
macro_rules! display {
    ($name:ident, |$value:ident, $f:ident| $write:expr) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, $f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $value = self;
                $write
            }
        }
    };
}
pub(crate) use display;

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

/// Defines an enum whose variants are words in Proxmox's API.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $field:literal, { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($variant),+
        }

        impl $name {
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = crate::value::InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => {
                        let problem = format!("use one of {}", [$($word),+].join(", "));
                        Err(crate::value::InvalidValue::new($field, text, problem))
                    }
                }
            }
        }

        crate::value::display!($name, |name, f| f.pad(name.as_str()));
    };
}
pub(crate) use words;
