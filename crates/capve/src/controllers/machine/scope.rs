//! The objects around a ProxmoxMachine. Any of them may be missing, above all during a deletion.

use std::sync::Arc;

use capve_api::capi::{self, Cluster, Machine};
use capve_api::{ProxmoxCluster, ProxmoxMachine, validate};
use capve_plan::image::Offer;
use capve_plan::placement::SpreadGroup;
use capve_plan::{Evidence, Inventory, Problem, Reason, Record, VmSpec};
use kube::Resource;

use crate::connection::{self, Connection};
use crate::context::Context;
use crate::controllers::holders;
use crate::driver::Setting;
use crate::k8s::{self, Key};

const CLONED_FROM_ANNOTATION: &str = "cluster.x-k8s.io/cloned-from-name";

pub(super) struct MachineScope {
    pub machine: Arc<ProxmoxMachine>,
    pub owner: Option<Arc<Machine>>,
    pub cluster_name: Option<String>,
    pub cluster: Option<Arc<Cluster>>,
    pub proxmox_cluster: Option<Arc<ProxmoxCluster>>,
    image: Option<Result<Vec<Offer>, Problem>>,
}

/// A Proxmox cluster that answers.
pub(super) struct Link {
    pub proxmox_cluster: Arc<ProxmoxCluster>,
    pub connection: Arc<Connection>,
    pub inventory: Arc<Inventory>,
}

impl MachineScope {
    pub fn of(ctx: &Context, machine: Arc<ProxmoxMachine>) -> Self {
        let (caches, namespace) = (&ctx.caches, k8s::namespace(&*machine));
        let owner = caches.machines.owner_of(&*machine);
        let of_owner = owner.as_ref().map(|owner| owner.spec.cluster_name.as_str());
        let cluster_name = of_owner
            .or_else(|| k8s::cluster_name(&*machine))
            .map(String::from);
        let cluster = cluster_name
            .as_ref()
            .and_then(|name| caches.clusters.get(namespace, name));
        let proxmox_cluster = cluster_name
            .as_ref()
            .and_then(|name| proxmox_cluster_of(ctx, namespace, name));
        let image = machine
            .spec
            .image_ref
            .as_ref()
            .map(|image| crate::controllers::image::offers(ctx, namespace, &image.name));
        Self {
            image,
            owner,
            cluster_name,
            cluster,
            proxmox_cluster,
            machine,
        }
    }

    pub fn name(&self) -> &str {
        super::name(&self.machine)
    }

    pub fn is_abandoned(&self) -> bool {
        k8s::is_abandoned(&*self.machine) || self.owner.as_deref().is_some_and(k8s::is_abandoned)
    }

