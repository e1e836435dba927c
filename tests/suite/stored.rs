//! Loads what another manager left in Kubernetes and Proxmox into a world whose own has not started.

use std::collections::{BTreeSet, HashMap};

use anyhow::Context;
use capve_sim::VmSpec;
use capve_testbed::{Kind, merged};
use serde_json::Value;

use crate::prelude::*;

const OWNERS_FIRST: [Kind; 8] = [
    kind::CLUSTER,
    kind::PROXMOX_CLUSTER,
    kind::PROXMOX_IMAGE,
    kind::MACHINE,
    kind::PROXMOX_MACHINE,
    kind::CONFIG_MAP,
    kind::CLAIM,
    kind::ADDRESS,
];
/// The finalizer of the bed's stand-in for Cluster API.
const STAND_IN: &str = "testbed.cluster.x-k8s.io/stand-in";

/// Adds the `vms`, by VMID, and the `isos`, by host, that the simulator lacks.
pub fn load_proxmox(world: &World, stored: &Value) -> Result<()> {
    for (host, volumes) in stored["isos"].as_object().context("no ISOs")? {
        for volume in volumes.items("") {
            world.sim.add_iso(host, volume.text(""), "join token")?;
        }
    }
    let mut vms = Vec::new();
    for (vmid, vm) in stored["vms"].as_object().context("no VMs")? {
        let config = vm["config"].as_object().context("no config")?.iter();
        let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
        vms.push(VmSpec {
            vmid: vmid.parse()?,
            host: vm.text("/host").into(),
            running: vm["status"] == "running",
            config: (config.filter(|(key, _)| *key != "digest"))
                .map(|(key, value)| (key.clone(), text(value)))
                .collect(),
            ..VmSpec::default()
        });
    }
    // A linked clone needs its base.
    vms.sort_by_key(|vm| !vm.config.contains_key("template"));
    vms.retain(|vm| world.sim.vm(vm.vmid).is_none());
    Ok(vms.into_iter().try_for_each(|vm| world.sim.add_vm(vm))?)
}

/// Creates the objects in the world's namespace, with the status that they have. Each Machine gets
/// new bootstrap data. Kinds that capve does not watch are left out.
pub async fn load_objects(world: &World, objects: &[Value]) -> Result<()> {
    let (kube, mut uids) = (&world.kube, HashMap::<String, String>::new());
    let (mut deleting, mut secrets) = (Vec::new(), BTreeSet::new());
    for kind in OWNERS_FIRST {
        for object in objects.iter().filter(|object| object["kind"] == kind.name) {
            let renew = |text: String, (old, new): (&String, &String)| text.replace(old, new);
            let text = uids.iter().fold(object.to_string(), renew);
            let object: Value = serde_json::from_str(&text)?;
            let created = kube.create(&anew(kind, &object, &uids)).await?;
            if let Some(status) = status_of(&object, &created) {
                kube.patch_status(kind, object.name(), status).await?;
            }
            let uid = |object: &Value| object.text("/metadata/uid").to_owned();
            uids.extend(Some((uid(&object), uid(&created))).filter(|(old, _)| !old.is_empty()));
            deleting.extend(object.is_deleting().then_some((kind, created)));
            let secret = object["spec"]["bootstrap"]["dataSecretName"].as_str();
            secrets.extend(secret.map(String::from));
        }
    }
    for name in secrets {
        let data = json!({"stringData": {"value": "#cloud-config\n", "format": "cloud-config"}});
        kube.apply(&kind::SECRET.object(&name, data)).await?;
    }
    for (kind, object) in deleting {
        kube.delete(kind, object.name()).await?;
    }
    Ok(())
}

/// The object without what the API server sets, and without the owners and finalizers of
/// controllers that do not run here.
fn anew(kind: Kind, object: &Value, uids: &HashMap<String, String>) -> Value {
    let mut owners = object.items("/metadata/ownerReferences").to_vec();
    owners.retain(|owner| uids.values().any(|uid| owner["uid"] == *uid));
    let mut finalizers = object.items("/metadata/finalizers").to_vec();
    finalizers.retain(|finalizer| !finalizer.text("").starts_with("ipam.cluster.x-k8s.io/"));
    if [kind::CLUSTER, kind::MACHINE].contains(&kind) {
        finalizers = vec![json!(STAND_IN)];
    }
    let metadata = json!({
        "name": object.name(),
        "labels": object["metadata"]["labels"],
        "annotations": object["metadata"]["annotations"],
        "ownerReferences": owners,
        "finalizers": finalizers,
    });
    let body = json!({"metadata": metadata, "spec": object["spec"], "data": object["data"]});
    kind.object(object.name(), body)
}

/// The object's status, as if it had been written for `created` and not brought from a backup.
fn status_of(object: &Value, created: &Value) -> Option<Value> {
    let mut status = object.get("status")?.clone();
    let conditions = status.get_mut("conditions").and_then(Value::as_array_mut);
    let now = json!({
        "lastTransitionTime": created["metadata"]["creationTimestamp"],
        "observedGeneration": created["metadata"]["generation"],
    });
    for condition in conditions.into_iter().flatten() {
        *condition = merged(condition.take(), &now);
    }
    Some(status)
}

/// Checks that these VMs ran all the while, and that no write to one set anything but `allowed`.
pub fn assert_kept_running(world: &World, vmids: &[u32], allowed: &[&str]) {
    for vmid in vmids {
        let vm = world.sim.vm(*vmid).unwrap();
        assert!(vm.running && vm.boots.is_empty(), "{vm:?}");
        let writes = world.proxmox_writes().into_iter();
        for write in writes.filter(|write| write.incarnation == Some(vm.incarnation)) {
            let is_allowed =
                |key: &str| ["node", "vmid", "digest"].contains(&key) || allowed.contains(&key);
            let mut params = write.params.iter();
            assert!(
                write.route.ends_with("/config") && params.all(|(key, _)| is_allowed(key)),
                "{write:?}"
            );
        }
    }
}

/// Waits until the VM has capve's tag, and notes that name `owner` in the world's namespace.
pub async fn marked(world: &World, vmid: u32, owner: &str) -> Result<String> {
    let namespace = format!("- capve-namespace: {}\n", world.kube.namespace());
    let look = || async {
        let vm = world.sim.vm(vmid).context("the VM is gone")?;
        let notes = format!("{}\n", vm.get("description").unwrap_or_default());
        let mut tags = vm.get("tags").unwrap_or_default().split(';');
        let is_named = notes.contains(&namespace) && notes.contains(&format!(": {owner}\n"));
        Ok((is_named && tags.any(|tag| tag == "capve")).then_some(notes))
    };
    world
        .eventually(&format!("VM {vmid} is marked"), look)
        .await
}

/// The names of the ISO files, in order.
pub fn isos(world: &World) -> BTreeSet<String> {
    let isos = world.sim.snapshot().isos.into_iter();
    isos.map(|iso| iso.volid.rsplit('/').next().unwrap().into())
        .collect()
}
