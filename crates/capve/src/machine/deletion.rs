//! A machine that is being deleted. Its addresses and finalizer go last, once Proxmox is clear of it.

use capve_api::names::{ABANDON_ANNOTATION, MACHINE_FINALIZER};
use capve_plan::{Problem, Reason, Record, Retry, Track, Wait};

use super::addresses;
use super::family::Family;
use super::keeper::MachineKeeper;
use super::state::State;
use super::status::{self, Report};
use crate::context::Context;
use crate::driver::{Driver, Halt};
use crate::k8s;
use crate::tombstone;

pub(super) async fn delete(
    ctx: &Context,
    family: &Family,
    state: &mut State,
    mut record: Record,
) -> Result<Retry, Halt> {
    // An abandonment that was cut short is finished, whatever has changed since.
    if tombstone::exists(ctx, &record) {
        state.leave_queue();
        return abandon(ctx, family, &record).await;
    }
    let mut keeper = MachineKeeper::new(ctx, family);
    let outcome = match family.link(ctx).await {
        Ok(Some(link)) => {
            let memory = state.memory(Some(&record));
            let mut driver = Driver::new(
                family.setting(ctx, &link),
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
        Err(problem) => {
            state.leave_queue();
            Err(problem.into())
        }
    };
    let Err(mut wait) = outcome else {
        addresses::release(ctx, &*keeper.machine).await?;
        ctx.caches
            .proxmox_machines
            .remove_finalizer(&keeper.machine, MACHINE_FINALIZER)
            .await?;
        tracing::info!("deleted");
        return Ok(Retry::OnEvent);
    };
    if !wait.problem.reason.is_progress()
        || wait.problem.reason == Reason::WaitingForClusterInfrastructure
    {
        if is_given_up(ctx, family, &wait.problem) {
            return abandon(ctx, &Family::of(ctx, keeper.machine), &record).await;
        }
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

fn is_given_up(ctx: &Context, family: &Family, problem: &Problem) -> bool {
    let on_owner = || k8s::annotation(family.owner.as_deref()?, ABANDON_ANNOTATION);
    let asked = k8s::annotation(&*family.machine, ABANDON_ANNOTATION)
        .or_else(on_owner)
        .is_some_and(|value| value != "false");
    let patience = family
        .proxmox_cluster
        .as_ref()
        .and_then(|cluster| cluster.spec.abandon_after().ok()?);
    let waited = family
        .machine
        .metadata
        .deletion_timestamp
        .as_ref()
        .map(|since| ctx.clock.since(since.0));
    asked || (problem.reason == Reason::HostUnreachable && patience.is_some() && waited >= patience)
}

async fn abandon(ctx: &Context, family: &Family, record: &Record) -> Result<Retry, Halt> {
    let machine = &*family.machine;
    let vmid = record.vmid.map(u32::from).unwrap_or_default();
    let message = match &family.proxmox_cluster {
        Some(cluster) => {
            let name = tombstone::raise(ctx, machine, cluster, record).await?;
            format!(
                "the ConfigMap {name} keeps its addresses, and VM {vmid} is destroyed as soon as that is possible"
            )
        }
        None => {
            format!("without a ProxmoxCluster nothing can look after VM {vmid}: destroy it by hand")
        }
    };
    ctx.caches
        .proxmox_machines
        .remove_finalizer(machine, MACHINE_FINALIZER)
        .await?;
    ctx.events.warning(machine, "Abandoned", &message);
    Ok(Retry::OnEvent)
}
