//! The ProxmoxImage controller: keeps an image's templates on the hosts that should have one.

mod offers;
mod shared;
mod status;

use std::sync::Arc;

use capve_api::capi::Cluster;
use capve_api::names::IMAGE_FINALIZER;
use capve_api::{ProxmoxCluster, ProxmoxImage, ProxmoxImageSpec};
use capve_engine::Memory;
use capve_plan::access::Access;
use capve_plan::fence::Fence;
use capve_plan::image::readiness::{self, Finding};
use capve_plan::image::{self, ImageRecord, ImageTemplate};
use capve_plan::warm_pool::PoolRecord;
use capve_plan::{
    Evidence, Outcome, Problem, Reason, Record, Retry, Track, VmSpec, Wait, effective, origin,
};
use futures::stream;
use kube::ResourceExt;
use serde_json::Value;
use uuid::Uuid;

pub(crate) use self::offers::chosen;
use super::harness::{Halt, Harness, Link, ObjectMemory, Scope, SiteAccess, Store, companion};
use super::secrets;
use crate::context::Context;
use crate::credentials::SecretName;
use crate::k8s::{self, Cache, Caches, Change, Error, Key};

const CONCURRENCY: usize = 8;
/// Hosts, machines and clusters come and go. Looking again costs no request.
const LATER: Retry = Retry::After(Wait::RECHECK);

pub async fn run(ctx: Arc<Context>) {
    Harness::<ImageScope>::new()
        .run(&ctx, stream::empty(), CONCURRENCY)
        .await;
}

struct ImageScope {
    image: Arc<ProxmoxImage>,
    cluster: Option<Arc<Cluster>>,
    proxmox_cluster: Option<Arc<ProxmoxCluster>>,
    site: Result<SiteAccess, Problem>,
}

/// The generation of the last pass.
type Generation = Option<i64>;

impl Scope for ImageScope {
    type Object = ProxmoxImage;
    type State = Generation;
    type Shared = ();
    const CONTROLLER: &'static str = "proxmoximage";
    const FINALIZER: &'static str = IMAGE_FINALIZER;

    fn cache(caches: &Caches) -> &Cache<ProxmoxImage> {
        &caches.images
    }

    fn of(ctx: &Context, image: Arc<ProxmoxImage>) -> Self {
        let proxmox_cluster = ctx.caches.cluster_of_image(&image);
        let site = || {
            let cluster = companion::required(&proxmox_cluster)?;
            // All its templates are on one site.
            let first = ImageRecord::of(&image)?.templates.into_iter().next();
            let record = first.map(|template| template.record);
            SiteAccess::of(
                ctx,
                cluster,
                record.as_ref(),
                image.spec.failure_domain.as_deref(),
            )
        };
        Self {
            cluster: pausing_cluster(&ctx.caches, &image),
            site: site(),
            proxmox_cluster,
            image,
        }
    }

    fn object(&self) -> &Arc<ProxmoxImage> {
        &self.image
    }

    fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_deref()
    }

    fn site(&self) -> Result<&SiteAccess, Problem> {
        self.site.as_ref().map_err(Clone::clone)
    }

    fn changed(ctx: &Context, (): &(), change: &Change<ProxmoxImage>) {
        let stored = |image: &ProxmoxImage| ImageRecord::of(image).map(|all| all.templates);
        for template in change.gone().into_iter().flat_map(stored).flatten() {
            (ctx.connections.sites).release(&template.record.namespace, &template.record.name);
        }
        if let Some(stand_in) = change.gone().and_then(image::shared::stand_in) {
            ctx.connections.close(&stand_in);
        }
        if let Some(image) = &change.new {
            let templates = stored(image).unwrap_or_default();
            let records = templates.iter().map(|template| &template.record);
            companion::keep_vmids(ctx, &Self::of(ctx, image.clone()), records);
        }
    }

    async fn report_pause(&self, ctx: &Context) -> Result<Retry, Halt> {
        status::paused(ctx, &self.image).await?;
        Ok(LATER)
    }

    async fn reconcile(
        &self,
        ctx: &Context,
        (): &(),
        memory: &mut ObjectMemory<Generation>,
    ) -> Result<Retry, Halt> {
        let (image, deleting) = (&self.image, k8s::is_deleting(&*self.image));
        if std::mem::replace(&mut memory.state, image.metadata.generation)
            != image.metadata.generation
        {
            memory.vms().for_each(|memory| memory.vm.forget_attempts());
        }
        let record = ImageRecord::of(image);
        let owns_nothing = record.as_ref().map_or_else(
            |problem| problem.reason == Reason::CopiedObject,
            |record| record.templates.is_empty(),
        );
        let stand_in = (self.proxmox_cluster.as_deref()).filter(|_| image.spec.cluster().is_none());
        if deleting && (owns_nothing || k8s::is_abandoned(&**image)) {
            if let Some(stand_in) = stand_in {
                secrets::release(ctx, &**image, SecretName::all_of(stand_in).collect()).await?;
            }
            Store::new(ctx, self).remove_finalizer().await?;
        } else if !deleting && companion::is_awaited_by(&self.proxmox_cluster) {
            ctx.caches.images.delete(image).await?;
        } else if let Some(stand_in) = stand_in
            && let Err(problem) = shared::prepare(ctx, image, stand_in).await?
        {
            status::refused(ctx, image, &problem).await?;
        } else {
            match async { Ok((record?, self.site()?, Link::of(ctx, self).await?)) }.await {
                Ok((record, site, Some(link))) => {
                    return Ok(self
                        .keep(ctx, site, &link, memory, record)
                        .await?
                        .sooner(LATER));
                }
                Ok((.., None)) => {}
                Err(problem) => status::refused(ctx, image, &problem).await?,
            }
        }
        Ok(LATER)
    }

    fn patch(&self, image: &ProxmoxImage, record: &Record) -> Result<(String, Value), Error> {
        let cluster = self.proxmox_cluster.as_ref().ok_or(Error::NotFound)?;
        patch(image, cluster, |all| {
            let own = all
                .templates
                .iter_mut()
                .filter(|one| one.record.uuid == record.uuid);
            own.for_each(|template| template.record.clone_from(record));
        })
    }

    fn evidence(&self, _: &Record) -> Evidence {
        Evidence::of_image(&self.image)
    }
}

