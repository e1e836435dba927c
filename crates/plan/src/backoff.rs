//! The pause before an action is tried again.

use std::time::Duration;

use capve_proxmox_types::{Error, ErrorKind};

use crate::ActionKind;

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(30);
/// Pauses are this many times as long when each try downloads a whole image.
pub const COSTLY: u32 = 60;
/// And this many times when each copies a VM's memory and disks.
pub const MIGRATING: u32 = 10;

/// The pause after `failures` in a row. `jitter`, from 0 to 1, takes off up to a quarter.
pub fn after_failures(failures: u32, jitter: f64) -> Duration {
    let full = FIRST
        .saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)))
        .min(LONGEST);
    full.mul_f64(1.0 - jitter.clamp(0.0, 1.0) / 4.0)
}

/// Whether to give up a clone whose machine has had so many failed migrations. Another VMID or host
/// may do better, but each new clone is a whole copy, so they come ever more rarely.
pub fn starts_over(failed_migrations: u32) -> bool {
    failed_migrations >= 4 && failed_migrations.is_power_of_two()
}

/// The pause after an action has succeeded `successes` times in quick succession. That happens
/// under HA, where success means only "requested", and when someone keeps undoing our work.
pub fn after_successes(successes: u32, jitter: f64) -> Duration {
    match successes {
        0 | 1 => Duration::ZERO,
        more => after_failures(more - 1, jitter),
    }
}

/// Whether to go on without an optional step that has had so many `tries` in a row, the last of
/// which ended with `error`. While Proxmox or the storage is out of reach or busy, nothing is given up.
pub fn gives_up(kind: ActionKind, tries: u32, error: Option<&Error>) -> bool {
    use ErrorKind::{
        Forbidden, HostUnreachable, LockTimeout, NoQuorum, Tls, Unauthorized, Unreachable,
        WrongCluster,
    };
    let patience = match kind {
        ActionKind::ListDisks | ActionKind::ListUnfreed | ActionKind::Mark => 5,
        ActionKind::ListSeeds | ActionKind::DeleteSeed | ActionKind::DeleteDisk => 8,
        ActionKind::RemoveHa | ActionKind::UnconfineHa | ActionKind::Separate => 8,
        // Each try only asks a scheduler that runs once a minute. These span five of its runs.
        ActionKind::RemoveReplication => return tries >= 16 || error.is_some_and(is_forbidden),
        _ => return false,
    };
    match error.map(Error::kind) {
        None => false,
        Some(
            Unreachable
            | HostUnreachable
            | NoQuorum
            | LockTimeout
            | Unauthorized
            | Tls { .. }
            | WrongCluster,
        ) => false,
        // A seed holds secrets, so it is worth waiting a little for the grant.
        Some(Forbidden { .. }) if kind != ActionKind::DeleteSeed => true,
        Some(_) => tries >= patience,
    }
}

fn is_forbidden(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Forbidden { .. })
}
