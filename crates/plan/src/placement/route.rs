//! How a template gets to a host.
//!
//! Proxmox clones to another host only if source and destination are both shared. Anything else
//! is cloned beside the template and then migrated.

use capve_api::CloneRoute;
use capve_proxmox_types::{NodeName, StorageId, VolumeId};

use super::{PlacementFacts, demand, fit::lacks_storage};
use crate::template::{HostDevice, host_devices};
use crate::{HostStorage, Inventory, Storage, Template, VmSpec, boot};

pub(super) struct Route {
    pub kind: CloneRoute,
    pub clone_storage: HostStorage,
    pub needs_raw: bool,
}

/// The copy of the template with the shortest route to `host`, or, if none has a route, one and why.
pub(super) fn best<'a>(
    desired: &VmSpec,
    host: &NodeName,
    facts: &'a PlacementFacts,
) -> Option<(&'a Template, Result<Route, String>)> {
    let routed = |template| (template, route(desired, template, host, &facts.inventory));
    facts
        .templates
        .iter()
        .map(routed)
        .min_by_key(|(template, route)| {
            let length = match route.as_ref().map(|route| route.kind) {
                Ok(CloneRoute::Local) => 0,
                Ok(CloneRoute::Shared) => 1,
                Ok(CloneRoute::Migration) => 2,
                Err(_) => 3,
            };
            let is_hinted = desired.spec.source_node.as_deref() == Some(template.host.as_str());
            (length, template.host != *host, !is_hinted)
        })
}

fn route(
    desired: &VmSpec,
    template: &Template,
    host: &NodeName,
    inventory: &Inventory,
) -> Result<Route, String> {
    let (vmid, source) = (template.vmid, &template.host);
    let (_, boot_disk) =
        boot::disk(desired, &template.config).map_err(|problem| problem.message)?;
    let volumes: Vec<_> = demand::volumes(&template.config).collect();
    let destination = &demand::destination(desired, &boot_disk);
    let via = |kind, storage: &StorageId| {
        // Only a raw disk can be migrated to any kind of storage, or out of thick LVM.
        let facts = inventory.storage(source, storage);
        let is_local_lvm = facts.is_some_and(|facts| facts.kind == "lvm" && !facts.shared);
        Ok(Route {
            kind,
            needs_raw: kind == CloneRoute::Migration && (storage != destination || is_local_lvm),
            clone_storage: inventory.host_storage(source, storage),
        })
    };
    let at_source = inventory.storage(source, destination);
    let source_has_it = at_source.is_some_and(|storage| storage.holds("images"));
    let is_local = |volume: &&VolumeId| !inventory.is_shared(volume.storage());

    let is_linked = !desired.is_full_clone();
    if is_linked && at_source.is_some_and(|storage| storage.kind == "lvm") {
        return Err(format!(
            "the template {vmid} is on thick LVM, which has no linked clones: set full to true"
        ));
    }
    if source == host {
        return via(CloneRoute::Local, destination);
    }
    let local = volumes.iter().find(is_local);
    if local.is_none() && inventory.is_shared(destination) && source_has_it {
        return via(CloneRoute::Shared, destination);
    }
    if is_linked {
        let volume = local.unwrap_or(&boot_disk);
        return Err(format!(
            "cannot have a linked clone of the template {vmid}, whose {volume} is local to {source}: \
             put a copy of the template on this host, or set full to true"
        ));
    }
    if let Some(iso) = volumes.iter().filter(is_local).find(|one| one.is_iso()) {
        return Err(format!(
            "cannot be migrated to while the template {vmid} has the local ISO {iso}: eject it"
        ));
    }
    if let Some((key, _)) =
        host_devices(&template.config).find(|(_, device)| *device == HostDevice::Port)
    {
        return Err(format!(
            "cannot be migrated to while the template {vmid} has {key}, a device of its host: remove it"
        ));
    }
    if source_has_it {
        return via(CloneRoute::Migration, destination);
    }
    // A migration moves only local volumes, so the clone must first go to a local storage.
    let facts = inventory
        .hosts
        .get(source)
        .ok_or_else(|| format!("the template's host {source} is gone"))?;
    // ZFS sends and takes only its own streams.
    let is_zfs = |storage: &Storage| storage.kind == "zfspool";
    let to_zfs = inventory.storage(host, destination).is_some_and(is_zfs);
    let stopovers = facts.storages.iter().filter(|(_, storage)| {
        storage.holds("images") && !storage.shared && is_zfs(storage) == to_zfs
    });
    match stopovers.min_by_key(|(id, _)| (*id != boot_disk.storage(), *id)) {
        Some((stopover, _)) => via(CloneRoute::Migration, stopover),
        None => Err(format!(
            "the template's host {source} {}, nor a local one that can be migrated to it",
            lacks_storage(facts, destination, "images")
        )),
    }
}
