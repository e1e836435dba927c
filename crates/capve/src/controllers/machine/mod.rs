//! The ProxmoxMachine controller: Cluster API's contract around the [`crate::driver`].

mod addresses;
mod adoption;
mod audit;
mod deletion;
mod dhcp;
mod keeper;
mod life;
mod nodes;
mod reservations;
mod scope;
mod state;
mod status;
mod triggers;

use std::sync::Arc;
use std::time::Duration;

use capve_api::{ProxmoxMachine, names::MACHINE_FINALIZER};
use capve_plan::origin::{self, MachineOrigin};
use capve_plan::{Problem, Reason, Retry};

pub(crate) use self::addresses::{claims_owned_by, release};
pub(crate) use self::adoption::{occupant, rule_out_clones};
use self::scope::MachineScope;
pub(crate) use self::scope::proxmox_cluster_of;
use self::state::{State, States};
use self::status::Report;
use crate::context::Context;
use crate::driver::Halt;
use crate::k8s::{self, Key, Next};

/// How long a machine stands back when its connection has no turn free.
const STAND_BACK: Duration = Duration::from_millis(400);

pub async fn run(ctx: Arc<Context>) {
    let (states, wakes) = States::new();
    let states = Arc::new(states);
    reservations::enter_all(&ctx);
    let triggers = triggers::all(&ctx, &states, wakes);
    let attempt = |machine: Arc<ProxmoxMachine>, ctx: Arc<Context>| {
        let states = states.clone();
        async move {
            let state = states.of(&machine);
            let mut state = state.lock().await;
            state.missing_node = states.nodes.of(&machine);
            state.is_doubted |= states.take_doubt(&machine);
            let next = reconcile(&ctx, machine.clone(), &mut state).await;
            state.end_pass();
            if let Err(Halt::Kubernetes(refusal @ k8s::Error::Refused(_))) = &next {
                ctx.events
                    .warning(&*machine, "RequestRefused", &refusal.to_string());
            }
            // It may have gone before its state was made.
            if ctx
                .caches
                .proxmox_machines
                .get(k8s::namespace(&*machine), name(&machine))
                .is_none()
            {
                states.forget(&machine);
            }
            settle(next)
        }
    };
    let cache = &ctx.caches.proxmox_machines;
    let machines = k8s::run_controller(
        "proxmoxmachine",
        ctx.clone(),
        cache,
        triggers,
        ctx.options.concurrency,
        attempt,
    );
    tokio::select! {
    () = machines => {}
    () = nodes::run(ctx.clone(), states.clone()) => {}
    }
}

async fn reconcile(
    ctx: &Context,
    machine: Arc<ProxmoxMachine>,
    state: &mut State,
) -> Result<Retry, Halt> {
    let deleting = k8s::is_deleting(&*machine);
    if k8s::is_being_moved(&*machine)
        || (deleting && !k8s::has_finalizer(&*machine, MACHINE_FINALIZER))
    {
        return Ok(Retry::OnEvent);
    }
    let scope = MachineScope::of(ctx, machine);
    if k8s::is_paused(scope.cluster.as_deref(), &*scope.machine) {
        status::publish_paused(ctx, &scope.machine).await?;
        return Ok(Retry::OnEvent);
    }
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
        Err(problem) => refuse(ctx, &scope, state, problem).await,
        Ok(MachineOrigin::Copy(_) | MachineOrigin::New) if deleting => {
            ctx.caches
                .proxmox_machines
                .remove_finalizer(&scope.machine, MACHINE_FINALIZER)
                .await?;
            Ok(Retry::OnEvent)
        }
        Ok(MachineOrigin::Copy(problem)) => refuse(ctx, &scope, state, problem).await,
        Ok(MachineOrigin::Inherited { vmid, uuid }) => {
            adoption::adopt(ctx, &scope, state, vmid, uuid).await
        }
        Ok(MachineOrigin::Recorded(record)) if deleting => {
            deletion::delete(ctx, &scope, state, *record).await
        }
        Ok(MachineOrigin::Recorded(record)) => life::live(ctx, &scope, state, Some(*record)).await,
        Ok(MachineOrigin::New) => adoption::begin(ctx, &scope, state).await,
    }
}

/// Reports what keeps the machine from being looked at.
async fn refuse(
    ctx: &Context,
    scope: &MachineScope,
    state: &mut State,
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
    status::publish(ctx, &scope.machine, state, report).await
}

/// When to come back, given how a pass ended.
pub(crate) fn settle(pass: Result<Retry, Halt>) -> Result<Next, k8s::Error> {
    use k8s::Error::{AlreadyExists, Conflict, NotFound};
    match pass {
        Ok(Retry::OnEvent) => Ok(Next::Idle),
        Ok(Retry::After(delay)) => Ok(Next::After(delay)),
        // Someone else got there first, which is no failure.
        Ok(Retry::Backoff) | Err(Halt::Kubernetes(Conflict | AlreadyExists | NotFound)) => {
            Ok(Next::Backoff)
        }
        Err(Halt::Busy) => Ok(Next::After(STAND_BACK.mul_f64(1.0 + rand::random::<f64>()))),
        Err(Halt::Kubernetes(error)) => Err(error),
    }
}

/// Whether the status was written for this very object, and not brought along from a backup.
pub(crate) fn has_own_status(machine: &ProxmoxMachine) -> bool {
    let ready = k8s::find_condition(machine.conditions(), status::READY);
    ready.is_some_and(|ready| {
        Some(&ready.last_transition_time) >= machine.metadata.creation_timestamp.as_ref()
    })
}

fn name(machine: &ProxmoxMachine) -> &str {
    machine.metadata.name.as_deref().unwrap_or_default()
}
