//! The table of fields, held against the CRD and admission.

use capve_api::fields::MACHINE;
use capve_api::validate::{self, Admit};
use capve_api::{ProxmoxMachine, ProxmoxMachineSpec};
use capve_proxmox_types::grammar::Rule;
use capve_proxmox_types::{ConfigUpdate, VmConfig};
use serde_json::{Value, from_value, json};

use crate::schema;

fn plain_options(spec: Value, config: &[(&str, &str)]) -> ConfigUpdate {
    let spec: ProxmoxMachineSpec = from_value(spec).unwrap();
    let config = VmConfig::from_pairs(config.iter().copied());
    let mut update = ConfigUpdate::new();
    for field in MACHINE {
        field.write_plain(&spec, &config, &mut update).unwrap();
    }
    update
}

#[test]
fn every_field_of_the_crd_has_exactly_one_row() {
    let schema = schema("ProxmoxMachine", "v1alpha2");
    let fields = schema["properties"]["spec"]["properties"].as_object();
    let mut in_crd = Vec::from_iter(fields.unwrap().keys());
    let mut rows = Vec::from_iter(MACHINE.iter().map(|field| field.name));
    in_crd.sort_unstable();
    rows.sort_unstable();
    assert_eq!(rows, in_crd, "see crates/api/src/fields.rs");
}

#[test]
fn a_plain_option_is_written_only_if_it_differs() {
    // The field, its key, Proxmox's default, another value, and that value in a config.
    for (name, key, default, other, written) in [
        ("numSockets", "sockets", json!(1), json!(2), "2"),
        ("numCores", "cores", json!(1), json!(4), "4"),
        ("numa", "numa", json!(false), json!(true), "1"),
    ] {
        let (default, other) = (json!({name: default}), json!({name: other}));
        let set = [(key, written)];
        assert_eq!(
            Vec::from_iter(plain_options(other.clone(), &[]).sets()),
            set
        );
        assert!(plain_options(other, &set).is_empty(), "{name}");
        assert!(plain_options(json!({}), &set).is_empty(), "{name}");
        assert!(plain_options(default.clone(), &[]).is_empty(), "{name}");
        assert!(plain_options(default, &set).get(key).is_some(), "{name}");
    }
}

#[test]
fn a_rows_rule_checks_a_new_key_and_cannot_loosen_a_known_one() {
    let mut update = ConfigUpdate::new();
    let mut set = |key, value: &str| update.set_plain(key, Rule::Boolean, value.into()).is_ok();
    assert_eq!(
        [set("acpi", "true"), set("kvm", "2"), set("cores", "0")],
        [true, false, false]
    );
    assert_eq!(Vec::from_iter(update.sets()), [("acpi", "1")]);
}

#[test]
fn admission_checks_a_plain_option_by_its_rule() {
    let spec = from_value(json!({"templateID": 9000, "numCores": 0})).unwrap();
    let paths = validate::machine(&spec).into_iter().map(|fault| fault.path);
    assert_eq!(Vec::from_iter(paths), ["spec.numCores"]);
}

#[test]
fn admission_warns_of_the_edits_that_its_rows_name() {
    let machine = |spec: Value| -> ProxmoxMachine {
        let status = json!({"initialization": {"provisioned": true}});
        from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap()
    };
    let edited = machine(json!({
        "storage": "ceph", "numa": true, "tags": ["a"], "highAvailability": {}, "seedPolicy": "Keep",
    }));
    let warnings = edited.idle_changes(&machine(json!({})));
    let paths = warnings.into_iter().map(|fault| fault.path);
    assert_eq!(Vec::from_iter(paths), ["spec.storage", "spec.numa"]);
}
