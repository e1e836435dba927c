//! What a ProxmoxIdentity allows. A VM is judged as it will be, with all that it inherits, and only
//! until it has run: a fence that is tightened later stops no VM.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;

use capve_api::names::USED_BY_ANNOTATION;
use capve_api::ranges::{AddressSet, parse_address};
use capve_api::{IpConfig, ProxmoxIdentity, ProxmoxIdentitySpec, ProxmoxImageSpec, VmIdRange};
use capve_proxmox_types::{Nic, Tags, VmConfig, VmId};

use crate::{Problem, Reason, Record, VmSpec, hardware, pci};

#[derive(Clone, Copy, Debug)]
pub struct Fence<'a> {
    name: &'a str,
    spec: &'a ProxmoxIdentitySpec,
}

/// The namespaces that may have VMs under `identity`. Only the manager and administrators can write
/// this, so it is what lets a namespace that was withdrawn look after its VMs.
pub fn users(identity: &ProxmoxIdentity) -> BTreeSet<&str> {
    let annotations = identity.metadata.annotations.as_ref();
    let text = annotations.and_then(|all| all.get(USED_BY_ANNOTATION));
    let entries = text.into_iter().flat_map(|text| text.split(','));
    entries
        .map(str::trim)
        .filter(|one| !one.is_empty())
        .collect()
}

/// A missing identity gets the same words, so that nobody can probe for names.
pub fn not_admitted(identity: &str, namespace: &str) -> Problem {
    let message = format!(
        "the ProxmoxIdentity {identity} does not exist, or does not admit the namespace {namespace}: ask an \
         administrator to add it to spec.allowedNamespaces"
    );
    Problem::new(Reason::NotAllowed, message)
}

impl<'a> Fence<'a> {
    pub fn of(identity: &'a ProxmoxIdentity) -> Self {
        Self {
            name: identity.metadata.name.as_deref().unwrap_or_default(),
            spec: &identity.spec,
        }
    }

    /// Why a VM must not be made from `source`, which is a template's config or the clone's own.
    pub fn machine(self, desired: &VmSpec, record: &Record, source: &VmConfig) -> Vec<Problem> {
        let spec = desired.spec;
        let written = record.vmid.filter(|_| record.vmid_from_user);
        let mut checks = vec![
            self.pool(desired.pool()),
            self.vmids(desired.vmid_range()),
            self.vmid(written),
            self.endpoint(desired),
        ];
        let images = spec.uses_image().then(|| self.images()).into_iter();
        let of_disks = spec.additional_volumes().iter();
        let named = of_disks.filter_map(|volume| volume.storage.as_deref());
        let named = named.chain(desired.cluster.seed_storage.as_deref());
        checks.extend(images.chain(named.map(|storage| self.storage(storage))));
        checks.extend(
            disk_storages(source).map(|own| self.storage(desired.storage().unwrap_or(&own))),
        );
        // A spec that cannot be applied is refused for that.
        if let Ok(config) = hardware::configured(desired, record, source) {
            checks.extend(self.devices(&config));
        }
        distinct(checks)
    }

    /// Why a VM with this config must not be started for the first time.
    pub fn start(self, config: &VmConfig) -> Vec<Problem> {
        let storages = disk_storages(config).map(|storage| self.storage(&storage));
        distinct(storages.chain(self.devices(config)))
    }

    /// Why templates must not be built from `image`, which has the identity's defaults.
    pub fn image(self, image: &ProxmoxImageSpec) -> Vec<Problem> {
        let mut checks = vec![
            self.images(),
            self.pool(image.pool.as_deref().map(str::trim)),
            self.vmids(image.vm_id_range.as_ref()),
            self.storage(&image.storage),
        ];
        checks.extend(image.nodes.iter().map(|host| self.host(host)));
        if image.nodes.is_empty() {
            checks.push(self.listed("host", "of the cluster", &self.spec.allowed_nodes));
        }
        checks.push(match &image.import_storage {
            Some(storage) => self.storage(storage),
            None if self.spec.storages.is_none() => Ok(()),
            None => Err(self.refusal("a download to any storage", "set spec.importStorage")),
        });
        distinct(checks)
    }

    pub fn host(self, host: &str) -> Result<(), Problem> {
        self.listed("host", host, &self.spec.allowed_nodes)
    }

    pub fn storage(self, storage: &str) -> Result<(), Problem> {
        self.listed("storage", storage, &self.spec.storages)
    }

    pub fn vmid(self, vmid: Option<VmId>) -> Result<(), Problem> {
        let range = vmid
            .map(VmId::get)
            .map(|start| VmIdRange { start, end: start });
        self.vmids(range.as_ref())
    }

    pub fn address(self, address: IpAddr) -> Result<(), Problem> {
        self.addresses(&[address.to_string()])
    }

    /// Checks one of a cluster's ranges.
    pub fn range(self, config: &IpConfig) -> Result<(), Problem> {
        self.addresses(&config.addresses)
    }

    /// Whether a template that is no ProxmoxImage's may be cloned.
    pub fn allows_template(self, vmid: VmId, name: Option<&str>, tags: &Tags) -> bool {
        self.spec.templates.as_ref().is_none_or(|allowed| {
            allowed.ids.contains(&vmid.get())
                || allowed.names.iter().any(|one| Some(one.trim()) == name)
                || allowed.tags.iter().any(|tag| tags.contains(tag))
        })
    }

