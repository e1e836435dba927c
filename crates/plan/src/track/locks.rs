//! Waits out a VM's lock, and tells one that a killed task left behind, which only root can clear.

use capve_proxmox_types::{NodeName, VmId};

use super::{Needs, World};
use crate::{ActionKind, OwnedVm, Problem, Query, Reason, Step};

/// The lock of a hibernated VM. It is a state and has no task; a start or a destroy passes it.
const HIBERNATED: &str = "suspended";

pub(super) fn is_hibernated(vm: &OwnedVm) -> bool {
    vm.config().lock() == Some(HIBERNATED)
}

impl World<'_> {
    pub(super) fn unlocked(&self, vm: &OwnedVm) -> Needs {
        match vm.config().lock() {
            Some(lock) => Err(self.locked(vm.host(), vm.vmid(), lock)),
            None => Ok(()),
        }
    }

    pub(super) fn unlocked_or_hibernated(&self, vm: &OwnedVm) -> Needs {
        match is_hibernated(vm) {
            true => Ok(()),
            false => self.unlocked(vm),
        }
    }

    pub(super) fn locked(&self, host: &NodeName, vmid: VmId, lock: &str) -> Step {
        let clear = format!("run `qm unlock {vmid}` as root on {host}");
        let holder = self.holder(host, vmid, lock);
        let problem = match holder.map(|query| ask!(self, query, Flag(has_task) => has_task)) {
            Some(Err(query)) => return query,
            Some(Ok(false)) => {
                // Once unlocked, a stub has no mark to show that it is ours.
                let then = match self.answers.owned_vm() {
                    None => format!(", then `qm destroy {vmid}`"),
                    Some(_) => String::new(),
                };
                let message =
                    format!("VM {vmid} has the lock {lock:?}, but no task holds it: {clear}{then}");
                Problem::new(Reason::StaleLock, message)
            }
            _ if lock == "clone" => ActionKind::Clone.under_way(),
            _ if lock == "create" => {
                let message = format!("VM {vmid} is being created or restored");
                Problem::new(Reason::Importing, message)
            }
            Some(Ok(true)) => {
                let message = format!("VM {vmid} has the lock {lock:?} until its task ends");
                Problem::new(Reason::VmLocked, message)
            }
            _ if lock == HIBERNATED => {
                let message = format!("VM {vmid} is hibernated: resume it in Proxmox");
                Problem::new(Reason::VmLocked, message)
            }
            _ => {
                let message =
                    format!("VM {vmid} has the lock {lock:?}; if that outlasts its task, {clear}");
                Problem::new(Reason::VmLocked, message)
            }
        };
        problem.into()
    }

    /// The query for the task that holds `lock`, if that can be found.
    fn holder(&self, host: &NodeName, vmid: VmId, lock: &str) -> Option<Query> {
        let mut hosts = vec![host.clone()];
        match lock {
            // A clone's task is filed under the template's VMID.
            "clone" => {
                return Some(Query::LockTask {
                    host: host.clone(),
                    kind: "qmclone",
                    vmid: None,
                });
            }
            // Not only a creation takes this lock: restores and imports do too.
            "create" | "destroyed" => {}
            // The VM reaches its target while the task still runs on the source.
            "migrate" => {
                let others = self.inventory.hosts.iter();
                let up = others.filter(|(name, facts)| *name != host && !facts.is_down());
                hosts.extend(up.map(|(name, _)| name.clone()));
            }
            _ => return None,
        }
        Some(Query::GuestTask(hosts, vmid))
    }
}
