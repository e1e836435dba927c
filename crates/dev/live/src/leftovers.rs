//! Finds what a scenario has left in Proxmox, and removes it without capve.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use capve_testbed::Object;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::guard::Guard;
use crate::proxmox::{Proxmox, flag, number};
use crate::request::Request;
use crate::site::Site;

/// In the order in which they can be removed.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Leftover {
    HaResource(u32),
    /// `groups` or `rules`, and the name.
    HaEntry(&'static str, String),
    Vm {
        is_template: bool,
        vmid: u32,
        host: String,
    },
    /// A guest that does not show whose it is, as a clone under way does not. It is never removed.
    Unnamed(u32),
    Volume(Volume),
    /// A listing that failed, and why. It must not keep the rest from being removed.
    Unlisted(String),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Volume {
    pub id: String,
    host: String,
    owner: Option<u32>,
}

impl Leftover {
    /// The writes that remove it, of which only the last has to succeed.
    pub fn removal(&self) -> Vec<Request> {
        let delete = |path: String| Request::new("DELETE", &path, &[]);
        match self {
            Self::HaResource(vmid) => vec![delete(format!("/cluster/ha/resources/vm:{vmid}"))],
            Self::HaEntry(kind, name) => vec![delete(format!("/cluster/ha/{kind}/{name}"))],
            Self::Vm { vmid, host, .. } => {
                let vm = format!("/nodes/{host}/qemu/{vmid}");
                vec![
                    Request::new("POST", &format!("{vm}/status/stop"), &[]),
                    Request::new("DELETE", &vm, &[("purge", "1")]),
                ]
            }
            Self::Unnamed(_) | Self::Unlisted(_) => Vec::new(),
            Self::Volume(Volume { id, host, .. }) => {
                let storage = id.split(':').next().unwrap_or_default();
                let path = format!("/nodes/{host}/storage/{storage}/content/{id}");
                vec![delete(path)]
            }
        }
    }
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HaResource(vmid) => write!(f, "the HA resource vm:{vmid}"),
            Self::HaEntry(kind, name) => write!(f, "{name} among HA's {kind}"),
            Self::Vm { vmid, host, .. } => write!(f, "VM {vmid} on {host}"),
            Self::Unnamed(vmid) => write!(f, "a guest {vmid} that does not show whose it is"),
            Self::Volume(Volume { id, host, .. }) => write!(f, "{id} on {host}"),
            Self::Unlisted(error) => write!(f, "whatever a failed listing hides ({error})"),
        }
    }
}

pub(crate) fn list(items: &[impl ToString]) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    items.join(", ")
}

/// Fails if a guest, a disk or an HA resource has a VMID of the range.
pub(crate) async fn ensure_unused(
    proxmox: &Proxmox,
    site: &Site,
    range: &RangeInclusive<u32>,
) -> Result<()> {
    let guests = taken(proxmox, range.clone()).await?;
    let mut found: Vec<_> = guests.iter().map(|id| format!("guest {id}")).collect();
    let is_left = |vmid: &u32| range.contains(vmid) && !guests.contains(vmid);
    let lists: Result<Vec<_>> = volumes(proxmox, site).await.into_iter().collect();
    let disks = lists?.into_iter().flatten();
    let disks = disks.filter(|volume| volume.owner.as_ref().is_some_and(is_left));
    let in_ha = ha_resources(proxmox).await?.into_iter().filter(is_left);
    let others = disks.map(Leftover::Volume);
    let others = others.chain(in_ha.map(Leftover::HaResource));
    found.extend(others.map(|other| other.to_string()));
    ensure!(
        found.is_empty(),
        "--vmids is in use by {}: give a range that nothing uses",
        list(&found)
    );
    Ok(())
}

