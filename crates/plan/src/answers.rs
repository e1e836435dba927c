//! What one pass has read. An answer is found only by the query that it was given to.

use std::collections::{BTreeMap, BTreeSet};

use capve_proxmox_types::{
    DatacenterFirewall, FirewallOptions, FirewallRule, IpSet, NodeName, ReplicationJob, Version,
    VmConfig, VmId, VolumeId,
};
use capve_seed::Format;

use crate::orphan::MarkedVm;
use crate::placement::PlacementFacts;
use crate::relocation::Move;
use crate::separation::HaRules;
use crate::{
    Assigned, HaEntries, HaSetup, HostVolume, OwnedVm, Placement, Power, Problem, Query, Vm,
};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Answer {
    Vm(Vm),
    Spare(Vm),
    /// With whether HA manages the VM.
    Power(Power, bool),
    /// For the queries about tasks, downloads and queues.
    Flag(bool),
    Addresses(Result<Vec<Assigned>, Problem>),
    Format(Result<Format, Problem>),
    /// With the [`crate::recipe`] of the chosen template.
    Placement(VmId, Box<Placement>, Option<String>),
    /// What a listing of disks or files shows.
    Volumes(BTreeSet<HostVolume>),
    Ha(HaSetup),
    HaEntries(Box<HaEntries>),
    /// `None` while the cluster has groups in place of rules.
    HaRules(Option<Box<HaRules>>),
    Move(Move),
    Pool(Option<String>),
    DatacenterFirewall(DatacenterFirewall),
    FirewallOptions(FirewallOptions),
    FirewallRules(Vec<FirewallRule>),
    IpSets(Vec<IpSet>),
    Equipment(Box<PlacementFacts>),
    Version(Version),
    FreeVmid(VmId),
    Unfreed(Vec<VolumeId>),
    Replication(Vec<ReplicationJob>),
    Namesakes(Vec<MarkedVm>),
    /// The recipe of each copy of the template, and [`crate::placement::host_to_leave`].
    Recipes(BTreeMap<VmId, String>, Option<NodeName>),
    Config(VmConfig),
}

#[derive(Clone, Debug, Default)]
pub struct Answers(Vec<(Query, Answer)>);

impl Answers {
    /// A listing also answers a query for a part of what was listed.
    pub(crate) fn to(&self, query: &Query) -> Option<&Answer> {
        let covers = |asked: &Query| match (asked, query) {
            (Query::Volumes(all), Query::Volumes(part)) => all.is_superset(part),
            (Query::Files(all), Query::Files(part)) => all.is_superset(part),
            _ => asked == query,
        };
        let found = self.0.iter().find(|(asked, _)| covers(asked));
        found.map(|(_, answer)| answer)
    }

    pub(crate) fn insert(&mut self, query: Query, answer: Answer) {
        self.forget(|asked| match (asked, &query) {
            // A machine is in one queue at a time.
            (Query::Admission(_), Query::Admission(_)) => true,
            // A task may have ended, or a guest come, meanwhile. So the VM is read last.
            (Query::Vm(_), Query::LockTask { .. } | Query::GuestTask(..) | Query::Volumes(_)) => {
                true
            }
            _ => *asked == query,
        });
        self.0.push((query, answer));
    }

    pub(crate) fn forget(&mut self, is_stale: impl Fn(&Query) -> bool) {
        self.0.retain(|(query, _)| !is_stale(query));
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Query, Answer)> {
        self.0.iter()
    }

    /// What stands at the record's VMID, if that was read.
    pub fn vm(&self) -> Option<&Vm> {
        self.iter().find_map(|(_, answer)| match answer {
            Answer::Vm(vm) => Some(vm),
            _ => None,
        })
    }

    pub fn owned_vm(&self) -> Option<&OwnedVm> {
        match self.vm()? {
            Vm::Ours(vm) => Some(vm),
            _ => None,
        }
    }

    /// The VM's power state, if that was read.
    pub fn power(&self) -> Option<&Power> {
        self.iter().find_map(|(_, answer)| match answer {
            Answer::Power(power, _) => Some(power),
            _ => None,
        })
    }
}
