//! The scenario `warm`: machines take the spares of a pool, which shrinks and grows meanwhile.

use anyhow::Result;
use capve_sim::{Snapshot, Vm};
use capve_testbed::{Object, kind};
use serde_json::json;

use crate::judge;
use crate::plan::{Plan, Trouble};
use crate::scenario::Scenario;
use crate::stage::Stage;

pub const POOL: &str = "pool";
/// In simulated seconds.
const BETWEEN_SCALINGS: f64 = 9.0;
const SCALINGS: usize = 2;
const GROWN_BYTES: u64 = 20 << 30;

pub fn replicas(plan: &Plan) -> usize {
    if plan.scenario == Scenario::Warm {
        plan.first_wave()
    } else {
        0
    }
}

/// A VM that was made through the API for no machine.
pub fn is_spare(vm: &Vm) -> bool {
    vm.created_by.is_some() && vm.name().is_some_and(|name| name.starts_with("spare-"))
}

pub async fn fill(stage: &Stage) -> Result<()> {
    let (plan, world) = (&stage.plan, &stage.world);
    if plan.scenario == Scenario::Warm {
        world
            .warm_pool(POOL, replicas(plan), plan.scenario.machine(plan.vmids()))
            .await?;
        while !world.kube.get(kind::WARM_POOL, POOL).await?.is_full() {
            stage.sleep(3.0).await;
        }
    }
    Ok(())
}

/// In a mix, has the pool withdraw its spares just as machines reach for them.
pub async fn vary(stage: &Stage) -> Result<()> {
    if stage.plan.scenario == Scenario::Warm && matches!(stage.plan.trouble, Trouble::Mix(_)) {
        for _ in 0..SCALINGS {
            for count in [replicas(&stage.plan) / 4, replicas(&stage.plan)] {
                scale(stage, count).await?;
                stage.sleep(BETWEEN_SCALINGS).await;
            }
        }
    }
    Ok(())
}

/// A restore may have brought back another size.
pub async fn settle(stage: &Stage) -> Result<()> {
    match replicas(&stage.plan) {
        0 => Ok(()),
        count => scale(stage, count).await,
    }
}

async fn scale(stage: &Stage, count: usize) -> Result<()> {
    let _no_restore = stage.objects.read().await;
    stage.note(None, format!("the pool is scaled to {count}"));
    let patch = json!({"spec": {"replicas": count}});
    stage
        .world
        .kube
        .patch(kind::WARM_POOL, POOL, patch)
        .await
        .map(drop)
}

/// The pool is full of VMs that are fit to be taken, and reports just those.
pub async fn differences(stage: &Stage, proxmox: &Snapshot) -> Result<Vec<String>> {
    let spares = Vec::from_iter(proxmox.vms.values().filter(|vm| is_spare(vm)));
    let pool = stage.world.kube.find(kind::WARM_POOL, POOL).await?;
    let wanted = if stage.book.lock().cluster_deleted {
        0
    } else {
        replicas(&stage.plan)
    };
    let mut found = Vec::new();
    let lines = pool.iter().flat_map(|pool| pool.items("/status/spares"));
    let mut reported = Vec::from_iter(lines.map(|line| line["virtualMachineID"].as_u64()));
    reported.sort_unstable();
    let vmids = Vec::from_iter(spares.iter().map(|vm| Some(vm.vmid.into())));
    if vmids.len() != wanted
        || vmids != reported
        || pool
            .as_ref()
            .is_some_and(|pool| wanted == 0 || !pool.is_full())
    {
        let status = pool
            .map(|pool| pool["status"].to_string())
            .unwrap_or_default();
        found.push(format!(
            "the spares are {vmids:?}, for a pool of {wanted}: {status}"
        ));
    }
    for vm in spares {
        let volumes = vm.volume_ids();
        let has = |id: &String| proxmox.volumes.iter().any(|disk| disk.volid == *id);
        let is_whole = volumes.len() == stage.plan.scenario.disks() && volumes.iter().all(has);
        // The config keeps the old size after a resize that failed late.
        let is_grown = (proxmox.volumes.iter())
            .any(|disk| volumes.first() == Some(&disk.volid) && disk.size == GROWN_BYTES);
        if !is_whole || !is_grown || vm.running || vm.get("onboot") == Some("1") {
            found.push(format!("the spare {} is unfit: {:?}", vm.vmid, vm.config));
        }
    }
    Ok(found)
}

/// No spare was ever started.
pub fn violations(proxmox: &Snapshot) -> impl Iterator<Item = String> {
    let all = proxmox.vms.values().chain(&proxmox.destroyed);
    let was_spare = |vm: &&Vm| {
        judge::first_boot(vm)
            .and_then(|boot| boot.config.get("name"))
            .is_some_and(|name| name.starts_with("spare-"))
    };
    all.filter(was_spare)
        .map(|vm| format!("the spare {} was started", vm.vmid))
}
