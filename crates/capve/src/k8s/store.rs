//! The objects of one kind as last seen, with their indexes. No I/O.
//!
//! Versions arrive from the watch, in order but late, and from our own calls, early but in any
//! order. An object never goes back to an older version, and a deleted one never comes back. Only
//! a fresh list overrules that, so that a restored etcd is believed.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::runtime::reflector::ObjectRef;

use super::{Cached, Key, namespace};

/// How many deletions are remembered. Only replies still in flight can bring an object back, and
/// there are far fewer of those.
const REMEMBERED_DELETIONS: usize = 2048;

/// An object appeared (`old` is `None`), changed, or went (`new` is `None`).
#[derive(Debug)]
pub struct Change<K> {
    pub old: Option<Arc<K>>,
    pub new: Option<Arc<K>>,
}

impl<K: Cached> Change<K> {
    /// The object to reconcile, unless it has gone.
    pub(crate) fn itself(&self) -> Vec<ObjectRef<K>> {
        Vec::from_iter(self.new.as_deref().map(ObjectRef::from_obj))
    }

    /// The object that has gone, perhaps for a new one of its name.
    pub(crate) fn gone(&self) -> Option<&K> {
        let uid = self.new.as_ref().map(|new| &new.meta().uid);
        self.old
            .as_deref()
            .filter(|old| uid != Some(&old.meta().uid))
    }
}

impl<K> Change<K> {
    /// The versions that exist, the old one first.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<K>> {
        self.old.iter().chain(&self.new)
    }

    /// Whether the object appeared or went, or `part` of it changed.
    pub fn touches<'a, T: PartialEq>(&'a self, part: impl Fn(&'a K) -> T) -> bool {
        self.old.as_deref().map(&part) != self.new.as_deref().map(&part)
    }
}

pub(super) type Indexer<K> = fn(&K) -> Vec<Key>;

/// `namespace/name`.
type Path = Arc<str>;

struct Entry<K> {
    object: Arc<K>,
    /// The latest list that had begun when this version was seen.
    list: u64,
}

pub(super) struct Store<K> {
    objects: BTreeMap<Path, Entry<K>>,
    /// Each with the latest list that had begun, like an [`Entry`].
    malformed: BTreeMap<Path, (ObjectMeta, u64)>,
    index: BTreeSet<(Key, Path)>,
    indexer: Indexer<K>,
    /// By UID: the version up to which the object counts as deleted, and the list of that time.
    deleted: HashMap<String, (u64, u64)>,
    deletion_order: VecDeque<String>,
    list: u64,
    subscribers: Vec<UnboundedSender<Change<K>>>,
}

