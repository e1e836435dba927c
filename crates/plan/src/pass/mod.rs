//! One pass over one VM, without its I/O.
//!
//! The driver asks for the [`Pass::next`] step, carries it out, and reports how that went. What a
//! report proves, and what it makes stale, is decided here.

mod actions;
mod ha_rules;

use std::time::Duration;

use capve_proxmox_types::{Error, NodeName, Upid, VmId};

pub use self::actions::TaskResult;
pub use self::ha_rules::{HaRuleEdit, ha_rule_edit, is_own_ha_rule};
use crate::spare::SpareOffer;
use crate::track::World;
use crate::vm_memory::Running;
use crate::{
    ActionKind, Answer, Answers, Effect, Evidence, HostVolume, Inventory, Outcome, Query, QueueId,
    Reason, Record, Step, Track, Vm, VmMemory, VmSpec, Wait, prove,
};

pub struct Pass<'a> {
    desired: VmSpec<'a>,
    evidence: Evidence,
    record: Record,
    memory: &'a mut VmMemory,
    answers: Answers,
}

/// What to make of the changes that a running VM has not taken yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigView {
    /// They are shown as applied.
    Intended,
    /// They are left out.
    InEffect,
}

/// How to answer [`Query::Vm`].
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VmLookup {
    /// The hosts to try first.
    pub hints: Vec<NodeName>,
    /// Whether it takes an endpoint with quorum to say that there is no VM.
    pub absence_needs_quorum: bool,
    pub view: ConfigView,
}

