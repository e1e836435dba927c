//! Reaches each of a cluster's sites, and notes at first contact which one it is.

use std::sync::Arc;
use std::time::Duration;

use capve_api::ProxmoxCluster;
use capve_api::names::{PROXMOX_CLUSTER_ANNOTATION, SITES_ANNOTATION};
use capve_plan::access::{self, Access};
use capve_plan::{Problem, Reason};
use capve_proxmox::ClusterIdentity;
use futures::future::join_all;
use serde_json::{Map, Value, json};

use crate::context::Context;
use crate::k8s::{self, Error};

/// How long one of several sites may hold up the others. This is real time, since a busy machine is
/// no faster under a scaled clock.
const PATIENCE: Duration = Duration::from_secs(5);

/// The names of a site's hosts.
pub(super) type Hosts = Result<Vec<String>, Problem>;

/// The hosts of each site, in the order of [`Access::all`].
pub(super) async fn all(
    ctx: &Context,
    cluster: &mut Arc<ProxmoxCluster>,
) -> Result<Vec<Hosts>, Error> {
    let before = cluster.clone();
    ctx.connections.close_unnamed(&before);
    let accesses = Access::all(&before.spec);
    let is_alone = accesses.len() == 1;
    let asked = accesses
        .iter()
        .map(|one| patiently(is_alone, to_note(ctx, &before, one)));
    let found = join_all(asked).await;
    let notes = accesses.iter().zip(&found);
    let notes = notes.filter_map(|(access, found)| Some((access, found.as_ref().ok()?.as_ref()?)));
    let annotations = annotations(&before, notes);
    if !annotations.is_empty() {
        let patch = json!({"metadata": {"annotations": annotations}});
        *cluster = ctx.caches.proxmox_clusters.patch(cluster, patch).await?;
        // The cache may know a later spec, with other sites.
        if cluster.spec != before.spec {
            return Err(Error::Conflict);
        }
    }
    let cluster = &**cluster;
    let listed = accesses
        .iter()
        .zip(found)
        .map(|(access, found)| async move {
            found?;
            patiently(is_alone, hosts(ctx, cluster, access)).await
        });
    Ok(join_all(listed).await)
}

/// The annotations that have to change for the default site to be noted.
pub(in crate::controllers) async fn default_site(
    ctx: &Context,
    cluster: &ProxmoxCluster,
) -> Result<Map<String, Value>, Problem> {
    let access = Access::default_of(&cluster.spec);
    let found = to_note(ctx, cluster, &access).await?;
    Ok(annotations(
        cluster,
        found.iter().map(|site| (&access, site)),
    ))
}

pub(super) async fn patiently<T>(
    is_alone: bool,
    asking: impl Future<Output = Result<T, Problem>>,
) -> Result<T, Problem> {
    if is_alone {
        return asking.await;
    }
    (tokio::time::timeout(PATIENCE, asking).await).unwrap_or_else(|_| {
        let message = format!("no answer in {} s; capve keeps trying", PATIENCE.as_secs());
        Err(Problem::new(Reason::ProxmoxUnreachable, message))
    })
}

/// What to note for `access`, unless its note stands.
async fn to_note(
    ctx: &Context,
    cluster: &ProxmoxCluster,
    access: &Access<'_>,
) -> Result<Option<ClusterIdentity>, Problem> {
    let is_noted = !(access.site(cluster))
        .is_err_and(|it| it.reason == Reason::WaitingForClusterInfrastructure);
    if is_noted {
        match hosts(ctx, cluster, access).await {
            // While no VM rests on the note, a corrected URL may replace it. A damaged list of notes
            // may hold the other sites' too.
            Err(problem)
                if problem.reason == Reason::WrongProxmoxCluster
                    && (access.key.is_none() || access::notes(cluster).is_ok())
                    && !ctx.caches.has_vms(cluster, &access.key) => {}
            Err(problem) => return Err(problem),
            Ok(_) if access.key.is_some() => return Ok(None),
            Ok(_) => return Ok(with_authority(ctx, cluster, access).await),
        }
    }
    ctx.identify(cluster, access).await.map(Some)
}

/// The annotations that have to change for `found` to be noted.
fn annotations<'a>(
    cluster: &ProxmoxCluster,
    found: impl Iterator<Item = (&'a Access<'a>, &'a ClusterIdentity)>,
) -> Map<String, Value> {
    let (mut changes, mut sites) = (Map::new(), access::notes(cluster).unwrap_or_default());
    for (access, identity) in found {
        let (annotation, note) = match &access.key {
            Some(key) => {
                sites.insert(key.clone(), identity.clone());
                (SITES_ANNOTATION, json!(sites))
            }
            // An authority that Proxmox did not tell is noted as null, so that it is not asked for again.
            None => {
                let mut note = json!(identity);
                note["authority"] = json!(identity.authority);
                (PROXMOX_CLUSTER_ANNOTATION, note)
            }
        };
        changes.insert(annotation.into(), note.to_string().into());
    }
    changes.retain(|key, note| k8s::annotation(cluster, key) != note.as_str());
    changes
}

/// Completes a note that has only names. They stay, as each guest's region comes from them.
async fn with_authority(
    ctx: &Context,
    cluster: &ProxmoxCluster,
    default: &Access<'_>,
) -> Option<ClusterIdentity> {
    let note = k8s::annotation(cluster, PROXMOX_CLUSTER_ANNOTATION)?;
    let note: Value = serde_json::from_str(note).ok()?;
    if note.get("authority").is_some() {
        return None;
    }
    let noted: ClusterIdentity = serde_json::from_value(note).ok()?;
    let connection = ctx.connect(cluster, default).await.ok()?;
    let found = connection.client.identity().await.ok()?;
    noted.is_same_cluster(&found).then_some(ClusterIdentity {
        authority: found.authority,
        ..noted
    })
}

async fn hosts(ctx: &Context, cluster: &ProxmoxCluster, access: &Access<'_>) -> Hosts {
    let snapshot = ctx.connect(cluster, access).await?.snapshot().await?;
    Ok(snapshot.hosts.keys().map(ToString::to_string).collect())
}
