//! Checks an object against its CRD's OpenAPI schema, as the API server would.
//!
//! Whatever is wrong is reported and taken out, so that the rest can still be read and checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Map, Value};

use super::lines::{Lines, clipped};
use super::variables;
use crate::commands::doctor::report::listed;

/// The most letters by which a misspelt name can differ from the one that was meant.
const MAX_TYPOS: usize = 2;

#[derive(Default)]
pub struct Pruner<'a> {
    /// Each with its line.
    pub mistakes: Vec<(usize, String)>,
    /// The fields that were written wrongly, and that the object now lacks.
    pub dropped: BTreeSet<String>,
    /// The paths and schemas of the objects around the present value, outermost first.
    parents: Vec<(String, &'a Schema)>,
}

impl<'a> Pruner<'a> {
    /// Returns whether `value` can be kept.
    pub fn prune(
        &mut self,
        path: &str,
        value: &mut Value,
        lines: &mut Lines,
        schema: &'a Schema,
    ) -> bool {
        // An unfilled variable is reported on its own, and its value cannot be judged.
        let is_unfilled = |text: &str| variables::names(text).next().is_some();
        if value.as_str().is_some_and(is_unfilled) && !path.ends_with(".description") {
            return false;
        }
        if let Some(fault) = fault(value, schema) {
            self.mistakes.push((lines.line, format!("{path}: {fault}")));
            return false;
        }
        match value {
            Value::Object(fields) => self.fields(path, fields, lines, schema),
            Value::Array(items) => self.items(path, items, lines, schema),
            _ => true,
        }
    }

    fn fields(
        &mut self,
        path: &str,
        fields: &mut Map<String, Value>,
        lines: &mut Lines,
        schema: &'a Schema,
    ) -> bool {
        fields.retain(|_, value| !value.is_null());
        for (name, property) in schema.properties.iter().flatten() {
            if let Some(default) = &property.default {
                fields.entry(name).or_insert_with(|| default.0.clone());
            }
        }
        let required = || schema.required.iter().flatten();
        for name in required().filter(|name| !fields.contains_key(*name)) {
            let message = format!("{path}.{name}: is missing: add it");
            self.mistakes.push((lines.field(name).line, message));
        }
        self.parents.push((path.into(), schema));
        fields.retain(|name, value| {
            let (field, lines) = (format!("{path}.{}", clipped(name)), lines.field(name));
            match property(schema, name) {
                Some(property) if self.prune(&field, value, lines, property) => return true,
                Some(_) => drop(self.dropped.insert(field)),
                None if schema.x_kubernetes_preserve_unknown_fields == Some(true) => return true,
                None => {
                    let advice = self.advise_on_unknown(path, clipped(name), value, schema);
                    let message = format!("{field}: is not a field here: {advice}");
                    self.mistakes.push((lines.line, message));
                }
            }
            false
        });
        self.parents.pop();
        required().all(|name| fields.contains_key(name))
    }

    fn items(
        &mut self,
        path: &str,
        items: &mut Vec<Value>,
        lines: &mut Lines,
        schema: &'a Schema,
    ) -> bool {
        let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items else {
            return true;
        };
        let (written, mut kept_lines) = (std::mem::take(items), Vec::new());
        let was_empty = written.is_empty();
        for (index, mut value) in written.into_iter().enumerate() {
            let (field, lines) = (format!("{path}[{index}]"), lines.item(index));
            if self.prune(&field, &mut value, lines, item) {
                items.push(value);
                kept_lines.push(std::mem::take(lines));
            } else {
                // The next item moves up to this index, and must not inherit its dropped fields.
                let within = format!("{field}.")..format!("{field}/");
                self.dropped.extract_if(within, |_| true).for_each(drop);
                self.dropped.insert(format!("{path}[]"));
            }
        }
        lines.items = kept_lines;
        was_empty || !items.is_empty()
    }

