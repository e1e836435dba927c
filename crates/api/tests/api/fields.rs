//! The table of fields, held against the CRD and admission.

use capve_api::fields::MACHINE;
use capve_api::validate::{self, Admit};
use capve_api::{ProxmoxMachine, ProxmoxMachineSpec};
use capve_proxmox_types::grammar::Rule;
use capve_proxmox_types::{ConfigUpdate, VmConfig};
use serde_json::{Value, from_value, json};

use crate::schema;

fn plain_options(spec: Value, config: &[(&str, &str)]) -> ConfigUpdate {
    let spec: ProxmoxMachineSpec = from_value(spec).unwrap();
    let config = VmConfig::from_pairs(config.iter().copied());
    let mut update = ConfigUpdate::new();
    for field in MACHINE {
        field.write_plain(&spec, &config, &mut update).unwrap();
    }
    update
}

#[test]
fn every_field_of_the_crd_has_exactly_one_row() {
    let schema = schema("ProxmoxMachine", "v1alpha2");
    let fields = schema["properties"]["spec"]["properties"].as_object();
    let mut in_crd = Vec::from_iter(fields.unwrap().keys());
    let mut rows = Vec::from_iter(MACHINE.iter().map(|field| field.name));
    in_crd.sort_unstable();
    rows.sort_unstable();
    assert_eq!(rows, in_crd, "see crates/api/src/fields.rs");
}

#[test]
fn a_plain_option_is_written_only_if_it_differs() {
    // The field, its key, Proxmox's default, another value, and that value in a config.
    for (name, key, default, other, written) in [
        ("numSockets", "sockets", json!(1), json!(2), "2"),
        ("numCores", "cores", json!(1), json!(4), "4"),
        ("numa", "numa", json!(false), json!(true), "1"),
    ] {
        let (default, other) = (json!({name: default}), json!({name: other}));
        let set = [(key, written)];
        assert_eq!(
            Vec::from_iter(plain_options(other.clone(), &[]).sets()),
            set
        );
        assert!(plain_options(other, &set).is_empty(), "{name}");
        assert!(plain_options(json!({}), &set).is_empty(), "{name}");
        assert!(plain_options(default.clone(), &[]).is_empty(), "{name}");
        assert!(plain_options(default, &set).get(key).is_some(), "{name}");
    }
}

#[test]
fn a_rows_rule_checks_a_new_key_and_cannot_loosen_a_known_one() {
    let mut update = ConfigUpdate::new();
    let mut set = |key, value: &str| update.set_plain(key, Rule::Boolean, value.into()).is_ok();
    assert_eq!(
        [set("tdf", "true"), set("kvm", "2"), set("cores", "0")],
        [true, false, false]
    );
    assert_eq!(Vec::from_iter(update.sets()), [("tdf", "1")]);
}

#[test]
fn admission_checks_a_plain_option_by_its_rule() {
    let spec = from_value(json!({"templateID": 9000, "numCores": 0})).unwrap();
    let paths = validate::machine(&spec).into_iter().map(|fault| fault.path);
    assert_eq!(Vec::from_iter(paths), ["spec.numCores"]);
}

#[test]
fn admission_warns_of_the_edits_that_its_rows_name() {
    let machine = |spec: Value| -> ProxmoxMachine {
        let status = json!({"initialization": {"provisioned": true}});
        from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap()
    };
    let edited = machine(json!({
        "storage": "ceph", "numa": true, "tags": ["a"], "highAvailability": {}, "seedPolicy": "Keep",
        "vmIDRange": {"start": 100, "end": 200}, "pool": "k8s", "extraConfig": {"tablet": "0"},
    }));
    let warnings = edited.idle_changes(&machine(json!({})));
    let paths = warnings.into_iter().map(|fault| fault.path);
    let idle = ["storage", "vmIDRange", "numa", "extraConfig"];
    assert_eq!(
        Vec::from_iter(paths),
        idle.map(|name| format!("spec.{name}"))
    );
}

