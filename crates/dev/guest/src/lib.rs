//! Real guests for the simulator: Debian under QEMU, booted from the seeds that capve uploads.
//!
//! [`Qemu`] is the simulator's hypervisor, [`Image`] is what it boots, and a [`Scenario`] checks
//! the outcome from inside the guests. Guests run only in a network namespace with no way out.

mod agent;
mod image;
mod network;
mod qemu;
mod scenarios;

pub use image::Image;
pub use qemu::Qemu;
pub use scenarios::Scenario;
