//! Clones: their checks, stages, locks and debris.

use capve_sim::{Fault, Gate, Rule, Storage, StorageKind, TaskFault, VmSpec};
use futures::future::join_all;

use crate::support::{Api, CLONE, CLONE_ROUTE, Params, fast, task_path, until};

fn break_clone(api: &Api, fault: TaskFault) {
    api.sim
        .inject(Rule::on("POST", CLONE_ROUTE, Fault::Task(fault)))
        .unwrap();
}

#[tokio::test]
async fn a_clone_inherits_settings_but_not_identity() {
    let template = VmSpec::template(9000, "pve1", "ceph")
        .set("protection", "1")
        .set("tags", "k8s");
    let api = Api::start(
        fast()
            .pool("k8s")
            .vm(template.set("ide2", "ceph:cloudinit")),
    )
    .await;
    let params = [
        ("newid", "100"),
        ("name", "one"),
        ("target", "pve2"),
        ("pool", "k8s"),
    ];
    assert_eq!(api.run(CLONE, &params).await, "OK");

    let (source, clone) = (api.sim.vm(9000).unwrap(), api.sim.vm(100).unwrap());
    assert_eq!(
        (clone.host.as_str(), clone.pool.as_deref()),
        ("pve2", Some("k8s"))
    );
    assert_eq!(
        (clone.get("protection"), clone.get("tags")),
        (Some("1"), Some("k8s"))
    );
    assert_eq!(
        clone.get("scsi0"),
        Some("ceph:base-9000-disk-0/vm-100-disk-0,size=8G")
    );
    assert_eq!(
        clone.get("ide2"),
        Some("ceph:vm-100-cloudinit,media=cdrom,size=4M")
    );
    assert_eq!((clone.get("template"), clone.get("lock")), (None, None));
    for key in ["net0", "smbios1", "vmgenid"] {
        assert_ne!(clone.get(key), source.get(key));
    }
    api.sim.protect(9000, false).unwrap();
    let in_use = "base volume 'ceph:base-9000-disk-0' is still in use by linked cloned";
    assert_eq!(api.destroy("/nodes/pve1/qemu/9000").await, in_use);
}

#[tokio::test]
async fn a_clone_is_refused_in_the_words_of_proxmox() {
    let config = fast()
        .storage(Storage::new("thick", StorageKind::Lvm))
        .vm(VmSpec::template(9001, "pve1", "local-lvm"))
        .vm(VmSpec::template(9002, "pve1", "thick"))
        .vm(VmSpec::template(9003, "pve2", "ceph"));
    let api = Api::start(config).await;
    let cases: [(u32, Params, u16, &str); 8] = [
        (
            9003,
            &[],
            500,
            "unable to find configuration file for VM 9003 on node 'pve1'",
        ),
        (
            9000,
            &[("pool", "no")],
            403,
            "Permission check failed (pool 'no' does not exist)",
        ),
        (
            9000,
            &[("target", "PVE2")],
            500,
            "no such cluster node 'PVE2'",
        ),
        (
            9000,
            &[("storage", "ceph")],
            500,
            "parameter 'storage' not allowed for linked clones",
        ),
        (
            9000,
            &[("snapname", "old")],
            500,
            "snapshot 'old' does not exist",
        ),
        (
            9000,
            &[("storage", "local-lvm"), ("target", "pve2")],
            500,
            "can't clone to non-shared storage 'local-lvm'",
        ),
        (
            9001,
            &[("target", "pve2")],
            500,
            "can't clone VM to node 'pve2' (VM uses local storage)",
        ),
        (
            9002,
            &[],
            500,
            "Linked clone feature is not supported for 'thick:vm-9002-disk-0' (scsi0)",
        ),
    ];
    for (source, params, status, reason) in cases {
        let params = [params, &[("newid", "100")]].concat();
        api.post(&format!("/nodes/pve1/qemu/{source}/clone"), &params)
            .await
            .is(status, reason);
    }
    assert!(api.sim.snapshot().tasks.is_empty());
}

