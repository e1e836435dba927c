//! What becomes of a machine that CAPMOX left, or that has lost its record. The manager acts on
//! this, and the doctor tells it beforehand.

use capve_api::ProxmoxMachine;
use capve_api::capi::Machine;
use capve_proxmox_types::{NodeName, VmConfig, VmId};
use uuid::Uuid;

use crate::origin::{HalfMade, adopted_record, half_made};
use crate::{
    Evidence, Inventory, Marks, Notes, Problem, Reason, Record, Vm, derived_uuid, examine, prove,
    seed_name,
};

/// A machine that is [`crate::origin::MachineOrigin::Inherited`].
#[derive(Clone, Copy, Debug)]
pub struct Inheritance<'a> {
    pub machine: &'a ProxmoxMachine,
    pub owner: Option<&'a Machine>,
    pub vmid: VmId,
    /// The one in the providerID, if CAPMOX got as far as that.
    pub uuid: Option<Uuid>,
}

/// The VM that stands at an inherited VMID.
#[derive(Clone, Debug)]
pub struct Occupant {
    pub host: NodeName,
    pub config: VmConfig,
    pub is_running: bool,
}

/// What the manager does with an adopted machine.
#[derive(Clone, Debug, PartialEq)]
pub enum Forecast {
    /// Its VM has run, and only gets capve's marks.
    Keep(NodeName),
    /// Its VM is configured, seeded and started.
    Finish(NodeName),
    /// It has no VM that ever ran, and gets a new one.
    Replace,
    /// Its deletion goes on, with its VM if that is still there.
    Delete(Option<NodeName>),
}

impl Inheritance<'_> {
    /// The record, if the Kubernetes objects are enough to write it. The VM's host may then be down.
    pub fn record_unseen(&self) -> Option<Record> {
        let is_reported =
            |owner: &Machine| owner.spec.provider_id.is_some() || owner.node_name().is_some();
        let has_run = self.machine.is_provisioned() || self.owner.is_some_and(is_reported);
        let uuid = self.uuid.filter(|_| has_run || is_deleting(self.machine))?;
        Some(adopted_record(self.machine, self.vmid, uuid, has_run))
    }

    /// The record, given what has the VMID. A machine that has no VM gets a UUID from `random`.
    pub fn record(&self, found: Option<&Occupant>, random: Uuid) -> Result<Record, Problem> {
        let unmade = adopted_record(self.machine, self.vmid, random, false);
        let uuid = match (self.uuid, found) {
            (None, Some(vm)) => self.uuid_of_clone(&unmade, vm)?,
            (uuid, _) => uuid,
        };
        let uuid = uuid.unwrap_or_else(|| derived_uuid(&unmade.namespace, &unmade.name, random));
        // The record's version follows from its UUID.
        let mut record = adopted_record(self.machine, self.vmid, uuid, false);
        // CAPMOX may have started it, and then waited for the guest agent.
        let has_run = found.is_some_and(|vm| runs_seeded(&record, vm));
        (record.started, record.ran) = (has_run, has_run);
        Ok(record)
    }

    /// The UUID of `vm`, if it is the clone that CAPMOX began. A name and a VMID can be written into
    /// any manifest, so they are not enough.
    fn uuid_of_clone(&self, own: &Record, vm: &Occupant) -> Result<Option<Uuid>, Problem> {
        let (vmid, host, marks) = (self.vmid, &vm.host, Marks::of(&vm.config));
        let notes = marks.smbios.and_then(|uuid| marks.notes_of(uuid));
        if notes.is_some_and(|notes| notes.owner == Some(own.owner())) {
            return Ok(marks.smbios);
        }
        let uuid = match half_made(&own.name, &vm.config) {
            HalfMade::Adopt(uuid) => uuid,
            HalfMade::Locked => return Err(clone_under_way(vmid, host)),
            HalfMade::NotOurs => return Ok(None),
        };
        let record = adopted_record(self.machine, vmid, uuid, false);
        let found = examine(uuid, host.clone(), vmid, vm.config.clone());
        let proven = prove(&record, &Evidence::of_machine(self.machine), found);
        // CAPMOX starts no VM before it has stored the providerID.
        if matches!(proven, Vm::Ours(_)) && !vm.is_running {
            return Ok(Some(uuid));
        }
        let block = Notes {
            id: uuid,
            owner: Some(record.owner()),
            ..Notes::default()
        };
        let message = format!(
            "VM {vmid} on {host} has this machine's name, but nothing shows that CAPMOX cloned it for this \
             machine, so it is left alone. If it is this machine's, add these lines to its notes in Proxmox: \
             {}. If not, rename it, or annotate the machine with {}=true and delete it",
            block.quoted_lines(),
            capve_api::names::ABANDON_ANNOTATION
        );
        Err(Problem::new(Reason::OwnerUnproven, message))
    }
}

