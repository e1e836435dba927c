//! Today's manager on what capve 0.10.0 left.
//!
//! `upgrade/0.10.0.json` is that release's own output: its binary made these objects and VMs on the
//! bare bed and was killed. Only the API server's bookkeeping and the Secrets were taken out.

use capve_api::names::RECORD_ANNOTATION;
use capve_sim::{TEMPLATE, TOKEN_ID, TOKEN_SECRET};
use capve_testbed::merged;
use serde_json::Value;

use crate::prelude::*;
use crate::stored::*;
use crate::support::*;

const FINISHED: [(&str, u32); 7] = [
    ("retired", 100),
    // Made from the image. Its Node has not joined, so its seed is attached.
    ("seeded", 101),
    // An admin renamed the VM and erased its notes.
    ("renamed", 102),
    ("ha", 103),
    // It lost its record, and reports `SeedEjected` with its seed still in the drive.
    ("dropped", 104),
    // From CAPMOX, with a scrubbed seed.
    ("adopted", 106),
    // From CAPMOX, which had emptied the drive. It reports `SeedEjected`, and the ISO is left.
    ("ejecting", 107),
];
/// The manager was killed before it configured the one, and before it started the other.
const UNFINISHED: [(&str, u32); 2] = [("cloned", 108), ("unstarted", 109)];
/// A tombstone holds this VM, whose host was down.
const ABANDONED: u32 = 105;
const IMAGE: u32 = 200;

/// The fixture after `sed s/prod/NAMESPACE/`.
fn fixture(world: &World) -> Result<Value> {
    let text = std::fs::read_to_string("suite/upgrade/0.10.0.json")?;
    let text = text.replace("prod", world.kube.namespace());
    Ok(serde_json::from_str(&text)?)
}

fn stored<'a>(fixture: &'a Value, kind: capve_testbed::Kind, name: &str) -> &'a Value {
    let mut objects = fixture.items("/objects").iter();
    let is_it = |object: &&Value| object["kind"] == kind.name && object.name().starts_with(name);
    objects.find(is_it).unwrap()
}

async fn load(world: &World) -> Result<Value> {
    let fixture = fixture(world)?;
    load_proxmox(world, &fixture)?;
    let client = reqwest::Client::builder().no_proxy();
    let authority = reqwest::Certificate::from_pem(world.sim.ca_pem().as_bytes())?;
    let client = client.tls_certs_only([authority]).build()?;
    for entry in fixture.items("/ha") {
        let url = format!("{}/api2/json{}", world.sim.url(), entry.text("/path"));
        let token = format!("PVEAPIToken={TOKEN_ID}={TOKEN_SECRET}");
        let request = client.post(url).header("Authorization", token);
        let request = request.header("Content-Type", "application/json");
        let reply = request.body(entry["params"].to_string()).send().await?;
        reply.error_for_status()?;
    }
    load_objects(world, fixture.items("/objects")).await?;
    Ok(fixture)
}

async fn all_marked(world: &World) -> Result<()> {
    let machines = FINISHED.into_iter().chain(UNFINISHED);
    for (name, vmid) in machines.chain([("node", IMAGE)]) {
        marked(world, vmid, name).await?;
    }
    Ok(())
}

#[tokio::test]
async fn what_the_last_release_made_keeps_working_without_a_restart() -> Result<()> {
    // Until its note names the authority, the site is under other tests' maintenances.
    let setup = World::setup().on(&Bed::start().await?);
    let world = setup.no_cluster().replicas(0).start().await?;
    let fixture = load(&world).await?;
    let before = |name| stored(&fixture, kind::PROXMOX_MACHINE, name);
    let uuid = |name| {
        before(name)
            .text("/spec/providerID")
            .replace("proxmox://", "")
    };
    let leaked = [
        ("dropped", format!("capve-{}-1.iso", uuid("dropped"))),
        ("ejecting", "user-data-107.iso".into()),
    ];
    for (name, iso) in &leaked {
        assert_eq!(
            before(name).condition("SeedRetired")["reason"],
            "SeedEjected"
        );
        assert!(isos(&world).contains(iso), "{iso}");
    }

    world.start_manager().await?;
    all_marked(&world).await?;
    for (name, vmid) in FINISHED {
        let machine = world.ready(name).await?;
        assert_eq!(machine["spec"], before(name)["spec"]);
        assert_eq!(machine.addresses(), before(name).addresses());
        let notes = marked(&world, vmid, name).await?;
        assert!(notes.contains(machine.addresses()[0]), "{notes}");
    }
    assert!(
        marked(&world, 100, "retired")
            .await?
            .starts_with("For the shop\n")
    );
    assert_eq!(world.vm("renamed").await?.name(), Some("shop-db"));
    for (name, vmid) in UNFINISHED {
        world.provisioned(name).await?;
        let vm = world.vm(name).await?;
        assert_eq!((vm.vmid, vm.uuid()), (vmid, Some(&*uuid(name))));
        assert_eq!(vm.boots.len(), 1);
    }
    let tombstone = stored(&fixture, kind::CONFIG_MAP, "capve-tombstone");
    world.gone(kind::CONFIG_MAP, tombstone.name()).await?;
    assert!(world.sim.vm(ABANDONED).is_none());

    for name in ["seeded", "cloned", "unstarted"] {
        joined(&world, name).await?;
    }
    let is_clean = |_: &_| {
        isos(&world)
            .iter()
            .all(|iso| iso.ends_with("-scrubbed.iso"))
    };
    world.until_sim("no ISO has secrets", is_clean).await?;
    world.assert_quiet().await?;
    let vmids = FINISHED.map(|(_, vmid)| vmid);
    assert_kept_running(&world, &vmids, &["description", "tags", "ide0"]);
    let writes = sent(&world, "PUT", CONFIG);
    for vmid in [100, 102, 103, 106, 107, IMAGE] {
        let own = writes.iter().filter(|write| write.vmid == Some(vmid));
        assert_eq!(own.count(), 1, "VM {vmid}");
    }
    assert_eq!(world.calls("POST", "/clone"), 0);

    let from_image = json!({"sourceNode": null, "templateID": null, "imageRef": {"name": "node"}});
    world.machine("new").spec(from_image).await?;
    assert_eq!(booted(&world, "new").await?.cloned_from, Some(IMAGE));

    world.delete_cluster(CLUSTER).await?;
    let left = world.sim.snapshot();
    assert_eq!(Vec::from_iter(left.vms.into_keys()), [TEMPLATE]);
    assert!(left.isos.is_empty(), "{:?}", left.isos);
    assert!(left.ha.resources.is_empty() && left.ha.rules.is_empty());
    world.assert_nothing_left().await
}

