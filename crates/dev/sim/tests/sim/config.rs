//! Config updates, resizing and destroying.

use capve_sim::{Fault, Rule, TaskFault, Version};
use serde_json::json;

use crate::support::{Api, CONFIG, START, VM, fast, vm};

#[tokio::test]
async fn values_are_stored_in_canonical_form() {
    let api = Api::start(fast().vm(vm())).await;
    let old_nic = api.value(100, "net0");
    let params = [
        ("tags", "B a;b"),
        ("net0", "bridge=vmbr0,firewall=on,model=virtio"),
        ("scsi1", "ssd=yes,file=ceph:4,discard=on"),
        ("memory", "4096"),
        ("cores", "4"),
    ];
    api.put(CONFIG, &params).await.data();
    let config = api.get(CONFIG).await.data();
    assert_eq!(
        json!([config["tags"], config["memory"], config["cores"]]),
        json!(["a;b", "4096", 4])
    );
    assert_eq!(
        config["scsi1"],
        "ceph:vm-100-disk-1,discard=on,size=4G,ssd=1"
    );
    let nic = config["net0"].as_str().unwrap();
    assert!(
        nic.starts_with("virtio=BC:24:11:") && nic.ends_with(",bridge=vmbr0,firewall=1"),
        "{nic}"
    );
    assert!(
        !nic.starts_with(&old_nic.unwrap()),
        "a NIC without a MAC address gets a new one"
    );
}

#[tokio::test]
async fn bad_updates_are_refused() {
    let api = Api::start(fast().vm(vm())).await;
    for (key, value, reason) in [
        ("name", "under_score", "valid DNS name"),
        (
            "net0",
            "virtio,tag=4095",
            "net0.tag: value must have a maximum value of 4094",
        ),
        (
            "virtio0",
            "ceph:1,ssd=1",
            "virtio0.ssd: property is not defined",
        ),
        ("ide4", "none", "property is not defined"),
        ("onboot", "true", "type check ('boolean') failed"),
        ("smbios1", "serial=a b", "does not match the regex pattern"),
        (
            "ide0",
            "local:iso/a.iso",
            "explicit 'media=cdrom' is required",
        ),
    ] {
        api.put(CONFIG, &[(key, value)]).await.refuses(key, reason);
    }
    api.put(CONFIG, &[]).await.is(500, "no options specified");
    api.put(CONFIG, &[("args", "-x")])
        .await
        .is(500, "only root can set 'args' config");
    let missing = api
        .put(CONFIG, &[("ide0", "local:iso/a.iso,media=cdrom")])
        .await;
    missing.is(500, "volume 'local:iso/a.iso' does not exist");

    let digest = api.get(CONFIG).await.data()["digest"]
        .as_str()
        .unwrap()
        .to_owned();
    api.put(CONFIG, &[("cores", "1"), ("digest", &digest)])
        .await
        .data();
    let stale = api
        .put(CONFIG, &[("cores", "3"), ("digest", &digest)])
        .await;
    stale.is(500, "checksum mismatch (file change by other user?)");
}

#[tokio::test]
async fn allocating_twice_displaces_the_first_disk() {
    let api = Api::start(fast().vm(vm())).await;
    for _ in 0..2 {
        api.put(CONFIG, &[("scsi1", "ceph:1")]).await.data();
    }
    assert_eq!(api.value(100, "unused0").unwrap(), "ceph:vm-100-disk-1");
    api.put(CONFIG, &[("delete", "unused0")]).await.data();
    assert_eq!(
        (api.value(100, "unused0"), api.sim.snapshot().volumes.len()),
        (None, 3)
    );
}

