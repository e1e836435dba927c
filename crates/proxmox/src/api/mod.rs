//! The calls, by subject: each file adds methods to [`crate::Client`] and reads their replies.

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
mod vm;
