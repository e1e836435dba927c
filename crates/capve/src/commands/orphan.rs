//! `capve vms --delete-orphan`: destroys one VM that no object holds.
//!
//! A person may take long to answer, so the marks and the objects are read afresh before each write.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use capve_engine::{Connection, Holders};
use capve_plan::orphan::{self, MarkedVm};
use capve_plan::{ConfigView, OwnedVm, Vm};
use capve_proxmox::{TaskState, Upid};

use crate::context::Context;
use crate::k8s::Key;

const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub(super) async fn delete(
    ctx: &Context,
    connection: &Connection,
    shown: &MarkedVm,
    is_confirmed: bool,
) -> Result<ExitCode> {
    let (mut out, vmid, client) = (io::stdout(), shown.vmid, &connection.client);
    if !is_confirmed {
        write!(
            out,
            "It may belong to another management cluster. To destroy it and its disks for good, type its VMID: "
        )?;
        out.flush()?;
        let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next())
            .await?
            .transpose()?;
        ensure!(
            answer.unwrap_or_default().trim() == vmid.to_string(),
            "VM {vmid} is left as it is"
        );
    }
    let vm = still_an_orphan(ctx, connection, shown).await?;
    let status = client.vm_status(vm.host(), vmid).await?;
    if status.ha_managed {
        client.remove_ha_resource(vmid).await?;
    }
    if status.is_running() {
        let vm = still_an_orphan(ctx, connection, shown).await?;
        finished(connection, client.stop(vm.host(), vmid).await?).await?;
    }
    let vm = still_an_orphan(ctx, connection, shown).await?;
    finished(
        connection,
        client.destroy(vm.host(), vmid, true, false).await?,
    )
    .await?;
    writeln!(out, "VM {vmid} is destroyed")?;
    if let Some(seed) = orphan::own_seed(shown, vm.config()) {
        finished(connection, client.delete_volume(vm.host(), &seed).await?).await?;
        writeln!(out, "its seed {seed} is deleted")?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn still_an_orphan(
    ctx: &Context,
    connection: &Connection,
    shown: &MarkedVm,
) -> Result<OwnedVm> {
    let (vmid, machines) = (shown.vmid, &ctx.caches.proxmox_machines);
    let found = connection
        .locate(shown.notes.id, vmid, &[], true, ConfigView::InEffect)
        .await?;
    let vm = match found {
        Vm::Ours(vm)
            if MarkedVm::of(vmid, vm.host(), vm.config())
                .is_some_and(|now| now.notes == shown.notes) =>
        {
            vm
        }
        _ => bail!("VM {vmid} no longer has the marks that were shown, and is left as it is"),
    };
    // A machine whose record is damaged holds nothing, but the VM is its own all the same.
    let is_named = machines
        .lookup(&Key::uuid(shown.notes.id))
        .iter()
        .any(|it| it.spec.vmid() == Some(vmid.get()));
    ensure!(
        !ctx.holds(shown) && !is_named,
        "an object holds VM {vmid}, so it is left as it is"
    );
    ensure!(
        machines.malformed().is_empty()
            && ctx.caches.images.malformed().is_empty()
            && ctx.caches.warm_pools.malformed().is_empty(),
        "a ProxmoxMachine, ProxmoxImage or ProxmoxWarmPool cannot be read, and may hold VM {vmid}: see the events with the reason Malformed"
    );
    ensure!(
        !vm.config().is_protected(),
        "VM {vmid} is protected: run `qm set {vmid} --protection 0` first"
    );
    if let Some(lock) = vm.config().lock() {
        bail!("VM {vmid} has the lock {lock:?}: try again when that has gone");
    }
    Ok(vm)
}

async fn finished(connection: &Connection, task: Upid) -> Result<()> {
    loop {
        match connection.client.task_state(&task).await? {
            TaskState::Running => connection.clock.sleep(LOOK_AGAIN).await,
            TaskState::Succeeded { .. } => return Ok(()),
            TaskState::Failed(error) => bail!("the task {task} failed: {error}"),
        }
    }
}
