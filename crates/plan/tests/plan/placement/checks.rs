//! What Proxmox would refuse after the clone, and what cannot be known before it.

use capve_plan::placement::Questions;
use capve_proxmox_types::{Bridge, HostStatus, StorageResource};

use super::*;

const ISO: (&str, &str) = ("ide1", "local:iso/tools.iso,media=cdrom");
const CLOUD_INIT: (&str, &str) = ("ide2", "local:9000/vm-9000-cloudinit.qcow2,media=cdrom");

fn bridge(name: &str, kind: &str) -> Bridge {
    Bridge {
        name: name.into(),
        kind: kind.into(),
        active: true,
        vlan_aware: false,
        mtu: None,
    }
}

fn nic(device: Value) -> Value {
    json!({"allowedNodes": ["pve1"], "network": {"networkDevices": [device]}})
}

impl Site {
    fn changed(changes: &[(&str, &str)]) -> Self {
        Self::with(template(9000, "pve1", changes))
    }

    fn lists(&mut self, host: &str, bridges: &[Bridge]) {
        self.facts.add_bridges(&parse(host), Ok(bridges.into()));
    }

    /// The host that the machine goes to, and its warnings as one text.
    #[track_caller]
    fn accepts(&self, spec: Value) -> (String, String) {
        let manifests = Manifests::new(spec);
        let (desired, facts) = (manifests.desired(), &self.facts);
        let placed =
            placement::place(&desired, &self.record, SpreadGroup::default(), facts, []).unwrap();
        let warnings = placement::warnings(&desired, facts, &placed);
        let warnings = Vec::from_iter(warnings.iter().map(Problem::to_string));
        (placed.host.to_string(), warnings.join("\n"))
    }

    #[track_caller]
    fn warns(&self, spec: Value, words: &str) {
        let (_, warnings) = self.accepts(spec);
        assert!(warnings.contains(words), "{warnings:?}");
    }

    #[track_caller]
    fn is_silent(&self, spec: Value) {
        assert_eq!(self.accepts(spec).1, "");
    }

    fn says_of_storage(&mut self, id: &str, kind: &str, free_gib: u64, formats: &[&str]) {
        let storage = StorageResource {
            storage: parse(id),
            node: parse("pve1"),
            available: true,
            shared: false,
            content: ["images".into()].into(),
            plugintype: kind.into(),
            maxdisk: 100 << 30,
            disk: (100 - free_gib) << 30,
        };
        let formats = formats.iter().map(|format| (*format).into()).collect();
        self.inventory().correct(&storage, formats);
    }
}

#[test]
fn a_host_that_does_not_list_the_bridge_is_the_last_resort_and_gets_a_warning() {
    let mut site = Site::new();
    site.record.placement = site.place(json!({"allowedNodes": ["pve1"]})).ok();
    site.lists("pve1", &[]);
    site.facts.add_bridges(&parse("pve2"), Err("broken".into()));
    assert_eq!(site.accepts(json!({})), ("pve3".into(), String::new()));

    let two = json!({"allowedNodes": ["pve1", "pve2"]});
    assert_eq!(site.accepts(two.clone()).0, "pve2");
    site.warns(
        two,
        "NotChecked: the bridges of pve2 were not checked (broken)",
    );
    site.warns(nic(json!({})), "pve1 does not list the bridge vmbr0");
}

#[test]
fn a_staged_bridge_and_a_vnet_of_other_hosts_are_known_to_be_absent() {
    let mut site = Site::new();
    let staged = Bridge {
        active: false,
        ..bridge("vmbr0", "bridge")
    };
    site.lists("pve1", &[staged]);
    site.lists("pve2", &[bridge("nodes", "vnet")]);
    for (name, words) in [("vmbr0", "that is up"), ("nodes", "leaves this host out")] {
        let placed = site.place(nic(json!({"bridge": name})));
        assert_problem(placed, Reason::NoHostFits, words);
    }
}

#[test]
fn a_host_without_statistics_is_the_last_resort_and_a_silent_one_is_none() {
    let mut site = Site::new();
    let host = site.host("pve1");
    (host.status, host.cpus, host.memory_mib) = (HostStatus::Unknown, 0, 0);
    site.host("pve2").cpus = 0;
    assert_eq!(site.accepts(json!({})).0, "pve3");
    site.warns(json!({"allowedNodes": ["pve1"]}), "pvestatd");
    site.warns(json!({"allowedNodes": ["pve2"]}), "grant Sys.Audit");
    site.facts.silent.insert(parse("pve1"));
    assert_problem(site.place(nic(json!({}))), Reason::NoHostFits, "not answer");
}

