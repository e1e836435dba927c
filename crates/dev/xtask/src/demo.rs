//! `cargo xtask demo`: one cluster's whole life, from clusterctl to nothing left.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use capve_testbed::{Bed, Object, World, isolation, kind, programs};
use serde_json::Value;

const CLUSTER: &str = "demo";
const WORKERS: usize = 3;

pub async fn run() -> Result<()> {
    if !isolation::is_inside() {
        eprintln!(
            "Preparing capve, Cluster API and Kubernetes. The first run builds them, which takes minutes"
        );
        return Err(isolation::command(["demo"])?.exec().into());
    }
    println!(
        "Real:      capve, Kubernetes' API servers and etcd, Cluster API {}, clusterctl.\n\
         Simulated: three Proxmox VE hosts, how long they take, and the guests, which read\n           \
         their seed and register a Node but run no system.\n",
        programs::cluster_api_version()?
    );
    let mut progress = Progress::new();
    progress.say("Starting Kubernetes, then `clusterctl init` and the managers");
    let bed = Bed::start_full().await?;
    let setup = World::setup().on(&bed).namespace("default");
    let world = setup.sim(|sim| sim.time_scale(1.0)).start().await?;

    let workers = format!("--worker-machine-count={WORKERS}");
    progress.say(&format!(
        "FULL_CLONE=false clusterctl generate cluster {CLUSTER} {workers} | kubectl apply -f -"
    ));
    let cluster = world.generate_cluster(CLUSTER).arg(&workers);
    cluster.variable("FULL_CLONE", "false").await?;
    progress.follow(&world, world.running(1 + WORKERS)).await?;
    print_machines(&world, &progress).await?;

    progress.say(&format!("kubectl delete cluster {CLUSTER}"));
    progress
        .follow(&world, world.delete_cluster(CLUSTER))
        .await?;
    world.assert_nothing_left().await?;
    let proxmox = world.sim.snapshot();
    progress.say(&format!(
        "Nothing is left: {} VMs besides the template, {} stray disks, {} ISOs, {} addresses held.",
        proxmox.created().len(),
        proxmox.orphaned_volumes().len(),
        proxmox.isos.len(),
        world.kube.list(kind::ADDRESS).await?.len(),
    ));
    Ok(())
}

async fn print_machines(world: &World, progress: &Progress) -> Result<()> {
    let row = |[name, host, vmid, address, time]: [&str; 5]| {
        println!("  {name:<28} {host:<5} {vmid:<6} {address:<12} {time}");
    };
    println!();
    row(["MACHINE", "HOST", "VMID", "ADDRESS", "PROVISIONED IN"]);
    for machine in world.kube.list(kind::PROXMOX_MACHINE).await? {
        let seen = progress.machines.get(machine.name());
        let taken = seen.and_then(|seen| seen.provisioned_in);
        row([
            machine.name(),
            machine.text("/status/proxmoxNode"),
            &machine.vmid()?.to_string(),
            &machine.addresses().join(","),
            &taken.map_or("-".into(), |time| format!("{:.1} s", time.as_secs_f64())),
        ]);
    }
    println!("\n  Times count from the machine's bootstrap data, on simulated hosts.\n");
    Ok(())
}

/// Prints each change in the state of a machine.
struct Progress {
    start: Instant,
    machines: BTreeMap<String, Seen>,
}

#[derive(Default)]
struct Seen {
    state: String,
    bootstrapped: Option<Instant>,
    provisioned_in: Option<Duration>,
}

impl Progress {
    fn new() -> Self {
        Self {
            start: Instant::now(),
            machines: BTreeMap::new(),
        }
    }

    fn say(&self, text: &str) {
        println!("{:5.1} s  {text}", self.start.elapsed().as_secs_f64());
    }

    /// Shows progress until `goal` is reached.
    async fn follow<T>(
        &mut self,
        world: &World,
        goal: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut goal = std::pin::pin!(goal);
        loop {
            let outcome = tokio::time::timeout(Duration::from_millis(200), &mut goal).await;
            self.look(world).await?;
            if let Ok(outcome) = outcome {
                return outcome;
            }
        }
    }

    async fn look(&mut self, world: &World) -> Result<()> {
        let owners = world.kube.list(kind::MACHINE).await?;
        let machines = world.kube.list(kind::PROXMOX_MACHINE).await?;
        let mut changes = Vec::new();
        for machine in &machines {
            let mut owners = owners.iter();
            let owner = owners.find(|o| o.text("/spec/infrastructureRef/name") == machine.name());
            let owner = owner.unwrap_or(&Value::Null);
            let seen = self.machines.entry(machine.name().into()).or_default();
            if !owner.text("/spec/bootstrap/dataSecretName").is_empty() {
                let since = seen.bootstrapped.get_or_insert_with(Instant::now);
                if machine.is_provisioned() {
                    seen.provisioned_in.get_or_insert(since.elapsed());
                }
            }
            let state = match machine.condition("Ready").text("/reason") {
                "Ready" if owner.is_true("NodeReady") => "Node joined",
                "Ready" => "VM running",
                reason => reason,
            };
            if !state.is_empty() && seen.state != state {
                seen.state = state.to_owned();
                changes.push(format!("  {:<28} {state}", machine.name()));
            }
        }
        self.machines.retain(|name, _| {
            let exists = machines.iter().any(|machine| machine.name() == name);
            changes.extend((!exists).then(|| format!("  {name:<28} Gone")));
            exists
        });
        changes.iter().for_each(|change| self.say(change));
        Ok(())
    }
}
