//! Tests of the API crate from outside: its schemas, conversion and address sets.

#![cfg(test)]

mod capmox;
mod conversion;
mod fields;
mod grammars;
mod ranges;
mod schemas;

use std::{io::Write, path::PathBuf};

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

/// The folder of reference data, or `None` after saying that the test is skipped.
fn shared_data(test: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("CAPVE_SHARED_DATA");
    if folder.is_none() {
        writeln!(
            std::io::stderr(),
            "SKIPPED {test}: CAPVE_SHARED_DATA is not set"
        )
        .unwrap();
    }
    folder.map(PathBuf::from)
}

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The schema of every version of every kind, as `(kind, version, schema)`.
fn schemas() -> Vec<(String, String, Value)> {
    let mut all = Vec::new();
    for crd in capve_api::crds() {
        for version in crd.spec.versions {
            let schema = serde_json::to_value(version.schema.unwrap().open_api_v3_schema).unwrap();
            all.push((crd.spec.names.kind.clone(), version.name, schema));
        }
    }
    all
}

fn schema(kind: &str, version: &str) -> Value {
    let found = schemas()
        .into_iter()
        .find(|entry| entry.0 == kind && entry.1 == version);
    found.unwrap_or_else(|| panic!("{kind} lacks {version}")).2
}

/// The paths in `value` that `schema` lacks, and that the API server would therefore drop.
fn unknown_fields(value: &Value, schema: &Value, path: &str) -> Vec<String> {
    match value {
        Value::Array(items) => items
            .iter()
            .flat_map(|item| unknown_fields(item, &schema["items"], path))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| !path.is_empty() || ["spec", "status"].contains(&name.as_str()))
            .flat_map(|(name, value)| {
                match schema["properties"]
                    .get(name)
                    .or(schema.get("additionalProperties"))
                {
                    Some(schema) => unknown_fields(value, schema, &format!("{path}.{name}")),
                    None => vec![format!("{path}.{name}")],
                }
            })
            .collect(),
        _ => Vec::new(),
    }
}
