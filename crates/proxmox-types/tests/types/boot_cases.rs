//! The boot grammar against verdicts that Proxmox's own code gave.

use std::collections::BTreeMap;

use capve_proxmox_types::{Boot, ConfigUpdate, VmConfig};
use serde_json::{Value, json};

use crate::shared_data;

fn load(test: &str) -> Option<Value> {
    let text = std::fs::read_to_string(shared_data(test, "boot-cases.json")?).unwrap();
    Some(serde_json::from_str(&text).unwrap())
}

fn pairs(object: &Value) -> BTreeMap<String, String> {
    serde_json::from_value(object.clone()).unwrap()
}

fn order(data: &Value, boot: Option<&str>, bootdisk: Option<&str>) -> Value {
    let mut config = pairs(&data["devices"]);
    config.extend(boot.map(|boot| ("boot".into(), boot.into())));
    config.extend(bootdisk.map(|disk| ("bootdisk".into(), disk.into())));
    json!(VmConfig::from_pairs(config).boot_order())
}

fn both_orders(data: &Value, boot: Option<&str>) -> Value {
    json!({
        "with_bootdisk": order(data, boot, Some("scsi0")),
        "without_bootdisk": order(data, boot, None),
    })
}

#[test]
fn every_boot_value_is_judged_as_proxmox_judges_it() {
    let Some(data) = load("every_boot_value_is_judged_as_proxmox_judges_it") else {
        return;
    };
    assert_eq!(both_orders(&data, None), data["boot_absent"]);
    let cases = data["cases"].as_array().unwrap();
    assert!(cases.len() > 50);
    for case in cases {
        let text = case["boot"].as_str().unwrap();
        let parsed = text.parse::<Boot>();
        assert_eq!(parsed.is_ok(), case["format_valid"], "{text:?}");
        let is_sent = ConfigUpdate::new().set("boot", text).is_ok();
        assert_eq!(is_sent, case["format_valid"], "{text:?}");
        let Ok(boot) = parsed else { continue };

        assert_eq!(boot.legacy(), case["parsed"]["legacy"].as_str(), "{text:?}");
        let has_order = case["parsed"]["order"].is_string();
        assert_eq!(boot.devices().is_some(), has_order, "{text:?}");
        assert_eq!(boot.to_string().parse(), Ok(boot), "{text:?}");
        let orders = both_orders(&data, Some(text));
        assert_eq!(orders, case["order_if_in_config"], "{text:?}");

        let put = &case["put"];
        if put["status"] == 200 {
            let (boot, disk) = (put["stored_boot"].as_str(), put["stored_bootdisk"].as_str());
            assert_eq!(order(&data, boot, disk), put["effective_order"], "{text:?}");
        }
    }
}

#[test]
fn the_order_after_each_recorded_update_is_the_one_proxmox_computed() {
    let Some(data) = load("the_order_after_each_recorded_update_is_the_one_proxmox_computed")
    else {
        return;
    };
    for scenario in data["scenarios"].as_array().unwrap() {
        let mut config = pairs(&data["devices"]);
        config.remove("ide0");
        config.extend(pairs(&scenario["before"]));
        let request = pairs(&scenario["request"]);
        let mut update = ConfigUpdate::new();
        let is_sent = request.iter().all(|(key, value)| match key.as_str() {
            "delete" => update.delete(value).is_ok(),
            _ => update.set(key, value).is_ok(),
        });
        assert_eq!(is_sent, scenario["reply"]["status"] != 400, "{scenario}");
        if scenario["reply"]["status"] == 200 {
            config.extend(update.sets().map(|(k, v)| (k.to_owned(), v.to_owned())));
            config.retain(|key, _| update.deletes().all(|deleted| deleted != key));
        }
        config.remove("boot");
        let stored = scenario["stored_boot"].as_str();
        config.extend(stored.map(|boot| ("boot".into(), boot.into())));
        let order = json!(VmConfig::from_pairs(config).boot_order());
        assert_eq!(order, scenario["effective_order"], "{scenario}");
    }
}
