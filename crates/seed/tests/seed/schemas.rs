//! Holds the network config against cloud-init's JSON schemas.

use std::fs;

use capve_seed::Format;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{
    fixtures::*,
    tools::{cloud_init_schema, text, tool},
};

/// Checks with the validator that cloud-init itself uses.
fn check(schema: &str, documents: &[Value]) -> Result<(), String> {
    let folder = tempdir().unwrap();
    let mut validator = tool("python3", folder.path());
    validator.args(["-m", "jsonschema"]);
    for (number, document) in documents.iter().enumerate() {
        let file = format!("{number}.json");
        fs::write(folder.path().join(&file), document.to_string()).unwrap();
        validator.args(["--instance", &file]);
    }
    let output = validator.arg(cloud_init_schema(schema)).output().unwrap();
    (output.status.success().then_some(())).ok_or_else(|| text(&output.stderr))
}

/// cloud-init passes these keys on to netplan, and leaves it to netplan to check them.
fn without_netplans_own_keys(mut config: Value) -> Value {
    config.as_object_mut().unwrap().remove("vrfs");
    let nics = config["ethernets"].as_object_mut().unwrap().values_mut();
    for route in nics
        .filter_map(|nic| nic.get_mut("routes")?.as_array_mut())
        .flatten()
    {
        let route = route.as_object_mut().unwrap();
        route.retain(|key, _| !["on-link", "scope", "table"].contains(&key.as_str()));
    }
    config
}

#[test]
fn every_network_shape_passes_cloud_inits_schema() {
    let rendered = |format| {
        let networks = shapes().into_iter().map(|(_, network)| network);
        networks.map(move |network| yaml(&files(format, network).network_config))
    };
    let version_1: Vec<_> = rendered(Format::Ignition).collect();
    assert_eq!(check("network-config-v1", &version_1), Ok(()));
    let mut version_2: Vec<_> = rendered(Format::CloudConfig)
        .chain(rendered(Format::Talos))
        .map(without_netplans_own_keys)
        .collect();
    assert_eq!(check("network-config-v2", &version_2), Ok(()));

    version_2[0]["ethernets"]["eth0"]["match"] = json!({"mac": "02:00:00:00:00:01"});
    assert!(check("network-config-v2", &version_2).is_err());
}
