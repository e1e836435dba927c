//! Carries out a machine's tracks: it asks the planner for a step, takes it, and asks again.
//!
//! It goes on while there is a step that needs no waiting. It knows Proxmox only; whatever is stored
//! elsewhere comes through a [`Keeper`].

mod act;
mod gate;
mod ledger;
mod list;
mod look;
mod memory;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use capve_plan::orphan::MarkedVm;
use capve_plan::placement::SpreadGroup;
use capve_plan::{
    ActionKind, Assigned, Inventory, Problem, Reason, Record, Retry, Seen, Step, Track, VmSpec,
    Wait, World,
};
use capve_seed::Format;

pub use self::gate::{Gate, Ticket};
pub use self::ledger::Ledger;
pub use self::memory::Memory;
use self::memory::{Effect, Running};
use crate::connection::{CallPermit, Connection, Progress};
use crate::k8s;
use crate::metrics::Metrics;

/// Far more than a machine's whole life takes. It bounds a pass if Proxmox contradicts itself.
const MAX_STEPS: usize = 200;

/// What the machines of one manager share.
#[derive(Default)]
pub struct Fleet {
    pub gate: Gate,
    pub ledger: Ledger,
    /// How many machines have gone. Each may have left an orphan.
    pub departures: AtomicU64,
}

pub struct Bootstrap {
    pub data: Vec<u8>,
    pub format: Format,
}

/// Where a machine's record, addresses and bootstrap data are kept.
pub trait Keeper: Send + Sync {
    /// Stores the record, unless the machine has changed since it was read.
    fn save(&mut self, record: &Record) -> impl Future<Output = Result<(), k8s::Error>> + Send;

    /// Fails unless the machine is still as it was read. Asked before a clone, since a stale record
    /// could otherwise bring back a VM that has lived and gone.
    fn confirm(&mut self) -> impl Future<Output = Result<(), k8s::Error>> + Send;

    /// The machine's static addresses, which are claimed if need be.
    fn addresses(
        &mut self,
        _record: &Record,
    ) -> impl Future<Output = Result<Result<Vec<Assigned>, Problem>, k8s::Error>> + Send {
        async { Ok(Ok(Vec::new())) }
    }

    /// Only a VM that is to be booted has any.
    fn bootstrap(
        &self,
    ) -> impl Future<Output = Result<Result<Bootstrap, Problem>, k8s::Error>> + Send {
        async {
            Ok(Err(Problem::new(
                Reason::WaitingForBootstrapData,
                "there is no bootstrap data",
            )))
        }
    }

    /// The marked VMs that carry the record's UUID, at other VMIDs than the record's.
    fn namesakes(
        &self,
        _record: &Record,
    ) -> impl Future<Output = Result<Vec<MarkedVm>, Problem>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Asked before each write to Proxmox.
    fn may_act(&self) -> Result<(), k8s::Error>;

    /// Tells a person of something that no condition will show.
    fn warn(&self, problem: &Problem);

    /// Told of each action that has succeeded.
    fn timed(&self, _purpose: ActionKind, _took: Duration) {}
}

/// Why a pass ended with nothing to report.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error(transparent)]
    Kubernetes(#[from] k8s::Error),
    #[error("other machines are using the connection")]
    Busy,
}

/// Where a track stands: at its goal, or waiting.
pub type Outcome = Result<Reason, Wait>;

/// Why a track cannot go on now.
enum Pause {
    Wait(Wait),
    Halt(Halt),
}

impl From<Problem> for Pause {
    fn from(problem: Problem) -> Self {
        let retry = if problem.reason == Reason::ProxmoxError {
            Retry::Backoff
        } else {
            Retry::After(Wait::RECHECK)
        };
        Self::Wait(Wait { problem, retry })
    }
}

impl From<k8s::Error> for Pause {
    fn from(error: k8s::Error) -> Self {
        Self::Halt(error.into())
    }
}

