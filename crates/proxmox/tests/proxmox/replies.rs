//! Replies that are odd, wrong or absent.

use std::sync::Arc;

use capve_proxmox::{Client, ErrorKind::*, GuestKind, Power, Settings, TaskState, VmId};
use parking_lot::Mutex;
use serde_json::json;

use crate::{mock::*, parse};

#[tokio::test]
async fn an_unreadable_reply_says_what_is_wrong_with_it() {
    let host = json!({"type": "node", "node": "pve1"});
    for (answer, words) in [
        (Answer::http("200 OK", ""), "empty"),
        (Answer::http("200 OK", "<html>Sign in</html>"), "web page"),
        (
            Answer::http("404 Not Found", "<html>Gone</html>"),
            "web page",
        ),
        (Answer::http("200 OK", r#"{"data": ["#), "not valid JSON"),
        (
            Answer::http("200 OK", &"[".repeat(100_000)),
            "not valid JSON",
        ),
        (Answer::http("200 OK", "{}"), "without data"),
        (Answer::data(json!(null)), "expected a list"),
        (Answer::data(json!([])), "no host"),
        (Answer::data(json!([host, 7])), "type: missing"),
        (
            Answer::data(json!([host, {"type": "qemu", "node": "pve1"}])),
            "vmid: missing",
        ),
        (
            Answer::data(json!([host, {"type": "qemu", "vmid": "x"}])),
            "invalid VMID",
        ),
        (Answer::Flood, "larger than 32 MiB"),
    ] {
        let mock = Mock::always(answer).await;
        let error = mock.client().resources().await.unwrap_err();
        assert_eq!(error.kind(), &BadReply, "{error}");
        assert!(error.message().contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_bad_reply_never_passes_for_absence_or_success() {
    for data in [json!(null), json!({}), json!([]), json!("101")] {
        let mock = Mock::always(Answer::data(data)).await;
        let client = mock.client();
        for error in [
            client.is_vmid_free(VM).await.unwrap_err(),
            client.vm_config(&node(), VM).await.unwrap_err(),
            client.vm_status(&node(), VM).await.unwrap_err(),
            client.task_state(&parse(UPID)).await.unwrap_err(),
            client.trusted().await.unwrap_err(),
        ] {
            assert_eq!(error.kind(), &BadReply, "{error}");
        }
        assert!(client.start(&node(), VM).await.unwrap_err().may_have_run());
    }
    let mock = Mock::always(Answer::data(json!({"digest": "a", "ide0": "media=cdrom"}))).await;
    let error = mock.client().vm_config(&node(), VM).await.unwrap_err();
    assert!(error.message().contains("ide0"), "{error}");
}

#[tokio::test]
async fn silence_ends_at_the_deadline() {
    let outcome = async |start: &str| {
        let mock = Mock::always(Answer::Stall(start.into())).await;
        let error = mock.client().start(&node(), VM).await.unwrap_err();
        assert!(error.message().contains("no complete reply"), "{error}");
        assert!(*error.kind() == OutcomeUnknown && error.may_have_run());
        assert_eq!(mock.seen().len(), 1);
    };
    tokio::join!(outcome(""), outcome("HTTP/1.1 200 OK\r\n\r\n{\"data\":"));
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Mock::always(Answer::data(json!(UPID))).await;
    let status = format!("307 Temporary Redirect\r\nLocation: {}", elsewhere.url);
    let mock = Mock::always(Answer::http(&status, "")).await;
    let error = mock.client().start(&node(), VM).await.unwrap_err();
    assert!(error.message().contains("redirects are not followed"));
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn an_error_gives_proxmoxs_words_from_wherever_they_are() {
    let errors = r#"{"data":null,"errors":{"boot":"bad\nformat\n","cores":"too few"}}"#;
    for (status, body, words) in [
        (
            "500 first",
            r#"{"data":null,"message":"first\nsecond\n"}"#,
            "first second",
        ),
        (
            "500 VM is locked (clone)",
            r#"{"data":null}"#,
            "VM is locked (clone)",
        ),
        (
            "400 Refused.",
            errors,
            "Refused. boot: bad format; cores: too few",
        ),
        ("595 No route to host", "", "No route to host"),
        ("595 ", "", "no reason was given"),
    ] {
        let mock = Mock::always(Answer::http(status, body)).await;
        let error = mock.client().start(&node(), VM).await.unwrap_err();
        assert_eq!((error.call(), error.message()), ("start", words));
    }
}

#[tokio::test]
async fn a_server_that_echoes_the_token_does_not_get_it_into_an_error() {
    for answer in [
        Answer::http(&format!("401 bad {SECRET}"), SECRET),
        Answer::http("500 no", &json!({"errors": {"token": SECRET}}).to_string()),
        Answer::data(json!(SECRET)),
        // Here the secret lies across the point at which a quoted value is cut.
        Answer::data(json!(format!("{}{SECRET}", "x".repeat(70)))),
    ] {
        let mock = Mock::always(answer).await;
        let client = mock.client();
        let error = client.start(&node(), VM).await.unwrap_err();
        assert!(
            !format!("{error} {error:?} {client:?}").contains(&SECRET[..8]),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_inventory_takes_numbers_as_text_and_does_without_statistics() {
    let mock = Mock::always(Answer::data(json!([
        {"type": "qemu", "vmid": "101", "node": "pve1", "status": "unknown"},
        {"type": "lxc", "vmid": 100, "node": "pve1", "status": "running", "maxcpu": 0.5,
         "maxmem": "1024", "template": "", "tags": "B;a", "name": 7},
        {"type": "node", "node": "pve1", "status": "online", "maxmem": 6.4e10},
        {"type": "something-new"},
    ])))
    .await;
    let resources = mock.client().resources().await.unwrap();
    let [container, fresh] = &resources.guests[..] else {
        panic!("{resources:?}");
    };
    assert_eq!(
        (container.kind, container.maxcpu, container.maxmem),
        (GuestKind::Lxc, 1, 1024)
    );
    assert_eq!(
        (
            container.tags.to_string().as_str(),
            container.name.as_deref()
        ),
        ("a;b", Some("7"))
    );
    assert_eq!(
        (fresh.vmid.get(), fresh.status, &fresh.name),
        (101, Power::Unknown, &None)
    );
    assert_eq!(resources.hosts[0].maxmem, 64_000_000_000);
}

#[tokio::test]
async fn a_listed_task_runs_until_it_has_an_end() {
    let mock = Mock::always(Answer::data(json!([
        {"upid": UPID},
        {"upid": UPID, "status": "RUNNING"},
        {"upid": UPID, "status": "OK", "endtime": "9"},
        {"upid": UPID, "endtime": 9},
    ])))
    .await;
    let tasks = mock.client().cluster_tasks().await.unwrap();
    assert!(tasks[0].state.is_running() && tasks[1].state.is_running());
    assert_eq!(tasks[2].state, TaskState::Succeeded { warnings: 0 });
    assert!(matches!(tasks[3].state, TaskState::Failed(_)));
}

#[tokio::test]
async fn the_vmid_range_excludes_its_upper_bound() {
    for (options, lower, upper) in [
        (json!({}), 100, 999_999),
        (json!({"next-id": {"lower": "200", "upper": 300}}), 200, 299),
        (json!({"next-id": "upper=1000000000"}), 100, 999_999_999),
    ] {
        let mock = Mock::always(Answer::data(options)).await;
        let range = mock.client().vmid_range().await.unwrap();
        assert_eq!(range, VmId::new(lower).unwrap()..=VmId::new(upper).unwrap());
    }
}

#[tokio::test]
async fn a_guests_refusal_is_an_error() {
    let refusal = json!({"result": {"error": {"desc": "Command is disabled"}}});
    let mock = Mock::always(Answer::data(refusal)).await;
    let error = mock.client().agent_ping(&node(), VM).await.unwrap_err();
    assert!(error.message().contains("Command is disabled"));
}

#[tokio::test]
async fn the_observer_hears_of_every_request() {
    let mock = Mock::always(Answer::data(json!(UPID))).await;
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let client = Client::new(Settings {
        observer: Some(Arc::new(move |call, _, kind| {
            log.lock().push((call, kind.cloned()))
        })),
        ..settings(&[&mock.url])
    })
    .unwrap();
    client.start(&node(), VM).await.unwrap();
    client.version().await.unwrap_err();
    assert_eq!(
        *heard.lock(),
        [("start", None), ("version", Some(BadReply))]
    );
}
