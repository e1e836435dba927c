//! `capve-plan` at 8dd5994. Written by `generate.py`.

use capve_api as api;
use capve_plan as plan;
use capve_proxmox as proxmox;
use capve_seed as seed;
use ipnet::IpNet;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::DeserializeOwned;
use serde::ser::Serialize;
use std::borrow::Cow;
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
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

variants! {
    plan::Action { Clone { 0: proxmox::CloneRequest }, JoinPool { 0: plan::OwnedVm,
    1: proxmox::PoolId }, Update { 0: plan::OwnedVm, 1: proxmox::ConfigUpdate, 2: plan::Purpose },
    Migrate { vm: plan::OwnedVm, target: proxmox::NodeName, storage: Option<proxmox::StorageId> },
    Resize { vm: plan::OwnedVm, slot: proxmox::Slot, gib: u64 }, Upload { file: plan::HostVolume,
    settings: plan::GuestSettings, scrubbed: Option<seed::Format> }, Start { 0: plan::OwnedVm },
    Stop { 0: plan::OwnedVm }, Destroy { 0: plan::OwnedVm }, DeleteSeed { 0: plan::HostVolume },
    DeleteDisk { 0: plan::HostVolume }, DeleteCloudInit { 0: plan::HostVolume }, AddHaGroup {
    0: proxmox::HaName, 1: Vec<proxmox::NodeName> }, AddHaResource { vm: plan::OwnedVm,
    group: Option<proxmox::HaName>, settings: api::HighAvailability }, AddHaRule {
    vm: plan::OwnedVm, name: proxmox::HaName, hosts: Vec<proxmox::NodeName> }, UnconfineHa {
    0: proxmox::HaName, 1: proxmox::VmId }, Download { 0: proxmox::DownloadRequest,
    1: plan::HostVolume }, Import { host: proxmox::NodeName, vmid: proxmox::VmId,
    config: proxmox::ConfigUpdate, pool: Option<proxmox::PoolId> }, MakeTemplate { 0: plan::OwnedVm
    } }
}
implements! {
    plan::Action: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
implements! { plan::Step: [From<plan::Action>] }
function! { plan::Action::purpose => (this: &plan::Action) -> plan::Purpose }

variants! {
    plan::AddressSource { Range { zone: String, family: api::IpFamily }, Pool {
    0: api::PoolReference } }
}
implements! {
    plan::AddressSource: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! {
    plan::Assigned { device: String, address: IpNet, gateway: Option<IpAddr>, metric: Option<u32> }
}
implements! {
    plan::Assigned: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

fields! {
    plan::Guest { host: proxmox::NodeName, is_container: bool, is_template: bool,
    name: Option<String>, power: proxmox::Power, lock: Option<String>, pool: Option<String>,
    tags: proxmox::Tags, memory_mib: u64 }
}
implements! {
    plan::Guest: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { plan::Guest::is_running => (this: &plan::Guest) -> bool }
function! { plan::Guest::is_stopped => (this: &plan::Guest) -> bool }
function! { plan::Guest::holds_memory => (this: &plan::Guest) -> bool }

fields! { plan::GuestSettings { metadata: seed::Metadata, network: seed::Network } }
implements! {
    plan::GuestSettings: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    plan::GuestSettings::new => (subject: &plan::Subject<'_>, record: &plan::Record, site: &str,
    vm: &plan::OwnedVm, addresses: &[plan::Assigned]) -> Result<plan::GuestSettings, plan::Problem>
}

variants! { plan::HaProgress { Begun, Registered } }
implements! {
    plan::HaProgress: [Clone + Copy + Debug + DeserializeOwned + Eq + PartialEq + RefUnwindSafe +
    Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { plan::HaSetup { uses_rules: bool, has_resource: bool, has_confinement: bool } }
implements! {
    plan::HaSetup: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! {
    plan::Host { status: proxmox::HostStatus, cpus: u64, memory_mib: u64,
    storages: BTreeMap<proxmox::StorageId, plan::Storage> }
}
implements! {
    plan::Host: [Clone + Debug + Default + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! { plan::Host::is_online => (this: &plan::Host) -> bool }
function! { plan::Host::is_down => (this: &plan::Host) -> bool }
function! { plan::Host::absence => (this: &plan::Host) -> Option<&'static str> }

fields! { plan::HostStorage { id: proxmox::StorageId, host: Option<proxmox::NodeName> } }
implements! {
    plan::HostStorage: [Clone + Debug + DeserializeOwned + Eq + Hash + PartialEq + RefUnwindSafe +
    Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { plan::HostVolume { host: proxmox::NodeName, volume: proxmox::VolumeId } }
implements! {
    plan::HostVolume: [Clone + Debug + DeserializeOwned + Eq + Ord + PartialEq + PartialOrd +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! { plan::HostVolume::is => (this: &plan::HostVolume, listed: &proxmox::VolumeId) -> bool }

fields! {
    plan::Inventory { site: String, hosts: BTreeMap<proxmox::NodeName, plan::Host>,
    guests: BTreeMap<proxmox::VmId, plan::Guest> }
}
implements! {
    plan::Inventory: [Clone + Debug + Default + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! { plan::Inventory::new => (site: &str, resources: proxmox::Resources) -> plan::Inventory }
function! {
    plan::Inventory::restrict_to => (this: &mut plan::Inventory, permissions: &proxmox::Permissions)
}
function! { plan::Inventory::awaits_a_grant => (this: &plan::Inventory) -> bool }
function! {
    plan::Inventory::changed_since => (this: &plan::Inventory, before: &plan::Inventory) ->
    Vec<proxmox::VmId>
}
function! {
    @['this] plan::Inventory::host => (this: &'this plan::Inventory, name: &str) -> Option<(&'this
    proxmox::NodeName, &'this plan::Host)>
}
function! { plan::Inventory::is_down => (this: &plan::Inventory, host: &proxmox::NodeName) -> bool }
function! {
    @['this] plan::Inventory::storage => (this: &'this plan::Inventory, host: &proxmox::NodeName,
    id: &proxmox::StorageId) -> Option<&'this plan::Storage>
}
function! {
    plan::Inventory::is_shared => (this: &plan::Inventory, id: &proxmox::StorageId) -> bool
}
function! {
    plan::Inventory::host_storage => (this: &plan::Inventory, host: &proxmox::NodeName,
    id: &proxmox::StorageId) -> plan::HostStorage
}
function! {
    plan::Inventory::way_to => (this: &plan::Inventory, file: &plan::HostVolume) ->
    proxmox::NodeName
}

implements! { @[T: Debug] plan::Lane<T>: [Debug] }
implements! { @[T] plan::Lane<T>: [RefUnwindSafe] where [T: RefUnwindSafe] }
implements! { @[T] plan::Lane<T>: [Send] where [T: Send] }
implements! { @[T] plan::Lane<T>: [Sync] where [T: Sync] }
implements! { @[T] plan::Lane<T>: [Unpin] where [T: Unpin] }
implements! { @[T] plan::Lane<T>: [UnwindSafe] where [T: UnwindSafe] }
function! { @[T: Clone + PartialEq] <plan::Lane<T>>::new => (load: plan::Load) -> plan::Lane<T> }
function! { @[T: Clone + PartialEq] <plan::Lane<T>>::join => (this: &mut plan::Lane<T>, ticket: T) }
function! {
    @[T: Clone + PartialEq] <plan::Lane<T>>::admit => (this: &mut plan::Lane<T>) -> Option<T>
}
function! { @[T: Clone + PartialEq] <plan::Lane<T>>::seat => (this: &mut plan::Lane<T>, ticket: T) }
function! {
    @[T: Clone + PartialEq] <plan::Lane<T>>::leave => (this: &mut plan::Lane<T>, ticket: &T)
}

fields! { plan::LaneId { site: String, storage: plan::HostStorage, load: plan::Load } }
implements! {
    plan::LaneId: [Clone + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! { plan::LaneId::awaited => (this: &plan::LaneId) -> plan::Problem }

variants! { plan::Lesson { Succeeded, LockTimedOut } }
implements! {
    plan::Lesson: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

variants! { plan::Load { Copy, Link, Destroy, Limited { 0: u32 } } }
implements! {
    plan::Load: [Clone + Copy + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync + Unpin
    + UnwindSafe]
}

variants! {
    plan::Look { Vm { 0: proxmox::VmId }, Power { 0: proxmox::NodeName, 1: proxmox::VmId }, LockTask
    { host: proxmox::NodeName, kind: &'static str, vmid: Option<proxmox::VmId> }, Addresses, Format,
    Placement, Admission { 0: plan::LaneId }, Volumes { 0: BTreeSet<plan::HostVolume> }, Ha {
    0: proxmox::VmId, 1: proxmox::HaName }, Equipment { with_devices: bool }, Version, FreeVmid,
    Download { 0: plan::HostVolume } }
}
implements! {
    plan::Look: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
implements! { plan::Step: [From<plan::Look>] }

fields! { plan::NicAddress { device: String, address: IpAddr } }
implements! {
    plan::NicAddress: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

implements! {
    plan::OwnedVm: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! {
    @['this] plan::OwnedVm::host => (this: &'this plan::OwnedVm) -> &'this proxmox::NodeName
}
function! { plan::OwnedVm::vmid => (this: &plan::OwnedVm) -> proxmox::VmId }
function! {
    @['this] plan::OwnedVm::config => (this: &'this plan::OwnedVm) -> &'this proxmox::VmConfig
}
function! { plan::OwnedVm::own_volumes => (this: &plan::OwnedVm) -> BTreeSet<plan::HostVolume> }

implements! { @[T: Debug] plan::Pacer<T>: [Debug] }
implements! { @[T] plan::Pacer<T>: [Default] }
implements! { @[T] plan::Pacer<T>: [RefUnwindSafe] where [T: RefUnwindSafe] }
implements! { @[T] plan::Pacer<T>: [Send] where [T: Send] }
implements! { @[T] plan::Pacer<T>: [Sync] where [T: Sync] }
implements! { @[T] plan::Pacer<T>: [Unpin] where [T: Unpin] }
implements! { @[T] plan::Pacer<T>: [UnwindSafe] where [T: UnwindSafe] }
function! {
    @[T: PartialEq] <plan::Pacer<T>>::delay => (this: &plan::Pacer<T>, now: Duration) -> Duration
}
function! {
    @[T: PartialEq] <plan::Pacer<T>>::start => (this: &mut plan::Pacer<T>, ticket: T,
    load: plan::Load, now: Duration)
}
function! {
    @[T: PartialEq] <plan::Pacer<T>>::wants_log => (this: &plan::Pacer<T>, ticket: &T,
    now: Duration) -> bool
}
function! {
    @[T: PartialEq] <plan::Pacer<T>>::saw => (this: &mut plan::Pacer<T>, ticket: &T, tries: usize,
    now: Duration)
}
function! {
    @[T: PartialEq] <plan::Pacer<T>>::end => (this: &mut plan::Pacer<T>, ticket: &T,
    lesson: Option<plan::Lesson>, now: Duration)
}

fields! {
    plan::Placement { site: String, host: proxmox::NodeName, route: api::CloneRoute,
    template: proxmox::VmId, template_host: proxmox::NodeName, clone_storage: plan::HostStorage,
    needs_raw: bool, failure_domain: Option<String>, disks: BTreeSet<proxmox::Slot>,
    memory_mib: u64, space_gib: BTreeMap<proxmox::StorageId, u64>, inherited_devices: Vec<String>,
    template_onboot: bool }
}
implements! {
    plan::Placement: [Clone + Debug + DeserializeOwned + PartialEq + RefUnwindSafe + Send +
    Serialize + Sync + Unpin + UnwindSafe]
}

variants! { plan::Power { Running, Stopped, Halted { 0: String } } }
implements! {
    plan::Power: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

fields! { plan::Problem { reason: plan::Reason, message: String } }
implements! {
    plan::Problem: [Clone + Debug + Display + Eq + Error + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}
implements! { plan::Step: [From<plan::Problem>] }
implements! { plan::Wait: [From<plan::Problem>] }
function! {
    plan::Problem::new => (reason: plan::Reason, message: impl Into<String>) -> plan::Problem
}

variants! {
    plan::Purpose { Clone, JoinPool, Configure, Migrate, AddDisks, Resize, Upload, Attach,
    ReplaceCloudInit, BootOrder, Start, Autostart, Eject, ConfineHa, RegisterHa, Unprotect, Stop,
    Destroy, DeleteSeed, DeleteDisk, UnconfineHa, Download, Import, MakeTemplate }
}
implements! {
    plan::Purpose: [Clone + Copy + Debug + Eq + Hash + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}
function! { plan::Purpose::label => (this: plan::Purpose) -> &'static str }
function! { plan::Purpose::makes_something => (this: plan::Purpose) -> bool }
function! { plan::Purpose::fails_dearly => (this: plan::Purpose, error: &proxmox::Error) -> bool }
function! { plan::Purpose::under_way => (this: plan::Purpose) -> plan::Problem }
function! {
    plan::Purpose::failure => (this: plan::Purpose, error: &proxmox::Error) -> plan::Problem
}

variants! {
    plan::Reason { Ready, Provisioned, Available, Paused, NotPaused, SeedEjected, SeedScrubbed,
    SeedKept, Registered, AddressesLearnt, InvalidSpec, WaitingForOwner,
    WaitingForClusterInfrastructure, WaitingForBootstrapData, InvalidBootstrapData,
    WaitingForEndpoint, UnknownHost, RangesOverlap, CopiedObject, UnreadableRecord,
    InvalidCredentials, Unauthorized, MissingPrivilege, UntrustedCertificate, ProxmoxUnreachable,
    WrongProxmoxCluster, NoQuorum, HostUnreachable, ProxmoxError, TemplateNotFound,
    TemplateAmbiguous, TemplateUnsuitable, NotBootable, NoHostFits, VmIdUnavailable,
    WaitingForAddress, AddressesExhausted, WaitingForStorage, Cloning, CloneFailed, Migrating,
    MigrationFailed, Configuring, ConfigurationFailed, SeedFailed, Starting, StartFailed, VmLocked,
    StaleLock, VmStopped, VmLost, WaitingForNode, NodeLate, ProviderIdMismatch,
    WaitingForGuestAgent, LocalDisks, LocalSeed, SettingsIgnored, WaitingForImage, Downloading,
    DownloadFailed, Importing, ImportFailed, ProxmoxTooOld, InUse, Deleting, DeletionFailed }
}
implements! {
    plan::Reason: [Clone + Copy + Debug + Display + Eq + Hash + PartialEq + RefUnwindSafe + Send +
    Sync + Unpin + UnwindSafe]
}
constant! { plan::Reason::ALL: &[plan::Reason] }
function! { plan::Reason::as_str => (this: plan::Reason) -> &'static str }
function! { plan::Reason::is_progress => (this: plan::Reason) -> bool }
function! { plan::Reason::hides_the_truth => (this: plan::Reason) -> bool }

fields! {
    plan::Record { namespace: String, name: String, uuid: Uuid, vmid: Option<proxmox::VmId>,
    vmid_from_user: bool, adopted: bool, placement: Option<plan::Placement>,
    clone_task: Option<proxmox::Upid>, seed: plan::SeedRecord, started: bool, ran: bool,
    ha: Option<plan::HaProgress>, volumes: BTreeSet<plan::HostVolume> }
}
implements! {
    plan::Record: [Clone + Debug + DeserializeOwned + PartialEq + RefUnwindSafe + Send + Serialize +
    Sync + Unpin + UnwindSafe]
}
function! { plan::Record::new => (namespace: &str, name: &str, uuid: Uuid) -> plan::Record }
function! { plan::Record::parse => (text: &str) -> Result<plan::Record, plan::Problem> }
function! { plan::Record::provider_id => (this: &plan::Record) -> String }
function! {
    plan::Record::with => (this: &plan::Record, change: impl FnOnce(&mut plan::Record)) ->
    Box<plan::Record>
}
function! { plan::Record::may_have_stragglers => (this: &plan::Record) -> bool }

variants! { plan::Retry { OnEvent, After { 0: Duration }, Backoff } }
implements! {
    plan::Retry: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! { plan::Retry::sooner => (this: plan::Retry, other: plan::Retry) -> plan::Retry }

fields! {
    plan::SeedRecord { files: BTreeSet<plan::HostVolume>, attempts: u32,
    format: Option<seed::Format>, retired: bool }
}
implements! {
    plan::SeedRecord: [Clone + Debug + Default + DeserializeOwned + PartialEq + RefUnwindSafe + Send
    + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    plan::Seen { vm: Option<plan::Vm>, power: Option<plan::Power>, lock_has_task: Option<bool>,
    addresses: Option<Result<Vec<plan::Assigned>, plan::Problem>>,
    format: Option<Result<seed::Format, plan::Problem>>, placement: Option<(proxmox::VmId,
    plan::Placement)>, admitted: Option<(plan::LaneId, bool)>,
    volumes: Option<BTreeSet<plan::HostVolume>>, ha: Option<plan::HaSetup>,
    equipment: Option<plan::placement::Survey>, version: Option<proxmox::Version>,
    free_vmid: Option<proxmox::VmId>, downloading: BTreeMap<plan::HostVolume, bool> }
}
implements! {
    plan::Seen: [Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { plan::Seen::forget_proxmox => (this: &mut plan::Seen) }
function! {
    @['this] plan::Seen::owned_vm => (this: &'this plan::Seen) -> Option<&'this plan::OwnedVm>
}

variants! {
    plan::Step { Look { 0: plan::Look }, Save { 0: Box<plan::Record> }, SaveSeedName {
    0: Box<plan::Record>, 1: plan::HostVolume }, Act { 0: Box<plan::Action> }, Await {
    0: plan::Purpose }, Wait { 0: plan::Wait }, Done { 0: plan::Reason } }
}
implements! {
    plan::Step: [Clone + Debug + From<plan::Action> + From<plan::Look> + From<plan::Problem> +
    PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

fields! {
    plan::Storage { available: bool, shared: bool, kind: String, content: BTreeSet<String>,
    free_gib: Option<u64>, lacks_for_seeds: Vec<&'static str> }
}
implements! {
    plan::Storage: [Clone + Debug + Default + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! { plan::Storage::holds => (this: &plan::Storage, content: &str) -> bool }

fields! {
    @['a] plan::Subject<'a> { name: &'a str, spec: &'a api::ProxmoxMachineSpec, cluster: &'a
    api::ProxmoxClusterSpec, failure_domain: Option<&'a str>, kubernetes_version: Option<&'a str>,
    endpoint: Option<&'a api::ApiEndpoint>, image: Option<&'a Result<Vec<plan::image::Offer>,
    plan::Problem>> }
}
implements! {
    @['a] plan::Subject<'a>: [Clone + Copy + Debug + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    @['a] <plan::Subject<'a>>::new => (name: &'a str, spec: &'a api::ProxmoxMachineSpec,
    cluster: &'a api::ProxmoxClusterSpec) -> plan::Subject<'a>
}
function! {
    @['a] <plan::Subject<'a>>::devices => (this: &plan::Subject<'a>) -> Cow<'a,
    [api::NetworkDevice]>
}
function! { @['a] <plan::Subject<'a>>::storage => (this: &plan::Subject<'a>) -> Option<&'a str> }
function! { @['a] <plan::Subject<'a>>::pool => (this: &plan::Subject<'a>) -> Option<&'a str> }
function! { @['a] <plan::Subject<'a>>::snapshot => (this: &plan::Subject<'a>) -> Option<&'a str> }
function! { @['a] <plan::Subject<'a>>::uses_dhcp => (this: &plan::Subject<'a>) -> bool }
function! {
    @['a] <plan::Subject<'a>>::allowed_hosts => (this: &plan::Subject<'a>, domain: Option<&str>) ->
    Result<Vec<&'a str>, plan::Problem>
}
function! {
    @['a, 'r] <plan::Subject<'a>>::binding_domain => (this: &plan::Subject<'a>, record: &'r
    plan::Record) -> Option<&'r str> where ['a: 'r]
}
function! {
    @['a] <plan::Subject<'a>>::domain_of => (this: &plan::Subject<'a>, host: &str) -> Option<&'a
    str>
}
function! {
    @['a] <plan::Subject<'a>>::zone => (this: &plan::Subject<'a>, record: &plan::Record) ->
    Result<api::Zone<'a>, plan::Problem>
}

fields! {
    plan::Template { vmid: proxmox::VmId, host: proxmox::NodeName, config: proxmox::VmConfig }
}
implements! {
    plan::Template: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! {
    plan::Template::faults => (this: &plan::Template, subject: &plan::Subject<'_>,
    record: &plan::Record) -> Vec<plan::Problem>
}

variants! {
    plan::TemplateQuery { Id { 0: proxmox::VmId }, Name { 0: String }, Tags { 0: proxmox::Tags,
    1: api::MatchPolicy }, Image { 0: String, 1: Vec<plan::image::Offer> } }
}
implements! {
    plan::TemplateQuery: [Clone + Debug + Display + PartialEq + RefUnwindSafe + Send + Sync + Unpin
    + UnwindSafe]
}
function! {
    plan::TemplateQuery::of => (subject: &plan::Subject<'_>) -> Result<plan::TemplateQuery,
    plan::Problem>
}
function! {
    @['a] plan::TemplateQuery::find => (this: &plan::TemplateQuery, inventory: &'a plan::Inventory)
    -> Result<Vec<(proxmox::VmId, &'a plan::Guest)>, plan::Problem>
}
function! {
    plan::TemplateQuery::is_met_by => (this: &plan::TemplateQuery, vmid: proxmox::VmId,
    config: &proxmox::VmConfig) -> bool
}
function! {
    plan::TemplateQuery::not_found => (this: &plan::TemplateQuery, inventory: &plan::Inventory) ->
    plan::Problem
}

variants! {
    @['a] plan::Track<'a> { Run, RetireSeed { joined: bool }, HighAvailability, Teardown, Import {
    image: &'a api::ProxmoxImageSpec, host: &'a proxmox::NodeName } }
}
implements! {
    @['a] plan::Track<'a>: [Clone + Copy + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    <plan::Track<'_>>::next => (this: plan::Track<'_>, world: &plan::World<'_>) -> plan::Step
}

variants! {
    plan::Vm { Absent, Foreign { 0: String }, Undecided { host: proxmox::NodeName,
    vmid: proxmox::VmId, lock: String }, Ours { 0: plan::OwnedVm } }
}
implements! {
    plan::Vm: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

fields! { plan::Wait { problem: plan::Problem, retry: plan::Retry } }
implements! {
    plan::Wait: [Clone + Debug + From<plan::Problem> + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}
constant! { plan::Wait::RECHECK: Duration }
function! { plan::Wait::on_event => (problem: plan::Problem) -> plan::Wait }

fields! { plan::WantedClaim { name: String, device: String, source: plan::AddressSource } }
implements! {
    plan::WantedClaim: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    plan::WantedClaim::could_have_given => (this: &plan::WantedClaim, given: &plan::NicAddress) ->
    bool
}
function! {
    plan::WantedClaim::is_met_by_inherited => (this: &plan::WantedClaim, machine: &str,
    cluster: &str, claim: &str, pool: &api::PoolReference) -> bool
}

fields! {
    plan::Witnessed { running: Vec<plan::Purpose>, unsettled: bool,
    clone_task: Option<proxmox::Upid>, cloned: bool, tried_pool: bool, must_start_over: bool,
    resized: Option<(proxmox::Slot, u64)>, unused_name: Option<plan::HostVolume>,
    uploaded: Option<(plan::HostVolume, Box<plan::GuestSettings>)>,
    dealt_with: BTreeSet<plan::HostVolume>, unconfined: bool, downloaded: Option<plan::HostVolume>,
    import_failed: bool }
}
implements! {
    plan::Witnessed: [Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

fields! {
    @['a] plan::World<'a> { subject: plan::Subject<'a>, record: &'a plan::Record, inventory: &'a
    plan::Inventory, witnessed: &'a plan::Witnessed, seen: &'a plan::Seen }
}
implements! {
    @['a] plan::World<'a>: [Clone + Copy + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! {
    @['a] <plan::World<'a>>::clone_lane => (this: &plan::World<'a>) -> Option<plan::LaneId>
}

exists! { plan::address }
exists! { plan::boot }
function! {
    plan::capacity => (spec: &api::ProxmoxMachineSpec, template: Option<&proxmox::VmConfig>) ->
    api::ProxmoxMachineTemplateStatus
}
function! {
    plan::clone_request => (subject: &plan::Subject<'_>, record: &plan::Record, vmid: proxmox::VmId,
    placement: &plan::Placement) -> Result<proxmox::CloneRequest, plan::Problem>
}
function! { plan::description => (text: Option<&str>, uuid: Uuid) -> String }
function! { @['a] plan::device_of_claim => (machine: &str, claim: &'a str) -> &'a str }
exists! { plan::dhcp }
function! { plan::diagnose => (error: &proxmox::Error) -> plan::Problem }
function! {
    plan::examine => (uuid: Uuid, host: proxmox::NodeName, vmid: proxmox::VmId,
    config: proxmox::VmConfig) -> plan::Vm
}
exists! { plan::hardware }
function! { plan::host_down => (host: &proxmox::NodeName) -> plan::Problem }
exists! { plan::image }
exists! { plan::node }
exists! { plan::pace }
exists! { plan::pci }
exists! { plan::placement }
function! {
    plan::planned_network => (subject: &plan::Subject<'_>, record: &plan::Record,
    addresses: &[plan::Assigned]) -> Result<seed::Network, plan::Problem>
}
exists! { plan::privileges }
exists! { plan::seed_drive }
exists! { plan::standing }
exists! { plan::vmid }
function! {
    plan::wanted_claims => (subject: &plan::Subject<'_>, record: &plan::Record) ->
    Result<Vec<plan::WantedClaim>, plan::Problem>
}

fields! { plan::address::Pool { prefix: u8, gateway: IpAddr, field: String } }
implements! {
    plan::address::Pool: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! {
    plan::address::Pool::of => (cluster: &api::ProxmoxClusterSpec, zone: Option<&str>,
    family: api::IpFamily) -> Result<plan::address::Pool, String>
}
function! {
    plan::address::Pool::choose => (this: &plan::address::Pool, claim: &str, is_taken: impl
    FnMut(IpAddr) -> bool) -> Option<IpAddr>
}
function! { plan::address::Pool::free => (this: &plan::address::Pool, taken: &[IpAddr]) -> u128 }

constant! { plan::address::TOMBSTONE_ADDRESSES: &str }

implementable! {
    plan::address::UsesAddresses: [] { fn used_addresses(self: &Self) -> Vec<IpAddr> {
    unreachable!() } }
}
function! {
    @[This: plan::address::UsesAddresses] <This as plan::address::UsesAddresses>::used_addresses =>
    (this: &This) -> Vec<IpAddr>
}
implements! { ConfigMap: [plan::address::UsesAddresses] }
implements! { api::ProxmoxCluster: [plan::address::UsesAddresses] }
implements! { api::ProxmoxMachine: [plan::address::UsesAddresses] }
implements! { api::capi::Cluster: [plan::address::UsesAddresses] }
implements! { api::ipam::IPAddress: [plan::address::UsesAddresses] }

function! { plan::address::cluster_pool => (name: &str) -> api::PoolReference }
function! { plan::address::hash => (claim: &str) -> u128 }
function! { plan::address::named_by => (object_name: &str) -> Option<IpAddr> }
function! { plan::address::object_name => (address: IpAddr) -> String }
function! {
    plan::address::ranges_overlap => (one: &api::ProxmoxClusterSpec,
    other: &api::ProxmoxClusterSpec) -> bool
}
function! { plan::address::serving_cluster => (pool: &api::PoolReference) -> Option<&str> }
function! {
    plan::boot::disk => (subject: &plan::Subject<'_>, config: &proxmox::VmConfig) ->
    Result<(proxmox::Slot, proxmox::VolumeId), plan::Problem>
}
function! {
    plan::boot::order => (subject: &plan::Subject<'_>, config: &proxmox::VmConfig) ->
    Result<proxmox::ConfigUpdate, plan::Problem>
}
function! {
    plan::dhcp::leased => (subject: &plan::Subject<'_>, nics: &[api::NetworkStatus],
    fixed: &[plan::NicAddress], interfaces: &[proxmox::GuestInterface]) ->
    Option<Vec<plan::NicAddress>>
}
function! {
    plan::hardware::autostart => (subject: &plan::Subject<'_>, record: &plan::Record,
    config: &proxmox::VmConfig) -> Result<proxmox::ConfigUpdate, plan::Problem>
}
function! {
    plan::hardware::data_disks => (subject: &plan::Subject<'_>, config: &proxmox::VmConfig) ->
    Result<proxmox::ConfigUpdate, plan::Problem>
}
function! {
    plan::hardware::growth => (subject: &plan::Subject<'_>, config: &proxmox::VmConfig) ->
    Result<Option<(proxmox::Slot, u64)>, plan::Problem>
}
function! {
    plan::hardware::settings => (subject: &plan::Subject<'_>, record: &plan::Record,
    config: &proxmox::VmConfig) -> Result<proxmox::ConfigUpdate, plan::Problem>
}
constant! { plan::image::FIRST_VERSION: (u32, u32) }

fields! {
    plan::image::ImageRecord { namespace: String, name: String,
    templates: Vec<plan::image::ImageTemplate> }
}
implements! {
    plan::image::ImageRecord: [Clone + Debug + DeserializeOwned + PartialEq + RefUnwindSafe + Send +
    Serialize + Sync + Unpin + UnwindSafe]
}
function! {
    plan::image::ImageRecord::new => (namespace: &str, name: &str) -> plan::image::ImageRecord
}
function! {
    plan::image::ImageRecord::parse => (text: &str) -> Result<plan::image::ImageRecord,
    plan::Problem>
}
function! {
    plan::image::ImageRecord::offers => (this: &plan::image::ImageRecord) -> Vec<plan::image::Offer>
}
function! {
    plan::image::ImageRecord::aimed_at => (this: &plan::image::ImageRecord,
    hosts: &[proxmox::NodeName], edition: &str, new_uuid: impl FnMut() -> Uuid) ->
    plan::image::ImageRecord
}
function! {
    plan::image::ImageRecord::wanted_hosts => (this: &plan::image::ImageRecord,
    spec: &api::ProxmoxImageSpec, cluster: &api::ProxmoxClusterSpec, inventory: &plan::Inventory) ->
    Result<Vec<proxmox::NodeName>, plan::Problem>
}

fields! {
    plan::image::ImageTemplate { host: proxmox::NodeName, edition: String, retired: bool,
    record: plan::Record }
}
implements! {
    plan::image::ImageTemplate: [Clone + Debug + DeserializeOwned + PartialEq + RefUnwindSafe + Send
    + Serialize + Sync + Unpin + UnwindSafe]
}

fields! { plan::image::Offer { vmid: proxmox::VmId, uuid: Uuid } }
implements! {
    plan::image::Offer: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin
    + UnwindSafe]
}

implements! {
    plan::image::Source: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    plan::image::Source::of => (spec: &api::ProxmoxImageSpec) -> Result<plan::image::Source,
    plan::Problem>
}
function! {
    plan::image::Source::download => (this: &plan::image::Source, host: &proxmox::NodeName,
    storage: &proxmox::StorageId, uuid: Uuid) -> Result<(proxmox::DownloadRequest,
    proxmox::VolumeId), plan::Problem>
}

function! { plan::image::edition => (spec: &api::ProxmoxImageSpec) -> String }
function! { plan::image::faults => (spec: &api::ProxmoxImageSpec) -> Vec<plan::Problem> }
function! {
    plan::image::import_storage => (spec: &api::ProxmoxImageSpec, inventory: &plan::Inventory,
    host: &proxmox::NodeName) -> Result<proxmox::StorageId, plan::Problem>
}
function! {
    plan::image::template_config => (spec: &api::ProxmoxImageSpec, name: &str, uuid: Uuid,
    file: &proxmox::VolumeId) -> Result<proxmox::ConfigUpdate, plan::Problem>
}

variants! {
    @['a] plan::node::Link<'a> { NoNode, Linked, Set { 0: &'a plan::node::Node }, Conflict {
    0: plan::Problem } }
}
implements! {
    @['a] plan::node::Link<'a>: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! { plan::node::Node { name: String, system_uuid: String, provider_id: Option<String> } }
implements! {
    plan::node::Node: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

function! { plan::node::cloud_init_state => (status: &str, bootstrapped: bool) -> String }
function! {
    @['a] plan::node::link => (provider_id: &str, nodes: &'a [plan::node::Node]) ->
    plan::node::Link<'a>
}
constant! { plan::pace::DEARLY: u32 }
function! { plan::pace::after_failures => (failures: u32, jitter: f64) -> Duration }
function! { plan::pace::after_successes => (successes: u32, jitter: f64) -> Duration }
function! { plan::pace::starts_over => (failed_migrations: u32) -> bool }

fields! { plan::pci::MappedDevice { mapping: String, is_whole: bool } }
implements! {
    plan::pci::MappedDevice: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

function! {
    plan::pci::asked_for => (spec: &api::ProxmoxMachineSpec) -> impl Iterator<Item =
    plan::pci::MappedDevice>
}
function! {
    plan::pci::in_config => (config: &proxmox::VmConfig) -> impl Iterator<Item =
    plan::pci::MappedDevice>
}
function! {
    @['a] plan::pci::inherited => (spec: &api::ProxmoxMachineSpec, template: &'a proxmox::VmConfig)
    -> impl Iterator<Item = plan::pci::MappedDevice> + use<'a>
}
function! {
    plan::pci::whole => (devices: impl IntoIterator<Item = plan::pci::MappedDevice>) -> Vec<String>
}

implements! {
    plan::placement::Kin: [Clone + Copy + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send +
    Sync + Unpin + UnwindSafe]
}
function! {
    plan::placement::Kin::new => (group: impl Hash, generation: impl Hash) -> plan::placement::Kin
}

fields! {
    plan::placement::Survey { inventory: Arc<plan::Inventory>, templates: Vec<plan::Template>,
    bridges: BTreeMap<proxmox::NodeName, Result<BTreeSet<String>, String>>,
    in_maintenance: BTreeSet<proxmox::NodeName>, pci_mappings: BTreeMap<String,
    BTreeMap<proxmox::NodeName, usize>>, unreached: Vec<proxmox::NodeName> }
}
implements! {
    plan::placement::Survey: [Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    plan::placement::Survey::could_run => (this: &plan::placement::Survey, host: &proxmox::NodeName,
    vm: &plan::OwnedVm) -> bool
}

fields! {
    plan::placement::Tenant { vmid: proxmox::VmId, host: Option<proxmox::NodeName>,
    kin: plan::placement::Kin, memory_mib: u64, space_gib: BTreeMap<proxmox::StorageId, u64>,
    pci_mappings: Vec<String> }
}
implements! {
    plan::placement::Tenant: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! { plan::placement::Tenant::unplaced => (vmid: proxmox::VmId) -> plan::placement::Tenant }
function! {
    plan::placement::Tenant::placed => (vmid: proxmox::VmId, placement: &plan::Placement,
    kin: plan::placement::Kin, spec: &api::ProxmoxMachineSpec) -> plan::placement::Tenant
}
function! {
    plan::placement::Tenant::whole_devices => (spec: &api::ProxmoxMachineSpec,
    placement: Option<&plan::Placement>) -> Vec<String>
}

fields! { plan::placement::Verdict { host: String, outcome: Result<plan::Placement, Vec<String>> } }
implements! {
    plan::placement::Verdict: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

function! {
    plan::placement::candidates => (subject: &plan::Subject<'_>, record: &plan::Record,
    templates: &[plan::Template], inventory: &plan::Inventory) -> Result<Vec<String>, plan::Problem>
}
function! {
    @['a] plan::placement::place => (subject: &plan::Subject<'_>, record: &plan::Record,
    kin: plan::placement::Kin, survey: &plan::placement::Survey, tenants: impl IntoIterator<Item =
    &'a plan::placement::Tenant>) -> Result<plan::Placement, plan::Problem>
}
function! {
    plan::placement::seed_storage => (cluster: &api::ProxmoxClusterSpec,
    inventory: &plan::Inventory, host: &proxmox::NodeName) -> Result<proxmox::StorageId, String>
}
function! {
    @['a] plan::placement::verdicts => (subject: &plan::Subject<'_>, record: &plan::Record,
    kin: plan::placement::Kin, survey: &plan::placement::Survey, tenants: impl IntoIterator<Item =
    &'a plan::placement::Tenant>) -> Result<Vec<plan::placement::Verdict>, plan::Problem>
}
alias! { plan::privileges::Grants = BTreeMap<String, BTreeSet<&'static str>> }

fields! { plan::privileges::Need { path: String, privilege: &'static str, purpose: &'static str } }
implements! {
    plan::privileges::Need: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

implements! {
    plan::privileges::Needs: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { plan::privileges::Needs::new => (major_version: u32) -> plan::privileges::Needs }
function! {
    plan::privileges::Needs::machine => (this: &mut plan::privileges::Needs,
    subject: &plan::Subject<'_>, templates: &[plan::Template])
}
function! {
    plan::privileges::Needs::image => (this: &mut plan::privileges::Needs,
    spec: &api::ProxmoxImageSpec, import_storage: Option<&str>)
}
function! {
    plan::privileges::Needs::downloads => (this: &mut plan::privileges::Needs,
    storage: Option<&str>)
}
function! {
    plan::privileges::Needs::migration => (this: &mut plan::privileges::Needs, pool: Option<&str>,
    stopover: Option<&str>)
}
function! {
    plan::privileges::Needs::agent => (this: &mut plan::privileges::Needs, pool: Option<&str>)
}
function! {
    plan::privileges::Needs::agent_files => (this: &mut plan::privileges::Needs, pool: Option<&str>)
}
function! { plan::privileges::Needs::high_availability => (this: &mut plan::privileges::Needs) }
function! {
    plan::privileges::Needs::pci => (this: &mut plan::privileges::Needs, mapping: Option<&str>)
}
function! {
    @['this] plan::privileges::Needs::pools => (this: &'this plan::privileges::Needs) ->
    BTreeSet<&'this str>
}
function! {
    @['this] plan::privileges::Needs::paths => (this: &'this plan::privileges::Needs) ->
    BTreeSet<&'this str>
}
function! {
    plan::privileges::Needs::grants => (this: &plan::privileges::Needs) -> plan::privileges::Grants
}
function! {
    @['this] plan::privileges::Needs::unmet => (this: &'this plan::privileges::Needs,
    permissions: &proxmox::Permissions) -> Vec<&'this plan::privileges::Need>
}
function! {
    @['a] plan::privileges::Needs::remedy => (this: &plan::privileges::Needs, path: &str,
    permissions: &'a proxmox::Permissions) -> BTreeSet<&'a str>
}

function! { plan::seed_drive::is_arm => (config: &proxmox::VmConfig) -> bool }
function! {
    plan::seed_drive::slot => (subject: &plan::Subject<'_>, config: &proxmox::VmConfig) ->
    Result<proxmox::Slot, plan::Problem>
}

variants! { plan::standing::HalfMade { Adopt { 0: Uuid }, Locked, NotOurs } }
implements! {
    plan::standing::HalfMade: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

variants! {
    plan::standing::Standing { New, Recorded { 0: Box<plan::Record> }, Inherited {
    vmid: proxmox::VmId, uuid: Option<Uuid> }, Copy { 0: plan::Problem } }
}
implements! {
    plan::standing::Standing: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

function! {
    plan::standing::adopted_record => (machine: &api::ProxmoxMachine, vmid: proxmox::VmId,
    uuid: Uuid, has_run: bool) -> plan::Record
}
function! {
    plan::standing::first_record => (machine: &api::ProxmoxMachine, uuid: Uuid) ->
    Result<plan::Record, plan::Problem>
}
function! {
    plan::standing::half_made => (name: &str, config: &proxmox::VmConfig) ->
    plan::standing::HalfMade
}
function! { plan::standing::own_record => (machine: &api::ProxmoxMachine) -> Option<plan::Record> }
function! {
    @['a] plan::standing::standing => (machine: &api::ProxmoxMachine, others: impl IntoIterator<Item
    = &'a api::ProxmoxMachine>) -> Result<plan::standing::Standing, plan::Problem>
}
constant! { plan::vmid::CSI_VMID: u32 }

variants! { plan::vmid::Use { Free, JustFreed, Taken } }
implements! {
    plan::vmid::Use: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

function! {
    plan::vmid::choose => (range: RangeInclusive<u32>, random: u32, use_of: impl Fn(proxmox::VmId)
    -> plan::vmid::Use) -> Result<proxmox::VmId, plan::Problem>
}
function! {
    plan::vmid::range => (own: Option<&api::VmIdRange>, datacenter: &RangeInclusive<u32>,
    guests: usize) -> RangeInclusive<u32>
}
