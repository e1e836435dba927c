//! Runs a reconciler over the objects that its triggers name.
//!
//! One object is never reconciled twice at once, a trigger that arrives meanwhile is never lost,
//! and objects go in the order in which they fell due, the urgent ones first. kube's controller has
//! no such order, needs its own reflector as the cache, and does not outlive a panic.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt::Display;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use capve_engine::Clock;
use capve_plan::backoff;
use futures::channel::mpsc;
use futures::{FutureExt, Stream, StreamExt};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Cache, Object};
use crate::metrics::ControllerMetrics;

/// When to reconcile the object again, if no trigger comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Idle,
    /// After this long on the manager's clock.
    After(Duration),
    /// After a delay that doubles each time in a row that this, or an error, is returned.
    Backoff,
}

/// A reason to reconcile an object.
pub enum Trigger<K: Object> {
    Ordinary(ObjectRef<K>),
    /// Work under way can go on. It is not kept waiting by a thousand objects that have just come.
    Urgent(ObjectRef<K>),
}

impl<K: Object> From<ObjectRef<K>> for Trigger<K> {
    fn from(key: ObjectRef<K>) -> Self {
        Self::Ordinary(key)
    }
}

pub(crate) struct Runner {
    pub name: &'static str,
    pub clock: Clock,
    pub metrics: ControllerMetrics,
    pub concurrency: usize,
}

/// Reconciles each triggered object that is in `cache`, and that `selects` leaves to this manager.
/// Runs until it is dropped, which also cancels the reconciles under way.
pub(crate) async fn run<K, F, E>(
    Runner {
        name,
        clock,
        metrics,
        concurrency,
    }: Runner,
    cache: &Cache<K>,
    selects: impl Fn(&K) -> bool,
    triggers: impl Stream<Item = impl Into<Trigger<K>>>,
    reconcile: impl Fn(Arc<K>) -> F,
) where
    K: Object,
    F: Future<Output = Result<Next, E>> + Send + 'static,
    E: Display + 'static,
{
    let (timers, requests) = mpsc::unbounded();
    let mut due = pin!(scheduler(requests));
    let mut triggers = pin!(triggers.map(Into::into).fuse());
    let mut queue = Queue::<ObjectRef<K>>::default();
    let mut failures: HashMap<ObjectRef<K>, u32> = HashMap::new();
    let mut running = JoinSet::new();

    loop {
        while running.len() < concurrency.max(1)
            && let Some(key) = queue.start()
        {
            let namespace = key.namespace.as_deref().unwrap_or_default();
            let Some(object) = cache
                .get(namespace, &key.name)
                .filter(|object| selects(object))
            else {
                failures.remove(&key);
                queue.finish(&key);
                continue;
            };
            let span =
                tracing::info_span!("reconcile", controller = name, namespace, name = key.name);
            let attempt = attempt(Box::pin(reconcile(object))).instrument(span);
            running.spawn(attempt.map(|next| (key, next)));
        }
        metrics.queue_depth(queue.waiting());

        tokio::select! {
            Some(trigger) = triggers.next() => match trigger {
                Trigger::Ordinary(key) => queue.push(key),
                Trigger::Urgent(key) => queue.hurry(key),
            },
            Some(key) = due.next() => queue.push(key),
            Some(Ok((key, next))) = running.join_next() => {
                queue.finish(&key);
                metrics.reconciled(next.is_some());
                let failed = failures.remove(&key).unwrap_or_default();
                let delay = match next.unwrap_or(Next::Backoff) {
                    Next::Idle => continue,
                    Next::After(Duration::ZERO) => {
                        queue.hurry(key);
                        continue;
                    }
                    Next::After(delay) => delay,
                    Next::Backoff => {
                        failures.insert(key.clone(), failed.saturating_add(1));
                        backoff::after_failures(failed.saturating_add(1), rand::random())
                    }
                };
                if let Some(run_at) = Instant::now().checked_add(clock.scaled(delay)) {
                    // Cannot fail: `due` holds the receiver.
                    let _ = timers.unbounded_send(ScheduleRequest { message: key, run_at });
                }
            }
            else => return,
        }
    }
}

/// One reconcile; `None` if it failed. A panic costs that object a retry, and the others nothing.
async fn attempt<E: Display>(reconcile: impl Future<Output = Result<Next, E>>) -> Option<Next> {
    match AssertUnwindSafe(reconcile).catch_unwind().await {
        Ok(Ok(next)) => return Some(next),
        Ok(Err(error)) => tracing::warn!(%error, "reconcile failed; retrying"),
        Err(_) => tracing::error!("reconcile panicked; retrying"),
    }
    None
}

struct Queue<T> {
    /// The keys of `wanted` that are not running, first come first. One that was hurried later is
    /// in both lines, so each entry has the number of the wish that it stands for.
    urgent: VecDeque<(T, u64)>,
    ordinary: VecDeque<(T, u64)>,
    wanted: HashMap<T, Wish>,
    wishes: u64,
    running: HashSet<T>,
}

#[derive(Clone, Copy)]
struct Wish {
    number: u64,
    is_urgent: bool,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            urgent: VecDeque::new(),
            ordinary: VecDeque::new(),
            wanted: HashMap::new(),
            wishes: 0,
            running: HashSet::new(),
        }
    }
}

impl<T: Clone + Eq + Hash> Queue<T> {
    fn push(&mut self, key: T) {
        if !self.wanted.contains_key(&key) {
            self.want(key, false);
        }
    }

    fn hurry(&mut self, key: T) {
        if !self.wanted.get(&key).is_some_and(|wish| wish.is_urgent) {
            self.want(key, true);
        }
    }

    fn want(&mut self, key: T, is_urgent: bool) {
        self.wishes += 1;
        let number = self.wishes;
        self.wanted.insert(key.clone(), Wish { number, is_urgent });
        match (self.running.contains(&key), is_urgent) {
            (true, _) => {}
            (false, true) => self.urgent.push_back((key, number)),
            (false, false) => self.ordinary.push_back((key, number)),
        }
    }

    fn start(&mut self) -> Option<T> {
        loop {
            let (key, number) = (self.urgent.pop_front()).or_else(|| self.ordinary.pop_front())?;
            if (self.wanted.get(&key)).is_some_and(|wish| wish.number == number) {
                self.wanted.remove(&key);
                self.running.insert(key.clone());
                return Some(key);
            }
        }
    }

    fn finish(&mut self, key: &T) {
        if self.running.remove(key)
            && let Some(wish) = self.wanted.get(key)
        {
            self.want(key.clone(), wish.is_urgent);
        }
    }

    fn waiting(&self) -> usize {
        self.wanted.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triggers_during_a_reconcile_cause_one_more_after_it() {
        let mut queue = Queue::default();
        queue.push('a');
        assert_eq!(queue.start(), Some('a'));
        "aab".chars().for_each(|key| queue.push(key));
        assert_eq!((queue.start(), queue.start()), (Some('b'), None));
        queue.finish(&'a');
        queue.finish(&'b');
        assert_eq!((queue.start(), queue.start()), (Some('a'), None));
    }

    #[test]
    fn an_urgent_key_goes_first_and_only_once() {
        let mut queue = Queue::default();
        "abc".chars().for_each(|key| queue.push(key));
        queue.hurry('c');
        assert_eq!(queue.start(), Some('c'));
        queue.hurry('c');
        assert_eq!(queue.start(), Some('a'));
        queue.finish(&'c');
        let rest: String = std::iter::from_fn(|| queue.start()).collect();
        assert_eq!(rest, "cb");
    }
}
