//! The IPAM provider for a cluster's own ranges.
//!
//! It serves the IPAddressClaims whose pool is a ProxmoxCluster. A claim owns its IPAddress, which
//! is named after the address. Neither has a finalizer, so nothing here can hold up a deletion.

mod allocator;
mod claims;
mod leftovers;
mod users;

use std::sync::Arc;

use capve_api::capi::Cluster;
use capve_api::ipam::{IPAddress, IPAddressClaim};
use capve_api::{IpFamily, ProxmoxCluster};
use capve_plan::address::{NETWORK_ANNOTATION, Pool, UsesAddresses, serving_cluster};
use futures::stream::{self, Stream, select_all};
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};

use self::allocator::Allocator;
pub use self::claims::{
    FAMILY_ANNOTATION, ZONE_ANNOTATION, bound, claim_on_cluster, claim_on_pool,
};
pub(crate) use self::claims::{MACHINE_ANNOTATION, release_claims};
pub(crate) use self::users::{marked_neighbours, outside_ranges, overlapping};
use crate::context::Context;
use crate::k8s::{self, Caches, Change, Key};
use crate::metrics::FreeAddresses;

pub async fn run(ctx: Arc<Context>) {
    let (caches, concurrency) = (&ctx.caches, ctx.options.concurrency);
    let allocator = Arc::new(Allocator::default());
    let allocate = |claim, ctx| allocator.clone().reconcile(claim, ctx);
    let claims = claim_triggers(caches, &allocator);
    let addresses = address_triggers(caches);
    tokio::join!(
        ctx.run_controller(
            "ipaddressclaim",
            &caches.claims,
            claims,
            concurrency,
            allocate
        ),
        ctx.run_controller(
            "ipaddress",
            &caches.addresses,
            addresses,
            concurrency,
            leftovers::release_address
        ),
    );
}

fn cluster_of(
    ctx: &Context,
    object: &impl Resource,
    pool: Option<&ProxmoxCluster>,
) -> Option<Arc<Cluster>> {
    let clusters = &ctx.caches.clusters;
    let labelled =
        k8s::cluster_name(object).and_then(|name| clusters.get(k8s::namespace(object), name));
    labelled.or_else(|| clusters.owner_of(pool?))
}

fn claim_triggers<'a>(
    caches: &'a Caches,
    allocator: &'a Allocator,
) -> impl Stream<Item = ObjectRef<IPAddressClaim>> + 'a {
    let claims = |key: &Key| caches.claims.references(key);
    let waiting_if = move |freed: bool| {
        if freed {
            claims(&Key::waiting())
        } else {
            Vec::new()
        }
    };
    select_all([
        caches.claims.triggers(move |change| {
            if let (Some(gone), None) = (&change.old, &change.new) {
                allocator.withdraw_promise(gone);
            }
            match &change.new {
                Some(claim) if serving_cluster(&claim.spec.pool_ref).is_some() => change.itself(),
                _ => Vec::new(),
            }
        }),
        caches.addresses.triggers(move |change| {
            let mut woken = waiting_if(frees_an_address(change));
            let ours = change
                .versions()
                .filter(|address| serving_cluster(&address.spec.pool_ref).is_some());
            woken.extend(ours.map(|address| {
                k8s::object_ref(k8s::namespace(&**address), &address.spec.claim_ref.name)
            }));
            woken
        }),
        caches
            .proxmox_machines
            .triggers(move |change| waiting_if(frees_an_address(change))),
        caches.proxmox_clusters.triggers(move |change| {
            let left_network = change.touches(|pool| k8s::annotation(pool, NETWORK_ANNOTATION));
            let mut woken = waiting_if(left_network || frees_an_address(change));
            if let Some(pool) = &change.new
                && change.touches(|pool| (&pool.spec, pool.annotations(), pool.owner_references()))
            {
                let namespace = k8s::namespace(&**pool);
                woken.extend(claims(&Key::pool(namespace, &pool.name_any())));
            }
            woken
        }),
        caches.clusters.triggers(move |change| {
            let mut woken = waiting_if(frees_an_address(change));
            if let Some(cluster) = &change.new
                && change.touches(Cluster::is_paused)
            {
                let namespace = k8s::namespace(&**cluster);
                woken.extend(claims(&Key::cluster(namespace, &cluster.name_any())));
                if let Some(pool) = &cluster.spec.infrastructure_ref {
                    woken.extend(claims(&Key::pool(namespace, &pool.name)));
                }
            }
            woken
        }),
    ])
}

fn address_triggers(caches: &Caches) -> impl Stream<Item = ObjectRef<IPAddress>> + '_ {
    stream::select(
        caches.addresses.triggers(k8s::Change::itself),
        caches
            .claims
            .triggers(|change| match (change.old.as_deref(), &change.new) {
                (Some(gone), None) if !k8s::is_being_moved(gone) => {
                    let key = Key::claim(k8s::namespace(gone), &gone.name_any());
                    caches.addresses.references(&key)
                }
                _ => Vec::new(),
            }),
    )
}

fn frees_an_address<K: UsesAddresses>(change: &Change<K>) -> bool {
    let used =
        |object: &Option<Arc<K>>| object.as_deref().map(K::used_addresses).unwrap_or_default();
    let still_used = used(&change.new);
    used(&change.old)
        .iter()
        .any(|address| !still_used.contains(address))
}

/// How many addresses each range of each cluster has left.
pub(crate) fn free_addresses(ctx: &Context) -> Vec<FreeAddresses> {
    let caches = &ctx.caches;
    let mut ranges = Vec::new();
    let used = users::all(caches);
    for cluster in caches.proxmox_clusters.all() {
        let mut taken = users::on_network_of(&used, &cluster);
        if let Some(of_orphans) = ctx.orphan_addresses.lock().get(&cluster.uid()) {
            taken.extend(of_orphans);
        }
        for zone in cluster.spec.zones() {
            for family in IpFamily::ALL {
                let pool = Pool::of(&cluster.spec, Some(zone.name), family);
                ranges.extend(pool.map(|pool| FreeAddresses {
                    namespace: k8s::namespace(&*cluster).into(),
                    cluster: cluster.name_any(),
                    zone: zone.name.into(),
                    family,
                    count: pool.free(&taken),
                }));
            }
        }
    }
    ranges
}
