//! The tracks of a machine's life. Each works towards one goal, and feeds one condition.
//!
//! A track derives its place from the world and keeps none of its own, so it can be entered anywhere,
//! after any crash. Inside a track, `?` leaves with the first step that is still needed.

mod cloud_init_drive;
mod high_availability;
mod import;
mod power;
mod provision;
mod retire_seed;
mod seed_files;
mod teardown;

use std::collections::BTreeSet;

use capve_api::ProxmoxImageSpec;
use capve_proxmox::{ConfigUpdate, NodeName, VmId};

use crate::{
    Action, Assigned, HostStorage, HostVolume, LaneId, Load, Look, OwnedVm, Power, Problem,
    Purpose, Reason, Step, Vm, Wait, World, host_down,
};

/// `Ok` means that this part is as it should be.
type Needs<T = ()> = Result<T, Step>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Track<'a> {
    /// From nothing to a running VM, and then whether it still runs.
    Run,
    /// No bootstrap data is left on Proxmox once the Node has `joined`.
    RetireSeed {
        joined: bool,
    },
    HighAvailability,
    /// Nothing of the machine is left on Proxmox.
    Teardown,
    /// `host` has a template of `image`.
    Import {
        image: &'a ProxmoxImageSpec,
        host: &'a NodeName,
    },
}

impl Track<'_> {
    pub fn next(self, world: &World) -> Step {
        let goal = match self {
            Self::Run if world.record.started => power::running(world),
            Self::Run => provision::ready_to_start(world),
            Self::RetireSeed { joined } => retire_seed::retired(world, joined),
            Self::HighAvailability => high_availability::registered(world),
            Self::Teardown => teardown::gone(world),
            Self::Import { image, host } => import::template_ready(world, image, host),
        };
        goal.map_or_else(|step| step, Step::Done)
    }
}

impl<'a> World<'a> {
    /// No task for any of these is running.
    fn finished(&self, purposes: &[Purpose]) -> Needs {
        match self
            .witnessed
            .running
            .iter()
            .find(|running| purposes.contains(running))
        {
            Some(running) => Err(Step::Await(*running)),
            None => Ok(()),
        }
    }

    fn idle(&self) -> Needs {
        self.finished(&self.witnessed.running)
    }

