//! One request to one address, with a deadline, a size limit and no second try.
//!
//! Only a failure to connect counts as "nothing was sent".

use std::{error::Error as _, time::Duration};

use hyper::ext::ReasonPhrase;
use reqwest::{
    Response,
    header::{AUTHORIZATION, HeaderMap},
};

use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use super::{Malformed, Request, Token, endpoint, reply, tls::Untrusted};
use crate::{Error, ErrorKind, InvalidValue, Result};

/// Some 50,000 guests in `/cluster/resources`.
const REPLY_LIMIT_MIB: usize = 32;
const CONCURRENT_REQUESTS: usize = 32;
/// Proxmox closes idle connections after 5 s; a write must not race with that.
const IDLE_TIME: Duration = Duration::from_secs(3);

/// Waiting times, divided by a simulator's speed. Deadlines keep a floor, since a network and a
/// busy processor do not speed up with it.
#[derive(Clone, Copy)]
pub struct Pace(f64);

impl Pace {
    pub fn new(time_scale: f64) -> Result<Self, InvalidValue> {
        if (0.001..=1e6).contains(&time_scale) {
            return Ok(Self(time_scale));
        }
        let (value, problem) = (time_scale.to_string(), "use a number from 0.001 to 1000000");
        Err(InvalidValue::new("time scale", &value, problem))
    }

    pub fn scaled(self, duration: Duration) -> Duration {
        duration.div_f64(self.0)
    }

    fn deadline(self, seconds: u64, floor: u64) -> Duration {
        self.scaled(Duration::from_secs(seconds))
            .max(Duration::from_secs(floor))
    }

    pub fn connecting(self) -> Duration {
        self.deadline(5, 4)
    }

    /// Outlasts the 30 s after which Proxmox gives up on another host and says so.
    fn answering(self, request: &Request) -> Duration {
        self.deadline(if request.is_upload() { 120 } else { 40 }, 6)
    }
}

pub struct Transport {
    url: Url,
    http: reqwest::Client,
    token: Token,
    pace: Pace,
    turns: Semaphore,
}

impl Transport {
    pub fn new(
        url: Url,
        token: &Token,
        tls: &rustls::ClientConfig,
        pace: Pace,
    ) -> Result<Self, InvalidValue> {
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.clone())
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, token.header()?)]))
            .user_agent(concat!("capve/", env!("CARGO_PKG_VERSION")))
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(pace.connecting())
            .pool_idle_timeout(IDLE_TIME);
        if endpoint::is_loopback(&url) {
            builder = builder.no_proxy();
        }
        let http = builder
            .build()
            .map_err(|error| InvalidValue::new("url", url.as_str(), root_cause(&error)))?;
        Ok(Self {
            url,
            http,
            token: token.clone(),
            pace,
            turns: Semaphore::new(CONCURRENT_REQUESTS),
        })
    }

    /// The address, as messages show it.
    pub fn name(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// Returns the body of a successful reply.
    pub async fn exchange(&self, request: &Request) -> Result<String> {
        let deadline = self.pace.answering(request);
        let seconds = deadline.as_secs();
        let Ok(Ok(_turn)) = timeout(deadline, self.turns.acquire()).await else {
            let problem = format!("still busy with earlier requests after {seconds} s");
            return Err(self.failure(request, ErrorKind::Unreachable, &problem));
        };
        timeout(deadline, self.send(request))
            .await
            .unwrap_or_else(|_| {
                let problem = format!("no complete reply within {seconds} s");
                Err(self.failure(request, ErrorKind::OutcomeUnknown, &problem))
            })
    }

    async fn send(&self, request: &Request) -> Result<String> {
        let response = request.encode(&self.http, &self.url).send().await;
        let response = response.map_err(|error| self.broken(request, &error))?;
        let status = response.status();
        let reason = match response.extensions().get::<ReasonPhrase>() {
            Some(phrase) => String::from_utf8_lossy(phrase.as_bytes()).into_owned(),
            None => status.canonical_reason().unwrap_or_default().to_owned(),
        };
        let body = self.read_body(request, response).await?;
        // Hide the secret before an excerpt can cut it in two.
        let body = self.token.redact(&String::from_utf8_lossy(&body));
        if status.is_success() {
            return Ok(body);
        }
        let mut words = self.token.redact(&reply::failure_words(&reason, &body));
        if words.trim().is_empty() {
            words = "no reason was given".to_owned();
        } else if status.is_redirection() {
            words += "; redirects are not followed, so give the URL that serves the API";
        }
        Err(Error::from_reply(request.call, status.as_u16(), &words))
    }

    async fn read_body(&self, request: &Request, mut response: Response) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = (response.chunk().await).map_err(|e| self.broken(request, &e))? {
            if body.len() + chunk.len() > REPLY_LIMIT_MIB << 20 {
                let why = Malformed(format!("it is larger than {REPLY_LIMIT_MIB} MiB"));
                return Err(self.bad_reply(request, &why));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn broken(&self, request: &Request, error: &reqwest::Error) -> Error {
        let cause = root_cause(error);
        let (kind, problem) = if let Some(untrusted) = Untrusted::behind(error) {
            let fingerprint = untrusted.fingerprint.clone();
            (ErrorKind::Tls { fingerprint }, untrusted.to_string())
        } else if error.is_connect() {
            (ErrorKind::Unreachable, format!("cannot connect: {cause}"))
        } else {
            let problem = format!("the reply was lost: {cause}");
            (ErrorKind::OutcomeUnknown, problem)
        };
        self.failure(request, kind, &problem)
    }

    pub fn bad_reply(&self, request: &Request, why: &Malformed) -> Error {
        let problem = format!("the reply cannot be read: {}", why.0);
        self.failure(request, ErrorKind::BadReply, &problem)
    }

    pub fn failure(&self, request: &Request, kind: ErrorKind, problem: &str) -> Error {
        let message = format!("{}: {}", self.name(), self.token.redact(problem));
        Error::new(request.call, kind, message)
    }
}

fn root_cause(error: &reqwest::Error) -> String {
    std::iter::successors(error.source(), |&cause| cause.source())
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}
