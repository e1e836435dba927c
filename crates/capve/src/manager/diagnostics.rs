//! The metrics endpoint.
//!
//! Unless told to be insecure, it speaks TLS and answers only a bearer token that Kubernetes
//! recognises and allows to `get` the path `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context as _;
use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum_server::tls_rustls::RustlsConfig;
use http::{HeaderMap, StatusCode, header};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::Semaphore;

use crate::context::Context;
use crate::controllers::address;
use crate::k8s::{self, call};
use crate::tls::Tls;

const PATH: &str = "/metrics";
const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Anyone can make us ask Kubernetes about a token, so few may at once.
static REVIEWS: Semaphore = Semaphore::const_new(2);

pub(super) async fn serve(address: SocketAddr, ctx: Arc<Context>) -> anyhow::Result<()> {
    let (insecure, tls) = (ctx.options.insecure_diagnostics, ctx.options.tls.clone());
    let routes = Router::new()
        .route(PATH, get(metrics))
        .with_state(ctx)
        .into_make_service();
    let served = if insecure {
        axum_server::bind(address).serve(routes).await
    } else {
        axum_server::bind_rustls(address, self_signed(&tls)?)
            .serve(routes)
            .await
    };
    served.with_context(|| format!("cannot listen on {address} (--diagnostics-address)"))
}

fn self_signed(tls: &Tls) -> anyhow::Result<RustlsConfig> {
    let pair = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?;
    let config = tls.server_config(vec![pair.cert.der().clone()], pair.signing_key.into())?;
    Ok(RustlsConfig::from_config(config))
}

async fn metrics(
    State(ctx): State<Arc<Context>>,
    headers: HeaderMap,
) -> Result<Response, StatusCode> {
    if !ctx.options.insecure_diagnostics {
        let token = bearer_token(&headers).ok_or(StatusCode::UNAUTHORIZED)?;
        let _permit = REVIEWS.acquire().await;
        match review(&ctx.client, token).await {
            Ok(StatusCode::OK) => {}
            Ok(refusal) => return Err(refusal),
            Err(error) => {
                tracing::warn!(%error, "cannot check who asks for metrics");
                return Err(StatusCode::SERVICE_UNAVAILABLE);
            }
        }
    }
    let leading = ctx.leadership.check().is_ok();
    let text = ctx.metrics.render(
        leading,
        address::free_addresses(&ctx),
        super::fleet::count(&ctx),
    );
    let text = text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response())
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let header = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some(token.trim())
}

async fn review(client: &Client, token: &str) -> Result<StatusCode, k8s::Error> {
    let params = PostParams::default();
    let who = TokenReview {
        spec: TokenReviewSpec {
            token: Some(token.into()),
            audiences: None,
        },
        ..TokenReview::default()
    };
    let who = call(Api::all(client.clone()).create(&params, &who))
        .await?
        .status
        .unwrap_or_default();
    let Some(user) = who.user.filter(|_| who.authenticated == Some(true)) else {
        return Ok(StatusCode::UNAUTHORIZED);
    };
    let may = SubjectAccessReview {
        spec: SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(NonResourceAttributes {
                path: Some(PATH.into()),
                verb: Some("get".into()),
            }),
            resource_attributes: None,
        },
        ..SubjectAccessReview::default()
    };
    let may = call(Api::all(client.clone()).create(&params, &may)).await?;
    Ok(if may.status.is_some_and(|status| status.allowed) {
        StatusCode::OK
    } else {
        StatusCode::FORBIDDEN
    })
}
