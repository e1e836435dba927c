//! The seed ISOs on Proxmox's storages: each is named in the record before it is uploaded, and
//! leaves the record only after a deletion that no late upload can undo.

use capve_proxmox::{NodeName, VolumeId};
use capve_seed::Format;

use super::Needs;
use crate::{
    Action, GuestSettings, HostVolume, Load, OwnedVm, Problem, Purpose, Reason, Record, Step,
    World, placement, seed_drive,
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
    world.finished(&[Purpose::Upload, Purpose::DeleteSeed])?;
    let (record, witnessed) = (world.record, world.witnessed);
    let suits = |file: &HostVolume| {
        file.host == *vm.host()
            && record.seed.files.contains(file)
            && seed_drive::is_scrubbed(&file.volume) == scrubbed.is_some()
    };
    if let Some((file, content)) = &witnessed.uploaded
        && suits(file)
        && **content == settings
    {
        return Ok(file);
    }
    inherited_noted(world, vm)?;
    let storage = seed_storage(world, vm.host())?;
    if let Some(file) = witnessed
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

fn seed_storage(world: &World, host: &NodeName) -> Result<capve_proxmox::StorageId, Problem> {
    placement::seed_storage(world.subject.cluster, world.inventory, host)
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
            .retain(|known| Some(known) != world.witnessed.unused_name.as_ref());
        record.seed.files.insert(file.clone());
        record.seed.attempts = record.seed.attempts.saturating_add(1);
    });
    Ok(Step::SaveSeedName(record, file))
}

/// CAPMOX's ISO is known only by being attached, so it is noted before that changes.
pub(super) fn inherited_noted(world: &World, vm: &OwnedVm) -> Needs {
    match seed_drive::inherited(world.record, vm) {
        Some(file) => Err(Step::Save(
            world.record.with(|record| record.seed.files.extend([file])),
        )),
        None => Ok(()),
    }
}

/// No file but `kept` is left on a storage.
pub(super) fn deleted_from_storage(
    world: &World,
    kept: Option<&VolumeId>,
    waiting: Reason,
) -> Needs {
    world.finished(&[Purpose::Upload, Purpose::DeleteSeed])?;
    let witnessed = world.witnessed;
    let may_exist = |file: &&HostVolume| {
        Some(&file.volume) != kept
            && !witnessed.dealt_with.contains(file)
            && Some(*file) != witnessed.unused_name.as_ref()
    };
    let left: Vec<_> = world.record.seed.files.iter().filter(may_exist).collect();
    // A dead host delays only its own files.
    let Some(file) = left
        .into_iter()
        .min_by_key(|file| world.inventory.is_down(&world.inventory.way_to(file)))
    else {
        return Ok(());
    };
    world.settled(waiting)?;
    let host = world.inventory.way_to(file);
    world.reachable(&host)?;
    let storage = world.inventory.host_storage(&host, file.volume.storage());
    world.admitted(&storage, Load::Destroy)?;
    if !file.volume.is_iso() && !world.inventory.is_down(&file.host) {
        world.not_downloading(file)?;
    }
    Err(Action::DeleteSeed(file.clone()).into())
}

/// No file but `kept` is left, on a storage or in the record.
pub(super) fn deleted(world: &World, kept: Option<&VolumeId>, waiting: Reason) -> Needs {
    deleted_from_storage(world, kept, waiting)?;
    let record = world
        .record
        .with(|record| record.seed.files.retain(|file| Some(&file.volume) == kept));
    if *record == *world.record {
        Ok(())
    } else {
        Err(Step::Save(record))
    }
}
