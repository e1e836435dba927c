//! The privileges that a token needs for given machines and images, and where.
//!
//! A need names the narrowest path that is known. What a manifest leaves to Proxmox, such as the
//! template's storage, is needed on the path above, and is met by a grant anywhere below that.
//!
//! In Proxmox an entry on a deeper path replaces what the path would inherit. So every set of
//! privileges that is given out here repeats those that it would otherwise cut off.

use std::collections::{BTreeMap, BTreeSet};

use capve_api::fields::{self, ALLOCATE, CLONE, CONSOLE, MAPPING, Privilege, SDN, SPACE};
use capve_api::{ProxmoxIdentitySpec, ProxmoxImageSpec};
use capve_proxmox_types::{Permissions, VmId};

use crate::vm_spec::bridge_and_tag;
use crate::{Template, VmSpec, pci};

const ROOT: &str = "/";
const GUESTS: &str = "/vms";
const POOLS: &str = "/pool";
const STORAGES: &str = "/storage";
const NETWORKS: &str = "/sdn";
const MAPPINGS: &str = "/mapping/pci";

/// The storage for ISO images that every new host has.
pub const STOCK_STORAGE: &str = "local";

/// What every VM needs, beside the `VM.Config` privileges that the table of fields names.
const ON_EVERY_VM: [Privilege; 4] = [
    ALLOCATE,
    ("VM.Config.CDROM", "attach the seed"),
    ("VM.Config.Cloudinit", "replace a cloud-init drive"),
    ("VM.PowerMgmt", "start and stop VMs"),
];
const SEE_STORAGE: Privilege = ("Datastore.Audit", "see the storage");

/// One privilege on one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub path: String,
    pub privilege: &'static str,
    /// Completes "needed to".
    pub purpose: &'static str,
    instead: Vec<Instead>,
}

