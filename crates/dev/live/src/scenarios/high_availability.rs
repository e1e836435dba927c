//! A machine that Proxmox's HA manager has taken over, and must let go of.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use capve_testbed::{Object, kind};
use serde_json::{Value, json};

use crate::Live;
use crate::leftovers::ha_entries;
use crate::life::has_reason;
use crate::run::Run;

pub(super) fn needs(live: &Live) -> Result<()> {
    live.site.privilege("/", "Sys.Console")?;
    live.site.is_template_shared()
}

pub(super) async fn run(run: &Run<'_>) -> Result<String> {
    let (proxmox, site) = (&run.live.proxmox, &run.live.site);
    let hosts = BTreeSet::from([site.home.as_str(), site.second_host()?]);
    let spec = json!({"allowedNodes": hosts, "highAvailability": {}});
    let vm = run.provisioned(&run.create("a", spec).await?).await?;
    run.join(&vm).await?;
    let is_registered = |machine: &Value| has_reason(machine, "Registered");
    run.until(kind::PROXMOX_MACHINE, &vm.name, "is in HA", is_registered)
        .await?;

    let sid = format!("vm:{}", vm.vmid);
    let resources = proxmox.get("/cluster/ha/resources").await?;
    let resource = resources.items("").iter().find(|row| row["sid"] == sid);
    let resource = resource.with_context(|| format!("{sid} is not an HA resource"))?;
    let confines = |(kind, entry): &(&str, Value)| {
        let is_member = match *kind {
            "groups" => entry["group"] == resource["group"],
            _ => entry.text("/resources").split(',').any(|each| each == sid),
        };
        is_member && entry.text("/nodes").split(',').collect::<BTreeSet<_>>() == hosts
    };
    // With two hosts in all there is nothing to keep the VM from.
    let is_confined = site.hosts.len() == 2 || ha_entries(proxmox).await?.iter().any(confines);
    ensure!(is_confined, "no HA group or rule keeps {vm} on {hosts:?}");

    let is_managed = async || {
        let rows = proxmox.get("/cluster/ha/status/current").await?;
        let is_started = |row: &Value| row["sid"] == sid && row["state"] == "started";
        Ok(rows.items("").iter().any(is_started).then_some(()))
    };
    let what = format!("HA reports {sid} as started");
    run.eventually(&what, is_managed).await?;
    run.delete(&vm).await?;
    Ok(format!("{vm}, deleted while HA managed it"))
}
