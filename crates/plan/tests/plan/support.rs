//! A cluster of three hosts with one template, and a machine to put on it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::str::FromStr;

use capve_api::{ProxmoxClusterSpec, ProxmoxMachineSpec};
use capve_plan::{Guest, Host, Inventory, Problem, Reason, Record, Storage, Template, VmSpec};
use capve_proxmox_types::{ConfigUpdate, Power, Tags, VmConfig, VmId};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, from_value, json};
use uuid::Uuid;

pub const UUID: Uuid = Uuid::from_u128(0x1111_2222_3333_4444_8555_6666_7777_8888);
pub const HOSTS: [&str; 3] = ["pve1", "pve2", "pve3"];

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn parse<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn id(vmid: u32) -> VmId {
    VmId::new(vmid).unwrap()
}

pub struct Manifests {
    pub spec: ProxmoxMachineSpec,
    pub cluster: ProxmoxClusterSpec,
}

impl Manifests {
    pub fn new(spec: Value) -> Self {
        let cluster = json!({
            "allowedNodes": HOSTS,
            "controlPlaneEndpoint": {"host": "192.0.2.4", "port": 6443},
            "ipv4Config": {"addresses": ["192.0.2.10"], "prefix": 24, "gateway": "192.0.2.1"},
        });
        Self {
            spec: from_value(spec).unwrap(),
            cluster: from_value(cluster).unwrap(),
        }
    }

    pub fn desired(&self) -> VmSpec<'_> {
        VmSpec::new("a", &self.spec, &self.cluster)
    }
}

pub fn record() -> Record {
    Record::new("default", "a", UUID)
}

/// `config` with `changes`, in which an empty value removes its key.
pub fn changed(config: &VmConfig, changes: &[(&str, &str)]) -> VmConfig {
    let pairs: BTreeMap<_, _> = config.iter().chain(changes.iter().copied()).collect();
    VmConfig::from_pairs(pairs.into_iter().filter(|(_, value)| !value.is_empty()))
}

/// The config of a template with a 20 GiB disk on `ceph`, with `changes`.
pub fn config(changes: &[(&str, &str)]) -> VmConfig {
    let usual = VmConfig::from_pairs([
        ("template", "1"),
        ("cores", "2"),
        ("memory", "2048"),
        ("boot", "order=scsi0"),
        ("scsi0", "ceph:base-9000-disk-0,size=20G"),
        ("net0", "virtio=BC:24:11:00:00:01,bridge=vmbr0"),
    ]);
    changed(&usual, changes)
}

pub fn updated(config: &VmConfig, update: &ConfigUpdate) -> VmConfig {
    let changes = update.iter().map(|(key, value)| (key, value.unwrap_or("")));
    changed(config, &Vec::from_iter(changes))
}

pub fn template(vmid: u32, host: &str, changes: &[(&str, &str)]) -> Template {
    Template {
        vmid: id(vmid),
        host: parse(host),
        config: config(changes),
    }
}

pub fn storage(kind: &str, content: &str) -> Storage {
    Storage {
        available: true,
        shared: matches!(kind, "rbd" | "nfs"),
        kind: kind.into(),
        content: [content.into()].into(),
        free_gib: Some(100),
        ..Storage::default()
    }
}

/// Each host has 8 CPUs, 16 GiB of memory, and 100 GiB free on each storage.
pub fn inventory() -> Inventory {
    let storages = [
        (parse("local"), storage("dir", "iso")),
        (parse("thin"), storage("lvmthin", "images")),
        (parse("thick"), storage("lvm", "images")),
        (parse("ceph"), storage("rbd", "images")),
    ];
    let host = Host {
        status: capve_proxmox_types::HostStatus::Online,
        cpus: 8,
        memory_mib: 16384,
        storages: storages.into(),
    };
    Inventory {
        hosts: HOSTS.map(|name| (parse(name), host.clone())).into(),
        ..Inventory::default()
    }
}

/// A stopped VM with 4 GiB of memory.
pub fn guest(host: &str) -> Guest {
    Guest {
        host: parse(host),
        is_container: false,
        is_template: false,
        name: None,
        power: Power::Stopped,
        lock: None,
        pool: None,
        tags: Tags::default(),
        memory_mib: 4096,
    }
}

#[track_caller]
pub fn assert_problem<T: Debug>(result: Result<T, Problem>, reason: Reason, words: &str) {
    let problem = result.unwrap_err();
    assert!(
        problem.reason == reason && problem.message.contains(words),
        "{problem}"
    );
}