/// Another grant that meets a need.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Instead {
    On(String, &'static str),
    AnywhereIn(&'static str),
}

/// Privileges by ACL path.
pub type Grants = BTreeMap<String, BTreeSet<&'static str>>;

#[derive(Clone, Debug)]
pub struct Needs {
    major_version: u32,
    needs: Vec<Need>,
    pools: BTreeSet<String>,
    template_pool: Option<String>,
    /// Bridges that are granted without their VLANs.
    untagged: BTreeSet<String>,
    /// The Proxmox user that is capve's alone, if it is not the usual one.
    pub user: Option<String>,
}

impl Needs {
    /// What it takes to look at a Proxmox VE of this major version.
    pub fn new(major_version: u32) -> Self {
        let mut needs = Self {
            major_version,
            needs: Vec::new(),
            pools: BTreeSet::new(),
            template_pool: None,
            untagged: BTreeSet::new(),
            user: None,
        };
        needs.add(ROOT, ("Sys.Audit", "see quorum, tasks and HA"), []);
        needs.add("/nodes", ("Sys.Audit", "see the hosts' capacity"), []);
        needs.add(GUESTS, ("VM.Audit", "see every guest"), []);
        needs.under(STORAGES, None, ("Datastore.Audit", "see storages"));
        needs
    }

    /// Lets the machines that are added from here on be cloned only from the members of `pool`.
    pub fn clone_only_from(&mut self, pool: &str) {
        self.template_pool = Some(pool.into());
        self.pools.insert(pool.into());
    }

    pub fn template_pool(&self) -> Option<&str> {
        self.template_pool.as_deref()
    }

    /// What it takes to make templates in the pool of templates, if there is one.
    pub fn making_templates(&mut self) {
        if let Some(pool) = self.template_pool.clone() {
            self.guests(Some(&pool));
        }
    }

    /// What a machine needs, migration aside. `templates` is empty if they are not known.
    pub fn machine(&mut self, desired: &VmSpec, templates: &[Template]) {
        let (spec, pool) = (desired.spec, desired.pool());
        self.guests(pool);
        self.files(desired.cluster.seed_storage.as_deref(), "keep seeds");
        if templates.is_empty() {
            // A token that may change every guest gains nothing by a grant for each template.
            let named = desired.template_id().unwrap_or_default();
            self.cloning(named.filter(|_| pool.is_some() && self.template_pool.is_none()));
            self.disks(desired.storage());
            self.bridge(None, None);
        }
        for template in templates {
            self.cloning(Some(template.vmid));
            let disks = (template.config.drives()).filter(|(_, drive)| drive.is_disk());
            for volume in disks.filter_map(|(_, drive)| drive.volume()) {
                let own = volume.storage().as_str();
                self.under(STORAGES, Some(own), SEE_STORAGE);
                self.disks(desired.storage().or(Some(own)));
            }
            for (_, nic) in template.config.nics() {
                self.bridge(nic.bridge(), nic.get("tag"));
            }
            for device in pci::in_config(&template.config) {
                self.pci(Some(&device.mapping));
            }
        }
        for device in spec.network_devices() {
            if let (bridge @ Some(_), tag) = bridge_and_tag(device) {
                self.bridge(bridge, tag.as_deref());
            }
        }
        for volume in spec.additional_volumes() {
            if let Some(storage) = volume.storage.as_deref() {
                self.disks(Some(storage));
            }
        }
        for device in &spec.pci_devices {
            self.pci(Some(&device.mapping));
        }
        if desired.high_availability().is_some() {
            self.high_availability();
        }
        if desired.uses_dhcp() {
            self.agent(pool);
        }
    }

    /// What any machine or image within the fence needs, with `files` as the storage for seeds and
    /// downloads. PCI mappings are granted only if they are listed.
    pub fn identity(&mut self, fence: &ProxmoxIdentitySpec, files: &str) {
        let pool = fence.pool.as_deref().map(str::trim);
        self.guests(pool);
        self.files(Some(files), "keep seeds");
        for storage in each(&fence.storages) {
            self.disks(storage.map(String::as_str));
            self.migration(pool, storage.map(String::as_str));
        }
        for network in each(&fence.networks) {
            let bridge = network.map(|network| network.bridge.trim());
            for vlan in each(network.map_or(&None, |network| &network.vlans)) {
                let tag = vlan.filter(|vlan| **vlan != 0).map(ToString::to_string);
                self.bridge(bridge, tag.as_deref());
                if let (Some(bridge), Some(0)) = (bridge, vlan) {
                    (self.untagged).insert(format!("{NETWORKS}/zones/localnetwork/{bridge}"));
                }
            }
        }
        for mapping in fence.pci_mappings.iter().flatten() {
            self.pci(Some(mapping));
        }
        match fence.template_ids() {
            Some(ids) => {
                for vmid in ids.iter().filter_map(|id| VmId::new(*id).ok()) {
                    self.cloning(Some(vmid));
                }
            }
            None => self.cloning(None),
        }
        if fence.allows_images() {
            self.downloads(Some(files));
            self.on_guests(pool, CLONE, None);
        }
    }

    /// Whether a grant on `path` has to hold below it too.
    pub fn propagates(&self, path: &str) -> bool {
        // Propagated to /nodes, `Sys.Console` would open every host's shell.
        path != ROOT && !self.untagged.contains(path)
    }

    /// `import_storage` is the storage for the download, if that is known.
    pub fn image(&mut self, spec: &ProxmoxImageSpec, import_storage: Option<&str>) {
        let pool = spec.pool.as_deref().map(str::trim);
        self.guests(pool.filter(|pool| !pool.is_empty()));
        self.disks(Some(&spec.storage));
        if let Some(bridge) = spec.hardware.as_ref().and_then(|all| all.bridge.as_ref()) {
            self.bridge(Some(bridge.trim()), None);
        }
        self.downloads(import_storage.or(spec.import_storage.as_deref()));
    }

    pub fn downloads(&mut self, storage: Option<&str>) {
        self.files(storage, "download images");
        let older = Instead::On(ROOT.into(), "Sys.Modify");
        self.add("/nodes", ("Sys.AccessNetwork", "download images"), [older]);
    }

    /// `stopover` is the storage that holds the clone on the template's host, if that is known.
    pub fn migration(&mut self, pool: Option<&str>, stopover: Option<&str>) {
        self.on_guests(pool, ("VM.Migrate", "move a clone to its host"), None);
        let purpose = "hold a clone until it moves";
        self.under(STORAGES, stopover, ("Datastore.AllocateSpace", purpose));
    }

    pub fn agent(&mut self, pool: Option<&str>) {
        self.on_agent(pool, ("VM.GuestAgent.Audit", "learn DHCP addresses"));
    }

    /// Optional: it only improves the report on a late Node.
    pub fn agent_files(&mut self, pool: Option<&str>) {
        self.on_agent(pool, ("VM.GuestAgent.FileRead", "explain a late Node"));
    }

    pub fn high_availability(&mut self) {
        self.add(ROOT, CONSOLE, []);
    }

    pub fn pci(&mut self, mapping: Option<&str>) {
        self.under(MAPPINGS, mapping, MAPPING);
    }

    /// The pools that the guests join, each after those that it is nested in.
    pub fn pools(&self) -> BTreeSet<&str> {
        let mut all = BTreeSet::new();
        for pool in &self.pools {
            let ends = pool.match_indices('/').map(|(end, _)| end);
            all.extend(ends.chain([pool.len()]).filter_map(|end| pool.get(..end)));
        }
        all
    }

    pub fn paths(&self) -> BTreeSet<&str> {
        self.needs.iter().map(|need| need.path.as_str()).collect()
    }

    /// The least ACL that meets every need.
    pub fn grants(&self) -> Grants {
        let granted_on = |path: &str, own: bool| -> BTreeSet<_> {
            let applies = |need: &&Need| {
                (is_above(&need.path, path) && self.propagates(&need.path))
                    || (own && need.path == path)
            };
            let needs = self.needs.iter().filter(applies);
            needs.map(|need| need.privilege).collect()
        };
        let paths = self.paths().into_iter();
        paths
            .filter(|path| granted_on(path, true) != granted_on(path, false))
            .map(|path| (path.into(), granted_on(path, true)))
            .collect()
    }

    pub fn unmet(&self, permissions: &Permissions) -> Vec<&Need> {
        let needs = self.needs.iter();
        needs.filter(|need| !need.is_met(permissions)).collect()
    }

    /// What to grant on `path` to meet its needs, without cutting off what the token inherits
    /// there, or will once the needs above are met.
    pub fn remedy<'a>(&self, path: &str, permissions: &'a Permissions) -> BTreeSet<&'a str> {
        let belongs = |need: &&Need| {
            need.path == path || (is_above(&need.path, path) && !need.is_met(permissions))
        };
        let needed = self.needs.iter().filter(belongs).map(|need| need.privilege);
        // What does not propagate is not inherited, and would be widened by a grant that does.
        let reach = match path {
            ROOT => ROOT.into(),
            _ => format!("{path}/any"),
        };
        let named = permissions.0.values().flat_map(BTreeMap::keys);
        let mut remedy: BTreeSet<_> = named.map(String::as_str).collect();
        remedy.retain(|privilege| permissions.allows(&reach, privilege));
        for privilege in needed {
            remedy.insert(privilege);
        }
        remedy
    }

    fn guests(&mut self, pool: Option<&str>) {
        let of_fields = (fields::MACHINE.iter().flat_map(|field| field.privileges))
            .filter(|(name, _)| name.starts_with("VM.Config."));
        for privilege in BTreeSet::from_iter(of_fields.chain(&ON_EVERY_VM)) {
            self.on_guests(pool, *privilege, None);
        }
        if let Some(pool) = pool {
            let purpose = "see the pool and its members";
            self.add(&format!("/pool/{pool}"), ("Pool.Audit", purpose), []);
            self.pools.insert(pool.into());
        }
    }

    fn cloning(&mut self, template: Option<VmId>) {
        let (path, instead) = match (template, &self.template_pool) {
            // Proxmox adds to a guest's own path what its pool grants.
            (Some(vmid), _) => (format!("{GUESTS}/{vmid}"), Vec::new()),
            (None, Some(pool)) => (
                format!("{POOLS}/{pool}"),
                vec![Instead::On(GUESTS.into(), CLONE.0)],
            ),
            (None, None) => (
                GUESTS.into(),
                [GUESTS, POOLS].map(Instead::AnywhereIn).into(),
            ),
        };
        self.add(&path, CLONE, instead);
    }

    fn disks(&mut self, storage: Option<&str>) {
        self.under(STORAGES, storage, SEE_STORAGE);
        self.under(STORAGES, storage, SPACE);
    }

    /// `Datastore.Allocate` opens every volume of a storage, so it is never asked for on them all.
    fn files(&mut self, storage: Option<&str>, purpose: &'static str) {
        let path = format!("{STORAGES}/{}", storage.unwrap_or(STOCK_STORAGE).trim());
        for privilege in [
            "Datastore.Audit",
            "Datastore.AllocateTemplate",
            "Datastore.Allocate",
        ] {
            let any = storage.is_none().then_some(Instead::AnywhereIn(STORAGES));
            self.add(&path, (privilege, purpose), any);
        }
    }

    /// A name other than `vmbrN` may be a vnet's, whose path depends on its zone.
    fn bridge(&mut self, name: Option<&str>, tag: Option<&str>) {
        let tag = tag.map(|tag| format!("/{tag}")).unwrap_or_default();
        let local = name.filter(|name| name.starts_with("vmbr"));
        let path = local.map(|name| format!("zones/localnetwork/{name}{tag}"));
        self.under(NETWORKS, path.as_deref(), SDN);
    }

    /// Proxmox VE 8 has one privilege for all that the agent does.
    fn on_agent(&mut self, pool: Option<&str>, privilege: Privilege) {
        match self.major_version {
            ..=8 => self.on_guests(pool, ("VM.Monitor", privilege.1), None),
            _ => self.on_guests(pool, privilege, Some("VM.GuestAgent.Unrestricted")),
        }
    }

    /// `wider` is another privilege that includes this one.
    fn on_guests(&mut self, pool: Option<&str>, privilege: Privilege, wider: Option<&'static str>) {
        let path = pool.map_or_else(|| GUESTS.into(), |pool| format!("/pool/{pool}"));
        let on_all = [Some(privilege.0), wider].into_iter().flatten();
        let on_all = on_all.map(|privilege| Instead::On(GUESTS.into(), privilege));
        let here = wider.map(|wider| Instead::On(path.clone(), wider));
        self.add(&path, privilege, on_all.chain(here));
    }

    fn under(&mut self, top: &'static str, name: Option<&str>, privilege: Privilege) {
        match name {
            Some(name) => self.add(&format!("{top}/{}", name.trim()), privilege, []),
            None => self.add(top, privilege, [Instead::AnywhereIn(top)]),
        }
    }

    fn add(&mut self, path: &str, needed: Privilege, instead: impl IntoIterator<Item = Instead>) {
        let (privilege, purpose) = needed;
        let instead: Vec<_> = instead.into_iter().collect();
        let mut needs = self.needs.iter_mut();
        match needs.find(|need| need.path == path && need.privilege == privilege) {
            Some(need) => need.instead.retain(|other| instead.contains(other)),
            None => self.needs.push(Need {
                path: path.into(),
                privilege,
                purpose,
                instead,
            }),
        }
    }
}

