//! The end of a machine, and the debris that Proxmox can leave on the way.

mod vm_states;

use capve_sim::{Fault, Gate, Rule, Sim, TaskFault};

use crate::prelude::*;
use crate::support::*;

#[tokio::test]
async fn the_destroy_follows_the_stop_and_the_address_outlasts_the_vm() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").await?;
    let old = booted(&world, "a").await?;
    let address = world.ready("a").await?.addresses()[0].to_owned();
    world.sim.set_timings(|timings| timings.stop = 15.0);
    let gate = Gate::new();
    let held = Rule::on("DELETE", VM, Fault::Task(TaskFault::Hold(gate.clone())));
    world.sim.inject(held)?;

    world.kube.delete(kind::MACHINE, "a").await?;
    world.machine("b").await?;
    let both = || async { Ok((world.kube.list(kind::ADDRESS).await?.len() == 2).then_some(())) };
    world.eventually("both have an address", both).await?;
    let about_to_destroy = |_: &_| gate.is_reached();
    world.until_sim("it is sent", about_to_destroy).await?;
    assert!(!world.vm("a").await?.running);
    assert_eq!(world.kube.list(kind::ADDRESS).await?.len(), 2);

    gate.release();
    assert_ne!(booted(&world, "b").await?.uuid(), old.uuid());
    assert_ne!(world.ready("b").await?.addresses(), [address]);
    world.gone(kind::MACHINE, "a").await?;
    assert!(world.sim.vm(old.vmid).is_none());
    assert_eq!(sent(&world, "POST", STOP).len(), 1);
    clean_end(&world).await?;
    assert_nothing_refused(&world).await
}

#[tokio::test]
async fn a_vm_is_destroyed_whatever_an_admin_has_done_to_it() -> Result<()> {
    let world = World::start().await?;
    let names = ["under-ha", "protected", "migrated", "removed", "locked"];
    for name in names {
        let spec = json!({"full": false, "allowedNodes": ["pve1"]});
        world.machine(name).spec(spec).await?;
    }
    let vms = only_booted(&world, &names).await?;
    let [under_ha, protected, migrated, removed, locked] = [0, 1, 2, 3, 4].map(|i| vms[i].vmid);
    world.sim.add_to_ha(under_ha)?;
    world.sim.protect(protected, true)?;
    world.sim.remove_vm(removed)?;
    world.sim.lock(locked, "backup")?;
    joined(&world, "migrated").await?;
    world.sim.migrate(migrated, "pve2")?;
    for name in ["migrated", "under-ha", "protected", "removed"] {
        world.delete_machine(name).await?;
    }
    let mut destroys = sent(&world, "DELETE", VM).into_iter();
    let destroy = destroys.find(|request| request.vmid == Some(migrated));
    assert_eq!(destroy.unwrap().node.as_deref(), Some("pve2"));
    assert!(world.sim.snapshot().ha.resources.is_empty());

    world.kube.delete(kind::MACHINE, "locked").await?;
    says(&world, "locked", "VmLocked", "backup").await?;
    assert!(world.vm("locked").await?.running);
    world.sim.unlock(locked)?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_machine_without_a_vm_goes_without_a_write_to_proxmox() -> Result<()> {
    let world = World::setup().sim(|sim| sim.without_vms()).start().await?;
    world.machine("no-template").await?;
    world.machine("no-data").no_bootstrap().await?;
    world.reason("no-template", "TemplateNotFound").await?;
    world.reason("no-data", "WaitingForBootstrapData").await?;
    clean_end(&world).await?;
    assert!(world.proxmox_writes().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_deletion_waits_out_the_clone_and_needs_no_owner_or_bootstrap_data() -> Result<()> {
    let world = World::start().await?;
    let gate = Gate::new();
    let held = Fault::Task(TaskFault::Hold(gate.clone()));
    world.sim.inject(Rule::on("POST", CLONE, held))?;
    world.machine("a").await?;
    world.until_sim("it clones", |_| gate.is_reached()).await?;

    world.kube.delete(kind::MACHINE, "a").await?;
    let machine = kind::PROXMOX_MACHINE;
    (world.until(machine, "a", "is deleting", Object::is_deleting)).await?;
    let release = json!({"metadata": {"finalizers": null}});
    world.kube.patch(kind::MACHINE, "a", release).await?;
    world.kube.delete(kind::SECRET, "a").await?;
    world.inventory_rounds(3).await?;
    assert_eq!(world.vm("a").await?.get("lock"), Some("clone"));

    gate.release();
    world.gone(machine, "a").await?;
    assert!(sent(&world, "POST", START).is_empty());
    world.assert_nothing_left().await
}

#[tokio::test]
async fn a_vm_without_disks_and_a_disk_without_a_vm_are_cleaned_up() -> Result<()> {
    let world = World::start().await?;
    let diskless = Rule::on("POST", CLONE, Fault::Task(TaskFault::Diskless));
    world.sim.inject(diskless)?;
    world.machine("a").spec(on("pve2")).await?;
    only_booted(&world, &["a"]).await?;
    let destroyed = world.sim.snapshot().destroyed;
    assert_eq!(destroyed.len(), 1);
    assert!(destroyed[0].boots.is_empty() && destroyed[0].refused_boots.is_empty());

    let leaves_disk = Rule::on("DELETE", VM, Fault::Task(TaskFault::LeaveDisk));
    world.sim.inject(leaves_disk)?;
    clean_end(&world).await?;
    assert_eq!(world.sim.fired().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_lock_that_a_killed_clone_left_is_reported_with_its_cure() -> Result<()> {
    let world = World::start().await?;
    let killed = Rule::on("POST", CLONE, Fault::Task(TaskFault::Killed));
    world.sim.inject(killed)?;
    world.machine("a").spec(on("pve2")).await?;
    let message = world.reason("a", "StaleLock").await?;
    let vm = world.vm("a").await?;
    let cure = format!("`qm unlock {}` as root on {}", vm.vmid, vm.host);
    assert!(message.contains(&cure), "{message}");
    assert_eq!(world.proxmox_writes().len(), 1);

    world.sim.unlock(vm.vmid)?;
    if message.contains("qm destroy") {
        world.sim.remove_vm(vm.vmid)?;
    }
    assert_eq!(only_booted(&world, &["a"]).await?[0].host, "pve2");
    let ended = |sim: &Sim| sim.running_tasks() == 0;
    world.until_sim("no task runs", ended).await?;
    clean_end(&world).await
}
