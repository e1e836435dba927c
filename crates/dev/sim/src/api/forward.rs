//! From the host that receives a call to a worker of the host that runs it, and the time-outs
//! on that way. They strike by simulated costs, never because the test machine is slow.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;
use tokio::sync::oneshot;

use super::{Call, Route, handle};
use crate::error::Delivery;
use crate::model::HostState;
use crate::{Error, Request, Result};

pub async fn run(route: &Route, request: &Request, call: &Arc<Call>) -> Result<Value> {
    let (cluster, endpoint) = (&call.cluster, &request.endpoint);
    let hang = cluster.world().host(endpoint)?.hang.clone();
    if let Some(hang) = hang {
        hang.cancelled().await;
    }
    authorize(route, endpoint, call).await?;
    let (host, cost, timings, failure) = {
        let world = cluster.world();
        let failure =
            (!world.reaches(endpoint, &call.host)).then(|| world.failure_to_reach(&call.host));
        (
            world.look_up(&call.host)?.clone(),
            (route.cost)(call, &world),
            world.timings,
            failure,
        )
    };
    if let Some((wait, reason)) = failure {
        cluster.clock.sleep(wait).await;
        return Err(Error::status(595, reason));
    }
    if route.is_upload() {
        let patience = timings.upload_timeout;
        let wait =
            cluster
                .world()
                .host_mut(endpoint)?
                .queue_upload(cluster.clock.now(), cost, patience);
        if wait + cost > patience {
            call.upload_lost.store(true, Ordering::Relaxed);
            if wait <= patience {
                drop(hand_to_worker(*route, call, host, cost));
            }
            cluster.clock.sleep(patience).await;
            return Err(Error::new("the upload was cut off").delivered(Delivery::ClosedConnection));
        }
    }
    let hang = host.hang.clone();
    let answer = hand_to_worker(*route, call, host, cost);
    let too_late = async {
        cluster.clock.sleep(timings.forward_timeout).await;
        if cost <= timings.forward_timeout && hang.is_none_or(|hang| hang.is_cancelled()) {
            std::future::pending::<()>().await;
        }
    };
    let answer = tokio::select! {
        biased;
        () = too_late => None,
        answer = answer => answer.ok(),
    };
    answer.ok_or_else(|| Error::status(596, "Connection timed out"))?
}

/// The HTTP server checks an upload itself, and treats a refusal like a failed login.
async fn authorize(route: &Route, endpoint: &str, call: &Call) -> Result<()> {
    let (verdict, delay) = {
        let world = call.cluster.world();
        let view = world.host(endpoint)?.partition.as_deref();
        (
            route.authorize(call, view.unwrap_or(&world)),
            world.timings.auth_failure,
        )
    };
    match verdict {
        Err(refusal) if route.is_upload() => {
            call.cluster.clock.sleep(delay).await;
            Err(refusal.delivered(Delivery::StatusLine))
        }
        verdict => verdict,
    }
}

/// As in Proxmox, a call that its sender has given up on still runs.
fn hand_to_worker(
    route: Route,
    call: &Arc<Call>,
    host: HostState,
    cost: f64,
) -> oneshot::Receiver<Result<Value>> {
    let (sender, receiver) = oneshot::channel();
    let (version, api_call) = {
        let world = call.cluster.world();
        (world.version, world.timings.api_call)
    };
    let running = call.clone();
    call.cluster.spawn(host.alive, async move {
        if let Some(hang) = host.hang {
            hang.cancelled().await;
        }
        let _worker = host.workers.acquire().await;
        running.cluster.clock.sleep(api_call + cost).await;
        sender.send(handle(&route, version, &running).await).ok();
    });
    receiver
}
