//! The routes from a template to a host, the queue for a storage, and where seeds are put.

use capve_sim::{
    Fault, Gate, Rule, Storage, StorageKind, TEMPLATE, TOKEN_ID, TaskFault, Vm, VmSpec,
};
use serde_json::Value;

use crate::prelude::*;
use crate::support::{CLONE, UPLOAD, VM, booted, clean_end, sent};

const MIGRATE: &str = "/nodes/{node}/qemu/{vmid}/migrate";

/// Holds the next task that a `POST` to `route` starts, halfway.
fn hold_task(world: &World, route: &str) -> Result<Gate> {
    let gate = Gate::new();
    let fault = Fault::Task(TaskFault::Hold(gate.clone()));
    world.sim.inject(Rule::on("POST", route, fault))?;
    Ok(gate)
}

/// Makes a machine, with a `kill -9` in the middle of each of the tasks that `routes` start. Checks
/// that one VM results, by `route`, and that deletion leaves nothing. Returns the VM as it ran.
async fn survives_kills(world: &World, spec: Value, routes: &[&str], route: &str) -> Result<Vm> {
    let gates = routes.iter().map(|route| hold_task(world, route));
    let gates = gates.collect::<Result<Vec<_>>>()?;
    world.machine("a").spec(spec).await?;
    for gate in gates {
        world
            .until_sim("a task is halfway", |_| gate.is_reached())
            .await?;
        world.restart_manager().await?;
        gate.release();
    }
    let machine = world.provisioned("a").await?;
    let vm = world.vm("a").await?;
    assert_eq!(machine["status"]["cloneRoute"], route);
    assert_eq!(machine["status"]["proxmoxNode"], vm.host);
    assert!(vm.running && vm.refused_boots.is_empty());
    assert!(vm.boots[0].seed_text("user-data").is_some());
    let proxmox = world.sim.snapshot();
    assert_eq!((proxmox.created().len(), proxmox.destroyed.len()), (1, 0));
    assert!(proxmox.orphaned_volumes().is_empty());

    world.delete_machine("a").await?;
    world.assert_nothing_left().await?;
    world.assert_untouched(TEMPLATE).await?;
    Ok(vm)
}

fn storage_of<'a>(vm: &'a Vm, slot: &str) -> &'a str {
    let drive = vm.get(slot).unwrap_or_default();
    drive.split_once(':').unwrap_or_default().0
}

async fn homelab() -> Result<World> {
    let template = VmSpec::template(TEMPLATE, "pve1", "local-lvm");
    let setup = World::setup().sim(|sim| sim.without_storage("ceph").vm(template));
    setup.start().await
}

#[tokio::test]
async fn a_template_on_the_chosen_host_is_cloned_there_through_kills() -> Result<()> {
    let world = homelab().await?;
    let spec = json!({"allowedNodes": ["pve1"], "full": false});
    let vm = survives_kills(&world, spec, &[CLONE, UPLOAD], "Local").await?;
    assert_eq!((&*vm.host, storage_of(&vm, "scsi0")), ("pve1", "local-lvm"));
    assert_eq!(sent(&world, "POST", CLONE)[0].param("full"), Some("0"));
    Ok(())
}

#[tokio::test]
async fn a_shared_template_is_cloned_straight_to_its_host_through_kills() -> Result<()> {
    let world = World::start().await?;
    let spec = json!({"allowedNodes": ["pve3"]});
    let vm = survives_kills(&world, spec, &[CLONE, UPLOAD], "Shared").await?;
    assert_eq!((&*vm.host, storage_of(&vm, "scsi0")), ("pve3", "ceph"));
    assert_eq!(world.calls("POST", "/migrate"), 0);
    Ok(())
}

#[tokio::test]
async fn a_local_template_reaches_another_host_by_migration_through_kills() -> Result<()> {
    let world = homelab().await?;
    let spec = json!({"allowedNodes": ["pve2"]});
    let vm = survives_kills(&world, spec, &[CLONE, MIGRATE, UPLOAD], "Migration").await?;
    assert_eq!((&*vm.host, storage_of(&vm, "scsi0")), ("pve2", "local-lvm"));
    Ok(())
}

