//! Which endpoint gets a request, and how often.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use capve_proxmox::{Client, ClusterIdentity, ErrorKind::*, Settings};
use serde_json::json;

use crate::mock::*;

/// What a healthy host of the cluster `name` answers.
fn host(seen: &Seen, name: &str, quorate: bool) -> Answer {
    Answer::data(match seen.target.rsplit('/').next().unwrap() {
        "status" => json!([
            {"type": "cluster", "name": name, "quorate": u8::from(quorate)},
            {"type": "node", "name": "pve1"},
        ]),
        "current" => json!([{"type": "quorum", "quorate": u8::from(quorate)}]),
        "version" => json!({"version": "9.0.3"}),
        _ => json!(UPID),
    })
}

async fn member(name: &'static str, quorate: bool) -> Mock {
    Mock::start(move |seen| host(seen, name, quorate)).await
}

/// A client of the cluster `lab`, in real time so that no vetting expires.
pub fn of_lab(urls: &[&str]) -> Client {
    let cluster = Some(ClusterIdentity {
        name: Some("lab".into()),
        nodes: [node()].into(),
        authority: None,
    });
    Client::new(Settings {
        cluster,
        time_scale: 1.0,
        ..settings(urls)
    })
    .unwrap()
}

#[tokio::test]
async fn a_read_fails_over_and_later_ones_go_straight_there() {
    let broken = Mock::always(Answer::hang_up()).await;
    let good = member("lab", true).await;
    let client = Client::new(settings(&[&broken.url, &good.url])).unwrap();
    for _ in 0..3 {
        assert_eq!(client.version().await.unwrap().major, 9);
    }
    assert_eq!((broken.seen().len(), good.seen().len()), (1, 3));
}

#[tokio::test]
async fn only_reads_are_retried_and_only_after_a_passing_fault() {
    for (status, reads) in [
        ("599 Too many redirections", 3),
        ("595 No route", 1),
        ("596 Connection timed out", 1),
        ("500 no", 1),
    ] {
        let mock = Mock::always(Answer::http(status, "")).await;
        let client = mock.client();
        assert!(!client.version().await.unwrap_err().may_have_run());
        assert_eq!(mock.seen().len(), reads, "{status}");
        client.agent_interfaces(&node(), VM).await.unwrap_err();
        client.start(&node(), VM).await.unwrap_err();
        assert_eq!(mock.seen().len(), reads + 2, "{status}");
    }
}

#[tokio::test]
async fn a_write_fails_over_while_nothing_was_sent() {
    let (_socket, closed) = closed_port();
    let alone = Client::new(settings(&[&closed])).unwrap();
    let error = alone.start(&node(), VM).await.unwrap_err();
    assert!(*error.kind() == Unreachable && !error.may_have_run());

    let good = member("lab", true).await;
    let client = Client::new(settings(&[&closed, &good.url])).unwrap();
    client.start(&node(), VM).await.unwrap();
    assert_eq!(good.calls(), ["start"]);
}

