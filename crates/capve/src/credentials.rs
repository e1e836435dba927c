//! Finds the Proxmox URL, token and TLS settings of a cluster.
//!
//! Secrets are not watched. Each is read again after a few seconds, so a rotation needs no restart.
//! No value of a Secret appears in an error.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use capve_api::ProxmoxCluster;
use capve_api::names::ALLOWED_NAMESPACES_ANNOTATION;
use capve_plan::{Problem, Reason};
use capve_proxmox::{Endpoint, Settings, Token, Trust};
use clap::Args;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::cli::{Switch, boolean};
use crate::context::Context;
use crate::k8s;

const FRESH_FOR: Duration = Duration::from_secs(10);

/// Equal credentials may share a connection.
#[derive(Clone)]
pub struct Credentials {
    settings: Arc<Settings>,
    digest: [u8; 32],
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CredentialsError(String);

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
        Self::parse(|key| {
            let value = secret.data.as_ref().and_then(|data| data.get(key));
            value
                .map(|value| String::from_utf8_lossy(&value.0).into_owned())
                .unwrap_or_default()
        })
    }

    fn parse(value_of: impl Fn(&str) -> String) -> Result<Self, String> {
        let values = [
            "url",
            "token",
            "secret",
            "insecure",
            "fingerprint",
            "root_ca",
        ]
        .map(|key| value_of(key).trim().to_owned());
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
        // The parser's message quotes the value, and people paste secrets into the wrong key.
        let endpoints = Endpoint::parse_list(url).map_err(
            |_| "url: write it like https://pve.example.com:8006, with commas between several",
        )?;
        let token = Token::new(token, secret).map_err(|error| error.to_string())?;
        let tls = match boolean(insecure).map_err(|error| format!("insecure: {error}"))? {
            true => Trust::Insecure,
            false if !fingerprint.is_empty() => Trust::Fingerprint(fingerprint.clone()),
            false if !root_ca.is_empty() => Trust::RootCa(root_ca.clone()),
            false => Trust::SystemRoots,
        };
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

// The token's secret has no flag, as flags show in the list of processes.
#[derive(Debug, Args)]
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
                 Put them right, or give the ProxmoxCluster a spec.credentialsRef."
            ))
        })
    }

    /// The error says which value is wrong, but not whose it is.
    pub(crate) fn read(&self) -> Result<Credentials, String> {
        let secret = std::env::var("PROXMOX_SECRET").unwrap_or_default();
        let root_ca = match self
            .proxmox_root_cert_file
            .as_deref()
            .filter(|path| !path.is_empty())
        {
            Some(path) => Some(std::fs::read_to_string(path).map_err(|error| {
                format!("--proxmox-root-cert-file {path} cannot be read: {error}")
            })?),
            None => self.proxmox_root_ca.clone(),
        };
        Credentials::parse(|key| {
            let value = match key {
                "url" => self.proxmox_url.clone(),
                "token" => self.proxmox_token.clone(),
                "secret" => Some(secret.clone()),
                "insecure" => Some(self.proxmox_insecure.to_string()),
                "fingerprint" => self.proxmox_fingerprint.clone(),
                _ => root_ca.clone(),
            };
            value.unwrap_or_default()
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SecretName {
    pub namespace: String,
    pub name: String,
}

impl SecretName {
    /// `None` for what cannot be a Secret's name, and so must not become part of a URL.
    pub fn new(namespace: &str, name: &str) -> Option<Self> {
        let is_name = |text: &str| {
            text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        (is_name(namespace) && is_name(name)).then(|| Self {
            namespace: namespace.into(),
            name: name.into(),
        })
    }

    /// The Secret that the cluster's `credentialsRef` names.
    pub fn of(cluster: &ProxmoxCluster) -> Option<Self> {
        let reference = cluster.spec.credentials_ref.as_ref()?;
        let namespace = reference
            .namespace
            .as_deref()
            .filter(|namespace| !namespace.is_empty());
        Self::new(
            namespace.unwrap_or(k8s::namespace(cluster)),
            &reference.name,
        )
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The manager's own credentials, and what was last read from each Secret.
pub(crate) struct Keyring {
    environment: Result<Credentials, CredentialsError>,
    home: String,
    secrets: Mutex<HashMap<SecretName, Arc<tokio::sync::Mutex<Reading>>>>,
}

#[derive(Default)]
struct Reading {
    at: Option<Instant>,
    /// What the Secret held when it was last found.
    content: Option<Content>,
    vanished: bool,
    failure: Option<String>,
}

struct Content {
    allowed_namespaces: String,
    credentials: Result<Credentials, String>,
}

impl Keyring {
    /// `home` is the manager's namespace.
    pub fn new(environment: &Environment, home: &str) -> Self {
        let environment = environment.credentials();
        if let Err(error) = &environment {
            tracing::info!("only clusters with a credentialsRef can be served. {error}");
        }
        Self {
            environment,
            home: home.into(),
            secrets: Mutex::default(),
        }
    }

    /// Drops what was read from `secret`, unless a cluster other than `user` names it.
    pub fn forget_unless_shared(&self, ctx: &Context, user: &ProxmoxCluster, secret: &SecretName) {
        let shares = |other: &Arc<ProxmoxCluster>| {
            other.metadata.uid != user.metadata.uid
                && SecretName::of(other).as_ref() == Some(secret)
        };
        if !ctx.caches.proxmox_clusters.all().iter().any(shares) {
            self.secrets.lock().remove(secret);
        }
    }
}

/// The credentials of the cluster's `credentialsRef`, or else the manager's own.
pub async fn for_cluster(
    ctx: &Context,
    cluster: &ProxmoxCluster,
) -> Result<Credentials, CredentialsError> {
    let keyring = &ctx.keyring;
    if cluster.spec.credentials_ref.is_none() {
        return keyring.environment.clone();
    }
    let refuse = |message: String| Err(CredentialsError(message));
    let Some(name) = SecretName::of(cluster) else {
        return refuse("spec.credentialsRef is not the name of a Secret: use lower-case letters, digits, '-' and '.'.".into());
    };
    let slot = keyring
        .secrets
        .lock()
        .entry(name.clone())
        .or_default()
        .clone();
    let mut reading = slot.lock().await;
    if reading
        .at
        .is_none_or(|at| ctx.clock.elapsed(at) >= FRESH_FOR)
    {
        reading.refresh(ctx, &name).await;
    }

    // Losing the Secret must not strand VMs that only its token can destroy.
    let content = reading
        .content
        .as_ref()
        .filter(|_| !reading.vanished || crate::cluster::has_dependants(ctx, cluster));
    let user = k8s::namespace(cluster);
    let is_foreign = name.namespace != user && name.namespace != keyring.home;
    match (content, &reading.failure) {
        (None, Some(failure)) => refuse(format!("Cannot read the Secret {name}: {failure}.")),
        // One message for both, so that nobody learns which Secrets another namespace has.
        _ if is_foreign
            && !content.is_some_and(|content| admits(&content.allowed_namespaces, user)) =>
        {
            refuse(format!(
                "The Secret {name} does not exist, or does not admit this namespace: list {user} in its annotation {ALLOWED_NAMESPACES_ANNOTATION}."
            ))
        }
        (None, None) => refuse(format!(
            "The Secret {name} does not exist: create it with the keys url, token and secret."
        )),
        (Some(content), _) => content
            .credentials
            .clone()
            .or_else(|fault| refuse(format!("In the Secret {name}, {fault}."))),
    }
}

impl Reading {
    async fn refresh(&mut self, ctx: &Context, name: &SecretName) {
        let api: Api<Secret> = Api::namespaced(ctx.client.clone(), &name.namespace);
        let reply = k8s::call(api.get_opt(&name.name)).await;
        self.at = Some(Instant::now());
        self.failure = reply.as_ref().err().map(ToString::to_string);
        let Ok(secret) = reply else { return };
        self.vanished = secret.is_none();
        if let Some(secret) = secret {
            self.content = Some(Content {
                allowed_namespaces: k8s::annotation(&secret, ALLOWED_NAMESPACES_ANNOTATION)
                    .unwrap_or_default()
                    .into(),
                credentials: Credentials::from_secret(&secret),
            });
        }
    }
}

pub(crate) fn admits(allowed: &str, namespace: &str) -> bool {
    allowed
        .split([',', ' ', '\n'])
        .any(|entry| entry == "*" || entry == namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "5ec2e7-5ec2e7";

    fn parse(changes: &[(&str, &str)]) -> Result<Credentials, String> {
        let mut values = HashMap::from([
            ("url", "https://pve.example.com:8006"),
            ("token", "capve@pve!a"),
            ("secret", SECRET),
        ]);
        values.extend(changes.iter().copied());
        Credentials::parse(|key| values.get(key).copied().unwrap_or_default().into())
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

    #[test]
    fn all_missing_keys_are_named() {
        assert_eq!(
            parse(&[("url", ""), ("secret", " ")]).unwrap_err(),
            "set url, secret"
        );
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

    #[test]
    fn a_secret_admits_only_the_namespaces_that_it_lists() {
        assert!(admits("team-a, team-b", "team-b") && admits("*", "team-b"));
        assert!(!admits("team-a, team-bc", "team-b") && !admits("", "team-b"));
    }

    #[test]
    fn a_reference_cannot_leave_its_namespace() {
        for name in [
            "",
            "..",
            "../../other/secrets/a",
            "a/b",
            "a?watch=1",
            "a%2Fb",
        ] {
            assert_eq!(SecretName::new("ns", name), None);
        }
    }
}
