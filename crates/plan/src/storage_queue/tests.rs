//! Runs queues and their pacer against a model of a storage, one event at a time.
//!
//! The lock is Proxmox's `cfs_lock`: ten tries, a second apart, and no queue. The manager is
//! modelled too: its checks and requests take a varying time, and it learns only by polling.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::time::Duration;

use super::*;

/// All times are milliseconds.
type Time = u64;

const POLL: Time = 140;
const SEEDS: std::ops::Range<u64> = 0..10;

#[derive(Clone, Copy, Debug)]
struct Storage {
    hold: Time,
    /// From a task's start to its first try at the lock.
    setup: Time,
    /// A whole clone that never waits.
    clone: Time,
    /// Each takes the lock once.
    volumes: usize,
    /// The most by which a request is late.
    jitter: Time,
}

const USUAL: Storage = Storage {
    hold: 200,
    setup: 50,
    clone: 3000,
    volumes: 1,
    jitter: 15,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Checked(usize),
    AskPacer,
    TryLock(usize),
    End(usize),
    Poll,
}

#[derive(Clone, Default)]
struct Task {
    volumes: usize,
    tries: usize,
    tries_in_a_row: usize,
    ended: Option<TaskEnd>,
}

#[derive(Debug, Default)]
struct Outcome {
    took: Time,
    time_outs: usize,
    logs_read: usize,
    peak: HashMap<Load, usize>,
    admitted: Vec<usize>,
    ends: HashMap<usize, Time>,
}

struct Model<'a> {
    storage: Storage,
    loads: &'a [Load],
    random: u64,
    now: Time,
    events: BinaryHeap<Reverse<(Time, Event)>>,
    queues: Vec<Queue<usize>>,
    pacer: LockPacer<usize>,
    ready: VecDeque<usize>,
    running: Vec<usize>,
    tasks: Vec<Task>,
    locked_until: Time,
    outcome: Outcome,
}

/// Every task joins its queue at once.
fn run(storage: Storage, loads: &[Load], seed: u64) -> Outcome {
    let mut model = Model {
        storage,
        loads,
        random: seed,
        now: 0,
        events: BinaryHeap::from([Reverse((0, Event::Poll))]),
        queues: Vec::new(),
        pacer: LockPacer::default(),
        ready: VecDeque::new(),
        running: Vec::new(),
        tasks: vec![Task::default(); loads.len()],
        locked_until: 0,
        outcome: Outcome::default(),
    };
    (0..loads.len()).for_each(|task| model.queue(task).join(task));
    while model.outcome.ends.len() < loads.len() {
        let Reverse((at, event)) = model.events.pop().unwrap();
        assert!(at < 60_000 * loads.len() as Time, "stuck");
        model.now = at;
        model.handle(event);
        for queue in 0..model.queues.len() {
            while let Some(task) = model.queues[queue].admit() {
                model.outcome.admitted.push(task);
                model.after(20, 10 * storage.jitter, Event::Checked(task));
            }
        }
    }
    model.outcome
}

impl Model<'_> {
    fn queue(&mut self, task: usize) -> &mut Queue<usize> {
        let load = self.loads[task];
        if !self.queues.iter().any(|queue| queue.load == load) {
            self.queues.push(Queue::new(load));
        }
        let mut queues = self.queues.iter_mut();
        queues.find(|queue| queue.load == load).unwrap()
    }

    fn after(&mut self, delay: Time, jitter: Time, event: Event) {
        self.random = (self.random.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        let at = self.now + delay + (self.random >> 33) % (jitter + 1);
        self.events.push(Reverse((at, event)));
    }

    fn handle(&mut self, event: Event) {
        let now = Duration::from_millis(self.now);
        match event {
            Event::Checked(task) => {
                self.ready.push_back(task);
                if self.ready.len() == 1 {
                    self.after(0, 0, Event::AskPacer);
                }
            }
            Event::AskPacer => {
                let delay = self.pacer.delay(now);
                if delay.is_zero() {
                    let task = self.ready.pop_front().unwrap();
                    self.start(task, now);
                }
                if !self.ready.is_empty() {
                    self.after(delay.as_millis() as Time + 1, 1, Event::AskPacer);
                }
            }
            Event::TryLock(task) => self.try_lock(task),
            Event::End(task) => self.tasks[task].ended = Some(TaskEnd::Succeeded),
            Event::Poll => self.poll(now),
        }
    }

    fn start(&mut self, task: usize, now: Duration) {
        let load = self.loads[task];
        self.pacer.start(task, load, now);
        self.queue(task).seat(task);
        self.running.push(task);
        let alike = (self.running.iter()).filter(|other| self.loads[**other] == load);
        let peak = self.outcome.peak.entry(load).or_default();
        *peak = alike.count().max(*peak);
        let Storage { setup, jitter, .. } = self.storage;
        self.after(setup, jitter, Event::TryLock(task));
    }

    fn try_lock(&mut self, index: usize) {
        let (storage, task) = (self.storage, &mut self.tasks[index]);
        if self.now < self.locked_until {
            task.tries += 1;
            task.tries_in_a_row += 1;
            if task.tries_in_a_row < 10 {
                return self.after(1000, 2, Event::TryLock(index));
            }
            task.ended = Some(TaskEnd::LockTimedOut);
            self.outcome.time_outs += 1;
            return;
        }
        self.locked_until = self.now + storage.hold;
        task.tries_in_a_row = 0;
        task.volumes += 1;
        if task.volumes < storage.volumes {
            return self.after(storage.hold, 20, Event::TryLock(index));
        }
        let locked = storage.hold * storage.volumes as Time;
        let rest = match self.loads[index] {
            Load::Destroy => 300,
            Load::Copy => 10_000,
            _ => storage.clone - storage.setup - locked,
        };
        self.after(storage.hold + rest, storage.jitter, Event::End(index));
    }

    fn poll(&mut self, now: Duration) {
        for task in std::mem::take(&mut self.running) {
            if let Some(task_end) = self.tasks[task].ended {
                self.pacer.end(&task, Some(task_end), now);
                self.queue(task).leave(&task);
                self.outcome.ends.insert(task, self.now);
                self.outcome.took = self.now;
                continue;
            }
            if self.pacer.wants_log(&task, now) {
                self.pacer.saw(&task, self.tasks[task].tries, now);
                self.outcome.logs_read += 1;
            }
            self.running.push(task);
        }
        self.after(POLL, self.storage.jitter, Event::Poll);
    }
}

