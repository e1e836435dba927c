//! A CRD can only hold patterns as text. These tests keep them in step with Proxmox's grammars.

use capve_proxmox_types::{Boot, Bus, Slot, Tags};
use regex::Regex;
use serde_json::Value;

use crate::schema;

fn field(path: &[&str]) -> Value {
    let spec = schema("ProxmoxMachine", "v1alpha2")["properties"]["spec"].clone();
    path.iter().fold(spec, |schema, name| {
        schema.get("items").unwrap_or(&schema)["properties"][name].clone()
    })
}

fn item_pattern(list: &str) -> Regex {
    Regex::new(field(&[list])["items"]["pattern"].as_str().unwrap()).unwrap()
}

/// Every device name up to a number that none has, also with a leading zero.
fn devices() -> Vec<String> {
    let kinds = Bus::ALL
        .map(Bus::as_str)
        .into_iter()
        .chain(["net", "hostpci", "usb"]);
    let numbered = |kind| (0..40).flat_map(move |n| [format!("{kind}{n}"), format!("{kind}0{n}")]);
    kinds.flat_map(numbered).collect()
}

#[test]
fn the_pattern_for_tags_takes_what_proxmox_takes() {
    let pattern = item_pattern("tags");
    for c in '!'..='~' {
        for tag in [format!("{c}a"), format!("a{c}")] {
            assert_eq!(pattern.is_match(&tag), Tags::new([&tag]).is_ok(), "{tag}");
        }
    }
}

#[test]
fn the_rule_for_data_disks_takes_the_slots_that_proxmox_has() {
    let disk = field(&["disks", "additionalVolumes", "disk"]);
    let rule = disk["x-kubernetes-validations"][0]["rule"]
        .as_str()
        .unwrap();
    let pattern = Regex::new(rule.split('\'').nth(1).unwrap()).unwrap();
    for device in devices() {
        let is_slot = device.parse().is_ok_and(Slot::is_bootable);
        assert_eq!(pattern.is_match(&device), is_slot, "{device}");
    }
}

#[test]
fn the_pattern_for_the_boot_order_refuses_no_device_that_boots() {
    let pattern = item_pattern("bootOrder");
    let mut devices = devices();
    devices.retain(|device| Boot::order([device]).is_ok());
    assert_eq!(devices.len(), 57 + 32 + 16 + 14);
    devices.retain(|device| !pattern.is_match(device));
    assert_eq!(devices, [""; 0]);
}
