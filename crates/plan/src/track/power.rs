//! A VM that is marked as started: its first start, and from then on whether it runs.

use std::time::Duration;

use super::{Needs, World, applied, locks, provision};
use crate::{Action, ActionKind, Guest, Power, Problem, Reason, Retry, Step, Vm, Wait, hardware};

/// Nothing announces that a lost VM's backup was restored to another VMID.
const LOST_RECHECK: Duration = Duration::from_mins(1);

pub(super) fn running(world: &World) -> Needs<Reason> {
    world.finished(&[ActionKind::Start])?;
    let record = world.record;
    let listed = record
        .vmid
        .and_then(|vmid| world.inventory.guests.get(&vmid));
    // The inventory announces a change only if it has seen the present state.
    let wait = |inventory_agrees, reason, message: String| {
        let problem = Problem::new(reason, message);
        if inventory_agrees {
            Step::Wait(Wait::on_event(problem))
        } else {
            problem.into()
        }
    };
    let vm = match world.vm()? {
        Vm::Foreign(holder) => {
            return Err(lost(
                world,
                &format!(", and its ID now belongs to {holder}"),
            )?);
        }
        Vm::Absent | Vm::Undecided { .. } | Vm::Unproven(_) => return Err(lost(world, "")?),
        Vm::Ours(vm) => vm,
    };
    let (vmid, host) = (vm.vmid(), vm.host());
    match world.power(vm)? {
        // A backup or a migration pauses the guest for a moment.
        Power::Halted(state) if vm.config().lock().is_none() => Err(wait(
            false,
            Reason::VmStopped,
            format!("VM {vmid} on {host} is in the state {state:?}: resume it in Proxmox"),
        )),
        Power::Running | Power::Halted(_) if record.ran => Ok(Reason::Ready),
        Power::Running | Power::Halted(_) => {
            applied(
                vm,
                hardware::autostart(&world.desired, record, vm.config())?,
                ActionKind::Autostart,
            )?;
            Err(Step::Save(record.with(|record| record.ran = true)))
        }
        // The record is older than the VM's first run.
        Power::Stopped
            if !record.ran && vm.notes(record.uuid).is_some_and(|notes| notes.started) =>
        {
            Err(Step::Save(record.with(|record| record.ran = true)))
        }
        Power::Stopped if !record.ran || world.desired.restarts() => {
            world.unlocked_or_hibernated(vm)?;
            if !record.ran
                && world.is_failing(ActionKind::Start)
                && provision::is_outdated(world, vm)?
            {
                world.vmid_settled(Reason::Starting)?;
                return Err(Step::Save(record.with(|record| record.started = false)));
            }
            Err(Action::Start(vm.clone()).into())
        }
        Power::Stopped => {
            let state = if locks::is_hibernated(vm) {
                "hibernated"
            } else {
                "stopped"
            };
            let message =
                format!("VM {vmid} on {host} is {state}: start it, or set restartPolicy to Always");
            Err(wait(
                listed.is_none_or(Guest::is_stopped),
                Reason::VmStopped,
                message,
            ))
        }
    }
}

fn lost(world: &World, what: &str) -> Needs<Step> {
    let vmid = (world.record.vmid.map(|vmid| vmid.to_string())).unwrap_or_default();
    let copy = world.namesakes()?.first().map(|vm| {
        format!(
            " VM {} on {} has its marks, as after a restore from a backup. capve leaves that one alone: to keep the \
             machine, restore it to the VMID {vmid}.",
            vm.vmid, vm.host
        )
    });
    let message = format!(
        "VM {vmid} is gone{what}.{} It is not made again: delete the Machine, or let a MachineHealthCheck replace it",
        copy.unwrap_or_default()
    );
    Ok(Step::Wait(Wait {
        problem: Problem::new(Reason::VmLost, message),
        retry: Retry::After(LOST_RECHECK),
    }))
}
