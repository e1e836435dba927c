//! Two managers, of which the leader fails in the middle of its clones.

use std::sync::Arc;

use capve_sim::{Fault, Gate, Rule, TaskFault};
use capve_testbed::Manager;

use crate::prelude::*;
use crate::support::*;

const MACHINES: [&str; 3] = ["a", "b", "c"];

/// A leader with a standby, and three clones: one that is half done, one whose reply is on its
/// way, and one that has yet to arrive. The gate lets all of them go on.
async fn mid_clone() -> Result<(World, Arc<Manager>, Gate)> {
    let world = World::setup()
        .flag("leader-elect", "true")
        .flag("leader-elect-lease-duration", "10s")
        .flag("leader-elect-renew-deadline", "8s")
        .flag("leader-elect-retry-period", "500ms")
        .start()
        .await?;
    world.cluster_ready(CLUSTER).await?;
    let leader = world.manager()?;
    world.start_manager().await?;
    let gate = Gate::new();
    for fault in [
        Fault::Task(TaskFault::Hold(gate.clone())),
        Fault::HoldAfter(gate.clone()),
        Fault::HoldBefore(gate.clone()),
    ] {
        world.sim.inject(Rule::on("POST", CLONE, fault))?;
    }
    for name in MACHINES {
        world.machine(name).spec(json!({"full": false})).await?;
    }
    let all_sent = |_: &_| sent(&world, "POST", CLONE).len() == MACHINES.len();
    world.until_sim("every clone is sent", all_sent).await?;
    Ok((world, leader, gate))
}

/// Releases the clones once the standby has taken them up, and waits until it has finished them.
async fn standby_finishes(world: &World, gate: &Gate) -> Result<()> {
    let again = |_: &_| sent(world, "POST", CLONE).len() > MACHINES.len();
    world.until_sim("the standby clones", again).await?;
    gate.release();
    let vms = only_booted(world, &MACHINES).await?;
    assert!(vms.iter().all(|vm| vm.boots.len() == 1));
    Ok(())
}

#[tokio::test]
async fn the_standby_finishes_the_clones_of_a_leader_that_is_killed() -> Result<()> {
    let (world, leader, gate) = mid_clone().await?;
    leader.kill();
    standby_finishes(&world, &gate).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_leader_that_thaws_after_its_clones_were_finished_writes_nothing() -> Result<()> {
    let (world, leader, gate) = mid_clone().await?;
    leader.freeze()?;
    standby_finishes(&world, &gate).await?;
    world.delete_machine("a").await?;
    world.assert_quiet().await?;

    let writes = world.proxmox_writes().len();
    leader.thaw()?;
    assert!(!leader.ended().await?.success());
    assert_eq!(world.proxmox_writes().len(), writes);
    only_booted(&world, &MACHINES[1..]).await?;
    clean_end(&world).await
}
