//! A VM's firewall, from before its first start to its removal.

use capve_plan::{ActionKind, Answer, FirewallPart, Power, Query, Reason, Track};
use capve_proxmox_types::{
    DatacenterFirewall, FirewallEdit, FirewallOptions, FirewallRule, IpSet, IpSetEntry,
};
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::{Value, json};

use crate::edits::at_rest;
use crate::stage::*;
use crate::support::seeded;

const GROUPS: [&str; 4] = ["g1", "g2", "g3", "g4"];

/// The stage's firewall. It checks after each write that the guest has not been cut off.
#[derive(Default)]
pub struct Firewall {
    is_off: bool,
    options: FirewallOptions,
    rules: Vec<FirewallRule>,
    sets: Vec<IpSet>,
}

impl Firewall {
    pub fn answer(&mut self, query: &Query) -> Answer {
        // As in Proxmox, each rule carries a digest of the whole list.
        let digest = self.groups().join(" ");
        for (position, rule) in (0..).zip(&mut self.rules) {
            (rule.position, rule.digest) = (position, digest.clone());
        }
        match query {
            Query::Firewall(.., FirewallPart::Options) => {
                Answer::FirewallOptions(self.options.clone())
            }
            Query::Firewall(.., FirewallPart::Rules) => Answer::FirewallRules(self.rules.clone()),
            Query::Firewall(.., FirewallPart::IpSets) => Answer::IpSets(self.sets.clone()),
            _ => Answer::DatacenterFirewall(DatacenterFirewall {
                is_enabled: !self.is_off,
                security_groups: GROUPS.map(String::from).into(),
            }),
        }
    }

    pub fn carry_out(&mut self, edit: FirewallEdit) {
        use FirewallEdit::*;
        match edit {
            SetOptions { values, .. } => {
                let values = values.into_iter().map(|(k, v)| (k.into(), v.into()));
                self.options.values.extend(values);
            }
            AddGroup { group, comment } => self.rules.insert(0, rule(&group, Some(comment))),
            MoveRule {
                position, before, ..
            } => self.rules[position as usize..before as usize].rotate_left(1),
            RemoveRule { position, .. } => drop(self.rules.remove(position as usize)),
            AddSet { name, comment } => self.sets.push(IpSet {
                name,
                comment: Some(comment.into()),
                entries: Vec::new(),
            }),
            RenameSet { from, to } => self.set(&from).name = to,
            RemoveSet { name } => self.sets.retain(|set| set.name != name),
            AddEntry { set, cidr, comment } => {
                self.set(&set).entries.push(entry(&cidr, Some(comment)))
            }
            RemoveEntry { set, cidr } => self.set(&set).entries.retain(|one| one.cidr != cidr),
        }
        let is_own_filter =
            |set: &&IpSet| set.name.starts_with("ipfilter-") && set.comment.is_some();
        for set in self.sets.iter().filter(is_own_filter) {
            assert!(set.entries.iter().any(|one| one.cidr == "192.0.2.10/32"));
        }
    }

    fn set(&mut self, name: &str) -> &mut IpSet {
        self.sets.iter_mut().find(|set| set.name == name).unwrap()
    }

    fn groups(&self) -> Vec<&str> {
        Vec::from_iter(self.rules.iter().flat_map(|rule| rule.group.as_deref()))
    }

    fn sources(&mut self) -> Vec<&str> {
        let entries = self.set("ipfilter-net0").entries.iter();
        entries.map(|entry| entry.cidr.as_str()).collect()
    }
}

fn rule(group: &str, comment: Option<&str>) -> FirewallRule {
    FirewallRule {
        group: Some(group.into()),
        is_enabled: true,
        comment: comment.map(String::from),
        ..FirewallRule::default()
    }
}

fn entry(cidr: &str, comment: Option<&str>) -> IpSetEntry {
    IpSetEntry {
        cidr: cidr.into(),
        comment: comment.map(String::from),
    }
}

fn spec(groups: &[&str], ranges: &[&str]) -> Value {
    json!({"firewall": {"securityGroups": groups, "ipFilter": {"allowedRanges": ranges}}})
}

