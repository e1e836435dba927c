//! The order of a machine's steps, played against a Proxmox that does as it is told.

use std::collections::BTreeSet;

use capve_plan::placement::PlacementFacts;
use capve_plan::{
    Action, ActionKind, Assigned, Evidence, HaSetup, HostVolume, Inventory, Power, Query, Reason,
    Record, Seen, Step, Track, Vm, Witnessed, World, description, examine, prove,
};
use capve_proxmox_types::{NodeName, VmConfig};
use capve_seed::Format;
use serde_json::{Value, from_value, json};

use crate::support::*;

struct Stage {
    manifests: Manifests,
    record: Record,
    inventory: Inventory,
    witnessed: Witnessed,
    vm: Option<(NodeName, VmConfig)>,
    power: Power,
    ha: HaSetup,
    is_ha_managed: bool,
    listings: usize,
    /// What a listing of the seed storages shows.
    files: BTreeSet<HostVolume>,
}

fn clone_config(changes: &[(&str, &str)]) -> VmConfig {
    let own = config(&[
        ("template", ""),
        ("description", &description(None, UUID)),
        ("scsi0", "ceph:vm-100-disk-0,size=20G"),
    ]);
    changed(&own, changes)
}

impl Stage {
    fn new(spec: Value) -> Self {
        Self {
            manifests: Manifests::new(spec),
            record: record(),
            inventory: inventory(),
            witnessed: Witnessed::default(),
            vm: None,
            power: Power::Stopped,
            ha: HaSetup {
                uses_rules: true,
                has_resource: false,
                has_confinement: false,
            },
            is_ha_managed: false,
            listings: 0,
            files: BTreeSet::new(),
        }
    }

    fn running(spec: Value) -> Self {
        let mut stage = Self::new(spec);
        assert_eq!(stage.play(Track::Run).1, Reason::Ready);
        stage
    }

    fn edit(&mut self, changes: &[(&str, &str)]) {
        let (_, config) = self.vm.as_mut().unwrap();
        *config = changed(config, changes);
    }

    /// Puts back the record of a moment during the clone, as a restore does.
    fn rewind(&mut self) {
        (self.record.started, self.record.ran) = (false, false);
        self.record.seed = Default::default();
        self.witnessed = Witnessed::default();
    }

    /// The actions up to the track's goal or its first wait, and the reason that it ends with.
    fn play(&mut self, track: Track) -> (String, Reason) {
        let (mut seen, mut actions) = (Seen::default(), Vec::new());
        for _ in 0..200 {
            let world = World {
                desired: self.manifests.desired(),
                record: &self.record,
                inventory: &self.inventory,
                witnessed: &self.witnessed,
                seen: &seen,
            };
            match track.next(&world) {
                Step::Query(look) => self.answer(look, &mut seen),
                Step::Save(record) => {
                    self.record = *record;
                    seen.vm = None;
                }
                Step::SaveSeedName(record, file) => {
                    self.record = *record;
                    self.witnessed.unused_name = Some(file);
                }
                Step::Act(action) => {
                    actions.push(action.kind().label());
                    self.carry_out(*action);
                    seen = Seen::default();
                }
                Step::Warn(problem) => {
                    actions.push("warn");
                    self.witnessed.warned.insert(problem.message);
                }
                Step::Wait(wait) => return (actions.join(" "), wait.problem.reason),
                Step::Done(reason) => return (actions.join(" "), reason),
                Step::Await(kind) => panic!("no task for {kind:?} is running"),
            }
        }
        panic!("no end after {actions:?}")
    }

