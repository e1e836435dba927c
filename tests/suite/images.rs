//! ProxmoxImage: templates made through the API alone.

use capve_sim::{
    Config, Download, Fault, Gate, Host, Rule, Sim, Storage, StorageKind, TaskFault, Vm, VmSpec,
};
use capve_testbed::isolation::isolated;
use capve_testbed::merged;
use serde_json::Value;

use crate::prelude::*;
use crate::support::{DOWNLOAD, VM};

const URL: &str = "https://images.example/node.qcow2";
const CONTENT: &str = "abc";
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// Three hosts as Proxmox's installer leaves them.
fn empty_hosts(config: Config) -> Config {
    config.without_vms().without_storage("ceph")
}

async fn image(world: &World, name: &str, spec: Value) -> Result<Value> {
    world.sim.add_download(URL, Download::new(CONTENT));
    let defaults =
        json!({"clusterName": CLUSTER, "url": URL, "checksum": SHA256, "storage": "local-lvm"});
    let object = kind::PROXMOX_IMAGE.object(name, json!({"spec": merged(defaults, &spec)}));
    world.kube.create(&object).await
}

fn from_image() -> Value {
    json!({"sourceNode": null, "templateID": null, "imageRef": {"name": "node"}, "full": false})
}

async fn complete(world: &World, count: usize) -> Result<Value> {
    let is_complete = |image: &Value| {
        let condition = image.condition("Complete");
        condition["status"] == "True"
            && condition["observedGeneration"] == image["metadata"]["generation"]
            && image.items("/status/templates").len() == count
    };
    world
        .until(
            kind::PROXMOX_IMAGE,
            "node",
            "has its templates",
            is_complete,
        )
        .await
}

fn templates(world: &World) -> Vec<Vm> {
    let mut found: Vec<_> = world
        .sim
        .snapshot()
        .created()
        .into_iter()
        .filter(|vm| vm.is_template())
        .cloned()
        .collect();
    found.sort_by_key(|vm| vm.host.clone());
    found
}

fn hosts(vms: &[Vm]) -> Vec<&str> {
    vms.iter().map(|vm| vm.host.as_str()).collect()
}

fn is_empty(sim: &Sim) -> bool {
    let left = sim.snapshot();
    left.created().is_empty() && left.imports.is_empty() && left.orphaned_volumes().is_empty()
}

#[tokio::test]
async fn three_empty_hosts_get_machines_and_end_empty() -> Result<()> {
    let world = World::setup().sim(empty_hosts).start().await?;
    for name in ["a", "b", "c"] {
        world.machine(name).spec(from_image()).await?;
    }
    assert!(
        world
            .reason("a", "WaitingForImage")
            .await?
            .contains("does not exist")
    );
    image(
        &world,
        "node",
        json!({"hardware": {"firmware": "UEFI", "machine": "q35"}}),
    )
    .await?;

    let mut vms = Vec::new();
    for name in ["a", "b", "c"] {
        assert_eq!(
            world.provisioned(name).await?["status"]["cloneRoute"],
            "Local"
        );
        vms.push(world.vm(name).await?);
    }
    vms.sort_by_key(|vm| vm.host.clone());
    assert_eq!(hosts(&vms), ["pve1", "pve2", "pve3"]);
    assert!(
        vms.iter()
            .all(|vm| vm.running && vm.get("bios") == Some("ovmf"))
    );
    assert_eq!(hosts(&templates(&world)), ["pve1", "pve2", "pve3"]);
    assert!(world.sim.snapshot().imports.is_empty());
    world.assert_quiet().await?;

    world.kube.delete(kind::PROXMOX_IMAGE, "node").await?;
    let waiting = world
        .reason_of(kind::PROXMOX_IMAGE, "node", "InUse")
        .await?;
    assert!(waiting.contains("made from it is deleted"), "{waiting}");
    assert_eq!(templates(&world).len(), 3);

    world.delete_cluster(CLUSTER).await?;
    assert!(is_empty(&world.sim));
    world.assert_nothing_left().await
}

