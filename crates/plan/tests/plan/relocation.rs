//! Moving a VM that has run.

use capve_plan::maintenance::{Cordon, Order};
use capve_plan::placement::check_movable;
use capve_plan::placement::{Migrant, PlacementFacts, Reservation, SpreadGroup};
use capve_plan::relocation::Goal;
use capve_plan::{ActionKind, OwnedVm, Reason, Track, Vm, VmSpec, description, examine, rebalance};
use capve_proxmox_types::ErrorKind;
use proptest::prelude::*;
use serde_json::{from_value, json};

use crate::stage::{A_WHILE, Fault, Stage};
use crate::support::*;

pub fn cordon(host: &str, order: Order) -> Cordon {
    Cordon {
        host: host.into(),
        order,
        max_parallel: 2,
    }
}

/// A VM on `pve2`, which is being drained.
fn draining() -> Stage {
    let mut stage = Stage::running(json!({"templateID": 9000}));
    stage.finish(Track::RetireSeed { joined: true });
    stage.cordons = vec![cordon("pve2", Order::Leave)];
    stage
}

/// Passes until nothing is left to do, each of which reads the VM as a machine's pass does.
fn settle(stage: &mut Stage) -> &str {
    stage.finish(Track::Relocate);
    stage.finish(Track::Run);
    stage.finish(Track::Relocate);
    stage.proxmox.vm.as_ref().unwrap().0.as_str()
}

fn vm(vmid: u32, host: &str, changes: &[(&str, &str)]) -> OwnedVm {
    let own = config(&[
        ("description", &description(None, UUID)),
        ("scsi0", "ceph:vm-100-disk-0,size=20G"),
    ]);
    match examine(UUID, parse(host), id(vmid), changed(&own, changes)) {
        Vm::Ours(vm) => vm,
        other => panic!("{other:?}"),
    }
}

fn facts() -> PlacementFacts {
    PlacementFacts {
        inventory: inventory().into(),
        ..PlacementFacts::default()
    }
}

#[test]
fn a_vm_leaves_and_returns_once_whatever_step_goes_wrong() {
    for fault in [Fault::Crash, Fault::LostReply, Fault::LostRequest] {
        for step in 1..40 {
            let mut stage = draining();
            stage.fault = Some((stage.steps + step, fault));
            assert_eq!(settle(&mut stage), "pve1", "{fault:?} at {step}");
            stage.cordons = vec![cordon("pve2", Order::Return)];
            assert_eq!(settle(&mut stage), "pve2", "{fault:?} at {step}");
            assert_eq!(
                stage.proxmox.count(ActionKind::Relocate),
                2,
                "{fault:?} at {step}"
            );
            assert!(stage.record.moving.is_none() && stage.record.displaced_from.is_empty());
        }
    }
}

#[test]
fn a_later_maintenance_brings_back_only_what_it_moved() {
    let mut stage = draining();
    settle(&mut stage);
    stage.cordons.clear();
    settle(&mut stage);
    stage.cordons = vec![cordon("pve2", Order::Return)];
    assert_eq!(settle(&mut stage), "pve1");
}

#[test]
fn a_migration_that_fails_gives_up_its_place_and_tries_another_host() {
    let mut stage = draining();
    stage.refuse(ActionKind::Relocate, ErrorKind::Other);
    stage.expect(Track::Relocate, "relocate warn", Reason::MigrationFailed);
    assert_eq!(stage.record.moving, None);
    stage.proxmox.refusals.clear();
    assert_eq!(settle(&mut stage), "pve3");
}

#[test]
fn a_request_that_ha_does_not_carry_out_is_reported() {
    let mut stage = draining();
    stage.proxmox.ignores_migrations = true;
    stage.expect(Track::Relocate, "relocate", Reason::Migrating);
    stage.now += A_WHILE;
    stage.expect(Track::Relocate, "", Reason::Migrating);
    stage.now += A_WHILE;
    stage.expect(Track::Relocate, "warn relocate", Reason::MigrationFailed);
}

#[test]
fn a_move_that_nothing_asks_for_is_not_made() {
    for (to, cordons) in [("pve1", vec![]), ("pve9", draining().cordons)] {
        let mut stage = draining();
        stage.cordons = cordons;
        stage.record.moving =
            from_value(json!({"from": "pve2", "to": to, "memoryMib": 1})).unwrap();
        assert_ne!(settle(&mut stage), to);
    }
}

