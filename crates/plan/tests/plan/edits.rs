//! Edits that reach a VM that has run.

use capve_api::fields::{Applies, MACHINE};
use capve_plan::{ActionKind, Reason, Track};
use capve_proxmox_types::ErrorKind;
use serde_json::{Value, json};

use crate::recipe::everything;
use crate::stage::*;

const TRACKS: [Track; 3] = [Track::Firewall, Track::Edits, Track::HighAvailability];

/// A machine whose Node has joined, and for which nothing is left to do.
pub fn at_rest(spec: Value) -> Stage {
    let mut stage = Stage::running(spec);
    stage.finish(Track::RetireSeed { joined: true });
    follow(&mut stage);
    stage
}

pub fn follow(stage: &mut Stage) -> String {
    TRACKS.map(|track| stage.finish(track)).concat()
}

/// The notes above capve's block.
fn notes(stage: &Stage) -> &str {
    let (above, _) = stage
        .proxmox
        .get("description")
        .split_once("capve-id: ")
        .unwrap();
    above.trim_end()
}

#[test]
fn an_edit_is_acted_on_exactly_if_its_row_is_live() {
    let mut values = everything();
    values["description"] = json!("new");
    values["pool"] = json!("k8s");
    values["highAvailability"] = json!({});
    values["firewall"] = json!({});
    for field in MACHINE {
        let is_live = field.applies == Applies::Live;
        let Some(value) = values.get(field.name) else {
            assert!(!is_live, "give {} a value here", field.name);
            continue;
        };
        let mut stage = at_rest(json!({}));
        stage.respecify(json!({field.name: value}));
        assert_eq!(!follow(&mut stage).is_empty(), is_live, "{}", field.name);
    }
}

#[test]
fn a_machine_at_rest_asks_nothing_and_one_of_an_earlier_release_is_only_noted() {
    let mut stage = at_rest(json!({"tags": ["a"], "highAvailability": {}, "firewall": {}}));
    let steps = |stage: &mut Stage| {
        stage.restart();
        let before = stage.steps;
        assert_eq!(follow(stage), "");
        stage.steps - before
    };
    assert_eq!(steps(&mut stage), TRACKS.len());

    stage.record.firewall = None;
    // That release would have ignored these edits.
    for spec in [
        json!({"pool": "b", "highAvailability": {"maxRestart": 3}}),
        json!({}),
    ] {
        stage.respecify(spec);
        (stage.record.live, stage.record.ha_settings) = Default::default();
        assert_eq!(steps(&mut stage), TRACKS.len() + 2);
        assert_eq!(steps(&mut stage), TRACKS.len());
    }
}

#[test]
fn only_the_manifests_own_tags_go_and_only_edited_fields_are_written() {
    let mut stage = at_rest(json!({"tags": ["Old", "kept", "capve"], "startOnHostBoot": true}));
    let changes = [("tags", "OLD;Theirs;capve;kept"), ("onboot", "0")];
    stage.proxmox.edit(&changes);
    stage.respecify(json!({"tags": ["kept", "new"], "startOnHostBoot": true}));
    stage.expect(Track::Edits, "edit", Reason::Ready);
    let written = ["tags", "onboot"].map(|key| stage.proxmox.get(key));
    assert_eq!(written, ["Theirs;capve;kept;new", "0"]);
}

#[test]
fn a_description_is_replaced_where_it_stands() {
    // The old description, the notes as an admin left them, the new one, and the outcome.
    for (old, found, new, wanted) in [
        ("one", "one", "two", "two"),
        ("one", "above\none\nbelow", "two", "above\ntwo\nbelow"),
        ("one", "one, reworded", "two", "two\n\none, reworded"),
        ("one", "one", "one\ntwo", "one\ntwo"),
        ("one\ntwo", "one\ntwo", "two", "two"),
        (" one \r\ntwo\n", "one\ntwo", "é", "é"),
        ("one", "one\n\ntheirs", "", "theirs"),
        ("one", "theirs", "", "theirs"),
        ("", "", "capve-id: 1", "capve-id : 1"),
    ] {
        let mut stage = at_rest(json!({"description": old}));
        let block = &stage.proxmox.get("description")[notes(&stage).len()..];
        let rest = format!("{}\n\nunder", block.trim());
        (stage.proxmox).edit(&[("description", &format!("{found}\n\n{rest}"))]);
        stage.respecify(json!({"description": new}));
        assert_eq!(stage.play(Track::Edits).1, Reason::Ready, "{found:?}");
        assert_eq!(
            stage.proxmox.get("description"),
            format!("{wanted}\n\n{rest}")
        );
    }
}

