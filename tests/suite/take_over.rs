//! Starting capve on what a CAPMOX installation left.

use capve_api::names::{CLUSTER_FINALIZER, MACHINE_FINALIZER, RECORD_ANNOTATION, SECRET_FINALIZER};
use capve_sim::{Vm, VmSpec};
use capve_testbed::{CLUSTER_LABEL, merged, programs, read_yaml};
use serde_json::Value;

use crate::prelude::*;
use crate::stored::*;
use crate::support::*;

const SECRET: &str = "pve";
const POOL: &str = "test-v4-icip";
const MARKS: [&str; 2] = ["description", "tags"];

fn our_crds() -> Result<Vec<Value>> {
    read_yaml(&programs::repository().join("config/crd/bases"))
}

/// Our CRDs with CAPMOX's schemas in them, where those can be had.
fn capmox_crds() -> Result<Vec<Value>> {
    let Some(path) = shared_data("take_over (CAPMOX's own schemas)", "capmox-schemas.json")? else {
        return Ok(Vec::new());
    };
    let theirs: Value = serde_json::from_slice(&std::fs::read(path)?)?;
    let swap = |mut crd: Value| {
        let schemas = theirs.get(crd.text("/spec/names/kind"))?;
        for version in crd["spec"]["versions"].as_array_mut()? {
            version["schema"]["openAPIV3Schema"] =
                schemas["versions"][version.text("/name")].clone();
        }
        Some(crd)
    };
    Ok(our_crds()?.into_iter().filter_map(swap).collect())
}

/// A VM as CAPMOX's clone leaves it: named after the machine, with a UUID of Proxmox's choosing.
fn cloned(name: &str, vmid: u32) -> VmSpec {
    VmSpec::new(vmid, "pve2", "ceph")
        .set("name", name)
        .set("smbios1", &format!("uuid={}", uuid(vmid)))
}

fn uuid(vmid: u32) -> String {
    format!("00000000-0000-4000-8000-{vmid:012}")
}

async fn machine(world: &World, name: &str, vmid: u32, spec: Value) -> Result<Value> {
    let nic = json!({"name": "net0", "bridge": "vmbr0", "defaultIPv4": true, "defaultIPv6": true});
    let written = json!({"virtualMachineID": vmid, "network": {"networkDevices": [nic]}});
    world
        .machine(name)
        .spec(merged(written, &spec))
        .metadata(json!({"finalizers": [MACHINE_FINALIZER]}))
        .await
}

/// A claim on CAPMOX's pool, with the address that the in-cluster provider gave it.
async fn claim(world: &World, owner: &Value, address: &str) -> Result<()> {
    let name = format!("{}-net0-00-inet", owner.name());
    let pool =
        json!({"apiGroup": "ipam.cluster.x-k8s.io", "kind": "InClusterIPPool", "name": POOL});
    let owned_by = |owner: &Value| json!({"labels": {CLUSTER_LABEL: CLUSTER}, "ownerReferences": [owner.as_owner()]});
    let body =
        json!({"metadata": owned_by(owner), "spec": {"clusterName": CLUSTER, "poolRef": pool}});
    let claim = world.kube.create(&kind::CLAIM.object(&name, body)).await?;
    let spec = json!({"claimRef": {"name": name}, "poolRef": pool, "address": address, "prefix": 24, "gateway": "192.0.2.1"});
    world
        .kube
        .create(&kind::ADDRESS.object(&name, json!({"metadata": owned_by(&claim), "spec": spec})))
        .await?;
    world
        .kube
        .patch_status(kind::CLAIM, &name, json!({"addressRef": {"name": name}}))
        .await
        .map(drop)
}

/// A machine whose VMID CAPMOX has stored.
async fn pending(world: &World, name: &str, vmid: u32, spec: Value) -> Result<Value> {
    machine(world, name, vmid, spec).await?;
    let status = json!({"vmStatus": "pending", "proxmoxNode": "pve2"});
    (world.kube.patch_status(kind::PROXMOX_MACHINE, name, status)).await
}

