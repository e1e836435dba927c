//! The live level: the real manager, on the bed's API server, against a real Proxmox.
//!
//! ```text
//! manager -> relay, one for each URL -> Proxmox <- the scenario's checks, and the clean-up
//! ```
//!
//! Every write on either side passes the [`Guard`]. Each scenario has its own namespace, manager,
//! guard and transcript, and ends with a clean-up that does not rely on capve.

mod credentials;
mod guard;
mod leftovers;
mod life;
mod options;
mod proxmox;
mod relay;
mod report;
mod request;
mod run;
mod scenarios;
mod site;
mod transcript;

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use capve_testbed::Bed;
use tokio_util::sync::CancellationToken;

pub use crate::credentials::Credentials;
pub use crate::guard::Guard;
pub use crate::options::Options;
use crate::proxmox::Proxmox;
pub use crate::report::{Outcome, Summary};
pub use crate::request::Request;
use crate::run::Run;
use crate::scenarios::Scenario;
use crate::site::Site;

/// Given `stop` or `start` and a host, does that to the host's corosync. It may block.
pub type Corosync = Arc<dyn Fn(&str, &str) -> Result<()> + Send + Sync>;

/// A Proxmox that has been found fit for the scenarios.
pub struct Live {
    options: Options,
    credentials: Credentials,
    proxmox: Proxmox,
    site: Site,
    corosync: Option<Corosync>,
}

impl Live {
    /// Only reads from Proxmox. Fails if anything there already has a VMID of the range.
    pub async fn prepare(options: Options, credentials: Credentials) -> Result<Self> {
        options.check()?;
        let proxmox = Proxmox::connect(&credentials).await?;
        let site = Site::read(&proxmox, &options).await?;
        leftovers::ensure_unused(&proxmox, &site, &options.vmids).await?;
        if let Some(dir) = &options.record {
            std::fs::create_dir_all(dir).with_context(|| format!("--record {}", dir.display()))?;
        }
        let corosync = options.corosync.clone().map(|program| -> Corosync {
            Arc::new(move |action, host| {
                let call = format!("{} {action} {host}", program.display());
                let output = Command::new(&program).args([action, host]).output();
                let output = output.with_context(|| call.clone())?;
                let errors = String::from_utf8_lossy(&output.stderr);
                ensure!(output.status.success(), "{call} failed: {}", errors.trim());
                Ok(())
            })
        });
        Ok(Self {
            options,
            credentials,
            proxmox,
            site,
            corosync,
        })
    }

    /// Takes the place of the program of `--corosync`.
    pub fn with_corosync(mut self, corosync: Corosync) -> Self {
        self.corosync = Some(corosync);
        self
    }

    /// Runs the chosen scenarios with the program `capve`, and reports each to `out`.
    pub async fn run(
        &self,
        bed: &Bed,
        capve: &Path,
        interrupt: &CancellationToken,
        out: &mut dyn Write,
    ) -> Summary {
        // A closed pipe must not keep a scenario from being cleaned up.
        let mut say = |text: &str| drop(writeln!(out, "{}", self.hide_secrets(text)));
        say(&self.site.to_string());
        let mut summary = Summary::default();
        let mut is_clean = true;
        for scenario in scenarios::chosen(&self.options.scenario) {
            let start = Instant::now();
            let outcome = if interrupt.is_cancelled() {
                Outcome::interrupted()
            } else if !is_clean {
                Outcome::Skipped("an earlier scenario could not be cleaned up".into())
            } else if let Err(lack) = (scenario.needs)(self) {
                Outcome::Skipped(format!("{lack:#}"))
            } else {
                match Run::new(self, bed, capve, scenario.name).await {
                    Ok(run) => {
                        let outcome = attempt(scenario, &run, interrupt).await;
                        let cleaned = run.clean_up().await.context("the clean-up failed");
                        is_clean = cleaned.is_ok();
                        let recorded = run.record().await.context("--record failed");
                        outcome.and(cleaned).and(recorded)
                    }
                    Err(error) => Outcome::Failed(format!("{error:#}")),
                }
            };
            say(&outcome.line(scenario.name, start.elapsed()));
            summary.outcomes.push((scenario.name, outcome));
        }
        say(&summary.to_string());
        summary
    }

    /// Hides the token's secret, and what may be a password or a signature in the image's URL.
    fn hide_secrets(&self, text: &str) -> String {
        let image = self.options.image_url.iter();
        let of_image = image
            .flat_map(|url| [url.password(), url.query()])
            .flatten();
        let secrets = of_image.chain([self.credentials.secret.as_str()]);
        (secrets.filter(|secret| !secret.is_empty())).fold(text.to_owned(), |text, secret| {
            text.replace(secret, "(hidden)")
        })
    }

    fn corosync(&self) -> Result<Corosync> {
        let missing = || anyhow!("give --corosync, to stop corosync on a host");
        self.corosync.clone().ok_or_else(missing)
    }
}

async fn attempt(scenario: &Scenario, run: &Run<'_>, interrupt: &CancellationToken) -> Outcome {
    let whole = async {
        run.begin().await?;
        let note = (scenario.run)(run).await?;
        run.end().await.map(|()| note)
    };
    match interrupt.run_until_cancelled(whole).await {
        None => Outcome::interrupted(),
        Some(Ok(note)) => Outcome::Passed(note),
        Some(Err(error)) => Outcome::Failed(format!("{error:#}\n{}", run.describe().await)),
    }
}
