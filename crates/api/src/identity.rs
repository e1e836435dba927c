//! ProxmoxIdentity: a token that an administrator lends to namespaces, within a fence and limits.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Condition, VmIdRange, VmSize,
    schema::{TAG, atomic_list, keyed_by, set},
};

const AMOUNT: &str = r"^[0-9]{1,9}(\.[0-9]{1,3})?[MGTP]i?$";

/// Who may use the token, and for what. A list that is left out allows anything, and an empty one
/// nothing.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "ProxmoxIdentity",
    plural = "proxmoxidentities",
    doc = "Proxmox credentials that an administrator lends to namespaces, with limits.",
    status = "ProxmoxIdentityStatus",
    derive = "Default",
    derive = "PartialEq",
    category = "proxmox",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Use",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="WithinLimits")].message"#
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
pub struct ProxmoxIdentitySpec {
    /// The Secret in the manager's namespace with the Proxmox URL and API token. No
    /// `credentialsRef` can reach it any more.
    #[schemars(length(min = 1, max = 253), regex(pattern = "^[a-z0-9][a-z0-9.-]*$"))]
    pub secret_name: String,
    /// The namespaces whose clusters may name the identity. Without it, none may.
    pub allowed_namespaces: Option<AllowedNamespaces>,
    /// The most that all its machines may take together.
    pub limits: Option<Limits>,
    /// The resource pool that every VM joins.
    #[schemars(length(min = 1))]
    pub pool: Option<String>,
    /// The VMIDs that VMs may have. A machine without a range of its own gets this one.
    #[serde(rename = "vmIDRange")]
    pub vm_id_range: Option<VmIdRange>,
    /// The hosts that VMs may be on.
    #[schemars(transform = atomic_list)]
    pub allowed_nodes: Option<Vec<String>>,
    /// The storages for disks, bootstrap ISOs and images.
    #[schemars(transform = atomic_list)]
    pub storages: Option<Vec<String>>,
    /// The bridges that network devices may be connected to.
    #[schemars(transform = atomic_list)]
    pub networks: Option<Vec<AllowedNetwork>>,
    /// The addresses that machines and control planes may be given: ranges, CIDR blocks or single
    /// addresses, of either family.
    #[schemars(transform = atomic_list)]
    pub addresses: Option<Vec<String>>,
    /// The templates that may be cloned. Whatever this says, a VM that is no template may not.
    pub templates: Option<AllowedTemplates>,
    /// Whether ProxmoxImages may be made and used. By default true, unless `templates` is set.
    pub allow_images: Option<bool>,
    /// The PCI resource mappings that may be passed through.
    #[schemars(transform = atomic_list)]
    pub pci_mappings: Option<Vec<String>>,
}

impl ProxmoxIdentitySpec {
    pub fn allows_images(&self) -> bool {
        self.allow_images.unwrap_or(self.templates.is_none())
    }

    /// The VMIDs of the templates, if no other template is allowed.
    pub fn template_ids(&self) -> Option<&[u32]> {
        let templates = self.templates.as_ref()?;
        (templates.names.is_empty() && templates.tags.is_empty()).then_some(&templates.ids)
    }
}

/// The namespaces that are listed, and those that the selector matches.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedNamespaces {
    /// Names of namespaces.
    #[schemars(transform = set)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub list: Vec<String>,
    /// Matches namespaces by their labels. `{}` matches all.
    pub selector: Option<LabelSelector>,
}

/// Each that is left out is unlimited.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// Number of machines.
    pub machines: Option<u32>,
    /// Virtual CPUs.
    pub cpu: Option<u32>,
    /// Memory, with a unit, such as `480Gi`.
    #[schemars(regex(pattern = AMOUNT))]
    pub memory: Option<String>,
    /// The full size of all disks, with a unit, such as `4Ti`.
    #[schemars(regex(pattern = AMOUNT))]
    pub disk: Option<String>,
}

impl Limits {
    /// `memory`, rounded down. One that cannot be read allows nothing.
    pub fn memory_mib(&self) -> Option<u64> {
        Some(bytes(self.memory.as_ref()?).unwrap_or_default() >> 20)
    }

    /// `disk`, likewise.
    pub fn disk_gib(&self) -> Option<u64> {
        Some(bytes(self.disk.as_ref()?).unwrap_or_default() >> 30)
    }
}

pub(crate) fn bytes(amount: &str) -> Option<u64> {
    parse_size::parse_size(amount).ok()
}

/// A bridge or SDN vnet.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedNetwork {
    /// Its name.
    #[schemars(length(min = 1))]
    pub bridge: String,
    /// The VLAN tags that devices may have on it, with 0 for no tag. By default any.
    #[schemars(inner(range(max = 4094)), transform = atomic_list)]
    pub vlans: Option<Vec<u16>>,
}

/// A template must have one of these VMIDs, names or tags.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedTemplates {
    /// VMIDs.
    #[schemars(transform = set)]
    pub ids: Vec<u32>,
    /// Names.
    #[schemars(transform = set)]
    pub names: Vec<String>,
    /// Tags.
    #[schemars(inner(regex(pattern = TAG)), transform = set)]
    pub tags: Vec<String>,
}

/// What was last observed of an identity.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProxmoxIdentityStatus {
    /// `Ready` says that the Secret can be used, and `WithinLimits` shows use against limits.
    #[schemars(length(max = 32), transform = keyed_by("type"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What counts towards the limits.
    pub used: Option<Usage>,
    /// The ProxmoxClusters that name it, as `namespace/name`.
    #[schemars(transform = atomic_list)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
}

/// What some VMs take together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Their number.
    pub machines: u64,
    #[serde(flatten)]
    pub size: VmSize,
}
