//! `capve-proxmox` at 8dd5994. Written by `generate.py`.

use bytes::Bytes;
use capve_proxmox as proxmox;
use serde::de::DeserializeOwned;
use serde::ser::Serialize;
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::Debug;
use std::fmt::Display;
use std::hash::Hash;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

implements! {
    proxmox::Boot: [Clone + Debug + Default + Display + Eq + FromStr<Err = proxmox::InvalidValue> +
    PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::Boot::order => (devices: impl IntoIterator<Item = impl Display>) ->
    Result<proxmox::Boot, proxmox::InvalidValue>
}
function! { @['this] proxmox::Boot::legacy => (this: &'this proxmox::Boot) -> Option<&'this str> }
function! {
    @['this] proxmox::Boot::devices => (this: &'this proxmox::Boot) -> Option<&'this [String]>
}
function! {
    proxmox::Boot::effective_order => (this: &proxmox::Boot, config: &proxmox::VmConfig) ->
    Vec<String>
}

fields! { proxmox::Bridge { name: String, kind: String, active: bool, vlan_aware: bool } }
implements! {
    proxmox::Bridge: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

variants! { proxmox::Bus { Ide, Scsi, Virtio, Sata, EfiDisk, TpmState, Unused } }
implements! {
    proxmox::Bus: [Clone + Copy + Debug + Display + Eq + Hash + Ord + PartialEq + PartialOrd +
    RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
constant! { proxmox::Bus::ALL: [proxmox::Bus; 7] }
function! { const proxmox::Bus::as_str => (this: proxmox::Bus) -> &'static str }
function! { const proxmox::Bus::capacity => (this: proxmox::Bus) -> u16 }
function! {
    proxmox::Bus::slots => (this: proxmox::Bus) -> impl DoubleEndedIterator<Item = proxmox::Slot>
}
function! { const proxmox::Bus::is_bootable => (this: proxmox::Bus) -> bool }

implements! {
    proxmox::Checksum: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    proxmox::Checksum::new => (algorithm: proxmox::ChecksumAlgorithm, hex: &str) ->
    proxmox::Result<proxmox::Checksum, proxmox::InvalidValue>
}

variants! { proxmox::ChecksumAlgorithm { Md5, Sha1, Sha224, Sha256, Sha384, Sha512 } }
implements! {
    proxmox::ChecksumAlgorithm: [Clone + Copy + Debug + Display + Eq + FromStr<Err =
    proxmox::InvalidValue> + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}
function! {
    const proxmox::ChecksumAlgorithm::as_str => (this: proxmox::ChecksumAlgorithm) -> &'static str
}

implements! { proxmox::Client: [Clone + Debug + Send + Sync + Unpin] }
function! {
    async proxmox::Client::permissions => (this: &proxmox::Client, path: Option<&str>) ->
    proxmox::Result<proxmox::Permissions>
}
function! {
    async proxmox::Client::pools => (this: &proxmox::Client) -> proxmox::Result<Vec<proxmox::Pool>>
}
function! {
    async proxmox::Client::add_to_pool => (this: &proxmox::Client, pool: &proxmox::PoolId,
    vmid: proxmox::VmId) -> proxmox::Result<()>
}
function! {
    async proxmox::Client::agent_ping => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId) -> proxmox::Result<()>
}
function! {
    async proxmox::Client::agent_interfaces => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId) -> proxmox::Result<Vec<proxmox::GuestInterface>>
}
function! {
    async proxmox::Client::agent_file_read => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId, file: &str) -> proxmox::Result<proxmox::GuestFile>
}
function! {
    async proxmox::Client::version => (this: &proxmox::Client) -> proxmox::Result<proxmox::Version>
}
function! {
    async proxmox::Client::cluster_status => (this: &proxmox::Client) ->
    proxmox::Result<proxmox::ClusterStatus>
}
function! {
    async proxmox::Client::next_id => (this: &proxmox::Client) -> proxmox::Result<proxmox::VmId>
}
function! {
    async proxmox::Client::is_vmid_free => (this: &proxmox::Client, vmid: proxmox::VmId) ->
    proxmox::Result<bool>
}
function! {
    async proxmox::Client::vmid_range => (this: &proxmox::Client) ->
    proxmox::Result<RangeInclusive<proxmox::VmId>>
}
function! {
    async proxmox::Client::ha_status => (this: &proxmox::Client) ->
    proxmox::Result<proxmox::HaStatus>
}
function! {
    async proxmox::Client::ha_resources => (this: &proxmox::Client) ->
    proxmox::Result<Vec<proxmox::HaResource>>
}
function! {
    async proxmox::Client::ha_guests => (this: &proxmox::Client) ->
    proxmox::Result<BTreeSet<proxmox::VmId>>
}
function! {
    async proxmox::Client::add_ha_resource => (this: &proxmox::Client, vmid: proxmox::VmId,
    group: Option<&proxmox::HaName>, max_restart: Option<u32>, max_relocate: Option<u32>) ->
    proxmox::Result<()>
}
function! {
    async proxmox::Client::set_ha_resource_group => (this: &proxmox::Client, vmid: proxmox::VmId,
    group: &proxmox::HaName) -> proxmox::Result<()>
}
function! {
    async proxmox::Client::remove_ha_resource => (this: &proxmox::Client, vmid: proxmox::VmId) ->
    proxmox::Result<()>
}
function! {
    async proxmox::Client::ha_groups => (this: &proxmox::Client) ->
    proxmox::Result<Vec<proxmox::HaGroup>>
}
function! {
    async proxmox::Client::create_ha_group => (this: &proxmox::Client, group: &proxmox::HaGroup) ->
    proxmox::Result<()>
}
function! {
    async proxmox::Client::update_ha_group => (this: &proxmox::Client, group: &proxmox::HaGroup) ->
    proxmox::Result<()>
}
function! {
    async proxmox::Client::delete_ha_group => (this: &proxmox::Client, name: &proxmox::HaName) ->
    proxmox::Result<()>
}
function! {
    async proxmox::Client::ha_rules => (this: &proxmox::Client) ->
    proxmox::Result<Vec<proxmox::HaRule>>
}
function! {
    async proxmox::Client::create_ha_rule => (this: &proxmox::Client, rule: &proxmox::HaRule) ->
    proxmox::Result<()>
}
function! {
    async proxmox::Client::update_ha_rule => (this: &proxmox::Client, rule: &proxmox::HaRule) ->
    proxmox::Result<()>
}
function! {
    async proxmox::Client::delete_ha_rule => (this: &proxmox::Client, name: &proxmox::HaName) ->
    proxmox::Result<()>
}
function! {
    async proxmox::Client::node_status => (this: &proxmox::Client, node: &proxmox::NodeName) ->
    proxmox::Result<proxmox::NodeStatus>
}
function! {
    async proxmox::Client::bridges => (this: &proxmox::Client, node: &proxmox::NodeName) ->
    proxmox::Result<Vec<proxmox::Bridge>>
}
function! {
    async proxmox::Client::pci_mappings => (this: &proxmox::Client) ->
    proxmox::Result<Vec<proxmox::PciMapping>>
}
function! {
    async proxmox::Client::resources => (this: &proxmox::Client) ->
    proxmox::Result<proxmox::Resources>
}
function! {
    async proxmox::Client::node_storages => (this: &proxmox::Client, node: &proxmox::NodeName) ->
    proxmox::Result<Vec<proxmox::NodeStorage>>
}
function! {
    async proxmox::Client::storage_content => (this: &proxmox::Client, node: &proxmox::NodeName,
    storage: &proxmox::StorageId, content: Option<proxmox::Content>, vmid: Option<proxmox::VmId>) ->
    proxmox::Result<Vec<proxmox::Volume>>
}
function! {
    async proxmox::Client::upload_iso => (this: &proxmox::Client, node: &proxmox::NodeName,
    storage: &proxmox::StorageId, name: &str, bytes: impl Into<Bytes>) ->
    proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::download_url => (this: &proxmox::Client,
    download: &proxmox::DownloadRequest) -> proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::delete_volume => (this: &proxmox::Client, node: &proxmox::NodeName,
    volume: &proxmox::VolumeId) -> proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::cluster_tasks => (this: &proxmox::Client) ->
    proxmox::Result<Vec<proxmox::Task>>
}
function! {
    async proxmox::Client::node_tasks => (this: &proxmox::Client, node: &proxmox::NodeName,
    filter: &proxmox::TaskFilter) -> proxmox::Result<Vec<proxmox::Task>>
}
function! {
    async proxmox::Client::task_state => (this: &proxmox::Client, upid: &proxmox::Upid) ->
    proxmox::Result<proxmox::TaskState>
}
function! {
    async proxmox::Client::task_log => (this: &proxmox::Client, upid: &proxmox::Upid, start: u64,
    limit: u64) -> proxmox::Result<proxmox::TaskLog>
}
function! {
    async proxmox::Client::vm_config => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId) -> proxmox::Result<proxmox::VmConfig>
}
function! {
    async proxmox::Client::current_vm_config => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId) -> proxmox::Result<proxmox::VmConfig>
}
function! {
    async proxmox::Client::snapshot_config => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId, snapshot: &str) -> proxmox::Result<proxmox::VmConfig>
}
function! {
    async proxmox::Client::vm_status => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId) -> proxmox::Result<proxmox::VmStatus>
}
function! {
    async proxmox::Client::update_config => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId, update: &proxmox::ConfigUpdate, digest: Option<&str>) ->
    proxmox::Result<()>
}
function! {
    async proxmox::Client::update_config_task => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId, update: &proxmox::ConfigUpdate, digest: Option<&str>) ->
    proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::clone_vm => (this: &proxmox::Client, clone: &proxmox::CloneRequest) ->
    proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::create_vm => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId, config: &proxmox::ConfigUpdate, pool: Option<&proxmox::PoolId>) ->
    proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::make_template => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId) -> proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::resize => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId, disk: proxmox::Slot, size_bytes: u64, digest: Option<&str>) ->
    proxmox::Result<Option<proxmox::Upid>>
}
function! {
    async proxmox::Client::start => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId) -> proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::stop => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId) -> proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::destroy => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId, purge: bool, destroy_unreferenced_disks: bool) ->
    proxmox::Result<proxmox::Upid>
}
function! {
    async proxmox::Client::migrate => (this: &proxmox::Client, node: &proxmox::NodeName,
    vmid: proxmox::VmId, target: &proxmox::NodeName, storage: Option<&proxmox::StorageId>) ->
    proxmox::Result<proxmox::Upid>
}
function! {
    proxmox::Client::new => (settings: proxmox::Settings) -> proxmox::Result<proxmox::Client,
    proxmox::InvalidValue>
}
function! {
    async proxmox::Client::trusted => (this: &proxmox::Client) -> proxmox::Result<proxmox::Client>
}
function! { proxmox::Client::endpoint => (this: &proxmox::Client) -> String }

