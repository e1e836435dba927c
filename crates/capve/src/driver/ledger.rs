//! What all our machines have been promised. Choices are made under its lock, so fifty machines
//! that arrive at once see each other.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use capve_plan::placement::{self, Kin, Survey, Tenant};
use capve_plan::vmid::{self, Use};
use capve_plan::{Inventory, Placement, Problem, Record, Subject};
use capve_proxmox::VmId;
use parking_lot::Mutex;

/// A machine's namespace and name.
type Path = (String, String);

/// By Proxmox cluster.
#[derive(Default)]
pub struct Ledger(Mutex<HashMap<String, HashMap<Path, Tenant>>>);

impl Ledger {
    pub fn enter(&self, site: &str, record: &Record, tenant: Tenant) {
        self.0
            .lock()
            .entry(site.into())
            .or_default()
            .insert(path(record), tenant);
    }

    pub fn remove(&self, namespace: &str, name: &str) {
        let path = (namespace.to_owned(), name.to_owned());
        self.0
            .lock()
            .values_mut()
            .for_each(|tenants| drop(tenants.remove(&path)));
    }

    /// Chooses a host and a VMID, and holds both for the machine.
    pub(super) fn choose(
        &self,
        subject: &Subject,
        record: &Record,
        kin: Kin,
        survey: &Survey,
        datacenter: &RangeInclusive<u32>,
        was_just_freed: impl Fn(VmId) -> bool,
    ) -> Result<(VmId, Placement), Problem> {
        let mut sites = self.0.lock();
        let tenants = sites.entry(survey.inventory.site.clone()).or_default();
        let before = tenants.remove(&path(record));
        let chosen = placement::place(subject, record, kin, survey, tenants.values()).and_then(
            |placement| {
                let free = || {
                    free_vmid(
                        subject,
                        &survey.inventory,
                        tenants,
                        datacenter,
                        was_just_freed,
                    )
                };
                Ok((record.vmid.map_or_else(free, Ok)?, placement))
            },
        );
        let tenant = match &chosen {
            Ok((vmid, placement)) => Some(Tenant::placed(*vmid, placement, kin, subject.spec)),
            // It keeps its VMID but no host, or two machines could each wait for the other's room.
            Err(_) => before
                .filter(|_| record.vmid.is_some())
                .map(|tenant| Tenant::unplaced(tenant.vmid)),
        };
        tenants.extend(tenant.map(|tenant| (path(record), tenant)));
        chosen
    }

    /// Chooses a VMID for a template, which takes nothing else from its host.
    pub(super) fn reserve_vmid(
        &self,
        subject: &Subject,
        record: &Record,
        inventory: &Inventory,
        datacenter: &RangeInclusive<u32>,
        was_just_freed: impl Fn(VmId) -> bool,
    ) -> Result<VmId, Problem> {
        let mut sites = self.0.lock();
        let tenants = sites.entry(inventory.site.clone()).or_default();
        tenants.remove(&path(record));
        let vmid = free_vmid(subject, inventory, tenants, datacenter, was_just_freed)?;
        tenants.insert(path(record), Tenant::unplaced(vmid));
        Ok(vmid)
    }
}

fn free_vmid(
    subject: &Subject,
    inventory: &Inventory,
    tenants: &HashMap<Path, Tenant>,
    datacenter: &RangeInclusive<u32>,
    was_just_freed: impl Fn(VmId) -> bool,
) -> Result<VmId, Problem> {
    let guests = &inventory.guests;
    let promised: HashSet<_> = tenants.values().map(|tenant| tenant.vmid).collect();
    let use_of = |vmid| match guests.contains_key(&vmid) || promised.contains(&vmid) {
        true => Use::Taken,
        false if was_just_freed(vmid) => Use::JustFreed,
        false => Use::Free,
    };
    let range = vmid::range(
        subject.spec.vm_id_range.as_ref(),
        datacenter,
        guests.len().max(promised.len()),
    );
    vmid::choose(range, rand::random(), use_of)
}

fn path(record: &Record) -> Path {
    (record.namespace.clone(), record.name.clone())
}
