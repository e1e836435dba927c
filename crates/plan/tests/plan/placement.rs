//! Hosts, routes and seed storages.

mod checks;

use std::sync::Arc;

use capve_api::CloneRoute::{Local, Migration, Shared};
use capve_plan::placement::{self, PlacementFacts, Reservation, SpreadGroup};
use capve_plan::{Guest, Host, Inventory, Placement, Problem, Reason, Record, Template};
use capve_proxmox_types::{Permissions, Power};
use serde_json::{Value, from_value, json};

use crate::support::*;

const THIN_DISK: (&str, &str) = ("scsi0", "thin:base-9000-disk-0,size=20G");

struct Site {
    facts: PlacementFacts,
    reservations: Vec<Reservation>,
    record: Record,
}

impl Site {
    fn new() -> Self {
        Self::with(template(9000, "pve1", &[]))
    }

    fn with(template: Template) -> Self {
        let bridges = HOSTS.map(|host| (parse(host), Ok(["vmbr0".into()].into())));
        let facts = PlacementFacts {
            inventory: Arc::new(inventory()),
            templates: vec![template],
            bridges: bridges.into(),
            ..PlacementFacts::default()
        };
        Self {
            facts,
            reservations: Vec::new(),
            record: record(),
        }
    }

    fn inventory(&mut self) -> &mut Inventory {
        Arc::make_mut(&mut self.facts.inventory)
    }

    fn host(&mut self, name: &str) -> &mut Host {
        self.inventory().hosts.get_mut(&parse(name)).unwrap()
    }

    /// Places a machine, which later ones then have to reckon with.
    fn admit(&mut self, manifests: &Manifests, group: SpreadGroup) -> Result<Placement, Problem> {
        let desired = manifests.desired();
        let placement = placement::place(
            &desired,
            &self.record,
            group,
            &self.facts,
            &self.reservations,
        )?;
        let vmid = id(100 + self.reservations.len() as u32);
        self.reservations.push(Reservation::placed(
            vmid,
            &placement,
            group,
            &manifests.spec,
        ));
        Ok(placement)
    }

    fn place(&mut self, spec: Value) -> Result<Placement, Problem> {
        self.admit(&Manifests::new(spec), SpreadGroup::default())
    }
}

#[test]
fn the_route_follows_from_where_the_template_and_the_destination_are() {
    let local_drive = ("ide2", "thin:vm-9000-cloudinit,media=cdrom");
    for (changes, host, storage, route, cloned_to) in [
        (&[][..], "pve1", None, Local, "ceph"),
        (&[], "pve1", Some("thin"), Local, "thin"),
        (&[], "pve2", None, Shared, "ceph"),
        (&[], "pve2", Some("thin"), Migration, "thin"),
        (&[THIN_DISK], "pve2", None, Migration, "thin"),
        (&[THIN_DISK], "pve2", Some("ceph"), Migration, "ceph"),
        (&[local_drive], "pve2", None, Migration, "ceph"),
    ] {
        let spec = json!({"allowedNodes": [host], "storage": storage});
        let mut site = Site::with(template(9000, "pve1", changes));
        let placement = site.place(spec.clone()).unwrap();
        let found = (placement.route, placement.clone_storage.id.as_str());
        assert_eq!(found, (route, cloned_to), "{changes:?} {spec}");
    }
}

#[test]
fn a_storage_that_the_templates_host_lacks_is_reached_through_a_local_one() {
    let mut site = Site::new();
    site.host("pve1").storages.remove(&parse("thick"));
    let placement = site.place(json!({"storage": "thick"})).unwrap();
    assert_eq!(placement.route, Migration);
    assert_eq!(placement.clone_storage.id.as_str(), "thin");
    assert_eq!(placement.space_gib, [(parse("thick"), 20)].into());

    let manifests = Manifests::new(json!({"storage": "thick", "format": "qcow2"}));
    let record = Record::new("default", "a", UUID);
    let request = capve_plan::clone_request(&manifests.desired(), &record, id(100), &placement);
    assert_eq!(
        request.unwrap().format,
        Some(capve_proxmox_types::DiskFormat::Raw)
    );

    site.host("pve2")
        .storages
        .get_mut(&parse("thick"))
        .unwrap()
        .kind = "zfspool".into();
    let to_zfs = site.place(json!({"storage": "thick", "allowedNodes": ["pve2"]}));
    assert_problem(
        to_zfs,
        Reason::NoHostFits,
        "nor a local one that can be migrated",
    );
}

#[test]
fn a_halted_guest_holds_its_memory_but_does_not_run() {
    let halted = Guest {
        power: Power::Halted,
        ..guest("pve1")
    };
    assert!(halted.holds_memory() && !halted.is_running());
}

