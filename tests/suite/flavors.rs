//! Every shipped template renders with the sample configuration, and is accepted by the API
//! server and Cluster API's webhooks.

use capve_testbed::isolation::isolated;
use capve_testbed::{parse_yaml, programs, yaml_stream};

use crate::prelude::*;

/// Kinds of other providers, whose CRDs the bed lacks.
const UNCHECKED: [&str; 3] = [
    "InClusterIPPool",
    "TalosConfigTemplate",
    "TalosControlPlane",
];

#[tokio::test]
async fn every_flavor_is_accepted() -> Result<()> {
    isolated(async {
        let bed = Bed::start_full().await?;
        let world = World::setup().on(&bed).replicas(0).start().await?;
        let url = world.sim.url();
        let mut checked = 0;
        for entry in std::fs::read_dir(programs::repository().join("templates"))? {
            let file = entry?.file_name().to_string_lossy().into_owned();
            let Some(rest) = file.strip_prefix("cluster-template") else {
                continue;
            };
            let flavor = rest.trim_start_matches('-').trim_end_matches(".yaml");
            let flavor = format!("--flavor={flavor}");
            let cluster = world.generate_cluster(CLUSTER).arg(&flavor);
            let manifest = cluster.variable("PROXMOX_URL", &url).manifest().await?;
            let mut objects = parse_yaml(&manifest)?;
            objects.retain(|object| !UNCHECKED.contains(&object.text("/kind")));
            let apply = ["apply", "--dry-run=server", "-f", "-"];
            let applied = bed.kubectl(&apply, &yaml_stream(&objects)).await;
            assert!(applied.is_ok(), "{file}: {applied:?}");
            checked += 1;
        }
        assert!(checked > 10, "only {checked} templates were found");
        Ok(())
    })
    .await
}
