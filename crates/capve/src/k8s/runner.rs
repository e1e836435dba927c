//! Runs a reconciler over the objects that its triggers name.
//!
//! One object is never reconciled twice at once, a trigger that arrives meanwhile is never lost,
//! and objects take their turn in the order in which they fell due.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt::Display;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::{FutureExt, Stream, StreamExt};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Cache, Object};
use crate::context::Context;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

/// When to reconcile the object again, if no trigger comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Idle,
    /// After this long on the context's clock.
    After(Duration),
    /// After a delay that doubles each time in a row that this, or an error, is returned.
    Backoff,
}

/// Reconciles each triggered object that is in `cache` and passes the watch filter. Runs until it
/// is dropped, which also cancels the reconciles under way.
pub async fn run_controller<K, F, E>(
    name: &'static str,
    ctx: Arc<Context>,
    cache: &Cache<K>,
    triggers: impl Stream<Item = ObjectRef<K>>,
    concurrency: usize,
    reconcile: impl Fn(Arc<K>, Arc<Context>) -> F,
) where
    K: Object,
    F: Future<Output = Result<Next, E>> + Send + 'static,
    E: Display + 'static,
{
    let (timers, requests) = mpsc::unbounded();
    let mut due = pin!(scheduler(requests));
    let mut triggers = pin!(triggers.fuse());
    let mut queue = Queue::<ObjectRef<K>>::default();
    let mut failures: HashMap<ObjectRef<K>, u32> = HashMap::new();
    let mut running = JoinSet::new();
    let metrics = ctx.metrics.controller(name);

    loop {
        while running.len() < concurrency.max(1)
            && let Some(key) = queue.start()
        {
            let namespace = key.namespace.as_deref().unwrap_or_default();
            let Some(object) = cache
                .get(namespace, &key.name)
                .filter(|object| ctx.options.selects(&**object))
            else {
                failures.remove(&key);
                queue.finish(&key);
                continue;
            };
            let span =
                tracing::info_span!("reconcile", controller = name, namespace, name = key.name);
            let attempt = attempt(Box::pin(reconcile(object, ctx.clone()))).instrument(span);
            running.spawn(attempt.map(|next| (key, next)));
        }
        metrics.queue_depth(queue.waiting());

        tokio::select! {
            Some(key) = triggers.next() => queue.push(key),
            Some(key) = due.next() => queue.push(key),
            Some(Ok((key, next))) = running.join_next() => {
                queue.finish(&key);
                metrics.reconciled(next.is_some());
                let failed = failures.remove(&key).unwrap_or_default();
                let delay = match next.unwrap_or(Next::Backoff) {
                    Next::Idle => continue,
                    Next::After(delay) => delay,
                    Next::Backoff => {
                        failures.insert(key.clone(), failed.saturating_add(1));
                        backoff(failed, rand::random())
                    }
                };
                if let Some(run_at) = Instant::now().checked_add(ctx.clock.scaled(delay)) {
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

/// The delay after `failures` earlier failures, shortened by up to a quarter by `jitter` (0 to 1).
fn backoff(failures: u32, jitter: f64) -> Duration {
    let full = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures));
    full.min(SLOWEST_RETRY).mul_f64(1.0 - jitter / 4.0)
}

struct Queue<T> {
    /// The wanted keys that are not running, first come first.
    order: VecDeque<T>,
    wanted: HashSet<T>,
    running: HashSet<T>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            order: VecDeque::new(),
            wanted: HashSet::new(),
            running: HashSet::new(),
        }
    }
}

impl<T: Clone + Eq + Hash> Queue<T> {
    fn push(&mut self, key: T) {
        if self.wanted.insert(key.clone()) && !self.running.contains(&key) {
            self.order.push_back(key);
        }
    }

    fn start(&mut self) -> Option<T> {
        let key = self.order.pop_front()?;
        self.wanted.remove(&key);
        self.running.insert(key.clone());
        Some(key)
    }

    fn finish(&mut self, key: &T) {
        if self.running.remove(key) && self.wanted.contains(key) {
            self.order.push_back(key.clone());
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
    fn retries_slow_down_to_a_limit() {
        let seconds = [0, 1, 4, 5, u32::MAX].map(|failures| backoff(failures, 0.0).as_secs());
        assert_eq!(seconds, [1, 2, 16, 30, 30]);
        assert_eq!(backoff(2, 1.0), Duration::from_secs(3));
    }
}
