//! Injected faults, and the request log.

use std::time::Duration;

use capve_sim::{BadReply, Fault, Gate, Rule};

use crate::support::{Api, CONFIG, START, fast, send, until, vm};

const CONFIG_ROUTE: &str = "/nodes/{node}/qemu/{vmid}/config";

#[tokio::test]
async fn each_fault_runs_the_call_or_does_not() {
    let api = Api::start(fast().vm(vm())).await;
    for (fault, status, runs) in [
        (Fault::refuse(503, "busy"), Some(503), false),
        (Fault::fail_after(596, "lost"), Some(596), true),
        (Fault::DropBefore, None, false),
        (Fault::DropAfter, None, true),
        (Fault::Delay(1.0), Some(200), true),
        (Fault::Reply(BadReply::Html), Some(200), true),
    ] {
        api.sim.rename(100, "old").unwrap();
        api.sim
            .inject(Rule::on("PUT", CONFIG_ROUTE, fault.clone()))
            .unwrap();
        let reply = send(api.request("PUT", CONFIG).form(&[("name", "new")])).await;
        assert_eq!(reply.ok().map(|reply| reply.status), status, "{fault:?}");
        assert_eq!(api.value(100, "name").unwrap() == "new", runs, "{fault:?}");
        let logged = api.sim.fired().pop().unwrap();
        let hit = runs.then_some(api.sim.vm(100).unwrap().incarnation);
        assert_eq!(
            (logged.status, logged.incarnation, logged.param("name")),
            (status, hit, Some("new"))
        );
    }
}

#[tokio::test]
async fn rules_count_matches_and_the_hook_comes_after_them() {
    let api = Api::start(fast().vm(vm())).await;
    assert!(
        api.sim
            .inject(Rule::on("GET", "/nodes/pve1/typo", Fault::DropBefore))
            .is_err()
    );
    api.sim
        .inject(Rule::any(Fault::refuse(502, "other")).vmid(101).always())
        .unwrap();
    api.sim
        .inject(
            Rule::any(Fault::refuse(503, "rule"))
                .node("pve1")
                .nth(2)
                .times(2),
        )
        .unwrap();
    api.sim
        .set_hook(|request| (request.index >= 2).then(|| Fault::refuse(504, "hook")));
    for status in [200, 503, 503, 504] {
        assert_eq!(api.get(CONFIG).await.status, status);
    }
    api.sim.clear_faults();
    api.get(CONFIG).await.data();
}

#[tokio::test]
async fn a_held_call_runs_after_its_client_has_gone() {
    let api = Api::start(fast().vm(vm())).await;
    let gate = Gate::new();
    api.sim
        .inject(Rule::any(Fault::HoldBefore(gate.clone())))
        .unwrap();
    tokio::select! {
        reply = api.put(CONFIG, &[("name", "late")]) => panic!("it was answered: {reply:?}"),
        () = gate.reached() => {}
    }
    assert_eq!(api.get(CONFIG).await.data()["name"], "vm-100");
    gate.release();
    until(|| api.value(100, "name").unwrap() == "late").await;
}

#[tokio::test]
async fn a_stale_read_repeats_the_previous_answer() {
    let api = Api::start(fast().vm(vm())).await;
    api.sim.inject(Rule::any(Fault::Stale).times(2)).unwrap();
    api.get(CONFIG).await.data();
    api.sim.rename(100, "new").unwrap();
    for name in ["vm-100", "new"] {
        assert_eq!(api.get(CONFIG).await.data()["name"], name);
    }
    assert_eq!(api.sim.fired().len(), 1);
}

#[tokio::test]
async fn endless_and_stalled_replies_do_not_end() {
    let api = Api::start(fast()).await;
    api.sim
        .inject(Rule::any(Fault::Reply(BadReply::Endless)))
        .unwrap();
    let mut response = api.request("GET", "/version").send().await.unwrap();
    let mut read = 0;
    while read < 4 << 20 {
        read += response.chunk().await.unwrap().unwrap().len();
    }
    drop(response);
    api.sim
        .inject(Rule::any(Fault::Reply(BadReply::Stalled)))
        .unwrap();
    let response = api.request("GET", "/version").send().await.unwrap();
    assert!(
        tokio::time::timeout(Duration::from_millis(100), response.bytes())
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_late_call_lands_after_its_failure_was_reported() {
    let api = Api::start(fast().vm(vm())).await;
    api.sim.inject(Rule::any(Fault::Late(12.0))).unwrap();
    let asked = api.sim.now();
    api.post(START, &[]).await.is(596, "Connection timed out");
    until(|| api.sim.vm(100).unwrap().running).await;
    assert!(api.sim.snapshot().tasks[0].started - asked >= 12.0);
    let incarnation = api.sim.vm(100).unwrap().incarnation;
    assert_eq!(api.sim.requests()[0].incarnation, Some(incarnation));
}
