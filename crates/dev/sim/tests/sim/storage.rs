//! Uploads, downloads and imports.

use capve_sim::{Download, Fault, Rule, Storage, StorageKind, TaskFault};
use reqwest::multipart::{Form, Part};

use crate::support::{Api, fast, send, sha256};

const UPLOAD: &str = "/nodes/pve1/storage/local/upload";

#[tokio::test]
async fn an_upload_is_a_task_of_the_host_that_received_it() {
    let api = Api::start(fast()).await;
    let reply = api.upload("pve2", "local", "my seed.iso", b"data").await;
    let upid = reply.body["data"].as_str().unwrap().to_owned();
    assert!(upid.starts_with("UPID:pve1:"));
    assert_eq!(api.finish(reply).await, "OK");
    api.get(&format!("/nodes/pve2/tasks/{upid}/status"))
        .await
        .refuses("upid", "no such task");

    let listed = async |host| {
        api.get(&format!("/nodes/{host}/storage/local/content"))
            .await
            .data()
    };
    assert_eq!(listed("pve2").await[0]["volid"], "local:iso/my_seed.iso");
    assert!(listed("pve1").await[0].is_null());
    for _ in 0..2 {
        assert_eq!(
            api.destroy("/nodes/pve2/storage/local/content/local:iso%2Fmy_seed.iso")
                .await,
            "OK"
        );
    }
    assert!(api.sim.snapshot().isos.is_empty());
}

#[tokio::test]
async fn uploads_are_as_strict_as_in_proxmox() {
    let api = Api::start(fast()).await;
    api.upload("pve1", "ceph", "a.iso", b"x")
        .await
        .is(500, "can't upload to storage type 'rbd'");
    api.upload("pve1", "local", "a.txt", b"x")
        .await
        .refuses("filename", "wrong file extension");

    let upload = async |form| {
        send(api.request("POST", UPLOAD).multipart(form))
            .await
            .unwrap()
    };
    let file = || Part::bytes(b"x".to_vec()).file_name("a.iso");
    let start = || Form::new().text("content", "iso");
    let reordered = start()
        .text("checksum", sha256(b"x"))
        .text("checksum-algorithm", "sha256");
    let reply = upload(reordered.part("filename", file())).await;
    assert_eq!((reply.status, reply.body.is_null()), (400, true));

    let checked = start()
        .text("checksum-algorithm", "sha256")
        .text("checksum", sha256(b"x"));
    let corrupted = upload(checked.part("filename", file()).text("late", "field")).await;
    assert!(api.finish(corrupted).await.starts_with("checksum mismatch"));
}

#[tokio::test]
async fn a_failed_upload_removes_the_file_and_a_killed_one_leaves_a_part() {
    let api = Api::start(fast()).await;
    api.sim.add_iso("pve1", "local:iso/a.iso", b"old").unwrap();
    for (fault, sizes) in [
        (TaskFault::FailMidway("disk error".into()), vec![]),
        (TaskFault::Killed, vec![2]),
    ] {
        api.sim.inject(Rule::any(Fault::Task(fault))).unwrap();
        assert_ne!(
            api.finish(api.upload("pve1", "local", "a.iso", b"data").await)
                .await,
            "OK"
        );
        assert_eq!(
            Vec::from_iter(api.sim.snapshot().isos.iter().map(|iso| iso.size)),
            sizes
        );
    }
}

#[tokio::test]
async fn a_downloaded_image_becomes_a_template() {
    let api = Api::start(fast().without_vms()).await;
    let url = "https://images.example/a.qcow2";
    api.sim.add_download(url, Download::new("image"));
    let download = async |filename, checksum: &str| {
        let params = [
            ("url", url),
            ("content", "import"),
            ("filename", filename),
            ("checksum-algorithm", "sha256"),
            ("checksum", checksum),
        ];
        api.post("/nodes/pve1/storage/local/download-url", &params)
            .await
    };
    let checksum = sha256(b"image");
    download("a.img", &checksum)
        .await
        .refuses("filename", "wrong extension");
    assert!(
        api.finish(download("a.qcow2", "00").await)
            .await
            .starts_with("checksum mismatch")
    );
    api.sim
        .add_storage(Storage::new("local", StorageKind::Dir).size_gib(0));
    assert!(
        api.finish(download("a.qcow2", &checksum).await)
            .await
            .ends_with("No space left on device")
    );
    assert!(api.sim.snapshot().imports.is_empty());
    api.sim.add_storage(Storage::new("local", StorageKind::Dir));
    assert_eq!(api.finish(download("a.qcow2", &checksum).await).await, "OK");

    let params = [
        ("vmid", "200"),
        ("scsi0", "local-lvm:0,import-from=local:import/a.qcow2"),
    ];
    api.sim
        .inject(Rule::any(Fault::task_fails("no luck")))
        .unwrap();
    assert_eq!(
        api.run("/nodes/pve1/qemu", &params).await,
        "unable to create VM 200 - no luck"
    );
    assert_eq!(api.run("/nodes/pve1/qemu", &params).await, "OK");
    let again = api.post("/nodes/pve1/qemu", &params).await;
    again.is(
        500,
        "unable to create VM 200 - VM 200 already exists on node 'pve1'",
    );
    assert_eq!(api.run("/nodes/pve1/qemu/200/template", &[]).await, "OK");
    assert_eq!(
        api.value(200, "scsi0").unwrap(),
        "local-lvm:base-200-disk-0,size=2G"
    );
    assert_eq!(
        api.run("/nodes/pve1/qemu/200/clone", &[("newid", "100")])
            .await,
        "OK"
    );
    api.sim.start_vm(100).unwrap();
}
