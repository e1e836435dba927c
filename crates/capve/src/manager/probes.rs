//! The liveness and readiness endpoints.
//!
//! Neither depends on Proxmox or on leading: a standby must receive webhook calls, and a restart
//! would not bring a Proxmox cluster back. A leader that cannot list a kind is not ready.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context as _;
use axum::Router;
use axum::routing::get;
use http::StatusCode;
use tokio::net::{TcpListener, TcpStream};

use crate::context::Context;

pub(super) async fn serve(
    address: SocketAddr,
    webhooks: Option<SocketAddr>,
    ctx: Arc<Context>,
) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} (--health-probe-bind-address)"))?;
    let routes = Router::new().route("/healthz", get(async || "ok\n")).route(
        "/readyz",
        get(move || ready(webhooks, ctx.caches.obstacles())),
    );
    axum::serve(listener, routes)
        .await
        .context("the health probes stopped")
}

async fn ready(webhooks: Option<SocketAddr>, mut obstacles: Vec<String>) -> (StatusCode, String) {
    if let Some(mut address) = webhooks {
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        if TcpStream::connect(address).await.is_err() {
            obstacles.push("the webhooks are not listening".into());
        }
    }
    if obstacles.is_empty() {
        (StatusCode::OK, "ok\n".into())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n") + "\n")
    }
}
