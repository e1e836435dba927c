//! Holds an object against its CRD's schema, as the API server would, but for the CEL rules.
//!
//! Whatever is wrong is reported and taken out, so that the rest can still be read and checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Map, Value};

use super::lines::{Lines, clipped};
use super::yaml::{Mistake, child, variables};
use crate::doctor::report::listed;

/// The most letters by which a name can differ from the one that was meant.
const SLIPS: usize = 2;

pub struct Pruner<'a> {
    lines: &'a mut Lines,
    pub mistakes: Vec<Mistake>,
    /// The fields that the object should have, and now lacks.
    pub lost: Vec<String>,
    /// The schemas around the present one, outermost first.
    above: Vec<(String, &'a Schema)>,
}

impl<'a> Pruner<'a> {
    pub fn new(lines: &'a mut Lines) -> Self {
        Self {
            lines,
            mistakes: Vec::new(),
            lost: Vec::new(),
            above: Vec::new(),
        }
    }

    /// Returns whether `value` can be kept.
    pub fn prune(&mut self, path: &str, value: &mut Value, schema: &'a Schema) -> bool {
        // That has been reported, and no more can be said about the value.
        let is_unfilled = |text: &str| variables(text).next().is_some();
        let kept = if value.as_str().is_some_and(is_unfilled) && !path.ends_with(".description") {
            false
        } else if let Some(fault) = fault(value, schema) {
            self.report(path, &fault);
            false
        } else {
            self.above.push((path.into(), schema));
            let kept = match value {
                Value::Object(fields) => self.fields(path, fields, schema),
                Value::Array(items) => self.items(path, items, schema),
                _ => true,
            };
            self.above.pop();
            kept
        };
        if !kept {
            self.lost.push(path.into());
        }
        kept
    }

    fn fields(&mut self, path: &str, fields: &mut Map<String, Value>, schema: &'a Schema) -> bool {
        fields.retain(|_, value| !value.is_null());
        for (name, property) in schema.properties.iter().flatten() {
            if let Some(default) = &property.default {
                fields.entry(name).or_insert_with(|| default.0.clone());
            }
        }
        let required = || schema.required.iter().flatten();
        for name in required().filter(|name| !fields.contains_key(*name)) {
            self.report(&child(path, name), "is missing: add it");
        }
        fields.retain(|name, value| match property(schema, name) {
            Some(property) => self.prune(&child(path, name), value, property),
            None if schema.x_kubernetes_preserve_unknown_fields == Some(true) => true,
            None => {
                self.unknown(path, clipped(name), schema);
                false
            }
        });
        required().all(|name| fields.contains_key(name))
    }

    fn items(&mut self, path: &str, items: &mut Vec<Value>, schema: &'a Schema) -> bool {
        let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items else {
            return true;
        };
        let mut bad = Vec::new();
        for (index, value) in items.iter_mut().enumerate() {
            let known = self.lost.len();
            if !self.prune(&format!("{path}[{index}]"), value, item) {
                // The next item takes its number.
                self.lost.truncate(known);
                self.lost.push(format!("{path}[]"));
                bad.push(index);
            }
        }
        if !bad.is_empty() {
            let mut kept = (0..).map(|index| bad.binary_search(&index).is_err());
            items.retain(|_| kept.next() == Some(true));
            self.lines.remove_items(path, &bad);
        }
        bad.is_empty() || !items.is_empty()
    }

    fn unknown(&mut self, path: &str, name: &str, schema: &Schema) {
        let known = || schema.properties.iter().flatten();
        let slips = |known: &str| strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase());
        let meant = known()
            .filter(|(known, _)| known.len().abs_diff(name.len()) <= SLIPS)
            .map(|(known, _)| (slips(known), known))
            .filter(|(slips, _)| *slips <= SLIPS.min(name.len() / 3))
            .min();
        let outer = self
            .above
            .iter()
            .rev()
            .map(|(at, schema)| (at.clone(), *schema));
        let inner = known().map(|(key, schema)| (child(path, key), schema));
        let mut around = outer.chain(inner);
        let home = around.find(|(_, schema)| {
            let mut names = schema.properties.iter().flatten();
            names.any(|(known, _)| known == name)
        });
        let advice = match (meant, home) {
            (Some((_, meant)), _) => {
                self.lost.push(child(path, meant));
                format!("write {meant}")
            }
            (None, Some((home, _))) => {
                self.lost.push(child(&home, name));
                format!("move it to {home}")
            }
            (None, None) => "remove it".into(),
        };
        self.report(
            &child(path, name),
            &format!("is not a field here: {advice}"),
        );
    }

    fn report(&mut self, path: &str, fault: &str) {
        let line = self.lines.of(path);
        self.mistakes.push((line, format!("{path}: {fault}")));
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
