//! How many clones and destroys one storage is given at once.
//!
//! Waiters on Proxmox's storage lock poll, form no queue and fail after ten seconds, so the queue
//! has to be ours. It is first come, first served.

use std::collections::VecDeque;
use std::time::Duration;

use crate::HostStorage;

/// Copies share the storage's bandwidth, so more of them only delay the first. The second one
/// covers the first one's set-up and keeps one slow clone from holding up the rest.
const COPIES: usize = 2;
const FIRST_WINDOW: f64 = 4.0;
const LARGEST_WINDOW: f64 = 64.0;
/// The window grows while fewer tasks than this seem to wait for the lock, and shrinks above it.
const WAITERS: f64 = 2.0;

/// One queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LaneId {
    pub site: String,
    pub storage: HostStorage,
    pub load: Load,
}

/// What limits the tasks of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Load {
    /// Full clones: the storage's bandwidth.
    Copy,
    /// Linked clones: the storage lock.
    Link,
    /// Destroys: the storage lock too, but they take another time than clones.
    Destroy,
    /// Every kind, for clusters that set `maxClonesPerStorage`.
    Limited(u32),
}

/// How a task that held a place ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lesson {
    Took(Duration),
    LockTimedOut,
}

#[derive(Debug)]
pub struct Lane<T> {
    load: Load,
    waiting: VecDeque<T>,
    active: Vec<T>,
    window: f64,
    /// The time of a task that did not wait for the lock, as far as known.
    quickest: Option<Duration>,
}

impl<T: Clone + PartialEq> Lane<T> {
    pub fn new(load: Load) -> Self {
        Self {
            load,
            waiting: VecDeque::new(),
            active: Vec::new(),
            window: FIRST_WINDOW,
            quickest: None,
        }
    }

    pub fn join(&mut self, ticket: T) {
        self.waiting.push_back(ticket);
    }

    /// Counts a task that is running already, as after a restart.
    pub fn seat(&mut self, ticket: T) {
        self.active.push(ticket);
    }

    pub fn leave(&mut self, ticket: &T) {
        match self.active.iter().position(|active| active == ticket) {
            Some(place) => drop(self.active.swap_remove(place)),
            None => self.waiting.retain(|waiting| waiting != ticket),
        }
    }

    /// Lets in the next in line, if there is room.
    pub fn admit(&mut self) -> Option<T> {
        if self.active.len() >= self.limit() {
            return None;
        }
        let next = self.waiting.pop_front()?;
        self.active.push(next.clone());
        Some(next)
    }

    pub fn is_admitted(&self, ticket: &T) -> bool {
        self.active.contains(ticket)
    }

    pub fn is_empty(&self) -> bool {
        self.active.is_empty() && self.waiting.is_empty()
    }

    /// Time above the quickest was spent waiting, which tells how many wait at once.
    pub fn learn(&mut self, lesson: Lesson) {
        let window = match lesson {
            Lesson::LockTimedOut => self.window / 2.0,
            Lesson::Took(time) => {
                let quickest = self.quickest.map_or(time, |quickest| quickest.min(time));
                self.quickest = Some(quickest);
                let waited = 1.0 - quickest.as_secs_f64() / time.as_secs_f64().max(f64::EPSILON);
                match self.window * waited < WAITERS {
                    true if self.waiting.is_empty() => self.window,
                    true => self.window + 1.0,
                    false => self.window - 1.0,
                }
            }
        };
        self.window = window.clamp(1.0, LARGEST_WINDOW);
    }

    fn limit(&self) -> usize {
        let window = self.window as usize;
        match self.load {
            Load::Copy => COPIES.min(window),
            Load::Link | Load::Destroy => window,
            Load::Limited(limit) => usize::try_from(limit).unwrap_or(usize::MAX).max(1),
        }
    }
}
