//! Registration with Proxmox HA.

use capve_sim::{Config, Fault, Host, Rule, Storage, StorageKind, Version, VmSpec};

use crate::prelude::*;

/// Takes a machine through HA, losing the reply to each HA write, and returns what HA held for it.
async fn registered_and_removed(
    version: Version,
    release: &str,
) -> Result<(String, capve_sim::Ha)> {
    let release = Some(release.into());
    let world = World::setup()
        .sim(|sim| Config {
            release,
            ..sim.version(version)
        })
        .start()
        .await?;
    for route in [
        "/cluster/ha/groups",
        "/cluster/ha/resources",
        "/cluster/ha/rules",
    ] {
        world
            .sim
            .inject(Rule::on("POST", route, Fault::DropAfter))?;
    }
    let spec = json!({"allowedNodes": ["pve2", "pve3"], "highAvailability": {"maxRestart": 4, "maxRelocate": 2}});
    world.machine("a").spec(spec).await?;
    assert!(world.reason("a", "LocalSeed").await?.contains("local:iso/"));
    assert_eq!(world.calls("POST", "/ha/resources"), 0);

    world.join("a").await?;
    world.reason("a", "Registered").await?;
    assert_eq!(world.sim.fired().len(), 2);
    let (vm, held) = (world.vm("a").await?, world.sim.snapshot().ha);
    let resource = format!("vm:{}", vm.vmid);
    assert_eq!(held.resources[&resource]["max_restart"], "4");
    assert_eq!(held.resources[&resource]["max_relocate"], "2");
    assert_eq!(vm.boots.len(), 1);
    world.assert_quiet().await?;

    // A new manager has only the record to tell it of the group.
    world.restart_manager().await?;
    world.delete_machine("a").await?;
    let left = world.sim.snapshot().ha;
    assert!(
        left.resources.is_empty() && left.groups.is_empty() && left.rules.is_empty(),
        "{left:?}"
    );
    world.assert_nothing_left().await?;
    Ok((resource, held))
}

#[tokio::test]
async fn on_pve_8_a_group_confines_the_vm_and_goes_with_it() -> Result<()> {
    let (resource, ha) = registered_and_removed(Version::Pve8, "8.4.14").await?;
    let group = &ha.groups[&ha.resources[&resource]["group"]];
    assert_eq!(
        (&*group["nodes"], &*group["restricted"]),
        ("pve2,pve3", "1")
    );
    assert_eq!(ha.groups.len(), 1);
    Ok(())
}

#[tokio::test]
async fn on_pve_9_a_rule_confines_the_vm_and_goes_with_it() -> Result<()> {
    let (resource, ha) = registered_and_removed(Version::Pve9, "9.2.11").await?;
    let rule = ha.rules.values().next().unwrap();
    assert_eq!((&*rule["nodes"], &*rule["strict"]), ("pve2,pve3", "1"));
    assert_eq!((&rule["resources"], ha.rules.len()), (&resource, 1));
    Ok(())
}

