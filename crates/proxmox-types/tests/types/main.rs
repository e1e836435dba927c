//! Tests of the crate's public interface.
#![cfg(test)]

mod boot_cases;
mod errors;
mod generators;
mod properties;
mod values;

use std::{fmt::Debug, io::Write, path::PathBuf, str::FromStr};

fn parse<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

/// The path of a reference file, or `None` after saying that `test` is skipped.
fn shared_data(test: &str, file: &str) -> Option<PathBuf> {
    let directory = std::env::var_os("CAPVE_SHARED_DATA");
    if directory.is_none() {
        let line = format!("SKIPPED {test}: CAPVE_SHARED_DATA is not set\n");
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    Some(PathBuf::from(directory?).join(file))
}
