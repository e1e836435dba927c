//! Tells which program in the guest the bootstrap data is for.
//!
//! Talos and k3s write no `format` key and RKE2 may gzip, so the content decides. Unpacking is
//! always bounded.

use std::{borrow::Cow, fmt, io::Read};

use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::{Error, MAX_UNPACKED_BYTES};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The program that reads the seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// Anything that cloud-init takes: cloud-config, a script, a MIME archive.
    CloudConfig,
    Ignition,
    Talos,
}

impl Format {
    /// Detects the format from a bootstrap Secret's `value` and `format` keys.
    ///
    /// `cloud-config` is the default of several providers, so the content overrules it.
    pub fn detect(value: &[u8], format_key: Option<&str>) -> Self {
        match format_key.map(str::trim) {
            Some("ignition") => Self::Ignition,
            Some("talos") => Self::Talos,
            _ => match unpack(value) {
                Ok(text) if is_ignition(&text) => Self::Ignition,
                Ok(text) if is_talos(&text) => Self::Talos,
                _ => Self::CloudConfig,
            },
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CloudConfig => "cloud-config",
            Self::Ignition => "Ignition",
            Self::Talos => "Talos",
        })
    }
}

/// The data without its gzip wrapping, if it has one.
pub(crate) fn unpack(value: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    if !value.starts_with(&GZIP_MAGIC) {
        return Ok(Cow::Borrowed(value));
    }
    let mut unpacked = Vec::new();
    MultiGzDecoder::new(value)
        .take(MAX_UNPACKED_BYTES as u64 + 1)
        .read_to_end(&mut unpacked)
        .map_err(|_| Error::DamagedGzip)?;
    if unpacked.len() > MAX_UNPACKED_BYTES {
        return Err(Error::UnpackedTooLarge);
    }
    Ok(Cow::Owned(unpacked))
}

fn is_ignition(text: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(text)
        .is_ok_and(|config| config.pointer("/ignition/version").is_some())
}

fn is_talos(text: &[u8]) -> bool {
    // A script or an archive may well contain a machine config.
    const CLOUD_INIT_HEADERS: [&str; 6] = [
        "#cloud-",
        "## template:",
        "#!",
        "#include",
        "Content-Type:",
        "MIME-Version:",
    ];
    let text = String::from_utf8_lossy(text);
    let start = text.trim_start();
    if CLOUD_INIT_HEADERS.iter().any(|h| start.starts_with(h)) {
        return false;
    }
    let top_level = |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key));
    top_level("machine:").next().is_some()
        && top_level("version:").any(|version| version.contains("v1alpha1"))
}
