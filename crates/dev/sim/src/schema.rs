//! Holds logged requests and replies against Proxmox's published API schema.
//!
//! The schema maps each route template and method to `parameters` and `returns`, as in
//! the API viewer's `apidata.js`. Nothing here uses the simulator's own validation.
//! Formats that the schema only names, such as `pve-qm-boot`, are not checked.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;

use crate::error::error;
use crate::{Request, Result};

pub struct Schema {
    routes: Value,
    patterns: Mutex<HashMap<String, Option<Regex>>>,
}

impl Schema {
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
        let routes =
            read().map_err(|why| error!("cannot read schema {}: {why}", path.display()))?;
        Ok(Self {
            routes,
            patterns: Mutex::default(),
        })
    }

    /// Every distinct violation in these requests, and in their replies if recorded.
    pub fn check(&self, requests: &[Request]) -> Vec<String> {
        let all = requests.iter().flat_map(|request| {
            let found = self
                .check_request(request)
                .into_iter()
                .chain(self.check_reply(request));
            found.map(|violation| format!("{} {}: {violation}", request.method, request.route))
        });
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn has_call(&self, method: &str, route: &str) -> bool {
        !self.routes[route][method].is_null()
    }

    pub fn check_request(&self, request: &Request) -> Vec<String> {
        if !self.has_call(&request.method, &request.route) {
            return vec!["no such call".into()];
        }
        let declared = &self.routes[&request.route][&request.method]["parameters"]["properties"];
        let mut violations = Vec::new();
        // The body of a request that was not authenticated is never decoded.
        if request.user.is_some() {
            let missing = required(declared).filter(|name| request.param(name).is_none());
            violations.extend(missing.map(|name| format!("parameter {name} is missing")));
        }
        for (name, value) in &request.params {
            let problem = match member(declared, name) {
                Some(kind) if kind["type"] == "array" => self.text_problem(&kind["items"], value),
                Some(kind) => self.text_problem(kind, value),
                None => Some("is unknown".into()),
            };
            violations.extend(problem.map(|problem| format!("parameter {name} {problem}")));
        }
        violations
    }

    pub fn check_reply(&self, request: &Request) -> Vec<String> {
        let mut violations = Vec::new();
        // These parameters turn the reply of a task that ends in time into null.
        let waits = ["background_delay", "delay"]
            .iter()
            .any(|name| request.param(name).is_some());
        if let Some(reply) = request
            .reply
            .as_ref()
            .filter(|reply| !(waits && reply.is_null()))
        {
            let kind = &self.routes[&request.route][&request.method]["returns"];
            self.check_value(kind, reply, "reply", &mut violations);
        }
        violations
    }

    /// Proxmox is Perl, so a scalar counts by its text: `"100"` is an integer.
    fn check_value(&self, kind: &Value, value: &Value, at: &str, violations: &mut Vec<String>) {
        let problem = match (kind["type"].as_str(), value) {
            (None, _) | (Some("null"), Value::Null) => None,
            (Some("array"), Value::Array(items)) => {
                for item in items {
                    self.check_value(&kind["items"], item, &format!("{at}[]"), violations);
                }
                None
            }
            (Some("object"), Value::Object(members)) => {
                for (name, value) in members {
                    if let Some(kind) = member(&kind["properties"], name) {
                        self.check_value(kind, value, &format!("{at}.{name}"), violations);
                    }
                }
                let missing = required(&kind["properties"]).filter(|n| !members.contains_key(*n));
                violations.extend(missing.map(|name| format!("{at}.{name} is missing")));
                None
            }
            (Some(name @ ("array" | "object" | "null")), _) => {
                Some(format!("is not of type {name}"))
            }
            (_, Value::String(text)) => self.text_problem(kind, text),
            (_, Value::Number(number)) => self.text_problem(kind, &number.to_string()),
            (Some(name), _) => Some(format!("is not of type {name}")),
        };
        violations.extend(problem.map(|problem| format!("{at} {problem}")));
    }

    fn text_problem(&self, kind: &Value, text: &str) -> Option<String> {
        let number = text.parse::<f64>().ok();
        let typed = match kind["type"].as_str() {
            Some("boolean") => matches!(text, "0" | "1"),
            Some("integer") => text.parse::<i128>().is_ok(),
            Some("number") => number.is_some(),
            _ => true,
        };
        let problem = if !typed {
            format!(
                "is not of type {}",
                kind["type"].as_str().unwrap_or_default()
            )
        } else if number
            .zip(limit(kind, "minimum"))
            .is_some_and(|(n, min)| n < min)
            || number
                .zip(limit(kind, "maximum"))
                .is_some_and(|(n, max)| n > max)
        {
            "is out of range".into()
        } else if limit(kind, "maxLength").is_some_and(|max| text.chars().count() as f64 > max) {
            "is too long".into()
        } else if kind["enum"]
            .as_array()
            .is_some_and(|words| !words.iter().any(|w| w == text))
        {
            "is not one of its values".into()
        } else if kind["pattern"]
            .as_str()
            .is_some_and(|pattern| !self.matches(pattern, text))
        {
            "does not match its pattern".into()
        } else {
            return self.property_problem(&kind["format"], text);
        };
        Some(format!("{problem}: '{text}'"))
    }

    fn property_problem(&self, format: &Value, text: &str) -> Option<String> {
        let keys = format.as_object()?;
        let default = keys
            .iter()
            .find(|(_, kind)| kind["default_key"] == 1)
            .map_or("", |(key, _)| key);
        text.split(',')
            .filter(|part| !part.trim().is_empty())
            .find_map(|part| {
                let (key, value) = part.split_once('=').unwrap_or((default, part));
                let Some(kind) = keys.get(key) else {
                    return Some(format!("has no property '{key}'"));
                };
                let kind = kind["alias"]
                    .as_str()
                    .and_then(|alias| keys.get(alias))
                    .unwrap_or(kind);
                let is_word = ["on", "off", "yes", "no", "true", "false"].contains(&value);
                if kind["type"] == "boolean" && is_word {
                    return None;
                }
                self.text_problem(kind, value)
                    .map(|problem| format!("property {key} {problem}"))
            })
    }

    /// A Perl pattern that the `regex` crate cannot compile accepts everything.
    fn matches(&self, pattern: &str, text: &str) -> bool {
        let translated = pattern
            .replace("(?^:", "(?:")
            .replace("(?^i:", "(?i:")
            .replace("{,", "{0,");
        let mut patterns = self.patterns.lock();
        let compile = |pattern: &String| Regex::new(&format!("^(?:{pattern})$")).ok();
        patterns
            .entry(translated)
            .or_insert_with_key(compile)
            .as_ref()
            .is_none_or(|r| r.is_match(text))
    }
}

/// The schema writes some limits as strings.
fn limit(kind: &Value, name: &str) -> Option<f64> {
    kind[name]
        .as_f64()
        .or_else(|| kind[name].as_str()?.parse().ok())
}

/// The declaration of a member; that of `scsi0` is under `scsi[n]`.
fn member<'a>(declared: &'a Value, name: &str) -> Option<&'a Value> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    declared
        .get(name)
        .or_else(|| declared.get(format!("{stem}[n]")).filter(|_| stem != name))
}

fn required(declared: &Value) -> impl Iterator<Item = &str> {
    let members = declared.as_object().into_iter().flatten();
    let is_required = |kind: &Value| limit(kind, "optional").is_none_or(|flag| flag == 0.0);
    members
        .filter(move |(_, kind)| is_required(kind))
        .map(|(name, _)| name.as_str())
}