fn faults(mut spec: Value) -> String {
    spec["templateID"] = json!(9000);
    let faults = validate::machine(&from_value(spec).unwrap());
    Vec::from_iter(faults.iter().map(ToString::to_string)).join("; ")
}

#[test]
fn a_refused_extra_key_says_why_or_which_field_to_use() {
    for (key, value, words) in [
        ("cores", "2", "use the field numCores"),
        ("net3", "virtio", "use the field network"),
        ("scsi1", "ceph:vm-101-disk-0", "use the field disks"),
        ("args", "-S", "only root"),
        ("bios", "ovmf", "set it on the template"),
        ("cicustom", "user=local:snippets/a", "capve's seed"),
        ("protection", "1", "capve depends on it"),
        ("delete", "scsi0", "use one of acpi,"),
        ("", "1", "use one of acpi,"),
        ("serial4", "socket", "no such key"),
        ("serial0", "/dev/ttyS0", "use one of socket"),
        ("vga", "memory=16,type=virtio-gl", "the host's GPU"),
        ("rng0", "/dev/hwrng", "use /dev/urandom"),
        ("cpulimit", "1.50", "like 2 or 1.5"),
        ("cpulimit", "129", "0 to 128"),
        ("hotplug", "disk\nargs: -S", "some of network,"),
        ("watchdog", "action=explode", "one of reset,"),
        ("tablet", "", "0 or 1"),
    ] {
        let said = faults(json!({"extraConfig": {key: value}}));
        assert!(
            said.starts_with("spec.extraConfig: ") && said.contains(words),
            "{key}: {said}"
        );
    }
    let agent = |value, dhcp| {
        let network = json!({"networkDevices": [{"dhcp4": dhcp}]});
        faults(json!({"extraConfig": {"agent": value}, "network": network}))
    };
    assert!(agent("0", true).starts_with("spec.extraConfig.agent: "));
    assert_eq!([agent("0", false), agent("1,type=isa", true)], ["", ""]);
}

#[test]
fn a_boot_disk_has_only_the_options_of_its_bus() {
    for (disk, option, is_refused) in [
        ("sata0", "iothread", true),
        ("virtio0", "iothread", false),
        ("virtio0", "ssd", true),
        ("sata0", "ssd", false),
    ] {
        let volume = json!({"disk": disk, "sizeGb": 10, option: true});
        let said = faults(json!({"disks": {"bootVolume": volume}}));
        let path = format!("spec.disks.bootVolume.{option}: ");
        assert_eq!(said.starts_with(&path), is_refused, "{disk}: {said}");
    }
}

#[test]
fn a_firewall_that_could_not_work_is_refused() {
    let ranges = |range| json!({"ipFilter": {"allowedRanges": [range]}});
    let (plain, dhcp) = (json!({}), json!({"dhcp4": true}));
    for (firewall, device, words) in [
        (
            json!({"securityGroups": ["a b"]}),
            &plain,
            ".securityGroups[0]: ",
        ),
        (
            json!({"securityGroups": ["x".repeat(19)]}),
            &plain,
            "1 to 17",
        ),
        (
            json!({"securityGroups": ["web", "web"]}),
            &plain,
            "[1]: web is listed twice",
        ),
        (
            json!({}),
            &json!({"firewall": false}),
            "every network device",
        ),
        (ranges("192.0.2.1-192.0.2.9"), &plain, "like 192.0.2.0/24"),
        (ranges("::/0"), &plain, "every address"),
        (ranges("2001:db8::/64"), &dhcp, "list the DHCP range"),
        (ranges("192.0.2.0/24"), &dhcp, ""),
    ] {
        let said = faults(json!({"firewall": firewall, "network": {"networkDevices": [device]}}));
        assert!(
            said.contains(words) && said.is_empty() == words.is_empty(),
            "{firewall}: {said}"
        );
    }
}
