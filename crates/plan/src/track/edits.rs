//! Brings edits of `tags`, `description`, `startOnHostBoot` and `pool` to a VM that has run.
//!
//! The record tells whether there is an edit, so without one Proxmox is asked nothing.

use super::{Needs, World, applied};
use crate::{
    Action, ActionKind, History, LiveSettings, OwnedVm, Query, Reason, Step, edits,
    hardware::invalid,
};

pub(super) fn followed(world: &World) -> Needs<Reason> {
    let (record, wanted) = (world.record, LiveSettings::of(&world.desired));
    if record.live.is_only(&wanted) {
        return Ok(Reason::Ready);
    }
    // An empty history is complete with this, so a VM of an earlier release stays as it is.
    if let Some(history) = record.live.extended(&wanted) {
        return Err(Step::Save(record.with(|record| record.live = history)));
    }
    let vm = world.own_vm()?;
    let update = edits::update(&world.desired, record, vm.config())?;
    if !update.is_empty() {
        world.unlocked(vm)?;
    }
    applied(vm, update, ActionKind::Edit)?;
    if record.live.is_edited(|one| &one.pool) {
        in_its_pool(world, vm)?;
    }
    Err(Step::Save(
        record.with(|record| record.live = History::only(&wanted)),
    ))
}

/// Without a pool in the manifest, the VM leaves only one that the manifest put it in.
fn in_its_pool(world: &World, vm: &OwnedVm) -> Needs {
    // A failure domain that is gone has taken its pool with it, which is no edit.
    if let Some(name) = world.desired.failure_domain {
        world.desired.domain(name)?;
    }
    let present = ask!(world, Query::Pool(vm.vmid()), Pool(pool) => pool)?;
    let was_asked = |pool| {
        world
            .record
            .live
            .iter()
            .any(|one| one.pool.as_ref() == Some(pool))
    };
    match (world.desired.pool_id()?, present) {
        (Some(pool), present) if Some(pool.as_str()) != present.as_deref() => {
            Err(Action::MoveToPool(vm.clone(), pool).into())
        }
        (None, Some(pool)) if was_asked(pool) => {
            let pool = pool.parse().map_err(invalid("pool"))?;
            Err(Action::LeavePool(vm.clone(), pool).into())
        }
        _ => Ok(()),
    }
}
