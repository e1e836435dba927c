//! The calls, by subject: each file adds methods to [`crate::Client`] and defines their replies.

mod access;
mod agent;
mod cluster;
mod ha;
mod node;
mod replication;
mod resources;
mod storage;
mod task;
mod task_log;
mod vm;

pub use access::{Permissions, Pool};
pub use agent::{GuestAddress, GuestFile, GuestInterface};
pub(crate) use cluster::Quorum;
pub use cluster::{ClusterIdentity, ClusterMember, ClusterStatus, Version};
pub use ha::{HaGroup, HaNodes, HaResource, HaRule, HaService, HaStatus};
pub use node::{Bridge, NodeStatus, PciMapping};
pub use replication::ReplicationJob;
pub use resources::{Guest, GuestKind, Host, HostStatus, Power, Resources, StorageResource};
pub use storage::{Checksum, ChecksumAlgorithm, Content, DownloadRequest, NodeStorage, Volume};
pub use task::{
    Task, TaskFilter, TaskLog, TaskSource, TaskState, clone_progress, download_progress,
    lock_tries, unfreed_volumes,
};
pub use vm::{CloneRequest, DiskFormat, VmStatus};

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
            type Err = crate::InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => {
                        let problem = format!("use one of {}", [$($word),+].join(", "));
                        Err(crate::InvalidValue::new($field, text, problem))
                    }
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
use words;
