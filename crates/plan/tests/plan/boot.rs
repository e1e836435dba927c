//! The boot order, and the seed's slot.

use capve_plan::{Reason, boot, seed_drive};
use serde_json::json;

use crate::support::*;

#[test]
fn an_order_is_written_only_if_the_present_one_reaches_no_disk() {
    let manifests = Manifests::new(json!({}));
    for (changes, written) in [
        (&[][..], None),
        (&[("boot", "order=net0;scsi0")], None),
        (&[("boot", "c"), ("bootdisk", "scsi0")], None),
        (&[("boot", "c")], Some("order=scsi0")),
        (&[("boot", "")], Some("order=scsi0;net0")),
        (&[("boot", "order=ide2;net0")], Some("order=scsi0;net0")),
    ] {
        let order = |config| boot::order(&manifests.desired(), config).unwrap();
        let before = config(changes);
        let update = order(&before);
        assert_eq!(update.get("boot"), written, "{changes:?}");
        assert!(order(&updated(&before, &update)).is_empty());
    }
}

#[test]
fn a_given_order_must_name_devices_that_will_exist_and_a_system_disk() {
    let order = |devices: &[&str]| {
        let disks = json!({"additionalVolumes": [{"disk": "scsi1", "sizeGb": 1}]});
        let manifests = Manifests::new(json!({"bootOrder": devices, "disks": disks}));
        let config = config(&[("ide2", "ceph:vm-9000-cloudinit,media=cdrom")]);
        boot::order(&manifests.desired(), &config)
    };
    let update = order(&["scsi1", "scsi0"]).unwrap();
    assert_eq!(update.get("boot"), Some("order=scsi1;scsi0"));
    assert_problem(order(&["scsi1", "net0"]), Reason::NotBootable, "add scsi0");
    assert_problem(
        order(&["scsi0", "ide2"]),
        Reason::NotBootable,
        "no device ide2",
    );
}

#[test]
fn the_seed_takes_a_cloud_init_drives_slot_or_a_free_one_that_the_guest_can_read() {
    let drive = "ceph:vm-9000-cloudinit,media=cdrom";
    let manifests = Manifests::new(json!({}));
    for (changes, slot) in [
        (&[][..], "ide0"),
        (&[("ide0", "local:iso/tools.iso,media=cdrom")], "ide2"),
        (&[("ide3", drive)], "ide3"),
        (&[("sata1", "local:iso/CIDATA.iso,media=cdrom")], "sata1"),
        (&[("arch", "aarch64")], "scsi30"),
        (&[("machine", "type=virt-9.0")], "scsi30"),
        (&[("bios", "ovmf"), ("ide2", drive)], "scsi30"),
        (&[("bios", "ovmf"), ("scsi1", drive)], "scsi1"),
        (&[("machine", "q35")], "scsi30"),
        (&[("machine", "q35"), ("ide2", drive)], "ide2"),
    ] {
        let found = seed_drive::slot(&manifests.desired(), &config(changes));
        assert_eq!(found, Ok(parse(slot)), "{changes:?}");
    }
}

#[test]
fn the_seed_is_never_put_behind_a_controller_that_the_guest_does_not_use() {
    let (drive, ovmf, lsi) = (
        "ceph:vm-9000-cloudinit,media=cdrom",
        ("bios", "ovmf"),
        ("scsihw", "lsi"),
    );
    let manifests = Manifests::new(json!({}));
    let on_virtio = config(&[("scsi0", ""), ("virtio0", "ceph:base-9000-disk-0,size=20G")]);
    for (changes, slot, controller) in [
        (&[ovmf, ("sata0", drive)][..], "sata0", None),
        (&[ovmf, lsi, ("ide2", drive)], "ide2", Some("lsi")),
        (&[ovmf, lsi], "ide0", Some("lsi")),
        (&[("scsi1", drive)], "ide0", None),
        (&[], "ide0", None),
        (
            &[ovmf, ("scsihw", "virtio-scsi-pci")],
            "scsi30",
            Some("virtio-scsi-pci"),
        ),
        (
            &[ovmf, ("ide2", drive)],
            "scsi30",
            Some("virtio-scsi-single"),
        ),
        (&[("machine", "q35")], "scsi30", Some("virtio-scsi-single")),
        (&[("arch", "aarch64")], "scsi30", Some("virtio-scsi-single")),
    ] {
        let (desired, before) = (manifests.desired(), changed(&on_virtio, changes));
        let update = capve_plan::hardware::settings(&desired, &record(), &before).unwrap();
        let after = updated(&before, &update);
        assert_eq!(after.get("scsihw"), controller, "{changes:?}");
        for config in [before, after] {
            assert_eq!(
                seed_drive::slot(&desired, &config),
                Ok(parse(slot)),
                "{changes:?}"
            );
        }
    }
}

#[test]
fn the_seed_leaves_a_data_disks_slot_free() {
    let volume = json!({"disk": "ide0", "sizeGb": 1});
    let manifests = Manifests::new(json!({"disks": {"additionalVolumes": [volume]}}));
    let found = seed_drive::slot(&manifests.desired(), &config(&[]));
    assert_eq!(found, Ok(parse("ide2")));
}
