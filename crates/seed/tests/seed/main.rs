//! Holds the seed against its stated behaviour and against the programs that will read it.

#![cfg(test)]

mod bootstrap;
mod fixtures;
mod ignition;
mod network;
mod properties;
mod readers;
mod renderers;
mod schemas;
mod templates;
mod tools;
