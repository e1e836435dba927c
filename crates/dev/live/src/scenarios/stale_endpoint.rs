//! A host whose corosync has stopped goes on claiming quorum, with a frozen list of guests.
//!
//! A VM is made after the freeze, and moved while no manager runs. The next manager has only the
//! stale host's URL: the VM is not where it was, is in no list, and its VMID looks free. Yet it runs.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use capve_testbed::{Object, kind};
use serde_json::{Value, json};

use crate::Live;
use crate::life::{Vm, has_reason};
use crate::proxmox::{Entrance, flag};
use crate::request::Request;
use crate::run::Run;

/// The seconds for which the manager is watched, before the deletion and after it. They span three
/// of its polls.
const WATCH: u64 = 30;

/// The way into the host that goes stale, and the host that the VM moves to.
pub(super) fn hosts(live: &Live) -> Result<(&Entrance, &str)> {
    let (site, entrances) = (&live.site, &live.proxmox.entrances);
    live.corosync()?;
    ensure!(site.hosts.len() >= 3, "there are fewer than three hosts");
    ensure!(
        !site.is_ha_active,
        "HA is active, and would reboot a host whose corosync stops"
    );
    site.is_template_shared()?;
    site.may_migrate()?;
    // The checks go through the first URL, which must stay truthful.
    let first = entrances.first().map(|first| &first.host);
    let stale = entrances.iter().find(|Entrance { host, .. }| {
        Some(host) != first && *host != site.home && site.hosts.contains(host)
    });
    let stale = stale.context("PROXMOX_URL needs a second URL, of a host without the template")?;
    let target = site.hosts.iter().skip(1).find(|host| **host != stale.host);
    Ok((stale, target.context("there is no third host")?))
}

pub(super) async fn run(run: &Run<'_>) -> Result<String> {
    let proxmox = &run.live.proxmox;
    let (stale, target) = hosts(run.live)?;
    let host = &stale.host;
    run.stop_corosync(host).await?;
    run.start_manager(|each| each != host).await?;
    let mut vm = run.provisioned(&run.create("a", json!({})).await?).await?;
    run.join(&vm).await?;

    run.kill_manager();
    let post = |vm: &Vm, action: &str, params: &[(&str, &str)]| {
        run.write(Request::new(
            "POST",
            &format!("{}/{action}", vm.path()),
            params,
        ))
    };
    post(&vm, "status/stop", &[]).await?;
    post(&vm, "migrate", &[("target", target)]).await?;
    vm.host = target.to_owned();
    post(&vm, "status/start", &[]).await?;
    let free = format!("/cluster/nextid?vmid={}", vm.vmid);
    let is_stale = proxmox.get_at(&stale.url, &free).await;
    is_stale.with_context(|| format!("{host} is not stale"))?;
    let status = proxmox.get_at(&stale.url, "/cluster/status").await?;
    let claims_quorum = status.items("").iter().any(|row| flag(&row["quorate"]));

    let before = run.exchanges(|_| true).len();
    run.start_manager(|each| each == host).await?;
    let has_asked = async || Ok((run.exchanges(|_| true).len() > before).then_some(()));
    run.eventually("the manager asks Proxmox", has_asked)
        .await?;
    let machine = async || run.kube().find(kind::PROXMOX_MACHINE, &vm.name).await;
    let is_lost = async || Ok((machine().await?).is_some_and(|m| has_reason(&m, "VmLost")));
    let mut faults = Vec::new();
    if happens(run, is_lost).await? {
        faults.push("reported it lost".to_owned());
    }
    let reason = |machine: Value| machine.condition("Ready").text("/reason").to_owned();
    let reason = machine().await?.map(reason).unwrap_or_default();

    run.kube().delete(kind::MACHINE, &vm.name).await?;
    let is_released = async || Ok(!run.holds_address(&vm).await?);
    if happens(run, is_released).await? && proxmox.is_taken(vm.vmid).await? {
        faults.push(format!("released {}", vm.address));
    }
    if !faults.is_empty() {
        let state = run.is_running(&vm).await?;
        let state = if state { "runs" } else { "exists" };
        anyhow::bail!("{vm} {state}, but capve {}", faults.join(" and "));
    }

    run.start_corosync().await?;
    run.delete(&vm).await?;
    let claim = if claims_quorum { "claimed" } else { "denied" };
    Ok(format!(
        "{host} {claim} quorum and did not know {vm}; capve said {reason}, kept the address, \
         and finished the deletion once corosync ran"
    ))
}

async fn happens(run: &Run<'_>, holds: impl AsyncFn() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    let look = async || {
        let is_over = start.elapsed() > run.options.seconds(WATCH);
        let has_happened = holds().await?;
        Ok((has_happened || is_over).then_some(has_happened))
    };
    run.eventually("the watch is over", look).await
}
