//! Reads a file as YAML documents that know the line of each field.
//!
//! Documents are parsed one by one, as kubectl does, so a broken one does not hide the rest.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

/// `${NAME}`, with or without a default.
static VARIABLE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)[^}\n]*\}").ok());

/// Characters for private use, which stand for `${` and `}` where YAML allows no braces.
const OPEN: &str = "\u{e000}";
const CLOSE: &str = "\u{e001}";

/// A line and what is wrong there.
pub type Mistake = (usize, String);

pub struct Document {
    pub value: Value,
    pub lines: Lines,
}

/// The line of each field, by a path such as `spec.allowedNodes[1]`. The document's own is "".
#[derive(Clone, Debug, Default)]
pub struct Lines(BTreeMap<String, usize>);

impl Lines {
    /// The line of the field, or of the nearest one above it that was written.
    pub fn of(&self, mut path: &str) -> usize {
        loop {
            match (self.0.get(path), path.rfind(['.', '['])) {
                (Some(line), _) => return *line,
                (None, Some(end)) => path = &path[..end],
                (None, None) => return self.0.get("").copied().unwrap_or(1),
            }
        }
    }

    /// Follows the removal of an item from a list.
    pub fn remove_item(&mut self, list: &str, removed: usize) {
        let renumber = |(path, line): (String, usize)| {
            let item = || {
                let (index, rest) = path
                    .strip_prefix(list)?
                    .strip_prefix('[')?
                    .split_once(']')?;
                Some((index.parse::<usize>().ok()?, rest))
            };
            match item() {
                Some((index, _)) if index == removed => None,
                Some((index, rest)) if index > removed => {
                    Some((format!("{list}[{}]{rest}", index - 1), line))
                }
                _ => Some((path, line)),
            }
        };
        self.0 = std::mem::take(&mut self.0)
            .into_iter()
            .filter_map(renumber)
            .collect();
    }

    fn below(&self, prefix: &str) -> Self {
        let inner = self.0.range(prefix.to_owned()..).map_while(|(path, line)| {
            let rest = path.strip_prefix(prefix)?;
            Some((rest.trim_start_matches('.').into(), *line))
        });
        Self(inner.collect())
    }
}

pub fn child(path: &str, key: &str) -> String {
    match path {
        "" => key.into(),
        _ => format!("{path}.{key}"),
    }
}

pub fn variables(text: &str) -> impl Iterator<Item = &str> {
    let found = VARIABLE.iter().flat_map(|regex| regex.captures_iter(text));
    found.filter_map(|captures| Some(captures.get(1)?.as_str()))
}

pub fn documents(bytes: &[u8]) -> Vec<Result<Document, Mistake>> {
    let text = match decode(bytes) {
        Ok(text) => text.replace("\r\n", "\n").replace('\r', "\n"),
        Err(mistake) => return vec![Err(mistake)],
    };
    let mut pieces: Vec<(usize, String)> = Vec::new();
    for (before, line) in text.split_inclusive('\n').enumerate() {
        // Each file that was joined into this one may bring its own byte-order mark.
        let line = line.trim_start_matches('\u{feff}');
        let begins_document = line
            .strip_prefix("---")
            .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        match pieces.last_mut() {
            Some((_, piece)) if !begins_document => piece.push_str(line),
            _ => pieces.push((before, line.into())),
        }
    }
    let mut documents = Vec::new();
    for (before, piece) in pieces.iter().filter(|(_, piece)| !is_blank(piece)) {
        let parsed = parse(piece, *before).or_else(|mistake| {
            let regex = VARIABLE.as_ref().ok_or(mistake)?;
            parse(
                &regex.replace_all(piece, format!("{OPEN}${{1}}{CLOSE}")),
                *before,
            )
        });
        match parsed {
            Ok(document) => documents.extend(unlisted(document).into_iter().map(Ok)),
            Err(mistake) => documents.push(Err(mistake)),
        }
    }
    documents
}

