//! The ProxmoxCluster controller.
//!
//! A cluster has nothing of its own in Proxmox. The controller checks that its sites answer, notes
//! which they are, settles the endpoint, and keeps the object and its credentials
//! until the last VM that needs them is gone.

pub(super) mod contact;
mod endpoint;
mod orphans;
mod report;
mod triggers;

use std::sync::Arc;
use std::time::Duration;

use capve_api::capi::{Cluster, MANAGED_BY_ANNOTATION};
use capve_api::names::CLUSTER_FINALIZER;
use capve_api::{ProxmoxCluster, ProxmoxClusterStatus};
use capve_plan::access::Access;
use capve_plan::{Problem, Reason, availability};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use self::report::Findings;
pub use self::report::unknown_hosts;
use crate::context::Context;
use crate::controllers::{address, secrets};
use crate::credentials::SecretName;
use crate::k8s::{self, Error, Next};

/// A Secret's change wakes nothing. Looking again costs no request.
const RECHECK: Duration = Duration::from_secs(30);
const RECHECK_IN_TROUBLE: Duration = Duration::from_secs(10);
/// These are worth no event.
const UNREMARKABLE: [Reason; 6] = [
    Reason::Available,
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
            && let hosts = contact::all(ctx, &mut cluster).await?
            && let Some(problem) = report::unavailable(&cluster, &hosts)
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
    let mut cluster = hold_secrets(ctx, cluster).await?;
    let hosts = contact::all(ctx, &mut cluster).await?;
    let sites = report::sites(&cluster, &hosts, &Time(jiff::Timestamp::now()));
    let withdrawn = availability::withdrawn(&cluster, &sites, |since| ctx.clock.since(since.0));
    let withdrawn = withdrawn.into_iter().cloned().collect();
    let spec = match report::invalid_spec(&cluster.spec) {
        Some(problem) => Some(problem),
        None => endpoint::ensure(ctx, &mut cluster, owner).await?,
    };
    let findings = Findings {
        spec,
        hosts,
        sites,
        withdrawn,
        overlapping: address::overlapping(&ctx.caches, &cluster),
        outside_ranges: address::outside_ranges(&ctx.caches, &cluster),
        orphans: orphans::look_for(ctx, &cluster, owner).await,
        was_provisioned: owner.is_infrastructure_provisioned(),
        machines: ctx.caches.machines_of(&cluster),
    };
    publish(ctx, &cluster, &report::status(&cluster, &findings)).await?;
    Ok(Next::After(if findings.hosts.iter().all(Result::is_ok) {
        RECHECK
    } else {
        RECHECK_IN_TROUBLE
    }))
}

async fn hold_secrets(
    ctx: &Context,
    cluster: Arc<ProxmoxCluster>,
) -> Result<Arc<ProxmoxCluster>, Error> {
    let (mut usable, mut are_all) = (Vec::new(), true);
    for access in Access::all(&cluster.spec) {
        match ctx
            .keyring
            .credentials(&ctx.caches, &cluster, &access)
            .await
        {
            Ok(_) => usable.extend(SecretName::of_access(&cluster, &access)),
            Err(_) => are_all = false,
        }
    }
    secrets::hold(ctx, cluster, usable, are_all).await
}

async fn delete(ctx: &Context, mut cluster: Arc<ProxmoxCluster>) -> Result<Next, Error> {
    let waiting_for = ctx.caches.dependants(&cluster);
    if waiting_for.is_empty() {
        ctx.orphan_addresses.lock().remove(&cluster.uid());
        secrets::release(ctx, &*cluster, SecretName::all_of(&cluster).collect()).await?;
        ctx.caches
            .proxmox_clusters
            .remove_finalizer(&cluster, CLUSTER_FINALIZER)
            .await?;
        return Ok(Next::Idle);
    }
    // One that CAPMOX left half deleted has no note yet, and its machines need one.
    let hosts = contact::all(ctx, &mut cluster).await?;
    let trouble = report::unavailable(&cluster, &hosts);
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
    let mut status = report::verdict(&cluster, Some(&Problem::new(Reason::Deleting, message)));
    // Its machines are abandoned by this.
    status.sites = report::sites(&cluster, &hosts, &Time(jiff::Timestamp::now()));
    publish(ctx, &cluster, &status).await?;
    Ok(Next::After(RECHECK_IN_TROUBLE))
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
    // With one site, `Ready` tells of it.
    let of_sites = (!status.sites.is_empty()).then_some(report::PROXMOX_AVAILABLE);
    for type_ in of_sites.into_iter().chain([
        report::READY,
        report::RANGES_OVERLAP,
        report::OUTSIDE_RANGES,
    ]) {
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
