//! The way to the management cluster.

use std::path::Path;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

pub(crate) async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    let mut config = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).context("cannot read --kubeconfig")?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
        }
        None => Config::infer()
            .await
            .context("no Kubernetes cluster to talk to; set KUBECONFIG or pass --kubeconfig")?,
    };
    // A write is repeated only by a reconcile, which first looks again and checks that it leads.
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}