fields! {
    proxmox::CloneRequest { node: proxmox::NodeName, source: proxmox::VmId, new_id: proxmox::VmId,
    name: Option<String>, description: Option<String>, full: bool,
    target: Option<proxmox::NodeName>, storage: Option<proxmox::StorageId>,
    format: Option<proxmox::DiskFormat>, pool: Option<proxmox::PoolId>, snapshot: Option<String> }
}
implements! {
    proxmox::CloneRequest: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    proxmox::CloneRequest::new => (node: proxmox::NodeName, source: proxmox::VmId,
    new_id: proxmox::VmId) -> proxmox::CloneRequest
}
function! {
    proxmox::CloneRequest::check => (this: &proxmox::CloneRequest) -> proxmox::Result<(),
    proxmox::InvalidValue>
}

fields! { proxmox::ClusterIdentity { name: Option<String>, nodes: BTreeSet<proxmox::NodeName> } }
implements! {
    proxmox::ClusterIdentity: [Clone + Debug + DeserializeOwned + Display + Eq + Hash + Ord +
    PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::ClusterIdentity::is_same_cluster => (this: &proxmox::ClusterIdentity,
    later: &proxmox::ClusterIdentity) -> bool
}

fields! { proxmox::ClusterMember { name: proxmox::NodeName, online: bool, local: bool } }
implements! {
    proxmox::ClusterMember: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! {
    proxmox::ClusterStatus { name: Option<String>, quorate: bool, nodes: Vec<proxmox::ClusterMember>
    }
}
implements! {
    proxmox::ClusterStatus: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    proxmox::ClusterStatus::identity => (this: &proxmox::ClusterStatus) -> proxmox::ClusterIdentity
}

implements! {
    proxmox::ConfigUpdate: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}
function! { proxmox::ConfigUpdate::new => () -> proxmox::ConfigUpdate }
function! {
    proxmox::ConfigUpdate::set => (this: &mut proxmox::ConfigUpdate, key: impl Display, value: impl
    Display) -> Result<(), proxmox::InvalidValue>
}
function! {
    proxmox::ConfigUpdate::delete => (this: &mut proxmox::ConfigUpdate, key: impl Display) ->
    Result<(), proxmox::InvalidValue>
}
function! {
    @['this] proxmox::ConfigUpdate::get => (this: &'this proxmox::ConfigUpdate, key: &str) ->
    Option<&'this str>
}
function! { proxmox::ConfigUpdate::is_empty => (this: &proxmox::ConfigUpdate) -> bool }
function! {
    @['this] proxmox::ConfigUpdate::iter => (this: &'this proxmox::ConfigUpdate) -> impl
    Iterator<Item = (&'this str, Option<&'this str>)>
}
function! {
    @['this] proxmox::ConfigUpdate::keys => (this: &'this proxmox::ConfigUpdate) -> impl
    Iterator<Item = &'this str>
}
function! {
    @['this] proxmox::ConfigUpdate::sets => (this: &'this proxmox::ConfigUpdate) -> impl
    Iterator<Item = (&'this str, &'this str)>
}
function! {
    @['this] proxmox::ConfigUpdate::deletes => (this: &'this proxmox::ConfigUpdate) -> impl
    Iterator<Item = &'this str>
}

variants! { proxmox::Content { Images, Iso, Import } }
implements! {
    proxmox::Content: [Clone + Copy + Debug + Display + Eq + FromStr<Err = proxmox::InvalidValue> +
    Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { const proxmox::Content::as_str => (this: proxmox::Content) -> &'static str }

variants! { proxmox::DiskFormat { Raw, Qcow2, Vmdk } }
implements! {
    proxmox::DiskFormat: [Clone + Copy + Debug + Display + Eq + FromStr<Err = proxmox::InvalidValue>
    + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { const proxmox::DiskFormat::as_str => (this: proxmox::DiskFormat) -> &'static str }

fields! {
    proxmox::DownloadRequest { node: proxmox::NodeName, storage: proxmox::StorageId,
    content: proxmox::Content, file_name: String, url: String, checksum: proxmox::Checksum }
}
implements! {
    proxmox::DownloadRequest: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin
    + UnwindSafe]
}
function! {
    proxmox::DownloadRequest::volume => (this: &proxmox::DownloadRequest) ->
    proxmox::Result<proxmox::VolumeId, proxmox::InvalidValue>
}

implements! {
    proxmox::Drive: [Clone + Debug + Display + Eq + FromStr<Err = proxmox::InvalidValue> + PartialEq
    + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { proxmox::Drive::cdrom => (medium: Option<proxmox::VolumeId>) -> proxmox::Drive }
function! {
    proxmox::Drive::allocate => (storage: impl Borrow<proxmox::StorageId>, gib: u64) ->
    proxmox::Drive
}
function! {
    proxmox::Drive::import => (storage: &proxmox::StorageId, source: &proxmox::VolumeId) ->
    proxmox::Drive
}
function! { @['this] proxmox::Drive::file => (this: &'this proxmox::Drive) -> &'this str }
function! { proxmox::Drive::volume => (this: &proxmox::Drive) -> Option<proxmox::VolumeId> }
function! { proxmox::Drive::is_cdrom => (this: &proxmox::Drive) -> bool }
function! { proxmox::Drive::is_cloud_init => (this: &proxmox::Drive) -> bool }
function! { proxmox::Drive::is_disk => (this: &proxmox::Drive) -> bool }
function! { proxmox::Drive::size_bytes => (this: &proxmox::Drive) -> Option<u64> }
function! {
    @['this] proxmox::Drive::get => (this: &'this proxmox::Drive, option: &str) -> Option<&'this
    str>
}
function! { proxmox::Drive::flag => (this: &proxmox::Drive, option: &str) -> Option<bool> }
function! {
    proxmox::Drive::set => (this: &mut proxmox::Drive, option: &str, value: impl Display) ->
    Result<(), proxmox::InvalidValue>
}
function! { proxmox::Drive::remove => (this: &mut proxmox::Drive, option: &str) -> Option<String> }

implements! {
    proxmox::Endpoint: [Clone + Debug + Display + Eq + FromStr<Err = proxmox::InvalidValue> + Hash +
    Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::Endpoint::parse_list => (text: &str) -> Result<Vec<proxmox::Endpoint>,
    proxmox::InvalidValue>
}
function! { proxmox::Endpoint::is_plain_http => (this: &proxmox::Endpoint) -> bool }

implements! {
    proxmox::Error: [Clone + Debug + Display + Eq + Error + PartialEq + RefUnwindSafe + Send + Sync
    + Unpin + UnwindSafe]
}
function! {
    proxmox::Error::new => (call: &str, kind: proxmox::ErrorKind, message: impl AsRef<str>) ->
    proxmox::Error
}
function! { proxmox::Error::from_reply => (call: &str, status: u16, words: &str) -> proxmox::Error }
function! { proxmox::Error::from_task => (kind: &str, exit_status: &str) -> proxmox::Error }
function! { @['this] proxmox::Error::call => (this: &'this proxmox::Error) -> &'this str }
function! {
    @['this] proxmox::Error::kind => (this: &'this proxmox::Error) -> &'this proxmox::ErrorKind
}
function! { @['this] proxmox::Error::message => (this: &'this proxmox::Error) -> &'this str }
function! { proxmox::Error::status => (this: &proxmox::Error) -> Option<u16> }
function! { proxmox::Error::may_have_run => (this: &proxmox::Error) -> bool }

variants! {
    proxmox::ErrorKind { Unauthorized, Forbidden { path: String, privilege: String }, Tls {
    fingerprint: String }, Unreachable, HostUnreachable, OutcomeUnknown, NotOnNode, UnknownNode,
    UnknownStorage, UnknownTask, UnknownHaEntry, HaGroupInUse, VmIdTaken, CloudInitVolumeExists,
    AlreadyExists, Locked, LockTimeout, DigestMismatch, ChecksumMismatch, NoQuorum, WrongCluster,
    AlreadyRunning, NotRunning, StillRunning, Protected, InUse, AgentNotRunning, Invalid,
    Unsupported, BadReply, Other }
}
implements! {
    proxmox::ErrorKind: [Clone + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin
    + UnwindSafe]
}
function! { const proxmox::ErrorKind::label => (this: &proxmox::ErrorKind) -> &'static str }

fields! {
    proxmox::Guest { vmid: proxmox::VmId, kind: proxmox::GuestKind, node: proxmox::NodeName,
    name: Option<String>, status: proxmox::Power, lock: Option<String>, pool: Option<String>,
    tags: proxmox::Tags, template: bool, maxcpu: u32, maxmem: u64, maxdisk: u64,
    hastate: Option<String> }
}
implements! {
    proxmox::Guest: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

fields! { proxmox::GuestAddress { address: IpAddr, prefix: u8 } }
implements! {
    proxmox::GuestAddress: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

fields! { proxmox::GuestFile { content: String, truncated: bool } }
implements! {
    proxmox::GuestFile: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! {
    proxmox::GuestInterface { name: String, mac: Option<String>,
    addresses: Vec<proxmox::GuestAddress> }
}
implements! {
    proxmox::GuestInterface: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

variants! { proxmox::GuestKind { Qemu, Lxc } }
implements! {
    proxmox::GuestKind: [Clone + Copy + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync
    + Unpin + UnwindSafe]
}

fields! {
    proxmox::HaGroup { name: proxmox::HaName, nodes: proxmox::HaNodes, restricted: bool,
    nofailback: bool, comment: Option<String>, digest: Option<String> }
}
implements! {
    proxmox::HaGroup: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

implements! {
    proxmox::HaName: [AsRef<str> + Clone + Debug + DeserializeOwned + Display + Eq + FromStr<Err =
    proxmox::InvalidValue> + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize
    + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::HaName::new => (text: impl AsRef<str>) -> Result<proxmox::HaName,
    proxmox::InvalidValue>
}
function! { @['this] proxmox::HaName::as_str => (this: &'this proxmox::HaName) -> &'this str }

alias! { proxmox::HaNodes = BTreeMap<proxmox::NodeName, Option<u32>> }

fields! {
    proxmox::HaResource { vmid: proxmox::VmId, state: String, group: Option<proxmox::HaName>,
    comment: Option<String> }
}
implements! {
    proxmox::HaResource: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! {
    proxmox::HaRule { name: proxmox::HaName, nodes: proxmox::HaNodes, vms: BTreeSet<proxmox::VmId>,
    containers: BTreeSet<proxmox::VmId>, strict: bool, comment: Option<String>,
    digest: Option<String> }
}
implements! {
    proxmox::HaRule: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! { proxmox::HaService { vmid: proxmox::VmId, state: Option<String> } }
implements! {
    proxmox::HaService: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! {
    proxmox::HaStatus { maintenance: BTreeSet<proxmox::NodeName>, services: Vec<proxmox::HaService>
    }
}
implements! {
    proxmox::HaStatus: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

fields! {
    proxmox::Host { name: proxmox::NodeName, status: proxmox::HostStatus, maxcpu: u32, maxmem: u64,
    mem: u64 }
}
implements! {
    proxmox::Host: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

variants! { proxmox::HostStatus { Online, Unknown, Offline } }
implements! {
    proxmox::HostStatus: [Clone + Copy + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send +
    Sync + Unpin + UnwindSafe]
}

fields! { proxmox::InvalidValue { field: String, value: String, problem: String } }
implements! {
    proxmox::InvalidValue: [Clone + Debug + Display + Eq + Error + PartialEq + RefUnwindSafe + Send
    + Sync + Unpin + UnwindSafe]
}

implements! {
    proxmox::Nic: [Clone + Debug + Display + Eq + FromStr<Err = proxmox::InvalidValue> + PartialEq +
    RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
constant! { proxmox::Nic::CAPACITY: u16 }
function! { proxmox::Nic::new => (model: &str) -> Result<proxmox::Nic, proxmox::InvalidValue> }
function! { @['this] proxmox::Nic::model => (this: &'this proxmox::Nic) -> &'this str }
function! {
    proxmox::Nic::set_model => (this: &mut proxmox::Nic, model: &str) -> Result<(),
    proxmox::InvalidValue>
}
function! { @['this] proxmox::Nic::mac => (this: &'this proxmox::Nic) -> Option<&'this str> }
function! { @['this] proxmox::Nic::bridge => (this: &'this proxmox::Nic) -> Option<&'this str> }
function! {
    @['this] proxmox::Nic::get => (this: &'this proxmox::Nic, option: &str) -> Option<&'this str>
}
function! { proxmox::Nic::flag => (this: &proxmox::Nic, option: &str) -> Option<bool> }
function! {
    proxmox::Nic::set => (this: &mut proxmox::Nic, option: &str, value: impl Display) -> Result<(),
    proxmox::InvalidValue>
}
function! { proxmox::Nic::remove => (this: &mut proxmox::Nic, option: &str) -> Option<String> }

implements! {
    proxmox::NodeName: [AsRef<str> + Clone + Debug + DeserializeOwned + Display + Eq + FromStr<Err =
    proxmox::InvalidValue> + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize
    + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::NodeName::new => (text: impl AsRef<str>) -> Result<proxmox::NodeName,
    proxmox::InvalidValue>
}
function! { @['this] proxmox::NodeName::as_str => (this: &'this proxmox::NodeName) -> &'this str }

fields! { proxmox::NodeStatus { architecture: Option<String>, cpus: u32, memory_bytes: u64 } }
implements! {
    proxmox::NodeStatus: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! {
    proxmox::NodeStorage { storage: proxmox::StorageId, plugintype: String,
    content: BTreeSet<String>, enabled: bool, active: bool, shared: bool, total: u64, avail: u64 }
}
implements! {
    proxmox::NodeStorage: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    proxmox::NodeStorage::holds => (this: &proxmox::NodeStorage, content: proxmox::Content) -> bool
}

alias! {
    proxmox::Observer = Arc<dyn Fn(&'static str, Duration, Option<&proxmox::ErrorKind>) + Send +
    Sync>
}

fields! {
    proxmox::PciMapping { id: String, devices: BTreeMap<proxmox::NodeName, usize>, mdev: bool }
}
implements! {
    proxmox::PciMapping: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! { proxmox::Permissions { 0: BTreeMap<String, BTreeMap<String, bool>> } }
implements! {
    proxmox::Permissions: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}
function! {
    proxmox::Permissions::allows => (this: &proxmox::Permissions, path: &str, privilege: &str) ->
    bool
}

fields! { proxmox::Pool { id: proxmox::PoolId, comment: Option<String> } }
implements! {
    proxmox::Pool: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

implements! {
    proxmox::PoolId: [AsRef<str> + Clone + Debug + DeserializeOwned + Display + Eq + FromStr<Err =
    proxmox::InvalidValue> + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize
    + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::PoolId::new => (text: impl AsRef<str>) -> Result<proxmox::PoolId,
    proxmox::InvalidValue>
}
function! { @['this] proxmox::PoolId::as_str => (this: &'this proxmox::PoolId) -> &'this str }

variants! { proxmox::Power { Running, Halted, Stopped, Unknown } }
implements! {
    proxmox::Power: [Clone + Copy + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

implements! {
    proxmox::PropertyString: [Clone + Debug + Default + Display + Eq + PartialEq + RefUnwindSafe +
    Send + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::PropertyString::new => (default_key: Option<&'static str>) -> proxmox::PropertyString
}
function! {
    proxmox::PropertyString::parse => (text: &str, default_key: Option<&'static str>) ->
    Result<proxmox::PropertyString, proxmox::InvalidValue>
}
function! {
    @['this] proxmox::PropertyString::get => (this: &'this proxmox::PropertyString, key: &str) ->
    Option<&'this str>
}
function! {
    proxmox::PropertyString::flag => (this: &proxmox::PropertyString, key: &str) -> Option<bool>
}
function! {
    proxmox::PropertyString::set => (this: &mut proxmox::PropertyString, key: &str, value: impl
    Display) -> Result<(), proxmox::InvalidValue>
}
function! {
    proxmox::PropertyString::remove => (this: &mut proxmox::PropertyString, key: &str) ->
    Option<String>
}
function! {
    @['this] proxmox::PropertyString::iter => (this: &'this proxmox::PropertyString) -> impl
    Iterator<Item = (&'this str, &'this str)>
}
function! { proxmox::PropertyString::is_empty => (this: &proxmox::PropertyString) -> bool }

fields! {
    proxmox::Resources { hosts: Vec<proxmox::Host>, guests: Vec<proxmox::Guest>,
    storages: Vec<proxmox::StorageResource> }
}
implements! {
    proxmox::Resources: [Clone + Debug + Default + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    @['this] proxmox::Resources::host => (this: &'this proxmox::Resources, name: &proxmox::NodeName)
    -> Option<&'this proxmox::Host>
}
function! {
    @['this] proxmox::Resources::guest => (this: &'this proxmox::Resources, vmid: proxmox::VmId) ->
    Option<&'this proxmox::Guest>
}
function! {
    @['this] proxmox::Resources::storage => (this: &'this proxmox::Resources,
    node: &proxmox::NodeName, storage: &proxmox::StorageId) -> Option<&'this
    proxmox::StorageResource>
}

alias! { @[T, E] proxmox::Result<T, E> = Result<T, E> }

fields! {
    proxmox::Settings { endpoints: Vec<proxmox::Endpoint>, token: proxmox::Token,
    tls: proxmox::Trust, cluster: Option<proxmox::ClusterIdentity>, time_scale: f64,
    observer: Option<proxmox::Observer> }
}
implements! { proxmox::Settings: [Clone + Debug + Send + Sync + Unpin] }
function! {
    proxmox::Settings::new => (endpoints: Vec<proxmox::Endpoint>, token: proxmox::Token) ->
    proxmox::Settings
}

implements! {
    proxmox::Slot: [Clone + Copy + Debug + DeserializeOwned + Display + Eq + FromStr<Err =
    proxmox::InvalidValue> + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize
    + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::Slot::new => (bus: proxmox::Bus, index: u16) -> Result<proxmox::Slot,
    proxmox::InvalidValue>
}
function! { const proxmox::Slot::bus => (this: proxmox::Slot) -> proxmox::Bus }
function! { const proxmox::Slot::index => (this: proxmox::Slot) -> u16 }
function! { const proxmox::Slot::is_bootable => (this: proxmox::Slot) -> bool }

implements! {
    proxmox::Smbios: [Clone + Debug + Default + Display + Eq + FromStr<Err = proxmox::InvalidValue>
    + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { proxmox::Smbios::uuid => (this: &proxmox::Smbios) -> Option<Uuid> }
function! { proxmox::Smbios::set_uuid => (this: &mut proxmox::Smbios, uuid: Uuid) }
function! {
    @['this] proxmox::Smbios::get => (this: &'this proxmox::Smbios, field: &str) -> Option<&'this
    str>
}

implements! {
    proxmox::StorageId: [AsRef<str> + Clone + Debug + DeserializeOwned + Display + Eq + FromStr<Err
    = proxmox::InvalidValue> + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send +
    Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::StorageId::new => (text: impl AsRef<str>) -> Result<proxmox::StorageId,
    proxmox::InvalidValue>
}
function! { @['this] proxmox::StorageId::as_str => (this: &'this proxmox::StorageId) -> &'this str }

fields! {
    proxmox::StorageResource { storage: proxmox::StorageId, node: proxmox::NodeName,
    available: bool, shared: bool, content: BTreeSet<String>, plugintype: String, maxdisk: u64,
    disk: u64 }
}
implements! {
    proxmox::StorageResource: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    proxmox::StorageResource::holds => (this: &proxmox::StorageResource, content: proxmox::Content)
    -> bool
}
function! { proxmox::StorageResource::free_bytes => (this: &proxmox::StorageResource) -> u64 }

implements! {
    proxmox::Tags: [Clone + Debug + Default + Display + Eq + FromStr<Err = proxmox::InvalidValue> +
    Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::Tags::new => (tags: impl IntoIterator<Item = impl AsRef<str>>) -> Result<proxmox::Tags,
    proxmox::InvalidValue>
}
function! { proxmox::Tags::read => (list: &str) -> proxmox::Tags }
function! {
    proxmox::Tags::insert => (this: &mut proxmox::Tags, tag: &str) -> Result<(),
    proxmox::InvalidValue>
}
function! { proxmox::Tags::remove => (this: &mut proxmox::Tags, tag: &str) -> bool }
function! { proxmox::Tags::contains => (this: &proxmox::Tags, tag: &str) -> bool }
function! { proxmox::Tags::is_subset => (this: &proxmox::Tags, other: &proxmox::Tags) -> bool }
function! { proxmox::Tags::is_superset => (this: &proxmox::Tags, other: &proxmox::Tags) -> bool }
function! { proxmox::Tags::union => (this: &proxmox::Tags, other: &proxmox::Tags) -> proxmox::Tags }
function! {
    proxmox::Tags::difference => (this: &proxmox::Tags, other: &proxmox::Tags) -> proxmox::Tags
}
function! {
    @['this] proxmox::Tags::iter => (this: &'this proxmox::Tags) -> impl Iterator<Item = &'this str>
}
function! { proxmox::Tags::len => (this: &proxmox::Tags) -> usize }
function! { proxmox::Tags::is_empty => (this: &proxmox::Tags) -> bool }

fields! { proxmox::Task { upid: proxmox::Upid, state: proxmox::TaskState, end_time: Option<i64> } }
implements! {
    proxmox::Task: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! {
    proxmox::TaskFilter { source: proxmox::TaskSource, kind: Option<String>,
    vmid: Option<proxmox::VmId>, since: Option<i64>, limit: u32 }
}
implements! {
    proxmox::TaskFilter: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

fields! { proxmox::TaskLog { lines: Vec<String>, total: u64 } }
implements! {
    proxmox::TaskLog: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

variants! { proxmox::TaskSource { Active, Archive, All } }
implements! {
    proxmox::TaskSource: [Clone + Copy + Debug + Display + Eq + FromStr<Err = proxmox::InvalidValue>
    + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { const proxmox::TaskSource::as_str => (this: proxmox::TaskSource) -> &'static str }

variants! {
    proxmox::TaskState { Running, Succeeded { warnings: u32 }, Failed { 0: proxmox::Error } }
}
implements! {
    proxmox::TaskState: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    proxmox::TaskState::ended => (upid: &proxmox::Upid, exit_status: &str) -> proxmox::TaskState
}
function! { proxmox::TaskState::is_running => (this: &proxmox::TaskState) -> bool }

implements! {
    proxmox::Token: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    proxmox::Token::new => (id: &str, secret: &str) -> Result<proxmox::Token, proxmox::InvalidValue>
}
function! { @['this] proxmox::Token::id => (this: &'this proxmox::Token) -> &'this str }

variants! {
    proxmox::Trust { SystemRoots, RootCa { 0: String }, Fingerprint { 0: String }, Insecure }
}
implements! {
    proxmox::Trust: [Clone + Debug + Default + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

implements! {
    proxmox::Upid: [Clone + Debug + DeserializeOwned + Display + Eq + FromStr<Err =
    proxmox::InvalidValue> + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize
    + Sync + Unpin + UnwindSafe]
}
function! {
    @['this] proxmox::Upid::node => (this: &'this proxmox::Upid) -> &'this proxmox::NodeName
}
function! { @['this] proxmox::Upid::kind => (this: &'this proxmox::Upid) -> &'this str }
function! { @['this] proxmox::Upid::id => (this: &'this proxmox::Upid) -> &'this str }
function! { proxmox::Upid::vmid => (this: &proxmox::Upid) -> Option<proxmox::VmId> }
function! { @['this] proxmox::Upid::user => (this: &'this proxmox::Upid) -> &'this str }
function! { proxmox::Upid::start_time => (this: &proxmox::Upid) -> i64 }
function! { @['this] proxmox::Upid::as_str => (this: &'this proxmox::Upid) -> &'this str }

fields! { proxmox::Version { major: u32, minor: u32, patch: u32 } }
implements! {
    proxmox::Version: [Clone + Copy + Debug + Display + Eq + Hash + Ord + PartialEq + PartialOrd +
    RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

implements! {
    proxmox::VmConfig: [Clone + Debug + Default + DeserializeOwned + Eq + PartialEq + RefUnwindSafe
    + Send + Sync + Unpin + UnwindSafe]
}
function! {
    @[K: Into<String>, V: Into<String>] proxmox::VmConfig::from_pairs::<K, V> => (pairs: impl
    IntoIterator<Item = (K, V)>) -> proxmox::VmConfig
}
function! {
    @['this] proxmox::VmConfig::get => (this: &'this proxmox::VmConfig, key: &str) -> Option<&'this
    str>
}
function! {
    @['this] proxmox::VmConfig::iter => (this: &'this proxmox::VmConfig) -> impl Iterator<Item =
    (&'this str, &'this str)>
}
function! { proxmox::VmConfig::flag => (this: &proxmox::VmConfig, key: &str) -> bool }
function! {
    @['this] proxmox::VmConfig::digest => (this: &'this proxmox::VmConfig) -> Option<&'this str>
}
function! {
    @['this] proxmox::VmConfig::lock => (this: &'this proxmox::VmConfig) -> Option<&'this str>
}
function! {
    @['this] proxmox::VmConfig::name => (this: &'this proxmox::VmConfig) -> Option<&'this str>
}
function! {
    @['this] proxmox::VmConfig::description => (this: &'this proxmox::VmConfig) -> Option<&'this
    str>
}
function! { proxmox::VmConfig::is_template => (this: &proxmox::VmConfig) -> bool }
function! { proxmox::VmConfig::is_protected => (this: &proxmox::VmConfig) -> bool }
function! { proxmox::VmConfig::tags => (this: &proxmox::VmConfig) -> proxmox::Tags }
function! { proxmox::VmConfig::smbios => (this: &proxmox::VmConfig) -> proxmox::Smbios }
function! { proxmox::VmConfig::smbios_uuid => (this: &proxmox::VmConfig) -> Option<Uuid> }
function! { proxmox::VmConfig::memory_mib => (this: &proxmox::VmConfig) -> u64 }
function! { proxmox::VmConfig::cores => (this: &proxmox::VmConfig) -> u32 }
function! { proxmox::VmConfig::sockets => (this: &proxmox::VmConfig) -> u32 }
function! { proxmox::VmConfig::agent_enabled => (this: &proxmox::VmConfig) -> bool }
function! {
    proxmox::VmConfig::drives => (this: &proxmox::VmConfig) -> impl Iterator<Item = (proxmox::Slot,
    proxmox::Drive)> + use<>
}
function! {
    proxmox::VmConfig::drive => (this: &proxmox::VmConfig, slot: proxmox::Slot) ->
    Option<proxmox::Drive>
}
function! {
    proxmox::VmConfig::nics => (this: &proxmox::VmConfig) -> impl Iterator<Item = (u16,
    proxmox::Nic)> + use<>
}
function! {
    proxmox::VmConfig::nic => (this: &proxmox::VmConfig, index: u16) -> Option<proxmox::Nic>
}
function! {
    proxmox::VmConfig::boot => (this: &proxmox::VmConfig) -> Result<proxmox::Boot,
    proxmox::InvalidValue>
}
function! { proxmox::VmConfig::boot_order => (this: &proxmox::VmConfig) -> Vec<String> }
function! { proxmox::VmConfig::is_clone_placeholder => (this: &proxmox::VmConfig) -> bool }

implements! { i64: [From<proxmox::VmId>] }
implements! {
    proxmox::VmId: [Clone + Copy + Debug + DeserializeOwned + Display + Eq + FromStr<Err =
    proxmox::InvalidValue> + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize
    + Sync + TryFrom<i32, Error = proxmox::InvalidValue> + TryFrom<i64, Error =
    proxmox::InvalidValue> + TryFrom<u32, Error = proxmox::InvalidValue> + TryFrom<u64, Error =
    proxmox::InvalidValue> + Unpin + UnwindSafe]
}
implements! { u32: [From<proxmox::VmId>] }
constant! { proxmox::VmId::MIN: proxmox::VmId }
constant! { proxmox::VmId::MAX: proxmox::VmId }
function! { proxmox::VmId::new => (id: u32) -> Result<proxmox::VmId, proxmox::InvalidValue> }
function! { const proxmox::VmId::get => (this: proxmox::VmId) -> u32 }

fields! {
    proxmox::VmStatus { status: proxmox::Power, qmpstatus: Option<String>, lock: Option<String>,
    ha_managed: bool, uptime_seconds: u64, cpus: u32, maxmem: u64 }
}
implements! {
    proxmox::VmStatus: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! { proxmox::VmStatus::is_running => (this: &proxmox::VmStatus) -> bool }

fields! {
    proxmox::Volume { id: proxmox::VolumeId, format: String, size: u64, vmid: Option<proxmox::VmId>
    }
}
implements! {
    proxmox::Volume: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

implements! {
    proxmox::VolumeId: [Clone + Debug + DeserializeOwned + Display + Eq + FromStr<Err =
    proxmox::InvalidValue> + Hash + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send + Serialize
    + Sync + Unpin + UnwindSafe]
}
function! {
    proxmox::VolumeId::new => (storage: proxmox::StorageId, name: &str) -> Result<proxmox::VolumeId,
    proxmox::InvalidValue>
}
function! {
    proxmox::VolumeId::iso => (storage: proxmox::StorageId, file_name: &str) ->
    Result<proxmox::VolumeId, proxmox::InvalidValue>
}
function! {
    @['this] proxmox::VolumeId::storage => (this: &'this proxmox::VolumeId) -> &'this
    proxmox::StorageId
}
function! { @['this] proxmox::VolumeId::name => (this: &'this proxmox::VolumeId) -> &'this str }
function! {
    @['this] proxmox::VolumeId::file_name => (this: &'this proxmox::VolumeId) -> &'this str
}
function! { proxmox::VolumeId::is_iso => (this: &proxmox::VolumeId) -> bool }
function! { proxmox::VolumeId::is_cloud_init => (this: &proxmox::VolumeId) -> bool }
function! { proxmox::VolumeId::owner => (this: &proxmox::VolumeId) -> Option<proxmox::VmId> }
function! { proxmox::VolumeId::base_owner => (this: &proxmox::VolumeId) -> Option<proxmox::VmId> }

function! { proxmox::clone_progress => (lines: &[impl AsRef<str>]) -> Option<u8> }
function! { proxmox::download_progress => (lines: &[impl AsRef<str>]) -> Option<u8> }
function! { proxmox::lock_tries => (lines: &[impl AsRef<str>]) -> usize }
function! { proxmox::unfreed_volumes => (lines: &[impl AsRef<str>]) -> Vec<proxmox::VolumeId> }
