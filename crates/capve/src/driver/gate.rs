//! The queues in front of the storages. A place is a [`Ticket`], so it cannot be leaked.

use std::collections::HashMap;
use std::sync::Arc;

use capve_plan::{Lane, LaneId, Lesson};
use parking_lot::Mutex;

use crate::connection::Wake;

#[derive(Clone, Default)]
pub struct Gate(Arc<Mutex<Queues>>);

#[derive(Default)]
struct Queues {
    /// An empty lane is kept, for what it has learnt about its storage.
    lanes: HashMap<LaneId, Lane<u64>>,
    waiting: HashMap<u64, Wake>,
    issued: u64,
}

/// A place in a queue, or at the storage. Dropping it lets the next in.
pub struct Ticket {
    gate: Gate,
    lane: LaneId,
    number: u64,
    /// A task that was taken up half way says nothing about how long one takes.
    timed: bool,
}

impl Gate {
    /// Joins the queue. Unless the ticket is admitted at once, `wake` is called when it is.
    pub fn join(&self, lane: LaneId, wake: Wake) -> Ticket {
        let mut queues = self.0.lock();
        let number = queues.issue();
        queues.lane(&lane).join(number);
        if queues.lane(&lane).admit().is_none() {
            queues.waiting.insert(number, wake);
        }
        Ticket {
            gate: self.clone(),
            lane,
            number,
            timed: true,
        }
    }

    /// A place for a task that is running already.
    pub fn seat(&self, lane: LaneId) -> Ticket {
        let mut queues = self.0.lock();
        let number = queues.issue();
        queues.lane(&lane).seat(number);
        Ticket {
            gate: self.clone(),
            lane,
            number,
            timed: false,
        }
    }
}

impl Queues {
    fn issue(&mut self) -> u64 {
        self.issued += 1;
        self.issued
    }

    fn lane(&mut self, id: &LaneId) -> &mut Lane<u64> {
        self.lanes
            .entry(id.clone())
            .or_insert_with(|| Lane::new(id.load))
    }
}

impl Ticket {
    pub fn lane(&self) -> &LaneId {
        &self.lane
    }

    pub fn is_admitted(&self) -> bool {
        !self.gate.0.lock().waiting.contains_key(&self.number)
    }

    pub fn finish(self, lesson: Lesson) {
        if self.timed {
            self.gate.0.lock().lane(&self.lane).learn(lesson);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut queues = self.gate.0.lock();
        queues.waiting.remove(&self.number);
        queues.lane(&self.lane).leave(&self.number);
        while let Some(next) = queues.lane(&self.lane).admit() {
            if let Some(wake) = queues.waiting.remove(&next) {
                wake();
            }
        }
    }
}
