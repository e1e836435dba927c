//! No object, however written, reaches a VM, a disk or a file that is not its own.

use capve_api::names::{ABANDON_ANNOTATION, MACHINE_FINALIZER, RECORD_ANNOTATION};
use capve_sim::{Fault, Gate, Rule, TOKEN_ID, TagAccess, UserTags, VmSpec};
use capve_testbed::CLUSTER_LABEL;
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const UUID: &str = "00000000-0000-4000-8000-000000000100";

/// A protected VM that capve never made.
fn database() -> VmSpec {
    let vm = VmSpec::new(100, "pve1", "ceph").set("name", "db");
    vm.set("smbios1", &format!("uuid={UUID}"))
        .set("protection", "1")
}

/// A version 1 record for the machine `name`, with `more` merged in.
fn written_record(world: &World, name: &str, more: Value) -> String {
    let record = json!({
        "version": 1, "namespace": world.kube.namespace(), "name": name, "uuid": UUID,
        "vmid": 100, "started": true, "ran": true,
    });
    capve_testbed::merged(record, &more).to_string()
}

async fn tombstone(world: &World, name: &str, record: &str) -> Result<()> {
    let cluster = world.cluster_ready(CLUSTER).await?;
    let metadata = json!({
        "labels": {"capve.cluster.x-k8s.io/tombstone": "true", CLUSTER_LABEL: CLUSTER},
        "ownerReferences": [cluster.as_owner()],
    });
    let body = json!({"metadata": metadata, "data": {"record": record}});
    (world
        .kube
        .create(&kind::CONFIG_MAP.object(name, body))
        .await)
        .map(drop)
}

