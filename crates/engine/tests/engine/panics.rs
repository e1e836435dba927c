//! A panic in a connection's background work is told, and the work goes on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use capve_engine::{Connection, Progress, Subscribers};
use capve_plan::Reason;
use capve_proxmox::{Endpoint, ErrorKind, Settings, Token};
use tokio::net::TcpSocket;
use tokio::time::{interval, timeout};

/// A connection to a port that refuses it, whose every request panics while the flag is set.
fn panicking() -> (Connection, Arc<AtomicBool>, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let panics = Arc::new(AtomicBool::new(true));
    let flag = panics.clone();
    let settings = Settings {
        observer: Some(Arc::new(move |_, _, _| assert!(!flag.load(SeqCst)))),
        ..Settings::new(
            Endpoint::parse_list(&url).unwrap(),
            Token::new("a@pve!b", "c").unwrap(),
        )
    };
    let connection = Connection::open(
        settings,
        None,
        "100".parse().unwrap(),
        Subscribers::default(),
    );
    (connection.unwrap(), panics, socket)
}

pub async fn eventually(holds: impl Fn() -> bool) {
    let mut ticks = interval(Duration::from_millis(10));
    let wait = async {
        while !holds() {
            ticks.tick().await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.unwrap();
}

#[tokio::test]
async fn a_poll_that_panics_is_reported_and_made_again() {
    let (connection, panics, _socket) = panicking();
    let problem = || connection.inventory().and_then(Result::err);
    eventually(|| problem().is_some_and(|problem| problem.message.contains("panicked"))).await;
    panics.store(false, SeqCst);
    eventually(|| problem().is_some_and(|problem| problem.reason == Reason::ProxmoxUnreachable))
        .await;
}

#[tokio::test]
async fn a_panic_while_following_tasks_wakes_their_machines_and_spares_later_tasks() {
    let (connection, panics, _socket) = panicking();
    let follow = || {
        let upid = "UPID:pve1:00000001:00000001:65920080:qmstart:100:a@pve!b:";
        let woken = Arc::new(AtomicBool::new(false));
        let wake = woken.clone();
        let wake = Arc::new(move || wake.store(true, SeqCst));
        (connection.follow(upid.parse().unwrap(), None, wake), woken)
    };
    // One task is asked for directly, and two are looked up in the list.
    for (count, kind) in [
        (1, ErrorKind::Other),
        (2, ErrorKind::Other),
        (2, ErrorKind::Unreachable),
    ] {
        panics.store(kind == ErrorKind::Other, SeqCst);
        for (task, woken) in Vec::from_iter((0..count).map(|_| follow())) {
            eventually(|| woken.load(SeqCst)).await;
            let progress = task.progress();
            assert!(
                matches!(&progress, Progress::Lost(error) if *error.kind() == kind),
                "{progress:?}"
            );
        }
    }
}
