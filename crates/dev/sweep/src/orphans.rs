//! VMs that bear capve's marks and are no machine's: those whose machine was lost in a restore,
//! and an admin's clones and restores. The admin removes one only once capve has reported it.

use std::fmt;
use std::sync::Arc;

use capve_sim::{Sim, Vm};
use capve_testbed::Object;
use serde_json::Value;

use crate::actors::Outsiders;
use crate::life::Life;
use crate::stage::Stage;
use crate::{history, judge};

pub const CONDITION: &str = "OrphanedVms";
/// An admin's copy of a life's VM stands at this VMID plus the life's number.
const FIRST_COPY: u32 = 500;
/// In simulated seconds. It leaves capve time to give the orphan's address away.
const ADMIN_ROUND: f64 = 15.0;

/// Proxmox's statistics take one poll to show a tag, and faults take some more.
const POLLS: usize = 5;

#[derive(Clone)]
pub struct Marked {
    /// As it was when it became no machine's.
    pub vm: Vm,
    /// The number of requests that Proxmox had had by then.
    pub since: usize,
    /// For an admin's copy, its source.
    pub source: Option<Vm>,
    /// The disks that it had. A clone that failed names some that it has not.
    pub disks: Vec<String>,
    pub is_removed: bool,
}

impl Marked {
    fn new(sim: &Sim, vm: Vm, source: Option<Vm>) -> Self {
        let (mut disks, volumes) = (vm.volume_ids(), sim.snapshot().volumes);
        disks.retain(|id| volumes.iter().any(|disk| disk.volid == *id));
        Self {
            since: sim.request_count(),
            is_removed: false,
            vm,
            source,
            disks,
        }
    }
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Some(_) => write!(f, "the admin's copy {}", self.vm.vmid),
            None => write!(f, "the orphan {}", self.vm.vmid),
        }
    }
}

pub fn note_orphan(stage: &Stage, vm: &Vm) {
    stage.note(None, format!("VM {} is an orphan", vm.vmid));
    let orphan = Marked::new(&stage.world.sim, vm.clone(), None);
    stage.outsiders.lock().marked.push(orphan);
}

pub fn vmid_of_copy(life: &Life) -> u32 {
    FIRST_COPY + life.index as u32
}

/// A clone has a new SMBIOS UUID, and a restore the same. A life gets one or the other, once.
pub fn duplicate(
    stage: &Stage,
    outsiders: &mut Outsiders,
    life: &Life,
    source: &Vm,
    is_clone: bool,
) -> Option<()> {
    let (sim, vmid) = (&stage.world.sim, vmid_of_copy(life));
    if life.facts().leaving || outsiders.marked.iter().any(|known| known.vm.vmid == vmid) {
        return None;
    }
    match is_clone {
        true => sim.clone_vm(source.vmid, vmid).ok()?,
        false => (sim.restore(&sim.archive(source.vmid).ok()?, vmid, &source.host)).ok()?,
    }
    let copy = Marked::new(sim, sim.vm(vmid)?, Some(source.clone()));
    outsiders.marked.push(copy);
    outsiders.changed_at_poll = stage.book.lock().polls;
    Some(())
}

/// Waits until the inventory has had time to show capve the admin's copy of a life's VM. The
/// machine's address is not safe in the copy before that.
pub async fn until_listed(stage: &Stage, life: &Life) {
    life.facts.lock().leaving = true;
    let is_listed = || {
        let outsiders = stage.outsiders.lock();
        outsiders.out.is_empty() && stage.book.lock().polls > outsiders.changed_at_poll + POLLS
    };
    while stage.world.sim.vm(vmid_of_copy(life)).is_some() && !is_listed() {
        stage.sleep(5.0).await;
    }
}

/// Takes in a status that capve wrote for the ProxmoxCluster.
pub fn read_report(stage: &Stage, cluster: &Value) {
    let message = cluster.condition(CONDITION).text("/message");
    let report = cluster.is_true(CONDITION).then_some(message);
    stage.outsiders.lock().orphan_report = report.unwrap_or_default().into();
}

/// Whether `text` has the VMID as a word, and not as part of an address or a name.
pub fn names(text: &str, vmid: u32) -> bool {
    let mut words = text.split(|c: char| !(c.is_alphanumeric() || c == '.' || c == '-'));
    words.any(|word| word.trim_end_matches('.').parse() == Ok(vmid))
}

/// Plays the admin, who removes what was reported a round ago and still is.
pub async fn remove_reported(stage: Arc<Stage>) {
    let (sim, mut earlier) = (&stage.world.sim, String::new());
    loop {
        stage.sleep(ADMIN_ROUND).await;
        let outsiders = &mut *stage.outsiders.lock();
        let report = outsiders.orphan_report.clone();
        let is_reported = |vmid| {
            let is_in_reach = sim
                .vm(vmid)
                .is_some_and(|vm| !outsiders.out.contains(&vm.host));
            names(&earlier, vmid) && names(&report, vmid) && is_in_reach && !outsiders.is_admin_away
        };
        for stray in &outsiders.strays {
            let is_held = (stage.lives.iter()).any(|life| {
                judge::vm_of(&stage, life).is_some_and(|vm| vm.incarnation == stray.incarnation)
            });
            let is_there =
                (sim.vm(stray.vmid)).is_some_and(|vm| vm.incarnation == stray.incarnation);
            if is_reported(stray.vmid) && is_there && !is_held {
                let done = sim.remove_vm(stray.vmid);
                stage.note(None, format!("the admin removes {}: {done:?}", stray.vmid));
            }
        }
        for marked in outsiders.marked.iter_mut().filter(|m| !m.is_removed) {
            let vmid = marked.vm.vmid;
            if !is_reported(vmid) {
                continue;
            }
            if let Some(harm) = history::harm_to(marked, &sim.snapshot()) {
                stage.violation(harm);
            }
            marked.is_removed = true;
            let done = sim.remove_vm(vmid);
            stage.note(
                None,
                format!("the admin removes the orphan {vmid}: {done:?}"),
            );
        }
        earlier = report;
    }
}

#[cfg(test)]
mod tests {
    use super::names;

    #[test]
    fn a_vmid_is_not_found_in_an_address_or_a_name() {
        let text = "VM 105 (life-106, 192.0.2.107), and VM 108.";
        let named: Vec<_> = (100..200).filter(|vmid| names(text, *vmid)).collect();
        assert_eq!(named, [105, 108]);
    }
}
