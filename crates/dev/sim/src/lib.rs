//! A Proxmox VE simulator: a cluster of hosts behind the real HTTPS API, in one process.
//!
//! It is written from Proxmox's source and aims to be as strict. Tasks take time, locks
//! time out, the inventory lags, and errors carry Proxmox's own words. Start with [`Sim`].
//!
//! A request passes through `http` (decoding, faults, the log) to `api` (routes,
//! permissions, validation, handlers), which changes `model` either at once or in a `job`.

mod admin;
mod api;
mod cluster;
mod config;
mod error;
mod faults;
mod firewall;
mod grammar;
mod guest;
mod http;
mod iso;
mod job;
mod locks;
mod model;
mod observe;
mod operations;
pub mod schema;
mod sim;
mod timings;

pub use api::routes;
pub use config::{
    Config, Download, Host, Storage, StorageKind, TEMPLATE, TOKEN_ID, TOKEN_SECRET, TagAccess,
    Token, UserTags, Version, VmSpec,
};
pub use error::{Error, Result};
pub use faults::{BadReply, Fault, Gate, Rule, TaskFault};
pub use firewall::{Firewall, FirewallEntry, IpSet};
pub use guest::{
    Agent, AgentAnswers, AgentCall, AgentError, Boot, Exec, GuestEvent, Hypervisor, Interface,
};
pub use observe::{
    Counters, Ha, HaSection, ReplicationJob, Request, Snapshot, Task, Vm, VmConfig, Volume,
};
pub use operations::{Archive, Operation};
pub use sim::Sim;
pub use timings::Timings;
