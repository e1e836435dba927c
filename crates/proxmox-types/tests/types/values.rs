//! Each value type, by example.

use capve_proxmox_types::*;
use serde_json::json;

use crate::parse;

#[test]
fn vmids_stay_in_range_and_read_from_numbers_or_text() {
    for bad in ["99", "1000000000", "-1", "+100", "0100", "1e3", "", " 100"] {
        assert!(bad.parse::<VmId>().is_err(), "{bad:?}");
    }
    let ids: Vec<VmId> = serde_json::from_value(json!([100, "999999999"])).unwrap();
    assert_eq!(ids, [VmId::MIN, VmId::MAX]);
    assert_eq!(json!(ids), json!([100, 999_999_999]));
}

#[test]
fn names_cannot_leave_their_place_in_a_path_or_option() {
    for bad in [
        "", ".", "..", "a/b", "a,b", "a=b", "a;b", "a b", "ab\n", "a%2f", "a?b", "añb",
    ] {
        assert!(bad.parse::<NodeName>().is_err(), "{bad:?}");
        assert!(bad.parse::<StorageId>().is_err(), "{bad:?}");
        assert!(bad.parse::<HaName>().is_err(), "{bad:?}");
        assert!(serde_json::from_value::<NodeName>(json!(bad)).is_err());
    }
    assert!("local:iso/../../etc".parse::<VolumeId>().is_err());
    assert!(VolumeId::iso(parse("local"), "../seed.iso").is_err());
    assert!(VolumeId::iso(parse("local"), "seed.txt").is_err());
}

#[test]
fn a_volume_belongs_to_the_clone_and_not_to_its_base() {
    for (volume, owner, base) in [
        ("local-lvm:vm-100-disk-0", Some(100), None),
        ("local-lvm:base-9000-disk-0", Some(9000), None),
        ("ceph:base-9000-disk-0/vm-101-disk-0", Some(101), Some(9000)),
        ("local:102/vm-102-cloudinit.qcow2", Some(102), None),
        ("local:103/vm-555-disk-0.raw", Some(103), None),
        (
            "nfs:9000/base-9000-disk-0.qcow2/104/vm-104-disk-0.qcow2",
            Some(104),
            Some(9000),
        ),
        ("ceph:vm-9999-pvc-1234", Some(9999), None),
        ("local:iso/vm-100-disk-0.iso", None, None),
    ] {
        let volume: VolumeId = parse(volume);
        assert_eq!(volume.owner().map(VmId::get), owner, "{volume}");
        assert_eq!(volume.base_owner().map(VmId::get), base, "{volume}");
    }
}

#[test]
fn a_upid_names_its_host_type_and_start() {
    let text = "UPID:pve2:000A1B2C:1034F5E6D:65920080:qmclone:9000:capve@pve!ci:";
    let upid: Upid = parse(text);
    assert_eq!(
        (upid.node().as_str(), upid.kind(), upid.id()),
        ("pve2", "qmclone", "9000")
    );
    assert_eq!(
        (upid.start_time(), upid.user()),
        (1_704_067_200, "capve@pve!ci")
    );
    assert_eq!(json!(upid), text);
    assert!(text.trim_end_matches(':').parse::<Upid>().is_err());
}

#[test]
fn drives_tell_disks_from_media() {
    // Is it a disk, a CD-ROM, a cloud-init drive; has it a volume?
    for (text, expected) in [
        (
            "local-lvm:vm-100-disk-0,size=8G",
            [true, false, false, true],
        ),
        ("volume=ceph:vm-100-disk-0", [true, false, false, true]),
        ("/dev/disk/by-id/ata-X:1", [true, false, false, false]),
        ("ceph:32", [true, false, false, false]),
        ("none,media=cdrom", [false, true, false, false]),
        ("cdrom", [false, true, false, false]),
        (
            "local:iso/cloudinit.iso,media=cdrom",
            [false, true, false, true],
        ),
        (
            "local-lvm:vm-100-cloudinit,media=cdrom",
            [false, true, true, true],
        ),
        (
            "local:100/vm-100-cloudinit.qcow2,media=cdrom",
            [false, true, true, true],
        ),
    ] {
        let d: Drive = parse(text);
        let found = [
            d.is_disk(),
            d.is_cdrom(),
            d.is_cloud_init(),
            d.volume().is_some(),
        ];
        assert_eq!(found, expected, "{text}");
    }
    for (size, bytes) in [
        ("528K", 540_672),
        ("3.5G", 7 << 29),
        ("1T", 1 << 40),
        ("512", 512),
    ] {
        let drive: Drive = parse(&format!("ceph:vm-100-disk-0,size={size}"));
        assert_eq!(drive.size_bytes(), Some(bytes));
    }
}

