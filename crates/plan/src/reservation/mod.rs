//! What is set aside on a site for machines that its resource list does not show yet.
//!
//! Anyone who can create a ProxmoxMachine can write a record, so a record alone reserves nothing.
//! Dropping a reservation too soon is cheap: the host is checked again just before each clone.

mod choice;
mod moves;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use capve_api::{MachinePhase, ProxmoxMachine, ProxmoxMachineSpec};
use capve_proxmox_types::{NodeName, StorageId, VmId};

pub use self::choice::Choice;
use self::moves::{Arrival, Backing, Moves};
use crate::placement::{Reservation, SpreadGroup};
use crate::record::SPARE_SEPARATOR;
use crate::vmid::Use;
use crate::{Guest, Inventory, Record, Template, pci};

/// How long a choice is held for a machine that does not go on to its clone. It outlasts a clone
/// request that lands late.
pub const HOLD: Duration = Duration::from_secs(90);
/// The most that a record is believed about the template's disks, beyond the sizes in the spec.
const TEMPLATE_DISKS_GIB: u64 = 32;
/// The time of lapse of a machine that has given up its host too.
const WITHDRAWN: Duration = Duration::ZERO;
/// Proxmox keeps a guest's statistics for five minutes, and shows them for the next at its VMID.
const JUST_FREED: Duration = Duration::from_mins(10);
const NAMED_MACHINES: usize = 3;

/// A machine's namespace and name.
type Path = (String, String);

#[derive(Clone, Debug)]
pub struct Entry {
    reservation: Reservation,
    /// Whether the machine has a VM, or is being given one. Otherwise it lapses.
    is_firm: bool,
    /// Its VM is lost. It needs no room, but its VMID stays free for the VM's backup.
    keeps_vmid: bool,
    lapses_at: Duration,
    source: Source,
    arrival: Option<Box<Arrival>>,
}

/// Where a reservation's figures come from.
#[derive(Clone, Debug)]
enum Source {
    Placement,
    Record {
        template: Option<VmId>,
        /// Whether the spec leaves the memory to the template.
        inherits_memory: bool,
        /// A spec with nothing but the machine's PCI devices, if the record claims further ones.
        devices: Option<Box<ProxmoxMachineSpec>>,
    },
}

impl Entry {
    /// Believed as it is, until it is replaced or removed.
    pub fn firm(reservation: Reservation) -> Self {
        Self {
            reservation,
            is_firm: true,
            keeps_vmid: false,
            lapses_at: Duration::ZERO,
            source: Source::Placement,
            arrival: None,
        }
    }

    /// What a stored machine may reserve, going by its spec and by the status that a manager wrote.
    pub fn stored(
        machine: &ProxmoxMachine,
        record: &Record,
        group: SpreadGroup,
        is_paused: bool,
    ) -> Option<Self> {
        let (spec, status) = (&machine.spec, machine.status.as_ref());
        let vmid = record.vmid.filter(|vmid| may_have(spec, record, *vmid))?;
        let placement = record.placement.as_ref();
        let power = status.and_then(|status| status.vm_status.as_deref());
        let reported = status
            .and_then(|status| NodeName::new(status.proxmox_node.as_ref()?).ok())
            .filter(|_| record.ran);
        let memory_mib = placement
            .filter(|_| !(record.ran && matches!(power, Some("stopped" | "lost"))))
            .map_or(0, |placement| placement.memory_mib);
        let reservation = Reservation {
            host: reported.or_else(|| Some(placement?.host.clone())),
            kin: group,
            memory_mib: memory_mib.min(spec.memory_mib().map_or(u64::MAX, u64::from)),
            space_gib: placement
                .filter(|_| !record.ran)
                .map(|placement| space_within(spec, &placement.space_gib))
                .unwrap_or_default(),
            pci_mappings: Reservation::whole_devices(spec, placement),
            ..Reservation::unplaced(vmid)
        };
        // The NICs are reported only from a VM that has proved to be the machine's.
        let has_vm = status.is_some_and(|status| !status.network.is_empty());
        let is_under_way = !is_paused
            && matches!(
                machine.phase(),
                MachinePhase::Provisioning | MachinePhase::Running
            );
        let is_kept = machine.metadata.deletion_timestamp.is_none();
        let moving = record.moving.as_ref().filter(|_| is_kept && !is_paused);
        let backing = match (has_vm, machine.conditions().is_empty()) {
            (true, _) => Backing::Vm,
            (false, true) => Backing::Unreported,
            (false, false) => Backing::NoVm,
        };
        let arrival = moving.map(|moving| {
            let reservation = Reservation {
                memory_mib: (moving.memory_mib).min(spec.memory_mib().map_or(u64::MAX, u64::from)),
                space_gib: space_within(spec, &moving.space_gib),
                ..Reservation::arriving(vmid, moving, group)
            };
            Box::new(Arrival {
                from: moving.from.clone(),
                reservation,
                backing,
            })
        });
        let named = spec.template_id.and_then(|id| u32::try_from(id).ok());
        Some(Self {
            reservation,
            arrival,
            is_firm: power != Some("lost") && (has_vm || is_under_way),
            keeps_vmid: power == Some("lost") && record.started,
            lapses_at: Duration::ZERO,
            source: Source::Record {
                template: (named.and_then(|id| VmId::new(id).ok()))
                    .or(placement.map(|placement| placement.template)),
                inherits_memory: spec.memory_mib().is_none(),
                devices: placement
                    .filter(|placement| !placement.inherited_devices.is_empty())
                    .map(|_| {
                        Box::new(ProxmoxMachineSpec {
                            pci_devices: spec.pci_devices.clone(),
                            ..ProxmoxMachineSpec::default()
                        })
                    }),
            },
        })
    }

