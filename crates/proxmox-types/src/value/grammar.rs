//! The small formats from which Proxmox builds its values.

use std::str::FromStr;

use super::{InvalidValue, PropertyString};

/// The bound on integers for which Proxmox states none.
pub const LARGE: u64 = u32::MAX as u64;
pub const PCI_DEVICES: u16 = 16;
pub const NIC_QUEUES: u16 = 64;
pub const LEAST_MEMORY_MIB: u32 = 16;

/// What one value may look like.
#[derive(Clone, Copy)]
pub enum Rule {
    Boolean,
    /// From the first bound to the second, both included.
    Integer(u64, u64),
    OneOf(&'static [&'static str]),
    /// A test, and the words for what passes it.
    Text(fn(&str) -> bool, &'static str),
}

impl Rule {
    pub fn check(self, field: &str, value: &str) -> Result<(), InvalidValue> {
        let expected = match self {
            Self::Boolean if boolean(value).is_none() => "0 or 1".to_owned(),
            Self::Integer(min, max) if !decimal(value).is_some_and(|n| min <= n && n <= max) => {
                format!("a whole number from {min} to {max}")
            }
            Self::OneOf(choices) if !choices.contains(&value) => {
                format!("one of {}", choices.join(", "))
            }
            Self::Text(is_valid, expected) if !is_valid(value) => expected.to_owned(),
            _ => return Ok(()),
        };
        Err(InvalidValue::new(field, value, format!("use {expected}")))
    }
}

/// Checks an option; one without a rule is refused.
pub fn check_option(option: &str, value: &str, rule: Option<Rule>) -> Result<(), InvalidValue> {
    rule.ok_or_else(|| InvalidValue::new("option", option, "no such option can be set"))?
        .check(option, value)
}

pub fn check_options(
    options: &PropertyString,
    rule: fn(&str) -> Option<Rule>,
) -> Result<(), InvalidValue> {
    options
        .iter()
        .try_for_each(|(option, value)| check_option(option, value, rule(option)))
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

/// Digits with an optional fraction.
pub fn is_number(text: &str) -> bool {
    text.splitn(2, '.').all(is_digits)
}

/// A whole number without a sign or leading zeros.
pub fn decimal<T: FromStr>(text: &str) -> Option<T> {
    (is_digits(text) && (text == "0" || !text.starts_with('0'))).then(|| text.parse().ok())?
}

/// The `N` of a key such as `netN`, if it is below `capacity`.
pub fn index(key: &str, prefix: &str, capacity: u16) -> Option<u16> {
    decimal(key.strip_prefix(prefix)?).filter(|index| *index < capacity)
}

/// One or more ASCII letters, digits or characters of `extra`.
pub fn is_word(text: &str, extra: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

pub fn is_label(text: &str) -> bool {
    is_word(text, "-") && !text.starts_with('-') && !text.ends_with('-')
}

pub fn is_config_id(text: &str) -> bool {
    text.len() >= 2 && text.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(text, "-_")
}

pub fn is_security_group(text: &str) -> bool {
    is_config_id(text) && text.len() <= 18
}

/// The type of a mediated PCI device.
pub fn is_mdev(text: &str) -> bool {
    is_word(text, "-_")
}

/// A name that a storage keeps unchanged.
pub fn is_file_name(text: &str) -> bool {
    text.len() <= 255 && !text.starts_with('.') && is_word(text, "-_.")
}

/// The items of a list that is separated by commas, semicolons or white space.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c == ';' || c.is_ascii_whitespace())
        .filter(|item| !item.is_empty())
}

/// Bytes, or a number with a binary unit: `528K`, `3.5G`.
pub fn size_bytes(text: &str) -> Option<u64> {
    let (number, shift) = [('K', 10), ('M', 20), ('G', 30), ('T', 40)]
        .into_iter()
        .find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))
        .unwrap_or((text, 0));
    let (_, fraction) = number.split_once('.').unwrap_or_default();
    let digits: u128 = is_number(number).then(|| number.replace('.', "").parse().ok())??;
    let scale = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(1 << shift)? / scale).try_into().ok()
}
