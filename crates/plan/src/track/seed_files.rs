//! The seed ISOs on Proxmox's storages: each is named in the record before it is uploaded, and
//! leaves the record only after a deletion that no late upload can undo. A record may be forged or
//! out of date, so files are deleted, and found, by their names.

use std::collections::BTreeSet;

use capve_proxmox_types::{NodeName, VolumeId};
use capve_seed::Format;

use super::{Needs, World};
use crate::{
    Action, ActionKind, GuestSettings, HostVolume, Load, OwnedVm, OwnerKind, Problem, Query,
    Reason, Record, Step, placement, seed_drive, seed_name,
};

/// Keeps the record small while uploads keep failing.
const MAX_FILES: usize = 4;

/// A seed with these settings lies whole on the VM's host. A listed file may be incomplete, so
/// only an upload that this process saw succeed counts.
pub(super) fn uploaded<'a>(
    world: &World<'a>,
    vm: &OwnedVm,
    settings: GuestSettings,
    scrubbed: Option<Format>,
) -> Needs<&'a HostVolume> {
    world.finished(&[ActionKind::Upload, ActionKind::DeleteSeed])?;
    let (record, memory) = (world.record, world.memory);
    let suits = |file: &HostVolume| {
        file.host == *vm.host()
            && record.seed.files.contains(file)
            && seed_drive::is_scrubbed(&file.volume) == scrubbed.is_some()
    };
    if let Some((file, content)) = &memory.uploaded
        && suits(file)
        && **content == settings
    {
        return Ok(file);
    }
    noted(world, vm)?;
    let storage = seed_storage(world, vm.host())?;
    if let Some(file) = memory
        .unused_name
        .as_ref()
        .filter(|file| suits(file) && *file.volume.storage() == storage)
    {
        return Err(Action::Upload {
            file: file.clone(),
            settings,
            scrubbed,
        }
        .into());
    }
    if record.seed.files.len() >= MAX_FILES {
        let attached = seed_drive::attached(record, vm.config());
        deleted(
            world,
            Some(vm),
            attached.as_ref().map(|(_, volume)| volume),
            Reason::Configuring,
        )?;
    }
    Err(with_next_name(
        world,
        record,
        vm.host(),
        scrubbed.is_some(),
    )?)
}

fn seed_storage(world: &World, host: &NodeName) -> Result<capve_proxmox_types::StorageId, Problem> {
    placement::seed_storage_for(&world.desired, world.inventory, host)
        .map_err(|why| Problem::new(Reason::SeedFailed, format!("{host}: {why}")))
}

pub(super) fn with_next_name(
    world: &World,
    record: &Record,
    host: &NodeName,
    scrubbed: bool,
) -> Result<Step, Problem> {
    let volume = VolumeId::iso(
        seed_storage(world, host)?,
        &seed_drive::next_file_name(record, scrubbed),
    );
    let volume = volume.map_err(|error| Problem::new(Reason::SeedFailed, error.to_string()))?;
    let file = HostVolume {
        host: host.clone(),
        volume,
    };
    let record = record.with(|record| {
        record
            .seed
            .files
            .retain(|known| Some(known) != world.memory.unused_name.as_ref());
        record.seed.files.insert(file.clone());
        record.seed.attempts = record.seed.attempts.saturating_add(1);
    });
    Ok(Step::SaveSeedName(record, file))
}

/// The record names the seeds that are in the VM's drives.
pub(super) fn noted(world: &World, vm: &OwnedVm) -> Needs {
    let media = vm.config().drives().filter_map(|(_, drive)| drive.volume());
    let own = media.filter(|volume| seed_name::is_own(world.record, volume));
    let files = own.map(|volume| HostVolume {
        host: vm.host().clone(),
        volume,
    });
    added(world, files.chain(seed_drive::inherited(world.record, vm)))
}

