//! What the parts of one run share, and the one place where each call learns its fate.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use capve_sim::{Request, Sim};
use capve_testbed::{CLUSTER, Object, World, kind};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use crate::actors::{self, Outsiders};
use crate::copier;
use crate::fault::{Actor, Call, Fault, Mishap};
use crate::late::Late;
use crate::life::Life;
use crate::manager::Manager;
use crate::plan::{Phase, Plan, Point, Shot, Trouble, mixed};

use crate::scenario::{IMAGE, Scenario};
use crate::warm::POOL;

pub struct Stage {
    pub plan: Plan,
    pub world: World,
    /// The default site, if the lives are on another.
    pub twin: Option<Sim>,
    pub lives: Vec<Life>,
    pub manager: Manager,
    pub outsiders: Mutex<Outsiders>,
    pub book: Mutex<Book>,
    pub late: Mutex<Late>,
    /// Held for writing during a backup or a restore, for which the lives and a new manager wait.
    pub objects: RwLock<()>,
    /// Ends everything that [`Self::spawn`] began.
    pub over: CancellationToken,
    itself: Weak<Self>,
}

/// What has happened in a run.
#[derive(Default)]
pub struct Book {
    /// `None` while nothing is being broken.
    pub phase: Option<Phase>,
    counts: HashMap<(Call, Phase, Option<usize>), usize>,
    /// Each point that was passed, with its place in the simulator's log.
    pub points: Vec<(Point, Option<usize>)>,
    /// The path and parameters of each request to Proxmox.
    asked: HashSet<(String, Vec<(String, String)>)>,
    pub unfired: Vec<Shot>,
    pub hits: Vec<Hit>,
    /// The number of writes to either API, and the last of them.
    pub writes: (usize, Option<Call>),
    /// How often the inventory that serves the lives has been read.
    pub polls: usize,
    /// The copier's polls since the last with another token.
    copiers_polls: usize,

    pub notes: Vec<Note>,
    /// Violations that were seen as they happened.
    pub violations: Vec<String>,
    pub cluster_deleted: bool,
    /// The cluster's `machineDefaults` have been changed.
    pub is_edited: bool,
    /// How many hosts have been drained.
    pub drains: usize,
}

/// A fault that was set off. Only the simulator knows whether one of its own came to anything.
pub struct Hit {
    pub shot: Shot,
    pub request: Option<usize>,
}

pub struct Note {
    pub at: f64,
    pub life: Option<usize>,
    pub text: String,
}

impl Stage {
    pub fn new(plan: Plan, world: World, twin: Option<Sim>) -> Arc<Self> {
        let unfired = match &plan.trouble {
            Trouble::Shots(shots) => shots.clone(),
            Trouble::Clean | Trouble::Mix(_) => Vec::new(),
        };
        Arc::new_cyclic(|itself| Self {
            lives: (0..plan.lives).map(Life::new).collect(),
            manager: Manager::default(),
            outsiders: Mutex::new(Outsiders::new(&world.sim)),
            book: Mutex::new(Book {
                unfired,
                phase: Some(Phase::Up),
                ..Book::default()
            }),
            late: Mutex::default(),
            objects: RwLock::default(),
            over: CancellationToken::new(),
            itself: itself.clone(),
            plan,
            world,
            twin,
        })
    }

    pub fn life(&self, index: Option<usize>) -> Option<&Life> {
        self.lives.get(index?)
    }

    /// Runs `work` beside the run, for no longer than that lasts.
    pub fn spawn<F>(&self, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        if let Some(stage) = self.itself.upgrade() {
            tokio::spawn(self.over.clone().run_until_cancelled_owned(work(stage)));
        }
    }

    /// Waits for simulated seconds.
    pub async fn sleep(&self, seconds: f64) {
        let real = seconds / self.world.sim.time_scale();
        tokio::time::sleep(Duration::from_secs_f64(real)).await;
    }

    /// How many milestones the lives have reached, all together.
    pub fn milestones(&self) -> usize {
        let milestones = self.lives.iter().map(Life::facts).flat_map(|facts| {
            let (is_placed, is_up) = (facts.vmid.is_some(), facts.reported.is_some());
            [is_placed, is_up, facts.seed_retired, facts.gone]
        });
        milestones.filter(|is_reached| *is_reached).count()
    }

    /// Whether all hosts are back, and nothing that the sweep began there is still to end.
    pub fn is_proxmox_calm(&self) -> bool {
        let is_awaited = self.late.lock().is_under_way(self.world.sim.now());
        let outsiders = self.outsiders.lock();
        outsiders.out.is_empty() && outsiders.passing == 0 && !is_awaited
    }

    pub fn note(&self, life: Option<usize>, text: impl Into<String>) {
        let (at, text) = (self.world.sim.now(), text.into());
        self.book.lock().notes.push(Note { at, life, text });
    }

    pub fn violation(&self, text: String) {
        self.note(None, &text);
        self.book.lock().violations.push(text);
    }

