//! The reservations of all our machines. Choices are made under its lock, so fifty machines that
//! arrive at once see each other.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use capve_plan::placement::{self, PlacementFacts, Reservation, SpreadGroup};
use capve_plan::reservation::{Entry, Others, Reservations};
use capve_plan::vmid::{self, Use};
use capve_plan::{Inventory, Placement, Problem, Reason, Record, VmSpec};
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

    /// Reserves `reservation` until it is removed.
    pub fn enter(&self, site: &str, record: &Record, reservation: Reservation) {
        self.enter_stored(site, record, Some(Entry::firm(reservation)), true);
    }

    /// Takes in what a stored machine may reserve. See [`Reservations::enter`].
    pub(crate) fn enter_stored(
        &self,
        site: &str,
        record: &Record,
        reservation: Option<Entry>,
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
        desired: &VmSpec,
        record: &Record,
        group: SpreadGroup,
        facts: &PlacementFacts,
        datacenter: &RangeInclusive<u32>,
        was_just_freed: impl Fn(VmId) -> bool,
    ) -> Result<(VmId, Placement), Problem> {
        let (mut sites, now, inventory) = (self.sites.lock(), self.now(), &*facts.inventory);
        let reservations = sites.entry(inventory.site.clone()).or_default();
        let others = reservations.beside(record, inventory, &facts.templates, now);
        let placed = placement::place(desired, record, group, facts, others.reservations());
        let placed = placed.map_err(|mut problem| {
            if problem.reason == Reason::NoHostFits {
                let hosts = placement::candidates(desired, record, &facts.templates, inventory);
                let hosts = hosts.unwrap_or_default();
                problem.message += &others.room_held(&record.namespace, &hosts, inventory);
            }
            problem
        });
        let chosen = placed.and_then(|placement| {
            let free = || {
                free_vmid(
                    desired,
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
                let reservation = Reservation::placed(*vmid, placement, group, desired.spec);
                reservations.hold(record, reservation, now);
            }
            Err(_) => reservations.lapse(record),
        }
        chosen
    }

    /// See [`placement::host_to_leave`]. It reserves nothing.
    pub(super) fn host_to_leave(
        &self,
        desired: &VmSpec,
        record: &Record,
        group: SpreadGroup,
        facts: &PlacementFacts,
    ) -> Option<NodeName> {
        let (mut sites, now, inventory) = (self.sites.lock(), self.now(), &*facts.inventory);
        let reservations = sites.entry(inventory.site.clone()).or_default();
        let others = reservations.beside(record, inventory, &facts.templates, now);
        placement::host_to_leave(desired, record, group, facts, others.reservations())
    }

    /// Chooses a VMID for a template, which takes nothing else from its host.
    pub(super) fn reserve_vmid(
        &self,
        desired: &VmSpec,
        record: &Record,
        inventory: &Inventory,
        datacenter: &RangeInclusive<u32>,
        was_just_freed: impl Fn(VmId) -> bool,
    ) -> Result<VmId, Problem> {
        let (mut sites, now) = (self.sites.lock(), self.now());
        let reservations = sites.entry(inventory.site.clone()).or_default();
        let others = reservations.beside(record, inventory, &[], now);
        let vmid = free_vmid(
            desired,
            record,
            inventory,
            &others,
            datacenter,
            was_just_freed,
        )?;
        reservations.enter(record, Entry::firm(Reservation::unplaced(vmid)), true, now);
        Ok(vmid)
    }
}

fn free_vmid(
    desired: &VmSpec,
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
        desired.spec.vm_id_range.as_ref(),
        datacenter,
        guests.len().max(others.reservations().count()),
    );
    vmid::choose(range.clone(), rand::random(), use_of).map_err(|mut problem| {
        problem.message += &others.vmids_held(&record.namespace, &range, inventory);
        problem
    })
}
