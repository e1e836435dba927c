//! The choice of a host.

mod surprises;

use std::collections::BTreeMap;
use std::time::Duration;

use capve_sim::{Host, Storage, StorageKind, TEMPLATE, VmSpec};
use futures::future::try_join_all;

use crate::prelude::*;

async fn host_of(world: &World, name: &str) -> Result<String> {
    world.provisioned(name).await?;
    Ok(world.vm(name).await?.host)
}

/// Waits until the machine reports that no host fits, for all these reasons.
async fn refused(world: &World, name: &str, reasons: &[&str]) -> Result<()> {
    let what = format!("gives the reasons {reasons:?}");
    let machine = world.until(kind::PROXMOX_MACHINE, name, &what, |machine| {
        let ready = machine.condition("Ready");
        ready["reason"] == "NoHostFits"
            && (reasons.iter()).all(|reason| ready.text("/message").contains(reason))
    });
    machine.await.map(drop)
}

#[tokio::test]
async fn each_unfit_host_is_explained_and_the_machine_resumes_when_one_fits() -> Result<()> {
    let hosts: Vec<_> = (1..=9).map(|number| format!("pve{number}")).collect();
    let but =
        |left_out| Vec::from_iter(hosts.iter().map(|host| &**host).filter(|h| *h != left_out));
    let setup = World::setup().sim(|sim| {
        sim.host_count(8)
            .host(Host::new("pve3").memory_gib(4))
            .host(Host::new("pve4").cpus(2))
            .host(
                Host::new("pve5")
                    .bridges(&["vmbr1"])
                    .staged_bridges(&["vmbr0"]),
            )
            .storage(
                Storage::new("thick", StorageKind::Lvm)
                    .size_gib(100)
                    .hosts(&but("pve6")),
            )
            .vm(VmSpec::new(100, "pve7", "thick").set("scsi0", "thick:70"))
            .pci_mapping("gpu", &but("pve8")[..7])
    });
    let world = setup
        .cluster(json!({"allowedNodes": hosts}))
        .start()
        .await?;
    world.sim.set_maintenance("pve1", true)?;
    world.sim.host_down("pve2")?;
    let spec = json!({
        "memoryMiB": 8192,
        "numCores": 4,
        "disks": {"additionalVolumes": [{"disk": "scsi1", "sizeGb": 40, "storage": "thick"}]},
        "pciDevices": [{"mapping": "gpu"}],
    });
    world.machine("a").spec(spec).await?;

    let reasons = [
        "pve1: is in HA maintenance.",
        "pve2: is offline.",
        "pve3: has 4096 MiB of memory free of the 4096 that memoryAdjustment 100 allows, but 8192 are needed.",
        "pve4: has 2 CPUs, but 4 are needed.",
        "pve5: has no bridge vmbr0 that is up",
        "pve6: has no active storage thick",
        "pve7: has 30 GiB of disk space free on the storage thick, but 40 are needed.",
        "pve8: has no device for the PCI mapping gpu.",
        "pve9: no such host",
    ];
    refused(&world, "a", &reasons).await?;
    assert!(world.proxmox_writes().is_empty());

    world.sim.add_bridge("pve5", "vmbr0")?;
    assert_eq!(host_of(&world, "a").await?, "pve5");
    Ok(())
}

#[tokio::test]
async fn memory_counts_running_guests_and_the_unstarted_machines_of_all_clusters() -> Result<()> {
    let big = |vm: VmSpec| vm.set("memory", "6144");
    let setup = World::setup().sim(|sim| {
        sim.host_count(1)
            .host(Host::new("pve1").memory_gib(16))
            .vm(big(VmSpec::template(TEMPLATE, "pve1", "ceph")))
            .vm(big(VmSpec::new(100, "pve1", "ceph")).running())
            .vm(big(VmSpec::new(101, "pve1", "ceph")))
    });
    let one_host = json!({"allowedNodes": null});
    let world = setup.cluster(one_host.clone()).start().await?;
    world.cluster("other", one_host).await?;
    let gate = capve_sim::Gate::new();
    let held = capve_sim::Fault::Task(capve_sim::TaskFault::Hold(gate.clone()));
    let stalled = capve_sim::Rule::on("POST", crate::support::CLONE, held);
    world.sim.inject(stalled)?;
    world.machine("a").await?;
    world.reason("a", "Cloning").await?;

    world.machine("b").cluster("other").await?;
    let figures = ["has 4096 MiB of memory free of the 16384", "reserved for a"];
    refused(&world, "b", &figures).await?;
    world.restart_manager().await?;
    let adjust = |percent| json!({"schedulerHints": {"memoryAdjustment": percent}});
    world.edit_cluster("other", adjust(110)).await?;
    refused(&world, "b", &["has 5734 MiB of memory free of the 18022"]).await?;
    gate.release();
    world.edit_cluster("other", adjust(0)).await?;
    world.provisioned("b").await.map(drop)
}