/// Creates the export as kubectl would, without status, checks that each object is refused, and
/// deletes them all. The manager of `served` starts last, or it could answer a claim before the
/// export's own address arrives.
async fn assert_export_owns_nothing(copy: &World, served: &World, tombstone: &Value) -> Result<()> {
    let fixture = fixture(copy)?;
    let objects = fixture.items("/objects").iter();
    let exported = objects.filter(|object| object["kind"] != kind::CONFIG_MAP.name);
    let exported: Vec<_> = exported
        .chain([tombstone])
        .map(|object| merged(object.clone(), &json!({"status": null})))
        .collect();
    load_objects(copy, &exported).await?;
    served.start_manager().await?;
    for (name, _) in FINISHED.into_iter().chain(UNFINISHED) {
        copy.reason(name, "CopiedObject").await?;
    }
    (copy.reason_of(kind::PROXMOX_IMAGE, "node", "CopiedObject")).await?;
    copy.delete_cluster(CLUSTER).await?;
    copy.gone(kind::CONFIG_MAP, tombstone.name()).await
}

#[tokio::test]
async fn a_renamed_export_of_what_the_last_release_made_reaches_nothing() -> Result<()> {
    let bed = Bed::start().await?;
    let setup = || World::setup().on(&bed).no_cluster().replicas(0);
    let prod = setup().flag("namespace", None).start().await?;
    let staging = setup().proxmox_of(&prod).start().await?;
    load(&prod).await?;
    prod.pause(CLUSTER, true).await?;

    // Creation times, in whole seconds, tell the original from the copy.
    let probe = kind::CONFIG_MAP.object("clock", json!({}));
    let now =
        || async { Ok(prod.kube.dry_run(&probe).await?["metadata"]["creationTimestamp"].take()) };
    let loaded: Result<Value> = now().await;
    let loaded = loaded?;
    let look = || async { Ok((now().await? != loaded).then_some(())) };
    prod.eventually("the second is over", look).await?;

    // One manager sees both namespaces, and the VMs' notes name no owner yet.
    let writes = prod.proxmox_writes().len();
    let export = fixture(&staging)?;
    let tombstone = stored(&export, kind::CONFIG_MAP, "capve-tombstone");
    assert_export_owns_nothing(&staging, &prod, tombstone).await?;
    assert_eq!(prod.proxmox_writes().len(), writes);

    prod.pause(CLUSTER, false).await?;
    all_marked(&prod).await?;
    prod.gone(kind::CONFIG_MAP, tombstone.name()).await?;
    for name in ["seeded", "cloned", "unstarted"] {
        joined(&prod, name).await?;
    }
    prod.reason("dropped", "SeedScrubbed").await?;
    prod.assert_quiet().await?;
    prod.kill_managers();

    // A manager that cannot see the originals goes by the notes. This tombstone names a live VM.
    let writes = prod.proxmox_writes().len();
    let machine = stored(&export, kind::PROXMOX_MACHINE, "renamed");
    let record = &machine["metadata"]["annotations"][RECORD_ANNOTATION];
    let tombstone = merged(tombstone.clone(), &json!({"data": {"record": record}}));
    assert_export_owns_nothing(&staging, &staging, &tombstone).await?;
    let later = prod.proxmox_writes().split_off(writes);
    assert!(later.is_empty(), "{later:?}");
    Ok(())
}
