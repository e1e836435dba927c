//! Black-box tests: the capve binary between a real API server and the simulator.
//!
//! All modules are in this one program, so that they share one bed. See `docs/development/testing.md`.

#![allow(
    clippy::unwrap_used,
    reason = "helpers of tests may panic, as tests do"
)]

mod addresses;
mod bad_input;
mod boot_order;
mod busy_hosts;
mod cloning;
mod cloud_init_drive;
mod cluster;
mod clusterctl;
mod credentials;
mod dead_hosts;
mod deletion;
mod docs;
mod doctor;
mod edits;
mod endpoints;
mod firewall;
mod flavors;
mod fleet;
mod hardware;
mod harness;
mod high_availability;
mod hostnames;
mod hung_hosts;
mod identity;
mod images;
mod install;
mod life_cycle;
mod live;
mod machine_contract;
mod maintenance;
mod manager;
mod mistakes;
mod multi_site;
mod neighbours;
mod networks;
mod other_guests;
mod placement;
mod published_manifests;
mod release;
mod replicas;
mod separation;
mod shared_images;
mod sites;
mod storage;
mod stored;
mod support;
mod sweep;
mod take_over;
mod task_logs;
mod templates;
mod tenants;
mod topology;
mod troubleshooting;
mod truthful_status;
mod upgrade;
mod uploads;
mod versions;
mod vm_options;
mod warm_pools;
mod webhooks;
mod whole_life;

/// What nearly every test needs.
mod prelude {
    pub use anyhow::Result;
    pub use capve_testbed::{Bed, CLUSTER, Object, World, kind};
    pub use serde_json::json;
}
