//! Which cached objects belong to which.

use std::sync::Arc;

use capve_api::capi::{CLUSTER_NAME_LABEL, Cluster, Machine};
use capve_api::ipam::{IPAddress, IPAddressClaim};
use capve_api::names::MACHINE_FINALIZER;
use capve_api::{ProxmoxCluster, ProxmoxIdentity, ProxmoxImage, ProxmoxMachine};
use capve_plan::image::{ImageRecord, shared};
use capve_plan::maintenance::{self, Cordon};
use capve_plan::site::SiteId;
use capve_plan::warm_pool::PoolRecord;
use capve_plan::{Record, origin};
use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};

use super::{Caches, Key, Object, namespace};

impl Caches {
    pub(crate) fn machines_of(&self, cluster: &ProxmoxCluster) -> Vec<Arc<ProxmoxMachine>> {
        machines_key(cluster).map_or_else(Vec::new, |key| self.proxmox_machines.lookup(&key))
    }

    /// Whether the cluster may have a VM on the site of the access with this key. A record that
    /// cannot be read may name any.
    pub(crate) fn has_vms(&self, cluster: &ProxmoxCluster, site: &Option<String>) -> bool {
        let is_there = |record: Option<Record>| record.is_none_or(|record| record.site == *site);
        let of_machine = |machine: &Arc<ProxmoxMachine>| {
            super::has_finalizer(&**machine, MACHINE_FINALIZER)
                && is_there(origin::own_record(machine))
        };
        let owned = Key::owned_by::<ProxmoxCluster>(namespace(cluster), &cluster.name_any());
        self.machines_of(cluster).iter().any(of_machine)
            || !self.malformed_machines(cluster).is_empty()
            || (self.tombstones.lookup(&owned).iter())
                .any(|one| is_there(Record::of_tombstone(one).ok()))
            || self.images.lookup(&owned).iter().any(|image| {
                let all = ImageRecord::of(image).ok();
                all.is_none_or(|all| all.templates.iter().any(|one| one.record.site == *site))
            })
            || self.warm_pools.lookup(&owned).iter().any(|pool| {
                let all = PoolRecord::of(pool).ok();
                all.is_none_or(|all| all.records().any(|one| one.site == *site))
            })
    }

    pub(crate) fn identity(&self, name: &str) -> Option<Arc<ProxmoxIdentity>> {
        self.identities.get("", name)
    }

    /// The cordoned hosts of a site, which is looked up only if there are any.
    pub(crate) fn cordons(&self, site: impl Fn() -> Option<SiteId>) -> Vec<Cordon> {
        let mut all = self.maintenances.all();
        all.retain(|one| {
            maintenance::noted_site(one)
                .zip(site())
                .is_some_and(|(noted, site)| noted.may_be(&site))
        });
        all.iter().filter_map(|one| Cordon::of(one)).collect()
    }

    /// Whether `namespace` may make new VMs under `identity`.
    pub(crate) fn admits(&self, identity: &ProxmoxIdentity, namespace: &str) -> bool {
        let Some(allowed) = &identity.spec.allowed_namespaces else {
            return false;
        };
        let selector = (allowed.selector.clone()).and_then(|it| Selector::try_from(it).ok());
        let selected = selector.zip(self.namespaces.get("", namespace));
        !super::is_deleting(identity)
            && (allowed.list.iter().any(|listed| listed.trim() == namespace)
                || selected.is_some_and(|(selector, found)| selector.matches(found.labels())))
    }

    pub(crate) fn has_dependants(&self, cluster: &ProxmoxCluster) -> bool {
        let any_machine = machines_key(cluster).and_then(|key| self.proxmox_machines.first(&key));
        any_machine.is_some_and(|machine| depends_on_cluster(&machine))
            || !self.dependants(cluster).is_empty()
    }

    /// The objects that still need the cluster and its credentials, by kind and name.
    pub(crate) fn dependants(&self, cluster: &ProxmoxCluster) -> Vec<String> {
        let machines = self
            .machines_of(cluster)
            .into_iter()
            .filter(|machine| depends_on_cluster(machine));
        let machines = machines.map(|machine| format!("ProxmoxMachine {}", machine.name_any()));
        machines.chain(self.other_holders_of_vms(cluster)).collect()
    }

