//! What a ProxmoxIdentity refuses, of what a manifest says and of what a VM would inherit.

use capve_api::ProxmoxIdentity;
use capve_plan::fence::Fence;
use capve_plan::privileges::Needs;
use capve_plan::{Reason, VmSpec, effective};
use serde_json::{Value, from_value, json};

use crate::support::*;

pub fn identity(mut spec: Value) -> ProxmoxIdentity {
    spec["secretName"] = "team".into();
    ProxmoxIdentity::new("team", from_value(spec).unwrap())
}

/// The refusals of a machine whose template has `changes`.
fn refusals(fence: Value, spec: Value, changes: &[(&str, &str)]) -> String {
    let (identity, mut manifests) = (identity(fence), Manifests::new(spec));
    manifests.spec = effective::machine(
        &manifests.spec,
        &manifests.cluster,
        None,
        Some(&identity),
        false,
    )
    .into_owned();
    let desired = VmSpec {
        identity: Some(&identity),
        ..manifests.desired()
    };
    let faults = template(9000, "pve1", changes).faults(&desired, &record());
    assert!(
        faults
            .iter()
            .all(|fault| fault.reason == Reason::NotAllowed),
        "{faults:?}"
    );
    Vec::from_iter(faults.into_iter().map(|fault| fault.message)).join("; ")
}

#[test]
fn what_a_vm_inherits_is_fenced_too_and_what_it_replaces_is_not() {
    let networks = json!({"networks": [{"bridge": "vmbr0", "vlans": [0]}]});
    let nic = |rest: &str| format!("virtio=BC:24:11:00:00:02,{rest}");
    for (fence, (key, value), words) in [
        (
            networks.clone(),
            ("net1", nic("bridge=vmbr1")),
            "the bridge vmbr1 of net1",
        ),
        (
            networks.clone(),
            ("net0", nic("bridge=vmbr0,tag=8")),
            "the VLAN 8 of net0",
        ),
        (
            networks.clone(),
            ("net0", nic("bridge=vmbr0,trunks=8;9")),
            "the trunks 8;9",
        ),
        (
            json!({"storages": ["ceph"]}),
            ("scsi1", "thin:base-9000-disk-1,size=1G".into()),
            "the storage thin",
        ),
        (
            json!({"pciMappings": []}),
            ("hostpci0", "mapping=gpu".into()),
            "the PCI mapping gpu",
        ),
        (json!({}), ("template", String::new()), "a clone of the VM"),
    ] {
        assert_eq!(refusals(fence.clone(), json!({}), &[]), "");
        let refused = refusals(fence, json!({}), &[(key, &value)]);
        assert!(refused.contains(words), "{words}: {refused}");
    }
    let moved = json!({"network": {"networkDevices": [{"name": "net0", "bridge": "vmbr0"}]}});
    assert_eq!(
        refusals(networks, moved, &[("net0", &nic("bridge=vmbr1"))]),
        ""
    );
    assert_eq!(
        refusals(
            json!({"storages": ["thin"]}),
            json!({"storage": "thin"}),
            &[]
        ),
        ""
    );
}

#[test]
fn the_pool_and_the_range_are_defaults_and_bounds() {
    let fence = json!({"pool": "team", "vmIDRange": {"start": 200, "end": 299}});
    for (spec, is_allowed) in [
        (json!({}), true),
        (
            json!({"pool": " ", "vmIDRange": {"start": 200, "end": 210}}),
            true,
        ),
        (json!({"pool": "team/inner"}), false),
        (json!({"vmIDRange": {"start": 290, "end": 300}}), false),
    ] {
        assert_eq!(
            refusals(fence.clone(), spec.clone(), &[]).is_empty(),
            is_allowed,
            "{spec}"
        );
    }
}

#[test]
fn an_address_must_be_in_a_range_of_its_own_family() {
    let identity = identity(json!({"addresses": ["192.0.2.10-192.0.2.19", "192.0.2.20"]}));
    let fence = Fence::of(&identity);
    let range = |entry| {
        from_value(json!({"addresses": [entry], "prefix": 24, "gateway": "192.0.2.1"})).unwrap()
    };
    assert_eq!(fence.range(&range("192.0.2.15-192.0.2.20")), Ok(()));
    assert_problem(
        fence.range(&range("192.0.2.15-192.0.2.21")),
        Reason::NotAllowed,
        "use 192.0.2.10-",
    );
    assert_problem(
        fence.address(parse("2001:db8::1")),
        Reason::NotAllowed,
        "2001:db8::1",
    );
}

#[test]
fn the_role_names_what_the_fence_does_and_an_untagged_bridge_opens_no_other_vlan() {
    let identity = identity(json!({
        "pool": "team", "storages": ["ceph", "seeds"], "templates": {"ids": [9000]},
        "networks": [{"bridge": "vmbr0", "vlans": [0, 7]}],
    }));
    let mut needs = Needs::new(9);
    needs.identity(&identity.spec, "seeds");
    let grants = needs.grants();
    let holding = |privilege| {
        Vec::from_iter(
            grants
                .iter()
                .filter(|it| it.1.contains(privilege))
                .map(|it| &**it.0),
        )
    };
    assert_eq!(holding("VM.Allocate"), ["/pool/team"]);
    assert_eq!(holding("VM.Clone"), ["/vms/9000"]);
    assert_eq!(
        holding("Datastore.AllocateSpace"),
        ["/storage/ceph", "/storage/seeds"]
    );
    assert_eq!(holding("Datastore.Allocate"), ["/storage/seeds"]);
    let bridge = "/sdn/zones/localnetwork/vmbr0";
    assert_eq!(holding("SDN.Use"), [bridge, &format!("{bridge}/7")]);
    assert!(!needs.propagates(bridge));
}