#[tokio::test]
async fn a_templates_vmid_stays_free_across_a_restart_until_its_disk_is_gone() -> Result<()> {
    let world = World::start().await?;
    image(&world, "node", json!({"storage": "ceph"})).await?;
    complete(&world, 1).await?;
    let vmid = templates(&world)[0].vmid;
    let listing = Gate::new();
    let content = "/nodes/{node}/storage/{storage}/content";
    (world.sim).inject(Rule::on("DELETE", VM, Fault::Task(TaskFault::LeaveDisk)))?;
    (world.sim).inject(Rule::on("GET", content, Fault::HoldBefore(listing.clone())))?;
    world.kube.delete(kind::PROXMOX_IMAGE, "node").await?;
    let is_looked_for = |sim: &Sim| listing.is_reached() && sim.vm(vmid).is_none();
    world
        .until_sim("the disk is looked for", is_looked_for)
        .await?;
    world.kill_managers();
    listing.release();

    let only_that = json!({"vmIDRange": {"start": vmid, "end": vmid}});
    world.machine("a").spec(only_that).await?;
    let again = Gate::new();
    let held = Rule::on("GET", content, Fault::HoldBefore(again.clone()));
    world.sim.inject(held.always())?;
    world.start_manager().await?;
    world.reason("a", "VmIdUnavailable").await?;
    again.release();
    world.provisioned("a").await?;
    assert_eq!(world.vm("a").await?.vmid, vmid);
    world.delete_cluster(CLUSTER).await?;
    assert!(is_empty(&world.sim));
    world.assert_nothing_left().await
}

#[tokio::test]
async fn shared_storage_gets_one_template_which_goes_with_the_cluster() -> Result<()> {
    let world = World::setup()
        .sim(Config::without_vms)
        .cluster(json!({"allowedNodes": null}))
        .start()
        .await?;
    image(
        &world,
        "node",
        json!({"storage": "ceph", "checksum": format!(" SHA256:{} ", SHA256.to_uppercase())}),
    )
    .await?;
    complete(&world, 1).await?;
    for name in ["a", "b"] {
        world.machine(name).spec(from_image()).await?;
        world.provisioned(name).await?;
    }
    assert_ne!(world.vm("a").await?.host, world.vm("b").await?.host);
    assert_eq!(world.calls("POST", "/download-url"), 1);

    world.delete_cluster(CLUSTER).await?;
    assert!(
        world
            .kube
            .find(kind::PROXMOX_IMAGE, "node")
            .await?
            .is_none()
    );
    assert!(is_empty(&world.sim));
    world.assert_nothing_left().await
}

#[tokio::test]
async fn a_shared_template_on_a_dead_host_gets_a_stand_in() -> Result<()> {
    let world = World::setup().sim(Config::without_vms).start().await?;
    let spec = json!({"storage": "ceph", "nodes": ["pve2", "pve3"]});
    image(&world, "node", spec).await?;
    complete(&world, 1).await?;
    world.sim.host_down("pve2")?;
    world.machine("a").spec(from_image()).await?;
    world.provisioned("a").await?;

    world.sim.host_up("pve2")?;
    complete(&world, 2).await?;
    assert_eq!(hosts(&templates(&world)), ["pve2", "pve3"]);
    world.delete_cluster(CLUSTER).await?;
    assert!(is_empty(&world.sim));
    Ok(())
}

#[tokio::test]
async fn hosts_that_were_down_or_come_later_catch_up_and_a_lost_template_is_rebuilt() -> Result<()>
{
    let world = World::setup()
        .sim(empty_hosts)
        .cluster(json!({"allowedNodes": null}))
        .start()
        .await?;
    world.cluster_ready(CLUSTER).await?;
    world.sim.host_down("pve3")?;
    image(&world, "node", json!({})).await?;
    let is_ready = |image: &Value| image.condition("Ready")["status"] == "True";
    let ready = world
        .until(kind::PROXMOX_IMAGE, "node", "is ready", is_ready)
        .await?;
    assert!(
        ready
            .condition("Complete")
            .text("/message")
            .contains("pve3"),
        "{ready}"
    );

    world.sim.host_up("pve3")?;
    world.sim.add_host(Host::new("pve4"))?;
    complete(&world, 4).await?;

    // A stranger takes the place of a template.
    let lost = templates(&world).remove(0).vmid;
    world.sim.remove_vm(lost)?;
    world
        .sim
        .add_vm(VmSpec::template(lost, "pve1", "local-lvm"))?;
    world
        .until_sim("it is rebuilt", |_| templates(&world).len() == 4)
        .await?;
    world.delete_cluster(CLUSTER).await?;
    assert!(is_empty(&world.sim));
    world.assert_untouched(lost).await
}

