//! Carries out a VM's tracks: it asks the planner for a step, takes it, and reports how that went.
//!
//! It goes on while there is a step that needs no waiting. It decides nothing, and knows Proxmox
//! only; whatever is stored elsewhere comes through a [`RecordStore`].

mod act;
mod list;
mod memory;
mod query;
mod store;

use std::sync::Arc;
use std::time::Duration;

use capve_plan::placement::SpreadGroup;
use capve_plan::{
    ActionKind, Answers, Evidence, HostVolume, Inventory, Outcome, Pass, Problem, Reason, Record,
    Step, TaskResult, Track, VmSpec, Wait,
};
use capve_proxmox::{Error, Upid};

use self::memory::Held;
pub use self::memory::Memory;
pub use self::store::{Bootstrap, RecordStore};
use crate::connection::{CallPermit, Connection};
use crate::site::{Permit, Progress, Site};

/// Far more than a machine's whole life takes. It bounds a pass if Proxmox contradicts itself.
const MAX_STEPS: usize = 200;

/// Why a pass ended with nothing to report.
#[derive(Debug, thiserror::Error)]
pub enum Halt<E> {
    #[error(transparent)]
    Store(#[from] E),
    #[error("other machines are using the connection")]
    Busy,
}

/// Why a track cannot go on now.
enum Stop<E> {
    Wait(Wait),
    Halt(Halt<E>),
}

impl<E> From<Problem> for Stop<E> {
    fn from(problem: Problem) -> Self {
        Self::Wait(Wait::for_failed_read(problem))
    }
}

impl<E> From<Halt<E>> for Stop<E> {
    fn from(halt: Halt<E>) -> Self {
        Self::Halt(halt)
    }
}

/// What a driver works with.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub connection: &'a Connection,
    pub site: &'a Site,
    pub desired: VmSpec<'a>,
    pub group: SpreadGroup,
}

/// One pass over one VM.
pub struct Driver<'a, S> {
    setting: Setting<'a>,
    store: &'a mut S,
    pass: Pass<'a>,
    held: &'a mut Held,
    inventory: Arc<Inventory>,
    call_permit: Option<CallPermit<'a>>,
}

impl<'a, S: RecordStore> Driver<'a, S> {
    pub fn new(
        setting: Setting<'a>,
        inventory: Arc<Inventory>,
        store: &'a mut S,
        memory: &'a mut Memory,
        record: Record,
        evidence: Evidence,
    ) -> Self {
        let mut driver = Self {
            pass: Pass::new(setting.desired, evidence, record, &mut memory.vm),
            held: &mut memory.held,
            call_permit: None,
            setting,
            store,
            inventory,
        };
        if let Some((upid, queue)) = driver.pass.resume_clone(&driver.inventory) {
            let permit =
                queue.map(|queue| setting.site.queues.seat(setting.connection.clock, queue));
            driver.follow_task(ActionKind::Clone, upid, permit);
        }
        driver.collect_tasks();
        driver
    }

    pub fn record(&self) -> &Record {
        self.pass.record()
    }

    pub fn answers(&self) -> &Answers {
        self.pass.answers()
    }

    pub async fn follow(&mut self, track: Track<'_>) -> Result<Outcome, Halt<S::Error>> {
        let end = match self.advance(track).await {
            Ok(reason) => Ok(Ok(reason)),
            Err(Stop::Wait(wait)) => Ok(Err(wait)),
            Err(Stop::Halt(halt)) => Err(halt),
        };
        let keeps_permit = match &end {
            Ok(outcome) => self.pass.keeps_permit(track, outcome),
            Err(halt) => Some(matches!(halt, Halt::Busy)),
        };
        if let Some(keeps_permit) = keeps_permit {
            self.held.keeps_permit = keeps_permit;
            self.held.permit.take_if(|_| !keeps_permit);
        }
        end
    }

