//! A machine's whole life on each release of Proxmox VE: what it sends, and what it needs to be allowed.

use capve_sim::schema::Schema;
use capve_sim::{Config, Fault, Rule, Storage, StorageKind, TEMPLATE, TOKEN_ID, TOKEN_SECRET};
use capve_sim::{Token, Version, VmSpec};
use capve_testbed::merged;

use crate::prelude::*;
use crate::support::*;

const POOL: &str = "capve";
const SEEDS: &str = "seeds";
const LOCAL_TEMPLATE: u32 = 9001;
const NEIGHBOUR: u32 = 100;

const ON_THE_POOL: [&str; 12] = [
    "Pool.Audit",
    "VM.Allocate",
    "VM.Audit",
    "VM.Config.CDROM",
    "VM.Config.CPU",
    "VM.Config.Cloudinit",
    "VM.Config.Disk",
    "VM.Config.HWType",
    "VM.Config.Memory",
    "VM.Config.Network",
    "VM.Config.Options",
    "VM.PowerMgmt",
];

/// A token that can change no guest outside [`POOL`].
fn confined_token() -> Token {
    let (cloning, disks) = (
        ["VM.Audit", "VM.Clone"],
        ["Datastore.Audit", "Datastore.AllocateSpace"],
    );
    let seeds = [
        "Datastore.Audit",
        "Datastore.AllocateTemplate",
        "Datastore.Allocate",
    ];
    Token::new(TOKEN_ID, TOKEN_SECRET)
        .grant("/", &["Sys.Audit"])
        .grant("/vms", &["VM.Audit"])
        .grant(&format!("/vms/{TEMPLATE}"), &cloning)
        .grant(&format!("/vms/{LOCAL_TEMPLATE}"), &cloning)
        .grant(&format!("/pool/{POOL}"), &ON_THE_POOL)
        .grant(&format!("/pool/{POOL}"), &["VM.Migrate"])
        .grant("/storage/ceph", &disks)
        .grant("/storage/local-lvm", &disks)
        .grant(&format!("/storage/{SEEDS}"), &seeds)
        .grant("/sdn/zones/localnetwork/vmbr0", &["SDN.Use"])
}

fn site(sim: Config) -> Config {
    let local = VmSpec::template(LOCAL_TEMPLATE, "pve1", "local-lvm")
        .set("ide2", "local-lvm:cloudinit")
        .set("boot", "c")
        .set("protection", "1")
        .set("onboot", "1");
    sim.pool(POOL)
        .storage(Storage::new(SEEDS, StorageKind::Dir))
        .vm(local)
        .vm(VmSpec::new(NEIGHBOUR, "pve2", "ceph").running())
}

/// Takes a machine on each route from its clone, through a restart, to its end.
async fn live(world: &World) -> Result<()> {
    let hardware = json!({
        "pool": POOL,
        "numCores": 4,
        "memoryMiB": 4096,
        "tags": ["worker"],
        "description": "A worker",
        "restartPolicy": "Always",
        "disks": {"bootVolume": {"disk": "scsi0", "sizeGb": 20}},
        "network": {"networkDevices": [{"name": "net0", "bridge": "vmbr0", "vlan": 7}]},
    });
    let routes = [
        ("local", json!({"allowedNodes": ["pve1"], "full": false})),
        (
            "shared",
            json!({"allowedNodes": ["pve2"], "storage": "ceph"}),
        ),
        (
            "migrated",
            json!({"allowedNodes": ["pve3"], "templateID": LOCAL_TEMPLATE}),
        ),
    ];
    for (name, route) in &routes {
        let spec = merged(hardware.clone(), route);
        world.machine(name).spec(spec).await?;
    }
    let names = routes.map(|(name, _)| name);
    let vms = only_booted(world, &names).await?;
    for (vm, host) in vms.iter().zip(["pve1", "pve2", "pve3"]) {
        assert_eq!((vm.host.as_str(), vm.pool.as_deref()), (host, Some(POOL)));
    }
    joined(world, "local").await?;
    joined(world, "migrated").await?;

    let vmid = vms[0].vmid;
    world.sim.protect(vmid, true)?;
    world.sim.stop_vm(vmid)?;
    let restarted = |sim: &capve_sim::Sim| sim.vm(vmid).is_some_and(|vm| vm.running);
    world.until_sim("the VM runs again", restarted).await?;
    clean_end(world).await?;
    world.assert_untouched(NEIGHBOUR).await
}

