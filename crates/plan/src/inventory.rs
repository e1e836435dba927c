//! A Proxmox cluster as its resource list shows it.
//!
//! It is a hint: it is polled, and names, states and sizes lag by ten seconds more. Nothing is
//! changed or given up for lost on its word alone.

use std::collections::{BTreeMap, BTreeSet};

use capve_proxmox_types::{
    GuestKind, HostStatus, NodeName, Permissions, Power, Resources, StorageId, StorageResource,
    Tags, VmId,
};

use crate::{HostStorage, HostVolume};

pub(crate) const GIB: u64 = 1 << 30;
const MIB: u64 = 1 << 20;
/// To upload an ISO, and to delete it.
const SEED_PRIVILEGES: [&str; 2] = ["Datastore.AllocateTemplate", "Datastore.Allocate"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    /// The cluster's name, or a lone host's.
    pub site: String,
    pub hosts: BTreeMap<NodeName, Host>,
    pub guests: BTreeMap<VmId, Guest>,
    /// The token lacks `Sys.Console` on `/`, which it takes to clone a VM that has its host's CD drive.
    pub lacks_console: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    pub status: HostStatus,
    pub cpus: u64,
    pub memory_mib: u64,
    pub storages: BTreeMap<StorageId, Storage>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Storage {
    pub available: bool,
    pub shared: bool,
    /// Proxmox's plugin, such as `lvmthin`.
    pub kind: String,
    pub content: BTreeSet<String>,
    /// Unknown until the host has sent figures.
    pub free_gib: Option<u64>,
    /// The privileges that the token would need to keep seeds here, but lacks.
    pub lacks_for_seeds: Vec<&'static str>,
    /// The formats that its disks can have. Empty unless the host was asked.
    pub formats: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Guest {
    pub host: NodeName,
    pub is_container: bool,
    pub is_template: bool,
    pub name: Option<String>,
    pub power: Power,
    pub lock: Option<String>,
    pub pool: Option<String>,
    pub tags: Tags,
    pub memory_mib: u64,
}

impl Host {
    /// Whether it is up and sends statistics.
    pub fn is_online(&self) -> bool {
        self.status == HostStatus::Online
    }

    pub fn is_down(&self) -> bool {
        self.status == HostStatus::Offline
    }

    /// What is the matter with it, if it is not online.
    pub fn absence(&self) -> Option<&'static str> {
        match self.status {
            HostStatus::Online => None,
            HostStatus::Unknown => Some("sends no statistics (check its pvestatd)"),
            HostStatus::Offline => Some("is offline"),
        }
    }
}

impl Guest {
    pub fn is_running(&self) -> bool {
        self.power == Power::Running
    }

    pub fn is_stopped(&self) -> bool {
        self.power == Power::Stopped
    }

    pub(crate) fn is_being_cloned(&self) -> bool {
        self.lock.as_deref() == Some("clone") && !self.is_running()
    }

    pub fn holds_memory(&self) -> bool {
        !self.is_template && matches!(self.power, Power::Running | Power::Halted)
    }
}

impl Storage {
    fn new(listed: &StorageResource) -> Self {
        Self {
            available: listed.available,
            shared: listed.shared,
            kind: listed.plugintype.clone(),
            content: listed.content.clone(),
            free_gib: (listed.maxdisk > 0).then(|| listed.free_bytes() / GIB),
            ..Self::default()
        }
    }

    /// Whether all that the resource list shows as unused is free. A file system keeps some back.
    pub fn has_exact_figures(&self) -> bool {
        let kinds = ["lvm", "lvmthin", "rbd", "zfs", "zfspool"];
        kinds.contains(&self.kind.as_str())
    }

    pub fn holds(&self, content: &str) -> bool {
        self.available && self.content.contains(content)
    }
}

impl Inventory {
    /// Keeps of the list what decisions rest on, so that figures of load change nothing.
    pub fn new(site: &str, resources: Resources) -> Self {
        let mut hosts = BTreeMap::new();
        for host in resources.hosts {
            let facts = Host {
                status: host.status,
                cpus: host.maxcpu.into(),
                memory_mib: host.maxmem / MIB,
                storages: BTreeMap::new(),
            };
            hosts.insert(host.name, facts);
        }
        for storage in resources.storages {
            let Some(host) = hosts.get_mut(&storage.node) else {
                continue;
            };
            let facts = Storage {
                // Without statistics, only trying it can tell.
                available: storage.available || host.status == HostStatus::Unknown,
                ..Storage::new(&storage)
            };
            host.storages.insert(storage.storage, facts);
        }
        let guests = resources.guests.into_iter().map(|guest| {
            let facts = Guest {
                host: guest.node,
                is_container: guest.kind == GuestKind::Lxc,
                is_template: guest.template,
                name: guest.name,
                power: guest.status,
                lock: guest.lock,
                pool: guest.pool,
                tags: guest.tags,
                memory_mib: guest.maxmem / MIB,
            };
            (guest.vmid, facts)
        });
        Self {
            site: site.into(),
            hosts,
            guests: guests.collect(),
            lacks_console: false,
        }
    }

    /// Replaces what the list says of a storage with what its host has just said.
    pub fn correct(&mut self, storage: &StorageResource, formats: BTreeSet<String>) {
        let Some(host) = self.hosts.get_mut(&storage.node) else {
            return;
        };
        let listed = host.storages.remove(&storage.storage);
        let facts = Storage {
            formats,
            lacks_for_seeds: listed.unwrap_or_default().lacks_for_seeds,
            ..Storage::new(storage)
        };
        host.storages.insert(storage.storage.clone(), facts);
    }

    /// Notes what the token may not do.
    pub fn restrict_to(&mut self, permissions: &Permissions) {
        self.lacks_console = !permissions.allows("/", "Sys.Console");
        for (id, storage) in self.hosts.values_mut().flat_map(|host| &mut host.storages) {
            let path = format!("/storage/{id}");
            storage.lacks_for_seeds = SEED_PRIVILEGES
                .into_iter()
                .filter(|privilege| !permissions.allows(&path, privilege))
                .collect();
        }
    }

    /// Leaves out the pools that the token may not see, for a list that another token fetched.
    pub fn hide_pools(&mut self, permissions: &Permissions) {
        for guest in self.guests.values_mut() {
            (guest.pool)
                .take_if(|pool| !permissions.allows(&format!("/pool/{pool}"), "Pool.Audit"));
        }
    }

    /// Whether some host has storages for ISO images, but none that the token may keep seeds on.
    pub fn awaits_a_grant(&self) -> bool {
        self.hosts.values().any(|host| {
            let for_isos = || {
                host.storages
                    .values()
                    .filter(|storage| storage.holds("iso"))
            };
            for_isos().count() > 0 && for_isos().all(|storage| !storage.lacks_for_seeds.is_empty())
        })
    }

    /// The guests that came, went or changed since `before`, or whose host did.
    pub fn changed_since(&self, before: &Self) -> Vec<VmId> {
        let differs = |vmid: &&VmId| match (before.guests.get(vmid), self.guests.get(vmid)) {
            (Some(old), Some(new)) => {
                // The pool depends on whose token fetched the list, and nothing waits for it.
                let pool = new.pool.clone();
                (old != new
                    && Guest {
                        pool,
                        ..old.clone()
                    } != *new)
                    || before.is_down(&old.host) != self.is_down(&new.host)
            }
            _ => true,
        };
        let gone = before
            .guests
            .keys()
            .filter(|vmid| !self.guests.contains_key(vmid));
        self.guests
            .keys()
            .filter(differs)
            .chain(gone)
            .copied()
            .collect()
    }

    pub fn host(&self, name: &str) -> Option<(&NodeName, &Host)> {
        self.hosts.iter().find(|(known, _)| known.as_str() == name)
    }

    /// A host that has left the cluster is not down: it is gone.
    pub fn is_down(&self, host: &NodeName) -> bool {
        self.hosts.get(host).is_some_and(Host::is_down)
    }

    pub fn storage(&self, host: &NodeName, id: &StorageId) -> Option<&Storage> {
        self.hosts.get(host)?.storages.get(id)
    }

    pub fn is_shared(&self, id: &StorageId) -> bool {
        self.hosts
            .values()
            .any(|host| host.storages.get(id).is_some_and(|storage| storage.shared))
    }

    pub fn host_storage(&self, host: &NodeName, id: &StorageId) -> HostStorage {
        HostStorage {
            id: id.clone(),
            host: (!self.is_shared(id)).then(|| host.clone()),
        }
    }

    /// The host through which to reach a volume now. Any will do for a shared one.
    pub fn way_to(&self, file: &HostVolume) -> NodeName {
        let id = file.volume.storage();
        let serves = |host: &Host| {
            host.is_online()
                && host
                    .storages
                    .get(id)
                    .is_some_and(|storage| storage.shared && storage.available)
        };
        let noted = self.hosts.get_key_value(&file.host);
        let found = noted
            .into_iter()
            .chain(&self.hosts)
            .find(|(_, host)| serves(host));
        found.map_or(&file.host, |(name, _)| name).clone()
    }
}
