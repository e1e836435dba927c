//! The names that earlier releases used. Nothing else in the project uses them.

#![allow(deprecated)]

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use capve_proxmox_types::{Slot, Upid, Version, VmId};
use capve_seed::Format;

use crate::placement::PlacementFacts;
use crate::vm_memory::Running;
use crate::*;

/// Old names of the crate root.
pub mod root {
    pub use super::{Seen, Witnessed, World};
    pub use crate::{
        ActionKind as Purpose, LockPacer as Pacer, Query as Look, Queue as Lane, QueueId as LaneId,
        TaskEnd as Lesson, VmSpec as Subject,
    };

    #[deprecated(note = "use `backoff`")]
    pub mod pace {
        pub use crate::backoff::{COSTLY as DEARLY, *};
    }

    #[deprecated(note = "use `origin`")]
    pub mod standing {
        pub use crate::origin::{
            HalfMade, MachineOrigin as Standing, adopted_record, first_record, half_made,
            origin as standing, own_record,
        };
    }
}

/// Old names of [`crate::placement`].
pub mod placement {
    #[deprecated(note = "use `PlacementFacts`")]
    pub type Survey = crate::placement::PlacementFacts;
    #[deprecated(note = "use `SpreadGroup`")]
    pub type Kin = crate::placement::SpreadGroup;
    #[deprecated(note = "use `Reservation`")]
    pub type Tenant = crate::placement::Reservation;
}

impl crate::Action {
    #[deprecated(note = "use `kind`")]
    pub fn purpose(&self) -> crate::ActionKind {
        self.kind()
    }
}

#[deprecated(note = "use `Pass`")]
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub subject: VmSpec<'a>,
    pub record: &'a Record,
    pub inventory: &'a Inventory,
    pub witnessed: &'a Witnessed,
    pub seen: &'a Seen,
}

#[deprecated(note = "use `VmMemory`")]
#[derive(Clone, Debug, Default)]
pub struct Witnessed {
    pub running: Vec<ActionKind>,
    pub unsettled: bool,
    pub clone_task: Option<Upid>,
    pub cloned: bool,
    pub tried_pool: bool,
    pub must_start_over: bool,
    pub resized: Option<(Slot, u64)>,
    pub unused_name: Option<HostVolume>,
    pub uploaded: Option<(HostVolume, Box<GuestSettings>)>,
    pub dealt_with: BTreeSet<HostVolume>,
    pub unconfined: bool,
    pub downloaded: Option<HostVolume>,
    pub import_failed: bool,
}

#[deprecated(note = "use `Answers`")]
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub vm: Option<Vm>,
    pub power: Option<Power>,
    pub lock_has_task: Option<bool>,
    pub addresses: Option<Result<Vec<Assigned>, Problem>>,
    pub format: Option<Result<Format, Problem>>,
    pub placement: Option<(VmId, Placement)>,
    pub admitted: Option<(QueueId, bool)>,
    pub volumes: Option<BTreeSet<HostVolume>>,
    pub ha: Option<HaSetup>,
    pub equipment: Option<PlacementFacts>,
    pub version: Option<Version>,
    pub free_vmid: Option<VmId>,
    pub downloading: BTreeMap<HostVolume, bool>,
}

impl Seen {
    pub fn forget_proxmox(&mut self) {
        *self = Self {
            addresses: self.addresses.take(),
            format: self.format.take(),
            ..Self::default()
        };
    }

    pub fn owned_vm(&self) -> Option<&OwnedVm> {
        match &self.vm {
            Some(Vm::Ours(vm)) => Some(vm),
            _ => None,
        }
    }

    /// A query that has no field here is told that there is nothing, as callers cannot answer it.
    fn answer(&self, query: &Query) -> Option<Answer> {
        Some(match query {
            Query::Vm(_) => Answer::Vm(self.vm.clone()?),
            Query::Spare(_) => Answer::Spare(Vm::Absent),
            Query::Power(..) => Answer::Power(self.power.clone()?, false),
            Query::LockTask { .. } => Answer::Flag(self.lock_has_task?),
            Query::Addresses => Answer::Addresses(self.addresses.clone()?),
            Query::Format => Answer::Format(self.format.clone()?),
            Query::Placement => {
                let (vmid, placement) = self.placement.clone()?;
                Answer::Placement(vmid, placement.into(), None)
            }
            Query::Admission(queue) => Answer::Flag(
                self.admitted
                    .as_ref()
                    .filter(|(asked, _)| asked == queue)?
                    .1,
            ),
            Query::Volumes(_) => Answer::Volumes(self.volumes.clone()?),
            Query::Ha(..) => Answer::Ha(self.ha?),
            Query::Equipment { .. } => Answer::Equipment(self.equipment.clone()?.into()),
            Query::Version => Answer::Version(self.version?),
            Query::FreeVmid => Answer::FreeVmid(self.free_vmid?),
            Query::Download(file) => Answer::Flag(*self.downloading.get(file)?),
            Query::GuestTask(..) => Answer::Flag(true),
            Query::Files(_) => Answer::Volumes(BTreeSet::new()),
            Query::Unfreed(..) => Answer::Unfreed(
                self.volumes
                    .iter()
                    .flatten()
                    .map(|disk| disk.volume.clone())
                    .collect(),
            ),
            Query::Replication(_) => Answer::Replication(Vec::new()),
            Query::HaEntries(..) => Answer::HaEntries(Box::default()),
            Query::Pool(_) => Answer::Pool(None),
            Query::DatacenterFirewall => Answer::DatacenterFirewall(Default::default()),
            Query::Firewall(..)
            | Query::HaRules(_)
            | Query::MayMigrate(_)
            | Query::Destination(..) => return None,
            Query::Namesakes => Answer::Namesakes(Vec::new()),
            Query::Recipes => Answer::Recipes(BTreeMap::new(), None),
            Query::ConfigInEffect(..) => Answer::Config(self.owned_vm()?.config().clone()),
        })
    }
}

