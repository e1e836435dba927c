//! ProxmoxImage: a disk image that Proxmox downloads and keeps as a template.

use capve_proxmox_types::grammar::LEAST_MEMORY_MIB;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Condition, DiskFormat, IdentityReference, SecretReference, VmIdRange, capi,
    schema::{KUBERNETES_VERSION, atomic_list, keyed_by, rule, set},
};

/// What the user asks of an image. After a change the templates are built anew, and the old ones
/// are removed once no machine that was made from them is left.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "ProxmoxImage",
    doc = "A disk image that Proxmox downloads and keeps as a template for machines.",
    namespaced,
    status = "ProxmoxImageStatus",
    derive = "Default",
    derive = "PartialEq",
    category = "cluster-api",
    category = "proxmox",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(
        name = "Version",
        type_ = "string",
        json_path = ".spec.kubernetesVersion"
    ),
    printcolumn(name = "Storage", type_ = "string", json_path = ".spec.storage"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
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
#[schemars(transform = rule(
    "has(self.failureDomain) == has(oldSelf.failureDomain) && (!has(self.failureDomain) || self.failureDomain == oldSelf.failureDomain)",
    "failureDomain cannot change: make a new ProxmoxImage"
))]
#[schemars(
    transform = rule("has(self.clusterName) == has(oldSelf.clusterName)", "clusterName cannot change: make a new ProxmoxImage"),
    transform = rule(
        "[has(self.clusterName), has(self.credentialsRef), has(self.identityRef)].filter(given, given).size() <= 1",
        "set at most one of clusterName, credentialsRef and identityRef"
    ),
    transform = rule("!has(self.failureDomain) || has(self.clusterName)", "failureDomain needs clusterName: set that, or name the site's credentials instead")
)]
pub struct ProxmoxImageSpec {
    /// The Cluster whose credentials are used. The image moves with it, and is deleted with it.
    /// Without it the image is shared: it belongs to the namespace, and outlives its clusters.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 63), transform = rule("self == oldSelf", "clusterName cannot change: make a new ProxmoxImage"))]
    pub cluster_name: String,
    /// For a shared image, the Secret with the Proxmox URL and API token. By default the manager's own
    /// are used.
    pub credentials_ref: Option<SecretReference>,
    /// For a shared image, a ProxmoxIdentity that gives the credentials, and confines the templates.
    pub identity_ref: Option<IdentityReference>,
    /// The Kubernetes version in the image, such as `v1.34.3`. A machine's `imageSelector` goes by it,
    /// and a Machine of another version gets a warning.
    #[schemars(regex(pattern = KUBERNETES_VERSION))]
    pub kubernetes_version: Option<String>,
    /// The failure domain on whose site the templates are kept. By default the cluster's default site.
    #[schemars(length(min = 1, max = 256))]
    pub failure_domain: Option<String>,
    /// Where the Proxmox hosts can download the image, which must not be compressed.
    #[schemars(length(max = 4096), transform = rule(
        "self.startsWith('https://') || self.startsWith('http://')",
        "url is not a web address: begin it with https:// or http://"
    ))]
    pub url: String,
    /// The file's checksum in hexadecimal, with or without its algorithm, as in `sha256:9f86…`.
    /// MD5, SHA-1 and SHA-2 are possible.
    #[schemars(length(min = 32, max = 256))]
    pub checksum: String,
    /// The file's format. By default the URL's ending tells, and `.img` is taken for `qcow2`.
    pub format: Option<DiskFormat>,
    /// Storage for the templates. A shared one gets one template, a local one gets one on each host.
    #[schemars(length(min = 1))]
    pub storage: String,
    /// Storage that holds the download until it is imported. By default the first one with the
    /// content type `import`.
    #[schemars(length(min = 1))]
    pub import_storage: Option<String>,
    /// The hosts that get a template. By default the ProxmoxCluster's `allowedNodes`, or else every
    /// host that has the storage. On a failure domain's own site, the hosts of that site's domains.
    #[schemars(length(max = 256), transform = set)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// Proxmox resource pool that the templates join.
    #[schemars(length(min = 1))]
    pub pool: Option<String>,
    /// The VMIDs that the templates may take.
    #[serde(rename = "vmIDRange")]
    pub vm_id_range: Option<VmIdRange>,
    /// The templates' hardware, which machines inherit. The image is the disk `scsi0`.
    pub hardware: Option<ImageHardware>,
}

impl ProxmoxImageSpec {
    pub fn kubernetes_version(&self) -> Option<String> {
        self.kubernetes_version.as_deref().map(capi::normal_version)
    }

    /// The Cluster that the image belongs to, unless it is shared.
    pub fn cluster(&self) -> Option<&str> {
        Some(&*self.cluster_name).filter(|name| !name.is_empty())
    }
}

/// Hardware of an image's templates.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageHardware {
    /// What the image boots with. By default `BIOS`.
    pub firmware: Option<Firmware>,
    /// QEMU machine type, such as `q35`. By default Proxmox's.
    #[schemars(length(min = 1))]
    pub machine: Option<String>,
    /// CPU model. By default `x86-64-v2-AES`.
    #[schemars(length(min = 1))]
    pub cpu_type: Option<String>,
    /// Number of cores. By default 2.
    #[schemars(range(min = 1))]
    pub num_cores: Option<u32>,
    /// Memory in MiB. By default 2048.
    #[schemars(range(min = LEAST_MEMORY_MIB))]
    #[serde(rename = "memoryMiB")]
    pub memory_mib: Option<u32>,
    /// Bridge of a first network device. Without it, each machine lists its own devices.
    #[schemars(length(min = 1))]
    pub bridge: Option<String>,
}

/// The firmware of a VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Firmware {
    Bios,
    Uefi,
}

/// What was last observed of an image.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxmoxImageStatus {
    /// `Ready` says that machines can be made, `Complete` that every host has its template, and
    /// `Paused`.
    #[schemars(length(max = 32), transform = keyed_by("type"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that machines can be made from, while they can.
    pub ready_generation: Option<i64>,
    /// The Proxmox cluster or lone host that the templates are on, while the credentials work.
    pub site: Option<String>,
    /// The templates, built or on their way.
    #[schemars(transform = atomic_list)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<ImageTemplateStatus>,
}

/// The template on one host.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageTemplateStatus {
    /// The host.
    pub node: String,
    /// The template's VMID, once one is chosen.
    #[serde(rename = "virtualMachineID")]
    pub virtual_machine_id: Option<i64>,
    /// `Ready`, the step under way, or what is wrong.
    pub reason: String,
    /// Details, and what to do.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Percentage of the download or import that is done.
    #[schemars(range(max = 100))]
    pub progress: Option<u8>,
}
