//! From nothing to a VM that is configured, seeded and marked as started.

use std::collections::BTreeSet;

use capve_api::CloneRoute;
use capve_proxmox::{PoolId, StorageId, VmId};

use super::{Needs, applied, cloud_init_drive, seed_files, teardown};
use crate::hardware::{self, invalid};
use crate::{
    Action, GuestSettings, Host, HostVolume, Look, OwnedVm, Placement, Power, Problem, Purpose,
    Reason, Step, Vm, World, boot, clone_request, planned_network, seed_drive,
};

pub(super) fn ready_to_start(world: &World) -> Needs<Reason> {
    clone_task_recorded(world)?;
    // Only the resize and the upload run side by side, and they begin in one pass.
    if world.seen.vm.is_none() {
        world.idle()?;
        queued_before_looking(world)?;
    }
    let vm = match world.vm()? {
        Vm::Absent => return Err(cloned(world)?),
        Vm::Foreign(holder) => return Err(another_vmid(world, holder)?),
        Vm::Undecided { host, vmid, lock } => return Err(world.locked(host, *vmid, lock)),
        Vm::Ours(vm) => vm,
    };
    let (subject, record, config) = (&world.subject, world.record, vm.config());
    world.unlocked(vm)?;
    whole(world, vm)?;
    applied(
        vm,
        hardware::settings(subject, record, config)?,
        Purpose::Configure,
    )?;
    on_its_host(world, vm)?;
    applied(
        vm,
        hardware::data_disks(subject, config)?,
        Purpose::AddDisks,
    )?;

    let settings = GuestSettings::new(
        subject,
        record,
        &world.inventory.site,
        vm,
        world.addresses()?,
    )?;
    if let Some((slot, gib)) = hardware::growth(subject, config)?
        && world.witnessed.resized != Some((slot, gib))
        && world.finished(&[Purpose::Resize]).is_ok()
    {
        return Err(Action::Resize {
            vm: vm.clone(),
            slot,
            gib,
        }
        .into());
    }
    let seed = seed_files::uploaded(world, vm, settings, None)?;
    world.idle()?;
    let attach = seed_drive::attach(subject, config, &seed.volume)?;
    cloud_init_drive::replaced(world, vm, &attach)?;
    applied(vm, attach, Purpose::Attach)?;
    applied(vm, boot::order(subject, config)?, Purpose::BootOrder)?;

    // Someone started it early, so it runs without its seed and with changes pending.
    if *world.power(vm)? != Power::Stopped {
        return Err(Action::Stop(vm.clone()).into());
    }
    cloud_init_drive::freed(world, vm)?;
    let format = format(world)?;
    Err(Step::Save(record.with(|record| {
        record.started = true;
        record.clone_task = None;
        record.seed.format = Some(format);
        record.volumes.clear();
    })))
}

/// Saves the clone's task, and with it the first seed's name, which spares a write.
fn clone_task_recorded(world: &World) -> Needs {
    let (task, record) = (&world.witnessed.clone_task, world.record);
    if task.is_none() || *task == record.clone_task {
        return Ok(());
    }
    let record = record.with(|record| record.clone_task.clone_from(task));
    let host = record
        .placement
        .as_ref()
        .map(|placement| &placement.host)
        .filter(|_| record.seed.files.is_empty());
    let named = host.and_then(|host| seed_files::with_next_name(world, &record, host, false).ok());
    Err(named.unwrap_or(Step::Save(record)))
}

/// A machine that has yet to be cloned waits for its turn without asking Proxmox anything.
fn queued_before_looking(world: &World) -> Needs {
    let record = world.record;
    let listed = record
        .vmid
        .is_some_and(|vmid| world.inventory.guests.contains_key(&vmid));
    match &record.placement {
        Some(placement) if !listed && record.clone_task.is_none() && !world.witnessed.unsettled => {
            its_turn(world, placement)
        }
        _ => Ok(()),
    }
}

fn its_turn(world: &World, placement: &Placement) -> Needs {
    planned_network(&world.subject, world.record, world.addresses()?)?;
    world.admitted(&placement.clone_storage, world.clone_load())
}

fn format(world: &World) -> Needs<capve_seed::Format> {
    Ok(world.seen.format.clone().ok_or(Look::Format)??)
}

