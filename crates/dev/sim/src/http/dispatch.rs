//! The path of one request: log it, pick its fault, run it and answer.
//!
//! A request that has arrived runs to its end, whether or not its client is still there.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::sync::oneshot;

use super::decode::{self, Params};
use super::reply::{self, Answer, Body};
use crate::api::{self, Call, Route};
use crate::cluster::Cluster;
use crate::error::Delivery;
use crate::faults::Faults;
use crate::model::World;
use crate::{Error, Fault, Request, Result};

const LARGEST_UPLOAD: usize = 1 << 30;
const LOGIN: &str = "/access/ticket";

/// A request that may run: its route and its uploaded file.
type Accepted = Result<(&'static Route, Option<Bytes>)>;

/// Answers a request; with nothing if the connection is to be dropped.
pub async fn answer(
    cluster: Arc<Cluster>,
    endpoint: String,
    request: http::Request<Incoming>,
) -> Option<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, LARGEST_UPLOAD)
        .collect()
        .await
        .ok()?
        .to_bytes();
    let mut request = Request {
        endpoint,
        method: head.method.to_string(),
        ..Request::default()
    };
    let accepted = accept(&cluster, &head, &body, &mut request);
    {
        let mut log = cluster.log.lock();
        (request.index, request.at) = (log.len(), cluster.clock.now());
        log.push(request.clone());
    }
    let alive = cluster.world().host(&request.endpoint).ok()?.alive.clone();
    let (sender, receiver) = oneshot::channel();
    let exchange = Arc::new(Exchange {
        cluster: cluster.clone(),
        request,
        uri: head.uri.to_string(),
    });
    cluster.spawn(alive, async move {
        let response = exchange.run_with_fault(accepted).await;
        let status = response.as_ref().map(|response| response.status().as_u16());
        exchange.note(|request| request.status = status);
        sender.send(response).ok();
    });
    receiver.await.ok()?
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn authenticate(world: &World, head: &Parts) -> Option<String> {
    let authorization = header(&head.headers, "authorization");
    if let Some(token) = authorization.and_then(|value| value.strip_prefix("PVEAPIToken=")) {
        let (id, secret) = token.rsplit_once('=')?;
        return (id.contains('!') && world.tokens.get(id)?.secret == secret).then(|| id.into());
    }
    let mut cookies = header(&head.headers, "cookie")?.split(';');
    let ticket = cookies.find_map(|cookie| cookie.trim().strip_prefix("PVEAuthCookie="))?;
    let (user, csrf) = world.tickets.get(&decode::unescape(ticket))?;
    let proved = head.method == "GET" || header(&head.headers, "csrfpreventiontoken") == Some(csrf);
    (proved && world.tokens.contains_key(user)).then(|| user.clone())
}

/// Fills in the log entry as far as the request can be understood.
fn accept(cluster: &Cluster, head: &Parts, body: &Bytes, request: &mut Request) -> Accepted {
    let method = head.method.as_str();
    let full_path = decode::unescape(head.uri.path());
    let path = full_path.strip_prefix("/api2/json");
    request.path = path.unwrap_or(&full_path).into();
    let (version, user) = {
        let world = cluster.world();
        (world.version, authenticate(&world, head))
    };
    request.user = user;
    let found = path.and_then(|path| api::find(version, method, path));
    let (route, in_path) = found.map_or((None, Params::new()), |(r, params)| (Some(r), params));
    request.route = route
        .map_or(request.path.as_str(), |route| route.path)
        .into();
    request.params.clone_from(&in_path);
    request.node = request.param("node").map(String::from);
    request.vmid = request.param("vmid").and_then(|vmid| vmid.parse().ok());

    if !matches!(method, "GET" | "POST" | "PUT" | "DELETE") {
        return Err(Error::status(
            501,
            format!("method '{method}' not available"),
        ));
    }
    if head.headers.contains_key("transfer-encoding") {
        return Err(Error::status(
            501,
            "chunked transfer encoding not supported",
        ));
    }
    if path.is_none() {
        return Err(Error::new(format!("no such file '{full_path}'")));
    }
    if request.user.is_none() && request.route != LOGIN {
        return Err(Error::status(401, "Authentication failed!"));
    }
    let content_type = header(&head.headers, "content-type").unwrap_or_default();
    let (mut params, upload) = decode::body(method, content_type, body)?;
    let query = decode::form(head.uri.query().unwrap_or_default());
    params.retain(|(key, _)| !query.iter().any(|(overriding, _)| overriding == key));
    for (key, value) in params.into_iter().chain(query) {
        match in_path.iter().find(|(name, _)| *name == key) {
            Some((_, same)) if *same == value => {}
            Some(_) => {
                let reason =
                    "duplicate parameter (already defined in URI) with conflicting values!";
                return Err(Error::param(&key, reason));
            }
            None => request.params.push((key, value)),
        }
    }
    let unknown = || format!("Method '{method} {}' not implemented", request.path);
    Ok((route.ok_or_else(|| Error::status(501, unknown()))?, upload))
}

