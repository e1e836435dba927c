//! The HA manager's pace and its `error` state, and a cluster between releases 8 and 9.

use serde_json::json;

use crate::support::{Api, START, STATUS, STOP, VM, fast, until, vm};

const RESOURCE: &str = "/cluster/ha/resources/vm:100";

async fn reaches_state(api: &Api, state: &str) {
    until(|| {
        api.sim
            .snapshot()
            .ha
            .states
            .get("vm:100")
            .is_some_and(|now| now == state)
    })
    .await;
}

async fn managed() -> Api {
    let api = Api::start(fast().vm(vm().running())).await;
    api.sim.add_to_ha(100).unwrap();
    reaches_state(&api, "started").await;
    api
}

#[tokio::test]
async fn a_stop_under_ha_takes_tens_of_seconds() {
    let api = Api::start(fast().vm(vm().running())).await;
    let asked = api.sim.now();
    api.post(
        "/cluster/ha/resources",
        &[("sid", "vm:100"), ("state", "stopped")],
    )
    .await
    .data();
    until(|| !api.sim.vm(100).unwrap().running).await;
    assert!(api.sim.now() - asked >= 22.0);
    assert_eq!(
        api.get(STATUS).await.data()["ha"],
        json!({"managed": 1, "state": "stopped"})
    );
}

#[tokio::test]
async fn a_resource_in_error_refuses_requests_until_it_is_removed() {
    let api = managed().await;
    api.sim.fail_in_ha(100).unwrap();
    let refusal = "service 'vm:100' in error state, must be disabled and fixed first";
    assert_eq!(api.get(STATUS).await.data()["ha"]["state"], "error");
    assert_eq!(api.resource(100).await["hastate"], "error");
    assert_eq!(
        api.run(STOP, &[]).await,
        "command 'ha-manager crm-command stop vm:100 0' failed: exit code 255"
    );
    assert!(api.last_log().contains(refusal));
    assert_eq!(
        api.run(START, &[]).await,
        "command 'ha-manager set vm:100 --state started' failed: exit code 255"
    );
    api.put(RESOURCE, &[("state", "stopped")])
        .await
        .is(500, refusal);
    api.delete(&format!("{VM}?purge=1"))
        .await
        .is(500, "VM 100 is running - destroy failed");

    api.delete(RESOURCE).await.data();
    assert_eq!(api.run(STOP, &[]).await, "OK");
    assert_eq!(api.destroy(VM).await, "OK");
}

#[tokio::test]
async fn a_stop_that_meets_a_backup_ends_in_error_until_the_resource_is_disabled() {
    let api = managed().await;
    let backup = api.sim.begin_backup(100).unwrap();
    assert_eq!(api.run(STOP, &[]).await, "OK");
    reaches_state(&api, "error").await;
    backup.finish().unwrap();
    assert!(api.sim.vm(100).unwrap().running);
    api.put(RESOURCE, &[("state", "disabled")]).await.data();
    until(|| !api.sim.vm(100).unwrap().running).await;
}

#[tokio::test]
async fn a_resource_that_cannot_start_ends_in_error() {
    let api = Api::start(fast().vm(vm().set("net0", "virtio,bridge=gone"))).await;
    api.sim.add_to_ha(100).unwrap();
    reaches_state(&api, "error").await;
    assert_eq!(api.sim.vm(100).unwrap().refused_boots.len(), 4);
    api.sim.add_bridge("pve1", "gone").unwrap();
    api.sim.recover_in_ha(100).unwrap();
    until(|| api.sim.vm(100).unwrap().running).await;
}

#[tokio::test]
async fn rules_are_refused_while_groups_from_release_8_remain() {
    let api = managed().await;
    api.sim.add_ha_group("old", &["pve1"]);
    let rule = [
        ("rule", "new"),
        ("type", "node-affinity"),
        ("resources", "vm:100"),
        ("nodes", "pve1"),
    ];
    api.post("/cluster/ha/rules", &rule).await.is(
        500,
        "cannot create ha rule: ha groups have not been migrated yet",
    );
    api.post("/cluster/ha/groups", &[("group", "new"), ("nodes", "pve2")])
        .await
        .data();
    api.put(RESOURCE, &[("group", "new")]).await.data();

    api.sim.migrate_ha_groups();
    assert_eq!(api.get("/cluster/ha/groups").await.status, 500);
    let rules = api.get("/cluster/ha/rules").await.data();
    assert_eq!(
        json!([rules[0]["rule"], rules[0]["resources"], rules[1]]),
        json!(["ha-group-new", "vm:100", null])
    );
}
