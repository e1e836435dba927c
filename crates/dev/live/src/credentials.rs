//! The `PROXMOX_*` variables, read as the manager reads them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use capve_proxmox::{Endpoint, Token, Trust};
use rustls::ClientConfig;

/// The ways into Proxmox, and the token.
pub struct Credentials {
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) token: String,
    pub(crate) secret: String,
    pub(crate) tls: ClientConfig,
}

impl Credentials {
    /// `root_file` takes the place of `PROXMOX_ROOT_CA`.
    pub fn read(
        variable: impl Fn(&str) -> Option<String>,
        root_file: Option<&Path>,
    ) -> Result<Self> {
        let value = |name: &str| variable(name).unwrap_or_default().trim().to_owned();
        let [url, token, secret] = ["PROXMOX_URL", "PROXMOX_TOKEN", "PROXMOX_SECRET"].map(value);
        ensure!(
            !url.is_empty() && !token.is_empty() && !secret.is_empty(),
            "set PROXMOX_URL, PROXMOX_TOKEN and PROXMOX_SECRET"
        );
        // The parser's message quotes the value, which may be a secret in the wrong variable.
        let endpoints = Endpoint::parse_list(&url).ok().context(
            "PROXMOX_URL: write it like https://pve.example.com:8006, with commas between several",
        )?;
        Token::new(&token, &secret).context("PROXMOX_TOKEN and PROXMOX_SECRET")?;

        let root_ca = match root_file {
            Some(path) => std::fs::read_to_string(path)
                .with_context(|| format!("--proxmox-root-cert-file {}", path.display()))?,
            None => value("PROXMOX_ROOT_CA"),
        };
        let fingerprint = value("PROXMOX_FINGERPRINT");
        let trust = match value("PROXMOX_INSECURE").to_lowercase().as_str() {
            "1" | "t" | "true" | "yes" | "on" => Trust::Insecure,
            "" | "0" | "f" | "false" | "no" | "off" => match (&*fingerprint, &*root_ca) {
                ("", "") => Trust::SystemRoots,
                ("", _) => Trust::RootCa(root_ca),
                _ => Trust::Fingerprint(fingerprint),
            },
            _ => bail!("PROXMOX_INSECURE: expected true or false"),
        };
        Ok(Self {
            endpoints,
            token,
            secret,
            tls: trust.client_config()?,
        })
    }
}
