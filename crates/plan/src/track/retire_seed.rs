//! The seed holds join tokens and CA keys, so it goes once the Node has joined.

use capve_api::SeedPolicy;
use capve_seed::Format;

use super::{Needs, World, applied, marks, seed_files};
use crate::{
    ActionKind, Assigned, GuestSettings, OwnedVm, Problem, Reason, Step, Vm, Wait, seed_drive,
};

pub(super) fn retired(world: &World, joined: bool) -> Needs<Reason> {
    let seed = &world.record.seed;
    if seed.retired && seed.searched {
        return Ok(if seed.files.is_empty() {
            Reason::SeedEjected
        } else {
            Reason::SeedScrubbed
        });
    }
    let policy = policy(world);
    let due = seed.retired || (joined && policy != SeedPolicy::Keep);
    // More than one file means that an upload went wrong, and may have left a copy.
    if due || seed.files.len() > 1 {
        world.finished(&[ActionKind::Upload, ActionKind::DeleteSeed])?;
        let vm = match world.vm()? {
            Vm::Ours(vm) => Some(vm),
            Vm::Absent | Vm::Foreign(_) | Vm::Undecided { .. } | Vm::Unproven(_) => None,
        };
        if let Some(vm) = vm {
            seed_files::noted(world, vm)?;
            if due {
                taken_out(world, vm, policy)?;
            }
        }
        let attached = vm.and_then(|vm| seed_drive::attached(world.record, vm.config()));
        let attached = attached.map(|(_, volume)| volume);
        seed_files::deleted_from_storage(world, vm, attached.as_ref(), Reason::Deleting)?;
        if due {
            seed_files::searched(world, vm)?;
            seed_files::first_host_searched(world)?;
            if let Some(file) = seed_files::unproven(world, vm)?.first() {
                let message = seed_files::left_behind(file);
                return Err(Problem::new(Reason::LeftBehind, message).into());
            }
        }
        return Err(Step::Save(world.record.with(|record| {
            record
                .seed
                .files
                .retain(|file| Some(&file.volume) == attached.as_ref());
            record.seed.retired = due;
            record.seed.searched = due;
        })));
    }
    if policy == SeedPolicy::Keep {
        return Ok(Reason::SeedKept);
    }
    let message = "the seed ISO stays attached until the Node has joined";
    Err(Step::Wait(Wait::on_event(Problem::new(
        Reason::WaitingForNode,
        message,
    ))))
}

/// Only our own cloud-config seeds are known to leave a guest that keeps its network and host keys
/// when it boots with an empty drive.
fn policy(world: &World) -> SeedPolicy {
    let ejects_safely = world.record.seed.format == Some(Format::CloudConfig);
    world.desired.seed_policy().unwrap_or(if ejects_safely {
        SeedPolicy::Eject
    } else {
        SeedPolicy::Scrub
    })
}

/// No drive holds a seed with secrets.
fn taken_out(world: &World, vm: &OwnedVm, policy: SeedPolicy) -> Needs {
    let attached = seed_drive::attached(world.record, vm.config());
    let Some((slot, _)) = attached.filter(|(_, volume)| !seed_drive::is_scrubbed(volume)) else {
        return Ok(());
    };
    world.unlocked(vm)?;
    // Once the drive is empty, only the notes show that the VM has run.
    marks::written(world, vm)?;
    let medium = match policy {
        SeedPolicy::Scrub => {
            let settings = GuestSettings::new(
                &world.desired,
                world.record,
                &world.inventory.site,
                vm,
                guests_addresses(world, vm)?,
            )?;
            Some(
                seed_files::uploaded(world, vm, settings, Some(format(world)?))?
                    .volume
                    .clone(),
            )
        }
        SeedPolicy::Eject | SeedPolicy::Keep => None,
    };
    applied(
        vm,
        seed_drive::change_medium(slot, medium)?,
        ActionKind::Eject,
    )
}

/// A seed with other addresses would change the guest's at its next boot.
fn guests_addresses<'a>(world: &World<'a>, vm: &OwnedVm) -> Needs<&'a [Assigned]> {
    let claimed = world.addresses()?;
    let noted = vm.notes(world.record.uuid).unwrap_or_default().addresses;
    let is_claimed = |address: &_| claimed.iter().any(|one| one.address.addr() == *address);
    let Some(lost) = noted.into_iter().find(|address| !is_claimed(address)) else {
        return Ok(claimed);
    };
    let message = format!(
        "no IPAddressClaim has the guest's address {lost}: restore it, or replace the Machine"
    );
    Err(Step::Wait(Wait::on_event(Problem::new(
        Reason::WaitingForAddress,
        message,
    ))))
}

/// An adopted machine's format is not recorded, and its bootstrap Secret may be gone.
fn format(world: &World) -> Needs<Format> {
    match world.record.seed.format {
        Some(format) => Ok(format),
        None => Ok(world.format()?.unwrap_or(Format::CloudConfig)),
    }
}
