//! capve's controllers, and the manager that runs them.
//!
//! Each module imports only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `flags`, `tls`, `metrics` | Boolean flags; the servers' TLS; what the manager measures |
//! | `k8s` | Caches, guarded writes, the work queue, events and the Lease |
//! | `credentials`, `options` | A cluster's URL and token; the manager's flags |
//! | `connections`, `context` | The open connections to Proxmox; all that controllers share |
//! | `controllers` | One for each kind, and one harness for those that own VMs |
//! | `webhook`, `manager` | Admission and conversion; the process that runs it all |
//! | `commands` | The command line: the doctor, and the commands for a running fleet |
//!
//! A watch or a site's poller wakes an object. Its controller gathers what Kubernetes knows, has
//! `capve_engine` take the steps that `capve_plan` decides, and writes the outcome into the status.

pub mod commands;
mod connections;
pub mod context;
mod controllers;
pub mod credentials;
mod flags;
pub mod k8s;
pub mod manager;
pub mod metrics;
mod options;
mod renamed;
mod tls;
pub mod webhook;

pub use renamed::root::*;
