//! The release, installed without clusterctl.

pub mod helm;
mod operator;

use capve_release::{Reference, gitops};
use capve_sim::{Config, Sim, TOKEN_ID, TOKEN_SECRET};
use capve_testbed::isolation::isolated;
use capve_testbed::{Kube, cluster_spec};

use crate::prelude::*;

const SYSTEM: &str = "capve-system";
const DEPLOYMENT: &str = "capve-controller-manager";

async fn start() -> Result<(std::sync::Arc<Bed>, Sim)> {
    let sim = Sim::start(Config::default()).await?;
    Ok((Bed::start_without_capve().await?, sim))
}

/// Runs the installed Deployment, and sees it validate, convert, and reach `sim` with the installed
/// credentials and rights.
async fn assert_works(bed: &Bed, sim: &Sim) -> Result<Kube> {
    bed.start_webhooks().await?;
    let (kube, manager) = (bed.admin().connect(SYSTEM)?, bed.webhook_manager()?);
    kube.apply(&kind::PROXMOX_CLUSTER.object("kept", json!({"spec": cluster_spec()})))
        .await?;
    let old = format!(
        "/apis/{}/v1alpha1/namespaces/{SYSTEM}/proxmoxclusters/kept",
        kind::PROXMOX_CLUSTER.group()
    );
    let old = manager.process.ready(|| kube.raw(&old)).await?;
    assert!(old.contains("/v1alpha1"), "{old}");

    // The bed has this manager reconcile only what has the label.
    let image = json!({
        "metadata": {"labels": {"cluster.x-k8s.io/watch-filter": "nothing"}},
        "spec": {"url": "https://images.example/a.qcow2", "checksum": "0".repeat(64), "storage": "absent"},
    });
    kube.create(&kind::PROXMOX_IMAGE.object("probe", image))
        .await?;
    let has_asked = || async {
        let image = kube.get(kind::PROXMOX_IMAGE, "probe").await?;
        let ready = image.condition("Ready");
        anyhow::ensure!(
            ready
                .text("/message")
                .contains("no host has a storage absent"),
            "{ready}"
        );
        Ok(())
    };
    manager.process.ready(has_asked).await?;
    assert!(!sim.requests().is_empty());
    kube.delete(kind::PROXMOX_IMAGE, "probe").await?;
    let is_gone = || async {
        anyhow::ensure!(
            kube.find(kind::PROXMOX_IMAGE, "probe").await?.is_none(),
            "it is there"
        );
        Ok(())
    };
    manager.process.ready(is_gone).await?;
    Ok(kube)
}

#[tokio::test]
async fn install_yaml_needs_no_variable_and_leaves_the_credentials_alone() -> Result<()> {
    isolated(async {
        let (bed, sim) = start().await?;
        let manifest = gitops::manifest(&bed.programs().kubectl, &Reference::default())?;
        assert!(!manifest.contains("${"));
        bed.kubectl(&["apply", "-f", "-"], &manifest).await?;
        let data = json!({"url": sim.url(), "token": TOKEN_ID, "secret": TOKEN_SECRET, "root_ca": sim.ca_pem()});
        let secret = kind::SECRET.object("capmox-manager-credentials", json!({"stringData": data}));
        bed.admin().connect(SYSTEM)?.create(&secret).await?;
        // Argo CD applies as above by default, and Flux like this.
        bed.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &manifest).await?;
        assert_works(&bed, &sim).await?;

        let movable = ["get", "crds", "--selector=clusterctl.cluster.x-k8s.io", "--output=name"];
        assert_eq!(bed.kubectl(&movable, "").await?.lines().count(), capve_api::crds().len());
        Ok(())
    })
    .await
}
