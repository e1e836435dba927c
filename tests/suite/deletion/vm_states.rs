//! The states that a real cluster puts VMs and storages in, and deletions that end in each.

use capve_sim::{Fault, Rule, Storage, StorageKind, TOKEN_ID, VmSpec};

use crate::prelude::*;
use crate::support::*;

const CONTENT: &str = "/nodes/{node}/storage/{storage}/content";

fn disk_listings(world: &World) -> usize {
    let listings = sent(world, "GET", CONTENT);
    listings
        .iter()
        .filter(|listing| listing.param("content") == Some("images"))
        .count()
}

async fn joined_vm(world: &World, name: &str) -> Result<u32> {
    let vmid = booted(world, name).await?.vmid;
    joined(world, name).await.map(|()| vmid)
}

#[tokio::test]
async fn a_clean_task_needs_no_listing_and_a_broken_one_blocks_nothing() -> Result<()> {
    let template = VmSpec::template(9001, "pve1", "ceph").set("ide2", "ceph:cloudinit");
    let world = World::setup().sim(|sim| sim.vm(template)).start().await?;
    world.sim.break_listing("ceph", true)?;
    for name in ["a", "b"] {
        world
            .machine(name)
            .spec(json!({"templateID": 9001}))
            .await?;
    }
    only_booted(&world, &["a", "b"]).await?;
    world.delete_machine("a").await?;
    assert_eq!(disk_listings(&world), 0);

    let vmid = world.vm("b").await?.vmid;
    world.sim.inject(Rule::on("DELETE", VM, Fault::DropAfter))?;
    world.delete_machine("b").await?;
    warned(
        &world,
        "LeftBehind",
        &format!("pvesm list ceph --vmid {vmid}"),
    )
    .await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn a_clone_whose_disks_a_plugin_names_survives_a_lost_reply() -> Result<()> {
    let storage = Storage::new("drbd", StorageKind::Drbd);
    let world = World::setup()
        .sim(|sim| sim.storage(storage))
        .start()
        .await?;
    world
        .sim
        .inject(Rule::on("POST", CLONE, Fault::DropAfter))?;
    world.machine("a").spec(json!({"storage": "drbd"})).await?;
    assert!(
        booted(&world, "a")
            .await?
            .volume_ids()
            .iter()
            .any(|id| id.starts_with("drbd:pm-"))
    );
    assert_eq!(sent(&world, "POST", CLONE).len(), 1);
    clean_end(&world).await
}

#[tokio::test]
async fn deletions_end_for_vms_that_are_hibernated_or_in_has_error_state() -> Result<()> {
    let world = World::start().await?;
    world
        .machine("failed")
        .spec(json!({"highAvailability": {}}))
        .await?;
    world.machine("asleep").await?;
    world.machine("protected").await?;
    let failed = joined_vm(&world, "failed").await?;
    world.reason("failed", "Registered").await?;
    world.sim.fail_in_ha(failed)?;
    world.sim.hibernate(joined_vm(&world, "asleep").await?)?;
    says(&world, "asleep", "VmStopped", "hibernated").await?;
    let protected = joined_vm(&world, "protected").await?;
    world.sim.protect(protected, true)?;
    world.sim.hibernate(protected)?;

    clean_end(&world).await?;
    let ha = world.sim.snapshot().ha;
    assert!(ha.resources.is_empty() && ha.rules.is_empty(), "{ha:?}");
    Ok(())
}

#[tokio::test]
async fn deletions_end_under_a_token_that_may_not_tidy_up() -> Result<()> {
    let world = World::setup().sim(|sim| sim.cephfs()).start().await?;
    world.sim.revoke(TOKEN_ID, "/", "Sys.Console")?;
    world
        .machine("a")
        .spec(json!({"highAvailability": {}}))
        .await?;
    world.machine("b").await?;
    only_booted(&world, &["a", "b"]).await?;
    world.reason("a", "MissingPrivilege").await?;
    let seed = |vm: capve_sim::Vm| vm.volume_ids().into_iter().find(|id| id.ends_with(".iso"));
    let deleted = seed(world.vm("a").await?).unwrap();
    let kept = seed(world.vm("b").await?).unwrap();
    world.sim.remove_volume("pve1", &deleted)?;
    world.sim.revoke(TOKEN_ID, "/", "Datastore.Allocate")?;

    world.delete_cluster(CLUSTER).await?;
    warned(&world, "LeftBehind", &format!("pvesm free {kept}")).await?;
    let events = world.kube.list(kind::EVENT).await?;
    assert!(
        events
            .iter()
            .all(|event| !event.text("/message").contains(&format!("free {deleted}")))
    );
    assert_eq!(
        world
            .leftovers()
            .await?
            .iter()
            .filter(|left| !left.starts_with("IP"))
            .count(),
        1
    );
    Ok(())
}

#[tokio::test]
async fn replicas_go_with_their_vm_or_are_named() -> Result<()> {
    let storage = Storage::new("zfs", StorageKind::ZfsPool);
    let world = World::setup()
        .sim(|sim| sim.storage(storage))
        .start()
        .await?;
    for name in ["a", "b"] {
        let spec = json!({"storage": "zfs", "allowedNodes": ["pve1"]});
        world.machine(name).spec(spec).await?;
        world
            .sim
            .replicate(booted(&world, name).await?.vmid, "pve2")?;
    }
    world.delete_machine("a").await?;
    assert_eq!(world.sim.snapshot().orphaned_volumes().len(), 1);

    let vmid = world.vm("b").await?.vmid;
    world.sim.revoke(TOKEN_ID, "/", "VM.Replicate")?;
    world.delete_machine("b").await?;
    warned(
        &world,
        "LeftBehind",
        &format!("zfs:vm-{vmid}-disk-0` on pve2"),
    )
    .await
    .map(drop)
}

#[tokio::test]
async fn a_cluster_that_is_half_upgraded_confines_by_a_group() -> Result<()> {
    let world = World::setup().sim(|sim| sim.cephfs()).start().await?;
    world.sim.add_ha_group("old", &["pve1"]);
    world
        .machine("a")
        .spec(json!({"highAvailability": {}}))
        .await?;
    world.reason("a", "Registered").await?;
    assert_eq!(world.sim.snapshot().ha.groups.len(), 2);
    world.sim.migrate_ha_groups();
    world.delete_machine("a").await?;
    assert_eq!(world.sim.snapshot().ha.rules.len(), 0);
    Ok(())
}

#[tokio::test]
async fn backups_migrations_and_restores_are_waited_for_and_never_called_stale() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").spec(on("pve1")).await?;
    let vmid = joined_vm(&world, "a").await?;

    world.sim.stop_vm(vmid)?;
    world.reason("a", "VmStopped").await?;
    let backup = world.sim.begin_backup(vmid)?;
    let asked = world.calls("GET", "/status/current");
    let is_read = |_: &_| world.calls("GET", "/status/current") > asked + 1;
    world.until_sim("its state is read twice", is_read).await?;
    assert!(
        !world
            .kube
            .get(kind::PROXMOX_MACHINE, "a")
            .await?
            .is_true("Ready")
    );
    backup.finish()?;

    let archive = world.sim.archive(vmid)?;
    let migration = world.sim.begin_migration(vmid, "pve2")?;
    world.kube.delete(kind::MACHINE, "a").await?;
    assert!(!world.reason("a", "VmLocked").await?.contains("qm unlock"));
    world.kill_managers();
    migration.finish()?;

    world.sim.remove_vm(vmid)?;
    let restore = world.sim.begin_restore(&archive, vmid, "pve1")?;
    world.start_manager().await?;
    says(&world, "a", "Importing", "restored").await?;
    restore.finish()?;
    world.gone(kind::MACHINE, "a").await?;
    let events = world.kube.list(kind::EVENT).await?;
    assert!(events.iter().all(|event| event["reason"] != "StaleLock"));
    Ok(())
}

#[tokio::test]
async fn a_vm_that_never_started_is_made_again_from_a_mended_template() -> Result<()> {
    let world = World::start().await?;
    world
        .sim
        .inject(Rule::on("POST", START, Fault::task_fails("no such device")).always())?;
    world.machine("a").spec(json!({"numCores": 4})).await?;
    says(&world, "a", "StartFailed", "no such device").await?;
    let first = world.vm("a").await?;

    world.sim.set_config(9000, "ostype", "other")?;
    let is_made_again = |sim: &capve_sim::Sim| {
        sim.snapshot()
            .created()
            .iter()
            .any(|vm| vm.get("ostype") == Some("other"))
    };
    world.until_sim("it is made again", is_made_again).await?;
    world.sim.clear_faults();
    let vms = only_booted(&world, &["a"]).await?;
    assert_ne!(vms[0].incarnation, first.incarnation);
    assert_eq!(vms[0].get("cores"), Some("4"));
    clean_end(&world).await
}
