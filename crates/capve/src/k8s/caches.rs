//! The kinds that the manager watches, and how each is indexed.
//!
//! The watch filter does not apply here: placement and the allocator must see every machine and
//! address. Secrets are never cached.

use capve_api::capi::{Cluster, Machine, MachineDeployment};
use capve_api::ipam::{IPAddress, IPAddressClaim};
use capve_api::names::RECORD_ANNOTATION;
use capve_api::{
    ProxmoxCluster, ProxmoxHostMaintenance, ProxmoxIdentity, ProxmoxImage, ProxmoxMachine,
    ProxmoxMachineTemplate, ProxmoxWarmPool,
};
use capve_plan::Record;
use capve_plan::access::Access;
use capve_plan::address::{UsesAddresses, serving_cluster};
use capve_plan::image::{ImageRecord, shared};
use capve_plan::warm_pool::PoolRecord;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Client, ResourceExt};
use tokio::sync::watch;

use super::cache::Listing;
use super::{Cache, Events, Key, Leadership, annotation, namespace};

/// Marks the ConfigMaps that stand for abandoned machines.
pub const TOMBSTONE_LABEL: &str = "capve.cluster.x-k8s.io/tombstone";

pub struct Caches {
    pub clusters: Cache<Cluster>,
    pub machines: Cache<Machine>,
    pub proxmox_clusters: Cache<ProxmoxCluster>,
    pub proxmox_machines: Cache<ProxmoxMachine>,
    pub machine_templates: Cache<ProxmoxMachineTemplate>,
    pub images: Cache<ProxmoxImage>,
    pub claims: Cache<IPAddressClaim>,
    pub addresses: Cache<IPAddress>,
    pub tombstones: Cache<ConfigMap>,
    pub(crate) identities: Cache<ProxmoxIdentity>,
    pub(crate) maintenances: Cache<ProxmoxHostMaintenance>,
    pub(crate) namespaces: Cache<Namespace>,
    pub(crate) deployments: Cache<MachineDeployment>,
    pub(crate) warm_pools: Cache<ProxmoxWarmPool>,
}

impl Caches {
    pub(crate) fn new(client: &Client, leadership: &Leadership) -> Self {
        Self {
            clusters: Cache::new(client, leadership, used_addresses),
            machines: Cache::new(client, leadership, |_| Vec::new()),
            proxmox_clusters: Cache::new(client, leadership, cluster_keys),
            proxmox_machines: Cache::new(client, leadership, machine_keys),
            machine_templates: Cache::new(client, leadership, |_| Vec::new()),
            images: Cache::new(client, leadership, image_keys),
            claims: Cache::new(client, leadership, claim_keys),
            addresses: Cache::new(client, leadership, address_keys),
            tombstones: Cache::new(client, leadership, tombstone_keys),
            identities: Cache::new(client, leadership, |identity| {
                vec![Key::secret(&identity.spec.secret_name)]
            }),
            maintenances: Cache::new(client, leadership, |_| Vec::new()),
            namespaces: Cache::new(client, leadership, |_| Vec::new()),
            deployments: Cache::new(client, leadership, |_| Vec::new()),
            warm_pools: Cache::new(client, leadership, warm_pool_keys),
        }
    }

    /// Keeps every cache current for as long as it is polled.
    pub(crate) async fn watch(&self, namespace: Option<&str>, events: &Events) {
        tokio::join!(
            self.clusters.watch(namespace, None, events),
            self.machines.watch(namespace, None, events),
            self.proxmox_clusters.watch(namespace, None, events),
            self.proxmox_machines.watch(namespace, None, events),
            self.machine_templates.watch(namespace, None, events),
            self.images.watch(namespace, None, events),
            self.claims.watch(namespace, None, events),
            self.addresses.watch(namespace, None, events),
            self.tombstones
                .watch(namespace, Some(TOMBSTONE_LABEL), events),
            self.identities.watch(namespace, None, events),
            self.maintenances.watch(namespace, None, events),
            self.namespaces.watch(namespace, None, events),
            self.deployments.watch(namespace, None, events),
            self.warm_pools.watch(namespace, None, events),
        );
    }

