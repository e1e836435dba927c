//! One machine's life: it is created, joins, is migrated by an admin, and is deleted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use capve_sim::Request;
use capve_testbed::{Object, kind};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{RwLockReadGuard, watch};

use crate::fault::Actor;
use crate::forgery::RECORD;
use crate::plan::{Trouble, actors_at, draw, pick};
use crate::scenario::Scenario;
use crate::stage::Stage;
use crate::{actors, judge, orphans, twin};

const PREFIX: &str = "life-";
/// Stands for the join token in a machine's bootstrap data.
pub const SECRET: &str = "join-token-of-";
/// The simulator announces nothing but starts and stops, so it is looked at this often.
const LOOK_AGAIN: Duration = Duration::from_millis(200);
/// The simulated seconds for which a write may follow on a read of the VM's config.
const CHECK_TO_WRITE: f64 = 20.0;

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
    /// Those before a restore too.
    pub uuids: BTreeSet<String>,
    /// The incarnations of VMs that a restore has made capve forget, so that it may make another.
    pub forgotten: Vec<u64>,
    pub joins: Vec<Join>,
    pub deleted_at: Option<f64>,
    /// When capve last read the VM's config, unless it has written since.
    pub checked_at: Option<f64>,
    pub created: bool,
    pub replicated: bool,
    /// Its record is from a backup, and does not say that the VM was started.
    pub rewound: bool,
    /// capve has sent `SeedRetired: True`.
    pub said_retired: bool,
    /// When capve first sent `provisioned: true`.
    pub reported: Option<f64>,
    /// capve has work to do on it, so a crash interrupts something.
    pub busy: bool,
    pub faulted: bool,
    pub met_stranger: bool,
    pub removed_by_admin: bool,
    pub seed_retired: bool,
    /// Its Machine is about to be deleted, or has been.
    pub leaving: bool,
    pub deleting: bool,
    pub gone: bool,
}

/// The VM with which a Node joined, and when.
#[derive(Clone, Debug)]
pub struct Join {
    pub vmid: u32,
    pub incarnation: u64,
    pub at: f64,
}

impl Facts {
    /// Takes in a ProxmoxMachine, or a patch of one.
    pub fn read_spec(&mut self, machine: &Value) {
        let uuid = machine.text("/spec/providerID").strip_prefix("proxmox://");
        self.uuids.extend(uuid.map(String::from));
        self.uuid = uuid.map(String::from).or(self.uuid.take());
        self.vmid = machine.vmid().ok().or(self.vmid);
    }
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

    /// Takes in a request about it, and says whether a write may yet follow on an earlier read.
    pub fn awaits_write(&self, request: &Request) -> bool {
        let mut facts = self.facts.lock();
        let awaits = (facts.checked_at).is_some_and(|at| request.at - at < CHECK_TO_WRITE);
        if request.is_write() {
            facts.checked_at = None;
        } else if request.route.ends_with("/config") {
            facts.checked_at = Some(request.at);
        }
        awaits
    }

