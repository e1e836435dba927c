//! `cargo xtask imports`: finds import cycles in the product's crates.
//!
//! The parts of a folder are its files and its subfolders, each subfolder taken whole. The files of
//! one folder may import each other in a cycle, unless they are the crate's top-level modules. No
//! cycle may pass through a subfolder. So none passes through files of different folders.

mod modules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use capve_testbed::programs;

use self::modules::{Import, Modules};

/// How many of the imports from one part to another are printed.
const SHOWN: usize = 4;

pub fn run(crates: &[String]) -> Result<()> {
    let all = programs::repository().join("crates");
    let chosen = match crates {
        [] => product_crates(&all)?,
        named => named.to_vec(),
    };
    let mut count = 0;
    for name in &chosen {
        for cycle in cycles(&all.join(name).join("src"))? {
            println!("crates/{name}/src: {cycle}");
            count += 1;
        }
    }
    ensure!(count == 0, "import cycles: {count}");
    println!("No import cycles in {}", chosen.join(", "));
    Ok(())
}

/// The development crates lie one level deeper.
fn product_crates(crates: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in crates.read_dir()? {
        let entry = entry?;
        if entry.path().join("Cargo.toml").exists() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

/// A file, or a folder with all that is below it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    File(PathBuf),
    Folder(PathBuf),
}

/// For each part of one folder, the imports that lead to each other part.
type Graph = BTreeMap<Part, BTreeMap<Part, Vec<Import>>>;

/// Parts of one folder that all lead to each other, with the imports among them.
struct Cycle(Graph);

fn cycles(source: &Path) -> Result<Vec<Cycle>> {
    let imports = Modules::read(source)?.imports();
    let mut folders: BTreeMap<PathBuf, Graph> = BTreeMap::new();
    for import in imports {
        let (from, to) = (
            folder_of(source, &import.from),
            folder_of(source, &import.to),
        );
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let part = |folder: &Path, file: &Path| match folder.iter().nth(shared) {
            Some(_) => Part::Folder(folder.iter().take(shared + 1).collect()),
            None => Part::File(file.to_owned()),
        };
        let graph = folders
            .entry(from.iter().take(shared).collect())
            .or_default();
        let targets = graph.entry(part(&from, &import.from)).or_default();
        let between = targets.entry(part(&to, &import.to)).or_default();
        between.push(import);
    }

    let mut found = Vec::new();
    for (folder, graph) in &folders {
        for parts in components(graph) {
            let is_top_level = folder.as_os_str().is_empty();
            if is_top_level || parts.iter().any(|part| matches!(part, Part::Folder(_))) {
                let mut cycle = graph.clone();
                cycle.retain(|from, targets| {
                    targets.retain(|to, _| parts.contains(to));
                    parts.contains(from)
                });
                found.push(Cycle(cycle));
            }
        }
    }
    Ok(found)
}

/// `a.rs` beside a folder `a` counts as `a/mod.rs`.
fn folder_of(source: &Path, file: &Path) -> PathBuf {
    let mut folder = file.with_extension("");
    if !source.join(&folder).is_dir() {
        folder.pop();
    }
    folder
}

/// The strongly connected components that have a cycle.
fn components(graph: &Graph) -> BTreeSet<BTreeSet<&Part>> {
    let reach: BTreeMap<_, _> = (graph.keys())
        .map(|part| (part, reachable(graph, part)))
        .collect();
    let leads = |from: &Part, to: &Part| reach.get(from).is_some_and(|all| all.contains(to));
    (reach.iter())
        .filter(|(part, _)| leads(part, part))
        .map(|(part, all)| all.iter().copied().filter(|to| leads(to, part)).collect())
        .collect()
}

fn reachable<'a>(graph: &'a Graph, start: &'a Part) -> BTreeSet<&'a Part> {
    let (mut found, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(part) = next.pop() {
        let targets = graph.get(part).into_iter().flat_map(BTreeMap::keys);
        next.extend(targets.filter(|target| found.insert(*target)));
    }
    found
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "{}", path.display()),
            Self::Folder(path) => write!(f, "{}/", path.display()),
        }
    }
}

impl fmt::Display for Cycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.keys().map(Part::to_string).collect();
        writeln!(f, "a cycle through {}", parts.join(", "))?;
        for (from, targets) in &self.0 {
            for (to, imports) in targets {
                writeln!(f, "  {from} -> {to}")?;
                for import in imports.iter().take(SHOWN) {
                    let file = import.from.display();
                    writeln!(f, "    {file}:{}: {}", import.line, import.item)?;
                }
                if imports.len() > SHOWN {
                    writeln!(f, "    and {} more", imports.len() - SHOWN)?;
                }
            }
        }
        Ok(())
    }
}