fn added(world: &World, files: impl Iterator<Item = HostVolume>) -> Needs {
    let record = world.record;
    let is_known = |file: &HostVolume| {
        record
            .seed
            .files
            .iter()
            .any(|own| own.volume == file.volume)
    };
    let new: Vec<_> = files.filter(|file| !is_known(file)).collect();
    if new.is_empty() {
        return Ok(());
    }
    // No name is given out twice, since a failed upload removes its destination.
    let attempts = new
        .iter()
        .filter_map(|file| seed_name::attempt(record, &file.volume));
    let attempts = attempts.fold(record.seed.attempts, u32::max);
    Err(Step::Save(record.with(|record| {
        record.seed.files.extend(new);
        record.seed.attempts = attempts;
    })))
}

/// `vm` is the record's VM, if that was proven in this pass.
fn may_delete(world: &World, vm: Option<&OwnedVm>, volume: &VolumeId) -> bool {
    seed_name::is_own(world.record, volume)
        || (vm.is_some() && seed_name::is_capmoxs(world.record, volume))
}

/// The record's files that may still be on a storage.
fn left<'a>(world: &World<'a>, kept: Option<&VolumeId>) -> Vec<&'a HostVolume> {
    let memory = world.memory;
    let may_exist = |file: &&HostVolume| {
        Some(&file.volume) != kept
            && !memory.dealt_with.contains(file)
            && Some(*file) != memory.unused_name.as_ref()
    };
    world.record.seed.files.iter().filter(may_exist).collect()
}

/// The record also names the files that it did not know of, which one that was dropped, restored or
/// taken over can have.
pub(super) fn searched(world: &World, vm: Option<&OwnedVm>) -> Needs {
    if world.memory.is_first_hand {
        return Ok(());
    }
    let found = listed(world, vm)?.iter();
    let own = found.filter(|file| may_delete(world, vm, &file.volume));
    added(world, own.cloned())
}

/// A search passes over a host that is down, so it is whole only if the VM's first host is up.
pub(super) fn first_host_searched(world: &World) -> Needs {
    let Some(placement) = &world.record.placement else {
        return Ok(());
    };
    let host = world.inventory.hosts.get(&placement.host);
    let mut storages = host.into_iter().flat_map(|host| host.storages.values());
    let has_own_isos = storages.any(|storage| !storage.shared && storage.content.contains("iso"));
    match has_own_isos && !world.memory.is_first_hand {
        true => world.reachable(&placement.host),
        false => Ok(()),
    }
}

/// The files on the storages where the record's could be: those of every host that it has been on.
fn listed<'a>(world: &World<'a>, vm: Option<&OwnedVm>) -> Needs<&'a BTreeSet<HostVolume>> {
    let (record, inventory) = (world.record, world.inventory);

    let content = match record.owner().kind {
        OwnerKind::Machine | OwnerKind::WarmPool => "iso",
        OwnerKind::Image => "import",
    };
    let hosts = (vm.map(OwnedVm::host).into_iter())
        .chain(record.placement.iter().map(|placement| &placement.host))
        .chain(record.volumes.iter().map(|disk| &disk.host));
    let hosts = hosts.filter_map(|host| inventory.hosts.get_key_value(host));
    let storages = hosts
        .filter(|(_, facts)| !facts.is_down())
        .flat_map(|(host, facts)| {
            // No seed was ever put where the token may not upload.
            let usable = (facts.storages.iter()).filter(move |(_, storage)| {
                storage.holds(content) && storage.lacks_for_seeds.len() < 2
            });
            usable.map(move |(id, _)| (host.clone(), id.clone()))
        });
    let known = left(world, None).into_iter();
    let known = known.map(|file| (inventory.way_to(file), file.volume.storage().clone()));
    let known = known
        .filter(|(host, id)| !inventory.is_down(host) && inventory.storage(host, id).is_some());
    ask!(world, Query::Files(storages.chain(known).collect()), Volumes(files) => files)
}

