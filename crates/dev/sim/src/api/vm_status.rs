//! Reading a VM on its host: its status, config, pending changes and snapshots.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::route::{Route, get};
use super::{Call, compact, digest, ha_manager, merge};
use crate::error::error;
use crate::grammar::types::{CONFIG_ID, Type};
use crate::grammar::vm_keys::key_type;
use crate::model::{Stats, World};
use crate::{Result, Vm, VmConfig};

const AUDIT: &[&str] = &["VM.Audit"];

pub fn routes() -> Vec<Route> {
    vec![
        get("/nodes/{node}/qemu/{vmid}/config", config)
            .needs_on_vm(AUDIT)
            .takes(&[("current?", Type::Bool), ("snapshot?", CONFIG_ID)]),
        get("/nodes/{node}/qemu/{vmid}/status/current", status).needs_on_vm(AUDIT),
        get("/nodes/{node}/qemu/{vmid}/pending", pending).needs_on_vm(AUDIT),
        get("/nodes/{node}/qemu/{vmid}/snapshot", snapshots).needs_on_vm(AUDIT),
        get("/nodes/{node}/qemu", |call, world| list(call, world, false))
            .takes(&[("full?", Type::Bool)]),
        get("/nodes/{node}/lxc", |call, world| list(call, world, true)),
    ]
}

impl Vm {
    pub(crate) fn digest(&self) -> String {
        digest(&(&self.config, &self.pending))
    }

    /// The config as it will be after the next start.
    pub(crate) fn config_with_pending(&self) -> VmConfig {
        let mut config = self.config.clone();
        for (key, value) in &self.pending {
            match value {
                Some(value) => config.insert(key.clone(), value.clone()),
                None => config.remove(key),
            };
        }
        config
    }

    pub(crate) fn snapshot(&self, name: &str) -> Result<&VmConfig> {
        self.snapshots
            .get(name)
            .ok_or_else(|| error!("snapshot '{name}' does not exist"))
    }
}

/// Integers and booleans are JSON numbers; all else is a string, `memory` included.
fn typed(key: &str, value: &str) -> Value {
    match (key_type(key), value.parse::<i64>()) {
        (Some(Type::Bool | Type::Int(..)), Ok(number)) => number.into(),
        _ => value.into(),
    }
}

fn config(call: &Call, world: &World) -> Result<Value> {
    let vm = world.qemu(&call.host, call.vmid())?;
    let config = match call.get("snapshot") {
        Some(name) => vm.snapshot(name)?.clone(),
        None if call.flag("current") => vm.config.clone(),
        None => vm.config_with_pending(),
    };
    let mut reply: Map<_, _> = config
        .iter()
        .map(|(k, value)| (k.clone(), typed(k, value)))
        .collect();
    reply.insert("digest".into(), vm.digest().into());
    Ok(reply.into())
}

fn pending(call: &Call, world: &World) -> Result<Value> {
    let vm = world.qemu(&call.host, call.vmid())?;
    let keys: BTreeSet<_> = vm.config.keys().chain(vm.pending.keys()).collect();
    let entries = keys.into_iter().map(|key| {
        let change = vm.pending.get(key);
        compact(json!({
            "key": key,
            "value": vm.get(key).map(|value| typed(key, value)),
            "pending": change.and_then(Option::as_ref).map(|value| typed(key, value)),
            "delete": change.is_some_and(Option::is_none).then_some(1),
        }))
    });
    Ok(entries
        .chain([json!({"key": "digest", "value": vm.digest()})])
        .collect())
}

fn snapshots(call: &Call, world: &World) -> Result<Value> {
    let names = world
        .qemu(&call.host, call.vmid())?
        .snapshots
        .keys()
        .map(String::as_str);
    Ok(names
        .chain(["current"])
        .map(|name| json!({"name": name, "description": ""}))
        .collect())
}

fn summary(world: &World, vm: &Vm) -> Value {
    let stats = Stats::of(vm);
    let since_boot = vm
        .boots
        .last()
        .map_or(world.clock.now(), |boot| world.clock.now() - boot.at);
    compact(json!({
        "vmid": vm.vmid, "name": stats.name, "status": stats.status(), "cpus": stats.cpus, "cpu": 0,
        "maxmem": stats.memory, "mem": if vm.running { stats.memory } else { 0 },
        "maxdisk": stats.disk, "uptime": if vm.running { since_boot as u64 } else { 0 },
        "template": stats.template.then_some(1), "lock": vm.get("lock"), "tags": vm.get("tags"),
    }))
}

fn status(call: &Call, world: &World) -> Result<Value> {
    let vm = world.qemu(&call.host, call.vmid())?;
    let ha = if ha_manager::manages(world, vm.vmid) {
        json!({"managed": 1, "state": world.ha.states.get(&vm.sid())})
    } else {
        json!({"managed": 0})
    };
    let qmp_status = Stats::of(vm).qmp_status();
    let mut reply = summary(world, vm);
    merge(
        &mut reply,
        json!({"ha": ha, "qmpstatus": qmp_status, "agent": vm.has_agent().then_some(1)}),
    );
    Ok(reply)
}

fn list(call: &Call, world: &World, containers: bool) -> Result<Value> {
    let here = world
        .vms()
        .filter(|vm| vm.host == call.host && vm.container == containers);
    let visible = here.filter(|vm| call.require_on_vm(world, vm.vmid, AUDIT).is_ok());
    Ok(visible.map(|vm| summary(world, vm)).collect())
}
