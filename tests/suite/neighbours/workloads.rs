//! A workload cluster's API server is input too.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::prelude::*;
use crate::support::says;

const MIB: usize = 1 << 20;

#[derive(Clone)]
enum Answer {
    /// One page of 100 MiB.
    Flood,
    /// Pages without end.
    Loop,
    /// These Nodes. The one called `a` cannot be patched.
    Nodes(Value),
}

struct Server {
    answer: Mutex<Answer>,
    /// The most MiB that were taken of one reply.
    taken: AtomicUsize,
    patched: Mutex<Vec<String>>,
}

impl Server {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).await? > 2 {}
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        stream
            .read_exact(&mut vec![0; length.unwrap_or("0").parse()?])
            .await?;
        let patched = head.strip_prefix("PATCH /api/v1/nodes/");
        let answer = self.answer.lock().unwrap().clone();
        let (code, body) = match (patched.and_then(|rest| rest.split('?').next()), answer) {
            (Some("a"), _) => (
                403,
                json!({"status": "Failure", "code": 403, "message": "denied"}),
            ),
            (Some(name), _) => {
                self.patched.lock().unwrap().push(name.into());
                (200, json!({"metadata": {"name": name}}))
            }
            (None, Answer::Nodes(items)) => (200, json!({"metadata": {}, "items": items})),
            (None, Answer::Loop) => (200, json!({"metadata": {"continue": "more"}, "items": []})),
            (None, Answer::Flood) => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                for sent in 1..=100 {
                    stream.write_all(&vec![b' '; MIB]).await?;
                    self.taken.fetch_max(sent, Relaxed);
                }
                return Ok(());
            }
        };
        let reply = format!("HTTP/1.1 {code} -\r\nconnection: close\r\n\r\n{body}");
        Ok(stream.write_all(reply.as_bytes()).await?)
    }
}

/// Makes the cluster's kubeconfig lead to a server that gives `answer`.
async fn served(world: &World, answer: Answer) -> Result<(Arc<Server>, JoinSet<()>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let kubeconfig = json!({
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
        "users": [{"name": "it", "user": {}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    });
    let body = json!({"stringData": {"value": kubeconfig.to_string()}});
    let secret = kind::SECRET.object(&format!("{CLUSTER}-kubeconfig"), body);
    world.kube.create(&secret).await?;
    let server = Arc::new(Server {
        answer: Mutex::new(answer),
        taken: AtomicUsize::new(0),
        patched: Mutex::default(),
    });
    let (mut task, shared) = (JoinSet::new(), server.clone());
    task.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(shared.clone().serve(stream));
        }
    });
    Ok((server, task))
}

#[tokio::test]
async fn a_list_of_nodes_without_end_is_cut_off() -> Result<()> {
    let world = World::start().await?;
    let (server, _task) = served(&world, Answer::Flood).await?;
    world.machine("a").await?;
    world.reason("a", "NodeLate").await?;
    // The sockets' buffers take some too.
    assert!((1..50).contains(&server.taken.load(Relaxed)));
    says(&world, "a", "NodeLate", "4 MiB").await?;

    *server.answer.lock().unwrap() = Answer::Loop;
    says(&world, "a", "NodeLate", "pages").await.map(drop)
}

#[tokio::test]
async fn a_node_that_cannot_be_patched_blocks_no_other() -> Result<()> {
    let world = World::start().await?;
    let mut nodes = Vec::new();
    for name in ["a", "b"] {
        world.machine(name).await?;
        world.ready(name).await?;
        let info = json!({"systemUUID": world.vm(name).await?.uuid()});
        nodes.push(json!({"metadata": {"name": name}, "status": {"nodeInfo": info}}));
    }
    let (server, _task) = served(&world, Answer::Nodes(json!(nodes))).await?;
    let is_linked = |_: &_| server.patched.lock().unwrap().contains(&"b".into());
    world.until_sim("b is linked", is_linked).await?;
    says(&world, "a", "NodeLate", "denied").await.map(drop)
}
