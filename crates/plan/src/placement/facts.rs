//! What placement needs to know beyond the inventory: the questions, and their answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use capve_proxmox_types::{Bridge, NodeName, StorageId, VmConfig, VmId, VolumeId};

use super::{demand, formats, network};
use crate::spare::SpareOffer;
use crate::template::{HostDevice, host_devices};
use crate::{Inventory, OwnedVm, Problem, Template, VmSpec, pci};

/// The hosts that have each resource mapping, and how many devices each has under it.
pub type Mappings = BTreeMap<String, BTreeMap<NodeName, usize>>;

/// What was read of a Proxmox cluster in order to place one machine.
#[derive(Clone, Debug, Default)]
pub struct PlacementFacts {
    pub inventory: Arc<Inventory>,
    /// The copies of the machine's template that could be read.
    pub templates: Vec<Template>,
    /// The bridges and vnets that each host lists as up, or why it could not be asked.
    pub bridges: BTreeMap<NodeName, Result<BTreeSet<String>, String>>,
    /// All that each host says of its bridges, those that are not up included.
    pub bridge_details: BTreeMap<NodeName, Vec<Bridge>>,
    /// The hosts that are known to raise no interface's MTU.
    pub at_default_mtu: BTreeSet<NodeName>,
    /// The hosts that the cluster counts as up, but that have just failed to answer.
    pub silent: BTreeSet<NodeName>,
    pub in_maintenance: BTreeSet<NodeName>,
    pub pci_mappings: Mappings,
    /// The mappings of the kinds `usb` and `dir`, by kind.
    pub other_mappings: BTreeMap<&'static str, Mappings>,
    /// The kinds whose mappings could not be read.
    pub unread_mappings: BTreeSet<&'static str>,
    /// The ISO images that a host has on a storage, or why they could not be listed.
    pub isos: BTreeMap<(NodeName, StorageId), Result<BTreeSet<VolumeId>, String>>,
    /// Empty unless they were read.
    pub cpu_models: BTreeSet<String>,
    /// A warning for each read that failed, and that placement does without.
    pub unread: Vec<Problem>,
    /// The hosts that the VM or its earlier clones could not be moved to, the latest last.
    pub unreached: Vec<NodeName>,
    /// The spares that the machine could take in place of a clone.
    pub spares: Vec<SpareOffer>,
}

/// The further reads that placing one machine takes. Most machines need none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Questions {
    /// The kinds of resource mappings.
    pub mappings: BTreeSet<&'static str>,
    /// The storages of the templates' ISO images.
    pub iso_storages: BTreeSet<StorageId>,
    /// The hosts whose storages the inventory tells too little of.
    pub storages_of: BTreeSet<NodeName>,
    pub mtus: bool,
    pub cpu_models: bool,
}

impl Questions {
    pub fn new(
        desired: &VmSpec,
        templates: &[Template],
        hosts: &[NodeName],
        inventory: &Inventory,
    ) -> Self {
        let mut questions = Self {
            cpu_models: desired.spec.cpu_type.is_some(),
            ..Self::default()
        };
        for template in templates {
            let config = &template.config;
            let mut devices = pci::asked_for(desired.spec).chain(pci::in_config(config));
            questions.mappings.extend(devices.next().map(|_| "pci"));
            for (_, device) in host_devices(config) {
                match device {
                    HostDevice::Mapped(kind, _) => questions.mappings.insert(kind),
                    HostDevice::Iso(iso) => questions.iso_storages.insert(iso.storage().clone()),
                    _ => continue,
                };
            }
            let nics = demand::nics(desired, config);
            questions.mtus |=
                (nics.values()).any(|nic| network::mtu(nic) > Some(Bridge::DEFAULT_MTU));
            let needs_formats = formats::may_need_qcow2(desired, config);
            for host in hosts.iter().chain(needs_formats.then_some(&template.host)) {
                let is_unclear = |id| {
                    inventory.storage(host, id).is_none_or(|storage| {
                        storage.free_gib.is_none()
                            || !storage.has_exact_figures()
                            || (needs_formats && storage.kind == "lvm")
                    })
                };
                let space = demand::space(desired, config, host, inventory);
                if space.keys().any(is_unclear) {
                    questions.storages_of.insert(host.clone());
                }
            }
        }
        questions
    }
}

impl PlacementFacts {
    pub fn spare_on(&self, host: &NodeName, template: VmId) -> Option<&SpareOffer> {
        self.spares
            .iter()
            .find(|spare| spare.host == *host && spare.template == template)
    }

    pub fn add_bridges(&mut self, host: &NodeName, listed: Result<Vec<Bridge>, String>) {
        let names = listed.map(|bridges| {
            let active = bridges.iter().filter(|bridge| bridge.active);
            let names = active.map(|bridge| bridge.name.clone()).collect();
            self.bridge_details.insert(host.clone(), bridges);
            names
        });
        self.bridges.insert(host.clone(), names);
    }

    /// Whether `host` has the storages, bridges and PCI mappings of `vm`, as far as is known. What
    /// the VM's own host seems to lack too must be hidden from the token, so it does not count.
    pub fn could_run(&self, host: &NodeName, vm: &OwnedVm) -> bool {
        self.lacks_for(host, vm).next().is_none()
    }

    /// What `host` lacks of that, in words.
    pub(super) fn lacks_for(
        &self,
        host: &NodeName,
        vm: &OwnedVm,
    ) -> impl Iterator<Item = String> + use<> {
        let hidden = self.lacks(vm.host(), vm.config());
        (self.lacks(host, vm.config()).into_iter()).filter(move |missing| !hidden.contains(missing))
    }

    fn lacks(&self, host: &NodeName, config: &VmConfig) -> BTreeSet<String> {
        let has_bridge = |bridge: &str| match self.bridges.get(host) {
            Some(Ok(bridges)) => bridges.contains(bridge),
            Some(Err(_)) | None => true,
        };
        let has_device = |mapping: &str| {
            let hosts = self.pci_mappings.get(mapping);
            hosts.is_none_or(|hosts| hosts.contains_key(host))
        };
        // A host that is off, or has only just joined, shows no storage at all.
        let is_known = (self.inventory.hosts.get(host)).is_some_and(|host| host.is_online());
        let storages = (config.drives())
            .filter_map(|(_, drive)| Some(drive.volume()?.storage().clone()))
            .filter(|storage| is_known && self.inventory.storage(host, storage).is_none());
        let bridges = (config.nics())
            .filter_map(|(_, nic)| nic.bridge().map(String::from))
            .filter(|bridge| !has_bridge(bridge));
        let mappings = pci::in_config(config)
            .map(|device| device.mapping)
            .filter(|mapping| !has_device(mapping));
        (storages.map(|id| format!("storage {id}")))
            .chain(bridges.map(|name| format!("bridge {name}")))
            .chain(mappings.map(|name| format!("device for the PCI mapping {name}")))
            .collect()
    }
}
