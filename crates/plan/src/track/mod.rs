//! The tracks of a machine's life. Each works towards one goal, and feeds one condition.
//!
//! A track derives its place from the world and keeps none of its own, so it can be entered anywhere,
//! after any crash. Inside a track, `?` leaves with the first step that is still needed.

/// The answer to a query, taken apart by a pattern, or else the step that asks it.
macro_rules! ask {
    ($world:expr, $query:expr, $answer:pat => $value:expr) => {{
        use crate::Answer::*;
        let query = $query;
        match $world.answers.to(&query) {
            Some($answer) => Ok($value),
            _ => Err(crate::Step::Look(query)),
        }
    }};
}

mod cloud_init_drive;
mod disks;
mod edits;
mod firewall;
mod high_availability;
mod import;
mod locks;
mod marks;
mod power;
mod provision;
mod relocate;
mod retire_seed;
mod seed_files;
mod separation;
mod spare;
mod teardown;

use std::time::Duration;

use capve_api::ProxmoxImageSpec;
use capve_proxmox_types::{ConfigUpdate, NodeName};
use capve_seed::Format;

use crate::orphan::{self, MarkedVm};
use crate::{
    Action, ActionKind, Assigned, HostStorage, HostVolume, Load, OwnedVm, Power, Problem, Query,
    QueueId, Reason, Retry, Step, Vm, Wait, host_down, proof,
};
use crate::{Answers, Evidence, Inventory, Record, VmMemory, VmSpec};

const ADDRESS_RECHECK: Duration = Duration::from_mins(1);
/// For what only an upgrade of Proxmox changes.
const SELDOM: Retry = Retry::After(Duration::from_mins(10));

/// `Ok` means that this part is as it should be.
type Needs<T = ()> = Result<T, Step>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Track<'a> {
    /// From nothing to a running VM, and then whether it still runs.
    Run,
    /// No bootstrap data is left on Proxmox once the Node has `joined`.
    RetireSeed { joined: bool },
    /// The VM is in HA as the manifest says. It ends in [`Reason::Ready`] if that asks for none.
    HighAvailability,
    /// A VM that has run has the manifest's tags, description, start at host boot and pool.
    Edits,
    /// A VM that has run has the manifest's firewall. It ends in [`Reason::Ready`] if that has none.
    Firewall,
    /// HA keeps the VM apart from its group. It ends in [`Reason::Ready`] if that is not asked for.
    Separation,
    /// No maintenance and no person wants a VM that has run on another host.
    Relocate,
    /// A finished VM's notes are current, and it has capve's tag.
    Marks,
    /// A warm pool's clone is on offer. It ends in [`Reason::VmLost`] once that is over.
    Spare,
    /// Nothing of the machine is left on Proxmox.
    Teardown,
    /// `host` has a template of `image`.
    Import {
        image: &'a ProxmoxImageSpec,
        host: &'a NodeName,
    },
}

/// All that a track decides by.
#[derive(Clone, Copy)]
pub(crate) struct World<'a> {
    pub desired: VmSpec<'a>,
    pub evidence: &'a Evidence,
    pub record: &'a Record,
    pub inventory: &'a Inventory,
    pub memory: &'a VmMemory,
    pub answers: &'a Answers,
    /// On the clock of `memory`.
    pub now: Duration,
}

impl Track<'_> {
    pub(crate) fn step(self, world: &World) -> Step {
        let goal = match self {
            Self::Run if world.record.started => power::running(world),
            Self::Run => provision::ready_to_start(world),
            Self::RetireSeed { joined } => retire_seed::retired(world, joined),
            Self::HighAvailability => high_availability::registered(world),
            Self::Marks => marks::kept(world),
            Self::Edits => edits::followed(world),
            Self::Firewall => firewall::followed(world),
            Self::Separation => separation::followed(world),
            Self::Relocate => relocate::settled(world),
            Self::Spare => spare::on_offer(world),
            Self::Teardown => teardown::gone(world),
            Self::Import { image, host } => import::template_ready(world, image, host),
        };
        goal.map_or_else(|step| step, Step::Done)
    }
}