#[tokio::test]
async fn on_pve_9_0_the_rule_that_a_destroy_leaves_is_deleted() -> Result<()> {
    let (_, ha) = registered_and_removed(Version::Pve9, "9.0.10").await?;
    assert_eq!(ha.rules.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_group_or_rule_that_an_admin_put_another_guest_in_stays_for_it() -> Result<()> {
    for (version, release) in [
        (Version::Pve8, "8.4.14"),
        (Version::Pve9, "9.0.10"),
        (Version::Pve9, "9.2.11"),
    ] {
        let cluster = |sim: Config| Config {
            release: Some(release.into()),
            ..sim.version(version).cephfs()
        };
        let world = World::setup().sim(cluster).start().await?;
        let spec = json!({"allowedNodes": ["pve2", "pve3"], "highAvailability": {}});
        world.machine("a").spec(spec).await?;
        world.reason("a", "Registered").await?;
        world.sim.add_vm(VmSpec::new(70_000, "pve2", "ceph"))?;
        world
            .sim
            .add_to_ha_like(70_000, world.vm("a").await?.vmid)?;

        world.delete_machine("a").await?;
        let ha = world.sim.snapshot().ha;
        assert_eq!(ha.groups.len() + ha.rules.len(), 1, "{release}: {ha:?}");
        for rule in ha.rules.values() {
            assert_eq!(rule["resources"], "vm:70000", "{release}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn on_pve_9_0_destroyed_guests_neither_keep_a_rule_nor_block_its_update() -> Result<()> {
    let cluster = |sim: Config| Config {
        release: Some("9.0.10".into()),
        ..sim.cephfs()
    };
    let world = World::setup().sim(cluster).start().await?;
    for (name, guests) in [("a", 70_000..70_002), ("b", 70_002..70_005)] {
        let spec = json!({"allowedNodes": ["pve2", "pve3"], "highAvailability": {}});
        world.machine(name).spec(spec).await?;
        world.reason(name, "Registered").await?;
        let model = world.vm(name).await?.vmid;
        for vmid in guests {
            world.sim.add_vm(match vmid % 2 {
                0 => VmSpec::container(vmid, "pve2"),
                _ => VmSpec::new(vmid, "pve2", "ceph"),
            })?;
            world.sim.add_to_ha_like(vmid, model)?;
        }
    }
    (70_000..70_004).try_for_each(|vmid| world.sim.remove_vm(vmid))?;
    for method in ["PUT", "DELETE"] {
        let lost = Rule::on(method, "/cluster/ha/rules/{rule}", Fault::DropAfter);
        world.sim.inject(lost)?;
    }

    world.delete_machine("a").await?;
    world.delete_machine("b").await?;
    let rules = world.sim.snapshot().ha.rules;
    let members = rules.values().map(|rule| &rule["resources"]);
    assert!(members.eq(["ct:70004"]), "{rules:?}");
    assert_eq!(world.sim.fired().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_bridge_that_no_host_lists_rules_out_none() -> Result<()> {
    let world = World::start().await?;
    let spec = json!({"allowedNodes": ["pve2", "pve3"], "highAvailability": {}});
    world.machine("a").spec(spec).await?;
    world.reason("a", "LocalSeed").await?;
    let nic = "virtio=BC:24:11:00:00:09,bridge=hidden";
    world
        .sim
        .set_config(world.vm("a").await?.vmid, "net5", nic)?;
    world.join("a").await?;
    world.reason("a", "Registered").await?;
    let rules = world.sim.snapshot().ha.rules;
    assert!(
        rules.values().map(|rule| &rule["nodes"]).eq(["pve2,pve3"]),
        "{rules:?}"
    );
    Ok(())
}

#[tokio::test]
async fn hosts_that_lack_a_bridge_storage_or_device_of_the_vm_are_ruled_out() -> Result<()> {
    let nfs = Storage::new("nfs", StorageKind::Nfs).hosts(&["pve1", "pve2", "pve3", "pve5"]);
    let cluster = |sim: Config| {
        (sim.host_count(5).cephfs().storage(nfs))
            .host(Host::new("pve3").bridges(&["vmbr9"]))
            .pci_mapping("gpu", &["pve1", "pve2", "pve3", "pve4"])
    };
    let world = World::setup()
        .sim(cluster)
        .cluster(json!({"allowedNodes": []}))
        .start()
        .await?;
    let spec = json!({
        "full": true, "storage": "nfs", "pciDevices": [{"mapping": "gpu"}], "highAvailability": {},
    });
    world.machine("a").spec(spec).await?;
    world.reason("a", "Registered").await?;
    let rules = world.sim.snapshot().ha.rules;
    assert!(
        rules.values().map(|rule| &rule["nodes"]).eq(["pve1,pve2"]),
        "{rules:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_vm_is_not_registered_with_local_disks_or_while_stopped() -> Result<()> {
    let world = World::setup().sim(|sim| sim.cephfs()).start().await?;
    let local = json!({"storage": "local-lvm", "highAvailability": {}});
    world.machine("local").spec(local).await?;
    world.machine("stopped").await?;
    assert!(
        world
            .reason("local", "LocalDisks")
            .await?
            .contains("local-lvm:")
    );
    world.ready("local").await?;

    let vmid = world.provisioned("stopped").await?.vmid()?;
    world.sim.stop_vm(vmid)?;
    world
        .edit("stopped", json!({"highAvailability": {}}))
        .await?;
    let kind = kind::PROXMOX_MACHINE;
    world
        .until(kind, "stopped", "holds back HA", |machine| {
            machine.condition("HighAvailability")["reason"] == "VmStopped"
        })
        .await?;
    assert_eq!(world.calls("POST", "/ha/resources"), 0);

    // Its seed is on shared storage, so it need not wait for its Node.
    world.sim.start_vm(vmid)?;
    world.reason("stopped", "Registered").await?;
    assert_eq!(world.sim.snapshot().ha.resources.len(), 1);
    Ok(())
}
