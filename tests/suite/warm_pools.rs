//! ProxmoxWarmPool: spares, who gets them, and what becomes of the rest.

use std::collections::BTreeSet;

use capve_sim::{Config, Fault, Gate, Rule, Sim, TEMPLATE, TaskFault, Vm, VmSpec};
use capve_testbed::merged;
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const POOL: &str = "workers";

fn disks() -> Value {
    json!({"disks": {
        "bootVolume": {"disk": "scsi0", "sizeGb": 20},
        "additionalVolumes": [{"disk": "scsi1", "sizeGb": 5}],
    }})
}

fn spares(sim: &Sim) -> Vec<Vm> {
    let all = sim.snapshot().vms.into_values();
    all.filter(|vm| vm.name().is_some_and(|name| name.starts_with("spare-")))
        .collect()
}

/// Waits until the pool is full of spares of which `holds` is true, and returns them.
async fn full_of(world: &World, holds: impl Fn(&Vm) -> bool) -> Result<Vec<Vm>> {
    let look = || async {
        let (pool, spares) = (
            world.kube.get(kind::WARM_POOL, POOL).await?,
            spares(&world.sim),
        );
        let reported = BTreeSet::from_iter(
            pool.items("/status/spares")
                .iter()
                .map(|line| line["virtualMachineID"].as_u64()),
        );
        let is_true = reported == spares.iter().map(|vm| Some(vm.vmid.into())).collect();
        Ok((pool.is_full() && is_true && spares.iter().all(&holds)).then_some(spares))
    };
    world.eventually("the pool is full", look).await
}

async fn filled(world: &World, replicas: usize, spec: Value) -> Result<Vec<Vm>> {
    world.warm_pool(POOL, replicas, spec).await?;
    full_of(world, |_| true).await
}

async fn scale(world: &World, replicas: usize) -> Result<()> {
    let replicas = format!("--replicas={replicas}");
    let words = [
        "scale",
        "proxmoxwarmpool",
        POOL,
        &replicas,
        "--namespace",
        world.kube.namespace(),
    ];
    world.bed.kubectl(&words, "").await.map(drop)
}

