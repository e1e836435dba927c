//! What Cluster API's contract asks of a machine: its preconditions, pause and scope.

use capve_sim::{Fault, Gate, Rule, TaskFault};
use capve_testbed::machine_spec;
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const PAUSED: &str = "cluster.x-k8s.io/paused";
const WATCH_FILTER: &str = "cluster.x-k8s.io/watch-filter";

async fn paused(world: &World, name: &str) -> Result<Value> {
    let is_paused = |machine: &Value| machine.is_true("Paused");
    (world.until(kind::PROXMOX_MACHINE, name, "is paused", is_paused)).await
}

#[tokio::test]
async fn a_machine_says_what_it_waits_for_and_makes_nothing_meanwhile() -> Result<()> {
    let world = World::setup().no_cluster().start().await?;
    let orphan = kind::PROXMOX_MACHINE.object("orphan", json!({"spec": machine_spec()}));
    world.kube.create(&orphan).await?;
    world.reason("orphan", "WaitingForOwner").await?;
    world.kube.delete(kind::PROXMOX_MACHINE, "orphan").await?;

    world.machine("a").no_bootstrap().await?;
    world.reason("a", "WaitingForClusterInfrastructure").await?;
    world.cluster(CLUSTER, json!({})).await?;
    world.reason("a", "WaitingForBootstrapData").await?;
    assert!(world.proxmox_writes().is_empty());
    world.bootstrap("a").await?;
    booted(&world, "a").await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_paused_machine_is_neither_finished_nor_deleted() -> Result<()> {
    let world = World::start().await?;
    let gate = Gate::new();
    let held = Fault::Task(TaskFault::Hold(gate.clone()));
    world.sim.inject(Rule::on("POST", CLONE, held))?;
    world.machine("a").await?;
    world.reason("a", "Cloning").await?;
    world.pause(CLUSTER, true).await?;
    paused(&world, "a").await?;
    gate.release();
    world.inventory_rounds(4).await?;
    assert_eq!(world.proxmox_writes().len(), 1);
    world.pause(CLUSTER, false).await?;
    booted(&world, "a").await?;

    annotate(&world, "a", PAUSED, json!("")).await?;
    paused(&world, "a").await?;
    world.kube.delete(kind::MACHINE, "a").await?;
    let machine = kind::PROXMOX_MACHINE;
    (world.until(machine, "a", "is deleting", Object::is_deleting)).await?;
    world.inventory_rounds(4).await?;
    assert!(world.vm("a").await?.running);
    annotate(&world, "a", PAUSED, Value::Null).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn machines_outside_the_watch_filter_or_the_namespace_are_left_alone() -> Result<()> {
    let world = World::setup().flag("watch-filter", "blue").start().await?;
    let unserved = World::setup().proxmox_of(&world).replicas(0);
    let unserved = unserved.start().await?;
    let blue = json!({"metadata": {"labels": {WATCH_FILTER: "blue"}}});
    for kind in [kind::CLUSTER, kind::PROXMOX_CLUSTER] {
        world.kube.patch(kind, CLUSTER, blue.clone()).await?;
    }
    let ignored = [
        (
            &unserved,
            unserved.machine("a").label(WATCH_FILTER, "blue").await?,
        ),
        (
            &world,
            world.machine("green").label(WATCH_FILTER, "green").await?,
        ),
        (&world, world.machine("plain").await?),
    ];
    world.machine("blue").label(WATCH_FILTER, "blue").await?;
    only_booted(&world, &["blue"]).await?;
    for (place, machine) in ignored {
        let now = place
            .kube
            .get(kind::PROXMOX_MACHINE, machine.name())
            .await?;
        assert_eq!(now, machine);
    }

    for kind in [kind::MACHINE, kind::PROXMOX_MACHINE] {
        world.kube.patch(kind, "plain", blue.clone()).await?;
    }
    only_booted(&world, &["blue", "plain"]).await?;
    clean_end(&world).await
}
