//! Templates with old, odd or no boot settings.

use capve_sim::VmSpec;

use crate::prelude::*;
use crate::support::*;

fn cloud_image(vmid: u32) -> VmSpec {
    VmSpec::template(vmid, "pve1", "local-lvm")
        .set("serial0", "socket")
        .set("vga", "serial0")
        .set("ide2", "local-lvm:cloudinit")
        .unset("boot")
}

#[tokio::test]
async fn every_form_of_boot_order_ends_on_the_disk_with_one_cidata_volume() -> Result<()> {
    let world = World::setup().cluster(on("pve1")).start().await?;
    let forms = [
        ("legacy", Some("c"), Some("scsi0")),
        ("no-bootdisk", Some("c"), None),
        ("no-boot", None, Some("scsi0")),
        ("neither", None, None),
        ("network-only", Some("order=net0"), None),
    ];
    for (vmid, (name, boot, bootdisk)) in (9001..).zip(forms) {
        let mut template = cloud_image(vmid);
        for (key, value) in [("boot", boot), ("bootdisk", bootdisk)] {
            template
                .config
                .extend(value.map(|v| (key.into(), v.into())));
        }
        world.sim.add_vm(template)?;
        let spec = json!({"templateID": vmid, "full": false});
        world.machine(name).spec(spec).await?;
    }
    let vms = only_booted(&world, &forms.map(|(name, ..)| name)).await?;
    for vm in &vms {
        assert_eq!(vm.boots[0].device, "scsi0", "{:?}", vm.name());
        assert_eq!(vm.boots[0].cidata_drives, ["ide2"]);
    }
    // An order that reaches the disk is the template's to keep.
    assert_eq!(vms[0].get("boot"), Some("c"));

    joined(&world, "legacy").await?;
    joined(&world, "network-only").await?;
    clean_end(&world).await?;
    assert_nothing_refused(&world).await
}

#[tokio::test]
async fn a_machine_that_could_not_boot_is_reported_before_the_clone() -> Result<()> {
    let diskless = cloud_image(9001).unset("scsi0");
    let world = World::setup().sim(|sim| sim.vm(diskless)).start().await?;
    let machines = [
        ("diskless", json!({"templateID": 9001}), "no disk"),
        ("absent", json!({"bootOrder": ["virtio0"]}), "virtio0"),
        ("network", json!({"bootOrder": ["net0"]}), "add scsi0"),
    ];
    for (name, spec, words) in machines {
        world.machine(name).spec(spec).await?;
        says(&world, name, "NotBootable", words).await?;
    }
    assert!(world.proxmox_writes().is_empty());

    let order = json!({"bootOrder": ["net0", "scsi0"]});
    world.edit("network", order).await?;
    let vm = booted(&world, "network").await?;
    assert_eq!(vm.get("boot"), Some("order=net0;scsi0"));
    assert_nothing_refused(&world).await
}
