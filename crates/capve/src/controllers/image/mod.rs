//! The ProxmoxImage controller: keeps an image's templates on the hosts that should have one.

mod status;
mod stored;

use std::sync::Arc;

use capve_api::capi::Cluster;
use capve_api::names::IMAGE_FINALIZER;
use capve_api::{ProxmoxCluster, ProxmoxImage};
use capve_engine::Memory;
use capve_plan::image::readiness::{self, Finding};
use capve_plan::image::{self, ImageRecord, ImageTemplate, Offer};
use capve_plan::{
    Evidence, Inventory, Outcome, Problem, Reason, Record, Retry, Track, VmSpec, Wait, origin,
};
use futures::stream;
use kube::ResourceExt;
use serde_json::Value;
use uuid::Uuid;

use super::harness::{Halt, Harness, Link, ObjectMemory, Scope, Store};
use crate::context::Context;
use crate::k8s::{self, Cache, Caches, Error, Key};

const CONCURRENCY: usize = 8;
/// Hosts, machines and clusters come and go. Looking again costs no request.
const LATER: Retry = Retry::After(Wait::RECHECK);

pub async fn run(ctx: Arc<Context>) {
    Harness::<ImageScope>::new()
        .run(&ctx, stream::empty(), CONCURRENCY)
        .await;
}

/// The templates that a machine may clone, or why there are none yet.
pub(crate) fn offers(caches: &Caches, namespace: &str, name: &str) -> Result<Vec<Offer>, Problem> {
    let why = match caches.images.get(namespace, name) {
        Some(image) if readiness::is_ready(&image) => return Ok(ImageRecord::of(&image)?.offers()),
        Some(image) => status::why_not_ready(&image),
        None => "does not exist: create it".into(),
    };
    Err(Problem::new(
        Reason::WaitingForImage,
        format!("the ProxmoxImage {name} {why}"),
    ))
}

struct ImageScope {
    image: Arc<ProxmoxImage>,
    cluster: Option<Arc<Cluster>>,
    proxmox_cluster: Option<Arc<ProxmoxCluster>>,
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
        let (namespace, name) = (k8s::namespace(&*image), &image.spec.cluster_name);
        Self {
            cluster: ctx.caches.clusters.get(namespace, name),
            proxmox_cluster: ctx.caches.proxmox_cluster_of(namespace, name),
            image,
        }
    }

    fn object(&self) -> &Arc<ProxmoxImage> {
        &self.image
    }

    fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_deref()
    }

    fn proxmox_cluster(&self) -> Result<&Arc<ProxmoxCluster>, Problem> {
        let message = "spec.clusterName names no Cluster with a ProxmoxCluster, which says how to reach Proxmox";
        (self.proxmox_cluster.as_ref())
            .ok_or_else(|| Problem::new(Reason::WaitingForClusterInfrastructure, message))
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
        // The cluster waits for its images, since their templates cannot be destroyed without it.
        let is_awaited = (self.proxmox_cluster.as_deref())
            .is_some_and(|cluster| k8s::is_deleting(cluster) && !k8s::is_being_moved(cluster));
        if deleting && (owns_nothing || k8s::is_abandoned(&**image)) {
            Store::new(ctx, self).remove_finalizer().await?;
        } else if !deleting && is_awaited {
            ctx.caches.images.delete(image).await?;
        } else {
            match async { Ok((record?, Link::of(ctx, self).await?)) }.await {
                Ok((record, Some(link))) => {
                    return Ok(self.keep(ctx, &link, memory, record).await?.sooner(LATER));
                }
                Ok((_, None)) => {}
                Err(problem) => status::refused(ctx, image, &problem).await?,
            }
        }
        Ok(LATER)
    }

    fn patch(&self, image: &ProxmoxImage, record: &Record) -> Result<(String, Value), Error> {
        let cluster = self.proxmox_cluster.as_ref().ok_or(Error::NotFound)?;
        stored::patch(image, cluster, |all| {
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
        link: &Link,
        memory: &mut ObjectMemory<Generation>,
        record: ImageRecord,
    ) -> Result<Retry, Halt> {
        let (image, cluster) = (&self.image, &*link.proxmox_cluster);
        let faults = Vec::from_iter(
            image::faults(&image.spec)
                .into_iter()
                .map(|fault| fault.message),
        );
        let hosts = match (k8s::is_deleting(&**image), faults.is_empty()) {
            (true, _) => Ok(Vec::new()),
            (false, true) => record.wanted_hosts(&image.spec, &cluster.spec, &link.inventory),
            (false, false) => Err(Problem::new(Reason::InvalidSpec, faults.join("; "))),
        };
        let aimed = match hosts {
            Ok(hosts) => record.aimed_at(&hosts, &image::edition(&image.spec), Uuid::new_v4),
            Err(problem) => {
                status::refused(ctx, image, &problem).await?;
                return Ok(Retry::OnEvent);
            }
        };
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
        if aimed != record || !stored::is_held(image, cluster) {
            store
                .write(stored::patch(image, cluster, |all| all.clone_from(&aimed))?)
                .await?;
        }

        let mut findings = Vec::new();
        for mut template in aimed.templates {
            let memory = memory.vm(&template.record, true);
            let outcome = self
                .follow(ctx, link, &mut store, memory, &mut template)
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
                store
                    .write(stored::patch(&store.object, cluster, forget)?)
                    .await?;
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
        status::publish(ctx, &store.object, &findings).await
    }

    /// Takes one template as far as it can go, and leaves its latest record in it.
    async fn follow(
        &self,
        ctx: &Context,
        link: &Link,
        store: &mut Store<'_, Self>,
        memory: &mut Memory,
        template: &mut ImageTemplate,
    ) -> Result<Outcome, Halt> {
        if template.retired
            && let Some(problem) = in_use(ctx, template, &link.inventory)
        {
            return Ok(Err(problem.into()));
        }
        let (image, name) = (&self.image.spec, self.image.name_any());
        let is_finished = !memory.vm.is_rewritten(&template.record)
            && readiness::is_finished(&self.image, &template.record, &link.inventory);
        let desired = VmSpec::of_image(&name, image, &link.proxmox_cluster.spec);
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

/// Names the machines that were made from `template`. Proxmox itself guards other linked clones.
fn in_use(ctx: &Context, template: &ImageTemplate, inventory: &Inventory) -> Option<Problem> {
    let vmid = template.record.vmid?;
    let mut users = ctx
        .caches
        .proxmox_machines
        .lookup(&Key::image_users(&template.record.namespace));
    users.retain(|machine| {
        let placement = origin::own_record(machine).and_then(|record| record.placement);
        placement
            .is_some_and(|placement| placement.template == vmid && placement.site == inventory.site)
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
