//! The inventory, hosts that fail, quorum and HA.

use capve_sim::{Fault, Gate, Rule, TaskFault, Timings, Version, VmSpec};
use serde_json::json;

use crate::support::{Api, CLONE, eventually, fast, send, until, vm};

#[tokio::test]
async fn statistics_lag_behind_the_list_of_guests() {
    let slow = Timings {
        statistics: 1e9,
        ..Timings::default()
    };
    let api = Api::start(fast().timings(slow).vm(vm())).await;
    api.sim.remove_vm(100).unwrap();
    for newid in ["100", "101"] {
        assert_eq!(
            api.run(CLONE, &[("newid", newid), ("name", "new")]).await,
            "OK"
        );
    }
    assert_eq!(
        api.resource(100).await["name"],
        "vm-100",
        "a reused ID shows its predecessor"
    );
    let fresh = api.resource(101).await;
    assert_eq!(
        json!([fresh["node"], fresh["status"], fresh["name"]]),
        json!(["pve1", "unknown", null])
    );
    assert_eq!(api.get("/cluster/nextid").await.data(), "102");

    api.sim.set_timings(|timings| timings.statistics = 10.0);
    eventually(async || (api.resource(101).await["name"] == "new").then_some(())).await;
}

#[tokio::test]
async fn a_dead_host_takes_its_guests_and_tasks_with_it() {
    let api = Api::start(fast().vm(vm().set("onboot", "1").running())).await;
    let gate = Gate::new();
    api.sim
        .inject(Rule::any(Fault::Task(TaskFault::Hold(gate.clone()))))
        .unwrap();
    let clone = api.post(CLONE, &[("newid", "101")]).await;
    gate.reached().await;
    api.sim.host_down("pve1").unwrap();

    assert!(send(api.request("GET", "/version")).await.is_err());
    let other = api.via("pve2");
    assert_eq!(other.get("/nodes/pve1/qemu/100/config").await.status, 595);
    assert_eq!(other.get("/nodes").await.data()[0]["status"], "offline");
    assert!(!api.sim.vm(100).unwrap().running);

    api.sim.host_up("pve1").unwrap();
    assert_eq!(other.finish(clone).await, "unexpected status");
    assert_eq!(api.value(101, "lock").unwrap(), "clone");
    let vm = api.sim.vm(100).unwrap();
    assert!(vm.running);
    assert!(vm.boots.last().unwrap().is_autostart);
}

#[tokio::test]
async fn a_host_that_is_cut_off_calls_a_taken_id_free() {
    let api = Api::start(fast()).await;
    api.sim.cut_off("pve3").unwrap();
    api.sim.take_vmid(100).unwrap();
    let alone = api.via("pve3");
    assert_eq!(alone.get("/cluster/nextid?vmid=100").await.data(), "100");
    assert_eq!(alone.get("/cluster/status").await.data()[0]["quorate"], 0);
    assert_eq!(alone.post(CLONE, &[("newid", "101")]).await.status, 595);
    assert_eq!(api.get("/cluster/status").await.data()[0]["quorate"], 1);

    api.sim.reconnect("pve3").unwrap();
    assert_eq!(alone.get("/cluster/nextid?vmid=100").await.status, 400);
    api.sim.set_quorum(false);
    api.post(CLONE, &[("newid", "101")])
        .await
        .is(500, "cluster not ready - no quorum?");
}

#[tokio::test]
async fn task_lists_default_to_finished_tasks() {
    let api = Api::start(fast()).await;
    assert_eq!(api.run(CLONE, &[("newid", "100")]).await, "OK");
    api.sim
        .inject(Rule::any(Fault::Task(TaskFault::Hold(Gate::new()))))
        .unwrap();
    api.post(CLONE, &[("newid", "101")]).await.data();
    let statuses = async |query: &str| {
        let tasks = api.get(&format!("/nodes/pve1/tasks{query}")).await.data();
        json!(Vec::from_iter(
            tasks.as_array().unwrap().iter().map(|task| &task["status"])
        ))
    };
    assert_eq!(statuses("").await, json!(["OK"]));
    assert_eq!(
        statuses("?source=all&vmid=9000").await,
        json!(["RUNNING", "OK"])
    );
    assert_eq!(
        statuses("?source=active&typefilter=qmstart").await,
        json!([])
    );
}

#[tokio::test]
async fn ha_starts_a_resource_and_recovers_it_on_an_allowed_host() {
    let api = Api::start(fast().version(Version::Pve8).vm(vm())).await;
    api.post(
        "/cluster/ha/groups",
        &[("group", "ends"), ("nodes", "pve1,pve3")],
    )
    .await
    .data();
    let resource = [("sid", "vm:100"), ("group", "ends")];
    api.post("/cluster/ha/resources", &resource).await.data();
    api.post("/cluster/ha/resources", &resource).await.is(
        500,
        "create resource failed: resource ID 'vm:100' already defined",
    );
    assert_eq!(api.get("/cluster/ha/rules").await.status, 501);
    until(|| api.sim.vm(100).unwrap().running).await;
    api.sim.host_down("pve1").unwrap();
    until(|| {
        api.sim
            .vm(100)
            .is_some_and(|vm| vm.running && vm.host == "pve3")
    })
    .await;
}

#[tokio::test]
async fn ha_rules_need_managed_members_and_go_with_the_last() {
    let api = Api::start(fast().vm(vm()).vm(VmSpec::new(101, "pve2", "ceph"))).await;
    assert!(
        api.get("/cluster/ha/groups")
            .await
            .reason
            .ends_with("migrated to rules")
    );
    let apart = async |members| {
        let params = [
            ("rule", "apart"),
            ("type", "resource-affinity"),
            ("affinity", "negative"),
            ("resources", members),
        ];
        api.post("/cluster/ha/rules", &params).await
    };
    apart("vm:100").await.is(
        500,
        "create ha rule failed: cannot use unmanaged resource(s) vm:100.",
    );
    for vmid in [100, 101] {
        api.sim.add_to_ha(vmid).unwrap();
    }
    apart("vm:100")
        .await
        .is(500, "create ha rule failed: 400 Rule 'apart' is invalid.");
    apart("vm:100,vm:101").await.data();
    for sid in ["vm:100", "101"] {
        assert_eq!(api.sim.snapshot().ha.rules.len(), 1);
        api.delete(&format!("/cluster/ha/resources/{sid}"))
            .await
            .data();
    }
    assert!(api.sim.snapshot().ha.rules.is_empty());

    api.sim.set_maintenance("pve2", true).unwrap();
    assert_eq!(
        api.get("/cluster/resources?type=node").await.data()[1]["hastate"],
        "maintenance"
    );
    let status = api.get("/cluster/ha/status/manager_status").await.data();
    assert_eq!(
        status["manager_status"]["node_status"]["pve2"],
        "maintenance"
    );
}
