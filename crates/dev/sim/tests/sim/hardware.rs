//! Hardware that a config may name, and that a start, a clone or a migration then refuses.

use capve_sim::{Host, Storage, StorageKind, TOKEN_ID, Version, VmSpec};
use serde_json::json;

use crate::support::{Api, CLONE, CONFIG, START, VM, fast, seed, vm};

const QEMU_EXITS: &str = "start failed: QEMU exited with code 1";

fn host() -> Host {
    Host::new("pve1")
        .memory_gib(4)
        .bridges(&["vmbr0", "jumbo"])
        .mtu("jumbo", 9000)
        .unlisted_bridges(&["hidden"])
        .staged_bridges(&["staged"])
}

#[tokio::test]
async fn a_start_tells_its_cause_in_the_exit_status_or_only_in_the_log() {
    let config = fast()
        .host(host())
        .vnet("plain", "zone")
        .vlan_aware_vnet("trunk", "zone");
    let api = Api::start(config.pci_mapping("gpu", &["pve1"])).await;
    for (key, value, status, cause) in [
        ("net0", "virtio,bridge=hidden", "OK", ""),
        (
            "net0",
            "virtio,bridge=staged",
            "bridge 'staged' does not exist",
            "",
        ),
        (
            "net0",
            "e1000,bridge=staged",
            QEMU_EXITS,
            "bridge 'staged' does not exist",
        ),
        ("net0", "virtio,bridge=jumbo,mtu=9000", "OK", ""),
        (
            "net0",
            "virtio,bridge=vmbr0,mtu=1501",
            "netdev net0: MTU '1501' is bigger than the bridge MTU '1500'",
            "",
        ),
        ("net0", "virtio,bridge=trunk,tag=5", "OK", ""),
        (
            "net0",
            "virtio,bridge=plain,tag=5",
            QEMU_EXITS,
            "vm vlans are not allowed on vnet plain",
        ),
        (
            "hostpci0",
            "mapping=gpu,pcie=1",
            "q35 machine model is not enabled",
            "",
        ),
        (
            "usb0",
            "mapping=key",
            "USB device mapping not found for 'key'",
            "",
        ),
        ("memory", "8192", QEMU_EXITS, "Cannot allocate memory"),
        (
            "ide1",
            "local:iso/gone.iso,media=cdrom",
            "volume 'local:iso/gone.iso' does not exist",
            "",
        ),
        (
            "scsi1",
            "ceph:1,iothread=1",
            "WARNINGS: 1",
            "WARN: iothread is only valid",
        ),
    ] {
        api.sim.add_vm(vm().set(key, value)).unwrap();
        let outcome = api.run(START, &[]).await;
        assert!(outcome.starts_with(status), "{value}: {outcome}");
        assert!(
            api.last_log().contains(cause),
            "{value}: {}",
            api.last_log()
        );
        api.sim.remove_vm(100).unwrap();
    }
}

#[tokio::test]
async fn the_list_of_bridges_misses_some_that_work_and_has_some_that_do_not() {
    let api = Api::start(fast().host(host()).vlan_aware_vnet("trunk", "zone")).await;
    let listed = api.get("/nodes/pve1/network?type=any_bridge").await.data();
    let rows = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["iface"], row["active"], row["mtu"], row["vlanaware"]]));
    let expected = json!([
        ["jumbo", 1, "9000", null],
        ["staged", null, null, null],
        ["vmbr0", 1, null, null],
        ["trunk", "1", null, 1]
    ]);
    assert_eq!(json!(Vec::from_iter(rows)), expected);
}

#[tokio::test]
async fn a_nic_without_an_address_stays_pending_even_through_a_start() {
    let api = Api::start(fast().vnet("full", "zone").vm(vm())).await;
    api.sim.exhaust_vnet("full", true).unwrap();
    api.put(CONFIG, &[("net0", "virtio,bridge=full"), ("cores", "1")])
        .await
        .refuses("net0", "can't find any free ip in zone zone");
    assert_eq!(api.value(100, "cores").unwrap(), "1");
    assert_eq!(api.run(START, &[]).await, "OK");
    let started = api.sim.vm(100).unwrap();
    assert_eq!(started.boots[0].bridge("net0"), Some("vmbr0"));
    assert!(started.pending.contains_key("net0"));
}

#[tokio::test]
async fn the_cpu_models_that_are_listed_are_those_that_are_taken() {
    for (version, knows_turin) in [(Version::Pve8, false), (Version::Pve9, true)] {
        let api = Api::start(fast().version(version).custom_cpu("mine").vm(vm())).await;
        let models = api.get("/nodes/pve1/capabilities/qemu/cpu").await.data();
        for (name, known) in [
            ("host", true),
            ("x86-64-v3", true),
            ("custom-mine", true),
            ("EPYC-Turin", knows_turin),
            ("x86-64-v9", false),
            ("custom-other", false),
        ] {
            let listed = models
                .as_array()
                .unwrap()
                .iter()
                .any(|model| model["name"] == name);
            let taken = api.put(CONFIG, &[("cpu", name)]).await.status == 200;
            assert_eq!((listed, taken), (known, known), "{name}");
        }
    }
}