#[test]
fn an_mtu_is_refused_only_above_one_that_is_known() {
    let mut site = Site::new();
    let stated = Bridge {
        mtu: Some(1400),
        ..bridge("small", "bridge")
    };
    site.lists(
        "pve1",
        &[bridge("vmbr0", "bridge"), stated, bridge("nodes", "vnet")],
    );
    let on = |bridge, mtu| nic(json!({"bridge": bridge, "mtu": mtu}));
    assert_problem(
        site.place(on("small", 1401)),
        Reason::NoHostFits,
        "MTU of 1400 on small",
    );
    site.is_silent(on("small", 1400));
    site.is_silent(on("small", 1));
    site.is_silent(nic(
        json!({"bridge": "small", "mtu": 9000, "model": "e1000"}),
    ));
    site.is_silent(on("vmbr0", 1500));
    site.warns(on("vmbr0", 9000), "does not tell the MTU of vmbr0");

    site.facts.at_default_mtu.insert(parse("pve1"));
    assert_problem(
        site.place(on("vmbr0", 9000)),
        Reason::NoHostFits,
        "MTU of 1500 on vmbr0",
    );
    site.warns(on("nodes", 9000), "does not tell the MTU of nodes");
}

#[test]
fn vlans_need_a_bridge_that_takes_them() {
    for (kind, vlan_aware, options, fits) in [
        ("vnet", false, "tag=7", false),
        ("vnet", false, "trunks=7", false),
        ("vnet", true, "tag=7,trunks=8", true),
        ("bridge", false, "tag=7", true),
        ("bridge", false, "trunks=7", false),
        ("OVSBridge", false, "trunks=7", true),
    ] {
        let mut site = Site::changed(&[("net0", &format!("virtio,bridge=b,{options}"))]);
        let bridge = Bridge {
            vlan_aware,
            ..bridge("b", kind)
        };
        site.lists("pve1", &[bridge]);
        match site.place(nic(json!({}))) {
            Ok(_) => assert!(fits, "{kind} {options}"),
            Err(problem) => assert!(
                !fits && problem.message.contains("not VLAN-aware"),
                "{problem}"
            ),
        }
    }
}

#[test]
fn a_data_disk_needs_a_storage_that_takes_its_format() {
    let disk = |storage, format| {
        let volume = json!({"disk": "scsi1", "sizeGb": 1, "storage": storage, "format": format});
        json!({"allowedNodes": ["pve1"], "disks": {"additionalVolumes": [volume]}})
    };
    let mut site = Site::new();
    site.warns(
        disk("thick", "qcow2"),
        "did not tell whether the storage thick takes qcow2",
    );
    site.says_of_storage("thick", "lvm", 50, &["raw"]);
    site.says_of_storage("chains", "lvm", 50, &["raw", "qcow2"]);
    site.says_of_storage("tank", "zfspool", 50, &["raw"]);
    for (storage, format) in [
        ("thin", "qcow2"),
        ("tank", "qcow2"),
        ("thick", "qcow2"),
        ("chains", "vmdk"),
    ] {
        let words = format!("scsi1 as {format} on the storage {storage}");
        assert_problem(
            site.place(disk(storage, format)),
            Reason::NoHostFits,
            &words,
        );
    }
    for (storage, format) in [("thin", "raw"), ("chains", "qcow2"), ("ceph", "qcow2")] {
        site.is_silent(disk(storage, format));
    }
}

#[test]
fn a_qcow2_cloud_init_drive_cannot_be_cloned_to_lvm_with_volume_chains() {
    let mut site = Site::changed(&[CLOUD_INIT]);
    site.says_of_storage("chains", "lvm", 90, &["raw", "qcow2"]);
    site.says_of_storage("thick", "lvm", 90, &["raw"]);
    let to = |storage, format: Option<&str>| json!({"allowedNodes": ["pve1"], "storage": storage, "format": format});
    assert_problem(
        site.place(to("chains", None)),
        Reason::NoHostFits,
        "set format to raw",
    );
    site.is_silent(to("chains", Some("raw")));
    site.is_silent(to("thick", None));
}

#[test]
fn what_a_host_says_of_a_storage_outranks_the_statistics() {
    let mut site = Site::new();
    site.says_of_storage("thin", "dir", 3, &["raw"]);
    let placed = site.place(json!({"allowedNodes": ["pve1"], "storage": "thin"}));
    assert_problem(placed, Reason::NoHostFits, "has 3 GiB of disk space free");
}

