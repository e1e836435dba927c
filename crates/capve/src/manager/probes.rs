//! The liveness and readiness endpoints.
//!
//! Neither depends on Proxmox or on leading: a standby must receive webhook calls, and a restart
//! would not bring a Proxmox cluster back.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::Context as _;
use axum::Router;
use axum::routing::get;
use http::StatusCode;
use tokio::net::{TcpListener, TcpStream};

pub(super) async fn serve(address: SocketAddr, webhooks: Option<SocketAddr>) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} (--health-probe-bind-address)"))?;
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(move || ready(webhooks)));
    axum::serve(listener, routes)
        .await
        .context("the health probes stopped")
}

async fn ready(webhooks: Option<SocketAddr>) -> (StatusCode, &'static str) {
    if let Some(mut address) = webhooks {
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        if TcpStream::connect(address).await.is_err() {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                "the webhooks are not listening\n",
            );
        }
    }
    (StatusCode::OK, "ok\n")
}
