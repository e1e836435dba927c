//! What the Proxmox cluster offers, read once. A scenario is skipped with the error of what it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use capve_testbed::Object;
use futures::future::try_join_all;
use serde_json::Value;

use crate::options::Options;
use crate::proxmox::{Proxmox, flag, number, segment};

pub(crate) struct Site {
    pub version: String,
    /// The hosts that may get VMs, with the template's first.
    pub hosts: Vec<String>,
    /// The template's host and config.
    pub home: String,
    pub template: Value,
    /// The active storages of each of the hosts.
    pub storages: Vec<Storage>,
    /// HA has work, so a host that loses quorum may be rebooted by its watchdog.
    pub is_ha_active: bool,
    /// The token's privileges by path.
    privileges: BTreeMap<String, Value>,
    /// The path that decides what the token may do to the scenarios' VMs.
    guests: String,
    urls: usize,
}

pub(crate) struct Storage {
    pub host: String,
    pub name: String,
    pub kind: String,
    pub is_shared: bool,
    content: String,
}

impl Storage {
    pub fn holds(&self, content: &str) -> bool {
        self.content.split(',').any(|each| each == content)
    }
}

impl Site {
    pub async fn read(proxmox: &Proxmox, options: &Options) -> Result<Self> {
        let vmid = options.template;
        let guests = proxmox.get("/cluster/resources?type=vm").await?;
        let found = (guests.items("").iter()).find(|guest| number(&guest["vmid"]) == Some(vmid));
        let found = found.with_context(|| format!("--template: the token sees no VM {vmid}"))?;
        let home = found.text("/node").to_owned();
        let config = format!("/nodes/{home}/qemu/{vmid}/config");
        let template = proxmox.get(&config).await.context("--template")?;
        ensure!(
            flag(&template["template"]),
            "--template: VM {vmid} is not a template"
        );

        let hosts = hosts(proxmox, &home, &options.hosts).await?;
        let storages = try_join_all(hosts.iter().map(|host| storages(proxmox, host))).await?;
        let storages: Vec<_> = storages.into_iter().flatten().collect();
        let guests = match &options.pool {
            Some(pool) => format!("/pool/{pool}"),
            None => format!("/vms/{}", options.vmids.start()),
        };
        let paths = storages.iter().map(|s| format!("/storage/{}", s.name));
        let paths = paths.chain(["/".into(), format!("/nodes/{home}"), guests.clone()]);
        let mut privileges = BTreeMap::new();
        for path in paths.collect::<BTreeSet<_>>() {
            let query = format!("/access/permissions?path={}", segment(&path));
            let granted = proxmox.get(&query).await?[&path].clone();
            privileges.insert(path, granted);
        }
        let ha = proxmox.get("/cluster/ha/status/current").await?;
        let is_active =
            |row: &Value| row["type"] == "service" || row.text("/status").contains("(active");
        Ok(Self {
            is_ha_active: ha.items("").iter().any(is_active),
            version: proxmox.get("/version").await?.text("/version").to_owned(),
            urls: proxmox.entrances.len(),
            hosts,
            home,
            template,
            storages,
            privileges,
            guests,
        })
    }

    /// Such as `(8, 4)`.
    pub fn release(&self) -> (u32, u32) {
        let mut parts = self.version.split(['.', '-']);
        let mut next = || parts.next().and_then(|n| n.parse().ok()).unwrap_or(0);
        (next(), next())
    }

    pub fn privilege(&self, path: &str, privilege: &str) -> Result<()> {
        let granted = self.privileges.get(path).and_then(|all| all.get(privilege));
        ensure!(granted.is_some(), "the token lacks {privilege} on {path}");
        Ok(())
    }

    pub fn may_migrate(&self) -> Result<()> {
        self.privilege(&self.guests, "VM.Migrate")
    }

    pub fn second_host(&self) -> Result<&str> {
        Ok(self.hosts.get(1).context("there is only one host")?)
    }

    pub fn storage(&self, host: &str, name: &str) -> Option<&Storage> {
        (self.storages.iter()).find(|storage| storage.host == host && storage.name == name)
    }

    /// The template's first disk, and its storage.
    pub fn first_disk(&self) -> Result<(Drive<'_>, &Storage)> {
        let disk = drives(&self.template).find(Drive::is_disk);
        let disk = disk.context("the template has no disk")?;
        let storage = self.storage(&self.home, disk.storage());
        let unseen = || format!("the token sees no active storage {}", disk.storage());
        Ok((disk, storage.with_context(unseen)?))
    }

