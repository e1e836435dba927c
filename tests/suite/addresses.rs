//! The allocator that serves claims on a cluster's own ranges.

use std::collections::BTreeSet;

use capve_testbed::{CLUSTER_LABEL, merged};
use futures::future::try_join_all;
use serde_json::Value;

use crate::prelude::*;

const RECORD: &str = "capve.cluster.x-k8s.io/record";
const TOMBSTONE: &str = "capve.cluster.x-k8s.io/tombstone";

fn range(addresses: &[&str]) -> Value {
    json!({"ipv4Config": {"addresses": addresses}})
}

fn claim_with(name: &str, changes: Value) -> Value {
    let body = json!({
        "metadata": {"labels": {CLUSTER_LABEL: CLUSTER}},
        "spec": {"clusterName": CLUSTER, "poolRef": kind::PROXMOX_CLUSTER.reference(CLUSTER)},
    });
    kind::CLAIM.object(name, merged(body, &changes))
}

async fn claim(world: &World, name: &str) -> Result<Value> {
    world.kube.create(&claim_with(name, json!({}))).await
}

/// Waits until the claim is served, and returns its IPAddress.
async fn served(world: &World, name: &str) -> Result<Value> {
    let claim = world
        .until(kind::CLAIM, name, "is ready", |claim| {
            claim.is_true("Ready")
        })
        .await?;
    let address = claim.text("/status/addressRef/name");
    world
        .until(kind::ADDRESS, address, "exists", |_| true)
        .await
}

async fn address_of(world: &World, name: &str) -> Result<String> {
    Ok(served(world, name).await?.text("/spec/address").to_owned())
}

#[tokio::test]
async fn claims_made_at_once_fill_the_range_with_two_writes_each() -> Result<()> {
    // Without the network address, the gateway (.1) and the endpoint (.4), 29 are left.
    let world = World::setup()
        .cluster(range(&["192.0.2.0/27"]))
        .start()
        .await?;
    world.cluster_ready(CLUSTER).await?;
    let names: Vec<_> = (0..29).map(|number| format!("c{number}")).collect();
    try_join_all(names.iter().map(|name| claim(&world, name))).await?;

    let mut given = BTreeSet::new();
    for name in &names {
        given.insert(address_of(&world, name).await?);
    }
    let usable = (2..32).filter(|host| *host != 4);
    assert_eq!(
        given,
        usable.map(|host| format!("192.0.2.{host}")).collect()
    );
    world.assert_quiet().await?;
    let requests = world.kube_requests()?;
    let writes = requests
        .iter()
        .filter(|request| request.is_write() && request.resource.starts_with("ipaddress"));
    assert_eq!(writes.count(), 2 * names.len());
    world.assert_permitted().await
}

#[tokio::test]
async fn an_exhausted_range_says_so_and_recovers_when_widened_or_freed() -> Result<()> {
    let world = World::setup()
        .cluster(range(&["192.0.2.10"]))
        .start()
        .await?;
    claim(&world, "a").await?;
    assert_eq!(address_of(&world, "a").await?, "192.0.2.10");

    claim(&world, "b").await?;
    let message = world.reason_of(kind::CLAIM, "b", "PoolExhausted").await?;
    assert!(message.contains("spec.ipv4Config.addresses"), "{message}");
    world.assert_quiet().await?;
    world
        .edit_cluster(CLUSTER, range(&["192.0.2.10 - 192.0.2.11"]))
        .await?;
    assert_eq!(address_of(&world, "b").await?, "192.0.2.11");

    claim(&world, "c").await?;
    world.reason_of(kind::CLAIM, "c", "PoolExhausted").await?;
    world.kube.delete(kind::CLAIM, "a").await?;
    assert_eq!(address_of(&world, "c").await?, "192.0.2.10");
    world.assert_permitted().await
}

