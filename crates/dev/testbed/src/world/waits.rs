//! Waits for a state. Each look is a fresh read; watches only say when to look again.

use std::time::{Duration, Instant};

use anyhow::Result;
use capve_sim::{Gate, Sim};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::World;
use crate::object::{Kind, Object, kind};

const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

impl World {
    /// Calls `look` until it gives a value. An error from it ends the wait.
    pub async fn eventually<T, F>(&self, what: &str, look: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        self.wait(what, LONGEST_PAUSE, look).await
    }

    /// As [`Self::eventually`], for what no watch announces.
    pub(super) async fn poll<T, F>(&self, what: &str, look: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        self.wait(what, Duration::ZERO, look).await
    }

    async fn wait<T, F>(&self, what: &str, pause: Duration, look: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let start = Instant::now();
        let mut changes = self.changed.subscribe();
        while start.elapsed() < self.patience {
            if let Some(value) = look().await? {
                return Ok(value);
            }
            sleep(SHORTEST_PAUSE).await;
            let _ = timeout(pause, changes.changed()).await;
        }
        let seconds = self.patience.as_secs();
        self.fail(&format!("waited {seconds} s in vain until {what}"))
            .await
    }

    /// Waits until an object exists and `holds` is true of it, and returns it.
    pub async fn until(
        &self,
        kind: Kind,
        name: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let look = || async { Ok(self.kube.find(kind, name).await?.filter(&holds)) };
        self.eventually(&format!("{kind} {name} {what}"), look)
            .await
    }

    /// Waits until `holds` is true of the simulator.
    pub async fn until_sim(&self, what: &str, holds: impl Fn(&Sim) -> bool) -> Result<()> {
        let look = || async { Ok(holds(&self.sim).then_some(())) };
        self.poll(what, look).await
    }

    /// Waits until a call or a task is held at the gate.
    pub async fn reached(&self, gate: &Gate) -> Result<()> {
        self.until_sim("the gate is reached", |_| gate.is_reached())
            .await
    }

    /// Waits until a ProxmoxMachine is provisioned, and returns it.
    pub async fn provisioned(&self, name: &str) -> Result<Value> {
        let kind = kind::PROXMOX_MACHINE;
        self.until(kind, name, "is provisioned", Value::is_provisioned)
            .await
    }

    /// Waits until a ProxmoxMachine's `Ready` is true, and returns the machine.
    pub async fn ready(&self, name: &str) -> Result<Value> {
        let is_ready = |machine: &Value| machine.is_true("Ready");
        self.until(kind::PROXMOX_MACHINE, name, "is ready", is_ready)
            .await
    }

    /// Waits until a ProxmoxCluster is provisioned and ready, and returns it.
    pub async fn cluster_ready(&self, name: &str) -> Result<Value> {
        let is_ready = |cluster: &Value| cluster.is_provisioned() && cluster.is_true("Ready");
        self.until(kind::PROXMOX_CLUSTER, name, "is ready", is_ready)
            .await
    }

    /// Waits until a condition of a ProxmoxMachine has this reason, and returns its message.
    pub async fn reason(&self, name: &str, reason: &str) -> Result<String> {
        self.reason_of(kind::PROXMOX_MACHINE, name, reason).await
    }

    /// Waits until a condition of any object has this reason, and returns its message.
    pub async fn reason_of(&self, kind: Kind, name: &str, reason: &str) -> Result<String> {
        let look = || async {
            let object = self.kube.find(kind, name).await?.unwrap_or_default();
            let mut conditions = object.items("/status/conditions").iter();
            let found = conditions.find(|condition| condition["reason"] == reason);
            Ok(found.map(|condition| condition.text("/message").to_owned()))
        };
        self.eventually(&format!("{kind} {name} reports {reason}"), look)
            .await
    }

    /// Waits until the namespace has exactly `count` Machines, all with a ready Node, and returns
    /// them. This needs the full level.
    pub async fn running(&self, count: usize) -> Result<Vec<Value>> {
        let look = || async {
            let machines = self.kube.list(kind::MACHINE).await?;
            // Core writes the conditions first, and `nodeRef` with the phase in a second request.
            let runs = |machine: &Value| {
                machine.is_true("NodeReady")
                    && machine["status"]["phase"] == "Running"
                    && !machine.is_deleting()
            };
            Ok((machines.len() == count && machines.iter().all(runs)).then_some(machines))
        };
        self.eventually(&format!("{count} Machines have a ready Node"), look)
            .await
    }

    pub async fn gone(&self, kind: Kind, name: &str) -> Result<()> {
        let look = || async { Ok(self.kube.find(kind, name).await?.is_none().then_some(())) };
        self.eventually(&format!("{kind} {name} is gone"), look)
            .await
    }

    /// Lets simulated time pass, so that something expires. To show that a manager does nothing,
    /// use [`Self::inventory_rounds`] or [`Self::until_reconciles`].
    pub async fn pass_time(&self, simulated_seconds: u32) {
        let simulated = Duration::from_secs(simulated_seconds.into());
        sleep(simulated.div_f64(self.sim.time_scale())).await;
    }
}