impl<'a> World<'a> {
    /// No task for any of these is running.
    fn finished(&self, kinds: &[ActionKind]) -> Needs {
        let mut running = self.memory.running.iter().map(|task| task.kind);
        running
            .find(|kind| kinds.contains(kind))
            .map_or(Ok(()), |kind| Err(Step::Await(kind)))
    }

    fn idle(&self) -> Needs {
        (self.memory.running.first()).map_or(Ok(()), |task| Err(Step::Await(task.kind)))
    }

    /// What stands at the record's VMID. It is never [`Vm::Unproven`]: that ends every track.
    fn vm(&self) -> Needs<&'a Vm> {
        let vm = match self.record.vmid {
            None => &Vm::Absent,
            Some(vmid) => ask!(self, Query::Vm(vmid), Vm(vm) => vm).or_else(|query| {
                let listed = self.inventory.guests.get(&vmid);
                listed.map_or(Ok(()), |guest| self.reachable(&guest.host))?;
                Err(query)
            })?,
        };
        match vm {
            Vm::Ours(_) => return Ok(vm),
            Vm::Unproven(problem) => return Err(problem.clone().into()),
            Vm::Absent | Vm::Foreign(_) | Vm::Undecided { .. } => {}
        }
        // With no VM to vouch for it, a random UUID may be that of a VM somewhere else.