async fn counted(world: &World, result: &str) -> Result<u64> {
    let namespace = world.kube.namespace();
    let labels =
        format!(r#"cluster_namespace="{namespace}",cluster_name="{CLUSTER}",result="{result}""#);
    world
        .metric(&format!("capve_warm_pool_requests_total{{{labels}"))
        .await
}

#[tokio::test]
async fn machines_take_the_spares_that_fit_and_the_pool_fills_up_again() -> Result<()> {
    let eager = |sim: Config| sim.vm(VmSpec::template(TEMPLATE, "pve1", "ceph").set("onboot", "1"));
    let world = World::setup().sim(eager).start().await?;
    let before = filled(&world, 3, merged(disks(), &json!({"numCores": 8}))).await?;
    assert_eq!(
        BTreeSet::from_iter(before.iter().map(|vm| &vm.host)).len(),
        3
    );
    for vm in &before {
        assert!(
            vm.boots.is_empty() && vm.get("onboot") == Some("0"),
            "{vm:?}"
        );
        assert!(
            vm.get("scsi0").unwrap().contains("size=20G") && vm.get("scsi1").is_some(),
            "{vm:?}"
        );
    }
    assert!(world.sim.snapshot().isos.is_empty() && world.kube.list(kind::CLAIM).await?.is_empty());
    world.assert_quiet().await?;

    let own = merged(disks(), &json!({"description": "mine", "memoryMiB": 1024}));
    for name in ["a", "b"] {
        world.machine(name).spec(own.clone()).await?;
    }
    world.machine("other-disks").await?;
    let was_spare = |vm: &Vm| {
        before
            .iter()
            .any(|spare| spare.incarnation == vm.incarnation)
    };
    for name in ["a", "b"] {
        let vm = booted(&world, name).await?;
        let config = ["name", "cores", "memory"].map(|key| vm.get(key).unwrap());
        assert!(was_spare(&vm) && config == [name, "2", "1024"], "{vm:?}");
        let notes = vm.get("description").unwrap();
        assert!(
            notes.starts_with("mine") && !notes.contains("spare"),
            "{notes}"
        );
    }
    assert!(!was_spare(&booted(&world, "other-disks").await?));
    assert_eq!(
        [
            counted(&world, "hit").await?,
            counted(&world, "miss").await?
        ],
        [2, 1]
    );

    full_of(&world, |_| true).await?;
    assert_eq!(world.calls("POST", "/clone"), 6);
    assert!(
        !world
            .kube
            .get(kind::PROXMOX_CLUSTER, CLUSTER)
            .await?
            .is_true("OrphanedVms")
    );
    scale(&world, 1).await?;
    assert_eq!(full_of(&world, |_| true).await?.len(), 1);
    assert_nothing_refused(&world).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_spare_that_is_withdrawn_while_a_machine_reaches_for_it_is_not_taken() -> Result<()> {
    let world = World::start().await?;
    let spare = &filled(&world, 1, json!({})).await?[0];
    let (take, destroy) = (Gate::new(), Gate::new());
    world
        .sim
        .inject(Rule::on("PUT", CONFIG, Fault::HoldBefore(take.clone())).vmid(spare.vmid))?;
    world
        .sim
        .inject(Rule::on("DELETE", VM, Fault::HoldBefore(destroy.clone())).vmid(spare.vmid))?;
    world.machine("a").await?;
    world.reached(&take).await?;
    world.kube.delete(kind::WARM_POOL, POOL).await?;
    world.reached(&destroy).await?;
    take.release();
    let is_answered = |sim: &Sim| {
        sim.fired()
            .iter()
            .any(|request| request.method == "PUT" && request.error.is_some())
    };
    world
        .until_sim("the machine's write is refused", is_answered)
        .await?;
    destroy.release();

    assert_ne!(booted(&world, "a").await?.incarnation, spare.incarnation);
    world.gone(kind::WARM_POOL, POOL).await?;
    only_booted(&world, &["a"]).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_spares_vmid_stays_free_across_a_restart_until_its_disk_is_gone() -> Result<()> {
    let world = World::start().await?;
    let vmid = filled(&world, 1, json!({})).await?[0].vmid;
    let listing = Gate::new();
    let content = "/nodes/{node}/storage/{storage}/content";
    (world.sim).inject(Rule::on("DELETE", VM, Fault::Task(TaskFault::LeaveDisk)))?;
    (world.sim).inject(Rule::on("GET", content, Fault::HoldBefore(listing.clone())))?;
    scale(&world, 0).await?;
    let is_looked_for = |sim: &Sim| listing.is_reached() && sim.vm(vmid).is_none();
    world
        .until_sim("the disk is looked for", is_looked_for)
        .await?;
    world.kill_managers();
    listing.release();

    let only_that = json!({"vmIDRange": {"start": vmid, "end": vmid}});
    world.machine("a").spec(only_that).await?;
    world.start_manager().await?;
    assert_eq!(booted(&world, "a").await?.vmid, vmid);
    world.kube.delete(kind::WARM_POOL, POOL).await?;
    world.gone(kind::WARM_POOL, POOL).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn spares_follow_their_deployment_and_template_and_leave_a_cordoned_host() -> Result<()> {
    let world = World::start().await?;
    let spec = json!({"clusterName": CLUSTER, "machineDeployment": POOL, "replicas": 3});
    world
        .kube
        .create(&kind::WARM_POOL.object(POOL, json!({"spec": spec})))
        .await?;
    assert!(
        world
            .reason_of(kind::WARM_POOL, POOL, "InvalidSpec")
            .await?
            .contains("spec.machineDeployment")
    );

    world.machine_template("small", json!({})).await?;
    world.machine_template("large", disks()).await?;
    let using = |name| {
        let machine = json!({
            "clusterName": CLUSTER,
            "bootstrap": {"dataSecretName": "none"},
            "infrastructureRef": kind::PROXMOX_MACHINE_TEMPLATE.reference(name),
        });
        let spec = json!({"clusterName": CLUSTER, "selector": {}, "template": {"spec": machine}});
        kind::MACHINE_DEPLOYMENT.object(POOL, json!({"spec": spec}))
    };
    world.kube.apply(&using("small")).await?;
    full_of(&world, |_| true).await?;
    world.kube.apply(&using("large")).await?;
    full_of(&world, |vm| vm.get("scsi1").is_some()).await?;

    world.sim.set_config(TEMPLATE, "ostype", "other")?;
    full_of(&world, |vm| vm.get("ostype") == Some("other")).await?;

    let cordon = maintain(&world, "pve2", json!({"strategy": "Cordon"})).await?;
    let started = &full_of(&world, |vm| vm.host != "pve2").await?[0];
    world.kube.delete(kind::MAINTENANCE, &cordon).await?;

    world.sim.start_vm(started.vmid)?;
    full_of(&world, |vm| vm.incarnation != started.incarnation).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_spare_whose_notes_were_wiped_is_passed_over_and_replaced() -> Result<()> {
    let world = World::start().await?;
    let spare = &filled(&world, 1, json!({})).await?[0];
    world.sim.unset_config(spare.vmid, "description")?;
    world.machine("a").await?;
    assert_ne!(booted(&world, "a").await?.incarnation, spare.incarnation);
    full_of(&world, |vm| vm.incarnation != spare.incarnation).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn spares_count_as_disk_and_do_not_keep_out_the_machines_that_take_them() -> Result<()> {
    let world = World::setup().no_cluster().start().await?;
    let name = world.kube.namespace();
    world.credentials(name, json!({})).await?;
    world
        .identity(name, json!({"limits": {"disk": "16Gi", "machines": 2}}))
        .await?;
    world
        .cluster(CLUSTER, json!({"identityRef": {"name": name}}))
        .await?;
    filled(&world, 2, json!({})).await?;
    let is_counted = |identity: &Value| {
        identity["status"]["used"]["machines"] == 0 && identity["status"]["used"]["diskGiB"] == 16
    };
    world
        .until(kind::PROXMOX_IDENTITY, name, "counts the disks", is_counted)
        .await?;

    world.restart_manager().await?;
    world.machine("other-disks").spec(disks()).await?;
    says(&world, "other-disks", "LimitReached", "16 of 16 GiB").await?;
    world.machine("a").await?;
    world.machine("b").await?;
    only_booted(&world, &["a", "b"]).await?;
    assert!(
        world
            .reason_of(kind::WARM_POOL, POOL, "LimitReached")
            .await?
            .contains("a spare needs 8")
    );
    assert_eq!(world.calls("POST", "/clone"), 2);
    clean_end(&world).await?;
    world.kube.delete(kind::PROXMOX_IDENTITY, name).await
}

#[tokio::test]
async fn a_copy_of_a_pool_owns_no_spare() -> Result<()> {
    let world = World::start().await?;
    filled(&world, 1, json!({})).await?;
    let (pool, writes) = (
        world.kube.get(kind::WARM_POOL, POOL).await?,
        world.proxmox_writes().len(),
    );
    let metadata = json!({"annotations": pool["metadata"]["annotations"], "finalizers": pool["metadata"]["finalizers"]});
    world
        .kube
        .create(
            &kind::WARM_POOL.object("copy", json!({"metadata": metadata, "spec": pool["spec"]})),
        )
        .await?;
    world
        .reason_of(kind::WARM_POOL, "copy", "CopiedObject")
        .await?;
    world.kube.delete(kind::WARM_POOL, "copy").await?;
    world.gone(kind::WARM_POOL, "copy").await?;
    assert_eq!(world.proxmox_writes().len(), writes);
    clean_end(&world).await
}