impl Need {
    fn is_met(&self, permissions: &Permissions) -> bool {
        holds(permissions, &self.path, self.privilege)
            || self.instead.iter().any(|instead| match instead {
                Instead::On(path, privilege) => holds(permissions, path, privilege),
                Instead::AnywhereIn(top) => permissions.0.iter().any(|(path, held)| {
                    (path == top || is_above(top, path)) && held.contains_key(self.privilege)
                }),
            })
    }
}

/// Each entry of a list, or one `None` if it is left out and so allows anything.
fn each<T>(list: &Option<Vec<T>>) -> impl Iterator<Item = Option<&T>> {
    (list.iter().flatten().map(Some)).chain(list.is_none().then_some(None))
}

/// A grant on all guests or all hosts is of use only if it reaches each of them.
fn holds(permissions: &Permissions, path: &str, privilege: &str) -> bool {
    match path {
        GUESTS | "/nodes" => permissions.allows(&format!("{path}/any"), privilege),
        _ => permissions.allows(path, privilege),
    }
}

/// False for `/`, whose privileges are needed only on `/` itself and need not propagate.
fn is_above(upper: &str, lower: &str) -> bool {
    lower
        .strip_prefix(upper)
        .is_some_and(|rest| rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn needs(spec: serde_json::Value) -> Needs {
        let (spec, cluster) = (serde_json::from_value(spec).unwrap(), Default::default());
        let mut needs = Needs::new(9);
        needs.machine(&VmSpec::new("a", &spec, &cluster), &[]);
        needs
    }

    fn holding(grants: &Grants, propagate: bool) -> Permissions {
        let entry = |held: &BTreeSet<&str>| {
            let held = held.iter();
            held.map(|name| (name.to_string(), propagate)).collect()
        };
        let paths = grants.iter();
        Permissions(
            paths
                .map(|(path, held)| (path.clone(), entry(held)))
                .collect(),
        )
    }

    #[test]
    fn a_pool_confines_writes_and_deeper_entries_repeat_what_they_cut_off() {
        let needs = needs(json!({"templateID": 9000, "pool": "k8s", "storage": "ceph"}));
        let grants = needs.grants();
        assert_eq!(grants["/vms"], ["VM.Audit"].into());
        assert_eq!(grants["/vms/9000"], ["VM.Audit", "VM.Clone"].into());
        assert_eq!(grants["/storage"], ["Datastore.Audit"].into());
        assert!(grants["/pool/k8s"].contains("VM.Allocate"));
        assert!(needs.unmet(&holding(&grants, true)).is_empty());
    }

    #[test]
    fn an_image_needs_its_own_bridge_without_a_tag() {
        let spec = json!({
            "clusterName": "a", "url": "https://images.example/a.qcow2", "checksum": "",
            "storage": "ceph", "hardware": {"bridge": "vmbr7"},
        });
        let mut needs = Needs::new(9);
        needs.image(&serde_json::from_value(spec).unwrap(), None);
        assert!(needs.grants()["/sdn/zones/localnetwork/vmbr7"].contains("SDN.Use"));
    }

    #[test]
    fn a_nested_pool_comes_after_its_parents() {
        let needs = needs(json!({"pool": "a/b/c"}));
        assert_eq!(Vec::from_iter(needs.pools()), ["a", "a/b", "a/b/c"]);
    }

    #[test]
    fn a_remedy_repeats_what_is_inherited_and_widens_nothing() {
        let needs = needs(json!({"templateID": 9000, "pool": "k8s"}));
        let grants = Grants::from([(ROOT.into(), ["VM.Backup"].into())]);
        let (inherited, confined) = (holding(&grants, true), holding(&grants, false));
        assert_eq!(
            needs.remedy("/vms/9000", &inherited),
            ["VM.Audit", "VM.Backup", "VM.Clone"].into()
        );
        assert_eq!(needs.remedy("/vms", &confined), ["VM.Audit"].into());
    }

    #[test]
    fn a_grant_on_all_guests_must_propagate_and_then_serves_for_a_pool() {
        let wide = needs(json!({"templateID": 9000})).grants();
        let pooled = needs(json!({"templateID": 9000, "pool": "k8s"}));
        let unmet = pooled.unmet(&holding(&wide, true));
        assert!(matches!(unmet[..], [need] if need.privilege == "Pool.Audit"));
        let unmet = pooled.unmet(&holding(&wide, false));
        assert!(unmet.iter().any(|need| need.privilege == "VM.Audit"));
    }
}
