//! `cargo xtask test`: installs the bed's programs, builds capve and runs every test.

use anyhow::{Result, ensure};
use capve_testbed::programs::{self, Kubernetes};

/// The black-box tests mostly wait, so far more can run at once than there are cores.
const THREADS_PER_CORE: usize = 4;

pub fn run(args: &[String]) -> Result<()> {
    // The tests would do this themselves, but silently and against their deadlines.
    programs::cluster_api_manifests(&Kubernetes::find()?.kubectl)?;
    programs::cluster_api_programs()?;

    let mut test = programs::cargo();
    test.args(["test", "--workspace", "--no-fail-fast", "--"])
        .args(args)
        .env("CAPVE_BIN", programs::capve()?);
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        let threads = std::thread::available_parallelism()?.get() * THREADS_PER_CORE;
        test.env("RUST_TEST_THREADS", threads.to_string());
    }
    ensure!(test.status()?.success(), "tests failed");
    Ok(())
}
