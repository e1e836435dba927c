//! Builds responses. As in Proxmox, the reason in the status line is the error's first line.

use std::convert::Infallible;

use bytes::Bytes;
use futures::stream;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper::ext::ReasonPhrase;
use serde_json::{Value, json};

use crate::error::Delivery;
use crate::{BadReply, Error};

pub type Body = UnsyncBoxBody<Bytes, Infallible>;

const JSON: &str = "application/json;charset=UTF-8";

/// A status, a reason and a body.
pub type Answer = (u16, String, Bytes);

pub fn success(data: &Value, total: Option<&usize>) -> Answer {
    let total = total
        .map(|total| format!(",\"total\":{total}"))
        .unwrap_or_default();
    let data = serde_json::to_string(data).unwrap_or_default();
    (
        200,
        "OK".into(),
        format!("{{\"data\":{data}{total}}}").into(),
    )
}

pub fn failure(error: &Error) -> Answer {
    let reason = error.message.lines().next().unwrap_or_default();
    // These come from the HTTP server, not from a handler, and have no JSON body.
    if reason.is_empty()
        || error.delivery == Delivery::StatusLine
        || matches!(error.status, 401 | 506 | 595..=599)
    {
        return (error.status, reason.into(), Bytes::new());
    }
    let mut body = json!({"data": null, "message": format!("{}\n", error.message)});
    if !error.errors.is_empty() {
        body["errors"] = json!(error.errors);
    }
    (error.status, reason.into(), body.to_string().into())
}

fn typed(content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn whole(body: impl Into<Bytes>) -> Body {
    Full::new(body.into()).boxed_unsync()
}

pub fn response((status, reason, body): Answer) -> Response<Body> {
    let mut response = typed(JSON, whole(body));
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if let Some(reason) = ReasonPhrase::try_from(reason)
        .ok()
        .filter(|r| !r.as_bytes().is_empty())
    {
        response.extensions_mut().insert(reason);
    }
    response
}

pub fn bad(reply: BadReply) -> Response<Body> {
    match reply {
        BadReply::Garbage => typed(JSON, whole(&b"{\"data\":[\xff\x00\x1b"[..])),
        BadReply::Html => typed(
            "text/html",
            whole("<html><body><h1>Sign in</h1></body></html>"),
        ),
        BadReply::Empty => typed(JSON, whole("")),
        BadReply::Body(body) => typed(JSON, whole(body)),
        BadReply::Endless => {
            let spaces = || Ok(Frame::data(Bytes::from_static(&[b' '; 1 << 14])));
            typed(
                JSON,
                StreamBody::new(stream::repeat_with(spaces)).boxed_unsync(),
            )
        }
        BadReply::Stalled => typed(JSON, StreamBody::new(stream::pending()).boxed_unsync()),
    }
}
