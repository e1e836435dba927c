//! A Proxmox cluster as its resource list shows it.
//!
//! It is a hint: it is polled, and names, states and sizes lag by ten seconds more. Nothing is
//! changed or given up for lost on its word alone.

use std::collections::{BTreeMap, BTreeSet};

use capve_proxmox::{
    GuestKind, HostStatus, NodeName, Permissions, Power, Resources, StorageId, Tags, VmId,
};

use crate::{HostStorage, HostVolume, hardware::GIB};

const MIB: u64 = 1 << 20;
/// To upload an ISO, and to delete it.
const SEED_PRIVILEGES: [&str; 2] = ["Datastore.AllocateTemplate", "Datastore.Allocate"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    /// The cluster's name, or a lone host's.
    pub site: String,
    pub hosts: BTreeMap<NodeName, Host>,
    pub guests: BTreeMap<VmId, Guest>,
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
    /// Whether it can take machines, for which its capacity and storages must be known.
    pub fn is_online(&self) -> bool {
        self.status == HostStatus::Online
    }

    pub fn is_down(&self) -> bool {
        self.status == HostStatus::Offline
    }

    /// Why it takes no machines, if it is not online.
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

    pub fn holds_memory(&self) -> bool {
        !self.is_template && matches!(self.power, Power::Running | Power::Halted)
    }
}

impl Storage {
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
            let free_gib = (storage.maxdisk > 0).then(|| storage.free_bytes() / GIB);
            let facts = Storage {
                // Without statistics, only trying it can tell.
                available: storage.available || host.status == HostStatus::Unknown,
                shared: storage.shared,
                kind: storage.plugintype,
                content: storage.content,
                free_gib,
                lacks_for_seeds: Vec::new(),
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
        }
    }

    /// Notes what the token may not do on each storage.
    pub fn restrict_to(&mut self, permissions: &Permissions) {
        for (id, storage) in self.hosts.values_mut().flat_map(|host| &mut host.storages) {
            let path = format!("/storage/{id}");
            storage.lacks_for_seeds = SEED_PRIVILEGES
                .into_iter()
                .filter(|privilege| !permissions.allows(&path, privilege))
                .collect();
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
                old != new || before.is_down(&old.host) != self.is_down(&new.host)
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