    /// The refusal of a source that is no template, or not one of the identity's.
    pub fn forbidden_source(self, source: impl Display) -> Problem {
        let fix = self.spec.templates.as_ref().map(|allowed| {
            let ids = allowed.ids.iter().map(|id| format!("the VMID {id}"));
            let names = allowed.names.iter().map(|name| format!("the name {name}"));
            let tags = allowed.tags.iter().map(|tag| format!("the tag {tag}"));
            choices(ids.chain(names).chain(tags))
        });
        let fix = fix.unwrap_or("name a template, or a ProxmoxImage with imageRef".into());
        self.refusal(format!("a clone of the VM with {source}"), fix)
    }

    fn images(self) -> Result<(), Problem> {
        let refusal = || self.refusal("ProxmoxImages", "use one of its templates");
        self.spec.allows_images().then_some(()).ok_or_else(refusal)
    }

    fn pool(self, pool: Option<&str>) -> Result<(), Problem> {
        let allowed = self.spec.pool.clone().map(|pool| vec![pool]);
        self.listed("pool", pool.unwrap_or_default(), &allowed)
    }

    fn vmids(self, range: Option<&VmIdRange>) -> Result<(), Problem> {
        match (range, &self.spec.vm_id_range) {
            (Some(VmIdRange { start, end }), Some(own)) if *start < own.start || *end > own.end => {
                let what = match start == end {
                    true => format!("the VMID {start}"),
                    false => format!("the VMIDs {start} to {end}"),
                };
                Err(self.refusal(what, format!("keep within {} to {}", own.start, own.end)))
            }
            _ => Ok(()),
        }
    }

    /// A control plane's machines take the endpoint's address for themselves.
    fn endpoint(self, desired: &VmSpec) -> Result<(), Problem> {
        let endpoint = desired
            .endpoint
            .filter(|_| desired.role == Some("control-plane"));
        let address = endpoint.and_then(|endpoint| parse_address(&endpoint.host));
        address.map_or(Ok(()), |address| self.address(address))
    }

    fn addresses(self, entries: &[String]) -> Result<(), Problem> {
        let Some(allowed) = &self.spec.addresses else {
            return Ok(());
        };
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for entry in allowed {
            if let Ok(set) = AddressSet::parse([entry]) {
                families.entry(set.family()).or_default().push(entry);
            }
        }
        let is_outside = |entry: &&String| {
            AddressSet::parse([entry]).is_ok_and(|wanted| {
                let own = AddressSet::parse(families.get(&wanted.family()).into_iter().flatten());
                !own.is_ok_and(|own| own.intersection(&wanted) == wanted)
            })
        };
        entries.iter().find(is_outside).map_or(Ok(()), |entry| {
            Err(self.refusal(format!("the address {}", entry.trim()), choices(allowed)))
        })
    }

    fn devices(self, config: &VmConfig) -> impl Iterator<Item = Result<(), Problem>> {
        let mappings = &self.spec.pci_mappings;
        let passed = pci::in_config(config)
            .map(move |device| self.listed("PCI mapping", &device.mapping, mappings));
        let nics = config.nics().map(move |(index, nic)| self.nic(index, &nic));
        nics.chain(passed)
    }

    fn nic(self, index: u16, nic: &Nic) -> Result<(), Problem> {
        let Some(networks) = &self.spec.networks else {
            return Ok(());
        };
        let bridge = nic.bridge().unwrap_or("none");
        let Some(network) = networks.iter().find(|one| one.bridge.trim() == bridge) else {
            let bridges = choices(networks.iter().map(|one| &one.bridge));
            return Err(self.refusal(format!("the bridge {bridge} of net{index}"), bridges));
        };
        let Some(vlans) = &network.vlans else {
            return Ok(());
        };
        let tag = nic.get("tag").unwrap_or("0");
        let what = match nic.get("trunks") {
            Some(trunks) => format!("the trunks {trunks}"),
            None if vlans.iter().any(|vlan| vlan.to_string() == tag) => return Ok(()),
            None => format!("the VLAN {tag}"),
        };
        Err(self.refusal(format!("{what} of net{index} on {bridge}"), choices(vlans)))
    }

    fn listed(self, kind: &str, name: &str, list: &Option<Vec<String>>) -> Result<(), Problem> {
        match list {
            Some(list) if !list.iter().any(|one| one.trim() == name.trim()) => {
                Err(self.refusal(format!("the {kind} {}", name.trim()), choices(list)))
            }
            _ => Ok(()),
        }
    }

    fn refusal(self, what: impl Display, fix: impl Display) -> Problem {
        let message = format!(
            "the ProxmoxIdentity {} does not allow {what}: {fix}",
            self.name
        );
        Problem::new(Reason::NotAllowed, message)
    }
}

fn disk_storages(config: &VmConfig) -> impl Iterator<Item = String> {
    let disks = config.drives().filter(|(_, drive)| drive.is_disk());
    disks.filter_map(|(_, drive)| Some(drive.volume()?.storage().to_string()))
}

fn choices(allowed: impl IntoIterator<Item = impl ToString>) -> String {
    let allowed = Vec::from_iter(allowed.into_iter().map(|one| one.to_string()));
    match allowed.is_empty() {
        true => "it allows none".into(),
        false => format!("use {}", allowed.join(" or ")),
    }
}

fn distinct(checks: impl IntoIterator<Item = Result<(), Problem>>) -> Vec<Problem> {
    let mut faults = Vec::new();
    for fault in checks.into_iter().filter_map(Result::err) {
        if !faults.contains(&fault) {
            faults.push(fault);
        }
    }
    faults
}
