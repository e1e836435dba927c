//! For any record and any VM, a step that writes comes only with a valid proof.

use capve_plan::{
    Action, Answer, Evidence, HaSetup, HostVolume, Owner, OwnerKind, Pass, Power, Query, Reason,
    Record, Rival, Step, Track, Vm, VmMemory, derived_uuid, examine,
};
use capve_proxmox_types::VmConfig;
use capve_seed::Format;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::Config;
use serde_json::json;
use uuid::Uuid;

use crate::support::*;

const MAC: &str = "BC:24:11:00:00:01";

/// Derived for `prod/a`, derived for `staging/a`, and two random ones.
fn uuids() -> Vec<Uuid> {
    let derived = |namespace| derived_uuid(namespace, "a", UUID);
    let other = parse("99992222-3333-4444-8555-666677778888");
    vec![derived("prod"), derived("staging"), UUID, other]
}

/// A VM at VMID 100, described apart from the code that reads its marks.
#[derive(Clone, Debug)]
struct Facts {
    smbios: Uuid,
    id: Option<Uuid>,
    /// The namespace and VMID in its notes.
    block: Option<(&'static str, u32)>,
    name: &'static str,
    from_capmox: bool,
    seed: Option<Uuid>,
    runs: bool,
}

impl Facts {
    fn config(&self) -> VmConfig {
        let block = self.block.map(|(namespace, vmid)| {
            format!("\n- capve-vmid: {vmid}\n- capve-namespace: {namespace}\n- capve-machine: a")
        });
        let notes = self
            .id
            .map(|id| format!("capve-id: {id}{}", block.unwrap_or_default()));
        let seed = self
            .seed
            .map(|id| format!("local:iso/capve-{id}-1.iso,media=cdrom"));
        config(&[
            ("template", ""),
            ("protection", "1"),
            ("name", self.name),
            ("scsi0", "ceph:vm-100-disk-0"),
            ("smbios1", &format!("uuid={}", self.smbios)),
            ("description", &notes.unwrap_or_default()),
            (
                "tags",
                if self.from_capmox {
                    "ip_net0_192.0.2.10"
                } else {
                    ""
                },
            ),
            ("ide0", &seed.unwrap_or_default()),
        ])
    }

