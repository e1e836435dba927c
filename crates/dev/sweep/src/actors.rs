//! The outside world: other clients, admins and accidents.
//!
//! An admin does only what Proxmox would allow. All that holds capve up ends by itself, except a
//! lock that a killed task left: that is cleared when capve says how, and not otherwise.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use capve_sim::{Sim, Vm, VmSpec};

use crate::fault::Actor;
use crate::life::Life;
use crate::orphans::{self, Marked};
use crate::plan::pick;
use crate::scenario::{HOSTS, IMAGE};
use crate::stage::Stage;
use crate::{ailments, copier, judge, late};

/// In simulated seconds. A host that stays down for the longest of these is fenced by HA.
const OUTAGES: [f64; 4] = [15.0, 40.0, 70.0, 130.0];
/// The calls run when the host recovers, so they are late by this much.
const LONGEST_HANG: f64 = 45.0;
const BACKUP: f64 = 20.0;
const ADMIN_ROUND: f64 = 10.0;
const MOST_OUTAGES: usize = 4;

#[derive(Default)]
pub struct Outsiders {
    /// The guests that are not capve's, as they were made.
    pub strangers: Vec<Vm>,
    pub acts: BTreeMap<Actor, usize>,
    /// The hosts that cannot change a config now.
    pub out: Vec<String>,
    /// How many states that end by themselves, such as a backup, have yet to.
    pub passing: usize,
    /// The lives of which the copier has a copy now.
    pub copying: BTreeSet<usize>,
    pub marked: Vec<Marked>,
    /// The message in which capve names the orphans.
    pub orphan_report: String,
    pub has_hung_host: bool,
    /// Clones without a tag yet, at a VMID that their restored record does not know. capve may take
    /// one up again, or make another and report this one.
    pub strays: Vec<Vm>,
    /// The number of capve's polls when the admin last made a copy, or an outage ended.
    pub changed_at_poll: usize,
    pub is_admin_away: bool,
    /// Those of the machines that a restore lost.
    pub lost_uuids: Vec<String>,
    outages: usize,
    copies: usize,
    /// The VMs that capve has asked root to unlock, and whether to destroy them then.
    advice: BTreeMap<u32, bool>,
}

impl Outsiders {
    pub fn new(sim: &Sim) -> Self {
        Self {
            strangers: sim.snapshot().vms.into_values().collect(),
            ..Self::default()
        }
    }

    pub fn count(&mut self, actor: Actor) {
        *self.acts.entry(actor).or_default() += 1;
    }

    /// Whether an ISO, or an HA group or rule, is named after a machine that a restore lost.
    pub fn is_lost(&self, name: &str) -> bool {
        let is_in_name =
            |uuid: &String| name.contains(uuid) || name.contains(&uuid.replace('-', ""));
        self.lost_uuids.iter().any(is_in_name)
    }
}

/// Like [`act`], but it counts as a fault in the life.
pub fn disturb(stage: &Stage, life: &Life, actor: Actor) {
    if act(stage, life, actor).is_some() {
        life.facts.lock().faulted = true;
        stage.outsiders.lock().count(actor);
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
        // The simulator's admin would leave the replicas behind.
        let is_free = is_free && !life.facts.lock().replicated;
        (is_free && !outsiders.out.contains(&vm.host)).then_some(vm)
    };
    // Nothing that capve does could keep a late request from a stranger who then takes the VMID.
    let removable = || {
        let is_awaited = stage.late.lock().is_under_way_for(life.index, sim.now());
        within_reach().filter(|_| !is_awaited && !outsiders.has_hung_host)
    };
    match actor {
        Actor::TakesVmid | Actor::Replaces if stage.plan.has_no_spare_vmid() => return None,
        Actor::TakesVmid => take_vmid(sim, outsiders, life, vmid)?,
        Actor::Deletes | Actor::Replaces => {
            remove(sim, life, &removable()?)?;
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
            outsiders.passing += 1;
            stage.spawn(|stage| end_backup(stage, vmid));
        }
        Actor::CorosyncStops => begin_outage(stage, outsiders, actor, HOSTS[0].into(), life.index)?,
        // A request that is late already would be late by more than a minute.
        Actor::HostHangs if stage.late.lock().is_under_way(sim.now()) => return None,
        Actor::HostDown | Actor::HostCutOff | Actor::QuorumLost | Actor::HostHangs => {
            let host = sim.vm(vmid).map_or(HOSTS[0].into(), |vm| vm.host);
            begin_outage(stage, outsiders, actor, host, life.index)?;
        }
        Actor::CopiesMachine | Actor::CopiesTombstone | Actor::CopiesImage => {
            outsiders.copying.insert(life.index).then_some(())?;
            outsiders.copies += 1;
            copier::begin(stage, life, actor, outsiders.copies);
        }
        Actor::Clones | Actor::RestoresBeside | Actor::RestoresInstead => {
            let source = removable()?;
            orphans::duplicate(stage, outsiders, life, &source, actor == Actor::Clones)?;
            if actor == Actor::RestoresInstead {
                remove(sim, life, &source)?;
            }
            if source.running && (actor == Actor::RestoresInstead || life.index.is_multiple_of(3)) {
                // Proxmox may refuse, as it may refuse any start.
                let _ = sim.start_vm(orphans::vmid_of_copy(life));
            }
        }
        Actor::UploadsCutOff | Actor::ListingsFail => {
            ailments::strike_storage(stage, outsiders, life, actor)?;
        }
        Actor::BacksUp | Actor::Hibernates | Actor::FailsInHa | Actor::Replicates => {
            let vm = within_reach()?;
            ailments::strike_vm(stage, outsiders, life, actor, &vm)?;
        }
        // These befall a whole run.
        Actor::RestoresWithStatus
        | Actor::RestoresWithoutStatus
        | Actor::OneUrl
        | Actor::SlowListings
        | Actor::TagRefused
        | Actor::SiteLost
        | Actor::Trespasses => return None,
    }
    stage.note(Some(life.index), format!("ACTOR {actor:?}, VM {vmid}"));
    Some(())
}

fn remove(sim: &Sim, life: &Life, vm: &Vm) -> Option<()> {
    {
        let mut facts = life.facts.lock();
        facts.removed_by_admin = true;
        // It may go before capve has learnt again that it had run.
        if facts.rewound {
            facts.forgotten.push(vm.incarnation);
        }
    }
    sim.remove_vm(vm.vmid).ok()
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
        outsiders.count(Actor::TakesVmid);
        stage.note(None, format!("ACTOR TakesVmid, VM {vmid}"));
    }
}

async fn end_backup(stage: Arc<Stage>, vmid: u32) {
    stage.sleep(BACKUP).await;
    // Nothing can have removed a locked VM.
    let _ = stage.world.sim.unlock(vmid);
    stage.outsiders.lock().passing -= 1;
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
    let (sim, mut seconds) = (&stage.world.sim, pick(roll, &OUTAGES)?);
    match actor {
        Actor::HostHangs => {
            sim.hang_host(&host, true).ok()?;
            (outsiders.has_hung_host, seconds) = (true, seconds.min(LONGEST_HANG));
        }
        Actor::CorosyncStops => sim.stop_corosync(&host).ok()?,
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
        if actor == Actor::HostHangs {
            sim.hang_host(&host, false)?;
            stage.sleep(late::SETTLING).await;
        }
        {
            let mut outsiders = stage.outsiders.lock();
            (outsiders.out, outsiders.has_hung_host) = (Vec::new(), false);
            outsiders.changed_at_poll = stage.book.lock().polls;
        }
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
