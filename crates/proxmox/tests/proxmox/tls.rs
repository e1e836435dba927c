//! Each way of trusting a certificate, against a server with a private authority.

use std::sync::Arc;

use capve_proxmox::{Client, ErrorKind, Settings, Trust};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, PublicKeyData, SigningKey,
};
use rustls::{
    ServerConfig, SupportedProtocolVersion,
    crypto::aws_lc_rs,
    pki_types::PrivateKeyDer,
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::mock::*;

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A server with a certificate for `name`, and that certificate's fingerprint.
async fn server(authority: &CertifiedIssuer<'_, KeyPair>, name: &str) -> (Mock, String) {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new([name.to_owned()]).unwrap();
    let certificate = params.signed_by(&key, authority).unwrap().der().clone();
    let pairs: Vec<String> = Sha256::digest(&certificate)
        .iter()
        .map(|b| format!("{b:02X}"))
        .collect();
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let tls = Some(Arc::new(config.unwrap()).into());
    let mock = Mock::listen(tls, Arc::new(|_| Answer::data(json!(UPID)))).await;
    (mock, pairs.join(":"))
}

fn client(mock: &Mock, tls: Trust) -> Client {
    Client::new(Settings {
        tls,
        ..settings(&[&mock.url])
    })
    .unwrap()
}

#[tokio::test]
async fn each_way_out_works() {
    let ours = authority();
    let (mock, fingerprint) = server(&ours, "127.0.0.1").await;
    let among_others = format!("{}, {fingerprint}\n", "00".repeat(32));
    for trust in [
        Trust::RootCa(authority().pem() + &ours.pem()),
        Trust::Fingerprint(fingerprint.replace(':', "").to_lowercase()),
        Trust::Fingerprint(among_others),
        Trust::Insecure,
    ] {
        client(&mock, trust).start(&node(), VM).await.unwrap();
    }
}

#[tokio::test]
async fn an_untrusted_certificate_gets_no_request_and_shows_the_ways_out() {
    let ours = authority();
    for (name, trust) in [
        ("127.0.0.1", Trust::SystemRoots),
        ("127.0.0.1", Trust::RootCa(authority().pem())),
        ("127.0.0.1", Trust::Fingerprint("00".repeat(32))),
        ("elsewhere.example", Trust::RootCa(ours.pem())),
    ] {
        let (mock, fingerprint) = server(&ours, name).await;
        // A pin wins over `root_ca`, so setting that alone would not help.
        let ways = match trust {
            Trust::Fingerprint(_) => ["update fingerprint", "remove fingerprint"],
            _ => ["set fingerprint", "insecure"],
        };
        let error = client(&mock, trust).start(&node(), VM).await.unwrap_err();
        for words in [&fingerprint, "root_ca"].into_iter().chain(ways) {
            assert!(error.to_string().contains(words), "{error}");
        }
        assert_eq!(error.kind(), &ErrorKind::Tls { fingerprint });
        assert!(!error.may_have_run() && mock.seen().is_empty());
    }
}

#[test]
fn unusable_trust_is_refused_and_never_becomes_no_check() {
    for (tls, field) in [
        (Trust::RootCa(String::new()), "root_ca"),
        (
            Trust::RootCa(KeyPair::generate().unwrap().serialize_pem()),
            "root_ca",
        ),
        (Trust::Fingerprint(" ".into()), "fingerprint"),
        (Trust::Fingerprint("AB:CD".into()), "fingerprint"),
    ] {
        let refusal = Client::new(Settings {
            tls,
            ..settings(&["pve1.example"])
        })
        .unwrap_err();
        assert_eq!(refusal.field, field);
        assert!(!refusal.to_string().contains("PRIVATE"));
    }
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [vec![tag], length, content].concat()
}

/// A self-signed certificate with neither a version nor extensions, which rcgen does not make.
fn version_1(key: &KeyPair) -> Vec<u8> {
    const SEQUENCE: u8 = 0x30;
    let ecdsa_with_sha256 = der(SEQUENCE, &[b"\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02"]);
    let common_name = der(SEQUENCE, &[b"\x06\x03\x55\x04\x03\x0c\x04pve1"]);
    let name = der(SEQUENCE, &[&der(0x31, &[&common_name])]);
    let validity = der(SEQUENCE, &[b"\x17\x0d200101000000Z\x17\x0d490101000000Z"]);
    let (serial, public_key) = (b"\x02\x01\x01", key.subject_public_key_info());
    let body = der(
        SEQUENCE,
        &[
            serial,
            &ecdsa_with_sha256,
            &name,
            &validity,
            &name,
            &public_key,
        ],
    );
    let signature = der(0x03, &[b"\0", &key.sign(&body).unwrap()]);
    der(SEQUENCE, &[&body, &ecdsa_with_sha256, &signature])
}

/// A server that shows `certificate` and signs with `key`, whether or not they belong together.
async fn showing(
    certificate: &[u8],
    key: &KeyPair,
    version: &'static SupportedProtocolVersion,
) -> Mock {
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let key = aws_lc_rs::sign::any_supported_type(&key).unwrap();
    let certified = CertifiedKey::new(vec![certificate.to_vec().into()], key);
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
    Mock::listen(
        Some(Arc::new(config).into()),
        Arc::new(|_| Answer::data(json!(UPID))),
    )
    .await
}

#[tokio::test]
async fn a_version_1_certificate_can_be_pinned_or_left_unchecked() {
    let key = KeyPair::generate().unwrap();
    let certificate = version_1(&key);
    let pin = Trust::Fingerprint(hex::encode(Sha256::digest(&certificate)));
    for version in [&TLS12, &TLS13] {
        let mock = showing(&certificate, &key, version).await;
        for trust in [pin.clone(), Trust::Insecure] {
            client(&mock, trust).start(&node(), VM).await.unwrap();
        }
        let by_authority = client(&mock, Trust::RootCa(authority().pem()));
        let error = by_authority.start(&node(), VM).await.unwrap_err();
        assert!(error.message().contains("X.509 version 1"), "{error}");
    }
}

#[tokio::test]
async fn a_pinned_certificate_is_of_no_use_without_its_key() {
    let (key, other) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let version_3 = CertificateParams::default().self_signed(&key).unwrap();
    for certificate in [version_1(&key), version_3.der().to_vec()] {
        let pin = Trust::Fingerprint(hex::encode(Sha256::digest(&certificate)));
        for version in [&TLS12, &TLS13] {
            let mock = showing(&certificate, &other, version).await;
            let error = client(&mock, pin.clone())
                .start(&node(), VM)
                .await
                .unwrap_err();
            assert!(error.message().contains("BadSignature"), "{error}");
            assert!(mock.seen().is_empty());
        }
    }
}
