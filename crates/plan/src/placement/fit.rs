//! The reasons against a host, each with its figures.

use std::collections::BTreeSet;

use capve_api::ProxmoxClusterSpec;
use capve_proxmox_types::{NodeName, StorageId};

use super::{Findings, PlacementFacts, demand::Demand, usage::Occupancy};
use crate::{Host, Inventory, VmSpec, pci};

pub(super) fn usable_host<'a>(
    name: &str,
    facts: &'a PlacementFacts,
) -> Result<(&'a NodeName, &'a Host), String> {
    let hosts = &facts.inventory.hosts;
    let Some((host, host_facts)) = facts.inventory.host(name) else {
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
    if let Some(absence) = host_facts.absence().filter(|_| host_facts.is_down()) {
        return Err(absence.into());
    }
    if facts.silent.contains(host) {
        return Err("does not answer".into());
    }
    if facts.in_maintenance.contains(host) {
        return Err("is in HA maintenance".into());
    }
    Ok((host, host_facts))
}

/// Whether two `NoHostFits` messages differ only in how much memory or space is free. Those figures
/// move all the time, and are not worth a write of every waiting machine's status.
pub fn same_shortfalls(one: &str, other: &str) -> bool {
    fn steady(message: &str) -> impl Iterator<Item = &str> {
        message.split("has ").map(|clause| {
            let rest = clause.trim_start_matches(|c: char| c.is_ascii_digit());
            let is_size = rest.starts_with(" MiB of") || rest.starts_with(" GiB of");
            if is_size { rest } else { clause }
        })
    }
    steady(one).eq(steady(other))
}

pub(super) fn shortfalls(
    desired: &VmSpec,
    host: &NodeName,
    host_facts: &Host,
    demand: &Demand,
    facts: &PlacementFacts,
    occupancy: &Occupancy,
    findings: &mut Findings,
) {
    let (inventory, taken) = (&facts.inventory, occupancy.on(host));
    if !host_facts.is_online() {
        findings.unknown(format!(
            "{host} sends no statistics, so its CPUs and free memory were not checked: run `systemctl status pvestatd` there"
        ));
    } else if host_facts.cpus == 0 {
        findings.unknown(format!(
            "the token cannot see the CPUs and memory of {host}, so they were not checked: grant Sys.Audit on /nodes"
        ));
    }
    let has_figures = host_facts.is_online() && host_facts.cpus > 0;
    let against = &mut findings.against;

    let percent = desired.cluster.memory_adjustment();
    let allowed = host_facts.memory_mib.saturating_mul(percent) / 100;
    let free = allowed.saturating_sub(taken.memory_mib);
    if has_figures && percent > 0 && demand.memory_mib > free {
        against.push(format!(
            "has {free} MiB of memory free of the {allowed} that memoryAdjustment {percent} allows, but {} are needed",
            demand.memory_mib
        ));
    }
    if has_figures && demand.vcpus > host_facts.cpus {
        against.push(format!(
            "has {} CPUs, but {} are needed",
            host_facts.cpus, demand.vcpus
        ));
    }
    for (id, gib) in &demand.space_gib {
        let Some(storage) = host_facts
            .storages
            .get(id)
            .filter(|storage| storage.holds("images"))
        else {
            against.push(lacks_storage(host_facts, id, "images"));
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
    against.extend(seed_storage(desired.cluster, inventory, host).err());

    if facts.unread_mappings.contains("pci") {
        return;
    }
    let whole = pci::whole(demand.pci_devices.clone());
    for mapping in demand
        .pci_devices
        .iter()
        .map(|device| &device.mapping)
        .collect::<BTreeSet<_>>()
    {
        let count = |mappings: &[String]| mappings.iter().filter(|other| *other == mapping).count();
        let (needed, used) = (count(&whole), count(&taken.pci_mappings));
        match facts.pci_mappings.get(mapping).and_then(|hosts| hosts.get(host)) {
            None => against.push(format!("has no device for the PCI mapping {mapping}")),
            Some(devices) if needed > 0 && used + needed > *devices => against.push(format!(
                "has {} of its {devices} devices of the PCI mapping {mapping} free, but {needed} are needed",
                devices.saturating_sub(used)
            )),
            Some(_) => {}
        }
    }
}

/// The storage for a seed on `host`: the cluster's `seedStorage`, or else the first by name that
/// the token may upload to and delete from. A shared one goes before a local one, because a local
/// ISO blocks migration.
pub fn seed_storage(
    cluster: &ProxmoxClusterSpec,
    inventory: &Inventory,
    host: &NodeName,
) -> Result<StorageId, String> {
    let host_facts = inventory
        .hosts
        .get(host)
        .ok_or("is no longer in the Proxmox cluster")?;
    let mut usable = host_facts
        .storages
        .iter()
        .filter(|(_, storage)| storage.holds("iso"));
    let found = match cluster.seed_storage.as_deref().map(str::trim) {
        Some(named) => usable.find(|(id, _)| id.as_str() == named).ok_or_else(|| {
            format!(
                "{}, which seedStorage names",
                lacks_storage(host_facts, named, "iso")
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

pub(super) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        "none".into()
    } else {
        items.join(", ")
    }
}