/// A finished machine, whose VM runs. With `iso`, that is still attached.
async fn running(world: &World, name: &str, vmid: u32, address: &str, iso: bool) -> Result<Vm> {
    let (mut tags, mut medium) = (format!("ip_net0_{address}"), "none".to_owned());
    if iso {
        tags = format!("go-proxmox+cloud-init;{tags}");
        medium = format!("local:iso/user-data-{vmid}.iso");
        world.sim.add_iso("pve2", &medium, "join token")?;
    }
    let vm = cloned(name, vmid)
        .set("tags", &tags)
        .set("boot", "order=scsi0;ide0");
    let vm = vm.set("ide0", &format!("{medium},media=cdrom"));
    world.sim.add_vm(vm.running())?;
    let object = machine(
        world,
        name,
        vmid,
        json!({"providerID": format!("proxmox://{}", uuid(vmid))}),
    )
    .await?;
    claim(world, &object, address).await?;
    let status = json!({
        "initialization": {"provisioned": true},
        "proxmoxNode": "pve2",
        "vmStatus": "ready",
        "addresses": [{"type": "Hostname", "address": name}, {"type": "InternalIP", "address": address}],
        "ipAddresses": [{"net": "net0", "ipv4": [address]}, {"net": "default", "ipv4": [address]}],
    });
    world
        .kube
        .patch_status(kind::PROXMOX_MACHINE, name, status)
        .await?;
    world.vm(name).await
}

#[tokio::test]
async fn running_vms_are_adopted_without_a_restart_and_unfinished_work_is_finished() -> Result<()> {
    let bed = Bed::start().await?;
    bed.install_crds(&capmox_crds()?).await?;
    let range = json!({"addresses": ["192.0.2.10-192.0.2.15"]});
    let spec = json!({"ipv4Config": range, "credentialsRef": {"name": SECRET}});
    let world = World::setup()
        .on(&bed)
        .cluster(spec)
        .replicas(0)
        .start()
        .await?;
    world
        .kube
        .patch(
            kind::PROXMOX_CLUSTER,
            CLUSTER,
            json!({"metadata": {"finalizers": [CLUSTER_FINALIZER]}}),
        )
        .await?;
    let pools =
        json!({"initialization": {"provisioned": true}, "inClusterIPPoolRef": [{"name": POOL}]});
    let cluster = world
        .kube
        .patch_status(kind::PROXMOX_CLUSTER, CLUSTER, pools)
        .await?;
    let owned = json!({"ownerReferences": [cluster.as_owner()]});
    let pool = in_cluster_pool(&world, POOL, json!({"metadata": owned, "spec": range})).await?;
    world.credentials(SECRET, json!({})).await?;
    let held = merged(owned, &json!({"finalizers": [SECRET_FINALIZER]}));
    let held = json!({"metadata": held});
    world.kube.patch(kind::SECRET, SECRET, held).await?;

    let settled = running(&world, "settled", 100, "192.0.2.10", false).await?;
    let seeded = running(&world, "seeded", 101, "192.0.2.11", true).await?;
    world.join("settled").await?;
    // CAPMOX was killed between emptying the drive and deleting the ISO.
    (world.sim).add_iso("pve2", "local:iso/user-data-100.iso", "join token")?;
    running(&world, "leaving", 102, "192.0.2.12", true).await?;
    // Cloned only; and cloned, given a providerID and an address, but never started.
    world.sim.add_vm(cloned("cloned", 103))?;
    pending(&world, "cloned", 103, json!({"numCores": 5})).await?;
    world.sim.add_vm(cloned("unstarted", 104))?;
    let unstarted = pending(
        &world,
        "unstarted",
        104,
        json!({"providerID": format!("proxmox://{}", uuid(104))}),
    )
    .await?;
    claim(&world, &unstarted, "192.0.2.13").await?;
    // Its clone failed, and a stranger has the VMID now.
    world.sim.add_vm(cloned("stranger", 105).running())?;
    pending(&world, "failed", 105, json!({})).await?;
    // CAPMOX was killed before it stored the VMID.
    world.sim.add_vm(cloned("unstored", 106))?;
    let finalizer = json!({"finalizers": [MACHINE_FINALIZER]});
    world.machine("unstored").metadata(finalizer).await?;
    for name in ["leaving", "failed"] {
        world.kube.delete(kind::MACHINE, name).await?;
        world.kube.delete(kind::PROXMOX_MACHINE, name).await?;
    }

    bed.install_crds(&our_crds()?).await?;
    world.start_manager().await?;
    for (name, before, address) in [
        ("settled", &settled, "192.0.2.10"),
        ("seeded", &seeded, "192.0.2.11"),
    ] {
        let machine = world.ready(name).await?;
        assert!(machine["metadata"]["annotations"][RECORD_ANNOTATION].is_string());
        assert_eq!(
            machine["spec"]["providerID"],
            format!("proxmox://{}", uuid(before.vmid))
        );
        assert_eq!(machine.addresses(), [address]);
        marked(&world, before.vmid, name).await?;
    }
    assert_kept_running(&world, &[100, 101], &MARKS);
    says(&world, "unstored", "OwnerUnproven", "VM 106").await?;
    world.delete_machine("unstored").await?;
    world.assert_untouched(106).await?;
    for (name, vmid) in [("cloned", 103), ("unstarted", 104)] {
        assert_eq!(
            world.provisioned(name).await?["spec"]["providerID"],
            format!("proxmox://{}", uuid(vmid))
        );
        assert_eq!(world.vm(name).await?.boots.len(), 1);
    }
    assert_eq!(world.vm("cloned").await?.get("cores"), Some("5"));
    assert_eq!(
        world.provisioned("unstarted").await?.addresses(),
        ["192.0.2.13"]
    );
    for name in ["leaving", "failed"] {
        world.gone(kind::PROXMOX_MACHINE, name).await?;
    }
    assert!(world.sim.vm(102).is_none());
    world.assert_untouched(105).await?;
    assert_eq!(world.calls("POST", "/clone"), 0);

    // Six addresses, six machines: any that the old pool gave out would be met.
    let mut addresses = Vec::new();
    world.machine("new").await?;
    world.machine("newer").await?;
    for name in ["settled", "seeded", "cloned", "unstarted", "new", "newer"] {
        let machine = world.provisioned(name).await?;
        addresses.extend(machine.addresses().into_iter().map(String::from));
    }
    addresses.sort();
    assert_eq!(
        addresses,
        (10..=15)
            .map(|host| format!("192.0.2.{host}"))
            .collect::<Vec<_>>()
    );

    // CAPMOX's guests lose their network when they boot with an empty drive.
    world.join("seeded").await?;
    world.reason("seeded", "SeedScrubbed").await?;
    let after = world.vm("seeded").await?;
    assert!(after.get("ide0").unwrap().contains("scrubbed"));
    assert!(after.running && after.boots.len() == seeded.boots.len());
    assert!(
        !world
            .sim
            .snapshot()
            .isos
            .iter()
            .any(|iso| iso.volid.contains("user-data"))
    );
    world.assert_quiet().await?;
    assert_kept_running(&world, &[100], &MARKS);
    assert_eq!(world.kube.get(IN_CLUSTER_POOL, POOL).await?, pool);

    world.delete_cluster(CLUSTER).await?;
    let secret = world.kube.get(kind::SECRET, SECRET).await?;
    assert!(secret["metadata"]["finalizers"].is_null());
    assert_eq!(
        world.sim.snapshot().vms.into_keys().collect::<Vec<_>>(),
        [105, 106, 9000]
    );
    world.assert_nothing_left().await
}

