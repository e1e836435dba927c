//! Spaces out the tasks on one storage, so that each finds its lock free.
//!
//! A task that finds the lock taken sleeps for a second, says so in its log, and gives up after ten
//! tries. A storage that is kept busy by such waiters therefore starves some of them, whereas tasks
//! that arrive one hold apart never wait at all. Nobody knows how long a hold is, so the interval
//! is learnt: it shrinks while tasks pass, and grows when one has waited. No task is started
//! at the moment when a waiting one tries again.
//!
//! Times count from any fixed moment.

use std::collections::HashMap;
use std::time::Duration;

use super::Load;

/// Proxmox's sleep between two tries at the lock. No interval needs to be longer: if the lock is
/// held for longer, keeping clear of each waiter's next try keeps it about as busy.
const RETRY: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
/// The most that one task which passed takes off the interval.
const BOLDEST_STEP: f64 = 0.2;
/// After a wait, the steps start from nothing, and are at their boldest after this many passes.
const PASSES_TO_BOLDEST: u32 = 400;
/// What a wait adds to the interval, beyond undoing the last step. Every later task pays for it,
/// and most waits come from one request that was late, so it is small.
const MARGIN: f64 = 0.03;
/// A task that started this many intervals after the last try says nothing about the interval.
const TELLING_GAP: f64 = 1.2;
/// After so long without a task, the storage may have changed.
const STALE_AFTER: Duration = Duration::from_mins(5);

/// The bounds of `log_age`.
const LEAST_LOG_AGE: Duration = Duration::from_millis(100);
const GREATEST_LOG_AGE: Duration = Duration::from_secs(4);

/// Bounds the tasks that run at once, in case their logs mislead us. At first it allows about as
/// many as could all wait and still get the lock within their ten tries.
const FIRST_WINDOW: usize = 10;
const LARGEST_WINDOW: usize = 128;
/// When to ask again, if the next start depends on a running task's progress.
const SOON: Duration = Duration::from_millis(50);

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskEnd {
    Succeeded,
    LockTimedOut,
}

#[derive(Debug)]
pub struct LockPacer<T> {
    interval: Duration,
    /// Tasks that have passed at the present interval since one last waited.
    passes: u32,
    /// The age at which a task's log is first read. It doubles when that was too early to show a wait.
    log_age: Duration,
    window: usize,
    last_start: Option<Duration>,
    /// The shortest time that a task took, which is taken for that of one that did not wait.
    quickest: HashMap<Load, Duration>,
    running: Vec<Running<T>>,
}

#[derive(Debug)]
struct Running<T> {
    permit: T,
    load: Load,
    started: Duration,
    /// The interval at its start, unless it started too late to show whether that is long enough.
    tested: Option<Duration>,
    /// The pacer's `log_age` when the task started.
    log_age: Duration,
    /// Its failed tries at the lock.
    tries: usize,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Unseen,
    /// It had not waited when we looked, which may have been too early.
    Clear,
    Waiting {
        seen: Duration,
    },
    Passed,
}

impl<T> Default for LockPacer<T> {
    fn default() -> Self {
        Self {
            interval: RETRY / 2,
            passes: PASSES_TO_BOLDEST,
            log_age: LEAST_LOG_AGE,
            window: FIRST_WINDOW,
            last_start: None,
            quickest: HashMap::new(),
            running: Vec::new(),
        }
    }
}

impl<T: PartialEq> LockPacer<T> {
    /// Zero if a task may start now; otherwise when to ask again.
    pub fn delay(&self, now: Duration) -> Duration {
        let mut due = self
            .last_start
            .map_or(now, |last| now.max(last + self.interval));
        if self.running.len() >= self.window {
            return SOON;
        }
        for task in &self.running {
            let Stage::Waiting { .. } = task.stage else {
                continue;
            };
            // The lock is left free around a second try. After that, nothing starts until it passes.
            if task.tries > 1 {
                return SOON;
            }
            let retry = task.started + RETRY;
            if due.abs_diff(retry) < self.interval {
                due = retry + self.interval;
            }
        }
        due - now
    }

