//! The changes to the default template that an emulated guest without a network forces.
//!
//! docs/development/real-guests.md lists them.

use anyhow::{Context, Result};
use capve_testbed::{Object, merged};
use serde_json::{Value, json};

use crate::image::{Image, REPOSITORY};

const PATCHES: &str = "/etc/kubernetes/patches";
/// Those of the controller manager that the scenario needs.
const CONTROLLERS: &str = "bootstrapsigner,csrapproving,csrsigning,serviceaccount";

/// Changes one object of a generated cluster.
pub fn adapt(object: Value, image: &Image) -> Result<Value> {
    let change = match object.text("/kind") {
        "KubeadmControlPlane" => {
            let config = object.pointer("/spec/kubeadmConfigSpec");
            let config = config.context("the control plane has no kubeadmConfigSpec")?;
            json!({"kubeadmConfigSpec": control_plane(config, image)})
        }
        "KubeadmConfigTemplate" => json!({"template": {"spec": {"joinConfiguration": node()}}}),
        _ => return Ok(object),
    };
    Ok(merged(object, &json!({"spec": change})))
}

fn node() -> Value {
    json!({
        "nodeRegistration": {"imagePullPolicy": "Never", "ignorePreflightErrors": ["NumCPU"]},
        "timeouts": {
            "controlPlaneComponentHealthCheckSeconds": 1200,
            "kubeletHealthCheckSeconds": 1200,
            "kubernetesAPICallSeconds": 600,
        },
    })
}

fn control_plane(config: &Value, image: &Image) -> Value {
    let mut files = config.items("/files").to_vec();
    files.extend(probe_patches());
    let init = json!({
        "skipPhases": ["addon/coredns", "addon/kube-proxy"],
        "patches": {"directory": PATCHES},
    });
    // A slow leader would lose its lease and exit.
    let no_election = argument("leader-elect", "false");
    // etcd derives its limit for a request from this.
    let patient = argument("election-timeout", "30000");
    json!({
        "files": files,
        "initConfiguration": merged(node(), &init),
        "joinConfiguration": node(),
        "clusterConfiguration": {
            "imageRepository": REPOSITORY,
            "encryptionAlgorithm": "ECDSA-P256",
            "etcd": {"local": {"imageTag": image.etcd_version, "extraArgs": [patient]}},
            "controllerManager": {"extraArgs": [no_election, argument("controllers", CONTROLLERS)]},
            "scheduler": {"extraArgs": [no_election]},
        },
    })
}

fn argument(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

/// Removes the probes, which would keep a slow program busy and then restart it.
fn probe_patches() -> [Value; 4] {
    let programs = [
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
    ];
    programs.map(|name| {
        let container = json!({
            "name": name, "livenessProbe": null, "readinessProbe": null, "startupProbe": null,
        });
        let patch = format!("{:#}", json!({"spec": {"containers": [container]}}));
        json!({"path": format!("{PATCHES}/{name}.json"), "content": patch})
    })
}
