//! capve's controllers and the manager that runs them.
//!
//! This crate does the I/O: it watches Kubernetes, asks `capve_plan` what to do, and does it.

pub mod cli;
pub mod clock;
pub mod connection;
pub mod context;
mod controllers;
pub mod credentials;
pub mod doctor;
pub mod driver;
pub mod k8s;
pub mod manager;
pub mod metrics;
mod renamed;
pub mod webhook;

pub use renamed::root::*;
