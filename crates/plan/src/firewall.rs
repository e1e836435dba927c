//! The next write that brings a VM's firewall to its manifest.
//!
//! capve's rules, sets and entries carry a comment, and the others stay. What is new is added before
//! what is old goes, so that traffic which both allow is never cut.

use std::collections::BTreeSet;
use std::net::IpAddr;

use capve_api::ranges::{parse_address, parse_network};
use capve_api::{Firewall, FirewallPolicy, validate};
use capve_proxmox_types::{
    ConfigUpdate, FirewallEdit, FirewallOptions, FirewallRule, IpSet, IpSetEntry, Nic, VmConfig,
};
use ipnet::IpNet;
use serde_json::json;

use crate::claims::short_digest;
use crate::hardware::invalid;
use crate::{Problem, Reason, VmSpec};

/// VMs carry it, so it never changes.
const COMMENT: &str = "Managed by capve";

/// What is read in one query. A write changes only one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirewallPart {
    Options,
    Rules,
    IpSets,
}

impl FirewallPart {
    pub(crate) fn of(edit: &FirewallEdit) -> Self {
        use FirewallEdit::*;
        match edit {
            SetOptions { .. } => Self::Options,
            AddGroup { .. } | MoveRule { .. } | RemoveRule { .. } => Self::Rules,
            AddSet { .. }
            | RenameSet { .. }
            | RemoveSet { .. }
            | AddEntry { .. }
            | RemoveEntry { .. } => Self::IpSets,
        }
    }
}

/// A digest of all that the manifests say of the firewall. A guest's own addresses never change.
pub(crate) fn digest(desired: &VmSpec, firewall: &Firewall) -> String {
    let all = json!([
        firewall,
        virtual_address(desired),
        Vec::from_iter(exempt_nics(desired))
    ]);
    short_digest(&all.to_string())
}

/// A machine that has run is not validated as a whole, and the webhook may be off.
pub(crate) fn check(desired: &VmSpec) -> Result<(), Problem> {
    let mut faults = validate::machine(desired.spec).into_iter();
    let fault = faults.find(|fault| fault.path.starts_with("spec.firewall"));
    fault.map_or(Ok(()), |fault| {
        Err(Problem::new(Reason::InvalidSpec, fault.to_string()))
    })
}

/// The control plane's address, on a machine that may come to hold it.
fn virtual_address(desired: &VmSpec) -> Option<IpAddr> {
    let endpoint = desired
        .endpoint
        .filter(|_| desired.role == Some("control-plane"))?;
    parse_address(&endpoint.host)
}

fn exempt_nics<'a>(desired: &VmSpec<'a>) -> impl Iterator<Item = u16> + use<'a> {
    let devices = desired.spec.network_devices().iter();
    let exempt = devices.filter(|device| device.firewall == Some(false));
    exempt.filter_map(|device| device.index().map(u16::from))
}

fn filtered_nics(desired: &VmSpec, config: &VmConfig) -> Vec<(u16, Nic)> {
    let is_filtered = |(index, _): &(u16, Nic)| exempt_nics(desired).all(|exempt| exempt != *index);
    config.nics().filter(is_filtered).collect()
}

/// Traffic passes the firewall only on a NIC that says so.
pub(crate) fn nics(desired: &VmSpec, config: &VmConfig) -> Result<ConfigUpdate, Problem> {
    let mut update = ConfigUpdate::new();
    for (index, mut nic) in filtered_nics(desired, config) {
        if nic.flag("firewall") != Some(true) {
            (nic.set("firewall", 1))
                .and_then(|()| update.set(format!("net{index}"), nic))
                .map_err(invalid("firewall"))?;
        }
    }
    Ok(update)
}

pub(crate) fn options(desired: &VmSpec, present: &FirewallOptions) -> Option<FirewallEdit> {
    let mut values = match desired.firewall() {
        None => vec![("enable", "0")],
        Some(asked) => vec![
            ("enable", "1"),
            (
                "policy_in",
                asked.policy_in.unwrap_or(FirewallPolicy::Drop).as_str(),
            ),
            (
                "policy_out",
                asked.policy_out.unwrap_or(FirewallPolicy::Accept).as_str(),
            ),
        ],
    };
    // Proxmox's schema and its code disagree on the default.
    values.extend((desired.firewall().is_some() && desired.uses_dhcp()).then_some(("dhcp", "1")));
    values.retain(|(name, value)| present.values.get(*name).map_or("0", String::as_str) != *value);
    let digest = present.digest.clone();
    (!values.is_empty()).then_some(FirewallEdit::SetOptions { values, digest })
}

