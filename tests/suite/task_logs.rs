//! What only a task's log says reaches the conditions and the events.

use capve_sim::VmSpec;

use crate::prelude::*;
use crate::support::*;

#[tokio::test]
async fn a_tasks_cause_and_its_warnings_are_told() -> Result<()> {
    let local = VmSpec::template(9001, "pve1", "local-lvm");
    let world = World::setup().sim(|sim| sim.vm(local)).start().await?;
    let disk = &world.sim.vm(9000).unwrap().config["scsi0"];
    world
        .sim
        .set_config(9000, "scsi0", &format!("{disk},iothread=1"))?;
    world.sim.set_config(9000, "scsihw", "virtio-scsi-pci")?;
    world.sim.break_ssh("pve3", true)?;

    let moved = json!({"templateID": 9001, "allowedNodes": ["pve3"]});
    world.machine("moved").spec(moved).await?;
    world.machine("warned").spec(on("pve1")).await?;
    let message = says(&world, "moved", "MigrationFailed", "public key").await?;
    assert!(
        message.contains("(on pve1") && message.contains("ssh: connect to host"),
        "{message}"
    );

    booted(&world, "warned").await?;
    let look = || async {
        let mut events = world.kube.list(kind::EVENT).await?.into_iter();
        Ok(events.find(|event| event["reason"] == "TaskWarning"))
    };
    let event = world.eventually("the warning is told", look).await?;
    assert!(
        event.to_string().contains("iothread is only valid"),
        "{event}"
    );
    Ok(())
}