#[test]
fn a_route_that_proxmox_would_refuse_is_explained() {
    let thick = ("scsi0", "thick:vm-9000-disk-0,size=20G");
    let iso = ("ide2", "local:iso/tools.iso,media=cdrom");
    for (change, full, words) in [
        (THIN_DISK, false, "put a copy of the template on this host"),
        (thick, false, "thick LVM"),
        (iso, true, "local:iso/tools.iso: eject it"),
    ] {
        let mut site = Site::with(template(9000, "pve1", &[change]));
        let placed = site.place(json!({"allowedNodes": ["pve2"], "full": full}));
        assert_problem(placed, Reason::NoHostFits, words);
    }
}

#[test]
fn a_host_needs_the_storage_of_every_drive() {
    let efi = ("efidisk0", "thin:base-9000-disk-1,size=4M");
    let mut site = Site::with(template(9000, "pve1", &[efi]));
    site.host("pve2").storages.remove(&parse("thin"));
    let placed = site.place(json!({"allowedNodes": ["pve2"]}));
    assert_problem(
        placed,
        Reason::NoHostFits,
        "pve2: has no active storage thin",
    );
}

#[test]
fn all_reasons_against_a_host_are_given_together() {
    let mut site = Site::new();
    let spec = json!({"allowedNodes": ["pve1", "PVE2"], "numSockets": 5, "memoryMiB": 20000});
    let words = "PVE2: no such host; write it as pve2. pve1: has 16384 MiB of memory free of the 16384 \
                 that memoryAdjustment 100 allows, but 20000 are needed, and has 8 CPUs, but 10 are needed";
    assert_problem(site.place(spec), Reason::NoHostFits, words);
}

#[test]
fn a_machine_counts_once_before_and_after_the_inventory_shows_it_running() {
    let mut site = Site::new();
    let spec = |mib| json!({"allowedNodes": ["pve1"], "memoryMiB": mib});
    site.place(spec(4096)).unwrap();
    assert_problem(site.place(spec(16384)), Reason::NoHostFits, "has 12288 MiB");
    for power in [Power::Stopped, Power::Running] {
        let listed = Guest {
            power,
            ..guest("pve1")
        };
        site.inventory().guests.insert(id(100), listed);
        assert_problem(site.place(spec(16384)), Reason::NoHostFits, "has 12288 MiB");
    }
}

#[test]
fn thick_disks_count_in_full_and_thin_ones_by_what_is_copied() {
    let disks = json!({
        "bootVolume": {"disk": "scsi0", "sizeGb": 50},
        "additionalVolumes": [{"disk": "scsi1", "sizeGb": 30}],
    });
    for (storage, full, counted) in [
        ("thick", true, ("thick", 80)),
        ("thin", true, ("thin", 8)),
        ("thick", false, ("ceph", 0)),
    ] {
        let placed = Site::new().place(json!({"storage": storage, "full": full, "disks": disks}));
        let expected = [(parse(counted.0), counted.1)];
        assert_eq!(placed.unwrap().space_gib, expected.into());
    }
}

#[test]
fn space_promised_on_a_shared_storage_is_gone_for_every_host() {
    let capacity = |storage| {
        let mut site = Site::new();
        let spec = json!({"storage": storage, "memoryMiB": 16});
        std::iter::from_fn(|| site.place(spec.clone()).ok()).count()
    };
    assert_eq!((capacity("ceph"), capacity("thin")), (12, 36));
}

#[test]
fn a_rolling_update_ends_with_one_machine_on_each_host_in_any_order() {
    let manifests = Manifests::new(json!({}));
    let (old, new) = (SpreadGroup::new("plane", 1), SpreadGroup::new("plane", 2));
    for order in [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ] {
        let mut site = Site::new();
        for _ in HOSTS {
            site.admit(&manifests, old).unwrap();
        }
        let mut hosts = order.map(|leaving| {
            let host = site.admit(&manifests, new).unwrap().host;
            site.reservations[leaving].host = None;
            host.to_string()
        });
        hosts.sort();
        assert_eq!(hosts, HOSTS, "{order:?}");
    }
}

#[test]
fn among_equals_a_host_that_needs_no_migration_wins_and_then_the_emptiest() {
    let busy = Guest {
        power: Power::Running,
        ..guest("pve1")
    };
    for (changes, host) in [(&[THIN_DISK][..], "pve1"), (&[], "pve2")] {
        let mut site = Site::with(template(9000, "pve1", changes));
        site.inventory().guests.insert(id(500), busy.clone());
        assert_eq!(site.place(json!({})).unwrap().host.as_str(), host);
    }
}

