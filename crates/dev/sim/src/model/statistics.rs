//! The lagging statistics behind `/cluster/resources`.
//!
//! Nothing ticks. Whoever takes the cluster's lock first publishes the period that has
//! ended, which is exact because nothing can have changed since.

use std::collections::{BTreeMap, BTreeSet};

use super::World;
use crate::Vm;
use crate::grammar::{self, Drive, boot};

/// How long statistics outlive their source, in seconds.
const KEPT_FOR: f64 = 300.0;

#[derive(Clone, Debug)]
pub struct Stats {
    pub name: String,
    pub running: bool,
    pub prelaunch: bool,
    pub template: bool,
    pub memory: u64,
    pub cpus: u32,
    pub disk: u64,
    expires: f64,
}

impl Stats {
    pub fn of(vm: &Vm) -> Self {
        let order = boot::effective_order(&vm.config);
        let mut drives = order.iter().filter_map(|key| vm.get(key)).map(Drive::parse);
        Self {
            name: vm
                .name()
                .map_or_else(|| format!("VM {}", vm.vmid), String::from),
            running: vm.running,
            prelaunch: vm.prelaunch,
            template: vm.is_template(),
            memory: grammar::memory_mib(&vm.config).saturating_mul(1 << 20),
            cpus: grammar::cpus(&vm.config),
            disk: drives
                .find_map(|drive| drive.size().filter(|_| !drive.is_cdrom()))
                .unwrap_or(0),
            expires: f64::INFINITY,
        }
    }

    /// Whether it has a QEMU process.
    pub fn status(&self) -> &'static str {
        if self.running || self.prelaunch {
            "running"
        } else {
            "stopped"
        }
    }

    /// What that process does.
    pub fn qmp_status(&self) -> &'static str {
        if self.prelaunch {
            "prelaunch"
        } else {
            self.status()
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Statistics {
    published: BTreeMap<u32, Stats>,
    pub changed: BTreeSet<u32>,
    due: f64,
}

impl World {
    pub fn publish_statistics_if_due(&mut self) {
        let (now, period) = (self.clock.now(), self.timings.statistics);
        if now >= self.statistics.due || period <= 0.0 {
            self.publish_statistics();
            self.statistics.due = if period > 0.0 {
                now - now % period + period
            } else {
                now
            };
        }
    }

    /// Ends the current period now.
    pub fn restart_statistics(&mut self) {
        self.statistics.due = self.clock.now();
    }

    pub fn publish_statistics(&mut self) {
        for vmid in std::mem::take(&mut self.statistics.changed) {
            let reports = |vm: &&Vm| {
                self.host(&vm.host)
                    .is_ok_and(|host| host.is_up() && host.partition.is_none())
            };
            if let Some(vm) = self.vms.get(&vmid).filter(reports) {
                self.statistics.published.insert(vmid, Stats::of(vm));
            } else if let Some(stats) = self.statistics.published.get_mut(&vmid) {
                stats.expires = stats.expires.min(self.statistics.due + KEPT_FOR);
            }
        }
    }

    pub fn is_stalled(&self, host: &str) -> bool {
        self.host(host).is_ok_and(|host| host.statistics_stalled)
    }

    /// What was last reported for a VMID, perhaps by an earlier VM or a dead host.
    pub fn stats(&self, vmid: u32) -> Option<&Stats> {
        let stats = self.statistics.published.get(&vmid);
        stats.filter(|stats| stats.expires.is_infinite() || self.clock.now() < stats.expires)
    }

    /// Notes that a host has begun or ceased to report, and returns its guests.
    pub fn touch_vms_on(&mut self, host: &str) -> Vec<u32> {
        let vmids: Vec<_> = self
            .vms()
            .filter(|vm| vm.host == host)
            .map(|vm| vm.vmid)
            .collect();
        self.statistics.changed.extend(&vmids);
        vmids
    }

    /// The memory that a host's running guests were last reported to have.
    pub fn used_memory(&self, host: &str) -> u64 {
        let running = self.vms().filter(|vm| vm.running && vm.host == host);
        running
            .filter_map(|vm| self.stats(vm.vmid))
            .fold(0, |sum, s| sum.saturating_add(s.memory))
    }
}
