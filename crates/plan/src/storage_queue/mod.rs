//! Who may use a storage next.
//!
//! Waiters on Proxmox's storage lock poll, form no queue and fail after ten seconds, so the queue
//! has to be ours. A [`Queue`] is that queue, first come, first served. The [`LockPacer`] spaces out the
//! tasks of all the lanes of one storage, so that each finds the lock free.

mod pacer;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

pub use self::pacer::{LockPacer, TaskEnd};
use crate::{HostStorage, Problem, Reason};

/// Copies share the storage's bandwidth, so more of them only delay the first. The second one
/// covers the first one's set-up and keeps one slow clone from holding up the rest.
const COPIES: usize = 2;
/// So many make their last checks ahead of time, lest a slow check cost the storage a turn.
const AHEAD: usize = 3;

/// One queue.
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

/// What the tasks of a lane ask of the storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Load {
    /// Full clones: the lock, and then bandwidth.
    Copy,
    /// Linked clones: the lock.
    Link,
    /// Destroys and deletions of files: the lock too, but they take another time than clones.
    Destroy,
    /// Every kind, for clusters that set `maxClonesPerStorage`. No more than this run at once.
    Limited(u32),
}

#[derive(Debug)]
pub struct Queue<T> {
    load: Load,
    waiting: VecDeque<T>,
    /// Admitted, and yet to start.
    ready: Vec<T>,
    running: Vec<T>,
}

impl<T: Clone + PartialEq> Queue<T> {
    pub fn new(load: Load) -> Self {
        Self {
            load,
            waiting: VecDeque::new(),
            ready: Vec::new(),
            running: Vec::new(),
        }
    }

    pub fn join(&mut self, ticket: T) {
        self.waiting.push_back(ticket);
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
        let next = self.waiting.pop_front()?;
        self.ready.push(next.clone());
        Some(next)
    }

    /// Counts a task as running: one that was admitted, or one that an earlier manager began.
    pub fn seat(&mut self, ticket: T) {
        self.ready.retain(|ready| *ready != ticket);
        if !self.running.contains(&ticket) {
            self.running.push(ticket);
        }
    }

    pub fn leave(&mut self, ticket: &T) {
        for admitted in [&mut self.running, &mut self.ready] {
            if let Some(place) = admitted.iter().position(|other| other == ticket) {
                admitted.swap_remove(place);
                return;
            }
        }
        self.waiting.retain(|waiting| waiting != ticket);
    }
}
