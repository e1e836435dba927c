//! The docs are true: links lead somewhere, YAML examples are accepted, and getting started works.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use capve_testbed::isolation::isolated;
use capve_testbed::{cluster_spec, machine_spec, merged, parse_yaml, programs, read_yaml};
use regex::Regex;
use serde_json::Value;

use crate::install::helm::Helm;
use crate::prelude::*;

/// What a rehearsal does in place of these, as the page says.
const ALREADY_DONE: [&str; 2] = ["cargo install ", "export PROXMOX_"];

fn pages() -> Result<Vec<(PathBuf, String)>> {
    let mut pages = Vec::new();
    for folder in ["", "docs", "docs/development"] {
        for entry in fs::read_dir(programs::repository().join(folder))? {
            let path = entry?.path();
            if path.extension().is_some_and(|ending| ending == "md") {
                pages.push((path.clone(), fs::read_to_string(path)?));
            }
        }
    }
    Ok(pages)
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// As GitHub makes them of headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    prose(page)
        .lines()
        .filter(|line| line.starts_with('#'))
        .map(anchor)
        .collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() -> Result<()> {
    let (link, pages) = (Regex::new(r"\]\(([^)#]*)(?:#([^)]*))?\)")?, pages()?);
    let (mut broken, mut reached) = (Vec::new(), BTreeSet::new());
    for (path, page) in &pages {
        for found in link
            .captures_iter(&prose(page))
            .filter(|it| !it[1].starts_with("https://"))
        {
            let target = match &found[1] {
                "" => Ok(path.clone()),
                other => path.with_file_name(other).canonicalize(),
            };
            let has = |target: &PathBuf, anchor| {
                fs::read_to_string(target).is_ok_and(|it| anchors(&it).contains(anchor))
            };
            match target {
                Ok(target)
                    if found
                        .get(2)
                        .is_none_or(|anchor| has(&target, anchor.as_str())) =>
                {
                    reached.extend((target != *path).then_some(target));
                }
                _ => broken.push(format!("{}: {}", path.display(), &found[0])),
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    for (path, _) in pages
        .iter()
        .filter(|(path, _)| path.iter().any(|part| part == "docs"))
    {
        assert!(
            reached.contains(&path.canonicalize()?),
            "nothing links to {}",
            path.display()
        );
    }
    Ok(())
}

#[test]
fn users_pages_have_none_of_the_tests_words() -> Result<()> {
    let word = Regex::new(r"(?i)\b(turns?|strangers?|life|lives|beds?)\b")?;
    let is_for_users = |path: &Path| {
        !path.iter().any(|part| part == "development") && !path.ends_with("CONTRIBUTING.md")
    };
    let mut found = Vec::new();
    for (path, page) in pages()?.iter().filter(|(path, _)| is_for_users(path)) {
        let lines = page.lines().filter(|line| word.is_match(line));
        found.extend(lines.map(|line| format!("{}: {line}", path.display())));
    }
    assert!(found.is_empty(), "{found:#?}");
    Ok(())
}

/// The objects that an example may stand for. One without a kind is part of a spec.
fn readings(example: Value) -> Vec<Value> {
    if example.get("kind").is_some() {
        return vec![example];
    }
    let part = example.get("spec").unwrap_or(&example);
    let part = part.pointer("/template/spec").unwrap_or(part);
    let sourceless = merged(machine_spec(), &json!({"templateID": null}));
    let specs = [
        (kind::PROXMOX_MACHINE, machine_spec()),
        (kind::PROXMOX_MACHINE, sourceless),
        (kind::PROXMOX_CLUSTER, cluster_spec()),
        (kind::PROXMOX_CLUSTER, json!({"dnsServers": ["192.0.2.1"]})),
    ];
    Vec::from(specs.map(|(kind, spec)| kind.object("example", json!({"spec": merged(spec, part)}))))
}

#[tokio::test]
async fn every_yaml_example_is_accepted() -> Result<()> {
    let (world, helm) = (
        World::setup()
            .webhooks()
            .replicas(0)
            .no_cluster()
            .start()
            .await?,
        Helm::with_chart()?,
    );
    let apply = [
        "create",
        "--dry-run=server",
        "--validate=strict",
        "-n",
        world.kube.namespace(),
        "-f",
        "-",
    ];
    let sample = read_yaml(&programs::repository().join("clusterctl/clusterctl.yaml"))?.remove(0);
    let (mut refused, mut count) = (Vec::new(), 0);
    for (path, page) in pages()? {
        for block in blocks(&page, "yaml") {
            for mut example in parse_yaml(block)? {
                count += 1;
                let mut errors = Vec::new();
                if block.starts_with("# values.yaml") {
                    errors.extend(helm.template("capve-system", example).await.err());
                } else if example.get("providers").is_some() {
                    assert_eq!(example["providers"], sample["providers"]);
                } else {
                    if let Some(metadata) =
                        example.get_mut("metadata").and_then(Value::as_object_mut)
                    {
                        metadata.remove("namespace");
                    }
                    for object in readings(example) {
                        match world.bed.kubectl(&apply, &object.to_string()).await {
                            Err(error) => errors.push(error),
                            Ok(_) => {
                                errors.clear();
                                break;
                            }
                        }
                    }
                }
                refused.extend(
                    errors
                        .iter()
                        .map(|error| format!("{}: {error:#}", path.display())),
                );
            }
        }
    }
    assert!(
        refused.is_empty() && count > 10,
        "{count} examples: {refused:#?}"
    );
    Ok(())
}

#[tokio::test]
async fn getting_started_works_command_by_command() -> Result<()> {
    isolated(async {
        let bed = Bed::start_full().await?;
        let setup = World::setup().on(&bed).namespace("default");
        let world = setup.sim(capve_sim::Config::without_vms).start().await?;
        // Without the sample's variables, so that the page must set all that it needs.
        let providers = read_yaml(bed.clusterctl_config()?)?.remove(0)["providers"].take();
        let config = json!({"providers": providers, "CLUSTERCTL_DISABLE_VERSIONCHECK": "true", "GOPROXY": "off"});
        let config = world.sandbox.write("clusterctl.yaml", config.to_string())?;

        let page = fs::read_to_string("../docs/getting-started.md")?;
        let commands = blocks(&page, "sh").flat_map(str::lines);
        let commands = commands.filter(|line| !ALREADY_DONE.iter().any(|done| line.starts_with(done)));
        let commands = Vec::from_iter(commands).join("\n").replace("--timeout=30m", "--timeout=8m");
        let mut shell = world.sandbox.command(&programs::require("bash", "install it")?);
        shell.args(["-euxo", "pipefail", "-c", &(world.rehearsal(Some(&config))? + &commands)]);
        let printed = world.sandbox.run(shell, "").await?;

        for words in ["pveum user token add", "demo-control-plane", " Ready ", "\"demo\" deleted"] {
            assert!(printed.contains(words), "no {words:?} in:\n{printed}");
        }
        assert!(world.calls("POST", "/clone") > 0);
        world.assert_nothing_left().await
    })
    .await
}
