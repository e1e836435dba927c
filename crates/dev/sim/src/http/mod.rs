//! One HTTPS listener per host, with the habits of `pveproxy`.
//!
//! The idle time-out is in real time: scaled down, it would only make tests flaky.

mod decode;
mod dispatch;
mod reply;
mod tls;

use std::net::{Ipv4Addr, TcpListener as StdListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

pub use tls::Identity;

use crate::cluster::Cluster;
use crate::error::{ensure, error};
use crate::grammar::types::NODE;
use crate::model::HostState;
use crate::{Host, Result};

const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const REQUESTS_PER_CONNECTION: usize = 100;

/// Adds a host to the cluster and starts its listener.
pub fn add_host(cluster: &Arc<Cluster>, mut spec: Host) -> Result<()> {
    let name = spec.name.clone();
    let mut world = cluster.world();
    ensure!(
        NODE.check("name", &name).is_ok(),
        "'{name}' is not a valid host name"
    );
    ensure!(
        world.host(&name).is_err(),
        "there is already a host named '{name}'"
    );
    let bind = || {
        let listener = StdListener::bind((Ipv4Addr::LOCALHOST, spec.port))?;
        listener.set_nonblocking(true)?;
        let _runtime = cluster.runtime.enter();
        std::io::Result::Ok((
            listener.local_addr()?.port(),
            TcpListener::from_std(listener)?,
        ))
    };
    let (port, listener) =
        bind().map_err(|why| error!("host '{name}' cannot listen on port {}: {why}", spec.port))?;
    spec.port = port;
    let workers = Arc::new(Semaphore::new(world.timings.api_workers.clamp(1, 1024)));
    let alive = cluster.alive.child_token();
    world.hosts.push(HostState::new(spec, alive, workers));
    cluster.spawn(
        cluster.alive.clone(),
        listen(cluster.clone(), name, listener),
    );
    Ok(())
}

/// A host that is down keeps its port, so that it can return. It says nothing on a connection,
/// and closes it when a real one would have failed.
async fn listen(cluster: Arc<Cluster>, host: String, listener: TcpListener) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Ok(alive) = cluster.world().host(&host).map(|host| host.alive.clone()) else {
            return;
        };
        if alive.is_cancelled() {
            let (clock, (wait, _)) = (cluster.clock, cluster.world().failure_to_reach(&host));
            cluster.spawn(cluster.alive.clone(), async move {
                clock.sleep(wait).await;
                drop(stream);
            });
        } else {
            cluster.spawn(alive, serve(cluster.clone(), host.clone(), stream));
        }
    }
}

async fn serve(cluster: Arc<Cluster>, host: String, stream: TcpStream) {
    stream.set_nodelay(true).ok();
    let Ok(stream) = cluster.identity.acceptor.accept(stream).await else {
        return;
    };
    let served = AtomicUsize::new(0);
    let service = service_fn(|request: http::Request<_>| {
        let is_last = served.fetch_add(1, Ordering::Relaxed) + 1 >= REQUESTS_PER_CONNECTION
            || request.uri().path().ends_with("/upload");
        let answer = dispatch::answer(cluster.clone(), host.clone(), request);
        async move {
            let mut response = answer.await.ok_or("the connection is dropped")?;
            if is_last || !response.status().is_success() {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, &str>(response)
        }
    });
    let mut server = http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_headers(64);
    // However a connection ends, there is nobody to tell.
    server
        .title_case_headers(true)
        .serve_connection(TokioIo::new(stream), service)
        .await
        .ok();
}
