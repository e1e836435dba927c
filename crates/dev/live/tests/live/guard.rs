//! Which writes the guard lets through.

use capve_live::{Guard, Request};

const OWN: &str = "8678f5a7-2356-40af-9ca0-709349da1c0e";
const OTHER: &str = "1d756c02-e25f-4c0b-be48-9a0f0242a3ea";

/// Reads `METHOD PATH NAME=VALUE...`.
fn admits(guard: &mut Guard, line: &str) -> bool {
    let mut words = line.split(' ');
    let [method, path] = [(); 2].map(|()| words.next().unwrap_or_default());
    let params: Vec<_> = words.filter_map(|word| word.split_once('=')).collect();
    guard.admit(&Request::new(method, path, &params)).is_ok()
}

/// A guard that has seen VM 500 being cloned.
fn guard() -> Guard {
    let mut guard = Guard::new(500..=509, 9000);
    let clone = format!("POST /nodes/a/qemu/9000/clone newid=500 description=capve-id:{OWN}");
    assert!(admits(&mut guard, &clone));
    guard
}

#[test]
fn a_write_passes_only_for_a_vm_that_the_scenario_made() {
    for write in [
        "PUT /nodes/a/qemu/ID/config",
        "PUT /nodes/a/qemu/ID/resize",
        "POST /nodes/a/qemu/ID/status/stop",
        "POST /nodes/a/qemu/ID/migrate",
        "POST /nodes/a/qemu/ID/template",
        "POST /nodes/a/qemu/ID/agent/ping",
        "PUT /nodes/a/qemu/ID/firewall/options",
        "DELETE /nodes/a/qemu/ID/firewall/ipset/a/192.0.2.0/24",
        "DELETE /nodes/a/qemu/ID",
        "DELETE /nodes/a/storage/s/content/s:vm-ID-disk-0",
        "DELETE /nodes/a/storage/s/content/s:base-500-disk-0/vm-ID-disk-0",
        "DELETE /nodes/a/storage/s/content/s:ID/vm-ID-cloudinit.qcow2",
        "POST /cluster/ha/resources sid=vm:ID",
        "DELETE /cluster/ha/resources/vm:ID",
        &format!("PUT /cluster/ha/rules/capve-{OWN} resources=vm:500,vm:ID"),
        "PUT /pools poolid=k8s vms=500,ID",
        "PUT /pools/k8s vms=ID allow-move=1",
        "PUT /pools/k8s vms=ID delete=1",
        "PUT /cluster/ha/resources/vm:ID max_restart=2",
    ] {
        for (vmid, expected) in [("500", true), ("501", false), ("9000", false), ("", false)] {
            let write = write.replace("ID", vmid);
            assert_eq!(admits(&mut guard(), &write), expected, "{write}");
        }
    }
}

#[test]
fn files_and_ha_entries_must_be_named_after_the_scenarios_own() {
    for write in [
        "POST /nodes/a/storage/s/upload filename=capve-ID-1.iso",
        "DELETE /nodes/a/storage/s/content/s:iso/capve-ID-1.iso",
        "POST /cluster/ha/groups group=capve-ID",
        "DELETE /cluster/ha/rules/capve-ID",
    ] {
        let plain = OWN.replace('-', "");
        for (uuid, expected) in [(OWN, true), (&plain, true), (OTHER, false), ("", false)] {
            let write = write.replace("ID", uuid);
            assert_eq!(admits(&mut guard(), &write), expected, "{write}");
        }
    }
}

#[test]
fn new_vms_stay_in_the_range_and_unknown_writes_are_held_back() {
    for (request, expected) in [
        ("GET /nodes/a/qemu/100/config", true),
        ("POST /nodes/a/qemu vmid=509", true),
        ("POST /nodes/a/qemu/500/clone newid=501", true),
        ("POST /nodes/a/qemu vmid=510", false),
        ("POST /nodes/a/qemu/9000/clone newid=499", false),
        ("POST /nodes/a/qemu/9000/clone", false),
        ("POST /nodes/a/qemu/9000/clone newid=501 newid=100", false),
        ("POST /nodes/a/qemu/100/clone newid=501", false),
        ("POST /nodes/a/qemu/500/move_disk target-vmid=100", false),
        ("DELETE /nodes/a/qemu/500/status/..", false),
        ("DELETE /cluster/ha/resources/ct:500", false),
        ("POST /nodes/a/storage/s/download-url filename=a.iso", false),
        ("PUT /pools poolid=k8s vms=500 storage=local", false),
        ("POST /nodes/a/status command=reboot", false),
        ("PUT /cluster/firewall/options enable=1", false),
    ] {
        assert_eq!(admits(&mut guard(), request), expected, "{request}");
    }
}
