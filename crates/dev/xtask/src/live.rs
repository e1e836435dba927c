//! `cargo xtask live`: builds the live level's program, and becomes it.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use capve_testbed::programs;

/// No process stays in between, so a signal reaches the program that has to clean up, and the shell
/// waits until it has.
pub fn run(args: &[String]) -> Result<()> {
    let error = programs::cargo()
        .args(["run", "--quiet", "--bin", "capve-live", "--"])
        .args(args)
        .current_dir(std::env::current_dir()?)
        .exec();
    Err(error).context("starting cargo")
}
