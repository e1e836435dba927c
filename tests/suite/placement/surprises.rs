//! What Proxmox would refuse only after the clone, and what its lists leave out.

use capve_sim::{Fault, Rule};
use serde_json::Value;

use super::*;
use crate::support::*;

fn nic(device: Value) -> Value {
    json!({"network": {"networkDevices": [device]}})
}

fn template(vmid: u32, settings: &[(&str, &str)]) -> VmSpec {
    let plain = VmSpec::template(vmid, "pve1", "ceph");
    (settings.iter()).fold(plain, |vm, (key, value)| vm.set(key, value))
}

async fn warned(world: &World, reason: &str, words: &str) -> Result<()> {
    let look = || async {
        let mut events = world.kube.list(kind::EVENT).await?.into_iter();
        Ok(events.find(|event| event["reason"] == reason && event.to_string().contains(words)))
    };
    let what = format!("an event {reason} says {words:?}");
    world.eventually(&what, look).await.map(drop)
}

#[tokio::test]
async fn a_bridge_that_works_but_is_not_listed_only_gets_a_warning() -> Result<()> {
    let host = |name| Host::new(name).unlisted_bridges(&["vmbr5"]);
    let setup = World::setup().sim(|sim| {
        sim.host_count(2)
            .host(host("pve1"))
            .host(host("pve2"))
            .vm(template(TEMPLATE, &[("net0", "virtio,bridge=vmbr5")]))
    });
    let world = setup.cluster(json!({"allowedNodes": null})).start().await?;
    world
        .machine("a")
        .spec(nic(json!({"bridge": "vmbr5"})))
        .await?;
    booted(&world, "a").await?;
    warned(&world, "NotChecked", "does not list the bridge vmbr5").await
}

#[tokio::test]
async fn a_vm_that_fails_for_an_unlisted_bridge_is_made_again_where_that_is_listed() -> Result<()> {
    let world = World::start().await?;
    world
        .machine("a")
        .spec(nic(json!({"bridge": "vmbr7"})))
        .await?;
    world.reason("a", "StartFailed").await?;
    warned(&world, "NotChecked", "does not list the bridge vmbr7").await?;
    let other = if world.vm("a").await?.host == "pve2" {
        "pve3"
    } else {
        "pve2"
    };
    assert_eq!(sent(&world, "POST", CLONE).len(), 1);

    world.sim.add_bridge(other, "vmbr7")?;
    assert_eq!(booted(&world, "a").await?.host, other);
    assert_eq!(sent(&world, "POST", CLONE).len(), 2);
    clean_end(&world).await
}

#[tokio::test]
async fn reads_that_keep_failing_do_not_keep_a_machine_from_its_vm() -> Result<()> {
    let setup = World::setup().sim(|sim| {
        sim.pci_mapping("gpu", &["pve1"])
            .storage(Storage::new("files", StorageKind::Nfs))
    });
    let world = setup.start().await?;
    world.cluster_ready(CLUSTER).await?;
    let reads = [
        ("/cluster/ha/status/current", "HA maintenance"),
        ("/cluster/options", "datacenter's range"),
        ("/cluster/mapping/pci", "resource mappings"),
        ("/nodes/{node}/network", "the bridges of pve1"),
        ("/nodes/{node}/storage", "the storages of pve1"),
        ("/nodes/{node}/capabilities/qemu/cpu", "spec.cpuType"),
    ];
    for (route, _) in reads {
        let broken = Rule::on("GET", route, Fault::refuse(500, "broken"));
        world.sim.inject(broken.always())?;
    }
    let spec = json!({
        "allowedNodes": ["pve1"], "storage": "files", "cpuType": "host",
        "pciDevices": [{"mapping": "gpu"}],
    });
    world.machine("a").spec(spec).await?;
    booted(&world, "a").await?;
    for (_, words) in reads {
        warned(&world, "NotChecked", words).await?;
    }
    Ok(())
}

