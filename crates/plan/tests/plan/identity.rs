//! Whose VM it is, and what an object may claim.

use capve_api::ProxmoxMachine;
use capve_api::names::{MACHINE_FINALIZER, RECORD_ANNOTATION};
use capve_plan::origin::{HalfMade, MachineOrigin, half_made, origin};
use capve_plan::{Reason, Vm, description, examine};
use capve_proxmox_types::VmConfig;
use serde_json::{Value, from_value, json};
use uuid::Uuid;

use crate::support::*;

fn examined(pairs: &[(&str, &str)]) -> Vm {
    let config = VmConfig::from_pairs(pairs.iter().copied());
    examine(UUID, parse("pve1"), id(100), config)
}

#[test]
fn either_mark_makes_a_vm_ours_and_a_name_does_not() {
    let notes = description(Some("for the shop"), UUID);
    let smbios = format!("uuid={UUID}");
    for mark in [("description", &*notes), ("smbios1", &*smbios)] {
        assert!(matches!(
            examined(&[("name", "renamed"), mark]),
            Vm::Ours(_)
        ));
    }
    let another = description(None, Uuid::nil());
    for pair in [
        ("description", &*another),
        ("lock", "clone"),
        ("tags", "capve"),
    ] {
        assert!(matches!(examined(&[("name", "a"), pair]), Vm::Foreign(_)));
    }
}

#[test]
fn the_stub_of_a_clone_or_a_destroy_is_undecided() {
    for lock in ["clone", "destroyed"] {
        assert!(matches!(examined(&[("lock", lock)]), Vm::Undecided { .. }));
    }
    assert!(matches!(examined(&[("lock", "backup")]), Vm::Foreign(_)));
}

#[test]
fn isos_and_attached_persistent_volumes_are_not_the_vms_own() {
    let vm = examined(&[
        ("description", &description(None, UUID)),
        ("scsi0", "ceph:base-9000-disk-0/vm-100-disk-0"),
        ("scsi1", "ceph:vm-9999-pvc-1"),
        ("ide0", "local:iso/vm-100-disk-0.iso,media=cdrom"),
    ]);
    let Vm::Ours(vm) = vm else { panic!("{vm:?}") };
    let own = Vec::from_iter(vm.own_volumes().into_iter().map(|own| own.volume));
    assert_eq!(own, [parse("ceph:base-9000-disk-0/vm-100-disk-0")]);
}

fn machine(name: &str, mut metadata: Value, spec: Value) -> ProxmoxMachine {
    metadata["name"] = name.into();
    metadata["namespace"] = "default".into();
    from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn identity() -> Value {
    json!({"virtualMachineID": 100, "providerID": record().provider_id()})
}

fn recorded(name: &str, text: &str) -> ProxmoxMachine {
    machine(
        name,
        json!({"annotations": {RECORD_ANNOTATION: text}}),
        identity(),
    )
}

fn is_copy(machine: &ProxmoxMachine, others: &[ProxmoxMachine]) -> bool {
    matches!(origin(machine, others), Ok(MachineOrigin::Copy(_)))
}

#[test]
fn a_record_counts_only_on_the_object_that_it_was_written_for() {
    let text = serde_json::to_string(&record()).unwrap();
    let own = MachineOrigin::Recorded(Box::new(record()));
    assert_eq!(origin(&recorded("a", &text), []), Ok(own));
    assert!(is_copy(&recorded("b", &text), &[]));
    assert_problem(
        origin(&recorded("a", "{"), []),
        Reason::UnreadableRecord,
        "damaged",
    );
}

#[test]
fn only_the_finalizer_turns_a_written_identity_into_an_inheritance() {
    let wish = machine("a", json!({}), json!({"virtualMachineID": 100}));
    assert_eq!(origin(&wish, []), Ok(MachineOrigin::New));
    assert!(is_copy(&machine("a", json!({}), identity()), &[]));
    let left = machine("a", json!({"finalizers": [MACHINE_FINALIZER]}), identity());
    let (vmid, uuid) = (id(100), Some(UUID));
    assert_eq!(
        origin(&left, []),
        Ok(MachineOrigin::Inherited { vmid, uuid })
    );
}

#[test]
fn of_two_inherited_machines_with_one_provider_id_the_older_is_the_original() {
    let made = |name, year| {
        let time = format!("{year}-01-01T00:00:00Z");
        let metadata = json!({"finalizers": [MACHINE_FINALIZER], "creationTimestamp": time});
        machine(name, metadata, identity())
    };
    assert!(!is_copy(&made("z", 2024), &[made("a", 2025)]));
    assert!(is_copy(&made("a", 2025), &[made("z", 2024)]));
    assert!(is_copy(&made("z", 2024), &[recorded("a", "unreadable")]));
}

#[test]
fn a_half_made_vm_is_adopted_only_unlocked_and_under_the_machines_name() {
    let smbios = format!("uuid={UUID}");
    let clone = config(&[("name", "a"), ("smbios1", &smbios), ("template", "")]);
    for (changes, verdict) in [
        (&[][..], HalfMade::Adopt(UUID)),
        (&[("lock", "clone")], HalfMade::Locked),
        (&[("name", "b")], HalfMade::NotOurs),
        (&[("template", "1")], HalfMade::NotOurs),
        (
            &[("description", &*description(None, UUID))],
            HalfMade::NotOurs,
        ),
        (&[("tags", "ip_net0_192.0.2.10")], HalfMade::NotOurs),
    ] {
        assert_eq!(half_made("a", &changed(&clone, changes)), verdict);
    }
}
