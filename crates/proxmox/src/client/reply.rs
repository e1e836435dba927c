//! Reading replies. Proxmox does not hold them to its schema, so a number may be text and most
//! fields may be absent. But a field that is there and unreadable fails the whole reply: a row
//! that was skipped would look like a VM that is gone.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{Upid, excerpt, grammar};

/// Why a reply cannot be read.
#[derive(Debug)]
pub struct Malformed(pub String);

pub type Parsed<T> = Result<T, Malformed>;

/// What a reply's `data`, or a part of it, is read into.
pub trait FromJson: Sized {
    fn read(json: Json<'_>) -> Parsed<Self>;
}

impl<T: FromJson> FromJson for Vec<T> {
    fn read(list: Json<'_>) -> Parsed<Self> {
        list.rows(T::read)
    }
}

/// For a write that answers nothing.
impl FromJson for () {
    fn read(_: Json<'_>) -> Parsed<Self> {
        Ok(())
    }
}

/// For a call that starts a task.
impl FromJson for Upid {
    fn read(data: Json<'_>) -> Parsed<Self> {
        data.parse()
    }
}

/// A part of a reply, and the name by which to blame it.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    name: &'a str,
    value: &'a Value,
}

impl<'a> Json<'a> {
    pub fn new(value: &'a Value) -> Self {
        let name = "the reply";
        Self { name, value }
    }

    /// The payload of a whole reply.
    pub fn data(self) -> Self {
        self.field("data")
    }

    /// A field of an object; null if it is absent.
    pub fn field(self, name: &'a str) -> Self {
        let value = self.value.get(name).unwrap_or(&Value::Null);
        Self { name, value }
    }

    pub fn value(self) -> &'a Value {
        self.value
    }

    pub fn is_null(self) -> bool {
        self.value.is_null()
    }

    fn malformed(self, problem: impl Display) -> Malformed {
        Malformed(format!("{}: {problem}", self.name))
    }

    pub fn parse<T: FromStr<Err: Display>>(self) -> Parsed<T> {
        let text = match self.value {
            Value::String(text) => text.clone(),
            Value::Bool(flag) => u8::from(*flag).to_string(),
            // Rust prints a whole float without a fraction, so it reads as an integer too.
            Value::Number(n) if n.is_f64() => n.as_f64().unwrap_or_default().to_string(),
            Value::Number(n) => n.to_string(),
            Value::Null => return Err(self.malformed("missing")),
            _ => return Err(self.malformed("expected text or a number")),
        };
        text.parse().map_err(|error| self.malformed(error))
    }

    /// Perl writes both "no value" and "false" as empty text.
    pub fn parse_optional<T: FromStr<Err: Display>>(self) -> Parsed<Option<T>> {
        let is_absent = self.is_null() || self.value.as_str() == Some("");
        (!is_absent).then(|| self.parse()).transpose()
    }

    pub fn required<T: FromStr<Err: Display>>(self, name: &'a str) -> Parsed<T> {
        self.field(name).parse()
    }

    pub fn optional<T: FromStr<Err: Display>>(self, name: &'a str) -> Parsed<Option<T>> {
        self.field(name).parse_optional()
    }

    pub fn or_default<T: FromStr<Err: Display> + Default>(self, name: &'a str) -> Parsed<T> {
        Ok(self.optional(name)?.unwrap_or_default())
    }

    /// False when absent.
    pub fn flag(self, name: &'a str) -> Parsed<bool> {
        self.optional::<String>(name)?.map_or(Ok(false), |text| {
            grammar::boolean(&text).ok_or_else(|| self.field(name).malformed("expected 0 or 1"))
        })
    }

    /// Rounded up, since a container's CPU limit may be a fraction.
    pub fn cpus(self, name: &'a str) -> Parsed<u32> {
        Ok(self.or_default::<f64>(name)?.ceil() as u32)
    }

    /// Statistics are averages, so a count of bytes may have a fraction.
    pub fn bytes(self, name: &'a str) -> Parsed<u64> {
        Ok(self.or_default::<f64>(name)? as u64)
    }

    /// The items of a field such as `images,iso`.
    pub fn words<C: FromIterator<String>>(self, name: &'a str) -> Parsed<C> {
        let list: String = self.or_default(name)?;
        Ok(grammar::list(&list).map(str::to_owned).collect())
    }

    pub fn items(self) -> Parsed<impl Iterator<Item = Self>> {
        let items = self.value.as_array();
        let items = items.ok_or_else(|| self.malformed("expected a list"))?;
        Ok(items.iter().map(move |value| Self { value, ..self }))
    }

    pub fn rows<T>(self, read: impl FnMut(Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.items()?.map(read).collect()
    }

    /// The rows of a field that may be left out.
    pub fn list<T>(self, name: &'a str, read: impl FnMut(Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        match self.field(name) {
            absent if absent.is_null() => Ok(Vec::new()),
            list => list.rows(read),
        }
    }

    pub fn entries(self) -> Parsed<impl Iterator<Item = (&'a str, Self)>> {
        let entries = self.value.as_object();
        let entries = entries.ok_or_else(|| self.malformed("expected an object"))?;
        Ok(entries
            .iter()
            .map(|(name, value)| (name.as_str(), Self { name, value })))
    }
}

