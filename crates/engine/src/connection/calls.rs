//! Bounds the machines that call Proxmox at once, and keeps those of one host, which may hang, from
//! taking all of the calls.

use std::collections::HashMap;
use std::sync::Arc;

use capve_proxmox::NodeName;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_CALLS: usize = 24;
/// The calls are divided into this many shares, at most. Two hosts can then hang at once.
const SHARES: usize = 3;

pub(crate) struct Calls {
    limit: usize,
    pub free: Semaphore,
    /// Each permit holds a clone of its host's entry.
    holders: Mutex<HashMap<NodeName, Arc<()>>>,
}

/// A machine's right to call Proxmox.
pub(crate) struct CallPermit<'a> {
    pub host: Option<NodeName>,
    _of_host: Option<Arc<()>>,
    _of_connection: SemaphorePermit<'a>,
}

impl Calls {
    pub fn new(limit: usize) -> Self {
        let limit = limit.clamp(1, MAX_CALLS);
        Self {
            limit,
            free: Semaphore::new(limit),
            holders: Mutex::default(),
        }
    }

    /// For a machine on `host`, in a cluster of so many `hosts`. `None` if others use them all.
    pub(crate) fn permit(&self, host: Option<NodeName>, hosts: usize) -> Option<CallPermit<'_>> {
        let share = (self.limit / hosts.clamp(1, SHARES)).max(1);
        let mut holders = self.holders.lock();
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
            _of_connection: self.free.try_acquire().ok()?,
            _of_host: entry,
            host,
        })
    }
}