/// What a driver works with.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub connection: &'a Connection,
    pub fleet: &'a Fleet,
    pub metrics: &'a Metrics,
    pub subject: VmSpec<'a>,
    pub kin: SpreadGroup,
}

/// One pass over one machine.
pub struct Driver<'a, K> {
    setting: Setting<'a>,
    keeper: &'a mut K,
    memory: &'a mut Memory,
    record: Record,
    seen: Seen,
    inventory: Arc<Inventory>,
    turn: Option<CallPermit<'a>>,
}

impl<'a, K: Keeper> Driver<'a, K> {
    pub fn new(
        setting: Setting<'a>,
        inventory: Arc<Inventory>,
        keeper: &'a mut K,
        memory: &'a mut Memory,
        record: Record,
    ) -> Self {
        if memory.is_rewritten(&record) {
            memory.doubt_record(&record);
        }
        let mut driver = Self {
            setting,
            keeper,
            memory,
            record,
            seen: Seen::default(),
            inventory,
            turn: None,
        };
        driver.resume_clone();
        driver.collect_tasks();
        driver
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn seen(&self) -> &Seen {
        &self.seen
    }

    pub async fn follow(&mut self, track: Track<'_>) -> Result<Outcome, Halt> {
        let outcome = match self.advance(track).await {
            Ok(reason) => Ok(Ok(reason)),
            Err(Pause::Wait(wait)) => Ok(Err(wait)),
            Err(Pause::Halt(halt)) => Err(halt),
        };
        // A machine that waits for anything else must not hold up the queue. A clone that has no
        // task to go by, because its reply was lost, still loads the storage.
        let needs_place = match (&outcome, track) {
            (Err(halt), _) => matches!(halt, Halt::Busy),
            // These never queue, so a place that the machine holds is for deleting its seed.
            (_, Track::HighAvailability | Track::Marks) => return outcome,
            (Ok(Ok(_)), Track::Run) if self.record.ran => return outcome,
            (Ok(Err(wait)), _) => matches!(
                wait.problem.reason,
                Reason::WaitingForStorage | Reason::Cloning
            ),
            (Ok(Ok(_)), _) => false,
        };
        self.memory.keeps_place = needs_place;
        if !needs_place {
            self.memory.leave_queue();
        }
        outcome
    }

    async fn advance(&mut self, track: Track<'_>) -> Result<Reason, Pause> {
        for _ in 0..MAX_STEPS {
            if let Some(inventory) = self.setting.connection.inventory() {
                self.inventory = inventory?;
            }
            self.memory.refresh(self.setting.connection.clock);
            match track.next(&self.world()) {
                Step::Query(look) => self.look(look, track).await?,
                Step::Save(record) => self.save(*record).await?,
                Step::SaveSeedName(record, file) => {
                    self.save(*record).await?;
                    self.memory.witnessed.unused_name = Some(file);
                }
                Step::Act(action) => self.act(*action).await?,
                Step::Await(kind) => {
                    return Err(Pause::Wait(Wait::on_event(self.memory.awaiting(kind))));
                }
                Step::Wait(wait) => return Err(Pause::Wait(wait)),
                Step::Warn(problem) => {
                    self.keeper.warn(&problem);
                    self.memory.witnessed.warned.insert(problem.message);
                }
                Step::Done(reason) => return Ok(reason),
            }
        }
        Err(Problem::new(
            Reason::ProxmoxError,
            "Proxmox's answers keep changing; capve keeps trying",
        )
        .into())
    }

    fn world(&self) -> World<'_> {
        World {
            desired: self.setting.subject,
            record: &self.record,
            inventory: &self.inventory,
            witnessed: &self.memory.witnessed,
            seen: &self.seen,
        }
    }