#[tokio::test]
async fn a_running_vm_keeps_cold_changes_pending() {
    let running = vm().set("ide0", "local:iso/a.iso,media=cdrom").running();
    let api = Api::start(fast().vm(running)).await;
    api.put(
        CONFIG,
        &[
            ("cores", "8"),
            ("name", "new"),
            ("ide0", "none,media=cdrom"),
        ],
    )
    .await
    .data();
    assert_eq!(api.get(CONFIG).await.data()["cores"], 8);
    let current = api.get(&format!("{CONFIG}?current=1")).await.data();
    assert_eq!(
        json!([current["cores"], current["name"], current["ide0"]]),
        json!([2, "new", "none,media=cdrom"])
    );

    api.sim.stop_vm(100).unwrap();
    assert_eq!(api.run(START, &[]).await, "OK");
    assert_eq!(api.value(100, "cores").unwrap(), "8");
    assert_eq!(api.value(100, "boot").unwrap(), "order=scsi0;ide0");
}

#[tokio::test]
async fn an_update_in_a_task_reports_a_lock_at_once() {
    for version in [Version::Pve8, Version::Pve9] {
        let api = Api::start(fast().version(version).vm(vm().set("lock", "backup"))).await;
        api.post(CONFIG, &[("cores", "1")])
            .await
            .is(500, "VM is locked (backup)");
    }
}

#[tokio::test]
async fn resize_errors_arrive_in_the_task() {
    let api = Api::start(fast().vm(vm())).await;
    for (disk, size, outcome) in [
        ("scsi0", "10G", "OK"),
        ("scsi0", "10G", "OK"),
        ("scsi0", "+512M", "OK"),
        ("scsi0", "10G", "shrinking disks is not supported"),
        ("scsi1", "10G", "disk 'scsi1' does not exist"),
    ] {
        let reply = api
            .put(&format!("{VM}/resize"), &[("disk", disk), ("size", size)])
            .await;
        assert_eq!(api.finish(reply).await, outcome);
    }
    assert_eq!(
        api.value(100, "scsi0").unwrap(),
        "ceph:vm-100-disk-0,size=10752M"
    );
}

#[tokio::test]
async fn a_destroy_checks_protection_then_ha_then_power() {
    let api = Api::start(fast().vm(vm().set("protection", "1").running())).await;
    api.sim.add_to_ha(100).unwrap();
    api.delete(VM)
        .await
        .is(500, "can't remove VM 100 - protection mode enabled");
    api.sim.protect(100, false).unwrap();
    let in_ha = "unable to remove VM 100 - used in HA resources and purge parameter not set.";
    api.delete(VM).await.is(500, in_ha);
    let purge = format!("{VM}?purge=1");
    api.delete(&purge)
        .await
        .is(500, "VM 100 is running - destroy failed");

    assert_eq!(api.run(&format!("{VM}/status/stop"), &[]).await, "OK");
    assert_eq!(api.sim.snapshot().tasks[0].kind, "hastop");
    crate::support::until(|| !api.sim.vm(100).unwrap().running).await;
    assert_eq!(api.destroy(&purge).await, "OK");
    let snapshot = api.sim.snapshot();
    assert_eq!(
        (
            snapshot.vms.len(),
            snapshot.volumes.len(),
            snapshot.ha.resources.len()
        ),
        (1, 1, 0)
    );
    assert_eq!(snapshot.destroyed[0].name(), Some("vm-100"));
}

#[tokio::test]
async fn a_destroy_succeeds_though_it_leaves_a_disk() {
    for (version, outcome) in [(Version::Pve8, "OK"), (Version::Pve9, "WARNINGS: 1")] {
        let api = Api::start(fast().version(version).vm(vm())).await;
        api.sim
            .inject(Rule::any(Fault::Task(TaskFault::LeaveDisk)))
            .unwrap();
        assert_eq!(api.destroy(VM).await, outcome);
        assert_eq!(
            api.sim.snapshot().orphaned_volumes()[0].volid,
            "ceph:vm-100-disk-0"
        );
        assert_eq!(
            api.destroy("/nodes/pve2/storage/ceph/content/ceph:vm-100-disk-0")
                .await,
            "OK"
        );
        assert!(api.sim.snapshot().orphaned_volumes().is_empty());
    }
}
