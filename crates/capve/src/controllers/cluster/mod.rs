//! The ProxmoxCluster controller.
//!
//! A cluster has nothing of its own in Proxmox. The controller checks that Proxmox answers, notes
//! which Proxmox cluster that is, settles the endpoint, and keeps the object and its credentials
//! until the last VM that needs them is gone.

mod endpoint;
mod report;
mod secret;
mod triggers;

use std::sync::Arc;
use std::time::Duration;

use capve_api::capi::{Cluster, MANAGED_BY_ANNOTATION};
use capve_api::names::{CLUSTER_FINALIZER, PROXMOX_CLUSTER_ANNOTATION};
use capve_api::{ProxmoxCluster, ProxmoxClusterStatus};
use capve_plan::orphan::{self, MarkedVm};
use capve_plan::{Problem, Reason};
use capve_proxmox::ClusterIdentity;
use kube::ResourceExt;
use serde_json::{Value, json};

use self::report::Findings;
pub use self::report::unknown_hosts;
use crate::context::Context;
use crate::controllers::address;
use crate::k8s::{self, Error, Next};

/// Secrets are not watched, and neither is the list of hosts.
const RECHECK: Duration = Duration::from_secs(30);
const RECHECK_IN_TROUBLE: Duration = Duration::from_secs(10);
/// These are worth no event.
const UNREMARKABLE: [Reason; 5] = [
    Reason::Deleting,
    Reason::WaitingForOwner,
    Reason::WaitingForAddress,
    Reason::WaitingForEndpoint,
    Reason::WaitingForClusterInfrastructure,
];
const NAMED_DEPENDANTS: usize = 5;

pub async fn run(ctx: Arc<Context>) {
    let attempt = |cluster: Arc<ProxmoxCluster>, ctx: Arc<Context>| async move {
        let pass = reconcile(&ctx, cluster.clone()).await;
        pass.or_else(|error| ctx.after_failure(&*cluster, error))
    };
    let cache = &ctx.caches.proxmox_clusters;
    ctx.run_controller(
        "proxmoxcluster",
        cache,
        triggers::all(&ctx),
        ctx.options.concurrency,
        attempt,
    )
    .await;
}

async fn reconcile(ctx: &Context, mut cluster: Arc<ProxmoxCluster>) -> Result<Next, Error> {
    let owner = ctx.caches.clusters.owner_of(&*cluster);
    let paused = k8s::is_paused(owner.as_deref(), &*cluster);
    let deleting = k8s::is_deleting(&*cluster);
    let external = k8s::annotation(&*cluster, MANAGED_BY_ANNOTATION).is_some();
    let held = k8s::has_finalizer(&*cluster, CLUSTER_FINALIZER);

    if k8s::is_being_moved(&*cluster) || (deleting && !held) || (external && paused) {
        return Ok(Next::Idle);
    }
    if paused {
        publish(ctx, &cluster, &report::paused(&cluster)).await?;
        return Ok(Next::Idle);
    }
    if deleting {
        return delete(ctx, cluster).await;
    }
    if external {
        // The one thing written to it: its machines cannot be safe without the note.
        if ctx.caches.has_dependants(&cluster)
            && let Err(problem) = contact(ctx, &mut cluster).await?
        {
            // Its status is its manager's, so an event has to tell.
            ctx.events
                .warning(&*cluster, problem.reason, &problem.message);
        }
        return Ok(Next::After(RECHECK_IN_TROUBLE));
    }
    let Some(owner) = owner else {
        let problem = Problem::new(
            Reason::WaitingForOwner,
            "No Cluster owns this object yet: name it in a Cluster's spec.infrastructureRef.",
        );
        publish(ctx, &cluster, &report::verdict(&cluster, Some(&problem))).await?;
        return Ok(Next::Idle);
    };
    provide(ctx, cluster, &owner).await
}

async fn provide(
    ctx: &Context,
    cluster: Arc<ProxmoxCluster>,
    owner: &Cluster,
) -> Result<Next, Error> {
    let cluster = ctx
        .caches
        .proxmox_clusters
        .add_finalizer(&cluster, CLUSTER_FINALIZER)
        .await?;
    let mut cluster = secret::hold(ctx, cluster).await?;
    let hosts = contact(ctx, &mut cluster).await?;
    let spec = match report::invalid_spec(&cluster.spec) {
        Some(problem) => Some(problem),
        None => endpoint::ensure(ctx, &mut cluster, owner).await?,
    };
    let findings = Findings {
        spec,
        hosts,
        overlapping: address::overlapping(&ctx.caches, &cluster),
        outside_ranges: address::outside_ranges(&ctx.caches, &cluster),
        orphans: orphans_of(ctx, &cluster, owner).await,
        was_provisioned: owner.is_infrastructure_provisioned(),
        machines: ctx.caches.machines_of(&cluster),
    };
    publish(ctx, &cluster, &report::status(&cluster, &findings)).await?;
    Ok(Next::After(if findings.hosts.is_ok() {
        RECHECK
    } else {
        RECHECK_IN_TROUBLE
    }))
}

/// `None` if they cannot be looked for now.
async fn orphans_of(
    ctx: &Context,
    cluster: &ProxmoxCluster,
    owner: &Cluster,
) -> Option<Vec<MarkedVm>> {
    let namespace = k8s::namespace(cluster);
    let connection = ctx.connect(cluster).await.ok()?;
    let mut found = connection.orphans(ctx).await.ok()?;
    let near = address::marked_neighbours(&ctx.caches, cluster, &found).into_iter();
    let kept = near.flat_map(|vm| vm.notes.addresses).collect();
    ctx.orphan_addresses.lock().insert(cluster.uid(), kept);
    found.retain(|vm| vm.belongs_to(namespace, &owner.name_any()));
    ctx.metrics
        .orphans(namespace, &cluster.name_any(), Some(found.len()));
    if let Some(problem) = orphan::report(&found) {
        let before = k8s::find_condition(cluster.conditions(), report::ORPHANED_VMS);
        if before.is_none_or(|before| before.message != problem.message) {
            ctx.events
                .warning(cluster, problem.reason, &problem.message);
        }
    }
    Some(found)
}

