//! `capve-sim` at 8dd5994. Written by `generate.py`.

use bytes::Bytes;
use capve_sim as sim;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::ser::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::Debug;
use std::fmt::Display;
use std::net::IpAddr;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;
use std::path::Path;
use std::sync::Arc;
use tokio::sync::mpsc::UnboundedReceiver;

variants! { sim::Agent { Absent, Running { 0: sim::AgentAnswers } } }
implements! {
    sim::Agent: [Clone + Debug + Default + DeserializeOwned + RefUnwindSafe + Send + Serialize +
    Sync + Unpin + UnwindSafe]
}
function! { sim::Agent::running => () -> sim::Agent }

fields! {
    sim::AgentAnswers { interfaces: Vec<sim::Interface>, files: BTreeMap<String, String>,
    commands: BTreeMap<String, sim::Exec>, refuse_exec: bool }
}
implements! {
    sim::AgentAnswers: [Clone + Debug + Default + RefUnwindSafe + Send + Serialize + Sync + Unpin +
    UnwindSafe]
}
implements! { sim::AgentAnswers: [DeserializeOwned] where [sim::AgentAnswers: Default] }

variants! {
    sim::AgentCall { Simple { 0: String }, Exec { command: Vec<String>, input: Option<String> },
    ExecStatus { pid: u64 }, FileRead { path: String } }
}
implements! {
    sim::AgentCall: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

variants! { sim::AgentError { NotRunning, Refused { 0: String } } }
implements! {
    sim::AgentError: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

variants! { sim::BadReply { Garbage, Html, Empty, Endless, Stalled, Body { 0: String } } }
implements! { sim::BadReply: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }

fields! {
    sim::Boot { vmid: u32, incarnation: u64, host: String, at: f64, is_autostart: bool,
    config: sim::VmConfig, device: String, cidata_drives: Vec<String>, seed: BTreeMap<String,
    Vec<u8>> }
}
implements! { sim::Boot: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }
function! { @['this] sim::Boot::uuid => (this: &'this sim::Boot) -> Option<&'this str> }
function! {
    @['this] sim::Boot::seed_text => (this: &'this sim::Boot, name: &str) -> Option<&'this str>
}
function! { sim::Boot::cpus => (this: &sim::Boot) -> u32 }
function! { sim::Boot::memory_mib => (this: &sim::Boot) -> u64 }
function! {
    @['this] sim::Boot::bridge => (this: &'this sim::Boot, nic: &str) -> Option<&'this str>
}
function! { sim::Boot::macs => (this: &sim::Boot) -> BTreeMap<String, String> }

fields! {
    sim::Config { name: String, version: sim::Version, release: Option<String>, time_scale: f64,
    timings: sim::Timings, hosts: Vec<sim::Host>, storages: Vec<sim::Storage>,
    vnets: BTreeMap<String, String>, pools: BTreeSet<String>, pci_mappings: BTreeMap<String,
    Vec<String>>, tokens: Vec<sim::Token>, vms: Vec<sim::VmSpec>, agent: sim::Agent,
    record_replies: bool }
}
implements! {
    sim::Config: [Clone + Debug + Default + RefUnwindSafe + Send + Serialize + Sync + Unpin +
    UnwindSafe]
}
implements! { sim::Config: [DeserializeOwned] where [sim::Config: Default] }
function! { sim::Config::version => (this: sim::Config, version: sim::Version) -> sim::Config }
function! { sim::Config::time_scale => (this: sim::Config, time_scale: f64) -> sim::Config }
function! { sim::Config::timings => (this: sim::Config, timings: sim::Timings) -> sim::Config }
function! { sim::Config::host_count => (this: sim::Config, count: usize) -> sim::Config }
function! { sim::Config::host => (this: sim::Config, host: sim::Host) -> sim::Config }
function! { sim::Config::storage => (this: sim::Config, storage: sim::Storage) -> sim::Config }
function! { sim::Config::cephfs => (this: sim::Config) -> sim::Config }
function! { sim::Config::without_storage => (this: sim::Config, name: &str) -> sim::Config }
function! { sim::Config::vm => (this: sim::Config, vm: sim::VmSpec) -> sim::Config }
function! { sim::Config::without_vms => (this: sim::Config) -> sim::Config }
function! { sim::Config::token => (this: sim::Config, token: sim::Token) -> sim::Config }
function! { sim::Config::pool => (this: sim::Config, name: &str) -> sim::Config }
function! { sim::Config::vnet => (this: sim::Config, name: &str, zone: &str) -> sim::Config }
function! {
    sim::Config::pci_mapping => (this: sim::Config, name: &str, hosts: &[&str]) -> sim::Config
}
function! { sim::Config::agent => (this: sim::Config, agent: sim::Agent) -> sim::Config }
function! { sim::Config::record_replies => (this: sim::Config) -> sim::Config }

fields! { sim::Counters { lock_timeouts: u64, peak_clones: BTreeMap<String, usize> } }
implements! {
    sim::Counters: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! { sim::Download { content: Vec<u8>, disk_size: u64, file_size: u64 } }
implements! { sim::Download: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }
function! { sim::Download::new => (content: impl Into<Vec<u8>>) -> sim::Download }

implements! {
    sim::Error: [Clone + Debug + Display + Error + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

fields! { sim::Exec { exit_code: i32, stdout: String, stderr: String } }
implements! {
    sim::Exec: [Clone + Debug + Default + RefUnwindSafe + Send + Serialize + Sync + Unpin +
    UnwindSafe]
}
implements! { sim::Exec: [DeserializeOwned] where [sim::Exec: Default] }

variants! {
    sim::Fault { Refuse { 0: u16, 1: String }, FailAfter { 0: u16, 1: String }, DropBefore,
    DropAfter, Delay { 0: f64 }, HoldBefore { 0: sim::Gate }, HoldAfter { 0: sim::Gate }, Stale,
    Reply { 0: sim::BadReply }, Task { 0: sim::TaskFault } }
}
implements! { sim::Fault: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }
function! { sim::Fault::refuse => (status: u16, reason: &str) -> sim::Fault }
function! { sim::Fault::fail_after => (status: u16, reason: &str) -> sim::Fault }
function! { sim::Fault::task_fails => (message: &str) -> sim::Fault }

implements! {
    sim::Gate: [Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { sim::Gate::new => () -> sim::Gate }
function! { async sim::Gate::reached => (this: &sim::Gate) }
function! { sim::Gate::is_reached => (this: &sim::Gate) -> bool }
function! { sim::Gate::release => (this: &sim::Gate) }

variants! {
    sim::GuestEvent { Started { 0: Arc<sim::Boot> }, Refused { vmid: u32, incarnation: u64,
    reason: String }, Stopped { vmid: u32, incarnation: u64 } }
}
implements! { sim::GuestEvent: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }

fields! { sim::Ha { resources: sim::HaSection, groups: sim::HaSection, rules: sim::HaSection } }
implements! {
    sim::Ha: [Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}

alias! { sim::HaSection = BTreeMap<String, BTreeMap<String, String>> }

fields! {
    sim::Host { name: String, cpus: u32, memory_gib: u64, bridges: BTreeSet<String>, port: u16 }
}
implements! {
    sim::Host: [Clone + Debug + Default + RefUnwindSafe + Send + Serialize + Sync + Unpin +
    UnwindSafe]
}
implements! { sim::Host: [DeserializeOwned] where [sim::Host: Default] }
function! { sim::Host::new => (name: &str) -> sim::Host }
function! { sim::Host::cpus => (this: sim::Host, cpus: u32) -> sim::Host }
function! { sim::Host::memory_gib => (this: sim::Host, memory_gib: u64) -> sim::Host }
function! { sim::Host::bridges => (this: sim::Host, bridges: &[&str]) -> sim::Host }

implementable! {
    sim::Hypervisor: [Send + Sync] { fn start(self: &Self, _: &sim::Boot, _: BTreeMap<String,
    Option<Bytes>>) -> Result<(), String> { unreachable!() } fn stop(self: &Self, _: u32) -> () {
    unreachable!() } fn change_medium(self: &Self, _: u32, _: &str, _: Option<Bytes>) -> () {
    unreachable!() } fn agent(self: &Self, _: u32, _: sim::AgentCall) -> BoxFuture<'static,
    Result<Value, sim::AgentError>> { unreachable!() } }
}
implements! { @[This: sim::Hypervisor] This: [Send + Sync] }
function! {
    @[This: sim::Hypervisor] <This as sim::Hypervisor>::start => (this: &This, boot: &sim::Boot,
    media: BTreeMap<String, Option<Bytes>>) -> Result<(), String>
}
function! { @[This: sim::Hypervisor] <This as sim::Hypervisor>::stop => (this: &This, vmid: u32) }
function! {
    @[This: sim::Hypervisor] <This as sim::Hypervisor>::change_medium => (this: &This, vmid: u32,
    drive: &str, medium: Option<Bytes>)
}
function! {
    @[This: sim::Hypervisor] <This as sim::Hypervisor>::agent => (this: &This, vmid: u32,
    call: sim::AgentCall) -> BoxFuture<'static, Result<Value, sim::AgentError>>
}

fields! { sim::Interface { name: String, mac: String, addresses: Vec<(IpAddr, u8)> } }
implements! {
    sim::Interface: [Clone + Debug + Default + RefUnwindSafe + Send + Serialize + Sync + Unpin +
    UnwindSafe]
}
implements! { sim::Interface: [DeserializeOwned] where [sim::Interface: Default] }

fields! {
    sim::Request { index: usize, at: f64, endpoint: String, user: Option<String>, method: String,
    route: String, path: String, params: Vec<(String, String)>, node: Option<String>,
    vmid: Option<u32>, incarnation: Option<u64>, status: Option<u16>, error: Option<String>,
    reply: Option<Value>, fault: Option<sim::Fault> }
}
implements! {
    sim::Request: [Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { sim::Request::is => (this: &sim::Request, method: &str, route: &str) -> bool }
function! { sim::Request::is_write => (this: &sim::Request) -> bool }
function! {
    @['this] sim::Request::param => (this: &'this sim::Request, name: &str) -> Option<&'this str>
}
function! { sim::Request::new_vmid => (this: &sim::Request) -> Option<u32> }

alias! { @[T, E] sim::Result<T, E> = Result<T, E> }

implements! { sim::Rule: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }
function! { sim::Rule::on => (method: &str, route: &str, fault: sim::Fault) -> sim::Rule }
function! { sim::Rule::any => (fault: sim::Fault) -> sim::Rule }
function! { sim::Rule::vmid => (this: sim::Rule, vmid: u32) -> sim::Rule }
function! { sim::Rule::node => (this: sim::Rule, node: &str) -> sim::Rule }
function! { sim::Rule::nth => (this: sim::Rule, nth: usize) -> sim::Rule }
function! { sim::Rule::times => (this: sim::Rule, times: usize) -> sim::Rule }
function! { sim::Rule::always => (this: sim::Rule) -> sim::Rule }

implements! { sim::Sim: [Clone + Send + Sync + Unpin] }
function! { sim::Sim::add_vm => (this: &sim::Sim, vm: sim::VmSpec) -> sim::Result<()> }
function! { sim::Sim::take_vmid => (this: &sim::Sim, vmid: u32) -> sim::Result<()> }
function! { sim::Sim::remove_vm => (this: &sim::Sim, vmid: u32) -> sim::Result<()> }
function! {
    sim::Sim::set_config => (this: &sim::Sim, vmid: u32, key: &str, value: &str) -> sim::Result<()>
}
function! { sim::Sim::unset_config => (this: &sim::Sim, vmid: u32, key: &str) -> sim::Result<()> }
function! { sim::Sim::rename => (this: &sim::Sim, vmid: u32, name: &str) -> sim::Result<()> }
function! { sim::Sim::lock => (this: &sim::Sim, vmid: u32, lock: &str) -> sim::Result<()> }
function! { sim::Sim::unlock => (this: &sim::Sim, vmid: u32) -> sim::Result<()> }
function! { sim::Sim::protect => (this: &sim::Sim, vmid: u32, on: bool) -> sim::Result<()> }
function! { sim::Sim::hang_monitor => (this: &sim::Sim, vmid: u32, on: bool) -> sim::Result<()> }
function! { sim::Sim::migrate => (this: &sim::Sim, vmid: u32, host: &str) -> sim::Result<()> }
function! { sim::Sim::start_vm => (this: &sim::Sim, vmid: u32) -> sim::Result<()> }
function! { sim::Sim::stop_vm => (this: &sim::Sim, vmid: u32) -> sim::Result<()> }
function! { sim::Sim::add_to_ha => (this: &sim::Sim, vmid: u32) -> sim::Result<()> }
function! {
    sim::Sim::add_to_ha_like => (this: &sim::Sim, vmid: u32, model: u32) -> sim::Result<()>
}
function! {
    sim::Sim::set_agent => (this: &sim::Sim, vmid: u32, agent: sim::Agent) -> sim::Result<()>
}
function! { sim::Sim::set_hypervisor => (this: &sim::Sim, hypervisor: Arc<dyn sim::Hypervisor>) }
function! { sim::Sim::add_host => (this: &sim::Sim, host: sim::Host) -> sim::Result<()> }
function! { sim::Sim::remove_host => (this: &sim::Sim, host: &str) -> sim::Result<()> }
function! { sim::Sim::host_down => (this: &sim::Sim, host: &str) -> sim::Result<()> }
function! { sim::Sim::host_up => (this: &sim::Sim, host: &str) -> sim::Result<()> }
function! {
    sim::Sim::set_maintenance => (this: &sim::Sim, host: &str, on: bool) -> sim::Result<()>
}
function! {
    sim::Sim::stall_statistics => (this: &sim::Sim, host: &str, on: bool) -> sim::Result<()>
}
function! { sim::Sim::set_quorum => (this: &sim::Sim, quorum: bool) }
function! { sim::Sim::cut_off => (this: &sim::Sim, host: &str) -> sim::Result<()> }
function! { sim::Sim::reconnect => (this: &sim::Sim, host: &str) -> sim::Result<()> }
function! { sim::Sim::add_bridge => (this: &sim::Sim, host: &str, bridge: &str) -> sim::Result<()> }
function! {
    sim::Sim::remove_bridge => (this: &sim::Sim, host: &str, bridge: &str) -> sim::Result<()>
}
function! {
    sim::Sim::resize_host => (this: &sim::Sim, host: &str, cpus: u32, memory_gib: u64) ->
    sim::Result<()>
}
function! { sim::Sim::set_timings => (this: &sim::Sim, edit: impl FnOnce(&mut sim::Timings)) }
function! { sim::Sim::add_storage => (this: &sim::Sim, storage: sim::Storage) }
function! { sim::Sim::remove_storage => (this: &sim::Sim, name: &str) }
function! {
    sim::Sim::add_iso => (this: &sim::Sim, host: &str, volid: &str, data: impl AsRef<[u8]>) ->
    sim::Result<()>
}
function! {
    sim::Sim::remove_volume => (this: &sim::Sim, host: &str, volid: &str) -> sim::Result<()>
}
function! { sim::Sim::add_download => (this: &sim::Sim, url: &str, download: sim::Download) }
function! { sim::Sim::add_pool => (this: &sim::Sim, name: &str) }
function! { sim::Sim::add_token => (this: &sim::Sim, token: sim::Token) }
function! { sim::Sim::remove_token => (this: &sim::Sim, id: &str) }
function! {
    sim::Sim::grant => (this: &sim::Sim, token: &str, path: &str, privileges: &[&str]) ->
    sim::Result<()>
}
function! {
    sim::Sim::revoke => (this: &sim::Sim, token: &str, path: &str, privilege: &str) ->
    sim::Result<()>
}
function! { async sim::Sim::start => (config: sim::Config) -> sim::Result<sim::Sim> }
function! { sim::Sim::shut_down => (this: &sim::Sim) }
function! { sim::Sim::url => (this: &sim::Sim) -> String }
function! { sim::Sim::urls => (this: &sim::Sim) -> Vec<String> }
function! { sim::Sim::url_of => (this: &sim::Sim, host: &str) -> sim::Result<String> }
function! { @['this] sim::Sim::ca_pem => (this: &'this sim::Sim) -> &'this str }
function! { sim::Sim::fingerprint => (this: &sim::Sim) -> String }
function! { sim::Sim::now => (this: &sim::Sim) -> f64 }
function! { sim::Sim::time_scale => (this: &sim::Sim) -> f64 }
function! { sim::Sim::snapshot => (this: &sim::Sim) -> sim::Snapshot }
function! { sim::Sim::vm => (this: &sim::Sim, vmid: u32) -> Option<sim::Vm> }
function! { sim::Sim::running_tasks => (this: &sim::Sim) -> usize }
function! { sim::Sim::counters => (this: &sim::Sim) -> sim::Counters }
function! { sim::Sim::subscribe => (this: &sim::Sim) -> UnboundedReceiver<sim::GuestEvent> }
function! { sim::Sim::requests => (this: &sim::Sim) -> Vec<sim::Request> }
function! { sim::Sim::requests_since => (this: &sim::Sim, index: usize) -> Vec<sim::Request> }
function! { sim::Sim::request_count => (this: &sim::Sim) -> usize }
function! { sim::Sim::fired => (this: &sim::Sim) -> Vec<sim::Request> }
function! { sim::Sim::inject => (this: &sim::Sim, rule: sim::Rule) -> sim::Result<()> }
function! {
    sim::Sim::set_hook => (this: &sim::Sim, hook: impl Fn(&sim::Request) -> Option<sim::Fault> +
    Send + Sync + 'static)
}
function! { sim::Sim::clear_faults => (this: &sim::Sim) }

fields! {
    sim::Snapshot { vms: BTreeMap<u32, sim::Vm>, destroyed: Vec<sim::Vm>, volumes: Vec<sim::Volume>,
    isos: Vec<sim::Volume>, imports: Vec<sim::Volume>, ha: sim::Ha, tasks: Vec<sim::Task> }
}
implements! { sim::Snapshot: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }
function! { @['this] sim::Snapshot::created => (this: &'this sim::Snapshot) -> Vec<&'this sim::Vm> }
function! {
    @['this] sim::Snapshot::orphaned_volumes => (this: &'this sim::Snapshot) -> Vec<&'this
    sim::Volume>
}

fields! {
    sim::Storage { name: String, kind: sim::StorageKind, content: BTreeSet<String>, shared: bool,
    hosts: BTreeSet<String>, size_gib: u64, disabled: bool }
}
implements! {
    sim::Storage: [Clone + Debug + DeserializeOwned + RefUnwindSafe + Send + Serialize + Sync +
    Unpin + UnwindSafe]
}
function! { sim::Storage::new => (name: &str, kind: sim::StorageKind) -> sim::Storage }
function! { sim::Storage::content => (this: sim::Storage, content: &[&str]) -> sim::Storage }
function! { sim::Storage::hosts => (this: sim::Storage, hosts: &[&str]) -> sim::Storage }
function! { sim::Storage::size_gib => (this: sim::Storage, size_gib: u64) -> sim::Storage }

variants! { sim::StorageKind { Dir, Nfs, CephFs, Lvm, LvmThin, ZfsPool, Rbd } }
implements! {
    sim::StorageKind: [Clone + Copy + Debug + DeserializeOwned + Eq + PartialEq + RefUnwindSafe +
    Send + Serialize + Sync + Unpin + UnwindSafe]
}

constant! { sim::TEMPLATE: u32 }
constant! { sim::TOKEN_ID: &str }
constant! { sim::TOKEN_SECRET: &str }

fields! {
    sim::Task { upid: String, host: String, kind: &'static str, id: String, user: String,
    started: f64, ended: Option<f64>, exit_status: Option<String>, log: Vec<String> }
}
implements! { sim::Task: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }

variants! {
    sim::TaskFault { Fail { 0: String }, FailMidway { 0: String }, Killed, Hold { 0: sim::Gate },
    Slow { 0: f64 }, LockTimeout, Diskless, LeaveDisk }
}
implements! { sim::TaskFault: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }

fields! {
    sim::Timings { api_workers: usize, api_call: f64, clone_setup: f64, linked_clone: f64,
    full_copy: f64, lock_hold: f64, lock_poll: f64, lock_timeout: f64, upload: f64, download: f64,
    resize: f64, start: f64, stop: f64, destroy: f64, migrate: f64, ha_reaction: f64,
    statistics: f64, agent_timeout: f64, auth_failure: f64 }
}
implements! {
    sim::Timings: [Clone + Copy + Debug + Default + PartialEq + RefUnwindSafe + Send + Serialize +
    Sync + Unpin + UnwindSafe]
}
implements! { sim::Timings: [DeserializeOwned] where [sim::Timings: Default] }

fields! { sim::Token { id: String, secret: String, acl: BTreeMap<String, BTreeSet<String>> } }
implements! {
    sim::Token: [Clone + Debug + DeserializeOwned + RefUnwindSafe + Send + Serialize + Sync + Unpin
    + UnwindSafe]
}
function! { sim::Token::new => (id: &str, secret: &str) -> sim::Token }
function! { sim::Token::grant => (this: sim::Token, path: &str, privileges: &[&str]) -> sim::Token }

variants! { sim::Version { Pve8, Pve9 } }
implements! {
    sim::Version: [Clone + Copy + Debug + Default + DeserializeOwned + Eq + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}

fields! {
    sim::Vm { vmid: u32, incarnation: u64, created_by: Option<String>, cloned_from: Option<u32>,
    host: String, container: bool, running: bool, pool: Option<String>, config: sim::VmConfig,
    pending: BTreeMap<String, Option<String>>, snapshots: BTreeMap<String, sim::VmConfig>,
    boots: Vec<Arc<sim::Boot>>, refused_boots: Vec<String>, monitor_hangs: bool }
}
implements! {
    sim::Vm: [Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { @['this] sim::Vm::get => (this: &'this sim::Vm, key: &str) -> Option<&'this str> }
function! { @['this] sim::Vm::name => (this: &'this sim::Vm) -> Option<&'this str> }
function! { sim::Vm::is_template => (this: &sim::Vm) -> bool }
function! { @['this] sim::Vm::uuid => (this: &'this sim::Vm) -> Option<&'this str> }
function! { sim::Vm::boot_order => (this: &sim::Vm) -> Vec<String> }
function! { sim::Vm::volume_ids => (this: &sim::Vm) -> Vec<String> }

alias! { sim::VmConfig = BTreeMap<String, String> }

fields! {
    sim::VmSpec { vmid: u32, host: String, config: BTreeMap<String, String>, running: bool,
    container: bool, pool: Option<String>, snapshots: Vec<String> }
}
implements! {
    sim::VmSpec: [Clone + Debug + Default + RefUnwindSafe + Send + Serialize + Sync + Unpin +
    UnwindSafe]
}
implements! { sim::VmSpec: [DeserializeOwned] where [sim::VmSpec: Default] }
function! { sim::VmSpec::new => (vmid: u32, host: &str, storage: &str) -> sim::VmSpec }
function! { sim::VmSpec::template => (vmid: u32, host: &str, storage: &str) -> sim::VmSpec }
function! { sim::VmSpec::container => (vmid: u32, host: &str) -> sim::VmSpec }
function! { sim::VmSpec::set => (this: sim::VmSpec, key: &str, value: &str) -> sim::VmSpec }
function! { sim::VmSpec::unset => (this: sim::VmSpec, key: &str) -> sim::VmSpec }
function! { sim::VmSpec::running => (this: sim::VmSpec) -> sim::VmSpec }
function! { sim::VmSpec::pool => (this: sim::VmSpec, pool: &str) -> sim::VmSpec }
function! { sim::VmSpec::snapshot => (this: sim::VmSpec, name: &str) -> sim::VmSpec }

fields! {
    sim::Volume { volid: String, host: Option<String>, content: &'static str, vmid: Option<u32>,
    size: u64, base: Option<String>, stranded_by: Option<String> }
}
implements! {
    sim::Volume: [Clone + Debug + Default + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! { sim::Volume::seed => (this: &sim::Volume) -> Option<BTreeMap<String, Vec<u8>>> }

function! { sim::routes => () -> impl Iterator<Item = (&'static str, &'static str)> }
exists! { sim::schema }

implements! { sim::schema::Schema: [Send + Sync + Unpin + UnwindSafe] }
function! {
    sim::schema::Schema::load => (path: impl AsRef<Path>) -> sim::Result<sim::schema::Schema>
}
function! {
    sim::schema::Schema::check => (this: &sim::schema::Schema, requests: &[sim::Request]) ->
    Vec<String>
}
function! {
    sim::schema::Schema::has_call => (this: &sim::schema::Schema, method: &str, route: &str) -> bool
}
function! {
    sim::schema::Schema::check_request => (this: &sim::schema::Schema, request: &sim::Request) ->
    Vec<String>
}
function! {
    sim::schema::Schema::check_reply => (this: &sim::schema::Schema, request: &sim::Request) ->
    Vec<String>
}
