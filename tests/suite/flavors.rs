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
            // Flux applies on the server, which treats the optional fields' nulls differently.
            for way in ["--server-side=false", "--server-side"] {
                let apply = ["apply", "--dry-run=server", way, "-f", "-"];
                let applied = bed.kubectl(&apply, &yaml_stream(&objects)).await;
                assert!(applied.is_ok(), "{file}: {applied:?}");
            }
            let talos = objects
                .iter()
                .find(|it| file.contains("talos") && it["kind"] == "MachineHealthCheck");
            assert!(talos.is_none_or(
                |check| check["spec"]["selector"]["matchExpressions"][0]["operator"]
                    == "DoesNotExist"
            ));
            checked += 1;
        }
        assert!(checked > 10, "only {checked} templates were found");

        let mut cluster = world
            .generate_cluster(CLUSTER)
            .variable("PROXMOX_SOURCENODE", "");
        for (name, value) in [
            ("VLAN", "20"),
            ("VM_POOL", "k8s"),
            ("VM_STORAGE", "ceph"),
            ("CPU_TYPE", "host"),
        ] {
            cluster = cluster.variable(name, value);
        }
        let mut objects = parse_yaml(&cluster.manifest().await?)?.into_iter();
        let template = objects
            .find(|it| it["kind"] == kind::PROXMOX_MACHINE_TEMPLATE.name)
            .unwrap();
        let spec = &world.kube.dry_run(&template).await?["spec"]["template"]["spec"];
        assert_eq!(
            [&spec["pool"], &spec["storage"], &spec["cpuType"]],
            ["k8s", "ceph", "host"]
        );
        assert!(spec["network"]["networkDevices"][0]["vlan"] == 20 && spec["sourceNode"].is_null());
        Ok(())
    })
    .await
}
