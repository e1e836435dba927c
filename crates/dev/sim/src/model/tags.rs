//! Who may add or remove a tag, after `assert_tag_permissions` in `GuestHelpers.pm`.

use std::collections::BTreeSet;

use super::World;
use crate::grammar::split_list;
use crate::{Error, Result, UserTags};

impl World {
    /// The tags that the web interface would offer a user.
    pub fn allowed_tags(&self, user: &str) -> BTreeSet<&str> {
        let access = &self.tag_access;
        let privileged = self.can(user, "/", "Sys.Modify");
        let mut tags = BTreeSet::new();
        if privileged || access.user_allow != UserTags::None {
            tags.extend(access.user_allow_list.iter().map(String::as_str));
        }
        if privileged || matches!(access.user_allow, UserTags::Free | UserTags::Existing) {
            let seen = self.vms().filter(|vm| {
                privileged || self.can(user, &format!("/vms/{}", vm.vmid), "VM.Audit")
            });
            tags.extend(seen.filter_map(|vm| vm.get("tags")).flat_map(split_list));
        }
        if privileged {
            tags.extend(access.registered.iter().map(String::as_str));
        } else {
            tags.retain(|tag| !access.registered.contains(*tag));
        }
        tags
    }

    /// Only the tags that differ between the two lists count.
    pub fn check_tags(&self, user: &str, old: &str, new: &str) -> Result<()> {
        if self.can(user, "/", "Sys.Modify") {
            return Ok(());
        }
        let access = &self.tag_access;
        let refused = |tag: &&&str| match access.user_allow {
            UserTags::Free => access.registered.contains(**tag),
            _ => !self.allowed_tags(user).contains(**tag),
        };
        let [old, new] = [old, new].map(|tags| BTreeSet::from_iter(split_list(tags)));
        match old.symmetric_difference(&new).find(refused) {
            Some(tag) => Err(Error::forbidden(&format!(
                "/, Sys.Modify for modifying tag '{tag}'"
            ))),
            None => Ok(()),
        }
    }
}
