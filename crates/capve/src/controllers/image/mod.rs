//! The ProxmoxImage controller: keeps an image's templates on the hosts that should have one.

mod keeper;
mod status;

use std::collections::HashMap;
use std::sync::Arc;

use capve_api::names::{IMAGE_FINALIZER, RECORD_ANNOTATION};
use capve_api::{ProxmoxCluster, ProxmoxImage, ProxmoxMachineSpec};
use capve_plan::image::{self, ImageRecord, ImageTemplate, Offer};
use capve_plan::placement::SpreadGroup;
use capve_plan::{Evidence, Inventory, Problem, Reason, Retry, Track, VmSpec, Wait, origin};
use futures::channel::mpsc;
use futures::stream::{self, StreamExt};
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use uuid::Uuid;

use self::keeper::ImageKeeper;
use self::status::Finding;
use crate::connection::{self, Connection, Wake};
use crate::context::Context;
use crate::controllers::holders;
use crate::controllers::machine;
use crate::driver::{Driver, Halt, Memory, Outcome, Setting};
use crate::k8s::{self, Key};

const CONCURRENCY: usize = 8;

/// What this process remembers of one image's templates.
type Memories = HashMap<Uuid, Memory>;

pub async fn run(ctx: Arc<Context>) {
    let remembered: Arc<Mutex<HashMap<String, Memories>>> = Arc::default();
    let (wakes, woken) = mpsc::unbounded::<ObjectRef<ProxmoxImage>>();
    let cache = &ctx.caches.images;
    let changes = cache.triggers(|change| {
        // A memory can hold a place in a storage's queue.
        if let (Some(gone), None) = (&change.old, &change.new) {
            remembered.lock().remove(&gone.uid().unwrap_or_default());
        }
        change
            .new
            .iter()
            .map(|image| ObjectRef::from_obj(&**image))
            .collect()
    });
    let attempt = |image: Arc<ProxmoxImage>, ctx: Arc<Context>| {
        let (remembered, wakes) = (remembered.clone(), wakes.clone());
        async move {
            let (uid, reference) = (
                image.uid().unwrap_or_default(),
                ObjectRef::from_obj(&*image),
            );
            let wake: Wake = Arc::new(move || drop(wakes.unbounded_send(reference.clone())));
            let mut memories = remembered.lock().remove(&uid).unwrap_or_default();
            let pass = reconcile(&ctx, image.clone(), &mut memories, &wake).await;
            memories.values_mut().for_each(Memory::end_pass);
            let mut remembered = remembered.lock();
            if ctx.caches.images.holds(&image) {
                remembered.insert(uid, memories);
            }
            // Hosts, machines and clusters come and go. Looking again costs no request.
            machine::settle(pass.map(|retry| retry.sooner(Retry::After(Wait::RECHECK))))
        }
    };
    k8s::run_controller(
        "proxmoximage",
        ctx.clone(),
        cache,
        stream::select(changes, woken.boxed()),
        CONCURRENCY,
        attempt,
    )
    .await;
}

/// The templates that a machine may clone, or why there are none yet.
pub(crate) fn offers(ctx: &Context, namespace: &str, name: &str) -> Result<Vec<Offer>, Problem> {
    let waiting = |why: &str| {
        Problem::new(
            Reason::WaitingForImage,
            format!("the ProxmoxImage {name} {why}"),
        )
    };
    let image = ctx
        .caches
        .images
        .get(namespace, name)
        .ok_or_else(|| waiting("does not exist: create it"))?;
    let ready = k8s::find_condition(image.conditions(), status::READY)
        .filter(|ready| ready.observed_generation == image.metadata.generation);
    match ready {
        Some(ready) if ready.status == "True" => Ok(stored(&image)?.offers()),
        Some(ready) => Err(waiting(&format!(
            "is not ready ({}): see its status",
            ready.reason
        ))),
        None => Err(waiting("is not ready yet")),
    }
}

