//! Hosts that the cluster calls online, but that do not answer.
//!
//! Proxmox gives up on such a host only after 30 s. A call may also be slow on a healthy host, so
//! a cheap probe tells the two apart.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use capve_proxmox::NodeName;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::clock::Clock;

/// How long a read may take before its host is probed, and then the probe.
const PATIENCE: Duration = Duration::from_millis(2500);
/// A busy processor does not speed up with a fast clock.
const LEAST_REAL_PATIENCE: Duration = Duration::from_secs(1);
/// For this long after it has answered a probe, however late, a host is slow and not hung.
const VOUCHED_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Liveness(Mutex<HashMap<NodeName, Host>>);

#[derive(Default)]
struct Host {
    is_silent: bool,
    answered: Option<Instant>,
    /// When the probe under way began. The channel closes when it ends.
    probe: Option<(Instant, watch::Sender<()>)>,
}

impl Liveness {
    fn with<T>(&self, host: &NodeName, change: impl FnOnce(&mut Host) -> T) -> T {
        change(self.0.lock().entry(host.clone()).or_default())
    }

    pub fn silent(&self) -> BTreeSet<NodeName> {
        let hosts = self.0.lock();
        let silent = hosts.iter().filter(|(_, host)| host.is_silent);
        silent.map(|(name, _)| name.clone()).collect()
    }

    /// Returns whether that is news.
    pub fn fell_silent(&self, host: &NodeName) -> bool {
        self.with(host, |host| {
            host.answered = None;
            !std::mem::replace(&mut host.is_silent, true)
        })
    }

    pub fn answered(&self, host: &NodeName) {
        self.with(host, |host| {
            (host.is_silent, host.answered) = (false, Some(Instant::now()));
        });
    }

    /// Returns false if one is under way.
    pub fn begin_probe(&self, host: &NodeName) -> bool {
        self.with(host, |host| {
            let is_first = host.probe.is_none();
            (host.probe).get_or_insert_with(|| (Instant::now(), watch::Sender::new(())));
            is_first
        })
    }

    pub fn end_probe(&self, host: &NodeName) {
        self.with(host, |host| host.probe = None);
    }

    /// Returns whether no probe is under way by the `deadline`, which is given the probe's start.
    pub async fn await_probe(
        &self,
        host: &NodeName,
        deadline: impl FnOnce(Instant) -> Instant,
    ) -> bool {
        let probe = self.with(host, |host| {
            let (began, end) = host.probe.as_ref()?;
            Some((*began, end.subscribe()))
        });
        match probe {
            Some((began, mut end)) => timeout_at(deadline(began), end.changed()).await.is_ok(),
            None => true,
        }
    }

    /// Ends once `host` seems to hang. `probe` starts a probe of it.
    pub async fn seems_hung(&self, host: &NodeName, clock: Clock, probe: impl Fn()) {
        let patience = clock.scaled(PATIENCE).max(LEAST_REAL_PATIENCE);
        let vouched_for = clock.scaled(VOUCHED_FOR);
        loop {
            let answered = self.with(host, |host| host.answered);
            let is_vouched_for = answered.is_some_and(|at| at.elapsed() < vouched_for);
            if !is_vouched_for && !self.await_probe(host, |began| began + patience).await {
                return;
            }
            sleep(patience).await;
            if !is_vouched_for {
                probe();
            }
        }
    }
}
