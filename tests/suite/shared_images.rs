//! ProxmoxImages that belong to a namespace and to no cluster.

use capve_sim::{Config, Download, Fault, Gate, Rule};
use capve_testbed::merged;
use serde_json::Value;

use crate::prelude::*;
use crate::support::{DOWNLOAD, VM, backup};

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

/// A world without a cluster, and with the Secret `pve`.
async fn with_a_secret() -> Result<World> {
    let setup = World::setup().sim(Config::without_vms).no_cluster();
    let world = setup.start().await?;
    world.credentials("pve", json!({})).await?;
    Ok(world)
}

fn through_the_secret() -> Value {
    json!({"credentialsRef": {"name": "pve"}})
}

/// Waits until the Secret `pve` is held by this image, and by nothing else.
async fn is_held_by(world: &World, name: &str) -> Result<()> {
    let image = world.kube.get(kind::PROXMOX_IMAGE, name).await?;
    let is_held = |secret: &Value| {
        let owners = secret.items("/metadata/ownerReferences");
        secret["metadata"]["finalizers"] == json!([SECRET_FINALIZER])
            && matches!(owners, [owner] if owner["uid"] == image["metadata"]["uid"])
    };
    let held = world.until(kind::SECRET, "pve", "is held", is_held);
    held.await.map(drop)
}

/// Kills the manager once Proxmox has carried out such a call, and before it has replied.
async fn crash_after(world: &World, gate: Gate) -> Result<()> {
    world.reached(&gate).await?;
    world.kill_managers();
    gate.release();
    world.start_manager().await.map(drop)
}

#[tokio::test]
async fn crashes_while_it_is_made_and_deleted_leave_neither_template_nor_secret() -> Result<()> {
    let world = with_a_secret().await?;
    let hold = |method, route| {
        let gate = Gate::new();
        let rule = Rule::on(method, route, Fault::HoldAfter(gate.clone()));
        world.sim.inject(rule).map(|_| gate)
    };
    let making = [
        hold("POST", DOWNLOAD)?,
        hold("POST", "/nodes/{node}/qemu")?,
        hold("POST", "/nodes/{node}/qemu/{vmid}/template")?,
    ];
    create(&world, "v1.34.3", through_the_secret()).await?;
    for gate in making {
        crash_after(&world, gate).await?;
    }
    ready(&world, "v1.34.3").await?;
    is_held_by(&world, "v1.34.3").await?;
    assert_eq!(world.sim.snapshot().created().len(), 1);

    let destroy = hold("DELETE", VM)?;
    world.kube.delete(kind::SECRET, "pve").await?;
    world.kube.delete(kind::PROXMOX_IMAGE, "v1.34.3").await?;
    crash_after(&world, destroy).await?;
    world.gone(kind::PROXMOX_IMAGE, "v1.34.3").await?;
    world.gone(kind::SECRET, "pve").await?;
    let proxmox = world.sim.snapshot();
    assert!(proxmox.created().is_empty() && proxmox.imports.is_empty());
    world.assert_nothing_left().await
}

#[tokio::test]
async fn a_copy_owns_nothing_and_leaves_the_secret_to_the_original() -> Result<()> {
    let world = with_a_secret().await?;
    create(&world, "v1.34.3", through_the_secret()).await?;
    let template = ready(&world, "v1.34.3").await?;
    world.assert_quiet().await?;
    let writes = world.proxmox_writes().len();

    let original = world.kube.get(kind::PROXMOX_IMAGE, "v1.34.3").await?;
    let copy = merged(backup(&original), &json!({"metadata": {"name": "copy"}}));
    let copy = kind::PROXMOX_IMAGE.object("copy", copy);
    world.kube.create(&copy).await?;
    (world.reason_of(kind::PROXMOX_IMAGE, "copy", "CopiedObject")).await?;
    delete(&world, "copy").await?;

    is_held_by(&world, "v1.34.3").await?;
    assert_eq!(ready(&world, "v1.34.3").await?, template);
    assert_eq!(world.proxmox_writes().len(), writes);
    Ok(())
}

#[tokio::test]
async fn a_restored_image_finds_its_template_and_holds_its_secret_again() -> Result<()> {
    let world = with_a_secret().await?;
    create(&world, "v1.34.3", through_the_secret()).await?;
    let template = ready(&world, "v1.34.3").await?;
    world.kill_managers();

    for (kind, name) in [(kind::SECRET, "pve"), (kind::PROXMOX_IMAGE, "v1.34.3")] {
        // A restore drops owner references, whose UIDs are gone.
        let ownerless = json!({"metadata": {"ownerReferences": null}});
        let saved = merged(backup(&world.kube.get(kind, name).await?), &ownerless);
        let release = json!({"metadata": {"finalizers": null}});
        world.kube.patch(kind, name, release).await?;
        world.kube.delete(kind, name).await?;
        world.gone(kind, name).await?;
        world.kube.create(&kind.object(name, saved)).await?;
    }
    world.start_manager().await?;

    assert_eq!(ready(&world, "v1.34.3").await?, template);
    is_held_by(&world, "v1.34.3").await?;
    assert_eq!(world.calls("POST", "/download-url"), 1);
    delete(&world, "v1.34.3").await?;
    assert!(world.sim.snapshot().created().is_empty());
    let secret = world.kube.get(kind::SECRET, "pve").await?;
    assert!(secret.items("/metadata/finalizers").is_empty());
    Ok(())
}
