//! What an edit of `highAvailability`, or of the allowed hosts, changes for a VM that is in HA.

use capve_proxmox_types::{HaGroup, HaName, HaNodes, HaResource, HaRule, NodeName, VmId};

use crate::claims::short_digest;
use crate::{HaSettings, History, Inventory, Problem, Record, VmSpec};

/// Proxmox's default for both `max_restart` and `max_relocate`.
const DEFAULT_TRIES: u32 = 1;

type HaHistory = History<Option<HaSettings>>;

impl HaSettings {
    pub(crate) fn of(
        desired: &VmSpec,
        record: &Record,
        inventory: &Inventory,
    ) -> Result<Option<Self>, Problem> {
        let Some(asked) = desired.high_availability() else {
            return Ok(None);
        };
        let (hosts, is_any) = allowed_hosts(desired, record, inventory)?;
        let names = Vec::from_iter(hosts.iter().map(NodeName::as_str)).join(",");
        Ok(Some(Self {
            max_restart: asked.max_restart,
            max_relocate: asked.max_relocate,
            hosts: short_digest(&format!("{is_any} {names}")),
        }))
    }
}

/// The site's hosts that the VM may be on, and whether the manifests would allow any.
pub(crate) fn allowed_hosts(
    desired: &VmSpec,
    record: &Record,
    inventory: &Inventory,
) -> Result<(Vec<NodeName>, bool), Problem> {
    let allowed = desired.allowed_hosts(desired.binding_domain(record))?;
    let is_allowed = |host: &&NodeName| allowed.is_empty() || allowed.contains(&host.as_str());
    let hosts = inventory.hosts.keys().filter(is_allowed).cloned();
    Ok((hosts.collect(), allowed.is_empty()))
}

pub(crate) fn are_hosts_edited(history: &HaHistory) -> bool {
    history.is_edited(|one| one.as_ref().map(|one| &one.hosts))
}

/// What Proxmox HA has for one VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HaSetup {
    /// PVE 9 confines by rules, PVE 8 by groups.
    pub uses_rules: bool,
    pub has_resource: bool,
    pub has_confinement: bool,
}

/// A VM's HA resource, and the group or rule that capve made for it.
#[derive(Clone, Debug, Default)]
pub struct HaEntries {
    pub uses_rules: bool,
    pub resource: Option<HaResource>,
    pub group: Option<HaGroup>,
    pub rule: Option<HaRule>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HaEdit {
    Limits { max_restart: u32, max_relocate: u32 },
    JoinGroup(HaName),
    Group(HaGroup),
    Rule(HaRule),
}

impl HaEntries {
    pub fn setup(&self) -> HaSetup {
        HaSetup {
            uses_rules: self.uses_rules,
            has_resource: self.resource.is_some(),
            has_confinement: self.group.is_some() || self.rule.is_some(),
        }
    }

    /// A limit that the manifest has never had stays as an admin set it.
    pub(crate) fn limits(&self, history: &HaHistory, wanted: &HaSettings) -> Option<HaEdit> {
        let resource = self.resource.as_ref()?;
        let limit = |part: fn(&HaSettings) -> Option<u32>, present: Option<u32>| {
            let is_edited = history.is_edited(|one| one.as_ref().and_then(part));
            let new = if is_edited { part(wanted) } else { present };
            [present, new].map(|tries| tries.unwrap_or(DEFAULT_TRIES))
        };
        let [old_restart, max_restart] = limit(|one| one.max_restart, resource.max_restart);
        let [old_relocate, max_relocate] = limit(|one| one.max_relocate, resource.max_relocate);
        ((old_restart, old_relocate) != (max_restart, max_relocate)).then_some(HaEdit::Limits {
            max_restart,
            max_relocate,
        })
    }

    /// The next write that makes the VM's group or rule hold it to `hosts`. Priorities and other
    /// members stay, and so does a VM that an admin has put in another group.
    pub(crate) fn confinement(&self, vmid: VmId, hosts: &[NodeName]) -> Option<HaEdit> {
        let ranked = |present: &HaNodes| -> HaNodes {
            let rank = |host: &NodeName| (host.clone(), present.get(host).copied().flatten());
            hosts.iter().map(rank).collect()
        };
        if let Some(present) = &self.rule {
            let mut rule = present.clone();
            rule.nodes = ranked(&present.nodes);
            rule.vms.insert(vmid);
            return (rule != *present).then_some(HaEdit::Rule(rule));
        }
        let mut group = self.group.clone()?;
        let nodes = ranked(&group.nodes);
        if nodes != group.nodes {
            group.nodes = nodes;
            return Some(HaEdit::Group(group));
        }
        let is_loose = self.resource.as_ref()?.group.is_none();
        is_loose.then_some(HaEdit::JoinGroup(group.name))
    }
}
