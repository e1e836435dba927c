//! A machine as those see it who look at whole hosts: maintenances and the commands.

use std::sync::Arc;

use capve_api::ProxmoxMachine;
use capve_api::capi::Machine;
use capve_engine::Connection;
use capve_plan::placement::SpreadGroup;
use capve_plan::site::SiteId;
use capve_plan::{Problem, Reason, Record, VmSpec, origin};

use super::scope::MachineScope;
use super::{group, status};
use crate::context::Context;
use crate::controllers::harness::Scope;
use crate::k8s;

/// A machine that has a record, on a site that its cluster has reached.
pub(crate) struct Resident {
    pub record: Record,
    pub site: SiteId,
    scope: MachineScope,
    cluster: Arc<capve_api::ProxmoxCluster>,
}

impl Resident {
    pub fn of(ctx: &Context, machine: Arc<ProxmoxMachine>) -> Option<Self> {
        let record = origin::own_record(&machine)?;
        let scope = MachineScope::of(ctx, machine);
        let way = scope.site().ok()?;
        Some(Self {
            site: way.id()?,
            cluster: way.cluster.clone(),
            record,
            scope,
        })
    }

    pub fn machine(&self) -> &Arc<ProxmoxMachine> {
        &self.scope.machine
    }

    pub fn owner(&self) -> Option<&Arc<Machine>> {
        self.scope.owner.as_ref()
    }

    pub fn desired(&self) -> VmSpec<'_> {
        self.scope.desired(&self.cluster)
    }

    pub fn group(&self) -> SpreadGroup {
        self.scope.group()
    }

    /// The others in its group, on any site.
    pub fn fellows(&self, ctx: &Context) -> Vec<Arc<ProxmoxMachine>> {
        group::members(ctx, &self.scope, |other| {
            other.metadata.name != self.machine().metadata.name
        })
    }

    /// How many machines its cluster's control plane should have.
    pub fn control_plane_replicas(&self) -> Option<usize> {
        let replicas = self
            .scope
            .cluster()?
            .status
            .as_ref()?
            .control_plane
            .as_ref()?;
        replicas.desired_replicas?.try_into().ok()
    }

    /// Whether its status keeps up with its VM.
    pub fn is_watched(&self) -> bool {
        let ready = k8s::find_condition(self.machine().conditions(), status::READY);
        !self.is_paused() && ready.is_some_and(|it| it.status == "True")
    }

    /// Where its status has the VM, unless that is lost.
    pub fn host(&self) -> Option<&str> {
        let status = self.machine().status.as_ref()?;
        status.proxmox_node.as_deref().filter(|_| !self.is_lost())
    }

    pub fn is_lost(&self) -> bool {
        (self.machine().status.as_ref())
            .is_some_and(|status| status.vm_status.as_deref() == Some("lost"))
    }

    pub fn is_paused(&self) -> bool {
        k8s::is_paused(self.scope.cluster(), &**self.machine())
    }

    /// What it says of its place, or else of a VM that it cannot reach, for a report.
    pub fn obstacle(&self) -> Option<Problem> {
        let said = |type_| {
            let condition = k8s::find_condition(self.machine().conditions(), type_)
                .filter(|it| it.status != "True")?;
            let reason = Reason::ALL
                .iter()
                .find(|reason| reason.as_str() == condition.reason)?;
            Some(Problem::new(*reason, &condition.message))
        };
        let is_about_moving = |it: &Problem| {
            !matches!(
                it.reason,
                Reason::OutsideAllowedHosts | Reason::AntiAffinityBroken
            )
        };
        let unready = || said(status::READY).filter(|it| it.reason != Reason::VmStopped);
        said(status::PLACED)
            .filter(is_about_moving)
            .or_else(unready)
    }

    pub async fn connect(&self, ctx: &Context) -> Result<Arc<Connection>, Problem> {
        self.scope.site()?.connect(ctx).await
    }
}
