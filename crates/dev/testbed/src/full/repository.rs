//! Local provider repositories for clusterctl, and the configuration that names them.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use capve_release::{Reference, VERSION};
use serde_json::json;

use crate::bed::Bed;
use crate::object::{merged, read_yaml};
use crate::programs::{self, PROVIDERS};

/// Writes the repositories and returns the path of clusterctl's configuration.
pub(super) fn write(bed: &Bed) -> Result<PathBuf> {
    let version = programs::cluster_api_version()?;
    let mut providers = Vec::new();
    for provider in &PROVIDERS {
        let copy = |file: &str| {
            let name = format!("repository/{}/{version}/{file}", provider.label);
            bed.sandbox
                .write(&name, fs::read(bed.manifests.join(file))?)
        };
        copy("metadata.yaml")?;
        let url = copy(provider.components)?;
        providers.push(json!({"name": provider.name, "type": provider.role, "url": url}));
    }
    let url = bed.publish(VERSION, &Reference::default())?;
    providers.push(json!({"name": "proxmox", "type": "InfrastructureProvider", "url": url}));

    // The sample's values fit the simulator's default cluster.
    let sample = read_yaml(&programs::repository().join("clusterctl/clusterctl.yaml"))?.pop();
    let own = json!({
        "providers": providers,
        "PROXMOX_URL": null,
        "CLUSTERCTL_DISABLE_VERSIONCHECK": "true",
        "EXP_KUBEADM_BOOTSTRAP_FORMAT_IGNITION": "true",
        "KUBERNETES_VERSION": format!("v{}", programs::KUBERNETES_VERSION),
    });
    let config = merged(sample.unwrap_or_default(), &own);
    bed.sandbox
        .write("clusterctl.yaml", serde_saphyr::to_string(&config)?)
}

impl Bed {
    /// Puts this checkout's release, under any version, where the bed's clusterctl finds it.
    pub fn publish(&self, version: &str, image: &Reference) -> Result<PathBuf> {
        let root = self.sandbox.dir().join("repository");
        capve_release::repository::write(&self.programs.kubectl, &root, version, image)
    }
}
