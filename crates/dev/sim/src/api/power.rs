//! Starting and stopping a VM. Nearly every error arrives in the task.
//!
//! Under HA a task only records the request, and the HA manager acts on it later.

use std::sync::Arc;

use serde_json::Value;

use super::route::{Route, post};
use super::{Call, ha_manager};
use crate::error::error;
use crate::grammar::types::{COUNT, Type::Bool};
use crate::job::Job;
use crate::locks::FILE_LOCK_WAIT;
use crate::model::{World, check_unlocked, start_warnings};
use crate::{Error, Result};

const POWER: &[&str] = &["VM.PowerMgmt"];
const SHUTDOWN_TIMEOUT: f64 = 60.0;

pub fn routes() -> Vec<Route> {
    vec![
        post("/nodes/{node}/qemu/{vmid}/status/start", start)
            .needs_on_vm(POWER)
            .takes(&[("skiplock?", Bool), ("timeout?", COUNT)]),
        post("/nodes/{node}/qemu/{vmid}/status/stop", stop)
            .needs_on_vm(POWER)
            .takes(&[
                ("keepActive?", Bool),
                ("overrule-shutdown?", Bool),
                ("skiplock?", Bool),
                ("timeout?", COUNT),
            ]),
        post("/nodes/{node}/qemu/{vmid}/status/shutdown", shutdown)
            .needs_on_vm(POWER)
            .takes(&[
                ("forceStop?", Bool),
                ("keepActive?", Bool),
                ("skiplock?", Bool),
                ("timeout?", COUNT),
            ]),
        post("/nodes/{node}/qemu/{vmid}/status/reboot", reboot)
            .needs_on_vm(POWER)
            .takes(&[("timeout?", COUNT)]),
    ]
}

fn request_of_ha(
    call: &Arc<Call>,
    world: &mut World,
    kind: &'static str,
    state: &str,
) -> Result<Value> {
    let state = state.to_owned();
    let vmid = call.vmid();
    let command = match kind {
        "hastart" => format!("set vm:{vmid} --state started"),
        _ if call.get("timeout").is_some() => {
            format!("crm-command stop vm:{vmid} {}", call.text("timeout"))
        }
        _ => format!("crm-command stop vm:{vmid} 0"),
    };
    Job::fork(call, world, kind, vmid, |job| async move {
        job.log(format!(
            "Requesting HA {} for VM {vmid}",
            kind.trim_start_matches("ha")
        ));
        let mut world = job.world();
        ha_manager::check_command(&world, vmid, &command)?;
        world.check_quorum(&job.host)?;
        if let Some(resource) = world.ha.resources.get_mut(&format!("vm:{vmid}")) {
            resource.insert("state".into(), state);
        }
        ha_manager::react(&job.cluster, &world, vmid);
        Ok(())
    })
}

fn start(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    call.refuse_skiplock()?;
    world.check_quorum(&call.host)?;
    if ha_manager::manages(world, call.vmid()) {
        return request_of_ha(call, world, "hastart", "started");
    }
    Job::fork(call, world, "qmstart", call.vmid(), |job| async move {
        let vmid = job.call.vmid();
        let _lock = job.lock_vm(vmid, FILE_LOCK_WAIT).await?;
        let vm = job.world().qemu(&job.host, vmid)?.clone();
        if vm.running && vm.is_being_backed_up() {
            return Ok(());
        }
        job.world().check_startable(&job.host, vmid)?;
        for warning in start_warnings(&vm) {
            job.warn(warning);
        }
        job.sleep(job.timings.start).await;
        job.midway().await?;
        job.world().power_on(&job.host, vmid)
    })
}

/// Stops a VM under its file lock. A guest gets `patience` seconds to do so by itself.
async fn halt(job: &Job, patience: f64) -> Result<()> {
    let vmid = job.call.vmid();
    let _lock = job.lock_vm(vmid, FILE_LOCK_WAIT).await?;
    let vm = job.world().qemu_on_node(&job.host, vmid)?.clone();
    if !vm.has_process() {
        return Ok(());
    }
    if !job.call.flag("skiplock") {
        check_unlocked(&vm)?;
    }
    let takes = match vm.ignores_shutdown && patience.is_finite() {
        true => f64::INFINITY,
        false => job.timings.stop,
    };
    job.sleep(takes.min(patience)).await;
    job.midway().await?;
    if takes > patience && !job.call.flag("forceStop") {
        return Err(error!("VM quit/powerdown failed - got timeout"));
    }
    let mut world = job.world();
    if world.qemu(&job.host, vmid)?.incarnation == vm.incarnation {
        world.power_off(vmid);
    }
    Ok(())
}

fn stop(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    call.refuse_skiplock()?;
    let overrule = call.flag("overrule-shutdown");
    if ha_manager::manages(world, call.vmid()) {
        if overrule {
            return Err(Error::param(
                "overrule-shutdown",
                "Not applicable for HA resources.",
            ));
        }
        return request_of_ha(call, world, "hastop", "stopped");
    }
    let is_shutdown = |index: &usize| {
        let task = world.tasks.get(*index);
        overrule
            && task.is_some_and(|task| task.kind == "qmshutdown" && task.id == call.text("vmid"))
    };
    for index in world
        .active_tasks
        .keys()
        .copied()
        .filter(is_shutdown)
        .collect::<Vec<_>>()
    {
        world.end_task(index, "received interrupt");
    }
    Job::fork(call, world, "qmstop", call.vmid(), |job| async move {
        halt(&job, f64::INFINITY).await
    })
}

fn shutdown(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    call.refuse_skiplock()?;
    if ha_manager::manages(world, call.vmid()) {
        return request_of_ha(call, world, "hastop", "stopped");
    }
    let patience = call.number("timeout").unwrap_or(SHUTDOWN_TIMEOUT);
    Job::fork(call, world, "qmshutdown", call.vmid(), |job| async move {
        halt(&job, patience).await
    })
}

fn reboot(call: &Arc<Call>, world: &mut World) -> Result<Value> {
    let vmid = call.vmid();
    if !world.qemu_on_node(&call.host, vmid)?.running {
        return Err(error!("VM {vmid} not running"));
    }
    let patience = call.number("timeout").unwrap_or(SHUTDOWN_TIMEOUT);
    Job::fork(call, world, "qmreboot", vmid, |job| async move {
        halt(&job, patience).await?;
        job.sleep(job.timings.start).await;
        job.world().power_on(&job.host, vmid)
    })
}
