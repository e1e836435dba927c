//! Who uses which address.
//!
//! An address counts as used wherever it is written down, with or without a VM behind it: to give
//! one out twice is far worse than to wait. Only a separate network is exempt.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use capve_api::ProxmoxCluster;
use capve_api::capi::Cluster;
use capve_api::ranges::parse_address;
use capve_plan::access::Access;
use capve_plan::address::{self, UsesAddresses, on_separate_networks, ranges_overlap};
use capve_plan::orphan::MarkedVm;
use kube::{Resource, ResourceExt};

use crate::k8s::{self, Cache, Caches, Key, Object};

/// The ProxmoxCluster that an object belongs to, if that can be told.
type Home = Option<Arc<ProxmoxCluster>>;

fn home<K: Object>(caches: &Caches, object: &K) -> Home {
    let (clusters, namespace) = (&caches.proxmox_clusters, k8s::namespace(object));
    let (kind, cluster_kind) = (K::kind(&()), Cluster::kind(&()));
    let name = object.meta().name.as_deref();
    if kind == ProxmoxCluster::kind(&()) {
        return clusters.get(namespace, name?);
    }
    let cluster = name
        .filter(|_| kind == cluster_kind)
        .or_else(|| k8s::cluster_name(object));
    (clusters.owner_of(object))
        .or_else(|| clusters.first(&Key::owner(namespace, &cluster_kind, cluster?)))
}

fn is_neighbour(home: &Home, cluster: &ProxmoxCluster) -> bool {
    (home.as_ref()).is_none_or(|home| !on_separate_networks(home, cluster))
}

/// Those of `marked` whose addresses count on the network of `cluster`.
pub(crate) fn marked_neighbours(
    caches: &Caches,
    cluster: &ProxmoxCluster,
    marked: &[MarkedVm],
) -> Vec<MarkedVm> {
    let home = |vm: &MarkedVm| {
        let (owner, name) = (vm.notes.owner.as_ref()?, vm.notes.cluster.as_ref()?);
        (caches.proxmox_clusters).first(&Key::owned_by::<Cluster>(&owner.namespace, name))
    };
    let near = marked.iter().filter(|vm| is_neighbour(&home(vm), cluster));
    near.cloned().collect()
}

/// Whether anything on the network of `cluster` uses `address`.
pub(super) fn is_used(caches: &Caches, cluster: &ProxmoxCluster, address: IpAddr) -> bool {
    fn homes<K: Object>(caches: &Caches, cache: &Cache<K>, key: &Key) -> Vec<Home> {
        let users = cache.lookup(key).into_iter();
        users.map(|user| home(caches, &*user)).collect()
    }
    let key = Key::address(address);
    let near = |homes: Vec<Home>| homes.iter().any(|home| is_neighbour(home, cluster));
    near(homes(caches, &caches.addresses, &key))
        || near(homes(caches, &caches.proxmox_machines, &key))
        || near(homes(caches, &caches.proxmox_clusters, &key))
        || near(homes(caches, &caches.clusters, &key))
        || near(homes(caches, &caches.tombstones, &key))
}

/// Every address in use, by the object that uses it.
type Used = Vec<(Home, Vec<IpAddr>)>;

pub(super) fn all(caches: &Caches) -> Used {
    fn add<K: Object + UsesAddresses>(used: &mut Used, caches: &Caches, cache: &Cache<K>) {
        let users = cache.all().into_iter();
        used.extend(users.map(|user| (home(caches, &*user), user.used_addresses())));
    }
    let mut used = Vec::new();
    add(&mut used, caches, &caches.addresses);
    add(&mut used, caches, &caches.proxmox_machines);
    add(&mut used, caches, &caches.proxmox_clusters);
    add(&mut used, caches, &caches.clusters);
    add(&mut used, caches, &caches.tombstones);
    used
}

pub(super) fn on_network_of(used: &Used, cluster: &ProxmoxCluster) -> Vec<IpAddr> {
    let near = used.iter().filter(|(home, _)| is_neighbour(home, cluster));
    near.flat_map(|(_, addresses)| addresses).copied().collect()
}

/// The clusters of other namespaces that may give out the same addresses on the same network.
/// Tenants of an identity are not told, and not named.
pub(crate) fn overlapping(caches: &Caches, cluster: &ProxmoxCluster) -> Vec<String> {
    let is_tenant = |one: &ProxmoxCluster| {
        (Access::all(&one.spec).iter()).any(|access| access.identity().is_some())
    };
    let others = caches.proxmox_clusters.all().into_iter().filter(|other| {
        other.metadata.namespace != cluster.metadata.namespace
            && !on_separate_networks(cluster, other)
            && ranges_overlap(&cluster.spec, &other.spec)
    });
    let names = others.map(|other| match is_tenant(cluster) || is_tenant(&other) {
        true => "a cluster of another namespace".into(),
        false => format!("{}/{}", k8s::namespace(&*other), other.name_any()),
    });
    BTreeSet::from_iter(names).into_iter().collect()
}

/// The addresses in use that the cluster's ranges gave, and no longer list.
pub(crate) fn outside_ranges(caches: &Caches, cluster: &ProxmoxCluster) -> Vec<IpAddr> {
    let pool = Key::pool(k8s::namespace(cluster), &cluster.name_any());
    let claims = caches.claims.lookup(&pool).into_iter();
    let given = claims
        .flat_map(|claim| caches.addresses_naming(&claim))
        .filter_map(|given| parse_address(&given.spec.address));
    address::outside_ranges(&cluster.spec, given)
}
