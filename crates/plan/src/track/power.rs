//! A VM that is marked as started: its first start, and from then on whether it runs.

use capve_api::RestartPolicy;

use super::{Needs, applied};
use crate::{Action, Guest, Power, Problem, Purpose, Reason, Step, Vm, Wait, World, hardware};

pub(super) fn running(world: &World) -> Needs<Reason> {
    world.finished(&[Purpose::Start])?;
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
    let lost = |what: String| {
        let vmid = record.vmid.map(|vmid| vmid.to_string()).unwrap_or_default();
        let message = format!(
            "VM {vmid} is gone{what}. It is not made again: delete the Machine, or let a MachineHealthCheck replace it"
        );
        wait(true, Reason::VmLost, message)
    };
    let vm = match world.vm()? {
        Vm::Absent => return Err(lost(String::new())),
        Vm::Foreign(holder) => return Err(lost(format!(", and its ID now belongs to {holder}"))),
        Vm::Undecided { .. } => return Err(lost(String::new())),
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
                hardware::autostart(&world.subject, record, vm.config())?,
                Purpose::Autostart,
            )?;
            Err(Step::Save(record.with(|record| record.ran = true)))
        }
        Power::Stopped
            if !record.ran || world.subject.spec.restart_policy() == RestartPolicy::Always =>
        {
            world.unlocked(vm)?;
            Err(Action::Start(vm.clone()).into())
        }
        Power::Stopped => {
            let message =
                format!("VM {vmid} on {host} is stopped: start it, or set restartPolicy to Always");
            Err(wait(
                listed.is_none_or(Guest::is_stopped),
                Reason::VmStopped,
                message,
            ))
        }
    }
}
