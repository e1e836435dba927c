//! Chooses a host and a VMID around what others have reserved, and reserves them.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::time::Duration;

use capve_proxmox_types::{NodeName, VmId};

use super::{Arrival, Backing, Entry, Others, Reservations, path};
use crate::fence::Fence;
use crate::placement::{self, Migrant, PlacementFacts, Reservation, SpreadGroup};
use crate::relocation::{Goal, Move};
use crate::vmid::{self, Use};
use crate::{Inventory, OwnedVm, Placement, Problem, Reason, Record, VmSpec};

/// Who chooses, and when.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub desired: &'a VmSpec<'a>,
    pub record: &'a Record,
    pub group: SpreadGroup,
    pub now: Duration,
    pub random: u32,
}

impl Choice<'_> {
    /// `datacenter` is the site's range of VMIDs.
    pub fn place(
        self,
        reservations: &mut Reservations,
        facts: &PlacementFacts,
        datacenter: &RangeInclusive<u32>,
    ) -> Result<(VmId, Placement), Problem> {
        let Self {
            desired,
            record,
            group,
            now,
            ..
        } = self;
        let inventory = &*facts.inventory;
        let others = reservations.beside(record, inventory, &facts.templates, now);
        let facts = &*self.with_free_spares(facts, &others);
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
            let free = || self.free_vmid(inventory, &others, datacenter);
            let fence = desired.identity.map(Fence::of);
            let kept = (others.left_to(record))
                .filter(|vmid| fence.is_none_or(|fence| fence.vmid(Some(*vmid)).is_ok()));
            let spare = facts
                .spare_on(&placement.host, placement.template)
                .map(|spare| spare.vmid);
            Ok((spare.or(kept).map_or_else(free, Ok)?, placement))
        });
        match &chosen {
            Ok((vmid, placement)) => {
                let reservation = Reservation::placed(*vmid, placement, group, desired.spec);
                let reservation = if record.is_spare() {
                    reservation.at_rest()
                } else {
                    reservation
                };
                reservations.hold(record, reservation, now);
            }
            Err(_) => reservations.lapse(record),
        }
        chosen
    }

    /// Leaves only the spares that suit the machine and that no other has chosen. One that has a VMID
    /// may have a clone on its way there, and takes none.
    fn with_free_spares<'f>(
        self,
        facts: &'f PlacementFacts,
        others: &Others,
    ) -> Cow<'f, PlacementFacts> {
        let mut free = Cow::Borrowed(facts);
        if !facts.spares.is_empty() {
            let chosen = others.vmids_of_machines();
            free.to_mut().spares.retain(|spare| {
                self.record.vmid.is_none()
                    && !chosen.contains(&spare.vmid)
                    && spare.is_listed(&facts.inventory)
                    && spare.suits(self.desired, &facts.templates)
            });
        }
        free
    }

    /// Where `vm` goes next. `None` if others have taken the site's last free place to migrate.
    pub fn relocate(
        self,
        reservations: &mut Reservations,
        vm: &OwnedVm,
        goal: &Goal,
        facts: &PlacementFacts,
    ) -> Result<Option<Move>, Problem> {
        let Self {
            desired,
            record,
            group,
            now,
            ..
        } = self;
        if !reservations.may_migrate(record, goal.max_parallel, &facts.inventory, now) {
            return Ok(None);
        }
        let others = reservations.beside(record, &facts.inventory, &[], now);
        let chosen = Migrant {
            desired,
            record,
            group,
            vm,
        }
        .destination(goal, facts, others.reservations())?;
        let arrival = Arrival {
            from: chosen.from.clone(),
            reservation: Reservation::arriving(vm.vmid(), &chosen, group),
            backing: Backing::Vm,
        };
        reservations.moves.hold(path(record), arrival, now);
        Ok(Some(chosen))
    }

    /// See [`placement::host_to_leave`]. It reserves nothing.
    pub fn host_to_leave(
        self,
        reservations: &mut Reservations,
        facts: &PlacementFacts,
    ) -> Option<NodeName> {
        let others = reservations.beside(self.record, &facts.inventory, &facts.templates, self.now);
        placement::host_to_leave(
            self.desired,
            self.record,
            self.group,
            facts,
            others.reservations(),
        )
    }

    /// For a template, which takes nothing else from its host.
    pub fn reserve_vmid(
        self,
        reservations: &mut Reservations,
        inventory: &Inventory,
        datacenter: &RangeInclusive<u32>,
    ) -> Result<VmId, Problem> {
        let others = reservations.beside(self.record, inventory, &[], self.now);
        let vmid = self.free_vmid(inventory, &others, datacenter)?;
        let entry = Entry::firm(Reservation::unplaced(vmid));
        reservations.enter(self.record, entry, true, self.now);
        Ok(vmid)
    }

    fn free_vmid(
        self,
        inventory: &Inventory,
        others: &Others,
        datacenter: &RangeInclusive<u32>,
    ) -> Result<VmId, Problem> {
        let guests = &inventory.guests;
        let is_spare = |vmid| self.desired.spares.iter().any(|spare| spare.vmid == vmid);
        let is_reserved = |vmid| self.desired.reserved_vmids.contains(&vmid);
        let use_of = |vmid| match guests.contains_key(&vmid) || is_spare(vmid) || is_reserved(vmid)
        {
            true => Use::Taken,
            false => others.use_of(vmid),
        };
        let in_use = guests.len().max(others.reservations().count());
        let range = vmid::range(self.desired.vmid_range(), datacenter, in_use);
        vmid::choose(range.clone(), self.random, use_of).map_err(|mut problem| {
            problem.message += &others.vmids_held(&self.record.namespace, &range, inventory);
            problem
        })
    }
}
