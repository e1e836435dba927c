//! What is checked with real guests.

mod cluster;
mod offline;
mod seed;

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use capve_testbed::{Bed, Object, World};
use serde_json::Value;
use tokio::time::timeout;

use crate::{Image, Qemu};

/// The limit for a whole scenario.
const PATIENCE: Duration = Duration::from_secs(45 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Scenario {
    /// One guest with two NICs, dual stack and a VRF, started again without its seed.
    Seed,
    /// kubeadm forms a cluster of two guests from the default template, with kube-vip.
    Cluster,
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Seed => "seed",
            Self::Cluster => "cluster",
        })
    }
}

impl Scenario {
    /// Runs in a fresh network namespace of the bed's, and prints each step that holds.
    ///
    /// With `hold`, a failure leaves everything running until Ctrl-C.
    pub async fn run(self, hold: bool) -> Result<()> {
        let qemu = Qemu::new(Image::find()?)?;
        let setup = World::setup().hypervisor(qemu.clone()).patience(PATIENCE);
        let setup = match self {
            Self::Seed => seed::configure(setup),
            Self::Cluster => cluster::configure(setup.on(&Bed::start_full().await?)),
        };
        let stage = Stage {
            world: setup.start().await?,
            start: Instant::now(),
            qemu,
        };
        let outcome = match self {
            Self::Seed => timeout(PATIENCE, seed::run(&stage)).await,
            Self::Cluster => timeout(PATIENCE, cluster::run(&stage)).await,
        };
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("the scenario ran out of time")));
        if let Err(error) = &outcome {
            eprintln!("{}\n{}", stage.world.report().await, stage.qemu.report());
            if hold {
                eprintln!("{error:#}\nThe guests run until Ctrl-C");
                tokio::signal::ctrl_c().await?;
            }
        }
        outcome
    }
}

/// What a scenario runs on.
struct Stage {
    world: World,
    qemu: Arc<Qemu>,
    start: Instant,
}

impl Stage {
    fn passed(&self, step: &str) {
        println!("{:>5} s  {step}", self.start.elapsed().as_secs());
    }

    /// Waits until cloud-init has finished this boot, and returns its result.
    async fn cloud_init(&self, vmid: u32) -> Result<Value> {
        let script = "cd /run; until [ -e cloud-init/result.json ]; do sleep 5; done
            cat cloud-init/result.json";
        Ok(self.json(vmid, script).await?["v1"].take())
    }

    /// The same, for a boot that must go without an error.
    async fn booted(&self, vmid: u32) -> Result<()> {
        let result = self.cloud_init(vmid).await?;
        ensure!(
            result.text("/datasource").starts_with("DataSourceNoCloud")
                && result.items("/errors").is_empty(),
            "cloud-init failed in VM {vmid}: {result}"
        );
        Ok(())
    }

    async fn json(&self, vmid: u32, script: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.qemu.shell(vmid, script).await?)?)
    }
}

fn same<T: Debug + PartialEq<U>, U: Debug>(what: &str, found: T, wanted: U) -> Result<()> {
    ensure!(
        found == wanted,
        "{what}: found {found:?}, wanted {wanted:?}"
    );
    Ok(())
}
