//! ProxmoxImages that belong to a namespace and to no cluster.

use capve_sim::{Config, Download};
use capve_testbed::merged;
use serde_json::Value;

use crate::prelude::*;

const URL: &str = "https://images.example/node.qcow2";
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const SECRET_FINALIZER: &str = "proxmoximage.infrastructure.cluster.x-k8s.io/secret";

/// An image that is named after its Kubernetes version.
pub async fn create(world: &World, version: &str, spec: Value) -> Result<Value> {
    world.sim.add_download(URL, Download::new("abc"));
    let defaults =
        json!({"url": URL, "checksum": SHA256, "storage": "ceph", "kubernetesVersion": version});
    let body = json!({"metadata": {"labels": {"image": "node"}}, "spec": merged(defaults, &spec)});
    world
        .kube
        .create(&kind::PROXMOX_IMAGE.object(version, body))
        .await
}

/// Returns the VMID of its template.
pub async fn ready(world: &World, name: &str) -> Result<u32> {
    let is_ready =
        |image: &Value| image.is_true("Complete") && image["status"]["readyGeneration"].is_number();
    let image = world
        .until(kind::PROXMOX_IMAGE, name, "is ready", is_ready)
        .await?;
    Ok(serde_json::from_value(
        image["status"]["templates"][0]["virtualMachineID"].clone(),
    )?)
}

pub async fn delete(world: &World, name: &str) -> Result<()> {
    world.kube.delete(kind::PROXMOX_IMAGE, name).await?;
    world.gone(kind::PROXMOX_IMAGE, name).await
}

pub fn selected() -> Value {
    json!({"sourceNode": null, "templateID": null, "imageSelector": {"matchLabels": {"image": "node"}}, "full": false})
}

pub fn of_version(version: &str) -> Value {
    json!({"spec": {"version": version}})
}

#[tokio::test]
async fn an_image_comes_before_its_clusters_serves_two_and_outlives_them() -> Result<()> {
    let world = World::setup()
        .sim(Config::without_vms)
        .no_cluster()
        .start()
        .await?;
    create(
        &world,
        "v1.34.3",
        json!({"credentialsRef": {"name": "pve"}}),
    )
    .await?;
    world
        .reason_of(kind::PROXMOX_IMAGE, "v1.34.3", "InvalidCredentials")
        .await?;
    world.credentials("pve", json!({})).await?;
    let template = ready(&world, "v1.34.3").await?;

    for (cluster, host) in [("one", "192.0.2.4"), ("two", "192.0.2.5")] {
        world
            .cluster(cluster, json!({"controlPlaneEndpoint": {"host": host}}))
            .await?;
        world
            .machine(cluster)
            .cluster(cluster)
            .spec(selected())
            .owner(of_version("v1.34.3"))
            .await?;
        world.provisioned(cluster).await?;
        assert_eq!(world.vm(cluster).await?.cloned_from, Some(template));
    }
    world.delete_cluster("one").await?;
    world.restart_manager().await?;
    world.assert_quiet().await?;
    assert_eq!(world.calls("POST", "/download-url"), 1);

    // As when the namespace is deleted: all goes at once, and the Secret has to wait.
    world.kube.delete(kind::SECRET, "pve").await?;
    let secret = world.kube.get(kind::SECRET, "pve").await?;
    assert_eq!(secret["metadata"]["finalizers"], json!([SECRET_FINALIZER]));
    world.kube.delete(kind::PROXMOX_IMAGE, "v1.34.3").await?;
    world
        .reason_of(kind::PROXMOX_IMAGE, "v1.34.3", "InUse")
        .await?;
    world.delete_cluster("two").await?;
    world.gone(kind::PROXMOX_IMAGE, "v1.34.3").await?;
    world.gone(kind::SECRET, "pve").await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn an_image_stays_on_its_site_and_is_chosen_only_there() -> Result<()> {
    let world = World::setup().sim(Config::without_vms).start().await?;
    let far = world.add_site(Config::without_vms).await?;
    far.add_download(URL, Download::new("abc"));
    world.credentials_for("far", &far).await?;
    create(
        &world,
        "v1.34.3",
        json!({"credentialsRef": {"name": "far"}}),
    )
    .await?;
    ready(&world, "v1.34.3").await?;
    world
        .machine("a")
        .spec(selected())
        .owner(of_version("v1.34.3"))
        .await?;
    world.reason("a", "TemplateNotFound").await?;

    let home = json!({"spec": {"credentialsRef": null}});
    world
        .kube
        .patch(kind::PROXMOX_IMAGE, "v1.34.3", home)
        .await?;
    world
        .reason_of(kind::PROXMOX_IMAGE, "v1.34.3", "WrongProxmoxCluster")
        .await?;
    assert_eq!(
        (world.proxmox_writes().len(), far.snapshot().created().len()),
        (0, 1)
    );
    let image = world.kube.get(kind::PROXMOX_IMAGE, "v1.34.3").await?;
    assert!(
        image["status"]["site"].is_null(),
        "its record could reserve VMIDs"
    );
    let owned = json!({"spec": {"clusterName": CLUSTER}});
    let refusal = world
        .kube
        .patch(kind::PROXMOX_IMAGE, "v1.34.3", owned)
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("clusterName cannot change"),
        "{refusal}"
    );
    Ok(())
}

#[tokio::test]
async fn an_identity_confines_a_shared_image_and_outlives_it() -> Result<()> {
    let setup = World::setup().sim(Config::without_vms).no_cluster();
    let world = setup.flag("require-identity", "true").start().await?;
    create(&world, "v1.33.0", json!({})).await?;
    let refusal = world
        .reason_of(kind::PROXMOX_IMAGE, "v1.33.0", "InvalidCredentials")
        .await?;
    assert!(refusal.contains("--require-identity"), "{refusal}");

    let fence = json!({"vmIDRange": {"start": 700, "end": 709}});
    world.credentials(world.kube.namespace(), json!({})).await?;
    let identity = world.identity(world.kube.namespace(), fence).await?;
    create(
        &world,
        "v1.34.3",
        json!({"identityRef": {"name": identity.name()}}),
    )
    .await?;
    assert!((700..710).contains(&ready(&world, "v1.34.3").await?));
    world
        .kube
        .delete(kind::PROXMOX_IDENTITY, identity.name())
        .await?;
    world
        .reason_of(kind::PROXMOX_IDENTITY, identity.name(), "Deleting")
        .await?;
    delete(&world, "v1.34.3").await?;
    world.gone(kind::PROXMOX_IDENTITY, identity.name()).await?;
    assert!(world.sim.snapshot().created().is_empty());
    Ok(())
}
