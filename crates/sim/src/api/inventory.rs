//! What the cluster says about itself. No call here checks for quorum.

use serde_json::{Value, json};

use super::route::{Route, get};
use super::{Call, compact, digest, ha_manager, merge, nodes, storage};
use crate::error::error;
use crate::grammar::types::{NODE, Type, VMID};
use crate::model::World;
use crate::{Error, Result, UserTags, Vm};

pub fn routes() -> Vec<Route> {
    vec![
        get("/cluster/resources", resources)
            .takes(&[("type?", Type::OneOf("vm|storage|node|sdn"))]),
        get("/cluster/nextid", next_id).takes(&[("vmid?", VMID)]),
        get("/cluster/status", status).needs("/", &["Sys.Audit"]),
        get("/cluster/options", options),
        get("/cluster/mapping/pci", pci_mappings).takes(&[("check-node?", NODE)]),
        get("/cluster/mapping/pci/{id}", pci_mapping).needs("/mapping/pci/{id}", SEE_MAPPING),
        get("/cluster/sdn/vnets", vnets)
            .takes(&[("pending?", Type::Bool), ("running?", Type::Bool)]),
        get("/version", version),
    ]
}

const SEE_MAPPING: &[&str] = &["Mapping.Use", "Mapping.Modify", "Mapping.Audit"];

fn version(_: &Call, world: &World) -> Result<Value> {
    let release = Vec::from_iter(world.release.split('.').take(2)).join(".");
    Ok(json!({"version": world.release, "release": release, "repoid": "51a1a7ed51a1a7ed"}))
}

fn options(call: &Call, world: &World) -> Result<Value> {
    let mut options = json!({"allowed-tags": world.allowed_tags(&call.user)});
    if world.can(&call.user, "/", "Sys.Audit") {
        let tags = &world.tag_access;
        let access =
            json!({"user-allow": tags.user_allow, "user-allow-list": tags.user_allow_list});
        let settings = json!({
            "keyboard": "en-us", "mac_prefix": "BC:24:11",
            "registered-tags": (!tags.registered.is_empty()).then_some(&tags.registered),
            "user-tag-access": (tags.user_allow != UserTags::Free).then_some(access),
        });
        merge(&mut options, settings);
    }
    Ok(options)
}

fn next_id(call: &Call, world: &World) -> Result<Value> {
    let is_free = |vmid: &u32| world.vm(*vmid).is_err();
    let vmid = match call.number("vmid") {
        Some(vmid) if is_free(&vmid) => vmid,
        Some(vmid) => return Err(Error::param("vmid", format!("VM {vmid} already exists"))),
        None => (100..1_000_000)
            .find(is_free)
            .ok_or_else(|| error!("unable to get any free VMID"))?,
    };
    Ok(vmid.to_string().into())
}

fn status(call: &Call, world: &World) -> Result<Value> {
    let cluster = json!({
        "type": "cluster", "id": "cluster", "name": world.name, "nodes": world.hosts.len(),
        "version": world.hosts.len(), "quorate": u8::from(world.quorum),
    });
    let hosts = world.hosts.iter().zip(1..).map(|(host, number)| {
        let name = &host.spec.name;
        json!({
            "type": "node", "id": format!("node/{name}"), "name": name, "nodeid": number,
            "ip": "127.0.0.1", "level": "", "local": u8::from(*name == call.host),
            "online": u8::from(world.reaches(&call.host, name)),
        })
    });
    Ok([cluster].into_iter().chain(hosts).collect())
}

/// A guest's entry. Where it is, its lock and its tags are current; the rest lags.
pub fn guest(world: &World, vm: &Vm) -> Value {
    let kind = if vm.container { "lxc" } else { "qemu" };
    let mut entry = compact(json!({
        "id": format!("{kind}/{}", vm.vmid), "type": kind, "vmid": vm.vmid, "node": vm.host,
        "status": "unknown", "lock": vm.get("lock"), "tags": vm.get("tags"),
        "hastate": ha_manager::shown_state(world, vm),
    }));
    if let Some(stats) = world.stats(vm.vmid).filter(|_| !world.is_stalled(&vm.host)) {
        let used = if stats.running { stats.memory } else { 0 };
        let figures = json!({
            "name": stats.name, "status": stats.qmp_status(), "template": u8::from(stats.template),
            "maxmem": stats.memory, "mem": used, "maxcpu": stats.cpus, "cpu": 0,
            "maxdisk": stats.disk, "disk": 0, "uptime": u8::from(stats.running),
        });
        merge(&mut entry, figures);
    }
    entry
}

fn resources(call: &Call, world: &World) -> Result<Value> {
    let sees_pool = |pool: &&String| world.can(&call.user, &format!("/pool/{pool}"), "Pool.Audit");
    let mut entries = Vec::new();
    if call.get("type").is_none() {
        let pools = world.pools.iter().filter(sees_pool);
        entries
            .extend(pools.map(|p| json!({"id": format!("/pool/{p}"), "type": "pool", "pool": p})));
    }
    if call.selects("type", "vm") {
        for vm in world.vms() {
            if world.can(&call.user, &format!("/vms/{}", vm.vmid), "VM.Audit") {
                let mut entry = guest(world, vm);
                if let Some(pool) = vm.pool.as_ref().filter(sees_pool) {
                    merge(&mut entry, json!({"pool": pool}));
                }
                entries.push(entry);
            }
        }
    }
    if call.selects("type", "node") {
        for host in &world.hosts {
            let mut entry = nodes::entry(call, world, host);
            let known_to_ha = host.maintenance || !world.ha.resources.is_empty();
            let state = known_to_ha.then(|| ha_manager::host_state(call, world, host));
            merge(&mut entry, json!({"hastate": state}));
            entries.push(entry);
        }
    }
    if call.selects("type", "storage") {
        entries.extend(storage::resources(call, world));
    }
    Ok(entries.into())
}

fn mapping(name: &str, hosts: &[String]) -> Value {
    let device = |(host, slot)| format!("id=10de:2236,node={host},path=0000:{slot:02x}:00.0");
    let map: Vec<_> = hosts.iter().zip(1..).map(device).collect();
    json!({"id": name, "type": "pci", "description": "", "map": map, "digest": digest(&hosts)})
}

fn pci_mappings(call: &Call, world: &World) -> Result<Value> {
    let visible = |name| world.can_any(&call.user, &format!("/mapping/pci/{name}"), SEE_MAPPING);
    let mappings = world.pci_mappings.iter().filter(|(name, _)| visible(*name));
    let entries = mappings.map(|(name, hosts)| {
        let mut entry = mapping(name, hosts);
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

fn pci_mapping(call: &Call, world: &World) -> Result<Value> {
    let name = call.text("id");
    let hosts = world
        .pci_mappings
        .get(name)
        .ok_or_else(|| error!("mapping '{name}' not found"))?;
    Ok(mapping(name, hosts))
}

fn vnets(call: &Call, world: &World) -> Result<Value> {
    let visible = |name| {
        world.can_any(
            &call.user,
            &world.bridge_path(name),
            &["SDN.Audit", "SDN.Allocate"],
        )
    };
    let vnets = world.vnets.iter().filter(|(name, _)| visible(name));
    Ok(vnets
        .map(|(name, zone)| json!({"type": "vnet", "vnet": name, "zone": zone}))
        .collect())
}
