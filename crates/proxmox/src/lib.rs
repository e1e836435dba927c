//! A typed Proxmox VE client. Its values, replies and errors are those of `capve-proxmox-types`.
//!
//! | Module | Holds |
//! |---|---|
//! | `client` | [`Client`] and its [`Settings`]: TLS, failover, retries and the reading of JSON |
//! | `api` | One method of [`Client`] for each call, by subject; it imports `client` |
//!
//! A method in `api` builds a request. `client` picks an endpoint, checks its cluster and quorum if
//! need be, and sends it. The method then reads the reply into its type, or returns an [`Error`].

mod api;
mod client;

pub use capve_proxmox_types::*;
pub use client::{Client, Endpoint, Observer, Settings, Token, Trust};