impl From<&Answers> for Seen {
    fn from(answers: &Answers) -> Self {
        let mut seen = Self::default();
        for (query, answer) in answers.iter().cloned() {
            match (query, answer) {
                (_, Answer::Vm(vm)) => seen.vm = Some(vm),
                (_, Answer::Power(power, _)) => seen.power = Some(power),
                (Query::Admission(queue), Answer::Flag(flag)) => {
                    seen.admitted = Some((queue, flag))
                }
                (Query::Download(file), Answer::Flag(flag)) => {
                    seen.downloading.extend([(file, flag)])
                }
                (_, Answer::Flag(flag)) => seen.lock_has_task = Some(flag),
                (_, Answer::Addresses(addresses)) => seen.addresses = Some(addresses),
                (_, Answer::Format(format)) => seen.format = Some(format),
                (_, Answer::Placement(vmid, placement, _)) => {
                    seen.placement = Some((vmid, *placement))
                }
                (Query::Volumes(_), Answer::Volumes(volumes)) => seen.volumes = Some(volumes),
                (_, Answer::Ha(setup)) => seen.ha = Some(setup),
                (_, Answer::Equipment(facts)) => seen.equipment = Some(*facts),
                (_, Answer::Version(version)) => seen.version = Some(version),
                (_, Answer::FreeVmid(vmid)) => seen.free_vmid = Some(vmid),
                _ => {}
            }
        }
        seen
    }
}

impl Witnessed {
    fn memory(&self) -> VmMemory {
        let old = self.clone();
        let mut memory = VmMemory::new();
        let running = |kind| Running {
            kind,
            effect: Effect::Nothing,
        };
        memory.running = old.running.into_iter().map(running).collect();
        memory.unanswered = old.unsettled.then_some(Duration::ZERO);
        memory.clone_task = old.clone_task;
        memory.cloned = old.cloned;
        memory.tried_pool = old.tried_pool;
        memory.must_start_over = old.must_start_over;
        memory.resized = old.resized;
        memory.unused_name = old.unused_name;
        memory.uploaded = old.uploaded;
        memory.dealt_with = old.dealt_with;
        memory.unconfined = old.unconfined;
        memory.downloaded = old.downloaded;
        memory.import_failed = old.import_failed;
        memory
    }
}

impl World<'_> {
    pub fn clone_lane(&self) -> Option<QueueId> {
        self.with(&VmMemory::new(), &Answers::default(), |world| {
            world.clone_queue()
        })
    }

    fn with<T>(
        &self,
        memory: &VmMemory,
        answers: &Answers,
        decide: impl Fn(&track::World) -> T,
    ) -> T {
        decide(&track::World {
            desired: self.subject,
            evidence: &Evidence::default(),
            record: self.record,
            inventory: self.inventory,
            memory,
            answers,
            now: Duration::ZERO,
        })
    }
}

impl Track<'_> {
    #[deprecated(note = "use `Pass::next`")]
    pub fn next(self, world: &World) -> Step {
        let (mut memory, mut answers) = (world.witnessed.memory(), Answers::default());
        if let Some((vmid, vm)) = world.record.vmid.zip(world.seen.vm.clone()) {
            answers.insert(Query::Vm(vmid), Answer::Vm(vm));
        }
        loop {
            match world.with(&memory, &answers, |world| self.step(world)) {
                Step::Look(query) => match world.seen.answer(&query) {
                    Some(answer) => answers.insert(query, answer),
                    None => return Step::Look(query),
                },
                // Callers have nowhere to note that a warning was given.
                Step::Warn(problem) => memory.warned.extend([problem.message]),
                step => return step,
            }
        }
    }
}

impl Record {
    #[deprecated(note = "use `may_have_late_requests`")]
    pub fn may_have_stragglers(&self) -> bool {
        self.may_have_late_requests()
    }
}

impl ActionKind {
    #[deprecated(note = "use `is_costly_to_retry`")]
    pub fn fails_dearly(self, error: &capve_proxmox_types::Error) -> bool {
        self.is_costly_to_retry(error)
    }
}
