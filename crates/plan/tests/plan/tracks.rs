//! The order of a machine's steps, and what a restart, a lost reply or a refusal does to it.

use capve_plan::{ActionKind, HostVolume, Power, Reason, Track, description};
use capve_proxmox_types::ErrorKind;
use serde_json::json;

use crate::stage::*;
use crate::support::*;

const JOINED: Track = Track::RetireSeed { joined: true };

#[test]
fn the_seed_follows_the_migration_and_nothing_can_boot_the_vm_before_it() {
    let disks = json!({
        "bootVolume": {"disk": "scsi0", "sizeGb": 30},
        "additionalVolumes": [{"disk": "scsi1", "sizeGb": 1}],
    });
    let mut stage = Stage::new(json!({"disks": disks, "startOnHostBoot": true}));
    let steps = "clone configure migrate add_disks resize upload attach boot_order start autostart";
    stage.expect(Track::Run, steps, Reason::Ready);
    stage.expect(Track::Run, "", Reason::Ready);
}

#[test]
fn a_vm_that_has_run_is_never_configured_started_or_made_again() {
    let mut stage = Stage::running(json!({"numCores": 4}));
    stage.proxmox.edit(&[("cores", "1")]);
    stage.expect(Track::Run, "", Reason::Ready);
    stage.proxmox.power = Power::Stopped;
    stage.expect(Track::Run, "", Reason::VmStopped);
    stage.proxmox.vm = None;
    stage.expect(Track::Run, "", Reason::VmLost);
}

#[test]
fn a_clone_that_lacks_a_disk_is_destroyed_and_made_again() {
    let mut stage = Stage::running(json!({}));
    stage.rewind();
    stage.proxmox.power = Power::Stopped;
    stage
        .proxmox
        .edit(&[("scsi0", ""), ("efidisk0", "ceph:vm-100-disk-1")]);
    let (actions, end) = stage.play(Track::Run);
    assert!(actions.starts_with("destroy clone "), "{actions}");
    assert_eq!(end, Reason::Ready);
}

#[test]
fn a_foreign_vm_gets_no_action_on_any_track() {
    let mut stage = Stage::running(json!({}));
    stage.respecify(json!({"highAvailability": {}, "tags": ["a"]}));
    stage.proxmox.edit(&[("description", ""), ("smbios1", "")]);
    stage.expect(Track::Edits, "", Reason::VmLost);
    stage.expect(Track::Run, "", Reason::VmLost);
    stage.expect(Track::HighAvailability, "", Reason::VmLost);
    stage.expect(Track::Teardown, "delete_seed", Reason::Deleting);

    let mut written = Stage::new(json!({"virtualMachineID": 100}));
    (written.record.vmid, written.record.vmid_from_user) = (Some(id(100)), true);
    written.proxmox.vm = stage.proxmox.vm;
    written.expect(Track::Run, "", Reason::VmIdUnavailable);
}

#[test]
fn a_seed_leaves_its_drive_before_its_storage_and_only_after_the_join() {
    for (policy, actions, end) in [
        ("Eject", "mark eject delete_seed", Reason::SeedEjected),
        (
            "Scrub",
            "mark upload eject delete_seed",
            Reason::SeedScrubbed,
        ),
    ] {
        let mut stage = Stage::running(json!({"seedPolicy": policy}));
        stage.expect(
            Track::RetireSeed { joined: false },
            "",
            Reason::WaitingForNode,
        );
        stage.expect(JOINED, actions, end);
    }
}

#[test]
fn an_ha_group_comes_before_its_member_and_a_rule_after() {
    for (uses_rules, actions) in [
        (false, "confine_ha register_ha"),
        (true, "register_ha confine_ha"),
    ] {
        let mut stage = Stage::running(json!({"highAvailability": {}}));
        stage.proxmox.ha.uses_rules = uses_rules;
        stage.expect(Track::HighAvailability, "", Reason::LocalSeed);
        stage.play(JOINED);
        stage.proxmox.power = Power::Stopped;
        stage.expect(Track::HighAvailability, "", Reason::VmStopped);
        stage.proxmox.power = Power::Running;
        stage.expect(Track::HighAvailability, actions, Reason::Registered);
        stage.expect(
            Track::Teardown,
            "remove_ha stop destroy unconfine_ha",
            Reason::Deleting,
        );
    }
}

#[test]
fn teardown_waits_out_a_lock_and_deletes_the_seed_last() {
    let mut stage = Stage::running(json!({}));
    stage
        .proxmox
        .edit(&[("protection", "1"), ("lock", "backup")]);
    stage.expect(Track::Teardown, "", Reason::VmLocked);
    stage.proxmox.edit(&[("lock", "")]);
    let steps = "unprotect stop destroy delete_seed";
    stage.expect(Track::Teardown, steps, Reason::Deleting);
}