#[test]
fn hosts_are_asked_only_what_the_inventory_cannot_tell() {
    let ask = |spec: Value, changes: &[(&str, &str)]| {
        let mut inventory = inventory();
        for host in inventory.hosts.values_mut() {
            host.storages
                .insert(parse("files"), storage("dir", "images"));
        }
        let (manifests, templates) = (Manifests::new(spec), [template(9000, "pve1", changes)]);
        Questions::new(
            &manifests.desired(),
            &templates,
            &[parse("pve2")],
            &inventory,
        )
    };
    assert_eq!(ask(json!({"storage": "thick"}), &[]), Questions::default());
    for storage in ["files", "unlisted"] {
        assert_eq!(
            ask(json!({"storage": storage}), &[]).storages_of,
            [parse("pve2")].into()
        );
    }
    let both = [parse("pve1"), parse("pve2")].into();
    assert_eq!(
        ask(json!({"storage": "thick"}), &[CLOUD_INIT]).storages_of,
        both
    );
    assert!(ask(nic(json!({"mtu": 9000})), &[]).mtus && !ask(nic(json!({"mtu": 1500})), &[]).mtus);
    let devices = ask(
        json!({}),
        &[ISO, ("usb0", "mapping=key"), ("virtiofs0", "share")],
    );
    assert_eq!(devices.mappings, ["dir", "usb"].into());
    assert_eq!(devices.iso_storages, [parse("local")].into());
}

#[test]
fn a_config_that_cannot_start_is_refused_with_the_field_to_change() {
    let pcie = json!({"pciDevices": [{"mapping": "gpu", "pcie": true}]});
    let hotplug = [("hotplug", "disk,memory"), ("numa", "1")];
    let nodes = [
        ("numa", "1"),
        ("numa0", "cpus=0,memory=1024"),
        ("numa1", "cpus=1,memory=1024"),
    ];
    let refusal = |spec: &Value, changes: &[(&str, &str)]| {
        let manifests = Manifests::new(spec.clone());
        let faults = template(9000, "pve1", changes).faults(&manifests.desired(), &record());
        faults
            .into_iter()
            .map(|fault| fault.message)
            .collect::<String>()
    };
    for (spec, changes, words) in [
        (pcie.clone(), &[][..], "spec.pciDevices[0].pcie"),
        (
            json!({}),
            &[("hostpci1", "mapping=gpu,pcie=1")],
            "the template's hostpci1",
        ),
        (
            json!({"cpuType": "kvm32"}),
            &[("bios", "ovmf")],
            "kvm32 has 32 bits",
        ),
        (json!({}), &[("arch", "aarch64"), ISO], "ARM has no IDE"),
        (json!({"numa": false}), &hotplug, "spec.numa"),
        (json!({}), &[("hugepages", "2")], "has hugepages"),
        (json!({"memoryMiB": 512}), &hotplug, "use 1024"),
        (json!({"memoryMiB": 4000}), &hotplug, "use 4096"),
        (json!({"memoryMiB": 17920}), &hotplug, "use 18432"),
        (json!({"memoryMiB": 4096}), &nodes, "2048 MiB together"),
        (
            json!({}),
            &[("hostpci0", "0000:01:00.0")],
            "hostpci0 of the template 9000",
        ),
        (
            json!({}),
            &[("usb0", "host=1234:5678")],
            "only root may clone",
        ),
        (json!({}), &[("scsi1", "/dev/sdb")], "a path on its host"),
    ] {
        let found = refusal(&spec, changes);
        assert!(found.contains(words), "{words}: {found:?}");
    }
    for (spec, changes) in [
        (pcie, &[("machine", "pc-q35-9.0")][..]),
        (json!({"memoryMiB": 17408}), &hotplug),
        (json!({}), &nodes),
        (json!({}), &[("usb0", "spice"), ("serial0", "socket")]),
        (json!({}), &[("arch", "aarch64"), CLOUD_INIT]),
    ] {
        assert_eq!(refusal(&spec, changes), "", "{changes:?}");
    }
}

#[test]
fn a_cpu_model_is_refused_unless_it_may_be_hidden() {
    let mut site = Site::new();
    let of = |model| json!({"cpuType": model});
    site.is_silent(of("x86-64-V3"));
    site.facts.cpu_models = ["host", "kvm64", "x86-64-v2", "x86-64-v3"]
        .map(String::from)
        .into();
    site.is_silent(of("host"));
    assert_problem(
        site.place(of("x86-64-V3")),
        Reason::InvalidSpec,
        "nearest: x86-64-v3",
    );
    site.warns(of("custom-lab"), "sees no custom CPU model");
    site.facts.cpu_models.insert("custom-fleet".into());
    assert_problem(
        site.place(of("custom-lab")),
        Reason::InvalidSpec,
        "custom-lab",
    );
}

