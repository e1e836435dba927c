//! `cargo xtask test`: installs the bed's programs, builds capve and runs every test.
//! With `--quick` it runs only the tests that need neither.

use anyhow::{Result, ensure};
use capve_testbed::programs;

/// The black-box tests mostly wait, so far more can run at once than there are cores.
const THREADS_PER_CORE: usize = 4;

/// Outside `capve-tests`, a test that starts a bed lives in a module of this name.
const NEEDS_A_BED: &str = "with_a_bed::";

pub fn run(quick: bool, args: &[String]) -> Result<()> {
    let capve = if quick {
        None
    } else {
        // The tests would do this themselves, but silently and against their deadlines.
        programs::prepare_full_level()?;
        Some(programs::capve()?)
    };
    let threads = std::thread::available_parallelism()?.get() * THREADS_PER_CORE;
    let mut passed = true;
    // Doc tests go first, so that the report of a black-box test that failed ends the output.
    for targets in ["--doc", "--tests"] {
        let mut test = programs::cargo();
        test.args(["test", "--workspace", "--no-fail-fast", targets]);
        match &capve {
            Some(capve) => test.arg("--").env("CAPVE_BIN", capve),
            None => test.args(["--exclude=capve-tests", "--", "--skip", NEEDS_A_BED]),
        };
        if std::env::var_os("RUST_TEST_THREADS").is_none() {
            test.env("RUST_TEST_THREADS", threads.to_string());
        }
        passed &= test.args(args).status()?.success();
    }
    ensure!(passed, "tests failed");
    Ok(())
}
