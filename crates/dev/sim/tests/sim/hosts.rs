//! Hosts that hang, die or lose corosync, and uploads from one host to another.

use capve_sim::{Storage, StorageKind, VmSpec};
use futures::future::join_all;
use serde_json::json;

use crate::support::{Api, CLONE, CONFIG, START, STATUS, STOP, VM, fast, send, until, vm};

#[tokio::test]
async fn a_host_without_corosync_claims_quorum_and_misses_new_guests() {
    let api = Api::start(fast().vm(vm().running())).await;
    api.sim.stop_corosync("pve1").unwrap();
    api.sim.add_vm(VmSpec::new(101, "pve2", "ceph")).unwrap();
    let status = api.get("/cluster/status").await.data();
    assert_eq!(
        json!([status[0]["quorate"], status[2]["online"]]),
        json!([1, 1])
    );
    assert_eq!(api.resource(101).await, json!(null));
    let row = api.get("/cluster/ha/status/current").await.data()[0].clone();
    assert_eq!(json!([row["type"], row["quorate"]]), json!(["quorum", 0]));
    api.put("/nodes/pve2/qemu/101/config", &[("cores", "1")])
        .await
        .data();

    let other = api.via("pve2");
    assert_eq!(other.get("/cluster/status").await.data()[1]["online"], 0);
    assert_eq!(
        other.get("/cluster/ha/status/current").await.data()[0]["quorate"],
        1
    );

    let denied =
        "unable to open file '/etc/pve/nodes/pve1/qemu-server/100.conf.tmp.1' - Permission denied";
    api.put(CONFIG, &[("cores", "1")]).await.is(500, denied);
    assert_eq!(api.run(CONFIG, &[("cores", "1")]).await, denied);
    assert_eq!(api.run(STOP, &[]).await, "OK");
    assert_eq!(api.get(STATUS).await.data()["status"], "stopped");
    api.post(START, &[])
        .await
        .is(500, "cluster not ready - no quorum?");
    assert_eq!(api.destroy(VM).await, denied);
    assert!(
        api.last_log()
            .contains("cfs-lock 'storage-ceph' error: no quorum!")
    );

    api.sim.reconnect("pve1").unwrap();
    assert_eq!(api.resource(101).await["node"], "pve2");
    assert_eq!(api.run(CLONE, &[("newid", "102")]).await, "OK");
}

#[tokio::test]
async fn a_host_that_hangs_is_online_and_runs_its_calls_when_it_recovers() {
    let api = Api::start(fast().vm(vm())).await;
    api.sim.hang_host("pve1", true).unwrap();
    let direct = tokio::spawn(send(api.request("GET", "/version")));
    let (other, asked) = (api.via("pve2"), api.sim.now());
    other
        .put(CONFIG, &[("cores", "7")])
        .await
        .is(596, "Connection timed out");
    assert!(api.sim.now() - asked >= 30.0);
    assert_eq!(other.get("/nodes").await.data()[0]["status"], "online");
    assert!(!direct.is_finished());
    assert_eq!(api.value(100, "cores").unwrap(), "2");

    api.sim.hang_host("pve1", false).unwrap();
    direct.await.unwrap().unwrap().data();
    until(|| api.value(100, "cores").unwrap() == "7").await;
}

#[tokio::test]
async fn a_host_that_has_just_died_is_silent_before_it_has_no_route() {
    let api = Api::start(fast().time_scale(10.0)).await;
    api.get("/version").await.data();
    api.sim.host_down("pve2").unwrap();
    for (reason, seconds) in [("Connection timed out", 30.0), ("No route to host", 3.0)] {
        let asked = api.sim.now();
        api.get("/nodes/pve2/status").await.is(595, reason);
        assert!(api.sim.now() - asked >= seconds);
    }
}

/// The number of uploads that are cut off when so many arrive at once.
async fn cut_off(api: &Api, host: &str, count: usize) -> usize {
    let upload = async |n| {
        api.try_upload(host, "local", &format!("{host}-{n}.iso"), b"data")
            .await
    };
    let replies = join_all((0..count).map(upload)).await;
    replies.iter().filter(|reply| reply.is_err()).count()
}

#[tokio::test]
async fn uploads_to_another_host_are_cut_off_once_they_outnumber_the_workers() {
    let api = Api::start(fast().time_scale(20.0)).await;
    for host in ["pve1", "localhost"] {
        assert_eq!(cut_off(&api, host, 12).await, 0);
    }
    assert_eq!(cut_off(&api, "pve2", 3).await, 0);

    // Longer times, so that these all arrive before the first is done, however slow the machine.
    api.sim
        .set_timings(|timings| (timings.upload_ssh, timings.upload_timeout) = (60.0, 61.0));
    assert_eq!(cut_off(&api, "pve3", 12).await, 9);
    until(|| api.sim.running_tasks() == 0).await;
    let isos = api.sim.snapshot().isos;
    let count = |host| {
        isos.iter()
            .filter(|iso| iso.host.as_deref() == Some(host))
            .count()
    };
    assert_eq!(["pve1", "pve2", "pve3"].map(count), [24, 3, 3]);
}

#[tokio::test]
async fn a_silent_storage_cuts_off_every_upload_through_another_host() {
    let api =
        Api::start(fast().storage(Storage::new("backups", StorageKind::Pbs).hosts(&["pve2"])))
            .await;
    api.sim.silence_storage("backups", true).unwrap();
    assert_eq!(cut_off(&api, "pve2", 1).await, 1);
    until(|| {
        api.sim
            .snapshot()
            .tasks
            .iter()
            .any(|task| task.ended.is_some())
    })
    .await;
    assert!(api.sim.snapshot().isos.is_empty());
    assert_eq!(cut_off(&api, "pve3", 1).await, 0);
    assert_eq!(cut_off(&api.via("pve2"), "pve2", 1).await, 0);

    let asked = api.sim.now();
    assert_eq!(
        api.get("/nodes/pve2/storage/backups/status").await.data()["active"],
        0
    );
    assert!(api.sim.now() - asked >= 7.0);
}

#[tokio::test]
async fn uploads_and_migrations_need_ssh() {
    let api = Api::start(fast().vm(vm())).await;
    api.sim.break_ssh("pve2", true).unwrap();
    let refusal = api.upload("pve2", "local", "a.iso", b"data").await.reason;
    assert!(
        refusal.starts_with("can't activate storage 'local' on node 'pve2': command '/usr/bin/ssh")
    );
    assert_eq!(
        api.run(&format!("{VM}/migrate"), &[("target", "pve2")])
            .await,
        "migration aborted"
    );
    assert!(
        api.last_log()
            .contains("Can't connect to destination address using public key")
    );
    assert_eq!(api.value(100, "lock"), None);
}

#[tokio::test]
async fn the_cause_of_a_failed_download_is_only_in_its_log() {
    let api = Api::start(fast()).await;
    let params = [
        ("url", "https://images.example/a"),
        ("content", "import"),
        ("filename", "a.raw"),
    ];
    assert_eq!(
        api.run("/nodes/pve1/storage/local/download-url", &params)
            .await,
        "download failed: exit code 8"
    );
    assert!(api.last_log().contains("ERROR 404"));
}
