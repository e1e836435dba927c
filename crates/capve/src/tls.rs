//! What the webhook and metrics servers accept of TLS, by the flags of Cluster API's managers.

use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedCipherSuite};

#[derive(Clone, Debug, Default, Args)]
pub(crate) struct Tls {
    /// The oldest version that a client may use; none before 1.2 is ever served
    #[arg(long, value_name = "VERSION", value_enum, default_value_t)]
    tls_min_version: Version,

    /// The cipher suites for TLS 1.2, by their IANA names [default: all with ECDHE and AEAD]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tls_cipher_suites: Vec<String>,

    /// The key exchanges, by their IANA numbers, such as 23 for P-256 and 29 for X25519 [default: all]
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',')]
    tls_curve_preferences: Vec<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, ValueEnum)]
enum Version {
    #[value(name = "VersionTLS10", hide = true)]
    Tls10,
    #[value(name = "VersionTLS11", hide = true)]
    Tls11,
    #[default]
    #[value(name = "VersionTLS12", alias = "")]
    Tls12,
    #[value(name = "VersionTLS13")]
    Tls13,
}

impl Tls {
    pub fn server_config(
        &self,
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Arc<ServerConfig>, rustls::Error> {
        let mut provider = aws_lc_rs::default_provider();
        // As in Go, the suites of TLS 1.3 cannot be chosen.
        provider.cipher_suites.retain(|suite| {
            suite.tls13().is_some()
                || self.suites().next().is_none()
                || self.suites().any(|name| is_called(suite, name))
        });
        let curves = &self.tls_curve_preferences;
        if !curves.is_empty() {
            provider.kx_groups = aws_lc_rs::ALL_KX_GROUPS.to_vec();
            (provider.kx_groups).retain(|group| curves.contains(&group.name().into()));
        }
        let versions = match self.tls_min_version {
            Version::Tls13 => &[&TLS13][..],
            _ => &[&TLS13, &TLS12],
        };
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(versions)?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        Ok(Arc::new(config))
    }

    /// The values that have no effect. Fails if they leave no key exchange.
    pub fn idle_values(&self) -> Result<Vec<String>> {
        let mut idle = Vec::new();
        if self.tls_min_version < Version::Tls12 {
            idle.push("--tls-min-version below VersionTLS12".into());
        }
        let is_known =
            |name: &&str| (aws_lc_rs::ALL_CIPHER_SUITES.iter()).any(|it| is_called(it, name));
        let suites = self.suites().filter(|name| !is_known(name));
        idle.extend(suites.map(|name| format!("--tls-cipher-suites={name}")));

        let groups = aws_lc_rs::ALL_KX_GROUPS.iter();
        let known = Vec::from_iter(groups.map(|group| u16::from(group.name())));
        let (used, unused): (Vec<u16>, Vec<_>) =
            (self.tls_curve_preferences.iter()).partition(|curve| known.contains(curve));
        ensure!(
            !used.is_empty() || unused.is_empty(),
            "--tls-curve-preferences names no key exchange that capve has: use some of {known:?}"
        );
        idle.extend((unused.iter()).map(|curve| format!("--tls-curve-preferences={curve}")));
        Ok(idle)
    }

    fn suites(&self) -> impl Iterator<Item = &str> {
        let names = self.tls_cipher_suites.iter().map(|name| name.trim());
        names.filter(|name| !name.is_empty())
    }
}

/// Go also knows the ChaCha20 suites without their hash.
fn is_called(suite: &SupportedCipherSuite, name: &str) -> bool {
    let own = suite.suite().as_str().unwrap_or_default();
    let own = own.replace("TLS13_", "TLS_");
    own == name || own == format!("{name}_SHA256")
}