    /// The rules of `docs/security.md`, as conditions that every proof meets.
    fn could_be_proven(&self, record: &Record, version: u32, evidence: &Evidence) -> bool {
        let (uuid, is_derived) = (record.uuid, |id: Uuid| id.get_version_num() == 8);
        let block = self.block.filter(|_| self.id.is_some());
        let is_carried = self.smbios == uuid || (self.id == Some(uuid) && !is_derived(self.smbios));
        let is_copy = self.id == Some(uuid) && block.is_some_and(|(_, vmid)| vmid != 100);
        if !is_carried || is_copy {
            return false;
        }
        if is_derived(uuid) {
            return version == 2 && derived_uuid(&record.namespace, "a", uuid) == uuid;
        }
        let is_reported = !evidence.macs.is_empty();
        let is_capmoxs = record.adopted && self.from_capmox && self.name == "a";
        let is_marked = self.id == Some(uuid) || self.seed == Some(uuid) || is_capmoxs;
        version == 1
            && !self.id.is_some_and(is_derived)
            && match (block, &evidence.rival) {
                (Some((namespace, _)), _) => namespace == record.namespace,
                (None, Some(rival)) => !rival.is_older && is_reported,
                (None, None) => is_reported || is_marked,
            }
    }
}

fn any_vm() -> impl Strategy<Value = Facts> {
    let uuid = || select(uuids());
    let block = (select(vec!["prod", "staging"]), select(vec![100, 100, 101]));
    let marks = (uuid(), prop::option::of(uuid()), prop::option::of(block));
    let rest = (
        select(vec!["a", "b"]),
        any::<bool>(),
        prop::option::of(uuid()),
        any::<bool>(),
    );
    (marks, rest).prop_map(
        |((smbios, id, block), (name, from_capmox, seed, runs))| Facts {
            smbios,
            id,
            block,
            name,
            from_capmox,
            seed,
            runs,
        },
    )
}

fn any_record() -> impl Strategy<Value = (Record, u32)> {
    let seeds = uuids()
        .into_iter()
        .map(|uuid| format!("local:iso/capve-{uuid}-1.iso"));
    let others = [
        "local:iso/debian.iso",
        "local:iso/user-data-100.iso",
        "ceph:vm-100-pvc-1",
    ];
    let names: Vec<_> = seeds.chain(others.map(String::from)).collect();
    let files = || subsequence(names.clone(), 0..4);
    let identity = (1..=2_u32, select(vec!["prod", "staging"]), select(uuids()));
    (identity, any::<[bool; 3]>(), files(), files()).prop_map(|(identity, flags, seeds, disks)| {
        let on_host = |volumes: Vec<String>| {
            Vec::from_iter(
                volumes
                    .iter()
                    .map(|volume| json!({"host": "pve1", "volume": volume})),
            )
        };
        let ((version, namespace, uuid), [adopted, started, ran]) = (identity, flags);
        let record = json!({
            "version": version, "namespace": namespace, "name": "a", "uuid": uuid, "vmid": 100,
            "adopted": adopted, "started": started, "ran": ran,
            "seed": {"files": on_host(seeds)}, "volumes": on_host(disks),
        });
        (Record::parse(&record.to_string()).unwrap(), version)
    })
}

fn any_evidence() -> impl Strategy<Value = Evidence> {
    (any::<bool>(), prop::option::weighted(0.3, any::<bool>())).prop_map(|(is_reported, rival)| {
        let mut evidence = Evidence::default();
        evidence.macs.extend(is_reported.then(|| MAC.into()));
        let other = Owner::new(OwnerKind::Machine, "other", "a");
        evidence.rival = rival.map(|is_older| Rival::new(other, is_older));
        evidence
    })
}

/// The first action of a track that is told that every volume exists, or else its reason.
fn first_action(
    track: Track,
    record: Record,
    evidence: &Evidence,
    vm: Option<&Facts>,
) -> Result<Action, Reason> {
    let (manifests, inventory) = (Manifests::new(json!({"highAvailability": {}})), inventory());
    let mut memory = VmMemory::default();
    let mut pass = Pass::new(manifests.desired(), evidence.clone(), record, &mut memory);
    for _ in 0..100 {
        let query = match pass.next(track, &inventory, Default::default()) {
            Step::Look(query) => query,
            Step::Save(record) | Step::SaveSeedName(record, _) => {
                pass.saved(*record, None);
                continue;
            }
            Step::Warn(_) => continue,
            Step::Act(action) => return Ok(*action),
            Step::Wait(wait) => return Err(wait.problem.reason),
            Step::Done(reason) => return Err(reason),
            Step::Await(kind) => panic!("no task for {kind:?} is running"),
        };
        let record = pass.record();
        let answer = match &query {
            Query::Vm(vmid) => Answer::Vm(vm.map_or(Vm::Absent, |vm| {
                examine(record.uuid, parse("pve1"), *vmid, vm.config())
            })),
            Query::Power(..) if vm.is_some_and(|vm| vm.runs) => {
                Answer::Power(Power::Running, false)
            }
            Query::Power(..) => Answer::Power(Power::Stopped, false),
            Query::Addresses => Answer::Addresses(Ok(Vec::new())),
            Query::Format => Answer::Format(Ok(Format::CloudConfig)),
            Query::Admission(_) => Answer::Flag(true),
            Query::Volumes(asked) => Answer::Volumes(asked.clone()),
            Query::Files(_) => Answer::Volumes(record.seed.files.clone()),
            Query::Unfreed(..) => Answer::Unfreed(Vec::new()),
            Query::Namesakes => Answer::Namesakes(Vec::new()),
            Query::Equipment { .. } => Answer::Equipment(Default::default()),
            Query::Ha(..) => Answer::Ha(HaSetup {
                uses_rules: true,
                has_resource: false,
                has_confinement: false,
            }),
            // A new VM would follow, which touches no other.
            Query::Placement => return Err(Reason::Cloning),
            other => panic!("unexpected {other:?}"),
        };
        pass.answered(query, answer);
    }
    panic!("no end for {:?}", pass.record())
}

const TRACKS: [Track; 5] = [
    Track::Run,
    Track::Marks,
    Track::RetireSeed { joined: true },
    Track::HighAvailability,
    Track::Teardown,
];

proptest! {
    #![proptest_config(Config { cases: 3000, ..seeded() })]

    #[test]
    fn a_step_that_writes_comes_only_with_a_valid_proof(
        (record, version) in any_record(),
        vm in prop::option::weighted(0.9, any_vm()),
        evidence in any_evidence(),
    ) {
        let is_proven = vm.as_ref().is_some_and(|vm| vm.could_be_proven(&record, version, &evidence));
        // An object can be edited, so being the older one proves nothing.
        let is_contested = !record.proves_itself() && evidence.rival.is_some();
        let owns_its_uuid = is_proven || (record.check_identity().is_ok() && !is_contested);
        let is_own = |file: &HostVolume| {
            let name = file.volume.file_name();
            (owns_its_uuid && name.starts_with(&format!("capve-{}-", record.uuid)))
                || (is_proven && record.adopted && name == "user-data-100.iso")
        };
        for track in TRACKS {
            let is_allowed = match first_action(track, record.clone(), &evidence, vm.as_ref()) {
                Err(_) => true,
                Ok(Action::DeleteSeed(file)) => is_own(&file),
                // Neither a proven VM nor a destroy's log has named any disk here.
                Ok(Action::DeleteDisk(_) | Action::DeleteCloudInit(_)) => false,
                Ok(Action::UnconfineHa(name, _)) => {
                    owns_its_uuid && name.as_str().ends_with(&record.uuid.simple().to_string())
                }
                Ok(_) => is_proven,
            };
            prop_assert!(is_allowed, "{track:?}");
        }
        // The other way round, so that refusing everything would not pass.
        let reached = first_action(Track::Teardown, record, &evidence, vm.as_ref());
        prop_assert_eq!(matches!(reached, Ok(Action::Update(..))), is_proven);
    }
}
