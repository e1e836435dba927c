//! The difference between a config and its manifest.

use capve_plan::hardware::{data_disks, growth, settings, unapplied_nics};
use capve_proxmox_types::ConfigUpdate;
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::support::*;

fn first_write(spec: Value, changes: &[(&str, &str)]) -> ConfigUpdate {
    settings(&Manifests::new(spec).desired(), &record(), &config(changes)).unwrap()
}

#[test]
fn the_boot_disk_keeps_the_options_that_the_manifest_leaves_out() {
    let volume = json!({"disk": "scsi0", "sizeGb": 20, "backup": false, "ssd": false});
    let spec = json!({"disks": {"bootVolume": volume}});
    let disk = "ceph:vm-100-disk-0,discard=on,size=20G";
    let update = first_write(spec.clone(), &[("scsi0", &format!("{disk},ssd=1"))]);
    let wanted = format!("{disk},backup=0");
    assert_eq!(update.get("scsi0"), Some(&*wanted));
    assert_eq!(first_write(spec, &[("scsi0", &wanted)]).get("scsi0"), None);
}

#[test]
fn extra_keys_are_sent_until_the_vm_has_them() {
    let spec = json!({
        "extraConfig": {"tablet": "false", "agent": "1,fstrim_cloned_disks=1"},
        "network": {"networkDevices": [{"dhcp4": true}]},
    });
    let wanted = [("agent", "1,fstrim_cloned_disks=1"), ("tablet", "0")];
    let update = first_write(spec.clone(), &[]);
    assert!(
        update
            .sets()
            .filter(|(key, _)| *key != "smbios1")
            .eq(wanted)
    );
    assert!(first_write(spec, &wanted).keys().eq(["smbios1"]));
}

#[test]
fn values_that_are_only_spelt_differently_are_not_sent() {
    let spec = json!({
        "numSockets": 1, "memoryMiB": 4096, "cpuType": "host", "numa": false, "tags": ["B"],
        "network": {"networkDevices": [{"bridge": "vmbr0", "vlan": 7, "dhcp4": true}]},
    });
    let present = [
        ("memory", "current=4096"),
        ("cpu", "cputype=host"),
        ("tags", "b;a"),
        ("agent", "enabled=1"),
        ("net0", "tag=7,bridge=vmbr0,virtio=bc:24:11:00:00:01"),
    ];
    assert_eq!(
        Vec::from_iter(first_write(spec, &present).keys()),
        ["smbios1"]
    );
}

#[test]
fn a_changed_nic_keeps_its_mac_address() {
    let spec = json!({"network": {"networkDevices": [{"model": "e1000", "bridge": "vmbr1"}]}});
    let update = first_write(spec, &[]);
    assert_eq!(
        update.get("net0"),
        Some("e1000=BC:24:11:00:00:01,bridge=vmbr1")
    );
}

#[test]
fn vlans_stay_with_their_bridge_unless_the_manifest_asks_for_none() {
    let inherited = [("net0", "virtio,bridge=vmbr0,tag=40,trunks=7,firewall=1")];
    for (device, wanted) in [
        (json!({"bridge": "nodes"}), "virtio,bridge=nodes,firewall=1"),
        (
            json!({"bridge": "nodes", "vlan": 5}),
            "virtio,bridge=nodes,firewall=1,tag=5",
        ),
        (
            json!({"vlan": 0}),
            "virtio,bridge=vmbr0,trunks=7,firewall=1",
        ),
        (json!({"bridge": "vmbr0"}), inherited[0].1),
    ] {
        let update = first_write(json!({"network": {"networkDevices": [device]}}), &inherited);
        assert_eq!(
            updated(&config(&inherited), &update).nic(0),
            Some(parse(wanted))
        );
    }
}

#[test]
fn only_the_hosts_own_cd_drive_is_emptied() {
    let media = [
        ("ide1", "local:iso/installer.iso,media=cdrom"),
        ("ide3", "cdrom,media=cdrom"),
    ];
    let update = first_write(json!({}), &media);
    assert_eq!(
        media.map(|(key, _)| update.get(key)),
        [None, Some("none,media=cdrom")]
    );
}

