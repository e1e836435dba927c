//! Stands between the manager and one URL of Proxmox, to guard writes and to keep the transcript.
//!
//! It must hide nothing. Each connection from the manager gets one of its own to Proxmox, which
//! opens before it and ends with it. Nothing is queued, retried or given a deadline. So a refused
//! connection is still refused, a slow reply still slow, and a cut-off still a cut-off.

use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use capve_testbed::pki::Authority;
use http::header::HOST;
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::ext::ReasonPhrase;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ServerConfig};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::either::Either;
use url::{Position, Url};

use crate::guard::Guard;
use crate::proxmox::{self, Entrance};
use crate::request::Request;
use crate::transcript::{Exchange, Reply};

/// What the relays of one scenario share.
pub(crate) struct Traffic {
    pub guard: Guard,
    pub exchanges: Vec<Exchange>,
    /// Why the guard held back each write that it did.
    pub refusals: Vec<String>,
    /// No further request is passed on.
    pub is_closed: bool,
    /// Called when Proxmox has accepted the next clone, before the manager hears of it.
    pub on_clone: Option<Box<dyn FnOnce() + Send>>,
}

/// The relays, which run until this is dropped.
pub(crate) struct Relays {
    /// For each entrance, its host and the URL that leads to it.
    pub urls: Vec<(String, String)>,
    /// The authority that the manager has to trust, in PEM.
    pub authority: String,
    pub traffic: Arc<Mutex<Traffic>>,
    _tasks: JoinSet<()>,
}

impl Relays {
    pub async fn start(entrances: &[Entrance], tls: &ClientConfig, guard: Guard) -> Result<Self> {
        let authority = Authority::generate()?;
        let identity = authority.issue(&["127.0.0.1"])?;
        let server = ServerConfig::builder_with_provider(tls.crypto_provider().clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(
                    identity.certificate.as_bytes(),
                )?],
                PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?,
            )?;
        let acceptor = TlsAcceptor::from(Arc::new(server));
        let traffic = Arc::new(Mutex::new(Traffic {
            guard,
            exchanges: Vec::new(),
            refusals: Vec::new(),
            is_closed: false,
            on_clone: None,
        }));
        let (mut urls, mut tasks) = (Vec::new(), JoinSet::new());
        for entrance in entrances {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            let url = format!("https://{}", listener.local_addr()?);
            urls.push((entrance.host.clone(), url));
            let relay = Arc::new(Relay {
                entrance: entrance.clone(),
                acceptor: acceptor.clone(),
                connector: Arc::new(tls.clone()).into(),
                traffic: traffic.clone(),
            });
            tasks.spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((manager, _)) = listener.accept().await {
                    connections.spawn(relay.clone().carry(manager));
                    while connections.try_join_next().is_some() {}
                }
            });
        }
        Ok(Self {
            urls,
            authority: authority.certificate().to_owned(),
            traffic,
            _tasks: tasks,
        })
    }
}

struct Relay {
    entrance: Entrance,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    traffic: Arc<Mutex<Traffic>>,
}

type Upstream = tokio::sync::Mutex<SendRequest<Full<Bytes>>>;

impl Relay {
    async fn carry(self: Arc<Self>, manager: TcpStream) -> Result<()> {
        let url = &self.entrance.url;
        let proxmox = proxmox::dial(url).await?;
        proxmox.set_nodelay(true)?;
        manager.set_nodelay(true)?;
        let proxmox = match url.scheme() {
            "https" => Either::Left(self.connector.connect(server_name(url)?, proxmox).await?),
            _ => Either::Right(proxmox),
        };
        let (upstream, to_proxmox) = handshake(TokioIo::new(proxmox)).await?;
        let upstream = Upstream::new(upstream);
        // The manager's handshake ends only now. Until it has, the manager knows that it sent nothing.
        let manager = TokioIo::new(self.acceptor.accept(manager).await?);
        let service = service_fn(|request| self.forward(&upstream, request));
        let mut from_manager = pin!(http1::Builder::new().serve_connection(manager, service));
        tokio::select! {
            ended = &mut from_manager => return Ok(ended?),
            _ = to_proxmox => {}
        }
        // A reply that Proxmox sent before it hung up is still delivered.
        from_manager.as_mut().graceful_shutdown();
        Ok(from_manager.await?)
    }

    /// An error closes the connection without a reply.
    async fn forward(
        &self,
        upstream: &Upstream,
        request: http::Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let Some(pending) = self.admit(Request::decode(&head, &body))? else {
            let words = r#"{"data":null,"message":"the live level does not allow this write"}"#;
            let refusal = Response::builder().status(StatusCode::FORBIDDEN);
            return Ok(refusal.body(Full::from(words))?);
        };

        let url = &self.entrance.url;
        let authority = &url[Position::BeforeHost..Position::AfterPort];
        head.headers.insert(HOST, authority.parse()?);
        head.uri = format!("{}{}", url.path().trim_end_matches('/'), head.uri).parse()?;
        let mut upstream = upstream.lock().await;
        upstream.ready().await?;
        let reply = upstream.send_request(http::Request::from_parts(head, Full::new(body)));
        let (head, body) = reply.await?.into_parts();
        let body = body.collect().await?.to_bytes();

        let reason = match head.extensions.get::<ReasonPhrase>() {
            Some(phrase) => String::from_utf8_lossy(phrase.as_bytes()),
            None => head.status.canonical_reason().unwrap_or_default().into(),
        };
        let text = || String::from_utf8_lossy(&body).into();
        let json = serde_json::from_slice(&body).unwrap_or_else(|_| text());
        pending.end(head.status.as_u16(), &reason, json);
        Ok(Response::from_parts(head, Full::new(body)))
    }

    /// `None` if the guard holds the request back.
    fn admit(&self, request: Result<Request>) -> Result<Option<Pending<'_>>> {
        let mut traffic = self.traffic.lock();
        ensure!(!traffic.is_closed, "the scenario is over");
        match request.and_then(|request| traffic.guard.admit(&request).map(|()| request)) {
            Ok(request) => traffic.exchanges.push(Exchange {
                sent: Instant::now(),
                endpoint: self.entrance.host.clone(),
                request,
                reply: None,
            }),
            Err(refusal) => {
                traffic.refusals.push(format!("{refusal:#}"));
                return Ok(None);
            }
        }
        Ok(Some(Pending {
            traffic: &self.traffic,
            index: traffic.exchanges.len() - 1,
        }))
    }
}

/// An exchange that gets its end in the transcript, whichever side hangs up.
struct Pending<'a> {
    traffic: &'a Mutex<Traffic>,
    index: usize,
}

impl Pending<'_> {
    fn end(&self, status: u16, reason: &str, body: Value) {
        let mut traffic = self.traffic.lock();
        let exchange = traffic.exchanges.get_mut(self.index);
        let Some(exchange) = exchange.filter(|exchange| exchange.reply.is_none()) else {
            return;
        };
        exchange.reply = Some(Reply {
            status,
            reason: reason.to_owned(),
            body,
            took: exchange.sent.elapsed(),
        });
        if exchange.request.is("clone")
            && exchange.upid().is_some()
            && let Some(hook) = traffic.on_clone.take()
        {
            hook();
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.end(0, "connection closed without a reply", Value::Null);
    }
}

fn server_name(url: &Url) -> Result<ServerName<'static>> {
    let name = proxmox::host_of(url).to_owned().try_into();
    name.with_context(|| format!("{url} has no name that a certificate can hold"))
}
