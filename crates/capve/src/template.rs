//! Publishes what a ProxmoxMachineTemplate's machines will offer, so that the autoscaler can grow a
//! pool from zero.

use std::sync::Arc;
use std::time::Duration;

use capve_api::ProxmoxMachineTemplate;
use capve_api::capi::Cluster;
use capve_plan::{Subject, capacity};
use capve_proxmox::VmConfig;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;

use crate::context::Context;
use crate::k8s::{self, Error, Next};
use crate::{connection, machine};

const CONCURRENCY: usize = 4;
/// The Proxmox template may not be there yet, and nothing announces it to us.
const RECHECK: Duration = Duration::from_secs(20);

pub async fn run(ctx: Arc<Context>) {
    let cache = &ctx.caches.machine_templates;
    let changes = cache.triggers(|change| {
        change
            .new
            .iter()
            .map(|template| ObjectRef::from_obj(&**template))
            .collect()
    });
    k8s::run_controller(
        "proxmoxmachinetemplate",
        ctx.clone(),
        cache,
        changes,
        CONCURRENCY,
        reconcile,
    )
    .await;
}

async fn reconcile(
    template: Arc<ProxmoxMachineTemplate>,
    ctx: Arc<Context>,
) -> Result<Next, Error> {
    let cluster_name =
        k8s::owner_name::<Cluster>(&*template).or_else(|| k8s::cluster_name(&*template));
    let cluster =
        cluster_name.and_then(|name| ctx.caches.clusters.get(k8s::namespace(&*template), name));
    if k8s::is_deleting(&*template) {
        return Ok(Next::Idle);
    }
    if k8s::is_paused(cluster.as_deref(), &*template) {
        return Ok(Next::After(RECHECK));
    }
    let config = match cluster_name {
        Some(name) => source(&ctx, &template, name).await,
        None => None,
    };
    let known = template
        .status
        .as_ref()
        .and_then(|status| status.node_info.as_ref()?.architecture.as_ref());
    if config.is_some() || known.is_none() {
        ctx.caches
            .machine_templates
            .write_status(
                &template,
                &capacity(&template.spec.template.spec, config.as_ref()),
            )
            .await?;
    }
    // One without a cluster gets an owner when it is first used, which wakes it.
    Ok(
        if config.is_none() && known.is_none() && cluster_name.is_some() {
            Next::After(RECHECK)
        } else {
            Next::Idle
        },
    )
}

/// The config of the Proxmox template, if that can be read now.
async fn source(
    ctx: &Context,
    template: &ProxmoxMachineTemplate,
    cluster: &str,
) -> Option<VmConfig> {
    let cluster = machine::proxmox_cluster_of(ctx, k8s::namespace(template), cluster)?;
    let connection = connection::connect(ctx, &cluster).await.ok()?;
    let (name, inventory) = (template.name_any(), connection.inventory()?.ok()?);
    let spec = &template.spec.template.spec;
    let image = spec
        .image_ref
        .as_ref()
        .map(|image| crate::image::offers(ctx, k8s::namespace(template), &image.name));
    let subject = Subject {
        image: image.as_ref(),
        ..Subject::new(&name, spec, &cluster.spec)
    };
    let copies = connection.templates(&subject, &inventory).await;
    copies.ok()?.into_iter().next().map(|copy| copy.config)
}
