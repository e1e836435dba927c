//! Makes the parts of a release: the clusterctl repository, the static binary and the image.
//!
//! `cargo xtask release` and the test bed both call this, so tests install what users install.

pub mod binary;
pub mod image;
mod reference;
pub mod repository;

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use self::reference::Reference;

/// The version of this checkout, as clusterctl writes it.
pub const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    this_crate.ancestors().nth(3).unwrap_or(this_crate)
}

/// Runs a command and returns what it printed. Its progress and errors go to the terminal.
fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("starting {program}"))?;
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8(output.stdout)?)
}