    async fn advance(&mut self, track: Track<'_>) -> Result<Reason, Stop<S::Error>> {
        for _ in 0..MAX_STEPS {
            if let Some(inventory) = self.setting.connection.inventory() {
                self.inventory = inventory?;
            }
            match self.pass.next(track, &self.inventory, self.now()) {
                Step::Look(query) => self.query(query, track).await?,
                Step::Save(record) => self.save(*record, None).await?,
                Step::SaveSeedName(record, file) => self.save(*record, Some(file)).await?,
                Step::Act(action) => self.act(*action).await?,
                Step::Warn(problem) => self.store.warn(&problem),
                Step::Await(kind) => {
                    let wait = self.pass.awaiting(track, kind, self.held.percent());
                    return Err(Stop::Wait(wait));
                }
                Step::Wait(wait) => return Err(Stop::Wait(wait)),
                Step::Done(reason) => return Ok(reason),
            }
        }
        let message = "Proxmox's answers keep changing; capve keeps trying";
        Err(Problem::new(Reason::ProxmoxError, message).into())
    }

    /// Says that an action begins, or has failed.
    fn log(&self, kind: ActionKind, failure: Option<&Error>) {
        let (record, doing) = (self.record(), kind.under_way().message);
        let (vmid, host) = (
            record.vmid.map(u32::from),
            self.pass.host(&self.inventory).map(|host| host.as_str()),
        );
        let template = record
            .placement
            .as_ref()
            .map(|placed| placed.template.get());
        let target = record.moving.as_ref().map(|moving| moving.to.as_str());
        match failure {
            None => tracing::info!(vmid, host, target, template, "{doing}"),
            Some(error) => tracing::warn!(vmid, host, target, template, "{doing} failed: {error}"),
        }
    }

    fn now(&self) -> Duration {
        self.setting.connection.clock.elapsed(self.held.origin)
    }

    async fn save(
        &mut self,
        record: Record,
        unused_name: Option<HostVolume>,
    ) -> Result<(), Halt<S::Error>> {
        self.store.save(&record).await.map_err(Halt::Store)?;
        if let Some(blocked) = self.pass.saved(record, unused_name) {
            self.setting.site.note_freed(blocked);
        }
        Ok(())
    }

    /// Gets the right to call Proxmox, which is kept until the pass ends or has to wait.
    fn permit_calls(&mut self) -> Result<(), Halt<S::Error>> {
        let host = self.pass.host(&self.inventory);
        self.call_permit
            .take_if(|permit| permit.host.as_ref() != host);
        if self.call_permit.is_none() {
            let calls = &self.setting.connection.calls;
            let permit = calls.permit(host.cloned(), self.inventory.hosts.len());
            self.call_permit = Some(permit.ok_or(Halt::Busy)?);
        }
        Ok(())
    }

    fn follow_task(&mut self, kind: ActionKind, upid: Upid, permit: Option<Permit>) {
        let task = (self.setting.connection).follow(upid, permit, self.held.wake.clone());
        self.held.tasks.push((kind, task));
    }

    fn collect_tasks(&mut self) {
        for (kind, task) in std::mem::take(&mut self.held.tasks) {
            let progress = task.progress();
            let result = match &progress {
                Progress::Running { .. } => {
                    self.held.tasks.push((kind, task));
                    continue;
                }
                Progress::Succeeded { took, unfreed } => {
                    self.store.timed(kind, *took);
                    TaskResult::Succeeded {
                        is_clean: task.freed_all(),
                        unfreed,
                        warnings: task.warnings(),
                    }
                }
                Progress::Failed(error) => TaskResult::Failed(error),
                Progress::Lost(error) => TaskResult::Lost(error),
            };
            if let TaskResult::Failed(error) | TaskResult::Lost(error) = result {
                self.log(kind, Some(error));
            }
            if let Some(warning) = self.pass.task_ended(kind, &task.upid, result, self.now()) {
                self.store.warn(&warning);
            }
        }
    }
}
