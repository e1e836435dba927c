//! The line on which each field of a YAML document was written.

use std::collections::BTreeMap;

use serde_saphyr::granit_parser::{Event, Parser};

/// More than Kubernetes allows in a name or a label's key.
const MAX_NAME_BYTES: usize = 320;

/// Shortens a key or a name, so that repeating it in many paths or findings takes little memory.
pub fn clipped(name: &str) -> &str {
    name.split_at(name.floor_char_boundary(MAX_NAME_BYTES)).0
}

/// The line of a value, and those of the values in it.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    pub line: usize,
    fields: BTreeMap<String, Lines>,
    pub items: Vec<Lines>,
}

impl Lines {
    pub fn on(line: usize) -> Self {
        Self {
            line,
            ..Self::default()
        }
    }

    /// `text` must have been parsed before, which limits its depth.
    pub fn read(text: &str, first_line: usize) -> Self {
        struct Open {
            lines: Lines,
            is_list: bool,
            /// The key whose value comes next, and its line.
            key: Option<(String, usize)>,
        }
        let mut open = Vec::<Open>::new();
        for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
            let here = Self::on(first_line + span.start.line().saturating_sub(1));
            let value = match event {
                Event::SequenceStart(..) | Event::MappingStart(..) => {
                    open.push(Open {
                        lines: here,
                        is_list: matches!(event, Event::SequenceStart(..)),
                        key: None,
                    });
                    continue;
                }
                Event::SequenceEnd | Event::MappingEnd => open.pop().map_or(here, |it| it.lines),
                _ if event.is_node() => here,
                _ => continue,
            };
            let Some(parent) = open.last_mut() else {
                return value;
            };
            match parent.key.take() {
                _ if parent.is_list => parent.lines.items.push(value),
                Some((key, line)) => drop(parent.lines.fields.insert(key, Self { line, ..value })),
                None => {
                    let name = event.scalar().map_or("", |(name, _)| name);
                    parent.key = Some((clipped(name).into(), value.line));
                }
            }
        }
        Self::default()
    }

    /// The line of a field such as `spec.allowedNodes[1]`, or of the nearest one above it that was
    /// written. The document's own path is "".
    pub fn of(&self, path: &str) -> usize {
        let inner = self.step(path).map(|(inner, rest)| inner.of(rest));
        inner.unwrap_or(self.line.max(1))
    }

    /// Like [`Self::of`], with the lines within.
    pub fn at(&self, path: &str) -> Self {
        match self.step(path) {
            Some((inner, "")) => inner.clone(),
            Some((inner, rest)) => inner.at(rest),
            None => Self::on(self.line),
        }
    }

    /// A field that was not written here, such as a default, takes this value's line.
    pub fn field(&mut self, key: &str) -> &mut Self {
        (self.fields.entry(clipped(key).into())).or_insert(Self::on(self.line))
    }

    /// An item that was not written here, such as one of an alias, takes this value's line.
    pub fn item(&mut self, index: usize) -> &mut Self {
        let length = self.items.len().max(index + 1);
        self.items.resize(length, Self::on(self.line));
        &mut self.items[index]
    }

    /// Follows the first step of `path`. A key may itself have dots, so the longest one counts.
    fn step<'p>(&self, path: &'p str) -> Option<(&Self, &'p str)> {
        if let Some(item) = path.strip_prefix('[') {
            let (index, rest) = item.split_once(']')?;
            return Some((self.items.get(index.parse::<usize>().ok()?)?, rest));
        }
        let path = path.strip_prefix('.').unwrap_or(path);
        let head = clipped(path);
        let ends = head.rmatch_indices(['.', '[']).map(|(end, _)| end);
        let mut splits = std::iter::once(head.len())
            .chain(ends)
            .map(|end| path.split_at(end));
        splits.find_map(|(key, rest)| Some((self.fields.get(key)?, rest)))
    }
}
