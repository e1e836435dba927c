//! The ProxmoxCluster under Cluster API's contract.

use capve_testbed::{cluster_spec, merged};
use serde_json::Value;

use crate::prelude::*;

const NOTE: &str = "capve.cluster.x-k8s.io/proxmox-cluster";

async fn reason(world: &World, reason: &str) -> Result<String> {
    world
        .reason_of(kind::PROXMOX_CLUSTER, CLUSTER, reason)
        .await
}

async fn create_unowned(world: &World, metadata: Value) -> Result<Value> {
    let body = json!({"metadata": metadata, "spec": cluster_spec()});
    world
        .kube
        .create(&kind::PROXMOX_CLUSTER.object(CLUSTER, body))
        .await
}

async fn create_owner(world: &World, spec: Value) -> Result<Value> {
    let spec = merged(
        json!({"infrastructureRef": kind::PROXMOX_CLUSTER.reference(CLUSTER)}),
        &spec,
    );
    world
        .kube
        .create(&kind::CLUSTER.object(CLUSTER, json!({"spec": spec})))
        .await
}

#[tokio::test]
async fn a_cluster_waits_for_its_owner_becomes_ready_and_falls_silent() -> Result<()> {
    let world = World::setup().no_cluster().start().await?;
    create_unowned(&world, json!({})).await?;
    reason(&world, "WaitingForOwner").await?;
    assert_eq!(world.sim.request_count(), 0);

    create_owner(&world, json!({})).await?;
    let cluster = world.cluster_ready(CLUSTER).await?;
    assert!(cluster.is_true("ProxmoxAvailable") && !cluster.is_true("Paused"));
    assert!(cluster["metadata"]["annotations"][NOTE].is_string());
    assert!(cluster["status"]["failureDomains"].is_null());
    world.assert_quiet().await?;
    world.delete_cluster(CLUSTER).await?;
    world.assert_permitted().await
}

#[tokio::test]
async fn failure_domains_are_published_and_withdrawn() -> Result<()> {
    let domains = json!([{"name": "a", "nodes": ["pve1", "pve2"]}, {"name": "b", "nodes": ["pve3"], "controlPlane": false}]);
    let world = World::setup()
        .cluster(json!({"failureDomains": domains}))
        .start()
        .await?;
    assert_eq!(
        world.cluster_ready(CLUSTER).await?["status"]["failureDomains"],
        json!([
            {"name": "a", "controlPlane": true, "attributes": {"nodes": "pve1,pve2"}},
            {"name": "b", "controlPlane": false, "attributes": {"nodes": "pve3"}},
        ])
    );
    world
        .edit_cluster(CLUSTER, json!({"failureDomains": null}))
        .await?;
    let has_none = |cluster: &Value| cluster["status"]["failureDomains"].is_null();
    world
        .until(kind::PROXMOX_CLUSTER, CLUSTER, "has no domains", has_none)
        .await
        .map(drop)
}

