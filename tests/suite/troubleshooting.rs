//! `docs/troubleshooting.md` has a row for each reason that a condition or an event can carry.

use std::fs;
use std::path::Path;

use crate::prelude::Result;

/// The names that `reasons!` declares.
fn declared(source: &str) -> Vec<&str> {
    let lines = source.lines().skip_while(|line| *line != "reasons! {");
    let names = lines.take_while(|line| *line != "}").map(str::trim);
    names.filter_map(|line| line.strip_suffix(',')).collect()
}

/// The string constants under the comment that announces the reasons of claims.
fn of_claims(source: &str) -> Vec<&str> {
    let lines = source.lines().skip_while(|line| !line.contains("Reasons"));
    let block = lines.take_while(|line| !line.is_empty());
    block.filter_map(|line| line.split('"').nth(1)).collect()
}

/// The reasons that are spelt out in a call to record an event, anywhere below `path`.
fn of_events(path: &Path, found: &mut Vec<String>) -> Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| of_events(&entry?.path(), found));
    }
    let source = fs::read_to_string(path)?;
    for method in [".warning(", ".normal(", ".happened("] {
        let calls = source.split(method).skip(1);
        let seconds = calls.filter_map(|call| call.split(',').nth(1));
        let texts = seconds.filter_map(|second| second.trim().strip_prefix('"')?.strip_suffix('"'));
        let names = texts.filter(|text| text.chars().all(char::is_alphanumeric));
        found.extend(names.map(String::from));
    }
    Ok(())
}

#[test]
fn every_reason_has_a_row() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let read = |path| fs::read_to_string(root.join(path));
    let conditions = read("crates/plan/src/reason.rs")?;
    let claims = read("crates/api/src/ipam.rs")?;
    let mut reasons = Vec::new();
    of_events(&root.join("crates/capve/src"), &mut reasons)?;
    reasons.extend(declared(&conditions).into_iter().map(String::from));
    reasons.extend(of_claims(&claims).into_iter().map(String::from));
    for sample in ["Abandoned", "StaleLock", "PoolExhausted"] {
        let is_found = reasons.iter().any(|reason| reason == sample);
        assert!(is_found, "the search of the source missed {sample}");
    }

    let page = read("docs/troubleshooting.md")?;
    let has_row = |reason: &String| {
        page.lines().any(|line| {
            let cells: Vec<_> = line.split('|').map(str::trim).collect();
            matches!(cells[..], ["", name, meaning, advice, ""]
                if name == format!("`{reason}`") && !meaning.is_empty() && !advice.is_empty())
        })
    };
    reasons.retain(|reason| !has_row(reason));
    assert!(reasons.is_empty(), "add rows for {reasons:?}");
    Ok(())
}
