//! The program behind `cargo xtask sweep`.

use std::process::ExitCode;

use anyhow::Result;
use capve_sweep::{Options, sweep};
use capve_testbed::{Bed, programs};
use clap::Parser;

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    // A build would starve the first runs.
    programs::capve()?;
    let summary = sweep(Bed::start().await?, options).await?;
    println!("{summary}");
    Ok(ExitCode::from(u8::from(!summary.passed())))
}
