//! Kubernetes' additions to JSON Schema, as `schemars` transforms, the patterns that several types
//! share, and the last touches to a generated schema.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use schemars::Schema;
use serde_json::{Value, json};

pub const ZONE: &str = "^[a-z0-9A-Z](?:[a-z0-9A-Z-_.]{0,61}[a-z0-9A-Z])?$";
pub const NIC: &str = "^net[0-9]+$";
pub const KUBERNETES_VERSION: &str = r"^v?[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]{1,64})?$";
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

/// Turns what Rust types imply into what Kubernetes expects.
pub fn tidy(schema: &mut JSONSchemaProps) {
    // The API server then drops a `null` and applies the default, instead of storing it.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    match schema.format.as_deref() {
        Some("uint8" | "uint16" | "uint32") => schema.format = Some("int32".into()),
        Some("uint64") => schema.format = Some("int64".into()),
        _ => {}
    }
    // The API server does not hold a number to its format, and would store one that we cannot read.
    if schema.format.as_deref() == Some("int32") {
        schema.minimum.get_or_insert(i32::MIN.into());
        schema.maximum.get_or_insert(i32::MAX.into());
    }
    if let Some(description) = &mut schema.description {
        *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    }
}

/// The flavors write `null` into these fields for a variable that is not set. Server-side apply, unlike
/// other writes, refuses that unless the schema allows it.
pub fn allow_unset_variables(schema: &mut JSONSchemaProps) {
    const FIELDS: [&str; 6] = [
        "cpuType",
        "matchKubernetesVersion",
        "pool",
        "sourceNode",
        "storage",
        "vlan",
    ];
    for (name, field) in schema.properties.iter_mut().flatten() {
        if FIELDS.contains(&name.as_str()) && !schema.required.iter().flatten().any(|it| it == name)
        {
            field.nullable = Some(true);
        }
    }
}

/// Visits `schema` and every schema below it.
pub fn walk(schema: &mut JSONSchemaProps, visit: &mut impl FnMut(&mut JSONSchemaProps)) {
    visit(schema);
    for (_, property) in schema.properties.iter_mut().flatten() {
        walk(property, visit);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        walk(item, visit);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        walk(value, visit);
    }
}
