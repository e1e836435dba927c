//! Removes everything of a machine from Proxmox: the VM, then what a destroy leaves.

use capve_proxmox_types::ConfigUpdate;

use super::{
    Needs, World, applied, disks, high_availability::confinement_name, locks, marks, seed_files,
    separation,
};
use crate::{
    Action, ActionKind, HostVolume, Load, OwnedVm, Power, Query, Reason, Step, Vm,
    hardware::invalid, spare,
};

/// The storage plugins that Proxmox can replicate.
const REPLICABLE: [&str; 2] = ["zfspool", "btrfs"];

pub(super) fn gone(world: &World) -> Needs<Reason> {
    world.idle()?;
    match world.vm()? {
        Vm::Ours(vm) => return Err(destroyed(world, vm)?),
        Vm::Undecided { host, vmid, lock } => return Err(world.locked(host, *vmid, lock)),
        Vm::Absent => disks::freed(world)?,
        // The new owner of the ID may have reused our disks' names.
        Vm::Foreign(_) | Vm::Unproven(_) => (),
    }
    if !world.record.started {
        world.not_elsewhere()?;
    }
    world.settled(Reason::Deleting)?;
    seed_files::cleared(world, None)?;
    world.vmid_settled(Reason::Deleting)?;
    separation::left(world)?;
    unconfined(world)?;
    Ok(Reason::Deleting)
}

/// The next step towards destroying `vm`.
pub(super) fn destroyed(world: &World, vm: &OwnedVm) -> Needs<Step> {
    world.idle()?;
    world.unlocked_or_hibernated(vm)?;
    // A destroy carries no digest, so it must not race a machine for a spare.
    if spare::may_be_taken(vm, world.record) && !locks::is_hibernated(vm) {
        applied(
            vm,
            marks::with_role(world, vm, spare::WITHDRAWN)?,
            ActionKind::WithdrawSpare,
        )?;
    }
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
    seed_files::noted(world, vm)?;
    separation::left(world)?;
    out_of_ha(world, vm)?;
    unprotected(world, vm)?;
    stopped(world, vm)?;
    unreplicated(world, vm)?;
    if world.record.adopted {
        // CAPMOX's ISO may be deleted only while its VM is there to prove it.
        seed_files::cleared(world, Some(vm))?;
    }
    // While the VM stands, no other guest can take its VMID and be hit by a late request.
    world.vmid_settled(Reason::Deleting)?;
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

/// A guest that runs is asked to shut down until its time is up. One that is paused cannot react.
fn stopped(world: &World, vm: &OwnedVm) -> Needs {
    let began = world.memory.shutdown_began.unwrap_or(world.now);
    let left = (began + world.desired.shutdown_timeout()).saturating_sub(world.now);
    match (world.power(vm)?, left.as_secs()) {
        (Power::Stopped, _) => Ok(()),
        (Power::Running, seconds @ 1..) if world.record.ran => {
            Err(Action::Shutdown(vm.clone(), seconds).into())
        }
        _ => Err(Action::Stop(vm.clone()).into()),
    }
}

/// Under HA a stop is only a request, which takes two of its rounds, and which its `error` state
/// refuses. A token that may not do this still gets there that way, and the destroy purges the rest.
fn out_of_ha(world: &World, vm: &OwnedVm) -> Needs {
    let is_stopped = *world.power(vm)? == Power::Stopped;
    let query = Query::Power(vm.host().clone(), vm.vmid());
    let is_managed = ask!(world, query, Power(_, is_managed) => *is_managed)?;
    match (is_managed, world.has_given_up(ActionKind::RemoveHa)) {
        (true, false) => Err(Action::RemoveHa(vm.clone()).into()),
        (true, true) if !is_stopped && world.is_failing(ActionKind::Stop) => {
            let message = format!(
                "HA does not stop VM {0}, and the token cannot take it out of HA: run `ha-manager remove vm:{0}`",
                vm.vmid()
            );
            world.warned(Reason::DeletionFailed, message)
        }
        _ => Ok(()),
    }
}

fn unprotected(world: &World, vm: &OwnedVm) -> Needs {
    if !vm.config().is_protected() {
        return Ok(());
    }
    // Its lock forbids the change, and its protection forbids dropping the saved state.
    if locks::is_hibernated(vm) {
        world.vmid_settled(Reason::Deleting)?;
        return Err(Action::Start(vm.clone()).into());
    }
    let mut update = ConfigUpdate::new();
    (update.set("protection", false)).map_err(invalid("templateID"))?;
    applied(vm, update, ActionKind::Unprotect)
}

/// A destroy only forgets a replication job, and leaves whole disks on the other host.
fn unreplicated(world: &World, vm: &OwnedVm) -> Needs {
    let mut disks = vm.own_volumes();
    disks.retain(|disk| {
        let storage = world.inventory.storage(vm.host(), disk.volume.storage());
        storage.is_some_and(|storage| REPLICABLE.contains(&storage.kind.as_str()))
    });
    if disks.is_empty() {
        return Ok(());
    }
    let mut jobs = ask!(world, Query::Replication(vm.vmid()), Replication(jobs) => jobs.clone())?;
    jobs.sort_by_key(|job| job.is_being_removed);
    for job in jobs {
        if !world.has_given_up(ActionKind::RemoveReplication) {
            return Err(Action::RemoveReplication(vm.clone(), job).into());
        }
        let cures: Vec<_> = (disks.iter())
            .map(|disk| format!("`pvesm free {}`", disk.volume))
            .collect();
        let message = format!(
            "the replication job {} could not be removed, so its replicas stay: run {} on {}",
            job.id,
            cures.join(" and "),
            job.target
        );
        world.warned(Reason::LeftBehind, message)?;
    }
    Ok(())
}

/// The VM's own HA group or rule is gone. A record from a backup may not know of it.
fn unconfined(world: &World) -> Needs {
    let (record, memory) = (world.record, world.memory);
    let asked = world.desired.high_availability().is_some() && !memory.is_first_hand;
    let may_exist = (record.ha.is_some() || asked) && !memory.unconfined;
    let Some(vmid) = record.vmid.filter(|_| may_exist) else {
        return Ok(());
    };
    let name = confinement_name(record)?;
    if !world.has_given_up(ActionKind::UnconfineHa) {
        return Err(Action::UnconfineHa(name, vmid).into());
    }
    let message = format!(
        "the HA rule or group {name} could not be removed. If there is one, run `ha-manager rules remove {name}`, \
         or on Proxmox VE 8 `ha-manager groupremove {name}`"
    );
    world.warned(Reason::LeftBehind, message)
}