pub(crate) fn stored(image: &ProxmoxImage) -> Result<ImageRecord, Problem> {
    let (namespace, name) = (k8s::namespace(image), image.name_any());
    let Some(text) = k8s::annotation(image, RECORD_ANNOTATION) else {
        return Ok(ImageRecord::new(namespace, &name));
    };
    let record = ImageRecord::parse(text)?;
    record.check_identity(namespace, &name)?;
    Ok(record)
}

async fn reconcile(
    ctx: &Context,
    image: Arc<ProxmoxImage>,
    memories: &mut Memories,
    wake: &Wake,
) -> Result<Retry, Halt> {
    let (namespace, deleting) = (k8s::namespace(&*image), k8s::is_deleting(&*image));
    if k8s::is_being_moved(&*image) || (deleting && !k8s::has_finalizer(&*image, IMAGE_FINALIZER)) {
        return Ok(Retry::OnEvent);
    }
    if k8s::is_paused(
        ctx.caches
            .clusters
            .get(namespace, &image.spec.cluster_name)
            .as_deref(),
        &*image,
    ) {
        return status::paused(ctx, &image).await;
    }
    let ready = k8s::find_condition(image.conditions(), status::READY);
    if ready.is_some_and(|ready| ready.observed_generation != image.metadata.generation) {
        memories.values_mut().for_each(Memory::forgive);
    }
    let record = stored(&image);
    let owns_nothing = record.as_ref().map_or_else(
        |problem| problem.reason == Reason::CopiedObject,
        |record| record.templates.is_empty(),
    );
    if deleting && (owns_nothing || k8s::is_abandoned(&*image)) {
        ctx.caches
            .images
            .remove_finalizer(&image, IMAGE_FINALIZER)
            .await?;
        return Ok(Retry::OnEvent);
    }
    let cluster = machine::proxmox_cluster_of(ctx, namespace, &image.spec.cluster_name);
    // The cluster waits for its images, since their templates cannot be destroyed without it.
    if !deleting
        && cluster
            .as_deref()
            .is_some_and(|cluster| k8s::is_deleting(cluster) && !k8s::is_being_moved(cluster))
    {
        ctx.caches.images.delete(&image).await?;
        return Ok(Retry::OnEvent);
    }
    let link = match record {
        Ok(record) => link(ctx, cluster).await.map(|link| (record, link)),
        Err(problem) => Err(problem),
    };
    match link {
        Ok((record, Some(link))) => {
            Pass {
                ctx,
                link: &link,
                memories,
                wake,
            }
            .keep(image, record)
            .await
        }
        Ok((_, None)) => Ok(Retry::Backoff),
        Err(problem) => status::refused(ctx, &image, &problem).await,
    }
}

struct Link {
    cluster: Arc<ProxmoxCluster>,
    connection: Arc<Connection>,
    inventory: Arc<Inventory>,
}

/// `None` until the first poll has ended.
async fn link(
    ctx: &Context,
    cluster: Option<Arc<ProxmoxCluster>>,
) -> Result<Option<Link>, Problem> {
    let message =
        "spec.clusterName names no Cluster with a ProxmoxCluster, which says how to reach Proxmox";
    let cluster =
        cluster.ok_or_else(|| Problem::new(Reason::WaitingForClusterInfrastructure, message))?;
    let connection = connection::connect(ctx, &cluster).await?;
    Ok(connection.inventory().transpose()?.map(|inventory| Link {
        cluster,
        connection,
        inventory,
    }))
}

struct Pass<'a> {
    ctx: &'a Context,
    link: &'a Link,
    memories: &'a mut Memories,
    wake: &'a Wake,
}

