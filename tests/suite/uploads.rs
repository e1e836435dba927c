//! Seeds that have to reach a host other than the endpoint's own.

use capve_sim::{Storage, StorageKind, Timings};

use crate::prelude::*;
use crate::support::*;

const SECRET: &str = "pve";

fn with_secret() -> serde_json::Value {
    json!({"credentialsRef": {"name": SECRET}})
}

#[tokio::test]
async fn a_burst_loses_no_upload_with_one_url_or_with_all() -> Result<()> {
    for has_all_urls in [false, true] {
        let world = World::setup()
            .cluster(with_secret())
            .replicas(0)
            .start()
            .await?;
        // One upload is passed on in time even on a busy machine, but not a fourth at once.
        let slow =
            |timings: &mut Timings| (timings.upload_ssh, timings.upload_timeout) = (8.0, 15.0);
        world.sim.set_timings(slow);
        let urls = world.sim.urls();
        let urls = &urls[..if has_all_urls { 3 } else { 1 }];
        world
            .credentials(SECRET, json!({"url": urls.join(",")}))
            .await?;
        let names: Vec<_> = (0..12).map(|number| format!("m{number}")).collect();
        for name in &names {
            let spec = json!({"allowedNodes": ["pve2", "pve3"], "full": false, "memoryMiB": 512});
            world.machine(name).spec(spec).await?;
        }
        world.start_manager().await?;
        only_booted(&world, &Vec::from_iter(names.iter().map(String::as_str))).await?;
        let uploads = sent(&world, "POST", UPLOAD);
        assert_eq!(uploads.len(), names.len());
        for upload in uploads {
            assert_eq!(upload.node == Some(upload.endpoint), has_all_urls);
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_upload_that_is_cut_off_names_two_ways_out_and_each_works() -> Result<()> {
    let setup = World::setup().cluster(with_secret());
    let backups = Storage::new("backups", StorageKind::Pbs);
    let world = setup.sim(|sim| sim.storage(backups)).start().await?;
    world.sim.silence_storage("backups", true)?;
    world.credentials(SECRET, json!({})).await?;
    for (name, host) in [("a", "pve2"), ("b", "pve3")] {
        world.machine(name).spec(on(host)).await?;
        let message = says(&world, name, "SeedFailed", "seedStorage").await?;
        assert!(message.contains(&format!("the URL of {host}")), "{message}");
    }

    let urls = format!("{},{}", world.sim.url(), world.sim.url_of("pve2")?);
    world.credentials(SECRET, json!({"url": urls})).await?;
    booted(&world, "a").await?;

    world
        .sim
        .add_storage(Storage::new("isos", StorageKind::Nfs));
    world
        .edit_cluster(CLUSTER, json!({"seedStorage": "isos"}))
        .await?;
    booted(&world, "b").await?;
    clean_end(&world).await
}
