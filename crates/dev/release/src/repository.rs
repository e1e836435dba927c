//! The folder that clusterctl installs from: components, metadata, flavors and ClusterClasses.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Reference, checkout, output};

const PLACEHOLDER: &str = "image: localhost/capve:latest\n";

/// `config/default` as YAML, with clusterctl's variables still in it.
pub fn components(kubectl: &Path, image: &Reference) -> Result<String> {
    let config = checkout().join("config/default");
    let yaml = output(Command::new(kubectl).arg("kustomize").arg(config))?;
    ensure!(
        yaml.matches(PLACEHOLDER).count() == 1,
        "config/default must have one line {PLACEHOLDER:?}"
    );
    Ok(yaml.replace(PLACEHOLDER, &format!("image: {image}\n")))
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
