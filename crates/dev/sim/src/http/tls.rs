//! A fresh CA for each simulator, and one certificate that all its hosts present.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

use crate::Result;
use crate::error::error;

pub struct Identity {
    pub ca_pem: String,
    /// The certificate's SHA-256, as Proxmox shows it.
    pub fingerprint: String,
    pub acceptor: TlsAcceptor,
}

impl Identity {
    pub fn generate() -> Result<Self> {
        generate().map_err(|why| error!("cannot make a TLS certificate: {why}"))
    }
}

fn generate() -> anyhow::Result<Identity> {
    let mut ca = CertificateParams::default();
    ca.distinguished_name
        .push(DnType::CommonName, "Simulated Proxmox VE cluster CA");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca_key = KeyPair::generate()?;
    let ca_pem = ca.self_signed(&ca_key)?.pem();

    let mut host = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    host.distinguished_name
        .push(DnType::CommonName, "Simulated Proxmox VE host");
    host.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    host.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let certificate = host
        .signed_by(&key, &Issuer::new(ca, ca_key))?
        .der()
        .clone();
    let hash = digest(&SHA256, &certificate);
    let pairs: Vec<_> = hash
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect();

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate],
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        )?;
    Ok(Identity {
        ca_pem,
        fingerprint: pairs.join(":"),
        acceptor: Arc::new(config).into(),
    })
}
