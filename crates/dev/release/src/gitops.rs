//! `install.yaml`: the components without variables, for Argo CD, Flux and kubectl.

use std::path::Path;

use anyhow::{Result, ensure};
use regex::Regex;

use crate::{Reference, kustomize, with_image};

pub fn manifest(kubectl: &Path, image: &Reference) -> Result<String> {
    let yaml = with_image(&kustomize(kubectl, "gitops")?, image)?;
    let yaml = Regex::new(r"\$\{\w+:=([^}]*)\}")?.replace_all(&yaml, "$1");
    ensure!(!yaml.contains("${"), "a variable in config/ has no default");
    Ok(yaml.into())
}
