//! ProxmoxIdentities. The simulator's token may do anything, so every refusal here is capve's.

use capve_sim::{Config, Fault, Gate, Rule, TaskFault, VmSpec};
use capve_sweep::tenant;
use capve_testbed::{Namespace, Setup, cluster_spec, machine_spec, merged};
use serde_json::Value;

use crate::prelude::*;
use crate::support::*;

const IDENTITY: capve_testbed::Kind = kind::PROXMOX_IDENTITY;

/// Identities are cluster-scoped and the bed is shared, so each is named after its world.
fn name(world: &World) -> &str {
    world.kube.namespace()
}

async fn under(setup: Setup, identity: Value) -> Result<World> {
    let site = |sim: Config| tenant::configure(sim).vm(VmSpec::new(100, "pve2", "ceph"));
    let world = setup.sim(site).no_cluster().start().await?;
    world.credentials(name(&world), json!({})).await?;
    world.identity(name(&world), identity).await?;
    let reference = json!({"identityRef": {"name": name(&world)}});
    world
        .cluster(CLUSTER, merged(tenant::cluster(), &reference))
        .await?;
    world.cluster_ready(CLUSTER).await?;
    Ok(world)
}

async fn until_used(world: &World, used: Value) -> Result<Value> {
    let shows = |it: &Value| merged(it["status"]["used"].clone(), &used) == it["status"]["used"];
    world
        .until(IDENTITY, name(world), &format!("has used {used}"), shows)
        .await
}

/// Waits until so many machines run, and all others wait for the limit. Returns the first.
async fn until_admitted(world: &World, count: usize) -> Result<Vec<Value>> {
    let look = || async {
        let mut machines = world.kube.list(kind::PROXMOX_MACHINE).await?;
        machines.retain(|it| it.condition("Ready")["reason"] != "LimitReached");
        Ok(
            (machines.len() == count && machines.iter().all(Value::is_provisioned))
                .then_some(machines),
        )
    };
    world
        .eventually(&format!("{count} machines run, and the rest wait"), look)
        .await
}

#[tokio::test]
async fn each_fence_refuses_before_the_clone_and_the_machine_goes_on_when_it_is_lifted()
-> Result<()> {
    let world = under(World::setup(), tenant::fence(50)).await?;
    for (name, spec, _) in tenant::trespasses() {
        world.machine(name).spec(spec).await?;
    }
    world.machine("within").await?;
    for (name, _, words) in tenant::trespasses() {
        says(&world, name, "NotAllowed", words).await?;
    }
    let vm = &only_booted(&world, &["within"]).await?[0];
    assert!(vm.pool.as_deref() == Some("team") && (101..=150).contains(&vm.vmid));
    assert_eq!(world.calls("POST", "/clone"), 1);

    world.identity(name(&world), json!({})).await?;
    for (name, ..) in tenant::trespasses()
        .into_iter()
        .filter(|it| it.0 != "guest")
    {
        booted(&world, name).await?;
    }
    says(&world, "guest", "NotAllowed", "name a template").await?;
    clean_end(&world).await
}

#[tokio::test]
async fn an_edit_after_the_clone_passes_neither_fence_nor_limit() -> Result<()> {
    let world = under(
        World::setup(),
        merged(tenant::fence(50), &json!({"limits": {"cpu": 4}})),
    )
    .await?;
    let gate = Gate::new();
    (world.sim).inject(Rule::on(
        "POST",
        CLONE,
        Fault::Task(TaskFault::Hold(gate.clone())),
    ))?;
    world.machine("a").await?;
    world.reason("a", "Cloning").await?;
    let on = |bridge| json!({"networkDevices": [{"name": "net0", "bridge": bridge}]});
    world.edit("a", json!({"network": on("vmbr1")})).await?;
    gate.release();
    says(&world, "a", "NotAllowed", "vmbr1").await?;
    world
        .edit("a", json!({"network": on("vmbr0"), "numCores": 6}))
        .await?;
    says(&world, "a", "LimitReached", "needs 6").await?;
    assert!(world.vm("a").await?.boots.is_empty());
    world.edit("a", json!({"numCores": 4})).await?;
    booted(&world, "a").await?;
    until_used(&world, json!({"cpu": 4})).await.map(drop)
}

