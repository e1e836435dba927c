//! Takes a destroyed VM out of its HA rule. Before Proxmox VE 9.1 a destroy leaves the rule, which
//! would bind the next VM with that ID.

use std::collections::BTreeSet;

use capve_proxmox_types::{HaName, HaRule, VmId};

#[derive(Debug, PartialEq, Eq)]
pub enum HaRuleEdit {
    Delete,
    Update(HaRule),
    Keep,
}

/// Whether capve made `rule` under `name`. The upgrade from Proxmox VE 8 turns groups into rules.
pub fn is_own_ha_rule(rule: &HaRule, name: &HaName) -> bool {
    rule.name == *name || rule.name.as_str() == format!("ha-group-{name}")
}

/// A rule that an admin has put other guests in stays for them. Proxmox refuses an update that
/// names a guest that is no longer `managed` by HA.
pub fn ha_rule_edit(found: &HaRule, destroyed: VmId, managed: &BTreeSet<VmId>) -> HaRuleEdit {
    let stays = |member: &VmId| *member != destroyed && managed.contains(member);
    let mut rule = found.clone();
    rule.vms.retain(stays);
    rule.containers.retain(stays);
    if rule.vms.is_empty() && rule.containers.is_empty() {
        HaRuleEdit::Delete
    } else if rule == *found {
        HaRuleEdit::Keep
    } else {
        HaRuleEdit::Update(rule)
    }
}
