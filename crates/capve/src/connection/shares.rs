//! Keeps the machines of one host, which may hang, from taking all of a connection's calls.

use std::collections::HashMap;
use std::sync::Arc;

use capve_proxmox::NodeName;
use parking_lot::Mutex;
use tokio::sync::SemaphorePermit;

use super::Connection;

/// The calls are divided into this many shares, at most. Two hosts can then hang at once.
const SHARES: usize = 3;

pub(super) struct Shares {
    calls: usize,
    /// Each permit holds a clone of its host's entry.
    holders: Mutex<HashMap<NodeName, Arc<()>>>,
}

impl Shares {
    pub fn of(calls: usize) -> Self {
        let holders = Mutex::default();
        Self { calls, holders }
    }
}

/// A machine's right to call Proxmox.
pub(crate) struct CallPermit<'a> {
    pub host: Option<NodeName>,
    _of_host: Option<Arc<()>>,
    _of_connection: SemaphorePermit<'a>,
}

impl Connection {
    /// For a machine on `host`, in a cluster of so many `hosts`. `None` if others use them all.
    pub(crate) fn permit(&self, host: Option<NodeName>, hosts: usize) -> Option<CallPermit<'_>> {
        let share = (self.shares.calls / hosts.clamp(1, SHARES)).max(1);
        let mut holders = self.shares.holders.lock();
        let entry = host
            .clone()
            .map(|host| holders.entry(host).or_default().clone());
        // One count is the map's own.
        if entry
            .as_ref()
            .is_some_and(|entry| Arc::strong_count(entry) - 1 > share)
        {
            return None;
        }
        Some(CallPermit {
            _of_connection: self.take_turn()?,
            _of_host: entry,
            host,
        })
    }
}
