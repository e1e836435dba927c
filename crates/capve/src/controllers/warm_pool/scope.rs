//! The objects around a ProxmoxWarmPool, and the machine that its spares are made for.

use std::collections::HashSet;
use std::sync::Arc;

use capve_api::capi::{self, Cluster};
use capve_api::names::WARM_POOL_FINALIZER;
use capve_api::{
    ProxmoxCluster, ProxmoxClusterSpec, ProxmoxMachineSpec, ProxmoxMachineTemplate,
    ProxmoxWarmPool, validate,
};
use capve_plan::access::Access;
use capve_plan::image::ChosenImage;
use capve_plan::maintenance::Cordon;
use capve_plan::placement::SpreadGroup;
use capve_plan::warm_pool::PoolRecord;
use capve_plan::{Problem, Reason, Record, Retry, VmSpec, Wait, effective, spare};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::Value;
use uuid::Uuid;

use super::filling::{self, Sources};
use super::status;
use crate::context::Context;
use crate::controllers::harness::{Halt, Link, ObjectMemory, Scope, SiteAccess, Store, companion};
use crate::controllers::{image, quotas};
use crate::k8s::{self, Cache, Caches, Change, Error};

/// Templates, hosts and maintenances come and go. Looking again costs no request.
const LATER: Retry = Retry::After(Wait::RECHECK);

/// The spares that a machine has had to do with, which must be read whatever the inventory shows.
pub(super) type Doubts = Mutex<HashSet<Uuid>>;

pub(super) struct PoolScope {
    pub pool: Arc<ProxmoxWarmPool>,
    cluster: Option<Arc<Cluster>>,
    proxmox_cluster: Option<Arc<ProxmoxCluster>>,
    site: Result<SiteAccess, Problem>,
    source: Result<Source, Problem>,
}

/// A machine's template, failure domain and Kubernetes version.
type Source = (Arc<ProxmoxMachineTemplate>, Option<String>, Option<String>);

/// What is asked of each spare.
#[derive(Clone, PartialEq)]
pub(super) struct Model {
    spec: ProxmoxMachineSpec,
    cluster: ProxmoxClusterSpec,
    failure_domain: Option<String>,
    kubernetes_version: Option<String>,
    image: Option<ChosenImage>,
    cordons: Vec<Cordon>,
    /// The failure domain leads to another site than the one that the spares are on.
    pub is_elsewhere: bool,
}

impl Scope for PoolScope {
    type Object = ProxmoxWarmPool;
    type State = Option<Sources>;
    type Shared = Doubts;
    const CONTROLLER: &'static str = "proxmoxwarmpool";
    const FINALIZER: &'static str = WARM_POOL_FINALIZER;

    fn cache(caches: &Caches) -> &Cache<ProxmoxWarmPool> {
        &caches.warm_pools
    }

    fn of(ctx: &Context, pool: Arc<ProxmoxWarmPool>) -> Self {
        let (namespace, name) = (k8s::namespace(&*pool), &pool.spec.cluster_name);
        let (proxmox_cluster, source) = (
            ctx.caches.proxmox_cluster_of(namespace, name),
            source(&ctx.caches, &pool),
        );
        let site = || {
            let domain = source
                .as_ref()
                .ok()
                .and_then(|(_, domain, _)| domain.as_deref());
            // All its spares are on one site.
            SiteAccess::of(
                ctx,
                companion::required(&proxmox_cluster)?,
                PoolRecord::of(&pool)?.records().next(),
                domain,
            )
        };
        Self {
            cluster: ctx.caches.clusters.get(namespace, name),
            site: site(),
            proxmox_cluster,
            source,
            pool,
        }
    }

    fn object(&self) -> &Arc<ProxmoxWarmPool> {
        &self.pool
    }

    fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_deref()
    }

    fn site(&self) -> Result<&SiteAccess, Problem> {
        self.site.as_ref().map_err(Clone::clone)
    }

    fn changed(ctx: &Context, doubts: &Doubts, change: &Change<ProxmoxWarmPool>) {
        let [old, new] = [&change.old, &change.new].map(|pool| {
            let record = pool.as_deref().and_then(|pool| PoolRecord::of(pool).ok());
            record.map(|record| record.spares).unwrap_or_default()
        });
        for Record {
            namespace,
            name,
            uuid,
            ..
        } in old.iter().map(|spare| &spare.record)
        {
            if !new.iter().any(|spare| spare.record.uuid == *uuid) {
                ctx.connections.sites.release(namespace, name);
                ctx.quotas.lock().remove(namespace, name);
                doubts.lock().remove(uuid);
            }
        }
        new.iter()
            .for_each(|spare| quotas::enter_spare(ctx, &spare.record));
        if let Some(pool) = change.new.clone() {
            let records = new.iter().map(|spare| &spare.record);
            companion::keep_vmids(ctx, &Self::of(ctx, pool), records);
        }
    }

    async fn report_pause(&self, ctx: &Context) -> Result<Retry, Halt> {
        status::paused(ctx, &self.pool).await?;
        Ok(LATER)
    }

    async fn reconcile(
        &self,
        ctx: &Context,
        doubts: &Doubts,
        memory: &mut ObjectMemory<Option<Sources>>,
    ) -> Result<Retry, Halt> {
        let (pool, record) = (&self.pool, PoolRecord::of(&self.pool));
        let owns_nothing = (record.as_ref()).map_or_else(
            |problem| problem.reason == Reason::CopiedObject,
            |all| all.spares.is_empty(),
        );
        if k8s::is_deleting(&**pool) && (owns_nothing || k8s::is_abandoned(&**pool)) {
            Store::new(ctx, self).remove_finalizer().await?;
        } else if !k8s::is_deleting(&**pool) && companion::is_awaited_by(&self.proxmox_cluster) {
            ctx.caches.warm_pools.delete(pool).await?;
        } else {
            match async { Ok((record?, self.site()?, Link::of(ctx, self).await?)) }.await {
                Ok((record, site, Some(link))) => {
                    let pass = filling::Pass {
                        ctx,
                        scope: self,
                        site,
                        link: &link,
                        doubts,
                    };
                    return Ok(pass.keep(memory, record).await?.sooner(LATER));
                }
                Ok((.., None)) => {}
                Err(problem) => status::write(ctx, pool, None, Some(problem)).await?,
            }
        }
        Ok(LATER)
    }

    fn patch(&self, pool: &ProxmoxWarmPool, record: &Record) -> Result<(String, Value), Error> {
        self.patch_with(pool, |all| {
            let own = all
                .spares
                .iter_mut()
                .filter(|spare| spare.record.uuid == record.uuid);
            own.for_each(|spare| spare.record.clone_from(record));
        })
    }

    fn group(&self) -> SpreadGroup {
        SpreadGroup::new(
            (
                Self::CONTROLLER,
                self.pool.namespace(),
                self.pool.name_any(),
            ),
            (),
        )
    }
}

