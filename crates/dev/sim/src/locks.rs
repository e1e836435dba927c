//! What jobs contend for: config file locks, storage locks and storage bandwidth.
//!
//! All are held through guards, so a killed worker lets go of them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};
use tokio::time::timeout;

use crate::error::{ensure, error};
use crate::job::Job;
use crate::model::NewDisk;
use crate::{Result, TaskFault};

/// How long most operations wait for a VM's file lock, in seconds.
pub const FILE_LOCK_WAIT: f64 = 10.0;
/// The number of progress lines that one copy logs.
const COPY_STEPS: u32 = 20;

#[derive(Default)]
pub struct Locks {
    files: Mutex<HashMap<String, Arc<RwLock<()>>>>,
    places: Mutex<HashMap<String, Arc<Place>>>,
}

/// One physical storage.
#[derive(Default)]
struct Place {
    lock: tokio::sync::Mutex<()>,
    /// Each clone to this place holds a reference.
    clones: Arc<()>,
    bandwidth: Mutex<Bandwidth>,
    bandwidth_changed: Notify,
}

/// Equal shares of bandwidth. `served` is the copying time that each copy would have
/// had if it had run from the start, so a copy only has to wait for it to grow.
#[derive(Default)]
struct Bandwidth {
    copies: u32,
    served: f64,
    at: f64,
}

impl Bandwidth {
    fn advance(&mut self, now: f64) -> f64 {
        self.served += (now - self.at) / f64::from(self.copies.max(1));
        self.at = now;
        self.served
    }
}

struct Share<'a>(&'a Job, Arc<Place>);

impl<'a> Share<'a> {
    fn take(job: &'a Job, place: Arc<Place>) -> (Self, f64) {
        let share = Self(job, place);
        let start = share.change(1);
        (share, start)
    }

    fn change(&self, copies: i32) -> f64 {
        let mut bandwidth = self.1.bandwidth.lock();
        let served = bandwidth.advance(self.0.cluster.clock.now());
        bandwidth.copies = bandwidth.copies.saturating_add_signed(copies);
        self.1.bandwidth_changed.notify_waiters();
        served
    }

    async fn wait_until(&self, served: f64) {
        let clock = self.0.cluster.clock;
        loop {
            let changed = self.1.bandwidth_changed.notified();
            let left = {
                let mut bandwidth = self.1.bandwidth.lock();
                (served - bandwidth.advance(clock.now())) * f64::from(bandwidth.copies)
            };
            tokio::select! {
                biased;
                () = clock.sleep(left) => return,
                () = changed => {}
            }
        }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.change(-1);
    }
}

impl Job {
    fn file(&self, vmid: u32) -> Arc<RwLock<()>> {
        let mut files = self.cluster.locks.files.lock();
        files
            .entry(format!("{}/{vmid}", self.host))
            .or_default()
            .clone()
    }

    async fn flock<G>(&self, path: &str, wait: f64, lock: impl Future<Output = G>) -> Result<G> {
        let locked = timeout(self.cluster.clock.real(wait), lock).await;
        locked.map_err(|_| error!("can't lock file '/var/lock/{path}' - got timeout"))
    }

    /// Takes a VM's file lock, which is local to this job's host.
    pub async fn lock_vm(&self, vmid: u32, wait: f64) -> Result<OwnedRwLockWriteGuard<()>> {
        let path = format!("qemu-server/lock-{vmid}.conf");
        self.flock(&path, wait, self.file(vmid).write_owned()).await
    }

    pub async fn lock_vm_shared(&self, vmid: u32, wait: f64) -> Result<OwnedRwLockReadGuard<()>> {
        let path = format!("qemu-server/lock-{vmid}.conf");
        self.flock(&path, wait, self.file(vmid).read_owned()).await
    }

    fn place(&self, host: &str, storage: &str) -> (String, Arc<Place>) {
        let name = self.world().place(host, storage);
        let place = self
            .cluster
            .locks
            .places
            .lock()
            .entry(name.clone())
            .or_default()
            .clone();
        (name, place)
    }

