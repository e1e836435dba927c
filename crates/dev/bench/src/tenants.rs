//! What many tenants cost at rest: each has a cluster, a running machine, a pool and a token.

use std::time::Duration;

use anyhow::{Result, ensure};
use capve_sim::{TEMPLATE, TOKEN_SECRET, Token};
use capve_testbed::{Bed, Object, World, kind, merged};
use serde::Serialize;
use serde_json::json;

use crate::profile::Profile;
use crate::progress::Progress;
use crate::report::Figure;
use crate::usage;

/// In simulated minutes. The count spans capve's longest period, five minutes.
const SETTLING: u32 = 1;
const COUNTED: u32 = 6;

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
const ON_STORAGES: [&str; 4] = [
    "Datastore.Allocate",
    "Datastore.AllocateSpace",
    "Datastore.AllocateTemplate",
    "Datastore.Audit",
];

#[derive(Debug, Serialize)]
pub struct Report {
    tenants: u8,
    idle_proxmox_requests_per_minute: Figure,
    idle_secret_reads: usize,
    idle_kube_writes: usize,
    idle_cpu_seconds_per_minute: Figure,
    peak_rss_mib: Figure,
}

pub async fn run(profile: Profile, tenants: u8, time_scale: f64) -> Result<Report> {
    let bed = Bed::start().await?;
    let setup = World::setup().on(&bed).no_cluster().flag("namespace", None);
    let setup = setup.sim(|config| profile.configure(config).time_scale(time_scale));
    let world = setup.patience(Duration::from_mins(10)).start().await?;
    let mut progress = Progress::watch(&world.kube);
    eprintln!("provisioning");
    for number in 0..tenants {
        add_tenant(&world, profile, number).await?;
    }
    for number in 0..tenants {
        world.join(&name(number)).await?;
    }
    let ejected = progress.until("the seeds are ejected", |machines| {
        (machines.without_seed.len() == usize::from(tenants)).then_some(())
    });
    ejected.await?;
    eprintln!("idling");
    world.pass_time(SETTLING * 60).await;

    let manager = world.manager()?.process.id();
    let (proxmox, kube) = (world.sim.request_count(), world.kube_requests()?.len());
    let cpu = usage::cpu_seconds(manager)?;
    world.pass_time(COUNTED * 60).await;
    let (proxmox, cpu) = (
        world.sim.request_count() - proxmox,
        usage::cpu_seconds(manager)? - cpu,
    );
    let kube = world.kube_requests()?.split_off(kube);
    for kind in [kind::PROXMOX_CLUSTER, kind::PROXMOX_MACHINE] {
        let all = world.kube.list(kind).await?;
        ensure!(
            all.iter().all(|it| it.is_true("Ready")),
            "a {kind} is not ready"
        );
    }
    Ok(Report {
        tenants,
        idle_proxmox_requests_per_minute: Figure(proxmox as f64 / f64::from(COUNTED)),
        idle_secret_reads: kube
            .iter()
            .filter(|it| it.resource == "secrets" && it.verb != "watch")
            .count(),
        idle_kube_writes: kube.iter().filter(|it| it.is_write()).count(),
        idle_cpu_seconds_per_minute: Figure(cpu / f64::from(COUNTED)),
        peak_rss_mib: Figure(usage::peak_rss_mib(manager)?),
    })
}

fn name(number: u8) -> String {
    format!("team-{number}")
}

/// Every other tenant has a ProxmoxIdentity, and the rest a `credentialsRef`.
async fn add_tenant(world: &World, profile: Profile, number: u8) -> Result<()> {
    let name = &name(number);
    let (id, secret) = (format!("{name}@pve!capve"), format!("{name}-token"));
    let token = Token::new(&id, TOKEN_SECRET)
        .grant("/", &["Sys.Audit"])
        .grant("/vms", &["VM.Audit"])
        .grant(&format!("/vms/{TEMPLATE}"), &["VM.Audit", "VM.Clone"])
        .grant(&format!("/pool/{name}"), &ON_THE_POOL)
        .grant("/storage", &ON_STORAGES)
        .grant("/sdn", &["SDN.Use"]);
    world.sim.add_pool(name);
    world.sim.add_token(token);
    let way = json!({"token": id, "url": world.sim.urls().join(",")});
    world.credentials(&secret, way).await?;
    let mut spec = json!({
        "controlPlaneEndpoint": {"host": format!("198.18.100.{}", number + 1)},
        "ipv4Config": {"addresses": [format!("198.18.101.{}", number + 1)]},
    });
    if number.is_multiple_of(2) {
        world
            .identity(&secret, json!({"pool": name, "limits": {"machines": 1}}))
            .await?;
        spec["identityRef"] = json!({"name": secret});
    } else {
        spec["credentialsRef"] = json!({"name": secret});
    }
    world
        .cluster(name, merged(profile.cluster_spec(), &spec))
        .await?;
    let machine = world
        .machine(name)
        .cluster(name)
        .spec(profile.machine_spec());
    machine.spec(json!({"pool": name})).await.map(drop)
}

#[cfg(all(test, target_os = "linux"))]
mod with_a_bed {
    use super::*;
    use crate::profile::CloneKind;

    #[tokio::test(flavor = "multi_thread")]
    async fn more_tenants_than_are_checked_at_once_poll_as_one_and_read_no_secret() -> Result<()> {
        let report = run(Profile::new(CloneKind::Linked, 0.2), 30, 20.0).await?;
        let requests = report.idle_proxmox_requests_per_minute.0;
        assert!((6.0..=60.0).contains(&requests), "{report:?}");
        assert_eq!([report.idle_secret_reads, report.idle_kube_writes], [0, 0]);
        Ok(())
    }
}
