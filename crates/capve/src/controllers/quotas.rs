//! Keeps the identities' quotas in step with the stored machines, and asks them for room.

use capve_api::{ProxmoxIdentity, ProxmoxMachine, VmSize};
use capve_engine::Connection;
use capve_plan::fence::{self, Fence};
use capve_plan::orphan::MarkedVm;
use capve_plan::{OwnerKind, Problem, Record};
use kube::ResourceExt;

use crate::context::Context;

pub(super) fn enter(ctx: &Context, machine: &ProxmoxMachine, record: &Record) {
    ctx.quotas
        .lock()
        .enter(machine, record, |name| may_claim(ctx, record, name));
}

pub(super) fn enter_spare(ctx: &Context, record: &Record) {
    ctx.quotas
        .lock()
        .enter_record(record, None, |name| may_claim(ctx, record, name));
}

fn may_claim(ctx: &Context, record: &Record, identity: &str) -> bool {
    let identity = ctx.caches.identity(identity);
    identity.is_some_and(|identity| fence::users(&identity).contains(&*record.namespace))
}

/// Counts those of a site's `orphans` that may have been made under `identity`, so that removing a
/// machine's finalizer makes no room.
pub(super) fn count_orphans(ctx: &Context, identity: &ProxmoxIdentity, orphans: &[MarkedVm]) {
    let users = fence::users(identity);
    let own = orphans.iter().filter(|vm| {
        let owner = vm.notes.owner.as_ref();
        owner.is_some_and(|it| it.kind != OwnerKind::Image && users.contains(&*it.namespace))
            && Fence::of(identity).vmid(Some(vm.vmid)).is_ok()
    });
    let own = own.map(|vm| (vm.notes.owner.as_ref().map(|owner| owner.kind), vm.size));
    ctx.quotas.lock().set_orphans(&identity.name_any(), own);
}

pub(super) fn admitted(
    ctx: &Context,
    identity: &ProxmoxIdentity,
    namespace: &str,
) -> Result<(), Problem> {
    match ctx.caches.admits(identity, namespace) {
        true => Ok(()),
        false => Err(fence::not_admitted(&identity.name_any(), namespace)),
    }
}

/// A machine that has been let in goes on even if its namespace is withdrawn.
pub(super) async fn charge(
    ctx: &Context,
    identity: &ProxmoxIdentity,
    connection: &Connection,
    record: &Record,
    size: VmSize,
) -> Result<(), Problem> {
    let is_let_in = (ctx.quotas.lock().granted(record))
        .is_some_and(|charge| Some(&charge.identity) == identity.metadata.name.as_ref());
    if !is_let_in {
        admitted(ctx, identity, &record.namespace)?;
        count_orphans(ctx, identity, &connection.orphans(ctx).await?);
    }
    ctx.quotas.lock().charge(identity, record, size)
}
