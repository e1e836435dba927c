//! How long things take, and the clock that scales those times.

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// Durations in simulated seconds. Most are assumptions; `docs/development/simulator.md` says which
/// were measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Timings {
    /// Calls that one host serves at once. Fixed when the host is added.
    pub api_workers: usize,
    /// The time for which a call holds a worker.
    pub api_call: f64,
    /// Between the reply to a clone and the moment its VMID is taken.
    pub clone_setup: f64,
    /// A whole linked clone that never waits, with its set-up and one `lock_hold`.
    pub linked_clone: f64,
    /// Copying one disk alone. Copies to one storage share its bandwidth.
    pub full_copy: f64,
    /// The time for which allocating or freeing a volume holds the storage lock.
    pub lock_hold: f64,
    /// The sleep between two attempts at the lock of a shared storage.
    pub lock_poll: f64,
    pub lock_timeout: f64,
    pub upload: f64,
    /// The SSH calls before an upload to another host. They hold a worker.
    pub upload_ssh: f64,
    /// After this long without a reply, an upload's connection is closed.
    pub upload_timeout: f64,
    /// What a storage that does not answer adds to a call that asks every storage.
    pub silent_storage: f64,
    /// How long a host waits for another that hangs, or has just died.
    pub forward_timeout: f64,
    /// How long it takes to find that there is no route to a host.
    pub no_route: f64,
    pub download: f64,
    pub resize: f64,
    pub start: f64,
    pub stop: f64,
    /// A destroy, apart from freeing its volumes.
    pub destroy: f64,
    /// A migration, apart from copying local disks.
    pub migrate: f64,
    /// Until the HA manager has carried out a request. It takes note of it halfway.
    pub ha_reaction: f64,
    /// The period of the statistics in `/cluster/resources`; 0 makes them live.
    pub statistics: f64,
    /// The time for which a call to an absent guest agent holds a worker.
    pub agent_timeout: f64,
    /// The delay of a 401, and of the 403 for an upload.
    pub auth_failure: f64,
    /// What each image of a Ceph pool adds to a listing, whatever that asks for.
    pub list_image: f64,
    /// Until the scheduler deals with a replication job that is marked for removal.
    pub replication_removal: f64,
}

impl Default for Timings {
    fn default() -> Self {
        Self {
            api_workers: 3,
            api_call: 0.01,
            clone_setup: 0.05,
            linked_clone: 3.0,
            full_copy: 10.0,
            lock_hold: 0.2,
            lock_poll: 1.0,
            lock_timeout: 10.0,
            upload: 0.3,
            upload_ssh: 2.6,
            upload_timeout: 5.0,
            silent_storage: 7.0,
            forward_timeout: 30.0,
            no_route: 3.0,
            download: 10.0,
            resize: 0.5,
            start: 2.0,
            stop: 1.0,
            destroy: 0.3,
            migrate: 2.0,
            ha_reaction: 30.0,
            statistics: 10.0,
            agent_timeout: 3.0,
            auth_failure: 3.0,
            list_image: 0.0125,
            replication_removal: 60.0,
        }
    }
}

/// Simulated time, in seconds since the simulator started.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    origin: Instant,
    epoch: u64,
    scale: f64,
}

impl Clock {
    /// Timers tick in milliseconds, so a shorter sleep would mostly be overshoot.
    const SHORTEST_SLEEP: Duration = Duration::from_micros(500);

    pub fn new(scale: f64) -> Self {
        let epoch = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        Self {
            origin: Instant::now(),
            epoch,
            scale,
        }
    }

    pub fn now(&self) -> f64 {
        self.origin.elapsed().as_secs_f64() * self.scale
    }

    /// Unix time. It is not scaled, because clients compare it with their own clocks.
    pub fn unix(&self) -> u64 {
        self.epoch + self.origin.elapsed().as_secs()
    }

    /// The simulated time of day, on a fixed date, as a task's log writes it.
    pub fn stamp(&self) -> String {
        let now = self.now() as u64;
        format!(
            "2025-01-01 {:02}:{:02}:{:02}",
            now / 3600 % 24,
            now / 60 % 60,
            now % 60
        )
    }

    pub fn real(&self, seconds: f64) -> Duration {
        Duration::try_from_secs_f64(seconds / self.scale).unwrap_or_default()
    }

    pub async fn sleep(&self, seconds: f64) {
        let real = self.real(seconds);
        if real >= Self::SHORTEST_SLEEP {
            tokio::time::sleep(real).await;
        }
    }
}
