//! Finds the `${VARIABLE}`s that nobody filled in.
//!
//! Bootstrap commands, files and add-ons hold shell text that looks the same and is meant to stay.
//! So only the places that no shell ever reads are searched.

use std::collections::BTreeMap;

use serde_json::Value;

use super::lines::clipped;
use super::yaml::{self, Document};

/// Adds each unfilled variable of the document to `found`, with its lines.
pub fn unfilled(document: &Document, found: &mut BTreeMap<String, Vec<usize>>) {
    let text = |key| document.value[key].as_str().unwrap_or_default();
    let group = text("apiVersion").split('/').next().unwrap_or_default();
    visit(&mut String::new(), &document.value, &mut |path, value| {
        if value.contains("${") && is_searched(group, text("kind"), path, value) {
            let line = document.lines.of(path);
            for name in yaml::variables(value) {
                found.entry(name.into()).or_default().push(line);
            }
        }
    });
}

fn is_searched(group: &str, kind: &str, path: &str, value: &str) -> bool {
    let within = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
    if within(&["metadata.name", "metadata.labels"]) || path.contains("sshAuthorizedKeys") {
        return true;
    }
    match group {
        _ if kind.starts_with("Proxmox") => within(&["spec"]) && !path.ends_with(".description"),
        // A topology's variable may be a script.
        capve_api::capi::GROUP => {
            kind != "ClusterClass" && within(&["spec"]) && !value.contains(char::is_whitespace)
        }
        "controlplane.cluster.x-k8s.io" => within(&[
            "spec.replicas",
            "spec.version",
            "spec.machineTemplate",
            "spec.infrastructure",
        ]),
        _ => false,
    }
}

/// `path` grows and shrinks in place, so that no item costs as much as the keys above it.
fn visit(path: &mut String, value: &Value, on_text: &mut impl FnMut(&str, &str)) {
    let above = path.len();
    match value {
        Value::String(text) => on_text(path, text),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                path.push_str(&format!("[{index}]"));
                visit(path, item, on_text);
                path.truncate(above);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                path.extend((above > 0).then_some('.'));
                path.push_str(clipped(key));
                visit(path, field, on_text);
                path.truncate(above);
            }
        }
        _ => {}
    }
}
