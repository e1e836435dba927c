//! Conversion between the versions. The random objects are drawn from the CRD schemas, so a new
//! field is covered as soon as it exists.

use capve_api::{
    ProxmoxCluster, ProxmoxMachine,
    names::CONVERSION_ANNOTATION,
    v1alpha1::{API_VERSION as OLD, STORED_API_VERSION as NEW, convert},
};
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, TestRunner},
};
use serde_json::{Value, json};

use crate::{schema, seeded, unknown_fields};

/// Few, so that the values which conversion treats specially come up often.
const TEXTS: [&str; 5] = ["", "net0", "net1", "net2", "pve1"];

/// Values with the fields and types of `schema`. Any field may be absent, as in server-side apply.
fn values(schema: &Value) -> BoxedStrategy<Value> {
    match schema["type"].as_str().unwrap() {
        "boolean" => any::<bool>().prop_map(Value::from).boxed(),
        "integer" => (0..3).prop_map(Value::from).boxed(),
        "string" => select(&TEXTS[..]).prop_map(Value::from).boxed(),
        "array" => vec(values(&schema["items"]), 0..4)
            .prop_map(Value::from)
            .boxed(),
        _ => match schema["properties"].as_object() {
            Some(fields) => {
                let field = |(name, schema): (&String, &Value)| {
                    option::weighted(0.7, (Just(name.clone()), values(schema)))
                };
                let fields: Vec<_> = fields.iter().map(field).collect();
                fields
                    .prop_map(|fields| fields.into_iter().flatten().collect())
                    .boxed()
            }
            None => btree_map(
                select(&TEXTS[..]),
                values(&schema["additionalProperties"]),
                0..3,
            )
            .prop_map(Value::from_iter)
            .boxed(),
        },
    }
}

fn round_trips(from: &str, to: &str) {
    for kind in [
        "ProxmoxCluster",
        "ProxmoxClusterTemplate",
        "ProxmoxMachine",
        "ProxmoxMachineTemplate",
    ] {
        let [source, target] =
            [from, to].map(|version| schema(kind, version.rsplit('/').next().unwrap()));
        let mut runner = TestRunner::new(Config {
            cases: 128,
            max_shrink_iters: 4096,
            ..seeded()
        });
        let outcome = runner.run(
            &(values(&source), any::<bool>()),
            |(mut object, annotated)| {
                object["apiVersion"] = from.into();
                object["kind"] = kind.into();
                object["metadata"] = if annotated {
                    json!({ "annotations": { "a": "b" } })
                } else {
                    json!({ "name": "a" })
                };
                let converted = convert(object.clone(), to).unwrap();
                prop_assert_eq!(&converted["apiVersion"], to);
                prop_assert_eq!(unknown_fields(&converted, &target, ""), [""; 0]);
                prop_assert_eq!(convert(converted, from).unwrap(), object);
                Ok(())
            },
        );
        outcome.unwrap();
    }
}

#[test]
fn v1alpha1_survives_a_round_trip() {
    round_trips(OLD, NEW);
}

#[test]
fn v1alpha2_survives_a_round_trip() {
    round_trips(NEW, OLD);
}

fn machine(version: &str, spec: Value) -> Value {
    json!({ "apiVersion": version, "kind": "ProxmoxMachine", "metadata": { "name": "a" }, "spec": spec })
}

fn pool(name: &str) -> Value {
    json!({ "apiGroup": "ipam.cluster.x-k8s.io", "kind": "InClusterIPPool", "name": name })
}

#[test]
fn devices_become_one_list_and_a_pool_replaces_the_clusters_range() {
    let old = json!({ "network": {
        "default": { "bridge": "vmbr0", "ipv4PoolRef": pool("a") },
        "additionalDevices": [{ "name": "net1", "ipv4PoolRef": pool("b"), "ipv6PoolRef": pool("c") }],
    }});
    let new = json!({ "network": { "networkDevices": [
        { "name": "net0", "bridge": "vmbr0", "ipPoolRef": [pool("a")], "defaultIPv4": false },
        { "name": "net1", "ipPoolRef": [pool("b"), pool("c")] },
    ]}});
    // Whole objects are compared: the usual manifest needs no annotation.
    assert_eq!(
        convert(machine(OLD, old.clone()), NEW).unwrap(),
        machine(NEW, new.clone())
    );
    assert_eq!(convert(machine(NEW, new), OLD).unwrap(), machine(OLD, old));
}

