//! Finds a cluster's credentials.
//!
//! Secrets are not watched. Each is read again after a few seconds, so a rotation needs no restart.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use capve_api::ProxmoxCluster;
use capve_api::names::ALLOWED_NAMESPACES_ANNOTATION;
use capve_engine::Clock;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use parking_lot::Mutex;

use super::{Credentials, CredentialsError, Environment};
use crate::k8s::{self, Caches};

const FRESH_FOR: Duration = Duration::from_secs(10);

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
    client: Client,
    clock: Clock,
    flags: Environment,
    environment: Result<Credentials, CredentialsError>,
    /// The Secret of `--credentials-secret`: its name, and what was read from it.
    own_secret: Option<String>,
    own: tokio::sync::Mutex<CachedSecret>,
    manager_namespace: String,
    secrets: Mutex<HashMap<SecretName, Arc<tokio::sync::Mutex<CachedSecret>>>>,
}

#[derive(Default)]
struct CachedSecret {
    read_at: Option<Instant>,
    /// What the Secret held when it was last found.
    content: Option<Content>,
    is_deleted: bool,
    /// Why the last read failed.
    failure: Option<String>,
}

struct Content {
    allowed_namespaces: String,
    credentials: Result<Credentials, String>,
}

impl Keyring {
    pub fn new(
        client: Client,
        clock: Clock,
        flags: &Environment,
        own_secret: Option<String>,
        manager_namespace: &str,
    ) -> Self {
        Self {
            client,
            clock,
            flags: flags.clone(),
            environment: flags.credentials(),
            own_secret,
            own: tokio::sync::Mutex::default(),
            manager_namespace: manager_namespace.into(),
            secrets: Mutex::default(),
        }
    }

    /// Drops what was read from `secret`, unless a cluster other than `user` names it.
    pub fn forget_unless_shared(
        &self,
        caches: &Caches,
        user: &ProxmoxCluster,
        secret: &SecretName,
    ) {
        let shares = |other: &Arc<ProxmoxCluster>| {
            other.metadata.uid != user.metadata.uid
                && SecretName::of(other).as_ref() == Some(secret)
        };
        if !caches.proxmox_clusters.all().iter().any(shares) {
            self.secrets.lock().remove(secret);
        }
    }

    /// The credentials of the cluster's `credentialsRef`, or else the manager's own.
    pub async fn for_cluster(
        &self,
        caches: &Caches,
        cluster: &ProxmoxCluster,
    ) -> Result<Credentials, CredentialsError> {
        let own_secret = self.own_secret.as_deref();
        match (&cluster.spec.credentials_ref, own_secret) {
            (Some(_), _) => self
                .referenced(caches, cluster)
                .await
                .map_err(CredentialsError),
            (None, Some(name)) => self.own(caches, cluster, name).await.map_err(|fault| {
                CredentialsError(format!(
                    "{fault} Or give the ProxmoxCluster a spec.credentialsRef."
                ))
            }),
            (None, None) => self.environment.clone(),
        }
    }

    async fn own(
        &self,
        caches: &Caches,
        cluster: &ProxmoxCluster,
        name: &str,
    ) -> Result<Credentials, String> {
        let name = SecretName::new(&self.manager_namespace, name)
            .ok_or_else(|| not_a_name("The manager's --credentials-secret"))?;
        let mut cached = self.own.lock().await;
        let parse = |secret: &Secret| self.flags.read_over(secret);
        cached.refresh(self, &name, parse).await;
        match cached.content_for(caches, cluster, &name)? {
            None if self.environment.is_ok() => parse(&Secret::default()),
            content => credentials_in(content, &name),
        }
    }

    async fn referenced(
        &self,
        caches: &Caches,
        cluster: &ProxmoxCluster,
    ) -> Result<Credentials, String> {
        let name = SecretName::of(cluster).ok_or_else(|| not_a_name("spec.credentialsRef"))?;
        let slot = (self.secrets.lock().entry(name.clone()))
            .or_default()
            .clone();
        let mut cached = slot.lock().await;
        cached.refresh(self, &name, Credentials::from_secret).await;
        let content = cached.content_for(caches, cluster, &name)?;

        let user = k8s::namespace(cluster);
        let is_foreign = name.namespace != user && name.namespace != self.manager_namespace;
        // A missing and a forbidden Secret get one message, so that nobody can probe another namespace.
        if is_foreign && !content.is_some_and(|content| admits(&content.allowed_namespaces, user)) {
            return Err(format!(
                "The Secret {name} does not exist, or does not admit this namespace: list {user} in its annotation {ALLOWED_NAMESPACES_ANNOTATION}."
            ));
        }
        credentials_in(content, &name)
    }
}

fn not_a_name(field: &str) -> String {
    format!("{field} is not the name of a Secret: use lower-case letters, digits, '-' and '.'.")
}

fn credentials_in(content: Option<&Content>, name: &SecretName) -> Result<Credentials, String> {
    let content = content.ok_or_else(|| {
        format!("The Secret {name} does not exist: create it with the keys url, token and secret.")
    })?;
    (content.credentials.clone()).map_err(|fault| format!("In the Secret {name}, {fault}."))
}

impl CachedSecret {
    /// Reads the Secret again, unless that was done just now.
    async fn refresh(
        &mut self,
        keyring: &Keyring,
        name: &SecretName,
        parse: impl Fn(&Secret) -> Result<Credentials, String>,
    ) {
        if self
            .read_at
            .is_some_and(|at| keyring.clock.elapsed(at) < FRESH_FOR)
        {
            return;
        }
        let api: Api<Secret> = Api::namespaced(keyring.client.clone(), &name.namespace);
        let reply = k8s::call(api.get_opt(&name.name)).await;
        self.read_at = Some(Instant::now());
        self.failure = reply.as_ref().err().map(ToString::to_string);
        let Ok(secret) = reply else { return };
        self.is_deleted = secret.is_none();
        if let Some(secret) = secret {
            self.content = Some(Content {
                allowed_namespaces: k8s::annotation(&secret, ALLOWED_NAMESPACES_ANNOTATION)
                    .unwrap_or_default()
                    .into(),
                credentials: parse(&secret),
            });
        }
    }

    /// `None` if there is no such Secret.
    fn content_for(
        &self,
        caches: &Caches,
        cluster: &ProxmoxCluster,
        name: &SecretName,
    ) -> Result<Option<&Content>, String> {
        // A deleted Secret stays in use while the cluster has VMs, as only its token can destroy them.
        let content =
            (self.content.as_ref()).filter(|_| !self.is_deleted || caches.has_dependants(cluster));
        match (content, &self.failure) {
            (None, Some(failure)) => Err(format!("Cannot read the Secret {name}: {failure}.")),
            _ => Ok(content),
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
