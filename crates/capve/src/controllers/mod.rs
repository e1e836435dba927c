//! One controller for each kind of object. Those that own VMs run in one `harness`.

pub mod address;
pub mod cluster;
mod harness;
mod holders;
pub mod image;
pub mod machine;
pub mod template;
pub mod tombstone;
