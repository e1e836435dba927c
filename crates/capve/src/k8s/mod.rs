//! What every controller needs from Kubernetes: caches, guarded writes, events and a work queue.
//!
//! Every call has a deadline, and every write first checks that this manager still leads.

mod cache;
mod caches;
mod conditions;
mod error;
mod events;
mod key;
mod objects;
mod readiness;
mod runner;
mod store;
mod write;

pub use cache::Cache;
pub use caches::{Caches, TOMBSTONE_LABEL};
pub(crate) use conditions::shortened;
pub use conditions::{find_condition, set_condition, set_paused};
pub use error::{Error, call};
pub use events::Events;
pub use key::Key;
pub use objects::{
    Object, annotation, cluster_name, has_finalizer, is_abandoned, is_being_moved, is_deleting,
    is_paused, label, namespace, object_ref, owner_name, owner_reference,
};
pub use runner::{Next, Trigger, run_controller};
pub use store::Change;
pub(crate) use write::patch_params;