    fn malformed_machines(&self, cluster: &ProxmoxCluster) -> Vec<String> {
        let mut holders = Vec::new();
        for machine in self.proxmox_machines.malformed() {
            let labels = machine.labels.unwrap_or_default();
            let label = labels.get(CLUSTER_NAME_LABEL).map(String::as_str);
            let is_ours = label.is_some() && label == owner_name(cluster);
            if is_ours && machine.namespace == cluster.metadata.namespace {
                let name = machine.name.unwrap_or_default();
                holders.push(format!("ProxmoxMachine {name}"));
            }
        }
        holders
    }

    fn other_holders_of_vms(&self, cluster: &ProxmoxCluster) -> Vec<String> {
        let mut holders = self.malformed_machines(cluster);
        let owned = Key::owned_by::<ProxmoxCluster>(namespace(cluster), &cluster.name_any());
        for tombstone in self.tombstones.lookup(&owned) {
            let name = tombstone.name_any();
            holders.push(format!("the tombstone ConfigMap {name} (see its events)"));
        }
        for image in self.images.lookup(&owned) {
            holders.push(format!("ProxmoxImage {}", image.name_any()));
        }
        for pool in self.warm_pools.lookup(&owned) {
            holders.push(format!("ProxmoxWarmPool {}", pool.name_any()));
        }
        holders
    }

    /// The ProxmoxCluster of the Cluster `name`, which outlives that Cluster.
    pub(crate) fn proxmox_cluster_of(
        &self,
        namespace: &str,
        name: &str,
    ) -> Option<Arc<ProxmoxCluster>> {
        let cache = &self.proxmox_clusters;
        let cluster = self.clusters.get(namespace, name);
        match cluster.and_then(|cluster| cluster.spec.infrastructure_ref.clone()) {
            Some(reference) if reference.kind == ProxmoxCluster::kind(&()) => {
                cache.get(namespace, &reference.name)
            }
            _ => cache
                .first(&Key::owned_by::<Cluster>(namespace, name))
                .or_else(|| cache.first(&Key::cluster(namespace, name))),
        }
    }

    /// The ProxmoxCluster through which `image` reaches Proxmox: its cluster's, or its stand-in.
    pub(crate) fn cluster_of_image(&self, image: &ProxmoxImage) -> Option<Arc<ProxmoxCluster>> {
        match image.spec.cluster() {
            Some(name) => self.proxmox_cluster_of(namespace(image), name),
            None => shared::stand_in(image).map(Arc::new),
        }
    }

    /// The ProxmoxClusters with this key, or all, and likewise the stand-ins of shared images.
    pub(crate) fn with_credentials(&self, key: Option<&Key>) -> Vec<Arc<ProxmoxCluster>> {
        let (mut clusters, images) = match key {
            Some(key) => (self.proxmox_clusters.lookup(key), self.images.lookup(key)),
            None => (self.proxmox_clusters.all(), self.images.all()),
        };
        clusters.extend(
            images
                .iter()
                .filter_map(|it| shared::stand_in(it))
                .map(Arc::new),
        );
        clusters
    }

    /// Whether `cluster`, or the image that it stands in for, is still there.
    pub(crate) fn is_present(&self, cluster: &ProxmoxCluster) -> bool {
        let owned = || Key::owned_by::<ProxmoxCluster>(namespace(cluster), &cluster.name_any());
        self.proxmox_clusters.holds(cluster)
            || (self.images.first(&owned())).is_some_and(|image| image.uid() == cluster.uid())
    }

    pub(crate) fn addresses_naming(&self, claim: &IPAddressClaim) -> Vec<Arc<IPAddress>> {
        let key = Key::claim(namespace(claim), &claim.name_any());
        self.addresses.lookup(&key)
    }

    pub(crate) fn claims_owned_by<O: Object>(&self, owner: &O) -> Vec<Arc<IPAddressClaim>> {
        let key = Key::owned_by::<O>(namespace(owner), &owner.name_any());
        self.claims.lookup(&key)
    }
}

fn machines_key(cluster: &ProxmoxCluster) -> Option<Key> {
    Some(Key::cluster(namespace(cluster), owner_name(cluster)?))
}

fn owner_name(cluster: &ProxmoxCluster) -> Option<&str> {
    super::owner_name::<Cluster>(cluster).or_else(|| super::cluster_name(cluster))
}

/// Whether the machine has a VM, or may be about to get one.
pub(crate) fn depends_on_cluster(machine: &ProxmoxMachine) -> bool {
    super::has_finalizer(machine, MACHINE_FINALIZER)
        || super::owner_name::<Machine>(machine).is_some()
}