#[tokio::test]
async fn fifty_machines_at_once_are_spread_evenly_within_each_group() -> Result<()> {
    let range = json!({"ipv4Config": {"addresses": ["192.0.2.10-192.0.2.99"]}});
    // Going by free memory alone would fill the large host.
    let setup = World::setup().sim(|sim| sim.host(Host::new("pve2").memory_gib(16384)));
    let setup = setup.patience(Duration::from_mins(6));
    let world = setup.cluster(range).start().await?;
    let groups = [("control", 3), ("small", 9), ("large", 38)];
    let members = groups.iter().flat_map(|(group, size)| {
        (0..*size).map(move |number| (*group, format!("{group}-{number}")))
    });
    let members: Vec<_> = members.collect();
    let created = members.iter().map(|(group, name)| {
        let machine = world.machine(name).spec(json!({"full": false}));
        match *group {
            "control" => machine.control_plane().into_future(),
            pool => machine.deployment(pool).into_future(),
        }
    });
    try_join_all(created).await?;

    let mut spread = BTreeMap::<_, BTreeMap<_, usize>>::new();
    for (group, name) in &members {
        let host = host_of(&world, name).await?;
        *spread.entry(*group).or_default().entry(host).or_default() += 1;
    }
    for (group, even) in [
        ("control", [1; 3]),
        ("small", [3; 3]),
        ("large", [12, 13, 13]),
    ] {
        let mut counts = Vec::from_iter(spread[group].values().copied());
        counts.sort_unstable();
        assert_eq!(counts, even, "{spread:?}");
    }
    assert_eq!(world.sim.snapshot().created().len(), 50);
    Ok(())
}

#[tokio::test]
async fn required_anti_affinity_waits_for_a_host_of_its_own() -> Result<()> {
    let setup = World::setup().cluster(json!({"allowedNodes": ["pve1", "pve2"]}));
    let world = setup.start().await?;
    let strict = |name| {
        let spec = json!({"antiAffinity": "Required", "full": false});
        world.machine(name).spec(spec)
    };
    strict("a").control_plane().await?;
    strict("b").control_plane().await?;
    let freed = host_of(&world, "a").await?;
    assert_ne!(host_of(&world, "b").await?, freed);

    strict("surge").control_plane().await?;
    strict("worker").deployment("workers").await?;
    let reasons = [
        "pve1: has a machine of the same group",
        "pve2: has a machine",
    ];
    refused(&world, "surge", &reasons).await?;
    world.provisioned("worker").await?;
    world.delete_machine("a").await?;
    assert_eq!(host_of(&world, "surge").await?, freed);
    Ok(())
}

#[tokio::test]
async fn a_failure_domain_decides_the_host_and_the_addresses() -> Result<()> {
    let range = json!({"addresses": ["198.51.100.7"], "prefix": 24, "gateway": "198.51.100.1"});
    let cluster = json!({
        "allowedNodes": null,
        "zoneConfig": [{"zone": "annex", "ipv4Config": range}],
        "failureDomains": [
            {"name": "hall", "nodes": ["pve1", "pve2"]},
            {"name": "annex", "nodes": ["pve3"], "zone": "annex"},
        ],
    });
    let world = World::setup().cluster(cluster).start().await?;
    for (name, domain) in [
        ("a", "hall"),
        ("b", "hall"),
        ("c", "hall"),
        ("d", "annex"),
        ("e", "attic"),
    ] {
        let machine = world.machine(name).spec(json!({"full": false}));
        machine
            .owner(json!({"spec": {"failureDomain": domain}}))
            .await?;
    }

    for name in ["a", "b", "c"] {
        let machine = world.provisioned(name).await?;
        assert_eq!(machine["status"]["failureDomain"], "hall");
        assert!(machine.addresses()[0].starts_with("192.0.2."));
        assert_ne!(world.vm(name).await?.host, "pve3");
    }
    let machine = world.provisioned("d").await?;
    assert_eq!(machine["status"]["failureDomain"], "annex");
    assert_eq!(machine.addresses(), ["198.51.100.7"]);
    assert_eq!(world.vm("d").await?.host, "pve3");
    assert!(world.reason("e", "InvalidSpec").await?.contains("attic"));
    Ok(())
}

#[tokio::test]
async fn a_mapped_device_is_given_to_one_machine_at_a_time() -> Result<()> {
    let setup = World::setup().sim(|sim| sim.pci_mapping("gpu", &["pve2"]));
    let world = setup.start().await?;
    let spec = json!({"pciDevices": [{
        "mapping": "gpu", "romBar": false, "pcie": false, "primaryGpu": true,
    }]});
    world.machine("a").spec(spec.clone()).await?;
    assert_eq!(host_of(&world, "a").await?, "pve2");
    let vm = world.vm("a").await?;
    assert_eq!(
        vm.get("hostpci0"),
        Some("mapping=gpu,pcie=0,rombar=0,x-vga=1")
    );

    world.machine("b").spec(spec).await?;
    refused(&world, "b", &["pve2: has 0 of its 1 devices"]).await?;
    world.delete_machine("a").await?;
    assert_eq!(host_of(&world, "b").await?, "pve2");

    world.delete_machine("b").await?;
    let slice = json!({"pciDevices": [{"mapping": "gpu", "mdev": "nvidia-63"}]});
    world.machine("c").spec(slice).await?;
    assert_eq!(host_of(&world, "c").await?, "pve2");
    let vm = world.vm("c").await?;
    assert_eq!(vm.get("hostpci0"), Some("mapping=gpu,mdev=nvidia-63"));
    Ok(())
}
