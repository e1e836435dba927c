//! Parameter types and their validation, after pve-common's `JSONSchema.pm`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::Regex;

use super::{parts, split_list};

/// Names with their types. A name that ends in `?` is optional.
pub type Fields = &'static [(&'static str, Type)];

#[derive(Clone, Copy, Debug)]
pub enum Type {
    Bool,
    Int(i64, i64),
    Number,
    /// Text of at most this many characters.
    Text(usize),
    /// One of these words, separated by `|`.
    OneOf(&'static str),
    Pattern(&'static str),
    /// A named format: its complaint, in which `{}` is the value, and its pattern.
    Format(&'static str, &'static str),
    /// A separated list in one value.
    List(&'static Type),
    /// A key that may be repeated.
    Array,
    /// A property string: its default key, if any, and its keys.
    Props(&'static str, &'static [Fields]),
    /// A type with a limit on its length.
    Short(usize, &'static Type),
}

pub const TEXT: Type = Type::Text(usize::MAX);
pub const COUNT: Type = Type::Int(0, i64::MAX);
pub const POSITIVE: Type = Type::Int(1, i64::MAX);
pub const VMID: Type = Type::Format("value does not look like a valid VM ID", "[1-9][0-9]{2,8}");
pub const NODE: Type = Type::Format(
    "value does not look like a valid node name",
    "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?",
);
pub const DNS_NAME: Type = Type::Format(
    "value does not look like a valid DNS name",
    r"([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\.)*[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?",
);
pub const STORAGE: Type = Type::Format(
    "storage ID '{}' contains illegal characters",
    "[a-zA-Z][a-zA-Z0-9_.-]*[a-zA-Z0-9]",
);
pub const POOL: Type = Type::Format(
    "pool name '{}' contains invalid characters",
    "[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2}",
);
pub const CONFIG_ID: Type = Type::Format("invalid configuration ID '{}'", "[a-zA-Z][a-zA-Z0-9_-]+");
/// Of a security group or an IP set.
pub const FIREWALL_NAME: Type = Type::Pattern("[A-Za-z][A-Za-z0-9_-]+");

pub const UNKNOWN: &str =
    "property is not defined in schema and the schema does not allow additional properties";
pub const MISSING: &str = "property is missing and it is not optional";

/// Whether the whole of `value` matches one of this crate's own patterns.
pub fn matches(pattern: &'static str, value: &str) -> bool {
    type Cache = Mutex<HashMap<&'static str, Option<Arc<Regex>>>>;
    static COMPILED: LazyLock<Cache> = LazyLock::new(Mutex::default);
    let compile = || Regex::new(&format!("^(?:{pattern})$")).ok().map(Arc::new);
    let regex = COMPILED
        .lock()
        .entry(pattern)
        .or_insert_with(compile)
        .clone();
    regex.is_some_and(|regex| regex.is_match(value))
}

pub fn find(fields: Fields, name: &str) -> Option<Type> {
    let found = fields
        .iter()
        .find(|(field, _)| field.trim_end_matches('?') == name);
    found.map(|(_, kind)| *kind)
}

pub fn required(fields: Fields) -> impl Iterator<Item = &'static str> {
    fields
        .iter()
        .map(|(name, _)| *name)
        .filter(|name| !name.ends_with('?'))
}

/// A boolean inside a property string, where words are allowed too.
pub fn parse_bool(value: &str) -> Option<bool> {
    match value.to_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

impl Type {
    /// Checks the value of parameter `name`. The error is the entry for the `errors` map.
    pub fn check(self, name: &str, value: &str) -> Result<(), String> {
        let wrong_type = |kind: &str| format!("type check ('{kind}') failed - got '{value}'");
        match self {
            Self::Bool if value != "0" && value != "1" => Err(wrong_type("boolean")),
            Self::Number if !value.parse().is_ok_and(f64::is_finite) => Err(wrong_type("number")),
            Self::Int(min, max) => match value.parse::<i64>() {
                Ok(n) if n < min => Err(format!("value must have a minimum value of {min}")),
                Ok(n) if n > max => Err(format!("value must have a maximum value of {max}")),
                Ok(_) => Ok(()),
                Err(_) => Err(wrong_type("integer")),
            },
            Self::Text(max) | Self::Short(max, _) if value.chars().count() > max => {
                Err(format!("value may only be {max} characters long"))
            }
            Self::Short(_, inner) => inner.check(name, value),
            Self::OneOf(words) if !words.split('|').any(|word| word == value) => Err(format!(
                "value '{value}' does not have a value in the enumeration '{}'",
                words.replace('|', ", ")
            )),
            Self::Pattern(pattern) if !matches(pattern, value) => {
                Err("value does not match the regex pattern".into())
            }
            Self::Format(complaint, pattern) if !matches(pattern, value) => Err(format!(
                "invalid format - {}\n",
                complaint.replace("{}", value)
            )),
            Self::List(item) => split_list(value).try_for_each(|value| item.check(name, value)),
            Self::Props(default_key, keys) => check_properties(name, value, default_key, keys)
                .map_err(|reason| format!("invalid format - {reason}")),
            _ => Ok(()),
        }
    }
}

fn check_properties(
    name: &str,
    text: &str,
    default_key: &str,
    keys: &[Fields],
) -> Result<(), String> {
    let mut values = BTreeMap::new();
    for (key, value) in parts(text) {
        let key = match key {
            Some(key) if key.is_empty() || value.is_empty() => {
                return Err("missing key in comma-separated list property\n".into());
            }
            None if default_key.is_empty() => {
                return Err("value without key, but schema does not define a default key\n".into());
            }
            key => key.unwrap_or(default_key),
        };
        if values.insert(key, value).is_some() {
            return Err(format!(
                "duplicate key in comma-separated list property: {key}\n"
            ));
        }
    }
    let mut errors = String::new();
    for key in keys.iter().flat_map(|fields| required(fields)) {
        if !values.contains_key(key) {
            errors += &format!("{name}.{key}: {MISSING}\n");
        }
    }
    for (key, value) in values {
        let checked = match keys.iter().find_map(|fields| find(fields, key)) {
            Some(Type::Bool) if parse_bool(value).is_some() => Ok(()),
            Some(kind) => kind.check(key, value),
            None => Err(UNKNOWN.into()),
        };
        if let Err(reason) = checked {
            errors += &format!("{name}.{key}: {reason}\n");
        }
    }
    if errors.is_empty() {
        Ok(())
    } else {
        Err(format!("format error\n{errors}"))
    }
}
