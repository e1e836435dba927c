//! Keeps a group's anti-affinity rule in step with its machines and its hosts.
//!
//! Every member works out the whole rule, so whichever notices a change writes it. The record tells
//! whether there is one, so otherwise the rule is read only when the VM is being read anyway.

use super::{Needs, World};
use crate::claims::short_digest;
use crate::separation::{HaRules, Hosts, SeparationRecord};
use crate::{Action, ActionKind, HaProgress, Problem, Query, Reason, Step, Wait};

pub(super) fn followed(world: &World) -> Needs<Reason> {
    let (record, desired) = (world.record, &world.desired);
    let is_asked =
        desired.spec.enforces_anti_affinity() && record.ha == Some(HaProgress::Registered);
    let group = desired.group_name.filter(|_| is_asked);
    let Some(noted) = record
        .separation
        .as_ref()
        .filter(|noted| Some(&*noted.group) == group)
    else {
        left(world)?;
        let first = group.map(|group| SeparationRecord {
            group: group.into(),
            followed: None,
            is_member: false,
        });
        if first == record.separation {
            return Ok(Reason::Ready);
        }
        return Err(Step::Save(record.with(|record| record.separation = first)));
    };
    let mut hosts = Hosts::default();
    for (name, host) in &world.inventory.hosts {
        if host.is_down() {
            hosts.down.insert(name);
        } else if !desired.is_cordoned(name.as_str()) {
            hosts.usable.insert(name);
        }
    }
    let followed = Some(short_digest(&format!("{:?} {hosts:?}", desired.peers)));
    if noted.followed != followed || world.answers.owned_vm().is_some() {
        let Some(rules) = rules(world, noted)? else {
            let message = "highAvailability.enforceAntiAffinity needs HA rules, which come with Proxmox VE 9 once no HA group is left";
            return Err(Step::Wait(Wait {
                problem: Problem::new(Reason::ProxmoxTooOld, message),
                retry: super::SELDOM,
            }));
        };
        let members = rules.members(desired.peers, &hosts);
        let is_member = record.vmid.is_some_and(|vmid| members.contains(&vmid));
        if let Some(rule) = rules.edit(noted.rule_name(record)?, members) {
            world.own_vm()?;
            return Err(Action::Separate(rule).into());
        }
        let current = SeparationRecord {
            followed,
            is_member,
            ..noted.clone()
        };
        if current != *noted {
            return Err(Step::Save(
                record.with(|record| record.separation = Some(current)),
            ));
        }
    }
    if noted.is_member {
        return Ok(Reason::Enforced);
    }
    let message = "the VM is in no anti-affinity rule, since that could stop a recovery or a maintenance. It joins when \
                   it and another of its group each have a host of their own, and a spare one that is up and not cordoned";
    Err(Step::Wait(Wait::on_event(Problem::new(
        Reason::NoSpareHost,
        message,
    ))))
}

/// The record's VMID is in no rule of its group. Only that VMID is taken out, so it needs no VM.
pub(super) fn left(world: &World) -> Needs {
    let record = world.record;
    let (Some(noted), Some(vmid)) = (&record.separation, record.vmid) else {
        return Ok(());
    };
    let name = noted.rule_name(record)?;
    if world.has_given_up(ActionKind::Separate) {
        let message = format!(
            "VM {vmid} could not be taken out of the HA rule {name}: see `ha-manager rules config`"
        );
        return world.warned(Reason::LeftBehind, message);
    }
    let Some(rules) = rules(world, noted)? else {
        return Ok(());
    };
    let mut vms = rules
        .separation
        .as_ref()
        .map(|rule| rule.vms.clone())
        .unwrap_or_default();
    vms.retain(|member| *member != vmid && rules.managed.contains(member));
    rules
        .edit(name, vms)
        .map_or(Ok(()), |rule| Err(Action::Separate(rule).into()))
}

/// `None` while the cluster has no rules.
fn rules<'a>(world: &World<'a>, noted: &SeparationRecord) -> Needs<Option<&'a HaRules>> {
    let name = noted.rule_name(world.record)?;
    ask!(world, Query::HaRules(name), HaRules(rules) => rules.as_deref())
}
