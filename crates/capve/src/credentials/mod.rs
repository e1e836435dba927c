//! The Proxmox URL, token and TLS settings of a cluster. No value of a Secret appears in an error.

mod environment;
mod keyring;
mod secret_cache;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use capve_plan::{Problem, Reason};
use capve_proxmox::{Endpoint, Settings, Token, Trust};
use k8s_openapi::api::core::v1::Secret;
use sha2::{Digest, Sha256};

pub use self::environment::Environment;
pub(crate) use self::keyring::{Keyring, admits};
pub(crate) use self::secret_cache::{SecretCache, SecretName};
use crate::flags::boolean;
#[allow(deprecated)]
pub use crate::renamed::for_cluster;

/// Equal credentials may share a connection.
#[derive(Clone)]
pub struct Credentials {
    settings: Arc<Settings>,
    digest: [u8; 32],
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CredentialsError(pub(crate) String);

impl From<CredentialsError> for Problem {
    fn from(error: CredentialsError) -> Self {
        Problem::new(Reason::InvalidCredentials, error.0)
    }
}

impl Credentials {
    pub fn settings(&self) -> Settings {
        Settings::clone(&self.settings)
    }

    /// Reads the keys of a credentials Secret.
    pub fn from_secret(secret: &Secret) -> Result<Self, String> {
        Self::parse(|key| value_in(secret, key))
    }

    fn parse(value_of: impl Fn(&str) -> Result<String, String>) -> Result<Self, String> {
        let value = |key| value_of(key).map(|value| value.trim().to_owned());
        let values = [
            value("url")?,
            value("token")?,
            value("secret")?,
            value("insecure")?,
            value("fingerprint")?,
            value("root_ca")?,
        ];
        let [url, token, secret, insecure, fingerprint, root_ca] = &values;
        let required = [("url", url), ("token", token), ("secret", secret)];
        let missing: Vec<_> = required
            .iter()
            .filter(|(_, value)| value.is_empty())
            .map(|(key, _)| *key)
            .collect();
        if !missing.is_empty() {
            return Err(format!("set {}", missing.join(", ")));
        }
        // The parser's message is dropped: it quotes the value, which may be a misplaced secret.
        let endpoints = Endpoint::parse_list(url).map_err(
            |_| "url: write it like https://pve.example.com:8006, with commas between several",
        )?;
        let token = Token::new(token, secret).map_err(|error| error.to_string())?;
        let insecure = boolean(insecure).map_err(|error| format!("insecure: {error}"))?;
        let tls = trust(insecure, fingerprint, root_ca);
        let digest = values.iter().fold(Sha256::new(), |all, value| {
            all.chain_update(Sha256::digest(value))
        });
        Ok(Self {
            settings: Arc::new(Settings {
                tls,
                ..Settings::new(endpoints, token)
            }),
            digest: digest.finalize().into(),
        })
    }
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Credentials {}

impl Hash for Credentials {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}

fn trust(insecure: bool, fingerprint: &str, root_ca: &str) -> Trust {
    match (fingerprint.trim(), root_ca.trim()) {
        _ if insecure => Trust::Insecure,
        ("", "") => Trust::SystemRoots,
        ("", root_ca) => Trust::RootCa(root_ca.into()),
        (fingerprint, _) => Trust::Fingerprint(fingerprint.into()),
    }
}

/// Empty if the key is missing.
fn value_in(secret: &Secret, key: &str) -> Result<String, String> {
    let value = secret.data.as_ref().and_then(|data| data.get(key));
    String::from_utf8(value.cloned().unwrap_or_default().0).map_err(|_| {
        format!("{key} is not UTF-8 text: save it as UTF-8, and under data encode it as base64")
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECRET: &str = "5ec2e7-5ec2e7";

    fn parse(changes: &[(&str, &str)]) -> Result<Credentials, String> {
        let mut values = HashMap::from([
            ("url", "https://pve.example.com:8006"),
            ("token", "capve@pve!a"),
            ("secret", SECRET),
        ]);
        values.extend(changes.iter().copied());
        Credentials::parse(|key| Ok(values.get(key).copied().unwrap_or_default().into()))
    }

    #[test]
    fn trailing_newlines_change_nothing_and_a_new_secret_does() {
        assert_eq!(
            parse(&[("secret", "5ec2e7-5ec2e7\n"), ("token", "capve@pve!a\r\n")]),
            parse(&[])
        );
        assert_ne!(parse(&[("secret", "other")]), parse(&[]));
    }

    #[test]
    fn certificates_are_verified_unless_asked() {
        let tls = |changes| parse(changes).unwrap().settings().tls;
        assert!(matches!(tls(&[]), Trust::SystemRoots));
        assert!(matches!(
            tls(&[("insecure", "false"), ("root_ca", "pem")]),
            Trust::RootCa(_)
        ));
        assert!(matches!(
            tls(&[("fingerprint", "AA"), ("root_ca", "pem")]),
            Trust::Fingerprint(_)
        ));
        assert!(matches!(tls(&[("insecure", "True\n")]), Trust::Insecure));
        assert_eq!(
            parse(&[("insecure", "ture")]).unwrap_err(),
            "insecure: expected true or false"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_value_is_quoted_in_a_refusal(
            key in select(&["url", "token", "secret", "insecure"][..]),
            before in "[a@!=:/, \n]{0,6}|.{0,6}",
            after in "[a@!=:/, \n]{0,6}|.{0,6}",
        ) {
            let refusal = parse(&[(key, &format!("{before}{SECRET}{after}"))]).err();
            prop_assert!(refusal.is_none_or(|refusal| !refusal.contains(SECRET)));
        }
    }

    #[test]
    fn all_missing_keys_are_named() {
        assert_eq!(
            parse(&[("url", ""), ("secret", " ")]).unwrap_err(),
            "set url, secret"
        );
    }

    #[test]
    fn a_value_that_is_not_utf8_is_named_by_its_key() {
        let data = [("root_ca".into(), k8s_openapi::ByteString(vec![0x30, 0x82]))];
        let secret = Secret {
            data: Some(data.into()),
            ..Secret::default()
        };
        let refusal = Credentials::from_secret(&secret).unwrap_err();
        assert!(refusal.starts_with("root_ca is not UTF-8 text: save it"));
    }

    #[test]
    fn the_secret_is_never_shown() {
        let pasted = format!("ftp://capve@pve!a={SECRET}");
        for changes in [
            &[][..],
            &[("url", &*pasted)],
            &[("token", &pasted)],
            &[("insecure", &pasted)],
        ] {
            assert!(!format!("{:?}", parse(changes)).contains(SECRET));
        }
    }
}