impl ImageScope {
    async fn keep(
        &self,
        ctx: &Context,
        site: &SiteAccess,
        link: &Link,
        memory: &mut ObjectMemory<Generation>,
        record: ImageRecord,
    ) -> Result<Retry, Halt> {
        let (image, cluster) = (&self.image, &*link.proxmox_cluster);
        companion::keep_vmids(ctx, self, record.templates.iter().map(|one| &one.record));
        let (on_site, identity) = (
            effective::cluster(&cluster.spec, &site.access(), None),
            site.identity.as_deref(),
        );
        let spec = effective::image(&image.spec, &on_site, identity);
        let mut faults = image::faults(&spec);
        faults.extend(
            identity
                .into_iter()
                .flat_map(|it| Fence::of(it).image(&spec)),
        );
        let hosts = match (k8s::is_deleting(&**image), faults.first()) {
            (true, _) => Ok(Vec::new()),
            (false, None) => record.wanted_hosts(&spec, &on_site, &link.inventory),
            (false, Some(first)) => {
                let all = Vec::from_iter(faults.iter().map(|fault| &*fault.message));
                Err(Problem::new(first.reason, all.join("; ")))
            }
        };
        let mut aimed = match hosts {
            Ok(hosts) => record.aimed_at(&hosts, &image::edition(&spec), Uuid::new_v4),
            Err(problem) => {
                status::refused(ctx, image, &problem).await?;
                return Ok(Retry::OnEvent);
            }
        };
        for new in aimed.templates.iter_mut().skip(record.templates.len()) {
            site.claim(&mut new.record);
        }
        for ImageTemplate { record: one, .. } in &aimed.templates {
            memory.vm(
                one,
                record
                    .templates
                    .iter()
                    .any(|known| known.record.uuid == one.uuid),
            );
        }
        let mut store = Store::new(ctx, self);
        let is_held = image.spec.cluster().is_none() || companion::is_held::<Self>(image, cluster);
        if aimed != record || !is_held {
            store
                .write(patch(image, cluster, |all| all.clone_from(&aimed))?)
                .await?;
        }

        let mut findings = Vec::new();
        for mut template in aimed.templates {
            let memory = memory.vm(&template.record, true);
            let outcome = self
                .follow(ctx, (link, &spec), &mut store, memory, &mut template)
                .await?;
            let Record {
                uuid,
                namespace,
                name,
                ..
            } = &template.record;
            // A template that is another object's is never this one's to destroy.
            let is_gone = (outcome.as_ref().err())
                .is_none_or(|wait| wait.problem.reason == Reason::CopiedObject);
            if template.retired && is_gone {
                let forget =
                    |all: &mut ImageRecord| all.templates.retain(|one| one.record.uuid != *uuid);
                store.write(patch(&store.object, cluster, forget)?).await?;
                ctx.connections.sites.release(namespace, name);
            } else {
                let progress = memory.task().and_then(|(_, percent)| percent);
                findings.push(Finding {
                    template,
                    outcome,
                    progress,
                });
            }
        }
        memory.retain(|name| findings.iter().any(|one| one.template.record.name == name));
        status::publish(ctx, &store.object, (&link.inventory.site, &findings)).await
    }

