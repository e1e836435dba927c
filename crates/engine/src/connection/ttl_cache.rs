//! Answers that many machines need at once, fetched once and kept for a moment.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use capve_proxmox::Result;
use parking_lot::Mutex;

use crate::clock::Clock;

const ANSWER_LIFETIME: Duration = Duration::from_secs(9);
const ERROR_LIFETIME: Duration = Duration::from_secs(2);

type Entry<V> = Arc<tokio::sync::Mutex<Option<(Instant, Result<V>)>>>;

pub(super) struct TtlCache<K, V>(Mutex<HashMap<K, Entry<V>>>);

impl<K, V> Default for TtlCache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> TtlCache<K, V> {
    pub async fn get(
        &self,
        clock: Clock,
        key: K,
        fetch: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let entry = self.0.lock().entry(key).or_default().clone();
        let mut entry = entry.lock().await;
        if let Some((at, kept)) = &*entry
            && clock.elapsed(*at)
                < if kept.is_ok() {
                    ANSWER_LIFETIME
                } else {
                    ERROR_LIFETIME
                }
        {
            return kept.clone();
        }
        let fetched = fetch.await;
        *entry = Some((Instant::now(), fetched.clone()));
        fetched
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
