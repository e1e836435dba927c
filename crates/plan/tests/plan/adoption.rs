//! What is made of the machines that CAPMOX left unfinished.

use capve_api::ProxmoxMachine;
use capve_plan::adoption::{Inheritance, Occupant, possible_clones, rule_out_clone};
use capve_plan::{Guest, Problem, Reason, Record};
use serde_json::{from_value, json};
use uuid::Uuid;

use crate::support::*;

const SEED: (&str, &str) = ("ide0", "local:iso/user-data-100.iso,media=cdrom");

fn clone(is_running: bool, changes: &[(&str, &str)]) -> Occupant {
    let smbios = format!("uuid={UUID}");
    let plain = config(&[("template", ""), ("name", "a"), ("smbios1", &smbios)]);
    Occupant {
        host: parse("pve1"),
        config: changed(&plain, changes),
        is_running,
    }
}

fn adopted(vm_status: Option<&str>, uuid: Option<Uuid>, vm: &Occupant) -> Result<Record, Problem> {
    let metadata = json!({"namespace": "default", "name": "a"});
    let machine = json!({"metadata": metadata, "spec": {}, "status": {"vmStatus": vm_status}});
    let machine: ProxmoxMachine = from_value(machine).unwrap();
    let inheritance = Inheritance {
        machine: &machine,
        owner: None,
        vmid: id(100),
        uuid,
    };
    inheritance.record(Some(vm), Uuid::from_u128(7))
}

#[test]
fn a_machine_whose_vmid_a_stranger_has_gets_a_record_that_is_its_own() {
    let record = adopted(None, None, &clone(true, &[("name", "other")])).unwrap();
    assert!(record.proves_itself() && record.check_identity().is_ok());
}

#[test]
fn a_vm_of_the_machines_name_is_its_clone_only_if_capmox_says_so_and_it_is_stopped() {
    let pending = Some("pending");
    assert_eq!(
        adopted(pending, None, &clone(false, &[])).unwrap().uuid,
        UUID
    );
    for (status, is_running) in [(None, false), (Some("stopped"), false), (pending, true)] {
        let doubt = adopted(status, None, &clone(is_running, &[])).unwrap_err();
        assert_eq!(doubt.reason, Reason::OwnerUnproven);

        let lines = Vec::from_iter(doubt.message.split('`').skip(1).step_by(2)).join("\n");
        let settled = clone(is_running, &[("description", &lines)]);
        assert_eq!(adopted(status, None, &settled).unwrap().uuid, UUID);
        let anothers = lines.replace("default", "other");
        let anothers = clone(is_running, &[("description", &anothers)]);
        assert!(adopted(status, None, &anothers).unwrap().proves_itself());
    }
}

#[test]
fn an_unfinished_vm_has_run_only_if_it_runs_with_its_seed() {
    for (is_running, drives, has_run) in [
        (true, &[SEED][..], true),
        (false, &[SEED], false),
        (true, &[], false),
    ] {
        let record = adopted(Some("pending"), Some(UUID), &clone(is_running, drives));
        assert_eq!(record.unwrap().started, has_run);
    }
}

#[test]
fn a_clone_whose_vmid_was_never_stored_holds_up_its_machine() {
    let mut inventory = inventory();
    for (vmid, name) in [
        (100, Some("a")),
        (101, Some("b")),
        (102, None),
        (103, Some("VM 103")),
    ] {
        let name = name.map(String::from);
        inventory.guests.insert(
            id(vmid),
            Guest {
                name,
                ..guest("pve1")
            },
        );
    }
    assert_eq!(possible_clones("a", &inventory), [100, 102, 103].map(id));

    let stub = [
        ("name", ""),
        ("lock", "clone"),
        ("description", "qmclone temporary file"),
    ];
    for (changes, reason) in [
        (&[][..], Some(Reason::OwnerUnproven)),
        (&stub, Some(Reason::Cloning)),
        (&[("name", "b")], None),
        (&[("tags", "ip_net0_192.0.2.10")], None),
    ] {
        let vm = clone(false, changes);
        let verdict = rule_out_clone("a", id(100), &vm.host, &vm.config);
        assert_eq!(verdict.err().map(|problem| problem.reason), reason);
    }
}
