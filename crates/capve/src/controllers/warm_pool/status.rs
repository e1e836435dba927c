//! A warm pool's status: a line for each spare, and what they add up to.

use std::sync::Arc;

use capve_api::ProxmoxWarmPool;
use capve_plan::warm_pool::{Finding, verdict};
use capve_plan::{Inventory, Problem};

use crate::context::Context;
use crate::k8s::{self, Error};

/// Without `found`, the spares could not be looked at. An `obstacle` goes before what they report.
pub(super) async fn write(
    ctx: &Context,
    pool: &Arc<ProxmoxWarmPool>,
    found: Option<(&[Finding], &Inventory)>,
    mut obstacle: Option<Problem>,
) -> Result<(), Error> {
    let (mut status, generation) = (
        pool.status.clone().unwrap_or_default(),
        pool.metadata.generation,
    );
    if let Some((findings, inventory)) = found {
        let ready = findings
            .iter()
            .filter(|one| one.is_ready(inventory))
            .count();
        status.replicas = findings
            .iter()
            .filter(|one| one.counts())
            .count()
            .try_into()
            .ok();
        status.ready_replicas = ready.try_into().ok();
        status.spares = findings.iter().map(Finding::line).collect();
        obstacle = obstacle.or_else(|| verdict(pool, findings, ready));
    }
    k8s::set_outcome(
        &mut status.conditions,
        generation,
        "Ready",
        obstacle.as_ref(),
    );
    k8s::set_paused(&mut status.conditions, generation, false);
    let before = k8s::find_condition(pool.conditions(), "Ready").map(|ready| ready.reason.as_str());
    ctx.caches.warm_pools.write_status(pool, &status).await?;
    if let Some(problem) =
        obstacle.filter(|it| !it.reason.is_progress() && before != Some(it.reason.as_str()))
    {
        ctx.events
            .warning(&**pool, problem.reason, &problem.message);
    }
    Ok(())
}

pub(super) async fn paused(ctx: &Context, pool: &Arc<ProxmoxWarmPool>) -> Result<(), Error> {
    let mut status = pool.status.clone().unwrap_or_default();
    k8s::set_paused(&mut status.conditions, pool.metadata.generation, true);
    ctx.caches
        .warm_pools
        .write_status(pool, &status)
        .await
        .map(drop)
}
