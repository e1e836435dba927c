//! The seed holds join tokens and CA keys, so it goes once the Node has joined.

use capve_api::SeedPolicy;
use capve_seed::Format;

use super::{Needs, applied, seed_files};
use crate::{
    GuestSettings, Look, OwnedVm, Problem, Purpose, Reason, Step, Vm, Wait, World, seed_drive,
};

pub(super) fn retired(world: &World, joined: bool) -> Needs<Reason> {
    let seed = &world.record.seed;
    if seed.retired {
        return Ok(if seed.files.is_empty() {
            Reason::SeedEjected
        } else {
            Reason::SeedScrubbed
        });
    }
    let policy = policy(world);
    let due = joined && policy != SeedPolicy::Keep;
    // More than one file means that an upload went wrong, and may have left a copy.
    if due || seed.files.len() > 1 {
        world.finished(&[Purpose::Upload, Purpose::DeleteSeed])?;
        let attached = match world.vm()? {
            Vm::Ours(vm) => {
                seed_files::inherited_noted(world, vm)?;
                if due {
                    taken_out(world, vm, policy)?;
                }
                seed_drive::attached(world.record, vm.config()).map(|(_, volume)| volume)
            }
            Vm::Absent | Vm::Foreign(_) | Vm::Undecided { .. } => None,
        };
        seed_files::deleted_from_storage(world, attached.as_ref(), Reason::Deleting)?;
        return Err(Step::Save(world.record.with(|record| {
            record
                .seed
                .files
                .retain(|file| Some(&file.volume) == attached.as_ref());
            record.seed.retired = due;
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
    world.subject.spec.seed_policy.unwrap_or(if ejects_safely {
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
    let medium = match policy {
        SeedPolicy::Scrub => {
            let settings = GuestSettings::new(
                &world.subject,
                world.record,
                &world.inventory.site,
                vm,
                world.addresses()?,
            )?;
            Some(
                seed_files::uploaded(world, vm, settings, Some(format(world)?))?
                    .volume
                    .clone(),
            )
        }
        SeedPolicy::Eject | SeedPolicy::Keep => None,
    };
    applied(vm, seed_drive::change_medium(slot, medium)?, Purpose::Eject)
}

/// An adopted machine's format is not recorded, and its bootstrap Secret may be gone.
fn format(world: &World) -> Needs<Format> {
    match world.record.seed.format {
        Some(format) => Ok(format),
        None => Ok(world
            .seen
            .format
            .clone()
            .ok_or(Look::Format)?
            .unwrap_or(Format::CloudConfig)),
    }
}
