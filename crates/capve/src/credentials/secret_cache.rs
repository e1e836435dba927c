//! What was last read from each credentials Secret.
//!
//! Only the Secrets' metadata is watched, and a Secret is read again when that changes. Where the
//! manager may not watch, it is read again after a few seconds. So a rotation needs no restart.

use std::collections::HashMap;
use std::fmt;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use capve_api::ProxmoxCluster;
use capve_engine::Clock;
use capve_plan::access::{Access, Source};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;

use super::{Credentials, Environment};
use crate::k8s;

const FRESH_FOR: Duration = Duration::from_secs(10);
/// A connection that died in silence is noticed this many seconds later.
const WATCH_SECONDS: u32 = 120;
const PAGE_SIZE: u32 = 100;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SecretName {
    pub namespace: String,
    pub name: String,
}

impl SecretName {
    /// `None` for what cannot be a Secret's name, and so must not become part of a URL.
    pub fn new(namespace: &str, name: &str) -> Option<Self> {
        let is_name = |text: &str| {
            text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        (is_name(namespace) && is_name(name)).then(|| Self {
            namespace: namespace.into(),
            name: name.into(),
        })
    }

    /// The Secret that the cluster's own `credentialsRef` names.
    pub fn of(cluster: &ProxmoxCluster) -> Option<Self> {
        Self::of_access(cluster, &Access::default_of(&cluster.spec))
    }

    /// The Secret that a `credentialsRef` of the cluster names.
    pub fn of_access(cluster: &ProxmoxCluster, access: &Access) -> Option<Self> {
        let Source::Secret(reference) = access.source else {
            return None;
        };
        let namespace = (reference.namespace.as_deref()).filter(|namespace| !namespace.is_empty());
        Self::new(
            namespace.unwrap_or(k8s::namespace(cluster)),
            &reference.name,
        )
    }

    pub fn all_of(cluster: &ProxmoxCluster) -> impl Iterator<Item = Self> {
        let accesses = Access::all(&cluster.spec).into_iter();
        accesses.filter_map(|access| Self::of_access(cluster, &access))
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub(crate) struct SecretCache {
    client: Client,
    clock: Clock,
    /// The one namespace that is watched, if not all.
    namespace: Option<String>,
    is_watching: AtomicBool,
    slots: Mutex<HashMap<SecretName, Arc<Slot>>>,
}

#[derive(Default)]
struct Slot {
    has_changed: AtomicBool,
    reading: tokio::sync::Mutex<Reading>,
}

#[derive(Clone, Default)]
pub(crate) struct Reading {
    at: Option<Instant>,
    /// The Secret as it was last found.
    secret: Option<Arc<Found>>,
    is_deleted: bool,
    /// Why the last read failed.
    failure: Option<String>,
}

/// One version of a Secret. Every pass of every machine asks for its credentials, so they are
/// parsed once.
#[derive(Default)]
pub(crate) struct Found {
    pub secret: Secret,
    alone: OnceLock<Result<Credentials, String>>,
    over_flags: OnceLock<Result<Credentials, String>>,
}

impl Found {
    pub fn credentials(&self) -> Result<Credentials, String> {
        let parse = || Credentials::from_secret(&self.secret);
        self.alone.get_or_init(parse).clone()
    }

    /// `flags` are the manager's, which never change.
    pub fn credentials_over(&self, flags: &Environment) -> Result<Credentials, String> {
        let parse = || flags.read_over(&self.secret);
        self.over_flags.get_or_init(parse).clone()
    }
}

impl Reading {
    /// `None` if there is no such Secret. A deleted one stays in use while it `is_needed`, as only
    /// its token can destroy the VMs.
    pub fn secret(
        &self,
        name: &SecretName,
        is_needed: impl FnOnce() -> bool,
    ) -> Result<Option<&Found>, String> {
        let secret = (self.secret.as_deref()).filter(|_| !self.is_deleted || is_needed());
        match (secret, &self.failure) {
            (None, Some(failure)) => Err(format!("Cannot read the Secret {name}: {failure}.")),
            _ => Ok(secret),
        }
    }

    pub fn metadata(&self) -> Option<&ObjectMeta> {
        let secret = self.secret.as_ref().filter(|_| !self.is_deleted);
        secret.map(|found| &found.secret.metadata)
    }
}

impl SecretCache {
    pub fn new(client: Client, clock: Clock, namespace: Option<&str>) -> Self {
        Self {
            client,
            clock,
            namespace: namespace.map(String::from),
            is_watching: false.into(),
            slots: Mutex::default(),
        }
    }

    /// Reads the Secret, unless what was last read still holds.
    pub async fn read(&self, name: &SecretName) -> Reading {
        let slot = self.slots.lock().entry(name.clone()).or_default().clone();
        let mut reading = slot.reading.lock().await;
        let is_watched = self.is_watching.load(SeqCst)
            && (self.namespace.as_ref()).is_none_or(|watched| *watched == name.namespace);
        let is_fresh = reading.at.is_some_and(|at| {
            (is_watched && reading.failure.is_none()) || self.clock.elapsed(at) < FRESH_FOR
        });
        if slot.has_changed.swap(false, SeqCst) || !is_fresh {
            // A caller that gives up halfway must leave the read to the next.
            reading.at = None;
            let api: Api<Secret> = Api::namespaced(self.client.clone(), &name.namespace);
            let reply = k8s::call(api.get_opt(&name.name)).await;
            reading.at = Some(Instant::now());
            reading.failure = reply.as_ref().err().map(ToString::to_string);
            if let Ok(found) = reply {
                reading.is_deleted = found.is_none();
                if let Some(mut secret) = found {
                    secret.metadata.managed_fields = None;
                    reading.secret = Some(Arc::new(Found {
                        secret,
                        ..Found::default()
                    }));
                }
            }
        }
        reading.clone()
    }

    pub fn forget(&self, name: &SecretName) {
        self.slots.lock().remove(name);
    }

    /// Notes which Secrets change, for as long as it is polled.
    pub async fn watch(&self) {
        use watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
        let api: Api<PartialObjectMeta<Secret>> = match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = pin!(watcher(api, config.timeout(WATCH_SECONDS)).default_backoff());
        while let Some(event) = events.next().await {
            match event {
                Ok(Apply(secret) | Delete(secret)) => {
                    let name = SecretName::new(k8s::namespace(&secret), &secret.name_any());
                    if let Some(slot) = name.and_then(|name| self.slots.lock().get(&name).cloned())
                    {
                        slot.has_changed.store(true, SeqCst);
                    }
                }
                Ok(InitApply(_)) => {}
                Ok(Init) => self.is_watching.store(false, SeqCst),
                Ok(InitDone) => {
                    for slot in self.slots.lock().values() {
                        slot.has_changed.store(true, SeqCst);
                    }
                    self.is_watching.store(true, SeqCst);
                }
                // A watch that is resumed misses nothing, but one that is refused does.
                Err(error) => {
                    tracing::debug!(%error, "cannot watch Secrets");
                    if matches!(&error, watcher::Error::WatchStartFailed(kube::Error::Api(status)) if status.code == 403)
                    {
                        self.is_watching.store(false, SeqCst);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_cannot_leave_its_namespace() {
        for name in [
            "",
            "..",
            "../../other/secrets/a",
            "a/b",
            "a?watch=1",
            "a%2Fb",
        ] {
            assert_eq!(SecretName::new("ns", name), None);
        }
    }
}
