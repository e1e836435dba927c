//! The line on which each field of a YAML document was written.

use std::collections::BTreeMap;

use serde_saphyr::granit_parser::{Event, Parser};

/// More than Kubernetes allows in a name or a label's key.
const MAX_NAME_BYTES: usize = 320;

/// A key or a name, cut to a length at which it can be repeated in any number of paths or findings.
pub fn clipped(name: &str) -> &str {
    name.split_at(name.floor_char_boundary(MAX_NAME_BYTES)).0
}

/// The line of a value, and those of the values in it.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    line: usize,
    fields: BTreeMap<String, Lines>,
    items: Vec<Lines>,
}

impl Lines {
    /// `text` must have been parsed before, which limits its depth.
    pub fn read(text: &str, lines_before: usize) -> Self {
        struct Open {
            lines: Lines,
            is_list: bool,
            /// The key whose value comes next, and its line.
            key: Option<(String, usize)>,
        }
        let mut open = Vec::<Open>::new();
        for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
            let here = Self {
                line: lines_before + span.start.line(),
                ..Self::default()
            };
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
        let inner = self.step(path).and_then(|(step, rest)| {
            let inner = match step {
                Step::Item(index) => self.items.get(index),
                Step::Field(key) => self.fields.get(key),
            };
            Some(inner?.of(rest))
        });
        inner.unwrap_or(self.line.max(1))
    }

    /// Follows the removal of items from a list. `removed` is in order.
    pub fn remove_items(&mut self, list: &str, removed: &[usize]) {
        if let Some(list) = self.at(list) {
            let mut kept = (0..).map(|index| removed.binary_search(&index).is_err());
            list.items.retain(|_| kept.next() == Some(true));
        }
    }

    /// Takes out the lines of each item of a list.
    pub fn take_items(&mut self, list: &str) -> Vec<Self> {
        (self.at(list).map(|list| std::mem::take(&mut list.items))).unwrap_or_default()
    }

    fn at(&mut self, path: &str) -> Option<&mut Self> {
        if path.is_empty() {
            return Some(self);
        }
        let (step, rest) = self.step(path)?;
        let inner = match step {
            Step::Item(index) => self.items.get_mut(index),
            Step::Field(key) => self.fields.get_mut(key),
        };
        inner?.at(rest)
    }

    /// Splits off the first step of `path`. A key may itself have dots, so the longest one counts.
    fn step<'p>(&self, path: &'p str) -> Option<(Step<'p>, &'p str)> {
        if let Some(item) = path.strip_prefix('[') {
            let (index, rest) = item.split_once(']')?;
            return Some((Step::Item(index.parse().ok()?), rest));
        }
        let path = path.strip_prefix('.').unwrap_or(path);
        let head = clipped(path);
        let ends = head.rmatch_indices(['.', '[']).map(|(end, _)| end);
        let mut splits = [head.len()]
            .into_iter()
            .chain(ends)
            .map(|end| path.split_at(end));
        let (key, rest) = splits.find(|(key, _)| self.fields.contains_key(*key))?;
        Some((Step::Field(key), rest))
    }
}

enum Step<'p> {
    Item(usize),
    Field(&'p str),
}
