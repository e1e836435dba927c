//! One controller for each kind of object. Those that own VMs run in one `harness`.

pub mod address;
pub mod cluster;
mod harness;
mod holders;
pub(crate) mod identity;
pub mod image;
pub mod machine;
pub(crate) mod maintenance;
mod quotas;
mod secrets;
pub mod template;
pub mod tombstone;
pub(crate) mod warm_pool;