    pub fn has_joined(&self) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| owner.node_name().is_some())
    }

    /// What the contract, and the manifests' own checks, ask for before a VM is made.
    pub fn may_provision(&self) -> Result<(), Problem> {
        let wait = |reason, message: &str| Err(Problem::new(reason, message));
        let Some(owner) = &self.owner else {
            return wait(
                Reason::WaitingForOwner,
                "no Machine owns this object yet: name it in a Machine's spec.infrastructureRef",
            );
        };
        let faults = validate::machine(&self.machine.spec);
        if !faults.is_empty() {
            return wait(
                Reason::InvalidSpec,
                &faults
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join("; "),
            );
        }
        if !self
            .cluster
            .as_ref()
            .is_some_and(|cluster| cluster.is_infrastructure_provisioned())
        {
            let message = "the Cluster's infrastructure is not provisioned yet: see the ProxmoxCluster's conditions";
            return wait(Reason::WaitingForClusterInfrastructure, message);
        }
        if owner.data_secret_name().is_none() {
            return wait(
                Reason::WaitingForBootstrapData,
                "the Machine has no bootstrap data yet: see its bootstrap config",
            );
        }
        Ok(())
    }

    fn required_cluster(&self) -> Result<&Arc<ProxmoxCluster>, Problem> {
        self.proxmox_cluster.as_ref().ok_or_else(|| {
            let message = "the machine's Cluster has no ProxmoxCluster, which says how to reach Proxmox: create it";
            Problem::new(Reason::WaitingForClusterInfrastructure, message)
        })
    }

    pub async fn connection(&self, ctx: &Context) -> Result<Arc<Connection>, Problem> {
        connection::connect(ctx, self.required_cluster()?).await
    }

    /// `None` until the first poll has ended, which wakes every machine.
    pub async fn link(&self, ctx: &Context) -> Result<Option<Link>, Problem> {
        let proxmox_cluster = self.required_cluster()?.clone();
        let connection = self.connection(ctx).await?;
        let inventory = connection.inventory().transpose()?;
        Ok(inventory.map(|inventory| Link {
            proxmox_cluster,
            connection,
            inventory,
        }))
    }

    pub fn desired<'a>(&'a self, proxmox_cluster: &'a ProxmoxCluster) -> VmSpec<'a> {
        let desired = VmSpec::new(self.name(), &self.machine.spec, &proxmox_cluster.spec);
        let owner = self.owner.as_ref().map(|owner| &owner.spec);
        let endpoint = self
            .cluster
            .as_ref()
            .and_then(|cluster| cluster.spec.control_plane_endpoint.as_ref());
        VmSpec {
            failure_domain: owner
                .and_then(|owner| owner.failure_domain.as_deref())
                .filter(|name| !name.is_empty()),
            kubernetes_version: owner.and_then(|owner| owner.version.as_deref()),
            endpoint: endpoint
                .filter(|endpoint| endpoint.is_valid())
                .or(desired.endpoint),
            image: self.image.as_ref(),
            cluster_name: self.cluster_name.as_deref(),
            role: Some(match self.label(capi::CONTROL_PLANE_LABEL) {
                Some(_) => "control-plane",
                None => "worker",
            }),
            ..desired
        }
    }

    /// What Kubernetes knows for and against `record` being this machine's.
    pub fn evidence(&self, ctx: &Context, record: &Record) -> Evidence {
        let mut evidence = Evidence::of_machine(&self.machine);
        evidence.rival = holders::rival(ctx, record, &self.machine.metadata);
        let known_to_core = self
            .owner
            .as_ref()
            .and_then(|owner| owner.spec.provider_id.as_ref());
        evidence.has_run = known_to_core == Some(&record.provider_id());
        evidence
    }

    fn label(&self, key: &str) -> Option<&str> {
        let of_owner = self
            .owner
            .as_deref()
            .and_then(|owner| k8s::label(owner, key));
        of_owner.or_else(|| k8s::label(&*self.machine, key))
    }

    pub fn setting<'a>(
        &'a self,
        ctx: &'a Context,
        link: &'a Link,
        evidence: &'a Evidence,
    ) -> Setting<'a> {
        Setting {
            connection: &link.connection,
            fleet: &ctx.connections.fleet,
            metrics: &ctx.metrics,
            subject: VmSpec {
                evidence: Some(evidence),
                ..self.desired(&link.proxmox_cluster)
            },
            kin: self.group(),
        }
    }

    /// A cluster's machines that belong to no control plane or pool are one group.
    pub fn group(&self) -> SpreadGroup {
        let label = |key| self.label(key);
        let pool = [
            capi::DEPLOYMENT_NAME_LABEL,
            capi::SET_NAME_LABEL,
            capi::POOL_NAME_LABEL,
        ]
        .into_iter()
        .find_map(label);
        let group = (
            k8s::namespace(&*self.machine),
            &self.cluster_name,
            label(capi::CONTROL_PLANE_LABEL).is_some(),
            pool,
        );
        let version = self
            .owner
            .as_ref()
            .and_then(|owner| owner.spec.version.as_deref());
        SpreadGroup::new(
            group,
            (
                label(capi::SET_NAME_LABEL),
                k8s::annotation(&*self.machine, CLONED_FROM_ANNOTATION),
                version,
            ),
        )
    }
}

/// The ProxmoxCluster of the Cluster `name`, which outlives that Cluster.
pub(crate) fn proxmox_cluster_of(
    ctx: &Context,
    namespace: &str,
    name: &str,
) -> Option<Arc<ProxmoxCluster>> {
    let cache = &ctx.caches.proxmox_clusters;
    let cluster = ctx.caches.clusters.get(namespace, name);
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
