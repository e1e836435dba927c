//! Who may use a storage next.
//!
//! Tasks that wait for Proxmox's storage lock poll it in no order, and fail after ten seconds. So
//! capve queues them itself: a [`Queue`] is first come, first served, and a place in it is a permit.
//! A [`LockPacer`] spaces out the tasks of all queues of one storage, so that each finds the lock free.

mod pacer;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

pub use self::pacer::{LockPacer, TaskEnd};
use crate::{HostStorage, Problem, Reason};

/// Copies share the storage's bandwidth, so more of them only delay the first. The second one
/// covers the first one's set-up and keeps one slow clone from holding up the rest.
const COPIES: usize = 2;
/// How many are admitted before they may start, so that slow last checks leave no storage idle.
const AHEAD: usize = 3;

/// Which queue: a storage has one for each kind of load.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QueueId {
    pub site: String,
    pub storage: HostStorage,
    pub load: Load,
}

impl QueueId {
    /// What a machine in this queue reports.
    pub fn awaited(&self) -> Problem {
        let storage = &self.storage.id;
        let message = format!("waiting for other clones and destroys on the storage {storage}");
        Problem::new(Reason::WaitingForStorage, message)
    }
}

/// What the tasks of a queue ask of the storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Load {
    /// Full clones: the lock, and then bandwidth.
    Copy,
    /// Linked clones: the lock.
    Link,
    /// Destroys and deletions of files: the lock too, but with other timings than clones.
    Destroy,
    /// Every kind, for clusters that set `maxClonesPerStorage`. No more than this run at once.
    Limited(u32),
}

#[derive(Debug)]
pub struct Queue<T> {
    load: Load,
    waiting: VecDeque<T>,
    /// Those that nobody waits for.
    yielding: VecDeque<T>,
    /// Admitted, and yet to start.
    ready: Vec<T>,
    running: Vec<T>,
}

impl<T: Clone + PartialEq> Queue<T> {
    pub fn new(load: Load) -> Self {
        Self {
            load,
            waiting: VecDeque::new(),
            yielding: VecDeque::new(),
            ready: Vec::new(),
            running: Vec::new(),
        }
    }

    pub fn join(&mut self, permit: T) {
        self.waiting.push_back(permit);
    }

    /// Joins behind all others, those that come later included.
    pub fn join_behind(&mut self, permit: T) {
        self.yielding.push_back(permit);
    }

    /// Lets in the next in line, if there is room.
    pub fn admit(&mut self) -> Option<T> {
        let limit = match self.load {
            Load::Copy => COPIES,
            Load::Link | Load::Destroy => usize::MAX,
            Load::Limited(limit) => usize::try_from(limit).unwrap_or(usize::MAX).max(1),
        };
        if self.ready.len() >= AHEAD || self.ready.len() + self.running.len() >= limit {
            return None;
        }
        // A copy takes minutes, so one that yields also leaves a place free, if there are two.
        let is_slack = self.ready.is_empty() && self.running.len() < (limit - 1).max(1);
        let next =
            (self.waiting.pop_front()).or_else(|| self.yielding.pop_front_if(|_| is_slack))?;
        self.ready.push(next.clone());
        Some(next)
    }

    /// Counts a task as running: one that was admitted, or one that an earlier manager began.
    pub fn seat(&mut self, permit: T) {
        self.ready.retain(|ready| *ready != permit);
        if !self.running.contains(&permit) {
            self.running.push(permit);
        }
    }

    pub fn leave(&mut self, permit: &T) {
        for admitted in [&mut self.running, &mut self.ready] {
            if let Some(place) = admitted.iter().position(|other| other == permit) {
                admitted.swap_remove(place);
                return;
            }
        }
        for line in [&mut self.waiting, &mut self.yielding] {
            line.retain(|waiting| waiting != permit);
        }
    }
}