impl PoolScope {
    /// Stores the pool's record with `change` made to it.
    pub fn patch_with(
        &self,
        pool: &ProxmoxWarmPool,
        change: impl FnOnce(&mut PoolRecord),
    ) -> Result<(String, Value), Error> {
        let cluster = self.proxmox_cluster.as_ref().ok_or(Error::NotFound)?;
        let mut record = PoolRecord::of(pool).map_err(|_| Error::Conflict)?;
        change(&mut record);
        companion::patch::<Self>(pool, (&pool.spec.cluster_name, cluster), &record)
    }

    pub fn model(&self, ctx: &Context, site: &SiteAccess) -> Result<Model, Problem> {
        let (template, domain, kubernetes_version) = self.source.clone()?;
        if let Some(fault) = validate::machine(&template.spec.template.spec).first() {
            let message = format!(
                "the ProxmoxMachineTemplate {}: {fault}",
                template.name_any()
            );
            return Err(Problem::new(Reason::InvalidSpec, message));
        }
        let (cluster, access) = (&site.cluster.spec, site.access());
        let overrides = effective::overrides(cluster, &access, domain.as_deref());
        let spec = effective::machine(
            &template.spec.template.spec,
            cluster,
            overrides,
            site.identity.as_deref(),
            false,
        );
        Ok(Model {
            image: image::chosen(&ctx.caches, site, &spec, kubernetes_version.as_deref()),
            kubernetes_version,
            // The machine that takes a spare writes its own.
            spec: ProxmoxMachineSpec {
                description: None,
                ..spec.into_owned()
            },
            cluster: effective::cluster(cluster, &access, overrides).into_owned(),
            cordons: ctx.caches.cordons(|| site.id()),
            is_elsewhere: Access::for_new(cluster, domain.as_deref())?.key != access.key,
            failure_domain: domain,
        })
    }

    pub fn desired<'a>(&'a self, model: &'a Model, name: &'a str) -> VmSpec<'a> {
        VmSpec {
            failure_domain: model.failure_domain.as_deref(),
            kubernetes_version: model.kubernetes_version.as_deref(),
            identity: self
                .site
                .as_ref()
                .ok()
                .and_then(|site| site.identity.as_deref()),
            cordons: &model.cordons,
            cluster_name: Some(&self.pool.spec.cluster_name),
            role: Some(spare::UNFINISHED),
            ..VmSpec::new(name, &model.spec, &model.cluster).with_image(model.image.as_ref())
        }
    }
}

fn source(caches: &Caches, pool: &ProxmoxWarmPool) -> Result<Source, Problem> {
    let (spec, namespace) = (&pool.spec, k8s::namespace(pool));
    let invalid = |message| Problem::new(Reason::InvalidSpec, message);
    let (field, name, domain, version) = match &spec.machine_deployment {
        Some(name) => {
            let deployment = (caches.deployments.get(namespace, name.trim()))
                .ok_or_else(|| invalid(format!("spec.machineDeployment: the namespace has no MachineDeployment {name}: create it, or correct the name")))?;
            let machine = deployment.spec.template.spec.clone();
            if machine.infrastructure_ref.kind != ProxmoxMachineTemplate::kind(&()) {
                return Err(invalid(format!(
                    "spec.machineDeployment: {name} has no ProxmoxMachineTemplate: name one that has"
                )));
            }
            (
                "machineDeployment",
                machine.infrastructure_ref.name,
                machine.failure_domain,
                machine.version,
            )
        }
        None => (
            "machineTemplate",
            spec.machine_template.clone().unwrap_or_default(),
            spec.failure_domain.clone(),
            spec.kubernetes_version.as_deref().map(capi::normal_version),
        ),
    };
    let template = (caches.machine_templates.get(namespace, name.trim()))
        .ok_or_else(|| invalid(format!("spec.{field}: the namespace has no ProxmoxMachineTemplate {name}: create it, or correct the name")))?;
    Ok((template, domain.filter(|name| !name.is_empty()), version))
}
