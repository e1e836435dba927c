//! Asks Proxmox directly, in plain JSON: a mistake of capve's client must not be the judge's too.

use std::error::Error;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use capve_proxmox::Endpoint;
use capve_testbed::Object;
use futures::future::try_join_all;
use hyper::ext::ReasonPhrase;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use rustls::CertificateError;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use url::Url;

use crate::credentials::Credentials;
use crate::guard::Guard;
use crate::request::Request;

const CONNECTING: Duration = Duration::from_secs(10);
const ANSWERING: Duration = Duration::from_secs(60);
/// A busy Proxmox drops a read now and then, which is no fault of capve.
const READ_ATTEMPTS: usize = 3;

/// One URL of `PROXMOX_URL`, and the host that answers there.
#[derive(Clone, Debug)]
pub(crate) struct Entrance {
    pub url: Url,
    pub host: String,
}

pub(crate) struct Proxmox {
    http: reqwest::Client,
    /// The checks and the clean-up use the first.
    pub entrances: Vec<Entrance>,
}

/// A reply: its `data`, or the words of a refusal.
type Answer = Result<Value, String>;

impl Proxmox {
    pub async fn connect(credentials: &Credentials) -> Result<Self> {
        let token = format!("PVEAPIToken={}={}", credentials.token, credentials.secret);
        let mut token = HeaderValue::try_from(token)?;
        token.set_sensitive(true);
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(credentials.tls.clone())
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, token)]))
            .http1_only()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(Duration::from_secs(2))
            .connect_timeout(CONNECTING)
            .timeout(ANSWERING)
            .build()?;
        let mut proxmox = Self {
            http,
            entrances: Vec::new(),
        };
        let entrances = credentials.endpoints.iter().map(|url| proxmox.enter(url));
        let (entrances, members): (_, Vec<_>) = try_join_all(entrances).await?.into_iter().unzip();
        // The range is checked through one URL, and must be free behind all of them.
        ensure!(
            members.iter().all(|each| Some(each) == members.first()),
            "the URLs of PROXMOX_URL lead to different clusters"
        );
        proxmox.entrances = entrances;
        Ok(proxmox)
    }

    /// Also gives the IDs, names and addresses of the cluster and its hosts.
    async fn enter(&self, endpoint: &Endpoint) -> Result<(Entrance, Vec<String>)> {
        let text = endpoint.to_string();
        let mut url = Url::parse(&text)?;
        // As for capve, `https://host` may be a reverse proxy, or Proxmox with its port left out.
        let is_bare = url.scheme() == "https" && url.port().is_none() && !text.contains(":443");
        if is_bare && !matches!(timeout(CONNECTING, dial(&url)).await, Ok(Ok(_))) {
            let _ = url.set_port(Some(8006));
        }
        let rows = self.get_at(&url, "/cluster/status").await;
        let rows = rows.with_context(|| format!("PROXMOX_URL {text}"))?;
        let rows = rows.items("");
        let lacks_quorum = |row: &Value| row["type"] == "cluster" && !flag(&row["quorate"]);
        ensure!(!rows.iter().any(lacks_quorum), "{text} has no quorum");
        let local = rows.iter().find(|row| flag(&row["local"]));
        let host = local.with_context(|| format!("{text} does not say which host it is"))?;
        let member = |row: &Value| format!("{} {} {}", row["id"], row["name"], row["ip"]);
        let mut members: Vec<_> = rows.iter().map(member).collect();
        members.sort();
        let host = host.text("/name").to_owned();
        Ok((Entrance { url, host }, members))
    }

    fn url(&self) -> Result<&Url> {
        Ok(&self.entrances.first().context("there is no URL")?.url)
    }

    /// The `data` of a read. `path` may have a query.
    pub async fn get(&self, path: &str) -> Result<Value> {
        self.get_at(self.url()?, path).await
    }

    pub async fn get_at(&self, url: &Url, path: &str) -> Result<Value> {
        let answer = self.read(url, path).await?;
        answer.or_else(|words| bail!("GET {path}: {words}"))
    }

    /// `None` if Proxmox refuses the read in these words.
    pub async fn get_unless(&self, path: &str, refusal: &str) -> Result<Option<Value>> {
        match self.read(self.url()?, path).await? {
            Ok(data) => Ok(Some(data)),
            Err(words) if words.contains(refusal) => Ok(None),
            Err(words) => bail!("GET {path}: {words}"),
        }
    }

    /// Whether a guest has this VMID, even one that the token cannot see.
    pub async fn is_taken(&self, vmid: u32) -> Result<bool> {
        let path = format!("/cluster/nextid?vmid={vmid}");
        Ok(self.get_unless(&path, "already exists").await?.is_none())
    }

    /// A task's exit status, once it has one.
    pub async fn task_end(&self, upid: &str) -> Result<Option<String>> {
        let status = self.get(&format!("{}/status", task_path(upid))).await?;
        Ok((status["status"] == "stopped").then(|| status.text("/exitstatus").to_owned()))
    }

    /// A task as a transcript has it.
    pub async fn task_json(&self, upid: &str) -> Result<Value> {
        let end = self.task_end(upid).await?;
        let log = format!("{}/log?limit=100000", task_path(upid));
        let log = self.get(&log).await?;
        let lines: Vec<_> = log.items("").iter().map(|line| &line["t"]).collect();
        Ok(json!({"exitstatus": end, "log": lines}))
    }

    /// Sends a write that the guard admits, and waits for the end of its task.
    pub async fn write(&self, guard: &Guard, request: Request, pause: Duration) -> Result<()> {
        guard.clone().admit(&request)?;
        let call = (self.http).request(request.method.parse()?, api(self.url()?, &request.path));
        let call = match request.method.as_str() {
            "DELETE" => call.query(&request.params),
            _ => call.form(&request.params),
        };
        let answer = send(call).await.with_context(|| request.to_string())?;
        let data = answer.or_else(|words| bail!("{request}: {words}"))?;
        while let Some(upid) = data.as_str() {
            match self.task_end(upid).await? {
                Some(end) if is_success(&end) => break,
                Some(end) => bail!("{request}: {end}"),
                None => sleep(pause).await,
            }
        }
        Ok(())
    }

    async fn read(&self, url: &Url, path: &str) -> Result<Answer> {
        for _ in 1..READ_ATTEMPTS {
            match send(self.http.get(api(url, path))).await {
                Ok(answer) => return Ok(answer),
                Err(_) => sleep(Duration::from_millis(500)).await,
            }
        }
        send(self.http.get(api(url, path))).await
    }
}

