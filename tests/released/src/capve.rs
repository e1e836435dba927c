//! `capve` at 8dd5994. Written by `generate.py`.

use capve_api as api;
use capve_plan as plan;
use capve_proxmox as proxmox;
use capve_seed as seed;
use clap::Args;
use clap::FromArgMatches;
use futures::stream::BoxStream;
use futures::stream::Stream;
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Client;
use kube::Resource;
use kube::core::object::HasStatus;
use kube::runtime::reflector::ObjectRef;
use serde::de::DeserializeOwned;
use serde::ser::Serialize;
use serde_json::Value;
use std::error::Error;
use std::fmt::Debug;
use std::fmt::Display;
use std::hash::Hash;
use std::net::IpAddr;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::time::Instant;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::SemaphorePermit;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

exists! { capve::address }
exists! { capve::cli }
exists! { capve::clock }
exists! { capve::cluster }
exists! { capve::connection }
exists! { capve::context }
exists! { capve::credentials }
exists! { capve::doctor }
exists! { capve::driver }
exists! { capve::image }
exists! { capve::k8s }
exists! { capve::machine }
exists! { capve::manager }
exists! { capve::metrics }
exists! { capve::template }
exists! { capve::tombstone }
exists! { capve::webhook }
constant! { capve::address::FAMILY_ANNOTATION: &str }
constant! { capve::address::ZONE_ANNOTATION: &str }
function! {
    capve::address::bound => (ctx: &capve::context::Context, claim: &api::ipam::IPAddressClaim) ->
    Option<Arc<api::ipam::IPAddress>>
}
function! {
    capve::address::claim_on_cluster => (name: &str, owner: &impl capve::k8s::Object,
    cluster_name: &str, cluster: &api::ProxmoxCluster, zone: Option<&str>, family: api::IpFamily) ->
    api::ipam::IPAddressClaim
}
function! {
    capve::address::claim_on_pool => (name: &str, owner: &impl capve::k8s::Object,
    cluster_name: &str, pool: api::PoolReference) -> api::ipam::IPAddressClaim
}
function! { async capve::address::run => (ctx: Arc<capve::context::Context>) }
function! { capve::cli::main => () -> ExitCode }

