//! The cloud-init drive that a clone gets from its template, and that gives way to the seed.
//!
//! Proxmox frees its volume under the storage's lock, and reports success even if it could not.
//! The name is fixed, so a volume that stays makes every later clone to this VMID fail.

use std::collections::BTreeSet;

use capve_proxmox_types::ConfigUpdate;

use super::{Needs, World, applied, disks};
use crate::{Action, ActionKind, HostVolume, Load, OwnedVm, QueueId, Reason, Step};

/// The VM has no cloud-init drive. `attach` is the update that removes it.
pub(super) fn replaced(world: &World, vm: &OwnedVm, attach: &ConfigUpdate) -> Needs {
    let mut volumes = vm.own_volumes();
    volumes.retain(|file| file.volume.is_cloud_init());
    let Some(first) = volumes.first().filter(|_| !attach.is_empty()) else {
        return Ok(());
    };
    if !volumes.is_subset(&world.record.volumes) {
        return Err(Step::Save(
            world.record.with(|record| record.volumes = volumes),
        ));
    }
    has_permit(world, first)?;
    applied(vm, attach.clone(), ActionKind::ReplaceCloudInit)
}

/// No volume of a replaced drive is left. The VM was read after the listing and has the VMID, so a
/// listed volume that its config lacks belongs to no guest.
pub(super) fn freed(world: &World, vm: &OwnedVm) -> Needs {
    let in_use = vm.own_volumes();
    let displaced: BTreeSet<_> = (world.record.cloud_init_volumes())
        .filter(|file| !in_use.iter().any(|used| file.is(&used.volume)))
        .filter(|file| !world.memory.dealt_with.contains(file))
        .cloned()
        .collect();
    let Some(first) = displaced.first() else {
        return Ok(());
    };
    let Some(existing) = disks::existing(world, &displaced)? else {
        let message = format!(
            "the storage cannot be listed, so the template's cloud-init volume may be left: run `pvesm free {}` on {}",
            first.volume, first.host
        );
        return world.warned(Reason::LeftBehind, message);
    };
    let Some(left) = displaced.intersection(existing).next() else {
        return Ok(());
    };
    has_permit(world, left)?;
    Err(Action::DeleteCloudInit(left.clone()).into())
}

/// It stays out of a capped queue, where a finished clone would wait behind all that are to come.
fn has_permit(world: &World, file: &HostVolume) -> Needs {
    world.admitted_to(QueueId {
        site: world.inventory.site.clone(),
        storage: world
            .inventory
            .host_storage(&file.host, file.volume.storage()),
        load: Load::Destroy,
    })
}
