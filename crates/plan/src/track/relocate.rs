//! Migrates a VM that has run, when a maintenance or a person asks for that.
//!
//! The move is recorded before it is sent. That holds its room on the target and its place among the
//! site's migrations, through any restart. Whatever fails, the VM is only ever left where it is.

use std::time::Duration;

use capve_proxmox_types::NodeName;

use super::{Needs, World};
use crate::relocation::{self, Goal, Move};
use crate::{Action, ActionKind, OwnedVm, Power, Problem, Query, Reason, Retry, Step, Vm, Wait};

/// HA takes a request within two of its rounds, unless the host's workers are busy.
const HA_PATIENCE: Duration = Duration::from_mins(2);
const SOON: Retry = Retry::After(Duration::from_secs(3));

pub(super) fn settled(world: &World) -> Needs<Reason> {
    let (record, desired) = (world.record, &world.desired);
    if let Some(moving) = &record.moving {
        return Err(continued(world, moving)?);
    }
    let listed = || Some(&world.inventory.guests.get(&record.vmid?)?.host);
    let Some(host) = world.memory.host.as_ref().or_else(listed) else {
        return Ok(Reason::Ready);
    };
    let displaced_from = relocation::still_displaced_from(desired, record, host);
    if displaced_from != record.displaced_from {
        // The inventory lags, and must not end a return that has yet to be made.
        world.own_vm()?;
        return Err(Step::Save(
            record.with(|record| record.displaced_from = displaced_from),
        ));
    }
    let Some(goal) = Goal::of(desired, record, host) else {
        return Ok(Reason::Ready);
    };
    if let Some(wait) = world.memory.backoff(ActionKind::Relocate, world.now) {
        return Err(Step::Wait(wait));
    }
    // This costs no request, so a host's other machines can ask it often.
    if !ask!(world, Query::MayMigrate(goal.max_parallel), Flag(is_free) => *is_free)? {
        let problem = Problem::new(
            Reason::WaitingToMigrate,
            "waiting for other migrations to end",
        );
        return Err(Step::Wait(Wait {
            problem,
            retry: SOON,
        }));
    }
    let vm = world.own_vm()?;
    crate::placement::check_movable(vm, world.inventory)?;
    world.unlocked(vm)?;
    let is_drained = goal.host.is_none();
    let moving =
        ask!(world, Query::Destination(Box::new(vm.clone()), goal), Move(chosen) => chosen)?;
    Err(Step::Save(record.with(|record| {
        if is_drained && !record.displaced_from.contains(&moving.from) {
            record.displaced_from.push(moving.from.clone());
        }
        record.moving = Some(moving.clone());
    })))
}

fn continued(world: &World, moving: &Move) -> Needs<Step> {
    let (record, memory) = (world.record, world.memory);
    let ended = || Step::Save(record.with(|record| record.moving = None));
    let under_way = || waiting(world, &moving.to);
    world
        .finished(&[ActionKind::Relocate])
        .map_err(|_| under_way())?;
    let Vm::Ours(vm) = world.vm()? else {
        return Ok(ended());
    };
    match world.unlocked(vm) {
        Ok(()) => {}
        Err(Step::Wait(wait))
            if wait.problem.reason == Reason::VmLocked && vm.config().lock() == Some("migrate") =>
        {
            return Ok(under_way());
        }
        // A backup, or a lock that only root can clear, must not hold up the site's other migrations.
        Err(Step::Wait(_)) => return Ok(ended()),
        Err(query) => return Err(query),
    }
    if *vm.host() != moving.from {
        return Ok(ended());
    }
    if world.is_failing(ActionKind::Relocate) {
        if let Some(failure) = memory.last_failure(ActionKind::Relocate) {
            world.warned(
                failure.reason,
                format!(
                    "VM {} stays on {}: {}",
                    vm.vmid(),
                    moving.from,
                    failure.message
                ),
            )?;
        }
        return Ok(ended());
    }
    match memory.move_requested {
        Some(at) if world.now < at + HA_PATIENCE => return Ok(under_way()),
        Some(_) => {
            let message = format!(
                "HA has not moved VM {} from {} to {}: see `ha-manager status`, and the tasks of {1}. capve keeps trying",
                vm.vmid(),
                moving.from,
                moving.to
            );
            world.warned(Reason::MigrationFailed, message)?;
            return Ok(ended());
        }
        None => {}
    }
    // Of two requests, the later could land when the VM has come back.
    world.vmid_settled(Reason::Migrating)?;
    if !is_still_wanted(world, moving) {
        return Ok(ended());
    }
    migration(world, vm, &moving.to)
}

/// The record is input, and older than the manifests, so its target is held against them.
fn is_still_wanted(world: &World, moving: &Move) -> bool {
    let (desired, to) = (&world.desired, moving.to.as_str());
    let allowed = desired.allowed_hosts(desired.binding_domain(world.record));
    let leads_there = |goal: Goal| {
        goal.host.as_deref().is_none_or(|host| host == to)
            && (goal.is_return || !desired.is_cordoned(to))
    };
    allowed.is_ok_and(|hosts| hosts.is_empty() || hosts.contains(&to))
        && !world.inventory.is_down(&moving.to)
        && Goal::of(desired, world.record, &moving.from).is_some_and(leads_there)
}

fn migration(world: &World, vm: &OwnedVm, target: &NodeName) -> Needs<Step> {
    let is_live = *world.power(vm)? != Power::Stopped;
    let is_filtered = vm
        .config()
        .nics()
        .any(|(_, nic)| nic.flag("firewall") == Some(true));
    let with_connections = is_live
        && is_filtered
        && ask!(world, Query::Version, Version(version) => version.major >= 9)?;
    Ok(Action::Relocate {
        vm: vm.clone(),
        target: target.clone(),
        is_live,
        with_connections,
    }
    .into())
}

fn waiting(world: &World, target: &NodeName) -> Step {
    let problem = match world.memory.unreached.last() {
        Some(host) => Problem::new(
            Reason::MigrationFailed,
            format!(
                "trying {target}, after a migration to {host} failed: see the machine's events"
            ),
        ),
        None => Problem::new(Reason::Migrating, format!("migrating the VM to {target}")),
    };
    // Only a task of our own announces its end.
    let has_task = world.finished(&[ActionKind::Relocate]).is_err();
    Step::Wait(Wait {
        problem,
        retry: if has_task { Retry::OnEvent } else { SOON },
    })
}
