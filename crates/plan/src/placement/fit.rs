//! The reasons against a host, each with its figures.

use std::collections::BTreeSet;

use capve_api::ProxmoxClusterSpec;
use capve_proxmox::{NodeName, StorageId};

use super::{Survey, demand::Demand, tenants::Occupancy};
use crate::{Host, Inventory, Subject, pci};

pub(super) fn usable_host<'a>(
    name: &str,
    survey: &'a Survey,
) -> Result<(&'a NodeName, &'a Host), String> {
    let hosts = &survey.inventory.hosts;
    let Some((host, facts)) = survey.inventory.host(name) else {
        return Err(
            match hosts
                .keys()
                .find(|known| known.as_str().eq_ignore_ascii_case(name))
            {
                Some(known) => format!("no such host; write it as {known}"),
                None => format!("no such host; Proxmox has {}", list(hosts.keys())),
            },
        );
    };
    if let Some(absence) = facts.absence() {
        return Err(absence.into());
    }
    match survey.bridges.get(host) {
        _ if survey.in_maintenance.contains(host) => Err("is in HA maintenance".into()),
        Some(Ok(_)) => Ok((host, facts)),
        Some(Err(why)) => Err(format!("could not be asked for its bridges ({why})")),
        None => Err("was not asked for its bridges".into()),
    }
}

pub(super) fn shortfalls(
    subject: &Subject,
    host: &NodeName,
    facts: &Host,
    demand: &Demand,
    survey: &Survey,
    occupancy: &Occupancy,
) -> Vec<String> {
    let (inventory, taken) = (&survey.inventory, occupancy.on(host));
    let mut against = Vec::new();

    let percent = subject.cluster.memory_adjustment();
    let allowed = facts.memory_mib.saturating_mul(percent) / 100;
    let free = allowed.saturating_sub(taken.memory_mib);
    if percent > 0 && demand.memory_mib > free {
        against.push(format!(
            "has {free} MiB of memory free of the {allowed} that memoryAdjustment {percent} allows, but {} are needed",
            demand.memory_mib
        ));
    }
    if demand.vcpus > facts.cpus {
        against.push(format!(
            "has {} CPUs, but {} are needed",
            facts.cpus, demand.vcpus
        ));
    }
    if let Some(Ok(bridges)) = survey.bridges.get(host) {
        for bridge in demand.bridges.difference(bridges) {
            against.push(format!(
                "has no bridge {bridge} that the token may use (it has {})",
                list(bridges)
            ));
        }
    }
    for (id, gib) in &demand.space_gib {
        let Some(storage) = facts
            .storages
            .get(id)
            .filter(|storage| storage.holds("images"))
        else {
            against.push(lacks_storage(facts, id, "images"));
            continue;
        };
        let promised = occupancy.promised_gib(&inventory.host_storage(host, id));
        // Even a linked clone needs room to write.
        let needed = (*gib).max(1);
        if let Some(free) = storage
            .free_gib
            .map(|free| free.saturating_sub(promised))
            .filter(|free| *free < needed)
        {
            against.push(format!(
                "has {free} GiB of disk space free on the storage {id}, but {needed} are needed"
            ));
        }
    }
    against.extend(seed_storage(subject.cluster, inventory, host).err());

    let whole = pci::whole(demand.pci_devices.clone());
    for mapping in demand
        .pci_devices
        .iter()
        .map(|device| &device.mapping)
        .collect::<BTreeSet<_>>()
    {
        let count = |mappings: &[String]| mappings.iter().filter(|other| *other == mapping).count();
        let (needed, used) = (count(&whole), count(&taken.pci_mappings));
        match survey.pci_mappings.get(mapping).and_then(|hosts| hosts.get(host)) {
            None => against.push(format!("has no device for the PCI mapping {mapping}")),
            Some(devices) if needed > 0 && used + needed > *devices => against.push(format!(
                "has {} of its {devices} devices of the PCI mapping {mapping} free, but {needed} are needed",
                devices.saturating_sub(used)
            )),
            Some(_) => {}
        }
    }
    against
}

/// The storage for a seed on `host`: the cluster's `seedStorage`, or else the first by name that
/// the token may upload to and delete from. A shared one goes before a local one, because a local
/// ISO blocks migration.
pub fn seed_storage(
    cluster: &ProxmoxClusterSpec,
    inventory: &Inventory,
    host: &NodeName,
) -> Result<StorageId, String> {
    let facts = inventory
        .hosts
        .get(host)
        .ok_or("is no longer in the Proxmox cluster")?;
    let mut usable = facts
        .storages
        .iter()
        .filter(|(_, storage)| storage.holds("iso"));
    let found = match cluster.seed_storage.as_deref().map(str::trim) {
        Some(named) => usable.find(|(id, _)| id.as_str() == named).ok_or_else(|| {
            format!(
                "{}, which seedStorage names",
                lacks_storage(facts, named, "iso")
            )
        })?,
        None => {
            let (id, storage) = usable
                .min_by_key(|(id, storage)| (storage.lacks_for_seeds.len(), !storage.shared, *id))
                .ok_or("has no storage for ISO images that the token may see")?;
            if !storage.lacks_for_seeds.is_empty() {
                return Err(format!(
                    "has no storage for ISO images that the token may upload to and delete from (grant {} on /storage/{id})",
                    storage.lacks_for_seeds.join(" and ")
                ));
            }
            (id, storage)
        }
    };
    Ok(found.0.clone())
}

pub(super) fn lacks_storage(host: &Host, id: impl std::fmt::Display, content: &str) -> String {
    let others = host
        .storages
        .iter()
        .filter(|(_, storage)| storage.holds(content))
        .map(|(id, _)| id);
    format!(
        "has no active storage {id} with the content type {content} (it has {})",
        list(others)
    )
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        "none".into()
    } else {
        items.join(", ")
    }
}
