//! The ProxmoxHostMaintenance controller.
//!
//! It finds the host's site, marks Machines for replacement, and reports. Machines migrate their own
//! VMs. All is derived afresh in each pass, from the objects and without a request to Proxmox.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use capve_api::capi::REMEDIATE_ANNOTATION;
use capve_api::names::{MAINTENANCE_FINALIZER, PROXMOX_CLUSTER_ANNOTATION};
use capve_api::{
    MachineProgress, MaintenanceState, MaintenanceStrategy, ProxmoxHostMaintenance, ProxmoxMachine,
};
use capve_plan::access::Access;
use capve_plan::maintenance::replacement::{Candidate, Verdict, has_other_host};
use capve_plan::maintenance::{self, Cordon, KnownSite, Order, progress};

use capve_plan::{Problem, Reason};
use kube::ResourceExt;
use serde_json::json;

use super::machine::Resident;
use crate::context::Context;
use crate::k8s::{self, Change, Error, Next};

/// The machines are looked at this often, and not at each change of one.
const RECHECK: Duration = Duration::from_secs(3);
const DRAINED: &str = "Drained";

type Maintenance = Arc<ProxmoxHostMaintenance>;

pub async fn run(ctx: Arc<Context>) {
    let attempt = |object: Maintenance, ctx: Arc<Context>| async move {
        let pass = reconcile(&ctx, object.clone()).await;
        pass.or_else(|error| ctx.after_failure(&*object, error))
    };
    let cache = &ctx.caches.maintenances;
    // One at a time, so that two of them never mark Machines of one group unaware of each other.
    (ctx.run_controller(
        "proxmoxhostmaintenance",
        cache,
        cache.triggers(Change::itself),
        1,
        attempt,
    ))
    .await;
}

async fn reconcile(ctx: &Context, mut object: Maintenance) -> Result<Next, Error> {
    let (cache, is_deleting) = (&ctx.caches.maintenances, k8s::is_deleting(&*object));
    if is_deleting && !k8s::has_finalizer(&*object, MAINTENANCE_FINALIZER) {
        return Ok(Next::Idle);
    }
    let (known, noted) = (
        known_sites(ctx, &object.spec.host).await,
        maintenance::noted_site(&object),
    );
    let site = match (&noted, maintenance::find_site(&object.spec, &known)) {
        (Some(noted), _) => noted.clone(),
        (None, Ok(found)) => found.id.clone(),
        // Another namespace's manager may know the site.
        (None, Err(_)) if ctx.options.namespace().is_some() => return Ok(Next::After(RECHECK)),
        (None, Err(_)) if is_deleting => return release(ctx, &object).await,
        (None, Err(problem)) => {
            return publish(ctx, &object, None, Vec::new(), Some(problem)).await;
        }
    };
    let views = Vec::from_iter(known.iter().filter(|one| one.id.may_be(&site)));
    let names = Vec::from_iter(views.iter().map(|one| one.name.as_str()));
    let guests = BTreeSet::from_iter(views.iter().flat_map(|one| &one.guests).copied());
    let name = names.first().map(ToString::to_string);
    if name.is_none() && ctx.options.namespace().is_some() && !has_own_lines(ctx, &object) {
        return Ok(Next::After(RECHECK));
    }
    if !is_deleting && (noted.is_none() || !k8s::has_finalizer(&*object, MAINTENANCE_FINALIZER)) {
        let metadata = json!({
            "annotations": {PROXMOX_CLUSTER_ANNOTATION: serde_json::to_string(&site.0)?},
            "finalizers": k8s::finalizers_with(&*object, MAINTENANCE_FINALIZER),
        });
        object = cache.patch(&object, json!({"metadata": metadata})).await?;
    }

    let (mut residents, mut unplaceable) = (Vec::new(), Vec::new());
    for machine in concerned(ctx, &object.spec.host, &guests) {
        match Resident::of(ctx, machine.clone()) {
            Some(resident) => residents.extend(resident.site.may_be(&site).then_some(resident)),
            None => unplaceable.extend(progress::unplaceable(&machine, &object.spec.host, &names)),
        }
    }
    let is_replacing = !is_deleting && object.spec.strategy == MaintenanceStrategy::Replace;
    if !is_replacing {
        unmark(ctx, &object, &residents).await?;
    }
    let Some(cordon) = Cordon::of(&object) else {
        return release(ctx, &object).await;
    };
    let mut lines = lines_of_other_managers(ctx, &object);
    if cordon.order != Order::Return {
        lines.extend(unplaceable);
    }
    for resident in &residents {
        let is_listed = (resident.record.vmid).is_some_and(|vmid| guests.contains(&vmid.get()));
        let listed =
            (is_listed && !resident.is_watched() && !resident.is_lost()).then_some(&*cordon.host);
        let obstacle = resident.obstacle();
        let Some(mut line) = view(resident, listed, obstacle.as_ref()).progress(&cordon) else {
            continue;
        };
        if is_replacing && line.state != MaintenanceState::Moved {
            (line.state, line.message) = replace(ctx, &object, resident).await?;
        }
        lines.push(line);
    }
    lines.sort_by(|one, other| (&one.namespace, &one.name).cmp(&(&other.namespace, &other.name)));
    if cordon.order == Order::Return && progress::remaining(&lines).next().is_none() {
        return release(ctx, &object).await;
    }
    let problem = progress::verdict(&cordon, &lines);
    publish(ctx, &object, name, lines, problem).await
}

