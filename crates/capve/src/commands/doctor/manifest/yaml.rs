//! Reads a file as YAML documents that know the line of each field.
//!
//! Documents are parsed one by one, as kubectl does, so a broken one does not hide the rest.

use serde_json::Value;

use super::lines::Lines;
use super::variables;

/// How many times its own size a document may grow to through aliases.
const ALIAS_GROWTH: usize = 16;

pub struct Document {
    pub value: Value,
    pub lines: Lines,
}

/// The text of one document.
pub struct Source {
    pub first_line: usize,
    pub text: String,
}

pub enum ParseError {
    /// An unfilled variable stands where YAML allows no braces, as in `[${HOSTS}]`.
    Variable,
    Syntax {
        line: usize,
        message: String,
    },
}

pub fn split(text: &str) -> Vec<Source> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut sources: Vec<Source> = Vec::new();
    for (first_line, line) in (1..).zip(text.split_inclusive('\n')) {
        // Each file that was joined into this one may bring its own byte-order mark.
        let text = line.trim_start_matches('\u{feff}').to_owned();
        let begins_document = text
            .strip_prefix("---")
            .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        match sources.last_mut() {
            Some(source) if !begins_document => source.text += &text,
            _ => sources.push(Source { first_line, text }),
        }
    }
    sources.retain(|source| !source.text.lines().all(is_blank));
    sources
}

fn is_blank(line: &str) -> bool {
    let line = line.strip_prefix("---").unwrap_or(line).trim();
    line.is_empty() || line == "..." || line.starts_with(['#', '%'])
}

impl Source {
    /// One document, or the items of a `List` such as `kubectl get -o yaml` prints.
    pub fn parse(&self) -> Result<Vec<Document>, ParseError> {
        let most = self.text.len().saturating_add(1) * ALIAS_GROWTH;
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! { max_total_scalar_bytes: most },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: self.text.len() },
        };
        let parsed = serde_saphyr::from_str_with_options(&self.text, options);
        let mut value: Value = parsed.map_err(|error| self.explain(&error))?;
        let mut lines = Lines::read(&self.text, self.first_line);
        let is_list = (value["kind"].as_str()).is_some_and(|kind| kind.ends_with("List"));
        let Some(Value::Array(items)) = value.get_mut("items").filter(|_| is_list) else {
            return Ok(vec![Document { value, lines }]);
        };
        let item = |(index, value)| Document {
            value,
            lines: std::mem::take(lines.field("items").item(index)),
        };
        Ok(items.drain(..).enumerate().map(item).collect())
    }

    fn explain(&self, error: &serde_saphyr::Error) -> ParseError {
        let (line, column) = (error.location()).map_or((1, 1), |at| (at.line(), at.column()));
        let (line, column) = (line.max(1) as usize, column as usize);
        let written = self.text.lines().nth(line - 1).unwrap_or_default();
        // The parser stops at the brace, one column after the dollar sign.
        let rest = String::from_iter(written.chars().skip(column.saturating_sub(2)));
        if rest.starts_with("${") && variables::names(&rest).next().is_some() {
            return ParseError::Variable;
        }
        // The snippet could show a Secret, and its line numbers count from the document.
        let words = error.without_snippet().to_string();
        let what = words.split(" at line ").next().unwrap_or_default();
        let what = what.split(", set DuplicateKey").next().unwrap_or(what);
        let advice = if what.contains("budget") || what.contains("replay") {
            "make the document smaller, or use fewer aliases"
        } else if what.contains(r"\u{0}") {
            "save the file as UTF-8"
        } else {
            "correct it here or just above"
        };
        let (line, advice) = paste_damage(&self.text).unwrap_or((line, advice));
        ParseError::Syntax {
            line: self.first_line + line - 1,
            message: format!("this is not valid YAML ({what}): {advice}"),
        }
    }
}

/// Finds what copying from a web page leaves behind, as the parser's error does not point to it.
fn paste_damage(text: &str) -> Option<(usize, &'static str)> {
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
