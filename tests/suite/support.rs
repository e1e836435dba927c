//! Routes, waits and checks that the tests of a machine's life share.

use std::io::Write;
use std::path::PathBuf;

use capve_sim::{Request, Vm};
use capve_testbed::{Kind, merged};
use futures::future::try_join_all;
use serde_json::Value;

use crate::prelude::*;

pub const CLONE: &str = "/nodes/{node}/qemu/{vmid}/clone";
pub const CONFIG: &str = "/nodes/{node}/qemu/{vmid}/config";
pub const DOWNLOAD: &str = "/nodes/{node}/storage/{storage}/download-url";
pub const MIGRATE: &str = "/nodes/{node}/qemu/{vmid}/migrate";
pub const START: &str = "/nodes/{node}/qemu/{vmid}/status/start";
pub const STOP: &str = "/nodes/{node}/qemu/{vmid}/status/stop";
pub const UPLOAD: &str = "/nodes/{node}/storage/{storage}/upload";
pub const VM: &str = "/nodes/{node}/qemu/{vmid}";

/// A spec that confines a machine to one host.
pub fn on(host: &str) -> Value {
    json!({"allowedNodes": [host]})
}

/// A spec that leaves one VMID to choose.
pub fn at(vmid: u32) -> Value {
    json!({"vmIDRange": {"start": vmid, "end": vmid}})
}

/// The requests of one call, oldest first.
pub fn sent(world: &World, method: &str, route: &str) -> Vec<Request> {
    let mut requests = world.sim.requests();
    requests.retain(|request| request.is(method, route));
    requests
}

/// Waits until the machine is provisioned, checks that its VM runs from the machine's own seed,
/// and returns the VM.
pub async fn booted(world: &World, name: &str) -> Result<Vm> {
    let machine = world.provisioned(name).await?;
    let vm = world.vm(name).await?;
    let provider_id = machine.text("/spec/providerID");
    assert!(vm.running, "{name}");
    assert_eq!(
        provider_id,
        format!("proxmox://{}", vm.uuid().unwrap_or_default())
    );
    assert_eq!(vm.refused_boots, [""; 0], "{name}");
    let boot = &vm.boots[0];
    assert_eq!(boot.cidata_drives.len(), 1, "{name}");
    assert!(
        boot.seed_text("meta-data")
            .unwrap_or_default()
            .contains(provider_id)
    );
    let network = boot.seed_text("network-config").unwrap_or_default();
    assert!(network.contains(&format!("{}/", machine.addresses()[0])));
    Ok(vm)
}

/// [`booted`] for each machine. Also checks that no other VM was made.
pub async fn only_booted(world: &World, names: &[&str]) -> Result<Vec<Vm>> {
    let vms = try_join_all(names.iter().map(|name| booted(world, name))).await?;
    let made = world.sim.snapshot().created().len();
    if made != names.len() {
        return world.fail(&format!("{made} VMs for {names:?}")).await;
    }
    Ok(vms)
}

/// Lets the machine's Node join, and waits until its seed is gone from the VM and the storage.
pub async fn joined(world: &World, name: &str) -> Result<()> {
    world.join(name).await?;
    world.reason(name, "SeedEjected").await.map(drop)
}

/// Waits until a condition of the machine has this reason and these words, and returns its message.
pub async fn says(world: &World, name: &str, reason: &str, words: &str) -> Result<String> {
    let look = || async {
        let message = world.reason(name, reason).await?;
        Ok(message.contains(words).then_some(message))
    };
    let what = format!("{name} reports {reason} with {words:?}");
    world.eventually(&what, look).await
}

/// Waits for an event with this reason and these words, on any object.
pub async fn warned(world: &World, reason: &str, words: &str) -> Result<()> {
    let look = || async {
        let events = world.kube.list(kind::EVENT).await?;
        let is_it =
            |event: &Value| event["reason"] == reason && event.text("/message").contains(words);
        Ok(events.iter().any(is_it).then_some(()))
    };
    (world.eventually(&format!("an event says {reason} with {words:?}"), look)).await
}

