//! Asks a storage about a VM's disks. A listing can take seconds, and one broken image of anyone's
//! fails it, so it is asked for only where a task's own end leaves doubt, and nothing waits for good.

use std::collections::BTreeSet;

use super::{Needs, World};
use crate::{Action, ActionKind, HostVolume, OwnedVm, Query, Reason};

/// Which of `volumes`, and of the noted cloud-init volumes, Proxmox lists as the VMID's. `None` once
/// listing has been given up. One listing serves a whole pass.
pub(super) fn existing<'a>(
    world: &World<'a>,
    volumes: &BTreeSet<HostVolume>,
) -> Needs<Option<&'a BTreeSet<HostVolume>>> {
    let asked = world.record.cloud_init_volumes().chain(volumes).cloned();
    match ask!(world, Query::Volumes(asked.collect()), Volumes(listed) => listed) {
        Ok(listed) => Ok(Some(listed)),
        Err(_) if world.has_given_up(ActionKind::ListDisks) => Ok(None),
        Err(query) => {
            (volumes.iter()).try_for_each(|disk| world.reachable(&world.inventory.way_to(disk)))?;
            Err(query)
        }
    }
}

/// Whether a clone lacks disks, as one does whose task failed late. A listing's silence counts only
/// if a step has failed too, and only for a disk whose name says that it should be listed.
pub(super) fn are_missing(world: &World, vm: &OwnedVm) -> Needs<bool> {
    use ActionKind::{AddDisks, Clone, Migrate, Resize, Start};
    if world.memory.cloned {
        return Ok(false);
    }
    let mut disks = vm.own_volumes();
    disks.retain(|disk| !disk.volume.is_cloud_init());
    let placement = world.record.placement.iter();
    let mut slots = placement.flat_map(|placement| &placement.disks);
    let has_any = vm.config().drives().any(|(_, drive)| drive.is_disk());
    if !has_any || slots.any(|slot| vm.config().drive(*slot).is_none()) {
        return Ok(true);
    }
    disks.retain(|disk| disk.volume.owner().is_some());
    let steps = [Clone, Migrate, AddDisks, Resize, Start];
    if disks.is_empty() || !steps.into_iter().any(|step| world.is_failing(step)) {
        return Ok(false);
    }
    Ok(existing(world, &disks)?.is_some_and(|listed| !disks.is_subset(listed)))
}

/// None of the volumes that were noted before a destroy is left, or a person has been told.
///
/// The caller has seen the VMID free after they were listed. A listed volume therefore belongs to
/// no guest, and while it exists no new guest can be given its name.
pub(super) fn freed(world: &World) -> Needs {
    let (record, memory) = (world.record, world.memory);
    let noted: BTreeSet<_> = (record.volumes.difference(&memory.dealt_with).cloned()).collect();
    let (Some(vmid), Some(first)) = (record.vmid, noted.first()) else {
        return Ok(());
    };
    let Some(existing) = existing(world, &noted)? else {
        let message = format!(
            "the storage cannot be listed, so disks of VM {vmid} may be left: see `pvesm list {} --vmid {vmid}` on {}",
            first.volume.storage(),
            first.host
        );
        return world.warned(Reason::LeftBehind, message);
    };
    for disk in noted.intersection(existing) {
        let free = format!("run `pvesm free {}` on {}", disk.volume, disk.host);
        let message = if !was_the_vms(world, disk)? {
            format!(
                "nothing but the record says that a disk was VM {vmid}'s, so it stays. If it was, {free}"
            )
        } else if world.has_given_up(ActionKind::DeleteDisk) {
            format!("Proxmox left a disk behind, and the token cannot delete it: {free}")
        } else {
            // Its name is the one that the next guest's disk gets.
            world.vmid_settled(Reason::Deleting)?;
            return Err(Action::DeleteDisk(disk.clone()).into());
        };
        world.warned(Reason::LeftBehind, message)?;
    }
    Ok(())
}

/// A record can name any volume, such as the CSI plugin's, which are filed under a VMID that no
/// guest has. So this process must have seen it in the VM, or Proxmox must have failed to free it.
fn was_the_vms(world: &World, disk: &HostVolume) -> Needs<bool> {
    // Proxmox fills a cloud-init volume afresh at every start.
    if disk.volume.is_cloud_init() || world.memory.destroyed_with.contains(disk) {
        return Ok(true);
    }
    let Some(vmid) = world.record.vmid else {
        return Ok(false);
    };
    match ask!(world, Query::Unfreed(disk.host.clone(), vmid), Unfreed(volumes) => volumes) {
        Ok(unfreed) => Ok(unfreed.iter().any(|volume| disk.is(volume))),
        Err(_) if world.has_given_up(ActionKind::ListUnfreed) => Ok(false),
        Err(query) => world.reachable(&disk.host).and(Err(query)),
    }
}
