//! The state of the cluster and its rules, without HTTP and without waiting.
//!
//! One lock guards a [`World`], so each method here is one atomic step.

mod access;
mod copies;
mod hardware;
mod hosts;
mod power;
mod statistics;
mod storage;
mod tags;
mod vms;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

pub use access::ROOT;
pub use hardware::{mappings, start_warnings};
pub use hosts::HostState;
pub use statistics::Stats;
pub use storage::NewDisk;
pub use vms::{check_protection, check_unlocked, new_mac, new_uuid};

use crate::firewall::Firewalls;
use crate::job::FIRST_PID;
use crate::timings::Clock;
use crate::{
    Agent, Config, Counters, Download, Exec, GuestEvent, Ha, Hypervisor, ReplicationJob, Result,
    Snapshot, Storage, TagAccess, Task, Timings, Token, Version, Vm, Volume,
};

#[derive(Clone)]
pub struct World {
    pub name: String,
    pub version: Version,
    pub release: String,
    pub clock: Clock,
    pub timings: Timings,
    pub hosts: Vec<HostState>,
    pub quorum: bool,
    pub storages: BTreeMap<String, Storage>,
    pub vnets: BTreeMap<String, String>,
    pub vlan_aware_vnets: BTreeSet<String>,
    /// The vnets in which SDN has no address left to give a NIC.
    pub exhausted_vnets: BTreeSet<String>,
    pub custom_cpus: BTreeSet<String>,
    pub pools: BTreeSet<String>,
    /// Resource mappings by kind and name, each with one host name per device.
    pub mappings: BTreeMap<&'static str, BTreeMap<String, Vec<String>>>,
    pub tokens: BTreeMap<String, Token>,
    /// Each login ticket with its user and CSRF token.
    pub tickets: BTreeMap<String, (String, String)>,
    pub ha: Ha,
    pub firewalls: Firewalls,
    pub replication: BTreeMap<String, ReplicationJob>,
    pub tag_access: TagAccess,
    /// The storages that hold a half-removed image.
    pub broken_listings: BTreeSet<String>,
    /// The storages whose server does not answer.
    pub silent_storages: BTreeSet<String>,
    pub tasks: Vec<Task>,
    /// The running tasks by their index, each with the means to kill it.
    pub active_tasks: BTreeMap<usize, CancellationToken>,
    pub downloads: BTreeMap<String, Download>,
    pub default_agent: Agent,
    /// Agents by incarnation.
    pub agents: BTreeMap<u64, Agent>,
    /// Commands that agents ran and that nobody has collected, by incarnation and PID.
    pub execs: BTreeMap<(u64, u64), Exec>,
    pub counters: Counters,
    pub subscribers: Vec<UnboundedSender<GuestEvent>>,
    pub hypervisor: Option<Arc<dyn Hypervisor>>,
    vms: BTreeMap<u32, Vm>,
    destroyed: Vec<Vm>,
    /// Volumes by place (see [`World::place`]), then by ID.
    volumes: BTreeMap<String, BTreeMap<String, Volume>>,
    statistics: statistics::Statistics,
    serial: u64,
}

