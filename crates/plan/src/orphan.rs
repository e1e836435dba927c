//! Marked VMs that no object holds at their VMID: left by a restore, copied by an admin, or another
//! management cluster's. They are reported and their addresses are kept, but the manager never touches them.

use std::net::IpAddr;

use capve_api::VmSize;
use capve_proxmox_types::{NodeName, VmConfig, VmId, VolumeId};
use uuid::Uuid;

use crate::{Marks, Notes, Owner, OwnerKind, Problem, Reason, Record, quota, record, seed_name};

const NAMED_ORPHANS: usize = 10;

/// A VM with capve's marks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MarkedVm {
    pub vmid: VmId,
    pub host: NodeName,
    /// With only the `id`, if the VM has no block for that.
    pub notes: Notes,
    pub size: VmSize,
}

impl MarkedVm {
    /// `None` without marks, and for a machine's VM that an admin has made a template of.
    pub fn of(vmid: VmId, host: &NodeName, config: &VmConfig) -> Option<Self> {
        let marks = Marks::of(config);
        let id = marks.id()?;
        let notes = marks.notes_of(id).cloned().unwrap_or(Notes {
            id,
            ..Notes::default()
        });
        let is_image = |owner: &Owner| owner.kind == OwnerKind::Image;
        (!config.is_template() || notes.owner.as_ref().is_some_and(is_image)).then(|| Self {
            vmid,
            host: host.clone(),
            notes,
            size: quota::size_of(vmid, config),
        })
    }

    /// Whether `record` would reach this VM.
    pub fn is_held_by(&self, record: &Record) -> bool {
        record.vmid == Some(self.vmid) && self.was_made_for(record)
    }

    /// Whether capve made this very VM for `record`, which may have another VMID if it is older.
    pub(crate) fn was_made_for(&self, record: &Record) -> bool {
        let owner = self.notes.owner.as_ref();
        self.notes.id == record.uuid
            && !self.is_copy()
            && owner.is_none_or(|owner| *owner == record.owner())
    }

    /// Whether its notes name the Cluster `namespace/cluster`.
    pub fn belongs_to(&self, namespace: &str, cluster: &str) -> bool {
        let owner = self.notes.owner.as_ref();
        owner.is_some_and(|owner| owner.namespace == namespace)
            && self.notes.cluster.as_deref() == Some(cluster)
    }

    fn is_copy(&self) -> bool {
        self.notes.vmid.is_some_and(|vmid| vmid != self.vmid)
    }

    fn describe(&self) -> String {
        let Notes { vmid, owner, .. } = &self.notes;
        let original = vmid.filter(|_| self.is_copy());
        let facts = (original
            .map(|vmid| format!("a copy of VM {vmid}"))
            .into_iter())
        .chain(owner.iter().map(|owner| format!("made for {owner}")))
        .chain(self.notes.addresses.iter().map(IpAddr::to_string));
        let facts: Vec<_> = facts.collect();
        format!("VM {} on {} ({})", self.vmid, self.host, facts.join(", "))
    }
}

/// What a cluster reports about its orphans.
pub fn report(orphans: &[MarkedVm]) -> Option<Problem> {
    let mut named: Vec<_> = (orphans.iter().take(NAMED_ORPHANS))
        .map(MarkedVm::describe)
        .collect();
    let more = orphans.len().saturating_sub(NAMED_ORPHANS);
    named.extend((more > 0).then(|| format!("{more} more")));
    let message = format!(
        "No object holds {}. capve gives out none of their addresses, and never touches them: restore their \
         objects, or run `capve vms --delete-orphan`.",
        named.join("; ")
    );
    (!orphans.is_empty()).then(|| Problem::new(Reason::OrphanedVms, message))
}

/// The seed in an orphan's drive, unless the orphan is a copy: then its source may need it.
pub fn own_seed(orphan: &MarkedVm, config: &VmConfig) -> Option<VolumeId> {
    let record = Record::new("", "", orphan.notes.id);
    let mut volumes = config.drives().filter_map(|(_, drive)| drive.volume());
    volumes.find(|volume| seed_name::is_own(&record, volume) && !orphan.is_copy())
}

/// The VM that keeps `address` from the machine with the identity `own`. A machine whose guest has
/// run with the address has it, whoever else does.
pub fn holder(marked: &[MarkedVm], address: IpAddr, own: Option<Uuid>) -> Option<&MarkedVm> {
    let mut holders = marked
        .iter()
        .filter(|vm| vm.notes.addresses.contains(&address));
    let is_own = |vm: &MarkedVm| Some(vm.notes.id) == own;
    if holders.clone().any(|vm| is_own(vm) && vm.notes.started) {
        return None;
    }
    holders.find(|vm| !is_own(vm))
}

/// The addresses that the guest of `record` was given, if its VM is among `marked`.
pub fn addresses_of<'a>(marked: &'a [MarkedVm], record: &Record) -> &'a [IpAddr] {
    let own = marked.iter().find(|vm| vm.was_made_for(record));
    own.map_or(&[], |vm| &vm.notes.addresses)
}

/// Why `record` owns nothing, if a VM elsewhere shows that its UUID is another object's.
pub(crate) fn disowns(namesakes: &[MarkedVm], record: &Record) -> Option<Problem> {
    namesakes.iter().find_map(|vm| {
        let owner = vm.notes.owner.as_ref()?;
        let why = format!(
            "the notes of VM {} name {}",
            vm.vmid,
            record.describe(owner)
        );
        (*owner != record.owner()).then(|| record::copy(&why))
    })
}
