//! `capve host`: writes a ProxmoxHostMaintenance, and shows its progress.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use capve_api::{MaintenanceStrategy, ProxmoxHostMaintenance, ProxmoxHostMaintenanceSpec};
use capve_plan::Reason;
use clap::{Args, Subcommand, value_parser};
use futures::StreamExt;
use kube::api::{DeleteParams, ListParams, Patch, PostParams};
use kube::runtime::{WatchStreamExt, watcher::watch_object};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::fleet::printable;
use crate::k8s::{self, call};
use tokio::time::{Instant, timeout_at};

#[derive(Debug, Args)]
pub struct Options {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, Subcommand)]
enum Verb {
    /// Keep new machines off the host
    Cordon(Target),
    /// Cordon the host, and wait until its machines have left
    Drain {
        #[command(flatten)]
        target: Target,

        /// Have Cluster API replace the machines, in place of migrating their VMs
        #[arg(long)]
        replace: bool,

        /// Migrate the VMs back when the host is uncordoned
        #[arg(long = "return", conflicts_with = "replace")]
        return_machines: bool,

        /// How many VMs migrate at once, or workers of a pool are replaced [default: 2]
        #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=32))]
        max_parallel: Option<u8>,
    },
    /// Lift the cordon
    Uncordon {
        #[command(flatten)]
        target: Target,

        /// First migrate back the VMs that the drain moved; =false leaves them [default: as the drain said]
        #[arg(long = "return", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        return_machines: Option<bool>,
    },
}

#[derive(Debug, Args)]
struct Target {
    /// The host's name in Proxmox
    host: String,

    /// Its site, if several have such a host: a region, or the name of a Proxmox cluster
    #[arg(long)]
    site: Option<String>,

    /// Write the object, and do not wait
    #[arg(long)]
    no_wait: bool,

    /// Fail after this time, such as 30m. The maintenance goes on [default: wait without limit]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,

    /// Kubeconfig of the management cluster, in place of KUBECONFIG
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse::<jiff::SignedDuration>().ok();
    signed
        .and_then(|signed| signed.try_into().ok())
        .ok_or("write hours, minutes and seconds, such as 30m or 1h30m")
}

pub async fn run(Options { verb }: Options) -> Result<ExitCode> {
    let (Verb::Cordon(target) | Verb::Drain { target, .. } | Verb::Uncordon { target, .. }) = &verb;
    let api = Api::all(k8s::connect(target.kubeconfig.as_deref()).await?);
    let present = target.find(&api).await?;
    let (mut out, host) = (io::stdout(), &target.host);
    let changes = match &verb {
        Verb::Cordon(_) => json!({"strategy": MaintenanceStrategy::Cordon}),
        Verb::Drain {
            replace,
            return_machines,
            max_parallel,
            ..
        } => {
            let strategy = if *replace {
                MaintenanceStrategy::Replace
            } else {
                MaintenanceStrategy::Migrate
            };
            json!({"strategy": strategy, "returnMachines": return_machines.then_some(true), "maxParallel": max_parallel})
        }
        Verb::Uncordon {
            return_machines, ..
        } => json!({"returnMachines": return_machines}),
    };
    let is_lifting = matches!(verb, Verb::Uncordon { .. });
    let object = match present {
        None if is_lifting => {
            writeln!(out, "{host} is not cordoned")?;
            return Ok(ExitCode::SUCCESS);
        }
        Some(object) if k8s::is_deleting(&object) && !is_lifting => {
            bail!(
                "the last maintenance of {host} is still ending: wait, or run `capve host uncordon {host} --return=false`"
            )
        }
        Some(object) => object,
        None => target.create(&api).await?,
    };
    let (name, mut changes) = (object.name_any(), changes);
    // What no flag names stays as it is.
    changes
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    call(api.patch(
        &name,
        &k8s::patch_params(),
        &Patch::Merge(json!({"spec": changes})),
    ))
    .await?;
    if is_lifting {
        call(api.delete(&name, &DeleteParams::default())).await?;
    }
    let done = if is_lifting { "deleted" } else { "written" };
    writeln!(out, "ProxmoxHostMaintenance {name} is {done}")?;
    if !target.no_wait {
        let limit = target.timeout.unwrap_or(Duration::MAX);
        let followed = tokio::time::timeout(limit, follow(api, &name, &verb, host)).await;
        let late = || {
            format!(
                "time is up, and the manager goes on: see `kubectl describe proxmoxhostmaintenance {name}`"
            )
        };
        followed.ok().with_context(late)??;
    }
    Ok(ExitCode::SUCCESS)
}