    /// Counts a clone to a storage for as long as the result is held.
    pub fn count_clone(&self, storage: &str) -> Arc<()> {
        let (name, place) = self.place(&self.host, storage);
        let mut world = self.world();
        let held = place.clones.clone();
        let peak = world.counters.peak_clones.entry(name).or_default();
        *peak = (*peak).max(Arc::strong_count(&held) - 1);
        held
    }

    /// Takes a storage's lock, holds it for one volume's time and lets go.
    ///
    /// As in `cfs_lock`, waiters for a shared storage poll and form no queue. They count
    /// attempts, not time, so that a busy test machine does not cause time-outs.
    async fn pass_storage_lock(&self, host: &str, storage: &str) -> Result<()> {
        let (_, place) = self.place(host, storage);
        let shared = self.world().is_shared(storage);
        let file = format!("pve-manager/pve-storage-{storage}");
        let timings = self.timings;
        let guard = if self
            .take_fault(|fault| matches!(fault, TaskFault::LockTimeout))
            .is_some()
        {
            self.sleep(timings.lock_timeout).await;
            None
        } else if shared {
            let quorum = self.world().has_quorum(host);
            if !quorum {
                self.sleep(timings.lock_timeout).await;
            }
            ensure!(quorum, "cfs-lock 'storage-{storage}' error: no quorum!");
            let poll = timings.lock_poll.max(0.001);
            let mut left = timings.lock_timeout - poll;
            loop {
                match place.lock.try_lock() {
                    Err(_) if left > 0.0 => left -= poll,
                    attempt => break attempt.ok(),
                }
                self.log(format!(
                    "trying to acquire cfs lock 'storage-{storage}' ..."
                ));
                tokio::time::sleep(self.cluster.clock.real(poll)).await;
            }
        } else if let Ok(guard) = place.lock.try_lock() {
            Some(guard)
        } else {
            // As `lock_file_full` does before it blocks.
            self.log("trying to acquire lock...");
            self.flock(&file, timings.lock_timeout, place.lock.lock())
                .await
                .ok()
        };
        if guard.is_none() {
            self.world().counters.lock_timeouts += 1;
            ensure!(shared, "can't lock file '/var/lock/{file}' - got timeout");
            return Err(error!(
                "cfs-lock 'storage-{storage}' error: got lock request timeout"
            ));
        }
        self.sleep(timings.lock_hold).await;
        Ok(())
    }

    pub async fn allocate(&self, host: &str, disk: &NewDisk) -> Result<String> {
        self.pass_storage_lock(host, &disk.storage).await?;
        self.world().allocate(host, disk, self.task)
    }

    pub async fn free(&self, host: &str, volid: &str) -> Result<()> {
        self.pass_storage_lock(host, volid.split(':').next().unwrap_or_default())
            .await?;
        self.world().remove_volume(host, volid);
        Ok(())
    }

    /// Frees the volumes of failed work. One that cannot be freed stays, with a log line.
    pub async fn discard(&self, host: &str, volids: &[String]) {
        for volid in volids {
            if let Err(error) = self.free(host, volid).await {
                self.log(error.to_string());
            }
        }
    }

    /// Copies a disk's data, logging progress as `qemu-img convert` does.
    pub async fn copy(&self, host: &str, disk: &NewDisk) {
        if disk.cloudinit {
            return;
        }
        let (share, start) = Share::take(self, self.place(host, &disk.storage).1);
        let gib = disk.size as f64 / crate::config::GIB as f64;
        for step in 0..=COPY_STEPS {
            let done = f64::from(step) / f64::from(COPY_STEPS);
            share
                .wait_until(start + done * self.timings.full_copy)
                .await;
            let (copied, percent) = (gib * done, 100.0 * done);
            self.log(format!(
                "transferred {copied:.1} GiB of {gib:.1} GiB ({percent:.2}%)"
            ));
        }
    }
}