#[tokio::test]
async fn what_could_not_start_is_named_before_the_clone_and_goes_on_once_mended() -> Result<()> {
    let setup = World::setup().sim(|sim| {
        let files = Storage::new("files", StorageKind::Nfs).size_gib(100);
        let on_files = VmSpec::template(9003, "pve1", "files").set("ide2", "files:cloudinit");
        sim.host_count(1)
            .pci_mapping("gpu", &["pve1"])
            .vnet("nodes", "lab")
            .storage(files)
            .storage(
                Storage::new("full", StorageKind::Nfs)
                    .size_gib(20)
                    .reserved_gib(20),
            )
            .storage(Storage::new("chains", StorageKind::Lvm).volume_chains())
            .vm(template(
                9001,
                &[("ide1", "local:iso/gone.iso,media=cdrom")],
            ))
            .vm(template(9002, &[("hostpci0", "0000:01:00.0")]))
            .vm(on_files)
    });
    let world = setup.cluster(json!({"allowedNodes": null})).start().await?;
    let disk = json!({"disk": "scsi1", "sizeGb": 1, "storage": "local-lvm", "format": "qcow2"});
    let pcie = json!({"pciDevices": [{"mapping": "gpu", "pcie": true}]});
    let chains = json!({"templateID": 9003, "storage": "chains", "format": "qcow2"});
    let (unfit, unsuitable) = ("NoHostFits", "TemplateUnsuitable");
    let cases = [
        ("pcie", pcie, unsuitable, "machine type q35"),
        (
            "mtu",
            nic(json!({"mtu": 9000})),
            unfit,
            "MTU of 1500 on vmbr0",
        ),
        (
            "tag",
            nic(json!({"bridge": "nodes", "vlan": 7})),
            unfit,
            "not VLAN-aware",
        ),
        (
            "disk",
            json!({"disks": {"additionalVolumes": [disk]}}),
            unfit,
            "scsi1 as qcow2",
        ),
        (
            "cpu",
            json!({"cpuType": "hots"}),
            "InvalidSpec",
            "The nearest: host",
        ),
        ("iso", json!({"templateID": 9001}), unfit, "lacks the ISO"),
        (
            "device",
            json!({"templateID": 9002}),
            unsuitable,
            "only root may clone",
        ),
        ("chains", chains, unfit, "volume chains"),
        (
            "reserved",
            json!({"storage": "full"}),
            unfit,
            "has 0 GiB of disk space",
        ),
    ];
    for (name, spec, ..) in &cases {
        world.machine(name).spec(spec.clone()).await?;
    }
    for (name, _, reason, words) in &cases {
        says(&world, name, reason, words).await?;
    }
    assert!(world.proxmox_writes().is_empty());

    world.sim.set_config(9001, "ide1", "none,media=cdrom")?;
    world.edit("chains", json!({"format": "raw"})).await?;
    world
        .edit("tag", nic(json!({"bridge": "nodes", "vlan": 0})))
        .await?;
    only_booted(&world, &["iso", "chains", "tag"]).await?;
    assert_nothing_refused(&world).await
}

#[tokio::test]
async fn a_clone_loses_the_old_bridges_tag_and_the_hosts_drive_and_sees_its_seed() -> Result<()> {
    let on_virtio = |vmid, settings| {
        let vm = template(vmid, settings).unset("scsi0").unset("scsihw");
        let vm = vm.set("virtio0", "ceph:4").set("boot", "order=virtio0");
        vm.set("bios", "ovmf").set("efidisk0", "ceph:1")
    };
    let inherited = [
        ("net0", "e1000,bridge=vmbr0,tag=40"),
        ("ide3", "cdrom,media=cdrom"),
    ];
    let setup = World::setup().sim(|sim| {
        sim.vnet("nodes", "lab")
            .vm(template(9001, &inherited))
            .vm(on_virtio(9002, &[("sata0", "ceph:cloudinit,media=cdrom")]))
            .vm(on_virtio(9003, &[]))
    });
    let world = setup.start().await?;
    let migrated = json!({"templateID": 9001, "allowedNodes": ["pve2"], "storage": "local-lvm"});
    let spec = capve_testbed::merged(migrated, &nic(json!({"bridge": "nodes"})));
    world.machine("moved").spec(spec).await?;
    for (name, vmid) in [("sata", 9002), ("scsi", 9003)] {
        world
            .machine(name)
            .spec(json!({"templateID": vmid}))
            .await?;
    }

    let sata = booted(&world, "sata").await?;
    assert_eq!(sata.boots[0].cidata_drives, ["sata0"]);
    let scsi = booted(&world, "scsi").await?;
    assert_eq!(scsi.boots[0].cidata_drives, ["scsi30"]);
    assert_eq!(scsi.get("scsihw"), Some("virtio-scsi-single"));
    let moved = booted(&world, "moved").await?;
    assert_eq!(moved.get("ide3"), Some("none,media=cdrom"));
    assert!(moved.get("net0").unwrap().ends_with(",bridge=nodes"));
    Ok(())
}