#[test]
fn a_guest_that_runs_gets_its_time_to_shut_down_and_no_more() {
    let running = || Stage::running(json!({"shutdownTimeoutSeconds": 100}));
    let end = Reason::Deleting;
    running().expect(Track::Teardown, "shutdown destroy delete_seed", end);

    let mut paused = running();
    paused.proxmox.power = Power::Halted("io-error".into());
    paused.expect(Track::Teardown, "stop destroy delete_seed", end);

    let mut deaf = running();
    deaf.proxmox.ignores_shutdown = true;
    deaf.expect(Track::Teardown, "shutdown shutdown", end);
    deaf.now += A_WHILE;
    deaf.expect(Track::Teardown, "shutdown", end);
    deaf.now += A_WHILE;
    deaf.expect(Track::Teardown, "stop destroy delete_seed", end);
}

#[test]
fn a_record_from_before_the_first_start_gives_way_to_a_vm_that_has_run() {
    // The seed in the drive, the notes, and an empty drive each show it alone.
    for (is_retired, has_notes, power) in [
        (false, true, Power::Running),
        (true, true, Power::Running),
        (true, true, Power::Stopped),
        (true, false, Power::Running),
    ] {
        let mut stage = Stage::running(json!({"numCores": 4}));
        if is_retired {
            stage.play(JOINED);
        }
        if !has_notes {
            stage
                .proxmox
                .edit(&[("description", &description(None, UUID))]);
        }
        stage.proxmox.edit(&[("cores", "1")]);
        stage.rewind();
        let end = if power == Power::Running {
            Reason::Ready
        } else {
            Reason::VmStopped
        };
        stage.proxmox.power = power;
        stage.expect(Track::Run, "", end);
    }
}

#[test]
fn a_vm_that_proxmox_refused_to_start_follows_a_mended_manifest() {
    let mut stage = Stage::new(json!({"numCores": 4}));
    stage.refuse(ActionKind::Start, ErrorKind::Other);
    assert_eq!(stage.play(Track::Run).1, Reason::StartFailed);
    stage.manifests.spec.num_cores = Some(2);
    stage.proxmox.refusals.clear();
    stage.now += A_WHILE;
    let (actions, end) = stage.play(Track::Run);
    assert!(
        actions.starts_with("configure ") && actions.ends_with(" start"),
        "{actions}"
    );
    assert_eq!(end, Reason::Ready);
}

#[test]
fn a_finished_clone_is_not_listed_whatever_its_disks_are_called() {
    let mut stage = Stage::running(json!({}));
    stage.rewind();
    stage.proxmox.power = Power::Stopped;
    stage
        .proxmox
        .edit(&[("scsi0", "ceph:pm-0a1b2c3d_100,size=20G")]);
    stage.refuse(ActionKind::Start, ErrorKind::Other);
    stage.expect(Track::Run, "upload attach start", Reason::StartFailed);
    assert_eq!(stage.proxmox.count(ActionKind::ListDisks), 0);
}

#[test]
fn a_vm_keeps_its_vmid_while_a_request_to_it_may_still_land() {
    let mut stage = Stage::running(json!({}));
    stage.restart();
    stage.expect(Track::Teardown, "stop", Reason::Deleting);
    assert!(stage.proxmox.vm.is_some());
    stage.now += A_WHILE;
    stage.expect(Track::Teardown, "destroy delete_seed", Reason::Deleting);
}

#[test]
fn tidy_ups_that_were_given_up_end_in_warnings() {
    let mut stage = Stage::running(json!({"highAvailability": {}}));
    stage.restart();
    for kind in [ActionKind::DeleteSeed, ActionKind::UnconfineHa] {
        stage.refuse(kind, ErrorKind::Other);
    }
    let tries = |label: &str| format!("{label} ").repeat(8);
    let expected = format!(
        "stop destroy {}warn {}warn",
        tries("delete_seed"),
        tries("unconfine_ha")
    );
    assert_eq!(stage.finish(Track::Teardown), expected);
}

#[test]
fn disks_that_cannot_be_listed_after_a_lost_destroy_end_in_a_warning() {
    let mut stage = Stage::running(json!({}));
    stage.refuse(ActionKind::Destroy, ErrorKind::OutcomeUnknown);
    stage.expect(Track::Teardown, "stop destroy", Reason::Deleting);
    stage.proxmox.vm = None;
    stage.refuse(ActionKind::ListDisks, ErrorKind::Other);
    assert_eq!(stage.finish(Track::Teardown), "warn delete_seed");
}

#[test]
fn a_hibernated_vm_is_destroyed_as_it_is() {
    let mut stage = Stage::running(json!({}));
    stage.proxmox.edit(&[("lock", "suspended")]);
    stage.proxmox.power = Power::Stopped;
    stage.expect(Track::Teardown, "destroy delete_seed", Reason::Deleting);
}

