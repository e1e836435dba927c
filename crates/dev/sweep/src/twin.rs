//! The default site of the scenario `sites`, while the lives are on a failure domain's.
//!
//! It has the other site's names, a few machines of the same cluster at the lives' first VMIDs, and
//! at each other VMID a running stranger named like a life. In a mix its calls break too, and it is
//! lost for a while on the way up and on the way down.

use std::sync::Arc;

use anyhow::Result;
use capve_sim::{Config, Fault, Host, Request, Rule, TEMPLATE, VmSpec};
use capve_testbed::{CLUSTER, Object, kind, merged};
use serde_json::{Value, json};

use crate::fault::{Actor, Api, Call};
use crate::life::{self, Life};
use crate::plan::{Phase, Plan, Trouble, draw, pick};
use crate::scenario::{self, CREDENTIALS, FIRST_VMID, HOSTS};
use crate::stage::Stage;

pub const DOMAIN: &str = "far";
pub const SECRET: &str = "twin";
pub const MACHINES: [&str; 2] = ["twin-a", "twin-b"];
const OWN_TEMPLATE: u32 = 9100;
const OWN_BRIDGE: &str = "vmbr9";
/// In simulated seconds. A deletion that waits for the longest of these is abandoned.
const OUTAGES: [f64; 3] = [15.0, 50.0, 120.0];
/// Each kind of call is broken only among the site's first so many requests.
const REQUESTS_MIXED: usize = 400;

pub fn configure(plan: &Plan, config: Config) -> Config {
    let hosts = HOSTS.map(|name| Host::new(name).bridges(&["vmbr0", OWN_BRIDGE]));
    let config = hosts.into_iter().fold(config, Config::host);
    let config = config.vm(VmSpec::template(OWN_TEMPLATE, HOSTS[0], "ceph"));
    let free = 1..=MACHINES.len();
    (0..=plan.vmids())
        .filter(|at| !free.contains(at))
        .fold(config, |config, at| {
            let stranger = VmSpec::new(FIRST_VMID + at as u32, HOSTS[at % HOSTS.len()], "ceph");
            config.vm(stranger
                .set("name", &Life::new(at % plan.lives).name)
                .running())
        })
}

pub fn cluster() -> Value {
    json!({
        "credentialsRef": {"name": SECRET},
        "abandonAfter": "30s",
        "failureDomains": [{
            "name": DOMAIN,
            "nodes": HOSTS,
            "credentialsRef": {"name": CREDENTIALS},
            "overrides": {"templateID": TEMPLATE, "networkDevices": [{"name": "net0", "bridge": "vmbr0"}]},
        }],
    })
}

/// It fits only this site, so a life needs its domain's overrides.
pub fn machine() -> Value {
    json!({"templateID": OWN_TEMPLATE, "network": {"networkDevices": [{"name": "net0", "bridge": OWN_BRIDGE}]}})
}

pub fn attach(stage: &Arc<Stage>) {
    let weak = Arc::downgrade(stage);
    if let Some(twin) = &stage.twin {
        twin.set_hook(move |request| intercept(&*weak.upgrade()?, request));
    }
}

fn intercept(stage: &Stage, request: &Request) -> Option<Fault> {
    let mut book = stage.book.lock();
    if request.is_write() {
        let call = Call::new(Api::Proxmox, &request.method, &request.route);
        book.writes = (book.writes.0 + 1, Some(call));
    }
    let is_mixed = book.phase.is_some() && matches!(stage.plan.trouble, Trouble::Mix(_));
    match draw(stage.plan.seed(), ("twin", request.index)) % 60 {
        _ if !is_mixed || request.index >= REQUESTS_MIXED => None,
        0 => Some(Fault::DropAfter),
        1 => Some(Fault::refuse(500, "Internal Server Error")),
        _ => None,
    }
}

/// Returns once they are provisioned, so that every backup has them.
pub async fn create(stage: &Stage) -> Result<()> {
    if stage.twin.is_none() {
        return Ok(());
    }
    let spec = json!({"full": false, "vmIDRange": scenario::vmid_range(MACHINES.len())});
    for name in MACHINES {
        stage
            .world
            .machine(name)
            .spec(merged(machine(), &spec))
            .await?;
    }
    while !machines(stage).await?.iter().all(Value::is_provisioned) {
        stage.sleep(5.0).await;
    }
    Ok(())
}

