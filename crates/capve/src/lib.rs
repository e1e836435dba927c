//! capve's controllers and the manager that runs them.
//!
//! This crate does the I/O: it watches Kubernetes, asks `capve_plan` what to do, and does it.

pub mod address;
pub mod cli;
pub mod clock;
pub mod cluster;
pub mod connection;
pub mod context;
pub mod credentials;
pub mod doctor;
pub mod driver;
mod holders;
pub mod image;
pub mod k8s;
pub mod machine;
pub mod manager;
pub mod metrics;
mod orphans;
pub mod template;
pub mod tombstone;
pub mod webhook;
