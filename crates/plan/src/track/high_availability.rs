//! Registers a running VM with Proxmox HA. Adding a resource boots it, so this comes last.

use std::time::Duration;

use capve_proxmox_types::{HaName, NodeName};

use super::{Needs, World};
use crate::{
    Action, HaProgress, OwnedVm, Power, Problem, Query, Reason, Record, Retry, Step, Wait,
    hardware::invalid, pci,
};

/// Nothing announces that a disk was moved or an ISO ejected.
const RECHECK: Duration = Duration::from_mins(1);

/// The name of the VM's own group or rule.
pub(super) fn confinement_name(record: &Record) -> Result<HaName, Problem> {
    HaName::new(format!("capve-{}", record.uuid.simple())).map_err(invalid("highAvailability"))
}

pub(super) fn registered(world: &World) -> Needs<Reason> {
    let (record, desired) = (world.record, &world.desired);
    if record.ha == Some(HaProgress::Registered) {
        return Ok(Reason::Registered);
    }
    let crate::Vm::Ours(vm) = world.vm()? else {
        let lost = Problem::new(Reason::VmLost, "the VM is gone");
        return Err(Step::Wait(Wait::on_event(lost)));
    };
    movable(world, vm)?;
    let name = confinement_name(record)?;
    let setup = ask!(world, Query::Ha(vm.vmid(), name.clone()), Ha(setup) => setup)?;
    let hosts = confined_to(world, vm)?;
    let confined = hosts.is_none() || setup.has_confinement;
    // A group or rule can outlive its VM.
    if !confined && record.ha.is_none() {
        return Err(Step::Save(
            record.with(|record| record.ha = Some(HaProgress::Begun)),
        ));
    }
    let hosts = hosts.unwrap_or_default();

    // A group must exist before its members, a rule after them.
    let group = (!setup.uses_rules && (setup.has_confinement || !confined)).then(|| name.clone());
    if !setup.has_resource {
        if *world.power(vm)? == Power::Stopped {
            let message = "the VM is registered once it runs again, because HA would start it";
            return Err(waiting(Reason::VmStopped, message.into()));
        }
        if group.is_some() && !confined {
            return Err(Action::AddHaGroup(name, hosts).into());
        }
        let settings = desired.high_availability().cloned().unwrap_or_default();
        return Err(Action::AddHaResource {
            vm: vm.clone(),
            group,
            settings,
        }
        .into());
    }
    if setup.uses_rules && !confined {
        return Err(Action::AddHaRule {
            vm: vm.clone(),
            name,
            hosts,
        }
        .into());
    }
    Err(Step::Save(
        record.with(|record| record.ha = Some(HaProgress::Registered)),
    ))
}

/// The allowed hosts that could run the VM, unless that is every host. HA itself would try any, and
/// give up after a few.
fn confined_to(world: &World, vm: &OwnedVm) -> Needs<Option<Vec<NodeName>>> {
    let with_devices = pci::in_config(vm.config()).next().is_some();
    let equipment = ask!(world, Query::Equipment { with_devices }, Equipment(facts) => facts)?;
    let desired = &world.desired;
    let allowed = desired.allowed_hosts(desired.binding_domain(world.record))?;
    let all = world.inventory.hosts.keys();
    let mut hosts: Vec<_> = all
        .filter(|host| allowed.is_empty() || allowed.contains(&host.as_str()))
        .filter(|host| equipment.could_run(host, vm))
        .cloned()
        .collect();
    if hosts.is_empty() {
        hosts.push(vm.host().clone());
    }
    let is_free = allowed.is_empty() && hosts.len() == world.inventory.hosts.len();
    Ok((!is_free).then_some(hosts))
}

/// HA would start the VM on another host, where a local volume is missing.
fn movable(world: &World, vm: &OwnedVm) -> Needs {
    let volumes = vm.config().drives().filter_map(|(_, drive)| drive.volume());
    let (isos, disks): (Vec<_>, Vec<_>) = volumes
        .filter(|volume| !world.inventory.is_shared(volume.storage()))
        .partition(|volume| volume.is_iso());
    if let Some(disk) = disks.first() {
        let message = format!(
            "HA could not restart the VM on another host, because {disk} is local to {}, so it is not registered: \
             use shared storage, or remove highAvailability",
            vm.host()
        );
        return Err(waiting(Reason::LocalDisks, message));
    }
    match isos.first() {
        Some(iso) => {
            let message = format!(
                "the VM is registered once the local ISO {iso} is out of its drive. An ejected seed goes when the \
                 Node joins; one that is scrubbed or kept needs a shared seedStorage"
            );
            Err(waiting(Reason::LocalSeed, message))
        }
        None => Ok(()),
    }
}

fn waiting(reason: Reason, message: String) -> Step {
    Step::Wait(Wait {
        problem: Problem::new(reason, message),
        retry: Retry::After(RECHECK),
    })
}
