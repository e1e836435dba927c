//! The reasons against a host, each with its figures.

use std::collections::BTreeSet;

use capve_api::ProxmoxClusterSpec;
use capve_proxmox_types::{NodeName, StorageId};

use super::usage::{Occupancy, Taken};
use super::{Candidate, Findings, PlacementFacts, demand::Space};
use crate::VmSpec;
use crate::fence::Fence;
use crate::{Host, Inventory, Storage, pci};

pub(super) const CORDONED: &str = "is cordoned by a ProxmoxHostMaintenance";
pub(super) const HAS_SAME_GROUP: &str =
    "has a machine of the same group, which antiAffinity: Required forbids";

pub(super) fn usable_host<'a>(
    name: &str,
    facts: &'a PlacementFacts,
) -> Result<(&'a NodeName, &'a Host), String> {
    let hosts = || facts.inventory.hosts.keys();
    let Some((host, host_facts)) = facts.inventory.host(name) else {
        let other_case = hosts().find(|known| known.as_str().eq_ignore_ascii_case(name));
        return Err(match other_case {
            Some(known) => format!("no such host; write it as {known}"),
            None => format!("no such host; Proxmox has {}", list(hosts())),
        });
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

/// A host that is checked for room, for a new VM or for one that moves.
pub(super) struct Target<'a> {
    pub desired: &'a VmSpec<'a>,
    pub facts: &'a PlacementFacts,
    pub host: &'a NodeName,
    pub figures: &'a Host,
}

impl Target<'_> {
    pub fn check_cpu_and_memory(
        &self,
        vcpus: u64,
        mib: u64,
        taken: &Taken,
        findings: &mut Findings,
    ) {
        let (host, figures, cpus) = (self.host, self.figures, self.figures.cpus);
        if !figures.is_online() {
            return findings.unknown(format!(
                "{host} sends no statistics, so its CPUs and free memory were not checked: run `systemctl status pvestatd` there"
            ));
        } else if cpus == 0 {
            return findings.unknown(format!(
                "the token cannot see the CPUs and memory of {host}, so they were not checked: grant Sys.Audit on /nodes"
            ));
        }

        let percent = self.desired.cluster.memory_adjustment();
        let allowed = figures.memory_mib.saturating_mul(percent) / 100;
        let free = allowed.saturating_sub(taken.memory_mib);
        if percent > 0 && mib > free {
            findings.against.push(format!(
                "has {free} MiB of memory free of the {allowed} that memoryAdjustment {percent} allows, but {mib} are needed"
            ));
        }
        if vcpus > cpus {
            (findings.against).push(format!("has {cpus} CPUs, but {vcpus} are needed"));
        }
    }

    pub fn check_space(&self, space: &Space, occupancy: &Occupancy, findings: &mut Findings) {
        let figures = self.figures;
        let (inventory, against) = (&self.facts.inventory, &mut findings.against);
        for (id, gib) in space {
            let Some((_, storage)) = holding(figures, "images").find(|(one, _)| *one == id) else {
                against.push(lacks_storage(figures, id, "images"));
                continue;
            };
            let promised = occupancy.promised_gib(&inventory.host_storage(self.host, id));
            let free = storage.free_gib.map(|free| free.saturating_sub(promised));
            // Even a linked clone needs room to write.
            let needed = (*gib).max(1);
            if let Some(free) = free.filter(|free| *free < needed) {
                against.push(format!(
                    "has {free} GiB of disk space free on the storage {id}, but {needed} are needed"
                ));
            }
        }
    }
}

impl Candidate<'_> {
    pub fn check_pci_devices(&self, taken: &Taken, findings: &mut Findings) {
        if self.facts.unread_mappings.contains("pci") {
            return;
        }
        let (spec, config) = (self.desired.spec, &self.template.config);
        let devices = || pci::asked_for(spec).chain(pci::inherited(spec, config));
        let whole = pci::whole(devices());
        for mapping in &BTreeSet::from_iter(devices().map(|device| device.mapping)) {
            let count = |all: &[String]| all.iter().filter(|other| *other == mapping).count();
            let (needed, used) = (count(&whole), count(&taken.pci_mappings));
            match self.facts.pci_mappings.get(mapping).and_then(|hosts| hosts.get(self.host)) {
                None => findings.against.push(format!("has no device for the PCI mapping {mapping}")),
                Some(devices) if needed > 0 && used + needed > *devices => findings.against.push(format!(
                    "has {} of its {devices} devices of the PCI mapping {mapping} free, but {needed} are needed",
                    devices.saturating_sub(used)
                )),
                Some(_) => {}
            }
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
    seed_storage_for(&VmSpec::bare("", cluster), inventory, host)
}

/// Like [`seed_storage`], but it chooses only among those that the VM's identity allows.
pub fn seed_storage_for(
    desired: &VmSpec,
    inventory: &Inventory,
    host: &NodeName,
) -> Result<StorageId, String> {
    let host = (inventory.hosts.get(host)).ok_or("is no longer in the Proxmox cluster")?;
    let fence = desired.identity.map(Fence::of);
    if let Some(named) = desired.cluster.seed_storage.as_deref().map(str::trim) {
        let found = holding(host, "iso").find(|(id, _)| id.as_str() == named);
        let lack = || lacks_storage(host, named, "iso") + ", which seedStorage names";
        return found.map(|(id, _)| id.clone()).ok_or_else(lack);
    }
    let (id, storage) = holding(host, "iso")
        .filter(|(id, _)| fence.is_none_or(|fence| fence.storage(id.as_str()).is_ok()))
        .min_by_key(|(id, storage)| (storage.lacks_for_seeds.len(), !storage.shared, *id))
        .ok_or(match fence {
            Some(_) => "has no storage for ISO images that the token may see and the ProxmoxIdentity allows",
            None => "has no storage for ISO images that the token may see",
        })?;
    if !storage.lacks_for_seeds.is_empty() {
        return Err(format!(
            "has no storage for ISO images that the token may upload to and delete from (grant {} on /storage/{id})",
            storage.lacks_for_seeds.join(" and ")
        ));
    }
    Ok(id.clone())
}

fn holding<'a>(
    host: &'a Host,
    content: &str,
) -> impl Iterator<Item = (&'a StorageId, &'a Storage)> {
    (host.storages.iter()).filter(move |(_, storage)| storage.holds(content))
}

pub(super) fn lacks_storage(host: &Host, id: impl std::fmt::Display, content: &str) -> String {
    let others = list(holding(host, content).map(|(id, _)| id));
    format!("has no active storage {id} with the content type {content} (it has {others})")
}

pub(crate) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() {
        "none".into()
    } else {
        items.join(", ")
    }
}
