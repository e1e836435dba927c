//! A provisioned machine's status follows what happens to its VM.

use futures::future::try_join_all;
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const PROMISED_SECONDS: f64 = 30.0;

#[tokio::test]
async fn a_migration_a_stop_a_dead_host_and_a_lost_vm_show_within_thirty_seconds() -> Result<()> {
    // Real time, since a faster clock would multiply a busy machine's delays.
    let world = World::setup()
        .sim(|sim| sim.time_scale(1.0).cephfs())
        .start()
        .await?;
    // Where each machine starts; then its host, the state of its VM, and `Ready` with its reason.
    let fates = [
        ("moved", "pve1", ["pve2", "running", "True", "Ready"]),
        ("stopped", "pve1", ["pve1", "stopped", "False", "VmStopped"]),
        ("lost", "pve1", ["pve1", "lost", "False", "VmLost"]),
        (
            "dark",
            "pve3",
            ["pve3", "unknown", "Unknown", "HostUnreachable"],
        ),
    ];
    for (name, host, _) in fates {
        let spec = json!({"full": false, "allowedNodes": [host]});
        world.machine(name).spec(spec).await?;
    }
    let vms = only_booted(&world, &fates.map(|(name, ..)| name)).await?;

    world.sim.migrate(vms[0].vmid, "pve2")?;
    world.sim.stop_vm(vms[1].vmid)?;
    world.sim.remove_vm(vms[2].vmid)?;
    world.sim.host_down("pve3")?;
    let began = world.sim.now();
    // Side by side, so that no machine's time includes the looks at the others.
    let waits = fates.map(async |(name, _, expected)| {
        let shows = |machine: &Value| {
            let ready = machine.condition("Ready");
            let shown = [
                machine.text("/status/proxmoxNode"),
                machine.text("/status/vmStatus"),
                ready.text("/status"),
                ready.text("/reason"),
            ];
            shown == expected
        };
        let what = format!("shows {expected:?}");
        let machine = (world.until(kind::PROXMOX_MACHINE, name, &what, shows)).await?;
        assert!(machine.is_provisioned());
        anyhow::Ok((name, world.sim.now() - began))
    });
    for (name, took) in try_join_all(waits).await? {
        assert!(took <= PROMISED_SECONDS, "{name} took {took} s");
    }
    Ok(())
}

#[tokio::test]
async fn a_stranger_that_the_inventory_cannot_tell_from_the_vm_is_found_out() -> Result<()> {
    let world = World::start().await?;
    let names = ["a", "b", "c"];
    for name in names {
        world.machine(name).await?;
    }
    let vms = only_booted(&world, &names).await?;
    for name in names {
        joined(&world, name).await?;
    }
    world.assert_quiet().await?;

    world.kill_managers();
    for (name, vm) in names.into_iter().zip(&vms) {
        world.sim.remove_vm(vm.vmid)?;
        let twin = capve_sim::VmSpec::new(vm.vmid, &vm.host, "ceph");
        world.sim.add_vm(twin.set("name", name).running())?;
    }
    // The statistics must show the twins running before the manager looks.
    world.pass_time(30).await;
    world.start_manager().await?;
    for (name, vm) in names.into_iter().zip(&vms) {
        world.reason(name, "VmLost").await?;
        world.assert_untouched(vm.vmid).await?;
    }
    Ok(())
}

#[tokio::test]
async fn only_restart_policy_always_starts_a_vm_again_and_nothing_remakes_one() -> Result<()> {
    let world = World::start().await?;
    let always = json!({"restartPolicy": "Always"});
    world.machine("default").await?;
    world.machine("always").spec(always.clone()).await?;
    world.machine("lost").spec(always.clone()).await?;
    let vms = only_booted(&world, &["default", "always", "lost"]).await?;
    world.sim.stop_vm(vms[0].vmid)?;
    world.sim.stop_vm(vms[1].vmid)?;
    world.sim.remove_vm(vms[2].vmid)?;
    world.sim.take_vmid(vms[2].vmid)?;

    let runs = |sim: &capve_sim::Sim| sim.vm(vms[1].vmid).is_some_and(|vm| vm.running);
    world.until_sim("the VM runs again", runs).await?;
    says(&world, "default", "VmStopped", "restartPolicy").await?;
    world.reason("lost", "VmLost").await?;
    world.restart_manager().await?;
    world.assert_quiet().await?;
    assert!(!world.vm("default").await?.running);
    assert_eq!(sent(&world, "POST", CLONE).len(), 3);

    world.sim.start_vm(vms[0].vmid)?;
    world.ready("default").await?;
    clean_end(&world).await?;
    world.assert_untouched(vms[2].vmid).await
}

#[tokio::test]
async fn an_erased_status_is_filled_again_without_a_write_to_proxmox() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").await?;
    joined(&world, "a").await?;
    let before = world.ready("a").await?;
    let writes = world.proxmox_writes().len();
    let machine = kind::PROXMOX_MACHINE;
    world.kube.patch_status(machine, "a", Value::Null).await?;

    let after = world.ready("a").await?;
    for field in ["initialization", "addresses", "network", "proxmoxNode"] {
        assert_eq!(after["status"][field], before["status"][field], "{field}");
    }
    assert!(after.is_true("SeedRetired"));
    assert_eq!(world.proxmox_writes().len(), writes);
    Ok(())
}
