//! Small types that clusters and machines share.

use std::{fmt, net::IpAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema::atomic_map;

/// The zone of machines that name none: the cluster's own `ipv4Config` and `ipv6Config`.
pub const DEFAULT_ZONE: &str = "default";

/// A version of the Internet Protocol.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub enum IpFamily {
    #[default]
    #[serde(rename = "IPv4")]
    V4,
    #[serde(rename = "IPv6")]
    V6,
}

impl IpFamily {
    pub const ALL: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(_) => Self::V4,
            IpAddr::V6(_) => Self::V6,
        }
    }

    /// The field of a cluster or zone that holds this family's addresses.
    pub fn config_field(self) -> &'static str {
        match self {
            Self::V4 => "ipv4Config",
            Self::V6 => "ipv6Config",
        }
    }
}

impl fmt::Display for IpFamily {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        })
    }
}

/// Where a Kubernetes API server answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct ApiEndpoint {
    /// IP address or DNS name.
    #[schemars(length(min = 1, max = 512))]
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub host: String,
    /// TCP port, usually 6443.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(range(min = 1))]
    pub port: u16,
}

impl ApiEndpoint {
    /// Whether both host and port are given.
    pub fn is_valid(&self) -> bool {
        !self.host.is_empty() && self.port != 0
    }
}

fn is_zero(port: &u16) -> bool {
    *port == 0
}

/// How far the first provisioning has come.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct Initialization {
    /// True once provisioning has finished. It stays true; later trouble shows in `Ready`.
    pub provisioned: Option<bool>,
}

/// An object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = atomic_map)]
pub struct LocalReference {
    /// Name of the object.
    #[serde(default)]
    pub name: String,
}

/// A Secret, possibly in another namespace.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = atomic_map)]
pub struct SecretReference {
    /// Name of the Secret.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Namespace of the Secret, by default the cluster's. A Secret elsewhere, unless it is in the
    /// manager's namespace, must opt in with the annotation
    /// `capve.cluster.x-k8s.io/allowed-namespaces`.
    pub namespace: Option<String>,
}

/// A ProxmoxIdentity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = atomic_map)]
pub struct IdentityReference {
    /// Name of the ProxmoxIdentity, which must admit the cluster's namespace.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// What a VM takes, as a ProxmoxIdentity's limits count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct VmSize {
    /// Virtual CPUs: sockets times cores.
    pub cpu: u64,
    /// Memory in MiB.
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u64,
    /// The full size of all disks, in GiB.
    #[serde(rename = "diskGiB")]
    pub disk_gib: u64,
}
