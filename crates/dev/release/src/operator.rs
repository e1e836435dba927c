//! What cluster-api-operator installs from, and an example of the provider that names it.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::{Reference, fill, read, repository};

/// The namespace, and a ConfigMap with the components of `version`.
pub fn components(kubectl: &Path, version: &str, image: &Reference) -> Result<String> {
    let map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": format!("capve-{version}"),
            "namespace": "capve-system",
            "labels": {"provider-components": "capve", "provider.cluster.x-k8s.io/version": version},
        },
        "data": {
            "metadata": read("clusterctl/metadata.yaml")?,
            "components": repository::components(kubectl, image)?,
        },
    });
    Ok(format!(
        "{}---\n{map:#}\n",
        read("config/manager/namespace.yaml")?
    ))
}

pub fn provider(version: &str) -> Result<String> {
    let example = read("config/operator/provider.yaml")?;
    fill(
        &example,
        "version: latest\n",
        &format!("version: {version}\n"),
    )
}
