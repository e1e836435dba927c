//! The HA manager: it brings resources to their requested state, in rounds that take tens of
//! seconds, and restarts those of a dead host elsewhere. It does not rebalance.
//!
//! A resource that it cannot start or stop goes into `error`, and stays there until disabled.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::route::{Route, get};
use super::{Call, merge};
use crate::cluster::Cluster;
use crate::error::{ensure, error};
use crate::grammar::split_list;
use crate::model::{HostState, World, check_unlocked};
use crate::{Result, Vm};

/// From a host's death to the recovery of its resources, in seconds.
const FENCE_DELAY: f64 = 120.0;
/// What the default `max_restart` and `max_relocate` amount to. Here all are on one host.
const START_RETRIES: u32 = 3;

pub fn routes() -> Vec<Route> {
    vec![
        get("/cluster/ha/status/current", current).needs("/", &["Sys.Audit"]),
        get("/cluster/ha/status/manager_status", manager_status).needs("/", &["Sys.Audit"]),
    ]
}

/// The requested state of a guest that HA knows.
pub fn service_state<'a>(world: &'a World, vm: &Vm) -> Option<&'a str> {
    if world.ha.resources.is_empty() {
        return None;
    }
    Some(
        match world
            .ha
            .resources
            .get(&vm.sid())?
            .get("state")
            .map(String::as_str)
        {
            None | Some("enabled") => "started",
            Some(state) => state,
        },
    )
}

/// The manager's state of a guest, or the requested one until the manager has seen it.
pub fn shown_state<'a>(world: &'a World, vm: &Vm) -> Option<&'a str> {
    let state = world.ha.states.get(&vm.sid()).map(String::as_str);
    state.or_else(|| service_state(world, vm))
}

pub fn check_not_in_error(world: &World, sid: &str) -> Result<()> {
    ensure!(
        world
            .ha
            .states
            .get(sid)
            .is_none_or(|state| state != "error"),
        "service '{sid}' in error state, must be disabled and fixed first"
    );
    Ok(())
}

/// The same for a task that runs `ha-manager`, whose complaint is only in the log.
pub fn check_command(world: &World, vmid: u32, command: &str) -> Result<()> {
    check_not_in_error(world, &format!("vm:{vmid}")).map_err(|cause| {
        error!("command 'ha-manager {command}' failed: exit code 255").logging(cause.message)
    })
}

pub fn host_state(call: &Call, world: &World, host: &HostState) -> &'static str {
    match (world.sees(&call.host, &host.spec.name), host.maintenance) {
        (false, _) => "unknown",
        (true, true) => "maintenance",
        (true, false) => "online",
    }
}

pub fn manages(world: &World, vmid: u32) -> bool {
    world
        .vm(vmid)
        .is_ok_and(|vm| service_state(world, vm).is_some_and(|state| state != "ignored"))
}

/// Acts after a delay. A failure changes nothing, and shows only in the VM's state.
pub fn later(
    cluster: &Arc<Cluster>,
    delay: f64,
    act: impl FnOnce(&mut World) -> Result<()> + Send + 'static,
) {
    let shared = cluster.clone();
    cluster.spawn(cluster.alive.clone(), async move {
        shared.clock.sleep(delay).await;
        act(&mut shared.world()).ok();
    });
}

/// The cluster's manager takes note of the requested state.
fn decide(world: &mut World, vmid: u32) -> Result<()> {
    let vm = world.vm(vmid)?;
    let sid = vm.sid();
    let current = world.ha.states.get(&sid).map(String::as_str);
    let next = match (service_state(world, vm), current) {
        (None | Some("ignored"), _) => {
            world.ha.states.remove(&sid);
            return Ok(());
        }
        (Some("disabled"), Some("error")) => "stopped",
        (_, Some("error")) => "error",
        (Some("started"), _) => "started",
        (_, Some("stopped")) => "stopped",
        _ => "request_stop",
    };
    world.ha.states.insert(sid, next.into());
    Ok(())
}

/// The host's manager carries the decision out. A start gets `retries` more attempts.
fn execute(cluster: &Arc<Cluster>, world: &mut World, vmid: u32, retries: u32) -> Result<()> {
    let vm = world.vm(vmid)?.clone();
    if !manages(world, vmid) || !world.host(&vm.host)?.is_up() {
        return Ok(());
    }
    let next = match world.ha.states.get(&vm.sid()).map(String::as_str) {
        Some("started") if !vm.has_process() => match world.power_on(&vm.host, vmid) {
            Ok(()) => "started",
            Err(_) if retries == 0 => "error",
            Err(_) => {
                let shared = cluster.clone();
                later(cluster, world.timings.ha_reaction, move |world| {
                    execute(&shared, world, vmid, retries - 1)
                });
                "started"
            }
        },
        Some("request_stop") if vm.has_process() && check_unlocked(&vm).is_err() => "error",
        Some("request_stop" | "stopped") => {
            if check_unlocked(&vm).is_ok() {
                world.power_off(vmid);
            }
            "stopped"
        }
        _ => return Ok(()),
    };
    world.ha.states.insert(vm.sid(), next.into());
    Ok(())
}