/// On every seed, no clone times out and all end within `ratio` times the least possible time.
#[track_caller]
fn assert_within(ratio: f64, storage: Storage, clones: usize) {
    let locked = storage.hold * storage.volumes as Time;
    let least = locked * (clones as Time - 1) + storage.clone;
    for seed in SEEDS {
        let outcome = run(storage, &vec![Load::Link; clones], seed);
        let found = outcome.took as f64 / least as f64;
        let case = format!("{clones} on {storage:?}, seed {seed}");
        assert_eq!(outcome.time_outs, 0, "{case}");
        assert!(found <= ratio, "{case}: {found:.2} times the least");
    }
}

#[test]
fn clones_keep_the_lock_busy_however_long_it_is_held() {
    for hold in [100, 200, 330, 500] {
        assert_within(1.25, Storage { hold, ..USUAL }, 1000);
        assert_within(1.45, Storage { hold, ..USUAL }, 100);
    }
}

#[test]
fn the_pace_settles_just_above_the_hold_when_requests_are_punctual() {
    for hold in [200, 330, 500] {
        let storage = Storage {
            hold,
            jitter: 3,
            ..USUAL
        };
        assert_within(1.09, storage, 1000);
    }
}

#[test]
fn a_hold_longer_than_the_sleep_between_tries_times_nobody_out() {
    let storage = Storage {
        hold: 1500,
        ..USUAL
    };
    assert_within(1.5, storage, 100);
}

#[test]
fn the_pace_does_not_rest_on_the_shape_of_a_clone() {
    for (clone, setup, volumes, jitter) in [
        (700, 50, 1, 15),
        (12_000, 50, 1, 15),
        (3000, 400, 1, 15),
        (3000, 50, 3, 15),
        (3000, 50, 1, 50),
    ] {
        let storage = Storage {
            clone,
            setup,
            volumes,
            jitter,
            ..USUAL
        };
        assert_within(1.35, storage, 1000);
    }
}

#[test]
fn a_clone_costs_about_one_reading_of_its_log() {
    for hold in [100, 200, 500] {
        let outcome = run(Storage { hold, ..USUAL }, &[Load::Link; 200], 0);
        assert!(outcome.logs_read < 240, "{hold}: {}", outcome.logs_read);
    }
}

#[test]
fn two_full_clones_run_at_once() {
    let outcome = run(USUAL, &[Load::Copy; 20], 0);
    assert_eq!((outcome.peak[&Load::Copy], outcome.time_outs), (2, 0));
}

#[test]
fn a_queue_admits_in_the_order_of_joining() {
    let outcome = run(USUAL, &[Load::Link; 200], 0);
    assert!(outcome.admitted.into_iter().eq(0..200));
}

#[test]
fn destroys_and_clones_share_the_lock_and_neither_starves() {
    let loads = [[Load::Link; 200], [Load::Destroy; 200]].concat();
    for seed in SEEDS {
        let outcome = run(USUAL, &loads, seed);
        assert_eq!(outcome.time_outs, 0, "seed {seed}");
        assert!(outcome.took < 400 * USUAL.hold * 13 / 10, "seed {seed}");
        for middle in [100, 300] {
            assert!(outcome.ends[&middle] < outcome.took * 2 / 3, "seed {seed}");
        }
    }
}

#[test]
fn a_limit_is_never_exceeded() {
    for limit in [1, 2, 7] {
        let load = Load::Limited(limit);
        assert_eq!(run(USUAL, &[load; 60], 0).peak[&load], limit as usize);
    }
}

#[test]
fn a_task_of_an_earlier_manager_counts_against_the_limit() {
    let mut queue = Queue::new(Load::Limited(1));
    queue.seat("inherited");
    queue.join("new");
    assert_eq!(queue.admit(), None);
    queue.leave(&"inherited");
    assert_eq!(queue.admit(), Some("new"));
}

#[test]
fn a_waiter_that_leaves_holds_nobody_up() {
    let at = Duration::from_secs;
    let mut pacer = LockPacer::default();
    pacer.start("waiter", Load::Link, at(0));
    pacer.saw(&"waiter", 3, at(3));
    assert!(!pacer.delay(at(4)).is_zero());
    pacer.end(&"waiter", None, at(4));
    assert!(pacer.delay(at(4)).is_zero());
}
