//! Each way of trusting a certificate, against a server with a private authority.

use std::sync::Arc;

use capve_proxmox::{Client, ErrorKind, Settings, Trust};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer};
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
