//! Cluster API's `v1beta2` address claims and addresses.

use kube::CustomResource;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Condition, LocalReference, PoolReference};

pub const GROUP: &str = "ipam.cluster.x-k8s.io";

/// Reasons of a claim's `Ready` condition.
pub const POOL_EXHAUSTED: &str = "PoolExhausted";
pub const POOL_NOT_READY: &str = "PoolNotReady";
pub const ALLOCATION_FAILED: &str = "AllocationFailed";

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "ipam.cluster.x-k8s.io",
    version = "v1beta2",
    kind = "IPAddressClaim",
    plural = "ipaddressclaims",
    namespaced,
    status = "IPAddressClaimStatus",
    schema = "disabled",
    derive = "Default",
    derive = "PartialEq"
)]
pub struct IPAddressClaimSpec {
    pub cluster_name: Option<String>,
    #[serde(default)]
    pub pool_ref: PoolReference,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IPAddressClaimStatus {
    pub address_ref: Option<LocalReference>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl IPAddressClaim {
    /// The IPAddress that fulfils the claim, once there is one.
    pub fn address_name(&self) -> Option<&str> {
        let address = self.status.as_ref()?.address_ref.as_ref()?;
        Some(address.name.as_str()).filter(|name| !name.is_empty())
    }
}

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "ipam.cluster.x-k8s.io",
    version = "v1beta2",
    kind = "IPAddress",
    plural = "ipaddresses",
    namespaced,
    schema = "disabled",
    derive = "Default",
    derive = "PartialEq"
)]
pub struct IPAddressSpec {
    #[serde(default)]
    pub claim_ref: LocalReference,
    #[serde(default)]
    pub pool_ref: PoolReference,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub address: String,
    #[serde(default)]
    pub prefix: u8,
    pub gateway: Option<String>,
}
