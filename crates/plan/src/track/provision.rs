//! From nothing to a VM that is configured, seeded and marked as started.

use capve_api::CloneRoute;
use capve_proxmox_types::{ConfigUpdate, VmId};

use super::{
    Needs, World, applied, cloud_init_drive, disks, firewall, marks, seed_files, teardown,
};
use crate::hardware;
use crate::orphan::MarkedVm;
use crate::{
    Action, ActionKind, Guest, GuestSettings, History, LiveSettings, OwnedVm, Placement, Power,
    Problem, Query, Reason, Step, Vm, boot, clone_request, planned_network, seed_drive, seed_name,
    spare,
};

pub(super) fn ready_to_start(world: &World) -> Needs<Reason> {
    let (desired, record, vm) = (&world.desired, world.record, made(world)?);
    if has_run(world, vm)? {
        // A restore may have brought the machine without its claims.
        world.addresses()?;
        seed_files::noted(world, vm)?;
        return Err(started(world, world.format()?.ok()));
    }
    let config = vm.config();
    world.unlocked(vm)?;
    whole(world, vm)?;
    applied(vm, settings(world, vm)?, ActionKind::Configure)?;
    if needs_a_new_clone(world)? {
        return Err(teardown::destroyed(world, vm)?);
    }
    on_its_host(world, vm)?;
    applied(
        vm,
        hardware::data_disks(desired, config)?,
        ActionKind::AddDisks,
    )?;

    let settings = GuestSettings::new(
        desired,
        record,
        &world.inventory.site,
        vm,
        world.addresses()?,
    )?;
    grown(world, vm)?;
    let seed = seed_files::uploaded(world, vm, settings, None)?;
    world.idle()?;
    let attach = seed_drive::attach(desired, config, &seed.volume)?;
    // With a seed in its drive, a VM that runs will count as booted from it.
    if !attach.is_empty() {
        stopped(world, vm)?;
    }
    cloud_init_drive::replaced(world, vm, &attach)?;
    applied(vm, attach, ActionKind::Attach)?;
    applied(vm, boot::order(desired, config)?, ActionKind::BootOrder)?;
    nothing_pending(world, vm)?;
    cloud_init_drive::freed(world, vm)?;
    firewall::ready_for_start(world, vm)?;
    Err(started(world, Some(world.format()??)))
}

/// The record's VM, which is cloned or taken from a warm pool if need be.
pub(super) fn made<'a>(world: &World<'a>) -> Needs<&'a OwnedVm> {
    clone_task_recorded(world)?;
    // Only the resize and the upload run side by side, and they begin in one pass.
    if world.answers.vm().is_none() {
        world.idle()?;
        queued_before_looking(world)?;
        spare_taken(world)?;
    }
    match world.vm()? {
        Vm::Ours(vm) => Ok(vm),
        Vm::Undecided { host, vmid, lock } => Err(world.locked(host, *vmid, lock)),
        Vm::Foreign(holder) => {
            never_made(world)?;
            Err(another_vmid(world, holder)?)
        }
        Vm::Absent | Vm::Unproven(_) => {
            never_made(world)?;
            Err(cloned(world)?)
        }
    }
}

/// The record's spare is no longer on offer: it is this machine's VM by now, or out of its reach.
fn spare_taken(world: &World) -> Needs {
    let (record, memory) = (world.record, world.memory);
    let (Some(spare), Some(vmid), Some(placement)) =
        (record.of_spare(), record.vmid, &record.placement)
    else {
        return Ok(());
    };
    if memory.cloned || world.evidence.has_run {
        return Ok(());
    }
    let host = &placement.host;
    let is_closed = world.inventory.is_down(host) || world.desired.is_cordoned(host.as_str());
    if is_closed && memory.is_first_hand && !memory.tried_spare {
        return Err(with_vmid(world, None)?);
    }
    planned_network(&world.desired, record, world.addresses()?)?;
    world.format()??;
    world.reachable(&placement.host)?;
    match ask!(world, Query::Spare(vmid), Spare(vm) => vm)? {
        Vm::Ours(vm)
            if spare::is_on_offer(vm, &spare)
                && vm.config().lock().is_none()
                && world.is_idle_in_place(vm)? =>
        {
            // A record from a backup may name a spare that was passed over for a clone.
            never_made(world)?;
            applied(vm, settings(world, vm)?, ActionKind::TakeSpare)
        }
        _ => Ok(()),
    }
}

