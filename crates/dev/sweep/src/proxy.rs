//! Stands between the manager and the API server, and breaks requests and watch events.
//!
//! It forwards as capve's own ServiceAccount, so the shipped RBAC rules apply.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::{Bytes, BytesMut};
use capve_testbed::Object;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use http::{Method, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::fault::{Api, Call, EVENT, Fault};
use crate::stage::Stage;
use crate::{actors, copier, history, life, orphans};

/// Simulated seconds for which a watch lags, or delivers nothing.
const LAG: f64 = 20.0;

type Events = futures::stream::BoxStream<'static, Result<Frame<Bytes>, Infallible>>;
type Reply = Response<Either<Full<Bytes>, StreamBody<Events>>>;

pub async fn start(stage: &Stage) -> Result<SocketAddr> {
    let upstream = stage.world.account.connect("")?.client();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    stage.spawn(|stage| async move {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = stream.set_nodelay(true);
            let upstream = upstream.clone();
            stage.spawn(|stage| {
                let serve = move |request| serve(stage.clone(), upstream.clone(), request);
                http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(serve))
            });
        }
    });
    Ok(address)
}

/// An error closes the connection without a reply.
async fn serve(
    stage: Arc<Stage>,
    upstream: kube::Client,
    request: Request<Incoming>,
) -> Result<Reply> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let body = body.collect().await?.to_bytes();
    let text = String::from_utf8_lossy(&body).into_owned();
    let call = call_of(&head.method, &head.uri);
    let path = head.uri.path();
    let (is_copy, is_cluster_wide) = (
        path.contains(&format!("/namespaces/{}/", copier::namespace(&stage))),
        !path.contains("/namespaces/"),
    );
    let life = life::named_in(path).or_else(|| life::named_in(&text));
    // A cluster's status may name its orphans, and a maintenance's names all its machines.
    let life = life.filter(|_| !is_copy && !names_others(&call.target));
    let shot = stage.meet(call.clone(), life, None);
    let fault = shot.as_ref().map(|shot| shot.fault);
    match (fault, shot) {
        (Some(Fault::CrashBefore), _) => bail!("the manager is dead"),
        (Some(Fault::Refused), _) => return failure(StatusCode::SERVICE_UNAVAILABLE),
        (Some(Fault::StatusErased), Some(shot)) => stage.erase_status(shot).await,
        _ => {}
    }

    // A request that has arrived is carried out, even if its sender dies meanwhile.
    let request = Request::from_parts(head, body.into());
    let (forwarder, sent) = (stage.clone(), call.clone());
    let reply = tokio::spawn(async move {
        let began = forwarder.world.sim.now();
        let reply = upstream.send(request).await?;
        let code = reply.status();
        if code == StatusCode::FORBIDDEN {
            forwarder.violation(format!("Kubernetes forbade {sent}"));
        }
        if sent.is_write() {
            let whose = if is_copy { "for the copier: " } else { "" };
            forwarder.note(life, format!("{whose}{sent} {text} -> {}", code.as_u16()));
            if code.is_success() && !is_copy {
                overhear(&forwarder, &sent, life, &text, began);
            }
        }
        anyhow::Ok(reply)
    });
    let (head, body) = reply.await??.into_parts();
    match fault {
        Some(Fault::CrashAfter | Fault::ReplyLost) => bail!("the reply is lost"),
        Some(Fault::FailedAfter) => return failure(StatusCode::GATEWAY_TIMEOUT),
        _ => {}
    }
    let body = if call.verb == "watch" && head.status.is_success() {
        let (sender, events) = unbounded();
        stage.spawn(|stage| relay(stage, call.target, body, sender));
        let frames = events.map(|line| Ok(Frame::data(line)));
        Either::Right(StreamBody::new(frames.boxed()))
    } else if is_cluster_wide && call.verb == "list" && head.status.is_success() {
        let mut list: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
        if let Some(items) = list.get_mut("items").and_then(Value::as_array_mut) {
            items.retain(|item| is_served(&stage, home_of(item)));
        }
        Either::Left(Full::from(list.to_string()))
    } else {
        Either::Left(Full::new(body.collect_bytes().await?))
    };
    Ok(Response::builder().status(head.status).body(body)?)
}

fn names_others(target: &str) -> bool {
    target.starts_with("proxmoxclusters") || target.starts_with("proxmoxhostmaintenances")
}

fn is_served(stage: &Stage, namespace: &str) -> bool {
    namespace == stage.world.kube.namespace() || namespace == copier::namespace(stage)
}

/// An object's namespace. A run names its cluster-scoped objects after its own.
fn home_of(object: &Value) -> &str {
    object["metadata"]["namespace"]
        .as_str()
        .unwrap_or(object.name())
}

