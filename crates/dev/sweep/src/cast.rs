//! Who else takes part in a mix, beside the faults and the actors that every mix has.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::plan::draw;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum, Serialize, Deserialize,
)]
pub enum Role {
    /// Copies machines, tombstones and images into another namespace, and rewrites them.
    Copier,
    /// Replaces all objects by those of an earlier moment.
    Restorer,
    /// Makes writes to Proxmox land up to a minute after they were sent.
    Latecomer,
    /// An admin who clones capve's VMs, or restores them to other VMIDs.
    Cloner,
    /// Stopped corosync, hung hosts, failing storages, hibernation and the like.
    Ailments,
}

/// Each role is in a third of the mixes, so some have several and some have none.
pub fn drawn(seed: u64) -> Vec<Role> {
    let roles = Role::value_variants().iter().copied();
    roles
        .filter(|role| draw(seed, role).is_multiple_of(3))
        .collect()
}
