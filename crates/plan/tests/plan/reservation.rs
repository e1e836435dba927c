//! What a stored machine may reserve, and for how long.

use std::time::Duration;

use capve_api::ProxmoxMachine;
use capve_plan::placement::{Reservation, SpreadGroup};
use capve_plan::reservation::{Entry, HOLD, Reservations};
use capve_plan::vmid::Use;
use capve_plan::{Guest, Inventory, Problem, Reason, Record, upkeep};
use serde_json::{Value, from_value, json};

use crate::support::{UUID, guest, id, inventory, record, template};

const START: Duration = Duration::ZERO;

/// A record that claims all of pve1.
fn greedy() -> Record {
    let placement = json!({
        "site": "lab", "host": "pve1", "route": "Local", "template": 9000, "templateHost": "pve1",
        "cloneStorage": {"id": "ceph"}, "memoryMib": 16384, "spaceGib": {"ceph": 9999, "thin": 9999},
        "inheritedDevices": ["gpu", "gpu"],
    });
    *record().with(|record| {
        record.vmid = Some(id(200));
        record.placement = Some(from_value(placement).unwrap());
    })
}

fn waiting(reason: Reason) -> Value {
    json!({"phase": upkeep::phase(&Err(Problem::new(reason, "").into()))})
}

fn stored(spec: Value, status: Value) -> Option<Entry> {
    let is_paused = status["paused"] == true;
    let machine = json!({"metadata": {}, "spec": spec, "status": status});
    let machine: ProxmoxMachine = from_value(machine).unwrap();
    Entry::stored(&machine, &greedy(), SpreadGroup::default(), is_paused)
}

fn entered(spec: Value, status: Value, has_access: bool) -> Reservations {
    let mut all = Reservations::default();
    all.enter(&greedy(), stored(spec, status).unwrap(), has_access, START);
    all
}

fn neighbour(namespace: &str) -> Record {
    Record::new(namespace, "b", UUID)
}

fn held(all: &mut Reservations, inventory: &Inventory, now: Duration) -> Option<Reservation> {
    let templates = [template(9000, "pve1", &[("hostpci0", "mapping=gpu")])];
    let others = all.beside(&neighbour("default"), inventory, &templates, now);
    let reservation = others.reservations().next().cloned();
    reservation.filter(|_| others.use_of(id(200)) == Use::Taken)
}

#[test]
fn only_a_machine_that_has_or_is_getting_a_vm_keeps_its_reservation() {
    let running = json!({"vmStatus": "running", "network": [{"macAddr": "BC:24:11:00:00:01", "connected": true}]});
    let lost = json!({"vmStatus": "lost", "network": running["network"]});
    let paused = json!({"phase": "Provisioning", "paused": true});
    for (status, has_access, at_first, later) in [
        (running, false, true, true),
        (waiting(Reason::WaitingForStorage), false, true, true),
        (waiting(Reason::AddressesExhausted), true, true, false),
        (waiting(Reason::WaitingForAddress), true, true, false),
        (waiting(Reason::InvalidSpec), true, true, false),
        (paused, true, true, false),
        (lost, true, true, false),
        (waiting(Reason::Unauthorized), false, false, false),
        (json!({"vmStatus": "unknown"}), false, false, false),
        (Value::Null, false, false, false),
    ] {
        let mut all = entered(json!({}), status.clone(), has_access);
        let holds = [START, HOLD].map(|now| held(&mut all, &inventory(), now).is_some());
        assert_eq!(holds, [at_first, later], "{status}");
    }
}

#[test]
fn a_machine_that_lost_its_vm_keeps_its_vmid_and_no_room() {
    let record = greedy().with(|record| record.started = true);
    let machine = json!({"metadata": {}, "spec": {}, "status": {"vmStatus": "lost"}});
    let lost = Entry::stored(
        &from_value(machine).unwrap(),
        &record,
        SpreadGroup::default(),
        false,
    );
    let (mut all, inventory) = (Reservations::default(), inventory());
    all.enter(&record, lost.unwrap(), true, START);
    let others = all.beside(&neighbour("default"), &inventory, &[], HOLD);
    assert_eq!(others.use_of(id(200)), Use::Taken);
    assert!(
        others
            .reservations()
            .all(|reservation| reservation.memory_mib == 0)
    );
    let named = others.vmids_held("default", &(200..=200), &inventory);
    assert_eq!(named, ". VMIDs are reserved for a");
    for (vmid, from_user, is_left) in [(200, false, false), (200, true, true), (201, false, true)] {
        let mut other = neighbour("default");
        (other.vmid, other.vmid_from_user) = (Some(id(vmid)), from_user);
        assert_eq!(others.left_to(&other).is_some(), is_left);
    }
}

#[test]
fn a_machine_without_access_holds_nothing_but_its_vmid_is_chosen_last() {
    let mut all = entered(json!({}), Value::Null, false);
    let mut inventory = inventory();
    let others = all.beside(&neighbour("default"), &inventory, &[], START);
    assert_eq!(others.use_of(id(200)), Use::JustFreed);

    let namesake = Guest {
        name: Some("a".into()),
        ..guest("pve1")
    };
    inventory.guests.insert(id(200), namesake);
    let others = all.beside(&neighbour("default"), &inventory, &[], START);
    assert!(
        others
            .reservations()
            .all(|reservation| reservation.memory_mib == 0 && reservation.host.is_none())
    );
}