    /// Looks for a field that is spelt nearly so, and then for a neighbour that has this field. In a
    /// selector, text is a label that lacks its `matchLabels`.
    fn advise_on_unknown(
        &mut self,
        path: &str,
        name: &str,
        value: &Value,
        schema: &Schema,
    ) -> String {
        let known = || schema.properties.iter().flatten();
        let typos = |known: &str| strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase());
        let meant = known()
            .filter(|(known, _)| known.len().abs_diff(name.len()) <= MAX_TYPOS)
            .map(|(known, _)| (typos(known), known))
            .filter(|(typos, _)| *typos <= MAX_TYPOS.min(name.len() / 3))
            .min();
        if let Some((_, meant)) = meant {
            self.dropped.insert(format!("{path}.{meant}"));
            return format!("write {meant}");
        }
        if value.is_string() && known().any(|(known, _)| known == "matchLabels") {
            return format!("move it to {path}.matchLabels");
        }
        let children = known().map(|(key, schema)| (format!("{path}.{key}"), schema));
        let mut around = self.parents.iter().rev().cloned().chain(children);
        let has_it = |schema: &Schema| schema.properties.iter().any(|all| all.contains_key(name));
        let Some((home, _)) = around.find(|(_, schema)| has_it(schema)) else {
            return "remove it".into();
        };
        self.dropped.insert(format!("{home}.{name}"));
        format!("move it to {home}")
    }
}

fn property<'s>(schema: &'s Schema, name: &str) -> Option<&'s Schema> {
    match &schema.additional_properties {
        Some(JSONSchemaPropsOrBool::Schema(any)) => Some(any),
        _ => schema.properties.as_ref()?.get(name),
    }
}

/// What is wrong with the value itself, leaving its contents aside.
fn fault(value: &Value, schema: &Schema) -> Option<String> {
    let shown = match value {
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a set of fields".into(),
        scalar => format!("{:.80}", scalar.to_string()),
    };
    let wanted = match (schema.type_.as_deref()?, value) {
        ("object", Value::Object(_)) | ("array", Value::Array(_)) => None,
        ("string", Value::String(_)) | ("boolean", Value::Bool(_)) => None,
        ("number", Value::Number(_)) => None,
        ("integer", Value::Number(number)) if number.is_i64() => None,
        ("object", _) => Some("fields, indented below it"),
        ("array", _) => Some("a list, such as [one, two]"),
        ("string", _) => Some("text, in quotes"),
        ("boolean", _) => Some("true or false, without quotes"),
        _ => Some("a whole number, without quotes or a unit"),
    };
    let advice = wanted.map(String::from).or_else(|| limit(value, schema))?;
    Some(format!("{shown} is not possible: write {advice}"))
}

fn limit(value: &Value, schema: &Schema) -> Option<String> {
    let choices = schema.enum_.as_ref();
    if let Some(choices) = choices.filter(|all| all.iter().all(|choice| choice.0 != *value)) {
        let choices = choices.iter().map(|choice| &choice.0);
        return Some(format!("one of {}", listed(choices)));
    }
    let count = |length: usize, least: Option<i64>, most: Option<i64>, unit: &str| {
        let length = i64::try_from(length).unwrap_or(i64::MAX);
        let few = least.filter(|least| length < *least);
        let many = most.filter(|most| length > *most);
        few.map(|least| format!("{least} or more {unit}"))
            .or(many.map(|most| format!("at most {most} {unit}")))
    };
    match value {
        Value::Number(number) => {
            let number = number.as_f64()?;
            let low = schema.minimum.filter(|least| number < *least);
            let high = schema.maximum.filter(|most| number > *most);
            let uneven = schema.multiple_of.filter(|step| number % step != 0.0);
            low.map(|least| format!("{least} or more"))
                .or(high.map(|most| format!("{most} or less")))
                .or(uneven.map(|step| format!("a multiple of {step}")))
        }
        Value::String(text) => {
            let (least, most) = (schema.min_length, schema.max_length);
            count(text.chars().count(), least, most, "characters").or_else(|| {
                let pattern = compiled(schema.pattern.as_ref()?)?;
                (!pattern.is_match(text)).then(|| format!("text that matches {pattern}"))
            })
        }
        Value::Array(items) => count(items.len(), schema.min_items, schema.max_items, "entries"),
        _ => None,
    }
}

/// The CRDs have few patterns, and compiling one takes far longer than matching it.
fn compiled(pattern: &str) -> Option<Arc<Regex>> {
    static KNOWN: Mutex<BTreeMap<String, Option<Arc<Regex>>>> = Mutex::new(BTreeMap::new());
    let compile = || Regex::new(pattern).ok().map(Arc::new);
    let mut known = KNOWN.lock();
    known.entry(pattern.into()).or_insert_with(compile).clone()
}