implements! {
    capve::clock::Clock: [Clone + Copy + Debug + Default + FromStr<Err = String> + PartialEq +
    RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { capve::clock::Clock::scale => (this: capve::clock::Clock) -> f64 }
function! {
    capve::clock::Clock::scaled => (this: capve::clock::Clock, duration: Duration) -> Duration
}
function! { async capve::clock::Clock::sleep => (this: capve::clock::Clock, duration: Duration) }
function! {
    capve::clock::Clock::elapsed => (this: capve::clock::Clock, start: Instant) -> Duration
}
function! { capve::clock::Clock::now => (this: capve::clock::Clock) -> Timestamp }
function! {
    capve::clock::Clock::since => (this: capve::clock::Clock, start: Timestamp) -> Duration
}

function! { async capve::cluster::run => (ctx: Arc<capve::context::Context>) }
function! {
    capve::cluster::unknown_hosts => (spec: &api::ProxmoxClusterSpec, hosts: &[String]) ->
    Option<plan::Problem>
}

variants! { capve::connection::ConfigView { Intended, InEffect } }
implements! {
    capve::connection::ConfigView: [Clone + Copy + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

fields! { capve::connection::Connection { client: proxmox::Client, clock: capve::clock::Clock } }
implements! { capve::connection::Connection: [Send + Sync + Unpin] }
function! {
    async capve::connection::Connection::locate => (this: &capve::connection::Connection,
    uuid: Uuid, vmid: proxmox::VmId, hints: &[proxmox::NodeName], absence_matters: bool,
    view: capve::connection::ConfigView) -> Result<plan::Vm, plan::Problem>
}
function! {
    async capve::connection::Connection::find => (this: &capve::connection::Connection,
    vmid: proxmox::VmId, view: capve::connection::ConfigView) -> Result<capve::connection::Found,
    plan::Problem>
}
function! {
    capve::connection::Connection::trouble_on => (this: &capve::connection::Connection,
    host: &proxmox::NodeName, error: &proxmox::Error) -> plan::Problem
}
function! {
    capve::connection::Connection::note_trouble => (this: &capve::connection::Connection,
    host: &proxmox::NodeName, error: &proxmox::Error) -> bool
}
function! {
    capve::connection::Connection::note_freed => (this: &capve::connection::Connection,
    vmid: proxmox::VmId)
}
function! {
    capve::connection::Connection::was_just_freed => (this: &capve::connection::Connection,
    vmid: proxmox::VmId) -> bool
}
function! {
    async capve::connection::Connection::survey => (this: &capve::connection::Connection,
    subject: &plan::Subject<'_>, record: &plan::Record, inventory: Arc<plan::Inventory>) ->
    proxmox::Result<plan::placement::Survey, plan::Problem>
}
function! {
    async capve::connection::Connection::survey_for => (this: &capve::connection::Connection,
    subject: &plan::Subject<'_>, record: &plan::Record, templates: Vec<plan::Template>,
    inventory: Arc<plan::Inventory>) -> proxmox::Result<plan::placement::Survey, plan::Problem>
}
function! {
    async capve::connection::Connection::equipment => (this: &capve::connection::Connection,
    hosts: &[String], with_devices: bool, inventory: Arc<plan::Inventory>) ->
    proxmox::Result<plan::placement::Survey, plan::Problem>
}
function! {
    async capve::connection::Connection::templates => (this: &capve::connection::Connection,
    subject: &plan::Subject<'_>, inventory: &plan::Inventory) ->
    proxmox::Result<Vec<plan::Template>, plan::Problem>
}
function! {
    async capve::connection::Connection::confirm_template => (this: &capve::connection::Connection,
    query: &plan::TemplateQuery, host: &proxmox::NodeName, vmid: proxmox::VmId) ->
    proxmox::Result<(), plan::Problem>
}
function! {
    async capve::connection::Connection::vmid_range => (this: &capve::connection::Connection) ->
    proxmox::Result<RangeInclusive<u32>, plan::Problem>
}
function! {
    capve::connection::Connection::follow => (this: &capve::connection::Connection,
    upid: proxmox::Upid, ticket: Option<capve::driver::Ticket>, wake: capve::connection::Wake) ->
    capve::connection::Task
}
function! {
    capve::connection::Connection::open => (settings: proxmox::Settings,
    identity: Option<&proxmox::ClusterIdentity>, clock: capve::clock::Clock,
    subscribers: capve::connection::Subscribers) -> Result<capve::connection::Connection,
    plan::Problem>
}
function! {
    capve::connection::Connection::inventory => (this: &capve::connection::Connection) ->
    Option<Result<Arc<plan::Inventory>, plan::Problem>>
}
function! {
    async capve::connection::Connection::snapshot => (this: &capve::connection::Connection) ->
    Result<Arc<plan::Inventory>, plan::Problem>
}
function! {
    @['this] capve::connection::Connection::take_turn => (this: &'this
    capve::connection::Connection) -> Option<SemaphorePermit<'this>>
}
function! {
    capve::connection::Connection::ask_agents_of => (this: &capve::connection::Connection,
    host: &proxmox::NodeName) -> Option<OwnedSemaphorePermit>
}

fields! { capve::connection::Connections { fleet: capve::driver::Fleet } }
implements! { capve::connection::Connections: [Default + Send + Sync + Unpin] }
function! {
    capve::connection::Connections::news => (this: &capve::connection::Connections) -> impl
    Stream<Item = capve::connection::News> + Send + use<>
}
function! {
    capve::connection::Connections::health_changes => (this: &capve::connection::Connections) ->
    impl Stream<Item = ()> + Send + use<>
}
function! {
    capve::connection::Connections::close => (this: &capve::connection::Connections,
    cluster: &api::ProxmoxCluster)
}

variants! {
    capve::connection::Found { Nothing, Container { 0: proxmox::NodeName }, Vm {
    0: proxmox::NodeName, 1: proxmox::VmConfig } }
}
implements! {
    capve::connection::Found: [Clone + Debug + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

variants! { capve::connection::News { Health, Guest { 0: proxmox::VmId } } }
implements! {
    capve::connection::News: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

variants! {
    capve::connection::Progress { Running { percent: Option<u8> }, Succeeded { took: Duration,
    unfreed: Vec<proxmox::VolumeId> }, Failed { 0: proxmox::Error }, Lost { 0: proxmox::Error } }
}
implements! {
    capve::connection::Progress: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

implements! { capve::connection::Subscribers: [Clone + Default + Send + Sync + Unpin] }

fields! { capve::connection::Task { upid: proxmox::Upid } }
implements! { capve::connection::Task: [Clone + Send + Sync + Unpin] }
function! {
    capve::connection::Task::progress => (this: &capve::connection::Task) ->
    capve::connection::Progress
}

alias! { capve::connection::Wake = Arc<dyn Fn() + Send + Sync> }
function! {
    async capve::connection::connect => (ctx: &capve::context::Context,
    cluster: &api::ProxmoxCluster) -> Result<Arc<capve::connection::Connection>, plan::Problem>
}
function! {
    async capve::connection::identify => (ctx: &capve::context::Context,
    cluster: &api::ProxmoxCluster) -> Result<proxmox::ClusterIdentity, plan::Problem>
}
function! {
    capve::connection::noted_identity => (cluster: &api::ProxmoxCluster) ->
    Result<proxmox::ClusterIdentity, plan::Problem>
}
function! { capve::connection::site => (identity: &proxmox::ClusterIdentity) -> String }

fields! {
    capve::context::Context { client: Client, options: capve::manager::Options,
    caches: capve::k8s::Caches, clock: capve::clock::Clock, metrics: Arc<capve::metrics::Metrics>,
    events: capve::k8s::Events, leadership: capve::manager::Leadership,
    connections: capve::connection::Connections }
}
implements! { capve::context::Context: [Send + Sync + Unpin] }

implements! {
    capve::credentials::Credentials: [Clone + Debug + Eq + Hash + PartialEq + Send + Sync + Unpin]
}
function! {
    capve::credentials::Credentials::settings => (this: &capve::credentials::Credentials) ->
    proxmox::Settings
}
function! {
    capve::credentials::Credentials::from_secret => (secret: &Secret) ->
    Result<capve::credentials::Credentials, String>
}

implements! {
    capve::credentials::CredentialsError: [Clone + Debug + Display + Eq + Error + PartialEq +
    RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
implements! { plan::Problem: [From<capve::credentials::CredentialsError>] }

implements! {
    capve::credentials::Environment: [Args + Debug + FromArgMatches + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}
function! {
    capve::credentials::Environment::credentials => (this: &capve::credentials::Environment) ->
    Result<capve::credentials::Credentials, capve::credentials::CredentialsError>
}

function! {
    async capve::credentials::for_cluster => (ctx: &capve::context::Context,
    cluster: &api::ProxmoxCluster) -> Result<capve::credentials::Credentials,
    capve::credentials::CredentialsError>
}
implements! {
    capve::doctor::Options: [Args + Debug + FromArgMatches + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    async capve::doctor::run => (options: capve::doctor::Options) -> anyhow::Result<ExitCode>
}

fields! { capve::driver::Bootstrap { data: Vec<u8>, format: seed::Format } }
implements! { capve::driver::Bootstrap: [RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }

implements! { @['a, K] capve::driver::Driver<'a, K>: [Unpin] }
implements! { @['a, K] capve::driver::Driver<'a, K>: [Send] where [K: Send] }
implements! { @['a, K] capve::driver::Driver<'a, K>: [Sync] where [K: Sync] }
function! {
    @['a, K: capve::driver::Keeper] <capve::driver::Driver<'a, K>>::new =>
    (setting: capve::driver::Setting<'a>, inventory: Arc<plan::Inventory>, keeper: &'a mut K,
    memory: &'a mut capve::driver::Memory, record: plan::Record) -> capve::driver::Driver<'a, K>
}
function! {
    @['this, 'a, K: capve::driver::Keeper] <capve::driver::Driver<'a, K>>::record => (this: &'this
    capve::driver::Driver<'a, K>) -> &'this plan::Record
}
function! {
    @['this, 'a, K: capve::driver::Keeper] <capve::driver::Driver<'a, K>>::seen => (this: &'this
    capve::driver::Driver<'a, K>) -> &'this plan::Seen
}
function! {
    async @['a, K: capve::driver::Keeper] <capve::driver::Driver<'a, K>>::follow => (this: &mut
    capve::driver::Driver<'a, K>, track: plan::Track<'_>) -> Result<capve::driver::Outcome,
    capve::driver::Halt>
}

fields! { capve::driver::Fleet { gate: capve::driver::Gate, ledger: capve::driver::Ledger } }
implements! { capve::driver::Fleet: [Default + Send + Sync + Unpin] }

implements! { capve::driver::Gate: [Default + Send + Sync + Unpin] }
function! {
    capve::driver::Gate::join => (this: &capve::driver::Gate, clock: capve::clock::Clock,
    lane: plan::LaneId, wake: capve::connection::Wake) -> capve::driver::Ticket
}
function! {
    capve::driver::Gate::seat => (this: &capve::driver::Gate, clock: capve::clock::Clock,
    lane: plan::LaneId) -> capve::driver::Ticket
}

variants! { capve::driver::Halt { Kubernetes { 0: capve::k8s::Error }, Busy } }
implements! {
    capve::driver::Halt: [Debug + Display + Error + From<capve::k8s::Error> + RefUnwindSafe + Send +
    Sync + Unpin + UnwindSafe]
}

implementable! {
    capve::driver::Keeper: [Send + Sync] { fn save(self: &mut Self, _: &plan::Record) -> impl
    Future<Output = Result<(), capve::k8s::Error>> + Send { std::future::pending() } fn
    confirm(self: &mut Self) -> impl Future<Output = Result<(), capve::k8s::Error>> + Send {
    std::future::pending() } fn may_act(self: &Self) -> Result<(), capve::k8s::Error> {
    unreachable!() } fn warn(self: &Self, _: &plan::Problem) -> () { unreachable!() } }
}
implements! { @[This: capve::driver::Keeper] This: [Send + Sync] }
function! {
    @[This: capve::driver::Keeper] <This as capve::driver::Keeper>::save => (this: &mut This,
    record: &plan::Record) -> impl Future<Output = Result<(), capve::k8s::Error>> + Send
}
function! {
    @[This: capve::driver::Keeper] <This as capve::driver::Keeper>::confirm => (this: &mut This) ->
    impl Future<Output = Result<(), capve::k8s::Error>> + Send
}
function! {
    @[This: capve::driver::Keeper] <This as capve::driver::Keeper>::addresses => (this: &mut This,
    argument1: &plan::Record) -> impl Future<Output = Result<Result<Vec<plan::Assigned>,
    plan::Problem>, capve::k8s::Error>> + Send
}
function! {
    @[This: capve::driver::Keeper] <This as capve::driver::Keeper>::bootstrap => (this: &This) ->
    impl Future<Output = Result<Result<capve::driver::Bootstrap, plan::Problem>, capve::k8s::Error>>
    + Send
}
function! {
    @[This: capve::driver::Keeper] <This as capve::driver::Keeper>::may_act => (this: &This) ->
    Result<(), capve::k8s::Error>
}
function! {
    @[This: capve::driver::Keeper] <This as capve::driver::Keeper>::warn => (this: &This,
    problem: &plan::Problem)
}
function! {
    @[This: capve::driver::Keeper] <This as capve::driver::Keeper>::timed => (this: &This,
    argument1: plan::Purpose, argument2: Duration)
}

implements! { capve::driver::Ledger: [Default + Send + Sync + Unpin + UnwindSafe] }
function! {
    capve::driver::Ledger::enter => (this: &capve::driver::Ledger, site: &str,
    record: &plan::Record, tenant: plan::placement::Tenant)
}
function! {
    capve::driver::Ledger::remove => (this: &capve::driver::Ledger, namespace: &str, name: &str)
}

implements! { capve::driver::Memory: [Send + Sync + Unpin] }
function! { capve::driver::Memory::new => (wake: capve::connection::Wake) -> capve::driver::Memory }
function! {
    capve::driver::Memory::resumed => (wake: capve::connection::Wake, record: &plan::Record) ->
    capve::driver::Memory
}
function! { capve::driver::Memory::leave_queue => (this: &mut capve::driver::Memory) }
function! { capve::driver::Memory::forgive => (this: &mut capve::driver::Memory) }
function! {
    @['this] capve::driver::Memory::task => (this: &'this capve::driver::Memory) -> Option<(&'this
    proxmox::Upid, Option<u8>)>
}

alias! { capve::driver::Outcome = Result<plan::Reason, plan::Wait> }

fields! {
    @['a] capve::driver::Setting<'a> { connection: &'a capve::connection::Connection, fleet: &'a
    capve::driver::Fleet, metrics: &'a capve::metrics::Metrics, subject: plan::Subject<'a>,
    kin: plan::placement::Kin }
}
implements! { @['a] capve::driver::Setting<'a>: [Clone + Copy + Send + Sync + Unpin] }

implements! { capve::driver::Ticket: [Send + Sync + Unpin] }
function! {
    @['this] capve::driver::Ticket::lane => (this: &'this capve::driver::Ticket) -> &'this
    plan::LaneId
}
function! { capve::driver::Ticket::is_admitted => (this: &capve::driver::Ticket) -> bool }
function! { async capve::driver::Ticket::start => (this: &capve::driver::Ticket) -> bool }
function! { capve::driver::Ticket::wants_log => (this: &capve::driver::Ticket) -> bool }
function! { capve::driver::Ticket::saw => (this: &capve::driver::Ticket, tries: usize) }
function! { capve::driver::Ticket::finish => (this: capve::driver::Ticket, lesson: plan::Lesson) }

function! { async capve::image::run => (ctx: Arc<capve::context::Context>) }

implements! { @[K] capve::k8s::Cache<K>: [Clone + Unpin] }
implements! { @[K] capve::k8s::Cache<K>: [Send + Sync] where [K: Sync + Send] }
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::get => (this: &capve::k8s::Cache<K>,
    namespace: &str, name: &str) -> Option<Arc<K>>
}
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::holds => (this: &capve::k8s::Cache<K>,
    object: &K) -> bool
}
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::all => (this: &capve::k8s::Cache<K>) ->
    Vec<Arc<K>>
}
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::lookup => (this: &capve::k8s::Cache<K>,
    key: &capve::k8s::Key) -> Vec<Arc<K>>
}
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::first => (this: &capve::k8s::Cache<K>,
    key: &capve::k8s::Key) -> Option<Arc<K>>
}
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::owner_of => (this: &capve::k8s::Cache<K>,
    object: &impl Resource) -> Option<Arc<K>>
}
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::malformed => (this: &capve::k8s::Cache<K>) ->
    Vec<ObjectMeta>
}
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::changes => (this: &capve::k8s::Cache<K>) ->
    impl Stream<Item = capve::k8s::Change<K>> + Send + Unpin + use<K>
}
function! {
    @['a, K: capve::k8s::Object, T: Send + 'a] <capve::k8s::Cache<K>>::triggers::<T> =>
    (this: &capve::k8s::Cache<K>, affected: impl FnMut(&capve::k8s::Change<K>) -> Vec<T> + Send +
    'a) -> BoxStream<'a, T>
}
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::remember => (this: &capve::k8s::Cache<K>,
    object: K) -> Arc<K>
}
function! {
    @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::forget => (this: &capve::k8s::Cache<K>,
    object: &K)
}
function! {
    async @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::fetch => (this: &capve::k8s::Cache<K>,
    namespace: &str, name: &str) -> Result<Option<Arc<K>>, capve::k8s::Error>
}
function! {
    async @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::create => (this: &capve::k8s::Cache<K>,
    object: &K) -> Result<Arc<K>, capve::k8s::Error>
}
function! {
    async @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::patch => (this: &capve::k8s::Cache<K>,
    object: &K, patch: Value) -> Result<Arc<K>, capve::k8s::Error>
}
function! {
    async @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::write_status =>
    (this: &capve::k8s::Cache<K>, object: &Arc<K>, status: &K::Status) -> Result<Arc<K>,
    capve::k8s::Error> where [K: HasStatus<Status: Serialize + Sync>]
}
function! {
    async @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::add_finalizer =>
    (this: &capve::k8s::Cache<K>, object: &Arc<K>, finalizer: &str) -> Result<Arc<K>,
    capve::k8s::Error>
}
function! {
    async @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::remove_finalizer =>
    (this: &capve::k8s::Cache<K>, object: &K, finalizer: &str) -> Result<(), capve::k8s::Error>
}
function! {
    async @[K: capve::k8s::Object] <capve::k8s::Cache<K>>::delete => (this: &capve::k8s::Cache<K>,
    object: &K) -> Result<(), capve::k8s::Error>
}

fields! {
    capve::k8s::Caches { clusters: capve::k8s::Cache<api::capi::Cluster>,
    machines: capve::k8s::Cache<api::capi::Machine>,
    proxmox_clusters: capve::k8s::Cache<api::ProxmoxCluster>,
    proxmox_machines: capve::k8s::Cache<api::ProxmoxMachine>,
    machine_templates: capve::k8s::Cache<api::ProxmoxMachineTemplate>,
    images: capve::k8s::Cache<api::ProxmoxImage>,
    claims: capve::k8s::Cache<api::ipam::IPAddressClaim>,
    addresses: capve::k8s::Cache<api::ipam::IPAddress>, tombstones: capve::k8s::Cache<ConfigMap> }
}
implements! { capve::k8s::Caches: [Send + Sync + Unpin] }

fields! { @[K] capve::k8s::Change<K> { old: Option<Arc<K>>, new: Option<Arc<K>> } }
implements! { @[K: Debug] capve::k8s::Change<K>: [Debug] }
implements! { @[K] capve::k8s::Change<K>: [Unpin] }
implements! { @[K] capve::k8s::Change<K>: [RefUnwindSafe + UnwindSafe] where [K: RefUnwindSafe] }
implements! { @[K] capve::k8s::Change<K>: [Send + Sync] where [K: Sync + Send] }
function! {
    @['this, K] <capve::k8s::Change<K>>::versions => (this: &'this capve::k8s::Change<K>) -> impl
    Iterator<Item = &'this Arc<K>>
}
function! {
    @['a, K, T: PartialEq] <capve::k8s::Change<K>>::touches::<T> => (this: &'a
    capve::k8s::Change<K>, part: impl Fn(&'a K) -> T) -> bool
}

variants! {
    capve::k8s::Error { Conflict, NotFound, AlreadyExists, Refused { 0: String }, Unknown {
    0: String }, NotLeading { 0: capve::manager::NotLeading } }
}
implements! { capve::driver::Halt: [From<capve::k8s::Error>] }
implements! {
    capve::k8s::Error: [Debug + Display + Error + From<capve::manager::NotLeading> +
    From<kube::Error> + From<serde_json::Error> + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

implements! { capve::k8s::Events: [Send + Sync + Unpin + UnwindSafe] }
function! { capve::k8s::Events::start => (client: Client, instance: &str) -> capve::k8s::Events }
function! {
    capve::k8s::Events::normal => (this: &capve::k8s::Events, object: &impl Resource<DynamicType =
    ()>, reason: impl ToString, message: &str)
}
function! {
    capve::k8s::Events::warning => (this: &capve::k8s::Events, object: &impl Resource<DynamicType =
    ()>, reason: impl ToString, message: &str)
}

implements! {
    capve::k8s::Key: [Clone + Debug + Eq + Ord + PartialEq + PartialOrd + RefUnwindSafe + Send +
    Sync + Unpin + UnwindSafe]
}
function! { capve::k8s::Key::cluster => (namespace: &str, cluster: &str) -> capve::k8s::Key }
function! { capve::k8s::Key::owner => (namespace: &str, kind: &str, name: &str) -> capve::k8s::Key }
function! { capve::k8s::Key::provider_id => (provider_id: &str) -> capve::k8s::Key }
function! { capve::k8s::Key::vmid => (vmid: impl Into<i64>) -> capve::k8s::Key }
function! { capve::k8s::Key::image_users => (namespace: &str) -> capve::k8s::Key }
function! { capve::k8s::Key::claim => (namespace: &str, claim: &str) -> capve::k8s::Key }
function! { capve::k8s::Key::address => (address: IpAddr) -> capve::k8s::Key }
function! { capve::k8s::Key::waiting => () -> capve::k8s::Key }
function! { capve::k8s::Key::pool => (namespace: &str, proxmox_cluster: &str) -> capve::k8s::Key }

variants! { capve::k8s::Next { Idle, After { 0: Duration }, Backoff } }
implements! {
    capve::k8s::Next: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

implements! {
    @[This: capve::k8s::Object] This: [Resource<DynamicType = (), Scope = NamespaceResourceScope> +
    Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static]
}
implements! {
    @[K] K: [capve::k8s::Object] where [K: Resource<DynamicType = (), Scope =
    NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static]
}

constant! { capve::k8s::TOMBSTONE_LABEL: &str }

variants! {
    @[K: capve::k8s::Object] capve::k8s::Trigger<K> { Ordinary { 0: ObjectRef<K> }, Urgent {
    0: ObjectRef<K> } }
}
implements! {
    @[K: capve::k8s::Object] capve::k8s::Trigger<K>: [From<ObjectRef<K>> + RefUnwindSafe + Send +
    Sync + Unpin + UnwindSafe]
}

function! {
    @['a] capve::k8s::annotation => (object: &'a impl Resource, key: &str) -> Option<&'a str>
}
function! {
    async @[T] capve::k8s::call::<T> => (request: impl Future<Output = kube::Result<T>>) ->
    Result<T, capve::k8s::Error>
}
function! { capve::k8s::cluster_name => (object: &impl Resource) -> Option<&str> }
function! {
    @['a] capve::k8s::find_condition => (conditions: &'a [Condition], type_: &str) -> Option<&'a
    Condition>
}
function! { capve::k8s::has_finalizer => (object: &impl Resource, finalizer: &str) -> bool }
function! { capve::k8s::is_abandoned => (object: &impl Resource) -> bool }
function! { capve::k8s::is_being_moved => (object: &impl Resource) -> bool }
function! { capve::k8s::is_deleting => (object: &impl Resource) -> bool }
function! {
    capve::k8s::is_paused => (cluster: Option<&api::capi::Cluster>, object: &impl Resource) -> bool
}
function! { @['a] capve::k8s::label => (object: &'a impl Resource, key: &str) -> Option<&'a str> }
function! { capve::k8s::namespace => (object: &impl Resource) -> &str }
function! {
    @[K: capve::k8s::Object] capve::k8s::object_ref::<K> => (namespace: &str, name: &str) ->
    ObjectRef<K>
}
function! {
    @[O: capve::k8s::Object] capve::k8s::owner_name::<O> => (object: &impl Resource) -> Option<&str>
}
function! {
    @[O: capve::k8s::Object] capve::k8s::owner_reference::<O> => (owner: &O) -> OwnerReference
}
function! {
    async @[K, F, E] capve::k8s::run_controller::<K, F, E> => (name: &'static str,
    ctx: Arc<capve::context::Context>, cache: &capve::k8s::Cache<K>, triggers: impl Stream<Item =
    impl Into<capve::k8s::Trigger<K>>>, concurrency: usize, reconcile: impl Fn(Arc<K>,
    Arc<capve::context::Context>) -> F) where [K: capve::k8s::Object, F: Future<Output =
    Result<capve::k8s::Next, E>> + Send + 'static, E: Display + 'static]
}
function! {
    capve::k8s::set_condition => (conditions: &mut Vec<Condition>, generation: Option<i64>,
    type_: &str, status: impl Into<Option<bool>>, reason: impl ToString, message: &str)
}
function! {
    capve::k8s::set_paused => (conditions: &mut Vec<Condition>, generation: Option<i64>,
    paused: bool)
}
function! { async capve::machine::run => (ctx: Arc<capve::context::Context>) }

implements! { capve::manager::Leadership: [Clone + Debug + Default + Send + Sync + Unpin] }
function! {
    capve::manager::Leadership::check => (this: &capve::manager::Leadership) -> Result<(),
    capve::manager::NotLeading>
}

implements! { capve::k8s::Error: [From<capve::manager::NotLeading>] }
implements! {
    capve::manager::NotLeading: [Clone + Copy + Debug + Display + Eq + Error + PartialEq +
    RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

fields! {
    capve::manager::Options { kubeconfig: Option<PathBuf>, manager_namespace: Option<String>,
    credentials_secret: Option<String>, concurrency: usize, enable_webhooks: bool,
    webhook_cert_dir: PathBuf, health_probe_bind_address: _, diagnostics_address: _,
    insecure_diagnostics: bool, verbosity: u8, logging_format: _, clock: capve::clock::Clock,
    election: _, proxmox: capve::credentials::Environment }
}
implements! {
    capve::manager::Options: [Args + Debug + FromArgMatches + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    @['this] capve::manager::Options::namespace => (this: &'this capve::manager::Options) ->
    Option<&'this str>
}
function! {
    @['this] capve::manager::Options::watch_filter => (this: &'this capve::manager::Options) ->
    Option<&'this str>
}
function! {
    capve::manager::Options::selects => (this: &capve::manager::Options, object: &impl Resource) ->
    bool
}
function! {
    capve::manager::Options::webhook_address => (this: &capve::manager::Options) -> SocketAddr
}

function! { async capve::manager::run => (options: capve::manager::Options) -> anyhow::Result<()> }

implements! { capve::metrics::Metrics: [Default + Send + Sync + Unpin] }
function! {
    capve::metrics::Metrics::step => (this: &capve::metrics::Metrics, step: &'static str,
    took: Duration)
}
function! {
    capve::metrics::Metrics::provisioned => (this: &capve::metrics::Metrics, took: Duration)
}
function! {
    capve::metrics::Metrics::proxmox_observer => (this: &Arc<capve::metrics::Metrics>) ->
    proxmox::Observer
}

function! { async capve::template::run => (ctx: Arc<capve::context::Context>) }
function! { async capve::tombstone::run => (ctx: Arc<capve::context::Context>) }
function! {
    async capve::webhook::serve => (address: SocketAddr, cert_dir: PathBuf,
    shutdown: CancellationToken) -> anyhow::Result<()>
}
