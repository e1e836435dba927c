//! The keys of the caches' secondary indexes.

use std::net::IpAddr;

use super::Object;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Box<str>);

impl Key {
    /// Objects that carry this cluster's name label.
    pub fn cluster(namespace: &str, cluster: &str) -> Self {
        Self(format!("c/{namespace}/{cluster}").into())
    }

    /// Objects with an owner reference to this object. It goes by name, as UIDs change in a move.
    pub fn owner(namespace: &str, kind: &str, name: &str) -> Self {
        Self(format!("o/{namespace}/{kind}/{name}").into())
    }

    /// [`Self::owner`] for an owner of kind `O`.
    pub(crate) fn owned_by<O: Object>(namespace: &str, name: &str) -> Self {
        Self::owner(namespace, &O::kind(&()), name)
    }

    /// ProxmoxMachines with this providerID, in any case and any namespace.
    pub fn provider_id(provider_id: &str) -> Self {
        Self(format!("p/{}", provider_id.to_lowercase()).into())
    }

    /// ProxmoxMachines whose providerID is this UUID, and tombstones, images and pools whose records hold it.
    pub(crate) fn uuid(uuid: uuid::Uuid) -> Self {
        Self::provider_id(&format!("{}{uuid}", capve_api::names::PROVIDER_ID_PREFIX))
    }

    /// ProxmoxMachines with this `virtualMachineID`, at any site.
    pub fn vmid(vmid: impl Into<i64>) -> Self {
        Self(format!("v/{}", vmid.into()).into())
    }

    /// ProxmoxMachines that may use a ProxmoxImage, which a failure domain can name for them.
    pub fn image_users(namespace: &str) -> Self {
        Self(format!("i/{namespace}").into())
    }

    /// The ProxmoxImages of a namespace.
    pub(crate) fn images(namespace: &str) -> Self {
        Self(format!("m/{namespace}").into())
    }

    /// The ProxmoxWarmPools of a namespace.
    pub(crate) fn warm_pools(namespace: &str) -> Self {
        Self(format!("n/{namespace}").into())
    }

    /// ProxmoxClusters and shared ProxmoxImages that name this ProxmoxIdentity.
    pub(crate) fn identity(name: &str) -> Self {
        Self(format!("t/{name}").into())
    }

    /// ProxmoxIdentities that name this Secret.
    pub(crate) fn secret(name: &str) -> Self {
        Self(format!("s/{name}").into())
    }

    /// IPAddresses given to this claim.
    pub fn claim(namespace: &str, claim: &str) -> Self {
        Self(format!("l/{namespace}/{claim}").into())
    }

    /// Objects that use this address, in any namespace: IPAddresses, ProxmoxMachines that report
    /// it, and clusters whose endpoint or gateway it is.
    pub fn address(address: IpAddr) -> Self {
        Self(format!("a/{address}").into())
    }

    /// Claims on a cluster's ranges that have been told to wait.
    pub fn waiting() -> Self {
        Self("w".into())
    }

    /// Claims on the ranges of this ProxmoxCluster.
    pub fn pool(namespace: &str, proxmox_cluster: &str) -> Self {
        Self(format!("r/{namespace}/{proxmox_cluster}").into())
    }
}