/// Each site once for every cluster that has reached it.
async fn known_sites(ctx: &Context, host: &str) -> Vec<KnownSite> {
    let mut known = Vec::new();
    for cluster in ctx.caches.proxmox_clusters.all() {
        for access in Access::all(&cluster.spec) {
            let (Ok(id), Some(name)) = (access.site(&cluster), access.site_name(&cluster)) else {
                continue;
            };
            let connection = ctx.connect(&cluster, &access).await.ok();
            let inventory = connection.and_then(|connection| connection.inventory()?.ok());
            let hosts = match &inventory {
                Some(inventory) => inventory.hosts.keys().map(ToString::to_string).collect(),
                None => id.0.nodes.iter().map(ToString::to_string).collect(),
            };
            let guests = inventory.iter().flat_map(|inventory| &inventory.guests);
            let guests = guests.filter(|(_, guest)| guest.host.as_str() == host);
            known.push(KnownSite {
                id,
                name,
                hosts,
                guests: guests.map(|(vmid, _)| vmid.get()).collect(),
            });
        }
    }
    known
}

/// The machines whose status or record names the host, or that have the VMID of one of its `guests`.
fn concerned(ctx: &Context, host: &str, guests: &BTreeSet<u32>) -> Vec<Arc<ProxmoxMachine>> {
    let mut machines = ctx.caches.proxmox_machines.all();
    // A search of the text spares parsing the records of a whole fleet.
    machines.retain(|machine| {
        let record = k8s::annotation(&**machine, capve_api::names::RECORD_ANNOTATION);
        (machine.status.as_ref()).is_some_and(|status| status.proxmox_node.as_deref() == Some(host))
            || record.is_some_and(|text| text.contains(host))
            || machine
                .spec
                .vmid()
                .is_some_and(|vmid| guests.contains(&vmid))
    });
    machines
}

fn view<'a>(
    resident: &'a Resident,
    listed: Option<&'a str>,
    obstacle: Option<&'a Problem>,
) -> progress::Resident<'a> {
    progress::Resident {
        record: &resident.record,
        host: resident.host(),
        listed,
        is_lost: resident.is_lost(),
        is_paused: resident.is_paused(),
        is_deleting: k8s::is_deleting(&**resident.machine()),
        obstacle,
    }
}

fn lines(object: &Maintenance) -> impl Iterator<Item = &MachineProgress> {
    object.status.iter().flat_map(|status| &status.machines)
}

fn has_own_lines(ctx: &Context, object: &Maintenance) -> bool {
    lines(object).any(|line| Some(&*line.namespace) == ctx.options.namespace())
}

fn lines_of_other_managers(ctx: &Context, object: &Maintenance) -> Vec<MachineProgress> {
    let is_unseen = |line: &&MachineProgress| {
        ctx.options
            .namespace()
            .is_some_and(|own| own != line.namespace)
    };
    lines(object).filter(is_unseen).cloned().collect()
}

