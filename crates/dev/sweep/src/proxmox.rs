//! Breaks calls to Proxmox, through the simulator's hook.

use std::sync::Arc;

use capve_sim::{self as sim, Gate, Request, TaskFault};

use crate::fault::{Api, Call, Fault};
use crate::stage::Stage;
use crate::{copier, day_two, late, life, tenant};

const IO_ERROR: &str = "Input/output error";

pub fn attach(stage: &Arc<Stage>) {
    let weak = Arc::downgrade(stage);
    let hook = move |request: &Request| intercept(&*weak.upgrade()?, request);
    stage.world.sim.set_hook(hook);
}

fn intercept(stage: &Stage, request: &Request) -> Option<sim::Fault> {
    let call = Call::new(Api::Proxmox, &request.method, &request.route);
    if copier::has_sent(request) && request.is_write() {
        if copier::makes_something(&call) {
            return Some(sim::Fault::refuse(403, "Permission check failed"));
        }
        if let Some(what) = copier::reached(&stage.world.sim.snapshot(), request) {
            stage.violation(format!("a copy reached {what}, with {call}"));
        }
    }
    let life = life_of(stage, request);
    if call.is_clone() && !copier::has_sent(request) {
        tenant::check_clone(stage, request, life);
    }
    day_two::check_start(stage, request);
    let shot = stage.meet(call, life, Some(request))?;
    let delay = || late::delay(stage, request, life, &shot);
    Some(match shot.fault {
        Fault::CrashBefore => sim::Fault::DropBefore,
        Fault::CrashAfter | Fault::ReplyLost => sim::Fault::DropAfter,
        Fault::Refused => sim::Fault::refuse(500, "Internal Server Error"),
        Fault::FailedAfter => sim::Fault::fail_after(596, "Connection timed out"),
        Fault::Stale => sim::Fault::Stale,
        Fault::TaskFails => sim::Fault::task_fails(IO_ERROR),
        Fault::TaskFailsMidway => sim::Fault::Task(TaskFault::FailMidway(IO_ERROR.into())),
        Fault::TaskKilled => sim::Fault::Task(TaskFault::Killed),
        Fault::LockTimesOut => sim::Fault::Task(TaskFault::LockTimeout),
        Fault::CloneWithoutDisks => sim::Fault::Task(TaskFault::Diskless),
        Fault::DiskLeftBehind => sim::Fault::Task(TaskFault::LeaveDisk),
        Fault::Late => sim::Fault::Late(delay()),
        Fault::CrashLate => sim::Fault::Delay(delay()),
        Fault::MissedEvent => return None,
        Fault::StatusErased => {
            let gate = Gate::new();
            let held = gate.clone();
            stage.spawn(|stage| async move {
                stage.erase_status(shot).await;
                gate.release();
            });
            sim::Fault::HoldAfter(held)
        }
    })
}

/// The life that a request is about: it gives its name, its UUID or its VMID.
pub fn life_of(stage: &Stage, request: &Request) -> Option<usize> {
    if copier::has_sent(request) {
        return None;
    }
    let values = || request.params.iter().map(|(_, value)| value);
    if let Some(index) = values().find_map(|value| life::named_in(value)) {
        return Some(index);
    }
    let vmid = request.vmid.or_else(|| {
        let named = ["vmid", "vms", "sid"].map(|name| request.param(name));
        let text = named.into_iter().flatten().next()?;
        text.trim_start_matches("vm:").parse().ok()
    });
    // A VMID may have been a deleted machine's before.
    let mut lives = stage.lives.iter().rev();
    let found = lives.find(|life| {
        let facts = life.facts.lock();
        let has = |uuid: &str| values().any(|value| value.contains(uuid));
        let start = facts.uuid.as_ref().and_then(|uuid| uuid.get(..8));
        !facts.gone && ((vmid.is_some() && facts.vmid == vmid) || start.is_some_and(has))
    });
    found.map(|life| life.index)
}
