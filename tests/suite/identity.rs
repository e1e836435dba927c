//! One machine, one VM, and never someone else's.

mod ownership;
mod restores;

use std::collections::BTreeSet;

use capve_sim::{Fault, Gate, Rule, Sim, TaskFault, VmSpec};
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const RECORD: &str = "capve.cluster.x-k8s.io/record";
const FINALIZER: &str = "proxmoxmachine.infrastructure.cluster.x-k8s.io";

/// Changes the machine, and waits until a pass has seen that.
async fn reconcile(world: &World, name: &str, round: u32) -> Result<()> {
    let spec = json!({"description": format!("round {round}")});
    let generation = world.edit(name, spec).await?["metadata"]["generation"].as_u64();
    let seen =
        |machine: &Value| machine.condition("Ready")["observedGeneration"].as_u64() >= generation;
    let machine = world.until(kind::PROXMOX_MACHINE, name, "is reconciled", seen);
    machine.await.map(drop)
}

#[tokio::test]
async fn a_name_neither_makes_a_vm_ours_nor_takes_it_away() -> Result<()> {
    let namesake = VmSpec::new(100, "pve1", "ceph").set("name", "a");
    let world = World::setup().sim(|sim| sim.vm(namesake)).start().await?;
    let no_start = Rule::on("POST", START, Fault::task_fails("out of memory"));
    world.sim.inject(no_start.always())?;
    world.machine("a").await?;
    says(&world, "a", "StartFailed", "out of memory").await?;
    for round in 0..50 {
        reconcile(&world, "a", round).await?;
    }
    world.sim.clear_faults();
    let vm = booted(&world, "a").await?;

    world.sim.rename(vm.vmid, "renamed")?;
    world.sim.set_config(vm.vmid, "description", "Rewritten")?;
    world.restart_manager().await?;
    joined(&world, "a").await?;
    world.ready("a").await?;
    assert_eq!(world.vm("a").await?.name(), Some("renamed"));
    clean_end(&world).await?;
    assert_eq!(sent(&world, "POST", CLONE).len(), 1);
    world.assert_untouched(100).await
}

#[tokio::test]
async fn the_vmid_of_a_failed_clone_is_no_claim_on_its_next_holder() -> Result<()> {
    let first = World::start().await?;
    let fails = Fault::Task(TaskFault::FailMidway("disk full".into()));
    first.sim.inject(Rule::on("POST", CLONE, fails).always())?;
    first.machine("a").spec(at(120)).await?;
    says(&first, "a", "CloneFailed", "disk full").await?;
    first.kill_managers();
    let idle = |sim: &Sim| sim.running_tasks() == 0;
    first.until_sim("the clone has ended", idle).await?;
    first.sim.clear_faults();

    let second = World::setup().proxmox_of(&first).start().await?;
    second.machine("b").spec(at(120)).await?;
    let theirs = booted(&second, "b").await?;
    let stale = first.kube.get(kind::PROXMOX_MACHINE, "a").await?;
    assert_eq!((stale.vmid()?, theirs.vmid), (120, 120));

    let writes = first.proxmox_writes().len();
    first.kube.delete(kind::PROXMOX_MACHINE, "a").await?;
    first.start_manager().await?;
    first.gone(kind::PROXMOX_MACHINE, "a").await?;
    let later = first.proxmox_writes().split_off(writes);
    assert!(later.iter().all(|write| write.vmid.is_none()), "{later:?}");
    assert!(second.vm("b").await?.running);
    Ok(())
}

/// The VMIDs of three managers with three machines each, which all choose before any clones.
async fn race(spec: Value) -> Result<BTreeSet<u32>> {
    let first = World::start().await?;
    let second = World::setup().proxmox_of(&first).start().await?;
    let third = World::setup().proxmox_of(&first).start().await?;
    let (worlds, names) = ([&first, &second, &third], ["a", "b", "c"]);
    let gate = Gate::new();
    let held = Rule::on("POST", CLONE, Fault::HoldBefore(gate.clone()));
    first.sim.inject(held.always())?;
    for world in worlds {
        for name in names {
            world.machine(name).spec(spec.clone()).await?;
        }
    }
    let all_sent = |_: &_| sent(&first, "POST", CLONE).len() >= 9;
    first.until_sim("nine clones are sent", all_sent).await?;
    gate.release();

    let mut vmids = BTreeSet::new();
    for world in worlds {
        for name in names {
            vmids.insert(booted(world, name).await?.vmid);
        }
    }
    assert_eq!(first.sim.snapshot().created().len(), 9);
    Ok(vmids)
}

#[tokio::test]
async fn three_managers_that_want_the_same_vmids_end_with_nine() -> Result<()> {
    assert_eq!(race(json!({"full": false})).await?.len(), 9);
    let none_to_spare = json!({"full": false, "vmIDRange": {"start": 300, "end": 308}});
    assert_eq!(race(none_to_spare).await?, (300..=308).collect());
    Ok(())
}

