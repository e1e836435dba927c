//! The description of a simulated cluster: hosts, storages, tokens and guests.
//!
//! Everything here is plain data that can also be read from YAML.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Agent, Timings};

/// The ID of the token in the default configuration. It holds every privilege.
pub const TOKEN_ID: &str = "capve@pve!sim";
/// The secret of [`TOKEN_ID`].
pub const TOKEN_SECRET: &str = "5157a7ed-0000-4000-8000-5ec2e7000001";
/// The VMID of the template in the default configuration.
pub const TEMPLATE: u32 = 9000;

pub(crate) const GIB: u64 = 1 << 30;

fn strings<C: FromIterator<String>>(items: &[&str]) -> C {
    items.iter().map(|item| (*item).to_owned()).collect()
}

/// The major release of Proxmox VE to imitate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Version {
    Pve8,
    #[default]
    Pve9,
}

/// A whole cluster.
///
/// The default has hosts `pve1` to `pve3` with bridge `vmbr0`, storages `local`,
/// `local-lvm` and `ceph`, one token, and template 9000 on `pve1` with its disk on `ceph`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The cluster's name. Empty for a lone host that is in no cluster.
    pub name: String,
    pub version: Version,
    /// Replaces the release that `/version` reports, such as `8.1.4`.
    /// Before 8.4, `download-url` takes no disk images.
    pub release: Option<String>,
    /// Simulated seconds per real second.
    pub time_scale: f64,
    pub timings: Timings,
    pub hosts: Vec<Host>,
    pub storages: Vec<Storage>,
    /// SDN vnets, each with its zone. They exist on every host.
    pub vnets: BTreeMap<String, String>,
    /// The vnets on which a NIC may have a VLAN tag.
    pub vlan_aware_vnets: BTreeSet<String>,
    /// Custom CPU models, without `custom-`.
    pub custom_cpus: BTreeSet<String>,
    pub pools: BTreeSet<String>,
    /// PCI resource mappings, each with one host name per device.
    pub pci_mappings: BTreeMap<String, Vec<String>>,
    pub usb_mappings: BTreeMap<String, Vec<String>>,
    /// Directory mappings, for virtiofs.
    pub dir_mappings: BTreeMap<String, Vec<String>>,
    pub tag_access: TagAccess,
    pub tokens: Vec<Token>,
    pub vms: Vec<VmSpec>,
    /// What runs in guests that were not given an agent of their own.
    pub agent: Agent,
    /// Keep each reply in the request log.
    pub record_replies: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: "sim".into(),
            version: Version::default(),
            release: None,
            time_scale: 1.0,
            timings: Timings::default(),
            hosts: Vec::new(),
            storages: vec![
                Storage::new("local", StorageKind::Dir),
                Storage::new("local-lvm", StorageKind::LvmThin),
                Storage::new("ceph", StorageKind::Rbd),
            ],
            vnets: BTreeMap::new(),
            vlan_aware_vnets: BTreeSet::new(),
            custom_cpus: BTreeSet::new(),
            pools: BTreeSet::new(),
            pci_mappings: BTreeMap::new(),
            usb_mappings: BTreeMap::new(),
            dir_mappings: BTreeMap::new(),
            tag_access: TagAccess::default(),
            tokens: vec![Token::new(TOKEN_ID, TOKEN_SECRET).grant("/", &["Administrator"])],
            vms: vec![VmSpec::template(TEMPLATE, "pve1", "ceph")],
            agent: Agent::Absent,
            record_replies: false,
        }
        .host_count(3)
    }
}

impl Config {
    pub fn version(mut self, version: Version) -> Self {
        self.version = version;
        self
    }

    pub fn time_scale(mut self, time_scale: f64) -> Self {
        self.time_scale = time_scale;
        self
    }

    pub fn timings(mut self, timings: Timings) -> Self {
        self.timings = timings;
        self
    }

    /// Replaces the hosts with `pve1` to `pve<count>`.
    pub fn host_count(mut self, count: usize) -> Self {
        self.hosts = (1..=count).map(|n| Host::new(&format!("pve{n}"))).collect();
        self
    }

