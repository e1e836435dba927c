//! Which Machines the strategy `Replace` marks.

use capve_api::capi::Machine;
use capve_plan::maintenance::replacement::{Candidate, Verdict};
use serde_json::{Value, from_value, json};

/// A healthy Machine of a pool, with `changes`.
fn machine(changes: Value) -> Machine {
    let owner = json!({"apiVersion": "v", "kind": "MachineSet", "name": "s", "uid": "1", "controller": true});
    let mut machine = json!({
        "metadata": {"ownerReferences": [owner]},
        "spec": {},
        "status": {"nodeRef": {"name": "n"}, "conditions": [{"type": "HealthCheckSucceeded", "status": "True"}]},
    });
    for (pointer, value) in changes.as_object().unwrap() {
        let (part, key) = pointer.split_once('.').unwrap();
        machine[part][key] = value.clone();
    }
    from_value(machine).unwrap()
}

fn verdict(own: Value, is_control_plane: bool, others: &[&Machine]) -> String {
    let candidate = Candidate {
        machine: &machine(own),
        is_control_plane,
        group: others,
        has_other_host: true,
    };
    format!("{:?}", candidate.verdict(2))
}

#[test]
fn a_group_is_never_short_of_more_than_its_share() {
    let well = machine(json!({}));
    for short in [
        json!({"metadata.annotations": {"cluster.x-k8s.io/remediate-machine": ""}}),
        json!({"metadata.deletionTimestamp": "2026-01-01T00:00:00Z"}),
        json!({"status.nodeRef": null}),
        json!({"status.conditions": [{"type": "HealthCheckSucceeded", "status": "False"}]}),
    ] {
        let short = machine(short);
        assert_eq!(verdict(json!({}), true, &[&well, &well]), "Mark");
        assert!(verdict(json!({}), true, &[&well, &short]).starts_with("Wait"));
        assert_eq!(verdict(json!({}), false, &[&well, &short]), "Mark");
        assert!(verdict(json!({}), false, &[&short, &short]).starts_with("Wait"));
    }
}

#[test]
fn a_machine_that_nothing_could_replace_is_refused() {
    assert!(verdict(json!({}), true, &[]).contains("only control plane"));
    assert!(
        verdict(json!({"metadata.ownerReferences": []}), false, &[])
            .contains("nothing would replace it")
    );
    assert!(
        verdict(json!({"status.conditions": []}), false, &[]).contains("no MachineHealthCheck")
    );
    let pinned = Candidate {
        machine: &machine(json!({})),
        is_control_plane: false,
        group: &[],
        has_other_host: false,
    };
    assert!(matches!(pinned.verdict(2), Verdict::Refuse(why) if why.contains("no host")));
}
