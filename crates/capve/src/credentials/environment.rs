//! The credentials that flags and variables give.

use capve_proxmox::Trust;
use clap::Args;
use k8s_openapi::api::core::v1::Secret;

use super::{Credentials, CredentialsError, trust, value_in};
use crate::flags::Switch;

// The token's secret has no flag, as flags show in the list of processes.
#[derive(Clone, Debug, Args)]
#[command(after_help = "The token's secret comes from the variable PROXMOX_SECRET.")]
pub struct Environment {
    /// URL of the Proxmox API; several, of one cluster, are separated by commas
    #[arg(long, env = "PROXMOX_URL", value_name = "URL", hide_env_values = true)]
    proxmox_url: Option<String>,

    /// ID of the API token
    #[arg(
        long,
        env = "PROXMOX_TOKEN",
        value_name = "USER@REALM!NAME",
        hide_env_values = true
    )]
    proxmox_token: Option<String>,

    /// Trust this PEM file in place of the system's roots
    #[arg(long, value_name = "FILE")]
    proxmox_root_cert_file: Option<String>,

    /// Like --proxmox-root-cert-file, but the PEM text itself
    #[arg(
        long,
        env = "PROXMOX_ROOT_CA",
        value_name = "PEM",
        hide_env_values = true
    )]
    proxmox_root_ca: Option<String>,

    /// Trust the certificates that have these SHA-256 fingerprints
    #[arg(long, env = "PROXMOX_FINGERPRINT", value_name = "AA:BB:...")]
    proxmox_fingerprint: Option<String>,

    /// Do not verify Proxmox's certificate
    #[arg(long, env = "PROXMOX_INSECURE", switch = false)]
    proxmox_insecure: bool,
}

impl Environment {
    pub fn credentials(&self) -> Result<Credentials, CredentialsError> {
        self.read().map_err(|fault| {
            CredentialsError(format!(
                "The manager's PROXMOX_URL, PROXMOX_TOKEN and PROXMOX_SECRET cannot be used ({fault}). \
                 Put them right, or set spec.credentialsRef."
            ))
        })
    }

    /// The error names only the key. The caller says where the values came from.
    pub(crate) fn read(&self) -> Result<Credentials, String> {
        self.read_over(&Secret::default())
    }

    /// Takes what no flag or variable gives from `fallback`.
    pub(super) fn read_over(&self, fallback: &Secret) -> Result<Credentials, String> {
        let secret = std::env::var("PROXMOX_SECRET").unwrap_or_default();
        let root_ca = self.root_ca()?;
        Credentials::parse(|key| {
            let value = match key {
                "url" => self.proxmox_url.clone(),
                "token" => self.proxmox_token.clone(),
                "secret" => Some(secret.clone()),
                "insecure" => self.proxmox_insecure.then(|| "true".into()),
                "fingerprint" => self.proxmox_fingerprint.clone(),
                _ => root_ca.clone(),
            };
            let value = value.filter(|value| !value.trim().is_empty());
            value.map_or_else(|| value_in(fallback, key), Ok)
        })
    }

    /// The TLS settings alone, to use with other credentials. `None` if `PROXMOX_URL` is set, as they
    /// then belong to that URL.
    pub(crate) fn trust_without_url(&self) -> Option<Result<Trust, String>> {
        let url = self.proxmox_url.as_deref().unwrap_or_default();
        let fingerprint = self.proxmox_fingerprint.as_deref().unwrap_or_default();
        url.trim().is_empty().then(|| {
            let root_ca = self.root_ca()?.unwrap_or_default();
            Ok(trust(self.proxmox_insecure, fingerprint, &root_ca))
        })
    }

    fn root_ca(&self) -> Result<Option<String>, String> {
        match self.proxmox_root_cert_file.as_deref() {
            None | Some("") => Ok(self.proxmox_root_ca.clone()),
            Some(path) => std::fs::read_to_string(path).map(Some).map_err(|error| {
                format!("--proxmox-root-cert-file {path} cannot be read: {error}")
            }),
        }
    }
}
