//! Removes everything of a machine from Proxmox: the VM, then what a destroy leaves.

use std::collections::BTreeSet;

use capve_proxmox::ConfigUpdate;

use super::{Needs, applied, high_availability::confinement_name, seed_files};
use crate::{
    Action, HostVolume, Load, Look, OwnedVm, Power, Purpose, Reason, Step, Vm, World,
    hardware::invalid,
};

pub(super) fn gone(world: &World) -> Needs<Reason> {
    world.idle()?;
    match world.vm()? {
        Vm::Ours(vm) => return Err(destroyed(world, vm)?),
        Vm::Undecided { host, vmid, lock } => return Err(world.locked(host, *vmid, lock)),
        Vm::Absent => disks_freed(world)?,
        // The new owner of the ID may have reused our disks' names.
        Vm::Foreign(_) => (),
    }
    world.settled(Reason::Deleting)?;
    seed_files::deleted_from_storage(world, None, Reason::Deleting)?;
    if let (Some(_), Some(vmid)) = (world.record.ha, world.record.vmid)
        && !world.witnessed.unconfined
    {
        return Err(Action::UnconfineHa(confinement_name(world.record)?, vmid).into());
    }
    Ok(Reason::Deleting)
}

/// The next step towards destroying `vm`.
pub(super) fn destroyed(world: &World, vm: &OwnedVm) -> Needs<Step> {
    world.idle()?;
    world.unlocked(vm)?;
    seed_files::inherited_noted(world, vm)?;
    let mut volumes = vm.own_volumes();
    // One that was replaced is in no config, and may still exist.
    let is_own = |noted: &&HostVolume| volumes.iter().any(|own| noted.is(&own.volume));
    let replaced = world
        .record
        .cloud_init_volumes()
        .filter(|noted| !is_own(noted));
    let replaced: Vec<_> = replaced.cloned().collect();
    volumes.extend(replaced);
    if volumes != world.record.volumes {
        return Ok(Step::Save(
            world.record.with(|record| record.volumes = volumes),
        ));
    }
    if vm.config().is_protected() {
        let mut update = ConfigUpdate::new();
        update
            .set("protection", false)
            .map_err(invalid("templateID"))?;
        applied(vm, update, Purpose::Unprotect)?;
    }
    if *world.power(vm)? != Power::Stopped {
        return Ok(Action::Stop(vm.clone()).into());
    }
    if let Some(first) = volumes.first() {
        world.admitted(
            &world
                .inventory
                .host_storage(vm.host(), first.volume.storage()),
            Load::Destroy,
        )?;
    }
    Ok(Action::Destroy(vm.clone()).into())
}

/// None of the volumes that were noted before a destroy is left.
///
/// The caller has seen the VMID free after they were listed. A listed volume therefore belongs to
/// no guest, and while it exists no new guest can be given its name.
pub(super) fn disks_freed(world: &World) -> Needs {
    let noted: BTreeSet<_> = world
        .record
        .volumes
        .difference(&world.witnessed.dealt_with)
        .cloned()
        .collect();
    if noted.is_empty() {
        return Ok(());
    }
    let Some(existing) = &world.seen.volumes else {
        noted
            .iter()
            .try_for_each(|disk| world.reachable(&world.inventory.way_to(disk)))?;
        return Err(Look::Volumes(noted).into());
    };
    match noted.intersection(existing).next() {
        Some(disk) => Err(Action::DeleteDisk(disk.clone()).into()),
        None => Ok(()),
    }
}
