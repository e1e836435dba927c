//! The folder that clusterctl installs from: components, metadata, flavors and ClusterClasses.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{Reference, checkout, kustomize, with_image};

const ROOT_CA: &str = "root_ca: |\n    ${PROXMOX_ROOT_CA:= }\n";
/// clusterctl fills in text before it reads YAML, and PEM's lines would end the document. So each line
/// break in the value is replaced by its escape. kustomize cannot keep a line break in this place.
const ROOT_CA_ON_ONE_LINE: &str = "root_ca: \"${PROXMOX_ROOT_CA//\n/\\n}\"\n";

/// `config/default` as YAML, with clusterctl's variables still in it.
pub fn components(kubectl: &Path, image: &Reference) -> Result<String> {
    let yaml = with_image(&kustomize(kubectl, "default")?, image)?;
    crate::fill(&yaml, ROOT_CA, ROOT_CA_ON_ONE_LINE)
}

/// Replaces `infrastructure-proxmox/<version>` under `root`, and leaves other versions alone.
/// Returns the path that clusterctl's configuration names.
pub fn write(kubectl: &Path, root: &Path, version: &str, image: &Reference) -> Result<PathBuf> {
    let components = components(kubectl, image)?;
    let folder = root.join("infrastructure-proxmox").join(version);
    fill(&folder, &components).with_context(|| format!("writing {}", folder.display()))
}

fn fill(folder: &Path, components: &str) -> Result<PathBuf> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(checkout().join("templates"))? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().ends_with(".yaml") {
            fs::copy(entry.path(), folder.join(entry.file_name()))?;
        }
    }
    let metadata = checkout().join("clusterctl/metadata.yaml");
    fs::copy(metadata, folder.join("metadata.yaml"))?;
    let path = folder.join("infrastructure-components.yaml");
    fs::write(&path, components)?;
    Ok(path)
}
