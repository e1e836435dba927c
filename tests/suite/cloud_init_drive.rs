//! Templates with a cloud-init drive, whose volume has one possible name for each VMID.

use capve_sim::{Fault, Gate, Rule, TEMPLATE, TaskFault, VmSpec};

use crate::prelude::*;
use crate::support::*;

fn template() -> VmSpec {
    VmSpec::template(TEMPLATE, "pve1", "ceph").set("ide2", "ceph:cloudinit")
}

async fn world() -> Result<World> {
    World::setup().sim(|sim| sim.vm(template())).start().await
}

/// The seed goes in, and Proxmox says nothing of the volume that it could not free.
fn keep_the_volume(world: &World) -> Result<()> {
    for method in ["PUT", "POST"] {
        let time_out = Rule::on(method, CONFIG, Fault::Task(TaskFault::LockTimeout));
        world.sim.inject(time_out.always())?;
    }
    Ok(())
}

/// Leaves what another client would: a cloud-init volume without a VM.
fn leave_a_volume(world: &World, vmid: u32) -> Result<()> {
    let earlier = VmSpec::new(vmid, "pve1", "ceph").set("ide2", "ceph:cloudinit");
    world.sim.add_vm(earlier)?;
    world.sim.unset_config(vmid, "ide2")?;
    world.sim.remove_vm(vmid)?;
    assert_eq!(orphans(world), [format!("ceph:vm-{vmid}-cloudinit")]);
    Ok(())
}

fn orphans(world: &World) -> Vec<String> {
    let proxmox = world.sim.snapshot();
    let orphans = proxmox.orphaned_volumes().into_iter();
    orphans.map(|volume| volume.volid.clone()).collect()
}

#[tokio::test]
async fn a_volume_that_proxmox_fails_to_free_is_deleted_before_the_start() -> Result<()> {
    let world = world().await?;
    keep_the_volume(&world)?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    assert_eq!(world.sim.fired().len(), 1);
    assert_eq!(orphans(&world), [""; 0]);
    clean_end(&world).await
}

#[tokio::test]
async fn it_is_deleted_too_if_the_machine_goes_first() -> Result<()> {
    let world = world().await?;
    keep_the_volume(&world)?;
    let content = "/nodes/{node}/storage/{storage}/content/{volume}";
    let refusal = Rule::on("DELETE", content, Fault::refuse(500, "busy"));
    world.sim.inject(refusal.always())?;
    world.machine("a").await?;
    says(&world, "a", "SeedFailed", "busy").await?;

    let destroy = Gate::new();
    let hold = Rule::on("DELETE", VM, Fault::HoldBefore(destroy.clone()));
    world.sim.inject(hold)?;
    let release = async {
        destroy.reached().await;
        world.sim.clear_faults();
        assert_eq!(orphans(&world).len(), 1);
        destroy.release();
    };
    tokio::join!(clean_end(&world), release).0
}

#[tokio::test]
async fn a_vmid_that_a_strangers_volume_blocks_is_passed_over_or_reported() -> Result<()> {
    let world = world().await?;
    leave_a_volume(&world, 200)?;
    world
        .machine("fixed")
        .spec(json!({"virtualMachineID": 200}))
        .await?;
    says(&world, "fixed", "VmIdUnavailable", "vm-200-cloudinit").await?;
    world
        .edit("fixed", json!({"virtualMachineID": 300}))
        .await?;
    assert_eq!(booted(&world, "fixed").await?.vmid, 300);

    // The only other VMID is taken until the machine has tried the blocked one.
    world.sim.take_vmid(201)?;
    let range = json!({"vmIDRange": {"start": 200, "end": 201}});
    world.machine("free").spec(range).await?;
    says(&world, "free", "VmIdUnavailable", "vm-200-cloudinit").await?;
    world.sim.remove_vm(201)?;
    assert_eq!(booted(&world, "free").await?.vmid, 201);
    assert_eq!(orphans(&world), ["ceph:vm-200-cloudinit"]);
    Ok(())
}

#[tokio::test]
async fn a_finished_clone_sheds_its_drive_without_waiting_behind_the_next() -> Result<()> {
    let world = World::setup()
        .sim(|sim| sim.vm(template()))
        .cluster(json!({"schedulerHints": {"maxClonesPerStorage": 1}}))
        .start()
        .await?;
    let gates = [Gate::new(), Gate::new()];
    for gate in &gates {
        let hold = Fault::Task(TaskFault::Hold(gate.clone()));
        world.sim.inject(Rule::on("POST", CLONE, hold))?;
    }
    world.machine("first").await?;
    world.reached(&gates[0]).await?;
    world.machine("next").await?;
    world.reason("next", "WaitingForStorage").await?;
    gates[0].release();
    world.reached(&gates[1]).await?;
    booted(&world, "first").await.map(drop)
}
