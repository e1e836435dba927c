//! Taking a host out of service.

mod full;

use std::collections::BTreeMap;

use capve_sim::{Fault, Gate, Rule, Sim, Storage, StorageKind, TEMPLATE, TaskFault, VmSpec};
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const HOSTS: [&str; 3] = ["pve1", "pve2", "pve3"];

fn hosts(sim: &Sim) -> BTreeMap<u32, String> {
    let proxmox = sim.snapshot();
    proxmox
        .created()
        .iter()
        .map(|vm| (vm.vmid, vm.host.clone()))
        .collect()
}

fn assert_none_was_stopped(world: &World) {
    for vm in world.sim.snapshot().created() {
        assert!(vm.running && vm.boots.len() == 1, "VM {}", vm.vmid);
    }
    assert!(world.sim.snapshot().destroyed.is_empty() && sent(world, "POST", STOP).is_empty());
}

/// A machine that has joined on `host`, and may then be on any.
async fn settled_on(world: &World, name: &str, host: &str, mut spec: Value) -> Result<u32> {
    spec["allowedNodes"] = json!([host]);
    world.machine(name).spec(spec).await?;
    joined(world, name).await?;
    world
        .edit(name, json!({"allowedNodes": null}))
        .await?
        .vmid()
}

async fn reports(world: &World, name: &str, reason: &str) -> Result<String> {
    world.reason_of(kind::MAINTENANCE, name, reason).await
}

async fn lift(world: &World, name: &str) -> Result<()> {
    world.kube.delete(kind::MAINTENANCE, name).await?;
    world.gone(kind::MAINTENANCE, name).await
}

#[tokio::test]
async fn three_hosts_are_patched_in_turn_under_two_clusters() -> Result<()> {
    let world = World::setup()
        .on(&Bed::start().await?)
        .flag("namespace", None)
        .sim(|sim| sim.cephfs())
        .no_cluster()
        .start()
        .await?;
    // Each host is rebooted, so no one URL will do.
    world.credentials_for("hosts", &world.sim).await?;
    world
        .cluster(CLUSTER, json!({"credentialsRef": {"name": "hosts"}}))
        .await?;
    let other = json!({
        "credentialsRef": {"name": "hosts"},
        "controlPlaneEndpoint": {"host": "192.0.2.5"},
        "ipv4Config": {"addresses": ["192.0.2.60-192.0.2.70"]},
        "machineDefaults": {"highAvailability": {}},
    });
    world.cluster("other", other).await?;
    let mut names = Vec::new();
    for index in 0..3 {
        let (local, managed) = (format!("local-{index}"), format!("managed-{index}"));
        world
            .machine(&local)
            .control_plane()
            .spec(json!({"storage": "local-lvm"}))
            .await?;
        world
            .machine(&managed)
            .cluster("other")
            .deployment("pool")
            .await?;
        names.extend([local, managed]);
    }
    for name in &names {
        joined(&world, name).await?;
    }
    let before = hosts(&world.sim);
    for host in HOSTS {
        assert_eq!(before.values().filter(|other| *other == host).count(), 2);
        let progress = capve(&world, &format!("host drain {host} --return"), "").await?;
        assert!(
            progress.ends_with(&format!("{host} is drained\n")) && progress.contains("Moved"),
            "{progress}"
        );
        assert!(hosts(&world.sim).values().all(|other| other != host));

        world.sim.host_down(host)?;
        world.inventory_rounds(2).await?;
        world.sim.host_up(host)?;
        let progress = capve(&world, &format!("host uncordon {host}"), "").await?;
        assert!(
            progress.ends_with(&format!("{host} is uncordoned\n")),
            "{progress}"
        );
        assert_eq!(hosts(&world.sim), before);
    }
    assert_none_was_stopped(&world);
    assert!(world.sim.snapshot().orphaned_volumes().is_empty());
    warned(&world, "HostChanged", "from pve1 to pve").await?;
    let refusal = capve(&world, "host cordon pve9", "")
        .await
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("They have pve1, pve2, pve3"), "{refusal}");
    world.assert_quiet().await?;
    world.assert_permitted().await
}