/// Windows PowerShell writes UTF-16, which kubectl reads too.
fn decode(bytes: &[u8]) -> Result<String, Mistake> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| 1)
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ if bytes.contains(&0) => Err(1),
        _ => str::from_utf8(bytes).map(String::from).map_err(|error| {
            let valid = bytes.iter().take(error.valid_up_to());
            1 + valid.filter(|byte| **byte == b'\n').count()
        }),
    };
    text.map_err(|line| {
        (
            line,
            "this is not UTF-8 text: save the file as UTF-8".into(),
        )
    })
}

fn is_blank(piece: &str) -> bool {
    piece.lines().all(|line| {
        let line = line.strip_prefix("---").unwrap_or(line).trim();
        line.is_empty() || line == "..." || line.starts_with(['#', '%'])
    })
}

fn parse(text: &str, lines_before: usize) -> Result<Document, Mistake> {
    let mut value = serde_saphyr::from_str(text).map_err(|error| {
        // The snippet could show a Secret, and its line numbers count from the document.
        let words = error.without_snippet().to_string();
        let what = words.split(" at line ").next().unwrap_or_default();
        let what = what
            .split(", set DuplicateKeyPolicy")
            .next()
            .unwrap_or(what);
        let line = error.location().and_then(|at| at.line().try_into().ok());
        let (line, advice) =
            pasted_in(text).unwrap_or((line.unwrap_or(1), "correct it here or just above"));
        (
            lines_before + line,
            format!("this is not valid YAML ({what}): {advice}"),
        )
    })?;
    unmask(&mut value);
    let lines = lines(text, lines_before);
    Ok(Document { value, lines })
}

/// What copying from a web page brings along, and the parser's words do not point to.
fn pasted_in(text: &str) -> Option<(usize, &'static str)> {
    (1..).zip(text.lines()).find_map(|(number, line)| {
        if line.starts_with("```") {
            Some((number, "remove the lines of backticks"))
        } else if line.starts_with('\u{a0}') || line.contains(":\u{a0}") {
            Some((number, "replace each no-break space with a plain one"))
        } else {
            None
        }
    })
}

fn unmask(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace(OPEN, "${").replace(CLOSE, "}"),
        Value::Array(items) => items.iter_mut().for_each(unmask),
        Value::Object(fields) => fields.values_mut().for_each(unmask),
        _ => {}
    }
}

fn lines(text: &str, lines_before: usize) -> Lines {
    enum Open {
        List { items: usize },
        Map { key: Option<String> },
    }
    let (mut lines, mut open) = (BTreeMap::new(), Vec::<(String, Open)>::new());
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
            open.pop();
        }
        if !event.is_node() {
            continue;
        }
        let path = match open.last_mut() {
            None => String::new(),
            Some((list, Open::List { items })) => {
                *items += 1;
                format!("{list}[{}]", *items - 1)
            }
            Some((map, Open::Map { key })) => key.take().unwrap_or_else(|| {
                let name = event.scalar().map_or("", |(name, _)| name);
                key.insert(child(map, name)).clone()
            }),
        };
        let line = lines_before + span.start.line();
        lines.entry(path.clone()).or_insert(line);
        match event {
            Event::SequenceStart(..) => open.push((path, Open::List { items: 0 })),
            Event::MappingStart(..) => open.push((path, Open::Map { key: None })),
            _ => {}
        }
    }
    Lines(lines)
}

/// `kubectl get -o yaml` wraps its objects in a List.
fn unlisted(mut document: Document) -> Vec<Document> {
    let kind = document.value["kind"].as_str().unwrap_or_default();
    if !kind.ends_with("List") || !document.value["items"].is_array() {
        return vec![document];
    }
    let items = document.value["items"].as_array_mut().into_iter().flatten();
    let item = |(index, value): (usize, &mut Value)| Document {
        value: value.take(),
        lines: document.lines.below(&format!("items[{index}]")),
    };
    items.enumerate().map(item).collect()
}
