//! Kubernetes' additions to JSON Schema, as `schemars` transforms, and the patterns that several
//! types share.

use schemars::Schema;
use serde_json::{Value, json};

pub const ZONE: &str = "^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$";
pub const NIC: &str = "^net[0-9]+$";
pub const TAG: &str = r"^(?i)[a-z0-9_][a-z0-9_\-\+\.]*$";

/// A list without duplicates, which server-side apply merges by value.
pub fn set(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), "set".into());
}

/// A list that server-side apply replaces as a whole.
pub fn atomic_list(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), "atomic".into());
}

/// An object that server-side apply replaces as a whole.
pub fn atomic_map(schema: &mut Schema) {
    schema.insert("x-kubernetes-map-type".into(), "atomic".into());
}

/// A list whose items are told apart by the field `key`.
pub fn keyed_by(key: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("x-kubernetes-list-type".into(), "map".into());
        schema.insert("x-kubernetes-list-map-keys".into(), json!([key]));
    }
}

/// Adds a CEL rule. `message` names the field and the fix.
pub fn rule(rule: &'static str, message: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        let rules = schema
            .ensure_object()
            .entry("x-kubernetes-validations")
            .or_insert_with(|| json!([]));
        if let Value::Array(rules) = rules {
            rules.push(json!({ "rule": rule, "message": message }));
        }
    }
}