async fn delete(ctx: &Context, mut cluster: Arc<ProxmoxCluster>) -> Result<Next, Error> {
    let waiting_for = ctx.caches.dependants(&cluster);
    if waiting_for.is_empty() {
        ctx.orphan_addresses.lock().remove(&cluster.uid());
        secret::release(ctx, &cluster).await?;
        ctx.caches
            .proxmox_clusters
            .remove_finalizer(&cluster, CLUSTER_FINALIZER)
            .await?;
        return Ok(Next::Idle);
    }
    // One that CAPMOX left half deleted has no note yet, and its machines need one.
    let trouble = contact(ctx, &mut cluster).await?.err();
    let mut names = waiting_for
        .iter()
        .take(NAMED_DEPENDANTS)
        .cloned()
        .collect::<Vec<_>>()
        .join(", ");
    if waiting_for.len() > NAMED_DEPENDANTS {
        names += &format!(" and {} more", waiting_for.len() - NAMED_DEPENDANTS);
    }
    let mut message = format!(
        "Waiting for the deletion of {names}, as their VMs cannot be destroyed without this object."
    );
    message.extend(trouble.map(|problem| format!(" {}", problem.message)));
    publish(
        ctx,
        &cluster,
        &report::verdict(&cluster, Some(&Problem::new(Reason::Deleting, message))),
    )
    .await?;
    Ok(Next::After(RECHECK_IN_TROUBLE))
}

/// Reaches Proxmox, noting at first contact which cluster it is, and returns its hosts.
async fn contact(
    ctx: &Context,
    cluster: &mut Arc<ProxmoxCluster>,
) -> Result<Result<Vec<String>, Problem>, Error> {
    let mut completed = None;
    if k8s::annotation(&**cluster, PROXMOX_CLUSTER_ANNOTATION).is_some() {
        match hosts(ctx, cluster).await {
            // While no VM rests on the note, a corrected URL may replace it.
            Err(problem)
                if problem.reason == Reason::WrongProxmoxCluster
                    && !ctx.caches.has_vms(cluster) => {}
            Err(problem) => return Ok(Err(problem)),
            found => match with_authority(ctx, cluster).await {
                None => return Ok(found),
                identity => completed = identity,
            },
        }
    }
    let identity = match completed {
        Some(identity) => identity,
        None => match ctx.identify(cluster).await {
            Ok(identity) => identity,
            Err(problem) => return Ok(Err(problem)),
        },
    };
    // An authority that Proxmox did not tell is noted as null, so that it is not asked for again.
    let mut note = json!(identity);
    note["authority"] = json!(identity.authority);
    let note = note.to_string();
    if k8s::annotation(&**cluster, PROXMOX_CLUSTER_ANNOTATION) != Some(&note) {
        let patch = json!({"metadata": {"annotations": {PROXMOX_CLUSTER_ANNOTATION: note}}});
        *cluster = ctx.caches.proxmox_clusters.patch(cluster, patch).await?;
    }
    Ok(hosts(ctx, cluster).await)
}

/// Completes a note that has only names. They stay, as each guest's region comes from them.
async fn with_authority(ctx: &Context, cluster: &ProxmoxCluster) -> Option<ClusterIdentity> {
    let note = k8s::annotation(cluster, PROXMOX_CLUSTER_ANNOTATION)?;
    let note: Value = serde_json::from_str(note).ok()?;
    if note.get("authority").is_some() {
        return None;
    }
    let noted: ClusterIdentity = serde_json::from_value(note).ok()?;
    let connection = ctx.connect(cluster).await.ok()?;
    let found = connection.client.identity().await.ok()?;
    noted.is_same_cluster(&found).then_some(ClusterIdentity {
        authority: found.authority,
        ..noted
    })
}

async fn hosts(ctx: &Context, cluster: &ProxmoxCluster) -> Result<Vec<String>, Problem> {
    let snapshot = ctx.connect(cluster).await?.snapshot().await?;
    let mut hosts: Vec<_> = snapshot.hosts.keys().map(ToString::to_string).collect();
    hosts.sort();
    Ok(hosts)
}

/// Writes the status, with an event for each thing in it that newly calls for attention.
async fn publish(
    ctx: &Context,
    cluster: &Arc<ProxmoxCluster>,
    status: &ProxmoxClusterStatus,
) -> Result<(), Error> {
    ctx.caches
        .proxmox_clusters
        .write_status(cluster, status)
        .await?;
    for type_ in [
        report::READY,
        report::RANGES_OVERLAP,
        report::OUTSIDE_RANGES,
    ] {
        let before =
            k8s::find_condition(cluster.conditions(), type_).map(|condition| &condition.reason);
        let Some(now) = k8s::find_condition(&status.conditions, type_)
            .filter(|now| Some(&now.reason) != before)
        else {
            continue;
        };
        let is_any =
            |reasons: &[Reason]| reasons.iter().any(|reason| reason.as_str() == now.reason);
        if is_any(&[Reason::Ready]) {
            (ctx.events).normal(
                &**cluster,
                Reason::Ready,
                "The cluster is ready for machines.",
            );
        } else if !is_any(&UNREMARKABLE) {
            ctx.events.warning(&**cluster, &now.reason, &now.message);
        }
    }
    Ok(())
}
