//! Calls about one VM.

use capve_proxmox::{ErrorKind::*, *};
use capve_sim::Download;
use sha2::{Digest, Sha256};

use super::{Bed, CONTAINER, RUNNING, TEMPLATE, id};
use crate::parse;

fn update(pairs: &[(&str, &str)]) -> ConfigUpdate {
    let mut update = ConfigUpdate::new();
    for (key, value) in pairs {
        update.set(key, value).unwrap();
    }
    update
}

/// Clone, migrate, configure, seed, start, ask the agent, stop and destroy.
pub async fn life(bed: &Bed) {
    let (client, pve1, pve2) = (&bed.client, parse("pve1"), parse::<NodeName>("pve2"));
    let (local, lvm) = (parse::<StorageId>("local"), parse::<StorageId>("local-lvm"));
    let vmid = client.next_id().await.unwrap();
    let notes = "a&b;c=d, é\nsecond line";
    let clone = CloneRequest {
        name: Some("cp-1".into()),
        description: Some(notes.into()),
        full: true,
        storage: Some(lvm.clone()),
        format: Some(DiskFormat::Raw),
        pool: Some(parse("k8s")),
        ..CloneRequest::new(parse("pve1"), id(TEMPLATE), vmid)
    };
    let upid = client.clone_vm(&clone).await.unwrap();
    bed.outcome(Ok(upid.clone())).await.unwrap();
    assert!(!client.is_vmid_free(vmid).await.unwrap());
    clone_is_on_record(client, &upid).await;

    bed.outcome(client.migrate(&pve1, vmid, &pve2, Some(&lvm)).await)
        .await
        .unwrap();
    assert_eq!(
        client.vm_config(&pve1, vmid).await.unwrap_err().kind(),
        &NotOnNode
    );
    let cloned = client.vm_config(&pve2, vmid).await.unwrap();
    assert_eq!(
        (cloned.name(), cloned.description()),
        (Some("cp-1"), Some(notes))
    );

    let seed = VolumeId::iso(local.clone(), "seed.iso").unwrap();
    bed.outcome(
        client
            .upload_iso(&pve2, &local, "seed.iso", vec![0; 65536])
            .await,
    )
    .await
    .unwrap();
    let again = client
        .upload_shared_iso(&pve2, &[], &local, "seed.iso", vec![0; 65536])
        .await;
    bed.outcome(again.clone()).await.unwrap();
    assert!(
        client
            .ended_task_log(&again.unwrap())
            .await
            .unwrap()
            .is_clean()
    );
    // These two are observed under the names of the calls that they refine.
    (bed.succeeded.lock()).extend(["upload_shared_iso", "ended_task_log"]);
    let isos = client
        .storage_content(&pve2, &local, Some(Content::Iso), None)
        .await
        .unwrap();
    assert_eq!((&isos[0].id, isos[0].size), (&seed, 65536));
    configure(bed, &pve2, vmid, &seed).await;

    bed.outcome(client.start(&pve2, vmid).await).await.unwrap();
    assert!(client.vm_status(&pve2, vmid).await.unwrap().is_running());
    client.agent_ping(&pve2, vmid).await.unwrap();
    let interfaces = client.agent_interfaces(&pve2, vmid).await.unwrap();
    let eth0 = interfaces
        .iter()
        .find(|interface| interface.name == "eth0")
        .unwrap();
    assert_eq!(eth0.mac.as_deref(), Some("BC:24:11:00:00:01"));
    assert_eq!(
        eth0.addresses,
        [GuestAddress {
            address: parse("192.0.2.10"),
            prefix: 24
        }]
    );
    let file = client
        .agent_file_read(&pve2, vmid, "/etc/hostname")
        .await
        .unwrap();
    assert_eq!(file.content, "cp-1\n");

    bed.outcome(client.stop(&pve2, vmid).await).await.unwrap();
    assert_eq!(
        client.agent_ping(&pve2, vmid).await.unwrap_err().kind(),
        &NotRunning
    );
    let disks = async || {
        client
            .storage_content(&pve2, &lvm, None, Some(vmid))
            .await
            .unwrap()
    };
    assert_eq!(disks().await.len(), 2);
    bed.outcome(client.destroy(&pve2, vmid, true, true).await)
        .await
        .unwrap();
    bed.outcome(client.delete_volume(&pve2, &seed).await)
        .await
        .unwrap();
    assert!(
        client
            .trusted()
            .await
            .unwrap()
            .is_vmid_free(vmid)
            .await
            .unwrap()
    );
    assert_eq!(disks().await, []);
    assert_eq!(
        client
            .storage_content(&pve2, &local, None, None)
            .await
            .unwrap(),
        []
    );
}

