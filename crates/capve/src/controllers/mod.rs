//! One controller for each kind of object, and what they share.

pub mod address;
pub mod cluster;
mod holders;
pub mod image;
pub mod machine;
pub(crate) mod orphans;
pub mod template;
pub mod tombstone;
