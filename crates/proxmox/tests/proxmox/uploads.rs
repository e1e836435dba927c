//! Which endpoint gets an upload, and how many are sent at once.

use std::{sync::Arc, time::Duration};

use capve_proxmox::{Client, ErrorKind, NodeName, Result, Upid};
use futures::future::join_all;
use serde_json::json;
use tokio::{sync::Semaphore, time::timeout};

use crate::{failover::of_lab, mock::*, parse};

/// The host `name` of the cluster `lab`, which gives this answer to uploads.
async fn host(name: &'static str, to_uploads: Answer) -> Mock {
    let member = move |host| json!({"type": "node", "name": host, "local": u8::from(host == name)});
    Mock::start(move |seen| match seen.target.rsplit('/').next().unwrap() {
        "status" => Answer::data(json!([
            {"type": "cluster", "name": "lab", "quorate": 1},
            member("pve1"), member("pve2"), member("pve3"),
        ])),
        "current" => Answer::data(json!([{"type": "quorum", "quorate": 1}])),
        _ => to_uploads.clone(),
    })
    .await
}

fn accepted() -> Answer {
    Answer::data(json!(UPID))
}

async fn upload(client: &Client, node: &str, peers: &[&str]) -> Result<Upid> {
    let peers: Vec<NodeName> = peers.iter().map(|peer| parse(peer)).collect();
    (client.upload_shared_iso(&parse(node), &peers, &parse("isos"), "a.iso", "image")).await
}

/// The host that each upload to this endpoint was for.
fn uploads(mock: &Mock) -> Vec<String> {
    let seen = mock.seen().into_iter();
    seen.filter(|seen| seen.method == "POST")
        .map(|seen| seen.target.split('/').nth(4).unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn an_upload_goes_to_its_hosts_own_endpoint_past_one_that_hangs() {
    let (pve1, pve3) = (
        host("pve1", accepted()).await,
        host("pve3", accepted()).await,
    );
    let hung = Mock::always(Answer::Stall(String::new())).await;
    let client = of_lab(&[&pve1.url, &hung.url, &pve3.url]);
    let sent = timeout(Duration::from_secs(4), upload(&client, "pve3", &[])).await;
    sent.unwrap().unwrap();
    upload(&client, "pve1", &[]).await.unwrap();
    assert_eq!([uploads(&pve1), uploads(&pve3)], [["pve1"], ["pve3"]]);
    assert_eq!(client.endpoint(), pve1.url);
}

#[tokio::test]
async fn an_upload_is_relayed_once_its_hosts_endpoint_has_gone() {
    let (pve1, pve2) = (
        host("pve1", accepted()).await,
        host("pve2", accepted()).await,
    );
    let client = of_lab(&[&pve1.url, &pve2.url]);
    upload(&client, "pve2", &[]).await.unwrap();
    drop(pve2);
    tokio::task::yield_now().await;
    upload(&client, "pve2", &[]).await.unwrap();
    assert_eq!(uploads(&pve1), ["pve2"]);
}

#[tokio::test]
async fn a_shared_storage_is_written_by_the_endpoints_host_if_that_has_it() {
    let pve1 = host("pve1", accepted()).await;
    let client = of_lab(&[&pve1.url]);
    upload(&client, "pve2", &["pve1", "pve2"]).await.unwrap();
    upload(&client, "pve2", &["pve2", "pve3"]).await.unwrap();
    assert_eq!(uploads(&pve1), ["pve1", "pve2"]);
}

#[tokio::test]
async fn relayed_uploads_wait_for_each_other_and_direct_ones_for_none_of_them() {
    let answers = Arc::new(Semaphore::new(0));
    let pve1 = host("pve1", Answer::Held(answers.clone(), accepted().into())).await;
    let client = of_lab(&[&pve1.url]);
    let burst = ["pve2", "pve3", "pve1"].into_iter().cycle().take(12);
    let burst = join_all(burst.map(|node| upload(&client, node, &[])));
    let watch = async {
        while uploads(&pve1).len() < 4 {
            tokio::task::yield_now().await;
        }
        // Whatever was sent before this call has arrived once it is answered.
        client.cluster_status().await.unwrap();
        let sent = uploads(&pve1);
        let direct = sent.iter().filter(|node| *node == "pve1").count();
        assert_eq!((direct, sent.len() - direct), (3, 1), "{sent:?}");
        answers.add_permits(12);
    };
    let (outcomes, ()) = tokio::join!(burst, watch);
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
}

#[tokio::test]
async fn a_relay_that_keeps_failing_names_the_ways_out_and_holds_up_nobody() {
    let no_ssh = "500 can't activate storage 'isos' on node 'pve2': ssh failed: exit code 255";
    for (answer, kind, cause) in [
        (
            Answer::hang_up(),
            ErrorKind::OutcomeUnknown,
            "`pvesm status` on pve2",
        ),
        (Answer::http(no_ssh, ""), ErrorKind::SshFailed, "root's SSH"),
    ] {
        let pve1 = host("pve1", answer).await;
        let client = of_lab(&[&pve1.url]);
        client.trusted().await.unwrap();
        let outcomes = join_all((0..6).map(|_| upload(&client, "pve2", &[]))).await;
        let errors: Vec<_> = outcomes.into_iter().map(Result::unwrap_err).collect();
        for words in [cause, "from pve1 to pve2", "the URL of pve2", "seedStorage"] {
            let says = |error: &capve_proxmox::Error| error.message().contains(words);
            assert!(errors.iter().all(says), "{errors:?}");
        }
        assert!(errors.iter().all(|error| *error.kind() == kind));
        assert_eq!(uploads(&pve1).len(), 2);
        assert!(!errors[2..].iter().any(|error| error.may_have_run()));

        let direct = upload(&client, "pve1", &[]).await.unwrap_err();
        assert!(!direct.message().contains("seedStorage"), "{direct}");
    }
}