struct Exchange {
    cluster: Arc<Cluster>,
    request: Request,
    uri: String,
}

impl Exchange {
    fn note(&self, edit: impl FnOnce(&mut Request)) {
        self.cluster.note(self.request.index, edit);
    }

    fn fail(&self, error: &Error) -> Answer {
        self.note(|request| request.error = Some(error.to_string()));
        reply::failure(error)
    }

    async fn run_with_fault(self: &Arc<Self>, accepted: Accepted) -> Option<Response<Body>> {
        let fault = Faults::pick(&self.cluster.faults, &self.request);
        let stale = match &fault {
            Some(Fault::Stale) if self.request.method == "GET" => {
                self.cluster.last_answers.lock().get(&self.uri).cloned()
            }
            _ => None,
        };
        // A task records its own fault, when it strikes.
        if stale.is_some() || !matches!(fault, Some(Fault::Stale | Fault::Task(_))) {
            self.note(|request| request.fault.clone_from(&fault));
        }
        if let Some(answer) = stale {
            return Some(reply::response(answer));
        }
        let injected = |status, reason| reply::response(self.fail(&Error::status(status, reason)));
        match &fault {
            Some(Fault::Refuse(status, reason)) => return Some(injected(*status, reason.clone())),
            Some(Fault::DropBefore) => return None,
            Some(Fault::Delay(seconds)) => self.cluster.clock.sleep(*seconds).await,
            Some(Fault::Late(seconds)) => {
                let (late, seconds) = (self.clone(), *seconds);
                self.cluster.spawn(self.cluster.alive.clone(), async move {
                    late.cluster.clock.sleep(seconds).await;
                    late.run(accepted, &None).await.ok();
                });
                return Some(injected(596, "Connection timed out".into()));
            }
            Some(Fault::HoldBefore(gate)) => gate.pass().await,
            _ => {}
        }
        let answer = match self.run(accepted, &fault).await {
            Ok(answer) => answer,
            Err(error) if error.delivery == Delivery::ClosedConnection => {
                self.note(|request| request.error = Some(error.to_string()));
                return None;
            }
            Err(error) => self.fail(&error),
        };
        if self.request.method == "GET" {
            self.cluster
                .last_answers
                .lock()
                .insert(self.uri.clone(), answer.clone());
        }
        match fault {
            Some(Fault::FailAfter(status, reason)) => return Some(injected(status, reason)),
            Some(Fault::DropAfter) => return None,
            Some(Fault::Reply(bad)) => return Some(reply::bad(bad)),
            Some(Fault::HoldAfter(gate)) => gate.pass().await,
            _ => {}
        }
        Some(reply::response(answer))
    }

    async fn run(&self, accepted: Accepted, fault: &Option<Fault>) -> Result<Answer> {
        let Self {
            cluster, request, ..
        } = self;
        if accepted.as_ref().is_err_and(|error| error.status == 401) {
            let delay = cluster.world().timings.auth_failure;
            cluster.clock.sleep(delay).await;
        }
        let (route, upload) = accepted?;
        let forwarded_to = request
            .node
            .as_ref()
            .filter(|node| route.is_forwarded() && *node != "localhost");
        let call = Arc::new(Call {
            cluster: cluster.clone(),
            index: request.index,
            user: request.user.clone().unwrap_or_default(),
            host: forwarded_to.unwrap_or(&request.endpoint).clone(),
            params: request.params.clone(),
            upload,
            task_fault: if let Some(Fault::Task(fault)) = fault {
                Some(fault.clone())
            } else {
                None
            },
            total: OnceLock::new(),
            upload_lost: AtomicBool::new(false),
        });
        let data = api::run(route, request, &call).await?;
        let answer = reply::success(&data, call.total.get());
        if cluster.record_replies {
            self.note(|request| request.reply = Some(data));
        }
        Ok(answer)
    }
}
