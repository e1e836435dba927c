//! Looks objects up by key and namespace in constant time, as a manifest may hold very many.

use std::collections::HashMap;
use std::hash::Hash;

use super::{Object, Origin};

pub struct Index<'a, K, T> {
    objects: &'a [Object<T>],
    /// Positions in `objects`.
    by_key: HashMap<K, Vec<usize>>,
    by_namespace: HashMap<(K, Option<&'a str>), Vec<usize>>,
}

impl<'a, K: Copy + Eq + Hash, T> Index<'a, K, T> {
    /// Objects for which `key` gives nothing are left out.
    pub fn new(objects: &'a [Object<T>], key: impl Fn(&'a Object<T>) -> Option<K>) -> Self {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        let mut by_namespace = HashMap::<_, Vec<_>>::new();
        for (position, object) in objects.iter().enumerate() {
            let Some(key) = key(object) else { continue };
            let namespaced = (key, object.origin.namespace.as_deref());
            by_key.entry(key).or_default().push(position);
            by_namespace.entry(namespaced).or_default().push(position);
        }
        Self {
            objects,
            by_key,
            by_namespace,
        }
    }

    /// The positions of the objects with this key that may share a namespace with `user`.
    pub fn positions(&self, key: K, user: &'a Origin) -> impl Iterator<Item = usize> {
        let lists = match user.namespace.as_deref() {
            None => [self.by_key.get(&key), None],
            own => [own, None].map(|namespace| self.by_namespace.get(&(key, namespace))),
        };
        lists.into_iter().flatten().flatten().copied()
    }

    pub fn get(&self, key: K, user: &'a Origin) -> Option<&'a Object<T>> {
        self.objects.get(self.positions(key, user).next()?)
    }
}
