//! The objects around a ProxmoxMachine. Any of them may be missing, above all during a deletion.

use std::sync::Arc;

use capve_api::capi::{self, Cluster, Machine};
use capve_api::names::MACHINE_FINALIZER;
use capve_api::{ProxmoxCluster, ProxmoxMachine, validate};
use capve_engine::Bootstrap;
use capve_plan::image::Offer;
use capve_plan::placement::SpreadGroup;
use capve_plan::{Assigned, Evidence, Problem, Reason, Record, Retry, VmSpec};
use serde_json::Value;

use super::state::{Inbox, MachineMemory, State};
use super::{addresses, status, stored, triggers};
use crate::context::Context;
use crate::controllers::harness::{Halt, Scope};
use crate::k8s::{self, Cache, Caches, Change, Error};

const CLONED_FROM_ANNOTATION: &str = "cluster.x-k8s.io/cloned-from-name";

pub(super) struct MachineScope {
    pub machine: Arc<ProxmoxMachine>,
    pub owner: Option<Arc<Machine>>,
    pub cluster_name: Option<String>,
    pub cluster: Option<Arc<Cluster>>,
    pub proxmox_cluster: Option<Arc<ProxmoxCluster>>,
    image: Option<Result<Vec<Offer>, Problem>>,
}

impl Scope for MachineScope {
    type Object = ProxmoxMachine;
    type State = State;
    type Shared = Inbox;
    const CONTROLLER: &'static str = "proxmoxmachine";
    const FINALIZER: &'static str = MACHINE_FINALIZER;

    fn cache(caches: &Caches) -> &Cache<ProxmoxMachine> {
        &caches.proxmox_machines
    }

    fn of(ctx: &Context, machine: Arc<ProxmoxMachine>) -> Self {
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
            .and_then(|name| caches.proxmox_cluster_of(namespace, name));
        let image = machine
            .spec
            .image_ref
            .as_ref()
            .map(|image| crate::controllers::image::offers(caches, namespace, &image.name));
        Self {
            image,
            owner,
            cluster_name,
            cluster,
            proxmox_cluster,
            machine,
        }
    }

    fn object(&self) -> &Arc<ProxmoxMachine> {
        &self.machine
    }

    fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_deref()
    }

    fn proxmox_cluster(&self) -> Result<&Arc<ProxmoxCluster>, Problem> {
        self.proxmox_cluster.as_ref().ok_or_else(|| {
            let message = "the machine's Cluster has no ProxmoxCluster, which says how to reach Proxmox: create it";
            Problem::new(Reason::WaitingForClusterInfrastructure, message)
        })
    }

    fn changed(ctx: &Context, inbox: &Inbox, change: &Change<ProxmoxMachine>) {
        triggers::changed(ctx, inbox, change);
    }

    async fn report_pause(&self, ctx: &Context) -> Result<Retry, Halt> {
        status::publish_paused(ctx, &self.machine).await?;
        Ok(Retry::OnEvent)
    }

    async fn reconcile(
        &self,
        ctx: &Context,
        inbox: &Inbox,
        memory: &mut MachineMemory,
    ) -> Result<Retry, Halt> {
        memory.state.missing_node = inbox.missing_nodes.of(&self.machine);
        memory.state.is_due_for_audit |= inbox.audits.lock().remove(&self.machine.metadata.uid);
        super::reconcile(ctx, self, memory).await
    }

    fn patch(&self, machine: &ProxmoxMachine, record: &Record) -> Result<(String, Value), Error> {
        stored::patch(machine, self.cluster_name.as_deref(), record)
    }

    fn evidence(&self, record: &Record) -> Evidence {
        let mut evidence = Evidence::of_machine(&self.machine);
        let known_to_core = self
            .owner
            .as_ref()
            .and_then(|owner| owner.spec.provider_id.as_ref());
        evidence.has_run = known_to_core == Some(&record.provider_id());
        evidence
    }

    /// A cluster's machines that belong to no control plane or pool are one group.
    fn group(&self) -> SpreadGroup {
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

    async fn addresses(
        &self,
        ctx: &Context,
        record: &Record,
    ) -> Result<Result<Vec<Assigned>, Problem>, Error> {
        addresses::assigned(ctx, self, record).await
    }

    async fn bootstrap(&self, ctx: &Context) -> Result<Result<Bootstrap, Problem>, Error> {
        let secret = self
            .owner
            .as_ref()
            .and_then(|owner| owner.data_secret_name());
        stored::bootstrap(&ctx.client, k8s::namespace(&*self.machine), secret).await
    }
}

impl MachineScope {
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

    fn label(&self, key: &str) -> Option<&str> {
        let of_owner = self
            .owner
            .as_deref()
            .and_then(|owner| k8s::label(owner, key));
        of_owner.or_else(|| k8s::label(&*self.machine, key))
    }
}
