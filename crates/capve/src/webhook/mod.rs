//! The webhook server: validation at `/validate`, and conversion between API versions at `/convert`.
//!
//! Both answer from the request alone. They need no cache, no Proxmox and no lease, so every replica
//! serves them from its first moment, and the caches can wait on conversion without a deadlock.

mod admission;
mod certificate;
mod conversion;
#[cfg(test)]
mod tests;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;
use axum::{Router, extract::DefaultBodyLimit, routing::post};
use axum_server::Handle;
use tokio_util::sync::CancellationToken;

use self::certificate::Certificate;
use crate::tls::Tls;

/// One conversion can carry every object of a list.
const BODY_LIMIT: usize = 64 << 20;
const CERTIFICATE_POLL: Duration = Duration::from_secs(2);
/// How long calls under way get to finish at shutdown.
const GRACE: Duration = Duration::from_secs(2);

/// Serves the webhooks until `shutdown`, with `tls.crt` and `tls.key` from `cert_dir`.
pub async fn serve(
    address: SocketAddr,
    cert_dir: PathBuf,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    serve_with(address, cert_dir, Tls::default(), shutdown).await
}

pub(crate) async fn serve_with(
    address: SocketAddr,
    cert_dir: PathBuf,
    tls: Tls,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let certificate = Certificate::load(cert_dir, tls).await?;
    run(
        address,
        certificate,
        CERTIFICATE_POLL,
        Handle::new(),
        shutdown,
    )
    .await
}

async fn run(
    address: SocketAddr,
    mut certificate: Certificate,
    poll: Duration,
    handle: Handle<SocketAddr>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let routes = Router::new()
        .route("/validate", post(admission::handle))
        .route("/convert", post(conversion::handle))
        .layer(DefaultBodyLimit::max(BODY_LIMIT));
    let server = axum_server::bind_rustls(address, certificate.config())
        .handle(handle.clone())
        .serve(routes.into_make_service());
    tokio::pin!(server);

    let outcome = tokio::select! {
        outcome = &mut server => outcome,
        _ = shutdown.run_until_cancelled(certificate.follow(poll)) => {
            handle.graceful_shutdown(Some(GRACE));
            server.await
        }
    };
    outcome.with_context(|| format!("serving the webhooks on {address}"))
}
