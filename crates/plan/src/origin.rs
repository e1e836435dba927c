//! What a ProxmoxMachine may claim: a new VM, its own, one that CAPMOX left, or nothing.

use capve_api::{ProxmoxMachine, names};
use capve_proxmox_types::{VmConfig, VmId};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use uuid::Uuid;

use crate::identity::could_belong_to;
use crate::record::uuid_of;
use crate::vm_spec::invalid;
use crate::{Marks, Owner, OwnerKind, Problem, Record, Rival, record};

#[derive(Clone, Debug, PartialEq)]
pub enum MachineOrigin {
    /// Nothing was ever made for it.
    New,
    Recorded(Box<Record>),
    /// CAPMOX's finalizer and a VMID, but no record. capve never writes that combination.
    Inherited {
        vmid: VmId,
        uuid: Option<Uuid>,
    },
    /// It carries another object's identity, and owns nothing.
    Copy(Problem),
}

/// Judges `machine`, given the other ProxmoxMachines that have its providerID.
pub fn origin<'a>(
    machine: &ProxmoxMachine,
    others: impl IntoIterator<Item = &'a ProxmoxMachine>,
) -> Result<MachineOrigin, Problem> {
    if let Some(record) = stored_record(machine)? {
        if path(machine) != (record.namespace.as_str(), record.name.as_str()) {
            let (namespace, name) = (&record.namespace, &record.name);
            return Ok(copy(&format!(
                "its record was written for {namespace}/{name}"
            )));
        }
        return Ok(match record.check_identity() {
            Ok(()) => MachineOrigin::Recorded(Box::new(record)),
            Err(problem) => MachineOrigin::Copy(problem),
        });
    }
    let uuid = machine.spec.provider_id.as_deref().and_then(uuid_of);
    if uuid.is_some()
        && let Some(holder) = others
            .into_iter()
            .find(|other| holds_before(other, machine))
    {
        let (namespace, name) = path(holder);
        let holder = match namespace == path(machine).0 {
            true => format!("{namespace}/{name}"),
            false => record::ELSEWHERE.into(),
        };
        return Ok(copy(&format!("{holder} holds its providerID")));
    }
    let (namespace, name) = path(machine);
    if uuid.is_some_and(|uuid| !could_belong_to(uuid, namespace, name)) {
        return Ok(copy("its providerID was made for another object"));
    }
    let vmid = machine.spec.vmid().and_then(|id| VmId::new(id).ok());
    Ok(match (has_finalizer(machine), vmid, uuid) {
        (true, Some(vmid), uuid) => MachineOrigin::Inherited { vmid, uuid },
        (_, _, Some(_)) => copy("it has a providerID that no controller gave it"),
        (_, _, None) => MachineOrigin::New,
    })
}

/// The record of a machine that is [`MachineOrigin::New`]. It is stored with the first choice.
pub fn first_record(machine: &ProxmoxMachine, uuid: Uuid) -> Result<Record, Problem> {
    let (namespace, name) = path(machine);
    let mut record = Record::new(namespace, name, uuid);
    let vmid = machine.spec.vmid().map(VmId::new).transpose();
    record.vmid = vmid.map_err(invalid("virtualMachineID"))?;
    record.vmid_from_user = record.vmid.is_some();
    Ok(record)
}

/// The record of a VM that CAPMOX made. `has_run` says that it must never be configured again.
pub fn adopted_record(machine: &ProxmoxMachine, vmid: VmId, uuid: Uuid, has_run: bool) -> Record {
    let (namespace, name) = path(machine);
    let mut record = Record::new(namespace, name, uuid);
    record.vmid = Some(vmid);
    record.adopted = true;
    record.started = has_run;
    record.ran = has_run;
    record
}

/// What became of a clone that CAPMOX began but never gave a providerID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HalfMade {
    /// It is the machine's, and its SMBIOS UUID becomes the machine's identity.
    Adopt(Uuid),
    /// The clone may still be running.
    Locked,
    NotOurs,
}

/// A VM with any machine's marks is no half-made clone, whatever its name.
pub fn half_made(name: &str, config: &VmConfig) -> HalfMade {
    // CAPMOX tags a VM only after it has stored the providerID.
    let named = config.name() == Some(name) && !Marks::of(config).is_machine();
    match (config.lock(), config.smbios_uuid()) {
        (Some(_), _) if named || config.is_clone_placeholder() => HalfMade::Locked,
        (None, Some(uuid)) if named && !config.is_template() => HalfMade::Adopt(uuid),
        _ => HalfMade::NotOurs,
    }
}

/// The machine as a holder of `uuid`, unless it is plainly a copy itself.
pub fn holder(machine: &ProxmoxMachine, uuid: Uuid) -> Option<(Owner, &ObjectMeta)> {
    let holds = match stored_record(machine) {
        Ok(Some(record)) => is_written_for(&record, machine) && record.uuid == uuid,
        Ok(None) => has_finalizer(machine),
        Err(_) => true,
    };
    let (namespace, name) = path(machine);
    let owner = Owner::new(OwnerKind::Machine, namespace, name);
    holds.then_some((owner, &machine.metadata))
}

/// The oldest of the `holders` of the record's UUID that is not the record's owner. `own` is the
/// object that stores the record. A tombstone counts as its machine.
pub fn rival<'a>(
    record: &Record,
    own: &ObjectMeta,
    holders: impl IntoIterator<Item = (Owner, &'a ObjectMeta)>,
) -> Option<Rival> {
    let others = holders
        .into_iter()
        .filter(|(owner, _)| *owner != record.owner());
    let (owner, oldest) = others.min_by_key(|(_, object)| &object.creation_timestamp)?;
    // Timestamps count whole seconds. In a tie neither is older, and the status decides.
    Some(Rival::new(
        owner,
        oldest.creation_timestamp < own.creation_timestamp,
    ))
}

/// The machine's own record. A copy's is not its own.
pub fn own_record(machine: &ProxmoxMachine) -> Option<Record> {
    stored_record(machine)
        .ok()?
        .filter(|record| is_written_for(record, machine))
}

fn stored_record(machine: &ProxmoxMachine) -> Result<Option<Record>, Problem> {
    let annotations = machine.metadata.annotations.as_ref();
    let text = annotations.and_then(|all| all.get(names::RECORD_ANNOTATION));
    text.map(|text| Record::parse(text)).transpose()
}

fn is_written_for(record: &Record, machine: &ProxmoxMachine) -> bool {
    path(machine) == (record.namespace.as_str(), record.name.as_str())
        && record.check_identity().is_ok()
}

/// Among machines without records, the oldest is the original.
fn holds_before(other: &ProxmoxMachine, machine: &ProxmoxMachine) -> bool {
    let older = || {
        (&other.metadata.creation_timestamp, path(other))
            < (&machine.metadata.creation_timestamp, path(machine))
    };
    match stored_record(other) {
        Ok(Some(record)) => is_written_for(&record, other),
        Ok(None) => has_finalizer(other) && older(),
        Err(_) => true,
    }
}

fn has_finalizer(machine: &ProxmoxMachine) -> bool {
    let mut finalizers = machine.metadata.finalizers.iter().flatten();
    finalizers.any(|finalizer| finalizer == names::MACHINE_FINALIZER)
}

fn path(machine: &ProxmoxMachine) -> (&str, &str) {
    let metadata = &machine.metadata;
    (
        metadata.namespace.as_deref().unwrap_or_default(),
        metadata.name.as_deref().unwrap_or_default(),
    )
}

fn copy(why: &str) -> MachineOrigin {
    MachineOrigin::Copy(record::copy(why))
}
