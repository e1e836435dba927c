//! Manifests that CAPMOX's users published apply as they are, and give running machines.

use capve_sim::{Config, Host, Storage, StorageKind, VmSpec};
use capve_testbed::{CLUSTER_LABEL, machine_spec, read_yaml};
use serde_json::Value;

use crate::prelude::*;
use crate::support::shared_data;

/// The name that every manifest gives its cluster.
const NAME: &str = "demo";

/// The hosts, bridges, storages and templates that the manifests name.
fn proxmox(config: Config) -> Config {
    let host = |name| Host::new(name).bridges(&["vmbr0", "vmbr2"]);
    let hosts = ["pve1", "PVE1", "PVE2", "PVE3"].into_iter().map(host);
    let config = hosts
        .fold(config, Config::host)
        .storage(Storage::new("local-zfs", StorageKind::ZfsPool));
    let templates = [
        (1006, "pve1"),
        (125, "pve1"),
        (8700, "PVE1"),
        (5002, "pve1"),
        (299, "pve1"),
    ];
    templates.into_iter().fold(config, |config, (vmid, host)| {
        config.vm(VmSpec::template(vmid, host, "local-lvm"))
    })
}

/// `spec` as a merge patch that leaves nothing of `defaults`.
fn in_place_of(defaults: &Value, spec: &Value) -> Value {
    let mut patch = spec.clone();
    for (key, default) in defaults.as_object().into_iter().flatten() {
        patch[key] = match &spec[key] {
            given if given.is_object() => in_place_of(default, given),
            given => given.clone(),
        };
    }
    patch
}

/// Applies every object. Only fields that were misplaced for CAPMOX too may be refused.
async fn apply(world: &World, mut objects: Vec<Value>, file: &str) -> Result<()> {
    for object in &mut objects {
        object["metadata"]["namespace"] = json!(world.kube.namespace());
        if file.contains("misplaced") && object["kind"] == kind::PROXMOX_MACHINE_TEMPLATE.name {
            let refusal = world.kube.create(object).await.unwrap_err().to_string();
            assert!(
                refusal.contains("bootVolume.format") && refusal.contains("bootVolume.full"),
                "{refusal}"
            );
            let volume = object
                .pointer_mut("/spec/template/spec/disks/bootVolume")
                .unwrap();
            volume
                .as_object_mut()
                .unwrap()
                .retain(|field, _| field != "format" && field != "full");
        }
        let created = world.kube.create(object).await;
        assert!(created.is_ok(), "{file}: {created:?}");
    }
    Ok(())
}

/// Plays the IPAM provider of a pool that a manifest names but does not include.
async fn serve_pool(world: &World, machine: &str) -> Result<()> {
    let look = || async {
        let claims = world.kube.list(kind::CLAIM).await?;
        Ok(claims
            .into_iter()
            .find(|claim| claim.name().starts_with(machine)))
    };
    let claim = world
        .eventually("the machine claims an address", look)
        .await?;
    let spec = json!({
        "claimRef": {"name": claim.name()}, "poolRef": claim["spec"]["poolRef"],
        "address": "192.0.2.200", "prefix": 24, "gateway": "192.0.2.1",
    });
    let body = json!({"metadata": {"ownerReferences": [claim.as_owner()]}, "spec": spec});
    world
        .kube
        .create(&kind::ADDRESS.object(claim.name(), body))
        .await
        .map(drop)
}

/// Makes a Cluster around the applied ProxmoxCluster, and a machine from each applied template.
async fn provision(world: &World) -> Result<()> {
    world.credentials("proxmox-credentials", json!({})).await?;
    let reference = json!({"spec": {"infrastructureRef": kind::PROXMOX_CLUSTER.reference(NAME)}});
    let cluster = world
        .kube
        .create(&kind::CLUSTER.object(NAME, reference))
        .await?;
    let owned = json!({"metadata": {"labels": {CLUSTER_LABEL: NAME}, "ownerReferences": [cluster.as_owner()]}});
    world.kube.patch(kind::PROXMOX_CLUSTER, NAME, owned).await?;
    let templates = world.kube.list(kind::PROXMOX_MACHINE_TEMPLATE).await?;
    assert_eq!(templates.len(), 2);
    for template in &templates {
        let spec = &template["spec"]["template"]["spec"];
        world
            .machine(template.name())
            .cluster(NAME)
            .spec(in_place_of(&machine_spec(), spec))
            .await?;
        if spec["network"]["networkDevices"][0]["ipPoolRef"].is_array() {
            serve_pool(world, template.name()).await?;
        }
    }
    for template in &templates {
        let spec = &template["spec"]["template"]["spec"];
        assert_eq!(
            world.provisioned(template.name()).await?.addresses().len(),
            1
        );
        let vm = world.vm(template.name()).await?;
        assert_eq!(json!(vm.cloned_from), spec["templateID"]);
        assert_eq!(
            vm.get("memory").map(String::from),
            Some(spec["memoryMiB"].to_string())
        );
    }
    Ok(())
}

#[tokio::test]
async fn published_manifests_are_accepted_and_give_running_machines() -> Result<()> {
    let Some(folder) = shared_data("published_manifests", "manifests")? else {
        return Ok(());
    };
    let (mut accepted, mut provisioned) = (0, 0);
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let file = path.file_name().unwrap().to_string_lossy().into_owned();
        if !file.ends_with(".yaml") {
            continue;
        }
        let objects = read_yaml(&path)?;
        let has_cluster = objects
            .iter()
            .any(|object| object["kind"] == kind::PROXMOX_CLUSTER.name);
        let setup = World::setup().webhooks().sim(proxmox).no_cluster();
        let world = setup.replicas(usize::from(has_cluster)).start().await?;
        apply(&world, objects, &file).await?;
        accepted += 1;
        if has_cluster {
            provision(&world).await?;
            provisioned += 1;
        }
    }
    assert_eq!((accepted, provisioned), (8, 5));
    Ok(())
}
