//! What wakes a ProxmoxMachine.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use capve_api::capi::{Cluster, Machine};
use capve_api::names::{
    PROXMOX_CLUSTER_ANNOTATION, RECORD_ANNOTATION, SITES_ANNOTATION, USED_BY_ANNOTATION,
};
use capve_api::{AntiAffinity, ProxmoxCluster, ProxmoxIdentity, ProxmoxMachine};
use capve_plan::maintenance::{self, Cordon};
use futures::stream::{self, Stream, StreamExt, select_all};
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};

use super::state::Inbox;
use super::{Machines, audit, reservations};
use crate::context::Context;
use crate::k8s::{self, Change, Key, Trigger};
use capve_engine::News;

type Woken = Vec<ObjectRef<ProxmoxMachine>>;

pub(super) fn all<'a>(
    ctx: &'a Context,
    harness: &'a Machines,
) -> impl Stream<Item = Trigger<ProxmoxMachine>> + 'a {
    let caches = &ctx.caches;
    let machines = &caches.proxmox_machines;
    let news = ctx.connections.news().flat_map(move |news| {
        stream::iter(references(match news {
            News::Health => machines.all(),
            News::Guest(vmid) => machines.lookup(&Key::vmid(vmid)),
        }))
    });
    let ordinary = select_all([
        news.boxed(),
        audit::due(ctx, &harness.shared)
            .flat_map(|machine| stream::iter(references([machine])))
            .boxed(),
        caches.machines.triggers(move |change| {
            let changed = change.touches(|machine| {
                (
                    &machine.spec.bootstrap,
                    &machine.spec.failure_domain,
                    &machine.status,
                    machine.annotations(),
                )
            });
            change
                .versions()
                .filter(|_| changed)
                .take(1)
                .flat_map(|owner| owned_by(ctx, owner))
                .collect()
        }),
        caches.clusters.triggers(move |change| {
            if let Some(cluster) = change
                .new
                .as_ref()
                .filter(|_| change.touches(Cluster::is_paused))
            {
                let key = Key::cluster(k8s::namespace(&**cluster), &cluster.name_any());
                reservations::enter_all(ctx, machines.lookup(&key));
            }
            let changed =
                change.touches(|cluster| (&cluster.spec, cluster.is_infrastructure_provisioned()));
            change
                .versions()
                .filter(|_| changed)
                .take(1)
                .flat_map(|cluster| in_cluster(ctx, &**cluster, &cluster.name_any()))
                .collect()
        }),
        caches
            .proxmox_clusters
            .triggers(move |change| of_proxmox_cluster(ctx, change)),
        caches
            .identities
            .triggers(move |change| of_identity(ctx, change)),
        caches.maintenances.triggers(move |change| {
            let changed = change.touches(|it| (Cordon::of(it), maintenance::noted_site(it)));
            references(if changed { machines.all() } else { Vec::new() })
        }),
        machines.triggers(move |change| of_neighbour(ctx, change)),
    ]);
    let urgent = select_all([
        caches.claims.triggers(|change| {
            change
                .versions()
                .filter_map(|claim| claimant(&**claim))
                .collect()
        }),
        caches.addresses.triggers(move |change| {
            let claims = change.versions().filter_map(|address| {
                caches
                    .claims
                    .get(k8s::namespace(&**address), &address.spec.claim_ref.name)
            });
            claims.filter_map(|claim| claimant(&*claim)).collect()
        }),
    ]);
    stream::select(ordinary.map(Trigger::Ordinary), urgent.map(Trigger::Urgent))
}

/// Follows a machine's own change, whether or not this manager reconciles it.
pub(super) fn changed(ctx: &Context, inbox: &Inbox, change: &Change<ProxmoxMachine>) {
    if let Some(gone) = change.gone() {
        inbox.audits.lock().remove(&gone.metadata.uid);
        inbox.missing_nodes.forget(gone);
        inbox.labelled.forget(gone);
        ctx.departures.fetch_add(1, Ordering::Relaxed);
        (ctx.connections.sites).release(k8s::namespace(gone), super::name(gone));
        (ctx.quotas.lock()).remove(k8s::namespace(gone), super::name(gone));
    }
    let moved = change.touches(|machine| {
        let status = machine
            .status
            .as_ref()
            .map(|status| (&status.proxmox_node, &status.vm_status, &status.network));

        (
            k8s::annotation(machine, RECORD_ANNOTATION),
            status,
            machine.phase(),
            k8s::is_paused(None, machine),
        )
    });
    reservations::enter_all(ctx, change.new.clone().filter(|_| moved));
}