    fn answer(&mut self, look: Query, seen: &mut Seen) {
        match look {
            Query::Vm(vmid) => {
                let found = self.vm.clone();
                let found = found.map(|(host, config)| examine(UUID, host, vmid, config));
                let found = found.unwrap_or(Vm::Absent);
                seen.vm = Some(prove(&self.record, &Evidence::default(), found));
            }
            Query::Placement => {
                let placement = json!({
                    "site": "", "host": "pve2", "route": "Migration", "template": 9000,
                    "templateHost": "pve1", "cloneStorage": {"id": "ceph"}, "memoryMib": 2048,
                    "disks": ["scsi0"],
                });
                let vmid = self.record.vmid.unwrap_or(id(100));
                seen.placement = Some((vmid, from_value(placement).unwrap()));
            }
            Query::Addresses => {
                seen.addresses = Some(Ok(vec![Assigned {
                    device: "net0".into(),
                    address: parse("192.0.2.10/24"),
                    gateway: None,
                    metric: None,
                }]));
            }
            Query::Volumes(asked) => {
                self.listings += 1;
                let existing = asked.into_iter().filter(|_| self.vm.is_some());
                seen.volumes = Some(existing.collect());
            }
            Query::Power(..) => {
                seen.power = Some(self.power.clone());
                seen.is_ha_managed = self.is_ha_managed;
            }
            Query::Namesakes => seen.namesakes = Some(Vec::new()),
            Query::Files(_) => seen.files = Some(self.files.clone()),
            Query::Recipes => seen.recipes = Some(Default::default()),
            Query::ConfigInEffect(..) => {
                seen.config_in_effect = self.vm.as_ref().map(|(_, config)| config.clone());
            }
            Query::Format => seen.format = Some(Ok(Format::CloudConfig)),
            Query::Admission(queue) => seen.admitted = Some((queue, true)),
            Query::Equipment { .. } => {
                let inventory = self.inventory.clone().into();
                seen.equipment = Some(PlacementFacts {
                    inventory,
                    ..PlacementFacts::default()
                });
            }
            Query::Ha(..) => seen.ha = Some(self.ha),
            Query::LockTask { .. } | Query::GuestTask(..) => seen.lock_has_task = Some(true),
            other => panic!("unexpected {other:?}"),
        }
    }

    /// Also checks that whatever an action makes was recorded first.
    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Clone(request) => {
                assert_eq!(self.record.vmid, Some(request.new_id));
                self.vm = Some((request.node, clone_config(&[("boot", "c")])));
            }
            Action::Update(vm, update, _) => {
                self.vm = Some((vm.host().clone(), updated(vm.config(), &update)));
            }
            Action::Migrate { vm, target, .. } => self.vm = Some((target, vm.config().clone())),
            Action::Resize { gib, .. } => {
                self.edit(&[("scsi0", &format!("ceph:vm-100-disk-0,size={gib}G"))]);
            }
            Action::Upload { file, settings, .. } => {
                assert!(self.record.seed.files.contains(&file));
                self.witnessed.unused_name = None;
                self.witnessed.uploaded = Some((file, Box::new(settings)));
            }
            Action::Start(_) => {
                assert!(self.record.started);
                self.power = Power::Running;
            }
            Action::Stop(_) => self.power = Power::Stopped,
            Action::Destroy(_) => {
                assert!(!self.record.volumes.is_empty());
                self.vm = None;
            }
            Action::DeleteSeed(file) => self.witnessed.dealt_with.extend([file]),
            Action::AddHaGroup(..) | Action::AddHaRule { .. } => {
                assert!(self.record.ha.is_some());
                self.ha.has_confinement = true;
            }
            Action::AddHaResource { .. } => {
                (self.ha.has_resource, self.is_ha_managed) = (true, true)
            }
            Action::RemoveHa(_) => self.is_ha_managed = false,
            Action::UnconfineHa(..) => self.witnessed.unconfined = true,
            other => panic!("unexpected {other:?}"),
        }
    }

    #[track_caller]
    fn expect(&mut self, track: Track, actions: &str, end: Reason) {
        assert_eq!(self.play(track), (actions.into(), end));
    }
}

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
    stage.edit(&[("cores", "1")]);
    stage.expect(Track::Run, "", Reason::Ready);
    stage.power = Power::Stopped;
    stage.expect(Track::Run, "", Reason::VmStopped);
    stage.vm = None;
    stage.expect(Track::Run, "", Reason::VmLost);
}

#[test]
fn a_clone_that_lacks_a_disk_is_destroyed_and_made_again() {
    let mut stage = Stage::running(json!({}));
    stage.rewind();
    stage.power = Power::Stopped;
    stage.edit(&[("scsi0", ""), ("efidisk0", "ceph:vm-100-disk-1")]);
    let (actions, end) = stage.play(Track::Run);
    assert!(actions.starts_with("destroy clone "), "{actions}");
    assert_eq!(end, Reason::Ready);
}

