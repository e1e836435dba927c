//! One run: a cluster is created, scaled, migrated and deleted, under one plan.
//!
//! It is judged twice, each time after the faults have stopped: with its machines up, and when all
//! is deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use capve_testbed::{Bed, CLUSTER, World, kind};
use futures::StreamExt;
use futures::future::{join_all, try_join_all};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::cast::Role;
use crate::fault::{Actor, Fault, Traits};
use crate::life::{self, Life};
use crate::plan::{Phase, Plan, Points, Shot, Trouble, draw};
use crate::scenario::{self, CREDENTIALS, Scenario};
use crate::stage::Stage;
use crate::{
    Options, actors, ailments, copier, day_two, history, judge, manager, orphans, proxmox, proxy,
    restorer, tenant, trace, twin, warm,
};

const LOOK_AGAIN: Duration = Duration::from_millis(200);
/// A manager has looked at everything once it has polled Proxmox this often.
const QUIET_POLLS: usize = 3;
/// In a mix, a machine that is deleted early goes within this many simulated seconds.
const EARLY: usize = 40;

pub struct Outcome {
    pub plan: Plan,
    /// The whole lives, from creation through seed ejection to deletion, in which a fault fired.
    pub lives: usize,
    pub points: Points,
    pub fired: Vec<Shot>,
    pub acts: BTreeMap<Actor, usize>,
    pub unprovable_disks: usize,
    pub given_up_disks: usize,
    pub violations: Vec<String>,
    /// Empty unless there are violations.
    pub trace: trace::Trace,
}

pub async fn run(bed: Arc<Bed>, options: Arc<Options>, plan: Plan) -> Result<Outcome> {
    let is_clean = matches!(plan.trouble, Trouble::Clean);
    let setup = World::setup().on(&bed).replicas(0).no_cluster();
    let setup = setup.sim(|mut config| {
        config.record_replies = is_clean;
        let config = plan.scenario.proxmox(config.time_scale(options.time_scale));
        ailments::configure(&plan, config)
    });
    let world = setup.start().await?;
    let twin = match plan.scenario {
        Scenario::Sites => Some(
            world
                .add_site(|config| twin::configure(&plan, config))
                .await?,
        ),
        _ => None,
    };
    let stage = Stage::new(plan, world, twin);
    let _over = stage.over.clone().drop_guard();
    ailments::set_in(&stage)?;
    day_two::prepare(&stage);
    proxmox::attach(&stage);
    twin::attach(&stage);
    let proxy = proxy::start(&stage).await?;
    let guests = stage.world.sim.subscribe();
    stage.spawn(|stage| history::watch_addresses(stage, guests));
    stage.spawn(watch_machines);
    stage.spawn(actors::follow_advice);
    stage.spawn(orphans::remove_reported);
    stage.spawn(|stage| manager::supervise(stage, proxy));

    let patience = Duration::from_secs(options.patience);
    let mut violations = within(&stage, patience, up(&stage)).await?;
    if violations.is_empty() {
        violations = converged(&stage, patience).await?;
    }
    if violations.is_empty() {
        violations.extend(one_more_pass(&stage, patience).await);
        violations.extend(within(&stage, patience, down(&stage)).await?);
    }
    if violations.is_empty() {
        violations = converged(&stage, patience).await?;
    }
    stage.over.cancel();
    stage.manager.kill();
    Ok(outcome(&stage, violations))
}

async fn up(stage: &Stage) -> Result<()> {
    let (world, wave) = (&stage.world, stage.plan.first_wave());
    let mut spec = stage.plan.scenario.cluster(wave);
    if !spec["credentialsRef"].is_null() {
        let url = json!({"url": ailments::urls(stage)});
        world.credentials(CREDENTIALS, url).await?;
    }
    if let Some(twin) = &stage.twin {
        world.credentials_for(twin::SECRET, twin).await?;
    }
    if stage.plan.scenario == Scenario::Tenant {
        spec["identityRef"] = tenant::admit(stage).await?;
    }
    world.cluster(CLUSTER, spec).await?;
    twin::create(stage).await?;
    tenant::trespass(stage).await?;
    if stage.plan.scenario == Scenario::Image {
        world.kube.create(&scenario::image(&world.sim)).await?;
    }
    if stage.plan.has(Role::Copier) {
        copier::move_in(stage).await?;
    }
    warm::fill(stage).await?;
    twin::lose(stage, Phase::Up);
    let (first, successors) = stage.lives.split_at(wave);
    let slots = first
        .iter()
        .map(|life| roll(stage, life, successors.get(life.index)));
    let (slots, played) = (slots.collect::<Vec<_>>(), CancellationToken::new());
    let lives = async {
        let _played = played.drop_guard_ref();
        tokio::try_join!(try_join_all(slots), warm::vary(stage))
    };
    if stage.plan.has(Role::Restorer) {
        tokio::try_join!(lives, restorer::play(stage, &played))?;
    } else {
        lives.await?;
    }
    warm::settle(stage).await?;
    twin::join(stage).await?;
    day_two::play(stage).await
}