async fn lives_within_the_schema(version: Version, file: &str) -> Result<()> {
    let Some(path) = shared_data(&format!("the {version:?} schema test"), file)? else {
        return Ok(());
    };
    let world = World::setup()
        .sim(|sim| site(sim).version(version).record_replies())
        .start()
        .await?;
    // This brings in the calls that look for a clone.
    world
        .sim
        .inject(Rule::on("POST", CLONE, Fault::DropAfter))?;
    live(&world).await?;
    let mut requests = world.sim.requests();
    // The schema files lack this call.
    requests.retain(|request| request.route != "/nodes/{node}/certificates/info");
    assert_eq!(Schema::load(path)?.check(&requests), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn every_request_and_reply_of_a_life_fits_the_schema_of_pve_8() -> Result<()> {
    lives_within_the_schema(Version::Pve8, "pve8-api-schema.json").await
}

#[tokio::test]
async fn every_request_and_reply_of_a_life_fits_the_schema_of_pve_9() -> Result<()> {
    lives_within_the_schema(Version::Pve9, "pve9-api-schema.json").await
}

async fn lives_within_a_pool(version: Version) -> Result<()> {
    let world = World::setup()
        .sim(|sim| site(sim).version(version).token(confined_token()))
        .start()
        .await?;
    live(&world).await?;
    match needed_but_refused(&world) {
        Some(request) => world.fail(&format!("refused: {request:?}")).await,
        None => Ok(()),
    }
}

#[tokio::test]
async fn a_token_confined_to_a_pool_suffices_on_pve_8() -> Result<()> {
    lives_within_a_pool(Version::Pve8).await
}

#[tokio::test]
async fn a_token_confined_to_a_pool_suffices_on_pve_9() -> Result<()> {
    lives_within_a_pool(Version::Pve9).await
}

#[tokio::test]
async fn a_missing_privilege_is_named_and_blindness_stops_the_clone() -> Result<()> {
    let world = World::setup()
        .sim(|sim| site(sim).token(confined_token()))
        .no_cluster()
        .start()
        .await?;
    let pool = format!("/pool/{POOL}");
    let missing = [
        ("/", "Sys.Audit"),
        ("/vms", "VM.Audit"),
        (pool.as_str(), "VM.PowerMgmt"),
    ];
    for (path, privilege) in missing {
        world.sim.revoke(TOKEN_ID, path, privilege)?;
    }
    world.cluster(CLUSTER, json!({})).await?;
    world.machine("a").spec(json!({"pool": POOL})).await?;
    for (path, privilege) in &missing[..2] {
        let names_it = |cluster: &serde_json::Value| {
            let ready = cluster.condition("Ready");
            ready["reason"] == "MissingPrivilege" && ready.text("/message").contains(privilege)
        };
        let cluster = kind::PROXMOX_CLUSTER;
        world.until(cluster, CLUSTER, privilege, names_it).await?;
        assert!(world.proxmox_writes().is_empty());
        world.sim.grant(TOKEN_ID, path, &[privilege])?;
    }
    says(&world, "a", "MissingPrivilege", "VM.PowerMgmt").await?;
    world.sim.grant(TOKEN_ID, &pool, &["VM.PowerMgmt"])?;

    // The clone's reply is lost, so the token must find a VM that it cannot yet change.
    world
        .sim
        .inject(Rule::on("POST", CLONE, Fault::DropAfter))?;
    world.machine("b").spec(json!({"pool": POOL})).await?;
    only_booted(&world, &["a", "b"]).await?;
    clean_end(&world).await
}

#[tokio::test]
async fn a_leftover_disk_that_the_token_may_not_delete_is_reported() -> Result<()> {
    // On this release the destroy ends with `OK`, and the token cannot even list the disk.
    let world = World::setup()
        .sim(|sim| site(sim).version(Version::Pve8).token(confined_token()))
        .start()
        .await?;
    let leaves_disk = Fault::Task(capve_sim::TaskFault::LeaveDisk);
    world.sim.inject(Rule::on("DELETE", VM, leaves_disk))?;
    world.machine("a").spec(json!({"pool": POOL})).await?;
    let vmid = booted(&world, "a").await?.vmid;
    world.delete_machine("a").await?;

    let cure = format!("pvesm free ceph:vm-{vmid}-disk-0");
    let look = || async {
        let mut events = world.kube.list(kind::EVENT).await?.into_iter();
        Ok(events.find(|event| event.text("/message").contains(&cure)))
    };
    world.eventually("the disk is reported", look).await?;
    Ok(())
}
