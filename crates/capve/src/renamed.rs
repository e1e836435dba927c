//! The names that earlier releases used. Nothing else in the project uses them.

/// Old names of the crate root.
pub mod root {
    pub use crate::controllers::{address, cluster, image, machine, template, tombstone};
}
