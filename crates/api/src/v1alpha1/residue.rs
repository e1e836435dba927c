//! What reshaping loses, kept in an annotation until the object is converted back.
//!
//! Each entry names a field, the value that reshaping gives it, and the value that it had. It is put
//! back only while reshaping still gives that value, so an edit in the other version wins, and leaves
//! the remaining entries in force.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Object, object_at};
use crate::names::CONVERSION_ANNOTATION;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Residue {
    /// The version whose fields the entries name.
    api_version: Value,
    entries: Vec<Entry>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    /// Keys of objects, and within a list the `name` of an item.
    path: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reshaped: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    original: Option<Value>,
}

impl Residue {
    /// What it takes to turn `reshaped` into `original`.
    pub fn between(reshaped: &Value, original: &Value) -> Self {
        Self {
            api_version: original.get("apiVersion").cloned().unwrap_or_default(),
            entries: differences(&[], Some(reshaped), Some(original)),
        }
    }

    /// Removes the annotation. One that cannot be read is dropped: failing would make the object,
    /// and every list that holds it, unreadable.
    pub fn take(object: &mut Value) -> Option<Self> {
        let annotations = object_at(object, &["metadata", "annotations"])?;
        let text = annotations.remove(CONVERSION_ANNOTATION)?;
        if annotations.is_empty() {
            object_at(object, &["metadata"])?.remove("annotations");
        }
        serde_json::from_str(text.as_str()?).ok()
    }

    /// Writes the annotation, if anything would be lost.
    pub fn attach(self, object: &mut Value) {
        if self.entries.is_empty() {
            return;
        }
        let annotations = child(object, "metadata").and_then(|at| child(at, "annotations"));
        if let Some(Value::Object(annotations)) = annotations {
            annotations.insert(CONVERSION_ANNOTATION.into(), json!(self).to_string().into());
        }
    }

    pub fn restore(self, object: &mut Value) {
        if object.get("apiVersion") != Some(&self.api_version) {
            return;
        }
        for entry in self.entries {
            // Users can write the annotation, and the API server refuses a conversion that changes
            // anything else.
            let in_body = entry
                .path
                .first()
                .is_some_and(|top| top == "spec" || top == "status");
            let Some((key, parents)) = entry.path.split_last().filter(|_| in_body) else {
                continue;
            };
            let Some(parent) = descend(object, parents) else {
                continue;
            };
            if parent.get(key) == entry.reshaped.as_ref() {
                match entry.original {
                    Some(original) => parent.insert(key.clone(), original),
                    None => parent.remove(key),
                };
            }
        }
    }
}

/// The field `key` of an object, made empty if it is missing.
fn child<'a>(value: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    Some(value.as_object_mut()?.entry(key).or_insert(json!({})))
}

fn differences(path: &[String], reshaped: Option<&Value>, original: Option<&Value>) -> Vec<Entry> {
    if reshaped == original {
        return Vec::new();
    }
    let children: Vec<_> = match (reshaped, original) {
        (Some(Value::Object(reshaped)), Some(Value::Object(original))) => {
            let keys: BTreeSet<_> = reshaped.keys().chain(original.keys()).collect();
            keys.into_iter()
                .map(|key| (key.as_str(), reshaped.get(key), original.get(key)))
                .collect()
        }
        (Some(Value::Array(reshaped)), Some(Value::Array(original)))
            if has_same_names(reshaped, original) =>
        {
            let pairs = reshaped.iter().zip(original);
            pairs
                .filter_map(|(reshaped, original)| {
                    Some((name(original)?, Some(reshaped), Some(original)))
                })
                .collect()
        }
        _ => {
            return vec![Entry {
                path: path.to_vec(),
                reshaped: reshaped.cloned(),
                original: original.cloned(),
            }];
        }
    };
    let below = |(key, a, b): (&str, _, _)| differences(&[path, &[key.into()]].concat(), a, b);
    children.into_iter().flat_map(below).collect()
}

/// Whether both lists have the same distinct names in the same order.
fn has_same_names(left: &[Value], right: &[Value]) -> bool {
    let distinct: BTreeSet<_> = left.iter().filter_map(name).collect();
    distinct.len() == left.len() && left.iter().map(name).eq(right.iter().map(name))
}

fn name(item: &Value) -> Option<&str> {
    item.get("name")?.as_str()
}

fn descend<'a>(root: &'a mut Value, path: &[String]) -> Option<&'a mut Object> {
    let found = path.iter().try_fold(root, |value, key| match value {
        Value::Array(items) => items.iter_mut().find(|item| name(item) == Some(key)),
        value => value.get_mut(key),
    });
    found?.as_object_mut()
}
