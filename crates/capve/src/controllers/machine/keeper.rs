//! Keeps a machine's record on its ProxmoxMachine.

use std::sync::Arc;

use capve_api::names::{MACHINE_FINALIZER, RECORD_ANNOTATION};
use capve_api::{ProxmoxMachine, capi::CLUSTER_NAME_LABEL};
use capve_plan::orphan::MarkedVm;
use capve_plan::{Assigned, Problem, Reason, Record};
use capve_seed::{Format, MAX_BOOTSTRAP_BYTES};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{MachineScope, addresses};
use crate::context::Context;
use crate::driver::{Bootstrap, Keeper};
use crate::k8s::{self, Error};

pub(super) struct MachineKeeper<'a> {
    ctx: &'a Context,
    scope: &'a MachineScope,
    /// The newest version that this pass has written or read.
    pub machine: Arc<ProxmoxMachine>,
}

impl<'a> MachineKeeper<'a> {
    pub fn new(ctx: &'a Context, scope: &'a MachineScope) -> Self {
        Self {
            ctx,
            scope,
            machine: scope.machine.clone(),
        }
    }

    /// Puts back what a `kubectl replace` or a GitOps tool took off the object.
    pub async fn mend(&mut self, record: &Record) -> Result<(), Error> {
        let spec = &self.machine.spec;
        let whole = spec.provider_id.is_some()
            && (record.vmid_from_user || spec.vmid() == record.vmid.map(u32::from))
            && k8s::has_finalizer(&*self.machine, MACHINE_FINALIZER);
        if whole {
            Ok(())
        } else {
            self.save(record).await
        }
    }
}

impl Keeper for MachineKeeper<'_> {
    /// Identity, record and finalizer go in one write, so none is ever there without the others.
    async fn save(&mut self, record: &Record) -> Result<(), Error> {
        let machine = &*self.machine;
        let mut patch = json!({"metadata": {"annotations": {RECORD_ANNOTATION: serde_json::to_string(record)?}}});
        let mut add = |more| json_patch::merge(&mut patch, &more);
        if !k8s::has_finalizer(machine, MACHINE_FINALIZER) {
            let finalizers: Vec<_> = machine
                .finalizers()
                .iter()
                .map(String::as_str)
                .chain([MACHINE_FINALIZER])
                .collect();
            add(json!({"metadata": {"finalizers": finalizers}}));
        }
        // Deletion finds the cluster by this label once the Machine is gone.
        if let (None, Some(cluster)) = (k8s::cluster_name(machine), &self.scope.cluster_name) {
            add(json!({"metadata": {"labels": {CLUSTER_NAME_LABEL: cluster}}}));
        }
        if machine.spec.provider_id.is_none() {
            add(json!({"spec": {"providerID": record.provider_id()}}));
        }
        if !record.vmid_from_user {
            // A merge would take a null for a removal from the patch itself.
            patch["spec"]["virtualMachineID"] = json!(record.vmid);
        }
        // `patch` may return a later version from the cache, on which the next write must not rest.
        let written = self
            .ctx
            .caches
            .proxmox_machines
            .patch(machine, patch)
            .await?;
        if capve_plan::origin::own_record(&written).as_ref() != Some(record) {
            return Err(Error::Conflict);
        }
        self.machine = written;
        Ok(())
    }

    async fn confirm(&mut self) -> Result<(), Error> {
        let live = self
            .ctx
            .caches
            .proxmox_machines
            .fetch(k8s::namespace(&*self.machine), self.scope.name())
            .await?;
        match live {
            Some(live) if live.resource_version() == self.machine.resource_version() => Ok(()),
            Some(_) => Err(Error::Conflict),
            None => Err(Error::NotFound),
        }
    }

    async fn addresses(
        &mut self,
        record: &Record,
    ) -> Result<Result<Vec<Assigned>, Problem>, Error> {
        addresses::assigned(self.ctx, self.scope, record).await
    }

    async fn bootstrap(&self) -> Result<Result<Bootstrap, Problem>, Error> {
        let Some(name) = self
            .scope
            .owner
            .as_ref()
            .and_then(|owner| owner.data_secret_name())
        else {
            return Ok(Err(Problem::new(
                Reason::WaitingForBootstrapData,
                "the Machine has no bootstrap data",
            )));
        };
        let Some(name) = crate::credentials::SecretName::new(k8s::namespace(&*self.machine), name)
        else {
            return Ok(Err(Problem::new(
                Reason::InvalidBootstrapData,
                "the Machine's spec.bootstrap.dataSecretName is not a name",
            )));
        };
        let secrets: Api<Secret> = Api::namespaced(self.ctx.client.clone(), &name.namespace);
        Ok(read_bootstrap(
            &name.name,
            k8s::call(secrets.get_opt(&name.name)).await?,
        ))
    }

    async fn namesakes(&self, record: &Record) -> Result<Vec<MarkedVm>, Problem> {
        let connection = self.scope.connection(self.ctx).await?;
        crate::controllers::orphans::namesakes(self.ctx, &connection, record).await
    }

    fn may_act(&self) -> Result<(), Error> {
        Ok(self.ctx.leadership.check()?)
    }

    fn warn(&self, problem: &Problem) {
        self.ctx
            .events
            .warning(&*self.machine, problem.reason, &problem.message);
    }
}

fn read_bootstrap(name: &str, secret: Option<Secret>) -> Result<Bootstrap, Problem> {
    let missing = || {
        Problem::new(
            Reason::WaitingForBootstrapData,
            format!("the bootstrap Secret {name} does not exist"),
        )
    };
    let mut keys = secret.ok_or_else(missing)?.data.unwrap_or_default();
    let data = keys.remove("value").unwrap_or_default().0;
    if data.is_empty() || data.len() > MAX_BOOTSTRAP_BYTES {
        let message = format!(
            "the key `value` of the bootstrap Secret {name} has {} bytes: give it 1 to {MAX_BOOTSTRAP_BYTES}",
            data.len()
        );
        return Err(Problem::new(Reason::InvalidBootstrapData, message));
    }
    let format = keys
        .get("format")
        .and_then(|format| str::from_utf8(&format.0).ok());
    Ok(Bootstrap {
        format: Format::detect(&data, format),
        data,
    })
}