    /// Waits until every kind has been listed once.
    pub(crate) async fn synced(&self) {
        for listing in self.listings() {
            // Cannot fail: the cache holds the sender.
            let _ = listing.subscribe().wait_for(|state| state.synced).await;
        }
    }

    /// What keeps the controllers from starting until a person steps in.
    pub(crate) fn obstacles(&self) -> Vec<String> {
        let all = self.listings().map(|state| state.borrow().obstacle.clone());
        all.into_iter().flatten().collect()
    }

    fn listings(&self) -> [&watch::Sender<Listing>; 14] {
        [
            &self.clusters.listing,
            &self.machines.listing,
            &self.proxmox_clusters.listing,
            &self.proxmox_machines.listing,
            &self.machine_templates.listing,
            &self.images.listing,
            &self.claims.listing,
            &self.addresses.listing,
            &self.tombstones.listing,
            &self.identities.listing,
            &self.maintenances.listing,
            &self.namespaces.listing,
            &self.deployments.listing,
            &self.warm_pools.listing,
        ]
    }
}

fn used_addresses(object: &impl UsesAddresses) -> Vec<Key> {
    Vec::from_iter(object.used_addresses().into_iter().map(Key::address))
}

fn cluster_keys(cluster: &ProxmoxCluster) -> Vec<Key> {
    let mut keys = used_addresses(cluster);
    let accesses = Access::all(&cluster.spec);
    keys.extend(
        accesses
            .iter()
            .filter_map(Access::identity)
            .map(Key::identity),
    );
    keys
}

fn machine_keys(machine: &ProxmoxMachine) -> Vec<Key> {
    let mut keys = used_addresses(machine);
    keys.extend(machine.spec.provider_id.as_deref().map(Key::provider_id));
    keys.extend(machine.spec.vmid().map(Key::vmid));
    keys.push(Key::image_users(namespace(machine)));
    keys
}

fn tombstone_keys(tombstone: &ConfigMap) -> Vec<Key> {
    let mut keys = used_addresses(tombstone);
    keys.extend(Record::of_tombstone(tombstone).map(|record| Key::uuid(record.uuid)));
    keys
}

fn image_keys(image: &ProxmoxImage) -> Vec<Key> {
    let record =
        annotation(image, RECORD_ANNOTATION).and_then(|text| ImageRecord::parse(text).ok());
    let templates = record.into_iter().flat_map(|record| record.templates);
    let mut keys = Vec::from_iter(templates.map(|template| Key::uuid(template.record.uuid)));
    keys.push(Key::images(namespace(image)));
    if let Some(cluster) = shared::stand_in(image) {
        keys.push(Key::owned_by::<ProxmoxCluster>(
            namespace(image),
            &cluster.name_any(),
        ));
        keys.extend(cluster_keys(&cluster));
    }
    keys
}

fn warm_pool_keys(pool: &ProxmoxWarmPool) -> Vec<Key> {
    let spares = PoolRecord::of(pool)
        .into_iter()
        .flat_map(|record| record.spares);
    let uuids = spares.map(|spare| Key::uuid(spare.record.uuid));
    uuids.chain([Key::warm_pools(namespace(pool))]).collect()
}

fn claim_keys(claim: &IPAddressClaim) -> Vec<Key> {
    let Some(cluster) = serving_cluster(&claim.spec.pool_ref) else {
        return Vec::new();
    };
    let waiting = (claim.status.as_ref()).is_some_and(|status| status.address_ref.is_none());
    let mut keys = vec![Key::pool(namespace(claim), cluster)];
    keys.extend(waiting.then(Key::waiting));
    keys
}

fn address_keys(address: &IPAddress) -> Vec<Key> {
    let mut keys = used_addresses(address);
    keys.push(Key::claim(namespace(address), &address.spec.claim_ref.name));
    keys
}
