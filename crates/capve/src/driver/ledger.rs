//! The reservations of all our machines. Choices are made under its lock, so fifty machines that
//! arrive at once see each other.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use capve_plan::placement::{self, Kin, Survey, Tenant};
use capve_plan::reservation::{Others, Reservation, Reservations};
use capve_plan::vmid::{self, Use};
use capve_plan::{Inventory, Placement, Problem, Reason, Record, Subject};
use capve_proxmox::{NodeName, VmId};
use parking_lot::Mutex;

use crate::clock::Clock;

#[derive(Default)]
pub struct Ledger {
    sites: Mutex<HashMap<String, Reservations>>,
    /// Without it, nothing lapses.
    time: OnceLock<(Clock, Instant)>,
}

impl Ledger {
    pub(crate) fn keep_time_by(&self, clock: Clock) {
        self.time.get_or_init(|| (clock, Instant::now()));
    }

    fn now(&self) -> Duration {
        let time = self.time.get();
        time.map_or(Duration::ZERO, |(clock, start)| clock.elapsed(*start))
    }

    /// Reserves `tenant` until it is removed.
    pub fn enter(&self, site: &str, record: &Record, tenant: Tenant) {
        self.enter_stored(site, record, Some(Reservation::firm(tenant)), true);
    }

    /// Takes in what a stored machine may reserve. See [`Reservations::enter`].
    pub(crate) fn enter_stored(
        &self,
        site: &str,
        record: &Record,
        reservation: Option<Reservation>,
        has_access: bool,
    ) {
        let (mut sites, now) = (self.sites.lock(), self.now());
        // A machine is on one site, so what it had on another runs out.
        for (name, reservations) in sites.iter_mut() {
            if name != site || reservation.is_none() {
                reservations.let_lapse(record, now);
            }
        }
        if let Some(reservation) = reservation {
            let reservations = sites.entry(site.into()).or_default();
            reservations.enter(record, reservation, has_access, now);
        }
    }

    pub fn remove(&self, namespace: &str, name: &str) {
        for reservations in self.sites.lock().values_mut() {
            reservations.remove(namespace, name);
        }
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
        let (mut sites, now, inventory) = (self.sites.lock(), self.now(), &*survey.inventory);
        let reservations = sites.entry(inventory.site.clone()).or_default();
        let others = reservations.beside(record, inventory, &survey.templates, now);
        let placed = placement::place(subject, record, kin, survey, others.tenants());
        let placed = placed.map_err(|mut problem| {
            if problem.reason == Reason::NoHostFits {
                let hosts = placement::candidates(subject, record, &survey.templates, inventory);
                let hosts = hosts.unwrap_or_default();
                problem.message += &others.room_held(&record.namespace, &hosts, inventory);
            }
            problem
        });
        let chosen = placed.and_then(|placement| {
            let free = || {
                free_vmid(
                    subject,
                    record,
                    inventory,
                    &others,
                    datacenter,
                    was_just_freed,
                )
            };
            Ok((others.left_to(record).map_or_else(free, Ok)?, placement))
        });
        match &chosen {
            Ok((vmid, placement)) => {
                let tenant = Tenant::placed(*vmid, placement, kin, subject.spec);
                reservations.hold(record, tenant, now);
            }
            Err(_) => reservations.lapse(record),
        }
        chosen
    }

    /// See [`placement::host_to_leave`]. It reserves nothing.
    pub(super) fn host_to_leave(
        &self,
        subject: &Subject,
        record: &Record,
        kin: Kin,
        survey: &Survey,
    ) -> Option<NodeName> {
        let (mut sites, now, inventory) = (self.sites.lock(), self.now(), &*survey.inventory);
        let reservations = sites.entry(inventory.site.clone()).or_default();
        let others = reservations.beside(record, inventory, &survey.templates, now);
        placement::host_to_leave(subject, record, kin, survey, others.tenants())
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
        let (mut sites, now) = (self.sites.lock(), self.now());
        let reservations = sites.entry(inventory.site.clone()).or_default();
        let others = reservations.beside(record, inventory, &[], now);
        let vmid = free_vmid(
            subject,
            record,
            inventory,
            &others,
            datacenter,
            was_just_freed,
        )?;
        reservations.enter(record, Reservation::firm(Tenant::unplaced(vmid)), true, now);
        Ok(vmid)
    }
}

fn free_vmid(
    subject: &Subject,
    record: &Record,
    inventory: &Inventory,
    others: &Others,
    datacenter: &RangeInclusive<u32>,
    was_just_freed: impl Fn(VmId) -> bool,
) -> Result<VmId, Problem> {
    let guests = &inventory.guests;
    let use_of = |vmid| match others.use_of(vmid) {
        _ if guests.contains_key(&vmid) => Use::Taken,
        Use::Free if was_just_freed(vmid) => Use::JustFreed,
        reserved => reserved,
    };
    let range = vmid::range(
        subject.spec.vm_id_range.as_ref(),
        datacenter,
        guests.len().max(others.tenants().count()),
    );
    vmid::choose(range.clone(), rand::random(), use_of).map_err(|mut problem| {
        problem.message += &others.vmids_held(&record.namespace, &range, inventory);
        problem
    })
}
