//! The outside world: other clients, admins and accidents.
//!
//! An admin does only what Proxmox would allow. All that holds capve up ends by itself, except a
//! lock that a killed task left: that is cleared when capve says how, and not otherwise.

use std::collections::BTreeMap;
use std::sync::Arc;

use capve_sim::{Sim, Vm, VmSpec};

use crate::fault::Actor;
use crate::judge;
use crate::life::Life;
use crate::plan::pick;
use crate::scenario::{HOSTS, IMAGE};
use crate::stage::Stage;

/// In simulated seconds. A host that stays down for the longest of these is fenced by HA.
const OUTAGES: [f64; 4] = [15.0, 40.0, 70.0, 130.0];
const BACKUP: f64 = 20.0;
const ADMIN_ROUND: f64 = 10.0;
const MOST_OUTAGES: usize = 4;

pub struct Outsiders {
    /// The guests that are not capve's, as they were made.
    pub strangers: Vec<Vm>,
    pub acts: BTreeMap<Actor, usize>,
    /// The hosts that cannot change a config now.
    pub out: Vec<String>,
    pub backups: usize,
    outages: usize,
    /// The VMs that capve has asked root to unlock, and whether to destroy them then.
    advice: BTreeMap<u32, bool>,
}

impl Outsiders {
    pub fn new(sim: &Sim) -> Self {
        Self {
            strangers: sim.snapshot().vms.into_values().collect(),
            acts: BTreeMap::new(),
            out: Vec::new(),
            backups: 0,
            outages: 0,
            advice: BTreeMap::new(),
        }
    }
}

/// Like [`act`], but it counts as a fault in the life.
pub fn disturb(stage: &Stage, life: &Life, actor: Actor) {
    if act(stage, life, actor).is_some() {
        life.facts.lock().faulted = true;
        *stage.outsiders.lock().acts.entry(actor).or_default() += 1;
    }
}

/// Lets `actor` act on a life's VM or its host; `None` if it cannot now.
pub fn act(stage: &Stage, life: &Life, actor: Actor) -> Option<()> {
    let sim = &stage.world.sim;
    let outsiders = &mut *stage.outsiders.lock();
    let vmid = life.facts.lock().vmid?;
    let within_reach = || {
        let vm = judge::vm_of(stage, life)?;
        let is_free = vm.get("lock").is_none() && !is_worked_on(sim, &vm);
        (is_free && !outsiders.out.contains(&vm.host)).then_some(vm)
    };
    match actor {
        Actor::TakesVmid => take_vmid(sim, outsiders, life, vmid)?,
        Actor::Deletes | Actor::Replaces => {
            within_reach()?;
            life.facts.lock().removed_by_admin = true;
            sim.remove_vm(vmid).ok()?;
            if actor == Actor::Replaces {
                take_vmid(sim, outsiders, life, vmid);
            }
        }
        Actor::Migrates => {
            let from = within_reach()?.host;
            let is_other = |host: &&str| *host != from && !outsiders.out.iter().any(|o| o == host);
            let target = HOSTS.into_iter().rev().find(is_other)?;
            sim.migrate(vmid, target).ok()?;
        }
        Actor::Renames => {
            within_reach()?;
            sim.rename(vmid, &format!("renamed-{}", life.name)).ok()?;
        }
        Actor::Stops => {
            within_reach().filter(|vm| vm.running)?;
            sim.stop_vm(vmid).ok()?;
        }
        Actor::Protects => {
            within_reach()?;
            sim.protect(vmid, true).ok()?;
        }
        Actor::Locks => {
            within_reach()?;
            sim.lock(vmid, "backup").ok()?;
            outsiders.backups += 1;
            stage.spawn(|stage| end_backup(stage, vmid));
        }
        Actor::HostDown | Actor::HostCutOff | Actor::QuorumLost => {
            let host = sim.vm(vmid).map_or(HOSTS[0].into(), |vm| vm.host);
            begin_outage(stage, outsiders, actor, host, life.index)?;
        }
    }
    stage.note(Some(life.index), format!("ACTOR {actor:?}, VM {vmid}"));
    Some(())
}

/// Whether a task holds the VM's config, so that an admin would have to wait.
fn is_worked_on(sim: &Sim, vm: &Vm) -> bool {
    let is_its = |task: &capve_sim::Task| {
        // A clone's task is filed under its template.
        task.id == vm.vmid.to_string() || (task.kind == "qmclone" && vm.boots.is_empty())
    };
    let tasks = || sim.snapshot().tasks;
    sim.running_tasks() > 0 && tasks().iter().any(|t| t.ended.is_none() && is_its(t))
}