    /// Replaces the cluster with one host that is in no cluster, and moves the guests to it.
    pub fn lone_host(mut self, host: Host) -> Self {
        self.name.clear();
        for vm in &mut self.vms {
            vm.host.clone_from(&host.name);
        }
        self.hosts = vec![host];
        self
    }

    /// Adds a host, or replaces the one of that name.
    pub fn host(mut self, host: Host) -> Self {
        match self.hosts.iter_mut().find(|old| old.name == host.name) {
            Some(old) => *old = host,
            None => self.hosts.push(host),
        }
        self
    }

    /// Adds a storage, or replaces the one of that name.
    pub fn storage(mut self, storage: Storage) -> Self {
        self.storages.retain(|old| old.name != storage.name);
        self.storages.push(storage);
        self
    }

    /// Adds `cephfs`, a shared storage for ISOs and images to import.
    pub fn cephfs(self) -> Self {
        self.storage(Storage::new("cephfs", StorageKind::CephFs))
    }

    pub fn without_storage(mut self, name: &str) -> Self {
        self.storages.retain(|storage| storage.name != name);
        self
    }

    /// Adds a guest or template, or replaces the one with that VMID.
    pub fn vm(mut self, vm: VmSpec) -> Self {
        self.vms.retain(|old| old.vmid != vm.vmid);
        self.vms.push(vm);
        self
    }

    /// Removes all guests, the default template included.
    pub fn without_vms(mut self) -> Self {
        self.vms.clear();
        self
    }

    /// Adds a token, or replaces the one with that ID.
    pub fn token(mut self, token: Token) -> Self {
        self.tokens.retain(|old| old.id != token.id);
        self.tokens.push(token);
        self
    }

    pub fn pool(mut self, name: &str) -> Self {
        self.pools.insert(name.into());
        self
    }

    pub fn vnet(mut self, name: &str, zone: &str) -> Self {
        self.vnets.insert(name.into(), zone.into());
        self
    }

    pub fn vlan_aware_vnet(mut self, name: &str, zone: &str) -> Self {
        self.vlan_aware_vnets.insert(name.into());
        self.vnet(name, zone)
    }

    pub fn custom_cpu(mut self, name: &str) -> Self {
        self.custom_cpus.insert(name.into());
        self
    }

    pub fn usb_mapping(mut self, name: &str, hosts: &[&str]) -> Self {
        self.usb_mappings.insert(name.into(), strings(hosts));
        self
    }

    pub fn dir_mapping(mut self, name: &str, hosts: &[&str]) -> Self {
        self.dir_mappings.insert(name.into(), strings(hosts));
        self
    }

    pub fn pci_mapping(mut self, name: &str, hosts: &[&str]) -> Self {
        self.pci_mappings.insert(name.into(), strings(hosts));
        self
    }

    pub fn agent(mut self, agent: Agent) -> Self {
        self.agent = agent;
        self
    }

    pub fn record_replies(mut self) -> Self {
        self.record_replies = true;
        self
    }
}

/// The datacenter's limits on tags. They bind all who lack `Sys.Modify` on `/`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TagAccess {
    pub user_allow: UserTags,
    pub user_allow_list: BTreeSet<String>,
    /// Tags that no such user may add or remove.
    pub registered: BTreeSet<String>,
}

/// The tags that a user may add or remove.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UserTags {
    #[default]
    Free,
    /// Those on the list, and those of the guests that the user sees.
    Existing,
    List,
    None,
}

/// One node of the cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Host {
    pub name: String,
    pub cpus: u32,
    pub memory_gib: u64,
    pub bridges: BTreeSet<String>,
    /// Bridges from `interfaces.d`: they work, but the API does not list them.
    pub unlisted_bridges: BTreeSet<String>,
    /// Bridges that are not applied yet: the API lists them, but they do not work.
    pub staged_bridges: BTreeSet<String>,
    /// The MTU of each bridge or vnet for which it is not 1500.
    pub mtus: BTreeMap<String, u32>,
    /// The port on 127.0.0.1; 0 takes a free one.
    pub port: u16,
}

impl Default for Host {
    fn default() -> Self {
        Self::new("")
    }
}