#[tokio::test]
async fn a_claim_names_its_zone_and_family_and_waits_for_them() -> Result<()> {
    let world = World::start().await?;
    let annotations =
        json!({"capve.cluster.x-k8s.io/zone": "west", "capve.cluster.x-k8s.io/ip-family": "IPv6"});
    world
        .kube
        .create(&claim_with(
            "a",
            json!({"metadata": {"annotations": annotations}}),
        ))
        .await?;
    let names_the_zone = |claim: &Value| {
        claim
            .condition("Ready")
            .text("/message")
            .contains("no zone \"west\"")
    };
    world
        .until(kind::CLAIM, "a", "misses its zone", names_the_zone)
        .await?;

    let config = json!({"addresses": ["2001:DB8::/64"], "prefix": 64, "gateway": "2001:DB8::1"});
    world
        .edit_cluster(
            CLUSTER,
            json!({"zoneConfig": [{"zone": "west", "ipv6Config": config}]}),
        )
        .await?;
    let address = served(&world, "a").await?;
    assert!(address.text("/spec/address").starts_with("2001:db8::"));
    assert_eq!(address["spec"]["gateway"], "2001:db8::1");
    assert_eq!(address["spec"]["prefix"], 64);
    Ok(())
}

#[tokio::test]
async fn another_pools_addresses_are_skipped_and_its_claims_left_alone() -> Result<()> {
    let setup = World::setup().cluster(range(&["192.0.2.10-192.0.2.11"]));
    let world = setup.replicas(0).start().await?;
    let pool =
        json!({"apiGroup": "ipam.cluster.x-k8s.io", "kind": "InClusterIPPool", "name": "old"});
    let theirs = world
        .kube
        .create(&claim_with("theirs", json!({"spec": {"poolRef": pool}})))
        .await?;
    let spec = json!({"claimRef": {"name": "theirs"}, "poolRef": pool, "address": "192.0.2.10", "prefix": 24});
    world
        .kube
        .create(&kind::ADDRESS.object("theirs", json!({"spec": spec})))
        .await?;
    world.start_manager().await?;

    claim(&world, "a").await?;
    assert_eq!(address_of(&world, "a").await?, "192.0.2.11");
    claim(&world, "b").await?;
    world.reason_of(kind::CLAIM, "b", "PoolExhausted").await?;
    assert_eq!(world.kube.get(kind::CLAIM, "theirs").await?, theirs);
    Ok(())
}

