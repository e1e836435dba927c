//! A guest's tags, as the set that Proxmox stores by default: lower case, sorted, each once.

use std::{collections::BTreeSet, str::FromStr};

use super::{InvalidValue, display, grammar};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tags(BTreeSet<String>);

impl Tags {
    /// Each item is exactly one tag, so one with a separator in it is refused.
    pub fn new(tags: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, InvalidValue> {
        let mut set = Self::default();
        for tag in tags {
            set.insert(tag.as_ref())?;
        }
        Ok(set)
    }

    /// Reads a list that Proxmox holds, whatever is in it.
    pub fn read(list: &str) -> Self {
        Self(grammar::list(list).map(str::to_ascii_lowercase).collect())
    }

    pub fn insert(&mut self, tag: &str) -> Result<(), InvalidValue> {
        let tag = tag.trim();
        if !grammar::is_word(tag, "_+.-") || tag.starts_with(['+', '.', '-']) {
            let problem = "use letters, digits and _ + . - and start with a letter, digit or _";
            return Err(InvalidValue::new("tag", tag, problem));
        }
        self.0.insert(tag.to_ascii_lowercase());
        Ok(())
    }

    pub fn remove(&mut self, tag: &str) -> bool {
        self.0.remove(&tag.trim().to_ascii_lowercase())
    }

    pub fn contains(&self, tag: &str) -> bool {
        self.0.contains(&tag.trim().to_ascii_lowercase())
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub fn is_superset(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for Tags {
    type Err = InvalidValue;

    fn from_str(list: &str) -> Result<Self, InvalidValue> {
        Self::new(grammar::list(list))
    }
}

display!(Tags, |tags, f| {
    f.write_str(&tags.iter().collect::<Vec<_>>().join(";"))
});
