//! Spares: which a pool keeps, which a machine chooses, and the hand-over.

use std::sync::Arc;
use std::time::Duration;

use capve_api::names::RECORD_ANNOTATION;
use capve_api::{ProxmoxWarmPool, VmSize};
use capve_plan::orphan::MarkedVm;
use capve_plan::placement::{PlacementFacts, SpreadGroup};
use capve_plan::quota::Quotas;
use capve_plan::reservation::{Choice, Reservations};
use capve_plan::spare::{SpareOffer, edition};
use capve_plan::warm_pool::{PoolRecord, is_outdated};
use capve_plan::{
    ActionKind, Guest, Load, Power, Queue, Reason, Record, Track, Vm, VmSpec, description,
};
use serde_json::{Value, from_value, json};
use uuid::Uuid;

use crate::fence::identity;
use crate::stage::*;
use crate::support::*;

fn pool(replicas: u32) -> PoolRecord {
    let mut pool = ProxmoxWarmPool::new("pool", Default::default());
    pool.metadata.namespace = Some("default".into());
    aimed(&PoolRecord::of(&pool).unwrap(), replicas, &[])
}

fn aimed(pool: &PoolRecord, replicas: u32, claimed: &[Uuid]) -> PoolRecord {
    let mut count = pool.spares.len() as u128;
    let uuid = || {
        count += 1;
        Uuid::from_u128(count << 96)
    };
    pool.aimed_at(
        replicas,
        |_| false,
        |record| claimed.contains(&record.uuid),
        uuid,
    )
}

