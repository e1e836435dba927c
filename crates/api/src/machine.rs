//! ProxmoxMachine: one VM, its template, its hardware and its placement.

use std::collections::BTreeMap;

use capve_proxmox_types::VmId;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    AdditionalVolume, BootVolume, DiskFormat, Disks, Firewall, LocalReference, MachinePhase,
    Network, NetworkDevice, PciDevice, ProxmoxMachineStatus,
    schema::{TAG, atomic_list, rule, set},
};

const PROVIDER_ID: &str =
    "^proxmox://[a-fA-F0-9]{8}-[a-fA-F0-9]{4}-[a-fA-F0-9]{4}-[a-fA-F0-9]{4}-[a-fA-F0-9]{12}$";

/// What the user asks of a machine. Hardware that is left out stays as the template has it.
#[skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "ProxmoxMachine",
    doc = "One Proxmox VM that backs a Cluster API Machine.",
    namespaced,
    status = "ProxmoxMachineStatus",
    derive = "Default",
    derive = "PartialEq",
    category = "cluster-api",
    category = "proxmox",
    shortname = "moxm",
    selectable = ".status.proxmoxNode",
    selectable = ".spec.virtualMachineID",
    printcolumn(
        name = "Cluster",
        type_ = "string",
        json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"
    ),
    printcolumn(
        name = "Site",
        type_ = "string",
        json_path = ".status.site",
        priority = 1
    ),
    printcolumn(name = "Host", type_ = "string", json_path = ".status.proxmoxNode"),
    printcolumn(name = "VMID", type_ = "integer", json_path = ".spec.virtualMachineID"),
    printcolumn(
        name = "Address",
        type_ = "string",
        json_path = r#".status.addresses[?(@.type=="InternalIP")].address"#
    ),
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
#[schemars(
    transform = rule(
        "[has(self.templateID), has(self.templateName), has(self.templateSelector), has(self.imageRef), has(self.imageSelector)].exists_one(given, given)",
        "set exactly one of templateID, templateName, templateSelector, imageRef and imageSelector"
    ),
    transform = rule("self.full || !has(self.format)", "format needs a full clone: set full to true, or remove format"),
    transform = rule("self.full || !has(self.storage)", "storage needs a full clone: set full to true, or remove storage")
)]
pub struct ProxmoxMachineSpec {
    /// VMID of the template to clone.
    #[serde(rename = "templateID")]
    pub template_id: Option<i32>,
    /// Name of the template to clone. Each host may have its own copy under that name.
    #[schemars(length(min = 1))]
    pub template_name: Option<String>,
    /// Finds the template by its tags. Each host may have its own copy.
    pub template_selector: Option<TemplateSelector>,
    /// A ProxmoxImage in this namespace, whose templates are cloned.
    pub image_ref: Option<LocalReference>,
    /// Takes the ProxmoxImage in this namespace whose `kubernetesVersion` is the Machine's. Write `{}`
    /// to choose among all.
    pub image_selector: Option<ImageSelector>,
    /// The host that is expected to hold the template. Only a hint: every host is searched.
    #[schemars(length(min = 1))]
    pub source_node: Option<String>,
    /// Snapshot of the template to clone from.
    pub snap_name: Option<String>,
    /// True copies the template's disks. False makes a linked clone, which is quicker but stays on
    /// the template's storage.
    #[schemars(extend("default" = true))]
    pub full: Option<bool>,
    /// Storage for the disks of a full clone. By default the template's.
    pub storage: Option<String>,
    /// Format for the disks of a full clone. A storage that has only one format ignores it. Disks
    /// that are migrated by way of another storage, or on thick LVM, are raw.
    pub format: Option<DiskFormat>,
    /// Proxmox resource pool that the VM joins.
    pub pool: Option<String>,
    /// Text for the VM's notes. The machine's UUID is added after it.
    pub description: Option<String>,
    /// Proxmox tags to add to the VM.
    #[schemars(length(min = 1), inner(regex(pattern = TAG)), transform = set)]
    pub tags: Vec<String>,
    /// `proxmox://` and the VM's SMBIOS UUID. The controller sets it.
    #[schemars(length(equal = 46), regex(pattern = PROVIDER_ID))]
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// VMID of the VM. The controller chooses one if this is left out, 0 or -1. One that the
    /// machine is created with is never replaced, but you may change it until the VM exists.
    #[serde(rename = "virtualMachineID")]
    pub virtual_machine_id: Option<i64>,
    /// The VMIDs that the controller may choose from.
    #[serde(rename = "vmIDRange")]
    pub vm_id_range: Option<VmIdRange>,
    /// Proxmox hosts that the VM may run on. Replaces the cluster's list.
    #[schemars(transform = set)]
    pub allowed_nodes: Vec<String>,
    /// How strictly machines of one control plane or worker pool are kept on different hosts.
    /// `Preferred`, the default, shares a host when it must. `Required` waits instead.
    pub anti_affinity: Option<AntiAffinity>,
    /// Number of CPU sockets.
    #[schemars(range(min = 1))]
    pub num_sockets: Option<u32>,
    /// Number of cores in each socket.
    #[schemars(range(min = 1))]
    pub num_cores: Option<u32>,
    /// CPU model that the guest sees, such as `host` or `x86-64-v3`.
    #[schemars(length(min = 1))]
    pub cpu_type: Option<String>,
    /// Whether the guest sees a NUMA topology.
    pub numa: Option<bool>,
    /// Memory in MiB. 0 keeps the template's.
    #[schemars(extend("multipleOf" = 8))]
    #[serde(rename = "memoryMiB")]
    pub memory_mib: Option<u32>,
    /// The least memory, in MiB, that ballooning leaves to the guest. 0 removes the balloon device.
    #[serde(rename = "balloonMiB")]
    pub balloon_mib: Option<u32>,
    /// Size of the boot disk, and further disks.
    pub disks: Option<Disks>,
    /// Network devices and routing.
    pub network: Option<Network>,
    /// Enables Proxmox's firewall for the VM, on each network device that does not have `firewall:
    /// false`. The VM does not start before it is in force. Removing this disables it.
    pub firewall: Option<Firewall>,
    /// Host PCI devices to pass through. The VM is placed on a host that has them all.
    #[schemars(length(max = 16), transform = atomic_list)]
    pub pci_devices: Vec<PciDevice>,
    /// Devices to boot from, first to last, such as `scsi0`. By default the template's order is
    /// kept if it reaches a disk.
    #[schemars(
        length(max = 64),
        inner(regex(pattern = "^(ide|sata|scsi|virtio|net|hostpci|usb)[0-9]{1,2}$")),
        transform = atomic_list
    )]
    pub boot_order: Vec<String>,
    /// Further keys of the VM's config, with their values as Proxmox writes them. Allowed are `acpi`,
    /// `agent`, `allow-ksm`, `cpulimit`, `hotplug`, `keyboard`, `localtime`, `ostype`, `rng0`,
    /// `serial0` to `serial3`, `tablet`, `vga` and `watchdog`.
    #[schemars(extend("maxProperties" = 32))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra_config: BTreeMap<String, String>,
    /// Whether Proxmox starts the VM when its host boots.
    pub start_on_host_boot: Option<bool>,
    /// What to do when the VM is found stopped. `Never`, the default, only reports it. `Always`
    /// starts it again.
    pub restart_policy: Option<RestartPolicy>,
    /// How long the guest gets to shut down when the machine is deleted, before the VM is stopped
    /// hard. By default it is stopped at once.
    #[schemars(range(max = 3600))]
    pub shutdown_timeout_seconds: Option<u32>,
    /// Registers the running VM with Proxmox HA, confined to its allowed hosts. Write `{}` for
    /// Proxmox's defaults.
    pub high_availability: Option<HighAvailability>,
    /// What happens to the ISO with the bootstrap data once the Node has joined. `Eject` removes
    /// it, `Scrub` swaps in one without secrets, and `Keep` leaves it. By default cloud-config
    /// guests get `Eject` and others `Scrub`.
    pub seed_policy: Option<SeedPolicy>,
    /// Disables questions to the guest. Provisioning never waits for their answers.
    pub checks: Option<Checks>,
    /// Settings for the guest's meta-data.
    pub metadata_settings: Option<MetadataSettings>,
}