/// Lets the manager notice a change to a resource.
pub fn react(cluster: &Arc<Cluster>, world: &World, vmid: u32) {
    let (shared, half) = (cluster.clone(), world.timings.ha_reaction / 2.0);
    later(cluster, half, move |world| {
        decide(world, vmid)?;
        later(&shared.clone(), half, move |world| {
            execute(&shared, world, vmid, START_RETRIES)
        });
        Ok(())
    });
}

/// Recovers a host's resources if it stays down, each on a host that it is allowed.
pub fn fence(cluster: &Arc<Cluster>, host: &str) {
    let (shared, host) = (cluster.clone(), host.to_owned());
    later(cluster, FENCE_DELAY, move |world| {
        if world.host(&host).is_ok_and(HostState::is_up) || !world.quorum {
            return Ok(());
        }
        for vmid in world.touch_vms_on(&host) {
            if let Some(target) = recovery_host(world, world.vm(vmid)?) {
                world
                    .relocate(vmid, &target)
                    .and_then(|()| decide(world, vmid))
                    .and_then(|()| execute(&shared, world, vmid, START_RETRIES))
                    .ok();
            }
        }
        Ok(())
    });
}

fn recovery_host(world: &World, vm: &Vm) -> Option<String> {
    let sid = vm.sid();
    let movable = manages(world, vm.vmid)
        && check_not_in_error(world, &sid).is_ok()
        && world.owned_volumes(vm).iter().all(|v| v.host.is_none());
    let group = world
        .ha
        .resources
        .get(&sid)?
        .get("group")
        .and_then(|g| world.ha.groups.get(g));
    let rules = world.ha.rules.values().filter(|rule| {
        rule.get("resources")
            .is_some_and(|members| split_list(members).any(|member| member == sid))
    });
    let allowed = group
        .into_iter()
        .chain(rules)
        .find_map(|entry| entry.get("nodes"));
    let is_allowed = |name: &str| {
        allowed
            .is_none_or(|nodes| split_list(nodes).any(|node| node.split(':').next() == Some(name)))
    };
    let mut hosts = world
        .hosts
        .iter()
        .filter(|host| host.is_up() && !host.maintenance);
    hosts
        .find(|host| movable && is_allowed(&host.spec.name))
        .map(|host| host.spec.name.clone())
}

fn services(world: &World) -> impl Iterator<Item = (&Vm, &str)> {
    world
        .vms()
        .filter_map(|vm| Some((vm, shown_state(world, vm)?)))
}

fn master(world: &World) -> &str {
    world
        .hosts
        .iter()
        .find(|host| host.is_up())
        .map_or("", |host| &host.spec.name)
}

fn current(call: &Call, world: &World) -> Result<Value> {
    let (now, master) = (world.clock.unix(), master(world));
    let quorate = world.has_quorum(&call.host);
    let quorum = if quorate {
        "OK".into()
    } else {
        format!("No quorum on node '{}'!", call.host)
    };
    // Proxmox's daemons take their locks, and arm their watchdogs, only once there is work.
    let activity = if world.ha.resources.is_empty() {
        "idle"
    } else {
        "active"
    };
    let mut entries = vec![
        json!({"id": "quorum", "type": "quorum", "node": call.host, "status": quorum, "quorate": u8::from(quorate)}),
        json!({"id": "master", "type": "master", "node": master, "status": format!("{master} ({activity}, {now})"), "timestamp": now}),
    ];
    for host in &world.hosts {
        let name = &host.spec.name;
        let state = match (world.sees(&call.host, name), host.maintenance) {
            (false, _) => "old timestamp - dead?",
            (true, true) => "maintenance mode",
            (true, false) => activity,
        };
        let status = format!("{name} ({state}, {now})");
        entries.push(json!({"id": format!("lrm:{name}"), "type": "lrm", "node": name, "status": status, "timestamp": now}));
    }
    for (vm, state) in services(world) {
        let (sid, node) = (vm.sid(), &vm.host);
        let status = format!("{sid} ({node}, {state})");
        let mut entry = json!({"id": format!("service:{sid}"), "type": "service", "node": node, "status": status});
        merge(
            &mut entry,
            json!({"sid": sid, "state": state, "crm_state": world.ha.states.get(&sid), "request_state": service_state(world, vm)}),
        );
        entries.push(entry);
    }
    Ok(entries.into())
}

fn manager_status(call: &Call, world: &World) -> Result<Value> {
    let (mut nodes, mut lrms) = (Map::new(), Map::new());
    for host in &world.hosts {
        let name = &host.spec.name;
        let mode = if host.maintenance {
            "maintenance"
        } else {
            "active"
        };
        nodes.insert(name.clone(), host_state(call, world, host).into());
        lrms.insert(
            name.clone(),
            json!({"mode": mode, "state": mode, "timestamp": world.clock.unix()}),
        );
    }
    let services =
        services(world).map(|(vm, state)| (vm.sid(), json!({"node": vm.host, "state": state})));
    Ok(json!({
        "manager_status": {
            "master_node": master(world), "node_status": nodes,
            "service_status": services.collect::<Map<_, _>>(),
        },
        "lrm_status": lrms,
        "quorum": {"node": call.host, "quorate": u8::from(world.has_quorum(&call.host)).to_string()},
    }))
}
