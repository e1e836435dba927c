//! Changes to machines that run: a drain and its return, edits, the firewall, and HA's anti-affinity.

use anyhow::{Result, ensure};
use capve_testbed::{CLUSTER, Object, create_maintenance, kind};
use serde_json::{Value, json};

use super::{clones, high_availability};
use crate::Live;
use crate::leftovers::{ha_entries, locate};
use crate::life::{Vm, has_reason};
use crate::proxmox::{flag, number};
use crate::run::Run;

pub(super) fn needs_for_drain(live: &Live) -> Result<()> {
    clones::migration_storage(live)?;
    live.site.is_template_shared()
}

/// One VM is on shared storage, and the other has a local disk.
pub(super) async fn drain(run: &Run<'_>) -> Result<String> {
    let storage = clones::migration_storage(run.live)?;
    let mut vms = Vec::new();
    for (ending, spec) in [
        ("a", json!({})),
        ("b", json!({"full": true, "storage": storage})),
    ] {
        let vm = run.provisioned(&run.create(ending, spec).await?).await?;
        run.join(&vm).await?;
        edit(run, &vm, json!({"allowedNodes": run.live.site.hosts})).await?;
        vms.push(vm);
    }
    there_and_back(run, &run.live.site.home, &vms).await?;
    Ok(format!(
        "two VMs, one with its disk on {storage}, left {} and returned",
        run.live.site.home
    ))
}

/// Drains `host`, which has `vms`, and brings them back. None may be stopped for it.
async fn there_and_back(run: &Run<'_>, host: &str, vms: &[Vm]) -> Result<()> {
    let name = &run.name("drain");
    let spec = json!({"host": host, "strategy": "Migrate", "returnMachines": true});
    create_maintenance(run.kube(), name, spec).await?;
    run.until(kind::MAINTENANCE, name, "is drained", |it| {
        it.is_true("Drained")
    })
    .await?;
    for vm in vms {
        let now = running_on(run, vm).await?;
        ensure!(now != host, "{vm} is still there");
    }
    run.kube().delete(kind::MAINTENANCE, name).await?;
    run.gone(kind::MAINTENANCE, name).await?;
    for vm in vms {
        let now = running_on(run, vm).await?;
        ensure!(now == host, "{vm} has stayed on {now}");
    }
    let stops = run.exchanges(|request| request.is("stop") || request.is("shutdown"));
    ensure!(stops.is_empty(), "a VM was stopped");
    Ok(())
}

async fn running_on(run: &Run<'_>, vm: &Vm) -> Result<String> {
    let Live { proxmox, site, .. } = run.live;
    let (host, _) = locate(proxmox, site, vm.vmid).await?.unwrap_or_default();
    let status = proxmox
        .get(&format!("/nodes/{host}/qemu/{}/status/current", vm.vmid))
        .await?;
    ensure!(
        status["status"] == "running",
        "VM {} does not run on {host}",
        vm.vmid
    );
    Ok(host)
}

async fn edit(run: &Run<'_>, vm: &Vm, spec: Value) -> Result<()> {
    run.kube()
        .patch(kind::PROXMOX_MACHINE, &vm.name, json!({"spec": spec}))
        .await
        .map(drop)
}

pub(super) async fn edits(run: &Run<'_>) -> Result<String> {
    let spec = json!({"tags": ["old"], "description": "Old", "extraConfig": {"tablet": "0"}, "shutdownTimeoutSeconds": 5});
    let vm = run.provisioned(&run.create("a", spec).await?).await?;
    ensure!(
        number(&vm.config["tablet"]) == Some(0),
        "{vm} lacks its extraConfig"
    );
    run.join(&vm).await?;
    edit(run, &vm, json!({"tags": ["new"], "description": "New"})).await?;
    let defaults = json!({"spec": {"machineDefaults": {"tags": ["all"], "startOnHostBoot": true}}});
    run.kube()
        .patch(kind::PROXMOX_CLUSTER, CLUSTER, defaults)
        .await?;
    let is_edited = async || {
        let config = run
            .live
            .proxmox
            .get(&format!("{}/config?current=1", vm.path()))
            .await?;
        let has = |tag| config.text("/tags").split(';').any(|each| each == tag);
        let notes = config.text("/description");
        Ok((has("new")
            && has("all")
            && !has("old")
            && notes.starts_with("New")
            && flag(&config["onboot"]))
        .then_some(()))
    };
    run.eventually("the VM has the edits", is_edited).await?;
    ensure!(run.is_running(&vm).await?, "{vm} has stopped");
    run.delete(&vm).await?;
    ensure!(
        !run.exchanges(|request| request.is("shutdown")).is_empty(),
        "{vm} was not asked to shut down"
    );
    Ok(format!("{vm}, edited while it ran, and asked to shut down"))
}

