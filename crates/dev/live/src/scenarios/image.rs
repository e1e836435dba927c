//! A ProxmoxImage: Proxmox downloads a disk, and capve makes a template of it.

use anyhow::{Context, Result, ensure};
use capve_testbed::{CLUSTER, Object, kind};
use serde_json::{Value, json};

use crate::Live;
use crate::leftovers::{self, Leftover};
use crate::run::Run;

pub(super) fn needs(live: &Live) -> Result<()> {
    let (options, site) = (&live.options, &live.site);
    ensure!(
        options.image_url.is_some(),
        "give --image-url and --image-checksum"
    );
    ensure!(site.release() >= (8, 4), "images need Proxmox VE 8.4");
    options.room_for(2)?;
    site.first_disk()?;
    let host = site.privilege(&format!("/nodes/{}", site.home), "Sys.AccessNetwork");
    site.privilege("/", "Sys.Modify").or(host)?;
    let mut storages = site.storages.iter().filter(|each| each.host == site.home);
    let found = storages.find(|storage| {
        let path = format!("/storage/{}", storage.name);
        storage.holds("import") && site.privilege(&path, "Datastore.AllocateTemplate").is_ok()
    });
    let none = || format!("{} has no import storage that the token may use", site.home);
    found.map(drop).with_context(none)
}

pub(super) async fn run(run: &Run<'_>) -> Result<String> {
    let (options, site) = (run.options, &run.live.site);
    let name = run.name("image");
    let spec = json!({
        "clusterName": CLUSTER,
        "url": options.image_url.as_ref().map(|url| url.as_str()),
        "checksum": options.image_checksum,
        "storage": site.first_disk()?.1.name,
        "nodes": [site.home],
        "pool": options.pool,
        "vmIDRange": run.vmid_range(),
        "hardware": {"numCores": 1},
    });
    let kind = kind::PROXMOX_IMAGE;
    let image = kind.object(&name, json!({"spec": spec}));
    run.kube().create(&image).await?;
    let is_complete = |image: &Value| image.is_true("Complete");
    run.until(kind, &name, "is complete", is_complete).await?;
    let made = run.leftovers().await?;
    let [
        Leftover::Vm {
            is_template: true,
            vmid: template,
            ..
        },
    ] = made[..]
    else {
        anyhow::bail!(
            "the image is not one template, but [{}]",
            leftovers::list(&made)
        );
    };

    let spec = json!({"sourceNode": null, "templateID": null, "imageRef": {"name": name}});
    let vm = run.life(spec, |vm| {
        let source = format!("/qemu/{template}/clone");
        let clones = run.exchanges(|request| request.path.ends_with(&source));
        ensure!(!clones.is_empty(), "{vm} is no clone of {template}");
        Ok(())
    });
    let vm = vm.await?;
    run.kube().delete(kind, &name).await?;
    run.gone(kind, &name).await?;
    Ok(format!("{vm}, from the new template {template}"))
}
