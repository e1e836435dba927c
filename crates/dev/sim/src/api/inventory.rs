//! What the cluster says about itself. No call here checks for quorum.

use serde_json::{Value, json};

use super::route::{Route, get};
use super::{Call, compact, ha_manager, merge, nodes, storage};
use crate::error::error;
use crate::grammar::types::{Type, VMID};
use crate::model::World;
use crate::{Error, Result, UserTags, Vm};

pub fn routes() -> Vec<Route> {
    vec![
        get("/cluster/resources", resources)
            .takes(&[("type?", Type::OneOf("vm|storage|node|sdn"))]),
        get("/cluster/nextid", next_id).takes(&[("vmid?", VMID)]),
        get("/cluster/status", status).needs("/", &["Sys.Audit"]),
        get("/cluster/options", options),
        get("/cluster/sdn/vnets", vnets)
            .takes(&[("pending?", Type::Bool), ("running?", Type::Bool)]),
        get("/version", version),
    ]
}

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
    if world.name.is_empty() {
        return Ok(json!([{
            "type": "node", "id": format!("node/{}", call.host), "name": call.host, "nodeid": 0,
            "ip": "127.0.0.1", "level": "", "local": 1, "online": 1,
        }]));
    }
    let cluster = json!({
        "type": "cluster", "id": "cluster", "name": world.name, "nodes": world.hosts.len(),
        "version": world.hosts.len(), "quorate": u8::from(world.quorum),
    });
    let hosts = world.hosts.iter().zip(1..).map(|(host, number)| {
        let name = &host.spec.name;
        json!({
            "type": "node", "id": format!("node/{name}"), "name": name, "nodeid": number,
            "ip": "127.0.0.1", "level": "", "local": u8::from(*name == call.host),
            "online": u8::from(world.sees(&call.host, name)),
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
        .map(|(name, zone)| {
            let vlan_aware = world.vlan_aware_vnets.contains(name).then_some(1);
            compact(json!({"type": "vnet", "vnet": name, "zone": zone, "vlanaware": vlan_aware}))
        })
        .collect())
}