async fn clone_is_on_record(client: &Client, upid: &Upid) {
    let filter = TaskFilter {
        source: TaskSource::All,
        kind: Some("qmclone".into()),
        vmid: Some(id(TEMPLATE)),
        since: Some(upid.start_time()),
        ..TaskFilter::default()
    };
    let tasks = client.node_tasks(upid.node(), &filter).await.unwrap();
    assert_eq!(
        (&tasks[0].upid, &tasks[0].state),
        (upid, &TaskState::Succeeded { warnings: 0 })
    );
    assert!(client.cluster_tasks().await.unwrap().contains(&tasks[0]));
    assert_eq!(
        client
            .node_tasks(upid.node(), &TaskFilter::default())
            .await
            .unwrap(),
        []
    );

    let log = client.task_log(upid, 0, 0).await.unwrap();
    assert_eq!(clone_progress(&log.lines), Some(100));
    let second = client.task_log(upid, 1, 1).await.unwrap();
    assert_eq!(
        (&second.lines[..], second.total),
        (&log.lines[1..2], log.total)
    );
}

async fn configure(bed: &Bed, node: &NodeName, vmid: VmId, seed: &VolumeId) {
    let client = &bed.client;
    let before = client.vm_config(node, vmid).await.unwrap();
    let mut nic = before.nic(0).unwrap();
    nic.set("tag", 7).unwrap();
    let mut smbios = before.smbios();
    smbios.set_uuid(parse("6f1c0e5e-8a4b-4d0e-9b57-0c1d2e3f4a5b"));
    let mut hardware = update(&[
        ("cores", "4"),
        ("sockets", "2"),
        ("memory", "4096"),
        ("balloon", "0"),
        ("cpu", "host"),
        ("numa", "true"),
        ("onboot", "false"),
        ("tags", "Web;k8s"),
        ("hostpci0", "mapping=gpu"),
        ("net0", &nic.to_string()),
        ("smbios1", &smbios.to_string()),
        ("ide2", &Drive::cdrom(Some(seed.clone())).to_string()),
    ]);
    hardware.delete("description").unwrap();
    client
        .update_config(node, vmid, &hardware, before.digest())
        .await
        .unwrap();
    let boot = update(&[("boot", &Boot::order(["scsi0"]).unwrap().to_string())]);
    let stale = client
        .update_config(node, vmid, &boot, before.digest())
        .await;
    assert_eq!(stale.unwrap_err().kind(), &DigestMismatch);
    client.update_config(node, vmid, &boot, None).await.unwrap();

    let data = update(&[("scsi1", "local-lvm:4,discard=on,iothread=1")]);
    bed.outcome(client.update_config_task(node, vmid, &data, None).await)
        .await
        .unwrap();
    let resize = client
        .resize(node, vmid, parse("scsi0"), 20 << 30, None)
        .await;
    bed.outcome(resize.map(Option::unwrap)).await.unwrap();

    let after = client.vm_config(node, vmid).await.unwrap();
    assert_eq!(client.current_vm_config(node, vmid).await.unwrap(), after);
    assert_eq!(
        (after.cores(), after.sockets(), after.memory_mib()),
        (4, 2, 4096)
    );
    assert_eq!(
        (after.nic(0), after.smbios(), after.description()),
        (Some(nic), smbios, None)
    );
    assert_eq!(after.tags(), parse("k8s;web"));
    assert_eq!(after.boot_order(), ["scsi0"]);
    let drive = |slot| after.drive(parse(slot)).unwrap();
    assert_eq!(drive("scsi0").size_bytes(), Some(20 << 30));
    assert_eq!(drive("scsi1").volume().unwrap().owner(), Some(vmid));
    assert_eq!(drive("ide2").volume().as_ref(), Some(seed));
}

pub async fn shutdown(bed: &Bed) {
    let (client, pve1, vmid) = (&bed.client, parse("pve1"), id(RUNNING));
    bed.sim.ignore_shutdown(RUNNING, true).unwrap();
    let ignored = bed.outcome(client.shutdown(&pve1, vmid, 5).await).await;
    assert!(ignored.unwrap_err().message().contains("got timeout"));
    assert!(client.vm_status(&pve1, vmid).await.unwrap().is_running());

    bed.sim.ignore_shutdown(RUNNING, false).unwrap();
    let heeded = bed.outcome(client.shutdown(&pve1, vmid, 5).await).await;
    heeded.unwrap();
    assert!(!client.vm_status(&pve1, vmid).await.unwrap().is_running());
    bed.sim.start_vm(RUNNING).unwrap();
}

