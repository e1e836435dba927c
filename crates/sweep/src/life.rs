//! One machine's life: it is created, joins, is migrated by an admin, and is deleted.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use capve_testbed::{Object, kind};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::fault::Actor;
use crate::plan::{Trouble, actors_at, draw, pick};
use crate::stage::Stage;
use crate::{actors, judge};

const PREFIX: &str = "life-";
/// Stands for the join token in a machine's bootstrap data.
pub const SECRET: &str = "join-token-of-";
/// The simulator announces nothing but starts and stops, so it is looked at this often.
const LOOK_AGAIN: Duration = Duration::from_millis(200);

pub struct Life {
    pub index: usize,
    pub name: String,
    /// Its ProxmoxMachine, as the API server last showed it.
    pub object: watch::Sender<Option<Arc<Value>>>,
    pub facts: Mutex<Facts>,
}

/// What the sweep did to a life, and saw pass between capve and Kubernetes.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub vmid: Option<u32>,
    pub uuid: Option<String>,
    /// When capve first sent `provisioned: true`.
    pub reported: Option<f64>,
    /// capve has work to do on it, so a crash interrupts something.
    pub busy: bool,
    pub faulted: bool,
    pub met_stranger: bool,
    pub removed_by_admin: bool,
    pub seed_retired: bool,
    pub deleting: bool,
    pub gone: bool,
}

/// The first life that `text` names.
pub fn named_in(text: &str) -> Option<usize> {
    let (_, rest) = text.split_once(PREFIX)?;
    rest.get(..3)?.parse().ok()
}

impl Life {
    pub fn new(index: usize) -> Self {
        Self {
            index,
            name: format!("{PREFIX}{index:03}"),
            object: watch::Sender::default(),
            facts: Mutex::default(),
        }
    }

    pub fn facts(&self) -> Facts {
        self.facts.lock().clone()
    }

    pub fn object(&self) -> Option<Arc<Value>> {
        self.object.borrow().clone()
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        let mut changes = self.object.subscribe();
        while !holds() {
            let _ = tokio::time::timeout(LOOK_AGAIN, changes.changed()).await;
        }
    }

    pub async fn create(&self, stage: &Stage) -> Result<()> {
        stage.note(Some(self.index), "the machine is created");
        self.facts.lock().busy = true;
        let data = format!("#cloud-config\n# {SECRET}{}\n", self.name);
        (stage.world.machine(&self.name))
            .spec(stage.plan.scenario.machine(stage.plan.lives))
            .deployment("workers")
            .bootstrap("cloud-config", &data)
            .await?;
        // Field tracking is much of what a write costs the API server, and capve makes no use of it.
        let untracked = json!({"metadata": {"managedFields": [{}]}});
        let kube = &stage.world.kube;
        kube.patch(kind::PROXMOX_MACHINE, &self.name, untracked)
            .await?;
        self.until(|| self.object().is_some()).await;
        Ok(())
    }

    /// Returns once the machine is at rest after its migration.
    pub async fn live(&self, stage: &Stage) -> Result<()> {
        let is = |holds: fn(&Value) -> bool| self.object().is_some_and(|object| holds(&object));
        self.until(|| is(Value::is_provisioned) || is(judge::is_reported_lost))
            .await;
        if !is(judge::is_reported_lost) {
            stage.note(Some(self.index), "the Node joins");
            let status = json!({"nodeRef": {"name": self.name}});
            let kube = &stage.world.kube;
            kube.patch_status(kind::MACHINE, &self.name, status).await?;
        }
        self.rest(stage).await;
        let retired = is(|object| object.is_true("SeedRetired"));
        self.facts.lock().seed_retired = retired;

        actors::act(stage, self, Actor::Migrates);
        if let Trouble::Mix(seed) = stage.plan.trouble
            && draw(seed, ("whether at rest", self.index)).is_multiple_of(2)
            && let Some(actor) = pick(draw(seed, ("at rest", self.index)), &actors_at(None))
        {
            actors::disturb(stage, self, actor);
        }
        self.rest(stage).await;
        Ok(())
    }

    async fn rest(&self, stage: &Stage) {
        self.facts.lock().busy = true;
        self.until(|| judge::unsettled(stage, self).is_none()).await;
        self.facts.lock().busy = false;
    }

    pub async fn delete(&self, stage: &Stage) -> Result<()> {
        stage.note(Some(self.index), "the Machine is deleted");
        {
            let mut facts = self.facts.lock();
            (facts.deleting, facts.busy) = (true, true);
        }
        stage.world.kube.delete(kind::MACHINE, &self.name).await
    }

    pub async fn gone(&self) {
        self.until(|| self.object().is_none()).await;
        let mut facts = self.facts.lock();
        (facts.gone, facts.busy) = (true, false);
    }
}
