//! Objects that are older than their VMs, and VMs that no object holds.

use capve_sim::{Fault, Gate, Rule};
use capve_testbed::{Kind, merged};
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const OWNERS_FIRST: [Kind; 5] = [
    kind::MACHINE,
    kind::SECRET,
    kind::PROXMOX_MACHINE,
    kind::CLAIM,
    kind::ADDRESS,
];

type Backup = Vec<(Kind, Value)>;

async fn back_up(world: &World) -> Result<Backup> {
    let mut saved = Vec::new();
    for kind in OWNERS_FIRST {
        saved.extend(world.kube.list(kind).await?.into_iter().map(|o| (kind, o)));
    }
    Ok(saved)
}

/// Loses every machine, and brings back those of `backup` with new UIDs and no status.
async fn restore(world: &World, backup: &Backup) -> Result<()> {
    world.kill_managers();
    world.pause(CLUSTER, true).await?;
    for (kind, object) in back_up(world).await?.iter().rev() {
        let release = json!({"metadata": {"finalizers": null}});
        world.kube.patch(*kind, object.name(), release).await?;
        world.kube.delete(*kind, object.name()).await?;
        world.gone(*kind, object.name()).await?;
    }
    let lost = json!({"uid": null, "resourceVersion": null, "managedFields": null});
    let mut new_uids: Vec<(String, String)> = Vec::new();
    for (kind, object) in backup {
        let kept = merged(object.clone(), &json!({"metadata": lost, "status": null}));
        let text = kind.object(object.name(), kept).to_string();
        let text = (new_uids.iter()).fold(text, |text, (old, new)| text.replace(old, new));
        let restored = world.kube.create(&serde_json::from_str(&text)?).await?;
        let uid = |object: &Value| object.text("/metadata/uid").to_owned();
        new_uids.push((uid(object), uid(&restored)));
    }
    world.pause(CLUSTER, false).await?;
    world.start_manager().await.map(drop)
}

async fn orphans(world: &World, words: &str) -> Result<String> {
    let look = || async {
        let found = world.reason_of(kind::PROXMOX_CLUSTER, CLUSTER, "OrphanedVms");
        Ok(Some(found.await?).filter(|message| message.contains(words)))
    };
    world
        .eventually(&format!("{words} is an orphan"), look)
        .await
}

#[tokio::test]
async fn a_backup_from_before_the_clone_leaves_a_joined_node_as_it_is() -> Result<()> {
    let world = World::start().await?;
    let gate = Gate::new();
    world
        .sim
        .inject(Rule::on("POST", CLONE, Fault::HoldBefore(gate.clone())))?;
    world.machine("a").await?;
    world
        .until_sim("the clone is sent", |_| gate.is_reached())
        .await?;
    let mut backup = back_up(&world).await?;
    gate.release();
    let vm = booted(&world, "a").await?;
    joined(&world, "a").await?;
    let (before, writes) = (world.ready("a").await?, world.proxmox_writes().len());

    // The second backup is a moment older: it has no claims yet, and a VMID that was given up.
    for is_older in [false, true] {
        if is_older {
            backup.retain(|(kind, _)| ![kind::CLAIM.name, kind::ADDRESS.name].contains(&kind.name));
            let machine = &mut backup.last_mut().unwrap().1;
            let text = machine
                .to_string()
                .replace(&format!("vmid\\\":{}", vm.vmid), "vmid\\\":5000");
            *machine = merged(
                serde_json::from_str(&text)?,
                &json!({"spec": {"virtualMachineID": 5000}}),
            );
            assert!(text.contains(":5000"));
        }
        restore(&world, &backup).await?;
        let after = world.provisioned("a").await?;
        assert_eq!(
            (after.vmid()?, after.addresses()),
            (vm.vmid, before.addresses())
        );
        joined(&world, "a").await?;
        let touched = world.proxmox_writes().split_off(writes);
        assert!(
            touched.iter().all(|write| write.vmid.is_none()),
            "{touched:?}"
        );
        let addresses = world.kube.list(kind::ADDRESS).await?;
        assert_eq!(addresses[0]["spec"]["address"], before.addresses()[0]);
    }
    clean_end(&world).await
}

#[tokio::test]
async fn a_vm_younger_than_the_backup_is_an_orphan_and_keeps_its_address() -> Result<()> {
    let two = json!({"ipv4Config": {"addresses": ["192.0.2.10-192.0.2.11"]}});
    let world = World::setup().cluster(two).start().await?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    let backup = back_up(&world).await?;
    world.machine("b").await?;
    let orphan = booted(&world, "b").await?;
    let address = world.ready("b").await?.addresses()[0].to_owned();
    joined(&world, "b").await?;

    restore(&world, &backup).await?;
    let writes = world.proxmox_writes().len();
    world.machine("c").await?;
    says(
        &world,
        "c",
        "AddressesExhausted",
        &format!("VM {}", orphan.vmid),
    )
    .await?;
    let message = orphans(&world, &format!("VM {} on {}", orphan.vmid, orphan.host)).await?;
    assert!(
        message.contains("/b") && message.contains(&address),
        "{message}"
    );
    warned(&world, "OrphanedVms", &address).await?;

    let reads = || {
        sent(&world, "GET", CONFIG)
            .iter()
            .filter(|read| read.vmid == Some(orphan.vmid))
            .count()
    };
    world.assert_quiet().await?;
    let at_rest = reads();
    world.assert_quiet().await?;
    assert_eq!(reads(), at_rest);
    let later = world.proxmox_writes().split_off(writes);
    assert!(
        later
            .iter()
            .all(|write| write.incarnation != Some(orphan.incarnation))
    );

    world.sim.remove_vm(orphan.vmid)?;
    assert_eq!(world.provisioned("c").await?.addresses(), [address]);
    let is_clear = |cluster: &Value| cluster.condition("OrphanedVms").is_null();
    (world.until(kind::PROXMOX_CLUSTER, CLUSTER, "has no orphan", is_clear)).await?;
    Ok(())
}

