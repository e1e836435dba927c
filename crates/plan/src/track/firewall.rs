//! Puts the manifest's firewall in force before a VM's first start, and keeps it so.
//!
//! Once it is in force, it is read only after an edit, or when the VM is being read anyway.

use std::net::IpAddr;
use std::time::Duration;

use capve_api::Firewall;
use capve_proxmox_types::{FirewallEdit, FirewallOptions, FirewallRule, IpSet};

use super::{Needs, World, applied};
use crate::firewall::{self, IpFilters};
use crate::{
    Action, ActionKind, FirewallPart, FirewallProgress, OwnedVm, Problem, Query, Reason, Retry,
    Step, Wait,
};

/// A host's firewall service reads its files this often.
const TAKES_EFFECT: Duration = Duration::from_secs(10);
/// Nothing announces a change to the datacenter's firewall.
const RECHECK: Duration = Duration::from_secs(30);

pub(super) fn followed(world: &World) -> Needs<Reason> {
    let (record, desired) = (world.record, &world.desired);
    let wanted = (desired.firewall())
        .map(|asked| FirewallProgress::InForce(firewall::digest(desired, asked)));
    if record.firewall == wanted && (wanted.is_none() || world.answers.owned_vm().is_none()) {
        return Ok(wanted.map_or(Reason::Ready, |_| Reason::Filtering));
    }
    as_asked(world, world.own_vm()?)?;
    match record.firewall == wanted {
        true => Ok(Reason::Filtering),
        false => Err(Step::Save(record.with(|record| record.firewall = wanted))),
    }
}

/// A VM that starts now is filtered from its first packet.
pub(super) fn ready_for_start(world: &World, vm: &OwnedVm) -> Needs {
    if world.desired.firewall().is_none() && world.record.firewall.is_none() {
        return Ok(());
    }
    as_asked(world, vm)?;
    let left = (world.memory.firewall_changed + TAKES_EFFECT).saturating_sub(world.now);
    if left.is_zero() {
        return Ok(());
    }
    Err(Step::Wait(Wait {
        problem: Problem::new(
            Reason::Configuring,
            "waiting for the host to load the VM's firewall",
        ),
        retry: Retry::After(left),
    }))
}

/// The record says that the firewall is unfinished before anything but a query is done about it.
fn as_asked(world: &World, vm: &OwnedVm) -> Needs {
    let outcome = match world.desired.firewall() {
        Some(asked) => in_force(world, vm, asked),
        None => removed(world, vm),
    };
    let begun = Some(FirewallProgress::Begun);
    outcome.map_err(|step| match step {
        Step::Act(_) | Step::Wait(_) if world.record.firewall != begun => {
            Step::Save(world.record.with(|record| record.firewall = begun))
        }
        step => step,
    })
}

fn in_force(world: &World, vm: &OwnedVm, asked: &Firewall) -> Needs {
    let desired = &world.desired;
    firewall::check(desired)?;
    let datacenter = ask!(world, Query::DatacenterFirewall, DatacenterFirewall(found) => found)?;
    // Proxmox would take the rule and ignore it, so a mistyped name would cut the guest off.
    let mut groups = asked.security_groups.iter();
    if let Some(group) = groups.find(|group| !datacenter.security_groups.contains(*group)) {
        let message = format!(
            "the datacenter has no security group {group}: create it under Datacenter, Firewall, Security Group, \
             or correct spec.firewall.securityGroups"
        );
        return Err(waiting(Reason::SecurityGroupNotFound, message));
    }
    let (options, is_new) = (options(world, vm)?, !world.record.started);
    let filters = IpFilters::of(desired, vm.config(), options, addresses(world, vm)?, is_new);
    done(vm, filters.next_edit(ip_sets(world, vm)?))?;
    done(
        vm,
        firewall::rules(&asked.security_groups, rules(world, vm)?),
    )?;
    done(vm, firewall::options(desired, options))?;
    let nics = firewall::nics(desired, vm.config())?;
    if !nics.is_empty() {
        world.unlocked(vm)?;
    }
    applied(vm, nics, ActionKind::Firewall)?;
    if datacenter.is_enabled {
        return Ok(());
    }
    let message = "the datacenter's firewall is off, so the VM's filters nothing: turn it on under Datacenter, \
                   Firewall, Options, or remove spec.firewall";
    Err(waiting(Reason::FirewallDisabled, message.into()))
}

/// It is turned off first, since without its groups it would drop everything.
fn removed(world: &World, vm: &OwnedVm) -> Needs {
    done(vm, firewall::options(&world.desired, options(world, vm)?))?;
    done(vm, firewall::rules(&[], rules(world, vm)?))?;
    done(vm, IpFilters::default().next_edit(ip_sets(world, vm)?))
}

/// The guest keeps the addresses of its seed, whatever becomes of the claims.
fn addresses(world: &World, vm: &OwnedVm) -> Needs<Vec<IpAddr>> {
    let noted = vm.notes(world.record.uuid).unwrap_or_default().addresses;
    if !noted.is_empty() {
        return Ok(noted);
    }
    Ok(world
        .addresses()?
        .iter()
        .map(|one| one.address.addr())
        .collect())
}

fn done(vm: &OwnedVm, edit: Option<FirewallEdit>) -> Needs {
    edit.map_or(Ok(()), |edit| {
        Err(Action::EditFirewall(vm.clone(), edit).into())
    })
}

fn query(vm: &OwnedVm, part: FirewallPart) -> Query {
    Query::Firewall(vm.host().clone(), vm.vmid(), part)
}

fn options<'a>(world: &World<'a>, vm: &OwnedVm) -> Needs<&'a FirewallOptions> {
    ask!(world, query(vm, FirewallPart::Options), FirewallOptions(options) => options)
}

fn rules<'a>(world: &World<'a>, vm: &OwnedVm) -> Needs<&'a [FirewallRule]> {
    ask!(world, query(vm, FirewallPart::Rules), FirewallRules(rules) => rules.as_slice())
}

fn ip_sets<'a>(world: &World<'a>, vm: &OwnedVm) -> Needs<&'a [IpSet]> {
    ask!(world, query(vm, FirewallPart::IpSets), IpSets(sets) => sets.as_slice())
}

fn waiting(reason: Reason, message: String) -> Step {
    Step::Wait(Wait {
        problem: Problem::new(reason, message),
        retry: Retry::After(RECHECK),
    })
}
