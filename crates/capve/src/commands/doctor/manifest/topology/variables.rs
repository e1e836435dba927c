//! A topology's variables: checked against their class, defaulted, and each with its line.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use serde_json::{Map, Value, json};

use super::super::lines::Lines;
use super::super::origin::{Object, Origin};
use super::super::schema::Pruner;
use super::super::yaml::Document;
use super::items;
use crate::commands::doctor::report::Report;

#[derive(Clone)]
pub struct Variables {
    /// An object, as patches see it.
    pub values: Value,
    lines: Lines,
}

impl Variables {
    /// `None` if one is wrong, which is reported.
    pub fn of_cluster(class: &Value, cluster: &Object<Value>, report: &mut Report) -> Option<Self> {
        let (topology, origin) = (&cluster.spec["spec"]["topology"], &cluster.origin);
        let none = Self {
            values: json!({"builtin": {}}),
            lines: Lines::on(origin.lines.of("spec.topology")),
        };
        let list = (&topology["variables"], "spec.topology.variables");
        let all = none.with(&schema(class, true), list, origin, report)?;
        let builtin = json!({"name": origin.name, "namespace": origin.namespace, "topology": {"version": topology["version"]}});
        Some(all.with_builtin("cluster", builtin))
    }

    /// With the overrides of the control plane or pool `part`, which stands at `path`.
    pub fn overridden(
        &self,
        class: &Value,
        part: &Value,
        origin: &Origin,
        path: &str,
        report: &mut Report,
    ) -> Option<Self> {
        let list = (
            &part["variables"]["overrides"],
            &*format!("{path}.variables.overrides"),
        );
        self.clone()
            .with(&schema(class, false), list, origin, report)
    }

    pub fn with_builtin(mut self, name: &str, value: Value) -> Self {
        json_patch::merge(&mut self.values, &json!({"builtin": {name: value}}));
        self
    }

    fn with(
        mut self,
        schema: &JSONSchemaProps,
        (list, path): (&Value, &str),
        origin: &Origin,
        report: &mut Report,
    ) -> Option<Self> {
        let mut written = json!({});
        for (index, variable) in items(list).enumerate() {
            let name = variable["name"].as_str().unwrap_or_default();
            written[name] = variable["value"].clone();
            *self.lines.field(name) = origin.lines.at(&format!("{path}[{index}].value"));
        }
        let mut pruner = Pruner::default();
        let is_kept = pruner.prune(path, &mut written, &mut self.lines, schema);
        let is_sound = is_kept && pruner.mistakes.is_empty() && pruner.dropped.is_empty();
        for (line, message) in pruner.mistakes {
            report.add(origin.mistake_on(line, message));
        }
        (self.values.as_object_mut()?).append(written.as_object_mut()?);
        is_sound.then_some(self)
    }

    /// Gives each field below `path` in `object` the lines of the variable that it seems to come from.
    pub fn document(&self, object: Value, path: &str) -> Document {
        let mut lines = Lines::on(self.lines.line);
        let spec = path
            .split('.')
            .fold(&mut lines, |lines, key| lines.field(key));
        let fields = path.split('.').fold(&object, |value, key| &value[key]);
        for (field, value) in fields.as_object().into_iter().flatten() {
            *spec.field(field) = self.lines.at(&self.source_of(field, value));
        }
        Document {
            value: object,
            lines,
        }
    }

    /// A path among the variables. Patches are free text, so only names can tell.
    fn source_of(&self, field: &str, value: &Value) -> String {
        let (all, text) = (
            || self.values.as_object().into_iter().flatten(),
            value.to_string(),
        );
        let same = all()
            .find(|(name, _)| *name == field)
            .map(|(name, _)| name.clone());
        let inner =
            || all().find_map(|(name, own)| own.get(field).map(|_| format!("{name}.{field}")));
        let is_akin =
            |name: &&String| field.starts_with(*name) || text.contains(&format!("\"{name}\":"));
        let akin = || all().map(|(name, _)| name).find(is_akin).cloned();
        same.or_else(inner).or_else(akin).unwrap_or_default()
    }
}

/// The class's variables as the fields of one object. Overrides are never required or defaulted.
fn schema(class: &Value, is_whole: bool) -> JSONSchemaProps {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for variable in items(&class["variables"]) {
        let (name, mut own) = (
            variable["name"].as_str().unwrap_or_default(),
            variable["schema"]["openAPIV3Schema"].clone(),
        );
        if let Some(own) = own.as_object_mut().filter(|_| !is_whole) {
            own.remove("default");
        }
        required.extend((is_whole && variable["required"] == true).then_some(name));
        properties.insert(name.into(), own);
    }
    // An extension may define further ones.
    let is_open = items(&class["patches"]).any(|patch| patch.get("external").is_some());
    let whole = json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "x-kubernetes-preserve-unknown-fields": is_open,
    });
    let anything = JSONSchemaProps {
        x_kubernetes_preserve_unknown_fields: Some(true),
        ..Default::default()
    };
    serde_json::from_value(whole).unwrap_or(anything)
}