    async fn save(&mut self, record: Record) -> Result<(), Pause> {
        self.keeper.save(&record).await?;
        self.memory.note_stored(&record);
        if record.vmid != self.record.vmid {
            self.seen.vm = None;
            self.seen.namesakes = None;
            self.memory.host = None;
            // A VMID that was given up must not be offered again.
            (self.seen.placement).take_if(|(offered, _)| Some(*offered) != record.vmid);
            // That makes a blocked VMID the last resort of every machine for a while.
            if let Some(vmid) = self.record.vmid
                && std::mem::take(&mut self.memory.witnessed.must_start_over)
            {
                self.setting.connection.note_freed(vmid);
            }
        }
        // Addresses follow the placement's zone.
        if record.placement != self.record.placement {
            self.seen.addresses = None;
        }
        if record.started && !self.record.started {
            self.memory.witnessed.failing.remove(&ActionKind::Start);
        }
        if record.ran && !self.record.ran {
            self.memory.forget_provisioning();
        }
        self.record = record;
        Ok(())
    }

    fn timed(&self, kind: ActionKind, took: Duration) {
        self.setting.metrics.step(kind.label(), took);
        self.keeper.timed(kind, took);
    }

    fn take_turn(&mut self) -> Result<(), Pause> {
        let listed = || Some(&self.inventory.guests.get(&self.record.vmid?)?.host);
        let placed = || Some(&self.record.placement.as_ref()?.host);
        let host = self.memory.host.as_ref().or_else(listed).or_else(placed);
        self.turn.take_if(|permit| permit.host.as_ref() != host);
        if self.turn.is_none() {
            let (connection, hosts) = (self.setting.connection, self.inventory.hosts.len());
            let permit = connection.permit(host.cloned(), hosts);
            self.turn = Some(permit.ok_or(Pause::Halt(Halt::Busy))?);
        }
        Ok(())
    }

    /// Follows the clone that an earlier manager began. Its success proves nothing about the VM that
    /// is there now, so it has no effect.
    fn resume_clone(&mut self) {
        if let Some(upid) = self.memory.inherited_clone.take() {
            let (gate, clock) = (&self.setting.fleet.gate, self.setting.connection.clock);
            let ticket = self
                .world()
                .clone_queue()
                .map(|queue| gate.seat(clock, queue));
            let task = self
                .setting
                .connection
                .follow(upid, ticket, self.memory.wake.clone());
            self.memory.running.push(Running {
                kind: ActionKind::Clone,
                task,
                effect: Effect::Nothing,
            });
        }
    }

    /// Takes in the tasks that have ended. This happens once, before anything is read, so that what
    /// a pass sees is never older than what it knows.
    fn collect_tasks(&mut self) {
        let clock = self.setting.connection.clock;
        for running in std::mem::take(&mut self.memory.running) {
            let kind = running.kind;
            match running.task.progress() {
                Progress::Running { .. } => self.memory.running.push(running),
                Progress::Succeeded { took, unfreed } => {
                    self.timed(kind, took);
                    if !unfreed.is_empty() {
                        let cures: Vec<_> = (unfreed.iter())
                            .map(|disk| format!("`pvesm free {disk}`"))
                            .collect();
                        let message = format!(
                            "the destroy could not free every disk. capve deletes what the token may list and delete; otherwise run {} on {}",
                            cures.join(" and "),
                            running.task.upid.node()
                        );
                        self.keeper
                            .warn(&Problem::new(Reason::DeletionFailed, message));
                    } else if let warnings @ [_, ..] = running.task.warnings() {
                        let message = format!(
                            "{} on {} succeeded, but Proxmox warns: {}",
                            kind.under_way().message,
                            running.task.upid.node(),
                            warnings.join(" | ")
                        );
                        self.keeper
                            .warn(&Problem::new(Reason::TaskWarning, message));
                    }
                    let effect = match running.effect {
                        Effect::Freed(_) if !running.task.freed_all() => Effect::Nothing,
                        effect => effect,
                    };
                    self.memory.succeeded(clock, kind, effect);
                }
                Progress::Failed(error) => self.memory.task_failed(clock, &running, &error),
                Progress::Lost(error) => self.memory.task_lost(clock, kind, &error),
            }
        }
    }
}
