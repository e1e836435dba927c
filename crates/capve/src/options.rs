//! The flags of `capve manager`. They include CAPMOX's and those that cluster-api-operator adds, so
//! that settings carry over.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;

use capve_api::capi::WATCH_FILTER_LABEL;
use capve_proxmox::VmId;
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use kube::Resource;

use crate::credentials::Environment;
use crate::flags::Switch;
use crate::k8s::{self, election::ElectionOptions};
use crate::tls::Tls;
use capve_engine::Clock;

#[derive(Debug, Args)]
#[command(args_override_self = true)]
pub struct Options {
    /// Kubeconfig to use, in place of KUBECONFIG or the pod's service account
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Serve only this namespace [default: all]
    #[arg(long)]
    namespace: Option<String>,

    /// Reconcile only objects whose label cluster.x-k8s.io/watch-filter has this value
    #[arg(long, value_name = "VALUE")]
    watch_filter: Option<String>,

    /// The manager's own namespace [default: that of its Kubernetes credentials]
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAMESPACE")]
    pub manager_namespace: Option<String>,

    /// A Secret in the manager's namespace that gives what the --proxmox-* flags and their variables
    /// do not. A change to it needs no restart
    #[arg(long, value_name = "NAME")]
    pub credentials_secret: Option<String>,

    /// Let clusters reach Proxmox only through a ProxmoxIdentity
    #[arg(long, switch = false)]
    pub require_identity: bool,

    /// VMIDs never to choose, beside 9999, such as the CSI plugin's controllerVmID
    #[arg(long, value_name = "VMIDS", value_delimiter = ',')]
    pub(crate) reserved_vmids: Vec<VmId>,

    /// How many objects of one kind are reconciled at once
    #[arg(long, aliases = ["proxmoxmachine-concurrency", "max-concurrent-reconciles"], value_name = "N", default_value_t = 64,
          value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    pub concurrency: usize,

    /// Serve the validation and conversion webhooks
    #[arg(long, switch = true)]
    pub enable_webhooks: bool,

    /// Address on which the webhooks listen [default: all]
    #[arg(long, value_name = "IP")]
    webhook_host: Option<IpAddr>,

    /// Port on which the webhooks listen
    #[arg(long, value_name = "PORT", default_value_t = 9443)]
    webhook_port: u16,

    /// Folder with the webhooks' tls.crt and tls.key
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/tmp/k8s-webhook-server/serving-certs"
    )]
    pub webhook_cert_dir: PathBuf,

    /// Where /healthz and /readyz are served; 0 turns them off
    #[arg(
        long,
        alias = "health-addr",
        value_name = "[HOST]:PORT",
        default_value = ":8081"
    )]
    pub health_probe_bind_address: Listen,

    /// Where /metrics is served; 0 turns it off
    #[arg(long, value_name = "[HOST]:PORT", default_value = ":8443")]
    pub diagnostics_address: Listen,

    /// Serve /metrics over plain HTTP, to anyone
    #[arg(long, switch = false)]
    pub insecure_diagnostics: bool,

    /// Log detail: 2 adds debug lines, 6 traces; RUST_LOG overrides it
    #[arg(long = "v", short, value_name = "LEVEL", default_value_t = 0)]
    pub verbosity: u8,

    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub logging_format: LogFormat,

    #[command(flatten)]
    foreign: Foreign,

    /// Runs every timer but the lease's this many times faster, to match a simulated Proxmox
    #[arg(
        long = "time-scale",
        env = "CAPVE_TIME_SCALE",
        default_value = "1",
        hide = true
    )]
    pub clock: Clock,

    #[command(flatten, next_help_heading = "TLS of the webhooks and of /metrics")]
    pub(crate) tls: Tls,

    #[command(flatten, next_help_heading = "Leader election")]
    pub election: ElectionOptions,

    #[command(
        flatten,
        next_help_heading = "Proxmox, for clusters without a credentialsRef"
    )]
    pub proxmox: Environment,
}

/// Flags of other managers, for which capve has no use.
#[derive(Debug, Args)]
struct Foreign {
    #[arg(long, hide = true)]
    feature_gates: Option<String>,
    #[arg(long, hide = true)]
    leader_election_id: Option<String>,
    #[arg(long, hide = true)]
    metrics_bind_addr: Option<String>,
    #[arg(long, hide = true)]
    profiler_address: Option<String>,
    #[arg(long, hide = true)]
    sync_period: Option<String>,
    /// See [`with_known_name`].
    #[arg(long, hide = true)]
    concurrency_of: Vec<String>,
}

/// The operator makes a flag `--<kind>-concurrency=N` for any kind, and clap has no wildcards.
pub(crate) fn with_known_name(argument: OsString) -> OsString {
    let flag = argument
        .to_str()
        .and_then(|text| text.strip_prefix("--")?.split_once('='));
    match flag.and_then(|(name, _)| name.strip_suffix("-concurrency")) {
        Some(kind) if kind != "proxmoxmachine" => format!("--concurrency-of={kind}").into(),
        _ => argument,
    }
}

impl Options {
    /// The flags and values that were given and have no effect.
    pub(crate) fn idle_flags(&self) -> anyhow::Result<Vec<String>> {
        let (foreign, mut idle) = (&self.foreign, self.tls.idle_values()?);
        for (flag, value) in [
            ("--feature-gates", &foreign.feature_gates),
            ("--leader-election-id", &foreign.leader_election_id),
            ("--metrics-bind-addr", &foreign.metrics_bind_addr),
            ("--profiler-address", &foreign.profiler_address),
            ("--sync-period", &foreign.sync_period),
        ] {
            idle.extend(value.as_ref().map(|_| flag.into()));
        }
        let kinds = foreign.concurrency_of.iter();
        idle.extend(kinds.map(|kind| format!("--{kind}-concurrency")));
        Ok(idle)
    }

    /// The one namespace served, if not all.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    pub fn watch_filter(&self) -> Option<&str> {
        self.watch_filter
            .as_deref()
            .filter(|value| !value.is_empty())
    }

    /// Whether the watch filter leaves `object` to this manager.
    pub fn selects(&self, object: &impl Resource) -> bool {
        self.watch_filter()
            .is_none_or(|wanted| k8s::label(object, WATCH_FILTER_LABEL) == Some(wanted))
    }

    pub fn webhook_address(&self) -> SocketAddr {
        SocketAddr::new(
            self.webhook_host.unwrap_or_else(all_interfaces),
            self.webhook_port,
        )
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// An address to listen on as Go programs take it: `host:port`, `:port`, or `0` for none.
#[derive(Clone, Copy, Debug)]
pub struct Listen(pub Option<SocketAddr>);

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = match text.strip_prefix(':') {
            None if matches!(text, "" | "0") => return Ok(Self(None)),
            None => text
                .to_socket_addrs()
                .ok()
                .and_then(|mut found| found.next()),
            Some(port) => port
                .parse()
                .ok()
                .map(|port| SocketAddr::new(all_interfaces(), port)),
        };
        address
            .map(Some)
            .map(Self)
            .ok_or("expected HOST:PORT, :PORT or 0")
    }
}

/// IPv6's wildcard takes IPv4 connections too, but cannot be bound on a kernel without IPv6.
fn all_interfaces() -> IpAddr {
    match TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)) {
        Ok(_) => Ipv6Addr::UNSPECIFIED.into(),
        Err(_) => Ipv4Addr::UNSPECIFIED.into(),
    }
}
