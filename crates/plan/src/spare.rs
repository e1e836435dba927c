//! A spare is a clone that a warm pool keeps for a machine to take.
//!
//! The VM itself says whose it is, and whether it is on offer. Offering, taking and withdrawing it
//! are each one write under the config's digest, so of any two that race, one fails.

use std::collections::BTreeSet;

use capve_proxmox_types::VmId;

use crate::claims::short_digest;
pub use crate::vm_spec::SpareOffer;
use crate::{Inventory, OwnedVm, Record, SpareId, Template, VmSpec};

/// The roles in a spare's notes. No config recurs, so a late write never meets its digest again.
pub const UNFINISHED: &str = "unfinished spare";
pub(crate) const ON_OFFER: &str = "spare";
pub(crate) const WITHDRAWN: &str = "withdrawn spare";

impl SpareOffer {
    pub fn of(record: &Record) -> Option<Self> {
        let placement = record.placement.as_ref().filter(|_| record.started)?;
        Some(Self {
            id: SpareId {
                name: record.name.clone(),
                uuid: record.uuid,
            },
            vmid: record.vmid?,
            host: placement.host.clone(),
            template: placement.template,
            edition: record.recipe.clone()?,
        })
    }

    /// Whether the inventory shows it idle where it was made. Its name takes a while to show.
    pub fn is_listed(&self, inventory: &Inventory) -> bool {
        inventory.guests.get(&self.vmid).is_some_and(|guest| {
            guest.host == self.host
                && !inventory.is_down(&self.host)
                && !guest.holds_memory()
                && guest.lock.is_none()
                && (guest.name.as_ref()).is_none_or(|name| *name == vm_name(&self.id.name))
        })
    }

    /// Whether it is what a clone for `desired` would be, given the copies of its template.
    pub(crate) fn suits(&self, desired: &VmSpec, templates: &[Template]) -> bool {
        let mut sources = templates.iter().filter(|one| one.vmid == self.template);
        is_in_range(desired, self.vmid) && sources.any(|one| edition(desired, one) == self.edition)
    }
}

pub(crate) fn is_in_range(desired: &VmSpec, vmid: VmId) -> bool {
    (desired.vmid_range()).is_none_or(|range| (range.start..=range.end).contains(&vmid.get()))
}

/// The name in Proxmox of the spare whose record has this name.
pub fn vm_name(record_name: &str) -> String {
    let (_, suffix) = record_name
        .split_once(crate::record::SPARE_SEPARATOR)
        .unwrap_or_default();
    format!("spare-{suffix}")
}

/// A digest of all that a spare has from its source and its manifest. The rest is written when a
/// machine takes it. Records store this, so changing what goes into it replaces every spare.
pub fn edition(desired: &VmSpec, template: &Template) -> String {
    let spec = desired.spec;
    let inherited = (template.config.iter())
        .filter(|(key, _)| !matches!(*key, "digest" | "lock" | "description"));
    let boot_disk = spec.boot_volume().map(|disk| (&disk.disk, disk.size_gb));
    let parts = (
        (
            template.vmid,
            BTreeSet::from_iter(inherited),
            desired.snapshot(),
        ),
        (
            desired.is_full_clone(),
            desired.storage(),
            desired.format(),
            desired.pool(),
        ),
        (boot_disk, spec.additional_volumes()),
    );
    short_digest(&serde_json::to_string(&parts).unwrap_or_default())
}

/// Whether a machine may be taking `vm`, which was proven to be the spare's. Proxmox saves keys one
/// by one, so its notes may be the machine's already.
pub(crate) fn may_be_taken(vm: &OwnedVm, record: &Record) -> bool {
    let role = vm.notes(record.uuid).and_then(|notes| notes.role);
    record.is_spare() && !matches!(role.as_deref(), Some(UNFINISHED | WITHDRAWN))
}

/// `vm` was proven to be the spare's.
pub(crate) fn is_on_offer(vm: &OwnedVm, record: &Record) -> bool {
    let role = vm.notes(record.uuid).and_then(|notes| notes.role);
    role.as_deref() == Some(ON_OFFER) && vm.config().name() == Some(&vm_name(&record.name))
}