    /// A VM that exists keeps its reservation, whatever its machine is waiting for.
    fn holds(&self, name: &str, inventory: &Inventory, now: Duration) -> bool {
        let listed = || inventory.guests.get(&self.reservation.vmid);
        self.is_firm
            || now < self.lapses_at
            || listed().is_some_and(|guest| crate::hostname::may_be_of(guest.name.as_deref(), name))
    }

    /// Cuts a record's figures down to what Proxmox shows of the template and of the VM.
    fn check(&mut self, inventory: &Inventory, templates: &[Template]) {
        let Source::Record {
            template,
            inherits_memory,
            devices,
        } = &self.source
        else {
            return;
        };
        let reservation = &mut self.reservation;
        let listed = |vmid: VmId| inventory.guests.get(&vmid);
        let sources = [Some(reservation.vmid), *template].into_iter();
        let sizes = sources.filter_map(|vmid| Some(listed(vmid?)?.memory_mib));
        // A new guest has no figures at first, and then the 512 MiB of its clone's temporary config.
        if *inherits_memory && let Some(size) = sizes.max().filter(|mib| *mib > 0) {
            reservation.memory_mib = reservation.memory_mib.min(size);
        }
        // The template may have lost a device since, which a VM that exists still has.
        if let Some(spec) = devices
            && let Some(read) = templates.iter().find(|read| Some(read.vmid) == *template)
            && listed(reservation.vmid).is_none()
        {
            let inherited = pci::inherited(spec, &read.config);
            reservation.pci_mappings = pci::whole(pci::asked_for(spec).chain(inherited));
        }
    }

    /// Keeps the figures within those that this manager worked out when it placed the machine.
    fn keep_within(&mut self, placed: &Reservation) {
        let reservation = &mut self.reservation;
        reservation.memory_mib = reservation.memory_mib.min(placed.memory_mib);
        reservation.pci_mappings.clone_from(&placed.pci_mappings);
        if !reservation.space_gib.is_empty() {
            reservation.space_gib.clone_from(&placed.space_gib);
        }
    }
}

/// Whether the spec could have led to this VMID. A VM that has run outlives a change of range.
fn may_have(spec: &ProxmoxMachineSpec, record: &Record, vmid: VmId) -> bool {
    let in_range = (spec.vm_id_range.as_ref())
        .is_none_or(|range| (range.start..=range.end).contains(&vmid.get()));
    spec.vmid().is_none_or(|written| written == vmid.get())
        && (in_range || record.vmid_from_user || record.started || record.clone_task.is_some())
}

fn space_within(
    spec: &ProxmoxMachineSpec,
    recorded: &BTreeMap<StorageId, u64>,
) -> BTreeMap<StorageId, u64> {
    let data_disks = spec.additional_volumes().iter().map(|disk| disk.size_gb);
    let sizes = data_disks.chain(spec.boot_volume().map(|disk| disk.size_gb));
    let mut left = sizes.map(u64::from).sum::<u64>() + TEMPLATE_DISKS_GIB;
    let believed = recorded.iter().map(|(storage, gib)| {
        let gib = left.min(*gib);
        left -= gib;
        (storage.clone(), gib)
    });
    believed.collect()
}

/// The reservations on one site. Times count from any fixed moment.
#[derive(Debug, Default)]
pub struct Reservations {
    all: BTreeMap<Path, Entry>,
    /// What this manager last worked out for each machine.
    placed: BTreeMap<Path, Reservation>,
    /// When each VMID was last freed.
    freed: BTreeMap<VmId, Duration>,
    moves: Moves,
}

