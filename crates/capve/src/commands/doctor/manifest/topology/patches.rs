//! Applies a ClusterClass's inline patches to one of its templates.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{go_template, items};

/// What a template is used for.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Infrastructure,
    ControlPlane,
    /// A pool of the worker class of this name.
    Workers(&'a str),
}

pub fn apply(class: &Value, template: &mut Value, role: Role, variables: &Value) -> Result<()> {
    for patch in items(&class["patches"]) {
        let mut apply_one = || {
            ensure!(patch.get("external").is_none(), "it calls an extension");
            let is_chosen = |it: &&Value| selects(&it["selector"], template, role);
            let definitions = Vec::from_iter(items(&patch["definitions"]).filter(is_chosen));
            if let Some(condition) = patch["enabledIf"]
                .as_str()
                .filter(|_| !definitions.is_empty())
                && go_template::render(condition, variables)? != true
            {
                return Ok(());
            }
            for operation in definitions
                .into_iter()
                .flat_map(|it| items(&it["jsonPatches"]))
            {
                let filled = json!({"op": operation["op"], "path": operation["path"], "value": value(operation, variables)?});
                json_patch::patch(template, &[serde_json::from_value(filled)?])?;
            }
            Ok(())
        };
        apply_one()
            .with_context(|| format!("the patch {} cannot be applied here", patch["name"]))?;
    }
    Ok(())
}

/// Whether a patch for `role` may read the variable `name`. Patches are free text, so a mention counts.
pub fn may_read(class: &Value, role: Role, name: &str) -> bool {
    items(&class["patches"]).any(|patch| {
        let mut own = items(&patch["definitions"]).filter(|it| has_role(&it["selector"], role));
        own.any(|it| format!("{}{}", patch["enabledIf"], it["jsonPatches"]).contains(name))
    })
}

fn selects(selector: &Value, template: &Value, role: Role) -> bool {
    has_role(selector, role)
        && selector["kind"] == template["kind"]
        && selector["apiVersion"] == template["apiVersion"]
}

fn has_role(selector: &Value, role: Role) -> bool {
    let resources = &selector["matchResources"];
    match role {
        Role::Infrastructure => resources["infrastructureCluster"] == true,
        Role::ControlPlane => resources["controlPlane"] == true,
        Role::Workers(class) => {
            let mut names =
                items(&resources["machineDeploymentClass"]["names"]).filter_map(Value::as_str);
            names.any(|name| {
                name == class
                    || name
                        .strip_prefix('*')
                        .is_some_and(|end| class.ends_with(end))
                    || name
                        .strip_suffix('*')
                        .is_some_and(|start| class.starts_with(start))
            })
        }
    }
}

fn value(operation: &Value, variables: &Value) -> Result<Value> {
    let from = |key| operation["valueFrom"].get(key).and_then(Value::as_str);
    if let Some(path) = from("variable") {
        let pointer = format!("/{}", path.replace(['.', '['], "/").replace(']', ""));
        let found = variables.pointer(&pointer).cloned();
        return found.with_context(|| format!("the variable {path} is not set"));
    }
    match from("template") {
        Some(text) => go_template::render(text, variables),
        None => Ok(operation["value"].clone()),
    }
}
