//! Makes the parts of a release: the static binary, the image, and the manifests for each installer.
//!
//! `cargo xtask release` and the test bed both call this, so tests install what users install.

mod archive;
pub mod binary;
pub mod chart;
pub mod gitops;
pub mod image;
pub mod operator;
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

/// The objects of a folder of `config/`, as YAML.
fn kustomize(kubectl: &Path, folder: &str) -> Result<String> {
    let config = checkout().join("config").join(folder);
    output(Command::new(kubectl).arg("kustomize").arg(config))
}

/// `text` with `placeholder`, which it must have once, replaced.
fn fill(text: &str, placeholder: &str, value: &str) -> Result<String> {
    ensure!(
        text.matches(placeholder).count() == 1,
        "the sources in config/ must have {placeholder:?} once"
    );
    Ok(text.replace(placeholder, value))
}

fn with_image(yaml: &str, image: &Reference) -> Result<String> {
    fill(
        yaml,
        "image: localhost/capve:latest\n",
        &format!("image: {image}\n"),
    )
}

fn read(path: &str) -> Result<String> {
    std::fs::read_to_string(checkout().join(path)).with_context(|| format!("reading {path}"))
}

/// Runs a command and returns what it printed. Its progress and errors go to the terminal.
fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("starting {program}"))?;
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8(output.stdout)?)
}
