//! Whether a VM that carries a record's UUID is really that record's.
//!
//! Whoever may create an object can write a record, so the VM has to agree. A derived UUID settles
//! it. A random one could have been read off any VM, and needs more.

use capve_api::{ProxmoxImage, ProxmoxMachine, names};
use capve_proxmox_types::{VmConfig, VmId};

use crate::identity::is_derived;
use crate::record::copy;
use crate::{Marks, Notes, OwnedVm, Owner, Problem, Reason, Record, Vm, seed_name};

/// What Kubernetes knows about an object, beyond what the object's author could write.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Evidence {
    /// Another object that holds the same UUID.
    pub rival: Option<Rival>,
    /// The MAC addresses that a manager wrote into the status, from a VM that it had proven.
    pub macs: Vec<String>,
    /// The templates that a manager reported as ready.
    pub templates: Vec<VmId>,
    /// CAPMOX wrote the status, so the object was there before the take-over.
    pub left_by_capmox: bool,
    /// Cluster API was told that a VM with this UUID runs.
    pub has_run: bool,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rival {
    pub owner: Owner,
    pub is_older: bool,
}

impl Rival {
    pub fn new(owner: Owner, is_older: bool) -> Self {
        Self { owner, is_older }
    }
}

impl Evidence {
    pub fn of_machine(machine: &ProxmoxMachine) -> Self {
        let status = machine.status.as_ref();
        let nics = status.iter().flat_map(|status| &status.network);
        let state = status.and_then(|status| status.vm_status.as_deref());
        Self {
            macs: nics.map(|nic| nic.mac_addr.clone()).collect(),
            // capve has other words for this field.
            left_by_capmox: matches!(state, Some("pending" | "ready")),
            ..Self::default()
        }
    }

    pub fn of_image(image: &ProxmoxImage) -> Self {
        let lines = image.status.iter().flat_map(|status| &status.templates);
        let ready = lines.filter(|line| line.reason == Reason::Ready.as_str());
        Self {
            templates: ready
                .filter_map(|line| VmId::try_from(line.virtual_machine_id?).ok())
                .collect(),
            ..Self::default()
        }
    }

    /// Whether a manager has reported this very VM for the object.
    fn reports(&self, vm: &OwnedVm) -> bool {
        let config = vm.config();
        let is_reported = |mac: &str| self.macs.iter().any(|own| own.eq_ignore_ascii_case(mac));
        config
            .nics()
            .any(|(_, nic)| nic.mac().is_some_and(is_reported))
            || (config.is_template() && self.templates.contains(&vm.vmid()))
    }
}

/// Holds what was found at the record's VMID against the record. Only what this leaves as
/// [`Vm::Ours`] may be written to.
pub fn prove(record: &Record, evidence: &Evidence, found: Vm) -> Vm {
    if let Err(problem) = record.check_identity() {
        return Vm::Unproven(problem);
    }
    let Vm::Ours(vm) = found else {
        return outranked(record, evidence).map_or(found, Vm::Unproven);
    };
    let (marks, vmid, host) = (Marks::of(vm.config()), vm.vmid(), vm.host());
    let written_at = marks.notes_of(record.uuid).and_then(|notes| notes.vmid);
    if let Some(original) = written_at.filter(|original| *original != vmid) {
        return Vm::Foreign(format!("a copy of VM {original} on {host}"));
    }
    if record.proves_itself() {
        return Vm::Ours(vm);
    }
    let named = marks.notes.as_ref().and_then(|notes| notes.owner.as_ref());
    let is_reported = evidence.reports(&vm);
    let doubt = match (named, &evidence.rival) {
        _ if marks.id().is_some_and(is_derived) => {
            return Vm::Unproven(copy(&format!("VM {vmid} was made for another object")));
        }
        (Some(owner), _) if *owner == record.owner() => return Vm::Ours(vm),
        (Some(owner), _) if is_reported => format!("its notes name {}", record.describe(owner)),
        (Some(owner), _) => {
            let owner = record.describe(owner);
            return Vm::Unproven(copy(&format!("the notes of VM {vmid} name {owner}")));
        }
        (None, Some(Rival { owner, is_older })) => match (is_older, is_reported) {
            (true, false) => return Vm::Unproven(held_by(record, owner)),
            (false, true) => return Vm::Ours(vm),
            _ => format!("{} has the same UUID", record.describe(owner)),
        },
        (None, None) if is_reported || has_own_marks(record, evidence, &marks, vm.config()) => {
            return Vm::Ours(vm);
        }
        (None, None) => "it has none of capve's other marks".into(),
    };
    let block = Notes {
        id: record.uuid,
        owner: Some(record.owner()),
        ..Notes::default()
    };
    let message = format!(
        "VM {vmid} on {host} has this object's UUID, but {doubt}, so it is left alone. If it is this \
         object's, add these lines to its notes in Proxmox: {}. If not, annotate the object with {}=true \
         and delete it",
        block.quoted_lines(),
        names::ABANDON_ANNOTATION
    );
    Vm::Unproven(Problem::new(Reason::OwnerUnproven, message))
}

/// Why a record that has no VM to show for it owns nothing at all, not even files.
pub(crate) fn outranked(record: &Record, evidence: &Evidence) -> Option<Problem> {
    let rival = evidence.rival.as_ref();
    let older = rival.filter(|rival| rival.is_older && !record.proves_itself());
    (record.check_identity().err()).or_else(|| Some(held_by(record, &older?.owner)))
}

/// Why a record with no VM must leave the files of its UUID alone, though it is not outranked: an
/// object can be edited, so being the older one proves nothing.
pub(crate) fn contested(record: &Record, evidence: &Evidence) -> Option<Problem> {
    let rival = evidence
        .rival
        .as_ref()
        .filter(|_| !record.proves_itself())?;
    let message = format!(
        "{} has the same UUID, and no VM shows whose it is, so nothing is deleted. Annotate the copy \
         with {}=true and delete it",
        record.describe(&rival.owner),
        names::ABANDON_ANNOTATION
    );
    Some(Problem::new(Reason::OwnerUnproven, message))
}

/// Whether the VM shows that capve made it with this UUID, or CAPMOX for a machine of this name.
fn has_own_marks(record: &Record, evidence: &Evidence, marks: &Marks, config: &VmConfig) -> bool {
    let mut media = config.drives().filter_map(|(_, drive)| drive.volume());
    let is_capmoxs = (marks.from_capmox || evidence.left_by_capmox) && marks.id().is_none();
    marks.id() == Some(record.uuid)
        || media.any(|volume| seed_name::is_own(record, &volume))
        || (record.adopted && is_capmoxs && config.name() == Some(&record.name))
}

fn held_by(record: &Record, owner: &Owner) -> Problem {
    copy(&format!("{} holds its UUID", record.describe(owner)))
}