impl ProxmoxMachine {
    pub fn phase(&self) -> MachinePhase {
        let phase = self.status.as_ref().and_then(|status| status.phase);
        phase.unwrap_or(MachinePhase::Waiting)
    }

    /// Whether the status was written for this very object, and not brought along from a backup.
    pub fn has_own_status(&self) -> bool {
        let observed = self
            .status
            .as_ref()
            .and_then(|status| status.observed_uid.as_ref());
        observed.is_some() && observed == self.metadata.uid.as_ref()
    }
}

impl ProxmoxMachineSpec {
    pub fn uses_image(&self) -> bool {
        self.image_ref.is_some() || self.image_selector.is_some()
    }

    /// Whether the Machine's Kubernetes version decides what is cloned.
    pub fn follows_version(&self) -> bool {
        let by_tags = self.template_selector.as_ref();
        self.image_selector.is_some() || by_tags.is_some_and(TemplateSelector::follows_version)
    }

    pub fn is_full_clone(&self) -> bool {
        self.full.unwrap_or(true)
    }

    /// `virtualMachineID`, unless it is one of the ways to write "none".
    pub fn vmid(&self) -> Option<u32> {
        self.virtual_machine_id
            .and_then(|id| u32::try_from(id).ok())
            .filter(|id| *id != 0)
    }