#[test]
fn what_ties_a_vm_to_its_host_is_named() {
    for (key, value, words) in [
        ("hostpci0", "mapping=gpu", "the PCI device gpu"),
        ("usb0", "host=1-2", "usb0, a device"),
        ("ide2", "local:iso/a.iso,media=cdrom", "the local ISO"),
        (
            "scsi0",
            "local:9000/base-9000-disk-0.qcow2/100/vm-100-disk-0.qcow2",
            "a linked clone",
        ),
        ("scsi5", "thin:vm-9999-pvc-1", "not its own"),
    ] {
        assert_problem(
            check_movable(&vm(100, "pve1", &[(key, value)]), &inventory()),
            Reason::CannotMigrate,
            words,
        );
    }
    for disk in [
        "thin:vm-100-disk-1",
        "ceph:vm-9999-pvc-1",
        "ceph:base-9000-disk-0/vm-100-disk-1",
    ] {
        assert_eq!(
            check_movable(&vm(100, "pve1", &[("scsi1", disk)]), &inventory()),
            Ok(())
        );
    }
}

#[test]
fn a_destination_has_room_and_keeps_to_domains_and_anti_affinity() {
    let mut manifests = Manifests::new(json!({"antiAffinity": "Required"}));
    let refusal =
        |manifests: &Manifests, domain, changes: &[(&str, &str)], others: &[Reservation]| {
            let (desired, vm) = (
                VmSpec {
                    failure_domain: domain,
                    ..manifests.desired()
                },
                vm(100, "pve1", changes),
            );
            let migrant = Migrant {
                desired: &desired,
                record: &record(),
                group: SpreadGroup::default(),
                vm: &vm,
            };
            migrant
                .destination(&Goal::to("pve2"), &facts(), others)
                .map_or_else(|it| it.message, |_| "fits".into())
        };
    let fellow = Reservation {
        host: Some(parse("pve2")),
        ..Reservation::unplaced(id(101))
    };
    for (found, words) in [
        (refusal(&manifests, None, &[], &[]), "fits"),
        (refusal(&manifests, None, &[], &[fellow]), "antiAffinity"),
        (
            refusal(&manifests, None, &[("memory", "20000")], &[]),
            "MiB of memory",
        ),
        (
            refusal(
                &manifests,
                None,
                &[("scsi1", "thin:vm-100-disk-1,size=200G")],
                &[],
            ),
            "but 200 are needed",
        ),
    ] {
        assert!(
            found == words || (words != "fits" && found.contains(words)),
            "{found}"
        );
    }
    let domains = json!([{"name": "hall", "nodes": ["pve1"]}, {"name": "annex", "nodes": ["pve2"], "zone": "annex"}]);
    manifests.cluster.failure_domains = from_value(domains).unwrap();
    assert!(refusal(&manifests, Some("hall"), &[], &[]).contains("not an allowed host"));
    assert!(refusal(&manifests, None, &[], &[]).contains("another zone"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn rebalancing_evens_a_group_out_with_the_fewest_moves(places in prop::collection::vec(0..3_usize, 0..12)) {
        let (manifests, record) = (Manifests::new(json!({})), record());
        let desired = manifests.desired();
        let vms = Vec::from_iter((100..).zip(&places).map(|(vmid, at)| vm(vmid, HOSTS[*at], &[])));
        let migrants = Vec::from_iter(vms.iter().map(|vm| Migrant { desired: &desired, record: &record, group: SpreadGroup::default(), vm }));
        let reservations = vms.iter().map(|vm| Reservation { host: Some(vm.host().clone()), ..Reservation::unplaced(vm.vmid()) });
        let moves = rebalance::moves(&migrants, &facts(), reservations.collect());

        let mut hosts = Vec::from_iter(places.iter().map(|at| HOSTS[*at]));
        let counts = |hosts: &[&str]| {
            let mut counts = HOSTS.map(|host| hosts.iter().filter(|other| **other == host).count());
            counts.sort_unstable();
            counts
        };
        let before = counts(&hosts);
        for (at, chosen) in &moves {
            hosts[*at] = chosen.to.as_str();
        }
        let after = counts(&hosts);
        prop_assert!(after[2] - after[0] <= 1);
        let fewest: usize = before.iter().zip(after).map(|(had, has)| had.saturating_sub(has)).sum();
        prop_assert_eq!(moves.len(), fewest);
    }
}