#[tokio::test]
async fn a_vmid_that_a_stranger_takes_is_replaced_unless_the_user_wrote_it() -> Result<()> {
    let world = World::start().await?;
    let gate = Gate::new();
    let held = Rule::on("POST", CLONE, Fault::HoldBefore(gate.clone()));
    world.sim.inject(held)?;
    world.machine("a").await?;
    world.until_sim("it is sent", |_| gate.is_reached()).await?;
    let taken = world.kube.get(kind::PROXMOX_MACHINE, "a").await?.vmid()?;
    let stranger = VmSpec::new(taken, "pve3", "ceph").set("name", "a");
    world.sim.add_vm(stranger)?;
    gate.release();
    assert_ne!(booted(&world, "a").await?.vmid, taken);

    let written = json!({"virtualMachineID": taken});
    world.machine("b").spec(written).await?;
    says(&world, "b", "VmIdUnavailable", "spec.virtualMachineID").await?;
    clean_end(&world).await?;
    world.assert_untouched(taken).await
}

#[tokio::test]
async fn vmids_that_were_taken_since_the_last_poll_are_given_up_at_once() -> Result<()> {
    let world = World::start().await?;
    let hold_next_lookup = || {
        let gate = Gate::new();
        let held = Rule::on("GET", "/cluster/nextid", Fault::HoldBefore(gate.clone()));
        world.sim.inject(held).map(|()| gate)
    };
    let mut gate = hold_next_lookup()?;
    world.machine("a").await?;
    // Unlike the first choice, later ones are looked up in the pass that makes them.
    for _ in 0..3 {
        world.until_sim("it asks", |_| gate.is_reached()).await?;
        let chosen = world.kube.get(kind::PROXMOX_MACHINE, "a").await?.vmid()?;
        if world.sim.vm(chosen).is_none() {
            world.sim.take_vmid(chosen)?;
        }
        std::mem::replace(&mut gate, hold_next_lookup()?).release();
    }
    gate.release();

    booted(&world, "a").await?;
    let lookups = world.calls("GET", "/nextid");
    assert!(lookups < 15, "{lookups} lookups");
    Ok(())
}

#[tokio::test]
async fn a_manager_killed_at_its_clone_leaves_one_vm_to_the_next() -> Result<()> {
    let world = World::start().await?;
    let (before, after) = (Gate::new(), Gate::new());
    for fault in [
        Fault::HoldBefore(before.clone()),
        Fault::HoldAfter(after.clone()),
    ] {
        world.sim.inject(Rule::on("POST", CLONE, fault))?;
    }
    world.machine("a").await?;
    world.machine("b").await?;
    let both = |_: &_| before.is_reached() && after.is_reached();
    world.until_sim("both clones are sent", both).await?;
    world.restart_manager().await?;
    after.release();
    only_booted(&world, &["a", "b"]).await?;

    // The dead manager's request arrives at last, and finds its VMID taken.
    before.release();
    world.assert_quiet().await?;
    only_booted(&world, &["a", "b"]).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn writes_that_kubernetes_refuses_after_the_clone_lose_no_vm() -> Result<()> {
    let world = World::start().await?;
    let gate = Gate::new();
    let held = Rule::on("POST", CLONE, Fault::HoldAfter(gate.clone()));
    world.sim.inject(held)?;
    let namespace = world.kube.namespace();
    let name = format!("frozen-{namespace}");
    let policy = |kind, spec| {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec,
        })
    };
    let rules = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "resourceRules": [{
                "apiGroups": [kind::PROXMOX_MACHINE.group()],
                "apiVersions": ["*"],
                "operations": ["UPDATE"],
                "resources": ["proxmoxmachines", "proxmoxmachines/status"],
            }],
        },
        "validations": [{"expression": "!('frozen' in object.metadata.labels && 'frozen' in oldObject.metadata.labels)"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let policies = [
        policy("ValidatingAdmissionPolicy", rules),
        policy("ValidatingAdmissionPolicyBinding", binding),
    ];
    for policy in &policies {
        world.kube.create(policy).await?;
    }
    let freeze = |value: Value| {
        let patch = json!({"metadata": {"labels": {"frozen": value}}});
        world.kube.patch(kind::PROXMOX_MACHINE, "a", patch)
    };
    world.machine("a").await?;
    world.until_sim("it is sent", |_| gate.is_reached()).await?;
    let look = || async { Ok(freeze(json!("yes")).await.err()) };
    world.eventually("the policy holds", look).await?;

    let refusals = || world.logs().matches("denied request").count();
    gate.release();
    let five_passes = |_: &_| refusals() >= 5;
    world.until_sim("five passes fail", five_passes).await?;
    let look = || async {
        let mut events = world.kube.list(kind::EVENT).await?.into_iter();
        Ok(events.find(|event| event["reason"] == "RequestRefused"))
    };
    world.eventually("the refusal is reported", look).await?;
    world.restart_manager().await?;
    freeze(Value::Null).await?;
    only_booted(&world, &["a"]).await?;
    assert_eq!(sent(&world, "POST", CLONE).len(), 1);
    Ok(())
}

#[tokio::test]
async fn objects_restored_without_status_or_uids_find_their_vm_and_address() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    let before = world.ready("a").await?;
    world.kill_managers();
    world.pause(CLUSTER, true).await?;
    let writes = world.proxmox_writes().len();

    let owners_first = [
        kind::CLUSTER,
        kind::PROXMOX_CLUSTER,
        kind::MACHINE,
        kind::SECRET,
        kind::PROXMOX_MACHINE,
        kind::CLAIM,
        kind::ADDRESS,
    ];
    let mut saved = Vec::new();
    for kind in owners_first {
        saved.extend(world.kube.list(kind).await?.into_iter().map(|o| (kind, o)));
    }
    for (kind, object) in saved.iter().rev() {
        let release = json!({"metadata": {"finalizers": null}});
        world.kube.patch(*kind, object.name(), release).await?;
        world.kube.delete(*kind, object.name()).await?;
        world.gone(*kind, object.name()).await?;
    }
    let mut new_uids: Vec<(String, String)> = Vec::new();
    for (kind, object) in &saved {
        let text = kind.object(object.name(), backup(object)).to_string();
        let text = (new_uids.iter()).fold(text, |text, (old, new)| text.replace(old, new));
        let restored = world.kube.create(&serde_json::from_str(&text)?).await?;
        let uid = |object: &Value| object.text("/metadata/uid").to_owned();
        new_uids.push((uid(object), uid(&restored)));
    }
    world.start_manager().await?;
    world.pause(CLUSTER, false).await?;

    let refilled = |machine: &Value| machine.is_true("Ready") && !machine.addresses().is_empty();
    let after = (world.until(kind::PROXMOX_MACHINE, "a", "has its status", refilled)).await?;
    assert!(after.is_provisioned());
    assert_eq!(after["spec"], before["spec"]);
    for field in ["addresses", "network", "proxmoxNode", "vmStatus"] {
        assert_eq!(after["status"][field], before["status"][field], "{field}");
    }
    world.assert_quiet().await?;
    assert_eq!(world.proxmox_writes().len(), writes);
    assert_eq!(world.kube.list(kind::CLAIM).await?.len(), 1);
    assert_eq!(world.kube.list(kind::ADDRESS).await?.len(), 1);
    clean_end(&world).await
}

