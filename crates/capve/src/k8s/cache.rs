//! A watched, indexed copy of all objects of one kind.
//!
//! It lags the API server, except for what was read or written through it. An object that does not
//! parse is reported and set aside, and the watch goes on. kube's reflector has no secondary
//! indexes and does not compare versions, so a late watch event would undo a write of ours in it.

use std::pin::pin;
use std::sync::Arc;

use futures::stream::{self, BoxStream, Stream, StreamExt};
use kube::api::ObjectMeta;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::store::{Indexer, Store};
use super::watched::Watched;
use super::{ApiScope, Cached, Change, Events, Key, Leadership, is_deleting};

/// A page is held in memory several times over while it is parsed.
const PAGE_SIZE: u32 = 100;
/// A connection that died in silence is noticed this many seconds later.
const WATCH_SECONDS: u32 = 120;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Cache<K> {
    pub(super) client: Client,
    pub(super) leadership: Leadership,
    store: Arc<Mutex<Store<K>>>,
    pub(super) listing: watch::Sender<Listing>,
}

/// How listing a kind has gone so far.
#[derive(Default)]
pub(super) struct Listing {
    /// The first list has ended.
    pub synced: bool,
    /// What a person must put right before the kind can be listed.
    pub obstacle: Option<String>,
}

impl<K> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self {
            client: self.client.clone(),
            leadership: self.leadership.clone(),
            store: self.store.clone(),
            listing: self.listing.clone(),
        }
    }
}

impl<K: Cached> Cache<K> {
    /// Every cache is indexed by cluster and by owner; `indexer` gives further keys.
    pub(super) fn new(client: &Client, leadership: &Leadership, indexer: Indexer<K>) -> Self {
        Self {
            client: client.clone(),
            leadership: leadership.clone(),
            store: Arc::new(Mutex::new(Store::new(indexer))),
            listing: watch::Sender::default(),
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.store.lock().get(namespace, name)
    }

    /// Whether `object` still exists, in any version. A new object of the same name does not count.
    pub fn holds(&self, object: &K) -> bool {
        let name = object.meta().name.as_deref().unwrap_or_default();
        self.get(super::namespace(object), name)
            .is_some_and(|held| held.meta().uid == object.meta().uid)
    }

    /// Every object, ordered by namespace and name.
    pub fn all(&self) -> Vec<Arc<K>> {
        self.store.lock().all()
    }

    /// The objects indexed under `key`, ordered by namespace and name.
    pub fn lookup(&self, key: &Key) -> Vec<Arc<K>> {
        self.store.lock().lookup(key).collect()
    }

    /// References to the objects of [`Self::lookup`], for a trigger.
    pub(crate) fn references(&self, key: &Key) -> Vec<ObjectRef<K>> {
        let reference = |object: Arc<K>| ObjectRef::from_obj(&*object);
        self.store.lock().lookup(key).map(reference).collect()
    }

    /// The first of [`Self::lookup`], at a cost that does not grow with their number.
    pub fn first(&self, key: &Key) -> Option<Arc<K>> {
        self.store.lock().lookup(key).next()
    }

    /// The owner of kind `K` that `object` names.
    pub fn owner_of(&self, object: &impl Resource) -> Option<Arc<K>> {
        self.get(super::namespace(object), super::owner_name::<K>(object)?)
    }

    /// The objects that exist but do not parse. No other method shows them.
    pub fn malformed(&self) -> Vec<ObjectMeta> {
        self.store.lock().malformed()
    }

    /// The present objects, then each change once, our own writes included.
    pub fn changes(&self) -> impl Stream<Item = Change<K>> + Send + Unpin + use<K> {
        self.store.lock().subscribe()
    }

    /// The objects to reconcile, as `affected` names them for each of [`Self::changes`].
    pub fn triggers<'a, T: Send + 'a>(
        &self,
        mut affected: impl FnMut(&Change<K>) -> Vec<T> + Send + 'a,
    ) -> BoxStream<'a, T> {
        self.changes()
            .flat_map(move |change| stream::iter(affected(&change)))
            .boxed()
    }