async fn send(call: reqwest::RequestBuilder) -> Result<Answer> {
    let reply = call.send().await.map_err(|error| match distrust(&error) {
        Some(words) => anyhow!(words),
        None => error.into(),
    })?;
    let status = reply.status();
    let reason = reply.extensions().get::<ReasonPhrase>();
    let reason = reason.map(|phrase| String::from_utf8_lossy(phrase.as_bytes()).into_owned());
    let reason = reason.unwrap_or_else(|| status.canonical_reason().unwrap_or_default().into());
    let mut body: Value = serde_json::from_slice(&reply.bytes().await?).unwrap_or_default();
    if status.is_success() {
        let data = body.get_mut("data").context("the reply is not Proxmox's")?;
        return Ok(Ok(data.take()));
    }
    let errors = body.get("errors").map(Value::to_string).unwrap_or_default();
    let words = format!("{} {reason} {errors}", status.as_u16());
    // From 595 up, the host behind the URL did not answer.
    ensure!(status.as_u16() < 595, "{}", words.trim());
    Ok(Err(words.trim().to_owned()))
}

/// Why the certificate was refused, if it was. rustls would print that as a Rust value.
fn distrust(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(rustls::Error::InvalidCertificate(CertificateError::Other(why))) =
        error.downcast_ref()
    {
        return Some(why.0.to_string());
    }
    match error.downcast_ref().and_then(std::io::Error::get_ref) {
        Some(wrapped) => distrust(wrapped),
        None => distrust(error.source()?),
    }
}

fn api(url: &Url, path: &str) -> String {
    format!("{}/api2/json{path}", url.as_str().trim_end_matches('/'))
}

fn task_path(upid: &str) -> String {
    let host = upid.split(':').nth(1).unwrap_or_default();
    format!("/nodes/{host}/tasks/{}", segment(upid))
}

/// Text as one segment of a path.
pub(crate) fn segment(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

pub(crate) fn is_success(exit_status: &str) -> bool {
    exit_status == "OK" || exit_status.starts_with("WARNINGS")
}

/// Proxmox writes numbers as numbers or as text.
pub(crate) fn number(value: &Value) -> Option<u32> {
    match value {
        Value::String(text) => text.parse().ok(),
        _ => value.as_u64()?.try_into().ok(),
    }
}

pub(crate) fn flag(value: &Value) -> bool {
    *value == true || number(value) == Some(1)
}

pub(crate) fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

pub(crate) async fn dial(url: &Url) -> std::io::Result<TcpStream> {
    let port = url.port_or_known_default().unwrap_or_default();
    TcpStream::connect((host_of(url), port)).await
}
