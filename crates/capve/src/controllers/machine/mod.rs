//! The ProxmoxMachine controller: Cluster API's contract around the engine's driver.

mod addresses;
mod adoption;
mod audit;
mod deletion;
mod dhcp;
mod group;
mod late_node;
mod life;
mod node_labels;
mod nodes;
mod reservations;
mod resident;
mod scope;
mod state;
mod status;
mod stored;
mod triggers;
mod workload;

use std::sync::Arc;

use capve_api::ProxmoxMachine;
use capve_plan::origin::{self, MachineOrigin};
use capve_plan::{Problem, Reason, Retry};

pub(crate) use self::adoption::{occupant, rule_out_clones};
pub(crate) use self::resident::Resident;
use self::scope::MachineScope;
use self::state::MachineMemory;
use self::status::Report;
use super::harness::{Halt, Harness, Store};
use crate::context::Context;
use crate::k8s::{self, Key};

type Machines = Arc<Harness<MachineScope>>;

pub async fn run(ctx: Arc<Context>) {
    let machines = Harness::new();
    // Before the first placement.
    reservations::enter_all(&ctx, ctx.caches.proxmox_machines.all());
    let triggers = triggers::all(&ctx, &machines);
    tokio::select! {
        () = machines.run(&ctx, triggers, ctx.options.concurrency) => {}
        () = nodes::run(ctx.clone(), machines.clone()) => {}
    }
}

async fn reconcile(
    ctx: &Context,
    scope: &MachineScope,
    memory: &mut MachineMemory,
) -> Result<Retry, Halt> {
    let deleting = k8s::is_deleting(&*scope.machine);
    let namesakes = scope
        .machine
        .spec
        .provider_id
        .as_deref()
        .map(|id| ctx.caches.proxmox_machines.lookup(&Key::provider_id(id)));
    let others = namesakes
        .iter()
        .flatten()
        .map(Arc::as_ref)
        .filter(|other| other.metadata.uid != scope.machine.metadata.uid);
    match origin::origin(&scope.machine, others) {
        Err(problem) => refuse(ctx, scope, memory, problem).await,
        Ok(MachineOrigin::Copy(_) | MachineOrigin::New) if deleting => {
            Store::new(ctx, scope).remove_finalizer().await?;
            Ok(Retry::OnEvent)
        }
        Ok(MachineOrigin::Copy(problem)) => refuse(ctx, scope, memory, problem).await,
        Ok(MachineOrigin::Inherited { vmid, uuid }) => {
            adoption::adopt(ctx, scope, memory, vmid, uuid).await
        }
        Ok(MachineOrigin::Recorded(record)) if deleting => {
            deletion::delete(ctx, scope, memory, *record).await
        }
        Ok(MachineOrigin::Recorded(record)) => life::live(ctx, scope, memory, Some(*record)).await,
        Ok(MachineOrigin::New) => adoption::begin(ctx, scope, memory).await,
    }
}

/// Reports what keeps the machine from being looked at.
async fn refuse(
    ctx: &Context,
    scope: &MachineScope,
    memory: &mut MachineMemory,
    problem: Problem,
) -> Result<Retry, Halt> {
    let watched = matches!(
        problem.reason,
        Reason::WaitingForOwner | Reason::WaitingForBootstrapData | Reason::InvalidSpec
    );
    let wait = if watched {
        capve_plan::Wait::on_event(problem)
    } else {
        problem.into()
    };
    let record = origin::own_record(&scope.machine);
    let claimed = addresses::known(ctx, scope, record.as_ref());
    let report = Report::new(record.as_ref(), Err(wait));
    let addresses = report.guests_addresses(&scope.machine, claimed);
    let report = report.with_addresses(addresses);
    status::publish(ctx, &scope.machine, memory, report).await
}

fn name(machine: &ProxmoxMachine) -> &str {
    machine.metadata.name.as_deref().unwrap_or_default()
}
