//! The scenarios `drain` and `edits`. Once the machines are at rest, their cluster's defaults are
//! changed, and each host is drained and given its machines back.

use std::collections::BTreeSet;

use anyhow::Result;
use capve_sim::{Config, Request, Snapshot, Vm};
use capve_testbed::{CLUSTER, Object, kind};
use serde_json::{Value, json};

use crate::judge;
use crate::plan::Trouble;
use crate::scenario::{HOSTS, Scenario};
use crate::stage::Stage;

const MAX_PARALLEL: usize = 2;
const SEPARATION: &str = "capve-apart-";
/// The tag, the pool and the security group, before the change and after it.
pub const NAMES: [&str; 2] = ["before", "after"];

pub fn configure(config: Config) -> Config {
    NAMES.into_iter().fold(config, Config::pool)
}

pub fn prepare(stage: &Stage) {
    stage.world.sim.set_datacenter_firewall(true);
    stage.world.sim.set_security_groups(&NAMES);
}

pub fn defaults(is_edited: bool) -> Value {
    let name = NAMES[usize::from(is_edited)];
    json!({"machineDefaults": {
        "tags": [name],
        "pool": name,
        "startOnHostBoot": is_edited,
        "highAvailability": {"maxRestart": 2 + u8::from(is_edited), "enforceAntiAffinity": true},
        "firewall": {"securityGroups": [name], "ipFilter": {}},
    }})
}

pub async fn play(stage: &Stage) -> Result<()> {
    if stage.plan.scenario == Scenario::Edits {
        stage.note(None, "machineDefaults is changed");
        stage.book.lock().is_edited = true;
        stage.world.edit_cluster(CLUSTER, defaults(true)).await?;
    }
    if matches!(stage.plan.scenario, Scenario::Drain | Scenario::Edits) {
        for host in HOSTS {
            patch(stage, host).await?;
        }
    }
    Ok(())
}

async fn patch(stage: &Stage, host: &str) -> Result<()> {
    let (world, name) = (&stage.world, stage.world.kube.namespace());
    let residents = || {
        let vms = stage
            .lives
            .iter()
            .filter_map(|life| judge::vm_of(stage, life));
        BTreeSet::from_iter(vms.filter(|vm| vm.host == host).map(|vm| vm.vmid))
    };
    // In a mix, an admin or HA may move a VM at any time.
    let (before, is_undisturbed) = (residents(), !matches!(stage.plan.trouble, Trouble::Mix(_)));
    stage.note(None, format!("{host} is drained"));
    let spec = json!({"host": host, "strategy": "Migrate", "returnMachines": true, "maxParallel": MAX_PARALLEL});
    world.maintenance(name, spec).await?;
    while !world
        .kube
        .get(kind::MAINTENANCE, name)
        .await?
        .is_true("Drained")
    {
        stage.sleep(3.0).await;
    }
    if is_undisturbed && !residents().is_empty() {
        stage.violation(format!(
            "{host} is reported as drained, but has {:?}",
            residents()
        ));
    }
    stage.book.lock().drains += 1;
    stage.note(None, format!("{host} is uncordoned"));
    world.kube.delete(kind::MAINTENANCE, name).await?;
    while world.kube.find(kind::MAINTENANCE, name).await?.is_some() {
        stage.sleep(3.0).await;
    }
    if is_undisturbed && residents() != before {
        stage.violation(format!(
            "{host} had {before:?}, but got back {:?}",
            residents()
        ));
    }
    Ok(())
}

/// Whether a living VM has what the cluster's defaults now say.
pub fn follows_defaults(stage: &Stage, vm: &Vm) -> bool {
    if stage.plan.scenario != Scenario::Edits {
        return true;
    }
    let is_edited = stage.book.lock().is_edited;
    let (name, firewall) = (
        NAMES[usize::from(is_edited)],
        stage.world.sim.firewall(vm.vmid),
    );
    let tags = vm.get("tags").unwrap_or_default().split(';');
    let filter = firewall
        .sets
        .get("ipfilter-net0")
        .into_iter()
        .flat_map(|set| &set.entries);
    let address = judge::first_boot(vm).and_then(judge::address_in);
    tags.filter(|tag| NAMES.contains(tag)).eq([name])
        && vm.pool.as_deref() == Some(name)
        && (vm.get("onboot") == Some("1")) == is_edited
        && firewall.options.get("enable").is_some_and(|on| on == "1")
        && firewall
            .rules
            .iter()
            .map(|rule| rule.get("action").map(String::as_str))
            .eq([Some(name)])
        && filter
            .map(|entry| entry.get("cidr").map(String::as_str))
            .eq([address])
}

pub fn is_separation(rule: &str) -> bool {
    rule.starts_with(SEPARATION)
}

/// An anti-affinity rule must hold living VMs that are apart, and leave them a spare host.
pub fn wrong_rules(proxmox: &Snapshot, living: &[Vm]) -> Vec<String> {
    let rules = proxmox
        .ha
        .rules
        .iter()
        .filter(|(name, _)| is_separation(name));
    let wrong = rules.filter(|(_, rule)| {
        let members = Vec::from_iter(
            rule.get("resources")
                .into_iter()
                .flat_map(|all| all.split(',')),
        );
        let vms = living
            .iter()
            .filter(|vm| members.contains(&&*format!("vm:{}", vm.vmid)));
        let hosts = BTreeSet::from_iter(vms.map(|vm| &vm.host));
        hosts.len() != members.len() || !(2..HOSTS.len()).contains(&members.len())
    });
    wrong
        .map(|(name, rule)| format!("the HA rule {name} is {rule:?}"))
        .collect()
}

/// Checks, as a VM is started, that its firewall is on and filters its address.
pub fn check_start(stage: &Stage, request: &Request) {
    let vm = request.vmid.and_then(|vmid| stage.world.sim.vm(vmid));
    let is_first =
        stage.plan.scenario == Scenario::Edits && request.route.ends_with("/status/start");
    if let Some(vm) = vm.filter(|vm| is_first && vm.boots.is_empty()) {
        let firewall = stage.world.sim.firewall(vm.vmid);
        if firewall.rules.is_empty()
            || !firewall.options.contains_key("enable")
            || !firewall.sets.contains_key("ipfilter-net0")
        {
            stage.violation(format!(
                "VM {} was started with the firewall {firewall:?}",
                vm.vmid
            ));
        }
    }
}

/// More migrations at once than the maintenance allows. In a mix, one from a host that is out does
/// not count, and a lock of another kind ends a move early.
pub fn violations(stage: &Stage, proxmox: &Snapshot) -> Option<String> {
    let is_judged =
        stage.plan.scenario == Scenario::Drain && !matches!(stage.plan.trouble, Trouble::Mix(_));
    let tasks = || {
        proxmox
            .tasks
            .iter()
            .filter(|task| is_judged && task.kind == "qmigrate")
    };
    let at_once = |at: f64| {
        let running =
            tasks().filter(|task| task.started <= at && task.ended.is_none_or(|end| at < end));
        BTreeSet::from_iter(running.map(|task| &task.id)).len()
    };
    let most = tasks().map(|task| at_once(task.started)).max()?;
    (most > MAX_PARALLEL).then(|| format!("{most} VMs migrated at once"))
}