    /// `memoryMiB`, unless it leaves the template's.
    pub fn memory_mib(&self) -> Option<u32> {
        self.memory_mib.filter(|mib| *mib != 0)
    }

    pub fn anti_affinity(&self) -> AntiAffinity {
        self.anti_affinity.unwrap_or_default()
    }

    pub fn enforces_anti_affinity(&self) -> bool {
        matches!(&self.high_availability, Some(ha) if ha.enforce_anti_affinity == Some(true))
    }

    pub fn restart_policy(&self) -> RestartPolicy {
        self.restart_policy.unwrap_or_default()
    }

    pub fn network_devices(&self) -> &[NetworkDevice] {
        self.network
            .as_ref()
            .map_or(&[], |network| &network.network_devices)
    }

    pub fn zone(&self) -> Option<&str> {
        self.network.as_ref()?.zone.as_deref()
    }

    pub fn boot_volume(&self) -> Option<&BootVolume> {
        self.disks.as_ref()?.boot_volume.as_ref()
    }

    pub fn additional_volumes(&self) -> &[AdditionalVolume] {
        self.disks
            .as_ref()
            .map_or(&[], |disks| &disks.additional_volumes)
    }

    pub fn skips_guest_agent(&self) -> bool {
        matches!(&self.checks, Some(checks) if checks.skip_qemu_guest_agent == Some(true))
    }

    /// Cloud-init is asked through the agent, so skipping the agent skips this too.
    pub fn skips_cloud_init_status(&self) -> bool {
        self.skips_guest_agent()
            || matches!(&self.checks, Some(checks) if checks.skip_cloud_init_status == Some(true))
    }
}

/// Finds a template by its tags.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateSelector {
    /// Tags that the template must have. Case does not matter.
    #[schemars(length(min = 1), inner(regex(pattern = TAG)), transform = set)]
    pub match_tags: Vec<String>,
    /// `exact` wants these tags and no others. `uniqueSubset` wants the one template that has them
    /// all. `bestSubset` takes, of those that have them all, the one with the fewest others.
    #[serde(default)]
    pub match_policy: MatchPolicy,
    /// Adds the Machine's Kubernetes version, such as `v1.34.3`, to `matchTags`.
    pub match_kubernetes_version: Option<bool>,
}

impl TemplateSelector {
    pub fn follows_version(&self) -> bool {
        self.match_kubernetes_version == Some(true)
    }
}

/// Finds a ProxmoxImage by the Machine's Kubernetes version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageSelector {
    /// Labels that the image must have too.
    #[schemars(extend("maxProperties" = 16))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
}

/// How a template's tags are compared with a selector's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum MatchPolicy {
    #[default]
    Exact,
    UniqueSubset,
    BestSubset,
}

/// VMIDs from `start` to `end`, both included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("self.end >= self.start", "vmIDRange.end is below start: swap them"))]
pub struct VmIdRange {
    /// The lowest VMID.
    #[schemars(range(min = VmId::MIN.get(), max = VmId::MAX.get()), extend("format" = "int64"))]
    pub start: u32,
    /// The highest VMID.
    #[schemars(range(min = VmId::MIN.get(), max = VmId::MAX.get()), extend("format" = "int64"))]
    pub end: u32,
}

/// How strictly the machines of one group are kept apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum AntiAffinity {
    #[default]
    Preferred,
    Required,
}

/// Whether a stopped VM is started again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum RestartPolicy {
    #[default]
    Never,
    Always,
}

/// What happens to the seed ISO once the Node has joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SeedPolicy {
    Eject,
    Scrub,
    Keep,
}

/// Settings of a Proxmox HA resource.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HighAvailability {
    /// How often HA tries to start the VM again on the same host.
    pub max_restart: Option<u32>,
    /// How often HA then tries another host.
    pub max_relocate: Option<u32>,
    /// Has HA itself keep the machines of one control plane or pool on different hosts, while each
    /// has a spare host to recover on. It needs Proxmox VE 9.
    pub enforce_anti_affinity: Option<bool>,
}

/// Which questions are not put to the guest.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checks {
    /// Never ask cloud-init why a Node is late.
    pub skip_cloud_init_status: Option<bool>,
    /// Never ask the QEMU guest agent why a Node is late.
    pub skip_qemu_guest_agent: Option<bool>,
}

/// Settings for the guest's meta-data.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetadataSettings {
    /// Accepted for CAPMOX's manifests. The meta-data always has `provider-id`.
    #[serde(rename = "providerIDInjection")]
    pub provider_id_injection: Option<bool>,
}
