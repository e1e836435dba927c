//! Hosts under such load that they do half of what they are asked, or stop reporting.

use capve_sim::{Fault, Rule, TaskFault};

use crate::prelude::*;
use crate::support::*;

#[tokio::test]
async fn a_resize_that_fails_after_the_disk_has_grown_is_not_repeated_for_ever() -> Result<()> {
    const RESIZE: &str = "/nodes/{node}/qemu/{vmid}/resize";
    let world = World::start().await?;
    let time_out = Fault::Task(TaskFault::FailMidway("got timeout".into()));
    world.sim.inject(Rule::on("PUT", RESIZE, time_out))?;
    let disks = json!({"disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 77}}});
    world.machine("a").spec(disks).await?;

    let vm = booted(&world, "a").await?;
    assert!(!vm.config["scsi0"].contains("size=77G"));
    let disks = world.sim.snapshot().volumes;
    let disk = disks.iter().find(|disk| disk.vmid == Some(vm.vmid));
    assert_eq!(disk.unwrap().size, 77 << 30);
    assert_eq!(sent(&world, "PUT", RESIZE).len(), 2);
    clean_end(&world).await
}

#[tokio::test]
async fn a_seed_whose_ejection_stays_pending_is_kept_until_the_guest_has_lost_it() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").await?;
    let vm = booted(&world, "a").await?;
    world.sim.hang_monitor(vm.vmid, true)?;
    world.join("a").await?;
    says(&world, "a", "SeedFailed", "hotplug problem").await?;
    assert!(!world.vm("a").await?.pending.is_empty());
    assert_eq!(world.sim.snapshot().isos.len(), 1);

    world.sim.hang_monitor(vm.vmid, false)?;
    world.reason("a", "SeedEjected").await?;
    let vm = world.vm("a").await?;
    assert!(vm.pending.is_empty());
    assert!(!vm.volume_ids().iter().any(|id| id.contains(":iso/")));
    assert!(world.sim.snapshot().isos.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_host_without_statistics_takes_a_machine_that_has_no_other_and_its_own_are_managed()
-> Result<()> {
    let world = World::start().await?;
    let spec = json!({"allowedNodes": ["pve2"], "seedPolicy": "Scrub"});
    world.machine("a").spec(spec).await?;
    let vmid = booted(&world, "a").await?.vmid;
    world.sim.stop_vm(vmid)?;
    world.reason("a", "VmStopped").await?;
    // The template is on pve1.
    for host in ["pve1", "pve2"] {
        world.sim.stall_statistics(host, true)?;
    }
    // Once capve has seen a VM stop that went after the statistics, it has seen those go.
    world.machine("witness").spec(on("pve3")).await?;
    world.sim.stop_vm(booted(&world, "witness").await?.vmid)?;
    world.reason("witness", "VmStopped").await?;

    world.machine("b").spec(on("pve2")).await?;
    assert_eq!(booted(&world, "b").await?.host, "pve2");
    world.sim.start_vm(vmid)?;
    world.ready("a").await?;
    world.join("a").await?;
    world.reason("a", "SeedScrubbed").await?;
    world.delete_machine("a").await?;
    assert_eq!(world.sim.snapshot().destroyed.len(), 1);

    world.sim.stall_statistics("pve2", false)?;
    clean_end(&world).await
}