#[tokio::test]
async fn a_vm_does_not_start_on_the_templates_bridge_while_sdn_has_no_address() -> Result<()> {
    let world = World::setup().sim(|sim| sim.vnet("nodes", "lab"));
    let world = world.start().await?;
    world.sim.exhaust_vnet("nodes", true)?;
    world
        .machine("a")
        .spec(nic(json!({"bridge": "nodes"})))
        .await?;
    let refused_again = |sim: &capve_sim::Sim| {
        let requests = sim.requests().into_iter();
        requests
            .filter(|r| r.is("PUT", CONFIG) && r.status == Some(400))
            .count()
            > 1
    };
    world
        .until_sim("the NIC is sent again", refused_again)
        .await?;
    says(&world, "a", "ConfigurationFailed", "net0").await?;
    assert!(sent(&world, "POST", START).is_empty());

    world.sim.exhaust_vnet("nodes", false)?;
    let vm = booted(&world, "a").await?;
    assert!(vm.boots[0].config["net0"].contains("bridge=nodes"));
    Ok(())
}

#[tokio::test]
async fn another_machines_vm_is_never_a_source_and_an_ordinary_guest_is_with_a_warning()
-> Result<()> {
    let setup = World::setup().sim(|sim| sim.vm(VmSpec::new(5000, "pve1", "ceph")));
    let world = setup.start().await?;
    world.machine("a").spec(json!({"templateID": 5000})).await?;
    let neighbour = booted(&world, "a").await?.vmid;
    world
        .machine("b")
        .spec(json!({"templateID": neighbour}))
        .await?;
    says(&world, "b", "TemplateUnsuitable", "never cloned").await?;
    assert_eq!(sent(&world, "POST", CLONE).len(), 1);
    warned(&world, "NotATemplate", "VM 5000").await
}

#[tokio::test]
async fn a_waiting_machine_keeps_its_status_while_only_free_memory_moves() -> Result<()> {
    let setup = World::setup().sim(|sim| sim.host(Host::new("pve1").memory_gib(8)));
    let world = setup.start().await?;
    let large = json!({"allowedNodes": ["pve1"], "memoryMiB": 16384});
    world.machine("a").spec(large.clone()).await?;
    refused(&world, "a", &["has 8192 MiB"]).await?;
    let version = async || {
        let machine = world.kube.get(kind::PROXMOX_MACHINE, "a").await?;
        anyhow::Ok(machine["metadata"]["resourceVersion"].clone())
    };
    world.assert_quiet().await?;
    let before = version().await?;

    let guest = VmSpec::new(500, "pve1", "ceph").set("memory", "1024");
    world.sim.add_vm(guest.running())?;
    // A machine that keeps asking for another amount shows when the manager has the new figure.
    world.machine("witness").spec(large).await?;
    let asked = std::cell::Cell::new(16384);
    let look = || async {
        asked.set(asked.get() + 8);
        world
            .edit("witness", json!({"memoryMiB": asked.get()}))
            .await?;
        let message = says(&world, "witness", "NoHostFits", &asked.get().to_string()).await?;
        Ok(message.contains("has 7168 MiB").then_some(()))
    };
    world.eventually("less memory is free", look).await?;
    world.assert_quiet().await?;
    assert_eq!(version().await?, before);
    Ok(())
}
