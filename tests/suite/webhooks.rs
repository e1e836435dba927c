//! Validation and conversion, as the API server calls them.

use capve_testbed::{Kind, cluster_spec, machine_spec, merged, yaml_stream};
use serde_json::Value;

use crate::prelude::*;

const OLD_TEMPLATE: Kind = Kind {
    api_version: "infrastructure.cluster.x-k8s.io/v1alpha1",
    name: "ProxmoxMachineTemplate",
};

fn cluster(name: &str, spec: Value) -> Value {
    kind::PROXMOX_CLUSTER.object(name, json!({"spec": merged(cluster_spec(), &spec)}))
}

/// Whether `live` has every value of `written`. Defaults may stand beside them.
fn holds(live: &Value, written: &Value) -> bool {
    match (live, written) {
        (_, Value::Object(map)) => map.iter().all(|(key, value)| holds(&live[key], value)),
        (Value::Array(live), Value::Array(list)) => {
            live.len() == list.len() && live.iter().zip(list).all(|(a, b)| holds(a, b))
        }
        _ => live == written,
    }
}

#[tokio::test]
async fn all_faults_are_reported_at_once_and_a_template_cannot_change() -> Result<()> {
    let setup = World::setup().webhooks().no_cluster().replicas(0);
    let world = setup.start().await?;
    let faulty = json!({
        "controlPlaneEndpoint": {"host": "192.0.2.20"},
        "ipv4Config": {"gateway": "198.51.100.1"},
        "dnsServers": ["192.0.2.1", "192.0.2"],
    });
    let refusal = world.kube.create(&cluster("faulty", faulty)).await;
    let refusal = refusal.unwrap_err().to_string();
    for path in [
        "spec.controlPlaneEndpoint.host",
        "spec.ipv4Config.gateway",
        "spec.dnsServers[1]",
    ] {
        assert!(refusal.contains(path), "{path} is not in: {refusal}");
    }

    let kind = kind::PROXMOX_MACHINE_TEMPLATE;
    let body = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let template = kind.object("a", body(machine_spec()));
    world.kube.create(&template).await?;
    let change = world.kube.patch(kind, "a", body(json!({"numCores": 8})));
    let refusal = change.await.unwrap_err().to_string();
    assert!(refusal.contains("cannot change"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn what_a_user_wrote_in_either_version_does_not_drift() -> Result<()> {
    let world = World::setup().webhooks().no_cluster().start().await?;
    let untidy = json!({"ipv6Config": {
        "addresses": ["2001:DB8::10 - 2001:DB8::50"],
        "prefix": 64,
        "gateway": "2001:DB8::1",
    }});
    world.cluster(CLUSTER, untidy.clone()).await?;
    let old = json!({"spec": {"template": {"spec": {
        "sourceNode": "pve1",
        "templateID": 9000,
        "network": {"default": {"bridge": "vmbr0", "vlan": 30}},
    }}}});
    let machine = json!({"spec": machine_spec()});
    let written = [
        (kind::PROXMOX_CLUSTER, cluster(CLUSTER, untidy)),
        (OLD_TEMPLATE, OLD_TEMPLATE.object("old", old)),
        (
            kind::PROXMOX_MACHINE,
            kind::PROXMOX_MACHINE.object("a", machine),
        ),
    ];
    world.machine("a").await?;
    world.provisioned("a").await?;

    let manifest = yaml_stream(&written.clone().map(|(_, object)| object));
    let namespace = format!("--namespace={}", world.kube.namespace());
    let apply = ["apply", &namespace, "--filename=-"];
    world.bed.kubectl(&apply, &manifest).await?;
    let mut generations = Vec::new();
    for (kind, object) in &written {
        let live = world.kube.get(*kind, object.name()).await?;
        assert!(holds(&live, object), "{object} became {live}");
        generations.push(live["metadata"]["generation"].clone());
    }
    world.bed.kubectl(&apply, &manifest).await?;
    for ((kind, object), generation) in written.iter().zip(generations) {
        let live = world.kube.get(*kind, object.name()).await?;
        assert_eq!(live["metadata"]["generation"], generation, "{live}");
    }

    let stored = world.kube.get(kind::PROXMOX_MACHINE_TEMPLATE, "old");
    let stored = stored.await?;
    let device = &stored.items("/spec/template/spec/network/networkDevices")[0];
    assert_eq!(device["name"], "net0");
    assert_eq!(device["vlan"], 30);
    Ok(())
}

#[tokio::test]
async fn a_faulty_object_can_lose_its_finalizers_even_while_the_manager_is_down() -> Result<()> {
    let bed = Bed::start().await?;
    let kube = bed.admin().connect("default")?;
    let kind = kind::PROXMOX_CLUSTER;
    let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    let faulty = cluster("old", json!({"ipv4Config": {"gateway": "198.51.100.1"}}));
    let held = finalizers(&["example.com/a", "example.com/b"]);
    kube.create(&merged(faulty, &held)).await?;
    bed.start_webhooks().await?;

    let worse = json!({"spec": {"dnsServers": ["192.0.2"]}});
    assert!(kube.patch(kind, "old", worse.clone()).await.is_err());
    kube.delete(kind, "old").await?;
    let release = merged(worse, &finalizers(&["example.com/b"]));
    kube.patch(kind, "old", release).await?;

    bed.webhook_manager()?.kill();
    assert!(kube.create(&cluster("new", json!({}))).await.is_err());
    kube.patch(kind, "old", finalizers(&[])).await?;
    assert_eq!(kube.find(kind, "old").await?, None);
    Ok(())
}