    fn vm(&self) -> Needs<&'a Vm> {
        let Some(vmid) = self.record.vmid else {
            return Ok(&Vm::Absent);
        };
        if let Some(vm) = &self.seen.vm {
            return Ok(vm);
        }
        if let Some(guest) = self.inventory.guests.get(&vmid) {
            self.reachable(&guest.host)?;
        }
        Err(Look::Vm(vmid).into())
    }

    fn reachable(&self, host: &NodeName) -> Needs {
        if self.inventory.is_down(host) {
            Err(host_down(host).into())
        } else {
            Ok(())
        }
    }

    fn power(&self, vm: &OwnedVm) -> Needs<&'a Power> {
        self.seen
            .power
            .as_ref()
            .ok_or_else(|| Look::Power(vm.host().clone(), vm.vmid()).into())
    }

    fn addresses(&self) -> Needs<&'a [Assigned]> {
        match self.seen.addresses.as_ref().ok_or(Look::Addresses)? {
            Ok(addresses) => Ok(addresses),
            Err(problem) => Err(Step::Wait(Wait::on_event(problem.clone()))),
        }
    }

    /// Which of `volumes`, and of the noted cloud-init volumes, exist. One look serves a whole pass.
    fn existing(&self, volumes: &BTreeSet<HostVolume>) -> Needs<&'a BTreeSet<HostVolume>> {
        self.seen.volumes.as_ref().ok_or_else(|| {
            let noted = self.record.cloud_init_volumes();
            Look::Volumes(noted.chain(volumes).cloned().collect()).into()
        })
    }

    /// No unanswered request can still land.
    fn settled(&self, reason: Reason) -> Needs {
        if self.witnessed.unsettled {
            let message = "waiting up to a minute, in case a request that Proxmox never answered still takes effect";
            return Err(Problem::new(reason, message).into());
        }
        Ok(())
    }

    /// A download can outlast the manager that began it by far longer than a request can.
    fn not_downloading(&self, file: &HostVolume) -> Needs {
        match self.seen.downloading.get(file) {
            None => Err(Look::Download(file.clone()).into()),
            Some(true) => Err(Purpose::Download.under_way().into()),
            Some(false) => Ok(()),
        }
    }

    /// It is this machine's turn on `storage`.
    fn admitted(&self, storage: &HostStorage, load: Load) -> Needs {
        self.admitted_to(self.lane(storage, load))
    }

    fn admitted_to(&self, lane: LaneId) -> Needs {
        match &self.seen.admitted {
            Some((asked, true)) if *asked == lane => Ok(()),
            Some((asked, false)) if *asked == lane => {
                Err(Step::Wait(Wait::on_event(lane.awaited())))
            }
            _ => Err(Look::Admission(lane).into()),
        }
    }

    fn lane(&self, storage: &HostStorage, load: Load) -> LaneId {
        let load = self
            .subject
            .cluster
            .max_clones_per_storage()
            .map_or(load, Load::Limited);
        LaneId {
            site: self.inventory.site.clone(),
            storage: storage.clone(),
            load,
        }
    }

    fn clone_load(&self) -> Load {
        if self.subject.spec.is_full_clone() {
            Load::Copy
        } else {
            Load::Link
        }
    }

    /// The queue that this machine's clone goes through.
    pub fn clone_lane(&self) -> Option<LaneId> {
        Some(self.lane(
            &self.record.placement.as_ref()?.clone_storage,
            self.clone_load(),
        ))
    }

    fn unlocked(&self, vm: &OwnedVm) -> Needs {
        match vm.config().lock() {
            Some(lock) => Err(self.locked(vm.host(), vm.vmid(), lock)),
            None => Ok(()),
        }
    }

    /// Waits out a lock, and tells one that a killed task left behind, which only root can clear.
    fn locked(&self, host: &NodeName, vmid: VmId, lock: &str) -> Step {
        // A clone's task is filed under the template's VMID.
        let task = match lock {
            "clone" => Some(("qmclone", None)),
            "create" => Some(("qmcreate", Some(vmid))),
            "migrate" => Some(("qmigrate", Some(vmid))),
            "destroyed" => Some(("qmdestroy", Some(vmid))),
            _ => None,
        };
        let clear = format!("run `qm unlock {vmid}` as root on {host}");
        let problem = match (task, self.seen.lock_has_task) {
            (Some((kind, vmid)), None) => {
                return Look::LockTask {
                    host: host.clone(),
                    kind,
                    vmid,
                }
                .into();
            }
            (Some(_), Some(false)) => {
                // Once unlocked, a stub has no mark to show that it is ours.
                let is_stub = self.seen.owned_vm().is_none();
                let then = if is_stub {
                    format!(", then `qm destroy {vmid}`")
                } else {
                    String::new()
                };
                let message =
                    format!("VM {vmid} has the lock {lock:?}, but no task holds it: {clear}{then}");
                Problem::new(Reason::StaleLock, message)
            }
            _ if lock == "clone" => Purpose::Clone.under_way(),
            _ if lock == "create" => {
                Problem::new(Reason::Importing, format!("VM {vmid} is being created"))
            }
            _ => {
                let message =
                    format!("VM {vmid} has the lock {lock:?}; if that outlasts its task, {clear}");
                Problem::new(Reason::VmLocked, message)
            }
        };
        problem.into()
    }
}

/// `update` has nothing left to change.
fn applied(vm: &OwnedVm, update: ConfigUpdate, purpose: Purpose) -> Needs {
    if update.is_empty() {
        Ok(())
    } else {
        Err(Action::Update(vm.clone(), update, purpose).into())
    }
}
