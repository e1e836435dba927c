//! What an administrator's clones, backups, restores and settings mean to a client.

use capve_sim::{Storage, StorageKind, TOKEN_ID, TagAccess, UserTags, Version, VmSpec};
use serde_json::json;

use crate::support::{Api, CLONE, CONFIG, START, STATUS, STOP, VM, fast, until, vm};

fn marked() -> VmSpec {
    vm().set("description", "notes").set("tags", "a")
}

#[tokio::test]
async fn a_clone_has_a_new_identity_and_a_restore_the_old_one() {
    let api = Api::start(fast().vm(marked())).await;
    api.sim.clone_vm(100, 101).unwrap();
    let archive = api.sim.archive(100).unwrap();
    let restore = api.sim.begin_restore(&archive, 102, "pve2").unwrap();
    assert_eq!(
        api.sim.vm(102).unwrap().config,
        [("lock".into(), "create".into())].into()
    );
    let active = api
        .get("/nodes/pve2/tasks?source=active&vmid=102")
        .await
        .data();
    assert_eq!(active[0]["type"], "qmrestore");
    restore.finish().unwrap();

    for (key, cloned) in [
        ("description", true),
        ("tags", true),
        ("smbios1", false),
        ("net0", false),
    ] {
        assert_eq!(api.value(101, key) == api.value(100, key), cloned, "{key}");
        assert_eq!(api.value(102, key), api.value(100, key), "{key}");
    }
    assert_eq!(
        api.value(102, "scsi0").unwrap(),
        "ceph:vm-102-disk-0,size=8G"
    );
    api.sim.remove_vm(100).unwrap();
    for vmid in [101, 102] {
        api.sim.start_vm(vmid).unwrap();
    }
}

#[tokio::test]
async fn a_stopped_vm_under_backup_has_a_paused_process_that_a_start_resumes() {
    let api = Api::start(fast().vm(vm())).await;
    let backup = api.sim.begin_backup(100).unwrap();
    let status = api.get(STATUS).await.data();
    assert_eq!(
        json!([status["status"], status["qmpstatus"], status["lock"]]),
        json!(["running", "prelaunch", "backup"])
    );
    assert_eq!(api.resource(100).await["status"], "prelaunch");
    assert_eq!(api.run(STOP, &[]).await, "VM is locked (backup)");
    api.delete(VM)
        .await
        .is(500, "VM 100 is running - destroy failed");
    backup.finish().unwrap();
    assert_eq!(api.get(STATUS).await.data()["status"], "stopped");

    let backup = api.sim.begin_backup(100).unwrap();
    assert_eq!(api.run(START, &[]).await, "OK");
    backup.finish().unwrap();
    assert_eq!(api.get(STATUS).await.data()["qmpstatus"], "running");
}

#[tokio::test]
async fn a_hibernated_vm_can_be_resumed_discarded_or_destroyed_but_not_changed() {
    let api = Api::start(fast().vm(vm().running())).await;
    let volumes = || api.sim.snapshot().volumes.len();
    api.sim.hibernate(100).unwrap();
    assert_eq!(volumes(), 3);
    api.put(CONFIG, &[("cores", "1")])
        .await
        .is(500, "VM is locked (suspended)");
    assert_eq!(api.run(STOP, &[]).await, "OK");
    assert_eq!(api.run(START, &[]).await, "OK");
    assert_eq!((volumes(), api.value(100, "lock")), (2, None));

    api.sim.hibernate(100).unwrap();
    api.put(CONFIG, &[("delete", "vmstate")]).await.data();
    assert_eq!((volumes(), api.value(100, "lock")), (2, None));

    api.sim.start_vm(100).unwrap();
    api.sim.hibernate(100).unwrap();
    assert_eq!(api.destroy(VM).await, "OK");
    assert_eq!(volumes(), 1);
}

#[tokio::test]
async fn a_migration_ends_with_its_lock_on_the_target_and_its_task_on_the_source() {
    let api = Api::start(fast().vm(vm())).await;
    let migration = api.sim.begin_migration(100, "pve2").unwrap();
    assert_eq!(
        api.get("/nodes/pve2/qemu/100/config").await.data()["lock"],
        "migrate"
    );
    assert_eq!(
        api.get("/nodes/pve2/tasks?source=active").await.data(),
        json!([])
    );
    assert_eq!(
        api.get("/nodes/pve1/tasks?source=active").await.data()[0]["type"],
        "qmigrate"
    );
    migration.kill();
    assert_eq!(
        (
            api.sim.running_tasks(),
            api.value(100, "lock").unwrap().as_str()
        ),
        (0, "migrate")
    );
}

