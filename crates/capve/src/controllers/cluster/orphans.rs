//! Looks for a cluster's orphans on each of its sites.

use capve_api::ProxmoxCluster;
use capve_api::capi::Cluster;
use capve_plan::access::Access;
use capve_plan::{Problem, Reason, orphan};
use futures::future::join_all;
use kube::ResourceExt;

use super::{contact, report};
use crate::context::Context;
use crate::controllers::{address, quotas};
use crate::k8s;

/// What there is to report. `None` if they cannot be looked for now.
pub(super) async fn look_for(
    ctx: &Context,
    cluster: &ProxmoxCluster,
    owner: &Cluster,
) -> Option<Option<Problem>> {
    let (namespace, accesses) = (k8s::namespace(cluster), Access::all(&cluster.spec));
    let scans = accesses.iter().map(|access| {
        let scan = async { ctx.connect(cluster, access).await?.orphans(ctx).await };
        contact::patiently(accesses.len() == 1, scan)
    });
    let scans = join_all(scans).await;
    if scans.iter().all(Result::is_err) {
        return None;
    }
    let (mut kept, mut count, mut messages) = (Vec::new(), 0, Vec::new());
    for (access, scan) in accesses.iter().zip(scans) {
        let Ok(mut found) = scan else { continue };
        if let Some(identity) = access.identity().and_then(|name| ctx.caches.identity(name)) {
            quotas::count_orphans(ctx, &identity, &found);
        }
        let near = address::marked_neighbours(&ctx.caches, cluster, &found).into_iter();
        kept.extend(near.flat_map(|vm| vm.notes.addresses));
        found.retain(|vm| vm.belongs_to(namespace, &owner.name_any()));
        count += found.len();
        messages
            .extend(orphan::report(&found).map(|it| report::at_site(cluster, access, it).message));
    }
    ctx.orphan_addresses.lock().insert(cluster.uid(), kept);
    ctx.metrics
        .orphans(namespace, &cluster.name_any(), Some(count));
    let problem = (count > 0).then(|| Problem::new(Reason::OrphanedVms, messages.join(" ")));
    if let Some(problem) = &problem {
        let before = k8s::find_condition(cluster.conditions(), report::ORPHANED_VMS);
        if before.is_none_or(|before| before.message != problem.message) {
            ctx.events
                .warning(cluster, problem.reason, &problem.message);
        }
    }
    Some(problem)
}