#[tokio::test]
async fn limits_hold_for_fifty_at_once_and_across_a_restart() -> Result<()> {
    // Each inherits the template's two cores.
    let world = under(
        World::setup(),
        json!({"limits": {"machines": 30, "cpu": 11}}),
    )
    .await?;
    world.pause(CLUSTER, true).await?;
    for number in 0..50 {
        world
            .machine(&format!("m{number}"))
            .spec(json!({"full": false}))
            .await?;
    }
    world.pause(CLUSTER, false).await?;
    world
        .until_sim("a clone has begun", |_| world.calls("POST", "/clone") > 0)
        .await?;
    world.restart_manager().await?;
    let first = until_admitted(&world, 5).await?;
    let identity = until_used(&world, json!({"machines": 5, "cpu": 10})).await?;
    assert!(
        identity
            .condition("WithinLimits")
            .text("/message")
            .starts_with("machines 5/30, cpu 10/11")
    );
    warned(
        &world,
        "LimitReached",
        "cpu: 10 of 11 are used, and this machine needs 2",
    )
    .await?;

    world.kill_managers();
    for machine in &first {
        (world
            .kube
            .patch_status(kind::PROXMOX_MACHINE, machine.name(), Value::Null))
        .await?;
    }
    world.start_manager().await?;
    until_admitted(&world, 5).await?;
    world.delete_machine(first[0].name()).await?;
    until_admitted(&world, 5).await?;

    world
        .identity(name(&world), json!({"limits": {"cpu": 2}}))
        .await?;
    world
        .reason_of(IDENTITY, name(&world), "LimitReached")
        .await?;
    world.delete_machine(first[1].name()).await?;
    world.inventory_rounds(4).await?;
    let proxmox = world.sim.snapshot();
    assert_eq!([proxmox.created().len(), proxmox.destroyed.len()], [4, 2]);
    assert!(proxmox.created().iter().all(|vm| vm.running));
    clean_end(&world).await
}

#[tokio::test]
async fn a_machine_that_is_dropped_without_its_vm_makes_no_room() -> Result<()> {
    let world = under(World::setup(), json!({"limits": {"machines": 1}})).await?;
    world.machine("a").await?;
    let vmid = booted(&world, "a").await?.vmid;
    world.inventory_rounds(2).await?;
    world.kill_managers();
    let release = json!({"metadata": {"finalizers": null}});
    world
        .kube
        .patch(kind::PROXMOX_MACHINE, "a", release)
        .await?;
    world.delete_machine("a").await?;
    world.start_manager().await?;
    world.machine("b").await?;
    says(&world, "b", "LimitReached", "machines: 1 of 1").await?;
    world.sim.remove_vm(vmid)?;
    booted(&world, "b").await.map(drop)
}