#[tokio::test]
async fn a_restored_claim_waits_for_its_address_to_follow() -> Result<()> {
    let world = World::setup()
        .sim(|sim| sim.time_scale(5.0))
        .start()
        .await?;
    let pool = json!({"apiGroup": kind::PROXMOX_CLUSTER.group(), "kind": "ProxmoxCluster", "name": CLUSTER});
    let made_for = json!({"capve.cluster.x-k8s.io/made-for": "an-owner-that-is-gone"});
    let claim = json!({"metadata": {"annotations": made_for}, "spec": {"poolRef": pool}});
    world.cluster_ready(CLUSTER).await?;
    world.kube.create(&kind::CLAIM.object("a", claim)).await?;
    let waiting = world.reason_of(kind::CLAIM, "a", "PoolNotReady").await?;
    assert!(waiting.contains("may still follow"), "{waiting}");

    let spec =
        json!({"claimRef": {"name": "a"}, "poolRef": pool, "address": "192.0.2.12", "prefix": 24});
    let address = kind::ADDRESS.object("restored", json!({"spec": spec}));
    world.kube.create(&address).await?;
    let is_bound = |claim: &Value| claim["status"]["addressRef"]["name"] == "restored";
    world.until(kind::CLAIM, "a", "is bound", is_bound).await?;
    assert_eq!(world.kube.list(kind::ADDRESS).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_copy_of_a_machine_owns_nothing() -> Result<()> {
    let world = World::start().await?;
    let elsewhere = World::setup().proxmox_of(&world).start().await?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    let original = world.ready("a").await?;
    let writes = world.proxmox_writes().len();

    let record = &original["metadata"]["annotations"][RECORD];
    let whole = json!({"annotations": {RECORD: record}, "finalizers": [FINALIZER]});
    let copies = [
        (&world, "whole", whole.clone()),
        (&world, "without-record", json!({"finalizers": [FINALIZER]})),
        (&world, "spec-only", json!({})),
        (&elsewhere, "a", whole),
    ];
    for (place, name, metadata) in copies {
        let copy = place.machine(name).spec(original["spec"].clone());
        copy.metadata(metadata).await?;
        let namespace = world.kube.namespace();
        says(place, name, "CopiedObject", &format!("{namespace}/a")).await?;
        place.delete_machine(name).await?;
    }
    assert_eq!(world.proxmox_writes().len(), writes);
    assert_eq!(world.ready("a").await?.addresses(), original.addresses());
    assert_eq!(world.kube.list(kind::ADDRESS).await?.len(), 1);
    clean_end(&world).await
}
