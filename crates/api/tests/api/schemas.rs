//! What holds for every CRD, and how the types read and write.

use std::time::Duration;

use capve_api::{
    IpFamily, NetworkDevice, ProxmoxClusterSpec, ProxmoxMachineSpec, capi, default_device,
};
use serde_json::{Value, from_value, json};

use crate::schemas;

fn undescribed(schema: &Value, path: &str) -> Vec<String> {
    let schema = schema.get("items").unwrap_or(schema);
    let mut paths = Vec::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        paths.extend(undescribed(field, &path));
        if field["description"].is_null() {
            paths.push(path);
        }
    }
    paths
}

#[test]
fn every_field_is_described() {
    for (kind, version, schema) in schemas() {
        assert_eq!(undescribed(&schema, ""), [""; 0], "{kind} {version}");
    }
}

#[test]
fn no_crd_holds_text_that_clusterctl_would_substitute() {
    assert!(!json!(capve_api::crds()).to_string().contains("${"));
}

#[test]
fn every_crd_stores_the_version_that_its_contract_label_names() {
    for crd in capve_api::crds() {
        let stored: Vec<_> = crd
            .spec
            .versions
            .iter()
            .filter(|version| version.storage)
            .map(|version| &version.name)
            .collect();
        assert_eq!(
            stored,
            [&crd.metadata.labels.unwrap()["cluster.x-k8s.io/v1beta2"]]
        );
    }
}

#[test]
fn opting_in_with_an_empty_object_survives_serialisation() {
    let machine = json!({ "highAvailability": {} });
    assert_eq!(
        json!(from_value::<ProxmoxMachineSpec>(machine.clone()).unwrap()),
        machine
    );
    let cluster = json!({ "controlPlaneEndpointClaim": {} });
    assert_eq!(
        json!(from_value::<ProxmoxClusterSpec>(cluster.clone()).unwrap()),
        cluster
    );
}

#[test]
fn abandon_after_reads_every_form_that_its_rule_allows() {
    for (text, seconds) in [
        ("30m", 1800),
        ("1h30m", 5400),
        ("90s", 90),
        ("0s", 0),
        ("99999h999999m99999999s", 519_996_339),
    ] {
        let spec = ProxmoxClusterSpec {
            abandon_after: Some(text.into()),
            ..Default::default()
        };
        assert_eq!(
            spec.abandon_after(),
            Ok(Some(Duration::from_secs(seconds))),
            "{text}"
        );
    }
}

#[test]
fn a_vmid_of_zero_or_less_is_none() {
    let vmid = |id| {
        ProxmoxMachineSpec {
            virtual_machine_id: Some(id),
            ..Default::default()
        }
        .vmid()
    };
    assert_eq!([vmid(-1), vmid(0), vmid(100)], [None, None, Some(100)]);
}

#[test]
fn the_first_device_gets_the_clusters_address_unless_told_otherwise() {
    for (devices, expected) in [
        (json!([{}, { "name": "net1" }]), Some("net0")),
        (
            json!([{}, { "name": "net1", "defaultIPv4": true }]),
            Some("net1"),
        ),
        (json!([{ "defaultIPv4": false }, { "name": "net1" }]), None),
        (json!([{ "dhcp4": true }]), None),
        (
            json!([{ "dhcp6": true, "defaultIPv6": false }]),
            Some("net0"),
        ),
    ] {
        let devices: Vec<NetworkDevice> = from_value(devices).unwrap();
        assert_eq!(
            default_device(&devices, IpFamily::V4).map(|device| device.name.as_str()),
            expected
        );
    }
}

#[test]
fn cluster_api_objects_are_read_with_their_fields_absent() {
    let bare = json!({ "metadata": {}, "spec": {}, "status": {} });
    assert!(
        !from_value::<capi::Cluster>(bare.clone())
            .unwrap()
            .is_infrastructure_provisioned()
    );
    assert_eq!(
        from_value::<capi::Machine>(bare)
            .unwrap()
            .data_secret_name(),
        None
    );
}