#[tokio::test]
async fn faults_in_the_spec_are_named_and_clear_once_fixed() -> Result<()> {
    let spec = json!({"allowedNodes": ["PVE1"], "ipv4Config": {"gateway": "198.51.100.1"}});
    let world = World::setup().cluster(spec).start().await?;
    assert!(
        reason(&world, "InvalidSpec")
            .await?
            .contains("spec.ipv4Config")
    );
    assert!(
        !world
            .kube
            .get(kind::PROXMOX_CLUSTER, CLUSTER)
            .await?
            .is_provisioned()
    );

    world
        .edit_cluster(CLUSTER, json!({"ipv4Config": {"gateway": "192.0.2.1"}}))
        .await?;
    assert!(
        reason(&world, "UnknownHost")
            .await?
            .contains(r#"write "PVE1" as "pve1""#)
    );
    world
        .edit_cluster(CLUSTER, json!({"allowedNodes": ["pve1"]}))
        .await?;
    world.cluster_ready(CLUSTER).await.map(drop)
}

#[tokio::test]
async fn an_external_control_plane_is_waited_for() -> Result<()> {
    let spec = json!({"controlPlaneEndpoint": null, "externalManagedControlPlane": true});
    let world = World::setup().cluster(spec).start().await?;
    reason(&world, "WaitingForEndpoint").await?;
    let endpoint = json!({"host": "192.0.2.5", "port": 443});
    world
        .edit_cluster(CLUSTER, json!({"controlPlaneEndpoint": endpoint}))
        .await?;
    world.cluster_ready(CLUSTER).await.map(drop)
}

#[tokio::test]
async fn the_endpoint_is_claimed_for_the_life_of_the_cluster() -> Result<()> {
    let spec = json!({
        "controlPlaneEndpoint": null,
        "controlPlaneEndpointClaim": {"port": 8443},
        "ipv4Config": {"addresses": ["192.0.2.77"]},
    });
    let world = World::setup().cluster(spec).start().await?;
    let cluster = world.cluster_ready(CLUSTER).await?;
    assert_eq!(
        cluster["spec"]["controlPlaneEndpoint"],
        json!({"host": "192.0.2.77", "port": 8443})
    );
    world.assert_quiet().await?;
    world.cluster_ready(CLUSTER).await?;
    assert_eq!(world.kube.list(kind::ADDRESS).await?.len(), 1);
    world.delete_cluster(CLUSTER).await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn no_endpoint_is_claimed_when_the_cluster_has_its_own() -> Result<()> {
    let world = World::setup().no_cluster().start().await?;
    create_unowned(&world, json!({})).await?;
    world
        .edit_cluster(
            CLUSTER,
            json!({"controlPlaneEndpoint": null, "controlPlaneEndpointClaim": {}}),
        )
        .await?;
    create_owner(
        &world,
        json!({"controlPlaneEndpoint": {"host": "192.0.2.5", "port": 6443}}),
    )
    .await?;
    assert!(
        reason(&world, "InvalidSpec")
            .await?
            .contains("controlPlaneEndpointClaim")
    );
    assert!(world.kube.list(kind::CLAIM).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_paused_cluster_is_not_even_deleted() -> Result<()> {
    let world = World::start().await?;
    world.cluster_ready(CLUSTER).await?;
    world.pause(CLUSTER, true).await?;
    reason(&world, "Paused").await?;
    world.kube.delete(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    world.assert_quiet().await?;
    assert!(
        world
            .kube
            .find(kind::PROXMOX_CLUSTER, CLUSTER)
            .await?
            .is_some()
    );
    world.pause(CLUSTER, false).await?;
    world.gone(kind::PROXMOX_CLUSTER, CLUSTER).await
}

#[tokio::test]
async fn an_externally_managed_cluster_is_left_alone_and_its_machines_work() -> Result<()> {
    let world = World::setup().no_cluster().start().await?;
    create_unowned(
        &world,
        json!({"annotations": {"cluster.x-k8s.io/managed-by": "someone"}}),
    )
    .await?;
    create_owner(&world, json!({})).await?;
    let status = json!({"initialization": {"provisioned": true}});
    world
        .kube
        .patch_status(kind::PROXMOX_CLUSTER, CLUSTER, status.clone())
        .await?;
    world.pass_time(30).await;
    world.until_reconciles("proxmoxcluster", 1).await?;
    let requests = world.kube_requests()?;
    assert!(!requests.iter().any(|request| request.is_write()));

    world.machine("a").await?;
    world.provisioned("a").await?;
    let cluster = world.kube.get(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    assert_eq!(cluster["status"], status);
    assert!(cluster.items("/metadata/finalizers").is_empty());
    world.delete_cluster(CLUSTER).await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn the_watch_filter_leaves_other_clusters_alone() -> Result<()> {
    let world = World::setup().flag("watch-filter", "blue").start().await?;
    world.cluster("blue", json!({})).await?;
    let label = json!({"metadata": {"labels": {"cluster.x-k8s.io/watch-filter": "blue"}}});
    world
        .kube
        .patch(kind::PROXMOX_CLUSTER, "blue", label)
        .await?;
    world.cluster_ready("blue").await?;
    let other = world.kube.get(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    assert!(other["status"].is_null() && other.items("/metadata/finalizers").is_empty());
    Ok(())
}

#[tokio::test]
async fn a_cluster_lists_its_machines_hosts_and_outlives_them() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").await?;
    let host = world.provisioned("a").await?["status"]["proxmoxNode"].clone();
    let lists_it = |cluster: &Value| {
        cluster["status"]["nodeLocations"]["workers"]
            == json!([{"machine": {"name": "a"}, "node": host}])
    };
    world
        .until(kind::PROXMOX_CLUSTER, CLUSTER, "lists the host", lists_it)
        .await?;

    world.kube.delete(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    assert!(
        reason(&world, "Deleting")
            .await?
            .contains("ProxmoxMachine a")
    );
    world.delete_machine("a").await?;
    world.gone(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn ranges_that_overlap_across_namespaces_get_a_warning() -> Result<()> {
    // This manager serves every namespace, so it cannot share a bed with other tests.
    let bed = Bed::start().await?;
    let one = World::setup()
        .on(&bed)
        .flag("namespace", None)
        .start()
        .await?;
    let other = World::setup().on(&bed).replicas(0).start().await?;
    let message = reason(&one, "RangesOverlap").await?;
    assert!(
        message.contains(&format!("{}/{CLUSTER}", other.kube.namespace())),
        "{message}"
    );
    other.cluster_ready(CLUSTER).await?;

    other
        .edit_cluster(
            CLUSTER,
            json!({"ipv4Config": {"addresses": ["192.0.2.51-192.0.2.99"]}}),
        )
        .await?;
    let is_clear = |cluster: &Value| cluster.condition("RangesOverlap").is_null();
    one.until(kind::PROXMOX_CLUSTER, CLUSTER, "has no warning", is_clear)
        .await?;
    one.assert_permitted().await
}

#[tokio::test]
async fn a_range_that_is_shrunk_past_addresses_in_use_gets_a_warning() -> Result<()> {
    let range = |addresses| json!({"ipv4Config": {"addresses": [addresses]}});
    let claimed = json!({"controlPlaneEndpoint": null, "controlPlaneEndpointClaim": {}});
    let spec = merged(claimed, &range("192.0.2.10-192.0.2.11"));
    let world = World::setup().cluster(spec).start().await?;
    world.machine("a").await?;
    world.provisioned("a").await?;

    world.edit_cluster(CLUSTER, range("192.0.2.12")).await?;
    let message = reason(&world, "AddressesOutsideRanges").await?;
    assert!(message.contains("192.0.2.10, 192.0.2.11,"), "{message}");
    world.edit_cluster(CLUSTER, range("192.0.2.8/29")).await?;
    let is_clear = |cluster: &Value| cluster.condition("AddressesOutsideRanges").is_null();
    let cluster = world.until(kind::PROXMOX_CLUSTER, CLUSTER, "has no warning", is_clear);
    assert!(cluster.await?.is_true("Ready"));
    Ok(())
}

#[tokio::test]
async fn a_managed_cluster_that_cannot_reach_proxmox_says_so_in_an_event() -> Result<()> {
    let world = World::setup().replicas(0).start().await?;
    let managed = json!({
        "metadata": {"annotations": {"cluster.x-k8s.io/managed-by": "someone"}},
        "spec": {"credentialsRef": {"name": "absent"}},
    });
    (world.kube.patch(kind::PROXMOX_CLUSTER, CLUSTER, managed)).await?;
    world.machine("a").await?;
    world.start_manager().await?;
    let look = || async {
        let mut events = world.kube.list(kind::EVENT).await?.into_iter();
        Ok(events.find(|event| event["reason"] == "InvalidCredentials"))
    };
    let event = world.eventually("the failure is told", look).await?;
    assert!(
        event.to_string().contains("absent does not exist"),
        "{event}"
    );
    assert!(world.kube.get(kind::PROXMOX_CLUSTER, CLUSTER).await?["status"].is_null());
    Ok(())
}
