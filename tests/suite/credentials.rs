//! Where a cluster's Proxmox credentials come from, and how long they are kept.

use capve_sim::{TOKEN_ID, TOKEN_SECRET};
use serde_json::Value;

use crate::prelude::*;

const SECRET: &str = "pve";

fn reference() -> Value {
    json!({"credentialsRef": {"name": SECRET}})
}

async fn reason(world: &World, reason: &str) -> Result<String> {
    world
        .reason_of(kind::PROXMOX_CLUSTER, CLUSTER, reason)
        .await
}

async fn held_by(world: &World, name: &str, clusters: usize) -> Result<Value> {
    let counts = |secret: &Value| {
        secret.items("/metadata/ownerReferences").len() == clusters
            && secret.items("/metadata/finalizers").len() == clusters.min(1)
    };
    world
        .until(
            kind::SECRET,
            name,
            &format!("is held by {clusters} clusters"),
            counts,
        )
        .await
}

#[tokio::test]
async fn the_reference_wins_and_each_change_to_its_secret_applies_without_a_restart() -> Result<()>
{
    let world = World::setup().cluster(reference()).start().await?;
    assert!(
        reason(&world, "InvalidCredentials")
            .await?
            .contains("does not exist")
    );
    world.credentials(SECRET, json!({"root_ca": null})).await?;
    assert!(
        reason(&world, "UntrustedCertificate")
            .await?
            .contains(&world.sim.fingerprint())
    );
    world
        .credentials(
            SECRET,
            json!({"secret": "00000000-0000-0000-0000-000000000000"}),
        )
        .await?;
    reason(&world, "Unauthorized").await?;

    let typed = json!({
        "url": format!("{}/api2/json/\n", world.sim.url()),
        "token": format!("{TOKEN_ID}\n"),
        "secret": format!("{TOKEN_SECRET}\n"),
        "root_ca": null,
        "fingerprint": world.sim.fingerprint(),
    });
    world.credentials(SECRET, typed).await?;
    world.cluster_ready(CLUSTER).await?;
    assert!(!world.logs().contains(TOKEN_SECRET));
    world.assert_permitted().await
}

#[tokio::test]
async fn a_manager_without_credentials_of_its_own_serves_clusters_that_have_theirs() -> Result<()> {
    let setup = World::setup()
        .env("PROXMOX_URL", "")
        .env("PROXMOX_TOKEN", "");
    let world = setup
        .env("PROXMOX_SECRET", None)
        .env("PROXMOX_INSECURE", "")
        .start()
        .await?;
    assert!(
        reason(&world, "InvalidCredentials")
            .await?
            .contains("PROXMOX_URL")
    );
    world
        .credentials(SECRET, json!({"root_ca": null, "insecure": "true"}))
        .await?;
    world.edit_cluster(CLUSTER, reference()).await?;
    world.cluster_ready(CLUSTER).await.map(drop)
}

#[tokio::test]
async fn a_secret_of_another_namespace_must_opt_in_unless_that_is_the_managers() -> Result<()> {
    let owner = World::setup().replicas(0).no_cluster().start().await?;
    owner.credentials(SECRET, json!({})).await?;
    let spec = json!({"credentialsRef": {"name": SECRET, "namespace": owner.kube.namespace()}});
    let setup = || World::setup().proxmox_of(&owner).cluster(spec.clone());

    let at_home = setup()
        .env("POD_NAMESPACE", owner.kube.namespace())
        .start()
        .await?;
    at_home.cluster_ready(CLUSTER).await?;

    let world = setup().start().await?;
    let annotation = "capve.cluster.x-k8s.io/allowed-namespaces";
    assert!(
        reason(&world, "InvalidCredentials")
            .await?
            .contains(annotation)
    );
    let admit = |list: String| {
        owner.kube.patch(
            kind::SECRET,
            SECRET,
            json!({"metadata": {"annotations": {annotation: list}}}),
        )
    };
    admit(format!("other, {}", world.kube.namespace())).await?;
    world.cluster_ready(CLUSTER).await?;
    admit("other".into()).await?;
    reason(&world, "InvalidCredentials").await?;
    held_by(&owner, SECRET, 0).await.map(drop)
}

#[tokio::test]
async fn a_shared_secret_is_held_until_the_last_cluster_lets_go() -> Result<()> {
    let world = World::setup().cluster(reference()).start().await?;
    world.credentials(SECRET, json!({})).await?;
    world.credentials("next", json!({})).await?;
    world.cluster("second", reference()).await?;
    held_by(&world, SECRET, 2).await?;

    world.delete_cluster("second").await?;
    held_by(&world, SECRET, 1).await?;
    world
        .edit_cluster(CLUSTER, json!({"credentialsRef": {"name": "next"}}))
        .await?;
    held_by(&world, SECRET, 0).await?;
    held_by(&world, "next", 1).await?;
    world.assert_quiet().await?;
    world.delete_cluster(CLUSTER).await?;
    held_by(&world, "next", 0).await?;
    world.assert_permitted().await
}

#[tokio::test]
async fn deleting_the_namespace_destroys_the_vms_before_their_credentials() -> Result<()> {
    // The manager's own account must outlast the namespace that it serves.
    let world = World::setup()
        .replicas(0)
        .cluster(reference())
        .start()
        .await?;
    let manager = World::setup().proxmox_of(&world).no_cluster();
    let manager = manager
        .flag("namespace", world.kube.namespace())
        .env("PROXMOX_SECRET", None)
        .start()
        .await?;
    world.credentials(SECRET, json!({})).await?;
    world.machine("a").await?;
    world.provisioned("a").await?;

    manager.kill_managers();
    world
        .kube
        .delete(kind::NAMESPACE, world.kube.namespace())
        .await?;
    world
        .until(kind::SECRET, SECRET, "is deleting", Object::is_deleting)
        .await?;
    manager.start_manager().await?;
    world.gone(kind::SECRET, SECRET).await?;
    world.gone(kind::PROXMOX_CLUSTER, CLUSTER).await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn machines_can_still_be_deleted_when_the_secret_is_removed_by_force() -> Result<()> {
    let world = World::setup().cluster(reference()).start().await?;
    world.credentials(SECRET, json!({})).await?;
    world.machine("a").await?;
    world.provisioned("a").await?;
    world.kube.delete(kind::SECRET, SECRET).await?;
    world
        .kube
        .patch(
            kind::SECRET,
            SECRET,
            json!({"metadata": {"finalizers": null}}),
        )
        .await?;
    world.inventory_rounds(3).await?;
    world.delete_cluster(CLUSTER).await?;
    world.assert_nothing_left().await
}