/// No file of the record but `kept` is left on a storage.
pub(super) fn deleted_from_storage(
    world: &World,
    vm: Option<&OwnedVm>,
    kept: Option<&VolumeId>,
    waiting: Reason,
) -> Needs {
    world.finished(&[ActionKind::Upload, ActionKind::DeleteSeed])?;
    // A dead host delays only its own files.
    let Some(file) = (still_there(world, vm, kept, waiting)?.into_iter())
        .min_by_key(|file| world.inventory.is_down(&world.inventory.way_to(file)))
    else {
        return Ok(());
    };
    let host = world.inventory.way_to(file);
    world.reachable(&host)?;
    let storage = world.inventory.host_storage(&host, file.volume.storage());
    world.admitted(&storage, Load::Destroy)?;
    if !file.volume.is_iso() && !world.inventory.is_down(&file.host) {
        world.not_downloading(file)?;
    }
    Err(Action::DeleteSeed(file.clone()).into())
}

/// The files that are to be deleted. A deletion that fails may be for a file that an admin has
/// deleted already, which a listing then shows.
fn still_there<'a>(
    world: &World<'a>,
    vm: Option<&OwnedVm>,
    kept: Option<&VolumeId>,
    waiting: Reason,
) -> Needs<Vec<&'a HostVolume>> {
    let mut files = left(world, kept);
    files.retain(|file| may_delete(world, vm, &file.volume));
    if files.is_empty() {
        return Ok(files);
    }
    world.settled(waiting)?;
    if world.is_failing(ActionKind::DeleteSeed) && !world.has_given_up(ActionKind::ListSeeds) {
        let mut listed = Vec::new();
        for file in files {
            listed.extend(is_listed(world, vm, file)?.then_some(file));
        }
        return Ok(listed);
    }
    Ok(files)
}

/// A file counts as listed where no listing can be had: its host is down, or lacks the storage.
fn is_listed(world: &World, vm: Option<&OwnedVm>, file: &HostVolume) -> Needs<bool> {
    let host = world.inventory.way_to(file);
    Ok(world.inventory.is_down(&host)
        || (world.inventory.storage(&host, file.volume.storage())).is_none()
        || listed(world, vm)?
            .iter()
            .any(|one| one.volume == file.volume))
}

/// No file is left at all, or a person has been told. For a VM that is gone, or about to go.
pub(super) fn cleared(world: &World, vm: Option<&OwnedVm>) -> Needs {
    let record = world.record;
    if !world.has_given_up(ActionKind::DeleteSeed) {
        deleted_from_storage(world, vm, None, Reason::Deleting)?;
    }
    if world.has_given_up(ActionKind::ListSeeds) {
        let message = format!(
            "the storages cannot be listed, so seeds may be left: delete the files with {} in their names",
            record.uuid
        );
        world.warned(Reason::LeftBehind, message)?;
    } else if !record.seed.searched {
        searched(world, vm)?;
    }
    let mut stay = still_there(world, vm, None, Reason::Deleting)?;
    stay.extend(unproven(world, vm)?);
    (stay.into_iter()).try_for_each(|file| world.warned(Reason::LeftBehind, left_behind(file)))
}

/// CAPMOX's ISOs that are still there with no VM to prove whose they are.
pub(super) fn unproven<'a>(world: &World<'a>, vm: Option<&OwnedVm>) -> Needs<Vec<&'a HostVolume>> {
    let is_unproven =
        |file: &&HostVolume| vm.is_none() && seed_name::is_capmoxs(world.record, &file.volume);
    let mut stay = Vec::new();
    for file in left(world, None).into_iter().filter(is_unproven) {
        if world.has_given_up(ActionKind::ListSeeds) || is_listed(world, vm, file)? {
            stay.push(file);
        }
    }
    Ok(stay)
}

pub(super) fn left_behind(file: &HostVolume) -> String {
    format!(
        "a file that may hold bootstrap data could not be deleted: run `pvesm free {}` on {}",
        file.volume, file.host
    )
}

/// No file but `kept` is left, on a storage or in the record.
fn deleted(world: &World, vm: Option<&OwnedVm>, kept: Option<&VolumeId>, waiting: Reason) -> Needs {
    deleted_from_storage(world, vm, kept, waiting)?;
    let record = world
        .record
        .with(|record| record.seed.files.retain(|file| Some(&file.volume) == kept));
    if *record == *world.record {
        Ok(())
    } else {
        Err(Step::Save(record))
    }
}