#[tokio::test]
async fn a_clone_whose_migration_keeps_failing_is_made_anew_under_another_vmid() -> Result<()> {
    let world = homelab().await?;
    let first_clone = hold_task(&world, CLONE)?;
    world
        .machine("a")
        .spec(json!({"allowedNodes": ["pve2"], "full": true}))
        .await?;
    world.reached(&first_clone).await?;
    let cursed = world.vm("a").await?.vmid;
    let abort = Rule::on("POST", MIGRATE, Fault::task_fails("migration aborted"));
    world.sim.inject(abort.vmid(cursed).always())?;
    first_clone.release();

    assert_ne!(world.provisioned("a").await?.vmid()?, cursed);
    assert_eq!(world.sim.fired().len(), 5);
    let proxmox = world.sim.snapshot();
    assert_eq!((proxmox.created().len(), proxmox.destroyed.len()), (1, 1));
    assert!(proxmox.orphaned_volumes().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_host_that_no_migration_reaches_is_given_up_for_another() -> Result<()> {
    let world = homelab().await?;
    world.sim.set_hook(|request| {
        (request.route == MIGRATE && request.param("target") == Some("pve2"))
            .then(|| Fault::task_fails("migration aborted"))
    });
    let spec = json!({"allowedNodes": ["pve2", "pve3"], "full": true});
    world.machine("a").spec(spec).await?;
    assert_eq!(booted(&world, "a").await?.host, "pve3");
    assert_eq!(world.sim.fired().len(), 4);
    clean_end(&world).await
}

#[tokio::test]
async fn a_shared_template_gives_local_disks_on_another_host() -> Result<()> {
    let only_there = Storage::new("nvme", StorageKind::Lvm).hosts(&["pve3"]);
    let setup = World::setup().sim(|sim| sim.storage(only_there));
    let world = setup.start().await?;
    let failure = Fault::task_fails("migration aborted");
    world.sim.inject(Rule::on("POST", MIGRATE, failure))?;
    let wanted = [("a", "pve2", "local-lvm"), ("b", "pve3", "nvme")];
    for (name, host, storage) in wanted {
        let spec = json!({"storage": storage, "allowedNodes": [host]});
        world.machine(name).spec(spec).await?;
    }

    for (name, host, storage) in wanted {
        let machine = world.provisioned(name).await?;
        assert_eq!(machine["status"]["cloneRoute"], "Migration");
        let vm = world.vm(name).await?;
        assert_eq!((&*vm.host, storage_of(&vm, "scsi0")), (host, storage));
    }
    assert_eq!(world.sim.fired().len(), 1);
    assert_eq!(world.sim.snapshot().created().len(), 2);
    world.delete_cluster(CLUSTER).await?;
    world.assert_nothing_left().await
}

#[tokio::test]
async fn clones_and_destroys_on_a_storage_take_turns_in_order_of_arrival() -> Result<()> {
    let limit = json!({"schedulerHints": {"maxClonesPerStorage": 1}});
    let world = World::setup().cluster(limit).start().await?;
    let linked = async |name| world.machine(name).spec(json!({"full": false})).await;
    let mut old = Vec::new();
    for name in ["old-1", "old-2"] {
        linked(name).await?;
        old.push(world.provisioned(name).await?.vmid()?);
    }
    let since = world.sim.request_count();
    let gate = hold_task(&world, CLONE)?;
    linked("first").await?;
    world
        .until_sim("a clone is halfway", |_| gate.is_reached())
        .await?;
    for name in ["z", "old-2", "a", "old-1"] {
        if name.starts_with("old") {
            world.kube.delete(kind::MACHINE, name).await?;
        } else {
            linked(name).await?;
        }
        assert!(
            world
                .reason(name, "WaitingForStorage")
                .await?
                .contains("ceph")
        );
    }
    let elsewhere = json!({"storage": "local-lvm", "allowedNodes": ["pve1"]});
    world.machine("elsewhere").spec(elsewhere).await?;
    let elsewhere = world.provisioned("elsewhere").await?.vmid()?;

    gate.release();
    let vmid = async |name| world.provisioned(name).await?.vmid();
    let (first, z, a) = (vmid("first").await?, vmid("z").await?, vmid("a").await?);
    world.gone(kind::MACHINE, "old-1").await?;
    let requests = world.sim.requests_since(since);
    let served = requests.iter().filter_map(|request| {
        let destroys = request.is("DELETE", VM);
        request.new_vmid().or(request.vmid.filter(|_| destroys))
    });
    assert_eq!(
        served.collect::<Vec<_>>(),
        [first, elsewhere, z, old[1], a, old[0]]
    );
    let mut tasks = world.sim.snapshot().tasks;
    tasks.retain(|task| matches!(task.kind, "qmclone" | "qmdestroy"));
    tasks.sort_by(|one, other| one.started.total_cmp(&other.started));
    // The fourth is the clone to another storage.
    tasks.remove(3);
    for pair in tasks.windows(2) {
        assert!(pair[0].ended.unwrap() <= pair[1].started, "{pair:#?}");
    }
    Ok(())
}

async fn seed_storage(world: &World, name: &str) -> Result<String> {
    world.provisioned(name).await?;
    Ok(storage_of(&world.vm(name).await?, "ide0").to_owned())
}

#[tokio::test]
async fn a_seed_goes_to_the_named_storage_or_else_to_a_shared_one() -> Result<()> {
    let setup = World::setup().sim(|sim| {
        sim.storage(Storage::new("nfs", StorageKind::Nfs))
            .storage(Storage::new("seeds", StorageKind::Dir).hosts(&["pve3"]))
    });
    let world = setup.start().await?;
    world
        .cluster("named", json!({"seedStorage": "seeds"}))
        .await?;
    world.machine("a").await?;
    world.machine("b").cluster("named").await?;

    assert_eq!(seed_storage(&world, "a").await?, "nfs");
    assert_eq!(seed_storage(&world, "b").await?, "seeds");
    assert_eq!(world.vm("b").await?.host, "pve3");
    Ok(())
}

#[tokio::test]
async fn a_seed_goes_only_where_the_token_may_upload_and_delete_it() -> Result<()> {
    let setup = World::setup().sim(|sim| sim.cephfs());
    let world = setup.replicas(0).start().await?;
    let sim = &world.sim;
    sim.revoke(TOKEN_ID, "/storage/cephfs", "Datastore.AllocateTemplate")?;
    sim.revoke(TOKEN_ID, "/storage/cephfs", "Datastore.Allocate")?;
    sim.revoke(TOKEN_ID, "/storage/local", "Datastore.Allocate")?;
    world.start_manager().await?;
    world.machine("a").await?;
    let message = world.reason("a", "NoHostFits").await?;
    assert!(
        message.contains("grant Datastore.Allocate on /storage/local"),
        "{message}"
    );
    assert!(world.proxmox_writes().is_empty());

    sim.grant(TOKEN_ID, "/storage/local", &["Datastore.Allocate"])?;
    assert_eq!(seed_storage(&world, "a").await?, "local");
    world.delete_machine("a").await?;
    world.assert_nothing_left().await
}