#[test]
fn a_new_vm_starts_only_when_its_firewall_is_in_force() {
    let mut stage = Stage::new(spec(&["typo"], &[]));
    stage.proxmox.firewall.is_off = true;
    assert_eq!(stage.play(Track::Run).1, Reason::SecurityGroupNotFound);
    stage.respecify(spec(&GROUPS, &[]));
    assert_eq!(stage.play(Track::Run).1, Reason::FirewallDisabled);
    stage.proxmox.firewall.is_off = false;
    stage.expect(Track::Run, "", Reason::Configuring);
    assert_eq!(stage.proxmox.power, Power::Stopped);
    assert_eq!(stage.proxmox.firewall.groups(), GROUPS);
    assert!(stage.proxmox.get("net0").ends_with("firewall=1"));
    stage.now += A_WHILE;
    stage.expect(Track::Run, "start", Reason::Ready);
    stage.expect(Track::Firewall, "", Reason::Filtering);
}

#[test]
fn a_filter_that_comes_with_the_template_gets_the_machines_addresses() {
    let mut stage = Stage::new(json!({"firewall": {}}));
    stage.proxmox.firewall.sets.push(IpSet {
        name: "ipfilter-net0".into(),
        comment: None,
        entries: vec![entry("192.0.2.99", None)],
    });
    stage.finish(Track::Run);
    assert_eq!(stage.proxmox.firewall.sources(), ["192.0.2.10/32"]);

    let mut stage = Stage::new(json!({"firewall": {}}));
    stage.proxmox.firewall.options.values = [("ipfilter".into(), "1".into())].into();
    stage.finish(Track::Run);
    assert_eq!(stage.proxmox.firewall.sources(), ["192.0.2.10/32"]);
}

#[test]
fn a_bad_edit_changes_nothing_on_a_running_vm() {
    let mut stage = at_rest(spec(&["g1"], &[]));
    for (spec, reason) in [
        (spec(&["g2", "typo"], &[]), Reason::SecurityGroupNotFound),
        (spec(&["g2"], &["nonsense"]), Reason::InvalidSpec),
        (spec(&["g1"], &[]), Reason::Filtering),
    ] {
        stage.respecify(spec);
        stage.expect(Track::Firewall, "", reason);
    }
}

#[test]
fn a_fault_at_any_step_of_an_edit_is_undone_by_taking_the_edit_back() {
    for (step, fault) in (1..50).flat_map(|step| {
        [Fault::Crash, Fault::LostReply, Fault::LostRequest].map(|fault| (step, fault))
    }) {
        for back in [json!({}), spec(&["g1"], &[])] {
            let mut stage = at_rest(back.clone());
            stage.respecify(spec(&["g2", "g1", "g3"], &["10.1.2.3/8"]));
            stage.fault = Some((stage.steps + step, fault));
            stage.attempt(Track::Firewall);
            stage.fault = None;
            stage.restart();
            stage.respecify(back.clone());
            stage.finish(Track::Firewall);

            let firewall = &mut stage.proxmox.firewall;
            let is_on = firewall
                .options
                .values
                .get("enable")
                .is_some_and(|on| on == "1");
            if back == json!({}) {
                assert!(!is_on && firewall.rules.is_empty() && firewall.sets.is_empty());
            } else {
                assert!(is_on && firewall.groups() == ["g1"], "{fault:?} at {step}");
                assert_eq!(firewall.sources(), ["192.0.2.10/32"]);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_edit_of_the_groups_ends_in_one_pass_and_keeps_an_admins_rule(
        old in subsequence(&GROUPS[..], 0..=4).prop_shuffle(),
        new in subsequence(&GROUPS[..], 0..=4).prop_shuffle(),
        place in 0..5_usize,
    ) {
        let mut stage = at_rest(spec(&old, &[]));
        let theirs = rule("theirs", None);
        stage.proxmox.firewall.rules.insert(place.min(old.len()), theirs);
        let writes = stage.proxmox.count(ActionKind::Firewall);
        stage.respecify(spec(&new, &[]));
        prop_assert_eq!(stage.play(Track::Firewall).1, Reason::Filtering);
        prop_assert_eq!(stage.proxmox.count(ActionKind::Firewall) == writes, old == new);
        let mut groups = stage.proxmox.firewall.groups();
        groups.remove(groups.iter().position(|group| *group == "theirs").unwrap());
        prop_assert_eq!(groups, new);
    }
}