pub async fn join(stage: &Stage) -> Result<()> {
    for machine in machines(stage).await? {
        let status = json!({"nodeRef": {"name": machine.name()}});
        (stage
            .world
            .kube
            .patch_status(kind::MACHINE, machine.name(), status))
        .await?;
    }
    Ok(())
}

/// In a mix, makes the site stop answering for a while.
pub fn lose(stage: &Stage, phase: Phase) {
    let (Some(twin), Trouble::Mix(seed)) = (stage.twin.clone(), &stage.plan.trouble) else {
        return;
    };
    let delay = (draw(*seed, ("twin lost at", phase)) % 20) as f64;
    let seconds = pick(draw(*seed, ("twin lost for", phase)), &OUTAGES).unwrap_or_default();
    stage.outsiders.lock().passing += 1;
    stage.spawn(|stage| async move {
        stage.sleep(delay).await;
        stage.note(None, format!("ACTOR SiteLost for {seconds} s"));
        stage.outsiders.lock().count(Actor::SiteLost);
        twin.inject(Rule::any(Fault::DropBefore).always())?;
        stage.sleep(seconds).await;
        twin.clear_faults();
        attach(&stage);
        stage.outsiders.lock().passing -= 1;
        anyhow::Ok(())
    });
}

pub async fn machines(stage: &Stage) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for name in MACHINES.iter().filter(|_| stage.twin.is_some()) {
        found.extend(stage.world.kube.find(kind::PROXMOX_MACHINE, name).await?);
    }
    Ok(found)
}

/// What differs from the state that the site must converge on.
pub async fn differences(stage: &Stage) -> Result<Vec<String>> {
    let Some(proxmox) = stage.twin.as_ref().map(|twin| twin.snapshot()) else {
        return Ok(Vec::new());
    };
    let (machines, mut found) = (machines(stage).await?, Vec::new());
    for machine in &machines {
        let vm = machine.vmid().ok().and_then(|vmid| proxmox.vms.get(&vmid));
        let runs = vm.is_some_and(|vm| vm.running && vm.name() == Some(machine.name()));
        if !(runs && machine.is_true("Ready") && machine.is_true("SeedRetired")) {
            found.push(format!("{} stays at {}", machine.name(), machine["status"]));
        }
    }
    let left = [proxmox.isos.len(), proxmox.orphaned_volumes().len()];
    if proxmox.created().len() != machines.len() || left != [0, 0] {
        let (vms, machines) = (proxmox.created().len(), machines.len());
        found.push(format!("the default site has {vms} VMs for {machines} machines, and {left:?} ISOs and stray disks"));
    }
    let cluster = stage
        .world
        .kube
        .find(kind::PROXMOX_CLUSTER, CLUSTER)
        .await?;
    if let Some(cluster) = cluster.filter(|it| !it.is_true("ProxmoxAvailable")) {
        found.push(format!("a site stays unavailable: {}", cluster["status"]));
    }
    Ok(found)
}

/// Writes that went to the wrong site.
pub fn violations(stage: &Stage) -> Vec<String> {
    let Some(twin) = &stage.twin else {
        return Vec::new();
    };
    let proxmox = twin.snapshot();
    let is_strangers = |incarnation| {
        let mut all = proxmox.vms.values().chain(&proxmox.destroyed);
        all.any(|vm| vm.incarnation == incarnation && vm.created_by.is_none())
    };
    let names = |request: &Request, is_it: fn(&str) -> bool| {
        request.params.iter().any(|(_, value)| is_it(value))
    };
    let here = twin.requests().into_iter().filter(|request| {
        request.is_write()
            && (request.incarnation.is_some_and(is_strangers)
                || names(request, |it| life::named_in(it).is_some()))
    });
    let there = (stage.world.sim.requests().into_iter())
        .filter(|request| request.is_write() && names(request, |it| MACHINES.contains(&it)));
    (here
        .chain(there)
        .map(|it| format!("{} {} went to the wrong site", it.method, it.path)))
    .collect()
}