#[tokio::test]
async fn a_few_failed_reads_do_not_give_an_orphans_address_away() -> Result<()> {
    let one = json!({"ipv4Config": {"addresses": ["192.0.2.10"]}});
    let world = World::setup().cluster(one).start().await?;
    let backup = back_up(&world).await?;
    world.machine("a").await?;
    let vmid = booted(&world, "a").await?.vmid;
    joined(&world, "a").await?;

    world.kill_managers();
    let busy = Rule::on("GET", CONFIG, Fault::refuse(500, "busy"));
    world.sim.inject(busy.vmid(vmid).always())?;
    restore(&world, &backup).await?;
    let began = world.sim.now();
    world.machine("b").await?;
    world.provisioned("b").await?;
    // A VM that can never be read must not hold up every cluster for good.
    let cloned = sent(&world, "POST", CLONE).pop().unwrap().at;
    assert!(cloned - began >= 55.0, "{began} and {cloned}");
    Ok(())
}

#[tokio::test]
async fn a_restored_machine_gives_up_the_address_that_its_successor_has() -> Result<()> {
    let range = |addresses| json!({"ipv4Config": {"addresses": [addresses]}});
    let world = World::setup().cluster(range("192.0.2.10")).start().await?;
    let gate = Gate::new();
    world
        .sim
        .inject(Rule::on("POST", CLONE, Fault::HoldBefore(gate.clone())))?;
    world.machine("a").await?;
    world
        .until_sim("the clone is sent", |_| gate.is_reached())
        .await?;
    let backup = back_up(&world).await?;
    gate.release();
    booted(&world, "a").await?;
    world.delete_machine("a").await?;
    world.machine("b").await?;
    booted(&world, "b").await?;

    world
        .edit_cluster(CLUSTER, range("192.0.2.10-192.0.2.11"))
        .await?;
    restore(&world, &backup).await?;
    booted(&world, "a").await?;
    assert_eq!(world.ready("a").await?.addresses(), ["192.0.2.11"]);
    Ok(())
}

#[tokio::test]
async fn a_restored_machine_waits_for_the_address_that_its_vm_has() -> Result<()> {
    let range = |addresses| json!({"ipv4Config": {"addresses": [addresses]}});
    let world = World::setup().cluster(range("192.0.2.10")).start().await?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    world.machine("b").await?;
    world.reason("b", "AddressesExhausted").await?;
    let backup = back_up(&world).await?;
    world.delete_machine("a").await?;
    booted(&world, "b").await?;

    (world.edit_cluster(CLUSTER, range("192.0.2.10-192.0.2.11"))).await?;
    restore(&world, &backup).await?;
    world.reason("a", "VmLost").await?;
    says(&world, "b", "WaitingForAddress", "its VM has 192.0.2.10").await?;
    world.delete_machine("a").await?;
    assert_eq!(world.ready("b").await?.addresses(), ["192.0.2.10"]);
    assert_eq!(world.kube.list(kind::ADDRESS).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn copies_of_a_vm_are_named_and_never_touched() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").await?;
    let vm = booted(&world, "a").await?;
    joined(&world, "a").await?;
    world.sim.clone_vm(vm.vmid, 5001)?;
    orphans(
        &world,
        &format!("VM 5001 on {} (a copy of VM {}", vm.host, vm.vmid),
    )
    .await?;
    world.sim.remove_vm(5001)?;

    let archive = world.sim.archive(vm.vmid)?;
    world.sim.remove_vm(vm.vmid)?;
    world.sim.restore(&archive, 5002, "pve3")?;
    says(&world, "a", "VmLost", "VM 5002 on pve3").await?;

    // A record that is pointed at the copy does not reach it either.
    let machine = world.kube.get(kind::PROXMOX_MACHINE, "a").await?;
    let key = capve_api::names::RECORD_ANNOTATION;
    let mut record: Value =
        serde_json::from_str(machine["metadata"]["annotations"][key].as_str().unwrap())?;
    record["vmid"] = json!(5002);
    annotate(&world, "a", key, json!(record.to_string())).await?;
    says(&world, "a", "VmLost", "a copy of VM").await?;
    world.delete_machine("a").await?;
    world.assert_untouched(5002).await
}

#[tokio::test]
async fn a_clone_that_never_got_its_tag_is_found_too() -> Result<()> {
    let world = World::start().await?;
    let backup = back_up(&world).await?;
    world
        .sim
        .inject(Rule::on("PUT", CONFIG, Fault::refuse(500, "busy")).always())?;
    world.machine("a").await?;
    world.reason("a", "ConfigurationFailed").await?;
    let vmid = world.vm("a").await?.vmid;
    restore(&world, &backup).await?;
    orphans(&world, &format!("VM {vmid}")).await.map(drop)
}
