//! Anti-affinity that Proxmox HA enforces.

use capve_sim::{Config, Host, Sim, Version};

use crate::prelude::*;
use crate::support::*;

/// How many members each anti-affinity rule has.
fn rules(sim: &Sim) -> Vec<usize> {
    let rules = sim.snapshot().ha.rules.into_values();
    let negative = rules.filter(|rule| rule.get("affinity").is_some_and(|it| it == "negative"));
    negative
        .map(|rule| rule["resources"].split(',').count())
        .collect()
}

async fn start(version: Version, names: &[&str]) -> Result<World> {
    let defaults = json!({"highAvailability": {"enforceAntiAffinity": true}});
    let setup = World::setup().sim(|sim: Config| sim.version(version).cephfs());
    let world = setup
        .cluster(json!({"allowedNodes": [], "machineDefaults": defaults}))
        .start()
        .await?;
    for name in names {
        let hosts = json!({"allowedNodes": ["pve1", "pve2", "pve3", "pve4"]});
        world.machine(name).control_plane().spec(hosts).await?;
    }
    Ok(world)
}

#[tokio::test]
async fn the_rule_always_leaves_a_spare_host_and_goes_with_its_members() -> Result<()> {
    let world = start(Version::Pve9, &["a", "b", "c"]).await?;
    let holds = async |members: &[usize]| {
        world
            .until_sim(&format!("the rules hold {members:?}"), |sim| {
                rules(sim) == members
            })
            .await
    };
    only_booted(&world, &["a", "b", "c"]).await?;
    holds(&[2]).await?;
    world.assert_quiet().await?;
    assert_eq!(rules(&world.sim), [2]);

    world.sim.add_host(Host::new("pve4"))?;
    // Its storages and memory show with its first statistics.
    world.inventory_rounds(3).await?;
    holds(&[3]).await?;
    for name in ["a", "b", "c"] {
        world.reason(name, "Enforced").await?;
    }
    let host = world.vm("a").await?.host;
    let drain = maintain(&world, &host, json!({"strategy": "Migrate"})).await?;
    world
        .reason_of(kind::MAINTENANCE, &drain, "Drained")
        .await?;
    holds(&[2]).await?;
    assert_eq!(world.vm("a").await?.host, "pve4");
    world.kube.delete(kind::MAINTENANCE, &drain).await?;
    holds(&[3]).await?;

    world.delete_machine("a").await?;
    assert_eq!(rules(&world.sim), [2]);
    world.edit("b", json!({"highAvailability": {}})).await?;
    holds(&[]).await?;
    lacks_condition(&world, "b", "AntiAffinityEnforced").await?;
    world.reason("c", "NoSpareHost").await?;
    clean_end(&world).await?;
    assert!(world.sim.snapshot().ha.rules.is_empty());
    Ok(())
}

#[tokio::test]
async fn on_proxmox_8_it_says_that_it_cannot() -> Result<()> {
    let world = start(Version::Pve8, &["a"]).await?;
    says(&world, "a", "ProxmoxTooOld", "Proxmox VE 9").await?;
    world.ready("a").await?;
    clean_end(&world).await
}