#[test]
fn an_inherited_iso_must_be_on_the_host_unless_the_seed_replaces_it() {
    let here = json!({"allowedNodes": ["pve1"]});
    let with = |drive, listed: Result<&[&str], &str>| {
        let mut site = Site::changed(&[drive]);
        let listed = listed.map(|isos| isos.iter().map(|iso| parse(iso)).collect());
        let place = (parse("pve1"), parse("local"));
        site.facts.isos.insert(place, listed.map_err(String::from));
        site
    };
    let gone = with(ISO, Ok(&[])).place(here.clone());
    assert_problem(
        gone,
        Reason::NoHostFits,
        "qm set 9000 --ide1 none,media=cdrom",
    );
    with(ISO, Ok(&["local:iso/tools.iso"])).warns(here.clone(), "InheritedDevice");
    with(ISO, Err("broken")).warns(here.clone(), "was not looked for on pve1 (broken)");
    with(("ide1", "local:iso/cidata.iso,media=cdrom"), Ok(&[])).is_silent(here);
}

#[test]
fn a_hosts_cd_drive_takes_a_privilege_and_its_ports_do_not_migrate() {
    let mut site = Site::changed(&[("ide3", "cdrom,media=cdrom")]);
    site.is_silent(json!({}));
    site.inventory().lacks_console = true;
    assert_problem(
        site.place(json!({})),
        Reason::TemplateUnsuitable,
        "Sys.Console",
    );

    let mut site = Site::changed(&[THIN_DISK, ("serial1", "/dev/ttyS0")]);
    site.warns(json!({}), "keeps serial1");
    let moved = site.place(json!({"allowedNodes": ["pve2"]}));
    assert_problem(
        moved,
        Reason::NoHostFits,
        "has serial1, a device of its host",
    );

    let site = Site::changed(&[("hookscript", "local:snippets/hook.sh")]);
    site.is_silent(json!({"allowedNodes": ["pve1"]}));
    site.warns(json!({"allowedNodes": ["pve2"]}), "put it on pve2");
}

#[test]
fn mappings_decide_the_host_only_if_they_were_read() {
    let mut site = Site::changed(&[("usb0", "mapping=key"), ("hostpci0", "mapping=gpu")]);
    site.facts.unread_mappings = ["pci", "usb"].into();
    assert_eq!(site.accepts(json!({})).0, "pve1");
    let only_pve3 = [("key".into(), [(parse("pve3"), 1)].into())].into();
    site.facts.other_mappings.insert("usb", only_pve3);
    assert_eq!(site.accepts(json!({})).0, "pve3");
    site.facts.unread_mappings.clear();
    assert_problem(site.place(json!({})), Reason::NoHostFits, "PCI mapping gpu");
}

#[test]
fn a_machines_vm_is_no_source_and_another_guest_gets_a_warning() {
    let guest = ("template", "");
    Site::changed(&[guest]).warns(json!({}), "NotATemplate: VM 9000");
    let notes = format!("capve-id: {UUID}");
    for marks in [
        &[guest, ("description", &notes)][..],
        &[
            guest,
            ("lock", "clone"),
            ("description", "qmclone temporary file"),
        ],
    ] {
        let placed = Site::changed(marks).place(json!({}));
        assert_problem(placed, Reason::TemplateUnsuitable, "is never cloned");
        assert_eq!(template(9000, "pve1", marks).caution(), None);
    }
    Site::changed(&[("description", &notes)]).is_silent(json!({}));
}

#[test]
fn shortfalls_stay_the_same_while_only_free_room_moves() {
    let message = |taken_mib, free_gib, needed_mib: u64| {
        let mut site = Site::new();
        let running = Guest {
            power: Power::Running,
            memory_mib: taken_mib,
            ..guest("pve1")
        };
        site.inventory().guests.insert(id(500), running);
        site.says_of_storage("thin", "lvmthin", free_gib, &[]);
        let spec = json!({"allowedNodes": ["pve1"], "storage": "thin", "memoryMiB": needed_mib});
        site.place(spec).unwrap_err().message
    };
    let first = message(1024, 3, 16384);
    let same = |other: String| first != other && placement::same_shortfalls(&first, &other);
    assert!(same(message(10240, 5, 16384)));
    assert!(!same(message(1024, 3, 20000)) && !same(message(1024, 50, 16384)));
}
