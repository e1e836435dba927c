//! What the manager measures, in Prometheus's terms.
//!
//! Every label comes from a fixed set or names a cluster, host or image, so no series grows with the machines.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use capve_proxmox::Observer;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, String); N];
type Histograms<const N: usize> = Family<Labels<N>, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    provision: Histogram,
    steps: Histograms<1>,
    requests: Histograms<1>,
    request_errors: Family<Labels<2>, Counter>,
    queue_depth: Family<Labels<1>, Gauge>,
    reconciles: Family<Labels<2>, Counter>,
    free_addresses: Family<Labels<4>, Gauge<f64, AtomicU64>>,
    orphans: Family<Labels<2>, Gauge>,
    machines: Family<Labels<5>, Gauge>,
    unready: Family<Labels<2>, Gauge>,
    images: Family<Labels<3>, Gauge>,
    spares_wanted: Family<Labels<3>, Counter>,
    /// Reading the metrics refills some of them, so two reads must not overlap.
    rendering: parking_lot::Mutex<()>,
}

#[derive(Default)]
pub(crate) struct Fleet {
    pub machines: Vec<MachineState>,
    pub images: Vec<ImageState>,
}

pub(crate) struct MachineState {
    pub namespace: String,
    pub cluster: String,
    pub site: String,
    pub host: String,
    pub reason: String,
    pub unready_for: Duration,
}

pub(crate) struct ImageState {
    pub namespace: String,
    pub name: String,
    pub reason: String,
}

/// The series of one controller.
pub(crate) struct ControllerMetrics {
    queue_depth: Gauge,
    successes: Counter,
    errors: Counter,
}

/// How many addresses one range of a cluster has left.
pub(crate) struct FreeAddresses {
    pub namespace: String,
    pub cluster: String,
    pub zone: String,
    pub family: capve_api::IpFamily,
    pub count: u128,
}

impl Default for Metrics {
    fn default() -> Self {
        // From a quarter of a second to an hour, and from 5 ms to 40 s.
        let slow: fn() -> Histogram = || Histogram::new(exponential_buckets(0.25, 2.0, 15));
        let quick: fn() -> Histogram = || Histogram::new(exponential_buckets(0.005, 2.0, 14));
        let mut registry = Registry::with_prefix("capve");
        let into = &mut registry;
        Self {
            leader: register(
                into,
                "leader",
                "1 if this manager runs the controllers",
                Gauge::default(),
            ),
            provision: register(
                into,
                "machine_provision_seconds",
                "Time taken to provision a machine",
                slow(),
            ),
            steps: register(
                into,
                "machine_step_seconds",
                "Time taken by one step of provisioning",
                Family::new_with_constructor(slow),
            ),
            requests: register(
                into,
                "proxmox_request_seconds",
                "Time taken by requests to Proxmox",
                Family::new_with_constructor(quick),
            ),
            request_errors: register(
                into,
                "proxmox_request_errors",
                "Requests to Proxmox that failed",
                Family::default(),
            ),
            queue_depth: register(
                into,
                "queue_depth",
                "Objects that wait to be reconciled",
                Family::default(),
            ),
            reconciles: register(
                into,
                "reconciles",
                "Reconciles that have ended",
                Family::default(),
            ),
            free_addresses: register(
                into,
                "free_addresses",
                "Addresses left in a cluster's ranges",
                Family::default(),
            ),
            orphans: register(
                into,
                "orphaned_vms",
                "VMs of a cluster that no object holds",
                Family::default(),
            ),
            machines: register(
                into,
                "machines",
                "Machines, by the reason of their condition Ready",
                Family::default(),
            ),
            unready: register(
                into,
                "machine_unready_seconds",
                "The longest that a machine of a cluster has not been ready",
                Family::default(),
            ),
            images: register(
                into,
                "images",
                "Images, by the reason of their condition Complete",
                Family::default(),
            ),
            spares_wanted: register(
                into,
                "warm_pool_requests",
                "Machines beside a warm pool that took a spare, or were cloned",
                Family::default(),
            ),
            rendering: Default::default(),
            registry,
        }
    }
}

