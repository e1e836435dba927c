//! The Helm chart. It carries `install.yaml` as a file, and its templates only apply the values.

use std::fs;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;

use crate::archive::{archive, gzip};
use crate::{Reference, checkout, fill, gitops, kustomize, read};

/// The packaged chart of this `version`, which has no `v`.
pub fn pack(kubectl: &Path, version: &str, image: &Reference) -> Result<Vec<u8>> {
    let source = |name: &str| read(&format!("config/helm/{name}"));
    let versions = format!("version: {version}\nappVersion: v{version}\n");
    let own = format!(
        "repository: {}\n  tag: {:?}\n",
        image.repository(),
        image.tag()
    );
    let values = fill(
        &source("values.yaml")?,
        "repository: localhost/capve\n  tag: latest\n",
        &own,
    )?;
    let mut files = vec![
        ("Chart.yaml".to_owned(), source("Chart.yaml")? + &versions),
        ("values.yaml".into(), values),
        ("values.schema.json".into(), source("values.schema.json")?),
        (
            "files/install.yaml".into(),
            gitops::manifest(kubectl, image)?,
        ),
        (
            "files/monitoring.yaml".into(),
            kustomize(kubectl, "prometheus")?,
        ),
    ];
    for entry in fs::read_dir(checkout().join("config/helm/templates"))? {
        let name = format!("templates/{}", entry?.file_name().display());
        files.push((name.clone(), source(&name)?));
    }
    files.sort();
    files
        .iter_mut()
        .for_each(|(name, _)| name.insert_str(0, "capve/"));
    let entries = files
        .iter()
        .map(|(name, text)| (&**name, 0o644, text.as_bytes()));
    gzip(&archive(&Vec::from_iter(entries))?, Compression::default())
}
