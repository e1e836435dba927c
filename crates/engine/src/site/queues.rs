//! The queues in front of the storages. A place is a [`Permit`], so it cannot be leaked.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use capve_plan::{HostStorage, Load, LockPacer, Queue, QueueId, TaskEnd};
use parking_lot::Mutex;

use crate::clock::Clock;

/// Asks for a VM to be looked at again.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

/// An action rests on what was read just before, so it may not wait longer for its moment.
const FRESH_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct StorageQueues {
    /// An idle storage is kept, for what has been learnt about it.
    storages: Mutex<HashMap<HostStorage, Arc<Storage>>>,
}

struct Storage {
    clock: Clock,
    origin: Instant,
    queues: Mutex<Queues>,
    /// Held by the permit that starts next. It is fair, so no queue starves another.
    next: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Queues {
    by_load: HashMap<Load, Queue<u64>>,
    pacer: LockPacer<u64>,
    waiting: HashMap<u64, Wake>,
    issued: u64,
}

/// A place in a queue, or at the storage. Dropping it lets the next in.
pub struct Permit {
    storage: Arc<Storage>,
    queue: QueueId,
    number: u64,
}

impl StorageQueues {
    /// Joins the queue. Unless the permit is admitted at once, `wake` is called when it is.
    pub fn join(&self, clock: Clock, queue: QueueId, wake: Wake) -> Permit {
        self.line_up(clock, queue, wake, Queue::join)
    }

    /// Like [`Self::join`], but it yields to all that join that way.
    pub fn join_behind(&self, clock: Clock, queue: QueueId, wake: Wake) -> Permit {
        self.line_up(clock, queue, wake, Queue::join_behind)
    }

    fn line_up(
        &self,
        clock: Clock,
        queue: QueueId,
        wake: Wake,
        join: fn(&mut Queue<u64>, u64),
    ) -> Permit {
        let permit = self.issue(clock, queue);
        let mut queues = permit.storage.queues.lock();
        let queue = queues.queue(permit.queue.load);
        join(queue, permit.number);
        if queue.admit().is_none() {
            queues.waiting.insert(permit.number, wake);
        }
        drop(queues);
        permit
    }

    /// A place for a task that is running already.
    pub fn seat(&self, clock: Clock, queue: QueueId) -> Permit {
        let permit = self.issue(clock, queue);
        let mut queues = permit.storage.queues.lock();
        queues.queue(permit.queue.load).seat(permit.number);
        drop(queues);
        permit
    }

    fn issue(&self, clock: Clock, queue: QueueId) -> Permit {
        let new = || {
            Arc::new(Storage {
                clock,
                origin: Instant::now(),
                queues: Mutex::default(),
                next: tokio::sync::Mutex::default(),
            })
        };
        let key = queue.storage.clone();
        let storage = self.storages.lock().entry(key).or_insert_with(new).clone();
        let mut queues = storage.queues.lock();
        queues.issued += 1;
        let number = queues.issued;
        drop(queues);
        Permit {
            storage,
            queue,
            number,
        }
    }
}

impl Storage {
    fn now(&self) -> Duration {
        self.clock.elapsed(self.origin)
    }
}

impl Queues {
    fn queue(&mut self, load: Load) -> &mut Queue<u64> {
        self.by_load.entry(load).or_insert_with(|| Queue::new(load))
    }

    fn admit(&mut self, load: Load) {
        while let Some(next) = self.queue(load).admit() {
            if let Some(wake) = self.waiting.remove(&next) {
                wake();
            }
        }
    }
}

impl Permit {
    pub fn queue(&self) -> &QueueId {
        &self.queue
    }

    pub fn is_admitted(&self) -> bool {
        let queues = self.storage.queues.lock();
        !queues.waiting.contains_key(&self.number)
    }

    /// Waits a little for the moment to send an admitted task. Returns whether that is now.
    pub async fn start(&self) -> bool {
        let storage = &self.storage;
        let moment = async {
            let _next = storage.next.lock().await;
            while let Some(delay) = self.try_to_start() {
                storage.clock.sleep(delay).await;
            }
        };
        let patience = storage.clock.scaled(FRESH_FOR);
        tokio::time::timeout(patience, moment).await.is_ok()
    }

    /// Counts the task as started, or returns when to try again.
    fn try_to_start(&self) -> Option<Duration> {
        let (mut queues, now) = (self.storage.queues.lock(), self.storage.now());
        let delay = queues.pacer.delay(now);
        if !delay.is_zero() {
            return Some(delay);
        }
        queues.pacer.start(self.number, self.queue.load, now);
        queues.queue(self.queue.load).seat(self.number);
        queues.admit(self.queue.load);
        None
    }

    /// Whether the task's log should be read now, for [`Self::saw`].
    pub fn wants_log(&self) -> bool {
        let queues = self.storage.queues.lock();
        queues.pacer.wants_log(&self.number, self.storage.now())
    }

    /// The task has failed to get the storage's lock so many times.
    pub fn saw(&self, tries: usize) {
        let mut queues = self.storage.queues.lock();
        queues.pacer.saw(&self.number, tries, self.storage.now());
    }

    pub fn finish(self, task_end: TaskEnd) {
        let (mut queues, now) = (self.storage.queues.lock(), self.storage.now());
        queues.pacer.end(&self.number, Some(task_end), now);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut queues = self.storage.queues.lock();
        queues.waiting.remove(&self.number);
        queues.pacer.end(&self.number, None, self.storage.now());
        queues.queue(self.queue.load).leave(&self.number);
        queues.admit(self.queue.load);
    }
}