#[test]
fn an_added_device_does_not_take_the_place_of_the_first() {
    let old = machine(
        OLD,
        json!({ "network": { "additionalDevices": [{ "name": "net1" }] } }),
    );
    let devices = &convert(old, NEW).unwrap()["spec"]["network"]["networkDevices"];
    assert_eq!([&devices[0]["name"], &devices[1]["name"]], ["net0", "net1"]);
}

#[test]
fn a_target_becomes_the_only_allowed_host() {
    let old = machine(OLD, json!({ "target": "pve2", "allowedNodes": ["pve1"] }));
    assert_eq!(
        convert(old, NEW).unwrap()["spec"],
        json!({ "allowedNodes": ["pve2"] })
    );
}

#[test]
fn an_edit_in_the_old_version_wins_and_keeps_what_that_version_cannot_show() {
    let device = |name, pools: [&str; 3]| json!({ "name": name, "ipPoolRef": pools.map(pool) });
    let devices = json!([
        device("net0", ["a", "b", "c"]),
        device("net1", ["d", "e", "f"])
    ]);
    let mut view = convert(
        machine(NEW, json!({ "network": { "networkDevices": devices } })),
        OLD,
    )
    .unwrap();
    view["spec"]["network"]["default"]["bridge"] = "vmbr1".into();
    view["spec"]["network"]["additionalDevices"][0]["ipv4PoolRef"] = pool("x");

    assert_eq!(
        convert(view, NEW).unwrap()["spec"]["network"]["networkDevices"],
        json!([
            { "name": "net0", "bridge": "vmbr1", "ipPoolRef": [pool("a"), pool("b"), pool("c")] },
            { "name": "net1", "ipPoolRef": [pool("x"), pool("e")] },
        ])
    );
}

#[test]
fn objects_that_old_releases_stored_can_be_read() {
    let conditions = json!([{ "type": "Ready", "status": "True", "lastTransitionTime": "2024-01-01T00:00:00Z" }]);
    let mut old = machine(OLD, json!({ "providerID": "", "metadataSettings": {} }));
    old["status"] = json!({
        "ready": true,
        "conditions": conditions,
        "ipAddresses": { "net0": { "ipv4": "192.0.2.10" } },
        "network": [{ "macAddr": "BC:24:11:00:00:01" }],
    });
    let new: ProxmoxMachine = serde_json::from_value(convert(old, NEW).unwrap()).unwrap();
    assert!(new.is_provisioned() && new.spec.provider_id.is_none());
    assert_eq!(new.status.unwrap().ip_addresses[0].ipv4, ["192.0.2.10"]);

    let spec = json!({ "controlPlaneEndpoint": { "host": "", "port": 6443 }, "ipv4Config": { "addresses": [], "prefix": 24 } });
    let old = json!({ "apiVersion": OLD, "kind": "ProxmoxCluster", "metadata": {}, "spec": spec });
    let new: ProxmoxCluster = serde_json::from_value(convert(old, NEW).unwrap()).unwrap();
    assert!(!new.spec.control_plane_endpoint.unwrap().is_valid());
}

#[test]
fn a_damaged_annotation_is_dropped() {
    let renaming = json!({ "apiVersion": OLD, "entries": [{ "path": ["metadata", "name"], "reshaped": "a", "original": "b" }] });
    for text in ["{".to_owned(), renaming.to_string()] {
        let mut new = machine(NEW, json!({}));
        new["metadata"]["annotations"] = json!({ CONVERSION_ANNOTATION: text });
        assert_eq!(convert(new, OLD).unwrap(), machine(OLD, json!({})));
    }
}

#[test]
fn other_kinds_and_versions_are_refused() {
    assert!(
        convert(
            machine(OLD, json!({})),
            "infrastructure.cluster.x-k8s.io/v1"
        )
        .is_err()
    );
    assert!(convert(json!({ "apiVersion": OLD, "kind": "Other" }), NEW).is_err());
    assert!(convert(json!(null), NEW).is_err());
}