/// What is left of all that passed the guard. The scenario's VMs have names that start with `prefix`.
pub(crate) async fn find(
    proxmox: &Proxmox,
    site: &Site,
    guard: &Guard,
    prefix: &str,
) -> Result<Vec<Leftover>> {
    let mut found = Vec::new();
    // A disk goes with its guest, whoever's that is. So disks are listed first, and count only
    // if their VMID is free afterwards.
    let lists = volumes(proxmox, site).await.into_iter();
    let volumes: Vec<_> = lists.flat_map(|list| listed(list, &mut found)).collect();
    let taken = taken(proxmox, guard.vmids().iter().copied()).await?;
    let free = guard.vmids() - &taken;
    let mut own = free.clone();
    for vmid in taken {
        match listed(locate(proxmox, site, vmid).await, &mut found) {
            Some((host, config)) if config.text("/name").starts_with(prefix) => {
                own.insert(vmid);
                found.push(Leftover::Vm {
                    is_template: flag(&config["template"]),
                    vmid,
                    host,
                });
            }
            // Someone else was quicker to take the VMID.
            Some((_, config)) if !config.text("/name").is_empty() => {}
            _ => found.push(Leftover::Unnamed(vmid)),
        }
    }
    let is_own = |volume: &Volume| match volume.owner {
        Some(vmid) => free.contains(&vmid),
        None => guard.is_own_name(volume.id.rsplit('/').next().unwrap_or_default()),
    };
    found.extend(volumes.into_iter().filter(is_own).map(Leftover::Volume));
    let in_ha = &listed(ha_resources(proxmox).await, &mut found) & &own;
    found.extend(in_ha.into_iter().map(Leftover::HaResource));
    for (kind, entry) in listed(ha_entries(proxmox).await, &mut found) {
        let name = entry.text(&format!("/{}", kind.trim_end_matches('s')));
        if guard.is_own_name(name) {
            found.push(Leftover::HaEntry(kind, name.to_owned()));
        }
    }
    found.sort();
    Ok(found)
}

fn listed<T: Default>(listing: Result<T>, found: &mut Vec<Leftover>) -> T {
    listing.unwrap_or_else(|error| {
        found.push(Leftover::Unlisted(format!("{error:#}")));
        T::default()
    })
}

/// A VM's host and config. Each host is asked, since the list of guests lags.
pub(crate) async fn locate(
    proxmox: &Proxmox,
    site: &Site,
    vmid: u32,
) -> Result<Option<(String, Value)>> {
    let mut absence = Ok(None);
    for host in &site.hosts {
        let path = format!("/nodes/{host}/qemu/{vmid}/config");
        match proxmox.get_unless(&path, "does not exist").await {
            Ok(Some(config)) => return Ok(Some((host.clone(), config))),
            Ok(None) => {}
            Err(error) => absence = Err(error),
        }
    }
    absence
}

async fn taken(proxmox: &Proxmox, vmids: impl Iterator<Item = u32>) -> Result<BTreeSet<u32>> {
    let ask = |vmid| async move { anyhow::Ok(proxmox.is_taken(vmid).await?.then_some(vmid)) };
    let answers: Vec<_> = (stream::iter(vmids).map(ask).buffered(3).try_collect()).await?;
    Ok(answers.into_iter().flatten().collect())
}

/// The disks, ISOs and images to import that each storage has.
async fn volumes(proxmox: &Proxmox, site: &Site) -> Vec<Result<Vec<Volume>>> {
    let mut shared = BTreeSet::new();
    let storages = site.storages.iter().filter(|storage| {
        let matters = ["images", "iso", "import"].map(|content| storage.holds(content));
        matters.contains(&true) && (!storage.is_shared || shared.insert(&storage.name))
    });
    let lists = storages.map(|storage| volumes_on(proxmox, &storage.host, &storage.name));
    join_all(lists).await
}

pub(crate) async fn volumes_on(
    proxmox: &Proxmox,
    host: &str,
    storage: &str,
) -> Result<Vec<Volume>> {
    let path = format!("/nodes/{host}/storage/{storage}/content");
    let rows = proxmox.get(&path).await?;
    // A backup has a VMID too, and outlives its guest.
    let rows = rows.items("").iter().filter(|r| r["content"] != "backup");
    let volume = |row: &Value| Volume {
        id: row.text("/volid").to_owned(),
        host: host.to_owned(),
        owner: number(&row["vmid"]).filter(|vmid| *vmid > 0),
    };
    Ok(rows.map(volume).collect())
}

pub(crate) async fn ha_resources(proxmox: &Proxmox) -> Result<BTreeSet<u32>> {
    let rows = proxmox.get("/cluster/ha/resources").await?;
    let vmid = |row: &Value| row.text("/sid").rsplit(':').next()?.parse().ok();
    Ok(rows.items("").iter().filter_map(vmid).collect())
}

/// HA's groups and rules. Proxmox 8 refuses to list rules, and 9 to list groups once it has moved
/// them to rules.
pub(crate) async fn ha_entries(proxmox: &Proxmox) -> Result<Vec<(&'static str, Value)>> {
    let mut entries = Vec::new();
    for (kind, refusal) in [
        ("groups", "migrated to rules"),
        ("rules", "not implemented"),
    ] {
        let path = format!("/cluster/ha/{kind}");
        let rows = proxmox.get_unless(&path, refusal).await;
        let rows = rows.context("listing HA")?.unwrap_or_default();
        entries.extend(rows.items("").iter().map(|row| (kind, row.clone())));
    }
    Ok(entries)
}
