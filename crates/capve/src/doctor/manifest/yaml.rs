//! Reads a file as YAML documents that know the line of each field.
//!
//! Documents are parsed one by one, as kubectl does, so a broken one does not hide the rest.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lines::{Lines, clipped};

/// `${NAME}`, with or without a default.
static VARIABLE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)[^}\n]*\}").ok());

/// Characters for private use, which stand for `${` and `}` where YAML allows no braces.
const OPEN: &str = "\u{e000}";
const CLOSE: &str = "\u{e001}";

/// How many times its own size a document may grow to through aliases.
const ALIAS_GROWTH: usize = 16;

/// A line and what is wrong there.
pub type Mistake = (usize, String);

pub struct Document {
    pub value: Value,
    pub lines: Lines,
}

pub fn child(path: &str, key: &str) -> String {
    let key = clipped(key);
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
    let most = text.len().saturating_add(1) * ALIAS_GROWTH;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_total_scalar_bytes: most },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: text.len() },
    };
    let mut value = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        // The snippet could show a Secret, and its line numbers count from the document.
        let words = error.without_snippet().to_string();
        let what = words.split(" at line ").next().unwrap_or_default();
        let what = what
            .split(", set DuplicateKeyPolicy")
            .next()
            .unwrap_or(what);
        let line = error.location().and_then(|at| at.line().try_into().ok());
        let advice = if what.contains("budget") || what.contains("replay") {
            "make the document smaller, or use fewer aliases"
        } else {
            "correct it here or just above"
        };
        let (line, advice) = pasted_in(text).unwrap_or((line.unwrap_or(1), advice));
        (
            lines_before + line,
            format!("this is not valid YAML ({what}): {advice}"),
        )
    })?;
    unmask(&mut value);
    let lines = Lines::read(text, lines_before);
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

/// `kubectl get -o yaml` wraps its objects in a List.
fn unlisted(mut document: Document) -> Vec<Document> {
    let kind = document.value["kind"].as_str().unwrap_or_default();
    if !kind.ends_with("List") || !document.value["items"].is_array() {
        return vec![document];
    }
    let items = document.value["items"].as_array_mut().into_iter().flatten();
    let mut lines = document.lines.take_items("items").into_iter();
    let item = |value: &mut Value| Document {
        value: value.take(),
        lines: lines.next().unwrap_or_default(),
    };
    items.map(item).collect()
}
