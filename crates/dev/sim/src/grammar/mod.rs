//! Proxmox's value grammars: parameter types, property strings, drives, NICs and `boot`.
//!
//! Everything here is pure. Messages are Proxmox's own.

pub mod boot;
pub mod cpu_models;
mod devices;
pub mod types;
pub mod vm_keys;

pub use devices::{Drive, Nic, bus, drives, is_drive, is_host_device, mapping, nics, parse_size};

use crate::VmConfig;

/// The items of a list separated by commas, semicolons or spaces.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c == ';' || c.is_whitespace())
        .filter(|item| !item.is_empty())
}

/// The parts of a property string; a bare value has no key.
pub fn parts(text: &str) -> impl Iterator<Item = (Option<&str>, &str)> {
    text.split(',')
        .filter(|part| !part.trim().is_empty())
        .map(|part| match part.split_once('=') {
            Some((key, value)) => (Some(key), value),
            None => (None, part),
        })
}

pub fn property<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    parts(text)
        .find(|(name, _)| *name == Some(key))
        .map(|(_, value)| value)
}

/// The value of a property string's default key, written bare or not.
pub fn default_property<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    parts(text)
        .find(|(name, _)| name.is_none_or(|name| name == key))
        .map(|(_, value)| value)
}

/// Tags as Proxmox stores them by default: lower case, sorted and unique.
pub fn normal_tags(tags: &str) -> String {
    let tags: std::collections::BTreeSet<_> = split_list(tags).map(str::to_lowercase).collect();
    Vec::from_iter(tags).join(";")
}

pub fn memory_mib(config: &VmConfig) -> u64 {
    let current = config
        .get("memory")
        .and_then(|memory| default_property(memory, "current"));
    current.and_then(|mib| mib.parse().ok()).unwrap_or(512)
}

pub fn cpus(config: &VmConfig) -> u32 {
    let count = |key| {
        config
            .get(key)
            .and_then(|n| n.parse::<u32>().ok())
            .unwrap_or(1)
    };
    count("sockets").saturating_mul(count("cores"))
}
