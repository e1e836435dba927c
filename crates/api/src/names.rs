//! The finalizers and annotations that capve reads and writes. Running clusters hold these names,
//! so none may change.

pub const GROUP: &str = "infrastructure.cluster.x-k8s.io";

/// The start of every `spec.providerID`; the VM's SMBIOS UUID follows.
pub const PROVIDER_ID_PREFIX: &str = "proxmox://";

// The finalizers are CAPMOX's, so that either provider can finish what the other began.
pub const MACHINE_FINALIZER: &str = "proxmoxmachine.infrastructure.cluster.x-k8s.io";
pub const CLUSTER_FINALIZER: &str = "proxmoxcluster.infrastructure.cluster.x-k8s.io";
pub const SECRET_FINALIZER: &str = "proxmoxcluster.infrastructure.cluster.x-k8s.io/secret";

pub const IMAGE_FINALIZER: &str = "proxmoximage.infrastructure.cluster.x-k8s.io";
pub const IMAGE_SECRET_FINALIZER: &str = "proxmoximage.infrastructure.cluster.x-k8s.io/secret";
pub const WARM_POOL_FINALIZER: &str = "proxmoxwarmpool.infrastructure.cluster.x-k8s.io";
pub const MAINTENANCE_FINALIZER: &str = "proxmoxhostmaintenance.infrastructure.cluster.x-k8s.io";
pub const IDENTITY_FINALIZER: &str = "proxmoxidentity.infrastructure.cluster.x-k8s.io";
pub const IDENTITY_SECRET_FINALIZER: &str =
    "proxmoxidentity.infrastructure.cluster.x-k8s.io/secret";

/// On a ProxmoxMachine, ProxmoxImage or ProxmoxWarmPool: what the controller chose and cannot observe.
pub const RECORD_ANNOTATION: &str = "capve.cluster.x-k8s.io/record";
/// On a ProxmoxMachine: let the deletion finish although the VM's host is dead.
pub const ABANDON_ANNOTATION: &str = "capve.cluster.x-k8s.io/abandon";
/// On a ProxmoxMachine: migrate its VM to this host. It is removed when the VM is there.
pub const MOVE_TO_ANNOTATION: &str = "capve.cluster.x-k8s.io/move-to";
/// On a ProxmoxCluster or a shared ProxmoxImage: the Proxmox cluster that answered at first contact.
/// On a ProxmoxHostMaintenance: the one that has its host.
pub const PROXMOX_CLUSTER_ANNOTATION: &str = "capve.cluster.x-k8s.io/proxmox-cluster";
/// On a ProxmoxCluster: the same for the credentials of its failure domains.
pub const SITES_ANNOTATION: &str = "capve.cluster.x-k8s.io/sites";
/// On a ProxmoxIdentity: the namespaces that may have VMs under it.
pub const USED_BY_ANNOTATION: &str = "capve.cluster.x-k8s.io/used-by";
/// On a credentials Secret: the other namespaces whose clusters may use it.
pub const ALLOWED_NAMESPACES_ANNOTATION: &str = "capve.cluster.x-k8s.io/allowed-namespaces";
/// On an address pool: the metric of the default route through its gateway.
pub const GATEWAY_METRIC_ANNOTATION: &str = "ipam.capmox.cluster.x-k8s.io/gateway-metric";
/// On any of our objects: what its other API version holds and this one cannot express.
pub const CONVERSION_ANNOTATION: &str = "capve.cluster.x-k8s.io/conversion";