impl Host {
    /// A host with 64 CPUs, 2 TiB of memory and `vmbr0`.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            cpus: 64,
            memory_gib: 2048,
            bridges: strings(&["vmbr0"]),
            unlisted_bridges: BTreeSet::new(),
            staged_bridges: BTreeSet::new(),
            mtus: BTreeMap::new(),
            port: 0,
        }
    }

    pub fn cpus(mut self, cpus: u32) -> Self {
        self.cpus = cpus;
        self
    }

    pub fn memory_gib(mut self, memory_gib: u64) -> Self {
        self.memory_gib = memory_gib;
        self
    }

    pub fn unlisted_bridges(mut self, bridges: &[&str]) -> Self {
        self.unlisted_bridges = strings(bridges);
        self
    }

    pub fn staged_bridges(mut self, bridges: &[&str]) -> Self {
        self.staged_bridges = strings(bridges);
        self
    }

    pub fn mtu(mut self, bridge: &str, mtu: u32) -> Self {
        self.mtus.insert(bridge.into(), mtu);
        self
    }

    pub fn bridges(mut self, bridges: &[&str]) -> Self {
        self.bridges = strings(bridges);
        self
    }
}

/// A storage plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StorageKind {
    Dir,
    Nfs,
    CephFs,
    /// Thick LVM, which has no linked clones.
    Lvm,
    LvmThin,
    ZfsPool,
    Rbd,
    /// LINSTOR's plugin. It is shared, has no linked clones and calls a disk `pm-<hex>_<vmid>`.
    Drbd,
    /// A backup server.
    Pbs,
}

impl StorageKind {
    pub(crate) fn holds_files(self) -> bool {
        matches!(self, Self::Dir | Self::Nfs | Self::CephFs)
    }

    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A storage. One that is not shared exists separately on each of its hosts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Storage {
    pub name: String,
    pub kind: StorageKind,
    /// Content types, such as `images`, `iso` and `import`.
    pub content: BTreeSet<String>,
    #[serde(default)]
    pub shared: bool,
    /// The hosts that have it; empty means all.
    #[serde(default)]
    pub hosts: BTreeSet<String>,
    pub size_gib: u64,
    #[serde(default)]
    pub disabled: bool,
    /// Images that are not simulated, but slow down the listing of a Ceph pool.
    #[serde(default)]
    pub other_images: u32,
    /// Blocks that count as free in `/cluster/resources`, but cannot be written.
    #[serde(default)]
    pub reserved_gib: u64,
    /// Whether thick LVM keeps snapshots as volume chains, which makes qcow2 its default format.
    #[serde(default)]
    pub volume_chains: bool,
}

impl Storage {
    /// A storage of 256 TiB with the content and sharing that are usual for its kind.
    pub fn new(name: &str, kind: StorageKind) -> Self {
        let content: &[&str] = match kind {
            StorageKind::Dir | StorageKind::CephFs => &["iso", "import"],
            StorageKind::Nfs => &["images", "iso", "import"],
            StorageKind::Pbs => &["backup"],
            _ => &["images", "rootdir"],
        };
        Self {
            name: name.into(),
            kind,
            content: strings(content),
            shared: matches!(
                kind,
                StorageKind::Nfs
                    | StorageKind::CephFs
                    | StorageKind::Rbd
                    | StorageKind::Drbd
                    | StorageKind::Pbs
            ),
            hosts: BTreeSet::new(),
            size_gib: 256 * 1024,
            disabled: false,
            other_images: 0,
            reserved_gib: 0,
            volume_chains: false,
        }
    }

    pub fn content(mut self, content: &[&str]) -> Self {
        self.content = strings(content);
        self
    }

    pub fn hosts(mut self, hosts: &[&str]) -> Self {
        self.hosts = strings(hosts);
        self
    }

    pub fn size_gib(mut self, size_gib: u64) -> Self {
        self.size_gib = size_gib;
        self
    }

    pub fn other_images(mut self, count: u32) -> Self {
        self.other_images = count;
        self
    }

    pub fn reserved_gib(mut self, reserved_gib: u64) -> Self {
        self.reserved_gib = reserved_gib;
        self
    }

    pub fn volume_chains(mut self) -> Self {
        self.volume_chains = true;
        self
    }

