//! Property strings: `value,key=value,key=value`.
//!
//! The format has no quoting, so a value that would split is refused. Order and unknown options
//! are kept, and printing then parsing gives the same options.

use std::{collections::BTreeMap, fmt};

use super::{InvalidValue, grammar};

/// Options in their written order. Equality ignores order, which Proxmox does not keep.
#[derive(Clone, Debug, Default)]
pub struct PropertyString {
    default_key: Option<&'static str>,
    options: Vec<(String, String)>,
}

impl PropertyString {
    /// No options. `default_key` is the one that may be written without its name.
    pub fn new(default_key: Option<&'static str>) -> Self {
        let options = Vec::new();
        Self {
            default_key,
            options,
        }
    }

    pub fn parse(text: &str, default_key: Option<&'static str>) -> Result<Self, InvalidValue> {
        let refuse = |problem: String| InvalidValue::new("option list", text, problem);
        let mut parsed = Self::new(default_key);
        for part in text.split(',').filter(|part| !is_blank(part)) {
            let (key, value) = part
                .split_once('=')
                .or_else(|| Some((default_key?, part)))
                .ok_or_else(|| refuse("write each option as key=value".into()))?;
            if parsed.get(key).is_some() {
                return Err(refuse(format!("give {key} only once")));
            }
            parsed.set(key, value)?;
        }
        Ok(parsed)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(k, _)| *k == key).map(|(_, value)| value)
    }

    /// A boolean option in any of its spellings.
    pub fn flag(&self, key: &str) -> Option<bool> {
        grammar::boolean(self.get(key)?)
    }

    /// Replaces an option in its place, or adds it at the end.
    pub fn set(&mut self, key: &str, value: impl fmt::Display) -> Result<(), InvalidValue> {
        let value = value.to_string();
        if !grammar::is_word(key, "-_.") {
            let problem = "use letters, digits and - _ .";
            return Err(InvalidValue::new("option name", key, problem));
        }
        if value.is_empty() || value.contains(splits) {
            let problem = "give a value without commas or line breaks";
            return Err(InvalidValue::new(key, &value, problem));
        }
        self.put(key, value);
        Ok(())
    }

    /// [`Self::set`] for a value whose type rules out splitting.
    pub(super) fn put(&mut self, key: &str, value: String) {
        match self.options.iter_mut().find(|(k, _)| k == key) {
            Some((_, old)) => *old = value,
            None => self.options.push((key.to_owned(), value)),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        let index = self.options.iter().position(|(k, _)| k == key)?;
        Some(self.options.remove(index).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().map(|(k, v)| (k.as_str(), v.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.options.is_empty()
    }
}

fn is_blank(text: &str) -> bool {
    text.trim_ascii().is_empty()
}

pub(super) fn splits(c: char) -> bool {
    c == ',' || c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')
}

impl PartialEq for PropertyString {
    fn eq(&self, other: &Self) -> bool {
        self.iter().collect::<BTreeMap<_, _>>() == other.iter().collect()
    }
}

impl Eq for PropertyString {}

impl fmt::Display for PropertyString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (key, value)) in self.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            let is_bare = Some(key) == self.default_key && !value.contains('=') && !is_blank(value);
            if !is_bare {
                write!(f, "{key}=")?;
            }
            f.write_str(value)?;
        }
        Ok(())
    }
}
