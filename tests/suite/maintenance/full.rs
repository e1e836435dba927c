//! Drains under Cluster API's own managers.

use capve_testbed::isolation::isolated;

use super::*;

const ZONE: &str = "topology.kubernetes.io/zone";

#[tokio::test]
async fn replace_spares_the_only_control_plane_whose_labels_follow_its_migration() -> Result<()> {
    isolated(async {
        let world = World::setup().on(&Bed::start_full().await?).start().await?;
        let cluster = world
            .generate_cluster(CLUSTER)
            .arg("--flavor=proxmox-labels");
        cluster
            .arg("--control-plane-machine-count=1")
            .arg("--worker-machine-count=3")
            .await?;
        let machines = world.running(4).await?;
        let is_control_plane =
            |it: &&Value| !it["metadata"]["labels"]["cluster.x-k8s.io/control-plane"].is_null();
        let name = machines
            .iter()
            .find(is_control_plane)
            .unwrap()
            .text("/spec/infrastructureRef/name");
        world.reason(name, "SeedEjected").await?;
        let vm = world.vm(name).await?;
        let residents = || {
            hosts(&world.sim)
                .values()
                .filter(|host| **host == vm.host)
                .count()
        };
        assert_eq!(residents(), 2);

        let drain = maintain(&world, &vm.host, json!({"strategy": "Replace"})).await?;
        let is_done = |it: &Value| {
            it.condition("Drained")
                .text("/message")
                .contains("only control plane")
                && it["status"]["remaining"] == 1
        };
        world
            .until(
                kind::MAINTENANCE,
                &drain,
                "has only the control plane left",
                is_done,
            )
            .await?;
        world.running(4).await?;
        assert_eq!((residents(), world.sim.snapshot().destroyed.len()), (1, 1));
        assert!(sent(&world, "POST", MIGRATE).is_empty());

        let workload = world.workload(CLUSTER).await?;
        assert_eq!(
            workload.get(kind::NODE, name).await?["metadata"]["labels"][ZONE],
            vm.host
        );
        world
            .kube
            .patch(
                kind::MAINTENANCE,
                &drain,
                json!({"spec": {"strategy": "Migrate"}}),
            )
            .await?;
        reports(&world, &drain, "Drained").await?;
        let host = &world.vm(name).await?.host;
        let look = || async {
            Ok(
                (workload.get(kind::NODE, name).await?["metadata"]["labels"][ZONE] == *host)
                    .then_some(()),
            )
        };
        world.eventually("the Node's zone follows", look).await?;
        world.assert_permitted().await
    })
    .await
}