/// Download an image, make a template of it, and clone that to another host.
pub async fn image(bed: &Bed) {
    const URL: &str = "https://images.example/node.qcow2?a=1&b=2";
    let (client, pve1, template) = (&bed.client, parse::<NodeName>("pve1"), id(9001));
    bed.sim.add_download(URL, Download::new("image"));
    let download = |content: &str| DownloadRequest {
        node: pve1.clone(),
        storage: parse("local"),
        content: Content::Import,
        file_name: "node.qcow2".into(),
        url: URL.into(),
        checksum: Checksum::new(
            ChecksumAlgorithm::Sha256,
            &hex::encode(Sha256::digest(content)),
        )
        .unwrap(),
    };
    let wrong = bed
        .outcome(client.download_url(&download("other")).await)
        .await;
    assert_eq!(wrong.unwrap_err().kind(), &ChecksumMismatch);
    bed.outcome(client.download_url(&download("image")).await)
        .await
        .unwrap();

    let disk = Drive::import(&parse("ceph"), &download("image").volume().unwrap());
    let config = update(&[
        ("name", "node"),
        ("scsi0", &disk.to_string()),
        ("scsihw", "virtio-scsi-single"),
        ("agent", "1"),
        ("bios", "seabios"),
        ("machine", "q35"),
        ("ostype", "l26"),
        ("serial0", "socket"),
        ("vga", "serial0"),
    ]);
    bed.outcome(client.create_vm(&pve1, template, &config, None).await)
        .await
        .unwrap();
    bed.outcome(client.make_template(&pve1, template).await)
        .await
        .unwrap();
    assert!(
        client
            .vm_config(&pve1, template)
            .await
            .unwrap()
            .is_template()
    );
    client.add_to_pool(&parse("k8s"), template).await.unwrap();
    let again = client.add_to_pool(&parse("k8s"), template).await;
    assert_eq!(again.unwrap_err().kind(), &AlreadyExists);
    let (nested, pool) = (parse("k8s/old"), || {
        bed.sim.vm(template.get()).unwrap().pool
    });
    bed.sim.add_pool("k8s/old");
    client.move_to_pool(&nested, template).await.unwrap();
    assert_eq!(pool().as_deref(), Some("k8s/old"));
    client.remove_from_pool(&nested, template).await.unwrap();
    assert_eq!(pool(), None);

    let linked = CloneRequest {
        target: Some(parse("pve3")),
        ..CloneRequest::new(pve1.clone(), template, id(600))
    };
    bed.outcome(client.clone_vm(&linked).await).await.unwrap();
    let config = client.vm_config(&parse("pve3"), id(600)).await.unwrap();
    let volume = config.drive(parse("scsi0")).unwrap().volume().unwrap();
    assert_eq!(
        (volume.owner(), volume.base_owner()),
        (Some(id(600)), Some(template))
    );
    let in_use = bed
        .outcome(client.destroy(&pve1, template, false, false).await)
        .await;
    assert_eq!(in_use.unwrap_err().kind(), &InUse);
}

/// Each refusal gets its kind, whether it comes in the reply or in the task.
pub async fn refusals(bed: &Bed) {
    let (client, pve1, vmid) = (&bed.client, parse::<NodeName>("pve1"), id(RUNNING));
    let kind = async |begun| bed.outcome(begun).await.unwrap_err().kind().clone();
    let clone_to = |vmid| CloneRequest::new(pve1.clone(), id(TEMPLATE), id(vmid));
    assert_eq!(
        kind(client.clone_vm(&clone_to(RUNNING)).await).await,
        VmIdTaken
    );
    assert_eq!(
        kind(client.clone_vm(&clone_to(CONTAINER)).await).await,
        VmIdTaken
    );
    let nowhere = CloneRequest {
        full: true,
        storage: Some(parse("nowhere")),
        ..clone_to(700)
    };
    assert_eq!(kind(client.clone_vm(&nowhere).await).await, UnknownStorage);
    assert_eq!(
        kind(client.start(&parse("pve9"), vmid).await).await,
        UnknownNode
    );
    assert_eq!(kind(client.start(&pve1, vmid).await).await, AlreadyRunning);
    assert_eq!(
        kind(client.destroy(&pve1, vmid, true, false).await).await,
        StillRunning
    );
    assert_eq!(
        client.agent_ping(&pve1, vmid).await.unwrap_err().kind(),
        &AgentNotRunning
    );

    bed.sim.protect(RUNNING, true).unwrap();
    assert_eq!(
        kind(client.destroy(&pve1, vmid, true, false).await).await,
        Protected
    );
    let snapshot = client.snapshot_config(&pve1, vmid, "before").await.unwrap();
    assert!(!snapshot.is_protected());

    bed.sim.lock(RUNNING, "backup").unwrap();
    let locked = client
        .update_config(&pve1, vmid, &update(&[("protection", "0")]), None)
        .await;
    assert_eq!(locked.unwrap_err().kind(), &Locked);
    bed.sim.unlock(RUNNING).unwrap();

    let unknown = parse("UPID:pve1:00000001:00000001:00000001:qmstart:100:root@pam:");
    assert_eq!(
        client.task_state(&unknown).await.unwrap_err().kind(),
        &UnknownTask
    );
}
