//! The planner does what the table of fields says.

use std::collections::BTreeSet;

use capve_api::fields::MACHINE;
use capve_plan::boot;
use capve_plan::hardware::{autostart, data_disks, settings};
use capve_plan::privileges::Needs;
use serde_json::{Value, json};

use crate::recipe::everything;
use crate::support::*;

#[test]
fn each_field_writes_the_keys_that_its_row_names() {
    let keys = |spec: Value| -> Vec<String> {
        let (manifests, config) = (Manifests::new(spec), config(&[]));
        let desired = manifests.desired();
        let updates = [
            settings(&desired, &record(), &config),
            data_disks(&desired, &config),
            boot::order(&desired, &config),
            autostart(&desired, &record(), &config),
        ];
        let updates = updates.map(Result::unwrap);
        let keys = updates.iter().flat_map(|update| update.keys());
        keys.filter(|key| *key != "smbios1")
            .map(|key| key.replace(char::is_numeric, "N"))
            .collect()
    };
    let mut spec = everything();
    spec["bootOrder"] = json!(["net0", "scsi0"]);
    for (name, value) in spec.as_object().unwrap() {
        let row = MACHINE.iter().find(|field| field.name == name).unwrap();
        let written = keys(json!({name: value}));
        let is_named = |key: &String| row.key.split(", ").any(|named| named == key);
        assert!(
            !written.is_empty() && written.iter().all(is_named),
            "{name}: {written:?}"
        );
    }
}

#[test]
fn every_privilege_in_the_table_is_asked_for() {
    let mut spec = everything();
    spec["highAvailability"] = json!({});
    let mut needs = Needs::new(9);
    needs.machine(&Manifests::new(spec).desired(), &[]);
    let granted = BTreeSet::from_iter(needs.grants().into_values().flatten());
    for (name, _) in MACHINE.iter().flat_map(|field| field.privileges) {
        assert!(granted.contains(name), "{name}");
    }
}
