//! Which machines a maintenance counts, and which Machines the strategy `Replace` marks.

use capve_api::capi::Machine;
use capve_plan::VmSpec;
use capve_plan::maintenance::replacement::{Candidate, Verdict, has_other_host};
use capve_plan::maintenance::{Cordon, Order, progress};
use capve_plan::relocation::Move;
use serde_json::{Value, from_value, json};

use crate::stage::Stage;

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
        replicas: None,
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
        replicas: None,
        has_other_host: false,
    };
    assert!(matches!(pinned.verdict(2), Verdict::Refuse(why) if why.contains("no host")));
}

fn cordon(host: &str, order: Order) -> Cordon {
    Cordon {
        host: host.into(),
        order,
        max_parallel: 2,
    }
}

#[test]
fn a_control_plane_that_is_gone_counts_until_its_successor_exists() {
    let well = machine(json!({}));
    let candidate = Candidate {
        machine: &well,
        is_control_plane: true,
        group: &[&well],
        replicas: Some(3),
        has_other_host: true,
    };
    assert!(matches!(candidate.verdict(2), Verdict::Wait(_)));
}

#[test]
fn a_replacement_needs_the_template_or_a_listed_host_that_its_group_leaves_free() {
    let mut stage = Stage::running(json!({}));
    stage.manifests.cluster.allowed_nodes.clear();
    let placed = stage.record.placement.clone().unwrap();
    stage.proxmox.inventory.guests.insert(
        placed.template,
        crate::support::guest(placed.template_host.as_str()),
    );
    let mut has_host = |spec, host: &str, taken: &[&str]| {
        stage.respecify(spec);
        let cordons = [cordon(host, Order::Stay)];
        let desired = VmSpec {
            cordons: &cordons,
            ..stage.manifests.desired()
        };
        has_other_host(&desired, &stage.record, &stage.proxmox.inventory, taken)
    };
    let by_id = json!({"templateID": placed.template.get()});
    assert!(!has_host(by_id.clone(), placed.template_host.as_str(), &[]));
    assert!(has_host(by_id, "elsewhere", &[]));
    let listed = |rule| json!({"allowedNodes": ["pve1", "pve2"], "antiAffinity": rule});
    assert!(has_host(listed("Preferred"), "pve1", &["pve2"]));
    assert!(!has_host(listed("Required"), "pve1", &["pve2"]));
}

#[test]
fn a_vm_counts_where_its_status_may_not_show_it() {
    let mut record = Stage::running(json!({})).record;
    let counts = |record: &_, listed, cordon| {
        let resident = progress::Resident {
            record,
            host: Some("pve7"),
            listed,
            is_lost: false,
            is_paused: false,
            is_deleting: false,
            obstacle: None,
        };
        resident.progress(&cordon).is_some()
    };
    assert!(!counts(&record, None, cordon("pve8", Order::Leave)));
    assert!(counts(&record, Some("pve8"), cordon("pve8", Order::Leave)));

    // The cordon is lifted while the VM is on its way out.
    let moving: Move = from_value(json!({"from": "pve7", "to": "pve8", "memoryMib": 1})).unwrap();
    (record.displaced_from, record.moving) = (vec![moving.from.clone()], Some(moving));
    assert!(counts(&record, None, cordon("pve7", Order::Return)));

    let unread = |site: &str| {
        let machine =
            json!({"metadata": {}, "spec": {}, "status": {"proxmoxNode": "pve7", "site": site}});
        progress::unplaceable(&from_value(machine).unwrap(), "pve7", &["north"]).is_some()
    };
    assert!(unread("north") && !unread("south"));
}

#[test]
fn a_machine_that_is_refused_a_vm_holds_up_no_drain() {
    let mut record = Stage::running(json!({})).record;
    (record.started, record.ran) = (false, false);
    let counts = |reason, listed| {
        let resident = progress::Resident {
            record: &record,
            host: Some("pve7"),
            listed,
            is_lost: false,
            is_paused: false,
            is_deleting: false,
            obstacle: Some(&capve_plan::Problem::new(reason, "")),
        };
        resident.progress(&cordon("pve7", Order::Leave)).is_some()
    };
    assert!(!counts(capve_plan::Reason::NotAllowed, None));
    assert!(counts(capve_plan::Reason::NotAllowed, Some("pve7")));
    assert!(counts(capve_plan::Reason::Cloning, None));
}

#[test]
fn a_return_waits_for_a_machine_without_a_status_but_not_for_a_lost_one() {
    let mut record = Stage::running(json!({})).record;
    record.displaced_from = vec!["pve7".parse().unwrap()];
    let is_awaited = |is_lost| {
        let resident = progress::Resident {
            record: &record,
            host: None,
            listed: None,
            is_lost,
            is_paused: false,
            is_deleting: false,
            obstacle: None,
        };
        resident.progress(&cordon("pve7", Order::Return)).is_some()
    };
    assert!(is_awaited(false) && !is_awaited(true));
}
