//! `capve-api` at 8dd5994. Written by `generate.py`.

use capve_api as api;
use ipnet::IpNet;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResourceExt;
use kube::Resource;
use kube::ResourceExt;
use kube::core::object::HasSpec;
use kube::core::object::HasStatus;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::ser::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Debug;
use std::fmt::Display;
use std::hash::Hash;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::time::Duration;

fields! {
    api::AdditionalVolume { disk: String, storage: Option<String>, size_gb: u32,
    format: Option<api::DiskFormat>, discard: Option<bool>, iothread: Option<bool>,
    ssd: Option<bool>, backup: Option<bool> }
}
implements! {
    api::AdditionalVolume: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

variants! { api::AddressType { Hostname, ExternalIp, InternalIp, ExternalDns, InternalDns } }
implements! {
    api::AddressType: [Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

variants! { api::AntiAffinity { Preferred, Required } }
implements! {
    api::AntiAffinity: [Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::ApiEndpoint { host: String, port: u16 } }
implements! {
    api::ApiEndpoint: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! { api::ApiEndpoint::is_valid => (this: &api::ApiEndpoint) -> bool }

fields! { api::BootVolume { disk: String, size_gb: u32 } }
implements! {
    api::BootVolume: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::Checks { skip_cloud_init_status: Option<bool>, skip_qemu_guest_agent: Option<bool> }
}
implements! {
    api::Checks: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

variants! { api::CloneRoute { Local, Shared, Migration } }
implements! {
    api::CloneRoute: [Clone + Copy + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

exists! { api::Condition }

fields! { api::ControlPlaneEndpointClaim { ip_family: Option<api::IpFamily>, port: Option<u16> } }
implements! {
    api::ControlPlaneEndpointClaim: [Clone + Debug + Default + DeserializeOwned + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    api::ControlPlaneEndpointClaim::ip_family => (this: &api::ControlPlaneEndpointClaim,
    cluster: &api::ProxmoxClusterSpec) -> api::IpFamily
}
function! { api::ControlPlaneEndpointClaim::port => (this: &api::ControlPlaneEndpointClaim) -> u16 }

constant! { api::DEFAULT_ZONE: &str }

fields! { api::DeviceAddresses { net: String, ipv4: Vec<String>, ipv6: Vec<String> } }
implements! {
    api::DeviceAddresses: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

variants! { api::DiskFormat { Raw, Qcow2, Vmdk } }
implements! {
    api::DiskFormat: [Clone + Copy + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! { api::DiskFormat::as_str => (this: api::DiskFormat) -> &'static str }

fields! {
    api::Disks { boot_volume: Option<api::BootVolume>,
    additional_volumes: Vec<api::AdditionalVolume> }
}
implements! {
    api::Disks: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq + RefUnwindSafe
    + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::FailureDomain { name: String, nodes: Vec<String>, zone: Option<String>,
    control_plane: Option<bool> }
}
implements! {
    api::FailureDomain: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! { api::FailureDomain::allows_control_plane => (this: &api::FailureDomain) -> bool }

fields! {
    api::FailureDomainStatus { name: String, control_plane: Option<bool>,
    attributes: BTreeMap<String, String> }
}
implements! {
    api::FailureDomainStatus: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

variants! { api::Firmware { Bios, Uefi } }
implements! {
    api::Firmware: [Clone + Copy + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::HighAvailability { max_restart: Option<u32>, max_relocate: Option<u32> } }
implements! {
    api::HighAvailability: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ImageHardware { firmware: Option<api::Firmware>, machine: Option<String>,
    cpu_type: Option<String>, num_cores: Option<u32>, memory_mib: Option<u32>,
    bridge: Option<String> }
}
implements! {
    api::ImageHardware: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ImageTemplateStatus { node: String, virtual_machine_id: Option<i64>, reason: String,
    message: String, progress: Option<u8> }
}
implements! {
    api::ImageTemplateStatus: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::Initialization { provisioned: Option<bool> } }
implements! {
    api::Initialization: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

implements! {
    api::InvalidDuration: [Clone + Debug + Display + Eq + Error + PartialEq + RefUnwindSafe + Send +
    Sync + Unpin + UnwindSafe]
}

fields! {
    api::IpConfig { addresses: Vec<String>, prefix: u8, gateway: String, metric: Option<u32> }
}
implements! {
    api::IpConfig: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
constant! { api::IpConfig::DEFAULT_METRIC: u32 }
function! { api::IpConfig::metric => (this: &api::IpConfig) -> u32 }
function! {
    api::IpConfig::address_set => (this: &api::IpConfig) -> Result<api::ranges::AddressSet,
    api::ranges::RangeError>
}

variants! { api::IpFamily { V4, V6 } }
implements! {
    api::IpFamily: [Clone + Copy + Debug + Default + DeserializeOwned + Display + Eq + Hash +
    JsonSchema + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize + Sync + Unpin +
    UnwindSafe]
}
constant! { api::IpFamily::ALL: [api::IpFamily; 2] }
function! { api::IpFamily::of => (address: IpAddr) -> api::IpFamily }

fields! { api::LocalReference { name: String } }
implements! {
    api::LocalReference: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::MachineAddress { type_: api::AddressType, address: String } }
implements! {
    api::MachineAddress: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

variants! { api::MatchPolicy { Exact, UniqueSubset, BestSubset } }
implements! {
    api::MatchPolicy: [Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::MetadataSettings { provider_id_injection: Option<bool> } }
implements! {
    api::MetadataSettings: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::Network { network_devices: Vec<api::NetworkDevice>, vrfs: Vec<api::Vrf>,
    zone: Option<String> }
}
implements! {
    api::Network: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::NetworkDevice { name: String, bridge: Option<String>, model: api::NicModel,
    vlan: Option<u16>, mtu: Option<u16>, link_mtu: Option<u16>, queues: Option<u16>,
    firewall: Option<bool>, default_ipv4: Option<bool>, default_ipv6: Option<bool>,
    dhcp4: Option<bool>, dhcp6: Option<bool>, ip_pool_ref: Vec<api::PoolReference>,
    dns_servers: Vec<String>, routes: Vec<api::Route>, routing_policy: Vec<api::RoutingPolicy> }
}
implements! {
    api::NetworkDevice: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! { api::NetworkDevice::index => (this: &api::NetworkDevice) -> Option<u8> }
function! {
    api::NetworkDevice::uses_dhcp => (this: &api::NetworkDevice, family: api::IpFamily) -> bool
}
function! {
    api::NetworkDevice::default_ip => (this: &api::NetworkDevice, family: api::IpFamily) ->
    Option<bool>
}

fields! {
    api::NetworkStatus { network_name: Option<String>, mac_addr: String, connected: bool,
    ip_addrs: Vec<String> }
}
implements! {
    api::NetworkStatus: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

variants! { api::NicModel { E1000, Virtio, Rtl8139, Vmxnet3 } }
implements! {
    api::NicModel: [Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! { api::NicModel::as_str => (this: api::NicModel) -> &'static str }

fields! { api::NodeInfo { architecture: Option<String>, operating_system: Option<String> } }
implements! {
    api::NodeInfo: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::NodeLocation { machine: api::LocalReference, node: String, zone: Option<String> } }
implements! {
    api::NodeLocation: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::NodeLocations { control_plane: Vec<api::NodeLocation>, workers: Vec<api::NodeLocation> }
}
implements! {
    api::NodeLocations: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::PciDevice { mapping: String, pcie: Option<bool>, rom_bar: Option<bool>,
    primary_gpu: Option<bool>, mdev: Option<String> }
}
implements! {
    api::PciDevice: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::PoolReference { api_group: String, kind: String, name: String } }
implements! {
    api::PoolReference: [Clone + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ProxmoxCluster { metadata: ObjectMeta, spec: api::ProxmoxClusterSpec,
    status: Option<api::ProxmoxClusterStatus> }
}
implements! {
    api::ProxmoxCluster: [Clone + CustomResourceExt + Debug + Default + DeserializeOwned +
    HasSpec<Spec = api::ProxmoxClusterSpec> + HasStatus<Status = api::ProxmoxClusterStatus> +
    JsonSchema + PartialEq + RefUnwindSafe + Resource<DynamicType = (), Scope =
    NamespaceResourceScope> + Send + Serialize + Sync + Unpin + UnwindSafe + api::validate::Admit]
}
function! {
    api::ProxmoxCluster::new => (name: &str, spec: api::ProxmoxClusterSpec) -> api::ProxmoxCluster
}
function! {
    @['this] api::ProxmoxCluster::conditions => (this: &'this api::ProxmoxCluster) -> &'this
    [Condition]
}
function! { api::ProxmoxCluster::is_provisioned => (this: &api::ProxmoxCluster) -> bool }

fields! {
    api::ProxmoxClusterSpec { control_plane_endpoint: Option<api::ApiEndpoint>,
    control_plane_endpoint_claim: Option<api::ControlPlaneEndpointClaim>,
    external_managed_control_plane: Option<bool>, credentials_ref: Option<api::SecretReference>,
    allowed_nodes: Vec<String>, scheduler_hints: Option<api::SchedulerHints>,
    failure_domains: Vec<api::FailureDomain>, ipv4_config: Option<api::IpConfig>,
    ipv6_config: Option<api::IpConfig>, dns_servers: Vec<String>, zone_config: Vec<api::ZoneConfig>,
    seed_storage: Option<String>, abandon_after: Option<String> }
}
implements! {
    api::ProxmoxClusterSpec: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    api::ProxmoxClusterSpec::is_externally_managed_control_plane => (this: &api::ProxmoxClusterSpec)
    -> bool
}
function! {
    api::ProxmoxClusterSpec::abandon_after => (this: &api::ProxmoxClusterSpec) ->
    Result<Option<Duration>, api::InvalidDuration>
}
function! { api::ProxmoxClusterSpec::memory_adjustment => (this: &api::ProxmoxClusterSpec) -> u64 }
function! {
    api::ProxmoxClusterSpec::max_clones_per_storage => (this: &api::ProxmoxClusterSpec) ->
    Option<u32>
}
function! {
    @['this] api::ProxmoxClusterSpec::failure_domain => (this: &'this api::ProxmoxClusterSpec,
    name: &str) -> Option<&'this api::FailureDomain>
}
function! {
    @['this] api::ProxmoxClusterSpec::zone => (this: &'this api::ProxmoxClusterSpec,
    name: Option<&str>) -> Option<api::Zone<'this>>
}
function! {
    @['this] api::ProxmoxClusterSpec::zones => (this: &'this api::ProxmoxClusterSpec) -> impl
    Iterator<Item = api::Zone<'this>>
}

fields! {
    api::ProxmoxClusterStatus { conditions: Vec<Condition>,
    initialization: Option<api::Initialization>, failure_domains: Vec<api::FailureDomainStatus>,
    node_locations: Option<api::NodeLocations>, in_cluster_ip_pool_ref: Vec<api::LocalReference>,
    in_cluster_zone_ref: Vec<api::ZonePools> }
}
implements! {
    api::ProxmoxClusterStatus: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq
    + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ProxmoxClusterTemplate { metadata: ObjectMeta, spec: api::ProxmoxClusterTemplateSpec }
}
implements! {
    api::ProxmoxClusterTemplate: [Clone + CustomResourceExt + Debug + Default + DeserializeOwned +
    HasSpec<Spec = api::ProxmoxClusterTemplateSpec> + JsonSchema + PartialEq + RefUnwindSafe +
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Send + Serialize + Sync + Unpin +
    UnwindSafe + api::validate::Admit]
}
function! {
    api::ProxmoxClusterTemplate::new => (name: &str, spec: api::ProxmoxClusterTemplateSpec) ->
    api::ProxmoxClusterTemplate
}

fields! {
    api::ProxmoxClusterTemplateResource { metadata: Option<api::TemplateMetadata>,
    spec: api::ProxmoxClusterSpec }
}
implements! {
    api::ProxmoxClusterTemplateResource: [Clone + Debug + Default + DeserializeOwned + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::ProxmoxClusterTemplateSpec { template: api::ProxmoxClusterTemplateResource } }
implements! {
    api::ProxmoxClusterTemplateSpec: [Clone + Debug + Default + DeserializeOwned + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ProxmoxImage { metadata: ObjectMeta, spec: api::ProxmoxImageSpec,
    status: Option<api::ProxmoxImageStatus> }
}
implements! {
    api::ProxmoxImage: [Clone + CustomResourceExt + Debug + Default + DeserializeOwned +
    HasSpec<Spec = api::ProxmoxImageSpec> + HasStatus<Status = api::ProxmoxImageStatus> + JsonSchema
    + PartialEq + RefUnwindSafe + Resource<DynamicType = (), Scope = NamespaceResourceScope> + Send
    + Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    api::ProxmoxImage::new => (name: &str, spec: api::ProxmoxImageSpec) -> api::ProxmoxImage
}
function! {
    @['this] api::ProxmoxImage::conditions => (this: &'this api::ProxmoxImage) -> &'this [Condition]
}

fields! {
    api::ProxmoxImageSpec { cluster_name: String, url: String, checksum: String,
    format: Option<api::DiskFormat>, storage: String, import_storage: Option<String>,
    nodes: Vec<String>, pool: Option<String>, vm_id_range: Option<api::VmIdRange>,
    hardware: Option<api::ImageHardware> }
}
implements! {
    api::ProxmoxImageSpec: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ProxmoxImageStatus { conditions: Vec<Condition>, templates: Vec<api::ImageTemplateStatus> }
}
implements! {
    api::ProxmoxImageStatus: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ProxmoxMachine { metadata: ObjectMeta, spec: api::ProxmoxMachineSpec,
    status: Option<api::ProxmoxMachineStatus> }
}
implements! {
    api::ProxmoxMachine: [Clone + CustomResourceExt + Debug + Default + DeserializeOwned +
    HasSpec<Spec = api::ProxmoxMachineSpec> + HasStatus<Status = api::ProxmoxMachineStatus> +
    JsonSchema + PartialEq + RefUnwindSafe + Resource<DynamicType = (), Scope =
    NamespaceResourceScope> + Send + Serialize + Sync + Unpin + UnwindSafe + api::validate::Admit]
}
function! {
    api::ProxmoxMachine::new => (name: &str, spec: api::ProxmoxMachineSpec) -> api::ProxmoxMachine
}
function! {
    @['this] api::ProxmoxMachine::conditions => (this: &'this api::ProxmoxMachine) -> &'this
    [Condition]
}
function! { api::ProxmoxMachine::is_provisioned => (this: &api::ProxmoxMachine) -> bool }

fields! {
    api::ProxmoxMachineSpec { template_id: Option<i32>, template_name: Option<String>,
    template_selector: Option<api::TemplateSelector>, image_ref: Option<api::LocalReference>,
    source_node: Option<String>, snap_name: Option<String>, full: Option<bool>,
    storage: Option<String>, format: Option<api::DiskFormat>, pool: Option<String>,
    description: Option<String>, tags: Vec<String>, provider_id: Option<String>,
    virtual_machine_id: Option<i64>, vm_id_range: Option<api::VmIdRange>,
    allowed_nodes: Vec<String>, anti_affinity: Option<api::AntiAffinity>, num_sockets: Option<u32>,
    num_cores: Option<u32>, cpu_type: Option<String>, numa: Option<bool>, memory_mib: Option<u32>,
    balloon_mib: Option<u32>, disks: Option<api::Disks>, network: Option<api::Network>,
    pci_devices: Vec<api::PciDevice>, boot_order: Vec<String>, start_on_host_boot: Option<bool>,
    restart_policy: Option<api::RestartPolicy>, high_availability: Option<api::HighAvailability>,
    seed_policy: Option<api::SeedPolicy>, checks: Option<api::Checks>,
    metadata_settings: Option<api::MetadataSettings> }
}
implements! {
    api::ProxmoxMachineSpec: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! { api::ProxmoxMachineSpec::is_full_clone => (this: &api::ProxmoxMachineSpec) -> bool }
function! { api::ProxmoxMachineSpec::vmid => (this: &api::ProxmoxMachineSpec) -> Option<u32> }
function! { api::ProxmoxMachineSpec::memory_mib => (this: &api::ProxmoxMachineSpec) -> Option<u32> }
function! {
    api::ProxmoxMachineSpec::anti_affinity => (this: &api::ProxmoxMachineSpec) -> api::AntiAffinity
}
function! {
    api::ProxmoxMachineSpec::restart_policy => (this: &api::ProxmoxMachineSpec) ->
    api::RestartPolicy
}
function! {
    @['this] api::ProxmoxMachineSpec::network_devices => (this: &'this api::ProxmoxMachineSpec) ->
    &'this [api::NetworkDevice]
}
function! {
    @['this] api::ProxmoxMachineSpec::zone => (this: &'this api::ProxmoxMachineSpec) ->
    Option<&'this str>
}
function! {
    @['this] api::ProxmoxMachineSpec::boot_volume => (this: &'this api::ProxmoxMachineSpec) ->
    Option<&'this api::BootVolume>
}
function! {
    @['this] api::ProxmoxMachineSpec::additional_volumes => (this: &'this api::ProxmoxMachineSpec)
    -> &'this [api::AdditionalVolume]
}
function! { api::ProxmoxMachineSpec::skips_guest_agent => (this: &api::ProxmoxMachineSpec) -> bool }
function! {
    api::ProxmoxMachineSpec::skips_cloud_init_status => (this: &api::ProxmoxMachineSpec) -> bool
}

fields! {
    api::ProxmoxMachineStatus { conditions: Vec<Condition>,
    initialization: Option<api::Initialization>, addresses: Vec<api::MachineAddress>,
    ip_addresses: Vec<api::DeviceAddresses>, network: Vec<api::NetworkStatus>,
    proxmox_node: Option<String>, failure_domain: Option<String>, vm_status: Option<String>,
    clone_route: Option<api::CloneRoute>, clone_progress: Option<u8>,
    bootstrap_data_provided: Option<bool>, task_ref: Option<String>, retry_after: Option<Time> }
}
implements! {
    api::ProxmoxMachineStatus: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq
    + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ProxmoxMachineTemplate { metadata: ObjectMeta, spec: api::ProxmoxMachineTemplateSpec,
    status: Option<api::ProxmoxMachineTemplateStatus> }
}
implements! {
    api::ProxmoxMachineTemplate: [Clone + CustomResourceExt + Debug + Default + DeserializeOwned +
    HasSpec<Spec = api::ProxmoxMachineTemplateSpec> + HasStatus<Status =
    api::ProxmoxMachineTemplateStatus> + JsonSchema + PartialEq + RefUnwindSafe +
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Send + Serialize + Sync + Unpin +
    UnwindSafe + api::validate::Admit]
}
function! {
    api::ProxmoxMachineTemplate::new => (name: &str, spec: api::ProxmoxMachineTemplateSpec) ->
    api::ProxmoxMachineTemplate
}

fields! {
    api::ProxmoxMachineTemplateResource { metadata: Option<api::TemplateMetadata>,
    spec: api::ProxmoxMachineSpec }
}
implements! {
    api::ProxmoxMachineTemplateResource: [Clone + Debug + Default + DeserializeOwned + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::ProxmoxMachineTemplateSpec { template: api::ProxmoxMachineTemplateResource } }
implements! {
    api::ProxmoxMachineTemplateSpec: [Clone + Debug + Default + DeserializeOwned + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ProxmoxMachineTemplateStatus { capacity: BTreeMap<String, String>,
    node_info: Option<api::NodeInfo> }
}
implements! {
    api::ProxmoxMachineTemplateStatus: [Clone + Debug + Default + DeserializeOwned + JsonSchema +
    PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

variants! { api::RestartPolicy { Never, Always } }
implements! {
    api::RestartPolicy: [Clone + Copy + Debug + Default + DeserializeOwned + Eq + Hash + JsonSchema
    + PartialEq + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::Route { to: Option<String>, via: Option<String>, metric: Option<u32>, table: Option<i32>,
    is6: Option<bool> }
}
implements! {
    api::Route: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq + RefUnwindSafe
    + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::RoutingPolicy { from: Option<String>, to: Option<String>, table: Option<i32>,
    priority: Option<u32>, is6: Option<bool> }
}
implements! {
    api::RoutingPolicy: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::SchedulerHints { memory_adjustment: Option<u64>, max_clones_per_storage: Option<u32> }
}
implements! {
    api::SchedulerHints: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::SecretReference { name: String, namespace: Option<String> } }
implements! {
    api::SecretReference: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

variants! { api::SeedPolicy { Eject, Scrub, Keep } }
implements! {
    api::SeedPolicy: [Clone + Copy + Debug + DeserializeOwned + Eq + Hash + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::TemplateMetadata { labels: BTreeMap<String, String>, annotations: BTreeMap<String, String>
    }
}
implements! {
    api::TemplateMetadata: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::TemplateSelector { match_tags: Vec<String>, match_policy: api::MatchPolicy } }
implements! {
    api::TemplateSelector: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::VmIdRange { start: u32, end: u32 } }
implements! {
    api::VmIdRange: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::Vrf { name: String, table: u32, interfaces: Vec<String>, routes: Vec<api::Route>,
    routing_policy: Vec<api::RoutingPolicy> }
}
implements! {
    api::Vrf: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq + RefUnwindSafe +
    Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    @['a] api::Zone<'a> { name: &'a str, ipv4_config: Option<&'a api::IpConfig>,
    ipv6_config: Option<&'a api::IpConfig>, dns_servers: &'a [String] }
}
implements! {
    @['a] api::Zone<'a>: [Clone + Copy + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    @['a] <api::Zone<'a>>::ip_config => (this: &api::Zone<'a>, family: api::IpFamily) -> Option<&'a
    api::IpConfig>
}

fields! {
    api::ZoneConfig { zone: String, ipv4_config: Option<api::IpConfig>,
    ipv6_config: Option<api::IpConfig>, dns_servers: Vec<String> }
}
implements! {
    api::ZoneConfig: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ZonePools { zone: Option<String>, in_cluster_ip_pool_ref_v4: Option<api::LocalReference>,
    in_cluster_ip_pool_ref_v6: Option<api::LocalReference> }
}
implements! {
    api::ZonePools: [Clone + Debug + Default + DeserializeOwned + JsonSchema + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

exists! { api::capi }
function! { api::crds => () -> Vec<CustomResourceDefinition> }
function! {
    api::default_device => (devices: &[api::NetworkDevice], family: api::IpFamily) ->
    Option<&api::NetworkDevice>
}
exists! { api::ipam }
exists! { api::names }
exists! { api::ranges }
exists! { api::v1alpha1 }
exists! { api::validate }
constant! { api::capi::BLOCK_MOVE_ANNOTATION: &str }

fields! { api::capi::Bootstrap { data_secret_name: Option<String> } }
implements! {
    api::capi::Bootstrap: [Clone + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe +
    Send + Serialize + Sync + Unpin + UnwindSafe]
}

constant! { api::capi::CLUSTER_NAME_LABEL: &str }
constant! { api::capi::CONTROL_PLANE_LABEL: &str }
constant! { api::capi::CONTROL_PLANE_NAME_LABEL: &str }

fields! {
    api::capi::Cluster { metadata: ObjectMeta, spec: api::capi::ClusterSpec,
    status: Option<api::capi::ClusterStatus> }
}
implements! {
    api::capi::Cluster: [Clone + CustomResourceExt + Debug + Default + DeserializeOwned +
    HasSpec<Spec = api::capi::ClusterSpec> + HasStatus<Status = api::capi::ClusterStatus> +
    PartialEq + RefUnwindSafe + Resource<DynamicType = (), Scope = NamespaceResourceScope> + Send +
    Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    api::capi::Cluster::new => (name: &str, spec: api::capi::ClusterSpec) -> api::capi::Cluster
}
function! { api::capi::Cluster::is_paused => (this: &api::capi::Cluster) -> bool }
function! {
    api::capi::Cluster::is_infrastructure_provisioned => (this: &api::capi::Cluster) -> bool
}

fields! {
    api::capi::ClusterInitialization { infrastructure_provisioned: Option<bool>,
    control_plane_initialized: Option<bool> }
}
implements! {
    api::capi::ClusterInitialization: [Clone + Debug + Default + DeserializeOwned + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::capi::ClusterSpec { paused: Option<bool>, control_plane_endpoint: Option<api::ApiEndpoint>,
    infrastructure_ref: Option<api::capi::ContractReference> }
}
implements! {
    api::capi::ClusterSpec: [Clone + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe
    + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::capi::ClusterStatus { initialization: Option<api::capi::ClusterInitialization> } }
implements! {
    api::capi::ClusterStatus: [Clone + Debug + Default + DeserializeOwned + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::capi::ContractReference { api_group: String, kind: String, name: String } }
implements! {
    api::capi::ContractReference: [Clone + Debug + Default + DeserializeOwned + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

constant! { api::capi::DELETE_FOR_MOVE_ANNOTATION: &str }
constant! { api::capi::DEPLOYMENT_NAME_LABEL: &str }
constant! { api::capi::GROUP: &str }
constant! { api::capi::MANAGED_BY_ANNOTATION: &str }
constant! { api::capi::MOVE_LABEL: &str }

fields! {
    api::capi::Machine { metadata: ObjectMeta, spec: api::capi::MachineSpec,
    status: Option<api::capi::MachineStatus> }
}
implements! {
    api::capi::Machine: [Clone + CustomResourceExt + Debug + Default + DeserializeOwned +
    HasSpec<Spec = api::capi::MachineSpec> + HasStatus<Status = api::capi::MachineStatus> +
    PartialEq + RefUnwindSafe + Resource<DynamicType = (), Scope = NamespaceResourceScope> + Send +
    Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    api::capi::Machine::new => (name: &str, spec: api::capi::MachineSpec) -> api::capi::Machine
}
function! {
    @['this] api::capi::Machine::data_secret_name => (this: &'this api::capi::Machine) ->
    Option<&'this str>
}
function! {
    @['this] api::capi::Machine::node_name => (this: &'this api::capi::Machine) -> Option<&'this
    str>
}

fields! {
    api::capi::MachineSpec { cluster_name: String, bootstrap: api::capi::Bootstrap,
    infrastructure_ref: api::capi::ContractReference, provider_id: Option<String>,
    version: Option<String>, failure_domain: Option<String> }
}
implements! {
    api::capi::MachineSpec: [Clone + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe
    + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { api::capi::MachineStatus { node_ref: Option<api::LocalReference> } }
implements! {
    api::capi::MachineStatus: [Clone + Debug + Default + DeserializeOwned + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

constant! { api::capi::PAUSED_ANNOTATION: &str }
constant! { api::capi::POOL_NAME_LABEL: &str }
constant! { api::capi::SET_NAME_LABEL: &str }
constant! { api::capi::TOPOLOGY_DRY_RUN_ANNOTATION: &str }
constant! { api::capi::WATCH_FILTER_LABEL: &str }
constant! { api::ipam::ALLOCATION_FAILED: &str }
constant! { api::ipam::GROUP: &str }

fields! { api::ipam::IPAddress { metadata: ObjectMeta, spec: api::ipam::IPAddressSpec } }
implements! {
    api::ipam::IPAddress: [Clone + CustomResourceExt + Debug + Default + DeserializeOwned +
    HasSpec<Spec = api::ipam::IPAddressSpec> + PartialEq + RefUnwindSafe + Resource<DynamicType =
    (), Scope = NamespaceResourceScope> + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    api::ipam::IPAddress::new => (name: &str, spec: api::ipam::IPAddressSpec) ->
    api::ipam::IPAddress
}

fields! {
    api::ipam::IPAddressClaim { metadata: ObjectMeta, spec: api::ipam::IPAddressClaimSpec,
    status: Option<api::ipam::IPAddressClaimStatus> }
}
implements! {
    api::ipam::IPAddressClaim: [Clone + CustomResourceExt + Debug + Default + DeserializeOwned +
    HasSpec<Spec = api::ipam::IPAddressClaimSpec> + HasStatus<Status =
    api::ipam::IPAddressClaimStatus> + PartialEq + RefUnwindSafe + Resource<DynamicType = (), Scope
    = NamespaceResourceScope> + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    api::ipam::IPAddressClaim::new => (name: &str, spec: api::ipam::IPAddressClaimSpec) ->
    api::ipam::IPAddressClaim
}
function! {
    @['this] api::ipam::IPAddressClaim::address_name => (this: &'this api::ipam::IPAddressClaim) ->
    Option<&'this str>
}
function! {
    @['this] api::ipam::IPAddressClaim::conditions => (this: &'this api::ipam::IPAddressClaim) ->
    &'this [Condition]
}

fields! {
    api::ipam::IPAddressClaimSpec { cluster_name: Option<String>, pool_ref: api::PoolReference }
}
implements! {
    api::ipam::IPAddressClaimSpec: [Clone + Debug + Default + DeserializeOwned + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ipam::IPAddressClaimStatus { address_ref: Option<api::LocalReference>,
    conditions: Vec<Condition> }
}
implements! {
    api::ipam::IPAddressClaimStatus: [Clone + Debug + Default + DeserializeOwned + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    api::ipam::IPAddressSpec { claim_ref: api::LocalReference, pool_ref: api::PoolReference,
    address: String, prefix: u8, gateway: Option<String> }
}
implements! {
    api::ipam::IPAddressSpec: [Clone + Debug + Default + DeserializeOwned + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

constant! { api::ipam::POOL_EXHAUSTED: &str }
constant! { api::ipam::POOL_NOT_READY: &str }
constant! { api::names::ABANDON_ANNOTATION: &str }
constant! { api::names::ALLOWED_NAMESPACES_ANNOTATION: &str }
constant! { api::names::CLUSTER_FINALIZER: &str }
constant! { api::names::CONVERSION_ANNOTATION: &str }
constant! { api::names::GATEWAY_METRIC_ANNOTATION: &str }
constant! { api::names::GROUP: &str }
constant! { api::names::IMAGE_FINALIZER: &str }
constant! { api::names::MACHINE_FINALIZER: &str }
constant! { api::names::PROVIDER_ID_PREFIX: &str }
constant! { api::names::PROXMOX_CLUSTER_ANNOTATION: &str }
constant! { api::names::RECORD_ANNOTATION: &str }
constant! { api::names::SECRET_FINALIZER: &str }

implements! {
    api::ranges::AddressSet: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! { api::ranges::AddressSet::empty => (family: api::IpFamily) -> api::ranges::AddressSet }
function! {
    @[S: AsRef<str>] api::ranges::AddressSet::parse::<S> => (entries: impl IntoIterator<Item = S>)
    -> Result<api::ranges::AddressSet, api::ranges::RangeError>
}
function! { api::ranges::AddressSet::family => (this: &api::ranges::AddressSet) -> api::IpFamily }
function! { api::ranges::AddressSet::is_empty => (this: &api::ranges::AddressSet) -> bool }
function! { api::ranges::AddressSet::size => (this: &api::ranges::AddressSet) -> u128 }
function! {
    api::ranges::AddressSet::contains => (this: &api::ranges::AddressSet, address: IpAddr) -> bool
}
function! {
    api::ranges::AddressSet::remove => (this: &mut api::ranges::AddressSet, address: IpAddr)
}
function! {
    api::ranges::AddressSet::intersection => (this: &api::ranges::AddressSet,
    other: &api::ranges::AddressSet) -> api::ranges::AddressSet
}
function! {
    api::ranges::AddressSet::overlaps => (this: &api::ranges::AddressSet,
    other: &api::ranges::AddressSet) -> bool
}
function! {
    api::ranges::AddressSet::nth => (this: &api::ranges::AddressSet, index: u128) -> Option<IpAddr>
}
function! {
    api::ranges::AddressSet::next_from => (this: &api::ranges::AddressSet, start: IpAddr) ->
    Option<IpAddr>
}
function! {
    api::ranges::AddressSet::ranges => (this: &api::ranges::AddressSet) -> impl Iterator<Item =
    RangeInclusive<IpAddr>>
}

variants! {
    api::ranges::RangeError { Empty, Malformed { 0: String }, Reversed { 0: String }, MixedFamilies
    { 0: String } }
}
implements! {
    api::ranges::RangeError: [Clone + Debug + Display + Eq + Error + PartialEq + RefUnwindSafe +
    Send + Sync + Unpin + UnwindSafe]
}

function! { api::ranges::parse_address => (text: &str) -> Option<IpAddr> }
function! { api::ranges::parse_network => (text: &str) -> Option<IpNet> }
constant! { api::v1alpha1::API_VERSION: &str }
implements! {
    api::v1alpha1::ConversionError: [Clone + Debug + Display + Eq + Error + PartialEq +
    RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
constant! { api::v1alpha1::STORED_API_VERSION: &str }
function! {
    api::v1alpha1::convert => (object: Value, to: &str) -> Result<Value,
    api::v1alpha1::ConversionError>
}

implementable! {
    api::validate::Admit: [ResourceExt] { fn faults(self: &Self) -> Vec<api::validate::Fault> {
    unreachable!() } }
}
implements! { @[This: api::validate::Admit] This: [ResourceExt] }
function! {
    @[This: api::validate::Admit] <This as api::validate::Admit>::faults => (this: &This) ->
    Vec<api::validate::Fault>
}
function! {
    @[This: api::validate::Admit] <This as api::validate::Admit>::forbidden_changes => (this: &This,
    argument1: &This) -> Vec<api::validate::Fault>
}
function! {
    @[This: api::validate::Admit] <This as api::validate::Admit>::idle_changes => (this: &This,
    argument1: &This) -> Vec<api::validate::Fault>
}

fields! { api::validate::Fault { path: String, message: String } }
implements! {
    api::validate::Fault: [Clone + Debug + Display + Eq + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

fields! {
    api::validate::Verdict { faults: Vec<api::validate::Fault>, warnings: Vec<api::validate::Fault>
    }
}
implements! {
    api::validate::Verdict: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync
    + Unpin + UnwindSafe]
}

function! {
    @[K: api::validate::Admit] api::validate::admit::<K> => (new: &K, old: Option<&K>,
    dry_run: bool) -> api::validate::Verdict
}
function! {
    api::validate::cluster => (spec: &api::ProxmoxClusterSpec) -> Vec<api::validate::Fault>
}
exists! { api::validate::limits }
function! {
    api::validate::machine => (spec: &api::ProxmoxMachineSpec) -> Vec<api::validate::Fault>
}
constant! { api::validate::limits::ALL: [(&str, usize); 11] }
constant! { api::validate::limits::DESCRIPTION_BYTES: usize }
constant! { api::validate::limits::DNS_SERVERS: usize }
constant! { api::validate::limits::HOSTS: usize }
constant! { api::validate::limits::NETWORK_DEVICES: usize }
constant! { api::validate::limits::POOLS: usize }
constant! { api::validate::limits::QUEUES: usize }
constant! { api::validate::limits::RANGES: usize }
constant! { api::validate::limits::ROUTES: usize }
constant! { api::validate::limits::TAGS: usize }
constant! { api::validate::limits::VRFS: usize }
constant! { api::validate::limits::ZONES: usize }
