//! Renders `templates/src` into the cluster templates and ClusterClasses of a release.
//!
//! kustomize reads and writes YAML, so it cannot emit a variable inside brackets or keep the
//! quotes around one. The sources write those as the strings `'[${NAME}]'` and `'"${NAME}"'`,
//! and the single quotes are taken off here.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use capve_testbed::programs::{Kubernetes, repository};

/// Writes `templates/*.yaml`. With `check`, writes nothing and fails if one is stale.
pub fn render(check: bool) -> Result<()> {
    let folder = repository().join("templates");
    let kubectl = Kubernetes::find()?.kubectl;
    let mut wanted = BTreeMap::new();
    for (file, source) in sources(&folder)? {
        let yaml = unwrap_variables(&kustomize(&kubectl, &folder.join("src").join(&source))?);
        let header = format!(
            "# Generated from templates/src/{source} by `cargo xtask generate`. Do not edit.\n"
        );
        wanted.insert(file, header + &yaml);
    }

    let stale = stale_files(&folder, &wanted)?;
    ensure!(
        !check || stale.is_empty(),
        "templates are out of date: {}. Run `cargo xtask generate`",
        stale.join(", ")
    );
    for file in stale {
        let path = folder.join(&file);
        match wanted.get(&file) {
            Some(text) => fs::write(path, text),
            None => fs::remove_file(path),
        }
        .with_context(|| format!("updating templates/{file}"))?;
        println!("updated templates/{file}");
    }
    Ok(())
}

/// Each file name that clusterctl looks for, with its folder under `src`.
fn sources(folder: &Path) -> Result<Vec<(String, String)>> {
    let mut sources = vec![("cluster-template.yaml".to_owned(), "base".to_owned())];
    for (group, stem) in [("flavors", "cluster-template"), ("classes", "clusterclass")] {
        for name in names(&folder.join("src").join(group))? {
            sources.push((format!("{stem}-{name}.yaml"), format!("{group}/{name}")));
        }
    }
    Ok(sources)
}

/// The files that differ from what is wanted, and those whose source is gone.
fn stale_files(folder: &Path, wanted: &BTreeMap<String, String>) -> Result<Vec<String>> {
    let mut stale = names(folder)?;
    stale.retain(|name| {
        name.starts_with("cluster") && name.ends_with(".yaml") && !wanted.contains_key(name)
    });
    for (name, text) in wanted {
        if !fs::read_to_string(folder.join(name)).is_ok_and(|current| current == *text) {
            stale.push(name.clone());
        }
    }
    Ok(stale)
}

fn names(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("listing {}", folder.display()))? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !name.starts_with('.'));
    Ok(names)
}

fn kustomize(kubectl: &Path, source: &Path) -> Result<String> {
    let output = Command::new(kubectl)
        .arg("kustomize")
        .arg(source)
        .output()
        .with_context(|| format!("running {}", kubectl.display()))?;
    ensure!(
        output.status.success(),
        "kustomize refused {}: {}",
        source.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn unwrap_variables(yaml: &str) -> String {
    let is_wrapped = |value: &str| {
        (value.starts_with("[${") && value.ends_with("}]"))
            || (value.starts_with("\"${") && value.ends_with("}\""))
    };
    let unwrap = |line: &str| {
        let quoted = line.strip_suffix('\'').and_then(|l| l.rsplit_once(" '"));
        match quoted {
            Some((key, value)) if is_wrapped(value) => format!("{key} {value}\n"),
            _ => format!("{line}\n"),
        }
    };
    yaml.lines().map(unwrap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wrapped_variables_lose_their_single_quotes() {
        let kept = "a: '{{ b }}'\nc: '${D}'\ne: '[f]'\n";
        assert_eq!(unwrap_variables(kept), kept);
        assert_eq!(
            unwrap_variables("keys: '[${KEYS}]'\n- '\"${FLAG:=false}\"'\n"),
            "keys: [${KEYS}]\n- \"${FLAG:=false}\"\n"
        );
    }

    #[test]
    fn edited_missing_and_orphaned_files_are_stale() {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("cluster-current.yaml", "new"),
            ("cluster-edited.yaml", "old"),
            ("cluster-orphan.yaml", "old"),
            ("notes.yaml", "mine"),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let wanted = ["current", "edited", "missing"]
            .map(|name| (format!("cluster-{name}.yaml"), "new".to_owned()));
        assert_eq!(
            stale_files(folder.path(), &wanted.into()).unwrap(),
            ["orphan", "edited", "missing"].map(|name| format!("cluster-{name}.yaml"))
        );
    }
}
