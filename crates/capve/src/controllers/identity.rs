//! The ProxmoxIdentity controller.
//!
//! It notes on the identity which namespaces use it before they get its credentials, and keeps the
//! identity and its Secret until their last VM is gone. It also publishes use against limits.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use capve_api::names::{IDENTITY_FINALIZER, USED_BY_ANNOTATION};
use capve_api::{ProxmoxCluster, ProxmoxIdentity, ProxmoxMachine, validate};
use capve_plan::access::Access;
use capve_plan::{Problem, Reason, fence, origin, quota};
use futures::stream::{Stream, StreamExt, select_all};
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use serde_json::json;

use super::{quotas, secrets};
use crate::context::Context;
use crate::credentials::SecretName;
use crate::k8s::{self, Change, Error, Key, Next};

const CONCURRENCY: usize = 8;
/// Use is looked at this often, and not at each change of a machine. It costs no request.
const RECHECK: Duration = Duration::from_secs(5);
/// How long after an identity a move or a restore may still bring its clusters.
const RESTORE_TAKES: Duration = Duration::from_mins(10);
const LISTED_CLUSTERS: usize = 256;

pub async fn run(ctx: Arc<Context>) {
    for machine in ctx.caches.proxmox_machines.all() {
        if let Some(record) = origin::own_record(&machine) {
            quotas::enter(&ctx, &machine, &record);
        }
    }
    let attempt = |identity: Arc<ProxmoxIdentity>, ctx: Arc<Context>| async move {
        let pass = reconcile(&ctx, identity.clone()).await;
        pass.or_else(|error| ctx.after_failure(&*identity, error))
    };
    let cache = &ctx.caches.identities;
    (ctx.run_controller(
        "proxmoxidentity",
        cache,
        triggers(&ctx),
        CONCURRENCY,
        attempt,
    ))
    .await;
}

fn triggers(ctx: &Context) -> impl Stream<Item = ObjectRef<ProxmoxIdentity>> + '_ {
    let named = |cluster: &Arc<ProxmoxCluster>| {
        let accesses = Access::all(&cluster.spec);
        Vec::from_iter(
            accesses
                .iter()
                .filter_map(Access::identity)
                .map(ObjectRef::new),
        )
    };
    select_all([
        ctx.caches.identities.triggers(Change::itself),
        (ctx.caches.proxmox_clusters)
            .triggers(move |change| change.versions().flat_map(named).collect()),
        ctx.caches.images.triggers(|change| {
            let named = change.versions().flat_map(|image| &image.spec.identity_ref);
            named
                .map(|identity| ObjectRef::new(&identity.name))
                .collect()
        }),
    ])
    .boxed()
}

async fn reconcile(ctx: &Context, mut identity: Arc<ProxmoxIdentity>) -> Result<Next, Error> {
    let (cache, name) = (&ctx.caches.identities, identity.name_any());
    let clusters = ctx.caches.with_credentials(Some(&Key::identity(&name)));
    let only = ctx.options.namespace();
    let is_ours =
        only.is_none_or(|only| !clusters.is_empty() || fence::users(&identity).contains(only));
    let is_deleting = k8s::is_deleting(&*identity);
    if !is_ours || (is_deleting && !k8s::has_finalizer(&*identity, IDENTITY_FINALIZER)) {
        return Ok(Next::Idle);
    }
    let users = users(ctx, &identity, &clusters);
    // A manager for one namespace will not look at an identity again that this no longer uses.
    let is_released = users.is_empty() && (is_deleting || only.is_some());
    if users.is_empty() {
        ctx.quotas.lock().set_orphans(&name, []);
    }
    let users = Some(Vec::from_iter(users).join(",")).filter(|users| !users.is_empty());
    let mut finalizers = k8s::finalizers_with(&*identity, IDENTITY_FINALIZER);
    if is_released {
        if k8s::has_finalizer(&*identity, IDENTITY_FINALIZER) {
            secrets::release(ctx, &*identity, Vec::new()).await?;
        }
        finalizers.retain(|finalizer| *finalizer != IDENTITY_FINALIZER);
    }
    if k8s::annotation(&*identity, USED_BY_ANNOTATION) != users.as_deref()
        || finalizers != identity.finalizers()
    {
        let metadata =
            json!({"annotations": {USED_BY_ANNOTATION: users}, "finalizers": finalizers});
        identity = cache
            .patch(&identity, json!({"metadata": metadata}))
            .await?;
    }
    if is_released && is_deleting {
        return Ok(Next::Idle);
    }
    let credentials = ctx.keyring.of_identity(&identity).await;
    if credentials.is_ok() && !is_released {
        let secret = SecretName::new(ctx.keyring.manager_namespace(), &identity.spec.secret_name);
        identity = secrets::hold(ctx, identity, Vec::from_iter(secret), true).await?;
    }
    let faults = Vec::from_iter(
        validate::identity(&identity.spec)
            .iter()
            .map(ToString::to_string),
    );
    let problem = match users {
        Some(users) if is_deleting => Some(Problem::new(
            Reason::Deleting,
            format!(
                "Waiting for the deletion of its machines in {users}, as their VMs cannot be destroyed without it."
            ),
        )),
        _ if !faults.is_empty() => Some(Problem::new(Reason::InvalidSpec, faults.join("; "))),
        _ => credentials.err(),
    };
    publish(ctx, &identity, &clusters, problem).await?;
    Ok(Next::After(RECHECK))
}

