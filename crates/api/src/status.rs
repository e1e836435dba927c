//! Accessors for what the statuses of several kinds have in common.

use crate::{
    Condition, ProxmoxCluster, ProxmoxHostMaintenance, ProxmoxIdentity, ProxmoxImage,
    ProxmoxMachine, ProxmoxWarmPool, ipam::IPAddressClaim,
};

macro_rules! conditions {
    ($($kind:ty),+) => {$(
        impl $kind {
            pub fn conditions(&self) -> &[Condition] {
                self.status.as_ref().map_or(&[], |status| &status.conditions)
            }
        }
    )+};
}
conditions!(
    IPAddressClaim,
    ProxmoxCluster,
    ProxmoxHostMaintenance,
    ProxmoxIdentity,
    ProxmoxImage,
    ProxmoxMachine,
    ProxmoxWarmPool
);

macro_rules! is_provisioned {
    ($($kind:ty),+) => {$(
        impl $kind {
            pub fn is_provisioned(&self) -> bool {
                let status = self.status.as_ref();
                status.and_then(|status| status.initialization.as_ref()?.provisioned) == Some(true)
            }
        }
    )+};
}
is_provisioned!(ProxmoxCluster, ProxmoxMachine);