    /// The formats that it takes, and its default.
    pub(crate) fn formats(&self) -> (&'static [&'static str], &'static str) {
        match self.kind {
            kind if kind.holds_files() => (&["qcow2", "raw", "vmdk"], "raw"),
            StorageKind::Lvm if self.volume_chains => (&["qcow2", "raw"], "qcow2"),
            StorageKind::ZfsPool => (&["raw", "subvol"], "raw"),
            _ => (&["raw"], "raw"),
        }
    }

    pub(crate) fn holds_any(&self, list: &str) -> bool {
        crate::grammar::split_list(list).any(|content| self.content.contains(content))
    }

    pub(crate) fn is_on(&self, host: &str) -> bool {
        self.hosts.is_empty() || self.hosts.contains(host)
    }
}

/// An API token (`user@realm!name`), or a user (`user@realm`) whose secret is a password.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub id: String,
    pub secret: String,
    /// Privileges by ACL path; `Administrator` stands for all of them. They propagate
    /// and, as in Proxmox, an entry on a deeper path replaces what it would inherit.
    #[serde(default)]
    pub acl: BTreeMap<String, BTreeSet<String>>,
}

impl Token {
    /// A token without privileges.
    pub fn new(id: &str, secret: &str) -> Self {
        Self {
            id: id.into(),
            secret: secret.into(),
            acl: BTreeMap::new(),
        }
    }

    pub fn grant(mut self, path: &str, privileges: &[&str]) -> Self {
        let entry = self.acl.entry(path.into()).or_default();
        entry.extend(strings::<Vec<_>>(privileges));
        self
    }
}

/// A guest or template that an administrator puts in place.
///
/// Its config is stored unchecked, as if the file had been edited. A drive written
/// `STORAGE:GIB` or `STORAGE:cloudinit` is allocated, a disk named outright is created,
/// and a NIC without a MAC address gets one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VmSpec {
    pub vmid: u32,
    pub host: String,
    pub config: BTreeMap<String, String>,
    pub running: bool,
    pub container: bool,
    pub pool: Option<String>,
    /// Names of snapshots, each holding the config as given.
    pub snapshots: Vec<String>,
}

impl VmSpec {
    /// A stopped VM with 2 cores, 2 GiB of memory, a NIC on `vmbr0` and an 8 GiB boot disk.
    pub fn new(vmid: u32, host: &str, storage: &str) -> Self {
        Self {
            vmid,
            host: host.into(),
            ..Self::default()
        }
        .set("name", &format!("vm-{vmid}"))
        .set("sockets", "1")
        .set("cores", "2")
        .set("memory", "2048")
        .set("ostype", "l26")
        .set("scsihw", "virtio-scsi-pci")
        .set("scsi0", &format!("{storage}:8"))
        .set("net0", "virtio,bridge=vmbr0")
        .set("boot", "order=scsi0")
    }

    /// The same as a template named `template-<vmid>`, with `agent: 1`.
    pub fn template(vmid: u32, host: &str, storage: &str) -> Self {
        Self::new(vmid, host, storage)
            .set("name", &format!("template-{vmid}"))
            .set("agent", "1")
            .set("template", "1")
    }

    pub fn container(vmid: u32, host: &str) -> Self {
        Self {
            vmid,
            host: host.into(),
            container: true,
            ..Self::default()
        }
        .set("name", &format!("ct-{vmid}"))
    }

    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.config.insert(key.into(), value.into());
        self
    }

    pub fn unset(mut self, key: &str) -> Self {
        self.config.remove(key);
        self
    }

    pub fn running(mut self) -> Self {
        self.running = true;
        self
    }

    pub fn pool(mut self, pool: &str) -> Self {
        self.pool = Some(pool.into());
        self
    }

    pub fn snapshot(mut self, name: &str) -> Self {
        self.snapshots.push(name.into());
        self
    }
}

/// What `download-url` finds at a URL. The simulator never reads the network.
#[derive(Clone, Debug)]
pub struct Download {
    pub content: Vec<u8>,
    /// The size of the disk that importing it makes, in bytes.
    pub disk_size: u64,
    /// The space that the file takes, when that is more than `content`.
    pub file_size: u64,
}

impl Download {
    /// An image of a 2 GiB disk.
    pub fn new(content: impl Into<Vec<u8>>) -> Self {
        let content = content.into();
        Self {
            file_size: content.len() as u64,
            content,
            disk_size: 2 * GIB,
        }
    }
}
