//! Hosts, and what lies between them: the network, SSH, corosync's membership and quorum.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::World;
use crate::error::{ensure, error};
use crate::{Host, Result};

/// How long the others still send to a dead host's hardware address, in seconds.
const REMEMBERED_FOR: f64 = 30.0;

#[derive(Clone)]
pub struct HostState {
    pub spec: Host,
    pub maintenance: bool,
    pub statistics_stalled: bool,
    /// While it is no member of the cluster: the cluster as it last saw it.
    pub partition: Option<Arc<World>>,
    /// Whether that is because corosync has stopped, which leaves its network as it was.
    pub corosync_stopped: bool,
    pub ssh_broken: bool,
    /// While its API hangs: cancelled when that ends.
    pub hang: Option<CancellationToken>,
    /// Cancelled while the host is down, which ends its connections and tasks.
    pub alive: CancellationToken,
    /// When it last went down.
    pub died: f64,
    pub workers: Arc<Semaphore>,
    worker_count: usize,
    /// When each upload that holds or awaits a worker will be done with it, in order.
    uploads_end: Vec<f64>,
}

impl HostState {
    pub fn new(spec: Host, alive: CancellationToken, workers: Arc<Semaphore>) -> Self {
        Self {
            spec,
            maintenance: false,
            statistics_stalled: false,
            partition: None,
            corosync_stopped: false,
            ssh_broken: false,
            hang: None,
            alive,
            died: 0.0,
            worker_count: workers.available_permits(),
            workers,
            uploads_end: Vec::new(),
        }
    }

    pub fn is_up(&self) -> bool {
        !self.alive.is_cancelled()
    }

    /// Queues an upload, and returns how long it will wait for a worker. One that waits longer
    /// than `patience` takes none.
    ///
    /// This adds up simulated costs, so that a busy test machine cuts no upload off.
    pub fn queue_upload(&mut self, now: f64, cost: f64, patience: f64) -> f64 {
        self.uploads_end.retain(|end| *end > now);
        let free = self.uploads_end.iter().rev().nth(self.worker_count - 1);
        let wait = free.map_or(0.0, |free| free - now);
        if wait <= patience && cost > 0.0 {
            self.uploads_end.push(now + wait + cost);
            self.uploads_end.sort_by(f64::total_cmp);
        }
        wait
    }
}

impl World {
    pub fn host(&self, name: &str) -> Result<&HostState> {
        let host = self.hosts.iter().find(|host| host.spec.name == name);
        host.ok_or_else(|| error!("no such cluster node '{name}'"))
    }

    pub fn host_mut(&mut self, name: &str) -> Result<&mut HostState> {
        let host = self.hosts.iter_mut().find(|host| host.spec.name == name);
        host.ok_or_else(|| error!("no such cluster node '{name}'"))
    }

    /// A host that a path names. Proxmox looks any other name up in the DNS.
    pub fn look_up(&self, name: &str) -> Result<&HostState> {
        self.host(name).map_err(|_| {
            error!(
                "hostname lookup '{name}' failed - failed to get address info for: {name}: \
                 Name or service not known"
            )
        })
    }

    fn is_linked(&self, from: &str, to: &str, connected: fn(&HostState) -> bool) -> bool {
        self.host(to).is_ok_and(HostState::is_up)
            && (from == to
                || [from, to]
                    .iter()
                    .all(|name| self.host(name).is_ok_and(connected)))
    }

    /// Whether `to` is up, and `from` can talk to it.
    pub fn reaches(&self, from: &str, to: &str) -> bool {
        self.is_linked(from, to, |host| {
            host.partition.is_none() || host.corosync_stopped
        })
    }

    /// Whether `from` takes `to` for a member of the cluster.
    pub fn sees(&self, from: &str, to: &str) -> bool {
        self.is_linked(from, to, |host| host.partition.is_none())
    }

    /// Why root cannot log in from one host to another, in the words of `ssh`.
    pub fn ssh_failure(&self, from: &str, to: &str) -> Option<&'static str> {
        if self.reaches(from, to) {
            self.host(to)
                .is_ok_and(|host| host.ssh_broken)
                .then_some("Connection refused")
        } else {
            Some(self.failure_to_reach(to).1)
        }
    }

    /// How long a connection to a host that is out of reach takes to fail, and with what.
    pub fn failure_to_reach(&self, host: &str) -> (f64, &'static str) {
        let just_died =
            |host: &HostState| !host.is_up() && self.clock.now() < host.died + REMEMBERED_FOR;
        if self.host(host).is_ok_and(just_died) {
            (self.timings.forward_timeout, "Connection timed out")
        } else {
            (self.timings.no_route, "No route to host")
        }
    }

    /// Quorum is lost on request, or by a host that is no member. Hosts that are down are
    /// not counted against it, as if the cluster had an outside vote.
    pub fn has_quorum(&self, host: &str) -> bool {
        let is_member = |host: &HostState| host.partition.is_none() && !host.corosync_stopped;
        self.quorum && self.host(host).is_ok_and(is_member)
    }

    pub fn check_quorum(&self, host: &str) -> Result<()> {
        ensure!(self.has_quorum(host), "cluster not ready - no quorum?");
        Ok(())
    }

    /// Without quorum, `/etc/pve` is read-only.
    pub fn check_writable(&self, host: &str, vmid: u32) -> Result<()> {
        let file = format!("/etc/pve/nodes/{host}/qemu-server/{vmid}.conf.tmp.1");
        ensure!(
            self.has_quorum(host),
            "unable to open file '{file}' - Permission denied"
        );
        Ok(())
    }
}