impl Reservations {
    /// Takes in a stored machine. One that is new here and not firm is held for [`HOLD`], and only
    /// if its cluster `has_access`: the manager that placed it may have yet to report on it.
    /// Otherwise its VMID is merely the last that others choose.
    pub fn enter(&mut self, record: &Record, mut new: Entry, has_access: bool, now: Duration) {
        let path = path(record);
        // A machine that cannot reach Proxmox cannot end its move either.
        let arrival = new
            .arrival
            .take()
            .filter(|_| has_access)
            .map(|arrival| *arrival);
        self.moves.enter(&path, arrival, &new.reservation.host, now);
        new.lapses_at = match self.all.get(&path) {
            Some(old) if !old.is_firm => old.lapses_at,
            None if !new.is_firm && !has_access => WITHDRAWN,
            _ => now + HOLD,
        };
        if !new.is_firm && !has_access && new.lapses_at == WITHDRAWN {
            new.reservation = Reservation::unplaced(new.reservation.vmid);
        } else if let Some(placed) = self.placed.get(&path) {
            // The record is older than the choice, or was edited.
            if placed.vmid != new.reservation.vmid && !record.vmid_from_user {
                return self.let_lapse(record, now);
            }
            new.keep_within(placed);
        }
        self.all.insert(path, new);
    }

    /// Holds what was just chosen for a machine.
    pub fn hold(&mut self, record: &Record, reservation: Reservation, now: Duration) {
        let path = path(record);
        let entry = Entry {
            reservation: reservation.clone(),
            is_firm: self.all.get(&path).is_some_and(|old| old.is_firm),
            keeps_vmid: false,
            lapses_at: now + HOLD,
            source: Source::Placement,
            arrival: None,
        };
        self.placed.insert(path.clone(), reservation);
        self.all.insert(path, entry);
    }

    /// Leaves a machine its reservation for no longer than [`HOLD`].
    pub fn let_lapse(&mut self, record: &Record, now: Duration) {
        self.moves.remove(&path(record));
        if let Some(old) = self.all.get_mut(&path(record)).filter(|old| old.is_firm) {
            (old.is_firm, old.lapses_at) = (false, now + HOLD);
        }
    }

    /// Ends the reservation of a machine that fits nowhere, or two could wait for each other's room.
    pub fn lapse(&mut self, record: &Record) {
        if let Some(entry) = self.all.get_mut(&path(record)) {
            (entry.is_firm, entry.lapses_at) = (false, WITHDRAWN);
        }
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        let path = (namespace.to_owned(), name.to_owned());
        self.all.remove(&path);
        self.placed.remove(&path);
        self.moves.remove(&path);
    }

    /// Whether fewer than `limit` other machines are migrating.
    pub fn may_migrate(
        &self,
        record: &Record,
        limit: usize,
        inventory: &Inventory,
        now: Duration,
    ) -> bool {
        self.moves.under_way(&path(record), inventory, now) < limit
    }

    /// Makes `vmid` the last resort of every machine for a while.
    pub fn note_freed(&mut self, vmid: VmId, now: Duration) {
        self.freed.retain(|_, since| now < *since + JUST_FREED);
        self.freed.insert(vmid, now);
    }

    pub fn was_just_freed(&self, vmid: VmId, now: Duration) -> bool {
        self.freed
            .get(&vmid)
            .is_some_and(|since| now < *since + JUST_FREED)
    }

    /// What the machines other than `record`'s hold now.
    pub fn beside(
        &mut self,
        record: &Record,
        inventory: &Inventory,
        templates: &[Template],
        now: Duration,
    ) -> Others<'_> {
        let own = path(record);
        let mut others = Others::default();
        let freed = self
            .freed
            .iter()
            .filter(|(_, since)| now < **since + JUST_FREED);
        others.lapsed_vmids.extend(freed.map(|(vmid, _)| *vmid));
        for arriving in self.moves.reservations(&own, now) {
            // A record cannot claim more memory than Proxmox shows.
            let listed = inventory
                .guests
                .get(&arriving.vmid)
                .map(|guest| guest.memory_mib);
            let memory_mib = arriving.memory_mib.min(listed.unwrap_or_default());
            others.arriving.push(Reservation {
                memory_mib,
                ..arriving.clone()
            });
        }
        for (path, entry) in self.all.iter_mut().filter(|(path, _)| **path != own) {
            (others.kept_vmids).extend(entry.keeps_vmid.then_some(entry.reservation.vmid));
            if entry.holds(&path.1, inventory, now) {
                entry.check(inventory, templates);
                others.vmids.push((entry.reservation.vmid, path));
                others.holding.push((path, &entry.reservation));
            } else {
                let Reservation {
                    vmid, host, kin, ..
                } = &entry.reservation;
                if entry.keeps_vmid {
                    others.vmids.push((*vmid, path));
                } else {
                    others.lapsed_vmids.insert(*vmid);
                }
                others
                    .waiting
                    .extend((entry.lapses_at != WITHDRAWN).then(|| Reservation {
                        host: host.clone(),
                        kin: *kin,
                        ..Reservation::unplaced(*vmid)
                    }));
            }
        }
        others
    }
}

