//! Local provider repositories for clusterctl, and the configuration that names them.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::bed::{Bed, capve_crds};
use crate::object::{kind, merged, read_yaml, yaml_stream};
use crate::programs::{self, PROVIDERS};

pub(super) const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));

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
    let url = write_capve(bed)?;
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

/// capve's CRDs and templates, from the checkout. Its manager is started by each world.
fn write_capve(bed: &Bed) -> Result<PathBuf> {
    let write = |file: &str, contents: &[u8]| {
        let name = format!("repository/infrastructure-proxmox/{VERSION}/{file}");
        bed.sandbox.write(&name, contents)
    };
    for entry in fs::read_dir(programs::repository().join("templates"))? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            let name = entry.file_name();
            write(&name.to_string_lossy(), &fs::read(entry.path())?)?;
        }
    }
    let metadata = programs::repository().join("clusterctl/metadata.yaml");
    write("metadata.yaml", &fs::read(metadata)?)?;

    let mut objects = vec![kind::NAMESPACE.object("capve-system", json!({}))];
    objects.extend(capve_crds()?);
    let components = yaml_stream(&objects);
    write("infrastructure-components.yaml", components.as_bytes())
}
