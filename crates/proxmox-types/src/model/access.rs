//! The token's privileges, and resource pools.

use std::collections::BTreeMap;

use crate::value::PoolId;

/// Privileges by path; the value tells whether one propagates to the paths below.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Permissions(pub BTreeMap<String, BTreeMap<String, bool>>);

impl Permissions {
    /// Exact for a listed path. For another, it is inferred from the nearest listed one above it;
    /// to be sure, ask `Client::permissions` for that path.
    pub fn allows(&self, path: &str, privilege: &str) -> bool {
        if let Some(privileges) = self.0.get(path) {
            return privileges.contains_key(privilege);
        }
        let mut above = path
            .rmatch_indices('/')
            .filter_map(|(end, _)| path.get(..end.max(1)));
        let nearest = above.find_map(|path| self.0.get(path));
        nearest.is_some_and(|privileges| privileges.get(privilege) == Some(&true))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub id: PoolId,
    pub comment: Option<String>,
}
