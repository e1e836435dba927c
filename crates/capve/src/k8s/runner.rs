//! Runs a reconciler over the objects that its triggers name.
//!
//! One object is never reconciled twice at once, a trigger that arrives meanwhile is never lost,
//! and objects go in the order in which they fell due, the urgent ones first. kube's controller has
//! no such order, needs its own reflector as the cache, and does not outlive a panic.

use std::collections::{BTreeMap, HashMap, HashSet};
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

use super::{Cache, Cached};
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
pub enum Trigger<K: Cached> {
    Ordinary(ObjectRef<K>),
    /// For work that is under way, which goes ahead of objects that have only just come.
    Urgent(ObjectRef<K>),
}

impl<K: Cached> From<ObjectRef<K>> for Trigger<K> {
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
    K: Cached,
    F: Future<Output = Result<Next, E>> + Send + 'static,
    E: Display + 'static,
{
    let (timers, requests) = mpsc::unbounded();
    let mut due = pin!(scheduler(requests));
    let mut triggers = pin!(triggers.map(Into::into).fuse());
    let mut queue = Queue::<ObjectRef<K>>::new();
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
        metrics.queue_depth(queue.wanted.len());

        tokio::select! {
            Some(trigger) = triggers.next() => match trigger {
                Trigger::Ordinary(key) => queue.push(key, Priority::Ordinary),
                Trigger::Urgent(key) => queue.push(key, Priority::Urgent),
            },
            Some(key) = due.next() => queue.push(key, Priority::Ordinary),
            Some(Ok((key, next))) = running.join_next() => {
                queue.finish(&key);
                metrics.reconciled(next.is_some());
                let failed = failures.remove(&key).unwrap_or_default();
                let delay = match next.unwrap_or(Next::Backoff) {
                    Next::Idle => continue,
                    Next::After(Duration::ZERO) => {
                        queue.push(key, Priority::Urgent);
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
    /// Every key that is to be reconciled, with its place.
    wanted: HashMap<T, Place>,
    /// Those of `wanted` that are not running.
    ready: BTreeMap<Place, T>,
    running: HashSet<T>,
    arrivals: u64,
}

/// Sorts by priority, and then by arrival.
type Place = (Priority, u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Urgent,
    Ordinary,
}

impl<T: Clone + Eq + Hash> Queue<T> {
    fn new() -> Self {
        Self {
            wanted: HashMap::new(),
            ready: BTreeMap::new(),
            running: HashSet::new(),
            arrivals: 0,
        }
    }

    /// A key that already waits keeps its place, unless this raises its priority.
    fn push(&mut self, key: T, priority: Priority) {
        if let Some(place) = self.wanted.get(&key) {
            if place.0 <= priority {
                return;
            }
            self.ready.remove(place);
        }
        self.arrivals += 1;
        let place = (priority, self.arrivals);
        self.wanted.insert(key.clone(), place);
        if !self.running.contains(&key) {
            self.ready.insert(place, key);
        }
    }

    fn start(&mut self) -> Option<T> {
        let (_, key) = self.ready.pop_first()?;
        self.wanted.remove(&key);
        self.running.insert(key.clone());
        Some(key)
    }

    /// A key that was triggered while it ran goes behind the others of its priority.
    fn finish(&mut self, key: &T) {
        if self.running.remove(key)
            && let Some((priority, _)) = self.wanted.remove(key)
        {
            self.push(key.clone(), priority);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::{Ordinary, Urgent};
    use super::*;

    #[test]
    fn triggers_during_a_reconcile_cause_one_more_after_it() {
        let mut queue = Queue::new();
        queue.push('a', Ordinary);
        assert_eq!(queue.start(), Some('a'));
        "aab".chars().for_each(|key| queue.push(key, Ordinary));
        assert_eq!((queue.start(), queue.start()), (Some('b'), None));
        queue.finish(&'a');
        queue.finish(&'b');
        assert_eq!((queue.start(), queue.start()), (Some('a'), None));
    }

    #[test]
    fn an_urgent_key_goes_first_and_only_once() {
        let mut queue = Queue::new();
        "abc".chars().for_each(|key| queue.push(key, Ordinary));
        queue.push('c', Urgent);
        assert_eq!(queue.start(), Some('c'));
        queue.push('c', Urgent);
        assert_eq!(queue.start(), Some('a'));
        queue.finish(&'c');
        let rest: String = std::iter::from_fn(|| queue.start()).collect();
        assert_eq!(rest, "cb");
    }
}