fn grown() -> Value {
    json!({"disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 30}}})
}

fn unmade() -> Stage {
    let mut stage = Stage::new(grown());
    stage.record = pool(1).spares.remove(0).record;
    stage
}

/// The stages of a finished spare and of a new machine. Proxmox is on the machine's.
fn hand_over() -> (Stage, Stage) {
    let (mut spare, mut machine) = (unmade(), Stage::new(grown()));
    spare.finish(Track::Spare);
    machine.spares.extend(SpareOffer::of(&spare.record));
    std::mem::swap(&mut spare.proxmox, &mut machine.proxmox);
    (spare, machine)
}

#[test]
fn a_spare_is_moved_and_grown_before_it_is_offered_and_withdrawn_before_it_is_destroyed() {
    let mut stage = unmade();
    stage.expect(
        Track::Spare,
        "clone configure migrate resize offer_spare",
        Reason::Ready,
    );
    stage.expect(Track::Teardown, "withdraw_spare destroy", Reason::Deleting);
}

#[test]
fn a_machine_that_takes_a_spare_needs_only_its_seed_and_a_start() {
    let (mut spare, mut machine) = hand_over();
    machine.expect(
        Track::Run,
        "take_spare upload attach boot_order start",
        Reason::Ready,
    );
    std::mem::swap(&mut spare.proxmox, &mut machine.proxmox);
    spare.expect(Track::Spare, "", Reason::VmLost);
    spare.expect(Track::Teardown, "", Reason::Deleting);
}

#[test]
fn whatever_breaks_a_spare_is_the_pools_or_the_machines() {
    let play = |fault| {
        let (spare, mut machine) = hand_over();
        machine.fault = fault;
        if machine.attempt(Track::Run).is_none() {
            machine.restart();
        }
        let owners = [spare.record.uuid, UUID]
            .map(|uuid| matches!(machine.proxmox.find(uuid, id(100)), Vm::Ours(_)));
        assert_ne!(owners[0], owners[1], "{fault:?}");
        machine.finish(Track::Run);
        let counts = [ActionKind::Clone, ActionKind::TakeSpare, ActionKind::Start]
            .map(|kind| machine.proxmox.count(kind));
        assert_eq!(counts, [1, 1, 1], "{fault:?}");
        machine.steps
    };
    for step in 1..=play(None) {
        for fault in [Fault::Crash, Fault::LostReply, Fault::LostRequest] {
            play(Some((step, fault)));
        }
    }
}

#[test]
fn a_record_cannot_claim_what_is_not_on_offer_to_its_namespace() {
    let spoilers: [fn(&mut Stage); 5] = [
        |machine| machine.record.namespace = "other".into(),
        |machine| machine.proxmox.power = Power::Running,
        |machine| machine.proxmox.edit(&[("lock", "backup")]),
        |machine| machine.proxmox.vm.as_mut().unwrap().0 = parse("pve3"),
        |machine| {
            let notes = machine
                .proxmox
                .get("description")
                .replace("role: spare", "role: withdrawn spare");
            machine.proxmox.edit(&[("description", &notes)]);
        },
    ];
    for (index, spoil) in spoilers.into_iter().enumerate() {
        let (spare, mut machine) = hand_over();
        (machine.record.vmid, machine.record.placement) =
            (spare.record.vmid, spare.record.placement);
        machine.record.spare = Some(machine.spares.remove(0).id);
        spoil(&mut machine);
        // This Proxmox has one VMID, so the pass is cut short once that is given up.
        let gives_up = (1..12).any(|steps| {
            (machine.steps, machine.fault) = (0, Some((steps, Fault::Crash)));
            machine.attempt(Track::Run);
            machine.record.spare.is_none()
        });
        assert!(
            gives_up && machine.proxmox.count(ActionKind::TakeSpare) == 0,
            "{index}"
        );
    }
}

#[test]
fn a_pool_makes_a_few_at_a_time_replaces_the_claimed_and_sheds_the_unfinished_first() {
    assert_eq!(pool(100).spares.len(), 8);
    let mut pool = pool(3);
    pool.spares[2].record.started = true;
    let retired = |pool: PoolRecord| Vec::from_iter(pool.spares.iter().map(|spare| spare.retired));
    assert_eq!(retired(aimed(&pool, 1, &[])), [true, true, false]);
    assert_eq!(
        retired(aimed(&pool, 3, &[pool.spares[2].record.uuid])),
        [false; 4]
    );
}

/// The hosts and VMIDs of machines that arrive one after another, beside spares 200 and 201 on pve3.
fn choices(spec: Value, role: &str) -> Vec<(String, bool)> {
    let (manifests, source, mut inventory) = (
        Manifests::new(spec),
        template(9000, "pve1", &[]),
        inventory(),
    );
    let (made, recipe) = (
        hand_over().0.record,
        edition(&Manifests::new(grown()).desired(), &source),
    );
    let spares = [200, 201].map(|vmid| {
        inventory.guests.insert(id(vmid), guest("pve3"));
        let mut offer = SpareOffer::of(&made).unwrap();
        (offer.vmid, offer.host, offer.edition) = (id(vmid), parse("pve3"), recipe.clone());
        offer
    });
    let desired = &VmSpec {
        role: Some(role),
        ..manifests.desired()
    };
    let facts = PlacementFacts {
        inventory: Arc::new(inventory),
        templates: vec![source],
        spares: spares.into(),
        ..Default::default()
    };
    let mut reservations = Reservations::default();
    let choose = |name| {
        let choice = Choice {
            desired,
            record: &Record::new("default", name, UUID),
            group: SpreadGroup::new("a", ()),
            now: Duration::ZERO,
            random: 0,
        };
        let (vmid, placement) = choice
            .place(&mut reservations, &facts, &(100..=999))
            .unwrap();
        (placement.host.to_string(), vmid.get() >= 200)
    };
    ["a", "b", "c"].map(choose).into()
}

#[test]
fn each_spare_goes_to_one_machine_that_it_suits() {
    let hits = |changes: Value, role| {
        let mut spec = grown();
        spec.as_object_mut()
            .unwrap()
            .extend(from_value::<serde_json::Map<_, _>>(changes).unwrap());
        Vec::from_iter(
            choices(spec, role)
                .into_iter()
                .map(|(_, is_spare)| is_spare),
        )
    };
    assert_eq!(hits(json!({"numCores": 4}), "worker"), [true, true, false]);
    assert_eq!(hits(json!({}), "control-plane"), [true, false, false]);
    assert_eq!(
        hits(json!({"antiAffinity": "Required"}), "worker"),
        [true, false, false]
    );
    for other in [
        json!({"disks": null}),
        json!({"full": false}),
        json!({"pool": "other"}),
        json!({"allowedNodes": ["pve1"]}),
        json!({"vmIDRange": {"start": 100, "end": 110}}),
    ] {
        assert_eq!(hits(other.clone(), "worker"), [false; 3], "{other}");
    }
}

#[test]
fn a_machine_that_loses_its_spare_loses_the_room_that_came_with_it() {
    let (mut quotas, identity) = (
        Quotas::default(),
        identity(json!({"limits": {"disk": "10Gi", "cpu": 2}})),
    );
    let (spare, size) = (
        hand_over().0.record,
        VmSize {
            cpu: 2,
            memory_mib: 1024,
            disk_gib: 10,
        },
    );
    quotas.charge(&identity, &spare, size).unwrap();
    let taker = record().with(|record| {
        (record.vmid, record.spare) = (spare.vmid, SpareOffer::of(&spare).map(|offer| offer.id))
    });
    quotas.charge(&identity, &taker, size).unwrap();
    for without in [
        record().into(),
        taker.with(|record| record.vmid = Some(id(300))),
    ] {
        assert_problem(
            quotas.charge(&identity, &without, size),
            Reason::LimitReached,
            "10 of 10 GiB",
        );
    }
}

#[test]
fn a_refill_leaves_a_place_free_and_goes_behind_machines_that_come_later() {
    let mut queue = Queue::new(Load::Copy);
    queue.join_behind("spare");
    queue.join_behind("second spare");
    assert_eq!([queue.admit(), queue.admit()], [Some("spare"), None]);
    queue.seat("spare");
    queue.join("a");
    queue.join("b");
    assert_eq!([queue.admit(), queue.admit()], [Some("a"), None]);
    queue.leave(&"spare");
    assert_eq!(queue.admit(), Some("b"));
    queue.leave(&"a");
    assert_eq!(queue.admit(), None);
    queue.leave(&"b");
    assert_eq!(queue.admit(), Some("second spare"));
}

#[test]
fn a_spare_that_is_half_taken_is_withdrawn_too_and_a_renamed_one_is_given_up() {
    let mut stage = unmade();
    stage.finish(Track::Spare);
    stage.proxmox.edit(&[("name", "mine")]);
    stage.expect(Track::Spare, "", Reason::VmLost);
    stage
        .proxmox
        .edit(&[("description", &description(None, UUID))]);
    stage.expect(Track::Teardown, "withdraw_spare destroy", Reason::Deleting);
}

#[test]
fn a_restored_machine_leaves_the_spare_that_it_once_passed_over() {
    let (spare, mut machine) = hand_over();
    (machine.record.vmid, machine.record.placement) = (spare.record.vmid, spare.record.placement);
    machine.record.spare = Some(machine.spares.remove(0).id);
    let notes = description(None, UUID) + "\n- capve-vmid: 300";
    let clone = config(&[("template", ""), ("description", &notes)]);
    machine
        .proxmox
        .namesakes
        .extend(MarkedVm::of(id(300), &parse("pve1"), &clone));
    machine.restart();
    machine.attempt(Track::Run);
    assert_eq!(
        (
            machine.record.vmid,
            machine.proxmox.count(ActionKind::TakeSpare)
        ),
        (Some(id(300)), 0)
    );
}

#[test]
fn a_spare_is_outdated_by_a_changed_template_or_identity_but_not_by_a_failed_read() {
    let (manifests, mut inventory) = (Manifests::new(json!({"templateName": "node"})), inventory());
    let copies = [template(9000, "pve1", &[]), template(9001, "pve2", &[])];
    for copy in &copies {
        let listed = Guest {
            is_template: true,
            name: Some("node".into()),
            ..guest(copy.host.as_str())
        };
        inventory.guests.insert(copy.vmid, listed);
    }
    let (desired, mut spare, fence) = (
        manifests.desired(),
        hand_over().0.record,
        identity(json!({})),
    );
    spare.recipe = Some(edition(&desired, &copies[0]));
    assert!(!is_outdated(&spare, &desired, &copies, &inventory));
    assert!(!is_outdated(&spare, &desired, &copies[1..], &inventory));
    assert!(is_outdated(
        &spare,
        &desired,
        &[template(9000, "pve1", &[("cores", "8")])],
        &inventory
    ));
    assert!(is_outdated(
        &spare,
        &VmSpec {
            identity: Some(&fence),
            ..desired
        },
        &copies,
        &inventory
    ));
    inventory.guests.remove(&id(9000));
    assert!(is_outdated(&spare, &desired, &copies[1..], &inventory));
}

#[test]
fn a_forged_record_hides_no_spare_from_a_limit() {
    let (mut quotas, identity) = (Quotas::default(), identity(json!({})));
    let (name, spare) = (identity.metadata.name.clone(), hand_over().0.record);
    quotas
        .charge(
            &identity,
            &spare,
            VmSize {
                disk_gib: 10,
                ..VmSize::default()
            },
        )
        .unwrap();
    let taker = record().with(|record| {
        (record.vmid, record.identity) = (spare.vmid, name.clone());
        record.spare = SpareOffer::of(&spare).map(|offer| offer.id);
    });
    quotas.enter_record(&taker, None, |_| true);
    assert_eq!(quotas.usage(&name.unwrap()).size.disk_gib, 10);

    let mut twice = pool(1);
    twice.spares.extend(twice.spares.clone());
    let annotations = json!({RECORD_ANNOTATION: json!(twice).to_string()});
    let metadata = json!({"name": "pool", "namespace": "default", "annotations": annotations});
    let forged =
        from_value(json!({"metadata": metadata, "spec": {"clusterName": "a", "replicas": 1}}))
            .unwrap();
    assert_problem(
        PoolRecord::of(&forged),
        Reason::CopiedObject,
        "two spares of one name",
    );
}