/// Each group has one rule, below that of the group before it. Rules move only to get there.
pub(crate) fn rules(groups: &[String], present: &[FirewallRule]) -> Option<FirewallEdit> {
    let own = || present.iter().filter(|rule| is_own(&rule.comment));
    let mut kept = Vec::new();
    // A new rule goes to the top, so the last comes first.
    for group in groups.iter().rev() {
        match own().rfind(|rule| rule.is_enabled && rule.group.as_ref() == Some(group)) {
            Some(rule) => kept.insert(0, rule),
            None => {
                let group = group.clone();
                return Some(FirewallEdit::AddGroup {
                    group,
                    comment: COMMENT,
                });
            }
        }
    }
    let mut pairs = kept.iter().zip(kept.iter().skip(1));
    if let Some((first, next)) = pairs.find(|(first, next)| next.position < first.position) {
        return Some(FirewallEdit::MoveRule {
            position: next.position,
            before: first.position.saturating_add(1),
            digest: next.digest.clone(),
        });
    }
    let spare = own().find(|rule| !kept.contains(rule))?;
    Some(FirewallEdit::RemoveRule {
        position: spare.position,
        digest: spare.digest.clone(),
    })
}

/// What the IP filter of each NIC is to hold.
#[derive(Default)]
pub(crate) struct IpFilters {
    nics: Vec<u16>,
    sources: BTreeSet<IpNet>,
    /// Whether a NIC without a set needs one.
    is_on: bool,
    /// Before the first start, every entry that is not capve's is the template's own address.
    is_new: bool,
}

impl IpFilters {
    pub(crate) fn of(
        desired: &VmSpec,
        config: &VmConfig,
        options: &FirewallOptions,
        addresses: Vec<IpAddr>,
        is_new: bool,
    ) -> Self {
        let asked = desired.firewall().and_then(|all| all.ip_filter.as_ref());
        let ranges = asked.iter().flat_map(|filter| &filter.allowed_ranges);
        let own = addresses.into_iter().chain(virtual_address(desired));
        let sources = own
            .map(IpNet::from)
            .chain(ranges.filter_map(|text| block(text)));
        Self {
            nics: filtered_nics(desired, config)
                .into_iter()
                .map(|(index, _)| index)
                .collect(),
            sources: sources.collect(),
            // With this option, a NIC without a set may send from no address at all.
            is_on: asked.is_some() || options.values.get("ipfilter").is_some_and(|on| on == "1"),
            is_new,
        }
    }

    /// A set filters by existing, so someone else's is filled even if the manifest asks for none.
    pub(crate) fn next_edit(&self, present: &[IpSet]) -> Option<FirewallEdit> {
        let named = |name: &str| present.iter().find(|set| set.name == name);
        let mut used = Vec::new();
        for index in &self.nics {
            let (name, draft) = (format!("ipfilter-net{index}"), format!("capve-net{index}"));
            let edit = match (named(&name), named(&draft)) {
                (Some(set), _) if self.is_on || !is_own(&set.comment) => {
                    used.push(set);
                    self.next_entry(set)
                }
                _ if !self.is_on => None,
                // An empty one would cut the guest off, so it gets its name once it is full.
                (_, Some(set)) => self.next_entry(set).or(Some(FirewallEdit::RenameSet {
                    from: draft,
                    to: name,
                })),
                (_, None) => Some(FirewallEdit::AddSet {
                    name: draft,
                    comment: COMMENT,
                }),
            };
            if edit.is_some() {
                return edit;
            }
        }
        let spare = (present.iter()).find(|set| is_own(&set.comment) && !used.contains(set))?;
        let name = spare.name.clone();
        Some(FirewallEdit::RemoveSet { name })
    }

    fn next_entry(&self, set: &IpSet) -> Option<FirewallEdit> {
        let present = BTreeSet::from_iter(set.entries.iter().filter_map(|one| block(&one.cidr)));
        if let Some(missing) = self.sources.difference(&present).next() {
            return Some(FirewallEdit::AddEntry {
                set: set.name.clone(),
                cidr: missing.to_string(),
                comment: COMMENT,
            });
        }
        let is_spare = |entry: &&IpSetEntry| {
            (self.is_new || is_own(&entry.comment))
                && block(&entry.cidr).is_none_or(|one| !self.sources.contains(&one))
        };
        Some(FirewallEdit::RemoveEntry {
            set: set.name.clone(),
            cidr: set.entries.iter().find(is_spare)?.cidr.clone(),
        })
    }
}

/// Proxmox stores a block without its host bits.
fn block(text: &str) -> Option<IpNet> {
    parse_network(text).map(|block| block.trunc())
}

fn is_own(comment: &Option<String>) -> bool {
    comment.as_deref() == Some(COMMENT)
}
