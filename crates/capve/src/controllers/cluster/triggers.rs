//! What wakes a ProxmoxCluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use capve_api::capi::Cluster;
use capve_api::{ProxmoxCluster, ProxmoxMachine};
use futures::stream::{self, BoxStream, Stream, StreamExt, select_all};
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};

use super::report::host_of;
use crate::context::Context;
use crate::k8s::{self, Change, Key};

/// A reconcile lists all machines of the cluster, so their changes are taken in batches.
const BATCH_PERIOD: Duration = Duration::from_secs(2);
const BATCH_SIZE: usize = 4096;

pub(super) fn all(ctx: &Context) -> impl Stream<Item = ObjectRef<ProxmoxCluster>> + '_ {
    let caches = &ctx.caches;
    let everyone = || {
        let clusters = stream::iter(caches.proxmox_clusters.all());
        clusters.map(|cluster| ObjectRef::from_obj(&*cluster))
    };
    select_all([
        caches.proxmox_clusters.triggers(Change::itself),
        caches.clusters.triggers(|change| {
            let changed = change
                .versions()
                .filter(|_| change.touches(|cluster| &cluster.spec));
            changed
                .flat_map(|cluster| serving(ctx, k8s::namespace(&**cluster), &cluster.name_any()))
                .collect()
        }),
        caches.claims.triggers(owners),
        caches.tombstones.triggers(owners),
        caches.images.triggers(owners),
        caches.warm_pools.triggers(owners),
        caches.identities.triggers(|change| {
            let changed = change.touches(|it| (&it.spec, it.annotations()));
            let identity = change.versions().find(|_| changed);
            let key = identity.map(|identity| Key::identity(&identity.name_any()));
            key.map_or_else(Vec::new, |key| caches.proxmox_clusters.references(&key))
        }),
        ctx.connections
            .health_changes()
            .flat_map(move |()| everyone())
            .boxed(),
        machine_changes(ctx),
    ])
}

fn machine_changes(ctx: &Context) -> BoxStream<'_, ObjectRef<ProxmoxCluster>> {
    let clusters = ctx.caches.proxmox_machines.triggers(|change| {
        let changed = change.touches(|machine| {
            (
                host_of(machine),
                k8s::cluster_name(machine),
                k8s::depends_on_cluster(machine),
            )
        });
        let machines = change.versions().filter(|_| changed);
        let cluster_of = |machine: &Arc<ProxmoxMachine>| {
            let name = k8s::cluster_name(&**machine)?;
            Some((machine.namespace()?, name.to_owned()))
        };
        machines.filter_map(cluster_of).collect()
    });
    let batches = clusters.ready_chunks(BATCH_SIZE).flat_map(move |batch| {
        let batch: BTreeSet<_> = batch.into_iter().collect();
        let woken: Vec<_> = batch
            .iter()
            .flat_map(|(namespace, name)| serving(ctx, namespace, name))
            .collect();
        let pause = stream::once(ctx.clock.sleep(BATCH_PERIOD)).flat_map(|()| stream::empty());
        stream::iter(woken).chain(pause)
    });
    batches.boxed()
}

/// The ProxmoxClusters that the Cluster `name` owns.
fn serving(ctx: &Context, namespace: &str, name: &str) -> Vec<ObjectRef<ProxmoxCluster>> {
    let key = Key::owned_by::<Cluster>(namespace, name);
    ctx.caches.proxmox_clusters.references(&key)
}

fn owners<K: Resource>(change: &Change<K>) -> Vec<ObjectRef<ProxmoxCluster>> {
    let owner = |object: &Arc<K>| {
        let name = k8s::owner_name::<ProxmoxCluster>(&**object)?;
        Some(k8s::object_ref(k8s::namespace(&**object), name))
    };
    change.versions().filter_map(owner).collect()
}