/// The namespaces that may have VMs under `identity` from now on.
fn users(
    ctx: &Context,
    identity: &ProxmoxIdentity,
    clusters: &[Arc<ProxmoxCluster>],
) -> BTreeSet<String> {
    let (caches, name) = (&ctx.caches, &identity.metadata.name);
    let naming = clusters.iter().map(|cluster| k8s::namespace(&**cluster));
    let mut users: BTreeSet<_> = naming.filter(|one| caches.admits(identity, one)).collect();
    let age = identity
        .creation_timestamp()
        .map(|at| ctx.clock.since(at.0));
    let is_arriving = age < Some(RESTORE_TAKES) && !k8s::is_deleting(identity);
    let was_made_under_it = |machine: &Arc<ProxmoxMachine>| {
        machine
            .status
            .as_ref()
            .is_some_and(|status| status.identity == *name)
            || origin::own_record(machine).is_some_and(|record| record.identity == *name)
    };
    let has_vms = |namespace: &str| {
        let mut own = clusters
            .iter()
            .filter(|one| k8s::namespace(&***one) == namespace);
        own.any(|cluster| caches.has_dependants(cluster))
            || (caches
                .proxmox_machines
                .lookup(&Key::image_users(namespace))
                .iter())
            .any(was_made_under_it)
    };
    for former in fence::users(identity) {
        let is_unseen = ctx.options.namespace().is_some_and(|only| only != former);
        if !users.contains(former) && (is_unseen || is_arriving || has_vms(former)) {
            users.insert(former);
        }
    }
    users.into_iter().map(String::from).collect()
}

async fn publish(
    ctx: &Context,
    identity: &Arc<ProxmoxIdentity>,
    clusters: &[Arc<ProxmoxCluster>],
    problem: Option<Problem>,
) -> Result<(), Error> {
    let (mut status, generation) = (
        identity.status.clone().unwrap_or_default(),
        identity.metadata.generation,
    );
    let used = ctx.quotas.lock().usage(&identity.name_any());
    let (is_within, figures) =
        quota::summary(used, &identity.spec.limits.clone().unwrap_or_default());
    let reason = if is_within {
        Reason::WithinLimits
    } else {
        Reason::LimitReached
    };
    let conditions = &mut status.conditions;
    let (why, message) = problem
        .as_ref()
        .map_or((Reason::Ready, ""), |it| (it.reason, &it.message));
    k8s::set_condition(
        conditions,
        generation,
        "Ready",
        problem.is_none(),
        why,
        message,
    );
    k8s::set_condition(
        conditions,
        generation,
        "WithinLimits",
        is_within,
        reason,
        &figures,
    );
    status.used = Some(used);
    let path = |one: &Arc<ProxmoxCluster>| format!("{}/{}", k8s::namespace(&**one), one.name_any());
    status.clusters = clusters.iter().take(LISTED_CLUSTERS).map(path).collect();
    ctx.caches
        .identities
        .write_status(identity, &status)
        .await
        .map(drop)
}
