//! Storage replication: the jobs that keep a guest's disks on another host too.

use crate::value::{NodeName, VmId};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicationJob {
    /// Such as `100-0`.
    pub id: String,
    pub guest: VmId,
    /// The host that holds the replicas.
    pub target: NodeName,
    pub is_being_removed: bool,
}

impl ReplicationJob {
    #[doc(hidden)]
    pub fn new(id: String, guest: VmId, target: NodeName, is_being_removed: bool) -> Self {
        Self {
            id,
            guest,
            target,
            is_being_removed,
        }
    }
}
