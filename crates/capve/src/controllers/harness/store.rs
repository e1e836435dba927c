//! Joins an object to the driver: it stores the records, and answers for Kubernetes.

use std::sync::Arc;
use std::time::Duration;

use capve_api::VmSize;
use capve_engine::{Bootstrap, Driver, Memory, RecordStore, Setting};
use capve_plan::orphan::MarkedVm;
use capve_plan::{ActionKind, Assigned, OwnerKind, Problem, Record, VmSpec};
use kube::{Resource, ResourceExt};
use serde_json::Value;

use super::{Link, Scope};
use crate::context::Context;
use crate::controllers::{holders, quotas};
use crate::k8s::{self, Error};

impl Link {
    /// `None` until the first poll has ended.
    pub(in crate::controllers) async fn of(
        ctx: &Context,
        scope: &impl Scope,
    ) -> Result<Option<Self>, Problem> {
        scope.site()?.link(ctx).await
    }
}

pub(in crate::controllers) struct Store<'a, S: Scope> {
    ctx: &'a Context,
    scope: &'a S,
    /// The newest version that this pass has written or read.
    pub object: Arc<S::Object>,
}

impl<'a, S: Scope> Store<'a, S> {
    pub fn new(ctx: &'a Context, scope: &'a S) -> Self {
        Self {
            ctx,
            scope,
            object: scope.object().clone(),
        }
    }

    pub fn driver<'d>(
        &'d mut self,
        link: &'d Link,
        desired: VmSpec<'d>,
        memory: &'d mut Memory,
        record: Record,
    ) -> Driver<'d, Self> {
        let mut evidence = self.scope.evidence(&record);
        evidence.rival = holders::rival(self.ctx, &record, self.object.meta());
        let (connection, group) = (&*link.connection, self.scope.group());
        let setting = Setting {
            connection,
            site: connection.site(),
            desired: VmSpec {
                reserved_vmids: &self.ctx.options.reserved_vmids,
                ..desired
            },
            group,
        };
        Driver::new(
            setting,
            link.inventory.clone(),
            self,
            memory,
            record,
            evidence,
        )
    }

    /// Writes the stored `text` with `patch`, unless the object has changed since it was read.
    pub async fn write(&mut self, (text, patch): (String, Value)) -> Result<(), Error> {
        let writes_spec = patch.get("spec").is_some();
        let written = S::cache(&self.ctx.caches)
            .patch(&self.object, patch)
            .await?;
        // The cache may know a later version, on which the rest of this pass must not rest.
        let is_same_spec =
            writes_spec || written.meta().generation == self.object.meta().generation;
        if !is_same_spec || S::stored_text(&written) != Some(&text) {
            return Err(Error::Conflict);
        }
        self.object = written;
        Ok(())
    }

    /// Lets the object go.
    pub async fn remove_finalizer(&self) -> Result<(), Error> {
        (S::cache(&self.ctx.caches).remove_finalizer(&self.object, S::FINALIZER)).await
    }
}

impl<S: Scope> RecordStore for Store<'_, S> {
    type Error = Error;

    async fn save(&mut self, record: &Record) -> Result<(), Error> {
        self.write(self.scope.patch(&self.object, record)?).await
    }

    async fn confirm(&mut self) -> Result<(), Error> {
        let (cache, name) = (S::cache(&self.ctx.caches), self.object.name_any());
        match cache.fetch(k8s::namespace(&*self.object), &name).await? {
            Some(live) if live.resource_version() == self.object.resource_version() => Ok(()),
            Some(_) => Err(Error::Conflict),
            None => Err(Error::NotFound),
        }
    }

    async fn addresses(
        &mut self,
        record: &Record,
    ) -> Result<Result<Vec<Assigned>, Problem>, Error> {
        self.scope.addresses(self.ctx, record).await
    }

    async fn bootstrap(&self) -> Result<Result<Bootstrap, Problem>, Error> {
        self.scope.bootstrap(self.ctx).await
    }

    async fn namesakes(&self, record: &Record) -> Result<Vec<MarkedVm>, Problem> {
        let connection = self.scope.site()?.connect(self.ctx).await?;
        let marked = connection.marked_vms(self.ctx).await?;
        let is_namesake =
            |vm: &&MarkedVm| vm.notes.id == record.uuid && Some(vm.vmid) != record.vmid;
        Ok(marked.iter().filter(is_namesake).cloned().collect())
    }

    async fn charge(&self, record: &Record, size: VmSize) -> Result<(), Problem> {
        let (ctx, site) = (self.ctx, self.scope.site()?);
        let Some(identity) = &site.identity else {
            return Ok(());
        };
        match record.owner().kind {
            OwnerKind::Machine | OwnerKind::WarmPool => {
                quotas::charge(ctx, identity, &*site.connect(ctx).await?, record, size).await
            }
            _ => quotas::admitted(ctx, identity, &record.namespace),
        }
    }

    fn may_act(&self) -> Result<(), Error> {
        Ok(self.ctx.leadership.check()?)
    }

    fn warn(&self, problem: &Problem) {
        (self.ctx.events).warning(&*self.object, problem.reason, &problem.message);
    }

    fn timed(&self, kind: ActionKind, took: Duration) {
        self.ctx.metrics.step(kind.label(), took);
        self.scope.succeeded(self.ctx, kind);
    }
}
