//! Black-box tests: the capve binary between a real API server and the simulator.
//!
//! All modules are in this one program, so that they share one bed. See `docs/testing.md`.

mod addresses;
mod cluster;
mod clusterctl;
mod credentials;
mod flavors;
mod harness;
mod life_cycle;
mod manager;

/// What nearly every test needs.
mod prelude {
    pub use anyhow::Result;
    pub use capve_testbed::{Bed, CLUSTER, Object, World, kind};
    pub use serde_json::json;
}