impl Target {
    /// The host's object, whoever made it and whatever it is called.
    async fn find(
        &self,
        api: &Api<ProxmoxHostMaintenance>,
    ) -> Result<Option<ProxmoxHostMaintenance>> {
        let listed = call(api.list(&ListParams::default())).await;
        let mut all = listed.context("cannot list ProxmoxHostMaintenances")?.items;
        all.retain(|one| {
            let found_on = one.status.as_ref().and_then(|status| status.site.clone());
            one.spec.host == self.host
                && (self.site.is_none() || [&one.spec.site, &found_on].contains(&&self.site))
        });
        if all.len() > 1 {
            let names = Vec::from_iter(all.iter().map(ResourceExt::name_any)).join(", ");
            bail!(
                "several ProxmoxHostMaintenances are for a host {} ({names}): pass --site, or delete one",
                self.host
            );
        }
        Ok(all.pop())
    }

    async fn create(&self, api: &Api<ProxmoxHostMaintenance>) -> Result<ProxmoxHostMaintenance> {
        let name = self
            .site
            .iter()
            .fold(self.host.clone(), |host, site| format!("{host}-{site}"));
        let name = name
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let spec = ProxmoxHostMaintenanceSpec {
            host: self.host.clone(),
            site: self.site.clone(),
            ..Default::default()
        };
        let object = ProxmoxHostMaintenance::new(name.trim_matches('-'), spec);
        Ok(call(api.create(&PostParams::default(), &object)).await?)
    }
}

/// A manager that serves one namespace says nothing of a host that it does not know.
const ANSWER_WITHIN: Duration = Duration::from_mins(1);

/// Prints each machine's state when it changes, until `verb` has had its effect.
async fn follow(
    api: Api<ProxmoxHostMaintenance>,
    name: &str,
    verb: &Verb,
    host: &str,
) -> Result<()> {
    let (mut out, mut shown) = (io::stdout(), HashMap::new());
    let mut versions = pin!(watch_object(api, name).default_backoff());
    let mut unanswered = Some(Instant::now() + ANSWER_WITHIN);
    loop {
        let next = match unanswered {
            Some(deadline) => timeout_at(deadline, versions.next()).await.with_context(|| {
                format!("no manager has taken up the ProxmoxHostMaintenance {name}: check that capve runs, and that one of its clusters has the host {host}")
            })?,
            None => versions.next().await,
        };
        let version = next.context("the watch has ended")?;
        // The watch recovers by itself.
        let Ok(version) = version else { continue };
        let object = match (version, verb) {
            (Some(object), _) => object,
            (None, Verb::Uncordon { .. }) => return Ok(writeln!(out, "{host} is uncordoned")?),
            (None, _) => bail!("someone has deleted the ProxmoxHostMaintenance {name}"),
        };
        let drained = k8s::find_condition(object.conditions(), "Drained");
        let Some(drained) =
            drained.filter(|it| it.observed_generation == object.metadata.generation)
        else {
            continue;
        };
        unanswered = None;
        if [Reason::UnknownHost, Reason::InvalidSpec]
            .iter()
            .any(|reason| reason.as_str() == drained.reason)
        {
            bail!(
                "{}. To take back the request, run `kubectl delete proxmoxhostmaintenance {name}`",
                printable(&drained.message)
            );
        }
        for one in object.status.iter().flat_map(|status| &status.machines) {
            let (path, vmid) = (
                format!("{}/{}", one.namespace, one.name),
                one.vmid.unwrap_or_default(),
            );
            let why = one
                .message
                .as_ref()
                .map(|why| format!(": {why}"))
                .unwrap_or_default();
            let line = printable(&format!(
                "{path} (VM {vmid} on {}): {:?}{why}",
                one.host, one.state
            ));
            if shown.insert(path, line.clone()).as_ref() != Some(&line) {
                writeln!(out, "{line}")?;
            }
        }
        match verb {
            Verb::Cordon(_) => return Ok(writeln!(out, "{host} is cordoned")?),
            Verb::Drain { .. } if drained.status == "True" => {
                return Ok(writeln!(out, "{host} is drained")?);
            }
            _ => {}
        }
    }
}
