//! Finds the credentials of each of a cluster's accesses, and decides whether it may have them.

use capve_api::names::{ALLOWED_NAMESPACES_ANNOTATION, IDENTITY_SECRET_FINALIZER};
use capve_api::{ProxmoxCluster, ProxmoxIdentity};
use capve_plan::access::{Access, Source};
use capve_plan::{Problem, Reason, fence};

use super::secret_cache::Found;
use super::{Credentials, CredentialsError, Environment, SecretCache, SecretName};
use crate::k8s::{self, Caches, Key};

pub(crate) struct Keyring {
    pub secrets: SecretCache,
    flags: Environment,
    environment: Result<Credentials, CredentialsError>,
    /// The Secret of `--credentials-secret`.
    own_secret: Option<String>,
    manager_namespace: String,
    requires_identity: bool,
}

impl Keyring {
    pub fn new(
        secrets: SecretCache,
        flags: &Environment,
        own_secret: Option<String>,
        manager_namespace: &str,
        requires_identity: bool,
    ) -> Self {
        Self {
            secrets,
            flags: flags.clone(),
            environment: flags.credentials(),
            own_secret,
            manager_namespace: manager_namespace.into(),
            requires_identity,
        }
    }

    pub fn manager_namespace(&self) -> &str {
        &self.manager_namespace
    }

    /// Drops what was read from `secret`, unless an object other than the one with `uid` names it.
    pub fn forget_unless_shared(&self, caches: &Caches, uid: &Option<String>, secret: &SecretName) {
        let clusters = caches.with_credentials(None);
        let mut others = clusters.iter().filter(|other| other.metadata.uid != *uid);
        // The manager and its identities keep theirs there.
        if secret.namespace != self.manager_namespace
            && !others.any(|other| SecretName::all_of(other).any(|named| named == *secret))
        {
            self.secrets.forget(secret);
        }
    }

    pub async fn credentials(
        &self,
        caches: &Caches,
        cluster: &ProxmoxCluster,
        access: &Access<'_>,
    ) -> Result<Credentials, Problem> {
        let found = match (access.source, self.own_secret.as_deref()) {
            (Source::Identity(name), _) => return self.lent(caches, cluster, name).await,
            _ if self.requires_identity => Err(
                "The manager runs with --require-identity: name a ProxmoxIdentity in identityRef."
                    .into(),
            ),
            (Source::Secret(_), _) => self.referenced(caches, cluster, access).await,
            (Source::Manager, Some(name)) => (self.own(caches, cluster, name).await)
                .map_err(|fault| format!("{fault} Or set spec.credentialsRef.")),
            (Source::Manager, None) => return Ok(self.environment.clone()?),
        };
        Ok(found.map_err(CredentialsError)?)
    }

    /// A deleted Secret stays in use while some namespace uses the identity.
    pub async fn of_identity(&self, identity: &ProxmoxIdentity) -> Result<Credentials, Problem> {
        let read = async {
            let name = SecretName::new(&self.manager_namespace, &identity.spec.secret_name)
                .ok_or_else(|| not_a_name("spec.secretName"))?;
            let reading = self.secrets.read(&name).await;
            let secret = reading.secret(&name, || !fence::users(identity).is_empty())?;
            credentials_in(secret, &name, Found::credentials)
        };
        Ok(read.await.map_err(CredentialsError)?)
    }

    async fn lent(
        &self,
        caches: &Caches,
        cluster: &ProxmoxCluster,
        name: &str,
    ) -> Result<Credentials, Problem> {
        let namespace = k8s::namespace(cluster);
        match caches.identity(name) {
            Some(identity) if fence::users(&identity).contains(namespace) => {
                self.of_identity(&identity).await
            }
            Some(identity) if caches.admits(&identity, namespace) => Err(Problem::new(
                Reason::WaitingForClusterInfrastructure,
                format!(
                    "the ProxmoxIdentity {name} has yet to note that this namespace uses it; under --watch-filter it needs that label too"
                ),
            )),
            _ => Err(fence::not_admitted(name, namespace)),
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
        let reading = self.secrets.read(&name).await;
        let parse = |found: &Found| found.credentials_over(&self.flags);
        match reading.secret(&name, || caches.has_dependants(cluster))? {
            None if self.environment.is_ok() => parse(&Found::default()),
            secret => credentials_in(secret, &name, parse),
        }
    }

    async fn referenced(
        &self,
        caches: &Caches,
        cluster: &ProxmoxCluster,
        access: &Access<'_>,
    ) -> Result<Credentials, String> {
        let name = SecretName::of_access(cluster, access);
        let name = name.ok_or_else(|| not_a_name("spec.credentialsRef"))?;
        let reading = self.secrets.read(&name).await;
        let secret = reading.secret(&name, || caches.has_dependants(cluster))?;

        let (user, is_managers) = (
            k8s::namespace(cluster),
            name.namespace == self.manager_namespace,
        );
        // The finalizer tells it to a manager that may not list identities.
        if (is_managers && caches.identities.first(&Key::secret(&name.name)).is_some())
            || secret.is_some_and(|it| k8s::has_finalizer(&it.secret, IDENTITY_SECRET_FINALIZER))
        {
            return Err(format!(
                "The Secret {name} belongs to a ProxmoxIdentity: name that in identityRef, in place of credentialsRef."
            ));
        }
        let allowed =
            secret.and_then(|it| k8s::annotation(&it.secret, ALLOWED_NAMESPACES_ANNOTATION));
        // A missing and a forbidden Secret get one message, so that nobody can probe another namespace.
        if name.namespace != user && !is_managers && !admits(allowed.unwrap_or_default(), user) {
            return Err(format!(
                "The Secret {name} does not exist, or does not admit this namespace: list {user} in its annotation {ALLOWED_NAMESPACES_ANNOTATION}."
            ));
        }
        credentials_in(secret, &name, Found::credentials)
    }
}

fn not_a_name(field: &str) -> String {
    format!("{field} is not the name of a Secret: use lower-case letters, digits, '-' and '.'.")
}

fn credentials_in(
    secret: Option<&Found>,
    name: &SecretName,
    parse: impl Fn(&Found) -> Result<Credentials, String>,
) -> Result<Credentials, String> {
    let secret = secret.ok_or_else(|| {
        format!("The Secret {name} does not exist: create it with the keys url, token and secret.")
    })?;
    parse(secret).map_err(|fault| format!("In the Secret {name}, {fault}."))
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
}
