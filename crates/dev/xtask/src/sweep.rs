//! `cargo xtask sweep`: builds capve and the sweep, and runs the sweep.

use anyhow::{Result, ensure};
use capve_testbed::programs;

/// The simulator runs inside the sweep, so all but the quick one is built with optimisation.
pub fn run(args: &[String]) -> Result<()> {
    let is_quick = args.iter().any(|arg| arg == "--quick");
    let mut sweep = programs::cargo();
    sweep
        .args(["run", "--quiet", "--bin", "capve-sweep"])
        .args((!is_quick).then_some("--release"))
        .arg("--")
        .args(args)
        .current_dir(std::env::current_dir()?);
    let status = sweep.status()?;
    ensure!(status.success(), "the sweep failed");
    Ok(())
}
