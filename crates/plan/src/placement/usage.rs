//! What is taken on each host, by Proxmox's guests and by our machines that do not run yet.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use capve_api::ProxmoxMachineSpec;
use capve_proxmox_types::{NodeName, StorageId, VmId};

use crate::relocation::Move;
use crate::{Guest, Host, HostStorage, Inventory, Placement, pci};

/// The control plane or worker pool that a machine belongs to, and its generation within that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpreadGroup {
    group: u64,
    generation: u64,
}

impl SpreadGroup {
    pub fn new(group: impl Hash, generation: impl Hash) -> Self {
        fn hash(value: impl Hash) -> u64 {
            let mut hasher = DefaultHasher::new();
            value.hash(&mut hasher);
            hasher.finish()
        }
        Self {
            group: hash(group),
            generation: hash(generation),
        }
    }

    /// Whether both are of one control plane or pool, in whichever generation.
    pub fn is_group_of(self, other: Self) -> bool {
        self.group == other.group
    }
}

/// What one of our VMs, of any cluster, takes on a site.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub vmid: VmId,
    pub host: Option<NodeName>,
    pub kin: SpreadGroup,
    /// Counted while the inventory does not show the VM running there. Zero for one known to be stopped.
    pub memory_mib: u64,
    /// Space that the storages' figures do not show yet.
    pub space_gib: BTreeMap<StorageId, u64>,
    /// The PCI mappings of which it takes a whole device each.
    pub pci_mappings: Vec<String>,
}

impl Reservation {
    /// Holds a VMID and nothing else.
    pub fn unplaced(vmid: VmId) -> Self {
        Self {
            vmid,
            host: None,
            kin: SpreadGroup::default(),
            memory_mib: 0,
            space_gib: BTreeMap::new(),
            pci_mappings: Vec::new(),
        }
    }

    /// A machine that was placed, and has yet to run.
    pub fn placed(
        vmid: VmId,
        placement: &Placement,
        group: SpreadGroup,
        spec: &ProxmoxMachineSpec,
    ) -> Self {
        Self {
            vmid,
            host: Some(placement.host.clone()),
            kin: group,
            memory_mib: placement.memory_mib,
            space_gib: placement.space_gib.clone(),
            pci_mappings: Self::whole_devices(spec, Some(placement)),
        }
    }

    /// The same for a VM that is not to be started.
    pub fn at_rest(self) -> Self {
        Self {
            memory_mib: 0,
            pci_mappings: Vec::new(),
            ..self
        }
    }

    /// A VM on its way to another host.
    pub fn arriving(vmid: VmId, moving: &Move, group: SpreadGroup) -> Self {
        Self {
            host: Some(moving.to.clone()),
            kin: group,
            memory_mib: moving.memory_mib,
            space_gib: moving.space_gib.clone(),
            ..Self::unplaced(vmid)
        }
    }

    pub fn whole_devices(spec: &ProxmoxMachineSpec, placement: Option<&Placement>) -> Vec<String> {
        let inherited = placement.map(|placed| placed.inherited_devices.clone());
        [
            pci::whole(pci::asked_for(spec)),
            inherited.unwrap_or_default(),
        ]
        .concat()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Taken {
    pub memory_mib: u64,
    pub same_group: usize,
    pub same_generation: usize,
    space_gib: BTreeMap<StorageId, u64>,
    pub pci_mappings: Vec<String>,
}

impl Taken {
    /// The share of a host's memory that would be taken with `more_mib`.
    pub fn memory_per_mille(&self, more_mib: u64, host: &Host) -> u64 {
        (self.memory_mib.saturating_add(more_mib)).saturating_mul(1000) / host.memory_mib.max(1)
    }
}

/// What is taken on each host, as a machine of one group sees it.
pub(super) struct Occupancy<'a> {
    hosts: HashMap<&'a NodeName, Taken>,
    nothing: Taken,
}

impl<'a> Occupancy<'a> {
    pub fn new<'t>(
        inventory: &'a Inventory,
        group: SpreadGroup,
        reservations: impl IntoIterator<Item = &'t Reservation>,
    ) -> Self {
        let empty = inventory.hosts.keys().map(|host| (host, Taken::default()));
        let (mut hosts, guests) = (HashMap::from_iter(empty), &inventory.guests);
        for guest in guests.values().filter(|guest| guest.holds_memory()) {
            if let Some(taken) = hosts.get_mut(&guest.host) {
                taken.memory_mib = taken.memory_mib.saturating_add(guest.memory_mib);
            }
        }
        for other in reservations {
            let Some(taken) = other.host.as_ref().and_then(|host| hosts.get_mut(host)) else {
                continue;
            };
            let runs_there =
                |guest: &Guest| guest.holds_memory() && Some(&guest.host) == other.host.as_ref();
            if !guests.get(&other.vmid).is_some_and(runs_there) {
                taken.memory_mib = taken.memory_mib.saturating_add(other.memory_mib);
            }
            if other.kin.is_group_of(group) {
                taken.same_group += 1;
                taken.same_generation += usize::from(other.kin == group);
            }
            for (storage, gib) in &other.space_gib {
                match taken.space_gib.get_mut(storage) {
                    Some(total) => *total = total.saturating_add(*gib),
                    None => drop(taken.space_gib.insert(storage.clone(), *gib)),
                }
            }
            taken.pci_mappings.extend_from_slice(&other.pci_mappings);
        }
        let nothing = Taken::default();
        Self { hosts, nothing }
    }

    pub fn on(&self, host: &NodeName) -> &Taken {
        self.hosts.get(host).unwrap_or(&self.nothing)
    }

    pub fn promised_gib(&self, storage: &HostStorage) -> u64 {
        let shares = |host: &NodeName| storage.host.as_ref().is_none_or(|own| own == host);
        (self.hosts.iter().filter(|(host, _)| shares(host)))
            .filter_map(|(_, taken)| taken.space_gib.get(&storage.id))
            .sum()
    }
}
