//! When the deletion of a machine stops waiting for its VM.

use std::time::Duration;

use capve_api::names::ABANDON_ANNOTATION;

use crate::{Reason, Retry, Wait};

/// A deletion that only waits for tasks is on its way, unless one hangs on a dead storage. After this
/// long it may be abandoned too.
const PATIENCE_WITH_TASKS: Duration = Duration::from_mins(5);

/// A machine that is being deleted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deletion {
    pub has_lasted: Duration,
    /// A person has annotated it to be abandoned.
    pub is_abandoned: bool,
    /// The ProxmoxCluster's `abandonAfter`.
    pub abandon_after: Option<Duration>,
    /// Its site does not answer, while another of the cluster's does.
    pub is_site_lost: bool,
    /// Its replacement would be put on a lost site, whose domains have yet to be withdrawn.
    pub awaits_withdrawal: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// Nothing of the machine is on Proxmox.
    Finished,
    Wait(Wait),
    /// A tombstone takes over. The wait holds if none can be made.
    Tombstone(Wait),
    /// The machine goes, with nothing to look after its VM.
    LeaveBehind,
}

impl Deletion {
    /// What follows when the teardown has ended with `outcome`.
    pub fn verdict(self, outcome: crate::Outcome) -> Verdict {
        let Err(mut wait) = outcome else {
            return Verdict::Finished;
        };
        let reason = wait.problem.reason;
        let is_blocked = !reason.is_progress() || reason == Reason::WaitingForClusterInfrastructure;
        let is_down = reason == Reason::HostUnreachable
            || (self.is_site_lost
                && matches!(
                    reason,
                    Reason::ProxmoxUnreachable | Reason::NoQuorum | Reason::ProxmoxError
                ));
        let is_overdue =
            is_down && (self.abandon_after).is_some_and(|patience| self.has_lasted >= patience);
        match (reason, PATIENCE_WITH_TASKS.checked_sub(self.has_lasted)) {
            (Reason::CopiedObject, _) => return Verdict::Finished,
            // A tombstone would be in the same doubt.
            (Reason::OwnerUnproven, _) if self.is_abandoned => return Verdict::LeaveBehind,
            (Reason::OwnerUnproven, _) => {}
            (_, Some(left)) if !is_blocked => wait.retry = wait.retry.sooner(Retry::After(left)),
            _ if is_overdue && self.awaits_withdrawal && !self.is_abandoned => {
                wait.problem.message += ". The machine is abandoned as soon as the lost site's failure \
                     domains are withdrawn, so that its replacement lands on another";
                wait.retry = wait.retry.sooner(Retry::After(Wait::RECHECK));
            }
            _ if self.is_abandoned || is_overdue => return Verdict::Tombstone(wait),
            _ => {
                wait.problem.message += &format!(
                    ". To let the deletion finish now, annotate the ProxmoxMachine with {ABANDON_ANNOTATION}=true, or set \
                     abandonAfter on the ProxmoxCluster for dead hosts; the VM is then destroyed as soon as that is possible"
                );
            }
        }
        Verdict::Wait(wait)
    }
}
