//! Templates and images that are chosen by the Machine's Kubernetes version.

use capve_sim::{Config, VmSpec};
use capve_testbed::merged;
use serde_json::Value;

use crate::prelude::*;
use crate::shared_images::{self, of_version, selected};

fn tagged(vmid: u32, version: &str) -> VmSpec {
    VmSpec::template(vmid, "pve1", "ceph").set("tags", &format!("k8s;{version}"))
}

#[tokio::test]
async fn a_template_is_found_by_the_version_among_its_tags() -> Result<()> {
    let world = World::setup()
        .sim(|sim| sim.vm(tagged(9001, "v1.33.5")).vm(tagged(9002, "v1.34.3")))
        .start()
        .await?;
    let spec = json!({"templateID": null, "templateSelector": {"matchTags": ["k8s"], "matchKubernetesVersion": true}});
    for (name, version) in [
        ("old", "v1.33.5"),
        ("new", "v1.34.3"),
        ("next", "v1.35.0+rke2r1"),
    ] {
        world
            .machine(name)
            .spec(spec.clone())
            .owner(of_version(version))
            .await?;
    }
    assert!(
        world
            .reason("next", "TemplateNotFound")
            .await?
            .contains("v1.35.0+rke2r1")
    );
    world.sim.add_vm(tagged(9003, "v1.35.0+rke2r1"))?;
    for (name, template) in [("old", 9001), ("new", 9002), ("next", 9003)] {
        world.provisioned(name).await?;
        assert_eq!(world.vm(name).await?.cloned_from, Some(template));
    }

    // Spares follow the version too.
    let pool = world.warm_pool("spares", 1, spec).await?;
    world
        .reason_of(kind::WARM_POOL, pool.name(), "InvalidSpec")
        .await?;
    world
        .kube
        .patch(
            kind::WARM_POOL,
            pool.name(),
            json!({"spec": {"kubernetesVersion": "v1.34.3"}}),
        )
        .await?;
    world
        .until(kind::WARM_POOL, pool.name(), "is full", |pool| {
            pool.is_true("Ready")
        })
        .await?;
    let proxmox = world.sim.snapshot();
    let spare = proxmox
        .created()
        .into_iter()
        .find(|vm| !vm.running)
        .unwrap();
    assert_eq!(spare.cloned_from, Some(9002));
    Ok(())
}

#[tokio::test]
async fn a_machine_waits_for_the_image_of_its_version_and_a_wrong_one_is_warned_of() -> Result<()> {
    let world = World::setup().sim(Config::without_vms).start().await?;
    shared_images::create(&world, "v1.33.5", json!({"clusterName": CLUSTER})).await?;
    let older = shared_images::ready(&world, "v1.33.5").await?;
    world
        .machine("a")
        .spec(selected())
        .owner(of_version("v1.34.3"))
        .await?;
    let message = world.reason("a", "TemplateNotFound").await?;
    assert!(
        message.contains("kubernetesVersion v1.34.3") && message.ends_with("images for v1.33.5"),
        "{message}"
    );

    let named = merged(
        selected(),
        &json!({"imageSelector": null, "imageRef": {"name": "v1.33.5"}}),
    );
    world
        .machine("b")
        .spec(named)
        .owner(of_version("v1.34.3"))
        .await?;
    world.provisioned("b").await?;
    assert_eq!(world.vm("b").await?.cloned_from, Some(older));
    let look = || async {
        let mut events = world.kube.list(kind::EVENT).await?.into_iter();
        Ok(events.find(|event| event["reason"] == "VersionMismatch"))
    };
    let event = world.eventually("an event warns of it", look).await?;
    assert!(
        event
            .text("/message")
            .contains("has Kubernetes v1.33.5, but the Machine asks for v1.34.3")
    );

    shared_images::create(&world, "v1.34.3", json!({})).await?;
    let newer = shared_images::ready(&world, "v1.34.3").await?;
    world.provisioned("a").await?;
    assert_eq!(world.vm("a").await?.cloned_from, Some(newer));

    let twin = json!({"spec": {"kubernetesVersion": "v1.34.3"}});
    world
        .kube
        .patch(kind::PROXMOX_IMAGE, "v1.33.5", twin)
        .await?;
    let is_current =
        |image: &Value| image["status"]["readyGeneration"] == image["metadata"]["generation"];
    world
        .until(kind::PROXMOX_IMAGE, "v1.33.5", "is seen", is_current)
        .await?;
    world
        .machine("c")
        .spec(selected())
        .owner(of_version("v1.34.3"))
        .await?;
    world.reason("c", "TemplateAmbiguous").await?;
    world.ready("a").await?;
    assert_eq!(world.calls("POST", "/download-url"), 2);
    Ok(())
}
