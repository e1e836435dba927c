//! Hosts that do not answer: placing around them, and abandoning the machines on them.

use capve_sim::{Fault, Sim};
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const ABANDON: &str = "capve.cluster.x-k8s.io/abandon";

async fn tombstones(world: &World) -> Result<Vec<Value>> {
    let mut maps = world.kube.list(kind::CONFIG_MAP).await?;
    maps.retain(|map| map.name().starts_with("capve-tombstone-"));
    Ok(maps)
}

async fn held_addresses(world: &World) -> Result<Vec<String>> {
    let addresses = world.kube.list(kind::ADDRESS).await?;
    let address = |object: &Value| object.text("/spec/address").to_owned();
    Ok(addresses.iter().map(address).collect())
}

#[tokio::test]
async fn a_host_that_does_not_answer_gets_no_machines_and_loses_none() -> Result<()> {
    let world = World::start().await?;
    world.machine("old").spec(on("pve3")).await?;
    booted(&world, "old").await?;

    // The cluster still calls it online.
    world.sim.set_hook(|request| {
        let is_for_pve3 = request.node.as_deref() == Some("pve3");
        is_for_pve3.then(|| Fault::refuse(595, "No route to host"))
    });
    let names = ["a", "b", "c"];
    for name in names {
        world.machine(name).deployment("workers").await?;
    }
    for name in names {
        assert_ne!(booted(&world, name).await?.host, "pve3");
    }
    says(&world, "old", "HostUnreachable", "pve3").await?;
    let old = world.kube.get(kind::PROXMOX_MACHINE, "old").await?;
    assert_eq!(old.condition("Ready")["status"], "Unknown");
    assert!(old.is_provisioned());

    world.sim.clear_faults();
    world.ready("old").await?;
    only_booted(&world, &["old", "a", "b", "c"]).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn an_abandoned_vm_keeps_its_address_until_its_host_returns() -> Result<()> {
    let two = json!({"ipv4Config": {"addresses": ["192.0.2.10-192.0.2.11"]}});
    let world = World::setup().cluster(two).start().await?;
    let spec = json!({"allowedNodes": ["pve3"], "startOnHostBoot": true});
    world.machine("a").control_plane().spec(spec).await?;
    let vmid = booted(&world, "a").await?.vmid;
    let address = world.ready("a").await?.addresses()[0].to_owned();

    world.sim.host_down("pve3")?;
    world.kube.delete(kind::MACHINE, "a").await?;
    let message = says(&world, "a", "HostUnreachable", ABANDON).await?;
    assert!(message.contains("pve3"), "{message}");
    annotate(&world, "a", ABANDON, json!("true")).await?;
    world.gone(kind::MACHINE, "a").await?;
    assert_eq!(tombstones(&world).await?.len(), 1);

    world.restart_manager().await?;
    world.machine("b").control_plane().await?;
    booted(&world, "b").await?;
    assert_ne!(world.ready("b").await?.addresses(), [&address]);
    world.machine("c").await?;
    world.reason("c", "AddressesExhausted").await?;

    world.sim.host_up("pve3")?;
    let heir = booted(&world, "c").await?;
    assert_eq!(world.ready("c").await?.addresses(), [&address]);
    let proxmox = world.sim.snapshot();
    let returned = proxmox.destroyed.iter().find(|vm| vm.vmid == vmid);
    assert_eq!(returned.unwrap().boots.len(), 2);
    let destroy = proxmox.tasks.iter().find(|task| task.kind == "qmdestroy");
    assert!(destroy.unwrap().ended.unwrap() < heir.boots[0].at);
    clean_end(&world).await?;
    assert!(tombstones(&world).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn abandon_after_needs_nobody_and_a_tombstone_holds_its_cluster() -> Result<()> {
    let patience = json!({"abandonAfter": "1m"});
    let world = World::setup().cluster(patience).start().await?;
    world.machine("a").spec(on("pve3")).await?;
    let vmid = booted(&world, "a").await?.vmid;
    world.sim.host_down("pve3")?;
    world.kube.delete(kind::CLUSTER, CLUSTER).await?;
    world.gone(kind::MACHINE, "a").await?;
    let cluster = kind::PROXMOX_CLUSTER;
    world.reason_of(cluster, CLUSTER, "Deleting").await?;
    assert_eq!(held_addresses(&world).await?.len(), 1);

    // The host will never return.
    let tombstone = tombstones(&world).await?.remove(0);
    let give_up = json!({"metadata": {"annotations": {ABANDON: "true"}}});
    (world
        .kube
        .patch(kind::CONFIG_MAP, tombstone.name(), give_up))
    .await?;
    world.gone(kind::CLUSTER, CLUSTER).await?;
    let look = || async { Ok(held_addresses(&world).await?.is_empty().then_some(())) };
    world.eventually("the address is free", look).await?;
    assert!(world.sim.vm(vmid).is_some());
    world.assert_permitted().await
}

#[tokio::test]
async fn a_deletion_on_a_dead_host_ends_unaided_when_the_host_returns() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").spec(on("pve3")).await?;
    let vmid = booted(&world, "a").await?.vmid;
    world.sim.host_down("pve3")?;
    world.kube.delete(kind::MACHINE, "a").await?;
    says(&world, "a", "HostUnreachable", ABANDON).await?;
    world.assert_quiet().await?;
    assert_eq!(held_addresses(&world).await?.len(), 1);

    world.sim.host_up("pve3")?;
    let destroyed = |sim: &Sim| sim.vm(vmid).is_none();
    world.until_sim("the VM is destroyed", destroyed).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_namespace_with_a_dead_host_ends_only_when_a_person_says_so() -> Result<()> {
    let setup = World::setup().cluster(json!({"abandonAfter": "1s"}));
    let world = setup.replicas(0).start().await?;
    // The manager's own account must outlast the namespace that it serves.
    let manager = World::setup().proxmox_of(&world).no_cluster();
    let _manager = manager
        .flag("namespace", world.kube.namespace())
        .start()
        .await?;
    world.machine("a").spec(on("pve3")).await?;
    let vmid = booted(&world, "a").await?.vmid;
    annotate(&world, "a", ABANDON, json!("false")).await?;
    world.sim.host_down("pve3")?;
    world
        .kube
        .delete(kind::NAMESPACE, world.kube.namespace())
        .await?;

    says(&world, "a", "HostUnreachable", "No tombstone can be made").await?;
    annotate(&world, "a", ABANDON, json!("true")).await?;
    world.gone(kind::PROXMOX_MACHINE, "a").await?;
    assert!(world.sim.vm(vmid).is_some());
    Ok(())
}

#[tokio::test]
async fn a_deletion_that_hangs_on_a_task_can_be_abandoned() -> Result<()> {
    let world = World::setup()
        .sim(|sim| sim.time_scale(50.0))
        .start()
        .await?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    world.sim.set_timings(|timings| timings.stop = 1e6);
    annotate(&world, "a", ABANDON, json!("true")).await?;
    world.delete_machine("a").await?;
    assert_eq!(
        (
            tombstones(&world).await?.len(),
            held_addresses(&world).await?.len()
        ),
        (1, 1)
    );
    Ok(())
}

#[tokio::test]
async fn a_tombstone_keeps_an_address_whose_claim_a_foreground_deletion_took() -> Result<()> {
    let one = json!({"ipv4Config": {"addresses": ["192.0.2.10"]}, "abandonAfter": "1m"});
    let world = World::setup().cluster(one).start().await?;
    world.machine("a").spec(on("pve3")).await?;
    world.ready("a").await?;
    world.sim.host_down("pve3")?;
    let claim = world.kube.list(kind::CLAIM).await?.remove(0);
    world.kube.delete(kind::CLAIM, claim.name()).await?;
    world.delete_machine("a").await?;

    world.machine("b").await?;
    world.reason("b", "AddressesExhausted").await?;
    world.sim.host_up("pve3")?;
    assert_eq!(world.ready("b").await?.addresses(), ["192.0.2.10"]);
    clean_end(&world).await
}

#[tokio::test]
async fn a_tombstone_that_cannot_reach_proxmox_names_the_way_out() -> Result<()> {
    let patience = json!({"abandonAfter": "1m"});
    let world = World::setup().cluster(patience).start().await?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    world.sim.remove_token(capve_sim::TOKEN_ID);
    annotate(&world, "a", ABANDON, json!("true")).await?;
    world.delete_machine("a").await?;
    let look = || async {
        let mut events = world.kube.list(kind::EVENT).await?.into_iter();
        Ok(events.find(|event| event.to_string().contains("annotate this ConfigMap")))
    };
    world
        .eventually("the way out is told", look)
        .await
        .map(drop)
}