#[test]
fn a_lapsed_reservation_comes_back_with_a_vm_and_not_with_an_edit() {
    let mut all = entered(json!({}), waiting(Reason::AddressesExhausted), true);
    let edited = stored(json!({}), waiting(Reason::InvalidSpec)).unwrap();
    all.enter(&greedy(), edited, true, HOLD);
    let mut inventory = inventory();
    let others = all.beside(&neighbour("default"), &inventory, &[], HOLD);
    assert_eq!(others.use_of(id(200)), Use::JustFreed);

    for (name, holds) in [("another", false), ("a", true)] {
        let name = Some(name.into());
        (inventory.guests).insert(
            id(200),
            Guest {
                name,
                ..guest("pve1")
            },
        );
        assert_eq!(held(&mut all, &inventory, HOLD).is_some(), holds);
    }
}

#[test]
fn a_lapsed_machine_counts_for_spreading_until_it_fits_nowhere() {
    let mut all = entered(json!({}), waiting(Reason::WaitingForAddress), true);
    let seen = |all: &mut Reservations| {
        let others = all.beside(&neighbour("default"), &inventory(), &[], HOLD);
        Vec::from_iter(
            others
                .reservations()
                .map(|it| (it.host.is_some(), it.memory_mib)),
        )
    };
    assert_eq!(seen(&mut all), [(true, 0)]);
    all.lapse(&greedy());
    assert_eq!(seen(&mut all), []);
}

#[test]
fn a_record_gets_no_more_than_the_spec_and_the_template_justify() {
    let mut inventory = inventory();
    inventory.guests.insert(id(9000), guest("pve1"));
    let reservation = |spec| {
        held(
            &mut entered(spec, waiting(Reason::Cloning), true),
            &inventory,
            START,
        )
        .unwrap()
    };
    assert_eq!(reservation(json!({"memoryMiB": 1024})).memory_mib, 1024);
    let inheriting = reservation(json!({"disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 50}}}));
    assert_eq!(inheriting.memory_mib, 4096);
    assert_eq!(inheriting.space_gib.values().sum::<u64>(), 50 + 32);
    assert_eq!(inheriting.pci_mappings, ["gpu"]);

    for spec in [
        json!({"virtualMachineID": 201}),
        json!({"vmIDRange": {"start": 300, "end": 399}}),
    ] {
        assert!(stored(spec, waiting(Reason::Cloning)).is_none());
    }
}

#[test]
fn the_figures_of_a_clones_temporary_config_free_no_memory() {
    // The statistics outlast the clone's lock.
    for (lock, listed, reserved) in [
        (Some("clone"), 512, 4096),
        (None, 512, 4096),
        (None, 0, 4096),
        (None, 8192, 8192),
    ] {
        let clone = Guest {
            lock: lock.map(String::from),
            memory_mib: listed,
            ..guest("pve1")
        };
        let mut inventory = inventory();
        (inventory.guests).extend([(id(9000), guest("pve1")), (id(200), clone)]);
        let mut all = entered(json!({}), waiting(Reason::Cloning), true);
        let reservation = held(&mut all, &inventory, START).unwrap();
        assert_eq!(reservation.memory_mib, reserved, "{lock:?} {listed}");
    }
}

#[test]
fn an_edited_record_gets_no_more_than_was_chosen() {
    let mut all = Reservations::default();
    let chosen = Reservation {
        memory_mib: 512,
        ..Reservation::unplaced(id(200))
    };
    all.hold(&greedy(), chosen, START);
    let edited = stored(json!({}), waiting(Reason::Cloning)).unwrap();
    all.enter(&greedy(), edited, true, START);
    let reservation = held(&mut all, &inventory(), HOLD).unwrap();
    assert_eq!(
        (reservation.memory_mib, reservation.space_gib.len()),
        (512, 0)
    );
}

#[test]
fn holders_are_named_only_within_their_namespace() {
    let (mut all, inventory) = (
        entered(json!({}), waiting(Reason::Cloning), true),
        inventory(),
    );
    let hosts = ["pve1".to_owned(), "pve2".to_owned()];
    for (namespace, holder) in [("default", "a"), ("other", "machines of other namespaces")] {
        let others = all.beside(&neighbour(namespace), &inventory, &[], START);
        assert_eq!(
            others.room_held(namespace, &hosts, &inventory),
            format!(". Room on pve1 is reserved for {holder}")
        );
        assert_eq!(
            others.vmids_held(namespace, &(200..=200), &inventory),
            format!(". VMIDs are reserved for {holder}")
        );
    }
}

#[test]
fn a_migration_keeps_its_place_when_the_status_is_erased() {
    let moving = json!({"from": "pve1", "to": "pve2", "memoryMib": 1});
    let record = greedy().with(|record| record.moving = from_value(moving).unwrap());
    let running = json!({"network": [{"macAddr": "BC:24:11:00:00:01", "connected": true}]});
    let refused = json!({"conditions": [{
        "type": "Ready", "status": "False", "reason": "InvalidSpec", "message": "",
        "lastTransitionTime": "2025-01-01T00:00:00Z",
    }]});
    for (statuses, at_first, later) in [
        (vec![running, Value::Null], true, true),
        (vec![Value::Null], true, false),
        (vec![refused], false, false),
    ] {
        let mut all = Reservations::default();
        for status in &statuses {
            let machine = json!({"metadata": {}, "spec": {}, "status": status});
            let machine = from_value(machine).unwrap();
            let entry = Entry::stored(&machine, &record, SpreadGroup::default(), false);
            all.enter(&record, entry.unwrap(), true, START);
        }
        let is_taken = |now| !all.may_migrate(&neighbour("default"), 1, &inventory(), now);
        assert_eq!(
            [START, HOLD].map(is_taken),
            [at_first, later],
            "{statuses:?}"
        );
    }
}
