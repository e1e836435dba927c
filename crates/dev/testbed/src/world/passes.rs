//! Waits for the managers to have had their chance, before a check that they did nothing.
//!
//! Time alone proves nothing, since a manager that got no CPU does nothing either. So these waits
//! count its work in its metrics, and fail if it does none.

use anyhow::Result;
use futures::future::try_join_all;

use super::World;

/// The simulated seconds between two of capve's inventory polls.
const INVENTORY_SECONDS: u32 = 10;
const POLLS: &str = r#"capve_proxmox_request_seconds_count{call="resources"}"#;
const QUEUED: &str = "capve_queue_depth{";

impl World {
    /// Waits until the managers have polled the inventory this many more times, and no object
    /// waits for a reconcile. It takes at least ten simulated seconds a round, so that a burst of
    /// polls does not cut it short.
    pub async fn inventory_rounds(&self, rounds: u32) -> Result<()> {
        let goal = self.metric(POLLS).await? + u64::from(rounds);
        self.pass_time(rounds * INVENTORY_SECONDS).await;
        let what = format!("the inventory is polled {rounds} more times");
        self.until_metric(&what, POLLS, goal).await
    }

    /// How many reconciles a controller, such as `proxmoxmachine`, has ended.
    pub async fn reconciles(&self, controller: &str) -> Result<u64> {
        self.metric(&reconciles_of(controller)).await
    }

    /// Waits until [`Self::reconciles`] reaches `count`, and no object waits for another.
    pub async fn until_reconciles(&self, controller: &str, count: u64) -> Result<()> {
        let what = format!("the {controller} controller has ended {count} reconciles");
        self.until_metric(&what, &reconciles_of(controller), count)
            .await
    }

    async fn until_metric(&self, what: &str, series: &str, goal: u64) -> Result<()> {
        let look = || async {
            let metrics = self.metrics().await?;
            Ok((sum(&metrics, series) >= goal && sum(&metrics, QUEUED) == 0).then_some(()))
        };
        self.poll(what, look).await
    }

    /// The sum of the series whose name and labels start like this.
    pub async fn metric(&self, series: &str) -> Result<u64> {
        Ok(sum(&self.metrics().await?, series))
    }

    /// The metrics of every manager that runs.
    async fn metrics(&self) -> Result<String> {
        let mut managers = self.managers();
        managers.retain(|manager| manager.runs());
        let scrapes = try_join_all(managers.iter().map(|manager| manager.metrics()));
        Ok(scrapes.await?.concat())
    }
}

fn reconciles_of(controller: &str) -> String {
    format!(r#"capve_reconciles_total{{controller="{controller}","#)
}

/// Adds up the series whose name and labels start like this.
fn sum(metrics: &str, prefix: &str) -> u64 {
    let series = metrics.lines().filter(|line| line.starts_with(prefix));
    let values = series.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok());
    values.sum()
}
