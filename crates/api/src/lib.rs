//! The Kubernetes types of capve, and the few of Cluster API that it uses.
//!
//! The types at the root are the stored version, `v1alpha2`. Their doc comments become the CRD
//! descriptions and the API reference. Fields that CAPMOX lacks have no schema default, so the API
//! server never adds to what a user wrote; accessors supply those defaults.
//!
//! | Modules | Hold |
//! |---|---|
//! | [`names`], `schema`, `common`, [`ranges`] | Stored keys, schema helpers and shared types |
//! | `devices`, `firewall`, `network`, `cluster_status`, `machine_status` | Parts of the kinds |
//! | `machine`, `machine_defaults`, `image`, `identity`, `maintenance`, `failure_domain`, `cluster`, `templates`, `warm_pool` | The kinds |
//! | [`capi`], [`ipam`], `status` | Cluster API's kinds, and accessors for any kind's status |
//! | [`fields`], [`extra_config`] | What each field of a machine is in Proxmox, and when it applies |
//! | [`validate`] | The checks that a schema cannot make, with Proxmox's own grammars |
//! | [`v1alpha1`], `crds` | The older version, and the CRDs that serve both |
//!
//! No module imports one in a later row. The API server checks a manifest against [`crds()`], has
//! it converted if it is `v1alpha1`, and asks [`validate`] through the webhook.

// Clippy takes the like-named arguments of two `printcolumn`s for one attribute written twice.
#![allow(clippy::duplicated_attributes)]

pub mod capi;
mod cluster;
mod cluster_status;
mod common;
mod crds;
mod devices;
pub mod extra_config;
mod failure_domain;
pub mod fields;
mod firewall;
mod identity;
mod image;
pub mod ipam;
mod machine;
mod machine_defaults;
mod machine_status;
mod maintenance;
pub mod names;
mod network;
pub mod ranges;
mod schema;
mod status;
mod templates;
pub mod v1alpha1;
pub mod validate;
mod warm_pool;

pub use cluster::*;
pub use cluster_status::*;
pub use common::*;
pub use crds::crds;
pub use devices::*;
pub use failure_domain::*;
pub use firewall::*;
pub use identity::*;
pub use image::*;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
pub use machine::*;
pub use machine_defaults::*;
pub use machine_status::*;
pub use maintenance::*;
pub use network::*;
pub use templates::*;
pub use warm_pool::*;