impl Pass<'_> {
    async fn keep(mut self, image: Arc<ProxmoxImage>, record: ImageRecord) -> Result<Retry, Halt> {
        let (ctx, spec) = (self.ctx, &image.spec);
        let faults: Vec<_> = image::faults(spec)
            .into_iter()
            .map(|fault| fault.message)
            .collect();
        let hosts = match (k8s::is_deleting(&*image), faults.is_empty()) {
            (true, _) => Ok(Vec::new()),
            (false, true) => {
                record.wanted_hosts(spec, &self.link.cluster.spec, &self.link.inventory)
            }
            (false, false) => Err(Problem::new(Reason::InvalidSpec, faults.join("; "))),
        };
        let aimed = match hosts {
            Ok(hosts) => record.aimed_at(&hosts, &image::edition(spec), Uuid::new_v4),
            Err(problem) => return status::refused(ctx, &image, &problem).await,
        };
        for template in &aimed.templates {
            let is_new = !record
                .templates
                .iter()
                .any(|known| known.record.uuid == template.record.uuid);
            let memory = || {
                if is_new {
                    Memory::new(self.wake.clone())
                } else {
                    Memory::resumed(self.wake.clone(), &template.record)
                }
            };
            self.memories
                .entry(template.record.uuid)
                .or_insert_with(memory);
        }
        let mut keeper = ImageKeeper::new(ctx, image.clone(), &self.link.cluster, record);
        keeper.store(aimed.clone()).await?;

        let mut findings = Vec::new();
        for template in aimed.templates {
            let outcome = self.follow(&image, &mut keeper, &template).await?;
            let uuid = template.record.uuid;
            // A template that is another object's is never this one's to destroy.
            let is_copy =
                (outcome.as_ref()).is_err_and(|wait| wait.problem.reason == Reason::CopiedObject);
            if template.retired && (outcome.is_ok() || is_copy) {
                keeper.forget(uuid).await?;
                ctx.connections
                    .fleet
                    .ledger
                    .remove(&template.record.namespace, &template.record.name);
                continue;
            }
            let progress = self.memories.get(&uuid).and_then(|memory| memory.task()?.1);
            findings.push(Finding {
                template: keeper.template(uuid).cloned().unwrap_or(template),
                outcome,
                progress,
            });
        }
        self.memories
            .retain(|uuid, _| keeper.template(*uuid).is_some());
        status::publish(ctx, &keeper.image, &findings).await
    }

    async fn follow(
        &mut self,
        image: &ProxmoxImage,
        keeper: &mut ImageKeeper<'_>,
        template: &ImageTemplate,
    ) -> Result<Outcome, Halt> {
        let (ctx, link, record) = (self.ctx, self.link, &template.record);
        let listed = record
            .vmid
            .and_then(|vmid| link.inventory.guests.get(&vmid));
        let name = image.name_any();
        if template.retired
            && let Some(problem) = in_use(ctx, template, &link.inventory)
        {
            return Ok(Err(problem.into()));
        }
        let mut evidence = Evidence::of_image(image);
        evidence.rival = holders::rival(ctx, record, &image.metadata);
        let spec = ProxmoxMachineSpec {
            vm_id_range: image.spec.vm_id_range.clone(),
            ..ProxmoxMachineSpec::default()
        };
        let setting = Setting {
            connection: &link.connection,
            fleet: &ctx.connections.fleet,
            metrics: &ctx.metrics,
            subject: VmSpec {
                cluster_name: Some(&image.spec.cluster_name),
                evidence: Some(&evidence),
                ..VmSpec::new(&name, &spec, &link.cluster.spec)
            },
            kin: SpreadGroup::default(),
        };
        let memory = self
            .memories
            .entry(record.uuid)
            .or_insert_with(|| Memory::resumed(self.wake.clone(), record));
        // The status says so only of a template that was proven, and the record must be that one.
        let is_vouched = record.started
            && record
                .vmid
                .is_some_and(|vmid| evidence.templates.contains(&vmid))
            && !memory.is_rewritten(record)
            && listed.is_some_and(|guest| guest.is_template && guest.name.as_ref() == Some(&name));
        let mut driver = Driver::new(
            setting,
            link.inventory.clone(),
            keeper,
            memory,
            record.clone(),
        );
        if template.retired {
            return driver.follow(Track::Teardown).await;
        }
        let import = Track::Import {
            image: &image.spec,
            host: &template.host,
        };
        if !is_vouched && let Err(wait) = driver.follow(import).await? {
            return Ok(Err(wait));
        }
        // Marks that cannot be written yet hold up no machine.
        Ok(match driver.follow(Track::Marks).await? {
            Err(wait) if wait.problem.reason.denies_ownership() => Err(wait),
            _ => Ok(Reason::Ready),
        })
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