#[tokio::test]
async fn an_id_taken_elsewhere_fails_only_in_the_task() {
    let api = Api::start(
        fast()
            .vm(VmSpec::container(100, "pve1"))
            .vm(VmSpec::new(101, "pve1", "ceph")),
    )
    .await;
    assert!(
        api.run(CLONE, &[("newid", "100")])
            .await
            .ends_with("failed: File exists")
    );
    assert!(api.sim.vm(100).unwrap().container);
    let taken = "unable to create VM 101: config file already exists";
    api.post(CLONE, &[("newid", "101")]).await.is(500, taken);
}

#[tokio::test]
async fn a_full_clone_is_an_unnamed_placeholder_while_it_copies() {
    let api = Api::start(fast()).await;
    api.sim.set_timings(|timings| timings.full_copy = 1e9);
    let params = [
        ("newid", "100"),
        ("full", "1"),
        ("description", "mine"),
        ("target", "pve2"),
    ];
    let log = task_path(&api.post(CLONE, &params).await.data()) + "/log";
    until(|| api.sim.snapshot().tasks[0].log.len() == 3).await;

    let config = api.get("/nodes/pve1/qemu/100/config").await.data();
    assert_eq!(
        (&config["lock"], &config["description"]),
        (&"clone".into(), &" qmclone temporary file".into())
    );
    assert!(config["name"].is_null());
    api.get("/cluster/nextid?vmid=100")
        .await
        .refuses("vmid", "VM 100 already exists");
    let log = api.get(&log).await;
    assert_eq!(log.body["total"], 3);
    assert_eq!(log.data()[2]["t"], "transferred 0.0 GiB of 8.0 GiB (0.00%)");
}

#[tokio::test]
async fn a_clone_moves_and_joins_its_pool_last() {
    let api = Api::start(fast().pool("k8s")).await;
    let gate = Gate::new();
    break_clone(&api, TaskFault::Hold(gate.clone()));
    let params = [
        ("newid", "100"),
        ("description", "mine"),
        ("target", "pve2"),
        ("pool", "k8s"),
    ];
    let first = api.post(CLONE, &params).await;
    gate.reached().await;
    let vm = api.sim.vm(100).unwrap();
    assert_eq!(
        (vm.get("description"), vm.get("lock")),
        (Some("mine"), Some("clone"))
    );
    assert_eq!((vm.host.as_str(), vm.pool), ("pve1", None));
    gate.release();
    assert_eq!(api.finish(first).await, "OK");
}

#[tokio::test]
async fn failed_clones_leave_what_proxmox_leaves() {
    let api = Api::start(fast()).await;
    let clone = async |fault, newid| {
        break_clone(&api, fault);
        api.run(CLONE, &[("newid", newid), ("target", "pve2")])
            .await
    };
    assert_eq!(
        clone(TaskFault::FailMidway("disk error".into()), "100").await,
        "clone failed: disk error"
    );
    let timed_out = "clone failed: cfs-lock 'storage-ceph' error: got lock request timeout";
    assert_eq!(clone(TaskFault::LockTimeout, "100").await, timed_out);
    assert!(api.sim.vm(100).is_none());

    assert!(
        clone(TaskFault::Diskless, "101")
            .await
            .starts_with("clone failed")
    );
    let diskless = api.sim.vm(101).unwrap();
    assert_eq!(
        (diskless.host.as_str(), diskless.get("lock")),
        ("pve2", None)
    );
    assert_eq!(api.sim.snapshot().volumes.len(), 1);

    assert_eq!(clone(TaskFault::Killed, "102").await, "unexpected status");
    assert_eq!(
        api.destroy("/nodes/pve1/qemu/102").await,
        "VM is locked (clone)"
    );
    let unlock = api
        .put("/nodes/pve1/qemu/102/config", &[("delete", "lock")])
        .await;
    unlock.is(500, "only root can set 'lock' config");
    assert_eq!(api.sim.fired().len(), 4);
}

#[tokio::test]
async fn waiters_for_a_storage_lock_give_up_after_ten_attempts() {
    let api = Api::start(fast()).await;
    api.sim.set_timings(|timings| timings.lock_hold = 1e9);
    for newid in ["100", "101"] {
        api.post(CLONE, &[("newid", newid)]).await.data();
    }
    until(|| api.sim.counters().lock_timeouts == 1 && api.sim.running_tasks() == 1).await;
    let loser = api
        .sim
        .snapshot()
        .tasks
        .into_iter()
        .find(|task| task.ended.is_some())
        .unwrap();
    assert_eq!(
        loser
            .log
            .iter()
            .filter(|line| line.starts_with("trying to acquire"))
            .count(),
        9
    );
}

