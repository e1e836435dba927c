//! Looks after running machines whose Node has not joined: links the Node, or explains the delay.
//! It also gives `node_labels` its turn.
//!
//! It works cluster by cluster, beside the machine controller, since a workload cluster or a guest
//! can take many seconds not to answer. A cluster whose Nodes have all joined costs no request.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use capve_api::capi::Cluster;
use capve_api::{MachinePhase, ProxmoxMachine};
use capve_plan::node::{self, Link};
use capve_plan::{Problem, Reason};
use futures::{StreamExt, stream};
use kube::ResourceExt;

use parking_lot::Mutex;
use rand::seq::SliceRandom;
use tokio::time::timeout;

use super::scope::MachineScope;
use super::workload::Workload;
use super::{Machines, late_node};
use crate::context::Context;
use crate::controllers::harness::Scope;
use crate::k8s::{self, Error, Key, Next};

const CONCURRENCY: usize = 8;
const PERIOD: Duration = Duration::from_secs(10);
/// Well before the ten minutes after which a MachineHealthCheck replaces the machine by default.
const LATE_AFTER: Duration = Duration::from_mins(4);
const ASK_AGAIN_AFTER: Duration = Duration::from_mins(2);
const QUESTIONS_PER_PASS: usize = 2;
/// In real time, for all pages of a cluster's Nodes, and again for all its patches.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const PATCHES_AT_ONCE: usize = 8;

/// What is known of each machine whose Node is missing, by the machine's UID.
#[derive(Default)]
pub(super) struct MissingNodes(Mutex<HashMap<String, Note>>);

struct Note {
    problem: Problem,
    at: Instant,
}

impl MissingNodes {
    pub fn of(&self, machine: &ProxmoxMachine) -> Option<Problem> {
        self.0
            .lock()
            .get(machine.metadata.uid.as_ref()?)
            .map(|note| note.problem.clone())
    }

    pub fn forget(&self, machine: &ProxmoxMachine) {
        self.0.lock().remove(&machine.uid().unwrap_or_default());
    }

    fn taken_at(&self, machine: &ProxmoxMachine) -> Option<Instant> {
        self.0
            .lock()
            .get(machine.metadata.uid.as_ref()?)
            .map(|note| note.at)
    }
}

pub(super) async fn run(ctx: Arc<Context>, harness: Machines) {
    let cache = &ctx.caches.clusters;
    let arrivals = cache.triggers(k8s::Change::itself);
    let attempt = |cluster: Arc<Cluster>, ctx: Arc<Context>| {
        let harness = harness.clone();
        async move {
            look_after(&ctx, &harness, &cluster).await;
            Ok::<_, Error>(Next::After(PERIOD))
        }
    };
    ctx.run_controller("node", cache, arrivals, CONCURRENCY, attempt)
        .await;
}

async fn look_after(ctx: &Context, harness: &Machines, cluster: &Cluster) {
    let machines = ctx
        .caches
        .proxmox_machines
        .lookup(&Key::cluster(k8s::namespace(cluster), &cluster.name_any()));
    let labelling = harness.shared.labelled.follow(ctx, cluster, &machines);
    if let Err(error) = (timeout(TIME_LIMIT, labelling).await).unwrap_or_else(|_| Err(too_slow())) {
        let message = format!(
            "a VM has moved, but its Node's zone label cannot be checked; capve keeps trying: {error}"
        );
        ctx.events.warning(cluster, "NodeNotLabelled", &message);
    }
    let is_waiting = |machine: &Arc<ProxmoxMachine>| {
        let has_no_node = ctx
            .caches
            .machines
            .owner_of(&**machine)
            .is_some_and(|owner| owner.node_name().is_none());
        has_no_node
            && running_for(ctx, machine).is_some()
            && !k8s::is_paused(Some(cluster), &**machine)
            && !k8s::is_deleting(&**machine)
    };
    let mut waiting: Vec<_> = machines.into_iter().filter(is_waiting).collect();
    if waiting.is_empty() {
        return;
    }
    let trouble = match link(ctx, harness, cluster, &mut waiting).await {
        Ok(()) => String::new(),
        Err(error) => {
            tracing::debug!(%error, "cannot link Nodes");
            format!(". capve cannot use the cluster's own API server either: {error}")
        }
    };
    let is_due = |machine: &Arc<ProxmoxMachine>| {
        running_for(ctx, machine) >= Some(LATE_AFTER)
            && harness
                .shared
                .missing_nodes
                .taken_at(machine)
                .is_none_or(|at| ctx.clock.elapsed(at) > ASK_AGAIN_AFTER)
    };
    waiting.retain(is_due);
    waiting.sort_by_cached_key(|machine| harness.shared.missing_nodes.taken_at(machine));
    for machine in waiting.into_iter().take(QUESTIONS_PER_PASS) {
        if let Some(answer) = late_node::ask(ctx, &MachineScope::of(ctx, machine.clone())).await {
            let message = format!(
                "the VM has run for over {} minutes without a Node; {answer}{trouble}",
                LATE_AFTER.as_secs() / 60
            );
            note(harness, &machine, Problem::new(Reason::NodeLate, message));
        }
    }
}

