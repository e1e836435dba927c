//! The templates from which Cluster API makes ProxmoxClusters and ProxmoxMachines.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema::{keyed_by, rule};
use crate::{Condition, ProxmoxClusterSpec, ProxmoxMachineSpec};

/// What the user asks of a cluster template.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "ProxmoxClusterTemplate",
    doc = "The pattern from which a ClusterClass makes ProxmoxClusters.",
    namespaced,
    derive = "Default",
    derive = "PartialEq",
    category = "cluster-api",
    shortname = "pct"
)]
pub struct ProxmoxClusterTemplateSpec {
    /// The ProxmoxCluster to make.
    pub template: ProxmoxClusterTemplateResource,
}

/// A ProxmoxCluster that is yet to be made.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxmoxClusterTemplateResource {
    /// Labels and annotations for each cluster.
    pub metadata: Option<TemplateMetadata>,
    /// The spec of each cluster.
    pub spec: ProxmoxClusterSpec,
}

/// What the user asks of a machine template.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "ProxmoxMachineTemplate",
    doc = "The pattern from which a control plane or a MachineDeployment makes ProxmoxMachines.",
    namespaced,
    status = "ProxmoxMachineTemplateStatus",
    derive = "Default",
    derive = "PartialEq",
    category = "cluster-api",
    shortname = "pmt",
    printcolumn(name = "CPU", type_ = "string", json_path = ".status.capacity.cpu"),
    printcolumn(
        name = "Memory",
        type_ = "string",
        json_path = ".status.capacity.memory"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
pub struct ProxmoxMachineTemplateSpec {
    /// The ProxmoxMachine to make.
    pub template: ProxmoxMachineTemplateResource,
}

/// A ProxmoxMachine that is yet to be made.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = rule(
        "!has(self.spec.providerID)",
        "spec.providerID belongs to one machine: remove it from the template"
    ),
    transform = rule(
        "!has(self.spec.virtualMachineID) || self.spec.virtualMachineID <= 0",
        "spec.virtualMachineID belongs to one machine: remove it from the template, or use vmIDRange"
    )
)]
pub struct ProxmoxMachineTemplateResource {
    /// Labels and annotations for each machine.
    pub metadata: Option<TemplateMetadata>,
    /// The spec of each machine, without `providerID` and `virtualMachineID`.
    pub spec: ProxmoxMachineSpec,
}

/// Metadata for the objects that are made from a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateMetadata {
    /// Labels to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// What a Node made from the template will be like. The autoscaler needs it to scale from zero.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxmoxMachineTemplateStatus {
    /// The Node's resources, such as `cpu` and `memory`, as quantities.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity: BTreeMap<String, String>,
    /// The Node's platform.
    pub node_info: Option<NodeInfo>,
    /// `TemplateFound`, which appears only while the Proxmox template is missing or cannot be read.
    #[schemars(length(max = 32), transform = keyed_by("type"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// The platform of a Node.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeInfo {
    /// CPU architecture as Kubernetes names it, such as `amd64` or `arm64`.
    pub architecture: Option<String>,
    /// Operating system as Kubernetes names it, such as `linux`.
    pub operating_system: Option<String>,
}