/// The other machines, as one choice sees them.
#[derive(Debug, Default)]
pub struct Others<'a> {
    holding: Vec<(&'a Path, &'a Reservation)>,
    /// They hold no room, but their own groups are still spread around them.
    waiting: Vec<Reservation>,
    /// Each is also where it comes from.
    arriving: Vec<Reservation>,
    vmids: Vec<(VmId, &'a Path)>,
    /// The same in order, which most choices never need.
    by_vmid: OnceCell<BTreeMap<VmId, &'a Path>>,
    /// Those of reservations that have lapsed, and those that were just freed.
    lapsed_vmids: BTreeSet<VmId>,
    kept_vmids: BTreeSet<VmId>,
}

impl<'a> Others<'a> {
    fn by_vmid(&self) -> &BTreeMap<VmId, &'a Path> {
        (self.by_vmid).get_or_init(|| self.vmids.iter().copied().collect())
    }

    pub fn reservations(&self) -> impl Iterator<Item = &Reservation> {
        let holding = self.holding.iter().map(|(_, reservation)| *reservation);
        holding.chain(&self.waiting).chain(&self.arriving)
    }

    fn vmids_of_machines(&self) -> BTreeSet<VmId> {
        let machines = self
            .holding
            .iter()
            .filter(|((_, name), _)| !name.contains(SPARE_SEPARATOR));
        machines.map(|(_, reservation)| reservation.vmid).collect()
    }

    /// A machine whose reservation has lapsed loses its VMID only when no other is left.
    pub fn use_of(&self, vmid: VmId) -> Use {
        if self.by_vmid().contains_key(&vmid) {
            Use::Taken
        } else if self.lapsed_vmids.contains(&vmid) {
            Use::JustFreed
        } else {
            Use::Free
        }
    }

    /// The VMID that a machine without a VM may go on with. While its reservation had lapsed, another
    /// may have had a VM there, and lost it.
    pub fn left_to(&self, record: &Record) -> Option<VmId> {
        (record.vmid).filter(|vmid| record.vmid_from_user || !self.kept_vmids.contains(vmid))
    }

    /// Says who holds room on `hosts` that Proxmox shows as free, in words for `namespace`.
    pub fn room_held(&self, namespace: &str, hosts: &[String], inventory: &Inventory) -> String {
        let is_unseen = |reservation: &Reservation| {
            let runs = (inventory.guests.get(&reservation.vmid)).is_some_and(Guest::holds_memory);
            !runs && (reservation.memory_mib > 0 || !reservation.pci_mappings.is_empty())
        };
        let on = |host: &String| {
            let holders = self.holding.iter().filter(|(_, reservation)| {
                (reservation.host.as_ref()).is_some_and(|own| own.as_str() == host)
                    && is_unseen(reservation)
            });
            let holders = names(namespace, holders.map(|(path, _)| *path))?;
            Some(format!(". Room on {host} is reserved for {holders}"))
        };
        hosts.iter().filter_map(on).collect()
    }

    /// Says who holds those of the VMIDs in `range` that Proxmox shows as free.
    pub fn vmids_held(
        &self,
        namespace: &str,
        range: &std::ops::RangeInclusive<u32>,
        inventory: &Inventory,
    ) -> String {
        let holders = self.by_vmid().iter().filter(|(vmid, _)| {
            range.contains(&vmid.get()) && !inventory.guests.contains_key(vmid)
        });
        let holders = names(namespace, holders.map(|(_, path)| *path));
        holders.map_or_else(String::new, |holders| {
            format!(". VMIDs are reserved for {holders}")
        })
    }
}

/// Machines of other namespaces are not named.
fn names<'a>(namespace: &str, holders: impl Iterator<Item = &'a Path>) -> Option<String> {
    let (own, foreign): (Vec<&Path>, Vec<_>) = holders.partition(|path| path.0 == namespace);
    let mut names: Vec<&str> = own
        .iter()
        .take(NAMED_MACHINES)
        .map(|path| &*path.1)
        .collect();
    names.extend((own.len() > NAMED_MACHINES).then_some("more"));
    names.extend((!foreign.is_empty()).then_some("machines of other namespaces"));
    (!names.is_empty()).then(|| names.join(", "))
}

fn path(record: &Record) -> Path {
    (record.namespace.clone(), record.name.clone())
}