#[tokio::test]
async fn a_claim_keeps_its_address_when_its_status_or_the_address_is_deleted() -> Result<()> {
    let world = World::start().await?;
    claim(&world, "a").await?;
    let address = served(&world, "a").await?;
    // A new search would now give another address.
    world.edit_cluster(CLUSTER, range(&["192.0.2.200"])).await?;

    world
        .kube
        .patch_status(kind::CLAIM, "a", Value::Null)
        .await?;
    assert_eq!(served(&world, "a").await?, address);
    world.kube.delete(kind::ADDRESS, address.name()).await?;
    assert_eq!(served(&world, "a").await?["spec"], address["spec"]);
    assert_eq!(world.kube.list(kind::ADDRESS).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_paused_claim_waits_and_takes_the_address_that_is_restored_meanwhile() -> Result<()> {
    let world = World::start().await?;
    world.pause(CLUSTER, true).await?;
    world
        .reason_of(kind::PROXMOX_CLUSTER, CLUSTER, "Paused")
        .await?;
    let claim = claim(&world, "a").await?;
    world.until_reconciles("ipaddressclaim", 1).await?;
    assert_eq!(world.kube.get(kind::CLAIM, "a").await?, claim);

    let spec = json!({
        "claimRef": {"name": "a"}, "poolRef": claim["spec"]["poolRef"], "address": "192.0.2.33", "prefix": 24,
    });
    world
        .kube
        .create(&kind::ADDRESS.object("ip-192-0-2-33", json!({"spec": spec})))
        .await?;
    world.until_reconciles("ipaddress", 1).await?;
    world.pause(CLUSTER, false).await?;
    assert_eq!(address_of(&world, "a").await?, "192.0.2.33");

    world.kube.delete(kind::CLAIM, "a").await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn a_second_address_that_lands_late_is_removed() -> Result<()> {
    let world = World::start().await?;
    claim(&world, "a").await?;
    let first = served(&world, "a").await?;
    let spec = merged(first["spec"].clone(), &json!({"address": "192.0.2.9"}));
    world
        .kube
        .create(&kind::ADDRESS.object("ip-192-0-2-9", json!({"spec": spec})))
        .await?;
    world.gone(kind::ADDRESS, "ip-192-0-2-9").await?;
    assert_eq!(served(&world, "a").await?, first);
    Ok(())
}

#[tokio::test]
async fn a_restored_address_whose_claim_never_follows_is_released() -> Result<()> {
    let world = World::start().await?;
    claim(&world, "a").await?;
    let given = served(&world, "a").await?;
    world.kube.delete(kind::CLAIM, "a").await?;
    world.gone(kind::ADDRESS, given.name()).await?;

    let spec = merged(given["spec"].clone(), &json!({"address": "192.0.2.9"}));
    let by_hand = kind::ADDRESS.object("by-hand", json!({"spec": spec}));
    world.kube.create(&by_hand).await?;
    let body = json!({"metadata": {"labels": given["metadata"]["labels"]}, "spec": given["spec"]});
    let began = world.sim.now();
    (world.kube.create(&kind::ADDRESS.object(given.name(), body))).await?;
    world.gone(kind::ADDRESS, given.name()).await?;
    assert!(world.sim.now() - began > 240.0);
    world.kube.get(kind::ADDRESS, "by-hand").await.map(drop)
}

#[tokio::test]
async fn a_restored_claim_is_released_unless_its_machine_or_tombstone_is_there() -> Result<()> {
    let world = World::start().await?;
    let mut saved = Vec::new();
    for name in ["gone", "buried"] {
        world.machine(name).await?;
        let machine = world.ready(name).await?;
        saved.push((machine, world.kube.list(kind::CLAIM).await?.remove(0)));
        world.delete_machine(name).await?;
    }
    world.machine("present").await?;
    world.ready("present").await?;
    let record = &saved[1].0["metadata"]["annotations"][RECORD];
    let tombstone =
        json!({"metadata": {"labels": {TOMBSTONE: "true"}}, "data": {"record": record}});
    (world
        .kube
        .create(&kind::CONFIG_MAP.object("tombstone", tombstone)))
    .await?;

    let [gone, buried] = [0, 1].map(|index| saved[index].1["metadata"]["annotations"].clone());
    let present = merged(
        gone.clone(),
        &json!({"capve.cluster.x-k8s.io/machine": "present"}),
    );
    let kept = [
        ("buried", buried),
        ("present", present),
        ("by-hand", json!({})),
    ];
    for (name, annotations) in &kept {
        let metadata = json!({"metadata": {"annotations": annotations}});
        world.kube.create(&claim_with(name, metadata)).await?;
    }
    // So that the others' time is up first.
    world.pass_time(60).await;
    let began = world.sim.now();
    let metadata = json!({"metadata": {"annotations": gone}});
    let claim = world.kube.create(&claim_with("gone", metadata)).await?;
    let spec = json!({
        "claimRef": {"name": "gone"}, "poolRef": claim["spec"]["poolRef"], "address": "192.0.2.9", "prefix": 24,
    });
    (world
        .kube
        .create(&kind::ADDRESS.object("ip-192-0-2-9", json!({"spec": spec}))))
    .await?;
    world.gone(kind::ADDRESS, "ip-192-0-2-9").await?;
    world.gone(kind::CLAIM, "gone").await?;
    assert!(world.sim.now() - began > 240.0);
    for (name, _) in kept {
        served(&world, name).await?;
    }
    world.kube.delete(kind::CONFIG_MAP, "tombstone").await?;
    world.gone(kind::CLAIM, "buried").await?;
    world.assert_permitted().await
}
