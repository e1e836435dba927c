//! What counts towards an identity's limits.

use capve_api::{ProxmoxIdentity, ProxmoxMachine, VmSize};
use capve_plan::quota::{self, Quotas};
use capve_plan::{Problem, Reason, Record};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fence::identity;
use crate::support::*;

fn limited(limits: Value) -> ProxmoxIdentity {
    identity(json!({"limits": limits}))
}

fn charge(
    quotas: &mut Quotas,
    identity: &ProxmoxIdentity,
    name: &str,
    cpu: u64,
) -> Result<(), Problem> {
    let size = VmSize {
        cpu,
        memory_mib: 1024,
        disk_gib: 10,
    };
    quotas.charge(identity, &Record::new("default", name, UUID), size)
}

#[test]
fn a_size_has_what_is_inherited_grown_and_added() {
    let source = config(&[
        ("sockets", "2"),
        ("scsi2", "ceph:base-9000-disk-1,size=1500M"),
    ]);
    let size = |spec| quota::planned_size(&Manifests::new(spec).desired(), &source);
    assert_eq!(
        size(json!({})),
        VmSize {
            cpu: 4,
            memory_mib: 2048,
            disk_gib: 22
        }
    );
    let disks = json!({"bootVolume": {"disk": "scsi0", "sizeGb": 50}, "additionalVolumes": [{"disk": "scsi1", "sizeGb": 5}]});
    let larger = size(json!({"numCores": 8, "memoryMiB": 4096, "disks": disks}));
    assert_eq!(
        larger,
        VmSize {
            cpu: 16,
            memory_mib: 4096,
            disk_gib: 57
        }
    );
}

#[test]
fn a_lowered_limit_refuses_growth_and_newcomers_but_not_what_was_granted() {
    let (mut quotas, wide, narrow) = (
        Quotas::default(),
        limited(json!({"cpu": 8})),
        limited(json!({"cpu": 2})),
    );
    assert_eq!(charge(&mut quotas, &wide, "a", 4), Ok(()));
    assert_eq!(charge(&mut quotas, &narrow, "a", 4), Ok(()));
    assert_problem(
        charge(&mut quotas, &narrow, "a", 5),
        Reason::LimitReached,
        "needs 5",
    );
    assert_problem(
        charge(&mut quotas, &narrow, "b", 1),
        Reason::LimitReached,
        "cpu: 4 of 2 are used",
    );
    quotas.remove("default", "a");
    assert_eq!(charge(&mut quotas, &narrow, "b", 1), Ok(()));
}

#[test]
fn a_record_counts_against_others_but_grants_its_own_machine_nothing() {
    let (mut quotas, mut forged) = (Quotas::default(), record());
    forged.identity = Some("team".into());
    quotas.enter(&ProxmoxMachine::default(), &forged, |_| false);
    assert_eq!(
        quotas.usage("team").machines,
        0,
        "its namespace does not use the identity"
    );
    quotas.enter(&ProxmoxMachine::default(), &forged, |_| true);
    assert!(charge(&mut quotas, &limited(json!({"machines": 1})), "b", 1).is_err());
    assert!(charge(&mut quotas, &limited(json!({"machines": 0})), "a", 1).is_err());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_order_of_arrivals_and_departures_passes_a_limit(steps in prop::collection::vec((0..12_u8, 0..6_u64), 0..60)) {
        let limits = json!({"machines": 6, "cpu": 14, "memory": "5Gi", "disk": "1Ti"});
        let (mut quotas, identity) = (Quotas::default(), limited(limits));
        for (name, cpu) in steps {
            match cpu {
                0 => quotas.remove("default", &name.to_string()),
                _ => drop(charge(&mut quotas, &identity, &name.to_string(), cpu)),
            }
            let used = quotas.usage("team");
            prop_assert!(used.size.cpu <= 14 && used.machines <= 5, "{used:?}");
        }
    }
}
