//! Edits that reach a running VM.

use capve_sim::{Config, Fault, Host, Rule, Sim, TOKEN_ID, Version, VmSpec};

use crate::prelude::*;
use crate::support::*;

#[tokio::test]
async fn tags_notes_pool_and_autostart_follow_the_spec_through_lost_replies() -> Result<()> {
    let world = (World::setup()
        .sim(|sim| sim.pool("old").pool("new"))
        .start())
    .await?;
    let spec =
        json!({"tags": ["old"], "description": "Old", "pool": "old", "startOnHostBoot": true});
    world.machine("a").spec(spec).await?;
    joined(&world, "a").await?;
    let vm = world.vm("a").await?;
    let notes = format!("Ask Sam first\n{}", vm.get("description").unwrap());
    world.sim.set_config(vm.vmid, "description", &notes)?;
    world.sim.set_config(vm.vmid, "tags", "capve;old;theirs")?;

    for route in [CONFIG, "/pools/{poolid}"] {
        world.sim.inject(Rule::on("PUT", route, Fault::DropAfter))?;
    }
    let spec =
        json!({"tags": ["new"], "description": "New", "pool": "new", "startOnHostBoot": false});
    world.edit("a", spec).await?;
    let pool = |sim: &Sim| sim.vm(vm.vmid).unwrap().pool;
    (world.until_sim("the VM has moved", |sim| {
        pool(sim).as_deref() == Some("new")
    }))
    .await?;
    let edited = world.vm("a").await?;
    assert_eq!(
        ["tags", "description", "onboot"].map(|key| edited.get(key).unwrap()),
        ["capve;new;theirs", &notes.replace("Old", "New"), "0"]
    );
    assert_eq!((world.sim.fired().len(), edited.boots.len()), (2, 1));

    world.sim.revoke(TOKEN_ID, "/pool/new", "Pool.Allocate")?;
    world.edit("a", json!({"pool": "old"})).await?;
    says(&world, "a", "MissingPrivilege", "/pool/new, Pool.Allocate").await?;
    world.ready("a").await?;
    world.sim.grant(TOKEN_ID, "/pool/new", &["Pool.Allocate"])?;
    world.edit("a", json!({"pool": null})).await?;
    (world.until_sim("the VM is in no pool", |sim| pool(sim).is_none())).await?;
    lacks_condition(&world, "a", "EditsApplied").await?;
    world.assert_quiet().await
}

#[tokio::test]
async fn the_clusters_defaults_reach_running_machines_and_yield_to_their_own() -> Result<()> {
    let defaults = json!({"tags": ["old"], "pool": "all", "vmIDRange": {"start": 700, "end": 701}});
    let setup = World::setup().sim(|sim| sim.pool("all").pool("own"));
    let world = setup
        .cluster(json!({"machineDefaults": defaults}))
        .start()
        .await?;
    world.machine("a").await?;
    let own = json!({"tags": ["own"], "pool": "own", "startOnHostBoot": false});
    world.machine("b").spec(own).await?;
    for name in ["a", "b"] {
        joined(&world, name).await?;
    }
    let (a, b) = (world.vm("a").await?, world.vm("b").await?);
    assert_eq!(
        (a.vmid + b.vmid, a.pool.as_deref(), b.pool.as_deref()),
        (1401, Some("all"), Some("own"))
    );

    let defaults = json!({"tags": ["new"], "startOnHostBoot": true, "restartPolicy": "Always"});
    world
        .edit_cluster(CLUSTER, json!({"machineDefaults": defaults}))
        .await?;
    let has = |sim: &Sim, vmid, tags, onboot| {
        let vm = sim.vm(vmid).unwrap();
        vm.get("tags") == Some(tags) && (vm.get("onboot") == Some("1")) == onboot
    };
    let follow =
        |sim: &Sim| has(sim, a.vmid, "capve;new", true) && has(sim, b.vmid, "capve;new;own", false);
    world.until_sim("both follow", follow).await?;
    world.sim.stop_vm(b.vmid)?;
    (world.until_sim("it is restarted", |sim| sim.vm(b.vmid).unwrap().running)).await?;
    assert_eq!(sent(&world, "POST", CLONE).len(), 2);
    Ok(())
}

