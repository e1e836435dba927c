//! Which Machines the strategy `Replace` marks for remediation, and when.
//!
//! Their owners then drain and replace them, within their own limits. Marking many at once would
//! make a MachineHealthCheck stop all remediation, so a group is never short of more than a few.

use capve_api::capi::{HEALTH_CHECKED, Machine, REMEDIATE_ANNOTATION, REMEDIATED};

/// A Machine on the host.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub machine: &'a Machine,
    pub is_control_plane: bool,
    /// The other Machines of its control plane or pool.
    pub group: &'a [&'a Machine],
    /// Whether it is allowed a host that is not cordoned.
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
                "its replacement would have no host: allow another, in its failure domain if it has one",
            )
        } else if machine.node_name().is_none() {
            Verdict::Wait("its Node has yet to join")
        } else if machine.condition(HEALTH_CHECKED).is_none() {
            Verdict::Refuse(
                "no MachineHealthCheck covers its Machine: add one, or delete the Machine",
            )
        } else if short.count() >= limit {
            Verdict::Wait("other machines of its group are being replaced, or are not healthy")
        } else {
            Verdict::Mark
        }
    }
}
