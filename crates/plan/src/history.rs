//! What has been asked of a VM, so that an edit can be told from an admin's own change.

use serde::{Deserialize, Serialize};

/// More than this come only from edits that keep failing.
const MOST_VERSIONS: usize = 8;

/// The versions of some settings that a VM may have: the one that was last applied in full, and
/// those that were begun since. A version is added before it is acted on.
///
/// It is empty in a record of a release that kept none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct History<T>(Vec<T>);

impl<T> Default for History<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone + PartialEq> History<T> {
    pub(crate) fn only(version: &T) -> Self {
        Self(vec![version.clone()])
    }

    pub(crate) fn is_only(&self, version: &T) -> bool {
        self.0 == std::slice::from_ref(version)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    /// The history with `version`, if it lacks that.
    pub(crate) fn extended(&self, version: &T) -> Option<Self> {
        if self.0.contains(version) {
            return None;
        }
        let mut versions = self.0.clone();
        if versions.len() >= MOST_VERSIONS {
            versions.remove(1);
        }
        versions.push(version.clone());
        Some(Self(versions))
    }

    /// Whether the versions disagree on `part`.
    pub(crate) fn is_edited<'a, P: PartialEq>(&'a self, part: impl Fn(&'a T) -> P) -> bool {
        let mut parts = self.0.iter().map(part);
        (parts.next()).is_some_and(|first| parts.any(|other| other != first))
    }
}
