//! Hosts: their capacity, their certificates, their CPU models and their bridges.

use serde_json::{Value, json};

use super::route::{Route, get};
use super::{Call, compact, mappings::SEE_MAPPING, merge};
use crate::config::GIB;
use crate::grammar::cpu_models::built_in;
use crate::grammar::types::Type;
use crate::model::{HostState, World};
use crate::{Result, Version};

const INTERFACE_TYPES: &str = "bridge|bond|eth|alias|vlan|OVSBridge|OVSBond|OVSPort|OVSIntPort|\
    vnet|any_bridge|any_local_bridge";

pub fn routes() -> Vec<Route> {
    vec![
        get("/nodes", list),
        get("/nodes/{node}/status", status).needs("/nodes/{node}", &["Sys.Audit"]),
        get("/nodes/{node}/certificates/info", certificates),
        get("/nodes/{node}/capabilities/qemu/cpu", cpu_models),
        get("/nodes/{node}/network", network).takes(&[("type?", Type::OneOf(INTERFACE_TYPES))]),
    ]
}

/// Total and used bytes.
fn memory(world: &World, host: &HostState) -> (u64, u64) {
    let total = host.spec.memory_gib.saturating_mul(GIB);
    (total, world.used_memory(&host.spec.name).min(total))
}

/// A host as `/nodes` and `/cluster/resources` list it.
pub fn entry(call: &Call, world: &World, host: &HostState) -> Value {
    let name = &host.spec.name;
    let status = match world.sees(&call.host, name) {
        false => "offline",
        true if host.statistics_stalled => "unknown",
        true => "online",
    };
    let mut entry = json!({
        "id": format!("node/{name}"), "type": "node", "node": name, "level": "",
        "status": status,
    });
    if status == "online" && world.can(&call.user, &format!("/nodes/{name}"), "Sys.Audit") {
        let (total, used) = memory(world, host);
        let figures = json!({
            "maxcpu": host.spec.cpus, "cpu": 0.01, "maxmem": total, "mem": used,
            "maxdisk": 100 * GIB, "disk": 4 * GIB, "uptime": 1 + world.clock.now() as u64,
        });
        merge(&mut entry, figures);
    }
    entry
}

fn list(call: &Call, world: &World) -> Result<Value> {
    let hosts = world.hosts.iter().map(|host| {
        let mut entry = entry(call, world, host);
        merge(
            &mut entry,
            json!({"ssl_fingerprint": call.cluster.identity.fingerprint}),
        );
        entry
    });
    Ok(hosts.collect())
}

fn status(call: &Call, world: &World) -> Result<Value> {
    let host = world.host(&call.host)?;
    let (total, used) = memory(world, host);
    let (cpus, free) = (host.spec.cpus, total - used);
    Ok(json!({
        "boot-info": {"mode": "efi", "secureboot": 0},
        "cpu": 0.01,
        "cpuinfo": {"cores": cpus, "cpus": cpus, "sockets": 1, "model": "Simulated CPU", "mhz": "2000.000"},
        "current-kernel": {"machine": "x86_64", "release": "6.8.12-pve", "sysname": "Linux", "version": "#1"},
        "loadavg": ["0.01", "0.01", "0.01"],
        "memory": {"total": total, "used": used, "free": free, "available": free},
        "pveversion": format!("pve-manager/{}/51a1a7ed51a1a7ed", world.release),
        "rootfs": {"total": 100 * GIB, "used": 4 * GIB, "free": 96 * GIB, "avail": 96 * GIB},
        "uptime": 1 + world.clock.now() as u64,
    }))
}

/// A host's own certificate is looked for under the name in the path, so `localhost` has none.
fn certificates(call: &Call, _: &World) -> Result<Value> {
    let [authority, host] = &call.cluster.identity.certificates;
    Ok(match call.text("node") {
        "localhost" => json!([authority]),
        _ => json!([authority, host]),
    })
}

/// Custom models that the caller may not see are left out without a word.
fn cpu_models(call: &Call, world: &World) -> Result<Value> {
    let visible = |name: &&String| {
        world.can(&call.user, "/nodes", "Sys.Audit")
            || (world.version == Version::Pve9
                && world.can_any(&call.user, &format!("/mapping/cpu/{name}"), SEE_MAPPING))
    };
    let custom =
        world.custom_cpus.iter().filter(visible).map(
            |name| json!({"name": format!("custom-{name}"), "custom": 1, "vendor": "default"}),
        );
    let models = built_in(world.version)
        .map(|(name, vendor)| json!({"name": name, "custom": 0, "vendor": vendor}));
    Ok(models.chain(custom).collect())
}

/// Bridges that the caller may not see or use are left out without a word.
fn network(call: &Call, world: &World) -> Result<Value> {
    let kind = call.get("type");
    let with_bridges = matches!(
        kind,
        None | Some("bridge" | "any_bridge" | "any_local_bridge")
    );
    let host = &world.host(&call.host)?.spec;
    let bridges = host
        .bridges
        .union(&host.staged_bridges)
        .filter(|_| with_bridges);
    let vnets = world
        .vnets
        .keys()
        .filter(|_| matches!(kind, Some("any_bridge" | "vnet")));
    let visible = |(name, _): &(&String, _)| {
        let privileges = &["SDN.Audit", "SDN.Use"];
        let path = world.bridge_path(name);
        let acl = world
            .tokens
            .get(&call.user)
            .into_iter()
            .flat_map(|token| token.acl.keys());
        let vlans = acl.filter(|entry| entry.starts_with(&format!("{path}/")));
        vlans
            .chain([&path])
            .any(|path| world.can_any(&call.user, path, privileges))
    };
    let all = bridges
        .map(|name| (name, "bridge"))
        .chain(vnets.map(|name| (name, "vnet")));
    let entries = all.filter(visible).map(|(name, kind)| {
        if kind == "vnet" {
            let vlan_aware = u8::from(world.vlan_aware_vnets.contains(name));
            return compact(json!({
                "iface": name, "type": kind, "active": "1",
                "vlanaware": vlan_aware,
            }));
        }
        compact(json!({
            "iface": name, "type": kind, "autostart": 1, "method": "manual",
            "active": host.bridges.contains(name).then_some(1),
            "mtu": host.mtus.get(name).map(u32::to_string),
        }))
    });
    Ok(entries.collect())
}
