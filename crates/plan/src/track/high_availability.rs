//! Keeps a running VM in Proxmox HA as the manifest says. Adding a resource boots it, so this comes
//! last. The record tells whether there is an edit, so without one Proxmox is asked nothing.

use std::time::Duration;

use capve_proxmox_types::{HaName, NodeName};

use super::{Needs, World};
use crate::{
    Action, HaProgress, HaSettings, HaSetup, History, OwnedVm, Power, Problem, Query, Reason,
    Record, Retry, Step, Wait, ha_edits, hardware::invalid, pci,
};

/// Nothing announces that a disk was moved or an ISO ejected.
const RECHECK: Duration = Duration::from_mins(1);

/// The name of the VM's own group or rule.
pub(super) fn confinement_name(record: &Record) -> Result<HaName, Problem> {
    HaName::new(format!("capve-{}", record.uuid.simple())).map_err(invalid("highAvailability"))
}

pub(super) fn registered(world: &World) -> Needs<Reason> {
    let (record, history) = (world.record, &world.record.ha_settings);
    let wanted = HaSettings::of(&world.desired, record, world.inventory)?;
    let is_registered = record.ha == Some(HaProgress::Registered);
    match &wanted {
        None if record.ha.is_none() || history.is_only(&None) => return Ok(Reason::Ready),
        Some(_) if is_registered && history.is_only(&wanted) => return Ok(Reason::Registered),
        Some(_) if !is_registered => movable(world, world.own_vm()?)?,
        _ => {}
    }
    // An empty history is complete with this, so what an earlier release registered stays as it is.
    let extended = history.extended(&wanted);
    if extended.is_some() || record.ha.is_none() {
        return Err(Step::Save(record.with(|record| {
            record.ha.get_or_insert(HaProgress::Begun);
            record.ha_settings = extended.unwrap_or_else(|| history.clone());
        })));
    }
    let (vm, name) = (world.own_vm()?, confinement_name(record)?);
    let setup = ask!(world, Query::Ha(vm.vmid(), name.clone()), Ha(setup) => *setup)?;
    // A new manifest may bring the VM back before its removal has ended.
    if is_registered && (wanted.is_none() || !setup.has_resource) {
        return Err(Step::Save(
            record.with(|record| record.ha = Some(HaProgress::Begun)),
        ));
    }
    match &wanted {
        Some(settings) => {
            if !is_registered || ha_edits::are_hosts_edited(history) {
                added(world, vm, &name, setup)?;
            }
            if !history.is_only(&wanted) {
                edited(world, vm, name, settings)?;
            }
        }
        None if setup.has_resource => return Err(Action::RemoveHa(vm.clone()).into()),
        None if setup.has_confinement && !world.memory.unconfined => {
            return Err(Action::UnconfineHa(name, vm.vmid()).into());
        }
        None => {}
    }
    Err(Step::Save(record.with(|record| {
        record.ha = wanted.is_some().then_some(HaProgress::Registered);
        record.ha_settings = History::only(&wanted);
    })))
}

/// The VM is an HA resource, and has a group or rule if it needs one.
fn added(world: &World, vm: &OwnedVm, name: &HaName, setup: HaSetup) -> Needs {
    let (hosts, is_free) = confined_to(world, vm)?;
    // A resource that was there before capve came keeps its group, until the hosts are edited.
    let may_confine = setup.uses_rules
        || !setup.has_resource
        || ha_edits::are_hosts_edited(&world.record.ha_settings);
    let needs_confinement = may_confine && !is_free && !setup.has_confinement;
    if !setup.has_resource && *world.power(vm)? == Power::Stopped {
        let message = "the VM is registered once it runs again, because HA would start it";
        return Err(waiting(Reason::VmStopped, message.into()));
    }
    // A group must exist before its members, a rule after them.
    let (vm, name) = (vm.clone(), name.clone());
    let action = if needs_confinement && !setup.uses_rules {
        Action::AddHaGroup(name, hosts)
    } else if !setup.has_resource {
        let settings = world.desired.high_availability().cloned();
        Action::AddHaResource {
            vm,
            group: (setup.has_confinement && !setup.uses_rules).then_some(name),
            settings: settings.unwrap_or_default(),
        }
    } else if needs_confinement {
        Action::AddHaRule { vm, name, hosts }
    } else {
        return Ok(());
    };
    Err(action.into())
}

/// The resource, and its group or rule, have what was edited.
fn edited(world: &World, vm: &OwnedVm, name: HaName, wanted: &HaSettings) -> Needs {
    let history = &world.record.ha_settings;
    let entries = ask!(world, Query::HaEntries(vm.vmid(), name), HaEntries(all) => all)?;
    let mut edit = entries.limits(history, wanted);
    if edit.is_none() && ha_edits::are_hosts_edited(history) {
        edit = entries.confinement(vm.vmid(), &confined_to(world, vm)?.0);
    }
    edit.map_or(Ok(()), |edit| Err(Action::EditHa(vm.clone(), edit).into()))
}

/// The allowed hosts that could run the VM, and whether that is any host. HA itself would try each,
/// and give up after a few.
fn confined_to(world: &World, vm: &OwnedVm) -> Needs<(Vec<NodeName>, bool)> {
    let with_devices = pci::in_config(vm.config()).next().is_some();
    let equipment = ask!(world, Query::Equipment { with_devices }, Equipment(facts) => facts)?;
    let (mut hosts, is_any) =
        ha_edits::allowed_hosts(&world.desired, world.record, world.inventory)?;
    hosts.retain(|host| equipment.could_run(host, vm));
    if hosts.is_empty() {
        hosts.push(vm.host().clone());
    }
    let is_free = is_any && hosts.len() == world.inventory.hosts.len();
    Ok((hosts, is_free))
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