#[tokio::test]
async fn a_write_that_was_sent_is_never_sent_again() {
    for answer in [
        Answer::hang_up(),
        Answer::Raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{".into()),
        Answer::Raw("not HTTP\r\n\r\n".into()),
        Answer::http("200 OK", "<html>"),
        Answer::http("502 Bad Gateway", ""),
        Answer::http("596 Connection timed out", ""),
    ] {
        let (first, second) = (Mock::always(answer).await, member("lab", true).await);
        let client = Client::new(settings(&[&first.url, &second.url])).unwrap();
        assert!(client.start(&node(), VM).await.unwrap_err().may_have_run());
        assert_eq!((first.seen().len(), second.seen().len()), (1, 0));
    }
}

#[tokio::test]
async fn an_endpoint_of_another_cluster_is_never_used() {
    let (foreign, ours) = (member("prod", true).await, member("lab", false).await);
    of_lab(&[&foreign.url, &ours.url])
        .start(&node(), VM)
        .await
        .unwrap();
    let error = of_lab(&[&foreign.url])
        .start(&node(), VM)
        .await
        .unwrap_err();
    assert!(*error.kind() == WrongCluster && !error.may_have_run());
    assert!(error.message().contains("cluster prod (pve1)"), "{error}");
    assert_eq!(foreign.calls(), ["status", "status"]);
    assert_eq!(ours.calls(), ["status", "start"]);
}

#[tokio::test]
async fn an_endpoint_with_quorum_is_preferred_and_vetted_once() {
    let (cut_off, good) = (member("lab", false).await, member("lab", true).await);
    let client = of_lab(&[&cut_off.url, &good.url]);
    client.version().await.unwrap();
    client.start(&node(), VM).await.unwrap();
    assert_eq!(cut_off.calls(), ["status"]);
    assert_eq!(good.calls(), ["status", "current", "version", "start"]);
}

#[tokio::test]
async fn an_endpoint_is_vetted_again_after_a_failure() {
    let is_replaced = AtomicBool::new(false);
    let mock = Mock::start(move |seen| {
        if seen.method == "POST" {
            is_replaced.store(true, SeqCst);
            return Answer::hang_up();
        }
        host(
            seen,
            if is_replaced.load(SeqCst) {
                "prod"
            } else {
                "lab"
            },
            true,
        )
    })
    .await;
    let client = of_lab(&[&mock.url]);
    client.start(&node(), VM).await.unwrap_err();
    assert_eq!(client.version().await.unwrap_err().kind(), &WrongCluster);
    assert_eq!(mock.calls(), ["status", "start", "status"]);
}

fn fingerprint(byte: &str) -> String {
    [byte; 32].join(":")
}

fn certificates(authority: &str) -> Answer {
    Answer::data(json!([
        {"filename": "pve-ssl.pem", "fingerprint": fingerprint("00")},
        {"filename": "pve-root-ca.pem", "fingerprint": authority},
    ]))
}

/// A standalone host `pve` that gives this answer for its certificates, and hangs up on a write.
async fn lone_host(certificates: Answer) -> Mock {
    Mock::start(move |seen| match seen.target.rsplit('/').next().unwrap() {
        "status" => Answer::data(json!([{"type": "node", "name": "pve"}])),
        "info" => certificates.clone(),
        "start" => Answer::hang_up(),
        _ => host(seen, "", true),
    })
    .await
}

fn of_lone_host(mock: &Mock, authority: Option<String>) -> Client {
    let cluster = Some(ClusterIdentity {
        name: None,
        nodes: ["pve".parse().unwrap()].into(),
        authority,
    });
    Client::new(Settings {
        cluster,
        ..settings(&[&mock.url])
    })
    .unwrap()
}

#[tokio::test]
async fn an_authority_is_unknown_after_a_lasting_refusal_and_an_error_after_a_passing_one() {
    let told = lone_host(certificates(&fingerprint("ab"))).await;
    let identity = told.client().identity().await.unwrap();
    assert_eq!(identity.authority, Some(fingerprint("AB")));
    let refusal = |status| Answer::http(status, "<html>");
    for answer in [
        refusal("302 Found"),
        refusal("403 Forbidden"),
        refusal("404 Not Found"),
        refusal("501 Not Implemented"),
        Answer::data(json!([])),
        certificates("no fingerprint"),
    ] {
        let identity = lone_host(answer).await.client().identity().await.unwrap();
        assert_eq!((identity.nodes.len(), identity.authority), (1, None));
    }
    for answer in [
        refusal("429 Too Many Requests"),
        refusal("500 got timeout"),
        refusal("502 Bad Gateway"),
        Answer::hang_up(),
    ] {
        let mock = lone_host(answer).await;
        let error = mock.client().identity().await.unwrap_err();
        assert_eq!(mock.calls().last().unwrap(), "info", "{error}");
    }
}

#[tokio::test]
async fn a_namesake_that_does_not_show_the_noted_authority_is_never_used() {
    let (ours, theirs) = (fingerprint("AA"), fingerprint("BB"));
    for (answer, words) in [
        (certificates(&theirs), format!("is {theirs}, not {ours}")),
        (Answer::http("403 Forbidden", ""), "does not show".into()),
    ] {
        let namesake = lone_host(answer).await;
        let client = of_lone_host(&namesake, Some(ours.clone()));
        for _ in 0..2 {
            let error = client.start(&node(), VM).await.unwrap_err();
            assert!(*error.kind() == WrongCluster && !error.may_have_run());
            assert!(error.message().contains(&words), "{error}");
        }
        assert_eq!(namesake.calls(), ["status", "info", "status", "info"]);
    }
}

#[tokio::test]
async fn an_authority_is_asked_for_only_if_noted_and_only_at_first_and_after_a_failure() {
    let mock = lone_host(certificates(&fingerprint("AA"))).await;
    let asked = || mock.calls().iter().filter(|call| *call == "info").count();
    of_lone_host(&mock, None).trusted().await.unwrap();
    assert_eq!(asked(), 0);
    let client = of_lone_host(&mock, Some(fingerprint("AA")));
    for times in [1, 2] {
        client.up_to_date().await.unwrap();
        client.trusted().await.unwrap().version().await.unwrap();
        client.start(&node(), VM).await.unwrap_err();
        assert_eq!(asked(), times);
    }
}

#[tokio::test]
async fn trust_is_shown_afresh_each_time() {
    let quorate = Arc::new(AtomicBool::new(true));
    let shown = quorate.clone();
    let mock = Mock::start(move |seen| host(seen, "lab", shown.load(SeqCst))).await;
    let foreign = member("prod", true).await;
    let client = of_lab(&[&foreign.url, &mock.url]);
    assert_eq!(client.trusted().await.unwrap().endpoint(), mock.url);
    quorate.store(false, SeqCst);
    let error = client.trusted().await.unwrap_err();
    assert!(matches!(error.kind(), NoQuorum | WrongCluster), "{error}");
    assert_eq!(
        of_lab(&[&mock.url]).trusted().await.unwrap_err().kind(),
        &NoQuorum
    );
}

#[tokio::test]
async fn a_trusted_client_stays_with_its_endpoint() {
    let standalone = Mock::start(|seen| match seen.target.ends_with("status") {
        true => Answer::data(json!([{"type": "node", "name": "pve1"}])),
        false => Answer::hang_up(),
    })
    .await;
    let other = member("lab", true).await;
    let client = Client::new(settings(&[&standalone.url, &other.url])).unwrap();
    client.trusted().await.unwrap().version().await.unwrap_err();
    assert_eq!(standalone.calls(), ["status", "version"]);
    assert!(other.seen().is_empty());
}

/// A host of `lab` that claims quorum, and gives this answer for its HA status.
async fn claimant(ha_status: Answer) -> Mock {
    Mock::start(move |seen| match seen.target.ends_with("current") {
        true => ha_status.clone(),
        false => host(seen, "lab", true),
    })
    .await
}

#[tokio::test]
async fn a_claim_of_quorum_that_the_ha_status_denies_is_not_believed() {
    let stale = claimant(Answer::data(json!([{"type": "quorum", "quorate": 0}]))).await;
    let alone = of_lab(&[&stale.url]);
    for error in [
        alone.trusted().await.unwrap_err(),
        alone.up_to_date().await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), &NoQuorum);
        assert!(error.message().contains("corosync"), "{error}");
    }

    let good = member("lab", true).await;
    of_lab(&[&stale.url, &good.url])
        .start(&node(), VM)
        .await
        .unwrap();
    assert!(!stale.calls().contains(&"start".into()));
    let trusted = of_lab(&[&stale.url, &good.url]).trusted().await.unwrap();
    assert_eq!(trusted.endpoint(), good.url);
}

#[tokio::test]
async fn a_claim_that_cannot_be_checked_does_for_all_but_absence() {
    let unchecked = claimant(Answer::http("500 cannot parse resources.cfg", "")).await;
    let (_socket, closed) = closed_port();
    let client = of_lab(&[&unchecked.url, &closed]);
    client.start(&node(), VM).await.unwrap();
    client.up_to_date().await.unwrap();
    let error = client.trusted().await.unwrap_err();
    assert!(error.message().contains("resources.cfg"), "{error}");

    let silent_on_quorum = claimant(Answer::data(json!([]))).await;
    let error = of_lab(&[&silent_on_quorum.url])
        .trusted()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), &BadReply);
}
