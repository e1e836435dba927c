//! `boot` values, against the verdicts of Proxmox's own code.

use capve_sim::VmSpec;
use serde_json::{Value, json};

use crate::support::{Api, Reply, fast, shared_data};

fn load(test: &str) -> Option<Value> {
    let path = shared_data(test, "boot-cases.json")?;
    Some(serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
}

fn pairs(object: &Value) -> Vec<(&str, &str)> {
    object
        .as_object()
        .unwrap()
        .iter()
        .map(|(k, v)| (k.as_str(), v.as_str().unwrap()))
        .collect()
}

async fn cluster() -> Api {
    let local = capve_sim::Storage::new("local", capve_sim::StorageKind::Dir);
    let api = Api::start(fast().storage(local.content(&["images", "iso"]))).await;
    api.sim
        .add_iso("pve1", "local:iso/seed.iso", b"seed")
        .unwrap();
    api
}

/// Replaces VM 100 with one that has these keys.
fn reset<'a>(api: &Api, keys: impl IntoIterator<Item = (&'a str, &'a str)>) {
    api.sim.remove_vm(100).ok();
    let empty = VmSpec {
        vmid: 100,
        host: "pve1".into(),
        ..VmSpec::default()
    };
    api.sim
        .add_vm(
            keys.into_iter()
                .fold(empty, |vm, (key, value)| vm.set(key, value)),
        )
        .unwrap();
}

fn order(api: &Api) -> Value {
    json!(api.sim.vm(100).unwrap().boot_order())
}

fn assert_reply(reply: &Reply, expected: &Value, case: &Value) {
    let given = (
        json!(reply.status),
        &reply.body["message"],
        &reply.body["errors"],
    );
    assert_eq!(
        given,
        (
            expected["status"].clone(),
            &expected["message"],
            &expected["errors"]
        ),
        "{case}"
    );
}

#[tokio::test]
async fn every_boot_value_gets_the_verdict_of_proxmox() {
    let Some(data) = load("every_boot_value_gets_the_verdict_of_proxmox") else {
        return;
    };
    let api = cluster().await;
    let devices = pairs(&data["devices"]);
    let assert_orders = |boot: Option<&str>, expected: &Value| {
        for (name, bootdisk) in [("with_bootdisk", Some("scsi0")), ("without_bootdisk", None)] {
            let keys = boot
                .map(|b| ("boot", b))
                .into_iter()
                .chain(bootdisk.map(|d| ("bootdisk", d)));
            reset(&api, devices.iter().copied().chain(keys));
            assert_eq!(order(&api), expected[name], "{boot:?} {name}");
        }
    };
    assert_orders(None, &data["boot_absent"]);
    let cases = data["cases"].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let (boot, put) = (case["boot"].as_str().unwrap(), &case["put"]);
        if case["format_valid"] == true {
            assert_orders(Some(boot), &case["order_if_in_config"]);
        }
        reset(&api, devices.iter().copied().chain([("bootdisk", "scsi0")]));
        assert_reply(
            &api.put(crate::support::CONFIG, &[("boot", boot)]).await,
            put,
            case,
        );
        if put["status"] == 200 {
            assert_eq!(json!(api.value(100, "boot")), put["stored_boot"], "{case}");
            assert_eq!(
                json!(api.value(100, "bootdisk")),
                put["stored_bootdisk"],
                "{case}"
            );
            assert_eq!(order(&api), put["effective_order"], "{case}");
        }
    }
}

#[tokio::test]
async fn updates_change_the_boot_order_as_in_proxmox() {
    let Some(data) = load("updates_change_the_boot_order_as_in_proxmox") else {
        return;
    };
    let api = cluster().await;
    let scenarios = data["scenarios"].as_array().unwrap();
    assert!(!scenarios.is_empty());
    for scenario in scenarios {
        let devices = pairs(&data["devices"])
            .into_iter()
            .filter(|(key, _)| *key != "ide0");
        reset(&api, devices.chain(pairs(&scenario["before"])));
        let volumes = || {
            api.sim
                .snapshot()
                .volumes
                .into_iter()
                .map(|volume| volume.volid)
        };
        let mut freed: Vec<_> = volumes().collect();
        let reply = api
            .put(crate::support::CONFIG, &pairs(&scenario["request"]))
            .await;
        assert_reply(&reply, &scenario["reply"], scenario);
        assert_eq!(
            json!(api.value(100, "boot")),
            scenario["stored_boot"],
            "{scenario}"
        );
        assert_eq!(order(&api), scenario["effective_order"], "{scenario}");
        freed.retain(|volid| !volumes().any(|left| left == *volid));
        assert_eq!(json!(freed), scenario["volumes_freed"], "{scenario}");

        let mut pending = api.sim.vm(100).unwrap().pending;
        let expected = &scenario["left_pending"];
        if reply.status != 200 && !pending.is_empty() {
            let deleted = expected["delete"].as_str().unwrap();
            assert_eq!(pending.remove(deleted), Some(None), "{scenario}");
        }
        let mut expected = expected.as_object().unwrap().clone();
        assert_eq!(
            expected.remove("delete").is_some(),
            reply.status == 500,
            "{scenario}"
        );
        assert_eq!(json!(pending), json!(expected), "{scenario}");
    }
}