#[tokio::test]
async fn concurrent_copies_share_the_bandwidth() {
    let api = Api::start(fast()).await;
    api.sim
        .set_timings(|timings| (timings.full_copy, timings.lock_hold) = (100.0, 0.0));
    let clone = async |newid| api.run(CLONE, &[("newid", newid), ("full", "1")]).await;
    assert_eq!(join_all(["100", "101", "102"].map(clone)).await, ["OK"; 3]);
    let tasks = api.sim.snapshot().tasks;
    let last = tasks
        .iter()
        .filter_map(|task| task.ended)
        .fold(0.0, f64::max);
    assert!(last - tasks[0].started > 295.0, "{tasks:?}");
    assert!(api.sim.counters().peak_clones["ceph"] > 1);
}

#[tokio::test]
async fn a_local_clone_migrates_only_without_a_local_iso() {
    let api = Api::start(fast()).await;
    assert_eq!(
        api.run(
            CLONE,
            &[("newid", "100"), ("full", "1"), ("storage", "local-lvm")]
        )
        .await,
        "OK"
    );
    api.sim.add_iso("pve1", "local:iso/a.iso", b"iso").unwrap();
    api.sim
        .set_config(100, "ide0", "local:iso/a.iso,media=cdrom")
        .unwrap();
    let migrate = async || {
        api.run("/nodes/pve1/qemu/100/migrate", &[("target", "pve2")])
            .await
    };
    assert_eq!(migrate().await, "migration aborted");
    assert!(
        api.sim.snapshot().tasks[1]
            .log
            .concat()
            .contains("local cdrom image")
    );

    api.sim.unset_config(100, "ide0").unwrap();
    assert_eq!(migrate().await, "OK");
    let snapshot = api.sim.snapshot();
    assert_eq!(
        (
            snapshot.vms[&100].host.as_str(),
            snapshot.vms[&100].get("lock")
        ),
        ("pve2", None)
    );
    assert_eq!(
        (snapshot.volumes.len(), snapshot.orphaned_volumes().len()),
        (2, 0)
    );
}

/// The disks of VM 100, each with the task that stranded it.
fn disks_of_the_clone(api: &Api) -> Vec<Option<String>> {
    let disks = api.sim.snapshot().volumes.into_iter();
    let own = disks.filter(|disk| disk.vmid == Some(100));
    own.map(|disk| disk.stranded_by).collect()
}

#[tokio::test]
async fn a_clone_that_dies_while_copying_strands_its_disk() {
    let api = Api::start(fast()).await;
    api.sim.set_timings(|timings| timings.full_copy = 1e6);
    api.post(CLONE, &[("newid", "100"), ("full", "1")])
        .await
        .data();
    until(|| disks_of_the_clone(&api) == [None]).await;
    api.sim.host_down("pve1").unwrap();
    let upid = api.sim.snapshot().tasks[0].upid.clone();
    assert_eq!(disks_of_the_clone(&api), [Some(upid)]);
}

/// `vdisk_free` takes the storage's lock, which needs quorum only if the storage is shared.
#[tokio::test]
async fn a_clone_without_quorum_frees_only_local_disks() {
    for (storage, left) in [("ceph", vec![None]), ("local-lvm", vec![])] {
        let api = Api::start(fast()).await;
        let gate = Gate::new();
        break_clone(&api, TaskFault::Hold(gate.clone()));
        let params = [("newid", "100"), ("full", "1"), ("storage", storage)];
        let clone = api.post(CLONE, &params).await;
        gate.reached().await;
        api.sim.set_quorum(false);
        gate.release();
        assert!(api.finish(clone).await.ends_with("Permission denied"));
        assert_eq!(disks_of_the_clone(&api), left, "on {storage}");
        assert_eq!(api.value(100, "lock").unwrap(), "clone");
    }
}