impl World {
    /// A cluster without hosts or guests.
    pub fn new(config: &Config, clock: Clock) -> Self {
        let release = match config.version {
            Version::Pve8 => "8.4.14",
            Version::Pve9 => "9.2.11",
        };
        Self {
            name: config.name.clone(),
            version: config.version,
            release: config.release.clone().unwrap_or_else(|| release.into()),
            clock,
            timings: config.timings,
            hosts: Vec::new(),
            quorum: true,
            storages: config
                .storages
                .iter()
                .map(|s| (s.name.clone(), s.clone()))
                .collect(),
            vnets: config.vnets.clone(),
            vlan_aware_vnets: config.vlan_aware_vnets.clone(),
            exhausted_vnets: BTreeSet::new(),
            custom_cpus: config.custom_cpus.clone(),
            pools: config.pools.clone(),
            mappings: [
                ("pci", config.pci_mappings.clone()),
                ("usb", config.usb_mappings.clone()),
                ("dir", config.dir_mappings.clone()),
            ]
            .into(),
            tokens: config
                .tokens
                .iter()
                .map(|token| (token.id.clone(), token.clone()))
                .collect(),
            tickets: BTreeMap::new(),
            ha: Ha::default(),
            firewalls: Firewalls::default(),
            replication: BTreeMap::new(),
            tag_access: config.tag_access.clone(),
            broken_listings: BTreeSet::new(),
            silent_storages: BTreeSet::new(),
            tasks: Vec::new(),
            active_tasks: BTreeMap::new(),
            downloads: BTreeMap::new(),
            default_agent: config.agent.clone(),
            agents: BTreeMap::new(),
            execs: BTreeMap::new(),
            counters: Counters::default(),
            subscribers: Vec::new(),
            hypervisor: None,
            vms: BTreeMap::new(),
            destroyed: Vec::new(),
            volumes: BTreeMap::new(),
            statistics: statistics::Statistics::default(),
            serial: 0,
        }
    }

    pub fn is_older_than(&self, release: [u32; 2]) -> bool {
        let own = self
            .release
            .split('.')
            .filter_map(|n| n.parse::<u32>().ok());
        own.lt(release)
    }

    /// A number that was never given before.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Lists a task as running. Returns its index, its UPID and the token that its end cancels.
    pub fn begin_task(
        &mut self,
        host: &str,
        user: &str,
        kind: &'static str,
        id: String,
    ) -> Result<(usize, String, CancellationToken)> {
        let alive = self.host(host)?.alive.child_token();
        let index = self.tasks.len();
        let (pid, start_time) = (FIRST_PID + index, self.clock.unix());
        let upid = format!("UPID:{host}:{pid:08X}:{pid:08X}:{start_time:08X}:{kind}:{id}:{user}:");
        self.tasks.push(Task {
            upid: upid.clone(),
            host: host.into(),
            kind,
            id,
            user: user.into(),
            started: self.clock.now(),
            ended: None,
            exit_status: None,
            log: Vec::new(),
            pid,
            start_time,
            end_time: None,
        });
        self.active_tasks.insert(index, alive.clone());
        if alive.is_cancelled() {
            self.kill_task(index);
        }
        Ok((index, upid, alive))
    }

    pub fn end_task(&mut self, index: usize, exit_status: &str) {
        let Some(kill) = self.active_tasks.remove(&index) else {
            return;
        };
        kill.cancel();
        if let Some(task) = self.tasks.get_mut(index) {
            task.ended = Some(self.clock.now());
            task.end_time = Some(self.clock.unix());
            task.exit_status = Some(exit_status.into());
            for volume in self.volumes.values_mut().flat_map(BTreeMap::values_mut) {
                if volume.made_by == Some(index) && !volume.is_named_in(&self.vms) {
                    volume.stranded_by = Some(task.upid.clone());
                }
            }
        }
    }

    /// Kills a task's worker, which cleans nothing up.
    pub fn kill_task(&mut self, index: usize) {
        self.end_task(index, "unexpected status");
    }

    pub fn kill_tasks_on(&mut self, host: &str) {
        let on_host = |index: &usize| self.tasks.get(*index).is_some_and(|task| task.host == host);
        for index in self
            .active_tasks
            .keys()
            .copied()
            .filter(on_host)
            .collect::<Vec<_>>()
        {
            self.kill_task(index);
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let holding = |content| {
            let all = self.volumes.values().flat_map(BTreeMap::values);
            all.filter(|volume| volume.content == content)
                .cloned()
                .collect()
        };
        Snapshot {
            vms: self.vms.clone(),
            destroyed: self.destroyed.clone(),
            volumes: holding("images"),
            isos: holding("iso"),
            imports: holding("import"),
            ha: self.ha.clone(),
            replication: self.replication.clone(),
            tasks: self.tasks.clone(),
        }
    }
}
