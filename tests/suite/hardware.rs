//! A VM's devices and options, and the capacity that is published for them.

use capve_sim::{Fault, Gate, Rule, Storage, StorageKind, TEMPLATE, TaskFault, Vm, VmSpec};
use capve_testbed::{CLUSTER_LABEL, machine_spec, merged};

use crate::prelude::*;
use crate::support::CONFIG;

#[track_caller]
fn assert_options(vm: &Vm, key: &str, wanted: &[&str]) {
    let value = vm.get(key).unwrap_or_default();
    let has = |option: &&str| value.split([',', ':']).any(|present| present == *option);
    assert!(wanted.iter().all(has), "{key} is {value:?}, not {wanted:?}");
}

#[tokio::test]
async fn every_option_is_in_place_at_first_boot_and_autostart_only_after_it() -> Result<()> {
    let template = VmSpec::template(TEMPLATE, "pve1", "ceph")
        .set("cpu", "kvm64,flags=+aes")
        .set("net0", "virtio,bridge=vmbr0,rate=100");
    let world = World::setup().sim(|sim| sim.vm(template)).start().await?;
    let spec = json!({
        "numSockets": 2, "numCores": 3, "cpuType": "host", "numa": true,
        "memoryMiB": 4096, "balloonMiB": 1024,
        "startOnHostBoot": true,
        "bootOrder": ["net0", "scsi0"],
        "disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 20}},
        "network": {"networkDevices": [{"name": "net0", "firewall": true}]},
    });
    world.machine("a").spec(spec).await?;
    world.provisioned("a").await?;

    let vm = world.vm("a").await?;
    assert_eq!(vm.get("onboot"), Some("1"));
    let booted = Vm {
        config: vm.boots[0].config.clone(),
        ..vm
    };
    assert_ne!(booted.get("onboot"), Some("1"));
    for (key, value) in [
        ("sockets", "2"),
        ("cores", "3"),
        ("numa", "1"),
        ("memory", "4096"),
        ("balloon", "1024"),
    ] {
        assert_eq!(booted.get(key), Some(value), "{key}");
    }
    assert_options(&booted, "cpu", &["host", "flags=+aes"]);
    assert_options(&booted, "net0", &["bridge=vmbr0", "firewall=1", "rate=100"]);
    assert_options(&booted, "scsi0", &["size=20G"]);
    assert_eq!(booted.boot_order(), ["net0", "scsi0"]);
    world.assert_quiet().await
}

#[tokio::test]
async fn data_disks_are_allocated_once_through_a_lost_reply_and_a_kill() -> Result<()> {
    let setup = World::setup().sim(|sim| sim.storage(Storage::new("nfs", StorageKind::Nfs)));
    let world = setup.start().await?;
    let spec = json!({"disks": {"additionalVolumes": [
        {"disk": "scsi1", "sizeGb": 30, "discard": true, "iothread": true, "ssd": true},
        {"disk": "virtio2", "sizeGb": 5, "storage": "nfs", "format": "qcow2", "backup": false},
    ]}});
    let gate = Gate::new();
    let faults = [
        ("lost", Fault::DropAfter),
        ("timed-out", Fault::Task(TaskFault::LockTimeout)),
        ("killed", Fault::HoldBefore(gate.clone())),
    ];
    for (name, fault) in faults {
        world.sim.inject(Rule::on("POST", CONFIG, fault))?;
        world.machine(name).spec(spec.clone()).await?;
        if name == "killed" {
            world
                .until_sim("the request is under way", |_| gate.is_reached())
                .await?;
            world.restart_manager().await?;
        }
        world.provisioned(name).await?;
    }
    // The first manager's request lands after its successor has made the disks.
    let tasks = world.sim.snapshot().tasks.len();
    gate.release();
    world
        .until_sim("the late request has run", |sim| {
            let refused = sim.fired().last().is_some_and(|late| late.error.is_some());
            refused || (sim.snapshot().tasks.len() > tasks && sim.running_tasks() == 0)
        })
        .await?;

    assert_eq!(world.sim.fired().len(), 3);
    for name in ["lost", "timed-out", "killed"] {
        let vm = world.vm(name).await?;
        let options = ["ceph", "size=30G", "discard=on", "iothread=1", "ssd=1"];
        assert_options(&vm, "scsi1", &options);
        assert_options(&vm, "virtio2", &["nfs", "size=5G", "backup=0"]);
        assert!(vm.get("virtio2").unwrap().contains(".qcow2"));
        let volumes = world.sim.snapshot().volumes;
        let own = volumes.iter().filter(|disk| disk.vmid == Some(vm.vmid));
        assert_eq!(own.count(), 3, "{name}: {volumes:#?}");
    }
    world.delete_cluster(CLUSTER).await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn arm_and_ovmf_guests_get_their_one_seed_on_scsi() -> Result<()> {
    let arm = VmSpec::template(9001, "pve1", "ceph")
        .set("arch", "aarch64")
        .set("machine", "virt");
    let ovmf = VmSpec::template(9002, "pve1", "ceph")
        .set("bios", "ovmf")
        .set("efidisk0", "ceph:1")
        .set("ide2", "ceph:cloudinit,media=cdrom");
    let setup = World::setup().sim(|sim| sim.vm(arm).vm(ovmf));
    let world = setup.start().await?;
    for (name, vmid) in [("arm", 9001), ("ovmf", 9002)] {
        world
            .machine(name)
            .spec(json!({"templateID": vmid}))
            .await?;
    }

    for name in ["arm", "ovmf"] {
        world.provisioned(name).await?;
        let vm = world.vm(name).await?;
        assert!(vm.refused_boots.is_empty(), "{:?}", vm.refused_boots);
        assert_eq!(vm.boots[0].cidata_drives, ["scsi30"]);
        assert_eq!(vm.boots[0].device, "scsi0");
        assert!(!vm.config.keys().any(|key| key.starts_with("ide")));
    }
    world.delete_cluster(CLUSTER).await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn a_machine_template_publishes_its_capacity_without_any_machine() -> Result<()> {
    let world = World::start().await?;
    let spec = json!({
        "templateID": 9001,
        "numSockets": 2,
        "memoryMiB": 8192,
        "disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 50}},
    });
    let body = json!({
        "metadata": {"labels": {CLUSTER_LABEL: CLUSTER}},
        "spec": {"template": {"spec": merged(machine_spec(), &spec)}},
    });
    let kind = kind::PROXMOX_MACHINE_TEMPLATE;
    world.kube.create(&kind.object("workers", body)).await?;
    let with = |quantity| {
        world.until(kind, "workers", "has a capacity", move |template| {
            template["status"]["capacity"].get(quantity).is_some()
        })
    };
    let from_the_manifest = json!({"memory": "8192Mi", "ephemeral-storage": "50Gi"});
    assert_eq!(
        with("memory").await?["status"]["capacity"],
        from_the_manifest
    );

    let arm = VmSpec::template(9001, "pve2", "ceph").set("arch", "aarch64");
    world.sim.add_vm(arm.set("cores", "3"))?;
    let whole = json!({
        "capacity": merged(from_the_manifest, &json!({"cpu": "6"})),
        "nodeInfo": {"architecture": "arm64", "operatingSystem": "linux"},
    });
    assert_eq!(with("cpu").await?["status"], whole);
    world.assert_quiet().await?;
    world.assert_permitted().await
}
