//! ProxmoxWarmPool: clones that wait for a machine.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Condition;
use crate::schema::{atomic_list, keyed_by, rule};

/// The spares' records share one annotation, whose size Kubernetes limits.
pub const MAX_SPARES: u32 = 100;

/// What the user asks of a warm pool. Name either a `machineDeployment` or a `machineTemplate`.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "ProxmoxWarmPool",
    doc = "Spare VMs, cloned and never started, which new machines of the namespace take in place of a clone.",
    namespaced,
    status = "ProxmoxWarmPoolStatus",
    derive = "Default",
    derive = "PartialEq",
    category = "cluster-api",
    category = "proxmox",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas"
    ),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(
        name = "State",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[schemars(
    transform = rule(
        "has(self.machineDeployment) != has(self.machineTemplate)",
        "set either machineDeployment or machineTemplate"
    ),
    transform = rule(
        "!has(self.failureDomain) || !has(self.machineDeployment)",
        "a MachineDeployment has its own failure domain: remove failureDomain"
    ),
    transform = rule(
        "!has(self.kubernetesVersion) || !has(self.machineDeployment)",
        "a MachineDeployment has its own version: remove kubernetesVersion"
    )
)]
pub struct ProxmoxWarmPoolSpec {
    /// The Cluster whose credentials, hosts and defaults are used. The pool moves with it, and is
    /// deleted with it.
    #[schemars(length(min = 1, max = 63), transform = rule("self == oldSelf", "clusterName cannot change: make a new ProxmoxWarmPool"))]
    pub cluster_name: String,
    /// How many spares to keep.
    #[schemars(range(max = MAX_SPARES))]
    pub replicas: u32,
    /// The MachineDeployment whose present template and failure domain the spares follow.
    #[schemars(length(min = 1, max = 253))]
    pub machine_deployment: Option<String>,
    /// The ProxmoxMachineTemplate that the spares are made for.
    #[schemars(length(min = 1, max = 253))]
    pub machine_template: Option<String>,
    /// With `machineTemplate`, the failure domain that the spares are kept in.
    #[schemars(length(min = 1, max = 256))]
    pub failure_domain: Option<String>,
    /// With a `machineTemplate` that chooses its source by version, the version to keep spares of.
    #[schemars(regex(pattern = crate::schema::KUBERNETES_VERSION))]
    pub kubernetes_version: Option<String>,
}

/// What was last observed of a warm pool.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxmoxWarmPoolStatus {
    /// `Ready` says that the pool is full, and `Paused`.
    #[schemars(length(max = 32), transform = keyed_by("type"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The spares that are ready or being made.
    pub replicas: Option<u32>,
    /// The spares that a machine can take now.
    pub ready_replicas: Option<u32>,
    /// Every spare, those on their way out included.
    #[schemars(transform = atomic_list)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spares: Vec<SpareStatus>,
}

/// One spare VM.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpareStatus {
    /// Its host, once one is chosen.
    pub node: Option<String>,
    /// Its VMID, once one is chosen.
    #[serde(rename = "virtualMachineID")]
    pub virtual_machine_id: Option<i64>,
    /// `Ready`, the step under way, or what is wrong.
    pub reason: String,
}