#[tokio::test]
async fn a_cordon_stops_new_placements_and_changes_nothing_else() -> Result<()> {
    let world = World::setup().sim(|sim| sim.cephfs()).start().await?;
    settled_on(&world, "a", "pve2", json!({"highAvailability": {}})).await?;
    world.assert_quiet().await?;
    let writes = world.proxmox_writes().len();
    let name = maintain(&world, "pve2", json!({})).await?;
    assert_eq!(
        reports(&world, &name, "Cordoned").await?,
        "machines that stay on pve2: 1"
    );
    world.machine("b").spec(on("pve2")).await?;
    says(&world, "b", "NoHostFits", "pve2: is cordoned").await?;
    assert_eq!(world.proxmox_writes().len(), writes);

    let moved = json!({"spec": {"host": "pve3"}});
    let refusal = world
        .kube
        .patch(kind::MAINTENANCE, &name, moved)
        .await
        .unwrap_err();
    assert!(refusal.to_string().contains("cannot change"), "{refusal}");
    lift(&world, &name).await?;
    assert_eq!(booted(&world, "b").await?.host, "pve2");
    Ok(())
}

#[tokio::test]
async fn a_vm_that_cannot_move_is_listed_with_the_reason_and_left_running() -> Result<()> {
    let local = VmSpec::template(TEMPLATE + 1, "pve1", "zfs");
    // On LVM-thin, a linked clone can move.
    let zfs = Storage::new("zfs", StorageKind::ZfsPool);
    let world = World::setup()
        .sim(|sim| sim.pci_mapping("gpu", &HOSTS).storage(zfs).vm(local))
        .start()
        .await?;
    settled_on(
        &world,
        "gpu",
        "pve1",
        json!({"pciDevices": [{"mapping": "gpu"}]}),
    )
    .await?;
    settled_on(
        &world,
        "linked",
        "pve1",
        json!({"templateID": TEMPLATE + 1, "full": false}),
    )
    .await?;
    for name in ["pinned", "seeded"] {
        world.machine(name).spec(on("pve1")).await?;
    }
    joined(&world, "pinned").await?;
    world.provisioned("seeded").await?;
    world.edit("seeded", json!({"allowedNodes": null})).await?;

    let name = maintain(&world, "pve1", json!({"strategy": "Migrate"})).await?;
    reports(&world, &name, "DrainBlocked").await?;
    let object = world.kube.get(kind::MAINTENANCE, &name).await?;
    let reasons = [
        "the PCI device gpu",
        "a linked clone on local storage",
        "No other host is allowed",
        "the local ISO",
    ];
    assert_eq!(
        object["status"]["remaining"],
        reasons.len(),
        "{}",
        object["status"]
    );
    for (line, words) in object.items("/status/machines").iter().zip(reasons) {
        assert!(
            line["state"] == "Blocked" && line.text("/message").contains(words),
            "{line}"
        );
    }
    assert!(sent(&world, "POST", MIGRATE).is_empty());

    world.join("seeded").await?;
    let vmid = world.vm("seeded").await?.vmid;
    world
        .until_sim("it has moved", |sim| hosts(sim)[&vmid] != "pve1")
        .await?;
    assert_none_was_stopped(&world);
    world.ready("gpu").await.map(drop)
}

#[tokio::test]
async fn few_migrate_at_once_through_a_crash_and_a_failure() -> Result<()> {
    let world = World::start().await?;
    for name in ["a", "b", "c"] {
        settled_on(&world, name, "pve1", json!({})).await?;
    }
    let gate = Gate::new();
    world.sim.inject(Rule::on(
        "POST",
        MIGRATE,
        Fault::Task(TaskFault::Hold(gate.clone())),
    ))?;
    let spec = json!({"strategy": "Migrate", "maxParallel": 1, "returnMachines": true});
    let name = maintain(&world, "pve1", spec).await?;
    world.reached(&gate).await?;
    world.restart_manager().await?;
    world.inventory_rounds(8).await?;
    let moving = Vec::from_iter(
        sent(&world, "POST", MIGRATE)
            .iter()
            .map(|request| request.vmid),
    );
    assert!(moving.iter().all(|vmid| *vmid == moving[0]), "{moving:?}");

    world.sim.inject(Rule::on(
        "POST",
        MIGRATE,
        Fault::Task(TaskFault::FailMidway("broken pipe".into())),
    ))?;
    gate.release();
    warned(&world, "MigrationFailed", "stays on pve1").await?;
    reports(&world, &name, "Drained").await?;
    assert!(hosts(&world.sim).values().all(|host| host != "pve1"));

    world.sim.host_down("pve1")?;
    world.kube.delete(kind::MAINTENANCE, &name).await?;
    let is_blocked = |it: &Value| {
        it.condition("Drained")
            .text("/message")
            .contains("set spec.returnMachines to false")
    };
    world
        .until(kind::MAINTENANCE, &name, "cannot end", is_blocked)
        .await?;
    world
        .kube
        .patch(
            kind::MAINTENANCE,
            &name,
            json!({"spec": {"returnMachines": false}}),
        )
        .await?;
    world.gone(kind::MAINTENANCE, &name).await?;
    assert_none_was_stopped(&world);
    Ok(())
}