#[test]
fn a_seed_on_a_storage_that_cannot_be_listed_is_not_taken_for_deleted() {
    let mut stage = Stage::running(json!({}));
    stage.refuse(ActionKind::DeleteSeed, ErrorKind::Other);
    stage.proxmox.inventory.hosts.values_mut().for_each(|host| {
        host.storages.remove(&parse("local"));
    });
    stage.expect(JOINED, "mark eject delete_seed", Reason::DeletionFailed);
    stage.proxmox.files.clear();
    stage.now += A_WHILE;
    stage.expect(JOINED, "delete_seed", Reason::DeletionFailed);
}

#[test]
fn capmoxs_iso_of_a_lost_vm_is_named_and_not_reported_as_retired() {
    let iso = HostVolume {
        host: parse("pve2"),
        volume: parse("local:iso/user-data-100.iso"),
    };
    let mut stage = Stage::running(json!({"seedPolicy": "Eject"}));
    (stage.record.adopted, stage.proxmox.vm) = (true, None);
    stage.record.seed.files = [iso.clone()].into();
    stage.proxmox.files = [iso].into();
    stage.expect(JOINED, "", Reason::LeftBehind);
    stage.proxmox.files.clear();
    stage.expect(JOINED, "", Reason::SeedEjected);
}

#[test]
fn a_refusal_that_leaves_nothing_to_do_counts_as_success() {
    let mut stage = Stage::running(json!({}));
    stage.refuse(ActionKind::DeleteSeed, ErrorKind::UnknownStorage);
    assert_eq!(stage.finish(Track::Teardown), "stop destroy delete_seed");
}

#[test]
fn a_failed_action_is_not_tried_again_at_once() {
    let mut stage = Stage::new(json!({}));
    stage.refuse(ActionKind::Clone, ErrorKind::Other);
    stage.expect(Track::Run, "clone", Reason::CloneFailed);
    stage.expect(Track::Run, "", Reason::CloneFailed);
    stage.now += A_WHILE;
    stage.expect(Track::Run, "clone", Reason::CloneFailed);
}

#[test]
fn a_fault_at_any_step_leaves_one_vm_and_then_nothing() {
    let life = |fault| {
        let disks = json!({"bootVolume": {"disk": "scsi0", "sizeGb": 30}});
        let mut stage = Stage::new(json!({"disks": disks, "highAvailability": {}}));
        stage.fault = fault;
        for track in [Track::Run, Track::Marks, JOINED, Track::HighAvailability] {
            stage.finish(track);
        }
        let proxmox = &stage.proxmox;
        let counts = [ActionKind::Clone, ActionKind::Start, ActionKind::Stop]
            .map(|kind| proxmox.count(kind));
        assert_eq!(
            (counts, &proxmox.power),
            ([1, 1, 0], &Power::Running),
            "{fault:?}"
        );
        assert!(
            proxmox.files.is_empty() && proxmox.ha.has_confinement,
            "{fault:?}"
        );
        stage.finish(Track::Teardown);
        let proxmox = &stage.proxmox;
        assert!(
            proxmox.vm.is_none() && !proxmox.ha.has_confinement,
            "{fault:?}"
        );
        stage.steps
    };
    for step in 1..=life(None) {
        for fault in [Fault::Crash, Fault::LostReply, Fault::LostRequest] {
            life(Some((step, fault)));
        }
    }
}

#[test]
fn uploads_that_keep_being_cut_off_are_reported_while_their_files_are_tidied_up() {
    let mut stage = Stage::new(json!({}));
    let cut_off = error(ErrorKind::OutcomeUnknown).with_may_have_run(true);
    (stage.proxmox.refusals).insert(ActionKind::Upload, cut_off);
    for _ in 0..100 {
        let (actions, reason) = stage.play(Track::Run);
        assert_eq!(reason, Reason::SeedFailed, "{:?}: {actions}", stage.now);
        stage.now += std::time::Duration::from_secs(3);
    }
    assert!(stage.proxmox.count(ActionKind::DeleteSeed) >= 4);
    assert_eq!(stage.play(Track::Teardown).1, Reason::Deleting);
}

#[test]
fn a_restored_record_is_not_searched_while_the_host_of_its_seeds_is_down() {
    use capve_proxmox_types::HostStatus::{Offline, Online};
    let mut stage = Stage::running(json!({}));
    stage.finish(JOINED);
    let first = stage.record.placement.as_ref().unwrap().host.clone();
    stage.proxmox.vm.as_mut().unwrap().0 = parse("pve1");
    stage.record.seed.searched = false;
    stage.restart();
    stage.now += A_WHILE;
    for (status, reason) in [
        (Offline, Reason::HostUnreachable),
        (Online, Reason::SeedEjected),
    ] {
        let host = stage.proxmox.inventory.hosts.get_mut(&first).unwrap();
        host.status = status;
        assert_eq!(stage.play(JOINED).1, reason);
    }
}