/// The boot disk has its size, or is on its way there.
pub(super) fn grown(world: &World, vm: &OwnedVm) -> Needs {
    match hardware::growth(&world.desired, vm.config())? {
        Some((slot, gib))
            if world.memory.resized != Some((slot, gib))
                && world.finished(&[ActionKind::Resize]).is_ok() =>
        {
            Err(Action::Resize {
                vm: vm.clone(),
                slot,
                gib,
            }
            .into())
        }
        _ => Ok(()),
    }
}

fn started(world: &World, format: Option<capve_seed::Format>) -> Step {
    Step::Save(world.record.with(|record| {
        record.started = true;
        record.clone_task = None;
        record.seed.format = format;
        record.volumes.clear();
    }))
}

/// Whether the VM has run with its seed although the record says otherwise, as one from a backup
/// can. Such a VM is never stopped or configured again.
fn has_run(world: &World, vm: &OwnedVm) -> Needs<bool> {
    let (record, config) = (world.record, vm.config());
    let notes = vm.notes(record.uuid).unwrap_or_default();
    let drives = || config.drives().map(|(_, drive)| drive);
    let seed = (drives().filter_map(|drive| drive.volume()))
        .find(|volume| seed_name::is_own(record, volume) || seed_name::is_capmoxs(record, volume));
    let is_reported = world.evidence.has_run;
    if notes.started || is_reported || seed.as_ref().is_some_and(seed_drive::is_scrubbed) {
        return Ok(true);
    }
    // Without notes to tell, an empty drive in a configured VM may be that of an ejected seed.
    let may_be_ejected = notes.owner.is_none()
        && config.smbios_uuid() == Some(record.uuid)
        && drives().any(|drive| drive.is_cdrom() && drive.file() == "none");
    Ok((seed.is_some() || may_be_ejected) && *world.power(vm)? != Power::Stopped)
}

/// The machine has no VM at its VMID, and had none that ran or that stands elsewhere.
fn never_made(world: &World) -> Needs {
    world.not_elsewhere()?;
    let is_reported = world.evidence.has_run;
    // An admin's copy of a VM that has run has its address and its Node's name.
    let has_run = |copy: &MarkedVm| {
        let listed = world.inventory.guests.get(&copy.vmid);
        copy.notes.started || listed.is_some_and(Guest::is_running)
    };
    let may_be_restored = !world.memory.is_first_hand;
    match is_reported || (may_be_restored && world.namesakes()?.iter().any(has_run)) {
        true => Err(started(world, None)),
        false => Ok(()),
    }
}

/// Someone started it early, so it runs without its seed and with changes pending.
fn stopped(world: &World, vm: &OwnedVm) -> Needs {
    if *world.power(vm)? == Power::Stopped {
        return Ok(());
    }
    // Of two stops, the later could land when the Node has joined.
    world.vmid_settled(Reason::Configuring)?;
    Err(Action::Stop(vm.clone()).into())
}

fn settings(world: &World, vm: &OwnedVm) -> Needs<ConfigUpdate> {
    let mut update = hardware::settings(&world.desired, world.record, vm.config())?;
    if (world.record.spare.as_ref())
        .is_some_and(|spare| vm.config().name() == Some(&spare::vm_name(&spare.name)))
    {
        (update.set("name", crate::hostname::of_vm(&world.desired, world.record)))
            .map_err(hardware::invalid("name"))?;
    }
    let notes = marks::notes(world, vm.vmid(), world.addresses()?);
    Ok(marks::added(world, vm, update, &notes)?)
}

