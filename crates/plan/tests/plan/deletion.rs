//! When a deletion is abandoned, and what becomes of a destroyed VM's HA rule.

use std::collections::BTreeSet;
use std::time::Duration;

use capve_plan::abandonment::{Deletion, Verdict};
use capve_plan::{HaRuleEdit, Problem, Reason, ha_rule_edit, is_own_ha_rule};
use capve_proxmox_types::HaRule;

use crate::support::*;

#[test]
fn only_a_person_or_a_dead_host_ends_the_wait_for_a_vm() {
    use Reason::*;
    for (reason, minutes, is_abandoned, expected) in [
        (CopiedObject, 0, false, "finished"),
        (Deleting, 4, true, "wait"),
        (Deleting, 6, true, "tombstone"),
        (DeletionFailed, 0, true, "tombstone"),
        (DeletionFailed, 60, false, "wait"),
        (HostUnreachable, 29, false, "wait"),
        (HostUnreachable, 30, false, "tombstone"),
        (OwnerUnproven, 60, false, "wait"),
        (OwnerUnproven, 0, true, "leave"),
    ] {
        let deletion = Deletion {
            is_site_lost: false,
            awaits_withdrawal: false,
            has_lasted: Duration::from_mins(minutes),
            is_abandoned,
            abandon_after: Some(Duration::from_mins(30)),
        };
        let verdict = match deletion.verdict(Err(Problem::new(reason, "").into())) {
            Verdict::Finished => "finished",
            Verdict::Wait(_) => "wait",
            Verdict::Tombstone(_) => "tombstone",
            Verdict::LeaveBehind => "leave",
        };
        assert_eq!(verdict, expected, "{reason} after {minutes} min");
    }
}

#[test]
fn a_silent_site_is_given_up_only_while_another_answers() {
    for is_site_lost in [false, true] {
        let deletion = Deletion {
            is_site_lost,
            awaits_withdrawal: false,
            has_lasted: Duration::from_mins(30),
            is_abandoned: false,
            abandon_after: Some(Duration::from_mins(30)),
        };
        let verdict = |reason| deletion.verdict(Err(Problem::new(reason, "").into()));
        for reason in [Reason::ProxmoxUnreachable, Reason::ProxmoxError] {
            assert_eq!(
                matches!(verdict(reason), Verdict::Tombstone(_)),
                is_site_lost
            );
        }
        assert!(matches!(verdict(Reason::Unauthorized), Verdict::Wait(_)));
    }
}

#[test]
fn only_a_person_abandons_a_machine_whose_replacement_would_land_on_the_lost_site() {
    for is_abandoned in [false, true] {
        let deletion = Deletion {
            is_site_lost: true,
            awaits_withdrawal: true,
            has_lasted: Duration::from_mins(60),
            is_abandoned,
            abandon_after: Some(Duration::from_mins(30)),
        };
        let verdict = deletion.verdict(Err(Problem::new(Reason::ProxmoxUnreachable, "").into()));
        assert_eq!(matches!(verdict, Verdict::Tombstone(_)), is_abandoned);
    }
}

#[test]
fn an_ha_rule_stays_only_for_other_guests_that_ha_still_manages() {
    let rule = |vms: &[u32]| HaRule {
        name: parse("ha-group-capve-1"),
        nodes: Default::default(),
        vms: vms.iter().copied().map(id).collect(),
        containers: BTreeSet::new(),
        strict: true,
        comment: None,
        digest: None,
    };
    let edit = |vms| ha_rule_edit(&rule(vms), id(100), &[id(100), id(101)].into());
    assert_eq!(edit(&[100, 102]), HaRuleEdit::Delete);
    assert_eq!(edit(&[100, 101, 102]), HaRuleEdit::Update(rule(&[101])));
    assert_eq!(edit(&[101]), HaRuleEdit::Keep);
    assert!(is_own_ha_rule(&rule(&[]), &parse("capve-1")));
    assert!(!is_own_ha_rule(&rule(&[]), &parse("capve-2")));
}