/// Marks the resident's Machine if its time has come, and says how it stands.
async fn replace(
    ctx: &Context,
    object: &Maintenance,
    resident: &Resident,
) -> Result<(MaintenanceState, Option<String>), Error> {
    let blocked = |why: &str| Ok((MaintenanceState::Blocked, Some(why.into())));
    let Some(owner) = resident.owner() else {
        return blocked("no Machine owns it");
    };
    if resident.is_paused() {
        return blocked("it or its Cluster is paused");
    }
    let inventory = match resident
        .connect(ctx)
        .await
        .ok()
        .and_then(|it| it.inventory())
    {
        Some(Ok(inventory)) => inventory,
        _ => {
            return Ok((
                MaintenanceState::Pending,
                Some("its cluster cannot reach the site".into()),
            ));
        }
    };
    let (desired, fellows) = (resident.desired(), resident.fellows(ctx));
    let owners = Vec::from_iter(
        fellows
            .iter()
            .filter_map(|one| ctx.caches.machines.owner_of(&**one)),
    );
    let others = Vec::from_iter(fellows.into_iter().filter_map(|one| Resident::of(ctx, one)));
    let beside = others
        .iter()
        .filter(|other| other.site.may_be(&resident.site));
    let taken = Vec::from_iter(beside.filter_map(Resident::host));
    let is_control_plane = desired.role == Some("control-plane");
    let candidate = Candidate {
        machine: owner,
        is_control_plane,
        group: &Vec::from_iter(owners.iter().map(Arc::as_ref)),
        replicas: resident
            .control_plane_replicas()
            .filter(|_| is_control_plane),
        has_other_host: has_other_host(&desired, &resident.record, &inventory, &taken),
    };
    match candidate.verdict(object.spec.max_parallel()) {
        Verdict::Refuse(why) => blocked(why),
        Verdict::Wait(why) => Ok((MaintenanceState::Pending, Some(why.into()))),
        Verdict::UnderWay(words) => Ok((MaintenanceState::Replacing, words)),
        Verdict::Mark => {
            let patch = json!({"metadata": {"annotations": {REMEDIATE_ANNOTATION: mark(object)}}});
            ctx.caches.machines.patch(owner, patch).await?;
            let message = format!(
                "its Machine is marked for remediation, for the maintenance of {}",
                object.spec.host
            );
            ctx.events
                .normal(&**resident.machine(), "Replacing", &message);
            Ok((MaintenanceState::Replacing, None))
        }
    }
}

/// Cluster API ignores the annotation's value, so that can say whose mark it is.
fn mark(object: &Maintenance) -> String {
    format!("ProxmoxHostMaintenance/{}", object.name_any())
}

/// Takes back the marks that no owner has acted on.
async fn unmark(ctx: &Context, object: &Maintenance, residents: &[Resident]) -> Result<(), Error> {
    for owner in residents.iter().filter_map(Resident::owner) {
        if k8s::annotation(&**owner, REMEDIATE_ANNOTATION) == Some(&mark(object))
            && !k8s::is_deleting(&**owner)
        {
            let patch = json!({"metadata": {"annotations": {REMEDIATE_ANNOTATION: null}}});
            ctx.caches.machines.patch(owner, patch).await?;
        }
    }
    Ok(())
}

async fn release(ctx: &Context, object: &Maintenance) -> Result<Next, Error> {
    (ctx.caches
        .maintenances
        .remove_finalizer(object, MAINTENANCE_FINALIZER))
    .await?;
    Ok(Next::Idle)
}

async fn publish(
    ctx: &Context,
    object: &Maintenance,
    site: Option<String>,
    machines: Vec<MachineProgress>,
    problem: Option<Problem>,
) -> Result<Next, Error> {
    let mut status = object.status.clone().unwrap_or_default();
    status.site = status.site.or(site);
    status.remaining = progress::remaining(&machines).count().try_into().ok();
    status.machines = machines;
    let drained = Problem::new(
        Reason::Drained,
        format!("no machine is on {}", object.spec.host),
    );
    let Problem { reason, message } = problem.as_ref().unwrap_or(&drained);
    k8s::set_condition(
        &mut status.conditions,
        object.metadata.generation,
        DRAINED,
        problem.is_none(),
        reason,
        message,
    );
    ctx.caches
        .maintenances
        .write_status(object, &status)
        .await?;
    Ok(Next::After(RECHECK))
}
