//! Records store a digest of the first writes to a clone. If those writes change for an existing
//! manifest, every machine that is failing to start is cloned again after an upgrade.

use capve_plan::hardware::settings;
use capve_plan::recipe;
use serde_json::{Value, json};

use crate::support::*;

pub fn everything() -> Value {
    json!({
        "numSockets": 2, "numCores": 4, "cpuType": "host", "numa": true, "memoryMiB": 4096,
        "balloonMiB": 1024, "tags": ["b"], "startOnHostBoot": true,
        "network": {"networkDevices": [
            {"bridge": " vmbr1 ", "vlan": 7, "mtu": 9000, "queues": 2, "firewall": true, "dhcp4": true},
            {"name": "net1", "model": "e1000", "bridge": "vmbr2", "firewall": false},
        ]},
        "pciDevices": [
            {"mapping": "gpu", "mdev": "slice", "pcie": true, "romBar": false, "primaryGpu": true},
        ],
        "disks": {"additionalVolumes": [
            {"disk": "scsi1", "sizeGb": 10, "format": "raw", "discard": true, "iothread": true, "ssd": true},
            {"disk": "sata0", "sizeGb": 20, "storage": " thin ", "discard": false, "ssd": false, "backup": false},
        ]},
    })
}

const CLUTTERED: [(&str, &str); 12] = [
    ("agent", "0,fstrim_cloned_disks=1"),
    ("balloon", "2048"),
    ("cores", "02"),
    ("cpu", "kvm64,flags=+aes"),
    ("ide3", "cdrom,media=cdrom"),
    ("memory", "current=2048"),
    ("numa", "on"),
    ("onboot", "1"),
    ("protection", "1"),
    ("sockets", "unreadable"),
    ("tags", "a"),
    ("vcpus", "2"),
];

const WITHOUT_SCSI: [(&str, &str); 3] = [
    ("machine", "q35"),
    ("scsi0", ""),
    ("virtio0", "ceph:base-9000-disk-0,size=20G"),
];

#[test]
fn the_first_write_keeps_its_content_and_order() {
    let manifests = Manifests::new(everything());
    let update = settings(&manifests.desired(), &record(), &config(&CLUTTERED)).unwrap();
    let lines =
        (update.iter()).map(|(key, value)| format!("{key}: {}", value.unwrap_or("deleted")));
    let pinned = [
        "agent: 1,fstrim_cloned_disks=1",
        "balloon: 1024",
        "cores: 4",
        "cpu: host,flags=+aes",
        "hostpci0: mapping=gpu,mdev=slice,pcie=1,rombar=0,x-vga=1",
        "ide3: none,media=cdrom",
        "memory: 4096",
        "net0: virtio=BC:24:11:00:00:01,bridge=vmbr1,tag=7,mtu=9000,queues=2,firewall=1",
        "net1: e1000,bridge=vmbr2,firewall=0",
        "onboot: 0",
        "protection: 0",
        "smbios1: uuid=11112222-3333-4444-8555-666677778888",
        "sockets: 2",
        "tags: a;b",
        "vcpus: deleted",
    ];
    assert_eq!(Vec::from_iter(lines), pinned);
}

#[test]
fn stored_digests_stay_valid() {
    let specs = [
        json!({}),
        json!({"numSockets": 1, "numCores": 2, "numa": false, "memoryMiB": 1024}),
        everything(),
    ];
    let digests = specs.map(|spec| {
        let manifests = Manifests::new(spec);
        [&[][..], &CLUTTERED, &WITHOUT_SCSI].map(|changes| {
            let template = template(9000, "pve1", changes);
            recipe(&manifests.desired(), &record(), &template)
        })
    });
    let pinned = [
        ["5658ea41", "b052db67", "26924eb1"],
        ["59a54444", "9d8b0aed", "f6120eb0"],
        ["0727d91e", "9bc5577a", "a1915bc7"],
    ];
    assert_eq!(digests, pinned);
}
