//! The full level: real Cluster API managers and clusterctl.

use std::collections::BTreeSet;

use capve_testbed::isolation::isolated;

use crate::prelude::*;

#[tokio::test]
async fn a_generated_cluster_comes_up_and_leaves_nothing() -> Result<()> {
    isolated(async {
        let bed = Bed::start_full().await?;
        let world = World::setup().on(&bed).start().await?;
        let cluster = world.generate_cluster(CLUSTER);
        cluster.arg("--worker-machine-count=3").await?;
        let machines = world.running(4).await?;

        let workload = world.workload(CLUSTER).await?;
        let mut addresses = BTreeSet::new();
        for machine in &machines {
            let vm = world
                .vm(machine.text("/spec/infrastructureRef/name"))
                .await?;
            let node = machine.text("/status/nodeRef/name");
            let node = workload.get(kind::NODE, node).await?;
            let provider_id = format!("proxmox://{}", vm.uuid().unwrap());
            assert!(vm.running);
            assert_eq!(node["spec"]["providerID"], provider_id);
            assert_eq!(node.addresses(), machine.addresses());
            addresses.extend(machine.addresses());
        }
        assert_eq!(addresses.len(), 4);
        assert_eq!(world.sim.snapshot().created().len(), 4);
        let ejected = |sim: &capve_sim::Sim| sim.snapshot().isos.is_empty();
        world.until_sim("the seeds are deleted", ejected).await?;

        world.delete_cluster(CLUSTER).await?;
        world.assert_nothing_left().await
    })
    .await
}

#[tokio::test]
async fn a_cluster_scales_to_three_control_planes_and_moves_without_a_write() -> Result<()> {
    isolated(async {
        let (bed, target) = tokio::try_join!(Bed::start_full(), Bed::start_full())?;
        let world = World::setup().on(&bed).namespace("team").start().await?;
        world.generate_cluster(CLUSTER).external_etcd().await?;
        world.running(1).await?;
        let three = json!({"spec": {"replicas": 3}});
        let control_plane = format!("{CLUSTER}-control-plane");
        (world.kube.patch(kind::CONTROL_PLANE, &control_plane, three)).await?;
        world.running(3).await?;
        let proxmox = world.sim.snapshot();
        let hosts: BTreeSet<_> = proxmox.created().iter().map(|vm| &vm.host).collect();
        assert_eq!(hosts.len(), 3);
        world.assert_quiet().await?;

        let before = (identities(&world).await?, world.proxmox_writes().len());
        let setup = World::setup().on(&target).namespace("team");
        let moved = setup.proxmox_of(&world).start().await?;
        world.move_to(&moved).await?;
        for (name, ..) in &before.0 {
            moved.ready(name).await?;
        }
        let after = (identities(&moved).await?, moved.proxmox_writes().len());
        assert_eq!(before, after);
        assert!(identities(&world).await?.is_empty());

        moved.delete_cluster(CLUSTER).await?;
        moved.assert_nothing_left().await
    })
    .await
}

/// Each machine's name, providerID and addresses.
async fn identities(world: &World) -> Result<Vec<(String, String, String)>> {
    let machines = world.kube.list(kind::PROXMOX_MACHINE).await?;
    let identity = |machine: &serde_json::Value| {
        let provider_id = machine.text("/spec/providerID").to_owned();
        (
            machine.name().to_owned(),
            provider_id,
            machine.addresses().join(","),
        )
    };
    Ok(machines.iter().map(identity).collect())
}
