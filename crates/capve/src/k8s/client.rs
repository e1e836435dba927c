//! The way to the management cluster.

use std::error::Error;
use std::path::Path;

use anyhow::anyhow;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

pub(crate) async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    // kube's errors print their causes themselves, so a chain of them would say each twice.
    let mut config = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path)
                .map_err(|error| anyhow!("cannot read --kubeconfig: {error}"))?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .map_err(|error| anyhow!("cannot use --kubeconfig: {error}"))?
        }
        None => Config::infer().await.map_err(|error| {
            let cause = error.source().unwrap_or(&error);
            anyhow!(
                "no Kubernetes cluster to talk to; set KUBECONFIG or pass --kubeconfig: {cause}"
            )
        })?,
    };
    // A write is repeated only by a reconcile, which first looks again and checks that it leads.
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}