/// The namespace of the object in a watch event, which is not worth parsing.
fn namespace_in(event: &str) -> Option<&str> {
    let (_, rest) = event.split_once(r#""namespace":""#)?;
    rest.split('"').next()
}

fn call_of(method: &Method, uri: &Uri) -> Call {
    let mut parts = uri.path().split('/').skip(1);
    let versioned = if parts.next() == Some("api") { 1 } else { 2 };
    let parts: Vec<_> = parts.skip(versioned).collect();
    let parts = match parts.as_slice() {
        ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
        all => all,
    };
    let (resource, name, subresource) = (parts.first(), parts.get(1), parts.get(2));
    let is_watch = uri
        .query()
        .is_some_and(|query| query.contains("watch=true"));
    let verb = match *method {
        Method::GET if is_watch => "watch",
        Method::GET if name.is_none() => "list",
        Method::GET => "get",
        Method::POST => "create",
        Method::PUT => "update",
        Method::DELETE => "delete",
        _ => "patch",
    };
    let target: Vec<_> = resource.into_iter().chain(subresource).copied().collect();
    Call::new(Api::Kubernetes, verb, &target.join("/"))
}

fn status(code: StatusCode) -> Value {
    let reason = code.canonical_reason();
    json!({
        "kind": "Status", "apiVersion": "v1", "status": "Failure",
        "code": code.as_u16(), "reason": reason, "message": reason,
    })
}

fn failure(code: StatusCode) -> Result<Reply> {
    let body = Full::from(status(code).to_string());
    Ok(Response::builder().status(code).body(Either::Left(body))?)
}

/// Notes what capve has told Kubernetes, before capve can act on it.
fn overhear(stage: &Stage, call: &Call, life: Option<usize>, body: &str, began: f64) {
    actors::read_advice(stage, body);
    let patch = || serde_json::from_str::<Value>(body).unwrap_or_default();
    // A status is written whole, by the last operation of a JSON patch.
    let status = || json!({"status": patch().items("").last().map(|last| &last["value"])});
    match (call.target.as_str(), stage.life(life)) {
        ("proxmoxclusters/status", _) => orphans::read_report(stage, &status()),
        ("proxmoxmachines/status", Some(life)) => {
            let status = status();
            if status.is_provisioned() {
                life.facts.lock().reported.get_or_insert(began);
            }
            if status.is_true("SeedRetired")
                && !std::mem::replace(&mut life.facts.lock().said_retired, true)
            {
                history::check_seed_is_gone(stage, life);
            }
        }
        ("proxmoxmachines", Some(life)) => life.facts.lock().read_spec(&patch()),
        _ => {}
    }
}

/// Passes on a watch, event by event.
async fn relay(
    stage: Arc<Stage>,
    resource: String,
    mut watch: kube::client::Body,
    manager: UnboundedSender<Bytes>,
) -> Option<()> {
    let mut buffer = BytesMut::new();
    loop {
        let Some(end) = buffer.iter().position(|byte| *byte == b'\n') else {
            buffer.extend_from_slice(watch.frame().await?.ok()?.data_ref()?);
            continue;
        };
        let line = buffer.split_to(end + 1).freeze();
        if manager.is_closed() {
            return None;
        }
        let text = String::from_utf8_lossy(&line);
        let call = Call::new(Api::Kubernetes, EVENT, &resource);
        let whole: Option<Value> = ["namespaces", "proxmoxhostmaintenances", "proxmoxidentities"]
            .contains(&&*resource)
            .then(|| serde_json::from_str(&text).unwrap_or_default());
        let namespace = whole.as_ref().map_or_else(
            || namespace_in(&text),
            |event| Some(home_of(&event["object"])),
        );
        let namespace = namespace.filter(|namespace| !namespace.is_empty());
        if namespace.is_some_and(|namespace| !is_served(&stage, namespace)) {
            continue;
        }
        let is_own = namespace == Some(stage.world.kube.namespace());
        let life = life::named_in(&text).filter(|_| is_own && !names_others(&resource));
        let shot =
            (!text.starts_with(r#"{"type":"BOOKMARK""#)).then(|| stage.meet(call, life, None));
        if let Some(shot) = shot.flatten() {
            stage.sleep(LAG).await;
            // Kubernetes loses events in one way only: the watch expires, and its client must list.
            if shot.fault == Fault::MissedEvent {
                let expired = json!({"type": "ERROR", "object": status(StatusCode::GONE)});
                return manager.unbounded_send(format!("{expired}\n").into()).ok();
            }
        }
        manager.unbounded_send(line).ok()?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_named_by_verb_and_resource() {
        let name = |method, path: &str| {
            let uri = format!("/apis/group/v1/namespaces/a/{path}");
            call_of(&method, &uri.parse().unwrap()).to_string()
        };
        assert_eq!(name(Method::GET, "things?limit=1"), "list things");
        assert_eq!(name(Method::GET, "things?&watch=true"), "watch things");
        assert_eq!(name(Method::GET, "things/x"), "get things");
        assert_eq!(
            name(Method::PATCH, "things/x/status"),
            "patch things/status"
        );
        for (path, call) in [
            ("/api/v1/namespaces", "list namespaces"),
            ("/apis/group/v1/things/x", "get things"),
        ] {
            assert_eq!(
                call_of(&Method::GET, &path.parse().unwrap()).to_string(),
                call
            );
        }
    }
}
