//! The HA rule by which Proxmox itself keeps a group's VMs on different hosts.
//!
//! Such a rule is strict: HA leaves a member down rather than put it beside another. So it holds
//! only VMs that are apart already, and only so many that each has a spare host to go to.

use std::collections::BTreeSet;

use capve_proxmox_types::{HaName, HaRule, HaSeparation, NodeName, VmId};
use sha2::{Digest, Sha256};

use crate::hardware::invalid;
pub use crate::record::SeparationRecord;
pub use crate::vm_spec::Peer;
use crate::{HaProgress, Problem, Record};

impl SeparationRecord {
    /// The namespace is part of it, so that no record can name another's rule.
    pub(crate) fn rule_name(&self, record: &Record) -> Result<HaName, Problem> {
        let digest = Sha256::digest(format!("{}/{}", record.namespace, self.group));
        let digest = hex::encode(Vec::from_iter(digest.into_iter().take(12)));
        HaName::new(format!("capve-apart-{digest}")).map_err(invalid("highAvailability"))
    }
}

impl Peer {
    /// Only a record that names the group will take its VM out of the rule again. While its HA
    /// settings change it stays out, since the rule could make Proxmox refuse them.
    pub fn of(record: &Record, group: &str, host: &str) -> Option<Self> {
        let is_steady =
            record.ha == Some(HaProgress::Registered) && record.ha_settings.iter().count() == 1;
        let peer = Self {
            vmid: record.vmid?,
            host: NodeName::new(host).ok()?,
        };
        (is_steady && record.separation.as_ref()?.group == group).then_some(peer)
    }
}

#[derive(Debug, Default)]
pub struct Hosts<'a> {
    /// Up, and not cordoned.
    pub usable: BTreeSet<&'a NodeName>,
    pub down: BTreeSet<&'a NodeName>,
}

/// What HA has that bears on a group's rule.
#[derive(Clone, Debug, Default)]
pub struct HaRules {
    pub separation: Option<HaSeparation>,
    pub confinements: Vec<HaRule>,
    pub managed: BTreeSet<VmId>,
    pub in_maintenance: BTreeSet<NodeName>,
}

impl HaRules {
    /// The VMs that the rule should hold.
    pub fn members(&self, peers: &[Peer], hosts: &Hosts) -> BTreeSet<VmId> {
        let Hosts { usable, down } = hosts;
        let is_usable =
            |host: &NodeName| usable.contains(host) && !self.in_maintenance.contains(host);
        let confinement = |peer: &Peer| {
            self.confinements
                .iter()
                .find(|rule| rule.vms.contains(&peer.vmid))
        };
        let may_run = |peer: &Peer, host: &NodeName| {
            is_usable(host) && confinement(peer).is_none_or(|rule| rule.nodes.contains_key(host))
        };
        // Proxmox ignores both rules of a member whose hosts have several priorities.
        let is_plain = |peer: &Peer| {
            confinement(peer).is_none_or(|rule| {
                BTreeSet::from_iter(rule.nodes.values().map(|it| it.unwrap_or(0))).len() == 1
            })
        };
        let is_member = |peer: &Peer| {
            self.separation
                .as_ref()
                .is_some_and(|rule| rule.vms.contains(&peer.vmid))
        };
        // The rule steers the recovery of one member. A second might find the spare host taken.
        let recovering = peers
            .iter()
            .find(|peer| is_member(peer) && down.contains(&peer.host));
        let mut candidates = Vec::from_iter(
            peers
                .iter()
                .filter(|peer| may_run(peer, &peer.host))
                .chain(recovering),
        );
        candidates.retain(|peer| self.managed.contains(&peer.vmid) && is_plain(peer));
        candidates.sort_by_key(|peer| (!is_member(peer), peer.vmid));
        let mut members: Vec<&Peer> = Vec::new();
        for peer in candidates {
            members.push(peer);
            let taken = BTreeSet::from_iter(members.iter().map(|member| &member.host));
            let has_spare =
                |member: &&Peer| usable.difference(&taken).any(|host| may_run(member, host));
            if taken.len() < members.len() || !members.iter().all(has_spare) {
                members.pop();
            }
        }
        let vms = members.iter().map(|member| member.vmid);
        vms.filter(|_| members.len() > 1).collect()
    }

    /// The write that leaves the rule `name` with these members. One with fewer than two is deleted.
    pub(crate) fn edit(&self, name: HaName, mut vms: BTreeSet<VmId>) -> Option<HaSeparation> {
        if vms.len() < 2 {
            vms.clear();
        }
        let present = self.separation.as_ref();
        let is_done = present.map_or(vms.is_empty(), |rule| rule.vms == vms && !vms.is_empty());
        let digest = present.and_then(|rule| rule.digest.clone());
        (!is_done).then_some(HaSeparation { name, vms, digest })
    }
}