/// The doctor's findings about the take-over in the world's namespace.
async fn forecast(world: &World) -> Result<Vec<Value>> {
    let mut doctor = tokio::process::Command::from(world.capve());
    doctor
        .args([
            "doctor",
            "--takeover",
            "--output=json",
            "-n",
            world.kube.namespace(),
        ])
        .env("KUBECONFIG", world.bed.kubeconfig())
        .env("PROXMOX_ROOT_CA", world.sim.ca_pem());
    let report: Value = serde_json::from_slice(&doctor.output().await?.stdout)?;
    Ok(report.items("/findings").to_vec())
}

#[tokio::test]
async fn what_the_real_capmox_left_is_taken_over_as_the_doctor_says() -> Result<()> {
    let Some(folder) = shared_data("take_over (CAPMOX's own state)", "capmox-state")? else {
        return Ok(());
    };
    let read = |file| {
        anyhow::Ok(serde_json::from_slice::<Value>(&std::fs::read(
            folder.join(file),
        )?)?)
    };
    let objects = read("objects.json")?;
    let of = |namespace: &str| {
        let mut objects = objects.items("/items").to_vec();
        objects.retain(|object| object["metadata"]["namespace"] == namespace);
        objects
    };
    let setup = || World::setup().no_cluster().replicas(0);
    let world = setup().start().await?;
    let old = setup().proxmox_of(&world).start().await?;
    world.sim.add_pool("k8s");
    load_proxmox(&world, &read("proxmox.json")?)?;
    load_objects(&world, &of("a")).await?;
    load_objects(&old, &of("old")).await?;
    old.credentials(SECRET, json!({})).await?;

    let unfinished = ["k-config", "k-iptag", "k-upload", "k-attach"];
    let unreported = ["k-start", "k-agent"];
    let deleting = ["del-stop", "del-iso", "del-gone"];
    let findings = forecast(&world).await?;
    for (names, level, words) in [
        (&["cp", "seeded", "ejecting"][..], "ok", "adopted as it is"),
        (&unreported, "ok", "adopted as it is"),
        (&unfinished, "ok", "is unfinished"),
        (&deleting, "ok", "is being deleted"),
        (&["toobig"], "ok", "has no VM yet"),
        (&["k-cloning"], "warning", "is locked"),
        (&["k-clone-sent"], "problem", "VM 111"),
    ] {
        for name in names {
            let subject = format!("{}/{name}", world.kube.namespace());
            let found = findings
                .iter()
                .find(|finding| finding["subject"] == subject);
            let is_right =
                |found: &Value| found["level"] == level && found.text("/message").contains(words);
            assert!(found.is_some_and(is_right), "{name}: {findings:#?}");
        }
    }
    let problems = findings
        .iter()
        .filter(|finding| finding["level"] == "problem");
    assert_eq!(problems.count(), 1, "{findings:#?}");

    tokio::try_join!(world.start_manager(), old.start_manager())?;
    let mut running = Vec::new();
    for (world, namespace) in [(&world, "a"), (&old, "old")] {
        for before in of(namespace) {
            if before["kind"] == kind::PROXMOX_MACHINE.name
                && before.is_provisioned()
                && !before.is_deleting()
            {
                marked(world, before.vmid()?, before.name()).await?;
                running.push(before.vmid()?);
                world.reason(before.name(), "Ready").await?;
                let after = world.ready(before.name()).await?;
                assert_eq!(after["spec"], before["spec"]);
                assert!(
                    after.addresses().starts_with(&before.addresses()),
                    "{after}"
                );
            }
        }
    }
    assert_eq!(running.len(), 9);
    assert_kept_running(&world, &running, &MARKS);

    // The clone that was under way ends. A machine that is being deleted names its VMID too.
    says(&world, "k-cloning", "Cloning", "VM 108").await?;
    world.assert_untouched(108).await?;
    for (key, value) in VmSpec::new(108, "pve1", "ceph")
        .set("name", "k-cloning")
        .config
    {
        world.sim.set_config(108, &key, &value)?;
    }
    world.sim.unset_config(108, "description")?;
    world.sim.unlock(108)?;
    for (name, vmid) in unfinished
        .into_iter()
        .zip(112..)
        .chain([("k-cloning", 108)])
    {
        assert_eq!(booted(&world, name).await?.vmid, vmid);
        joined(&world, name).await?;
    }
    for name in deleting {
        world.gone(kind::MACHINE, name).await?;
    }
    assert!(world.sim.vm(107).is_none() && world.sim.vm(109).is_none());

    for name in unreported.into_iter().chain(["seeded", "multi"]) {
        world.join(name).await?;
        world.reason(name, "SeedScrubbed").await?;
    }
    world.reason("ejecting", "SeedEjected").await?;
    let left = isos(&world);
    assert!(
        left.iter().all(|iso| iso.ends_with("-scrubbed.iso")),
        "{left:?}"
    );
    running.extend([116, 117]);
    assert_kept_running(&world, &running, &["description", "tags", "ide0"]);
    // The second NIC's default route had no metric, and so won.
    let (drive, proxmox) = (
        world.vm("multi").await?.config["ide0"].clone(),
        world.sim.snapshot(),
    );
    let seed = proxmox
        .isos
        .iter()
        .find(|iso| drive.starts_with(&iso.volid));
    let network = String::from_utf8(seed.unwrap().seed().unwrap()["network-config"].clone())?;
    assert!(
        network.contains("127.0.20.11") && !network.contains("101"),
        "{network}"
    );

    says(&world, "k-clone-sent", "OwnerUnproven", "VM 111").await?;
    world.assert_untouched(111).await?;
    assert_eq!(world.calls("POST", "/clone"), 0);
    world.sim.remove_vm(111)?;
    booted(&world, "k-clone-sent").await?;

    tokio::try_join!(world.delete_cluster("a"), old.delete_cluster("old"))?;
    let left = world.sim.snapshot();
    assert!(left.vms.values().all(Vm::is_template) && left.isos.is_empty());
    world.assert_nothing_left().await
}