/// Clones, once the place that was chosen has been stored and still fits.
fn cloned(world: &World) -> Needs<Step> {
    let record = world.record;
    teardown::disks_freed(world)?;
    let written = written_vmid(world)?;
    let is_spent = match record.vmid_from_user {
        true => written != record.vmid,
        false => world.witnessed.must_start_over && record.vmid.is_some(),
    };
    if is_spent {
        return with_vmid(world, written);
    }
    if let Some(placement) = &record.placement {
        its_turn(world, placement)?;
        format(world)?;
    }
    let (vmid, placement) = world.seen.placement.as_ref().ok_or(Look::Placement)?;
    if (record.vmid, record.placement.as_ref()) == (Some(*vmid), Some(placement)) {
        return Ok(Action::Clone(clone_request(&world.subject, record, *vmid, placement)?).into());
    }
    // A late clone would be judged by the wrong placement.
    if record.placement.is_some() {
        world.settled(Reason::Cloning)?;
    }
    Ok(Step::Save(record.with(|record| {
        record.vmid = Some(*vmid);
        record.placement = Some(placement.clone());
    })))
}

/// The VMID in the spec, unless capve put it there.
fn written_vmid(world: &World) -> Result<Option<VmId>, Problem> {
    let written = world
        .subject
        .spec
        .vmid()
        .filter(|_| world.record.vmid_from_user);
    written
        .map(VmId::new)
        .transpose()
        .map_err(invalid("virtualMachineID"))
}

fn another_vmid(world: &World, holder: &str) -> Needs<Step> {
    let (record, written) = (world.record, written_vmid(world)?);
    if written == record.vmid {
        let vmid = record.vmid.map(VmId::get).unwrap_or_default();
        let message = format!(
            "spec.virtualMachineID: {vmid} belongs to {holder}: choose another, or remove that guest"
        );
        return Ok(Problem::new(Reason::VmIdUnavailable, message).into());
    }
    with_vmid(world, written)
}

/// Gives up the VMID for the one that the user has `written`, or else for a new choice.
fn with_vmid(world: &World, written: Option<VmId>) -> Needs<Step> {
    // If the obstacle went, a late clone would land on the ID that we are about to forget.
    world.settled(Reason::Cloning)?;
    Ok(Step::Save(world.record.with(|record| {
        record.vmid = written;
        record.vmid_from_user = written.is_some();
        record.volumes.clear();
    })))
}

/// A clone that failed late can leave a VM whose disks are freed or were never made, or one
/// outside its pool. Without a success to go by, both are checked.
fn whole(world: &World, vm: &OwnedVm) -> Needs {
    if world.witnessed.cloned {
        return Ok(());
    }
    let at_host = |volume| HostVolume {
        host: vm.host().clone(),
        volume,
    };
    let disks = vm
        .config()
        .drives()
        .filter(|(_, drive)| drive.is_disk())
        .filter_map(|(_, drive)| drive.volume());
    let volumes: BTreeSet<_> = disks
        .filter(|volume| volume.owner() == Some(vm.vmid()))
        .map(at_host)
        .collect();
    let mut slots = world
        .record
        .placement
        .iter()
        .flat_map(|placement| &placement.disks);
    let has_disks = !volumes.is_empty() && slots.all(|slot| vm.config().drive(*slot).is_some());
    if !has_disks || !volumes.is_subset(world.existing(&volumes)?) {
        return Err(teardown::destroyed(world, vm)?);
    }
    let listed = world
        .inventory
        .guests
        .get(&vm.vmid())
        .and_then(|guest| guest.pool.as_deref());
    match world.subject.pool() {
        Some(pool) if listed != Some(pool) && !world.witnessed.tried_pool => {
            Err(Action::JoinPool(vm.clone(), PoolId::new(pool).map_err(invalid("pool"))?).into())
        }
        _ => Ok(()),
    }
}

/// Moves a VM that is still where it was cloned. One that an admin put elsewhere stays there.
fn on_its_host(world: &World, vm: &OwnedVm) -> Needs {
    let Some(placement) = &world.record.placement else {
        return Ok(());
    };
    if placement.route == CloneRoute::Local || *vm.host() != placement.template_host {
        return Ok(());
    }
    // It has never run, so starting over elsewhere loses nothing.
    let target = world.inventory.hosts.get(&placement.host);
    if world.witnessed.must_start_over || !target.is_some_and(Host::is_online) {
        return Err(teardown::destroyed(world, vm)?);
    }
    if *world.power(vm)? != Power::Stopped {
        return Err(Action::Stop(vm.clone()).into());
    }
    let storage = world.subject.storage().map(StorageId::new);
    let storage = storage
        .transpose()
        .map_err(invalid("storage"))?
        .filter(|storage| *storage != placement.clone_storage.id);
    Err(Action::Migrate {
        vm: vm.clone(),
        target: placement.host.clone(),
        storage,
    }
    .into())
}