/// The hosts that HA may run the VM on; empty for any.
fn ha_hosts(sim: &Sim, sid: &str) -> String {
    let ha = sim.snapshot().ha;
    let group = ha.resources.get(sid).and_then(|one| one.get("group"));
    let is_member = |members: &String| members.split(',').any(|member| member == sid);
    let mut rules = ha
        .rules
        .values()
        .filter(|rule| is_member(&rule["resources"]));
    let entry = group.map(|name| &ha.groups[name]).or(rules.next());
    entry.map(|one| one["nodes"].clone()).unwrap_or_default()
}

async fn ha_follows_the_spec(version: Version) -> Result<()> {
    let setup = World::setup().sim(|sim: Config| sim.version(version).cephfs());
    let world = setup.cluster(json!({"allowedNodes": []})).start().await?;
    let spec = json!({"highAvailability": {"maxRestart": 4}});
    world.machine("a").spec(spec).await?;
    world.reason("a", "Registered").await?;
    let vmid = world.vm("a").await?.vmid;
    let sid = format!("vm:{vmid}");
    let confined_to = async |hosts: &str| {
        let holds = |sim: &Sim| ha_hosts(sim, &sid) == hosts;
        world.until_sim(&format!("HA has {hosts:?}"), holds).await
    };
    assert_eq!(ha_hosts(&world.sim, &sid), "");

    let hosts = json!({"allowedNodes": ["pve1", "pve2", "pve4"]});
    world.edit_cluster(CLUSTER, hosts).await?;
    confined_to("pve1,pve2").await?;
    world.sim.add_host(Host::new("pve4"))?;
    confined_to("pve1,pve2,pve4").await?;

    let spec = json!({
        "allowedNodes": ["pve1", "pve3"],
        "highAvailability": {"maxRestart": null, "maxRelocate": 3},
    });
    world.edit("a", spec).await?;
    confined_to("pve1,pve3").await?;
    let resource = &world.sim.snapshot().ha.resources[&sid];
    assert_eq!(
        [&resource["max_restart"], &resource["max_relocate"]],
        ["1", "3"]
    );

    // Its group or rule stays for a guest that an admin has put in it.
    world.sim.add_vm(VmSpec::new(70_000, "pve1", "ceph"))?;
    world.sim.add_to_ha_like(70_000, vmid)?;
    world.edit("a", json!({"highAvailability": null})).await?;
    lacks_condition(&world, "a", "HighAvailability").await?;
    assert!(world.sim.snapshot().ha.resources.keys().eq(["vm:70000"]));
    assert_eq!(ha_hosts(&world.sim, "vm:70000"), "pve1,pve3");

    world.edit("a", json!({"highAvailability": {}})).await?;
    confined_to("pve1,pve3").await?;
    world.reason("a", "Registered").await?;
    let vm = world.vm("a").await?;
    assert!(vm.running && vm.boots.len() == 1);
    world.assert_quiet().await
}

#[tokio::test]
async fn on_pve_8_ha_follows_the_spec_and_the_hosts() -> Result<()> {
    ha_follows_the_spec(Version::Pve8).await
}

#[tokio::test]
async fn on_pve_9_ha_follows_the_spec_and_the_hosts() -> Result<()> {
    ha_follows_the_spec(Version::Pve9).await
}

#[tokio::test]
async fn a_group_that_an_upgrade_made_a_rule_still_follows() -> Result<()> {
    let world = World::setup().sim(|sim| sim.cephfs()).start().await?;
    world.sim.add_ha_group("left-from-8", &["pve1"]);
    (world.machine("a").spec(json!({"highAvailability": {}}))).await?;
    world.reason("a", "Registered").await?;
    let sid = format!("vm:{}", world.vm("a").await?.vmid);

    world.sim.migrate_ha_groups();
    world.edit("a", on("pve2")).await?;
    (world.until_sim("HA has pve2", |sim| ha_hosts(sim, &sid) == "pve2")).await?;
    assert_eq!(world.sim.snapshot().ha.rules.len(), 1);
    Ok(())
}
