//! The handle on a running simulator: how to reach it, watch it and break it.

use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::sync::DropGuard;

use crate::cluster::Cluster;
use crate::error::ensure;
use crate::faults::Faults;
use crate::{Config, Counters, Fault, GuestEvent, Request, Result, Rule, Snapshot, Vm, http};

/// A simulated Proxmox VE cluster. It stops when its last clone is dropped.
#[derive(Clone)]
pub struct Sim {
    pub(crate) cluster: Arc<Cluster>,
    time_scale: f64,
    _stop: Arc<DropGuard>,
}

fn url(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}

impl Sim {
    /// Starts a cluster on the current Tokio runtime.
    pub async fn start(config: Config) -> Result<Self> {
        let time_scale = config.time_scale;
        ensure!(
            time_scale.is_finite() && time_scale > 0.0,
            "timeScale must be above 0"
        );
        ensure!(
            !config.hosts.is_empty(),
            "hosts must list at least one host"
        );
        ensure!(
            !config.name.is_empty() || config.hosts.len() == 1,
            "name must not be empty if hosts lists more than one host"
        );
        let cluster = Arc::new(Cluster::new(&config)?);
        let _stop = Arc::new(cluster.alive.clone().drop_guard());
        for host in config.hosts {
            http::add_host(&cluster, host)?;
        }
        {
            let mut world = cluster.world();
            config
                .vms
                .into_iter()
                .try_for_each(|vm| world.provision(vm))?;
            world.publish_statistics();
        }
        Ok(Self {
            cluster,
            time_scale,
            _stop,
        })
    }

    /// Stops the simulator, even though clones of this handle remain.
    pub fn shut_down(&self) {
        self.cluster.alive.cancel();
    }

    /// The first host's URL, without `/api2/json`.
    pub fn url(&self) -> String {
        self.urls().into_iter().next().unwrap_or_default()
    }

    pub fn urls(&self) -> Vec<String> {
        self.cluster
            .world()
            .hosts
            .iter()
            .map(|host| url(host.spec.port))
            .collect()
    }

    pub fn url_of(&self, host: &str) -> Result<String> {
        Ok(url(self.cluster.world().host(host)?.spec.port))
    }

    pub fn ca_pem(&self) -> &str {
        &self.cluster.identity.ca_pem
    }

    /// The SHA-256 fingerprint of the certificate that every host presents.
    pub fn fingerprint(&self) -> String {
        self.cluster.identity.fingerprint.clone()
    }

    /// Simulated seconds since the start.
    pub fn now(&self) -> f64 {
        self.cluster.clock.now()
    }

    pub fn time_scale(&self) -> f64 {
        self.time_scale
    }

    pub fn snapshot(&self) -> Snapshot {
        self.cluster.world().snapshot()
    }

    pub fn vm(&self, vmid: u32) -> Option<Vm> {
        self.cluster.world().vm(vmid).ok().cloned()
    }

    /// The number of tasks that are running.
    pub fn running_tasks(&self) -> usize {
        self.cluster.world().active_tasks.len()
    }

    pub fn counters(&self) -> Counters {
        self.cluster.world().counters.clone()
    }

    /// Delivers every later guest event, in order.
    pub fn subscribe(&self) -> UnboundedReceiver<GuestEvent> {
        let (sender, receiver) = unbounded_channel();
        self.cluster.world().subscribers.push(sender);
        receiver
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests_since(0)
    }

    /// The requests from this index on, as an earlier [`Sim::request_count`] gave it.
    pub fn requests_since(&self, index: usize) -> Vec<Request> {
        self.cluster
            .log
            .lock()
            .get(index..)
            .unwrap_or_default()
            .to_vec()
    }

    pub fn request_count(&self) -> usize {
        self.cluster.log.lock().len()
    }

    /// The requests on which a fault fired.
    pub fn fired(&self) -> Vec<Request> {
        self.cluster
            .log
            .lock()
            .iter()
            .filter(|request| request.fault.is_some())
            .cloned()
            .collect()
    }

    /// Adds a rule. One for an unknown call is refused, since it could never fire.
    pub fn inject(&self, rule: Rule) -> Result<()> {
        if let Some((method, route)) = rule.call() {
            let known = crate::routes().any(|call| call == (method, route));
            ensure!(
                known,
                "the simulator has no call '{method} {route}'; see routes()"
            );
        }
        self.cluster.faults.lock().rules.push(rule);
        Ok(())
    }

    /// Asks `hook` about each request on which no rule fires. It may use the simulator,
    /// but a [`Sim`] that it holds keeps that running until the faults are cleared.
    pub fn set_hook(&self, hook: impl Fn(&Request) -> Option<Fault> + Send + Sync + 'static) {
        self.cluster.faults.lock().hook = Some(Arc::new(hook));
    }

    /// Removes all rules and the hook.
    pub fn clear_faults(&self) {
        *self.cluster.faults.lock() = Faults::default();
    }
}