#[tokio::test]
async fn misplaced_machines_say_so_and_are_rebalanced_with_the_fewest_moves() -> Result<()> {
    let world = World::setup().on(&Bed::start().await?).start().await?;
    for name in ["a", "b", "c"] {
        world
            .machine(name)
            .control_plane()
            .spec(json!({"antiAffinity": "Required"}))
            .await?;
    }
    let outside = settled_on(&world, "d", "pve1", json!({})).await?;
    for name in ["a", "b", "c"] {
        joined(&world, name).await?;
    }
    assert!(capve(&world, "rebalance", "").await?.starts_with("no move"));
    let (a, b) = (world.vm("a").await?, world.vm("b").await?);
    world.sim.migrate(a.vmid, &b.host)?;
    world.edit("d", on("pve3")).await?;
    says(&world, "a", "AntiAffinityBroken", "with b").await?;
    says(&world, "b", "AntiAffinityBroken", "with a").await?;
    says(
        &world,
        "d",
        "OutsideAllowedHosts",
        "on pve1, but is allowed only pve3",
    )
    .await?;

    let plan = capve(&world, "rebalance --dry-run", "").await?;
    assert!(
        plan.lines().count() == 2 && plan.contains(&format!("{} -> {}", b.host, a.host)),
        "{plan}"
    );
    world.inventory_rounds(1).await?;
    assert!(sent(&world, "POST", MIGRATE).is_empty());
    capve(&world, "rebalance", "").await?;
    assert_eq!(
        (
            sent(&world, "POST", MIGRATE).len(),
            &*hosts(&world.sim)[&outside]
        ),
        (2, "pve3")
    );
    for name in ["a", "b", "c", "d"] {
        lacks_condition(&world, name, "Placed").await?;
    }
    world.assert_quiet().await?;
    let machine = world.ready("d").await?;
    assert!(machine["metadata"]["annotations"]["capve.cluster.x-k8s.io/move-to"].is_null());
    assert_none_was_stopped(&world);
    Ok(())
}

#[tokio::test]
async fn a_host_name_that_two_sites_have_needs_a_site() -> Result<()> {
    let world = World::setup()
        .on(&Bed::start().await?)
        .flag("namespace", None)
        .no_cluster()
        .start()
        .await?;
    let far = world.add_site(|sim| sim).await?;
    world.credentials_for("far", &far).await?;
    let domain = json!({"name": "far", "nodes": HOSTS, "region": "north", "credentialsRef": {"name": "far"}});
    world
        .cluster(CLUSTER, json!({"failureDomains": [domain]}))
        .await?;
    settled_on(&world, "near", "pve1", json!({})).await?;
    world
        .machine("remote")
        .failure_domain("far")
        .spec(on("pve1"))
        .await?;
    joined(&world, "remote").await?;
    world.edit("remote", json!({"allowedNodes": null})).await?;

    let refusal = capve(&world, "host drain pve1", "")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("spec.site, as one of sim, north"),
        "{refusal}"
    );
    lift(&world, "pve1").await?;
    capve(&world, "host drain pve1 --site north", "").await?;
    assert!(hosts(&far).values().all(|host| host != "pve1"));
    assert!(sent(&world, "POST", MIGRATE).is_empty());
    Ok(())
}
