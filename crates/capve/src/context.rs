//! What the controllers of one manager share.

use std::collections::HashMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use capve_api::ProxmoxCluster;
use capve_engine::{Clock, Connection};
use capve_plan::access::Access;
use capve_plan::quota::Quotas;
use capve_plan::{Problem, diagnose};
use capve_proxmox::{ClusterIdentity, Settings};
use futures::Stream;
use kube::Client;
use parking_lot::Mutex;

use crate::connections::Connections;
use crate::credentials::{Credentials, Keyring, SecretCache};
use crate::k8s::{self, Cache, Cached, Caches, Error, Events, Leadership, Next, Runner, Trigger};
use crate::metrics::Metrics;
use crate::options::Options;

pub struct Context {
    pub client: Client,
    pub options: Options,
    pub caches: Caches,
    pub clock: Clock,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    /// Ask it before each write to Proxmox. The caches ask before each write to Kubernetes.
    pub leadership: Leadership,
    pub connections: Connections,
    pub(crate) keyring: Keyring,
    pub(crate) quotas: Mutex<Quotas>,
    /// How many machines have gone.
    pub(crate) departures: AtomicU64,
    /// The orphans' addresses that each ProxmoxCluster last found on its network, by its UID. Metrics
    /// are read without asking Proxmox.
    pub(crate) orphan_addresses: Mutex<HashMap<Option<String>, Vec<IpAddr>>>,
}

impl Context {
    /// It does not lead yet, and its caches are empty. `identity` names the process in events.
    pub(crate) fn new(options: Options, client: Client, identity: &str) -> Self {
        let named = options
            .manager_namespace
            .as_deref()
            .filter(|name| !name.is_empty());
        let leadership = Leadership::default();
        Self {
            caches: Caches::new(&client, &leadership),
            clock: options.clock,
            metrics: Arc::default(),
            events: Events::start(client.clone(), identity),
            connections: Default::default(),
            departures: Default::default(),
            keyring: Keyring::new(
                SecretCache::new(client.clone(), options.clock, options.namespace()),
                &options.proxmox,
                options.credentials_secret.clone(),
                named.unwrap_or(client.default_namespace()),
                options.require_identity,
            ),
            quotas: Default::default(),
            orphan_addresses: Default::default(),
            leadership,
            client,
            options,
        }
    }

    /// The connection that the present credentials of `access` lead to. It sends nothing itself.
    pub(crate) async fn connect(
        &self,
        cluster: &ProxmoxCluster,
        access: &Access<'_>,
    ) -> Result<Arc<Connection>, Problem> {
        let key = (
            self.keyring
                .credentials(&self.caches, cluster, access)
                .await?,
            access.site(cluster)?,
        );
        let open = |subscribers| {
            let settings = Settings {
                cluster: Some(key.1.0.clone()),
                ..self.settings(&key.0)
            };
            let site = self.connections.sites.get(&key.1, self.clock);
            Connection::to(site, settings, subscribers, self.options.concurrency)
        };
        self.connections
            .get((cluster, access), &self.caches, &key, open)
    }

    /// First contact: which site the credentials lead to.
    pub(crate) async fn identify(
        &self,
        cluster: &ProxmoxCluster,
        access: &Access<'_>,
    ) -> Result<ClusterIdentity, Problem> {
        let credentials = self
            .keyring
            .credentials(&self.caches, cluster, access)
            .await?;
        let client = capve_engine::client(self.settings(&credentials), self.clock)?;
        client.identity().await.map_err(|error| diagnose(&error))
    }

    fn settings(&self, credentials: &Credentials) -> Settings {
        Settings {
            observer: Some(self.metrics.proxmox_observer()),
            ..credentials.settings()
        }
    }

    /// What follows when a reconcile of `object` has ended with `error`.
    pub(crate) fn after_failure(&self, object: &impl Cached, error: Error) -> Result<Next, Error> {
        match error {
            // Someone else got there first, which is no failure.
            Error::Conflict | Error::AlreadyExists | Error::NotFound => return Ok(Next::Backoff),
            Error::Refused(_) => {
                (self.events).warning(object, "RequestRefused", &error.to_string())
            }
            Error::Unknown(_) | Error::NotLeading(_) => {}
        }
        Err(error)
    }

    /// See [`k8s::run`].
    pub(crate) async fn run_controller<K, F, E>(
        self: &Arc<Self>,
        name: &'static str,
        cache: &Cache<K>,
        triggers: impl Stream<Item = impl Into<Trigger<K>>>,
        concurrency: usize,
        reconcile: impl Fn(Arc<K>, Arc<Self>) -> F,
    ) where
        K: Cached,
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: Display + 'static,
    {
        let runner = Runner {
            name,
            clock: self.clock,
            metrics: self.metrics.controller(name),
            concurrency,
        };
        let selects = |object: &K| self.options.selects(object);
        k8s::run(runner, cache, selects, triggers, |object| {
            reconcile(object, self.clone())
        })
        .await;
    }
}
