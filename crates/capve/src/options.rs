//! The flags of `capve manager`. They include CAPMOX's, so that its settings carry over.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;

use capve_api::capi::WATCH_FILTER_LABEL;
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use kube::Resource;

use crate::credentials::Environment;
use crate::flags::Switch;
use crate::k8s::{self, election::ElectionOptions};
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

    /// How many objects of one kind are reconciled at once
    #[arg(long, alias = "proxmoxmachine-concurrency", value_name = "N", default_value_t = 64,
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

    /// Accepted for CAPMOX's sake; capve has no gated features
    #[arg(long, value_name = "GATES")]
    feature_gates: Vec<String>,

    /// Runs every timer but the lease's this many times faster, to match a simulated Proxmox
    #[arg(
        long = "time-scale",
        env = "CAPVE_TIME_SCALE",
        default_value = "1",
        hide = true
    )]
    pub clock: Clock,

    #[command(flatten, next_help_heading = "Leader election")]
    pub election: ElectionOptions,

    #[command(
        flatten,
        next_help_heading = "Proxmox, for clusters without a credentialsRef"
    )]
    pub proxmox: Environment,
}

impl Options {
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
