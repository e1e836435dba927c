//! A fresh CA for each simulator, and one certificate that all its hosts present.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use crate::Result;
use crate::error::error;

const CA_NAME: &str = "Simulated Proxmox VE cluster CA";
const HOST_NAME: &str = "Simulated Proxmox VE host";
const ADDRESSES: [&str; 2] = ["127.0.0.1", "localhost"];

pub struct Identity {
    pub ca_pem: String,
    /// The certificate's SHA-256, as Proxmox shows it.
    pub fingerprint: String,
    /// The CA's certificate and the hosts', as the API lists them.
    pub certificates: [Value; 2],
    pub acceptor: TlsAcceptor,
}

impl Identity {
    pub fn generate() -> Result<Self> {
        generate().map_err(|why| error!("cannot make a TLS certificate: {why}"))
    }
}

fn generate() -> anyhow::Result<Identity> {
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, CA_NAME);
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca_key = KeyPair::generate()?;
    let root = ca.self_signed(&ca_key)?;

    let mut host = CertificateParams::new(ADDRESSES.map(String::from))?;
    host.distinguished_name.push(DnType::CommonName, HOST_NAME);
    host.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    host.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let certificate = host.signed_by(&key, &Issuer::new(ca, ca_key))?;
    // After `get_certificate_info` in `Certificate.pm`. Both are valid for rcgen's default period.
    let info = |filename: &str, certificate: &Certificate, name: &str, san: &[&str]| {
        json!({
            "filename": filename, "fingerprint": fingerprint(certificate), "pem": certificate.pem(),
            "subject": format!("/CN={name}"), "issuer": format!("/CN={CA_NAME}"), "san": san,
            "notbefore": host.not_before.unix_timestamp(),
            "notafter": host.not_after.unix_timestamp(),
            "public-key-type": "id-ecPublicKey", "public-key-bits": 256,
        })
    };
    let certificates = [
        info("pve-root-ca.pem", &root, CA_NAME, &[]),
        info("pve-ssl.pem", &certificate, HOST_NAME, &ADDRESSES),
    ];

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        )?;
    Ok(Identity {
        ca_pem: root.pem(),
        fingerprint: fingerprint(&certificate),
        certificates,
        acceptor: Arc::new(config).into(),
    })
}

fn fingerprint(certificate: &Certificate) -> String {
    let hash = digest(&SHA256, certificate.der());
    let pairs = hash.as_ref().iter().map(|byte| format!("{byte:02X}"));
    Vec::from_iter(pairs).join(":")
}
