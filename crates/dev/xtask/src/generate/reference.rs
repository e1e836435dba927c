//! Renders the API reference from the CRDs: a table for each object, a row for each field.

use std::fmt::Write;

use anyhow::Result;
use capve_api::fields::{self, Applies};
use capve_api::validate::limits;
use serde_json::Value;

const INTRODUCTION: &str = include_str!("introduction.md");

const MACHINE_FIELDS: &str = "
## When a machine's fields apply

The key is the clone's parameter, or the key in the VM's config. A field that applies at the clone or \
before the first boot does not reach a VM that has run. `onboot` stays off until the VM first runs. \
An edit to a live field [reaches the running VM](day-two.md#change-running-machines). \
[The doctor](doctor.md) tells on which paths the token needs each privilege.

| Field | Proxmox key | Applies | Privileges |
|---|---|---|---|
";

/// Objects that Kubernetes defines, or that are laid out under another kind.
const NOT_EXPANDED: [&str; 2] = ["status.conditions[]", "spec.template.spec"];

pub fn page() -> Result<String> {
    let mut page = String::from(INTRODUCTION);
    page.push_str("\n## Limits\n\n| What | At most |\n|---|---|\n");
    for (what, limit) in limits::ALL {
        writeln!(page, "| {what} | {limit} |")?;
    }
    machine_fields(&mut page)?;
    for crd in capve_api::crds() {
        kind(&mut page, &serde_json::to_value(crd)?["spec"])?;
    }
    Ok(page)
}

fn machine_fields(page: &mut String) -> Result<()> {
    fn codes<'a>(words: impl Iterator<Item = &'a str>) -> String {
        Vec::from_iter(words.map(|word| format!("`{word}`"))).join(", ")
    }
    page.push_str(MACHINE_FIELDS);
    for field in fields::MACHINE {
        let applies = match field.applies {
            Applies::AtClone => "At the clone",
            Applies::BeforeFirstBoot => "Before the first boot",
            Applies::Live => "Live",
            Applies::NotOnVm => "Not a VM setting",
        };
        let keys = codes(field.key.split_terminator(", "));
        let privileges = codes(field.privileges.iter().map(|(name, _)| *name));
        writeln!(
            page,
            "| `{}` | {keys} | {applies} | {privileges} |",
            field.name
        )?;
    }
    Ok(())
}

fn kind(page: &mut String, crd: &Value) -> Result<()> {
    let root = &crd["versions"][0]["schema"]["openAPIV3Schema"];
    write!(
        page,
        "\n## {}\n\n{}",
        text(&crd["names"]["kind"]),
        text(&root["description"])
    )?;
    for name in list(&crd["names"]["shortNames"]) {
        write!(page, " Short name: `{}`.", text(name))?;
    }
    page.push('\n');
    let mut seen = Vec::new();
    for part in ["spec", "status"] {
        tables(page, part, &root["properties"][part], &mut seen)?;
    }
    Ok(())
}

/// Writes the table of `object` and those below it. One that `seen` already holds is only named.
fn tables<'a>(
    page: &mut String,
    path: &str,
    object: &'a Value,
    seen: &mut Vec<(String, &'a Value)>,
) -> Result<()> {
    let Some(fields) = object["properties"]
        .as_object()
        .filter(|_| !NOT_EXPANDED.contains(&path))
    else {
        return Ok(());
    };
    writeln!(page, "\n### `{path}`\n")?;
    if let Some((first, _)) = seen
        .iter()
        .find(|(_, other)| other["properties"] == object["properties"])
    {
        return Ok(writeln!(page, "The same fields as `{first}`.")?);
    }
    seen.push((path.into(), object));

    page.push_str("| Field | Type | Description |\n|---|---|---|\n");
    for (name, field) in fields {
        let required = list(&object["required"])
            .iter()
            .any(|required| required == name);
        let description = text(&field["description"]).replace('|', "\\|");
        writeln!(
            page,
            "| `{name}` | {} | {description} |",
            summary(field, required)
        )?;
    }
    for (name, field) in fields {
        match field.get("items") {
            Some(item) => tables(page, &format!("{path}.{name}[]"), item, seen)?,
            None => tables(page, &format!("{path}.{name}"), field, seen)?,
        }
    }
    Ok(())
}

/// The type, with its bounds, its default and whether it is required.
fn summary(field: &Value, required: bool) -> String {
    let mut parts = vec![type_name(field)];
    // A rule, which the description explains, is narrower than the bounds of the integer type.
    if field.get("x-kubernetes-validations").is_none() {
        let bound = |key: &str| {
            field[key]
                .as_f64()
                .filter(|bound| bound.abs() < i32::MAX.into())
        };
        match (bound("minimum"), bound("maximum")) {
            (Some(least), Some(most)) => parts.push(format!("{least} to {most}")),
            (Some(least), None) => parts.push(format!("{least} or more")),
            (None, _) => {}
        }
    }
    parts.extend(
        field["multipleOf"]
            .as_f64()
            .map(|step| format!("a multiple of {step}")),
    );
    parts.extend(
        field["maxItems"]
            .as_u64()
            .map(|most| format!("up to {most}")),
    );
    parts.extend(
        field
            .get("default")
            .filter(|value| *value != "")
            .map(|value| format!("default {}", code(value))),
    );
    parts.extend(required.then(|| "required".into()));
    parts.join(", ")
}

fn type_name(field: &Value) -> String {
    if let Some(values) = field["enum"].as_array() {
        values.iter().map(code).collect::<Vec<_>>().join(" or ")
    } else if let Some(item) = field.get("items") {
        format!("list of {}s", type_name(item))
    } else if let Some(value) = field.get("additionalProperties") {
        format!("map of {}s", type_name(value))
    } else {
        text(&field["type"]).into()
    }
}

fn code(value: &Value) -> String {
    format!(
        "`{}`",
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
