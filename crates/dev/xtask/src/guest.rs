//! `cargo xtask guest`: the scenarios with real guests, each in a network namespace of its own.

use anyhow::{Context, Result};
use capve_guest::{Image, Qemu, Scenario};
use capve_testbed::{Sandbox, isolation};
use clap::ValueEnum;

pub fn run(only: Option<Scenario>, hold: bool) -> Result<()> {
    if isolation::is_inside() {
        let scenario = only.context("a namespace serves one scenario")?;
        return crate::block_on(scenario.run(hold));
    }
    // Nothing can be downloaded inside.
    Image::find()?;
    let sandbox = Sandbox::new()?;
    let (mut passed, mut failed) = (0, 0);
    for &scenario in Scenario::value_variants() {
        if only.is_some_and(|only| only != scenario) {
            continue;
        }
        println!("{scenario} (accelerator: {})", Qemu::accelerator());
        let mut command = isolation::command(["guest", &scenario.to_string()])?;
        command.args(hold.then_some("--hold"));
        if sandbox.adopt(&mut command).status()?.success() {
            passed += 1;
        } else {
            failed += 1;
        }
    }
    println!("{passed} passed, {failed} failed");
    if failed > 0 {
        // The tally stays the last line.
        drop(sandbox);
        std::process::exit(1);
    }
    Ok(())
}