fn register<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    /// One step of provisioning a machine took this long.
    pub fn step(&self, step: &'static str, took: Duration) {
        self.steps
            .get_or_create(&[("step", step.into())])
            .observe(took.as_secs_f64());
    }

    /// A machine became provisioned after this long.
    pub fn provisioned(&self, took: Duration) {
        self.provision.observe(took.as_secs_f64());
    }

    pub(crate) fn spare_wanted(&self, namespace: &str, cluster: &str, is_hit: bool) {
        let labels = [
            ("cluster_namespace", namespace.into()),
            ("cluster_name", plain(cluster)),
            ("result", if is_hit { "hit" } else { "miss" }.into()),
        ];
        self.spares_wanted.get_or_create(&labels).inc();
    }

    /// `None` once the ProxmoxCluster is gone.
    pub(crate) fn orphans(&self, namespace: &str, cluster: &str, count: Option<usize>) {
        let labels = [
            ("cluster_namespace", namespace.into()),
            ("proxmox_cluster", cluster.into()),
        ];
        if let Some(count) = count {
            self.orphans
                .get_or_create(&labels)
                .set(count.try_into().unwrap_or(i64::MAX));
        } else {
            self.orphans.remove(&labels);
        }
    }

    /// For [`capve_proxmox::Settings::observer`].
    pub fn proxmox_observer(self: &Arc<Self>) -> Observer {
        let metrics = self.clone();
        Arc::new(move |call, took, error| {
            let call = ("call", call.to_owned());
            let requests = metrics
                .requests
                .get_or_create_owned(std::array::from_ref(&call));
            requests.observe(took.as_secs_f64());
            if let Some(error) = error {
                let labels = [call, ("error", error.label().into())];
                metrics.request_errors.get_or_create(&labels).inc();
            }
        })
    }

    pub(crate) fn controller(&self, name: &'static str) -> ControllerMetrics {
        let controller = || ("controller", name.to_owned());
        let reconciles = |result: &str| {
            self.reconciles
                .get_or_create_owned(&[controller(), ("result", result.into())])
        };
        ControllerMetrics {
            queue_depth: self.queue_depth.get_or_create_owned(&[controller()]),
            successes: reconciles("success"),
            errors: reconciles("error"),
        }
    }

    /// All metrics as OpenMetrics text, with those that are measured only when asked for.
    pub(crate) fn render(
        &self,
        leading: bool,
        ranges: Vec<FreeAddresses>,
        fleet: Fleet,
    ) -> Result<String, fmt::Error> {
        let _alone = self.rendering.lock();
        self.count(fleet);
        self.leader.set(leading.into());
        self.free_addresses.clear();
        for range in ranges {
            let labels = [
                // Prometheus gives `namespace` the manager's own.
                ("cluster_namespace", range.namespace),
                ("proxmox_cluster", range.cluster),
                ("zone", plain(&range.zone)),
                ("family", range.family.to_string()),
            ];
            self.free_addresses
                .get_or_create(&labels)
                .set(range.count as f64);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }

    fn count(&self, fleet: Fleet) {
        self.machines.clear();
        self.unready.clear();
        self.images.clear();
        for machine in fleet.machines {
            let cluster = [
                ("cluster_namespace", machine.namespace),
                ("cluster_name", machine.cluster),
            ];
            let longest = self.unready.get_or_create_owned(&cluster);
            longest.set(
                longest
                    .get()
                    .max(machine.unready_for.as_secs().try_into().unwrap_or(i64::MAX)),
            );
            let [namespace, cluster] = cluster;
            let labels = [
                namespace,
                cluster,
                ("site", plain(&machine.site)),
                ("host", plain(&machine.host)),
                ("reason", plain(&machine.reason)),
            ];
            self.machines.get_or_create(&labels).inc();
        }
        for image in fleet.images {
            let labels = [
                ("cluster_namespace", image.namespace),
                ("image", image.name),
                ("reason", plain(&image.reason)),
            ];
            self.images.get_or_create(&labels).inc();
        }
    }
}

/// For a label's value that is not a Kubernetes name. The encoder escapes nothing.
fn plain(text: &str) -> String {
    text.replace(['"', '\\', '\n'], "_")
}

impl ControllerMetrics {
    pub fn queue_depth(&self, depth: usize) {
        self.queue_depth.set(depth.try_into().unwrap_or(i64::MAX));
    }

    pub fn reconciled(&self, succeeded: bool) {
        match succeeded {
            true => self.successes.inc(),
            false => self.errors.inc(),
        };
    }
}