impl<K: Cached> Store<K> {
    pub fn new(indexer: Indexer<K>) -> Self {
        Self {
            objects: BTreeMap::new(),
            malformed: BTreeMap::new(),
            index: BTreeSet::new(),
            indexer,
            deleted: HashMap::new(),
            deletion_order: VecDeque::new(),
            list: 0,
            subscribers: Vec::new(),
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.at(&format!("{namespace}/{name}"))
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.objects
            .values()
            .map(|entry| entry.object.clone())
            .collect()
    }

    pub fn lookup(&self, key: &Key) -> impl Iterator<Item = Arc<K>> {
        self.index
            .range((key.clone(), Path::default())..)
            .take_while(move |(found, _)| found == key)
            .filter_map(|(_, path)| self.at(path))
    }

    pub fn malformed(&self) -> Vec<ObjectMeta> {
        self.malformed
            .values()
            .map(|(metadata, _)| metadata.clone())
            .collect()
    }

    pub fn subscribe(&mut self) -> UnboundedReceiver<Change<K>> {
        let (sender, receiver) = unbounded();
        for object in self.all() {
            // Cannot fail: the receiver is right here.
            let _ = sender.unbounded_send(Change {
                old: None,
                new: Some(object),
            });
        }
        self.subscribers.push(sender);
        receiver
    }

    /// Whether it holds this version of the object, or a later one.
    pub fn has_seen(&self, metadata: &ObjectMeta) -> bool {
        (self.at(&path(metadata))).is_some_and(|held| version(held.meta()) >= version(metadata))
    }

    /// Takes in a version from the watch or from a call, and returns the newest one known.
    pub fn apply(&mut self, object: K) -> Arc<K> {
        let seen = version(object.meta());
        let deletion = object.uid().and_then(|uid| self.deleted.get(&uid));
        if deletion.is_some_and(|(until, _)| seen <= *until) {
            return Arc::new(object);
        }
        match self.at(&path(object.meta())) {
            Some(held) if version(held.meta()) < seen => self.insert(object),
            Some(held) if held.meta().uid == object.meta().uid => held,
            Some(_) => Arc::new(object),
            None => self.insert(object),
        }
    }

    /// The watch reported that the object was deleted.
    pub fn delete(&mut self, metadata: &ObjectMeta) {
        self.note_deletion(metadata, version(metadata));
    }

    /// A call found the object gone, perhaps before the watch reports it.
    pub fn forget(&mut self, metadata: &ObjectMeta) {
        self.note_deletion(metadata, u64::MAX);
    }

    /// Sets aside an object that does not parse.
    pub fn set_aside(&mut self, metadata: ObjectMeta) {
        let path = path(&metadata);
        if self
            .at(&path)
            .is_none_or(|held| version(held.meta()) <= version(&metadata))
        {
            self.malformed.insert(path.clone(), (metadata, self.list));
            self.remove(&path);
        }
    }

    pub fn begin_list(&mut self) {
        self.list += 1;
    }

    /// Takes in an item of the list, which overrules all that was learnt before the list began.
    pub fn apply_listed(&mut self, object: K) {
        let list = self.list;
        if let Some(uid) = &object.meta().uid
            && self
                .deleted
                .get(uid)
                .is_some_and(|(_, noted)| *noted < list)
        {
            self.deleted.remove(uid);
        }
        match self.objects.get_mut(&path(object.meta())) {
            Some(held) if version(held.object.meta()) == version(object.meta()) => held.list = list,
            Some(held) if held.list < list => drop(self.insert(object)),
            _ => drop(self.apply(object)),
        }
    }

    /// Drops what the list did not have.
    pub fn end_list(&mut self) {
        self.malformed.retain(|_, (_, list)| *list == self.list);
        let missing = self.objects.values().filter(|entry| entry.list < self.list);
        for object in Vec::from_iter(missing.map(|entry| entry.object.clone())) {
            self.forget(object.meta());
        }
    }

    fn at(&self, path: &str) -> Option<Arc<K>> {
        self.objects.get(path).map(|entry| entry.object.clone())
    }

    fn note_deletion(&mut self, metadata: &ObjectMeta, until: u64) {
        let path = path(metadata);
        self.malformed.remove(&path);
        if self
            .at(&path)
            .is_some_and(|held| held.meta().uid == metadata.uid)
        {
            self.remove(&path);
        }
        let Some(uid) = &metadata.uid else { return };
        if self
            .deleted
            .insert(uid.clone(), (until, self.list))
            .is_none()
        {
            self.deletion_order.push_back(uid.clone());
        }
        if self.deletion_order.len() > REMEMBERED_DELETIONS
            && let Some(oldest) = self.deletion_order.pop_front()
        {
            self.deleted.remove(&oldest);
        }
    }

    fn insert(&mut self, object: K) -> Arc<K> {
        let path = path(object.meta());
        // A new object under an old name is a deletion and a creation, however it was learnt.
        if let Some(held) = self
            .at(&path)
            .filter(|held| held.meta().uid != object.meta().uid)
        {
            self.forget(held.meta());
        }
        let object = Arc::new(object);
        let old = self.take(&path);
        self.malformed.remove(&path);
        for key in self.keys(&object) {
            self.index.insert((key, path.clone()));
        }
        let entry = Entry {
            object: object.clone(),
            list: self.list,
        };
        self.objects.insert(path, entry);
        self.announce(old, Some(object.clone()));
        object
    }

    fn remove(&mut self, path: &Path) {
        if let Some(old) = self.take(path) {
            self.announce(Some(old), None);
        }
    }

    fn take(&mut self, path: &Path) -> Option<Arc<K>> {
        let old = self.objects.remove(path)?.object;
        for key in self.keys(&old) {
            self.index.remove(&(key, path.clone()));
        }
        Some(old)
    }

    fn keys(&self, object: &K) -> Vec<Key> {
        let namespace = namespace(object);
        let mut keys = (self.indexer)(object);
        keys.extend(super::cluster_name(object).map(|cluster| Key::cluster(namespace, cluster)));
        let owners = object.owner_references().iter();
        keys.extend(owners.map(|owner| Key::owner(namespace, &owner.kind, &owner.name)));
        keys
    }

    fn announce(&mut self, old: Option<Arc<K>>, new: Option<Arc<K>>) {
        self.subscribers.retain(|subscriber| {
            let (old, new) = (old.clone(), new.clone());
            subscriber.unbounded_send(Change { old, new }).is_ok()
        });
    }
}

fn path(metadata: &ObjectMeta) -> Path {
    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    let name = metadata.name.as_deref().unwrap_or_default();
    format!("{namespace}/{name}").into()
}

/// Resource versions of one kind are integers that only grow.
fn version(metadata: &ObjectMeta) -> u64 {
    metadata
        .resource_version
        .as_deref()
        .and_then(|text| text.parse().ok())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    fn object(name: &str, uid: &str, version: u64, cluster: &str) -> ConfigMap {
        serde_json::from_value(json!({"metadata": {
            "namespace": "ns", "name": name, "uid": uid, "resourceVersion": version.to_string(),
            "labels": {"cluster.x-k8s.io/cluster-name": cluster},
        }}))
        .unwrap()
    }

    fn store() -> Store<ConfigMap> {
        Store::new(|_| Vec::new())
    }

    fn held(store: &Store<ConfigMap>) -> Vec<u64> {
        store
            .all()
            .iter()
            .map(|object| version(&object.metadata))
            .collect()
    }

    fn drain(
        changes: &mut UnboundedReceiver<Change<ConfigMap>>,
    ) -> Vec<(Option<u64>, Option<u64>)> {
        let number =
            |object: Option<Arc<ConfigMap>>| object.map(|object| version(&object.metadata));
        std::iter::from_fn(|| changes.next().now_or_never().flatten())
            .map(|change| (number(change.old), number(change.new)))
            .collect()
    }

    #[test]
    fn a_late_watch_event_does_not_undo_a_write() {
        let mut store = store();
        store.apply(object("a", "1", 8, "x"));
        let mut changes = store.subscribe();
        for version in [10, 9, 10] {
            store.apply(object("a", "1", version, "x"));
        }
        let has_seen = |version| store.has_seen(&object("a", "1", version, "x").metadata);
        assert_eq!([9, 10, 11].map(has_seen), [true, true, false]);
        assert_eq!(drain(&mut changes), [(None, Some(8)), (Some(8), Some(10))]);
    }

    #[test]
    fn a_deleted_object_does_not_come_back() {
        let mut store = store();
        store.delete(&object("a", "1", 7, "x").metadata);
        store.apply(object("a", "1", 6, "x"));
        store.forget(&object("b", "2", 3, "x").metadata);
        store.apply(object("b", "2", 4, "x"));
        assert!(store.all().is_empty());
    }

    #[test]
    fn a_late_deletion_spares_the_next_object_of_that_name() {
        let mut store = store();
        store.apply(object("a", "1", 1, "x"));
        let mut changes = store.subscribe();
        store.apply(object("a", "2", 3, "x"));
        store.delete(&object("a", "1", 2, "x").metadata);
        assert_eq!(
            drain(&mut changes),
            [(None, Some(1)), (Some(1), None), (None, Some(3))]
        );
    }

    #[test]
    fn a_list_delivers_missed_deletions_and_keeps_writes_made_meanwhile() {
        let mut store = store();
        store.apply(object("gone", "1", 1, "x"));
        store.apply(object("kept", "2", 2, "x"));
        store.begin_list();
        store.apply(object("new", "3", 9, "x"));
        store.apply(object("written", "4", 8, "x"));
        let mut changes = store.subscribe();
        drain(&mut changes);
        store.apply_listed(object("kept", "2", 2, "x"));
        store.apply_listed(object("written", "4", 5, "x"));
        store.end_list();
        assert_eq!(drain(&mut changes), [(Some(1), None)]);
        assert_eq!(held(&store), [2, 9, 8]);
    }

    #[test]
    fn a_list_from_a_restored_etcd_is_believed() {
        let mut store = store();
        store.apply(object("a", "1", 50, "x"));
        store.delete(&object("b", "2", 51, "x").metadata);
        store.begin_list();
        store.apply_listed(object("a", "1", 5, "x"));
        store.apply_listed(object("b", "2", 6, "x"));
        store.end_list();
        assert_eq!(held(&store), [5, 6]);
    }

    #[test]
    fn the_index_follows_changes() {
        let mut store = store();
        store.apply(object("a", "1", 1, "x"));
        store.apply(object("b", "2", 2, "x"));
        store.apply(object("a", "1", 3, "xy"));
        let count = |store: &Store<_>, cluster| store.lookup(&Key::cluster("ns", cluster)).count();
        assert_eq!((count(&store, "x"), count(&store, "xy")), (1, 1));
        store.set_aside(object("b", "2", 4, "x").metadata);
        assert_eq!((count(&store, "x"), store.malformed().len()), (0, 1));
    }
}
