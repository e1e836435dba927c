//! From an image's URL to a template on one host.

use capve_api::ProxmoxImageSpec;
use capve_proxmox_types::{NodeName, VolumeId};

use super::{Needs, World, disks, marks, seed_files, teardown};
use crate::hardware::invalid;
use crate::image::{self, FIRST_VERSION, Source};
use crate::{Action, ActionKind, HostVolume, OwnedVm, Power, Problem, Query, Reason, Step, Vm};

/// The storage plugins that rename a template's disk. Others leave it as it is.
const RENAMES_BASES: [&str; 8] = [
    "btrfs", "cifs", "dir", "lvmthin", "nfs", "rbd", "zfs", "zfspool",
];

pub(super) fn template_ready(
    world: &World,
    spec: &ProxmoxImageSpec,
    host: &NodeName,
) -> Needs<Reason> {
    world.idle()?;
    let record = world.record;
    let vm = match world.vm()? {
        Vm::Ours(vm) => vm,
        Vm::Undecided { host, vmid, lock } => return Err(world.locked(host, *vmid, lock)),
        Vm::Absent if !record.started => {
            world.not_elsewhere()?;
            return Err(imported(world, spec, host)?);
        }
        // Unlike a machine, a template that is lost can be made again.
        Vm::Absent | Vm::Foreign(_) | Vm::Unproven(_) => {
            world.settled(Reason::Importing)?;
            world.vmid_settled(Reason::Importing)?;
            return Err(Step::Save(record.with(|record| {
                record.vmid = None;
                record.started = false;
                record.volumes.clear();
            })));
        }
    };
    if !record.started {
        converted(world, vm)?;
        seed_files::deleted_from_storage(world, None, None, Reason::Importing)?;
        if !world.has_given_up(ActionKind::ListSeeds) {
            seed_files::searched(world, Some(vm))?;
        }
        return Err(Step::Save(record.with(|record| {
            record.started = true;
            record.seed.files.clear();
            record.volumes.clear();
        })));
    }
    Ok(Reason::Ready)
}

fn converted(world: &World, vm: &OwnedVm) -> Needs {
    world.unlocked(vm)?;
    let config = vm.config();
    // A conversion that breaks off leaves the flag set, and a disk that has no linked clones.
    let is_base = |volume: VolumeId| {
        let storage = world.inventory.storage(vm.host(), volume.storage());
        volume.file_name().starts_with("base-")
            || !storage.is_some_and(|storage| RENAMES_BASES.contains(&storage.kind.as_str()))
    };
    let disk = config
        .drives()
        .find(|(slot, drive)| slot.is_bootable() && drive.is_disk());
    match (
        config.is_template(),
        disk.and_then(|(_, drive)| drive.volume()).map(is_base),
    ) {
        (true, Some(true)) => Ok(()),
        (false, Some(_)) if *world.power(vm)? == Power::Stopped => {
            Err(Action::MakeTemplate(vm.clone()).into())
        }
        // That includes a VM that someone has started, and so changed.
        _ => Err(teardown::destroyed(world, vm)?),
    }
}

fn imported(world: &World, spec: &ProxmoxImageSpec, host: &NodeName) -> Needs<Step> {
    let (record, memory) = (world.record, world.memory);
    disks::freed(world)?;
    world.reachable(host)?;
    // The download itself may be what has filled its storage.
    let storage = match &memory.downloaded {
        Some(file) => Ok(file.volume.storage().clone()),
        None => image::import_storage(spec, world.inventory, host),
    };
    // A download that cannot be imported only takes up room.
    if memory.import_failed || storage.is_err() {
        seed_files::deleted_from_storage(world, None, None, Reason::Importing)?;
    }
    let (download, volume) = Source::of(spec)?.download(host, &storage?, record.uuid)?;
    let file = HostVolume {
        host: host.clone(),
        volume,
    };
    if memory.downloaded.as_ref() != Some(&file) {
        let version = ask!(world, Query::Version, Version(version) => version)?;
        if (version.major, version.minor) < FIRST_VERSION {
            let (major, minor) = FIRST_VERSION;
            let message = format!(
                "Proxmox VE {version} cannot import a disk image through its API: upgrade to {major}.{minor} or later"
            );
            return Ok(Problem::new(Reason::ProxmoxTooOld, message).into());
        }
        if !record.seed.files.contains(&file) {
            return Ok(Step::SaveSeedName(
                record.with(|record| record.seed.files.extend([file.clone()])),
                file,
            ));
        }
        world.not_downloading(&file)?;
        // A file that is there already is only checked, so this is safe to repeat.
        return Ok(Action::Download(download, file).into());
    }
    let Some(vmid) = record.vmid else {
        let vmid = ask!(world, Query::FreeVmid, FreeVmid(vmid) => *vmid)?;
        return Ok(Step::Save(record.with(|record| record.vmid = Some(vmid))));
    };
    let mut config = image::template_config(spec, world.desired.name, record.uuid, &file.volume)?;
    let notes =
        marks::notes(world, vmid, &[]).written_into(config.get("description").unwrap_or_default());
    config
        .set("description", notes)
        .map_err(invalid("clusterName"))?;
    let pool = image::pool(spec)?;
    Ok(Action::Import {
        host: host.clone(),
        vmid,
        config,
        pool,
    }
    .into())
}
