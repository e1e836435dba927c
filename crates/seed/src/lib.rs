//! Builds the NoCloud ISO that a guest boots from.
//!
//! Values in, bytes out: [`Seed`] is the entry point, and equal values give equal bytes.
//! Bootstrap data holds join tokens and CA keys, so no error and no `Debug` output shows it.
//!
//! The data passes through the modules in this order, and any may fail with an `error`:
//!
//! 1. `format`, `metadata` and `network` hold the inputs.
//! 2. `layout` checks the network, and settles its names, routes and metrics.
//! 3. `netplan` prints that for cloud-init, and for Talos without what `talos` removes. For
//!    Ignition, `afterburn` prints it, and `ignition` adds the units of `networkd` to the user data.
//! 4. `seed` puts the four files together, and `iso` packs them.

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
mod renderers;
mod seed;
mod talos;

pub use error::{Error, MAX_BOOTSTRAP_BYTES, MAX_UNPACKED_BYTES};
pub use format::Format;
pub use iso::VOLUME_LABEL;
pub use metadata::{Endpoint, Metadata, label_value};
pub use network::{Address, Interface, Network, Route, Rule, Vrf};
pub use seed::{Files, Seed, ignored_settings};
