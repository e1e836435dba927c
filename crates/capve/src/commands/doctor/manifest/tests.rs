//! No text makes the reader panic.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::commands::doctor::ranges;

const SOUND: &str = include_str!("../../../../../../tests/suite/doctor/cluster.yaml");

/// What means something to YAML or to the reader.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "", " ", "\t", "\n", "\r", "\n---\n", "\n...\n", "%YAML 1.2", "#", ": ", "- ", "? ", ",", "'", "\"",
    "[", "]", "{", "}", "[]", "{}", "[[1], {a: b}]", "|", ">-", "&a ", "*a", "<<: ", "!!binary ", "~",
    "${", "${A}", "${A:=1}", "true", "0", "-1", "1e999", ".nan", "4294967295", "18446744073709551616",
    "é", "\u{a0}", "\u{feff}", "\u{2028}", "::/0", "[0.0.0.0/0]", "kind: List\nitems: ",
    "apiVersion: ", "spec: ", "ProxmoxImage", "ProxmoxMachine", "ProxmoxClusterTemplate",
];

#[derive(Clone, Debug)]
enum Edit {
    /// Replaces what follows a line's key.
    Value(&'static str),
    Insert(Index, &'static str),
    Cut(Index),
    Remove,
    CopyTo(Index),
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        4 => select(WORDS).prop_map(Edit::Value),
        2 => (any::<Index>(), select(WORDS)).prop_map(|(at, word)| Edit::Insert(at, word)),
        1 => any::<Index>().prop_map(Edit::Cut),
        1 => Just(Edit::Remove),
        1 => any::<Index>().prop_map(Edit::CopyTo),
    ]
}

fn edited(edits: Vec<(Index, Edit)>) -> String {
    let mut lines: Vec<_> = SOUND.lines().map(String::from).collect();
    for (line, edit) in edits {
        let line = line.get_mut(&mut lines);
        let split = |at: Index| {
            let ends = line.char_indices().map(|(end, _)| end).chain([line.len()]);
            *at.get(&Vec::from_iter(ends))
        };
        match edit {
            Edit::Value(word) => *line = format!("{}: {word}", line.split(':').next().unwrap()),
            Edit::Insert(at, word) => line.insert_str(split(at), word),
            Edit::Cut(at) => line.truncate(split(at)),
            Edit::Remove => line.clear(),
            Edit::CopyTo(at) => {
                let copy = line.clone();
                lines.insert(at.index(lines.len()), copy);
            }
        }
    }
    lines.join("\n")
}

/// All that is done with a manifest before Proxmox is asked.
fn examine(bytes: &[u8]) {
    let (mut objects, mut report) = (Objects::default(), Report::default());
    objects.read("file", bytes, &mut report).unwrap();
    let manifest = objects.into_manifest(&mut report);
    ranges::check(&manifest, &mut report);
    report.table(false).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_are_read(bytes: Vec<u8>, text: String, words in vec(select(WORDS), 0..30)) {
        for mark in [&[][..], &[0xff, 0xfe], &[0xfe, 0xff]] {
            examine(&[mark, &bytes].concat());
        }
        examine(text.as_bytes());
        examine(words.concat().as_bytes());
    }

    #[test]
    fn a_damaged_manifest_is_read(edits in vec((any::<Index>(), edit()), 1..10)) {
        examine(edited(edits).as_bytes());
    }
}
