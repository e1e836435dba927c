//! Requests and replies, by subject.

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