fn runs_seeded(record: &Record, vm: &Occupant) -> bool {
    let mut media = vm.config.drives().filter_map(|(_, drive)| drive.volume());
    vm.is_running
        && Marks::of(&vm.config).carries(record.uuid)
        && media.any(|iso| seed_name::is_capmoxs(record, &iso) || seed_name::is_own(record, &iso))
}

/// What follows from `record`, once `found` has had the manager's check of ownership.
pub fn forecast(
    machine: &ProxmoxMachine,
    record: &Record,
    evidence: &Evidence,
    found: Vm,
) -> Result<Forecast, Problem> {
    let vmid = record.vmid.map(VmId::get).unwrap_or_default();
    let lost = |what: String| {
        let message = format!(
            "{what}, so no VM would be adopted: delete the Machine, so that it is replaced"
        );
        Err(Problem::new(Reason::VmLost, message))
    };
    match prove(record, evidence, found) {
        Vm::Unproven(problem) => Err(problem),
        Vm::Ours(vm) if is_deleting(machine) => Ok(Forecast::Delete(Some(vm.host().clone()))),
        Vm::Ours(vm) if record.started => Ok(Forecast::Keep(vm.host().clone())),
        Vm::Ours(vm) => Ok(Forecast::Finish(vm.host().clone())),
        _ if is_deleting(machine) => Ok(Forecast::Delete(None)),
        _ if !record.started => Ok(Forecast::Replace),
        Vm::Foreign(holder) => lost(format!("VMID {vmid} belongs to {holder}")),
        Vm::Absent | Vm::Undecided { .. } => lost(format!("VM {vmid} is gone")),
    }
}

/// The guests that could be a clone for the machine `name`, whose VMID CAPMOX did not live to store.
/// The inventory shows a clone's name only some time after it has ended.
pub fn possible_clones(name: &str, inventory: &Inventory) -> Vec<VmId> {
    let mut found = Vec::new();
    for (vmid, guest) in &inventory.guests {
        let listed = guest.name.as_deref();
        let is_nameless = listed.is_none_or(|listed| listed == format!("VM {vmid}"));
        let could_be = listed == Some(name) || (is_nameless && !inventory.is_down(&guest.host));
        found.extend((could_be && !guest.is_container && !guest.is_template).then_some(*vmid));
    }
    found
}

/// Fails if one of the [`possible_clones`] keeps the machine from getting a VM. Nothing ties such a
/// guest to the machine, so it is never adopted.
pub fn rule_out_clone(
    name: &str,
    vmid: VmId,
    host: &NodeName,
    config: &VmConfig,
) -> Result<(), Problem> {
    let mut problem = match half_made(name, config) {
        HalfMade::NotOurs => return Ok(()),
        HalfMade::Locked => clone_under_way(vmid, host),
        HalfMade::Adopt(_) => Problem::new(
            Reason::OwnerUnproven,
            format!(
                "VM {vmid} on {host} has this machine's name, and may be a clone whose VMID CAPMOX never stored, \
                 so it is left alone and no second VM is made. If it is that clone, destroy it"
            ),
        ),
    };
    problem.message += ". If it is someone else's, remove the ProxmoxMachine's finalizer";
    Err(problem)
}

fn clone_under_way(vmid: VmId, host: &NodeName) -> Problem {
    let message = format!(
        "VM {vmid} on {host} is locked, and may be a clone that CAPMOX began: waiting for it. If no task is \
         running, run `qm unlock {vmid}` as root there"
    );
    Problem::new(Reason::Cloning, message)
}

fn is_deleting(machine: &ProxmoxMachine) -> bool {
    machine.metadata.deletion_timestamp.is_some()
}
