//! Keeps the sites' reservations and the identities' quotas in step with the stored machines, those
//! that other managers reconcile included.

use std::sync::Arc;

use capve_api::ProxmoxMachine;
use capve_plan::origin;
use capve_plan::reservation::Entry;

use super::scope::MachineScope;
use crate::context::Context;
use crate::controllers::{harness::Scope, quotas};
use crate::k8s;

pub(super) fn enter_all(ctx: &Context, machines: impl IntoIterator<Item = Arc<ProxmoxMachine>>) {
    for machine in machines {
        enter(ctx, machine);
    }
}

fn enter(ctx: &Context, machine: Arc<ProxmoxMachine>) -> Option<()> {
    let record = origin::own_record(&machine)?;
    quotas::enter(ctx, &machine, &record);
    let scope = MachineScope::of(ctx, machine);
    // The site is one that the cluster's credentials are held to, whatever the record names.
    let (way, sites) = (scope.site().ok()?, &ctx.connections.sites);
    let site = sites.get(&way.access().site(&way.cluster).ok()?, ctx.clock);
    let is_paused = k8s::is_paused(scope.cluster(), &*scope.machine);
    let entry = Entry::stored(&scope.machine, &record, scope.group(), is_paused);
    let has_access = way.access().is_available(&way.cluster);
    sites.enter(&site, &record, entry, has_access);
    Some(())
}
