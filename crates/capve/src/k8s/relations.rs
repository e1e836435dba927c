//! Which cached objects belong to which.

use std::sync::Arc;

use capve_api::capi::{CLUSTER_NAME_LABEL, Cluster, Machine};
use capve_api::ipam::{IPAddress, IPAddressClaim};
use capve_api::names::MACHINE_FINALIZER;
use capve_api::{ProxmoxCluster, ProxmoxMachine};
use kube::{Resource, ResourceExt};

use super::{Caches, Key, Object, namespace};

impl Caches {
    pub(crate) fn machines_of(&self, cluster: &ProxmoxCluster) -> Vec<Arc<ProxmoxMachine>> {
        machines_key(cluster).map_or_else(Vec::new, |key| self.proxmox_machines.lookup(&key))
    }

    pub(crate) fn has_vms(&self, cluster: &ProxmoxCluster) -> bool {
        let has_vm =
            |machine: &Arc<ProxmoxMachine>| super::has_finalizer(&**machine, MACHINE_FINALIZER);
        self.machines_of(cluster).iter().any(has_vm)
            || !self.other_holders_of_vms(cluster).is_empty()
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

    fn other_holders_of_vms(&self, cluster: &ProxmoxCluster) -> Vec<String> {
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
        let owned = Key::owned_by::<ProxmoxCluster>(namespace(cluster), &cluster.name_any());
        for tombstone in self.tombstones.lookup(&owned) {
            let name = tombstone.name_any();
            holders.push(format!("the tombstone ConfigMap {name} (see its events)"));
        }
        for image in self.images.lookup(&owned) {
            holders.push(format!("ProxmoxImage {}", image.name_any()));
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
