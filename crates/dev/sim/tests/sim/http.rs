//! The habits of Proxmox's HTTP server.

use proptest::prelude::{Strategy, any};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::support::{Api, CONFIG, eventually, fast, seed, send, vm};

#[tokio::test]
async fn errors_are_in_the_status_line() {
    let api = Api::start(fast()).await;
    let missing = "Configuration file 'nodes/pve1/qemu-server/100.conf' does not exist";
    let reply = api.get(CONFIG).await;
    reply.is(500, missing);
    assert_eq!(
        reply.body,
        json!({"data": null, "message": format!("{missing}\n")})
    );
    api.get("/nothing")
        .await
        .is(501, "Method 'GET /nothing' not implemented");
    api.get("/version?verbose=1")
        .await
        .refuses("verbose", "property is not defined");
    assert!(
        api.get("/nodes/pve9/status")
            .await
            .reason
            .starts_with("hostname lookup 'pve9' failed")
    );
}

#[tokio::test]
async fn bodies_are_decoded_with_the_quirks_of_proxmox() {
    let api = Api::start(fast().vm(vm())).await;
    let raw = async |method, kind, body: String| {
        send(
            api.request(method, CONFIG)
                .header("Content-Type", kind)
                .body(body),
        )
        .await
        .unwrap()
    };
    let form = "application/x-www-form-urlencoded";
    raw("PUT", form, "tags=a;b".into())
        .await
        .refuses("b", "property is not defined");
    raw("PUT", form, "x".repeat(600_000))
        .await
        .is(501, "for data too large");
    raw("PATCH", form, String::new())
        .await
        .is(501, "method 'PATCH' not available");
    raw("DELETE", form, "a=1".into())
        .await
        .is(501, "Unexpected content for method 'DELETE'");
    assert_eq!(raw("PUT", "text/plain", "a".into()).await.status, 506);
    assert_eq!(
        raw("PUT", "application/json", String::new()).await.status,
        500
    );
    raw(
        "PUT",
        "application/json",
        json!({"onboot": true, "cores": 3}).to_string(),
    )
    .await
    .data();
    assert_eq!(
        [
            api.value(100, "onboot").unwrap(),
            api.value(100, "cores").unwrap()
        ],
        ["1", "3"]
    );
}

#[tokio::test]
async fn the_simulator_stops_with_its_last_handle() {
    let api = Api::start(fast()).await;
    api.get("/version").await.data();
    let request = api.request("GET", "/version");
    drop(api);
    eventually(async || send(request.try_clone().unwrap()).await.err()).await;
}

#[tokio::test]
async fn arbitrary_values_and_damaged_isos_break_nothing() {
    let api = Api::start(fast().vm(vm())).await;
    let mut runner = TestRunner::deterministic();
    let values = "(ceph:|virtio|order=|size=|file=|[,;=:/. ]|[0-9]{1,22}|scsi0|G|é){0,6}";
    let keys = [
        "scsi1", "ide0", "net0", "boot", "memory", "cores", "tags", "delete", "smbios1",
    ];
    for key in keys.iter().cycle().take(180) {
        let value = values.new_tree(&mut runner).unwrap().current();
        let reply = api.put(CONFIG, &[(key, &value)]).await;
        assert!(
            matches!(reply.status, 200 | 400 | 500),
            "{key}={value}: {reply:?}"
        );
        api.resource(100).await;
    }
    let whole = seed();
    let damage = proptest::collection::vec((16 * 2048..40 * 2048usize, any::<u8>()), 400);
    let readable = (0..50).filter(|_| {
        let mut iso = whole.clone();
        damage
            .new_tree(&mut runner)
            .unwrap()
            .current()
            .into_iter()
            .for_each(|(at, byte)| iso[at] = byte);
        api.sim.add_iso("pve1", "local:iso/a.iso", iso).unwrap();
        api.sim.snapshot().isos[0].seed().is_some()
    });
    assert!((1..50).contains(&readable.count()));
}