#[test]
fn a_medium_with_a_comma_adds_no_option() {
    let drive = Drive::cdrom(Some(parse("local:iso/a.iso,backup=1")));
    let reread: Drive = parse(&drive.to_string());
    assert_eq!(reread.get("backup"), None);
    assert_eq!(Drive::cdrom(None).to_string(), "none,media=cdrom");
}

#[test]
fn editing_a_nic_keeps_its_mac_and_unknown_options() {
    let mut nic: Nic = parse("e1000=bc:24:11:00:00:01,bridge=vmbr0,future=x,tag=5");
    nic.set_model("virtio").unwrap();
    nic.set("bridge", "vnet1").unwrap();
    nic.set("firewall", true).unwrap();
    nic.remove("tag");
    assert!(nic.set("bridge", "vmbr0,tag=1").is_err());
    assert!(nic.set("brigde", "vmbr0").is_err());
    assert_eq!(
        nic.to_string(),
        "virtio=BC:24:11:00:00:01,bridge=vnet1,future=x,firewall=1"
    );
    assert_eq!(
        nic,
        parse("firewall=on,future=x,bridge=vnet1,macaddr=bc:24:11:00:00:01,virtio")
    );
    ConfigUpdate::new().set("net0", &nic).unwrap();
}

#[test]
fn tags_compare_as_proxmox_stores_them() {
    let tags = Tags::new(["Web", "k8s", " web "]).unwrap();
    assert_eq!(tags.to_string(), "k8s;web");
    assert_eq!(tags, Tags::read("WEB, k8s;"));
    assert!(Tags::new(["a;b"]).is_err());
}

#[test]
fn setting_the_uuid_keeps_the_other_smbios_fields() {
    let mut smbios: Smbios =
        parse("base64=1,uuid=00000000-0000-0000-0000-000000000001,serial=YQ==");
    let uuid = "6f1c0e5e-8a4b-4d0e-9b57-0c1d2e3f4a5b";
    smbios.set_uuid(parse(uuid));
    assert_eq!(
        smbios.to_string(),
        format!("base64=1,uuid={uuid},serial=YQ==")
    );
    ConfigUpdate::new().set("smbios1", &smbios).unwrap();
}

#[test]
fn a_config_reads_numbers_text_and_defaults_alike() {
    let config: VmConfig = serde_json::from_value(json!({
        "cores": "4", "sockets": 2, "memory": "current=4096", "template": 1, "protection": "0",
        "agent": "fstrim_cloned_disks=1,enabled=on", "scsi10": "ceph:vm-100-disk-1",
        "scsi2": "ceph:vm-100-disk-0", "scsihw": "lsi", "net10": "virtio", "net2": "e1000",
    }))
    .unwrap();
    assert_eq!(
        (config.cores(), config.sockets(), config.memory_mib()),
        (4, 2, 4096)
    );
    assert!(config.is_template() && config.agent_enabled() && !config.is_protected());
    let slots: Vec<String> = config.drives().map(|(slot, _)| slot.to_string()).collect();
    assert_eq!(slots, ["scsi2", "scsi10"]);
    assert_eq!(config.boot_order(), ["net2", "net10"]);

    let empty = VmConfig::default();
    assert_eq!(
        (empty.cores(), empty.sockets(), empty.memory_mib()),
        (1, 1, 512)
    );
}

#[test]
fn only_the_locked_stub_is_a_clone_placeholder() {
    let stub = [
        ("lock", "clone"),
        ("description", " qmclone temporary file\n"),
    ];
    assert!(VmConfig::from_pairs(stub).is_clone_placeholder());
    assert!(!VmConfig::from_pairs([stub[0], ("description", "web")]).is_clone_placeholder());
    assert!(!VmConfig::from_pairs([stub[1]]).is_clone_placeholder());
}