#[tokio::test]
async fn the_identity_and_its_secret_outlive_their_machines() -> Result<()> {
    let world = under(World::setup(), json!({})).await?;
    world.machine("a").await?;
    booted(&world, "a").await?;
    for kind in [kind::SECRET, IDENTITY] {
        world.kube.delete(kind, name(&world)).await?;
    }
    world.reason_of(IDENTITY, name(&world), "Deleting").await?;
    world.restart_manager().await?;
    world.machine("b").await?;
    world.reason("b", "NotAllowed").await?;
    clean_end(&world).await?;
    for kind in [IDENTITY, kind::SECRET] {
        world.gone(kind, name(&world)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn only_the_identity_leads_to_its_secret_and_a_flag_closes_the_other_ways() -> Result<()> {
    let world = under(World::setup(), json!({})).await?;
    let other = |first: u8, more: Value| {
        merged(
            json!({"ipv4Config": {"addresses": [format!("192.0.2.{first}")]}}),
            &more,
        )
    };
    (world.cluster(
        "sly",
        other(100, json!({"credentialsRef": {"name": name(&world)}})),
    ))
    .await?;
    let refusal = world
        .reason_of(kind::PROXMOX_CLUSTER, "sly", "InvalidCredentials")
        .await?;
    assert!(
        refusal.contains("belongs to a ProxmoxIdentity"),
        "{refusal}"
    );
    world.cluster("plain", other(101, json!({}))).await?;
    world.cluster_ready("plain").await?;

    let strict = under(World::setup().flag("require-identity", "true"), json!({})).await?;
    strict.credentials("own", json!({})).await?;
    for (name, more) in [
        ("plain", json!({})),
        ("own", json!({"credentialsRef": {"name": "own"}})),
    ] {
        strict.cluster(name, other(100, more)).await?;
        let refusal = strict
            .reason_of(kind::PROXMOX_CLUSTER, name, "InvalidCredentials")
            .await?;
        assert!(refusal.contains("--require-identity"), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn namespaces_share_a_limit_learn_no_names_and_keep_their_vms_when_withdrawn() -> Result<()> {
    let bed = Bed::start().await?;
    let setup = World::setup()
        .on(&bed)
        .namespace("apples")
        .flag("namespace", None);
    let allowed = json!({"list": ["apples"], "selector": {"matchLabels": {"team": "fruit"}}});
    let world = under(
        setup,
        json!({"allowedNamespaces": allowed, "limits": {"machines": 2}}),
    )
    .await?;
    world.machine("braeburn").spec(at(200)).await?;
    booted(&world, "braeburn").await?;

    let pears = Namespace::create(&bed, "pears").await?;
    (pears.cluster(merged(
        cluster_spec(),
        &json!({"identityRef": {"name": "apples"}}),
    )))
    .await?;
    let until = async |kind, name: &str, reason: &str| {
        let look = || async {
            let object = pears.kube.get(kind, name).await?;
            Ok((object.condition("Ready")["reason"] == reason).then_some(()))
        };
        world
            .eventually(&format!("{name} of pears reports {reason}"), look)
            .await
    };
    let label = |team: Value| {
        pears.kube.patch(
            kind::NAMESPACE,
            "pears",
            json!({"metadata": {"labels": {"team": team}}}),
        )
    };
    until(kind::PROXMOX_CLUSTER, CLUSTER, "NotAllowed").await?;
    label("fruit".into()).await?;
    (pears.machine(
        "comice",
        merged(machine_spec(), &json!({"virtualMachineID": 200})),
    ))
    .await?;
    until(kind::PROXMOX_MACHINE, "comice", "VmIdUnavailable").await?;
    pears.kube.delete(kind::MACHINE, "comice").await?;
    pears.machine("bosc", machine_spec()).await?;
    until(kind::PROXMOX_MACHINE, "bosc", "Ready").await?;
    pears.machine("anjou", machine_spec()).await?;
    until(kind::PROXMOX_MACHINE, "anjou", "LimitReached").await?;

    label(Value::Null).await?;
    until(kind::PROXMOX_MACHINE, "anjou", "NotAllowed").await?;
    world.restart_manager().await?;
    world.inventory_rounds(3).await?;
    until(kind::PROXMOX_MACHINE, "bosc", "Ready").await?;
    for (kube, foreign) in [
        (&pears.kube, ["braeburn", "apples/"]),
        (&world.kube, ["bosc", "pears"]),
    ] {
        for kind in [
            kind::PROXMOX_CLUSTER,
            kind::PROXMOX_MACHINE,
            kind::CLAIM,
            kind::EVENT,
        ] {
            let text = json!(kube.list(kind).await?).to_string();
            assert!(foreign.iter().all(|name| !text.contains(name)), "{text}");
        }
    }
    pears.kube.delete(kind::CLUSTER, CLUSTER).await?;
    until_used(&world, json!({"machines": 1})).await?;
    only_booted(&world, &["braeburn"]).await?;
    world.assert_permitted().await
}

#[tokio::test]
async fn the_shipped_roles_give_no_status_secret_or_identity() -> Result<()> {
    let world = World::setup().replicas(0).no_cluster().start().await?;
    let namespace = name(&world);
    for (role, may_edit) in [("capve-viewer", false), ("capve-editor", true)] {
        let (user, bound) = (format!("--user={role}"), format!("--clusterrole={role}"));
        (world.bed.kubectl(
            &[
                "create",
                "rolebinding",
                role,
                &user,
                &bound,
                "-n",
                namespace,
            ],
            "",
        ))
        .await?;
        let may = async |request: &str| {
            let command = format!("auth can-i {request} --as={role} -n {namespace}");
            world
                .bed
                .kubectl(&Vec::from_iter(command.split(' ')), "")
                .await
                .is_ok()
        };
        let look = || async { Ok(may("list proxmoxmachines").await.then_some(())) };
        world.eventually("the binding applies", look).await?;
        assert_eq!(
            [
                may("create proxmoxclusters").await,
                may("patch machinedeployments").await
            ],
            [may_edit; 2]
        );
        for request in [
            "patch proxmoxmachines --subresource=status",
            "get secrets",
            "get proxmoxidentities",
        ] {
            assert!(!may(request).await, "{role} may {request}");
        }
    }
    Ok(())
}
