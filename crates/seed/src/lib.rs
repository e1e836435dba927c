//! Builds the NoCloud ISO that a guest boots from.
//!
//! Values in, bytes out: [`Seed`] is the entry point, and equal values give equal bytes.
//! Bootstrap data holds join tokens and CA keys, so no error and no `Debug` output shows it.

mod afterburn;
mod error;
mod format;
mod ignition;
mod iso;
mod layout;
mod metadata;
mod netplan;
mod network;
mod networkd;
mod seed;
mod talos;

pub use error::Error;
pub use format::{Format, MAX_BOOTSTRAP_BYTES, MAX_UNPACKED_BYTES};
pub use iso::VOLUME_LABEL;
pub use metadata::{Endpoint, Metadata};
pub use network::{Address, Interface, Network, Route, Rule, Vrf};
pub use seed::{Files, Seed, ignored_settings};
