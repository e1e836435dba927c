//! What a client is made from. Nothing here prints the token's secret.

use std::{fmt, sync::Arc, time::Duration};

use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use super::{Endpoint, Trust};
use crate::{ClusterIdentity, ErrorKind, InvalidValue};

/// Told of every request: the call's name, how long it took, and how it failed.
pub type Observer = Arc<dyn Fn(&'static str, Duration, Option<&ErrorKind>) + Send + Sync>;

#[derive(Clone)]
pub struct Settings {
    /// Ways into one Proxmox cluster, in order of preference.
    pub endpoints: Vec<Endpoint>,
    pub token: Token,
    pub tls: Trust,
    /// When set, an endpoint of any other cluster is never used. Needs `Sys.Audit` on `/`.
    pub cluster: Option<ClusterIdentity>,
    /// How many times faster than real time a simulated Proxmox runs; 1 for a real one.
    pub time_scale: f64,
    pub observer: Option<Observer>,
}

impl Settings {
    /// Verifies certificates against the system's roots, and runs in real time.
    pub fn new(endpoints: Vec<Endpoint>, token: Token) -> Self {
        Self {
            endpoints,
            token,
            tls: Trust::SystemRoots,
            cluster: None,
            time_scale: 1.0,
            observer: None,
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("endpoints", &self.endpoints)
            .field("token", &self.token)
            .field("cluster", &self.cluster)
            .finish_non_exhaustive()
    }
}

/// An API token.
#[derive(Clone, Debug)]
pub struct Token {
    id: String,
    secret: SecretString,
}

impl Token {
    /// `id` is `user@realm!name`. White space around either part is dropped.
    pub fn new(id: &str, secret: &str) -> Result<Self, InvalidValue> {
        // Neither is quoted in an error, since people swap them or paste both into one.
        let refuse = |field, problem| Err(InvalidValue::new(field, "(hidden)", problem));
        let (id, secret) = (id.trim(), secret.trim());
        let is_plain = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic());
        let is_id = id.rsplit_once('!').is_some_and(|(user, name)| {
            user.contains('@') && !name.is_empty() && !name.contains('=')
        });
        if !is_id || !is_plain(id) || id.starts_with("PVEAPIToken") {
            return refuse("token", "write it as user@realm!name, without the secret");
        }
        if !is_plain(secret) {
            return refuse("secret", "give the token's secret, which is one word");
        }
        Ok(Self {
            id: id.to_owned(),
            secret: secret.into(),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn header(&self) -> Result<HeaderValue, InvalidValue> {
        let text = format!("PVEAPIToken={}={}", self.id, self.secret.expose_secret());
        let mut header = HeaderValue::try_from(text)
            .map_err(|error| InvalidValue::new("token", "(hidden)", error.to_string()))?;
        header.set_sensitive(true);
        Ok(header)
    }

    /// Hides the secret in text from a server, which may echo a request's headers.
    pub(super) fn redact(&self, text: &str) -> String {
        match self.secret.expose_secret() {
            // Real secrets are UUIDs. A placeholder such as `x` would match ordinary words.
            short if short.len() < 12 => text.to_owned(),
            secret => text.replace(secret, "(hidden)"),
        }
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && self.secret.expose_secret() == other.secret.expose_secret()
    }
}

impl Eq for Token {}