#[tokio::test]
async fn replicas_go_with_their_job_but_outlive_a_purging_destroy() {
    for (version, path, privilege) in [
        (Version::Pve8, "/storage", "Datastore.Allocate"),
        (Version::Pve9, "/vms/100", "VM.Replicate"),
    ] {
        let config = fast()
            .version(version)
            .storage(Storage::new("tank", StorageKind::ZfsPool));
        let api = Api::start(config.vm(VmSpec::new(100, "pve1", "tank"))).await;
        let replicas = || api.sim.snapshot().orphaned_volumes().len();
        let job = format!(
            "/cluster/replication/{}",
            api.sim.replicate(100, "pve2").unwrap()
        );
        assert!(
            api.delete(VM)
                .await
                .reason
                .starts_with("There is a replication job '100-0'")
        );
        api.sim.revoke(TOKEN_ID, path, privilege).unwrap();
        assert_eq!(api.delete(&job).await.status, 403);
        api.sim.grant(TOKEN_ID, path, &[privilege]).unwrap();

        // The job stays for as long as its target cannot be reached.
        api.sim.host_down("pve2").unwrap();
        api.delete(&job).await.data();
        let jobs = api.get("/cluster/replication").await.data();
        assert_eq!(
            json!([jobs[0]["guest"], jobs[0]["remove_job"], replicas()]),
            json!([100, "full", 1])
        );
        api.sim.host_up("pve2").unwrap();
        until(|| api.sim.snapshot().replication.is_empty()).await;
        assert_eq!(replicas(), 0);

        api.sim.replicate(100, "pve2").unwrap();
        assert_eq!(api.destroy(&format!("{VM}?purge=1")).await, "OK");
        assert_eq!((api.sim.snapshot().replication.len(), replicas()), (0, 1));
    }
}

#[tokio::test]
async fn a_datacenter_can_refuse_tags_to_all_without_sys_modify() {
    let api = Api::start(fast().vm(marked())).await;
    let registered = ["a".to_owned()].into();
    api.sim.set_tag_access(TagAccess {
        registered,
        ..TagAccess::default()
    });
    api.sim.revoke(TOKEN_ID, "/", "Sys.Modify").unwrap();
    let refusal =
        |tag| format!("Permission check failed (/, Sys.Modify for modifying tag '{tag}')");
    api.put(CONFIG, &[("tags", "a;b")]).await.data();
    api.put(CONFIG, &[("delete", "tags")])
        .await
        .is(403, &refusal("a"));

    api.sim.set_tag_access(TagAccess {
        user_allow: UserTags::Existing,
        ..TagAccess::default()
    });
    assert_eq!(
        api.get("/cluster/options").await.data()["allowed-tags"],
        json!(["a", "b"])
    );
    assert_eq!(
        api.run(CONFIG, &[("tags", "a;c")]).await,
        format!("403 {}", refusal("c"))
    );
    api.sim.grant(TOKEN_ID, "/", &["Sys.Modify"]).unwrap();
    api.put(CONFIG, &[("tags", "a;c")]).await.data();
}

#[tokio::test]
async fn listing_a_ceph_pool_takes_time_for_every_image_and_fails_for_one() {
    let api =
        Api::start(fast().storage(Storage::new("ceph", StorageKind::Rbd).other_images(4000))).await;
    let listing = "/nodes/pve1/storage/ceph/content?vmid=100";
    api.sim.set_timings(|timings| timings.list_image /= 2.0);
    api.get("/version").await.data();
    let asked = api.sim.now();
    assert_eq!(api.get(listing).await.data(), json!([]));
    assert!(api.sim.now() - asked >= 25.0);
    api.sim.break_listing("ceph", true).unwrap();
    assert!(
        api.get(listing)
            .await
            .reason
            .contains("listing images failed")
    );
    assert_eq!(api.run(CLONE, &[("newid", "100")]).await, "OK");
}

#[tokio::test]
async fn a_plugin_names_its_own_volumes() {
    let api = Api::start(fast().storage(Storage::new("linstor", StorageKind::Drbd))).await;
    let full = [("newid", "100"), ("full", "1"), ("storage", "linstor")];
    assert_eq!(api.run(CLONE, &full).await, "OK");
    let listing = "/nodes/pve2/storage/linstor/content?vmid=100";
    let volid = api.get(listing).await.data()[0]["volid"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        volid.starts_with("linstor:pm-") && volid.ends_with("_100"),
        "{volid}"
    );
    assert_eq!(api.destroy(VM).await, "OK");
    assert_eq!(api.get(listing).await.data(), json!([]));
}

#[tokio::test]
async fn deleting_an_iso_that_is_gone_succeeds_but_needs_the_privilege() {
    let api = Api::start(fast()).await;
    let iso = "/nodes/pve1/storage/local/content/local:iso/gone.iso";
    assert_eq!(api.destroy(iso).await, "OK");
    assert!(
        api.last_log()
            .starts_with("disk image '/var/lib/vz/template/iso/gone.iso' does not exist")
    );
    api.sim.revoke(TOKEN_ID, "/", "Datastore.Allocate").unwrap();
    assert_eq!(api.delete(iso).await.status, 403);
}
