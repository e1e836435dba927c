//! `cargo xtask generate`: the files that are derived from the API types.

mod reference;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};

const CRD_FOLDER: &str = "config/crd/bases";

/// Writes the CRDs and the API reference. With `check`, writes nothing and fails if one is stale.
pub fn run(check: bool) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    let changed = synchronise(&root, &files()?, check)?;
    ensure!(
        !check || changed.is_empty(),
        "generated files are out of date: {}. Run `cargo xtask generate`",
        changed.join(", ")
    );
    for path in changed {
        println!("wrote {path}");
    }
    Ok(())
}

/// Each generated file: its path from the repository's root, and its text.
fn files() -> Result<Vec<(String, String)>> {
    let mut files = vec![("docs/api.md".into(), reference::page()?)];
    for crd in capve_api::crds() {
        let yaml = serde_saphyr::to_string(&crd)?;
        files.push((
            format!(
                "{CRD_FOLDER}/{}_{}.yaml",
                crd.spec.group, crd.spec.names.plural
            ),
            format!("# Generated from crates/api by `cargo xtask generate`. Do not edit.\n{yaml}"),
        ));
    }
    Ok(files)
}

/// Returns the paths whose text differs, having rewritten them unless `check` is set.
fn synchronise(root: &Path, files: &[(String, String)], check: bool) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    for (name, text) in files {
        let path = root.join(name);
        if fs::read_to_string(&path).is_ok_and(|current| current == *text) {
            continue;
        }
        if !check {
            fs::create_dir_all(path.parent().unwrap_or(root))
                .and_then(|()| fs::write(&path, text))
                .with_context(|| format!("writing {name}"))?;
        }
        changed.push(name.clone());
    }
    Ok(changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_finds_missing_and_edited_files_and_leaves_them() {
        let folder = tempfile::tempdir().unwrap();
        let (root, files) = (folder.path(), files().unwrap());
        assert_eq!(synchronise(root, &files, true).unwrap().len(), files.len());
        assert_eq!(synchronise(root, &files, false).unwrap().len(), files.len());
        assert!(synchronise(root, &files, true).unwrap().is_empty());

        fs::write(root.join("docs/api.md"), "edited").unwrap();
        assert_eq!(synchronise(root, &files, true).unwrap(), ["docs/api.md"]);
        assert_eq!(
            fs::read_to_string(root.join("docs/api.md")).unwrap(),
            "edited"
        );
    }

    #[test]
    fn kustomize_lists_every_crd() {
        let kustomization = include_str!("../../../../../config/crd/kustomization.yaml");
        for (path, _) in files().unwrap() {
            if let Some(base) = path.strip_prefix("config/crd/") {
                assert!(
                    kustomization.contains(base),
                    "add {base} to config/crd/kustomization.yaml"
                );
            }
        }
    }
}
