//! Tests of the engine, with the simulator at most.
#![cfg(test)]

mod panics;
mod sites;
