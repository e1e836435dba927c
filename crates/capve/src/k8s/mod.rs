//! What every controller needs from Kubernetes: caches, guarded writes, events and a work queue.
//!
//! Every call has a deadline, and every write first checks that this manager still leads.

mod cache;
mod caches;
mod client;
mod conditions;
pub(crate) mod election;
mod error;
mod events;
mod key;
mod leadership;
mod objects;
mod relations;
mod runner;
mod store;
mod watched;
mod write;

#[allow(deprecated)]
pub use crate::renamed::run_controller;
pub use cache::Cache;
pub use caches::{Caches, TOMBSTONE_LABEL};
pub(crate) use client::connect;
pub use conditions::{find_condition, set_condition, set_paused};
pub(crate) use conditions::{set_outcome, shortened};
pub use error::{Error, call};
pub use events::Events;
pub use key::Key;
pub use leadership::{Leadership, NotLeading};
pub(crate) use objects::finalizers_with;
pub use objects::{
    ApiScope, Cached, Object, annotation, cluster_name, has_finalizer, is_abandoned,
    is_being_moved, is_deleting, is_paused, label, namespace, object_ref, owner_name,
    owner_reference,
};
pub(crate) use relations::depends_on_cluster;
pub use runner::{Next, Trigger};
pub(crate) use runner::{Runner, run};
pub use store::Change;
pub(crate) use write::patch_params;
