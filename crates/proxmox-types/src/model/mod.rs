//! Requests and replies, by subject.

mod access;
mod agent;
mod cluster;
mod firewall;
mod ha;
mod node;
mod replication;
mod resources;
mod storage;
mod task;
mod task_log;
mod vm;

pub use access::*;
pub use agent::*;
pub use cluster::*;
pub use firewall::*;
pub use ha::*;
pub use node::*;
pub use replication::*;
pub use resources::*;
pub use storage::*;
pub use task::*;
pub use task_log::*;
pub use vm::*;
