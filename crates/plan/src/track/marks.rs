//! Keeps capve's block in a VM's notes current, and its tag on. Neither is worth holding up a
//! machine for.

use capve_proxmox_types::{ConfigUpdate, VmId};

use super::{Needs, World, applied};
use crate::hardware::invalid;
use crate::{ActionKind, Assigned, Notes, OwnedVm, Problem, Reason, Step, TAG, Vm};

/// A VM that the inventory shows with the tag is not read for this alone.
pub(super) fn kept(world: &World) -> Needs<Reason> {
    let listed = (world.record.vmid).and_then(|vmid| world.inventory.guests.get(&vmid));
    let is_tagged = listed.is_some_and(|guest| guest.tags.contains(TAG));
    let is_current = (world.memory.marked).unwrap_or(is_tagged || world.record.tag_refused);
    if (world.answers.vm().is_some() || !(is_current || world.has_given_up(ActionKind::Mark)))
        && let Vm::Ours(vm) = world.vm()?
    {
        written(world, vm)?;
    }
    Ok(Reason::Ready)
}

/// The marks of a finished VM are current, or cannot be made so.
pub(super) fn written(world: &World, vm: &OwnedVm) -> Needs {
    if world.has_given_up(ActionKind::Mark) {
        let message = format!("Proxmox refuses to change the notes of VM {}", vm.vmid());
        return world.warned(Reason::MarkFailed, message + ": grant VM.Config.Options");
    }
    if world.memory.tag_refused && !world.record.tag_refused {
        return Err(Step::Save(
            world.record.with(|record| record.tag_refused = true),
        ));
    }
    let present = vm.notes(world.record.uuid).unwrap_or_default();
    let mut wanted = notes(world, vm.vmid(), &[]);
    wanted.started |= present.started;
    // The guest keeps the addresses of its seed, whatever becomes of the claims.
    wanted.addresses = present.addresses;
    if wanted.addresses.is_empty() {
        let claimed = world.claimed()?.iter().flatten();
        wanted.addresses = claimed.map(|one| one.address.addr()).collect();
    }
    let update = added(world, vm, ConfigUpdate::new(), &wanted)?;
    if !update.is_empty() {
        world.unlocked(vm)?;
    }
    applied(vm, update, ActionKind::Mark)
}

/// The block for the record's VM, which stands at `vmid`.
pub(super) fn notes(world: &World, vmid: VmId, addresses: &[Assigned]) -> Notes {
    let (record, desired) = (world.record, &world.desired);
    Notes {
        id: record.uuid,
        vmid: Some(vmid),
        owner: Some(record.owner()),
        cluster: desired.cluster_name.map(String::from),
        role: desired.role.map(String::from),
        addresses: addresses.iter().map(|one| one.address.addr()).collect(),
        started: record.ran,
    }
}

/// The write that gives a spare another role.
pub(super) fn with_role(world: &World, vm: &OwnedVm, role: &str) -> Result<ConfigUpdate, Problem> {
    let notes = Notes {
        role: Some(role.into()),
        ..notes(world, vm.vmid(), &[])
    };
    added(world, vm, ConfigUpdate::new(), &notes)
}

/// `update`, and with it what the VM lacks of `notes` and the tag.
pub(super) fn added(
    world: &World,
    vm: &OwnedVm,
    mut update: ConfigUpdate,
    notes: &Notes,
) -> Result<ConfigUpdate, Problem> {
    let config = vm.config();
    let present = vm.notes(notes.id);
    if present.map(|present| present.to_string()) != Some(notes.to_string()) {
        let is_spares = |text: &&str| {
            let id = Notes::read(text).map(|notes| notes.id);
            (world.record.spare.as_ref()).is_some_and(|spare| Some(spare.uuid) == id)
        };
        let text = match config.description().filter(|text| !is_spares(text)) {
            Some(text) => notes.written_into(text),
            // A spare lacks the manifest's description, and so does a clone that CAPMOX never configured.
            None if !world.record.started => notes.after(world.desired.description()),
            None => notes.to_string(),
        };
        (update.set("description", text)).map_err(invalid("description"))?;
    }
    // Others' tags stay as they are written: a datacenter may tell their cases apart.
    let tags = update
        .get("tags")
        .or(config.get("tags"))
        .unwrap_or_default();
    let is_futile = world.memory.tag_refused || (world.record.tag_refused && update.is_empty());
    if !is_futile && !capve_proxmox_types::Tags::read(tags).contains(TAG) {
        let tags = format!("{};{TAG}", tags.trim());
        (update.set("tags", tags.trim_start_matches(';'))).map_err(invalid("tags"))?;
    }
    Ok(update)
}