    /// Takes in the result of a write or a live read, and returns the newest version known.
    pub fn remember(&self, object: K) -> Arc<K> {
        let object = slimmed(object);
        // The reply to the write that removes the last finalizer still shows the object.
        if is_deleting(&object) && object.meta().finalizers.as_ref().is_none_or(Vec::is_empty) {
            self.forget(&object);
            return Arc::new(object);
        }
        self.store.lock().apply(object)
    }

    /// Takes in that `object` is gone.
    pub fn forget(&self, object: &K) {
        self.store.lock().forget(object.meta());
    }

    /// Follows the API server for as long as it is polled.
    pub(super) async fn watch(
        &self,
        namespace: Option<&str>,
        labels: Option<&str>,
        events: &Events,
    ) {
        let api: Api<Watched<K>> = match namespace {
            Some(namespace) => K::Scope::api(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let mut config = watcher::Config::default()
            .page_size(PAGE_SIZE)
            .timeout(WATCH_SECONDS);
        config.label_selector = labels.map(String::from);
        let mut stream = pin!(watcher(api, config).default_backoff());
        while let Some(event) = stream.next().await {
            match event {
                Ok(event) => self.observe(event, events),
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                    tracing::debug!(kind = %K::kind(&()), "the watch expired; listing again");
                }
                Err(error) => {
                    let obstacle = obstacle::<K>(&error);
                    // A manager for one namespace need have no rights outside it.
                    if obstacle.is_some() && namespace.is_some() && K::Scope::IS_GLOBAL {
                        tracing::debug!(kind = %K::kind(&()), %error, "cannot watch; going without");
                        self.listing.send_modify(|state| state.synced = true);
                        continue;
                    }
                    let why = obstacle.as_deref().unwrap_or("cannot watch; retrying");
                    tracing::warn!(kind = %K::kind(&()), %error, "{why}");
                    self.listing.send_modify(|state| state.obstacle = obstacle);
                }
            }
        }
    }

    fn observe(&self, event: watcher::Event<Watched<K>>, events: &Events) {
        use watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
        let mut store = self.store.lock();
        let is_listed = matches!(event, InitApply(_));
        match event {
            Init => store.begin_list(),
            InitDone => {
                store.end_list();
                self.listing.send_replace(Listing {
                    synced: true,
                    obstacle: None,
                });
            }
            Delete(object) => store.delete(object.meta()),
            Apply(object) if store.has_seen(object.meta()) => {}
            Apply(object) | InitApply(object) => match object.parse() {
                DeserializeGuard(Ok(object)) if is_listed => store.apply_listed(slimmed(object)),
                DeserializeGuard(Ok(object)) => drop(store.apply(slimmed(object))),
                ref object @ DeserializeGuard(Err(ref invalid)) => {
                    let message =
                        format!("capve ignores this object until it can be read: {invalid}");
                    events.warning(object, "Malformed", &message);
                    store.set_aside(invalid.metadata.clone());
                }
            },
        }
    }
}

/// What to put right, if that is why a kind cannot be listed.
///
/// Any other failure may be the conversion webhook's, which only a ready manager can serve.
fn obstacle<K: Cached>(error: &watcher::Error) -> Option<String> {
    let watcher::Error::InitialListFailed(kube::Error::Api(status)) = error else {
        return None;
    };
    let (plural, version) = (K::plural(&()), K::api_version(&()));
    match status.code {
        404 => Some(format!(
            "the API server does not serve {plural} in {version}: install or upgrade its CRD"
        )),
        403 => Some(format!(
            "the manager may not list {plural} in {version}: apply the RBAC rules of this release"
        )),
        _ => None,
    }
}

/// Drops the bulky metadata that nothing here reads.
fn slimmed<K: Cached>(mut object: K) -> K {
    let metadata = object.meta_mut();
    metadata.managed_fields = None;
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove(LAST_APPLIED);
    }
    metadata
        .annotations
        .take_if(|annotations| annotations.is_empty());
    // A clone has no spare capacity, of which parsing leaves much.
    object.clone()
}