#[tokio::test]
async fn mistakes_are_explained_and_leave_nothing() -> Result<()> {
    let small = |config: Config| {
        empty_hosts(config).storage(Storage::new("small", StorageKind::LvmThin).size_gib(1))
    };
    let world = World::setup()
        .sim(small)
        .cluster(json!({"allowedNodes": ["pve1"]}))
        .start()
        .await?;
    let cases = [
        (
            "node",
            json!({"checksum": "0".repeat(64)}),
            "DownloadFailed",
            "checksum mismatch",
        ),
        ("full", json!({"storage": "small"}), "ImportFailed", "space"),
        ("pooled", json!({"pool": "none"}), "ImportFailed", "pool"),
        (
            "packed",
            json!({"url": format!("{URL}.xz")}),
            "InvalidSpec",
            "compressed",
        ),
        (
            "short",
            json!({"checksum": "0".repeat(33)}),
            "InvalidSpec",
            "spec.checksum",
        ),
        (
            "misplaced",
            json!({"importStorage": "local-lvm"}),
            "ImportFailed",
            "content type import",
        ),
    ];
    for (name, spec, reason, words) in cases {
        image(&world, name, spec).await?;
        let message = world.reason_of(kind::PROXMOX_IMAGE, name, reason).await?;
        assert!(message.contains(words), "{name}: {message}");
    }
    world.until_sim("nothing is left", is_empty).await?;

    world
        .kube
        .patch(
            kind::PROXMOX_IMAGE,
            "node",
            json!({"spec": {"checksum": SHA256}}),
        )
        .await?;
    complete(&world, 1).await?;
    world.delete_cluster(CLUSTER).await?;
    assert!(is_empty(&world.sim));
    Ok(())
}

