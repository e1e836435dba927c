//! Finding the template that a machine names.

use capve_sim::VmSpec;
use serde_json::Value;

use crate::prelude::*;

fn tagged(vmid: u32, host: &str, tags: &str) -> VmSpec {
    VmSpec::template(vmid, host, "local-lvm").set("tags", tags)
}

fn selector(tags: &[&str], policy: &str) -> Value {
    json!({"templateID": null, "templateSelector": {"matchTags": tags, "matchPolicy": policy}})
}

async fn source_of(world: &World, name: &str) -> Result<Option<u32>> {
    world.provisioned(name).await?;
    Ok(world.vm(name).await?.cloned_from)
}

#[tokio::test]
async fn a_template_is_found_by_name_on_any_host_and_near_misses_are_listed() -> Result<()> {
    let named = |vm: VmSpec, name| vm.set("name", name);
    let setup = World::setup().sim(|sim| {
        sim.vm(named(VmSpec::template(9001, "pve2", "ceph"), "noble-1.34"))
            .vm(named(VmSpec::new(100, "pve1", "ceph"), "noble-1.34"))
    });
    let world = setup.start().await?;
    let by_name = |name| json!({"templateID": null, "templateName": name});
    world.machine("a").spec(by_name("noble-1.34")).await?;
    world.machine("b").spec(by_name("noble-1.35")).await?;

    assert_eq!(source_of(&world, "a").await?, Some(9001));
    let message = world.reason("b", "TemplateNotFound").await?;
    assert!(
        message.contains("The nearest: 9001 (noble-1.34) on pve2"),
        "{message}"
    );
    let late = named(VmSpec::template(9002, "pve3", "ceph"), "noble-1.35");
    world.sim.add_vm(late)?;
    assert_eq!(source_of(&world, "b").await?, Some(9002));
    world.assert_untouched(100).await
}

#[tokio::test]
async fn each_match_policy_picks_its_template_or_says_why_not() -> Result<()> {
    let setup = World::setup().sim(|sim| {
        sim.vm(tagged(9001, "pve1", "k8s;noble"))
            .vm(tagged(9002, "pve1", "gpu;k8s;noble"))
    });
    let world = setup.cluster(json!({"allowedNodes": null})).start().await?;
    for (name, tags, policy) in [
        ("exact", ["Noble", "k8s"].as_slice(), "exact"),
        ("unique", &["gpu"], "uniqueSubset"),
        ("best", &["k8s"], "bestSubset"),
        ("several", &["k8s"], "uniqueSubset"),
        ("none", &["k8s"], "exact"),
    ] {
        world.machine(name).spec(selector(tags, policy)).await?;
    }

    assert_eq!(source_of(&world, "exact").await?, Some(9001));
    assert_eq!(source_of(&world, "unique").await?, Some(9002));
    assert_eq!(source_of(&world, "best").await?, Some(9001));
    let message = world.reason("several", "TemplateAmbiguous").await?;
    assert!(message.contains("9001 and 9002"), "{message}");
    let message = world.reason("none", "TemplateNotFound").await?;
    assert!(
        message.contains("9001 (template-9001) on pve1 also has noble"),
        "{message}"
    );

    // The clones carry the tags by now, and must not count as templates.
    world.sim.set_config(9001, "tags", "retired")?;
    assert_eq!(source_of(&world, "several").await?, Some(9002));
    Ok(())
}

#[tokio::test]
async fn each_host_clones_its_own_copy_of_a_template() -> Result<()> {
    let setup = World::setup()
        .sim(|sim| {
            sim.vm(tagged(9001, "pve1", "k8s"))
                .vm(tagged(9002, "pve2", "k8s"))
        })
        .cluster(json!({"allowedNodes": ["pve1", "pve2"]}));
    let world = setup.start().await?;
    for name in ["a", "b"] {
        let machine = world.machine(name).deployment("workers");
        machine.spec(selector(&["k8s"], "exact")).await?;
    }

    let mut found = Vec::new();
    for name in ["a", "b"] {
        let machine = world.provisioned(name).await?;
        assert_eq!(machine["status"]["cloneRoute"], "Local");
        let vm = world.vm(name).await?;
        found.push((vm.host, vm.cloned_from));
    }
    found.sort();
    let copies = [("pve1".into(), Some(9001)), ("pve2".into(), Some(9002))];
    assert_eq!(found, copies);
    assert_eq!(world.calls("POST", "/migrate"), 0);
    Ok(())
}

#[tokio::test]
async fn a_machine_template_without_machines_says_when_its_source_is_missing() -> Result<()> {
    let world = World::start().await?;
    let body = json!({
        "metadata": {"labels": {capve_testbed::CLUSTER_LABEL: CLUSTER}},
        "spec": {"template": {"spec": {"templateID": 9001}}},
    });
    let kind = kind::PROXMOX_MACHINE_TEMPLATE;
    world.kube.create(&kind.object("idle", body)).await?;
    let message = world.reason_of(kind, "idle", "TemplateNotFound").await?;
    assert!(message.contains("9001"), "{message}");

    world.sim.add_vm(VmSpec::template(9001, "pve1", "ceph"))?;
    let is_sound = |template: &Value| template.condition("TemplateFound").is_null();
    let capacity =
        world.until(kind, "idle", "is sound", is_sound).await?["status"]["capacity"].take();
    assert_eq!(capacity["cpu"], "2");

    world.sim.remove_vm(9001)?;
    world.reason_of(kind, "idle", "TemplateNotFound").await?;
    assert_eq!(
        world.kube.get(kind, "idle").await?["status"]["capacity"],
        capacity
    );
    Ok(())
}