/// Turns a reader of a whole reply into one of its text.
pub(super) fn whole<T>(read: impl Fn(Json<'_>) -> Parsed<T>) -> impl Fn(&str) -> Parsed<T> {
    move |body| read(Json::new(&envelope(body.as_bytes())?))
}

/// Parses a reply's rows one at a time. As a whole, they take ten times the room of their text.
pub fn each_row(body: &str, mut read: impl FnMut(Json<'_>) -> Parsed<()>) -> Parsed<()> {
    #[derive(Deserialize)]
    struct Rows<'a> {
        #[serde(borrow)]
        data: Vec<&'a RawValue>,
    }
    let Ok(Rows { data }) = serde_json::from_str(body) else {
        // The usual way has the words for what is wrong.
        return Json::new(&envelope(body.as_bytes())?)
            .data()
            .items()?
            .try_for_each(read);
    };
    data.into_iter().try_for_each(|row| {
        let value =
            serde_json::from_str(row.get()).map_err(|error| Malformed(format!("data: {error}")))?;
        read(Json {
            name: "data",
            value: &value,
        })
    })
}

/// Checks that a successful reply is Proxmox's envelope, `{"data": …}`.
fn envelope(body: &[u8]) -> Parsed<Value> {
    let problem = match serde_json::from_slice::<Value>(body) {
        Ok(reply) if reply.get("data").is_some() => return Ok(reply),
        Ok(_) => "it is JSON without data; check that the URL leads to Proxmox".to_owned(),
        Err(_) if body.trim_ascii().is_empty() => "it is empty".to_owned(),
        Err(_) if is_html(body) => "it is a web page; check that the URL leads to Proxmox".into(),
        Err(error) => format!("it is not valid JSON: {error}"),
    };
    Err(Malformed(problem))
}

fn is_html(body: &[u8]) -> bool {
    body.trim_ascii().starts_with(b"<")
}

/// What a failed reply says. Older versions put it in the status line alone.
pub(super) fn failure_words(reason: &str, body: &str) -> String {
    let Ok(reply) = serde_json::from_str::<Value>(body) else {
        let text = body.trim();
        return if is_html(text.as_bytes()) {
            format!("{reason} (a web page, not a reply of Proxmox)")
        } else if text.is_empty() || text == reason {
            reason.to_owned()
        } else {
            format!("{reason} {}", excerpt(text, 300))
        };
    };
    let reply = Json::new(&reply);
    let message: Option<String> = reply.optional("message").unwrap_or_default();
    let parameters: BTreeMap<&str, String> =
        (reply.field("errors").entries().into_iter().flatten())
            .map(|(name, error)| (name, error.parse().unwrap_or_default()))
            .collect();
    let errors: Vec<String> = (parameters.iter())
        .map(|(name, error)| format!("{name}: {}", error.trim()))
        .collect();
    let message = message.as_deref().unwrap_or(reason);
    format!("{} {}", message.trim(), errors.join("; "))
}