#[tokio::test]
async fn a_proxmox_that_is_too_old_is_named() -> Result<()> {
    let old = |config: Config| Config {
        release: Some("8.2.4".into()),
        ..empty_hosts(config).version(capve_sim::Version::Pve8)
    };
    let world = World::setup().sim(old).start().await?;
    image(&world, "node", json!({})).await?;
    let message = world
        .reason_of(kind::PROXMOX_IMAGE, "node", "ProxmoxTooOld")
        .await?;
    assert!(
        message.contains("8.2.4") && message.contains("8.4"),
        "{message}"
    );
    world.delete_cluster(CLUSTER).await?;
    assert!(world.proxmox_writes().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_crash_after_any_write_gives_one_template() -> Result<()> {
    let world = World::setup()
        .sim(empty_hosts)
        .cluster(json!({"allowedNodes": ["pve2"]}))
        .start()
        .await?;
    let writes = [
        DOWNLOAD,
        "/nodes/{node}/qemu",
        "/nodes/{node}/qemu/{vmid}/template",
    ];
    let gates = writes.map(|_| Gate::new());
    for (route, gate) in writes.iter().zip(&gates) {
        world
            .sim
            .inject(Rule::on("POST", route, Fault::HoldAfter(gate.clone())))?;
    }
    image(&world, "node", json!({})).await?;
    for gate in gates {
        world.reached(&gate).await?;
        world.kill_managers();
        gate.release();
        world.start_manager().await?;
    }
    complete(&world, 1).await?;
    assert_eq!(world.sim.snapshot().created().len(), 1);
    assert!(world.sim.snapshot().imports.is_empty());

    // A copy owns nothing.
    let original = world.kube.get(kind::PROXMOX_IMAGE, "node").await?;
    let metadata = json!({"annotations": original["metadata"]["annotations"], "finalizers": original["metadata"]["finalizers"]});
    world
        .kube
        .create(&kind::PROXMOX_IMAGE.object(
            "copy",
            json!({"metadata": metadata, "spec": original["spec"]}),
        ))
        .await?;
    world
        .reason_of(kind::PROXMOX_IMAGE, "copy", "CopiedObject")
        .await?;
    world.kube.delete(kind::PROXMOX_IMAGE, "copy").await?;
    world.gone(kind::PROXMOX_IMAGE, "copy").await?;
    assert_eq!(templates(&world).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_changed_image_is_rebuilt_and_the_old_template_waits_for_its_machine() -> Result<()> {
    let world = World::setup()
        .sim(empty_hosts)
        .cluster(json!({"allowedNodes": ["pve1"]}))
        .start()
        .await?;
    image(&world, "node", json!({})).await?;
    world.machine("old").spec(from_image()).await?;
    world.provisioned("old").await?;

    world
        .kube
        .patch(
            kind::PROXMOX_IMAGE,
            "node",
            json!({"spec": {"hardware": {"numCores": 7}}}),
        )
        .await?;
    complete(&world, 2).await?;
    world.machine("new").spec(from_image()).await?;
    world.provisioned("new").await?;
    assert_eq!(world.vm("new").await?.get("cores"), Some("7"));

    world.delete_machine("old").await?;
    complete(&world, 1).await?;
    assert_eq!(templates(&world)[0].get("cores"), Some("7"));
    Ok(())
}

#[tokio::test]
async fn the_image_flavor_comes_up_and_survives_a_move_with_a_warm_pool() -> Result<()> {
    isolated(async {
        let (from, to) = tokio::try_join!(Bed::start_full(), Bed::start_full())?;
        let source = World::setup().on(&from).sim(empty_hosts).start().await?;
        source.sim.add_download(URL, Download::new(CONTENT));
        let cluster = source
            .generate_cluster(CLUSTER)
            .arg("--flavor=image")
            .arg("--worker-machine-count=1");
        cluster
            .variable("IMAGE_URL", URL)
            .variable("IMAGE_CHECKSUM", SHA256)
            .variable("DNS_SERVERS", "")
            .await?;
        for machine in source.running(2).await? {
            source
                .reason(machine.text("/spec/infrastructureRef/name"), "SeedEjected")
                .await?;
        }

        let spec = json!({"clusterName": CLUSTER, "machineDeployment": source.kube.list(kind::MACHINE_DEPLOYMENT).await?[0].name(), "replicas": 1});
        source.kube.create(&kind::WARM_POOL.object("pool", json!({"spec": spec}))).await?;
        let before = source.until(kind::WARM_POOL, "pool", "is full", Value::is_full).await?;

        let target = World::setup().on(&to)
            .proxmox_of(&source)
            .namespace(source.kube.namespace())
            .start()
            .await?;
        let writes = source.proxmox_writes().len();
        source.move_to(&target).await?;
        let is_complete = |image: &Value| image.condition("Complete")["status"] == "True";
        target
            .until(kind::PROXMOX_IMAGE, CLUSTER, "is complete", is_complete)
            .await?;
        assert!(
            source
                .kube
                .find(kind::PROXMOX_IMAGE, CLUSTER)
                .await?
                .is_none()
        );
        let after = target.until(kind::WARM_POOL, "pool", "is full", Value::is_full).await?;
        assert_eq!(after["status"]["spares"], before["status"]["spares"]);
        assert_eq!(target.proxmox_writes().len(), writes);

        target.delete_cluster(CLUSTER).await?;
        assert!(is_empty(&target.sim));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_destroyed_template_that_is_still_listed_is_no_orphan() -> Result<()> {
    let setup = World::setup().sim(|sim| sim.without_vms().time_scale(5.0));
    let world = setup.start().await?;
    image(&world, "node", json!({"storage": "ceph"})).await?;
    complete(&world, 1).await?;
    let listings = || world.calls("GET", "/cluster/resources");
    let before = listings();
    let is_listed = |_: &capve_sim::Sim| listings() > before + 1;
    world.until_sim("the template is listed", is_listed).await?;
    let frozen = Rule::on("GET", "/cluster/resources", Fault::Stale);
    world.sim.inject(frozen.always())?;

    // Each edit makes the cluster look for orphans: before, while and just after the image goes.
    let mut edits = 0;
    let mut look = async || {
        edits += 1;
        let spec = json!({"dnsServers": [format!("192.0.2.{}", edits % 2 + 1)]});
        let generation = world.edit_cluster(CLUSTER, spec).await?["metadata"]["generation"].take();
        let is_seen =
            |cluster: &Value| cluster.condition("Ready")["observedGeneration"] == generation;
        world
            .until(kind::PROXMOX_CLUSTER, CLUSTER, "is up to date", is_seen)
            .await
    };
    look().await?;
    world.kube.delete(kind::PROXMOX_IMAGE, "node").await?;
    let until_gone = async {
        while world
            .kube
            .find(kind::PROXMOX_IMAGE, "node")
            .await?
            .is_some()
        {
            look().await?;
        }
        look().await
    };
    tokio::time::timeout(std::time::Duration::from_secs(120), until_gone).await??;
    assert!(!world.logs().contains("OrphanedVms"), "{}", world.logs());
    Ok(())
}