#[test]
fn a_nic_that_is_only_pending_is_sent_again_with_its_mac_address() {
    let pending = [
        ("net0", "virtio=BC:24:11:00:00:01,bridge=nodes"),
        ("net1", "virtio=BC:24:11:00:00:02,bridge=nodes"),
    ];
    let (intended, in_effect) = (config(&pending), config(&[]));
    let update = unapplied_nics(&intended, &in_effect).unwrap();
    assert_eq!(Vec::from_iter(update.sets()), pending);
    assert_eq!(
        unapplied_nics(&intended, &intended),
        Ok(ConfigUpdate::new())
    );
}

#[test]
fn what_a_clone_inherits_that_would_get_in_the_way_is_undone() {
    let inherited = [("protection", "1"), ("onboot", "1"), ("balloon", "2048")];
    let update = first_write(
        json!({"memoryMiB": 1024, "startOnHostBoot": true}),
        &inherited,
    );
    let sent = inherited.map(|(key, _)| update.get(key));
    assert_eq!(sent, [Some("0"), Some("0"), Some("1024")]);
}

#[test]
fn only_an_empty_slot_gets_a_new_disk() {
    let volumes = json!([{"disk": "scsi1", "sizeGb": 10}, {"disk": "sata0", "sizeGb": 20, "iothread": false}]);
    let manifests = Manifests::new(json!({"disks": {"additionalVolumes": volumes}}));
    let half_done = config(&[("scsi1", "ceph:vm-100-disk-1,size=10G")]);
    let update = data_disks(&manifests.desired(), &half_done).unwrap();
    assert_eq!(Vec::from_iter(update.sets()), [("sata0", "ceph:20")]);
}

#[test]
fn the_boot_disk_grows_but_never_shrinks() {
    for (gib, grown) in [(19, None), (20, None), (21, Some((parse("scsi0"), 21)))] {
        let volume = json!({"disk": "scsi0", "sizeGb": gib});
        let manifests = Manifests::new(json!({"disks": {"bootVolume": volume}}));
        assert_eq!(growth(&manifests.desired(), &config(&[])), Ok(grown));
    }
}

prop_compose! {
    fn device()(
        model in select(vec!["virtio", "e1000"]),
        bridge in of(select(vec!["vmbr0", "vmbr1"])),
        vlan in of(select(vec![0, 3, 4094])),
        mtu in of(576..9000),
        firewall: Option<bool>,
        dhcp: Option<bool>,
    ) -> Value {
        json!({"model": model, "bridge": bridge, "vlan": vlan, "mtu": mtu, "firewall": firewall, "dhcp4": dhcp})
    }
}

prop_compose! {
    fn spec()(
        cores in of(1..9),
        memory in of(128..1024),
        balloon in of(0..1024),
        cpu in of(select(vec!["host", "x86-64-v3"])),
        flag: Option<bool>,
        tags in subsequence(vec!["a", "B", "c"], 0..3),
        device in device(),
    ) -> Value {
        json!({
            "numCores": cores, "memoryMiB": memory.map(|eighths| eighths * 8), "balloonMiB": balloon,
            "cpuType": cpu, "numa": flag, "tags": tags,
            "pciDevices": [{"mapping": "gpu", "romBar": flag}],
            "network": {"networkDevices": [device]},
        })
    }
}

const INHERITED: [(&str, &str); 8] = [
    ("agent", "0,fstrim_cloned_disks=1"),
    ("balloon", "2048"),
    ("cpu", "kvm64,flags=+aes"),
    ("hostpci0", "0000:01:00.0"),
    (
        "net0",
        "e1000=BC:24:11:00:00:01,bridge=vmbr0,firewall=1,tag=3",
    ),
    ("numa", "1"),
    (
        "smbios1",
        "uuid=00000000-0000-4000-8000-000000000000,serial=YQ==,base64=1",
    ),
    ("tags", "c;d"),
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn one_write_leaves_nothing_to_change(spec in spec(), inherited in subsequence(&INHERITED[..], 0..8)) {
        let (manifests, before) = (Manifests::new(spec), config(&inherited));
        let difference = |config| settings(&manifests.desired(), &record(), config).unwrap();
        let after = updated(&before, &difference(&before));
        prop_assert_eq!(after.smbios_uuid(), Some(UUID));
        prop_assert_eq!(difference(&after), ConfigUpdate::new());
    }
}

#[test]
fn a_templates_count_of_plugged_cpus_gives_way_to_the_manifest() {
    let inherited = [("vcpus", "2")];
    for (spec, left) in [(json!({"numCores": 8}), None), (json!({}), Some("2"))] {
        let after = updated(&config(&inherited), &first_write(spec, &inherited));
        assert_eq!(after.get("vcpus"), left);
    }
}
