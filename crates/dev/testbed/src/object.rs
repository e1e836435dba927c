//! Kubernetes objects as plain JSON, so that tests see what a user sees and not capve's types.

use std::fmt;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// The label that names an object's Cluster.
pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";

/// A kind of object, at the version that the bed speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// The kinds that tests name.
pub mod kind {
    use super::Kind;

    const fn kind(api_version: &'static str, name: &'static str) -> Kind {
        Kind { api_version, name }
    }

    const CORE: &str = "cluster.x-k8s.io/v1beta2";
    const IPAM: &str = "ipam.cluster.x-k8s.io/v1beta2";
    const PROXMOX: &str = "infrastructure.cluster.x-k8s.io/v1alpha2";

    pub const CLUSTER: Kind = kind(CORE, "Cluster");
    pub const MACHINE: Kind = kind(CORE, "Machine");
    pub const MACHINE_DEPLOYMENT: Kind = kind(CORE, "MachineDeployment");
    pub const MACHINE_POOL: Kind = kind(CORE, "MachinePool");
    pub const CONTROL_PLANE: Kind = kind(
        "controlplane.cluster.x-k8s.io/v1beta2",
        "KubeadmControlPlane",
    );
    pub const CLAIM: Kind = kind(IPAM, "IPAddressClaim");
    pub const ADDRESS: Kind = kind(IPAM, "IPAddress");
    pub const PROXMOX_CLUSTER: Kind = kind(PROXMOX, "ProxmoxCluster");
    pub const MAINTENANCE: Kind = kind(PROXMOX, "ProxmoxHostMaintenance");
    pub const PROXMOX_IDENTITY: Kind = kind(PROXMOX, "ProxmoxIdentity");
    pub const PROXMOX_IMAGE: Kind = kind(PROXMOX, "ProxmoxImage");
    pub const PROXMOX_MACHINE: Kind = kind(PROXMOX, "ProxmoxMachine");
    pub const PROXMOX_MACHINE_TEMPLATE: Kind = kind(PROXMOX, "ProxmoxMachineTemplate");
    pub const WARM_POOL: Kind = kind(PROXMOX, "ProxmoxWarmPool");
    pub const CONFIG_MAP: Kind = kind("v1", "ConfigMap");
    pub const EVENT: Kind = kind("v1", "Event");
    pub const NAMESPACE: Kind = kind("v1", "Namespace");
    pub const NODE: Kind = kind("v1", "Node");
    pub const POD: Kind = kind("v1", "Pod");
    pub const SECRET: Kind = kind("v1", "Secret");
    pub const SERVICE: Kind = kind("v1", "Service");
    pub const SERVICE_ACCOUNT: Kind = kind("v1", "ServiceAccount");
    pub const DEPLOYMENT: Kind = kind("apps/v1", "Deployment");
    pub const LEASE: Kind = kind("coordination.k8s.io/v1", "Lease");
    pub const CRD: Kind = kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
}

impl Kind {
    pub fn group(self) -> &'static str {
        self.api_version.split_once('/').unwrap_or_default().0
    }

    /// An object of this kind: `body` with a type and a name.
    pub fn object(self, name: &str, body: Value) -> Value {
        let head =
            json!({"apiVersion": self.api_version, "kind": self.name, "metadata": {"name": name}});
        merged(head, &body)
    }

    /// A reference in the form of Cluster API's contract.
    pub fn reference(self, name: &str) -> Value {
        json!({"apiGroup": self.group(), "kind": self.name, "name": name})
    }
}

/// `base` under a JSON merge patch: maps merge, lists are replaced, and `null` removes.
pub fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// Shorthands for reading an object. What is absent reads as empty.
pub trait Object {
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;
    /// The list at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];
    /// The condition of this type, or `null`.
    fn condition(&self, name: &str) -> &Value;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn is_true(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    /// The `InternalIP` addresses in the status.
    fn addresses(&self) -> Vec<&str> {
        let all = self.items("/status/addresses").iter();
        all.filter(|address| address["type"] == "InternalIP")
            .map(|address| address.text("/address"))
            .collect()
    }

    fn is_provisioned(&self) -> bool;

    /// Whether a ProxmoxWarmPool has the spares that its spec asks for, and no others.
    fn is_full(&self) -> bool;

    /// The VMID of a ProxmoxMachine.
    fn vmid(&self) -> Result<u32>;

    /// An owner reference that makes this object the controller of another.
    fn as_owner(&self) -> Value {
        json!({
            "apiVersion": self.text("/apiVersion"),
            "kind": self.text("/kind"),
            "name": self.name(),
            "uid": self.text("/metadata/uid"),
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    fn condition(&self, name: &str) -> &Value {
        let mut conditions = self.items("/status/conditions").iter();
        conditions
            .find(|condition| condition["type"] == name)
            .unwrap_or(&Value::Null)
    }

    fn is_provisioned(&self) -> bool {
        self["status"]["initialization"]["provisioned"] == true
    }

    fn is_full(&self) -> bool {
        self.is_true("Ready")
            && self.condition("Ready")["observedGeneration"] == self["metadata"]["generation"]
            && self["spec"]["replicas"] == self.items("/status/spares").len()
    }

    fn vmid(&self) -> Result<u32> {
        let vmid = self["spec"]["virtualMachineID"].as_u64();
        Ok(vmid.context("the machine has no VMID")?.try_into()?)
    }
}

/// The documents of a YAML stream.
pub fn parse_yaml(text: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(text)?;
    Ok(documents.into_iter().filter(Value::is_object).collect())
}

/// Objects as one YAML stream.
pub fn yaml_stream(objects: &[Value]) -> String {
    let documents = objects.iter();
    documents.map(|object| format!("---\n{object}\n")).collect()
}

/// The objects in a YAML file, or in all YAML files of a directory.
pub fn read_yaml(path: &Path) -> Result<Vec<Value>> {
    let context = || format!("reading {}", path.display());
    if !path.is_dir() {
        return parse_yaml(&fs::read_to_string(path).with_context(context)?).with_context(context);
    }
    let mut objects = Vec::new();
    for entry in fs::read_dir(path).with_context(context)? {
        let file = entry?.path();
        if file
            .extension()
            .is_some_and(|extension| extension == "yaml")
        {
            objects.extend(read_yaml(&file)?);
        }
    }
    Ok(objects)
}
