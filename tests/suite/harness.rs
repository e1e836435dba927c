//! The bed itself: it behaves as Cluster API does, and its checks can fail.

use std::time::Duration;

use crate::prelude::*;

#[tokio::test]
async fn the_stand_in_publishes_and_deletes_as_core_does() -> Result<()> {
    let world = World::setup().replicas(0).start().await?;
    let kube = &world.kube;
    let provisioned = json!({"initialization": {"provisioned": true}});
    kube.patch_status(kind::PROXMOX_CLUSTER, CLUSTER, provisioned.clone())
        .await?;
    let has_endpoint = |c: &serde_json::Value| c["spec"]["controlPlaneEndpoint"]["port"] == 6443;
    world
        .until(kind::CLUSTER, CLUSTER, "has an endpoint", has_endpoint)
        .await?;

    let provider_id = "proxmox://7d3c1f0e-5b7a-4c52-9d11-0a6e2f4b8c90";
    let held = json!({"finalizers": ["example.com/hold"]});
    world.machine("a").metadata(held).await?;
    world.edit("a", json!({"providerID": provider_id})).await?;
    kube.patch_status(kind::PROXMOX_MACHINE, "a", provisioned)
        .await?;
    world.join("a").await?;
    let machine = kube.get(kind::MACHINE, "a").await?;
    assert_eq!(machine["spec"]["providerID"], provider_id);

    kube.delete(kind::CLUSTER, CLUSTER).await?;
    world
        .until(
            kind::PROXMOX_MACHINE,
            "a",
            "is deleting",
            Object::is_deleting,
        )
        .await?;
    assert!(kube.find(kind::MACHINE, "a").await?.is_some());
    assert!(
        !kube
            .get(kind::PROXMOX_CLUSTER, CLUSTER)
            .await?
            .is_deleting()
    );

    let release = json!({"metadata": {"finalizers": null}});
    kube.patch(kind::PROXMOX_MACHINE, "a", release).await?;
    world.gone(kind::CLUSTER, CLUSTER).await?;
    world.gone(kind::SECRET, "a").await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn a_wait_in_vain_and_a_leftover_fail_with_a_report() -> Result<()> {
    let setup = World::setup().replicas(0);
    let world = setup.patience(Duration::from_millis(200)).start().await?;
    world.machine("forgotten").await?;
    let error = world
        .provisioned("forgotten")
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains("in vain") && error.contains("VM 9000 on pve1"));
    let error = world.assert_nothing_left().await.unwrap_err().to_string();
    assert!(error.contains(r#"left behind: ["ProxmoxMachine forgotten"]"#));
    Ok(())
}

#[tokio::test]
async fn the_audit_log_shows_the_writes_of_a_manager() -> Result<()> {
    let world = World::start().await?;
    world.cluster_ready(CLUSTER).await?;
    let look = || async {
        let mut requests = world.kube_requests()?.into_iter();
        Ok(requests.find(|request| request.is_write() && request.resource == "proxmoxclusters"))
    };
    world.eventually("a write is logged", look).await?;
    world.assert_permitted().await
}

#[tokio::test]
async fn a_manager_that_does_no_work_is_not_taken_for_quiet() -> Result<()> {
    let setup = World::setup().no_cluster();
    let world = setup.patience(Duration::from_millis(200)).start().await?;
    world.manager()?.freeze()?;
    let error = world.assert_quiet().await.unwrap_err().to_string();
    assert!(error.contains("in vain until the inventory"), "{error}");
    Ok(())
}
