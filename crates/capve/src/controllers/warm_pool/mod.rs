//! The ProxmoxWarmPool controller: keeps a pool's spares, and forgets those that machines have taken.

mod filling;
mod scope;
mod status;

use std::sync::Arc;

use capve_api::names::RECORD_ANNOTATION;
use capve_api::{ProxmoxMachine, ProxmoxWarmPool};
use capve_plan::origin;
use capve_plan::spare::SpareOffer;
use capve_plan::warm_pool::PoolRecord;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;

use self::scope::{Doubts, PoolScope};
use super::harness::{Harness, Scope, SiteAccess};
use super::quotas;
use crate::context::Context;
use crate::k8s::{self, Change, Key, Trigger};

const CONCURRENCY: usize = 8;

/// The spares count towards their identities' limits as soon as this is called.
pub(crate) fn run(ctx: Arc<Context>) -> impl Future<Output = ()> {
    for record in ctx
        .caches
        .warm_pools
        .all()
        .iter()
        .flat_map(|pool| PoolRecord::of(pool))
    {
        record
            .records()
            .for_each(|spare| quotas::enter_spare(&ctx, spare));
    }
    async move {
        let pools = Harness::<PoolScope>::new();
        let triggers = (ctx.caches.proxmox_machines)
            .triggers(|change| of_claimant(&ctx, &pools.shared, change));
        pools.run(&ctx, triggers, CONCURRENCY).await;
    }
}

/// The pools whose spare a machine has claimed or let go.
fn of_claimant(
    ctx: &Context,
    doubts: &Doubts,
    change: &Change<ProxmoxMachine>,
) -> Vec<Trigger<ProxmoxWarmPool>> {
    let has_pools = |machine: &Arc<ProxmoxMachine>| {
        ctx.caches
            .warm_pools
            .first(&Key::warm_pools(k8s::namespace(&**machine)))
            .is_some()
    };
    if !change.versions().any(has_pools)
        || !change.touches(|machine| k8s::annotation(machine, RECORD_ANNOTATION))
    {
        return Vec::new();
    }
    let mut woken = Vec::new();
    for spare in change
        .versions()
        .filter_map(|machine| origin::own_record(machine)?.spare)
    {
        for pool in ctx.caches.warm_pools.lookup(&Key::uuid(spare.uuid)) {
            doubts.lock().insert(spare.uuid);
            woken.push(Trigger::Ordinary(ObjectRef::from_obj(&*pool)));
        }
    }
    woken
}

/// The spares that a new machine of `namespace` may take, which reaches Proxmox by `way`.
pub(super) fn offers(ctx: &Context, namespace: &str, way: &SiteAccess) -> Vec<SpareOffer> {
    let mut offers = Vec::new();
    for pool in ctx.caches.warm_pools.lookup(&Key::warm_pools(namespace)) {
        let (record, scope) = (PoolRecord::of(&pool), PoolScope::of(ctx, pool.clone()));
        let is_open = !k8s::is_deleting(&*pool)
            && !k8s::is_being_moved(&*pool)
            && !k8s::is_paused(scope.cluster(), &*pool);
        let sites = scope.site().ok().and_then(SiteAccess::id).zip(way.id());
        if let Ok(record) = record
            && is_open
            && sites.is_some_and(|(its, own)| its.may_be(&own))
        {
            let identity = way.identity.as_ref().map(|identity| identity.name_any());
            offers.extend(
                record
                    .on_offer()
                    .filter(|spare| spare.identity == identity)
                    .filter_map(SpareOffer::of),
            );
        }
    }
    offers
}
