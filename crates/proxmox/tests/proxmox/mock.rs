//! A loopback server that answers with any bytes, however wrong.

use std::sync::Arc;

use capve_proxmox::{Client, Endpoint, NodeName, Settings, Token, VmId};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

use crate::parse;

pub const SECRET: &str = "0b7e5c1a-secret";
pub const UPID: &str = "UPID:pve1:00000001:00000001:65920080:qmstart:100:capve@pve!ci:";
pub const VM: VmId = VmId::MIN;

pub fn node() -> NodeName {
    parse("pve1")
}

pub fn settings(urls: &[&str]) -> Settings {
    let endpoints = Endpoint::parse_list(&urls.join(",")).unwrap();
    Settings {
        time_scale: 1000.0,
        ..Settings::new(endpoints, Token::new("capve@pve!ci", SECRET).unwrap())
    }
}

/// An address that refuses connections for as long as the socket lives.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(parse("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    pub headers: String,
    pub body: String,
}

#[derive(Clone)]
pub enum Answer {
    /// These bytes, then the connection closes.
    Raw(String),
    /// These bytes, then nothing.
    Stall(String),
    /// This answer, once the semaphore has a permit for it.
    Held(Arc<Semaphore>, Box<Answer>),
    /// A body that never ends.
    Flood,
}

impl Answer {
    pub fn http(status: &str, body: &str) -> Self {
        let headers = format!("Connection: close\r\nContent-Length: {}", body.len());
        Self::Raw(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}"))
    }

    pub fn data(data: Value) -> Self {
        Self::http("200 OK", &json!({ "data": data }).to_string())
    }

    pub fn hang_up() -> Self {
        Self::Raw(String::new())
    }
}

type Script = Arc<dyn Fn(&Seen) -> Answer + Send + Sync>;

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    server: JoinHandle<()>,
}

impl Mock {
    pub async fn always(answer: Answer) -> Self {
        Self::start(move |_| answer.clone()).await
    }

    pub async fn start(script: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        Self::listen(None, Arc::new(script)).await
    }

    pub async fn listen(tls: Option<TlsAcceptor>, script: Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let script: Script = Arc::new(move |request| {
            log.lock().push(request.clone());
            script(request)
        });
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, script) = (tls.clone(), script.clone());
                connections.spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await?, script).await,
                        None => serve(stream, script).await,
                    }
                });
            }
        });
        Self { url, seen, server }
    }

    pub fn client(&self) -> Client {
        Client::new(settings(&[&self.url])).unwrap()
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    /// The last segment of each request's path.
    pub fn calls(&self) -> Vec<String> {
        let last = |seen: &Seen| seen.target.rsplit('/').next().unwrap().to_owned();
        self.seen().iter().map(last).collect()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, script: Script) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut headers = String::new();
    while !headers.ends_with("\r\n\r\n") {
        if stream.read_line(&mut headers).await? == 0 {
            return Ok(());
        }
    }
    let length = headers
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, parse)];
    stream.read_exact(&mut body).await?;
    let words: Vec<&str> = headers.split(' ').collect();
    let request = Seen {
        method: words[0].to_owned(),
        target: words[1].to_owned(),
        headers: headers.clone(),
        body: String::from_utf8(body).unwrap(),
    };
    let mut answer = script(&request);
    while let Answer::Held(permits, held) = answer {
        permits.acquire().await.unwrap().forget();
        answer = *held;
    }
    match answer {
        Answer::Held(..) => unreachable!(),
        Answer::Raw(bytes) => stream.write_all(bytes.as_bytes()).await?,
        Answer::Stall(bytes) => {
            stream.write_all(bytes.as_bytes()).await?;
            std::future::pending::<()>().await;
        }
        Answer::Flood => {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            loop {
                stream.write_all(&[b' '; 65536]).await?;
            }
        }
    }
    stream.shutdown().await
}
