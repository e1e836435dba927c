//! A machine that is being deleted. Its addresses and finalizer go last, once Proxmox is clear of it.

use std::time::Duration;

use capve_api::names::{ABANDON_ANNOTATION, MACHINE_FINALIZER};
use capve_plan::{Reason, Record, Retry, Track, Wait};

use super::addresses;
use super::keeper::MachineKeeper;
use super::scope::MachineScope;
use super::state::State;
use super::status::{self, Report};
use crate::context::Context;
use crate::controllers::tombstone;
use crate::driver::{Driver, Halt};
use crate::k8s::Error;

/// A deletion that only waits for tasks is on its way, unless one hangs on a dead storage. After this
/// long it may be abandoned too.
const PATIENCE_WITH_TASKS: Duration = Duration::from_mins(5);

pub(super) async fn delete(
    ctx: &Context,
    scope: &MachineScope,
    state: &mut State,
    mut record: Record,
) -> Result<Retry, Halt> {
    // An abandonment that was cut short is finished, whatever has changed since.
    if tombstone::exists(ctx, &record) {
        return abandon(ctx, scope, &record).await;
    }
    let mut keeper = MachineKeeper::new(ctx, scope);
    let outcome = match scope.link(ctx).await {
        Ok(Some(link)) => {
            let evidence = scope.evidence(ctx, &record);
            let memory = state.memory(Some(&record));
            let mut driver = Driver::new(
                scope.setting(ctx, &link, &evidence),
                link.inventory.clone(),
                &mut keeper,
                memory,
                record,
            );
            let outcome = driver.follow(Track::Teardown).await?;
            record = driver.record().clone();
            outcome
        }
        Ok(None) => return Ok(Retry::After(Wait::RECHECK)),
        Err(problem) => Err(problem.into()),
    };
    // A copy has nothing on Proxmox.
    let Some(mut wait) = outcome
        .err()
        .filter(|wait| wait.problem.reason != Reason::CopiedObject)
    else {
        addresses::release(ctx, &*keeper.machine).await?;
        ctx.caches
            .proxmox_machines
            .remove_finalizer(&keeper.machine, MACHINE_FINALIZER)
            .await?;
        tracing::info!("deleted");
        return Ok(Retry::OnEvent);
    };
    let reason = wait.problem.reason;
    let is_blocked = !reason.is_progress() || reason == Reason::WaitingForClusterInfrastructure;
    let left = PATIENCE_WITH_TASKS
        .checked_sub(deleting_for(ctx, scope))
        .filter(|_| !is_blocked);
    if reason == Reason::OwnerUnproven {
        // A tombstone would be in the same doubt.
        if scope.is_abandoned() {
            return leave_behind(ctx, &MachineScope::of(ctx, keeper.machine.clone())).await;
        }
    } else if let Some(left) = left {
        wait.retry = wait.retry.sooner(Retry::After(left));
    } else if scope.is_abandoned() || is_overdue(ctx, scope, reason) {
        state.leave_queue();
        let scope = MachineScope::of(ctx, keeper.machine.clone());
        match abandon(ctx, &scope, &record).await {
            Err(Halt::Kubernetes(refusal @ Error::Refused(_))) => {
                wait.problem.message += &format!(
                    ". No tombstone can be made, as in a namespace that is being deleted ({refusal}). To leave the VM \
                 behind, annotate the ProxmoxMachine with {ABANDON_ANNOTATION}=true"
                )
            }
            abandoned => return abandoned,
        }
    } else {
        wait.problem.message += &format!(
            ". To let the deletion finish now, annotate the ProxmoxMachine with {ABANDON_ANNOTATION}=true, or set \
             abandonAfter on the ProxmoxCluster for dead hosts; the VM is then destroyed as soon as that is possible"
        );
    }
    status::publish(
        ctx,
        &keeper.machine,
        state,
        Report::new(Some(&record), Err(wait)),
    )
    .await
}

fn deleting_for(ctx: &Context, scope: &MachineScope) -> Duration {
    let since = scope.machine.metadata.deletion_timestamp.as_ref();
    since.map_or(Duration::ZERO, |since| ctx.clock.since(since.0))
}

fn is_overdue(ctx: &Context, scope: &MachineScope, reason: Reason) -> bool {
    let patience = scope
        .proxmox_cluster
        .as_ref()
        .and_then(|cluster| cluster.spec.abandon_after().ok()?);
    reason == Reason::HostUnreachable
        && patience.is_some_and(|patience| deleting_for(ctx, scope) >= patience)
}

async fn abandon(ctx: &Context, scope: &MachineScope, record: &Record) -> Result<Retry, Halt> {
    let Some(cluster) = &scope.proxmox_cluster else {
        return leave_behind(ctx, scope).await;
    };
    let machine = &*scope.machine;
    let name = match tombstone::raise(ctx, machine, cluster, record).await {
        // The cluster goes with its namespace, and then nothing could look after a tombstone.
        Err(Error::Refused(why)) if why.contains("being terminated") && scope.is_abandoned() => {
            return leave_behind(ctx, scope).await;
        }
        raised => raised?,
    };
    ctx.caches
        .proxmox_machines
        .remove_finalizer(machine, MACHINE_FINALIZER)
        .await?;
    let vmid = record.vmid.map(u32::from).unwrap_or_default();
    let message = format!(
        "the ConfigMap {name} keeps its addresses, and VM {vmid} is destroyed as soon as that is possible"
    );
    ctx.events.warning(machine, "Abandoned", &message);
    Ok(Retry::OnEvent)
}

/// Lets the machine go with nothing to look after its VM. Only a person's annotation leads here.
pub(super) async fn leave_behind(ctx: &Context, scope: &MachineScope) -> Result<Retry, Halt> {
    let machine = &*scope.machine;
    ctx.caches
        .proxmox_machines
        .remove_finalizer(machine, MACHINE_FINALIZER)
        .await?;
    let vmid = machine.spec.vmid().unwrap_or_default();
    let message = format!(
        "nothing can look after VM {vmid} any more: if it is this machine's, destroy it by hand"
    );
    ctx.events.warning(machine, "Abandoned", &message);
    Ok(Retry::OnEvent)
}
