//! Finds the `${VARIABLE}`s that nobody filled in.
//!
//! Bootstrap commands, files and add-ons hold shell text that looks the same and is meant to stay.
//! So only the places that no shell ever reads are searched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lines::clipped;
use super::yaml::{Document, Source};

/// `${NAME}`, with or without a default.
static VARIABLE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)[^}\n]*\}").ok());

/// The lines on which each variable stands.
pub type Unfilled = BTreeMap<String, BTreeSet<usize>>;

pub fn names(text: &str) -> impl Iterator<Item = &str> {
    let found = VARIABLE.iter().flat_map(|regex| regex.captures_iter(text));
    found.filter_map(|captures| Some(captures.get(1)?.as_str()))
}

pub fn search(document: &Document, found: &mut Unfilled) {
    let text = |key| document.value[key].as_str().unwrap_or_default();
    let group = text("apiVersion").split('/').next().unwrap_or_default();
    visit(&mut String::new(), &document.value, &mut |path, value| {
        if value.contains("${") && is_searched(group, text("kind"), path, value) {
            add(value, document.lines.of(path), found);
        }
    });
}

/// For a document that a variable keeps from being parsed. It has not been rendered, so clusterctl
/// has yet to fill in all its variables, even in shell text, unless they are escaped with `$$`.
pub fn search_unparsed(source: &Source, found: &mut Unfilled) {
    for (line, text) in (source.first_line..).zip(source.text.lines()) {
        add(&text.replace("$$", ""), line, found);
    }
}

fn add(text: &str, line: usize, found: &mut Unfilled) {
    for name in names(text) {
        found.entry(name.into()).or_default().insert(line);
    }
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

/// Calls `on_text` for each string. `path` is one shared buffer, as a copy for each item of a long
/// list under long keys would take quadratic time.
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