#[tokio::test]
async fn a_new_disk_needs_a_format_that_its_storage_has_and_a_copy_gets_one() {
    let config = fast()
        .storage(Storage::new("tank", StorageKind::ZfsPool))
        .storage(Storage::new("nfs", StorageKind::Nfs));
    let config = config.storage(Storage::new("chains", StorageKind::Lvm).volume_chains());
    let api = Api::start(
        config.vm(vm()).vm(VmSpec::template(9000, "pve1", "nfs")
            .set("scsi0", "nfs:8,format=qcow2")
            .set("ide2", "nfs:cloudinit")),
    )
    .await;
    let refused = "unsupported format 'qcow2'";
    for (storage, outcome) in [
        ("local-lvm", refused),
        ("tank", refused),
        ("ceph", "OK"),
        ("chains", "OK"),
    ] {
        let disk = format!("{storage}:1,format=qcow2");
        assert_eq!(
            api.run(CONFIG, &[("scsi1", &disk)]).await,
            outcome,
            "{storage}"
        );
    }
    let listed = api
        .get("/nodes/pve1/storage?format=1&storage=chains")
        .await
        .data();
    assert_eq!(
        listed[0]["format"],
        json!([{"qcow2": 1, "raw": 1}, "qcow2"])
    );

    let clone = async |newid, storage, format| {
        api.run(
            CLONE,
            &[
                ("newid", newid),
                ("full", "1"),
                ("storage", storage),
                ("format", format),
            ],
        )
        .await
    };
    assert_eq!(clone("101", "local-lvm", "qcow2").await, "OK");
    assert!(
        clone("102", "chains", "qcow2")
            .await
            .contains("'vm-102-cloudinit' does not match requested format")
    );
    assert_eq!(clone("102", "chains", "raw").await, "OK");
}

#[tokio::test]
async fn reserved_blocks_look_free_in_the_inventory_but_cannot_be_written() {
    let small = Storage::new("small", StorageKind::Nfs)
        .size_gib(10)
        .reserved_gib(3);
    let api = Api::start(fast().storage(small)).await;
    let status = api.get("/nodes/pve1/storage/small/status").await.data();
    assert_eq!(
        json!([status["total"], status["used"], status["avail"]]),
        json!([10u64 << 30, 0, 7u64 << 30])
    );
    let outcome = api
        .run(
            CLONE,
            &[("newid", "100"), ("full", "1"), ("storage", "small")],
        )
        .await;
    assert!(outcome.ends_with("No space left on device"), "{outcome}");
}

#[tokio::test]
async fn the_devices_of_a_host_stop_a_clone_and_a_migration() {
    let api = Api::start(fast().usb_mapping("key", &["pve1"])).await;
    api.sim.revoke(TOKEN_ID, "/", "Sys.Console").unwrap();
    for (key, value, clone, migration) in [
        (
            "ide3",
            "cdrom,media=cdrom",
            "Permission check failed (/, Sys.Console)",
            "can't migrate local cdrom drive",
        ),
        (
            "hostpci0",
            "0000:01:00.0",
            "only root can set 'hostpci0' config for non-mapped devices",
            "uses local devices: hostpci0",
        ),
        (
            "usb0",
            "host=1050:0407",
            "only root can set 'usb0' config for real devices",
            "uses local devices: usb0",
        ),
        ("usb0", "mapping=key", "OK", "missing mapped devices usb0"),
    ] {
        api.sim.add_vm(vm().set(key, value)).unwrap();
        assert_eq!(
            api.run(&format!("{VM}/migrate"), &[("target", "pve2")])
                .await,
            "migration aborted"
        );
        assert!(api.last_log().contains(migration), "{}", api.last_log());
        assert_eq!(
            api.post(&format!("{VM}/clone"), &[("newid", "101")])
                .await
                .reason,
            clone
        );
        api.sim.remove_vm(100).unwrap();
    }
}

#[tokio::test]
async fn a_guest_on_virtio_cannot_see_a_seed_behind_the_lsi_controller() {
    let guest = vm()
        .unset("scsihw")
        .unset("scsi0")
        .set("virtio0", "ceph:8")
        .set("boot", "order=virtio0");
    let api = Api::start(fast().vm(guest.set("scsi1", "local:iso/seed.iso,media=cdrom"))).await;
    api.sim
        .add_iso("pve1", "local:iso/seed.iso", seed())
        .unwrap();
    assert!(
        api.run(START, &[])
            .await
            .contains("no driver for the LSI controller")
    );
    api.sim
        .set_config(100, "scsihw", "virtio-scsi-pci")
        .unwrap();
    assert_eq!(api.run(START, &[]).await, "OK");
}