#[tokio::test]
async fn a_renamed_export_owns_nothing() -> Result<()> {
    let prod = World::start().await?;
    let staging = World::setup().proxmox_of(&prod).start().await?;
    prod.machine("a").await?;
    let vm = booted(&prod, "a").await?;
    joined(&prod, "a").await?;
    let original = prod.ready("a").await?;
    let writes = prod.proxmox_writes().len();

    let record = original["metadata"]["annotations"][RECORD_ANNOTATION].as_str();
    let record = (record.unwrap()).replace(prod.kube.namespace(), staging.kube.namespace());
    let finalizers = json!([MACHINE_FINALIZER]);
    let as_version_1 = record.replace(r#""version":2"#, r#""version":1"#);
    for record in [json!(record), json!(as_version_1), Value::Null] {
        let metadata =
            json!({"annotations": {RECORD_ANNOTATION: record}, "finalizers": finalizers});
        let copy = staging.machine("a").spec(original["spec"].clone());
        copy.metadata(metadata).await?;
        staging.reason("a", "CopiedObject").await?;
        staging.delete_machine("a").await?;
    }
    tombstone(&staging, "copy", &record).await?;
    staging.gone(kind::CONFIG_MAP, "copy").await?;

    // As CAPMOX leaves a machine whose clone it has only just begun.
    let half_made = staging
        .machine("a")
        .spec(json!({"virtualMachineID": vm.vmid}));
    half_made
        .metadata(json!({"finalizers": finalizers}))
        .await?;
    assert_ne!(booted(&staging, "a").await?.vmid, vm.vmid);
    staging.delete_machine("a").await?;

    let later = prod.proxmox_writes().split_off(writes);
    assert!(
        later
            .iter()
            .all(|write| write.incarnation != Some(vm.incarnation))
    );
    assert!(prod.vm("a").await?.running);
    Ok(())
}

#[tokio::test]
async fn a_hand_written_record_reaches_no_vm_until_the_vms_notes_agree() -> Result<()> {
    let world = World::setup().sim(|sim| sim.vm(database())).start().await?;
    tombstone(
        &world,
        "written",
        &written_record(&world, "gone", json!({})),
    )
    .await?;
    warned(&world, "OwnerUnproven", "VM 100").await?;
    world.kube.delete(kind::CONFIG_MAP, "written").await?;

    let identity = json!({"virtualMachineID": 100, "providerID": format!("proxmox://{UUID}")});
    let half_made = json!({"virtualMachineID": 100});
    for spec in [identity.clone(), half_made] {
        let inherited = json!({"finalizers": [MACHINE_FINALIZER]});
        world.machine("db").spec(spec).metadata(inherited).await?;
        world.reason("db", "OwnerUnproven").await?;
        world.kube.delete(kind::MACHINE, "db").await?;
        annotate(&world, "db", ABANDON_ANNOTATION, json!("true")).await?;
        world.gone(kind::MACHINE, "db").await?;
    }

    let record = written_record(&world, "db", json!({}));
    let metadata = json!({"annotations": {RECORD_ANNOTATION: record}});
    world
        .machine("db")
        .spec(identity)
        .metadata(metadata)
        .await?;
    let advice = world.reason("db", "OwnerUnproven").await?;
    world.assert_untouched(100).await?;
    let lines = Vec::from_iter(advice.split('`').skip(1).step_by(2)).join("\n");
    assert!(lines.ends_with("\n- capve-machine: db"), "{advice}");
    world.sim.set_config(100, "description", &lines)?;
    world.reason("db", "VmStopped").await?;
    world.delete_machine("db").await?;
    assert!(world.sim.vm(100).is_none());
    Ok(())
}

#[tokio::test]
async fn a_record_deletes_no_disk_or_file_by_naming_it() -> Result<()> {
    let world = World::setup().sim(|sim| sim.vm(database())).start().await?;
    let kept = world.sim.vm(100).unwrap().volume_ids().remove(0);
    // As the CSI plugin's volumes are, this one is filed under a VMID that no guest has.
    world.sim.unset_config(100, "scsi0")?;
    world.sim.remove_vm(100)?;
    let isos = ["local:iso/debian.iso", "local:iso/user-data-100.iso"];
    for iso in isos {
        world.sim.add_iso("pve1", iso, "theirs")?;
    }
    let on_host = |volume: &str| json!({"host": "pve1", "volume": volume});
    let names =
        json!({"adopted": true, "volumes": [on_host(&kept)], "seed": {"files": isos.map(on_host)}});
    tombstone(&world, "written", &written_record(&world, "gone", names)).await?;

    world.gone(kind::CONFIG_MAP, "written").await?;
    warned(&world, "LeftBehind", &kept).await?;
    assert_eq!(world.proxmox_writes().len(), 0);
    Ok(())
}

#[tokio::test]
async fn a_task_history_that_cannot_be_read_holds_up_no_deletion() -> Result<()> {
    let world = World::setup().sim(|sim| sim.vm(database())).start().await?;
    let kept = world.sim.vm(100).unwrap().volume_ids().remove(0);
    world.sim.unset_config(100, "scsi0")?;
    world.sim.remove_vm(100)?;
    let broken = Rule::on("GET", "/nodes/{node}/tasks", Fault::refuse(500, "broken"));
    world.sim.inject(broken.always())?;
    let names = json!({"volumes": [{"host": "pve1", "volume": kept}]});
    tombstone(&world, "written", &written_record(&world, "gone", names)).await?;

    world.gone(kind::CONFIG_MAP, "written").await?;
    warned(&world, "LeftBehind", &kept).await
}

#[tokio::test]
async fn the_notes_name_the_owner_and_are_kept_current_around_other_text() -> Result<()> {
    let world = World::start().await?;
    let text = json!({"description": "For the shop", "tags": ["team-a"]});
    world.machine("a").control_plane().spec(text).await?;
    let vmid = booted(&world, "a").await?.vmid;
    let notes = |sim: &capve_sim::Sim| {
        sim.vm(vmid)
            .unwrap()
            .get("description")
            .unwrap_or_default()
            .to_owned()
    };
    (world.until_sim("it is noted as started", |sim| {
        notes(sim).contains("started: yes")
    }))
    .await?;
    let machine = world.ready("a").await?;
    let written = notes(&world.sim);
    for words in [
        "For the shop\n",
        &format!("namespace: {}\n", world.kube.namespace()),
        "cluster: test\n",
        "machine: a\n",
        "role: control-plane\n",
        &format!("addresses: {}\n", machine.addresses()[0]),
    ] {
        assert!(written.contains(words), "{written}");
    }
    assert_eq!(world.vm("a").await?.get("tags"), Some("capve;team-a"));

    world.sim.set_config(vmid, "description", "Ask Ops first")?;
    world.sim.set_config(vmid, "tags", "team-b")?;
    let mended = written.replace("For the shop", "Ask Ops first");
    (world.until_sim("the block is back", |sim| notes(sim) == mended)).await?;
    assert_eq!(world.vm("a").await?.get("tags"), Some("capve;team-b"));
    world.assert_quiet().await
}

#[tokio::test]
async fn a_datacenter_that_refuses_the_tag_blocks_nothing() -> Result<()> {
    let world = World::start().await?;
    world.sim.revoke(TOKEN_ID, "/", "Sys.Modify")?;
    world.sim.set_tag_access(TagAccess {
        user_allow: UserTags::None,
        ..TagAccess::default()
    });
    world.machine("a").spec(json!({"numCores": 3})).await?;
    let vm = booted(&world, "a").await?;
    assert_eq!((vm.get("tags"), vm.get("cores")), (None, Some("3")));
    warned(&world, "MarkFailed", "User Tag Access").await?;
    joined(&world, "a").await?;
    world.assert_quiet().await?;
    let writes = world.proxmox_writes().len();
    world.restart_manager().await?;
    world.assert_quiet().await?;
    assert_eq!(world.proxmox_writes().len(), writes);
    clean_end(&world).await
}

#[tokio::test]
async fn a_vmid_is_not_reused_while_a_stop_may_still_land() -> Result<()> {
    let world = World::setup()
        .sim(|sim| sim.time_scale(10.0))
        .start()
        .await?;
    world.machine("a").spec(at(120)).await?;
    booted(&world, "a").await?;
    joined(&world, "a").await?;
    world.machine("b").spec(at(120)).await?;
    world.reason("b", "VmIdUnavailable").await?;

    let gate = Gate::new();
    world
        .sim
        .inject(Rule::on("POST", STOP, Fault::HoldBefore(gate.clone())))?;
    world.kube.delete(kind::MACHINE, "a").await?;
    world
        .until_sim("the stop is sent", |_| gate.is_reached())
        .await?;
    world.restart_manager().await?;
    booted(&world, "b").await?;

    let unanswered = sent(&world, "POST", STOP)[0].at;
    let freed = sent(&world, "DELETE", VM)[0].at;
    assert!(freed - unanswered >= 60.0, "{unanswered} and {freed}");

    world.sim.inject(Rule::on(
        "POST",
        STOP,
        Fault::refuse(596, "Connection timed out"),
    ))?;
    world.delete_machine("b").await?;
    let unanswered = world.sim.fired().pop().unwrap().at;
    let freed = sent(&world, "DELETE", VM)[1].at;
    assert!(freed - unanswered >= 60.0, "{unanswered} and {freed}");
    Ok(())
}

#[tokio::test]
async fn seeds_that_a_dropped_record_named_are_found_by_name() -> Result<()> {
    let world = World::start().await?;
    world
        .machine("a")
        .spec(json!({"seedPolicy": "Eject"}))
        .await?;
    let vm = booted(&world, "a").await?;
    let stray = format!("local:iso/capve-{}-7.iso", vm.uuid().unwrap());
    world.sim.add_iso(&vm.host, &stray, "join token")?;
    annotate(&world, "a", RECORD_ANNOTATION, Value::Null).await?;
    warned(&world, "Adopted", "").await?;

    joined(&world, "a").await?;
    assert_eq!(world.sim.snapshot().isos.len(), 0);
    assert_eq!(world.vm("a").await?.boots.len(), 1);
    clean_end(&world).await
}
