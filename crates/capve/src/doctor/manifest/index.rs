//! Finds the objects beside another one, at a cost that does not grow with their number.

use std::collections::HashMap;
use std::hash::Hash;

use super::Origin;

/// Positions in a list of objects, by key and namespace.
pub struct Index<'a, K> {
    anywhere: HashMap<K, Vec<usize>>,
    within: HashMap<(K, Option<&'a str>), Vec<usize>>,
}

impl<'a, K: Copy + Eq + Hash> Index<'a, K> {
    /// Objects for which `key` gives nothing are left out.
    pub fn new<T>(
        objects: &'a [super::Object<T>],
        key: impl Fn(&'a super::Object<T>) -> Option<K>,
    ) -> Self {
        let (mut anywhere, mut within) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (position, object) in objects.iter().enumerate() {
            if let Some(key) = key(object) {
                let namespace = object.origin.namespace.as_deref();
                anywhere.entry(key).or_default().push(position);
                within.entry((key, namespace)).or_default().push(position);
            }
        }
        Self { anywhere, within }
    }

    /// The objects with this key that are [beside](Origin::is_beside) `user`.
    pub fn beside(&self, key: K, user: &'a Origin) -> impl Iterator<Item = usize> {
        let lists = match user.namespace.as_deref() {
            None => [self.anywhere.get(&key), None],
            own => [own, None].map(|namespace| self.within.get(&(key, namespace))),
        };
        lists.into_iter().flatten().flatten().copied()
    }
}
