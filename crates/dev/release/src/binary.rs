//! Links capve statically, and checks that a binary can run with nothing beside it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::{checkout, output};

/// 64 bits, little-endian.
const ELF_MAGIC: &[u8] = b"\x7fELF\x02\x01";
/// The type of the program header that names a dynamic loader.
const INTERPRETER: usize = 3;

/// Builds capve with one of cargo's profiles, and writes it to `path`, static and stripped.
///
/// Only the last link is done anew. `cargo rustc` could do that too, but it would overwrite the
/// ordinary binary and, with the features of one package, build the dependencies a second time.
pub fn link(mut cargo: Command, profile: &str, path: &Path) -> Result<()> {
    cargo
        .args(["build", "--locked", "--bin=capve", "--profile", profile])
        .arg("--message-format=json-render-diagnostics");
    let library = library(&output(&mut cargo)?).context("cargo built no library capve")?;
    let dependencies = library.parent().context("the library is in no folder")?;
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc
        .current_dir(checkout())
        .args(["crates/capve/src/main.rs", "--edition=2024"])
        .args(["-Ctarget-feature=+crt-static", "-Cstrip=symbols"])
        .arg(format!("--extern=capve={}", library.display()))
        .arg(format!("-Ldependency={}", dependencies.display()))
        .arg("-o")
        .arg(path);
    output(&mut rustc).map(drop)
}

fn library(messages: &str) -> Option<PathBuf> {
    messages.lines().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter();
        let file = files.find_map(|file| file.as_str().filter(|file| file.ends_with(".rlib")))?;
        (message["target"]["name"] == "capve").then(|| file.into())
    })
}

/// The architecture of a static Linux program, as images name it.
pub(crate) fn architecture(elf: &[u8]) -> Result<&'static str> {
    ensure!(
        elf.starts_with(ELF_MAGIC),
        "the binary is not a 64-bit Linux program: build on Linux, or pass --binary"
    );
    let number = |offset: usize, size: usize| {
        let bytes = elf.get(offset..).and_then(|rest| rest.get(..size));
        let bytes = bytes.context("the binary is cut short")?.iter().rev();
        anyhow::Ok(bytes.fold(0, |sum: usize, byte| (sum << 8) | usize::from(*byte)))
    };
    let (table, entry_size, entries) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    for entry in 0..entries {
        ensure!(
            number(table.saturating_add(entry * entry_size), 4)? != INTERPRETER,
            "the binary needs shared libraries, which the image lacks: link it statically"
        );
    }
    match number(18, 2)? {
        62 => Ok("amd64"),
        183 => Ok("arm64"),
        _ => bail!("the binary is for neither amd64 nor arm64"),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// An ELF header for this machine type, and one program header of this type.
    pub(crate) fn elf(machine: u8, segment: u8) -> Vec<u8> {
        let mut elf = ELF_MAGIC.to_vec();
        elf.resize(120, 0);
        for (offset, value) in [(18, machine), (32, 64), (54, 56), (56, 1), (64, segment)] {
            elf[offset] = value;
        }
        elf
    }

    #[test]
    fn only_a_static_linux_program_is_taken() {
        assert_eq!(architecture(&elf(62, 1)).unwrap(), "amd64");
        assert_eq!(architecture(&elf(183, 1)).unwrap(), "arm64");
        for (binary, complaint) in [
            (elf(62, 3), "shared libraries"),
            (elf(243, 1), "neither"),
            (elf(62, 1)[..60].to_vec(), "cut short"),
            (b"#!/bin/sh".to_vec(), "not a 64-bit"),
        ] {
            let error = architecture(&binary).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
