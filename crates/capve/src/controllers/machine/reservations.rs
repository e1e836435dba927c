//! Keeps the ledger in step with the stored machines, those that other managers reconcile included.

use std::sync::Arc;

use capve_api::ProxmoxMachine;
use capve_plan::origin;
use capve_plan::reservation::Entry;

use super::scope::MachineScope;
use crate::connection;
use crate::context::Context;
use crate::controllers::cluster;

/// Runs before the first placement.
pub(super) fn enter_all(ctx: &Context) {
    ctx.connections.fleet.ledger.keep_time_by(ctx.clock);
    ctx.caches
        .proxmox_machines
        .all()
        .into_iter()
        .for_each(|machine| enter(ctx, machine));
}

pub(super) fn enter(ctx: &Context, machine: Arc<ProxmoxMachine>) {
    let Some(record) = origin::own_record(&machine) else {
        return;
    };
    let scope = MachineScope::of(ctx, machine);
    // The site is the one that the cluster's credentials are held to, whatever the record names.
    let Some(cluster) = scope.proxmox_cluster.as_deref() else {
        return;
    };
    let Ok(identity) = connection::noted_identity(cluster) else {
        return;
    };
    ctx.connections.fleet.ledger.enter_stored(
        &connection::site(&identity),
        &record,
        Entry::stored(&scope.machine, &record, scope.group()),
        cluster::is_available(cluster),
    );
}
