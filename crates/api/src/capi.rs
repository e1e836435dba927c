//! The parts of Cluster API's `v1beta2` objects that capve reads, and the names of its contract.
//!
//! The types are partial: patch these objects, never replace them.

use kube::CustomResource;
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::skip_serializing_none;

use crate::{ApiEndpoint, FailureDomainStatus, LocalReference};

pub const GROUP: &str = "cluster.x-k8s.io";

pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
pub const CONTROL_PLANE_NAME_LABEL: &str = "cluster.x-k8s.io/control-plane-name";
pub const DEPLOYMENT_NAME_LABEL: &str = "cluster.x-k8s.io/deployment-name";
pub const SET_NAME_LABEL: &str = "cluster.x-k8s.io/set-name";
pub const POOL_NAME_LABEL: &str = "cluster.x-k8s.io/pool-name";
pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";
pub const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";
pub const MOVE_HIERARCHY_LABEL: &str = "clusterctl.cluster.x-k8s.io/move-hierarchy";

pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
pub const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";
pub const REMEDIATE_ANNOTATION: &str = "cluster.x-k8s.io/remediate-machine";
pub const DELETE_FOR_MOVE_ANNOTATION: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
pub const BLOCK_MOVE_ANNOTATION: &str = "clusterctl.cluster.x-k8s.io/block-move";
pub const TOPOLOGY_DRY_RUN_ANNOTATION: &str = "topology.cluster.x-k8s.io/dry-run";

/// A Kubernetes version as Cluster API stores it: its webhooks add a missing `v`.
pub fn normal_version(version: &str) -> String {
    format!("v{}", version.trim_start_matches('v'))
}

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "Cluster",
    namespaced,
    status = "ClusterStatus",
    schema = "disabled",
    derive = "Default",
    derive = "PartialEq"
)]
pub struct ClusterSpec {
    pub paused: Option<bool>,
    pub control_plane_endpoint: Option<ApiEndpoint>,
    pub infrastructure_ref: Option<ContractReference>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    pub initialization: Option<ClusterInitialization>,
    pub control_plane: Option<Replicas>,
    /// Core's copy of the ProxmoxCluster's, which the control plane chooses from.
    pub failure_domains: Option<Vec<FailureDomainStatus>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterInitialization {
    pub infrastructure_provisioned: Option<bool>,
    pub control_plane_initialized: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    pub desired_replicas: Option<i32>,
}

impl Cluster {
    pub fn is_paused(&self) -> bool {
        self.spec.paused == Some(true)
    }

    pub fn is_infrastructure_provisioned(&self) -> bool {
        self.status
            .as_ref()
            .and_then(|status| status.initialization.as_ref()?.infrastructure_provisioned)
            == Some(true)
    }
}

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "Machine",
    namespaced,
    status = "MachineStatus",
    schema = "disabled",
    derive = "Default",
    derive = "PartialEq"
)]
pub struct MachineSpec {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_name: String,
    #[serde(default)]
    pub bootstrap: Bootstrap,
    #[serde(default)]
    pub infrastructure_ref: ContractReference,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    pub version: Option<String>,
    pub failure_domain: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bootstrap {
    pub data_secret_name: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineStatus {
    pub node_ref: Option<LocalReference>,
    /// Only [`HEALTH_CHECKED`] and [`REMEDIATED`]: the others are many, and change often.
    #[serde(
        default,
        deserialize_with = "of_remediation",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub conditions: Vec<MachineCondition>,
}

/// A Machine has this condition once a MachineHealthCheck covers it.
pub const HEALTH_CHECKED: &str = "HealthCheckSucceeded";
/// Its owner's word on replacing it.
pub const REMEDIATED: &str = "OwnerRemediated";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineCondition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub message: String,
}

fn of_remediation<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<MachineCondition>, D::Error> {
    let mut all = Option::<Vec<MachineCondition>>::deserialize(list)?.unwrap_or_default();
    all.retain(|one| [HEALTH_CHECKED, REMEDIATED].contains(&one.type_.as_str()));
    Ok(all)
}

impl Machine {
    /// The Secret with the bootstrap data, once there is one.
    pub fn data_secret_name(&self) -> Option<&str> {
        self.spec
            .bootstrap
            .data_secret_name
            .as_deref()
            .filter(|name| !name.is_empty())
    }

    pub fn condition(&self, type_: &str) -> Option<&MachineCondition> {
        let mut all = self.status.as_ref()?.conditions.iter();
        all.find(|condition| condition.type_ == type_)
    }

    /// The machine's Node, once it has joined.
    pub fn node_name(&self) -> Option<&str> {
        let node = self.status.as_ref()?.node_ref.as_ref()?;
        Some(node.name.as_str()).filter(|name| !name.is_empty())
    }
}

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "MachineDeployment",
    namespaced,
    schema = "disabled",
    derive = "Default",
    derive = "PartialEq"
)]
pub struct MachineDeploymentSpec {
    #[serde(default)]
    pub template: MachineTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineTemplate {
    #[serde(default)]
    pub spec: MachineSpec,
}

/// A reference without a version: the contract label of the CRD supplies that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContractReference {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_group: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
}
