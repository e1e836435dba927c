//! The decisions, each held against a few values.
#![cfg(test)]

mod access;
mod adoption;
mod boot;
mod deletion;
mod edits;
mod fence;
mod fields;
mod firewall;
mod guest;
mod hardware;
mod identity;
mod maintenance;
mod marks;
mod placement;
mod proof;
mod quota;
mod recipe;
mod record;
mod relocation;
mod reservation;
mod separation;
mod sites;
mod stage;
mod support;
mod template;
mod tracks;
mod upkeep;
mod vmid;
mod warm_pool;