#[test]
fn a_description_never_pushes_out_an_admins_notes() {
    let mut stage = at_rest(json!({}));
    let long = format!(
        "{}\n\n{}",
        "x".repeat(5000),
        stage.proxmox.get("description")
    );
    stage.proxmox.edit(&[("description", &long)]);
    stage.respecify(json!({"description": "y".repeat(5000)}));
    stage.expect(Track::Edits, "", Reason::InvalidSpec);
}

#[test]
fn a_vm_leaves_only_a_pool_that_the_manifest_named() {
    for (found, actions, left) in [("a", "change_pool", None), ("theirs", "", Some("theirs"))] {
        let mut stage = at_rest(json!({"pool": "a"}));
        stage.proxmox.pool = Some(found.into());
        stage.respecify(json!({}));
        stage.expect(Track::Edits, actions, Reason::Ready);
        assert_eq!(stage.proxmox.pool.as_deref(), left);
    }
}

#[test]
fn a_failure_domain_that_is_removed_takes_no_vm_out_of_its_pool() {
    let mut stage = at_rest(json!({"pool": "a"}));
    stage.respecify(json!({}));
    stage.failure_domain = Some("gone");
    stage.expect(Track::Edits, "", Reason::InvalidSpec);
}

#[test]
fn an_edit_waits_out_a_lock_and_one_that_is_refused_can_be_taken_back() {
    let mut stage = at_rest(json!({}));
    stage.respecify(json!({"tags": ["a"], "pool": "typo"}));
    stage.proxmox.edit(&[("lock", "backup")]);
    stage.expect(Track::Edits, "", Reason::VmLocked);
    stage.proxmox.edit(&[("lock", "")]);
    stage.refuse(ActionKind::ChangePool, ErrorKind::Invalid);
    stage.expect(
        Track::Edits,
        "edit change_pool",
        Reason::ConfigurationFailed,
    );
    for number in 0..20 {
        stage.respecify(json!({"tags": ["a"], "pool": format!("typo{number}")}));
        stage.expect(Track::Edits, "change_pool", Reason::ConfigurationFailed);
    }
    assert_eq!(json!(stage.record.live).as_array().unwrap().len(), 8);

    stage.respecify(json!({}));
    stage.expect(Track::Edits, "edit", Reason::Ready);
    assert_eq!(stage.proxmox.get("tags"), "capve");
}

#[test]
fn an_edit_between_the_clone_and_the_first_start_is_not_lost() {
    let mut stage = Stage::new(json!({"tags": ["old"], "description": "old"}));
    stage.refuse(ActionKind::Upload, ErrorKind::Other);
    assert_eq!(stage.play(Track::Run).1, Reason::SeedFailed);
    stage.proxmox.refusals.clear();
    stage.respecify(json!({"tags": ["new"], "description": "new"}));
    stage.finish(Track::Run);
    stage.expect(Track::Edits, "edit", Reason::Ready);
    assert_eq!(
        (stage.proxmox.get("tags"), notes(&stage)),
        ("capve;new", "new")
    );
}

#[test]
fn a_fault_at_any_step_of_an_edit_leaves_nothing_of_it_after_the_next() {
    let version = |name: &str| json!({"tags": [name], "description": name, "pool": name});
    let mut faulty = version("b");
    faulty["highAvailability"] = json!({});
    for step in 1..40 {
        for fault in [Fault::Crash, Fault::LostReply, Fault::LostRequest] {
            let mut stage = at_rest(version("a"));
            stage.respecify(faulty.clone());
            stage.fault = Some((stage.steps + step, fault));
            TRACKS
                .into_iter()
                .try_for_each(|track| stage.attempt(track));
            stage.fault = None;
            stage.restart();
            stage.respecify(json!({"description": "c"}));
            follow(&mut stage);
            let (proxmox, at) = (&stage.proxmox, format!("{fault:?} at {step}"));
            let left = (proxmox.get("tags"), notes(&stage), &proxmox.pool);
            assert_eq!(left, ("capve", "c", &None), "{at}");
            assert!(
                !proxmox.ha.has_resource && !proxmox.ha.has_confinement,
                "{at}"
            );
        }
    }
}

#[test]
fn ha_that_was_removed_and_added_again_still_goes_with_the_vm() {
    let mut stage = at_rest(json!({"highAvailability": {}}));
    stage.respecify(json!({}));
    stage.expect(
        Track::HighAvailability,
        "remove_ha unconfine_ha",
        Reason::Ready,
    );
    stage.respecify(json!({"highAvailability": {}}));
    stage.expect(
        Track::HighAvailability,
        "register_ha confine_ha",
        Reason::Registered,
    );
    assert_eq!(
        stage.finish(Track::Teardown),
        "remove_ha stop destroy unconfine_ha"
    );
}