        let mut disowned = proof::outranked(self.record, self.evidence);
        if disowned.is_none() && !self.record.proves_itself() {
            disowned = orphan::disowns(self.namesakes()?, self.record);
        }
        // A VM that this process destroyed was proven then.
        if disowned.is_none() && self.memory.destroyed_with.is_empty() {
            disowned = proof::contested(self.record, self.evidence);
        }
        disowned.map_or(Ok(vm), |problem| Err(problem.into()))
    }

    /// The VM, for a track that has nothing to do without it.
    fn own_vm(&self) -> Needs<&'a OwnedVm> {
        match self.vm()? {
            Vm::Ours(vm) => Ok(vm),
            _ => Err(Step::Wait(Wait::on_event(Problem::new(
                Reason::VmLost,
                "the VM is gone",
            )))),
        }
    }

    fn namesakes(&self) -> Needs<&'a [MarkedVm]> {
        ask!(self, Query::Namesakes, Namesakes(vms) => vms.as_slice())
    }

    /// A record from a backup may name a VMID that was given up since. The VM knows better.
    fn not_elsewhere(&self) -> Needs {
        if self.memory.is_first_hand {
            return Ok(());
        }
        let mut namesakes = self.namesakes()?.iter();
        let is_own = |vm: &&MarkedVm| vm.notes.vmid.is_some() && vm.was_made_for(self.record);
        match namesakes.find(is_own) {
            Some(vm) => Err(Step::Save(self.record.with(|record| {
                record.vmid = Some(vm.vmid);
                (record.vmid_from_user, record.spare) = (false, None);
                record.volumes.clear();
            }))),
            None => Ok(()),
        }
    }

    fn has_given_up(&self, kind: ActionKind) -> bool {
        self.memory.has_given_up(kind, self.now)
    }

    fn is_failing(&self, kind: ActionKind) -> bool {
        self.memory.failing.contains(&kind)
    }

    /// A person has been told.
    fn warned(&self, reason: Reason, message: String) -> Needs {
        match self.memory.warned.contains(&message) {
            true => Ok(()),
            false => Err(Step::Warn(Problem::new(reason, message))),
        }
    }

    fn reachable(&self, host: &NodeName) -> Needs {
        if self.inventory.is_down(host) {
            Err(host_down(host).into())
        } else {
            Ok(())
        }
    }

    fn power(&self, vm: &OwnedVm) -> Needs<&'a Power> {
        ask!(self, Query::Power(vm.host().clone(), vm.vmid()), Power(power, _) => power)
    }

    /// Whether a spare is stopped, on the host that was chosen for it.
    fn is_idle_in_place(&self, vm: &OwnedVm) -> Needs<bool> {
        let is_in_place =
            (self.record.placement.as_ref()).is_some_and(|placement| placement.host == *vm.host());
        Ok(is_in_place && *self.power(vm)? == Power::Stopped)
    }

    fn format(&self) -> Needs<Result<Format, Problem>> {
        ask!(self, Query::Format, Format(format) => format.clone())
    }

    fn claimed(&self) -> Needs<&'a Result<Vec<Assigned>, Problem>> {
        ask!(self, Query::Addresses, Addresses(claimed) => claimed)
    }

    fn addresses(&self) -> Needs<&'a [Assigned]> {
        match self.claimed()? {
            Ok(addresses) => Ok(addresses),
            // Claims announce their changes, but a VM that has the address does not.
            Err(problem) => Err(Step::Wait(Wait {
                problem: problem.clone(),
                retry: match problem.reason {
                    Reason::WaitingForAddress | Reason::AddressesExhausted => {
                        Retry::After(ADDRESS_RECHECK)
                    }
                    Reason::InvalidSpec => Retry::OnEvent,
                    _ => Retry::Backoff,
                },
            })),
        }
    }

    /// No unanswered request can still make something.
    fn settled(&self, reason: Reason) -> Needs {
        none_in_flight(self.memory.may_still_make(self.now), reason)
    }

    /// No unanswered request can still hit the VMID. Until then it must not pass to another VM.
    fn vmid_settled(&self, reason: Reason) -> Needs {
        none_in_flight(self.memory.may_still_hit_vmid(self.now), reason)
    }

    /// A download can outlast the manager that began it by far longer than a request can.
    fn not_downloading(&self, file: &HostVolume) -> Needs {
        match ask!(self, Query::Download(file.clone()), Flag(is_running) => is_running)? {
            true => Err(ActionKind::Download.under_way().into()),
            false => Ok(()),
        }
    }

    /// This machine is at the front of the queue of `storage`.
    fn admitted(&self, storage: &HostStorage, load: Load) -> Needs {
        self.admitted_to(self.queue(storage, load))
    }

    fn admitted_to(&self, queue: QueueId) -> Needs {
        match ask!(self, Query::Admission(queue.clone()), Flag(is_admitted) => is_admitted)? {
            true => Ok(()),
            false => Err(Step::Wait(Wait::on_event(queue.awaited()))),
        }
    }

    fn queue(&self, storage: &HostStorage, load: Load) -> QueueId {
        let load = self
            .desired
            .cluster
            .max_clones_per_storage()
            .map_or(load, Load::Limited);
        QueueId {
            site: self.inventory.site.clone(),
            storage: storage.clone(),
            load,
        }
    }

    fn clone_load(&self) -> Load {
        if self.desired.is_full_clone() {
            Load::Copy
        } else {
            Load::Link
        }
    }

    /// The queue that this machine's clone goes through.
    pub fn clone_queue(&self) -> Option<QueueId> {
        Some(self.queue(
            &self.record.placement.as_ref()?.clone_storage,
            self.clone_load(),
        ))
    }
}

fn none_in_flight(in_doubt: bool, reason: Reason) -> Needs {
    if in_doubt {
        let message = "waiting up to a minute, in case a request that Proxmox never answered still takes effect";
        return Err(Problem::new(reason, message).into());
    }
    Ok(())
}

/// `update` has nothing left to change.
fn applied(vm: &OwnedVm, update: ConfigUpdate, kind: ActionKind) -> Needs {
    if update.is_empty() {
        Ok(())
    } else {
        Err(Action::Update(vm.clone(), update, kind).into())
    }
}
