//! The flavor `multi-site` under Cluster API's own managers and clusterctl.

use capve_testbed::isolation::isolated;
use capve_testbed::{Kind, Setup, parse_yaml};

use super::*;

const SYSTEM: &str = "capve-system";
const IDENTITY: &str = "team-c";
const HEALTH_CHECK: Kind = Kind {
    name: "MachineHealthCheck",
    ..kind::MACHINE
};

fn team(bed: &std::sync::Arc<Bed>) -> Setup {
    World::setup()
        .on(bed)
        .namespace("team")
        .flag("manager-namespace", SYSTEM)
}

fn running(sites: [&Sim; 3]) -> [usize; 3] {
    sites.map(|site| {
        site.snapshot()
            .created()
            .iter()
            .filter(|vm| vm.running)
            .count()
    })
}

#[tokio::test]
async fn three_control_planes_outlive_the_loss_of_a_site_and_a_move() -> Result<()> {
    isolated(async {
        let source = Bed::start_full().await?;
        let world = team(&source).start().await?;
        let (b, c) = (
            world.add_site(|sim| sim).await?,
            world.add_site(|sim| sim).await?,
        );
        let sites = [&world.sim, &b, &c];
        create(&world, &b, &c).await?;
        let machines = world.running(3).await?;
        assert_eq!(running(sites), [1, 1, 1]);
        let lost = machines
            .iter()
            .find(|it| it["spec"]["failureDomain"] == "site-b")
            .unwrap();
        assert!(lost.addresses()[0].starts_with("198.51.100."));

        // The shipped MachineHealthCheck is only made less patient.
        let silent = json!([{"type": "Ready", "status": "Unknown", "timeoutSeconds": 1}]);
        let patch = json!({"spec": {"checks": {"unhealthyNodeConditions": silent}}});
        world.kube.patch(HEALTH_CHECK, CLUSTER, patch).await?;
        HOSTS.iter().try_for_each(|host| b.host_down(host))?;
        let is_unhealthy = |it: &Value| it.condition("HealthCheckSucceeded")["status"] == "False";
        world
            .until(
                kind::MACHINE,
                lost.name(),
                "is found unhealthy",
                is_unhealthy,
            )
            .await?;
        // The control plane would delete it, but asks etcd for its members first, and guests run none.
        world.kube.delete(kind::MACHINE, lost.name()).await?;
        world.gone(kind::MACHINE, lost.name()).await?;
        let machines = world.running(3).await?;
        assert!(
            machines
                .iter()
                .all(|it| it["spec"]["failureDomain"] != "site-b")
        );
        assert_eq!(running(sites).iter().sum::<usize>(), 3);
        assert_eq!(b.snapshot().created().len(), 1, "its VM waits for the site");

        HOSTS.iter().try_for_each(|host| b.host_up(host))?;
        let look = || async {
            let claims = world.kube.list(kind::CLAIM).await?;
            let has_seeds = sites.iter().any(|site| !site.snapshot().isos.is_empty());
            Ok((claims.len() == 3 && !has_seeds).then_some(()))
        };
        world
            .eventually("the lost machine's address is released", look)
            .await?;
        assert_empty(&b);
        world.assert_quiet().await?;

        let writes = || sites.map(|site| site.requests().iter().filter(|it| it.is_write()).count());
        let (before, target) = (writes(), Bed::start_full().await?);
        let moved = team(&target).proxmox_of(&world).start().await?;
        world.move_to(&moved).await?;
        for machine in &machines {
            moved
                .ready(machine.text("/spec/infrastructureRef/name"))
                .await?;
        }
        let on_c = running(sites)[2];
        let counts = |it: &Value| it.is_true("Ready") && it["status"]["used"]["machines"] == on_c;
        moved
            .until(
                kind::PROXMOX_IDENTITY,
                IDENTITY,
                "counts its machines",
                counts,
            )
            .await?;
        assert_eq!(writes(), before);

        moved.delete_cluster(CLUSTER).await?;
        sites.into_iter().for_each(assert_empty);
        moved.assert_nothing_left().await
    })
    .await
}

/// The second site is reached through a Secret, and the third through an identity.
async fn create(world: &World, b: &Sim, c: &Sim) -> Result<()> {
    world.credentials_for("site-b", b).await?;
    let data = world.credentials_for("site-c", c).await?["data"].take();
    world.kube.delete(kind::SECRET, "site-c").await?;
    let secret = kind::SECRET.object(IDENTITY, json!({"data": data}));
    world.kube.within(SYSTEM).create(&secret).await?;
    world
        .identity(IDENTITY, json!({"limits": {"machines": 2}}))
        .await?;

    let cluster = world
        .generate_cluster(CLUSTER)
        .external_etcd()
        .arg("--flavor=multi-site");
    let cluster = cluster
        .arg("--control-plane-machine-count=3")
        .arg("--worker-machine-count=0");
    let cluster = cluster.variable("ABANDON_AFTER", "3m");
    let mut objects = parse_yaml(&cluster.manifest().await?)?;
    objects.retain(|object| object["kind"] == kind::PROXMOX_CLUSTER.name);
    let mut domains = objects[0]["spec"]["failureDomains"].take();
    let lent = json!({"credentialsRef": null, "identityRef": {"name": IDENTITY}});
    domains[2] = merged(domains[2].take(), &lent);
    cluster.await?;
    world
        .edit_cluster(CLUSTER, json!({"failureDomains": domains}))
        .await
        .map(drop)
}
