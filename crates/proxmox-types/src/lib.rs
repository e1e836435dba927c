//! Proxmox VE's values, errors, requests and replies, with no HTTP client and no runtime.
//!
//! | Module | Holds |
//! |---|---|
//! | `value` | Identifiers and config values such as [`VmId`], [`Boot`] and [`ConfigUpdate`] |
//! | `error` | [`Error`], and the table that gives each of Proxmox's messages an [`ErrorKind`] |
//! | `model` | Requests and replies such as [`CloneRequest`] and [`Resources`], and task logs |
//!
//! Each module imports only those above it. Text from a manifest is checked when it becomes a
//! value, and values make up a request. `capve-proxmox` sends that, and returns a reply or a
//! classified error, which tells whether a write [may have run](Error::may_have_run).

mod error;
mod model;
mod value;

pub use error::{Error, ErrorKind, Result};
pub use model::*;
pub use value::*;