fn of_proxmox_cluster(ctx: &Context, change: &Change<ProxmoxCluster>) -> Woken {
    if let (Some(gone), None) = (&change.old, &change.new) {
        ctx.connections.close(gone);
        ctx.metrics
            .orphans(k8s::namespace(&**gone), &gone.name_any(), None);
    }
    let changed =
        change.touches(|cluster| (&cluster.spec, cluster.owner_references(), notes(cluster)));
    let versions = change.versions().filter(|_| changed).last().into_iter();
    let named = versions.filter_map(|cluster| {
        Some((
            cluster,
            k8s::owner_name::<Cluster>(&**cluster).or_else(|| k8s::cluster_name(&**cluster))?,
        ))
    });
    let woken: Woken = named
        .flat_map(|(cluster, name)| in_cluster(ctx, &**cluster, name))
        .collect();
    let has_other_site = change.touches(|cluster| {
        let access = cluster
            .status
            .as_ref()
            .map(|status| (&status.site, &status.sites));
        (notes(cluster), access, &cluster.spec.failure_domains)
    });
    if let Some(cluster) = change.new.as_ref().filter(|_| has_other_site) {
        reservations::enter_all(ctx, ctx.caches.machines_of(cluster));
    }
    woken
}

fn notes(cluster: &ProxmoxCluster) -> [Option<&str>; 2] {
    [PROXMOX_CLUSTER_ANNOTATION, SITES_ANNOTATION].map(|key| k8s::annotation(cluster, key))
}

/// Machines that must keep apart have to say when one joins or leaves their host.
fn of_neighbour(ctx: &Context, change: &Change<ProxmoxMachine>) -> Woken {
    fn host(machine: &ProxmoxMachine) -> Option<&String> {
        let status = machine
            .status
            .as_ref()
            .filter(|_| machine.is_provisioned() && !k8s::is_deleting(machine));
        status?.proxmox_node.as_ref()
    }
    let must_keep_apart =
        |machine: &ProxmoxMachine| machine.spec.anti_affinity() == AntiAffinity::Required;
    let moved = change
        .versions()
        .filter(|it| must_keep_apart(it) && change.touches(host));
    let neighbours = moved.flat_map(|moved| {
        let key = Key::cluster(
            k8s::namespace(&**moved),
            k8s::cluster_name(&**moved).unwrap_or_default(),
        );
        let all = ctx.caches.proxmox_machines.lookup(&key).into_iter();
        all.filter(move |other| host(other).is_some() && host(other) == host(moved))
    });
    references(neighbours)
}

fn of_identity(ctx: &Context, change: &Change<ProxmoxIdentity>) -> Woken {
    let changed = change.touches(|it| (&it.spec, k8s::annotation(it, USED_BY_ANNOTATION)));
    let Some(identity) = change.new.as_ref().filter(|_| changed) else {
        return Vec::new();
    };
    let clusters = (ctx.caches.proxmox_clusters).lookup(&Key::identity(&identity.name_any()));
    let machines = Vec::from_iter(clusters.iter().flat_map(|one| ctx.caches.machines_of(one)));
    reservations::enter_all(ctx, machines.clone());
    references(machines)
}

/// The machines of the Cluster `name` beside `neighbour`. A new one may not have its label yet.
fn in_cluster(ctx: &Context, neighbour: &impl Resource, name: &str) -> Woken {
    let key = Key::cluster(k8s::namespace(neighbour), name);
    let mut woken = references(ctx.caches.proxmox_machines.lookup(&key));
    woken.extend(
        ctx.caches
            .machines
            .lookup(&key)
            .iter()
            .flat_map(|owner| owned_by(ctx, owner)),
    );
    woken
}

fn owned_by(ctx: &Context, owner: &Machine) -> Woken {
    references(ctx.caches.proxmox_machines.lookup(&Key::owner(
        k8s::namespace(owner),
        &Machine::kind(&()),
        &owner.name_any(),
    )))
}

fn claimant(claim: &impl Resource) -> Option<ObjectRef<ProxmoxMachine>> {
    Some(k8s::object_ref(
        k8s::namespace(claim),
        k8s::owner_name::<ProxmoxMachine>(claim)?,
    ))
}

fn references(machines: impl IntoIterator<Item = Arc<ProxmoxMachine>>) -> Woken {
    machines
        .into_iter()
        .map(|machine| k8s::object_ref(k8s::namespace(&*machine), super::name(&machine)))
        .collect()
}