/// Links the Nodes that lack only a providerID, and takes every machine that has a Node out of
/// `waiting`.
async fn link(
    ctx: &Context,
    harness: &Machines,
    cluster: &Cluster,
    waiting: &mut Vec<Arc<ProxmoxMachine>>,
) -> Result<(), Error> {
    let Some(workload) =
        Workload::connect(ctx, k8s::namespace(cluster), &cluster.name_any()).await?
    else {
        return Ok(());
    };
    let wanted: HashSet<_> = waiting
        .iter()
        .filter_map(|machine| Some(machine.spec.provider_id.as_ref()?.to_lowercase()))
        .collect();

    let nodes = timeout(TIME_LIMIT, workload.nodes(&wanted))
        .await
        .map_err(|_| too_slow())??;
    let mut unlinked = Vec::new();
    waiting.retain(|machine| {
        let provider_id = machine.spec.provider_id.as_deref().unwrap_or_default();
        match node::link(provider_id, &nodes) {
            Link::NoNode => return true,
            Link::Linked => {}
            Link::Conflict(problem) => note(harness, machine, problem),
            Link::Set(node) => unlinked.push((machine.clone(), node.name.clone())),
        }
        false
    });
    // Patches that hang must not use up the time of the same others in every pass.
    unlinked.shuffle(&mut rand::rng());
    let workload = &workload;
    let patches =
        stream::iter(unlinked).for_each_concurrent(PATCHES_AT_ONCE, |(machine, node)| async move {
            give_provider_id(ctx, harness, workload, &machine, &node).await;
        });
    timeout(TIME_LIMIT, patches).await.map_err(|_| too_slow())
}

fn too_slow() -> Error {
    Error::Unknown(format!("it took over {} s", TIME_LIMIT.as_secs()))
}

async fn give_provider_id(
    ctx: &Context,
    harness: &Machines,
    workload: &Workload,
    machine: &ProxmoxMachine,
    node: &str,
) {
    if ctx.leadership.check().is_err() {
        return;
    }
    let provider_id = machine.spec.provider_id.as_deref().unwrap_or_default();
    match workload.set_provider_id(node, provider_id).await {
        Ok(()) => {
            let message = format!("gave the Node {node} its providerID");
            ctx.events.normal(machine, "NodeLinked", &message);
        }
        Err(error) => {
            let message = format!(
                "the Node {node} has registered, but cannot be given its providerID; capve keeps trying: {error}"
            );
            note(harness, machine, Problem::new(Reason::NodeLate, message));
        }
    }
}

fn running_for(ctx: &Context, machine: &ProxmoxMachine) -> Option<Duration> {
    let since = machine.status.as_ref()?.phase_since.as_ref()?;
    (machine.phase() == MachinePhase::Running).then(|| ctx.clock.since(since.0))
}

fn note(harness: &Machines, machine: &ProxmoxMachine, problem: Problem) {
    let is_news = harness.shared.missing_nodes.of(machine).as_ref() != Some(&problem);
    harness.shared.missing_nodes.0.lock().insert(
        machine.uid().unwrap_or_default(),
        Note {
            problem,
            at: Instant::now(),
        },
    );
    if is_news {
        harness.waker(machine)();
    }
}
