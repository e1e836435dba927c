//! One `capve manager` process, which a test may kill, freeze or stop.

use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::port::Port;
use crate::sandbox::{Process, Sandbox};

pub struct Manager {
    pub process: Process,
    health: Port,
    metrics: Option<Port>,
    frozen: AtomicBool,
}

impl Manager {
    /// Starts `command`, which is a `capve manager`, with a port for its probes.
    pub fn spawn(sandbox: &Sandbox, name: &str, mut command: Command) -> Result<Self> {
        let health = Port::claim()?;
        command
            .env("POD_NAME", name)
            .arg(format!("--health-probe-bind-address=127.0.0.1:{health}"));
        Ok(Self {
            process: sandbox.spawn(name, &mut command)?,
            health,
            metrics: None,
            frozen: AtomicBool::new(false),
        })
    }

    /// Also gives it a port for [`Self::metrics`].
    pub(crate) fn spawn_with_metrics(
        sandbox: &Sandbox,
        name: &str,
        mut command: Command,
    ) -> Result<Self> {
        let port = Port::claim()?;
        command
            .arg(format!("--diagnostics-address=127.0.0.1:{port}"))
            .arg("--insecure-diagnostics=true");
        Ok(Self {
            metrics: Some(port),
            ..Self::spawn(sandbox, name, command)?
        })
    }

    /// The reply to a request for its metrics.
    pub(crate) async fn metrics(&self) -> Result<String> {
        let port = self.metrics.as_ref();
        let port = port.context("the test chose the manager's diagnostics address itself")?;
        self.process.ready(|| get(port, "/metrics")).await
    }

    /// Succeeds if a probe, such as `/healthz`, answers 200.
    pub async fn probe(&self, path: &str) -> Result<()> {
        probe(&self.health, path).await
    }

    pub async fn ready(&self) -> Result<()> {
        self.process.ready(|| self.probe("/readyz")).await
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.process.kill();
    }

    pub fn freeze(&self) -> Result<()> {
        self.frozen.store(true, Ordering::Relaxed);
        self.process.signal(Signal::SIGSTOP)
    }

    pub fn thaw(&self) -> Result<()> {
        self.frozen.store(false, Ordering::Relaxed);
        self.process.signal(Signal::SIGCONT)
    }

    /// It has not ended, and is not frozen.
    pub(crate) fn runs(&self) -> bool {
        self.process.exit_status().is_none() && !self.frozen.load(Ordering::Relaxed)
    }

    /// Sends `SIGTERM` and waits for the end.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.process.signal(Signal::SIGTERM)?;
        self.ended().await
    }

    /// Waits until the process has ended.
    pub async fn ended(&self) -> Result<ExitStatus> {
        let status = || async { self.process.exit_status().context("it has not ended") };
        self.process.ready(status).await
    }
}

pub(crate) async fn probe(port: &Port, path: &str) -> Result<()> {
    get(port, path).await.map(drop)
}

async fn get(port: &Port, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port.number())).await?;
    let request = format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    ensure!(reply.split(' ').nth(1) == Some("200"), "{path}: {reply}");
    Ok(reply)
}
