//! Which certificates to trust. Every refusal carries the certificate's fingerprint, so that the
//! user can compare and pin it. The handshake's signature is checked in every mode, against the
//! certificate's bare key: rustls' own check refuses version 1, which `openssl x509 -req` makes.

use std::{error::Error as StdError, io, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore,
    SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime, pem::PemObject},
};
use sha2::{Digest, Sha256};
use webpki::{EndEntityCert, RawPublicKeyEntity};
use x509_parser::{parse_x509_certificate, x509::X509Version};

use crate::{InvalidValue, grammar};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Trust {
    #[default]
    SystemRoots,
    /// Only these authorities, in PEM.
    RootCa(String),
    /// Only the certificates with these SHA-256 fingerprints, whatever their names and dates. Each
    /// host has its own, so several may be given, separated by commas or white space.
    Fingerprint(String),
    /// Any certificate.
    Insecure,
}

impl Trust {
    /// The TLS settings of a client that trusts these certificates.
    pub fn client_config(&self) -> Result<ClientConfig, InvalidValue> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let check = match self {
            Self::SystemRoots => Check::roots(system_roots(), &provider),
            Self::RootCa(pem) => Check::roots(parse_roots(pem)?, &provider),
            Self::Fingerprint(list) => Check::Pins(parse_pins(list)?),
            Self::Insecure => Check::Nothing,
        };
        let algorithms = provider.signature_verification_algorithms;
        Ok(ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| InvalidValue::new("TLS settings", "", error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { check, algorithms }))
            .with_no_client_auth())
    }
}

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

fn parse_roots(pem: &str) -> Result<RootCertStore, InvalidValue> {
    // The text is not quoted, since it may be a private key.
    let problem = "give a certificate in PEM, such as the host's /etc/pve/pve-root-ca.pem";
    let refuse = || InvalidValue::new("root_ca", "(hidden)", problem);
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.trim().as_bytes()) {
        let certificate = certificate.map_err(|_| refuse())?;
        roots.add(certificate).map_err(|_| refuse())?;
    }
    (!roots.is_empty()).then_some(roots).ok_or_else(refuse)
}

fn parse_pins(list: &str) -> Result<Vec<[u8; 32]>, InvalidValue> {
    let problem = "give a SHA-256 fingerprint: 32 pairs of hex digits, with or without colons";
    let decode = |pin: &str| hex::decode(pin.replace(':', "")).ok()?.try_into().ok();
    grammar::list(list)
        .map(decode)
        .collect::<Option<Vec<_>>>()
        .filter(|pins| !pins.is_empty())
        .ok_or_else(|| InvalidValue::new("fingerprint", "(hidden)", problem))
}

#[derive(Debug)]
enum Check {
    /// `None` when the system has no roots, so that nothing is trusted.
    Roots(Option<Arc<WebPkiServerVerifier>>),
    Pins(Vec<[u8; 32]>),
    Nothing,
}

impl Check {
    fn roots(roots: RootCertStore, provider: &Arc<CryptoProvider>) -> Self {
        let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        Self::Roots(builder.build().ok())
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "its certificate is not trusted ({reason}). Its SHA-256 fingerprint is {fingerprint}. {advice}"
)]
pub(super) struct Untrusted {
    pub fingerprint: String,
    reason: String,
    advice: &'static str,
}

impl Untrusted {
    /// Finds the refusal among the causes of a failed request.
    pub fn behind<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a Self> {
        if let Some(rustls::Error::InvalidCertificate(CertificateError::Other(other))) =
            error.downcast_ref()
        {
            return other.0.downcast_ref();
        }
        // An I/O error leaves the error that it wraps out of the chain of sources.
        match error.downcast_ref().and_then(io::Error::get_ref) {
            Some(wrapped) => Self::behind(wrapped),
            None => Self::behind(error.source()?),
        }
    }
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let digest: [u8; 32] = Sha256::digest(certificate).into();
        let reason = match &self.check {
            Check::Roots(Some(roots)) => {
                match roots.verify_server_cert(certificate, intermediates, name, ocsp, now) {
                    Ok(verified) => return Ok(verified),
                    Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                        "no trusted authority signed it".to_owned()
                    }
                    Err(_) if is_version_1(certificate) => {
                        "it is of X.509 version 1, which can only be pinned".to_owned()
                    }
                    Err(error) => error.to_string(),
                }
            }
            Check::Roots(None) => "this system has no root certificates".to_owned(),
            Check::Pins(pins) if !pins.contains(&digest) => "it is not the pinned one".to_owned(),
            Check::Pins(_) | Check::Nothing => return Ok(ServerCertVerified::assertion()),
        };
        let untrusted = Untrusted {
            fingerprint: digest.map(|byte| format!("{byte:02X}")).join(":"),
            // A certificate with many names must not crowd the advice out of the message.
            reason: crate::excerpt(&reason, 400),
            advice: match self.check {
                Check::Pins(_) => {
                    "Proxmox may have renewed it: update fingerprint after comparing it on the \
                     host, or remove fingerprint and set root_ca, which outlasts renewals"
                }
                _ => {
                    "Set root_ca to the authority that signed it, or set fingerprint after \
                     comparing it on the host, or set insecure to true to do without verification"
                }
            },
        };
        Err(CertificateError::Other(OtherError(Arc::new(untrusted))).into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not fix the curve, so it stands for several algorithms.
        (self.algorithms.mapping.iter())
            .filter(|(scheme, _)| *scheme == signature.scheme)
            .flat_map(|(_, algorithms)| algorithms.iter())
            .find_map(|algorithm| {
                key.verify_signature(*algorithm, message, signature.signature())
                    .ok()
            })
            .map(|()| HandshakeSignatureValid::assertion())
            .ok_or_else(|| CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn public_key<'a>(
    certificate: &'a CertificateDer<'_>,
) -> Result<SubjectPublicKeyInfoDer<'a>, CertificateError> {
    // The parser that checked the chain has the last word on the certificates that it can read.
    if let Ok(parsed) = EndEntityCert::try_from(certificate) {
        return Ok(parsed.subject_public_key_info());
    }
    let (_, parsed) =
        parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(parsed.tbs_certificate.subject_pki.raw.into())
}

fn is_version_1(certificate: &CertificateDer<'_>) -> bool {
    parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| parsed.version() == X509Version::V1)
}
