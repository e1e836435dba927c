//! A machine that is being deleted. Its addresses and finalizer go last, once Proxmox is clear of it.

use std::time::Duration;

use capve_api::ProxmoxMachine;
use capve_api::names::{ABANDON_ANNOTATION, MACHINE_FINALIZER};
use capve_plan::abandonment::{Deletion, Verdict};
use capve_plan::{Record, Retry, Track, Wait, availability};

use super::scope::MachineScope;
use super::state::MachineMemory;
use super::status::{self, Report};
use crate::context::Context;
use crate::controllers::harness::{Halt, Link, Scope, Store};
use crate::controllers::{address, tombstone};
use crate::k8s::Error;

pub(super) async fn delete(
    ctx: &Context,
    scope: &MachineScope,
    memory: &mut MachineMemory,
    mut record: Record,
) -> Result<Retry, Halt> {
    // An abandonment that was cut short is finished, whatever has changed since.
    if tombstone::exists(ctx, &record) {
        return abandon(ctx, scope, &scope.machine, &record).await;
    }
    let mut store = Store::new(ctx, scope);
    let outcome = match Link::of(ctx, scope).await {
        Ok(Some(link)) => {
            let desired = scope.desired(&link.proxmox_cluster);
            let mut driver = store.driver(&link, desired, memory.vm(&record, true), record);
            let outcome = driver.follow(Track::Teardown).await?;
            record = driver.record().clone();
            outcome
        }
        Ok(None) => return Ok(Retry::After(Wait::RECHECK)),
        Err(problem) => Err(problem.into()),
    };
    let (machine, cluster) = (&store.object, scope.proxmox_cluster.as_ref());
    let since = machine.metadata.deletion_timestamp.as_ref();
    let deletion = Deletion {
        has_lasted: since.map_or(Duration::ZERO, |since| ctx.clock.since(since.0)),
        is_abandoned: scope.is_abandoned(),
        abandon_after: cluster.and_then(|cluster| cluster.spec.abandon_after().ok()?),
        is_site_lost: scope
            .site()
            .is_ok_and(|site| site.access().is_lost(&site.cluster)),
        awaits_withdrawal: scope.is_control_plane()
            && (scope.cluster().zip(cluster))
                .is_some_and(|(owner, cluster)| availability::offers_lost_domain(owner, cluster)),
    };
    let wait = match deletion.verdict(outcome) {
        Verdict::Finished => {
            address::release_claims(ctx, &**machine).await?;
            store.remove_finalizer().await?;
            tracing::info!("deleted");
            return Ok(Retry::OnEvent);
        }
        Verdict::LeaveBehind => return leave_behind(ctx, machine).await,
        Verdict::Wait(wait) => wait,
        Verdict::Tombstone(mut wait) => {
            memory.vms().for_each(|vm| vm.leave_queue());
            let abandoned = abandon(ctx, scope, machine, &record).await;
            let Err(Halt::Store(refusal @ Error::Refused(_))) = abandoned else {
                return abandoned;
            };
            wait.problem.message += &format!(
                ". No tombstone can be made, as in a namespace that is being deleted ({refusal}). To leave the VM \
                 behind, annotate the ProxmoxMachine with {ABANDON_ANNOTATION}=true"
            );
            wait
        }
    };
    status::publish(ctx, machine, memory, Report::new(Some(&record), Err(wait))).await
}

async fn abandon(
    ctx: &Context,
    scope: &MachineScope,
    machine: &ProxmoxMachine,
    record: &Record,
) -> Result<Retry, Halt> {
    let Some(cluster) = &scope.proxmox_cluster else {
        return leave_behind(ctx, machine).await;
    };

    let name = match tombstone::raise(ctx, machine, cluster, record).await {
        // The cluster goes with its namespace, and then nothing could look after a tombstone.
        Err(error) if error.is_namespace_terminating() && scope.is_abandoned() => {
            return leave_behind(ctx, machine).await;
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
pub(super) async fn leave_behind(ctx: &Context, machine: &ProxmoxMachine) -> Result<Retry, Halt> {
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