/// A life, and then the one that replaces it, as in a rolling update.
async fn roll(stage: &Stage, life: &Life, successor: Option<&Life>) -> Result<()> {
    life.create(stage).await?;
    let Some(successor) = successor else {
        return life.live(stage).await;
    };
    live_or_leave_early(stage, life).await?;
    life.delete(stage).await?;
    successor.create(stage).await?;
    tokio::join!(successor.live(stage), life.gone(stage)).0
}

async fn live_or_leave_early(stage: &Stage, life: &Life) -> Result<()> {
    match stage.plan.trouble {
        Trouble::Mix(seed) if draw(seed, ("early", life.index)).is_multiple_of(3) => {
            let seconds = draw(seed, ("how early", life.index)) % EARLY;
            stage.sleep(seconds as f64).await;
            Ok(())
        }
        _ => life.live(stage).await,
    }
}

async fn down(stage: &Stage) -> Result<()> {
    {
        let mut book = stage.book.lock();
        (book.phase, book.cluster_deleted) = (Some(Phase::Down), true);
    }
    tenant::give_notice(stage).await?;
    twin::lose(stage, Phase::Down);
    let left = || stage.lives.iter().filter(|life| !life.facts().gone);
    let deletions: Vec<_> = left().map(|life| life.delete(stage)).collect();
    let ends: Vec<_> = left().map(|life| life.gone(stage)).collect();
    try_join_all(deletions).await?;
    let kube = &stage.world.kube;
    kube.delete(kind::CLUSTER, CLUSTER).await?;
    join_all(ends).await;
    while kube.find(kind::PROXMOX_CLUSTER, CLUSTER).await?.is_some() {
        sleep(LOOK_AGAIN).await;
    }
    Ok(())
}

/// Plays a phase, and says what is stuck if it does not end.
///
/// Time runs out only after `patience` without [`progress`], so a slow machine is no violation.
async fn within(
    stage: &Stage,
    patience: Duration,
    phase: impl Future<Output = Result<()>>,
) -> Result<Vec<String>> {
    let mut phase = pin!(phase);

    let mut calm = (progress(stage), tokio::time::Instant::now());
    while calm.1.elapsed() < patience {
        if let Ok(ended) = timeout(LOOK_AGAIN, &mut phase).await {
            return ended.map(|()| Vec::new());
        }
        if progress(stage) != calm.0 {
            calm = (progress(stage), tokio::time::Instant::now());
        }
    }
    let mut found = judge::differences(stage).await?;
    found.push("the run is stuck".into());
    Ok(found)
}

/// Grows with each fault and with each milestone of a life. Both are finite, so a manager that
/// goes round in circles cannot keep it growing.
fn progress(stage: &Stage) -> usize {
    let milestones = stage.milestones();
    let book = stage.book.lock();
    milestones + book.hits.len() + book.drains
}

/// Stops the faults, and returns what is still wrong once `patience` is used up.
async fn converged(stage: &Stage, patience: Duration) -> Result<Vec<String>> {
    stage.book.lock().phase = None;
    stage.note(None, "the faults stop");
    let start = tokio::time::Instant::now();
    loop {
        let is_calm = stage.is_proxmox_calm() && stage.outsiders.lock().copying.is_empty();
        let is_late = start.elapsed() > patience;
        if is_calm || is_late {
            let differences = judge::differences(stage).await?;
            if differences.is_empty() || is_late {
                return Ok(differences);
            }
        }
        sleep(LOOK_AGAIN).await;
    }
}