    pub fn start(&mut self, permit: T, load: Load, now: Duration) {
        let waiters = self.running.iter().filter(|task| task.tries == 1);
        let retries = waiters.map(|task| task.started + RETRY);
        let last_try = retries.filter(|at| *at <= now).chain(self.last_start).max();
        let gap = last_try.map(|last| now.saturating_sub(last));
        if self.running.is_empty() && gap.is_some_and(|gap| gap > STALE_AFTER) {
            *self = Self::default();
        }
        self.last_start = Some(now);
        self.running.retain(|task| task.permit != permit);
        let is_telling = gap.is_some_and(|gap| gap <= self.interval.mul_f64(TELLING_GAP));
        self.running.push(Running {
            permit,
            load,
            started: now,
            tested: is_telling.then_some(self.interval),
            log_age: self.log_age,
            tries: 0,
            stage: Stage::Unseen,
        });
    }

    /// Whether the task's log should be read now, and [`Self::saw`] be told.
    pub fn wants_log(&self, permit: &T, now: Duration) -> bool {
        let Some(task) = self.running.iter().find(|task| task.permit == *permit) else {
            return false;
        };
        let age = now.saturating_sub(task.started);
        match task.stage {
            Stage::Unseen => age >= task.log_age,
            Stage::Clear => self
                .quickest
                .get(&task.load)
                .is_some_and(|quickest| age >= *quickest + RETRY / 2),
            Stage::Waiting { seen } => now >= seen + RETRY,
            Stage::Passed => false,
        }
    }

    /// The task's log tells of `tries` failed tries at the lock. An unreadable log counts as none.
    pub fn saw(&mut self, permit: &T, tries: usize, now: Duration) {
        let step = self.step();
        let Some(task) = self.running.iter_mut().find(|task| task.permit == *permit) else {
            return;
        };
        if tries <= task.tries {
            let is_first_look = task.stage == Stage::Unseen;
            task.stage = match is_first_look {
                true => Stage::Clear,
                false => Stage::Passed,
            };
            let is_current = |tested| tested <= self.interval.mul_f64(TELLING_GAP);
            if is_first_look && task.tested.is_some_and(is_current) {
                self.interval = self.interval.mul_f64(1.0 - step).max(SHORTEST_INTERVAL);
                self.passes = self.passes.saturating_add(1);
            }
            return;
        }
        if task.stage == Stage::Clear {
            self.log_age = self.log_age.max(task.log_age * 2).min(GREATEST_LOG_AGE);
        }
        if let (0, Some(tested)) = (task.tries, task.tested) {
            let safe = tested.mul_f64((1.0 + MARGIN) / (1.0 - step));
            self.interval = self.interval.max(safe).min(RETRY);
            self.passes = 0;
        }
        task.tries = tries;
        task.stage = Stage::Waiting { seen: now };
    }

    /// The task has ended, or was never begun.
    pub fn end(&mut self, permit: &T, task_end: Option<TaskEnd>, now: Duration) {
        let Some(place) = self.running.iter().position(|task| task.permit == *permit) else {
            return;
        };
        let task = self.running.remove(place);
        match task_end {
            Some(TaskEnd::Succeeded) => {
                let took = now.saturating_sub(task.started);
                let quickest = self.quickest.entry(task.load).or_insert(took);
                *quickest = took.min(*quickest);
                let is_tight = self.running.len() >= self.window / 2;
                if task.tries == 0 && is_tight {
                    self.window = (self.window + 1).min(LARGEST_WINDOW);
                } else if task.tries > 2 {
                    self.window = (self.window - 1).max(1);
                }
            }
            Some(TaskEnd::LockTimedOut) => self.window = self.window.div_ceil(2),
            None => {}
        }
    }

    /// The part of the interval that the next pass takes off.
    fn step(&self) -> f64 {
        let boldness = f64::from(self.passes.min(PASSES_TO_BOLDEST)) / f64::from(PASSES_TO_BOLDEST);
        BOLDEST_STEP * boldness.powi(3)
    }
}
