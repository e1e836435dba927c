//! `cargo xtask bench`: builds capve and the benchmark with optimisation, and runs the benchmark.

use anyhow::{Result, ensure};
use capve_testbed::programs;

/// The simulator runs inside the benchmark, which therefore is no part of this unoptimised program.
pub fn run(args: &[String]) -> Result<()> {
    let mut bench = programs::cargo();
    bench
        .args(["run", "--release", "--bin", "capve-bench", "--"])
        .args(args)
        .current_dir(std::env::current_dir()?);
    ensure!(bench.status()?.success(), "the benchmark failed");
    Ok(())
}