/// Waits for the manager to fall silent. Then a new one, which must look at every object, may not
/// write either.
async fn one_more_pass(stage: &Stage, patience: Duration) -> Option<String> {
    let writes = || stage.book.lock().writes.clone();
    let is_silent = || async {
        let (before, polls) = (writes(), stage.book.lock().polls);
        while stage.book.lock().polls < polls + QUIET_POLLS {
            stage.sleep(2.0).await;
        }
        before == writes()
    };
    let pass = async {
        while !is_silent().await {}
        stage.note(None, "one more pass");
        stage.manager.kill();
        is_silent().await
    };
    stage.outsiders.lock().is_admin_away = true;
    let passed = timeout(patience, pass).await;
    stage.outsiders.lock().is_admin_away = false;
    let what = match passed {
        Ok(true) => return None,
        Ok(false) => "one more pass wrote",
        Err(_) => "the manager never fell silent, and last wrote",
    };
    let last = writes().1.map(|call| call.to_string());
    Some(format!("{what}: {}", last.unwrap_or_default()))
}

async fn watch_machines(stage: Arc<Stage>) -> Result<()> {
    let (kube, kind) = (&stage.world.kube, kind::PROXMOX_MACHINE);
    let (group, version) = kind.api_version.split_once('/').context("no group")?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind.name));
    let api = kube::Api::namespaced_with(kube.client(), kube.namespace(), &resource);
    let mut events = pin!(watcher::<DynamicObject>(api, Default::default()).default_backoff());
    while let Some(event) = events.next().await {
        use watcher::Event::{Apply, Delete, InitApply};
        let (mut object, exists) = match event {
            Ok(Apply(object) | InitApply(object)) => (object, true),
            Ok(Delete(object)) => (object, false),
            _ => continue,
        };
        let index = object.metadata.name.as_deref().and_then(life::named_in);
        if let Some(life) = stage.life(index) {
            object.data["metadata"] = json!({"uid": object.metadata.uid});
            life.object
                .send_replace(exists.then(|| Arc::new(object.data.take())));
        }
    }
    Ok(())
}

fn outcome(stage: &Stage, mut violations: Vec<String>) -> Outcome {
    let (proxmox, requests) = (stage.world.sim.snapshot(), stage.world.sim.requests());
    violations.extend(history::violations(stage, &proxmox, &requests));
    violations.extend(twin::violations(stage));
    violations.extend(day_two::violations(stage, &proxmox));
    violations.extend(warm::violations(&proxmox));
    let mut book = std::mem::take(&mut *stage.book.lock());
    violations.append(&mut book.violations);

    // A task may never reach the step that was to fail, and a first read cannot be stale.
    let came_to_something = |index| {
        requests
            .get(index)
            .is_some_and(|r: &capve_sim::Request| r.fault.is_some())
    };
    let is_up_to_sim = |fault: Fault| matches!(fault.column(), Fault::TaskFails | Fault::Stale);
    let fired: Vec<_> = (book.hits.into_iter())
        .filter(|hit| !is_up_to_sim(hit.shot.fault) || hit.request.is_none_or(came_to_something))
        .map(|hit| hit.shot)
        .collect();
    let hit: BTreeSet<_> = fired.iter().filter_map(|shot| shot.point.life).collect();
    let counts = |life: &&Life| {
        let facts = life.facts();
        facts.seed_retired && facts.gone && (facts.faulted || hit.contains(&life.index))
    };

    let mut asked = BTreeSet::new();
    let mut traits_of = |request: &capve_sim::Request| Traits {
        starts_task: (request.reply.as_ref().and_then(|reply| reply.as_str()))
            .is_some_and(|reply| reply.starts_with("UPID:")),
        repeated: !asked.insert((request.path.clone(), request.params.clone())),
    };
    let points = book.points.into_iter().map(|(point, index)| {
        let traits = index
            .and_then(|index| requests.get(index))
            .map(&mut traits_of);
        (point, traits.unwrap_or_default())
    });
    let acts = stage.outsiders.lock().acts.clone();
    let orphans = proxmox.orphaned_volumes().into_iter();
    Outcome {
        plan: stage.plan.clone(),
        lives: stage.lives.iter().filter(counts).count(),
        points: points.collect(),
        acts,
        given_up_disks: (orphans.clone())
            .filter(|disk| judge::is_given_up(stage, disk))
            .count(),
        unprovable_disks: orphans
            .filter(|disk| judge::is_beyond_proof(stage, &proxmox, disk))
            .count(),
        trace: match violations.is_empty() {
            true => trace::Trace::default(),
            false => trace::Trace::new(stage, &book.notes, &proxmox, &violations),
        },
        fired,
        violations,
    }
}
