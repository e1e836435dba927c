//! From a template to a running VM: the clone's options, the hardware, and clones that take long.

use capve_sim::{Fault, Rule, Storage, StorageKind, TEMPLATE, TaskFault, VmSpec};
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

fn has_options(value: Option<&str>, options: &[&str]) -> bool {
    let present: Vec<_> = value.unwrap_or_default().split(',').collect();
    options.iter().all(|option| present.contains(option))
}

#[tokio::test]
async fn each_clone_option_reaches_proxmox() -> Result<()> {
    let template = VmSpec::template(TEMPLATE, "pve1", "ceph").snapshot("golden");
    let nfs = Storage::new("nfs", StorageKind::Nfs);
    let world = World::setup()
        .sim(|sim| sim.vm(template).storage(nfs).pool("k8s"))
        .start()
        .await?;
    world.sim.set_config(TEMPLATE, "cores", "3")?;
    let machines = [
        // Above the VMIDs that the others draw.
        ("full", json!({"virtualMachineID": 7777})),
        ("linked", json!({"full": false, "pool": "k8s"})),
        ("stored", json!({"storage": "nfs", "format": "qcow2"})),
        ("older", json!({"snapName": "golden"})),
    ];
    for (name, spec) in &machines {
        world.machine(name).spec(spec.clone()).await?;
    }
    let vms = only_booted(&world, &machines.map(|(name, _)| name)).await?;
    let [full, linked, stored, older] = vms.as_slice() else {
        unreachable!()
    };

    let volumes = world.sim.snapshot().volumes;
    let disk = |vmid| volumes.iter().find(|disk| disk.vmid == Some(vmid)).unwrap();
    assert_eq!((full.vmid, full.name()), (7777, Some("full")));
    assert_eq!(disk(7777).volid, "ceph:vm-7777-disk-0");
    assert_eq!((&disk(7777).base, &full.pool), (&None, &None));
    assert!(disk(linked.vmid).base.is_some());
    assert_eq!(linked.pool.as_deref(), Some("k8s"));
    let file = &disk(stored.vmid).volid;
    assert!(
        file.starts_with("nfs:") && file.ends_with(".qcow2"),
        "{file}"
    );
    assert_eq!(full.get("cores"), Some("3"));
    assert_eq!(older.get("cores"), Some("2"));

    clean_end(&world).await?;
    world.assert_untouched(TEMPLATE).await?;
    assert_nothing_refused(&world).await
}

