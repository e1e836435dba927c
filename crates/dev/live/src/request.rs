//! A request to Proxmox, decoded as Proxmox would decode it.

use std::fmt;

use anyhow::{Context, Result, bail};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::form_urlencoded;

#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) method: String,
    /// Below `/api2/json`.
    pub(crate) path: String,
    /// From the query and the body. An uploaded file is here by its name.
    pub(crate) params: Vec<(String, String)>,
    /// The parameter that held a file, and the file's size.
    file: Option<(String, usize)>,
}

impl Request {
    pub fn new(method: &str, path: &str, params: &[(&str, &str)]) -> Self {
        let params = params.iter();
        Self {
            method: method.into(),
            path: path.into(),
            params: params.map(|&(k, v)| (k.into(), v.into())).collect(),
            file: None,
        }
    }

    /// Fails for what it cannot read in full, since the guard could not judge that.
    pub(crate) fn decode(head: &Parts, body: &[u8]) -> Result<Self> {
        let path = percent_decode_str(head.uri.path()).decode_utf8()?;
        let below = path.strip_prefix("/api2/json");
        let below = below.with_context(|| format!("{path} is not in the API"))?;
        let mut request = Self::new(head.method.as_str(), below, &[]);
        let query = head.uri.query().unwrap_or_default();
        request.read_form(query.as_bytes());
        let content_type = head.headers.get(CONTENT_TYPE).map(|value| value.to_str());
        let content_type = content_type.transpose()?.unwrap_or_default();
        if let Some(boundary) = content_type.strip_prefix("multipart/form-data; boundary=") {
            let read = request.read_parts(body, boundary);
            read.with_context(|| format!("{request} has a malformed body"))?;
        } else if body.is_empty() || content_type == "application/x-www-form-urlencoded" {
            request.read_form(body);
        } else {
            bail!("{request} has a body of the type {content_type:?}");
        }
        Ok(request)
    }

    fn read_form(&mut self, form: &[u8]) {
        let pairs = form_urlencoded::parse(form);
        self.params.extend(pairs.into_owned());
    }

    /// Proxmox takes the file as the last part, so its contents need no search.
    fn read_parts(&mut self, body: &[u8], boundary: &str) -> Option<()> {
        let delimiter = format!("\r\n--{boundary}\r\n");
        let mut rest = body
            .strip_prefix(format!("--{boundary}\r\n").as_bytes())?
            .strip_suffix(format!("\r\n--{boundary}--\r\n").as_bytes())?;
        loop {
            let (head, content) = split(rest, "\r\n\r\n")?;
            let attribute = |name: &str| {
                let (_, after) = head.split_once(&format!("; {name}=\""))?;
                Some(after.split_once('"')?.0.to_owned())
            };
            let name = attribute("name")?;
            if let Some(file) = attribute("filename") {
                self.params.push((name.clone(), file));
                self.file = Some((name, content.len()));
                return Some(());
            }
            let (value, next) = split(content, &delimiter)?;
            self.params.push((name, value.to_owned()));
            rest = next;
        }
    }

    pub(crate) fn is_write(&self) -> bool {
        self.method != "GET"
    }

    /// Whether it is a write whose path ends in this segment, such as `clone`.
    pub(crate) fn is(&self, action: &str) -> bool {
        self.is_write() && self.path.rsplit('/').next() == Some(action)
    }

    pub(crate) fn param(&self, name: &str) -> Option<&str> {
        let found = self.params.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }

    /// The parameters as a transcript has them.
    pub(crate) fn params_json(&self) -> Map<String, Value> {
        let entry = |(name, value): &(String, String)| match &self.file {
            Some((file, bytes)) if file == name => {
                (name.clone(), json!({"file": value, "bytes": bytes}))
            }
            _ => (name.clone(), json!(value)),
        };
        self.params.iter().map(entry).collect()
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

/// The text before the first `mark`, and the bytes after it.
fn split<'a>(bytes: &'a [u8], mark: &str) -> Option<(&'a str, &'a [u8])> {
    let at = (bytes.windows(mark.len())).position(|window| window == mark.as_bytes())?;
    let (before, after) = bytes.split_at(at);
    Some((str::from_utf8(before).ok()?, after.get(mark.len()..)?))
}
