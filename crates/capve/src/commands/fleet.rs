//! How a command sees the fleet: through the manager's own caches and credentials, without leading.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Command, FromArgMatches};
use tokio::time::timeout;

use crate::context::Context;
use crate::credentials::Environment;
use crate::{k8s, options};

const LISTING: Duration = Duration::from_secs(60);

#[derive(Debug, Args)]
pub(super) struct Access {
    /// Only the clusters of this namespace [default: all]
    #[arg(long, short)]
    namespace: Option<String>,

    /// Kubeconfig of the management cluster, in place of KUBECONFIG
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The namespace that capve is installed in
    #[arg(long, value_name = "NAMESPACE", default_value = "capve-system")]
    manager_namespace: String,

    /// The Secret there with the manager's own credentials
    #[arg(
        long,
        value_name = "NAME",
        default_value = "capmox-manager-credentials"
    )]
    credentials_secret: String,

    #[command(
        flatten,
        next_help_heading = "Proxmox, in place of the manager's own credentials"
    )]
    proxmox: Environment,
}

impl Access {
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|only| only == namespace)
    }

    /// The caches hold every namespace, or another's VMs would look like orphans.
    pub async fn open(&self) -> Result<Arc<Context>> {
        let defaults = options::Options::augment_args(Command::new("capve"))
            .try_get_matches_from(["capve"])?;
        let mut options = options::Options::from_arg_matches(&defaults)?;
        options.manager_namespace = Some(self.manager_namespace.clone());
        options.credentials_secret = Some(self.credentials_secret.clone());
        options.proxmox = self.proxmox.clone();
        let client = k8s::connect(self.kubeconfig.as_deref()).await?;
        // The caches would retry in silence.
        if let Err(error) = k8s::call(client.apiserver_version()).await {
            bail!("cannot reach the management cluster: {error}");
        }
        let ctx = Arc::new(Context::new(options, client, "capve"));
        let watcher = ctx.clone();
        tokio::spawn(async move { watcher.caches.watch(None, &watcher.events).await });
        for _ in 0..LISTING.as_secs() {
            if timeout(Duration::from_secs(1), ctx.caches.synced())
                .await
                .is_ok()
            {
                return Ok(ctx);
            }
            if let Some(obstacle) = ctx.caches.obstacles().first() {
                bail!("this command reads what the manager reads, with your rights: {obstacle}");
            }
        }
        bail!(
            "the management cluster has not listed its objects in {} s",
            LISTING.as_secs()
        )
    }
}

/// Text from objects and from Proxmox must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
