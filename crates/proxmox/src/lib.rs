//! A typed Proxmox VE client and the grammars of its values.
//!
//! Values such as [`VmId`], [`Boot`] and [`ConfigUpdate`] are checked when they are made, and need
//! no network. [`Client`] has one method for each call. Every failure is an [`Error`] that was
//! classified once, and that tells whether a write [may have run](Error::may_have_run).

mod api;
mod client;
mod error;
mod value;

pub use api::*;
pub use client::{Client, Endpoint, Observer, Settings, Token, Trust};
pub use error::{Error, ErrorKind, Result};
pub use value::*;