    /// Takes one template as far as it can go, and leaves its latest record in it.
    async fn follow(
        &self,
        ctx: &Context,
        (link, image): (&Link, &ProxmoxImageSpec),
        store: &mut Store<'_, Self>,
        memory: &mut Memory,
        template: &mut ImageTemplate,
    ) -> Result<Outcome, Halt> {
        if template.retired
            && let Some(problem) = in_use(ctx, template, link)
        {
            return Ok(Err(problem.into()));
        }
        let name = self.image.name_any();
        let is_finished = !memory.vm.is_rewritten(&template.record)
            && readiness::is_finished(&self.image, &template.record, &link.inventory);
        let desired = VmSpec {
            identity: self
                .site
                .as_ref()
                .ok()
                .and_then(|site| site.identity.as_deref()),
            ..VmSpec::of_image(&name, image, &link.proxmox_cluster.spec)
        };
        let mut driver = store.driver(link, desired, memory, template.record.clone());
        let mut outcome = match (template.retired, is_finished) {
            (true, _) => driver.follow(Track::Teardown).await?,
            (false, true) => Ok(Reason::Ready),
            (false, false) => {
                driver
                    .follow(Track::Import {
                        image,
                        host: &template.host,
                    })
                    .await?
            }
        };
        // Marks that cannot be written yet hold up no machine.
        if !template.retired
            && outcome.is_ok()
            && let Err(wait) = driver.follow(Track::Marks).await?
            && wait.problem.reason.denies_ownership()
        {
            outcome = Err(wait);
        }
        template.record.clone_from(driver.record());
        Ok(outcome)
    }
}

/// The image's own Cluster. A shared image rests while all of its namespace do, as during a move.
fn pausing_cluster(caches: &Caches, image: &ProxmoxImage) -> Option<Arc<Cluster>> {
    let namespace = k8s::namespace(image);
    if let Some(name) = image.spec.cluster() {
        return caches.clusters.get(namespace, name);
    }
    let all = caches.clusters.all().into_iter();
    let near = all.filter(|cluster| k8s::namespace(&**cluster) == namespace);
    near.min_by_key(|cluster| cluster.is_paused())
}

/// Stores the image's record with `change` made to it.
fn patch(
    image: &ProxmoxImage,
    cluster: &ProxmoxCluster,
    change: impl FnOnce(&mut ImageRecord),
) -> Result<(String, Value), Error> {
    let mut record = ImageRecord::of(image).map_err(|_| Error::Conflict)?;
    change(&mut record);
    match image.spec.cluster() {
        Some(name) => companion::patch::<ImageScope>(image, (name, cluster), &record),
        None => shared::patch(image, &record),
    }
}

/// Names the machines or spares that were made from `template`. Proxmox itself guards other linked clones.
fn in_use(ctx: &Context, template: &ImageTemplate, link: &Link) -> Option<Problem> {
    let vmid = template.record.vmid?;
    let is_source = |record: &Record| {
        (record.placement.as_ref())
            .is_some_and(|it| it.template == vmid && it.site == link.inventory.site)
    };
    let pools = ctx
        .caches
        .warm_pools
        .lookup(&Key::warm_pools(&template.record.namespace));
    if let Some(pool) = pools
        .iter()
        .find(|pool| PoolRecord::of(pool).is_ok_and(|all| all.records().any(is_source)))
    {
        let message = format!(
            "the template {vmid} stays while the warm pool {} has spares made from it",
            pool.name_any()
        );
        return Some(Problem::new(Reason::InUse, message));
    }
    let mut users = ctx
        .caches
        .proxmox_machines
        .lookup(&Key::image_users(&template.record.namespace));
    let site_of = |cluster: &ProxmoxCluster, record: &Record| {
        Access::for_vm(cluster, Some(record), None)
            .ok()?
            .site(cluster)
            .ok()
    };
    let own = site_of(&link.proxmox_cluster, &template.record)?;
    users.retain(|machine| {
        let Some(record) = origin::own_record(machine) else {
            return false;
        };
        // Sites may share their name, and one that cannot be told counts as this one.
        let site = || {
            let cluster = ctx
                .caches
                .proxmox_cluster_of(&record.namespace, k8s::cluster_name(&**machine)?)?;
            site_of(&cluster, &record)
        };
        is_source(&record) && site().is_none_or(|site| site.may_be(&own))
    });
    let more = if users.len() > 1 {
        format!(" and {} more", users.len() - 1)
    } else {
        String::new()
    };
    let message = format!(
        "the template {vmid} stays until the machine {}{more} made from it is deleted",
        users.first()?.name_any()
    );
    Some(Problem::new(Reason::InUse, message))
}