    /// No restore begins until the result is dropped.
    async fn until<'a>(
        &self,
        stage: &'a Stage,
        holds: impl Fn() -> bool,
    ) -> RwLockReadGuard<'a, ()> {
        let mut changes = self.object.subscribe();
        loop {
            let no_restore = stage.objects.read().await;
            if holds() {
                return no_restore;
            }
            drop(no_restore);
            let _ = tokio::time::timeout(LOOK_AGAIN, changes.changed()).await;
        }
    }

    pub async fn create(&self, stage: &Stage) -> Result<()> {
        let _no_restore = stage.objects.read().await;
        self.create_objects(stage).await
    }

    pub async fn create_objects(&self, stage: &Stage) -> Result<()> {
        stage.note(Some(self.index), "the machine is created");
        {
            let mut facts = self.facts.lock();
            (facts.created, facts.busy) = (true, true);
        }
        let data = format!("#cloud-config\n# {SECRET}{}\n", self.name);
        let domain = (stage.plan.scenario == Scenario::Sites).then_some(twin::DOMAIN);
        (stage.world.machine(&self.name))
            .owner(json!({"spec": {"failureDomain": domain}}))
            .spec(stage.plan.scenario.machine(stage.plan.vmids()))
            .deployment("workers")
            .bootstrap("cloud-config", &data)
            .await?;
        // Field tracking is much of what a write costs the API server, and capve makes no use of it.
        let untracked = json!({"metadata": {"managedFields": [{}]}});
        let kube = &stage.world.kube;
        kube.patch(kind::PROXMOX_MACHINE, &self.name, untracked)
            .await?;
        self.object.subscribe().wait_for(Option::is_some).await?;
        Ok(())
    }

    /// Takes in its ProxmoxMachine as it was restored, and says whether it must be made anew.
    pub fn rewind(&self, restored: Option<&Value>) -> bool {
        let mut facts = self.facts.lock();
        (facts.vmid, facts.uuid, facts.said_retired) = (None, None, false);
        facts.faulted |= facts.created;
        if let Some(machine) = restored {
            facts.read_spec(machine);
            let record = machine["metadata"]["annotations"][RECORD].as_str();
            facts.rewound = !record.is_some_and(|record| record.contains(r#""started":true"#));
            facts.gone = false;
        }
        restored.is_none() && facts.created && !facts.deleting
    }

    /// Lets the Node join once the machine is provisioned, unless it has no VM by then.
    pub async fn join(&self, stage: &Stage) -> Result<()> {
        let is = |holds: fn(&Value) -> bool| self.object().is_some_and(|object| holds(&object));
        let is_wanted = || self.object().is_some() && !self.facts.lock().deleting;
        // A restored status may speak of a VM that is gone.
        let is_up = || {
            let has_run =
                judge::vm_of(stage, self).is_some_and(|vm| judge::first_boot(&vm).is_some());
            is(Value::is_provisioned) && (has_run || !self.facts.lock().rewound)
        };
        let is_due = || !is_wanted() || is_up() || is(judge::is_reported_lost);
        let _no_restore = self.until(stage, is_due).await;
        if !is_wanted() || is(judge::is_reported_lost) {
            return Ok(());
        }
        stage.note(Some(self.index), "the Node joins");
        let join = judge::vm_of(stage, self).map(|vm| Join {
            vmid: vm.vmid,
            incarnation: vm.incarnation,
            at: stage.world.sim.now(),
        });
        self.facts.lock().joins.extend(join);
        let status = json!({"nodeRef": {"name": self.name}});
        let joined = (stage.world.kube).patch_status(kind::MACHINE, &self.name, status);
        // After a restore, the deletion may overtake this.
        match joined.await {
            Err(error) if is_wanted() => Err(error),
            _ => Ok(()),
        }
    }

    /// Returns once the machine is at rest after its migration.
    pub async fn live(&self, stage: &Stage) -> Result<()> {
        self.join(stage).await?;
        let no_restore = self.rest(stage).await;
        let retired = self.object().is_some_and(|o| o.is_true("SeedRetired"));
        self.facts.lock().seed_retired = retired;

        actors::act(stage, self, Actor::Migrates);
        if let Trouble::Mix(seed) = stage.plan.trouble {
            if draw(seed, ("whether at rest", self.index)).is_multiple_of(2)
                && let Some(actor) = pick(draw(seed, ("at rest", self.index)), &actors_at(None))
            {
                actors::disturb(stage, self, actor);
            }
            for actor in stage.plan.cast_at_rest(self.index) {
                actors::disturb(stage, self, actor);
            }
        }
        drop(no_restore);
        drop(self.rest(stage).await);
        Ok(())
    }

    async fn rest<'a>(&self, stage: &'a Stage) -> RwLockReadGuard<'a, ()> {
        self.facts.lock().busy = true;
        let is_settled = || judge::unsettled(stage, self).is_none();
        let no_restore = self.until(stage, is_settled).await;
        self.facts.lock().busy = false;
        no_restore
    }

    pub async fn delete(&self, stage: &Stage) -> Result<()> {
        orphans::until_listed(stage, self).await;
        let _no_restore = stage.objects.read().await;
        if let Some(actor) = stage.plan.cast_at_deletion(self.index) {
            actors::disturb(stage, self, actor);
        }
        stage.note(Some(self.index), "the Machine is deleted");
        {
            let mut facts = self.facts.lock();
            (facts.deleting, facts.busy) = (true, true);
            facts.deleted_at.get_or_insert(stage.world.sim.now());
        }
        stage.world.kube.delete(kind::MACHINE, &self.name).await
    }

    pub async fn gone(&self, stage: &Stage) {
        let _no_restore = self.until(stage, || self.object().is_none()).await;
        let mut facts = self.facts.lock();
        (facts.gone, facts.busy) = (true, false);
    }
}