/// A change of a NIC that Proxmox refused stays pending, and reads as applied.
fn nothing_pending(world: &World, vm: &OwnedVm) -> Needs {
    if world.memory.nothing_pending {
        return Ok(());
    }
    let query = Query::ConfigInEffect(vm.host().clone(), vm.vmid());
    let in_effect = ask!(world, query, Config(config) => config)?;
    applied(
        vm,
        hardware::unapplied_nics(vm.config(), in_effect)?,
        ActionKind::Configure,
    )
}

/// Whether a VM that Proxmox refuses to start would now be made otherwise.
pub(super) fn is_outdated(world: &World, vm: &OwnedVm) -> Needs<bool> {
    let (desired, config) = (&world.desired, vm.config());
    let updates = [
        hardware::settings(desired, world.record, config),
        hardware::data_disks(desired, config),
    ];
    Ok(updates.iter().flatten().any(|update| !update.is_empty())
        || needs_a_new_clone(world)?
        || disks::are_missing(world, vm)?)
}

/// Configuring cannot take back what the manifest no longer says, or bring a mended template's
/// changes, or give the host a bridge. So a clone that still does not start is made anew.
fn needs_a_new_clone(world: &World) -> Needs<bool> {
    let recipe = world.record.recipe.as_ref();
    let Some(recipe) = recipe.filter(|_| world.is_failing(ActionKind::Start)) else {
        return Ok(false);
    };
    let (present, host_to_leave) = ask!(world, Query::Recipes, Recipes(all, host) => (all, host))?;
    let is_misplaced = (world.record.placement.as_ref())
        .is_some_and(|placement| host_to_leave.as_ref() == Some(&placement.host));
    Ok(is_misplaced || (!present.is_empty() && !present.values().any(|one| one == recipe)))
}

/// Saves the clone's task, and with it the first seed's name, which spares a write.
fn clone_task_recorded(world: &World) -> Needs {
    let (task, record) = (&world.memory.clone_task, world.record);
    if task.is_none() || *task == record.clone_task {
        return Ok(());
    }
    let record = record.with(|record| record.clone_task.clone_from(task));
    let host = record
        .placement
        .as_ref()
        .map(|placement| &placement.host)
        .filter(|_| record.seed.files.is_empty() && !record.is_spare());
    let named = host.and_then(|host| seed_files::with_next_name(world, &record, host, false).ok());
    Err(named.unwrap_or(Step::Save(record)))
}

/// A machine that has yet to be cloned waits in its storage's queue without asking Proxmox anything.
fn queued_before_looking(world: &World) -> Needs {
    let record = world.record;
    let listed = record
        .vmid
        .is_some_and(|vmid| world.inventory.guests.contains_key(&vmid));
    match &record.placement {
        Some(placement)
            if !listed
                && record.clone_task.is_none()
                && record.spare.is_none()
                && !world.memory.may_still_make(world.now) =>
        {
            has_permit(world, placement)
        }
        _ => Ok(()),
    }
}

fn has_permit(world: &World, placement: &Placement) -> Needs {
    if !world.record.is_spare() {
        planned_network(&world.desired, world.record, world.addresses()?)?;
    }
    world.admitted(&placement.clone_storage, world.clone_load())
}