#[test]
fn hosts_that_were_not_reached_come_last_and_take_turns() {
    let mut site = Site::new();
    let hosts = [(); 4].map(|()| {
        let placement = site
            .place(json!({"allowedNodes": ["pve2", "pve3"]}))
            .unwrap();
        site.facts.unreached.push(placement.host.clone());
        site.record.placement.insert(placement).host.to_string()
    });
    assert_eq!(hosts, ["pve2", "pve3", "pve2", "pve3"]);
}

#[test]
fn a_recorded_host_is_kept_while_it_fits() {
    let mut site = Site::new();
    site.record.placement = site.place(json!({"allowedNodes": ["pve3"]})).ok();
    assert_eq!(site.place(json!({})).unwrap().host.as_str(), "pve3");
    site.host("pve3").status = capve_proxmox_types::HostStatus::Offline;
    assert_eq!(site.place(json!({})).unwrap().host.as_str(), "pve1");
}

#[test]
fn mediated_devices_share_a_card_and_whole_ones_do_not() {
    let mut site = Site::new();
    site.facts.pci_mappings = [("gpu".into(), [(parse("pve2"), 1)].into())].into();
    let spec = |mdev: Option<&str>| json!({"pciDevices": [{"mapping": "gpu", "mdev": mdev}]});
    for mdev in [Some("slice"), Some("slice"), None] {
        assert_eq!(site.place(spec(mdev)).unwrap().host.as_str(), "pve2");
    }
    assert_problem(site.place(spec(None)), Reason::NoHostFits, "has 0 of its 1");
}

#[test]
fn a_failure_domain_narrows_the_allowed_hosts() {
    let mut manifests = Manifests::new(json!({"allowedNodes": ["pve1", "pve2"]}));
    let domains =
        json!([{"name": "a", "nodes": ["pve2", "pve3"]}, {"name": "b", "nodes": ["pve3"]}]);
    manifests.cluster.failure_domains = from_value(domains).unwrap();
    let desired = manifests.desired();
    assert_eq!(desired.allowed_hosts(Some("a")).unwrap(), ["pve2"]);
    assert_problem(
        desired.allowed_hosts(Some("b")),
        Reason::NoHostFits,
        "domain b",
    );
}

#[test]
fn the_default_seed_storage_is_permitted_then_shared_then_first_by_name() {
    let mut site = Site::new();
    let more = [("a-dir", "dir"), ("nfs", "nfs")];
    let more = more.map(|(name, kind)| (parse(name), storage(kind, "iso")));
    site.host("pve1").storages.extend(more);
    let mut chosen = |path: &str, privileges: &[&str]| {
        let privileges = privileges.iter().map(|name| ((*name).into(), true));
        let permissions = Permissions([(path.into(), privileges.collect())].into());
        site.inventory().restrict_to(&permissions);
        let cluster = Manifests::new(json!({})).cluster;
        placement::seed_storage(&cluster, site.inventory(), &parse("pve1"))
    };
    let both = ["Datastore.AllocateTemplate", "Datastore.Allocate"];
    assert_eq!(chosen("/", &both), Ok(parse("nfs")));
    assert_eq!(chosen("/storage/local", &both), Ok(parse("local")));
    let refusal = chosen("/storage/local", &both[..1]).unwrap_err();
    assert!(refusal.contains("grant Datastore.Allocate on /storage/local"));
}

#[test]
fn a_templates_mapped_device_counts_unless_the_manifest_replaces_it() {
    let mut site = Site::with(template(
        9000,
        "pve1",
        &[("hostpci0", "mapping=gpu,rombar=0")],
    ));
    let only_on = |host| [(parse(host), 1)].into();
    site.facts.pci_mappings = [
        ("gpu".into(), only_on("pve2")),
        ("nic".into(), only_on("pve3")),
    ]
    .into();
    assert_eq!(site.place(json!({})).unwrap().host.as_str(), "pve2");
    assert_problem(site.place(json!({})), Reason::NoHostFits, "has 0 of its 1");
    let replaced = site.place(json!({"pciDevices": [{"mapping": "nic"}]}));
    assert_eq!(replaced.unwrap().host.as_str(), "pve3");
}

#[test]
fn a_clone_that_is_to_be_migrated_out_of_thick_lvm_is_raw() {
    for (host, storage, is_raw) in [
        ("pve2", "thick", true),
        ("pve2", "thin", false),
        ("pve1", "thick", false),
    ] {
        let placement = Site::new().place(json!({"allowedNodes": [host], "storage": storage}));
        assert_eq!(placement.unwrap().needs_raw, is_raw, "{host} {storage}");
    }
}