/// The stranger runs and bears the machine's very name, so only capve's mark tells them apart.
fn take_vmid(sim: &Sim, outsiders: &mut Outsiders, life: &Life, vmid: u32) -> Option<()> {
    let mut facts = life.facts.lock();
    let host = pick(life.index, &HOSTS)?;
    if facts.met_stranger || outsiders.out.iter().any(|out| out == host) {
        return None;
    }
    let stranger = VmSpec::new(vmid, host, "ceph");
    sim.add_vm(stranger.set("name", &life.name).running())
        .ok()?;
    facts.met_stranger = true;
    outsiders.strangers.extend(sim.vm(vmid));
    Some(())
}

/// Takes the VMID at which an image's template is about to be made.
pub fn forestall(stage: &Stage, vmid: u32) {
    let (sim, mut outsiders) = (&stage.world.sim, stage.outsiders.lock());
    let stranger = VmSpec::template(vmid, HOSTS[0], "local-lvm").set("name", IMAGE);
    if outsiders.out.is_empty() && sim.add_vm(stranger).is_ok() {
        outsiders.strangers.extend(sim.vm(vmid));
        *outsiders.acts.entry(Actor::TakesVmid).or_default() += 1;
        stage.note(None, format!("ACTOR TakesVmid, VM {vmid}"));
    }
}

async fn end_backup(stage: Arc<Stage>, vmid: u32) {
    stage.sleep(BACKUP).await;
    // Nothing can have removed a locked VM.
    let _ = stage.world.sim.unlock(vmid);
    stage.outsiders.lock().backups -= 1;
}

fn begin_outage(
    stage: &Stage,
    outsiders: &mut Outsiders,
    actor: Actor,
    host: String,
    roll: usize,
) -> Option<()> {
    if !outsiders.out.is_empty() || outsiders.outages >= MOST_OUTAGES {
        return None;
    }
    let (sim, seconds) = (&stage.world.sim, pick(roll, &OUTAGES)?);
    match actor {
        Actor::HostDown => sim.host_down(&host).ok()?,
        Actor::HostCutOff => sim.cut_off(&host).ok()?,
        _ => sim.set_quorum(false),
    }
    outsiders.outages += 1;
    outsiders.out = match actor {
        Actor::QuorumLost => HOSTS.map(String::from).into(),
        _ => vec![host.clone()],
    };
    let out = outsiders.out.join(", ");
    stage.note(None, format!("ACTOR {actor:?}: {out} for {seconds} s"));
    stage.spawn(|stage| async move {
        stage.sleep(seconds).await;
        let sim = &stage.world.sim;
        sim.set_quorum(true);
        sim.reconnect(&host).and_then(|()| sim.host_up(&host))?;
        stage.outsiders.lock().out.clear();
        stage.note(None, "the outage ends");
        anyhow::Ok(())
    });
    Some(())
}

/// Takes in the commands for root in something that capve wrote.
pub fn read_advice(stage: &Stage, text: &str) {
    for command in text.split("no task holds it: run `qm unlock ").skip(1) {
        if let Some(Ok(vmid)) = command.split('`').next().map(str::parse) {
            let destroy = command.contains(&format!("`qm destroy {vmid}"));
            stage.outsiders.lock().advice.insert(vmid, destroy);
        }
    }
}

/// Plays root, who does as capve advises. Advice stands until capve gives other advice, as a
/// condition does.
pub async fn follow_advice(stage: Arc<Stage>) {
    let sim = &stage.world.sim;
    loop {
        stage.sleep(ADMIN_ROUND).await;
        let outsiders = stage.outsiders.lock();
        for (&vmid, &destroy) in &outsiders.advice {
            let is_stale = |vm: &Vm| {
                vm.get("lock").is_some_and(|lock| lock != "backup")
                    && destroy == vm.name().is_none()
                    && !outsiders.out.contains(&vm.host)
                    && !is_worked_on(sim, vm)
            };
            if sim.vm(vmid).filter(is_stale).is_none() {
                continue;
            }
            let done = match destroy {
                true => sim.remove_vm(vmid),
                false => sim.unlock(vmid),
            };
            let what = if destroy { "destroys" } else { "unlocks" };
            stage.note(None, format!("root {what} VM {vmid}: {done:?}"));
        }
    }
}
