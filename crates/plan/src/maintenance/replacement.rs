//! Which Machines the strategy `Replace` marks for remediation, and when.
//!
//! Their owners then drain and replace them, within their own limits. Marking many at once would
//! make a MachineHealthCheck stop all remediation, so a group is never short of more than a few.

use capve_api::AntiAffinity;
use capve_api::capi::{HEALTH_CHECKED, Machine, REMEDIATE_ANNOTATION, REMEDIATED};

use capve_proxmox_types::NodeName;

use crate::{Guest, Inventory, Record, VmSpec};

/// A Machine on the host.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub machine: &'a Machine,
    pub is_control_plane: bool,
    /// The other Machines of its control plane or pool.
    pub group: &'a [&'a Machine],
    /// How many Machines its group should have, if that is known.
    pub replicas: Option<usize>,
    /// See [`has_other_host`].
    pub has_other_host: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Mark,
    /// With its owner's words, if there are any.
    UnderWay(Option<String>),
    Wait(&'static str),
    Refuse(&'static str),
}

/// Whether a new machine like this one is allowed a host that is up and not cordoned. The others of
/// its group are on the hosts `taken`.
pub fn has_other_host(
    desired: &VmSpec,
    record: &Record,
    inventory: &Inventory,
    taken: &[&str],
) -> bool {
    let Ok(allowed) = desired.allowed_hosts(desired.failure_domain) else {
        return false;
    };
    let source =
        (record.placement.as_ref()).and_then(|placed| inventory.guests.get(&placed.template));
    // A VMID names one guest, and a name or a selector also its copies.
    let is_copy = |guest: &Guest, source: &Guest| {
        guest.is_template && guest.name == source.name && desired.spec.template_id.is_none()
    };
    let holds_template = |host: &NodeName| {
        source.is_some_and(|source| {
            source.host == *host
                || (inventory.guests.values())
                    .any(|guest| guest.host == *host && is_copy(guest, source))
        })
    };
    let is_exclusive = desired.spec.anti_affinity() == AntiAffinity::Required;
    inventory.hosts.iter().any(|(name, host)| {
        let is_allowed = match allowed.as_slice() {
            [] => desired.spec.uses_image() || holds_template(name),
            listed => listed.contains(&name.as_str()),
        };
        let is_taken = is_exclusive && taken.contains(&name.as_str());
        is_allowed && !is_taken && !host.is_down() && !desired.is_cordoned(name.as_str())
    })
}

pub fn is_marked(machine: &Machine) -> bool {
    let annotations = machine.metadata.annotations.as_ref();
    annotations.is_some_and(|all| all.contains_key(REMEDIATE_ANNOTATION))
}

fn is_leaving(machine: &Machine) -> bool {
    is_marked(machine) || machine.metadata.deletion_timestamp.is_some()
}

fn is_in_service(machine: &Machine) -> bool {
    let is_failing = machine
        .condition(HEALTH_CHECKED)
        .is_some_and(|check| check.status == "False");
    machine.node_name().is_some() && !is_leaving(machine) && !is_failing
}

impl Candidate<'_> {
    pub fn verdict(&self, max_parallel: usize) -> Verdict {
        let machine = self.machine;
        let mut owners = machine.metadata.owner_references.iter().flatten();
        let short = self.group.iter().filter(|other| !is_in_service(other));
        // One that is gone has no successor for a moment.
        let missing = (self.replicas.unwrap_or_default()).saturating_sub(self.group.len() + 1);
        let limit = if self.is_control_plane {
            1
        } else {
            max_parallel
        };
        if is_leaving(machine) {
            let words = machine.condition(REMEDIATED).map(|it| it.message.clone());
            Verdict::UnderWay(words.filter(|words| !words.is_empty()))
        } else if self.is_control_plane && self.group.is_empty() {
            Verdict::Refuse(
                "it is its cluster's only control plane: use the strategy Migrate, or scale up first",
            )
        } else if !owners.any(|owner| owner.controller == Some(true)) {
            Verdict::Refuse(
                "no control plane or MachineSet owns its Machine, so nothing would replace it",
            )
        } else if !self.has_other_host {
            Verdict::Refuse(
                "its replacement would have no host: list another in allowedNodes, within its failure domain and its anti-affinity",
            )
        } else if machine.node_name().is_none() {
            Verdict::Wait("its Node has yet to join")
        } else if machine.condition(HEALTH_CHECKED).is_none() {
            Verdict::Refuse(
                "no MachineHealthCheck covers its Machine: add one, or delete the Machine",
            )
        } else if short.count() + missing >= limit {
            Verdict::Wait("other machines of its group are being replaced, or are not healthy")
        } else {
            Verdict::Mark
        }
    }
}
