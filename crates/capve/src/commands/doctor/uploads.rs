//! Whether seeds reach each host directly, or only over SSH from another.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use capve_api::ProxmoxClusterSpec;
use capve_plan::placement;
use capve_proxmox::NodeName;
use futures::future::join_all;

use super::access::Site;
use super::manifest::Manifest;
use super::privileges::Usage;
use super::report::{Check, Finding, Report, listed};

/// Proxmox closes the connection of an upload that has had no answer for this long.
const CUT_OFF: Duration = Duration::from_secs(5);
/// The least in real time, so that a test with a fast clock does not take a busy CPU for a slow host.
const LEAST_REAL_CUT_OFF: Duration = Duration::from_secs(2);

/// Runs after the machines have been placed.
pub async fn check(site: &Site, manifest: &Manifest, usage: &Usage, report: &mut Report) {
    let (plain, first) = (usage.cluster(), usage.first_cluster(manifest));
    let is_used = |host: &str| report.machines.iter().any(|it| it.host == host);
    let mut relayed = BTreeSet::new();
    for group in &manifest.groups {
        let cluster = manifest.cluster_of(group).unwrap_or(&plain);
        let lists = [&group.machine.spec.allowed_nodes, &cluster.allowed_nodes];
        let allowed = lists.into_iter().find(|list| !list.is_empty());
        let is_allowed = |host| {
            allowed
                .into_iter()
                .flatten()
                .any(|name| name.trim() == host)
        };
        let hosts = relayed_hosts(site, cluster);
        relayed.extend(hosts.filter(|host| is_allowed(host.as_str()) || is_used(host.as_str())));
    }
    if manifest.groups.is_empty() {
        relayed.extend(relayed_hosts(site, &first));
    }
    if relayed.is_empty() {
        return;
    }
    let message =
        "no URL leads there, so another host passes seeds on over SSH, one or two at a time";
    let fix = "list the URL of each host, or set seedStorage to a shared storage";
    let warning = Check::Storage.warning(listed(&relayed), message);
    report.findings.push(warning.fix(fix));

    let slow = join_all(relayed.iter().map(|host| check_delay(site, host))).await;
    for finding in slow.into_iter().flatten() {
        let is_unused = !is_used(&finding.subject);
        report.findings.push(finding.warning_if(is_unused));
    }
}

/// The hosts that no URL leads to, and whose storage for seeds is not shared with one that does.
fn relayed_hosts<'a>(
    site: &'a Site,
    cluster: &'a ProxmoxClusterSpec,
) -> impl Iterator<Item = &'a NodeName> {
    let inventory = &site.inventory;
    site.online_hosts()
        .map(|(name, _)| name)
        .filter(move |host| {
            let Ok(storage) = placement::seed_storage(cluster, inventory, host) else {
                return false;
            };
            let serves = |other: &NodeName| {
                let storage = inventory.storage(other, &storage);
                other == *host || storage.is_some_and(|storage| storage.shared && storage.available)
            };
            // Without `Sys.Audit` the hosts of the URLs are unknown.
            !site.endpoint_hosts.is_empty() && !site.endpoint_hosts.iter().any(serves)
        })
}

/// Times the listing of a host's storages. Proxmox waits for the same list before it relays an upload.
async fn check_delay(site: &Site, host: &NodeName) -> Option<Finding> {
    let connection = &site.connection;
    let began = Instant::now();
    let storages = connection.client.node_storages(host).await.ok()?;
    if began.elapsed() < connection.clock.scaled(CUT_OFF).max(LEAST_REAL_CUT_OFF) {
        return None;
    }
    let mut message = format!(
        "takes {} s to list its storages, and Proxmox cuts off an upload that waits 5 s for that",
        connection.clock.elapsed(began).as_secs()
    );
    let inactive = storages.iter().filter(|it| it.enabled && !it.active);
    let inactive = Vec::from_iter(inactive.map(|it| &it.storage));
    if !inactive.is_empty() {
        message += &format!("; not active: {}", listed(inactive));
    }
    let fix = format!(
        "mend or disable the storage that `pvesm status` on {host} waits for, or list the URL of \
         {host}, or set seedStorage to a shared storage"
    );
    Some(Check::Storage.problem(host, message).fix(fix))
}