    /// Decides what happens at a call. Actors and crashes are dealt with here; the caller does to
    /// the request what the fault asks.
    pub fn meet(&self, call: Call, life: Option<usize>, request: Option<&Request>) -> Option<Shot> {
        let (life, new_vmid) = (self.life(life), request.and_then(Request::new_vmid));
        let is_checked = life
            .zip(request)
            .is_some_and(|(life, r)| life.awaits_write(r));
        let (point, mishap) = self.decide(call, life, request)?;
        let request = request.map(|request| request.index);
        let fault = match mishap {
            // The search for orphans may read a VM between its machine's check and write.
            Mishap::Actor(Actor::Replaces) if is_checked => return None,
            // With the hang it could be late by more than a minute.
            Mishap::Fault(Fault::Late | Fault::CrashLate)
                if self.outsiders.lock().has_hung_host =>
            {
                return None;
            }
            Mishap::Fault(fault) => fault,
            Mishap::Actor(actor) => {
                match life {
                    Some(life) => actors::disturb(self, life, actor),
                    None => actors::forestall(self, new_vmid?),
                }
                return None;
            }
        };
        let Point { call, nth, .. } = &point;
        let whose = life.map_or("all", |life| &life.name);
        let text = format!("FAULT {fault:?} at {call}, number {nth} for {whose}");
        self.note(point.life.filter(|_| !fault.is_crash()), text);
        if fault.is_crash() {
            self.manager.kill();
            for life in &self.lives {
                let mut facts = life.facts.lock();
                facts.faulted |= facts.busy;
            }
        }
        let shot = Shot { point, fault };
        if fault != Fault::StatusErased {
            let shot = shot.clone();
            self.book.lock().hits.push(Hit { shot, request });
        }
        Some(shot)
    }

    fn decide(
        &self,
        call: Call,
        life: Option<&Life>,
        request: Option<&Request>,
    ) -> Option<(Point, Mishap)> {
        let is_deleting = life.map(|life| life.facts.lock().deleting);
        let mut book = self.book.lock();
        let is_new = request.is_some_and(|r| book.asked.insert((r.path.clone(), r.params.clone())));
        if call.is_write() {
            book.writes = (book.writes.0 + 1, Some(call.clone()));
        }
        if call.target == "/cluster/resources" {
            // Tokens that see the same share one inventory, which capve may read with the copier's.
            // Two inventories would be read in turn.
            book.copiers_polls = match request.is_some_and(copier::has_sent) {
                true => book.copiers_polls + 1,
                false => 0,
            };
            book.polls += usize::from(!(1..=3).contains(&book.copiers_polls));
        }
        // What a dead manager sent last is not broken a second time.
        let phase = book.phase.filter(|_| self.manager.is_running())?;
        let phase = match is_deleting {
            Some(true) => Phase::Down,
            Some(false) => Phase::Up,
            None => phase,
        };
        let life = life.map(|life| life.index);
        let count = book.counts.entry((call.clone(), phase, life)).or_default();
        *count += 1;
        let point = Point {
            nth: *count,
            call,
            phase,
            life,
        };
        let index = request.map(|request| request.index);
        book.points.push((point.clone(), index));
        match self.plan.trouble {
            Trouble::Clean => None,
            Trouble::Mix(seed) => {
                let mishap = self.plan.cast_at(&point).or_else(|| mixed(seed, &point));
                mishap.map(|mishap| (point, mishap))
            }
            Trouble::Shots(_) => {
                // A stale read waits for a question that has an older answer.
                let fits = |shot: &Shot| !(is_new && shot.fault == Fault::Stale);
                let mut unfired = book.unfired.iter();
                let due = unfired.position(|shot| shot.is_due(&point) && fits(shot))?;
                let shot = book.unfired.remove(due);
                Some((shot.point, Mishap::Fault(shot.fault)))
            }
        }
    }

    /// Erases the status of a machine and its claims, as a move does; or else of the image, the pool or
    /// the cluster.
    pub async fn erase_status(&self, shot: Shot) {
        let (kube, life) = (&self.world.kube, shot.point.life);
        let (kind, name) = match self.life(life) {
            Some(life) => (kind::PROXMOX_MACHINE, life.name.as_str()),
            None if self.plan.scenario == Scenario::Image => (kind::PROXMOX_IMAGE, IMAGE),
            None if self.plan.scenario == Scenario::Warm => (kind::WARM_POOL, POOL),
            None => (kind::PROXMOX_CLUSTER, CLUSTER),
        };
        // It may be gone already.
        if kube.patch_status(kind, name, Value::Null).await.is_err() {
            return;
        }
        let request = None;
        self.book.lock().hits.push(Hit { shot, request });
        if life.is_some() {
            let claims = kube.list(kind::CLAIM).await.unwrap_or_default();
            for claim in claims.iter().filter(|claim| claim.name().contains(name)) {
                let _ = (kube.patch_status(kind::CLAIM, claim.name(), Value::Null)).await;
            }
        }
    }
}