impl<'a> Pass<'a> {
    pub fn new(
        desired: VmSpec<'a>,
        evidence: Evidence,
        record: Record,
        memory: &'a mut VmMemory,
    ) -> Self {
        if memory.is_rewritten(&record) {
            (memory.is_first_hand, memory.clone_task, memory.marked) = (false, None, None);
            memory.stored = Some(record.digest());
        }
        let mut answers = Answers::default();
        if let Some(format) = memory.format {
            answers.insert(Query::Format, Answer::Format(Ok(format)));
        }
        Self {
            desired,
            evidence,
            record,
            memory,
            answers,
        }
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn answers(&self) -> &Answers {
        &self.answers
    }

    /// The track's next step, unless that has failed too recently to be tried again.
    pub fn next(&mut self, track: Track, inventory: &Inventory, now: Duration) -> Step {
        let step = track.step(&self.world(inventory, now));
        let attempt = match &step {
            Step::Act(action) => Some(action.kind()),
            Step::Look(query) => listing(query),
            Step::Warn(problem) => {
                self.memory.warned.insert(problem.message.clone());
                None
            }
            _ => None,
        };
        let wait = attempt.and_then(|kind| self.memory.backoff(kind, now));
        match wait.map_or(step, Step::Wait) {
            Step::Wait(wait) => Step::Wait(self.with_its_cause(track, wait)),
            step => step,
        }
    }

    /// Tidying up between uploads that keep failing is no progress, so the failure goes on showing.
    fn with_its_cause(&self, track: Track, mut wait: Wait) -> Wait {
        let uploads = match track {
            Track::Run => !self.record.started,
            track => matches!(track, Track::RetireSeed { .. }),
        };
        if uploads
            && matches!(wait.problem.reason, Reason::Configuring | Reason::Deleting)
            && let Some(failure) = self.memory.repeated_failure(ActionKind::Upload)
        {
            wait.problem.clone_from(failure);
        }
        wait
    }

    fn world<'w>(&'w self, inventory: &'w Inventory, now: Duration) -> World<'w> {
        World {
            desired: self.desired,
            evidence: &self.evidence,
            record: &self.record,
            inventory,
            memory: self.memory,
            answers: &self.answers,
            now,
        }
    }

    /// The host that the next request is likely to go to.
    pub fn host<'h>(&'h self, inventory: &'h Inventory) -> Option<&'h NodeName> {
        let listed = || Some(&inventory.guests.get(&self.record.vmid?)?.host);
        let placed = || Some(&self.record.placement.as_ref()?.host);
        self.memory.host.as_ref().or_else(listed).or_else(placed)
    }

    /// The hosts that the VM could not be moved to, the latest last.
    pub fn unreached_hosts(&self) -> &[NodeName] {
        &self.memory.unreached
    }

    /// The spares that are worth asking for.
    pub fn spares(&self) -> Vec<SpareOffer> {
        let offers = self.desired.spares.iter();
        offers
            .filter(|offer| !self.memory.missed_spares.contains(&offer.id))
            .cloned()
            .collect()
    }

    pub fn vm_lookup(&mut self, vmid: VmId, track: Track, inventory: &Inventory) -> VmLookup {
        let listed = inventory.guests.get(&vmid).map(|guest| guest.host.clone());
        let mut hints: Vec<_> = self.memory.host.take().into_iter().chain(listed).collect();
        hints.dedup();
        hints.retain(|host| !inventory.is_down(host));
        let record = &self.record;
        let may_change_vmid = record.vmid_from_user || self.memory.must_start_over;
        VmLookup {
            hints,
            // Otherwise absence leads only to a clone, which needs quorum itself.
            absence_needs_quorum: track == Track::Teardown
                || record.started
                || !record.volumes.is_empty()
                || may_change_vmid,
            // The first start applies what is pending. After it, only what the guest has counts.
            view: if record.ran {
                ConfigView::InEffect
            } else {
                ConfigView::Intended
            },
        }
    }

    /// Takes in an answer. A VM counts as the record's only as far as that is proven.
    pub fn answered(&mut self, query: Query, mut answer: Answer) {
        if let Answer::Vm(found) = answer {
            let vm = prove(&self.record, &self.evidence, found);
            self.memory.host = match &vm {
                Vm::Ours(vm) => Some(vm.host().clone()),
                Vm::Undecided { host, .. } => Some(host.clone()),
                Vm::Absent | Vm::Foreign(_) | Vm::Unproven(_) => None,
            };
            answer = Answer::Vm(vm);
        }
        if let Answer::Spare(found) = answer {
            let spare = self.record.of_spare();
            answer = Answer::Spare(spare.map_or(Vm::Absent, |spare| {
                prove(&spare, &Evidence::default(), found)
            }));
        }
        if let Answer::Format(format) = &answer {
            self.memory.format = format.as_ref().ok().copied();
        }
        if let Some(kind) = listing(&query) {
            self.memory.listed(kind);
        }
        self.answers.insert(query, answer);
    }

    /// A listing can fail for good, so it backs off and is given up as an action is.
    pub fn listing_failed(&mut self, query: &Query, error: &Error, now: Duration) {
        if let Some(kind) = listing(query) {
            self.memory.failed(kind, error, false, now);
        }
        if matches!(query, Query::Volumes(_)) {
            self.answers.forget(|asked| matches!(asked, Query::Vm(_)));
        }
    }

    /// `record` was stored, perhaps with a seed name that nothing was ever sent to. Returns the VMID
    /// that it gives up because no clone can be made there, which other machines should avoid too.
    pub fn saved(&mut self, record: Record, unused_name: Option<HostVolume>) -> Option<VmId> {
        let before = std::mem::replace(&mut self.record, record);
        let (record, memory) = (&self.record, &mut *self.memory);
        memory.stored = Some(record.digest());
        memory.unused_name = unused_name.or(memory.unused_name.take());
        // Addresses follow the placement's zone.
        if record.placement != before.placement {
            self.answers.forget(|asked| *asked == Query::Addresses);
        }
        if record.moving != before.moving {
            memory.move_changed(before.moving.as_ref().map(|moving| &moving.to));
            (self.answers)
                .forget(|asked| matches!(asked, Query::MayMigrate(_) | Query::Destination(..)));
        }
        if record.spare != before.spare {
            memory.missed_spares.extend(before.spare);
            (memory.tried_spare, memory.cloned) = (false, false);
        }
        if record.started && !before.started {
            memory.failing.remove(&ActionKind::Start);
        }
        if record.ran && !before.ran {
            memory.forget_provisioning();
        }
        if record.vmid == before.vmid {
            return None;
        }
        memory.host = None;
        // A VMID that was given up must not be offered again.
        let is_offered = matches!(
            self.answers.to(&Query::Placement),
            Some(Answer::Placement(vmid, ..)) if Some(*vmid) == record.vmid
        );
        self.answers.forget(|asked| match asked {
            Query::Vm(_) | Query::Spare(_) | Query::Namesakes => true,
            Query::Placement => !is_offered,
            _ => false,
        });
        before
            .vmid
            .filter(|_| std::mem::take(&mut memory.must_start_over))
    }

    /// The clone that an earlier manager began and that is now to be followed, with its queue. Its
    /// success proves nothing about the VM that is there now.
    pub fn resume_clone(&mut self, inventory: &Inventory) -> Option<(Upid, Option<QueueId>)> {
        let upid = self.memory.inherited_clone.take()?;
        self.memory.running.push(Running {
            kind: ActionKind::Clone,
            effect: Effect::Nothing,
        });
        Some((upid, self.world(inventory, Duration::ZERO).clone_queue()))
    }

    /// What to say while an action's task runs. One that keeps failing goes on saying so.
    pub fn awaiting(&self, track: Track, kind: ActionKind, percent: Option<u8>) -> Wait {
        let mut problem = kind.under_way();
        match (percent, self.memory.repeated_failure(kind)) {
            (Some(percent), _) => problem.message += &format!(": {percent}%"),
            (None, Some(failure)) => problem.clone_from(failure),
            (None, None) => {}
        }
        self.with_its_cause(track, Wait::on_event(problem))
    }

    /// Whether the machine keeps its place in a storage's queue after `track` has ended so. `None`
    /// if the track has no say: it never queues, and a place is then for deleting the seed.
    pub fn keeps_permit(&self, track: Track, outcome: &Outcome) -> Option<bool> {
        match (track, outcome) {
            (
                Track::HighAvailability
                | Track::Edits
                | Track::Firewall
                | Track::Marks
                | Track::Separation
                | Track::Relocate,
                _,
            ) => None,
            (Track::Run, Ok(_)) if self.record.ran => None,
            (_, Ok(_)) => Some(false),
            // A clone whose reply was lost has no task to go by, but still loads the storage.
            (_, Err(wait)) => Some(matches!(
                wait.problem.reason,
                Reason::WaitingForStorage | Reason::Cloning
            )),
        }
    }
}

fn listing(query: &Query) -> Option<ActionKind> {
    match query {
        Query::Volumes(_) => Some(ActionKind::ListDisks),
        Query::Files(_) => Some(ActionKind::ListSeeds),
        Query::Unfreed(..) => Some(ActionKind::ListUnfreed),
        _ => None,
    }
}
