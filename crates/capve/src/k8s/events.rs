//! Kubernetes events, each also logged.
//!
//! Publishing never waits and never fails: under load an event is dropped, and one that repeats
//! itself is sent once in ten minutes, so that a retry loop causes no writes. kube's recorder alone
//! would make the reconcile wait, and write for every repeat.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::conditions::shortened;
use super::{call, namespace};

const BACKLOG: usize = 2048;
const IN_FLIGHT: usize = 4;
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;
const QUIET_PERIOD: Duration = Duration::from_mins(10);

pub struct Events {
    backlog: mpsc::Sender<Box<Event>>,
    instance: String,
    hasher: RandomState,
    /// When this quiet period began, and the hashes of what was sent in it.
    sent: Mutex<(Instant, HashSet<u64>)>,
}

impl Events {
    /// Starts a task that sends events until this value is dropped.
    pub fn start(client: Client, instance: &str) -> Self {
        let (backlog, mut queued) = mpsc::channel::<Box<Event>>(BACKLOG);
        let queued = stream::poll_fn(move |waker| queued.poll_recv(waker));
        tokio::spawn(queued.for_each_concurrent(IN_FLIGHT, move |event| {
            let api = Api::namespaced(client.clone(), namespace(&*event));
            async move {
                if let Err(error) = call(api.create(&PostParams::default(), &*event)).await {
                    tracing::debug!(%error, "an event was not recorded");
                }
            }
        }));
        Self {
            backlog,
            instance: shortened(instance, MAX_INSTANCE_BYTES),
            hasher: RandomState::new(),
            sent: Mutex::new((Instant::now(), HashSet::new())),
        }
    }

    pub fn normal(
        &self,
        object: &impl Resource<DynamicType = ()>,
        reason: impl ToString,
        message: &str,
    ) {
        self.publish(object.object_ref(&()), false, &reason.to_string(), message);
    }

    /// A normal event that is sent even if it has just been sent, since it has happened again.
    pub(crate) fn happened(
        &self,
        object: &impl Resource<DynamicType = ()>,
        reason: &str,
        message: &str,
    ) {
        let hash = self.hasher.hash_one((&object.meta().uid, reason, message));
        self.sent.lock().1.remove(&hash);
        self.normal(object, reason, message);
    }

    pub fn warning(
        &self,
        object: &impl Resource<DynamicType = ()>,
        reason: impl ToString,
        message: &str,
    ) {
        self.publish(object.object_ref(&()), true, &reason.to_string(), message);
    }

    fn publish(&self, regarding: ObjectReference, is_warning: bool, reason: &str, message: &str) {
        let hash = self.hasher.hash_one((&regarding.uid, reason, message));
        let mut sent = self.sent.lock();
        if sent.0.elapsed() > QUIET_PERIOD {
            *sent = (Instant::now(), HashSet::new());
        }
        if !sent.1.insert(hash) {
            return;
        }
        drop(sent);
        let namespace = regarding.namespace.as_deref().unwrap_or_default();
        let name = regarding.name.as_deref().unwrap_or_default();
        let type_ = if is_warning {
            tracing::warn!(namespace, name, reason, "{message}");
            "Warning"
        } else {
            tracing::info!(namespace, name, reason, "{message}");
            "Normal"
        };
        let event = Event {
            metadata: ObjectMeta {
                // Kubernetes keeps the events of cluster-scoped objects there.
                namespace: regarding.namespace.clone().or(Some("default".into())),
                generate_name: regarding.name.as_ref().map(|name| format!("{name}-")),
                ..ObjectMeta::default()
            },
            type_: Some(type_.into()),
            action: Some("Reconcile".into()),
            reason: Some(reason.into()),
            note: Some(shortened(message, MAX_NOTE_BYTES)),
            regarding: Some(regarding),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("capve".into()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        };
        if self.backlog.try_send(Box::new(event)).is_err() {
            tracing::debug!(reason, "an event was dropped, as too many are waiting");
        }
    }
}