#[test]
fn an_update_takes_valid_values_and_names_the_key_of_an_invalid_one() {
    let long = "x".repeat(8193);
    for (key, good, bad) in [
        ("name", "cp-1.example", "cp_1"),
        ("description", "two\nlines, a=b; c", long.as_str()),
        ("tags", "a;B", "a/b"),
        ("cores", "4", "0"),
        ("sockets", "1", "1.5"),
        ("memory", "current=16", "15"),
        ("balloon", "0", "-1"),
        ("cpu", "x86-64-v2-AES,flags=+aes;-pcid", "host,color=red"),
        ("numa", "1", "2"),
        ("onboot", "0", ""),
        ("protection", "1", "maybe"),
        ("agent", "1,type=virtio", "type=virtio"),
        ("smbios1", "serial=YQ==", "serial=a b"),
        ("boot", "order=scsi0;net0", "c;ide0"),
        ("boot", "c,", "c,\n"),
        ("net31", "virtio,bridge=vmbr0,tag=4094", "virtio,tag=4095"),
        (
            "net0",
            "virtio=BC:24:11:00:00:01",
            "virtio=01:00:5E:00:00:01",
        ),
        ("net0", "virtio,mtu=1", "bridge=vmbr0"),
        ("ide0", "local:iso/a.iso,media=cdrom", "local:iso/a.iso"),
        ("ide1", "ceph:8,ssd=1", "ceph:8,iothread=1"),
        ("virtio0", "ceph:8,iothread=1", "ceph:8,ssd=1"),
        ("virtio1", "ceph:8,discard=on", "none,media=cdrom"),
        (
            "scsi0",
            "ceph:0,import-from=local:import/a.qcow2",
            "ceph:8,discard=1",
        ),
        ("efidisk0", "ceph:1,efitype=4m", "ceph:1,backup=0"),
        ("hostpci0", "mapping=gpu,pcie=1", "0000:01:00.0"),
        ("scsihw", "virtio-scsi-single", "virtio"),
        ("ostype", "l26", "linux"),
        ("bios", "ovmf", "uefi"),
        ("machine", "pc-q35-9.0+pve1,viommu=intel", "pc-q35"),
        ("serial0", "socket", "/dev/ttyS0"),
        ("vga", "serial0", "std,memory=1"),
    ] {
        let mut update = ConfigUpdate::new();
        let refusal = update.set(key, bad).expect_err(bad);
        assert!(refusal.field.starts_with(key), "{refusal}");
        assert!(update.is_empty());
        update.set(key, good).unwrap();
        assert_eq!(update.get(key), Some(good));
    }
    for key in [
        "args",
        "lock",
        "delete",
        "digest",
        "net32",
        "scsi31",
        "ide00",
        "ide0,ide1",
    ] {
        assert!(ConfigUpdate::new().set(key, "1").is_err(), "{key}");
        assert!(ConfigUpdate::new().delete(key).is_err(), "{key}");
    }
}

#[test]
fn a_cluster_stays_itself_while_hosts_come_and_go() {
    let identity = |name: Option<&str>, nodes: &[&str]| ClusterIdentity {
        name: name.map(String::from),
        nodes: nodes.iter().map(|node| parse(node)).collect(),
        authority: None,
    };
    let noted = identity(Some("lab"), &["a", "b"]);
    assert!(noted.is_same_cluster(&identity(Some("lab"), &["b", "c"])));
    assert!(!noted.is_same_cluster(&identity(Some("lab"), &["c"])));
    assert!(!noted.is_same_cluster(&identity(Some("prod"), &["a", "b"])));
    assert!(!noted.is_same_cluster(&identity(None, &["a"])));
    assert!(identity(None, &["a"]).is_same_cluster(&noted));
}

#[test]
fn progress_comes_from_the_last_line_that_tells_it() {
    let log = [
        "create full clone of drive scsi0 (ceph:base-9000-disk-0)",
        "transferred 0.0 B of 8.0 GiB (0.00%)",
        "drive-scsi0: transferred 1.0 GiB of 8.0 GiB (12.50%) in 3s",
        "WARNING: thin pool is nearly full (95.00%)",
    ];
    assert_eq!(clone_progress(&log), Some(12));
    assert_eq!(clone_progress(&log[..1]), None);
}

#[test]
fn only_tries_at_what_may_be_a_storage_lock_are_counted() {
    let log = [
        "create linked clone of drive scsi0 (ceph:base-9000-disk-0)",
        "trying to acquire cfs lock 'storage-ceph' ...",
        "trying to acquire lock...",
        " OK",
        "trying to acquire cfs lock 'file-user_cfg' ...",
    ];
    assert_eq!(capve_proxmox_types::lock_tries(&log), 2);
}

#[test]
fn a_privilege_reaches_down_only_if_it_propagates() {
    let listed = json!({"/": {"Sys.Audit": true}, "/vms": {"VM.Audit": true, "VM.Clone": false}});
    let permissions = Permissions(serde_json::from_value(listed).unwrap());
    assert!(permissions.allows("/vms", "VM.Clone"));
    assert!(permissions.allows("/vms/100", "VM.Audit"));
    assert!(permissions.allows("/nodes/pve1", "Sys.Audit"));
    assert!(!permissions.allows("/vms/100", "VM.Clone"));
    assert!(!permissions.allows("/vms/100", "Sys.Audit"));
}
