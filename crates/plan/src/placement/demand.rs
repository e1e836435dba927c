//! What a machine will take from its host.

use std::collections::BTreeMap;

use capve_proxmox_types::{Bus, Nic, NodeName, StorageId, VmConfig};

use crate::hardware::{self, GIB};
use crate::pci::{self, MappedDevice};
use crate::{Inventory, Template, VmSpec, boot};

/// A thin disk takes only what is written to it. A template's disk is taken to hold at most this.
const THIN_COPY_GIB: u64 = 8;

pub(super) struct Demand {
    pub memory_mib: u64,
    pub vcpus: u64,
    pub nics: BTreeMap<u16, Nic>,
    pub pci_devices: Vec<MappedDevice>,
    /// Has an entry for every storage that the VM uses, even for no space.
    pub space_gib: BTreeMap<StorageId, u64>,
}

pub(super) fn asked_storage(desired: &VmSpec) -> Option<StorageId> {
    StorageId::new(desired.storage()?).ok()
}

impl Demand {
    pub fn new(
        desired: &VmSpec,
        template: &Template,
        host: &NodeName,
        inventory: &Inventory,
    ) -> Self {
        let (spec, config) = (desired.spec, &template.config);
        Self {
            memory_mib: spec.memory_mib().map_or(config.memory_mib(), u64::from),
            vcpus: u64::from(spec.num_sockets.unwrap_or(config.sockets()))
                * u64::from(spec.num_cores.unwrap_or(config.cores())),
            nics: nics(desired, config),
            pci_devices: pci::asked_for(spec)
                .chain(pci::inherited(spec, config))
                .collect(),
            space_gib: space(desired, template, host, inventory),
        }
    }
}

/// The NICs that a clone of `template` will have.
pub(super) fn nics(desired: &VmSpec, template: &VmConfig) -> BTreeMap<u16, Nic> {
    let mut nics: BTreeMap<u16, _> = template.nics().collect();
    for (index, device) in (desired.spec.network_devices().iter())
        .filter_map(|device| Some((device.index()?.into(), device)))
    {
        nics.extend(hardware::nic(device, template.nic(index)).map(|nic| (index, nic)));
    }
    nics
}

fn space(
    desired: &VmSpec,
    template: &Template,
    host: &NodeName,
    inventory: &Inventory,
) -> BTreeMap<StorageId, u64> {
    let (spec, config) = (desired.spec, &template.config);
    let mut space = BTreeMap::new();
    let mut take = |storage: StorageId, size: u64, written: u64| {
        let is_thick = inventory
            .storage(host, &storage)
            .is_some_and(|storage| storage.kind == "lvm");
        let total: &mut u64 = space.entry(storage).or_default();
        *total = total.saturating_add(if is_thick { size } else { written });
    };
    let destination = |own: &StorageId| asked_storage(desired).unwrap_or_else(|| own.clone());
    let boot = boot::disk(desired, config).ok();
    for (slot, drive) in config
        .drives()
        .filter(|(slot, drive)| slot.is_bootable() && drive.is_disk())
    {
        let size = drive.size_bytes().unwrap_or_default().div_ceil(GIB);
        let grown = spec
            .boot_volume()
            .filter(|_| boot.as_ref().is_some_and(|(boot, _)| *boot == slot));
        let written = if spec.is_full_clone() {
            size.min(THIN_COPY_GIB)
        } else {
            0
        };
        if let Some(volume) = drive.volume() {
            take(
                destination(volume.storage()),
                grown.map_or(size, |grown| size.max(grown.size_gb.into())),
                written,
            );
        }
    }
    // EFI variables, TPM state and a cloud-init drive are tiny, but their storage must be there.
    let drives = config
        .drives()
        .filter(|(slot, _)| slot.bus() != Bus::Unused);
    for volume in drives.filter_map(|(_, drive)| drive.volume()) {
        if !volume.is_iso() {
            take(destination(volume.storage()), 0, 0);
        }
    }
    for volume in spec.additional_volumes() {
        let named = volume
            .storage
            .as_ref()
            .and_then(|storage| StorageId::new(storage.trim()).ok());
        if let Some(storage) = named.or_else(|| Some(destination(boot.as_ref()?.1.storage()))) {
            take(storage, volume.size_gb.into(), 0);
        }
    }
    space
}
