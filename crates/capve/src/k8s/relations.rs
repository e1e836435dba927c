//! Which cached objects belong to which.

use std::sync::Arc;

use capve_api::capi::{CLUSTER_NAME_LABEL, Cluster, Machine};
use capve_api::ipam::IPAddressClaim;
use capve_api::names::MACHINE_FINALIZER;
use capve_api::{ProxmoxCluster, ProxmoxMachine};
use kube::{Resource, ResourceExt};

use super::{Caches, Key, Object};

impl Caches {
    pub(crate) fn machines_of(&self, cluster: &ProxmoxCluster) -> Vec<Arc<ProxmoxMachine>> {
        let key = owner_name(cluster).map(|name| Key::cluster(super::namespace(cluster), name));
        key.map(|key| self.proxmox_machines.lookup(&key))
            .unwrap_or_default()
    }

    pub(crate) fn has_vms(&self, cluster: &ProxmoxCluster) -> bool {
        let has_vm =
            |machine: &Arc<ProxmoxMachine>| super::has_finalizer(&**machine, MACHINE_FINALIZER);
        self.machines_of(cluster).iter().any(has_vm)
            || !self.other_holders_of_vms(cluster).is_empty()
    }

    pub(crate) fn has_dependants(&self, cluster: &ProxmoxCluster) -> bool {
        let any_machine = owner_name(cluster).and_then(|name| {
            self.proxmox_machines
                .first(&Key::cluster(super::namespace(cluster), name))
        });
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
        let unreadable = self
            .proxmox_machines
            .malformed()
            .into_iter()
            .filter(|machine| {
                let label = machine
                    .labels
                    .as_ref()
                    .and_then(|labels| labels.get(CLUSTER_NAME_LABEL));
                machine.namespace == cluster.metadata.namespace
                    && label.is_some_and(|label| Some(label.as_str()) == owner_name(cluster))
            });
        let owned = Key::owner(
            super::namespace(cluster),
            &ProxmoxCluster::kind(&()),
            &cluster.name_any(),
        );
        let tombstones = self.tombstones.lookup(&owned).into_iter();
        let images = self.images.lookup(&owned).into_iter();
        unreadable
            .map(|machine| format!("ProxmoxMachine {}", machine.name.unwrap_or_default()))
            .chain(tombstones.map(|tombstone| {
                format!(
                    "the tombstone ConfigMap {} (see its events)",
                    tombstone.name_any()
                )
            }))
            .chain(images.map(|image| format!("ProxmoxImage {}", image.name_any())))
            .collect()
    }

    /// The ProxmoxCluster of the Cluster `name`, which outlives that Cluster.
    pub(crate) fn proxmox_cluster_of(
        &self,
        namespace: &str,
        name: &str,
    ) -> Option<Arc<ProxmoxCluster>> {
        let cache = &self.proxmox_clusters;
        let cluster = self.clusters.get(namespace, name);
        match cluster
            .as_ref()
            .and_then(|cluster| cluster.spec.infrastructure_ref.as_ref())
        {
            Some(reference) if reference.kind == ProxmoxCluster::kind(&()) => {
                cache.get(namespace, &reference.name)
            }
            _ => cache
                .first(&Key::owner(namespace, &Cluster::kind(&()), name))
                .or_else(|| cache.first(&Key::cluster(namespace, name))),
        }
    }

    pub(crate) fn claims_owned_by<O: Object>(&self, owner: &O) -> Vec<Arc<IPAddressClaim>> {
        self.claims.lookup(&Key::owner(
            super::namespace(owner),
            &O::kind(&()),
            &owner.name_any(),
        ))
    }
}

fn owner_name(cluster: &ProxmoxCluster) -> Option<&str> {
    super::owner_name::<Cluster>(cluster).or_else(|| super::cluster_name(cluster))
}

/// Whether the machine has a VM, or may be about to get one.
pub(crate) fn depends_on_cluster(machine: &ProxmoxMachine) -> bool {
    super::has_finalizer(machine, MACHINE_FINALIZER)
        || super::owner_name::<Machine>(machine).is_some()
}