#[tokio::test]
async fn the_hardware_is_set_before_the_first_boot_and_then_left_alone() -> Result<()> {
    let template = VmSpec::template(TEMPLATE, "pve1", "ceph")
        .set("net0", "e1000,bridge=vmbr0,firewall=1")
        .set("tags", "ubuntu")
        .set("protection", "1")
        .set("onboot", "1");
    let jumbo = capve_sim::Host::new("pve2")
        .bridges(&["vmbr0", "vmbr1"])
        .mtu("vmbr1", 9000);
    let world = World::setup()
        .sim(|sim| sim.vm(template).host(jumbo))
        .start()
        .await?;
    let nic = json!({"name": "net0", "bridge": "vmbr1", "vlan": 42, "mtu": 9000, "queues": 4});
    let spec = json!({
        "numSockets": 2,
        "numCores": 4,
        "memoryMiB": 8192,
        "tags": ["worker", "blue"],
        "description": "Ask the platform team",
        "disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 50}},
        "network": {"networkDevices": [nic]},
    });
    world.machine("a").spec(spec).await?;
    let smaller = json!({"disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 5}}});
    world.machine("b").spec(smaller).await?;

    let vm = booted(&world, "a").await?;
    let at_boot = |key: &str| vm.boots[0].config.get(key).map(String::as_str);
    assert_eq!(vm.host, "pve2");
    assert_eq!(at_boot("sockets"), Some("2"));
    assert_eq!(at_boot("cores"), Some("4"));
    assert_eq!(at_boot("memory"), Some("8192"));
    assert_eq!(at_boot("tags"), Some("blue;capve;ubuntu;worker"));
    let notes = at_boot("description").unwrap();
    assert!(notes.starts_with("Ask the platform team\n"), "{notes}");
    assert!(has_options(at_boot("scsi0"), &["size=50G"]));
    let mac = &vm.boots[0].macs()["net0"];
    let model = format!("virtio={mac}");
    let options = [&model, "bridge=vmbr1", "tag=42", "mtu=9000", "queues=4"];
    assert!(has_options(at_boot("net0"), &options));
    assert!(has_options(at_boot("net0"), &["firewall=1"]));
    assert_ne!(at_boot("protection"), Some("1"));
    assert_ne!(at_boot("onboot"), Some("1"));
    assert_eq!(vm.get("onboot"), Some("1"));
    let machine = world.ready("a").await?;
    assert_eq!(machine.text("/status/network/0/macAddr"), mac);
    let unshrunk = booted(&world, "b").await?;
    assert!(has_options(unshrunk.get("scsi0"), &["size=8G"]));

    let writes = world.proxmox_writes().len();
    world.sim.set_config(vm.vmid, "scsi1", "ceph:1")?;
    world.edit("a", json!({"numCores": 8})).await?;
    world.assert_quiet().await?;
    assert_eq!(world.proxmox_writes().len(), writes);
    clean_end(&world).await?;
    assert_nothing_refused(&world).await
}

#[tokio::test]
async fn a_template_that_matches_already_still_gets_its_address_and_seed() -> Result<()> {
    let template = VmSpec::template(TEMPLATE, "pve1", "ceph").set("memory", "4096");
    let world = World::setup().sim(|sim| sim.vm(template)).start().await?;
    let gate = capve_sim::Gate::new();
    let held = Rule::on("POST", START, Fault::HoldBefore(gate.clone()));
    world.sim.inject(held)?;
    let spec = json!({"numSockets": 1, "numCores": 2, "memoryMiB": 4096});
    world.machine("a").spec(spec).await?;

    let about_to_start = |_: &_| gate.is_reached();
    world.until_sim("the start is sent", about_to_start).await?;
    let machine = world.kube.get(kind::PROXMOX_MACHINE, "a").await?;
    assert!(!machine.is_provisioned());
    gate.release();
    let vm = booted(&world, "a").await?;
    let data = world.kube.secret("a", "value").await?;
    assert_eq!(vm.boots[0].seed_text("user-data"), Some(data.as_str()));
    for write in sent(&world, "PUT", CONFIG) {
        for key in ["sockets", "cores", "memory", "net0", "boot"] {
            assert_eq!(write.param(key), None, "{key}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_template_is_waited_for_and_found_on_any_host() -> Result<()> {
    let world = World::setup().sim(|sim| sim.without_vms()).start().await?;
    world.machine("a").await?;
    says(&world, "a", "TemplateNotFound", "9000").await?;
    assert!(world.proxmox_writes().is_empty());

    // The machine's `sourceNode` is pve1.
    world
        .sim
        .add_vm(VmSpec::template(TEMPLATE, "pve2", "ceph"))?;
    assert_eq!(booted(&world, "a").await?.cloned_from, Some(TEMPLATE));
    let clones = sent(&world, "POST", CLONE);
    assert_eq!(clones.len(), 1);
    assert_eq!(clones[0].node.as_deref(), Some("pve2"));
    assert_nothing_refused(&world).await
}

#[tokio::test]
async fn a_clone_of_twenty_minutes_shows_its_progress_and_holds_up_nobody() -> Result<()> {
    let world = World::setup()
        .sim(|sim| sim.time_scale(60.0))
        .start()
        .await?;
    world.sim.set_timings(|timings| timings.full_copy = 1200.0);
    let gate = capve_sim::Gate::new();
    let held = Fault::Task(TaskFault::Hold(gate.clone()));
    world.sim.inject(Rule::on("POST", CLONE, held))?;
    world.machine("slow").await?;
    let progress = |machine: &Value| machine["status"]["cloneProgress"].as_u64();
    let passes = |percent| {
        let holds = move |machine: &Value| progress(machine) > percent;
        world.until(kind::PROXMOX_MACHINE, "slow", "makes progress", holds)
    };
    let early = passes(None).await?;
    let ready = early.condition("Ready");
    assert_eq!(ready["reason"], "Cloning");
    assert!(ready.text("/message").ends_with('%'), "{ready}");

    passes(progress(&early)).await?;
    world.machine("quick").spec(json!({"full": false})).await?;
    let quick = booted(&world, "quick").await?;
    gate.release();

    let slow = booted(&world, "slow").await?;
    assert!(slow.boots[0].at > 1200.0 && quick.boots[0].at < slow.boots[0].at);
    assert_eq!(progress(&world.ready("slow").await?), None);
    assert_eq!(sent(&world, "POST", CLONE).len(), 2);
    assert_nothing_refused(&world).await
}

#[tokio::test]
async fn six_machines_without_an_agent_fill_their_vmid_range_two_clones_at_a_time() -> Result<()> {
    let template = VmSpec::template(TEMPLATE, "pve1", "ceph").set("ide2", "ceph:cloudinit");
    let world = World::setup()
        .sim(|sim| sim.vm(template))
        .cluster(json!({"schedulerHints": {"maxClonesPerStorage": 2}}))
        .start()
        .await?;
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        let spec = json!({"full": false, "vmIDRange": {"start": 200, "end": 205}});
        world.machine(name).spec(spec).await?;
    }
    let vms = only_booted(&world, &names).await?;
    assert!(vms.iter().all(|vm| (200..=205).contains(&vm.vmid)));
    assert!(world.sim.counters().peak_clones["ceph"] <= 2);

    world.machine("g").spec(at(205)).await?;
    says(&world, "g", "VmIdUnavailable", "vmIDRange").await?;
    clean_end(&world).await?;
    assert_eq!(world.sim.snapshot().vms.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_clone_that_times_out_on_the_storage_lock_is_tried_again() -> Result<()> {
    let template = VmSpec::template(TEMPLATE, "pve1", "local-lvm");
    let world = World::setup()
        .sim(|sim| sim.host_count(1).vm(template))
        .cluster(on("pve1"))
        .start()
        .await?;
    let time_out = Rule::on("POST", CLONE, Fault::Task(TaskFault::LockTimeout));
    world.sim.inject(time_out.nth(2))?;
    let names = ["a", "b", "c", "d"];
    for name in names {
        world.machine(name).spec(json!({"full": true})).await?;
    }
    only_booted(&world, &names).await?;
    assert_eq!(world.sim.fired().len(), 1);
    assert_eq!(sent(&world, "POST", CLONE).len(), 5);
    assert!(world.sim.snapshot().orphaned_volumes().is_empty());
    Ok(())
}

#[tokio::test]
async fn an_upload_that_breaks_off_is_repeated_on_the_same_storage() -> Result<()> {
    let world = World::setup().sim(|sim| sim.cephfs()).start().await?;
    let half_written = Fault::Task(TaskFault::FailMidway("import failed".into()));
    for fault in [Fault::DropBefore, half_written, Fault::DropAfter] {
        world.sim.inject(Rule::on("POST", UPLOAD, fault))?;
    }
    world.machine("a").spec(on("pve2")).await?;
    let vm = booted(&world, "a").await?;
    assert_eq!((vm.host.as_str(), vm.boots.len()), ("pve2", 1));

    let uploads = sent(&world, "POST", UPLOAD);
    let storages: Vec<_> = uploads.iter().filter_map(|r| r.param("storage")).collect();
    assert_eq!(storages, ["cephfs"; 4]);
    assert_eq!(sent(&world, "POST", START).len(), 1);
    let one_seed = |sim: &capve_sim::Sim| sim.snapshot().isos.len() == 1;
    world.until_sim("the spare seed is gone", one_seed).await?;
    clean_end(&world).await
}
