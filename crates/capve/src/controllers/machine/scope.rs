//! The objects around a ProxmoxMachine. Any of them may be missing, above all during a deletion.

use std::borrow::Cow;
use std::sync::Arc;

use capve_api::capi::{self, Cluster, Machine};
use capve_api::names::{MACHINE_FINALIZER, MOVE_TO_ANNOTATION};
use capve_api::{ProxmoxCluster, ProxmoxClusterSpec, ProxmoxMachine, ProxmoxMachineSpec, validate};
use capve_engine::Bootstrap;
use capve_plan::access::Access;
use capve_plan::image::ChosenImage;
use capve_plan::maintenance::Cordon;
use capve_plan::placement::SpreadGroup;
use capve_plan::{
    ActionKind, Assigned, Evidence, Problem, Reason, Record, Retry, VmSpec, effective, origin,
};
use serde_json::Value;

use super::state::{Inbox, MachineMemory, State};
use super::{addresses, group, status, stored, triggers};
use crate::context::Context;
use crate::controllers::harness::{Halt, Scope, SiteAccess};
use crate::k8s::{self, Cache, Caches, Change, Error, Key};

const CLONED_FROM_ANNOTATION: &str = "cluster.x-k8s.io/cloned-from-name";

pub(super) struct MachineScope {
    pub machine: Arc<ProxmoxMachine>,
    pub owner: Option<Arc<Machine>>,
    pub cluster_name: Option<String>,
    pub cluster: Option<Arc<Cluster>>,
    pub proxmox_cluster: Option<Arc<ProxmoxCluster>>,
    site: Result<SiteAccess, Problem>,
    /// The specs as they hold on that site, where they differ from the objects' own.
    spec: Option<Box<ProxmoxMachineSpec>>,
    cluster_spec: Option<Box<ProxmoxClusterSpec>>,
    image: Option<Box<ChosenImage>>,
    cordons: Vec<Cordon>,
    pub group_name: String,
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
        let (record, domain) = (origin::own_record(&machine), failure_domain(&owner));
        let site = match &proxmox_cluster {
            Some(cluster) => SiteAccess::of(ctx, cluster, record.as_ref(), domain),
            None => Err(Problem::new(
                Reason::WaitingForClusterInfrastructure,
                "the machine's Cluster has no ProxmoxCluster, which says how to reach Proxmox: create it",
            )),
        };
        let (spec, cluster_spec) = site.as_ref().map_or((None, None), |site| {
            let (cluster, access) = (&site.cluster.spec, site.access());
            let overrides = effective::overrides(cluster, &access, domain);
            let has_run = record.is_some_and(|record| record.ran);
            (
                changed(effective::machine(
                    &machine.spec,
                    cluster,
                    overrides,
                    site.identity.as_deref(),
                    has_run,
                )),
                changed(effective::cluster(cluster, &access, overrides)),
            )
        });
        let image = site.as_ref().ok().and_then(|site| {
            let spec = spec.as_deref().unwrap_or(&machine.spec);
            let version = owner.as_ref().and_then(|it| it.spec.version.as_deref());
            crate::controllers::image::chosen(caches, site, spec, version)
        });
        Self {
            cordons: caches.cordons(|| site.as_ref().ok()?.id()),
            group_name: group::name(&machine, owner.as_deref()),
            image: image.map(Box::new),
            site,
            spec,
            cluster_spec,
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

    fn site(&self) -> Result<&SiteAccess, Problem> {
        self.site.as_ref().map_err(Clone::clone)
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

    fn group(&self) -> SpreadGroup {
        let label = |key| self.label(key);
        let group = (k8s::namespace(&*self.machine), &self.group_name);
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

    fn succeeded(&self, ctx: &Context, kind: ActionKind) {
        let namespace = k8s::namespace(&*self.machine);
        let has_pools = || {
            ctx.caches
                .warm_pools
                .first(&Key::warm_pools(namespace))
                .is_some()
        };
        if kind == ActionKind::TakeSpare || (kind == ActionKind::Clone && has_pools()) {
            let cluster = self.cluster_name.as_deref().unwrap_or_default();
            ctx.metrics
                .spare_wanted(namespace, cluster, kind == ActionKind::TakeSpare);
        }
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

    pub fn has_several_sites(&self) -> bool {
        (self.proxmox_cluster.as_ref()).is_some_and(|cluster| Access::all(&cluster.spec).len() > 1)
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
        if let (Ok(site), Some(name)) = (&self.site, failure_domain(&self.owner))
            && Access::for_new(&site.cluster.spec, Some(name))?.key != site.access().key
        {
            let message = format!(
                "the failure domain {name} now leads to another site than the one that this machine was begun \
                 on: put its credentials back, or delete the Machine"
            );
            return wait(Reason::SiteRemoved, &message);
        }
        Ok(())
    }

    pub fn desired<'a>(&'a self, proxmox_cluster: &'a ProxmoxCluster) -> VmSpec<'a> {
        let spec = self.spec.as_deref().unwrap_or(&self.machine.spec);
        let cluster = self
            .cluster_spec
            .as_deref()
            .unwrap_or(&proxmox_cluster.spec);
        let desired = VmSpec::new(self.name(), spec, cluster).with_image(self.image.as_deref());
        let owner = self.owner.as_ref().map(|owner| &owner.spec);
        let endpoint = self
            .cluster
            .as_ref()
            .and_then(|cluster| cluster.spec.control_plane_endpoint.as_ref());
        VmSpec {
            failure_domain: failure_domain(&self.owner),
            identity: self
                .site
                .as_ref()
                .ok()
                .and_then(|site| site.identity.as_deref()),
            kubernetes_version: owner.and_then(|owner| owner.version.as_deref()),
            endpoint: endpoint
                .filter(|endpoint| endpoint.is_valid())
                .or(desired.endpoint),
            cordons: &self.cordons,
            move_to: k8s::annotation(&*self.machine, MOVE_TO_ANNOTATION).map(str::trim),
            group_name: Some(&self.group_name),
            cluster_name: self.cluster_name.as_deref(),
            role: Some(match self.is_control_plane() {
                true => "control-plane",
                false => "worker",
            }),
            ..desired
        }
    }

    pub fn is_control_plane(&self) -> bool {
        self.label(capi::CONTROL_PLANE_LABEL).is_some()
    }

    fn label(&self, key: &str) -> Option<&str> {
        group::label(&self.machine, self.owner.as_deref(), key)
    }
}

fn failure_domain(owner: &Option<Arc<Machine>>) -> Option<&str> {
    let name = owner.as_ref()?.spec.failure_domain.as_deref();
    name.filter(|name| !name.is_empty())
}

fn changed<T: Clone>(spec: Cow<T>) -> Option<Box<T>> {
    match spec {
        Cow::Borrowed(_) => None,
        Cow::Owned(spec) => Some(Box::new(spec)),
    }
}
