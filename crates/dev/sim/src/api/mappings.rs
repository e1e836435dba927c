//! Resource mappings: names for the PCI devices, USB devices and directories of several hosts.

use serde_json::{Value, json};

use super::route::{Route, get};
use super::{Call, digest, merge};
use crate::Result;
use crate::error::error;
use crate::grammar::types::{Fields, NODE};
use crate::model::World;

pub const SEE_MAPPING: &[&str] = &["Mapping.Use", "Mapping.Modify", "Mapping.Audit"];
const CHECK: Fields = &[("check-node?", NODE)];

pub fn routes() -> Vec<Route> {
    vec![
        get("/cluster/mapping/pci", |c, w| list(c, w, "pci")).takes(CHECK),
        get("/cluster/mapping/usb", |c, w| list(c, w, "usb")).takes(CHECK),
        get("/cluster/mapping/dir", |c, w| list(c, w, "dir")).takes(CHECK),
        get("/cluster/mapping/pci/{id}", read).needs("/mapping/pci/{id}", SEE_MAPPING),
    ]
}

fn entry(kind: &str, name: &str, hosts: &[String]) -> Value {
    let device = |(host, slot)| match kind {
        "pci" => format!("id=10de:2236,node={host},path=0000:{slot:02x}:00.0"),
        "usb" => format!("id=1050:0407,node={host}"),
        _ => format!("node={host},path=/srv/{name}"),
    };
    let map: Vec<_> = hosts.iter().zip(1..).map(device).collect();
    json!({"id": name, "type": kind, "description": "", "map": map, "digest": digest(&hosts)})
}

fn list(call: &Call, world: &World, kind: &str) -> Result<Value> {
    let visible = |name| world.can_any(&call.user, &format!("/mapping/{kind}/{name}"), SEE_MAPPING);
    let mappings = world
        .mappings
        .get(kind)
        .into_iter()
        .flatten()
        .filter(|(name, _)| visible(*name));
    let entries = mappings.map(|(name, hosts)| {
        let mut entry = entry(kind, name, hosts);
        if let Some(node) = call.get("check-node") {
            let warning =
                json!({"severity": "warning", "message": format!("No mapping for node {node}.")});
            let checks =
                Vec::from_iter((!hosts.iter().any(|host| host == node)).then_some(warning));
            merge(&mut entry, json!({"checks": checks}));
        }
        entry
    });
    Ok(entries.collect())
}

fn read(call: &Call, world: &World) -> Result<Value> {
    let name = call.text("id");
    let hosts = world.mappings.get("pci").and_then(|all| all.get(name));
    let hosts = hosts.ok_or_else(|| error!("mapping '{name}' not found"))?;
    Ok(entry("pci", name, hosts))
}
