//! Our API against CAPMOX's schemas, and against manifests that its users published.

use std::fs;

use capve_api::{
    ProxmoxCluster, ProxmoxClusterTemplate, ProxmoxMachine, ProxmoxMachineTemplate,
    v1alpha1::{STORED_API_VERSION, convert},
    validate::{self, Admit, Fault},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{schema, shared_data, unknown_fields};

#[test]
fn every_field_of_capmox_is_served_and_is_no_stricter() {
    let Some(data) = shared_data("every_field_of_capmox_is_served_and_is_no_stricter") else {
        return;
    };
    let capmox: Value =
        serde_json::from_slice(&fs::read(data.join("capmox-schemas.json")).unwrap()).unwrap();
    let mut comparison = Comparison::default();
    for (kind, theirs) in capmox.as_object().unwrap() {
        let crd = capve_api::crds()
            .into_iter()
            .find(|crd| crd.spec.names.kind == *kind)
            .unwrap();
        let names = json!(crd.spec.names);
        for (key, name) in theirs["names"].as_object().unwrap() {
            assert_eq!(names[key], *name, "{kind} {key}");
        }
        for (version, theirs) in theirs["versions"].as_object().unwrap() {
            let ours = schema(kind, version);
            for part in ["spec", "status"]
                .into_iter()
                .filter(|part| theirs["properties"].get(part).is_some())
            {
                let path = format!("{version} {kind}.{part}");
                comparison.field(
                    &path,
                    &ours["properties"][part],
                    &theirs["properties"][part],
                );
            }
        }
    }
    assert!(
        comparison.fields > 700,
        "only {} fields were compared",
        comparison.fields
    );
    assert!(
        comparison.differences.is_empty(),
        "{}",
        comparison.differences.join("\n")
    );
}

#[derive(Default)]
struct Comparison {
    fields: usize,
    differences: Vec<String>,
}

impl Comparison {
    fn field(&mut self, path: &str, ours: &Value, theirs: &Value) {
        self.fields += 1;
        let mut expect = |key: &str, holds: bool| {
            if !holds {
                self.differences.push(format!(
                    "{path}: {key} is {}, CAPMOX has {}",
                    ours[key], theirs[key]
                ));
            }
        };
        let items = |schema: &Value, key: &str| schema[key].as_array().cloned().unwrap_or_default();
        let within = |inner, outer, key| {
            items(inner, key)
                .iter()
                .all(|item| items(outer, key).contains(item))
        };

        expect("type", ours["type"] == theirs["type"]);
        expect("required", within(ours, theirs, "required"));
        expect(
            "enum",
            ours["enum"].is_null() || (theirs["enum"].is_array() && within(theirs, ours, "enum")),
        );
        expect(
            "default",
            theirs["default"].is_null() || ours["default"] == theirs["default"],
        );
        // v1alpha1 shares the bounds of v1alpha2, since that is how its objects are stored.
        if path.starts_with("v1alpha2") {
            for key in [
                "default",
                "x-kubernetes-list-type",
                "x-kubernetes-list-map-keys",
                "x-kubernetes-map-type",
            ] {
                expect(key, ours[key] == theirs[key]);
            }
            expect(
                "pattern",
                ours["pattern"].is_null() || ours["pattern"] == theirs["pattern"],
            );
            expect(
                "multipleOf",
                ours["multipleOf"].as_f64() == theirs["multipleOf"].as_f64(),
            );
            // CAPMOX bounds these by a rule, and more narrowly than our integer types do.
            let has_rule =
                theirs["type"] == "integer" && !theirs["x-kubernetes-validations"].is_null();
            let bound = |schema: &Value, key: &str, none| schema[key].as_f64().unwrap_or(none);
            let (least, most) = if theirs["format"] == "int32" {
                (i32::MIN.into(), i32::MAX.into())
            } else {
                (f64::MIN, f64::MAX)
            };
            for key in ["minimum", "minLength", "minItems", "minProperties"] {
                expect(
                    key,
                    has_rule || bound(ours, key, least) <= bound(theirs, key, least),
                );
            }
            for key in ["maximum", "maxLength", "maxItems"] {
                expect(
                    key,
                    has_rule || bound(ours, key, most) >= bound(theirs, key, most),
                );
            }
        }

        for (name, field) in theirs["properties"].as_object().into_iter().flatten() {
            self.field(&format!("{path}.{name}"), &ours["properties"][name], field);
        }
        for key in ["items", "additionalProperties"] {
            if let Some(inner) = theirs.get(key) {
                self.field(&format!("{path}[]"), &ours[key], inner);
            }
        }
    }
}

#[test]
fn published_manifests_convert_and_pass_validation() {
    let Some(data) = shared_data("published_manifests_convert_and_pass_validation") else {
        return;
    };
    let mut objects = 0;
    for entry in fs::read_dir(data.join("manifests")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "yaml") {
            continue;
        }
        for object in
            serde_saphyr::from_multiple::<Value>(&fs::read_to_string(&path).unwrap()).unwrap()
        {
            objects += 1;
            let (kind, api_version) = (
                object["kind"].as_str().unwrap(),
                object["apiVersion"].as_str().unwrap(),
            );
            let mut unknown = unknown_fields(
                &object,
                &schema(kind, api_version.rsplit('/').next().unwrap()),
                "",
            );
            if path.to_string_lossy().contains("misplaced-fields") {
                unknown.retain(|field| {
                    !field.ends_with("bootVolume.format") && !field.ends_with("bootVolume.full")
                });
            }
            assert!(unknown.is_empty(), "{path:?}: {unknown:?}");

            let stored = convert(object.clone(), STORED_API_VERSION).unwrap();
            assert_eq!(
                convert(stored.clone(), api_version).unwrap(),
                object,
                "{path:?}"
            );
            assert_eq!(faults(kind, stored), [], "{path:?}");
        }
    }
    assert!(objects >= 20, "only {objects} objects were found");
}

/// The faults of an object, and for a template also those of what is made from it.
fn faults(kind: &str, object: Value) -> Vec<Fault> {
    fn typed<K: DeserializeOwned>(object: Value) -> K {
        serde_json::from_value(object).unwrap()
    }
    match kind {
        "ProxmoxCluster" => typed::<ProxmoxCluster>(object).faults(),
        "ProxmoxMachine" => typed::<ProxmoxMachine>(object).faults(),
        "ProxmoxClusterTemplate" => {
            let template: ProxmoxClusterTemplate = typed(object);
            [
                template.faults(),
                validate::cluster(&template.spec.template.spec),
            ]
            .concat()
        }
        _ => {
            let template: ProxmoxMachineTemplate = typed(object);
            [
                template.faults(),
                validate::machine(&template.spec.template.spec),
            ]
            .concat()
        }
    }
}
