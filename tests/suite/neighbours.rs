//! One cluster's machines take nothing from another's that they cannot use.

mod workloads;

use capve_sim::{Host, TEMPLATE};
use serde_json::Value;

use crate::prelude::*;
use crate::support::{on, says};

fn range(addresses: &str) -> Value {
    json!({"ipv4Config": {"addresses": [addresses]}})
}

#[tokio::test]
async fn machines_without_addresses_give_their_room_to_another_cluster() -> Result<()> {
    let setup = World::setup().sim(|sim| sim.host(Host::new("pve1").memory_gib(8)));
    let world = setup.cluster(range("192.0.2.10")).start().await?;
    let half = json!({"allowedNodes": ["pve1"], "memoryMiB": 4096});
    world.machine("a").spec(half.clone()).await?;
    world.provisioned("a").await?;
    world.machine("waiting").spec(half.clone()).await?;
    world.reason("waiting", "AddressesExhausted").await?;

    world.cluster("other", range("192.0.2.20")).await?;
    world.machine("b").cluster("other").spec(half).await?;
    world.provisioned("b").await?;

    // It does not count on the room that it once had.
    let wider = range("192.0.2.10-192.0.2.11");
    world.edit_cluster(CLUSTER, wider).await?;
    says(&world, "waiting", "NoHostFits", "4096 are needed").await?;
    assert_eq!(world.sim.snapshot().created().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_cluster_without_credentials_reserves_nothing() -> Result<()> {
    let world = World::start().await?;
    let ready = world.cluster_ready(CLUSTER).await?;
    let spec = json!({
        "credentialsRef": {"name": "none"},
        "controlPlaneEndpoint": null,
        "controlPlaneEndpointClaim": {},
    });
    world.cluster("other", spec).await?;
    let refusal = world.reason_of(kind::CLAIM, "other-endpoint", "PoolNotReady");
    assert!(refusal.await?.contains("has not reached Proxmox"));
    let names_the_cause =
        |other: &Value| other.condition("Ready")["reason"] == "InvalidCredentials";
    (world.until(kind::PROXMOX_CLUSTER, "other", "says why", names_the_cause)).await?;

    let annotations = &ready["metadata"]["annotations"];
    let note = annotations["capve.cluster.x-k8s.io/proxmox-cluster"].as_str();
    let identity: Value = serde_json::from_str(note.unwrap_or_default())?;
    let copied = json!({"metadata": {"annotations": annotations}});
    (world.kube.patch(kind::PROXMOX_CLUSTER, "other", copied)).await?;
    let record = json!({
        "version": 1, "namespace": world.kube.namespace(), "name": "greedy", "vmid": 200,
        "uuid": "11112222-3333-4444-8555-666677778888", "started": true, "ran": true,
        "placement": {
            "site": identity["name"], "host": "pve1", "route": "Local", "template": TEMPLATE,
            "templateHost": "pve1", "cloneStorage": {"id": "ceph"}, "memoryMib": 1 << 30,
        },
    });
    let forged = json!({"annotations": {"capve.cluster.x-k8s.io/record": record.to_string()}});
    let greedy = world.machine("greedy").cluster("other").metadata(forged);
    greedy.spec(json!({"memoryMiB": 1 << 20})).await?;
    world.reason("greedy", "InvalidCredentials").await?;

    let only_vmid = json!({"vmIDRange": {"start": 200, "end": 200}});
    world.machine("a").spec(on("pve1")).spec(only_vmid).await?;
    world.provisioned("a").await.map(drop)
}

#[tokio::test]
async fn an_address_is_given_twice_only_on_networks_that_are_named_apart() -> Result<()> {
    // This manager serves every namespace, so it cannot share a bed with other tests.
    let bed = Bed::start().await?;
    let setup = || World::setup().on(&bed).cluster(range("192.0.2.10"));
    let one = setup().flag("namespace", None).start().await?;
    one.machine("a").await?;
    let vmid = one.provisioned("a").await?.vmid()?;
    // The inventory no longer ties the VM to its machine, so its notes are read for addresses.
    one.sim.set_config(vmid, "name", "renamed")?;

    let other = setup().proxmox_of(&one).replicas(0).start().await?;
    other.machine("b").await?;
    let overlap = format!("overlap those of {}/{CLUSTER}", one.kube.namespace());
    says(&other, "b", "AddressesExhausted", &overlap).await?;

    let apart = json!({"metadata": {"annotations": {"capve.cluster.x-k8s.io/network": "lab"}}});
    (other.kube.patch(kind::PROXMOX_CLUSTER, CLUSTER, apart)).await?;
    assert_eq!(other.provisioned("b").await?.addresses(), ["192.0.2.10"]);
    let is_clear = |cluster: &Value| cluster.condition("RangesOverlap").is_null();
    let cluster = one.until(kind::PROXMOX_CLUSTER, CLUSTER, "has no warning", is_clear);
    cluster.await.map(drop)
}
