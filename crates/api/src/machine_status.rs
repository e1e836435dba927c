//! What is reported about a machine. Status is output only: erasing it loses nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Condition, Initialization, VmSize,
    schema::{NIC, atomic_list, keyed_by, set},
};

/// What was last observed of a machine.
#[skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxmoxMachineStatus {
    /// `Ready`, `VirtualMachineProvisioned` and `Paused`, each with a reason and a message.
    #[schemars(length(max = 32), transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
    /// Tells Cluster API when the VM is configured, seeded and running.
    pub initialization: Option<Initialization>,
    /// `Provisioning` while the VM is being made, `Running` while it is known to run, `Deleting`,
    /// and otherwise `Waiting`. The condition `Ready` says why.
    pub phase: Option<MachinePhase>,
    /// When the phase began.
    pub phase_since: Option<Time>,
    /// The object that this status was written for. One restored from a backup has another UID.
    #[serde(rename = "observedUID")]
    pub observed_uid: Option<String>,
    /// The machine's host name and addresses, as Cluster API reads them.
    #[schemars(transform = atomic_list)]
    pub addresses: Vec<MachineAddress>,
    /// The addresses of each network device.
    #[schemars(transform = keyed_by("net"))]
    pub ip_addresses: Vec<DeviceAddresses>,
    /// The VM's network devices as Proxmox has them.
    #[schemars(transform = atomic_list)]
    pub network: Vec<NetworkStatus>,
    /// The site that the VM is on: its region, or else the name of the Proxmox cluster or lone host.
    pub site: Option<String>,
    /// The ProxmoxIdentity whose limits the VM counts towards.
    pub identity: Option<String>,
    /// What it counts as there.
    pub size: Option<VmSize>,
    /// The host that the VM is on.
    pub proxmox_node: Option<String>,
    /// The VMID at which the VM was last found with its marks.
    #[serde(rename = "observedVMID")]
    pub observed_vmid: Option<u32>,
    /// The host that it was on before, if it has moved since it first ran.
    pub previous_proxmox_node: Option<String>,
    /// The failure domain that the VM is in.
    #[schemars(length(min = 1, max = 256))]
    pub failure_domain: Option<String>,
    /// State of the VM, such as `running` or `stopped`.
    pub vm_status: Option<String>,
    /// How the VM gets to its host. `Local`: from a template there. `Shared`: through shared
    /// storage. `Migration`: cloned on the template's host, then moved.
    pub clone_route: Option<CloneRoute>,
    /// Percentage of the clone that is done, while it runs.
    #[schemars(range(max = 100))]
    pub clone_progress: Option<u8>,
    /// Whether the VM has been given its bootstrap data.
    pub bootstrap_data_provided: Option<bool>,
    /// The Proxmox task that the machine waits for.
    pub task_ref: Option<String>,
    /// When CAPMOX meant to retry a failed task. capve does not use it.
    pub retry_after: Option<Time>,
}

/// How far a machine is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum MachinePhase {
    Waiting,
    Provisioning,
    Running,
    Deleting,
}

/// The way from a template to a VM on its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum CloneRoute {
    Local,
    Shared,
    Migration,
}

/// A name or an address of a machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineAddress {
    /// What kind of name or address it is.
    #[serde(rename = "type")]
    pub type_: AddressType,
    /// The name or address.
    #[schemars(length(min = 1, max = 256))]
    pub address: String,
}

/// The kinds of address that Cluster API knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum AddressType {
    Hostname,
    #[serde(rename = "ExternalIP")]
    ExternalIp,
    #[default]
    #[serde(rename = "InternalIP")]
    InternalIp,
    #[serde(rename = "ExternalDNS")]
    ExternalDns,
    #[serde(rename = "InternalDNS")]
    InternalDns,
}

/// The addresses of one network device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceAddresses {
    /// Name of the device, or `default` for the addresses from the cluster's ranges.
    #[schemars(length(min = 4), regex(pattern = "^(net[0-9]+|default)$"))]
    pub net: String,
    /// Its IPv4 addresses.
    #[schemars(transform = set)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ipv4: Vec<String>,
    /// Its IPv6 addresses.
    #[schemars(transform = set)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ipv6: Vec<String>,
}

/// One network device as Proxmox has it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkStatus {
    /// Name of the device.
    #[schemars(length(min = 4), regex(pattern = NIC))]
    pub network_name: Option<String>,
    /// Its MAC address.
    #[schemars(
        length(equal = 17),
        regex(pattern = "^([0-9A-Fa-f]{2}[:]){5}([0-9A-Fa-f]{2})$")
    )]
    pub mac_addr: String,
    /// Whether its link is up.
    pub connected: bool,
    /// Its IP addresses.
    #[schemars(transform = set)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ip_addrs: Vec<String>,
}
