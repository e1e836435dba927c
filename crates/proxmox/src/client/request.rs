//! One call to Proxmox as a value. Path segments and parameters stay apart until they are encoded,
//! so no text can become a second one.

use std::fmt::Display;

use bytes::Bytes;
use reqwest::{
    Method, RequestBuilder,
    header::CONTENT_LENGTH,
    multipart::{Form, Part},
};
use url::Url;

use crate::{Error, ErrorKind};

/// What a call does to Proxmox, which decides whether it may be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// A read that may hold one of a host's three workers for seconds.
    Probe,
    /// Refused as a whole, or accepted as a whole.
    Write,
    /// Applied key by key, so a refusal may come after some of it is saved.
    PiecemealWrite,
}

pub struct Request {
    pub call: &'static str,
    pub effect: Effect,
    method: Method,
    path: Vec<String>,
    parameters: Vec<(String, String)>,
    file: Option<(String, Bytes)>,
}

impl Request {
    pub fn get(call: &'static str, path: Vec<String>) -> Self {
        Self::new(call, Method::GET, path).effect(Effect::Read)
    }

    pub fn post(call: &'static str, path: Vec<String>) -> Self {
        Self::new(call, Method::POST, path)
    }

    pub fn put(call: &'static str, path: Vec<String>) -> Self {
        Self::new(call, Method::PUT, path)
    }

    pub fn delete(call: &'static str, path: Vec<String>) -> Self {
        Self::new(call, Method::DELETE, path)
    }

    fn new(call: &'static str, method: Method, path: Vec<String>) -> Self {
        Self {
            call,
            effect: Effect::Write,
            method,
            path,
            parameters: Vec::new(),
            file: None,
        }
    }

    pub fn effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.parameters.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn maybe(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |r, value| r.with(name, value))
    }

    pub fn flag(self, name: &str, value: bool) -> Self {
        self.with(name, u8::from(value))
    }

    /// Makes this an upload: the parameters in their order, then the file, as Proxmox needs it.
    pub fn file(mut self, name: &str, content: Bytes) -> Self {
        self.file = Some((name.to_owned(), content));
        self
    }

    pub(super) fn is_upload(&self) -> bool {
        self.file.is_some()
    }

    /// Whether this request, once sent and ending in `error`, may have changed something.
    pub(super) fn may_have_run(&self, error: &Error) -> bool {
        use ErrorKind::*;
        match self.effect {
            Effect::Read | Effect::Probe => false,
            Effect::Write => error.may_have_run(),
            Effect::PiecemealWrite => {
                error.may_have_run()
                    || matches!(
                        error.kind(),
                        Forbidden { .. }
                            | Invalid
                            | UnknownStorage
                            | LockTimeout
                            | NoQuorum
                            | Protected
                            | InUse
                            | NotRunning
                    )
            }
        }
    }

    pub(super) fn encode(&self, http: &reqwest::Client, base: &Url) -> RequestBuilder {
        let mut url = base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api2", "json"]);
            segments.extend(&self.path);
        }
        let builder = http.request(self.method.clone(), url);
        if let Some((name, content)) = &self.file {
            let fields = self.parameters.iter().cloned();
            let form = fields.fold(Form::new(), |form, (key, value)| form.text(key, value));
            let file = Part::stream_with_length(content.clone(), content.len() as u64);
            builder.multipart(form.part("filename", file.file_name(name.clone())))
        } else if matches!(self.method, Method::GET | Method::DELETE) {
            builder.query(&self.parameters)
        } else if self.parameters.is_empty() {
            // Some reverse proxies refuse a POST that states no length.
            builder.header(CONTENT_LENGTH, 0)
        } else {
            builder.form(&self.parameters)
        }
    }
}

/// The segments of a path below `/api2/json`.
macro_rules! segments {
    ($($segment:expr),+) => { vec![$($segment.to_string()),+] };
}
pub(crate) use segments as path;