/// The first request that lacked a privilege. Asking a guest why its Node is late needs an optional
/// one, and on a busy machine any Node can be late.
pub fn needed_but_refused(world: &World) -> Option<Request> {
    let is_optional = |request: &Request| {
        ["/agent/ping", "/agent/file-read"]
            .iter()
            .any(|call| request.route.ends_with(call))
    };
    let mut requests = world.sim.requests().into_iter();
    requests.find(|request| request.status == Some(403) && !is_optional(request))
}

/// Sets an annotation of a ProxmoxMachine; `null` removes it.
pub async fn annotate(world: &World, name: &str, key: &str, value: Value) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {key: value}}});
    let machine = world.kube.patch(kind::PROXMOX_MACHINE, name, patch).await;
    machine.map(drop)
}

/// What a backup holds of an object.
pub fn backup(object: &Value) -> Value {
    let lost = json!({"uid": null, "resourceVersion": null, "managedFields": null});
    merged(object.clone(), &json!({"metadata": lost, "status": null}))
}

/// Deletes the cluster, and checks that nothing of it is left.
pub async fn clean_end(world: &World) -> Result<()> {
    world.delete_cluster(CLUSTER).await?;
    world.assert_nothing_left().await
}

/// Checks that Proxmox refused no write, and that no task failed.
pub async fn assert_nothing_refused(world: &World) -> Result<()> {
    let refusals = world.proxmox_writes().into_iter().filter_map(|r| r.error);
    let ends = world.sim.snapshot().tasks.into_iter();
    let failures = ends.filter_map(|task| task.exit_status.filter(|end| end != "OK"));
    match refusals.chain(failures).next() {
        Some(error) => world.fail(&format!("Proxmox said {error:?}")).await,
        None => Ok(()),
    }
}

/// Runs a command of capve as an administrator, with `input` as what is typed.
pub async fn capve(world: &World, words: &str, input: &str) -> Result<String> {
    let mut command = world.capve();
    command
        .args(words.split_whitespace())
        .env("KUBECONFIG", world.bed.kubeconfig())
        .env("PROXMOX_ROOT_CA", world.sim.ca_pem());
    world.sandbox.run(command, input).await
}

/// Creates a ProxmoxHostMaintenance, and returns its name.
pub async fn maintain(world: &World, host: &str, mut spec: Value) -> Result<String> {
    let name = format!("{}-{host}", world.kube.namespace());
    spec["host"] = host.into();
    world.maintenance(&name, spec).await.map(|_| name)
}

pub async fn lacks_condition(world: &World, name: &str, condition: &str) -> Result<()> {
    let what = format!("has no condition {condition}");
    let lacks = |machine: &Value| machine.condition(condition).is_null();
    (world.until(kind::PROXMOX_MACHINE, name, &what, lacks).await).map(drop)
}

/// A file of the outside data. Without that data, says that `test` is skipped.
pub fn shared_data(test: &str, file: &str) -> Result<Option<PathBuf>> {
    let directory = std::env::var_os("CAPVE_SHARED_DATA");
    if directory.is_none() {
        let line = format!("SKIPPED {test}: CAPVE_SHARED_DATA is not set\n");
        std::io::stderr().write_all(line.as_bytes())?;
    }
    Ok(directory.map(|directory| PathBuf::from(directory).join(file)))
}

pub const IN_CLUSTER_POOL: Kind = Kind {
    api_version: "ipam.cluster.x-k8s.io/v1alpha2",
    name: "InClusterIPPool",
};

/// Makes a pool of the in-cluster IPAM provider, under a CRD that takes anything.
pub async fn in_cluster_pool(world: &World, name: &str, body: Value) -> Result<Value> {
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = json!({
        "group": IN_CLUSTER_POOL.group(),
        "scope": "Namespaced",
        "names": {"kind": IN_CLUSTER_POOL.name, "plural": "inclusterippools"},
        "versions": [{
            "name": "v1alpha2", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": anything},
        }],
    });
    let crd = kind::CRD.object(
        "inclusterippools.ipam.cluster.x-k8s.io",
        json!({"spec": spec}),
    );
    world.bed.install_crds(&[crd]).await?;
    world.kube.create(&IN_CLUSTER_POOL.object(name, body)).await
}