#[test]
fn a_strangers_vm_gets_no_action_on_any_track() {
    let mut stage = Stage::running(json!({}));
    stage.edit(&[("description", ""), ("smbios1", "")]);
    stage.expect(Track::Run, "", Reason::VmLost);
    stage.expect(Track::HighAvailability, "", Reason::VmLost);
    stage.expect(Track::Teardown, "delete_seed", Reason::Deleting);

    let mut written = Stage::new(json!({"virtualMachineID": 100}));
    (written.record.vmid, written.record.vmid_from_user) = (Some(id(100)), true);
    written.vm = stage.vm;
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
        stage.ha.uses_rules = uses_rules;
        stage.expect(Track::HighAvailability, "", Reason::LocalSeed);
        stage.play(JOINED);
        stage.power = Power::Stopped;
        stage.expect(Track::HighAvailability, "", Reason::VmStopped);
        stage.power = Power::Running;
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
    stage.edit(&[("protection", "1"), ("lock", "backup")]);
    stage.expect(Track::Teardown, "", Reason::VmLocked);
    stage.edit(&[("lock", "")]);
    let steps = "unprotect stop destroy delete_seed";
    stage.expect(Track::Teardown, steps, Reason::Deleting);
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
            stage.edit(&[("description", &description(None, UUID))]);
        }
        stage.edit(&[("cores", "1")]);
        stage.rewind();
        let end = if power == Power::Running {
            Reason::Ready
        } else {
            Reason::VmStopped
        };
        stage.power = power;
        stage.expect(Track::Run, "", end);
    }
}

#[test]
fn a_vm_that_proxmox_refused_to_start_follows_a_mended_manifest() {
    let mut stage = Stage::running(json!({"numCores": 4}));
    (stage.record.ran, stage.power) = (false, Power::Stopped);
    stage.manifests.spec.num_cores = Some(2);
    stage.witnessed.failing.insert(ActionKind::Start);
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
    stage.power = Power::Stopped;
    stage.edit(&[("scsi0", "ceph:pm-0a1b2c3d_100,size=20G")]);
    stage.witnessed.failing.insert(ActionKind::Clone);
    stage.expect(Track::Run, "upload attach start", Reason::Ready);
    assert_eq!(stage.listings, 0);
}

#[test]
fn a_vm_keeps_its_vmid_while_a_request_to_it_may_still_land() {
    let mut stage = Stage::running(json!({}));
    stage.witnessed.vmid_in_doubt = true;
    stage.expect(Track::Teardown, "stop", Reason::Deleting);
    assert!(stage.vm.is_some());
    stage.witnessed.vmid_in_doubt = false;
    stage.expect(Track::Teardown, "destroy delete_seed", Reason::Deleting);
}

#[test]
fn tidy_ups_that_were_given_up_end_in_warnings() {
    let mut stage = Stage::running(json!({"highAvailability": {}}));
    let optional = [
        ActionKind::ListDisks,
        ActionKind::DeleteSeed,
        ActionKind::UnconfineHa,
    ];
    stage.witnessed.given_up.extend(optional);
    stage.expect(
        Track::Teardown,
        "stop destroy warn warn warn",
        Reason::Deleting,
    );
}

#[test]
fn a_hibernated_vm_is_destroyed_as_it_is() {
    let mut stage = Stage::running(json!({}));
    stage.edit(&[("lock", "suspended")]);
    stage.power = Power::Stopped;
    stage.expect(Track::Teardown, "destroy delete_seed", Reason::Deleting);
}

#[test]
fn a_seed_on_a_storage_that_cannot_be_listed_is_not_taken_for_deleted() {
    let mut stage = Stage::running(json!({}));
    stage.witnessed.failing.insert(ActionKind::DeleteSeed);
    stage.inventory.hosts.values_mut().for_each(|host| {
        host.storages.remove(&parse("local"));
    });
    stage.expect(JOINED, "mark eject delete_seed", Reason::SeedEjected);
}

#[test]
fn capmoxs_iso_of_a_lost_vm_is_named_and_not_reported_as_retired() {
    let iso = HostVolume {
        host: parse("pve2"),
        volume: parse("local:iso/user-data-100.iso"),
    };
    let mut stage = Stage::running(json!({"seedPolicy": "Eject"}));
    (stage.record.adopted, stage.vm) = (true, None);
    stage.record.seed.files = [iso.clone()].into();
    stage.files.insert(iso);
    stage.expect(JOINED, "", Reason::LeftBehind);
    stage.files.clear();
    stage.expect(JOINED, "", Reason::SeedEjected);
}