    pub fn can_link(&self) -> Result<()> {
        for disk in drives(&self.template).filter(Drive::is_disk) {
            if let Some(Storage { name, kind, .. }) = self.storage(&self.home, disk.storage())
                && matches!(kind.as_str(), "lvm" | "iscsi" | "iscsidirect")
            {
                bail!("the template's storage {name} is {kind}, which has no linked clones");
            }
        }
        Ok(())
    }

    /// Fails unless there are several hosts, and the template can be cloned straight to each.
    pub fn is_template_shared(&self) -> Result<()> {
        self.second_host()?;
        for drive in drives(&self.template) {
            let has_it = |host: &String| {
                (self.storage(host, drive.storage())).is_some_and(|storage| storage.is_shared)
            };
            ensure!(
                self.hosts.iter().all(has_it),
                "the template's {} is on {}, which not all hosts share",
                drive.slot,
                drive.storage()
            );
        }
        Ok(())
    }

    /// A storage for disks that the first two hosts each have for themselves.
    pub fn local_storage(&self, wanted: Option<&str>) -> Result<&str> {
        let second = self.second_host()?;
        let fits = |storage: &&Storage| {
            let path = format!("/storage/{}", storage.name);
            storage.host == self.home
                && wanted.is_none_or(|name| name == storage.name)
                && !storage.is_shared
                && storage.holds("images")
                && self.storage(second, &storage.name).is_some()
                && self.privilege(&path, "Datastore.AllocateSpace").is_ok()
        };
        let found = self.storages.iter().find(fits).with_context(|| {
            let (home, name) = (&self.home, wanted.unwrap_or("for disks"));
            format!("{home} and {second} have no local storage {name} that the token may use")
        })?;
        Ok(&found.name)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (version, hosts, urls) = (&self.version, self.hosts.join(", "), self.urls);
        let plural = if urls == 1 { "" } else { "s" };
        write!(f, "Proxmox VE {version} on {hosts}, by {urls} URL{plural}")
    }
}

async fn hosts(proxmox: &Proxmox, home: &str, wanted: &[String]) -> Result<Vec<String>> {
    let rows = proxmox.get("/cluster/status").await?;
    let online = rows.items("").iter().filter(|row| flag(&row["online"]));
    let mut hosts: BTreeSet<_> = online.map(|row| row.text("/name").to_owned()).collect();
    if let Some(unknown) = wanted.iter().find(|host| !hosts.contains(*host)) {
        bail!("--hosts: no host {unknown} is online");
    }
    hosts.retain(|host| host != home && (wanted.is_empty() || wanted.contains(host)));
    Ok([home.to_owned()].into_iter().chain(hosts).collect())
}

async fn storages(proxmox: &Proxmox, host: &str) -> Result<Vec<Storage>> {
    let rows = proxmox.get(&format!("/nodes/{host}/storage")).await?;
    let active = rows.items("").iter().filter(|row| flag(&row["active"]));
    let storage = |row: &Value| Storage {
        host: host.to_owned(),
        name: row.text("/storage").to_owned(),
        kind: row.text("/type").to_owned(),
        is_shared: flag(&row["shared"]),
        content: row.text("/content").to_owned(),
    };
    let mut storages: Vec<_> = active.map(storage).collect();
    storages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(storages)
}

/// A drive of a VM's config that holds a volume.
#[derive(Clone, Copy)]
pub(crate) struct Drive<'a> {
    pub slot: &'a str,
    pub volume: &'a str,
    value: &'a str,
}

impl<'a> Drive<'a> {
    pub fn storage(&self) -> &'a str {
        self.volume.split(':').next().unwrap_or_default()
    }

    pub fn is_disk(&self) -> bool {
        !self.value.contains("media=cdrom") && !self.slot.starts_with(['e', 't'])
    }

    /// The size in whole GiB, rounded up.
    pub fn gib(&self) -> Option<u64> {
        let size = (self.value.split(',')).find_map(|part| part.strip_prefix("size="))?;
        let units = [("T", 40), ("G", 30), ("M", 20), ("K", 10), ("", 0)];
        units.into_iter().find_map(|(unit, shift)| {
            let count: u64 = size.strip_suffix(unit)?.parse().ok()?;
            Some(count.checked_mul(1 << shift)?.div_ceil(1 << 30))
        })
    }
}

pub(crate) fn drives(config: &Value) -> impl Iterator<Item = Drive<'_>> {
    const BUSES: [&str; 6] = ["ide", "sata", "scsi", "virtio", "efidisk", "tpmstate"];
    let entries = config.as_object().into_iter().flatten();
    entries.filter_map(|(slot, value)| {
        let value = value.as_str()?;
        let volume = value.split(',').next()?;
        let bus = slot.trim_end_matches(|c: char| c.is_ascii_digit());
        (BUSES.contains(&bus) && volume.contains(':')).then_some(Drive {
            slot,
            volume,
            value,
        })
    })
}
