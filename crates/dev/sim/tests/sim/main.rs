//! The simulator, tested over HTTPS as a client sees it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod access;
mod boot;
mod clone;
mod cluster;
mod config;
mod faults;
mod firewall;
mod guest;
mod ha;
mod hardware;
mod hosts;
mod http;
mod operations;
mod programs;
mod schema;
mod storage;
mod support;
mod transcripts;
