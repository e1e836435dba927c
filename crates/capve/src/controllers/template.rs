//! Publishes what a ProxmoxMachineTemplate's machines will offer, so that the autoscaler can grow a
//! pool from zero. It also reports a missing Proxmox template, as an empty pool has no machine to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use capve_api::capi::Cluster;
use capve_api::{Overrides, ProxmoxCluster, ProxmoxMachineTemplate};
use capve_plan::{Problem, Reason, TemplateQuery, VmSpec, access::Access, capacity, effective};
use capve_proxmox::VmConfig;
use kube::ResourceExt;
use parking_lot::Mutex;

use super::harness::{Link, SiteAccess};
use crate::context::Context;
use crate::k8s::{self, Error, Next};

const CONCURRENCY: usize = 4;
/// Nothing announces to us that a Proxmox template has come or gone.
const RECHECK: Duration = Duration::from_secs(20);
const TEMPLATE_FOUND: &str = "TemplateFound";

/// By UID, the generation for which each object's capacity was read. From then on the inventory is
/// enough to see that the Proxmox template is still there.
type Published = Mutex<HashMap<Option<String>, Option<i64>>>;

enum Source {
    /// It cannot be looked for yet.
    Unknown,
    Listed,
    Read(VmConfig),
}

pub async fn run(ctx: Arc<Context>) {
    let (cache, published) = (&ctx.caches.machine_templates, Arc::<Published>::default());
    let changes = cache.triggers(|change| {
        if let Some(gone) = change.gone() {
            published.lock().remove(&gone.uid());
        }
        change.itself()
    });
    ctx.run_controller(
        "proxmoxmachinetemplate",
        cache,
        changes,
        CONCURRENCY,
        |template, ctx| reconcile(template, ctx, published.clone()),
    )
    .await;
}

async fn reconcile(
    template: Arc<ProxmoxMachineTemplate>,
    ctx: Arc<Context>,
    published: Arc<Published>,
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
    let (generation, before) = (template.metadata.generation, template.status.clone());
    let before = before.unwrap_or_default();
    let is_known = (before.node_info.as_ref()).is_some_and(|node| node.architecture.is_some());
    let is_current = is_known && published.lock().get(&template.uid()) == Some(&generation);
    let found = match cluster_name {
        Some(name) => source(&ctx, &template, name, is_current).await,
        None => Ok(Source::Unknown),
    };

    let spec = &template.spec.template.spec;
    let mut status = match &found {
        Ok(Source::Read(config)) => capacity(spec, Some(config)),
        _ if is_known => before.clone(),
        _ => capacity(spec, None),
    };
    status.conditions = before.conditions;
    match &found {
        Ok(Source::Unknown) => {}
        Ok(Source::Listed | Source::Read(_)) => status.conditions.clear(),
        // An outage is the cluster's to report, once the capacity no longer depends on it.
        Err(problem) if is_known && problem.reason.hides_the_truth() => {}
        Err(problem) => k8s::set_outcome(
            &mut status.conditions,
            generation,
            TEMPLATE_FOUND,
            Some(problem),
        ),
    }
    let cache = &ctx.caches.machine_templates;
    cache.write_status(&template, &status).await?;
    match found {
        Ok(Source::Read(_)) => published.lock().extend([(template.uid(), generation)]),
        // A template that comes back may be another.
        Err(problem) if !problem.reason.hides_the_truth() => {
            published.lock().remove(&template.uid());
        }
        _ => {}
    }
    // One without a cluster gets an owner when it is first used, which wakes it.
    Ok(cluster_name.map_or(Next::Idle, |_| Next::After(RECHECK)))
}

async fn source(
    ctx: &Context,
    template: &ProxmoxMachineTemplate,
    cluster: &str,
    listing_is_enough: bool,
) -> Result<Source, Problem> {
    let Some(cluster) = ctx
        .caches
        .proxmox_cluster_of(k8s::namespace(template), cluster)
    else {
        return Ok(Source::Unknown);
    };
    // The machines may be meant for a domain that has another site, or another template.
    let domains = cluster.spec.failure_domains.iter().filter(|domain| {
        Access::of_domain(&cluster.spec, domain).key.is_some()
            || (domain.overrides.as_ref()).is_some_and(Overrides::names_a_template)
    });
    let mut found = source_in(ctx, template, &cluster, None, listing_is_enough).await;
    for domain in domains {
        if found.is_err() {
            let there = source_in(
                ctx,
                template,
                &cluster,
                Some(&domain.name),
                listing_is_enough,
            );
            found = there.await.or(found);
        }
    }
    found
}

async fn source_in(
    ctx: &Context,
    template: &ProxmoxMachineTemplate,
    cluster: &Arc<ProxmoxCluster>,
    domain: Option<&str>,
    listing_is_enough: bool,
) -> Result<Source, Problem> {
    let site = SiteAccess::of(ctx, cluster, None, domain)?;
    let link = match site.link(ctx).await {
        Err(problem) if problem.reason == Reason::WaitingForClusterInfrastructure => None,
        link => link?,
    };
    let Some(Link {
        connection,
        inventory,
        ..
    }) = link
    else {
        return Ok(Source::Unknown);
    };
    let (name, identity) = (template.name_any(), site.identity.as_deref());
    let overrides = effective::overrides(&cluster.spec, &site.access(), domain);
    let spec = effective::machine(
        &template.spec.template.spec,
        &cluster.spec,
        overrides,
        identity,
        false,
    );
    let version = version_for(ctx, template);
    if spec.follows_version() && version.is_none() {
        return Ok(Source::Unknown);
    }
    let image = super::image::chosen(&ctx.caches, &site, &spec, version.as_deref());
    let desired = VmSpec {
        kubernetes_version: version.as_deref(),
        identity,
        ..VmSpec::new(&name, &spec, &cluster.spec).with_image(image.as_ref())
    };
    if listing_is_enough {
        let query = TemplateQuery::of(&desired)?;
        let allowed = query.allowed_in(&desired, &inventory)?;
        return query.find(&allowed).map(|_| Source::Listed);
    }
    let copies = connection.templates(&desired, &inventory).await?;
    let first = copies.into_iter().next();
    Ok(first.map_or(Source::Unknown, |copy| Source::Read(copy.config)))
}

/// The Kubernetes version of a MachineDeployment that uses `template`. Only those grow from zero.
fn version_for(ctx: &Context, template: &ProxmoxMachineTemplate) -> Option<String> {
    ctx.caches.deployments.all().iter().find_map(|deployment| {
        let machine = &deployment.spec.template.spec;
        let uses_it = deployment.metadata.namespace == template.metadata.namespace
            && template.metadata.name.as_ref() == Some(&machine.infrastructure_ref.name);
        machine.version.clone().filter(|_| uses_it)
    })
}
