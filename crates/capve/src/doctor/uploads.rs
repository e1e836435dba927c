//! Whether seeds reach each host directly, or only over SSH from another.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use capve_api::ProxmoxClusterSpec;
use capve_plan::placement;
use capve_proxmox::NodeName;
use futures::future::join_all;

use super::access::Site;
use super::manifest::Manifest;
use super::report::{Check, Finding, Level, Report, listed};

/// Proxmox closes the connection of an upload that has had no answer for this long.
const CUT_OFF: Duration = Duration::from_secs(5);
/// A busy processor does not speed up with a fast clock.
const LEAST_REAL_CUT_OFF: Duration = Duration::from_secs(2);

/// Runs after the machines have been placed.
pub async fn check(
    site: &Site,
    manifest: &Manifest,
    usual: &ProxmoxClusterSpec,
    report: &mut Report,
) {
    let mut relayed = BTreeSet::new();
    for group in &manifest.groups {
        let cluster = manifest
            .cluster_of(group)
            .map_or(usual, |cluster| &cluster.spec);
        let lists = [&group.machine.spec.allowed_nodes, &cluster.allowed_nodes];
        let allowed = lists.into_iter().find(|list| !list.is_empty());
        relayed.extend(relayed_hosts(site, cluster).filter(|host| {
            let is_it = |name: &str| name.trim() == host.as_str();
            allowed.is_some_and(|list| list.iter().any(|name| is_it(name)))
                || report.machines.iter().any(|landing| is_it(&landing.host))
        }));
    }
    if manifest.groups.is_empty() {
        let cluster = manifest.clusters.first().map_or(usual, |first| &first.spec);
        relayed.extend(relayed_hosts(site, cluster));
    }
    if relayed.is_empty() {
        return;
    }
    let message =
        "no URL leads there, so another host passes seeds on over SSH, one or two at a time";
    let fix = "list the URL of each host, or set seedStorage to a shared storage";
    report.add(Check::Storage.warning(listed(&relayed), message).fix(fix));

    let slow = join_all(relayed.iter().map(|host| slowness(site, host))).await;
    for finding in slow.into_iter().flatten() {
        let is_used = (report.machines.iter()).any(|landing| landing.host == finding.subject);
        report.add(finding.level(if is_used {
            Level::Problem
        } else {
            Level::Warning
        }));
    }
}

/// The hosts whose storage for seeds no URL's own host has.
fn relayed_hosts<'a>(
    site: &'a Site,
    cluster: &'a ProxmoxClusterSpec,
) -> impl Iterator<Item = &'a NodeName> {
    let inventory = &site.inventory;
    let online = inventory.hosts.iter().filter(|(_, host)| host.is_online());
    online.map(|(name, _)| name).filter(move |host| {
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

/// Before it passes an upload on, Proxmox waits for every storage of the host, as this list does.
async fn slowness(site: &Site, host: &NodeName) -> Option<Finding> {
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
    let inactive = storages
        .iter()
        .filter(|storage| storage.enabled && !storage.active);
    let inactive: Vec<_> = inactive.map(|storage| &storage.storage).collect();
    if !inactive.is_empty() {
        message += &format!("; not active: {}", listed(inactive));
    }
    let fix = format!(
        "mend or disable the storage that `pvesm status` on {host} waits for, or list the URL of \
         {host}, or set seedStorage to a shared storage"
    );
    Some(Check::Storage.problem(host, message).fix(fix))
}