/// Clones, once the place that was chosen has been stored and still fits.
fn cloned(world: &World) -> Needs<Step> {
    let record = world.record;
    if !record.volumes.is_empty() {
        disks::freed(world)?;
        // A late destroy of an earlier clone would hit the next, whose disks have the same names.
        world.vmid_settled(Reason::Cloning)?;
        return Ok(Step::Save(record.with(|record| record.volumes.clear())));
    }
    let written = written_vmid(world)?;
    let is_spent = match record.vmid_from_user {
        true => written != record.vmid,
        // A spare's VMID is its pool's to clear.
        false => (world.memory.must_start_over || record.spare.is_some()) && record.vmid.is_some(),
    };
    if is_spent {
        return with_vmid(world, written);
    }
    if let Some(placement) = &record.placement {
        has_permit(world, placement)?;
        if !record.is_spare() {
            world.format()??;
        }
    }
    let (vmid, placement, recipe) = ask!(world, Query::Placement, Placement(vmid, at, recipe) => (vmid, &**at, recipe.as_ref()))?;
    let is_placed = (record.vmid, record.placement.as_ref()) == (Some(*vmid), Some(placement));
    let live = LiveSettings::of(&world.desired);
    if is_placed && record.recipe.as_ref() == recipe && record.live.is_only(&live) {
        let mut request = clone_request(&world.desired, record, *vmid, placement)?;
        let notes = marks::notes(world, *vmid, world.addresses()?);
        request.description = Some(notes.after(world.desired.description()));
        return Ok(Action::Clone(request).into());
    }
    // A late clone would be judged by the wrong placement.
    if record.placement.is_some() && !is_placed {
        world.settled(Reason::Cloning)?;
    }
    let spare =
        (world.desired.spares.iter()).find(|spare| spare.vmid == *vmid && record.vmid.is_none());
    Ok(Step::Save(record.with(|record| {
        record.vmid = Some(*vmid);
        record.spare = spare.map(|spare| spare.id.clone());
        record.placement = Some(placement.clone());
        record.recipe = recipe.cloned();
        record.live = History::only(&live);
    })))
}

/// The VMID in the spec, unless capve put it there.
fn written_vmid(world: &World) -> Result<Option<VmId>, Problem> {
    match world.record.vmid_from_user {
        true => world.desired.vmid(),
        false => Ok(None),
    }
}

fn another_vmid(world: &World, holder: &str) -> Needs<Step> {
    let (record, written) = (world.record, written_vmid(world)?);
    if written == record.vmid {
        // A tenant learns nothing of guests outside its fence, and no name of one inside it.
        let fence = world.desired.identity.map(crate::fence::Fence::of);
        fence.map_or(Ok(()), |fence| fence.vmid(written))?;
        let holder = fence.map_or(holder, |_| "another guest");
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
    world.vmid_settled(Reason::Cloning)?;
    Ok(Step::Save(world.record.with(|record| {
        record.vmid = written;
        (record.vmid_from_user, record.spare) = (written.is_some(), None);
        record.volumes.clear();
    })))
}

/// A clone that failed late can leave a VM whose disks are freed or were never made, or one
/// outside its pool. Without a success to go by, both are checked.
pub(super) fn whole(world: &World, vm: &OwnedVm) -> Needs {
    if world.memory.cloned {
        return Ok(());
    }
    // Disks are noted before a destroy, which may have been sent.
    let is_doomed = (world.record.volumes.iter()).any(|disk| !disk.volume.is_cloud_init());
    if is_doomed || disks::are_missing(world, vm)? {
        return Err(teardown::destroyed(world, vm)?);
    }
    let listed = world
        .inventory
        .guests
        .get(&vm.vmid())
        .and_then(|guest| guest.pool.as_deref());
    if listed != world.desired.pool()
        && !world.memory.tried_pool
        && let Some(pool) = world.desired.pool_id()?
    {
        return Err(Action::JoinPool(vm.clone(), pool).into());
    }
    Ok(())
}

/// Moves a VM that is still where it was cloned. One that an admin put elsewhere stays there.
pub(super) fn on_its_host(world: &World, vm: &OwnedVm) -> Needs {
    let Some(placement) = &world.record.placement else {
        return Ok(());
    };
    if placement.route == CloneRoute::Local || *vm.host() != placement.template_host {
        return Ok(());
    }
    // It has never run, so starting over elsewhere loses nothing.
    let target = world.inventory.hosts.get(&placement.host);
    if world.memory.must_start_over || target.is_none_or(|host| host.is_down()) {
        return Err(teardown::destroyed(world, vm)?);
    }
    stopped(world, vm)?;
    let storage = (world.desired.storage_id()?).filter(|id| *id != placement.clone_storage.id);
    Err(Action::Migrate {
        vm: vm.clone(),
        target: placement.host.clone(),
        storage,
    }
    .into())
}