/// The datacenter's firewall is not the scenario's to turn on. While it is off, that must be reported.
pub(super) async fn firewall(run: &Run<'_>) -> Result<String> {
    let proxmox = &run.live.proxmox;
    let is_on = number(&proxmox.get("/cluster/firewall/options").await?["enable"]) > Some(0);
    let groups = proxmox.get("/cluster/firewall/groups").await?;
    let groups = Vec::from_iter(
        groups
            .items("")
            .iter()
            .take(2)
            .map(|row| row.text("/group")),
    );
    let asked =
        json!({"firewall": {"securityGroups": groups, "policyIn": "Reject", "ipFilter": {}}});
    let vm = run
        .provisioned(
            &run.create("a", if is_on { asked.clone() } else { json!({}) })
                .await?,
        )
        .await?;
    run.join(&vm).await?;
    edit(run, &vm, asked).await?;
    let reason = if is_on {
        "Filtering"
    } else {
        "FirewallDisabled"
    };
    run.until(kind::PROXMOX_MACHINE, &vm.name, reason, |it| {
        has_reason(it, reason)
    })
    .await?;

    let read = async |part: &str| proxmox.get(&format!("{}/firewall/{part}", vm.path())).await;
    let (options, rules, filter) = (
        read("options").await?,
        read("rules").await?,
        read("ipset/ipfilter-net0").await?,
    );
    ensure!(
        flag(&options["enable"]) && options["policy_in"] == "REJECT",
        "{vm} has the options {options}"
    );
    ensure!(
        rules
            .items("")
            .iter()
            .map(|rule| rule.text("/action"))
            .eq(groups.iter().copied()),
        "{vm} has the rules {rules}"
    );
    ensure!(
        filter
            .items("")
            .iter()
            .map(|entry| entry.text("/cidr"))
            .eq([vm.address.to_string()]),
        "{vm} has the filter {filter}"
    );

    edit(run, &vm, json!({"firewall": null})).await?;
    run.until(kind::PROXMOX_MACHINE, &vm.name, "has no firewall", |it| {
        it.condition("Firewall").is_null()
    })
    .await?;
    let (options, rules, sets) = (
        read("options").await?,
        read("rules").await?,
        read("ipset").await?,
    );
    ensure!(
        !flag(&options["enable"]) && rules.items("").is_empty() && sets.items("").is_empty(),
        "{vm} keeps {options} {rules} {sets}"
    );
    run.delete(&vm).await?;
    Ok(format!(
        "{vm}, with {} security groups, and reported as {reason}",
        groups.len()
    ))
}

pub(super) fn needs_for_separation(live: &Live) -> Result<()> {
    ensure!(live.site.release().0 >= 9, "Proxmox VE 8 has no such rules");
    ensure!(
        live.site.hosts.len() >= 3,
        "there are fewer than three hosts"
    );
    live.site.may_migrate()?;
    high_availability::needs(live)
}

/// With three hosts the rule must give way to the drain, and come back after it.
pub(super) async fn separation(run: &Run<'_>) -> Result<String> {
    let hosts = Vec::from_iter(run.live.site.hosts.iter().take(3));
    let spec = json!({"allowedNodes": hosts, "highAvailability": {"enforceAntiAffinity": true}});
    let mut vms = Vec::new();
    for name in [
        run.create("a", spec.clone()).await?,
        run.create("b", spec).await?,
    ] {
        let vm = run.provisioned(&name).await?;
        run.join(&vm).await?;
        vms.push(vm);
    }
    let holds_both = |(_, rule): &(_, Value)| {
        let members = Vec::from_iter(rule.text("/resources").split(','));
        rule["affinity"] == "negative"
            && vms
                .iter()
                .all(|vm| members.contains(&&*format!("vm:{}", vm.vmid)))
    };
    let has_rule = async || {
        Ok(ha_entries(&run.live.proxmox)
            .await?
            .iter()
            .any(holds_both)
            .then_some(()))
    };
    run.eventually("an HA rule keeps both apart", has_rule)
        .await?;
    let host = &vms[0].host;
    there_and_back(run, host, &vms[..1]).await?;
    run.eventually("the rule is back", has_rule).await?;
    Ok(format!(
        "two VMs kept apart by HA, which moved one off {host} and back"
    ))
}
