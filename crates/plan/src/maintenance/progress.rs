//! Each machine's part in a maintenance, and what they add up to.

use capve_api::{MachineProgress, MaintenanceState, ProxmoxMachine};
use capve_proxmox_types::NodeName;

use super::{Cordon, Order};
use crate::{Problem, Reason, Record};

const NAMED_MACHINES: usize = 3;

/// A machine on the maintenance's site.
#[derive(Clone, Copy, Debug)]
pub struct Resident<'a> {
    pub record: &'a Record,
    /// Where its VM was last seen. `None` while it has none or no status, and once the VM is lost.
    pub host: Option<&'a str>,
    /// Where the inventory has its VMID, if its status may be out of date.
    pub listed: Option<&'a str>,
    pub is_lost: bool,
    pub is_paused: bool,
    pub is_deleting: bool,
    /// What the machine itself reports as standing in its way.
    pub obstacle: Option<&'a Problem>,
}

impl Resident<'_> {
    /// A VM that has yet to run may be on its way to or from the host.
    pub fn is_on(&self, host: &str) -> bool {
        let record = self.record;
        let placed = record.placement.as_ref().filter(|_| !record.started);
        let is_there = [self.host, self.listed].contains(&Some(host))
            || placed.is_some_and(|placed| placed.host.as_str() == host)
            || (record.moving.as_ref()).is_some_and(|moving| moving.touches(host));
        is_there && !self.is_refused_a_vm()
    }

    /// It has a place and no VM, and is placed afresh before it gets one.
    fn is_refused_a_vm(&self) -> bool {
        use Reason::*;
        let record = self.record;
        let has_none = !record.started
            && record.clone_task.is_none()
            && record.spare.is_none()
            && self.listed.is_none();
        has_none
            && self.obstacle.is_some_and(|problem| {
                matches!(
                    problem.reason,
                    NotAllowed | LimitReached | NoHostFits | WaitingForAddress | AddressesExhausted
                )
            })
    }

    /// `None` if the maintenance does not concern the machine.
    pub fn progress(&self, cordon: &Cordon) -> Option<MachineProgress> {
        use MaintenanceState::*;
        let record = self.record;
        let is_its_host = |host: &NodeName| host.as_str() == cordon.host;
        let was_moved = record.displaced_from.iter().any(is_its_host) && !self.is_lost;
        let is_due = match cordon.order {
            Order::Return => {
                was_moved && (self.host != Some(&cordon.host) || record.moving.is_some())
            }
            Order::Stay | Order::Leave => self.is_on(&cordon.host),
        };
        let (state, message) = match self.obstacle {
            _ if !is_due && (!was_moved || cordon.order == Order::Return) => return None,
            _ if !is_due => (Moved, None),
            _ if self.is_deleting => (Pending, Some("it is being deleted".into())),
            _ if cordon.order == Order::Stay && record.moving.is_none() => (Staying, None),
            _ if self.is_paused => (Blocked, Some("it or its Cluster is paused".into())),
            Some(problem) if !problem.reason.is_progress() => (Blocked, Some(problem.to_string())),
            _ => match &record.moving {
                Some(moving) => (Migrating, Some(format!("to {}", moving.to))),
                None => (
                    Pending,
                    (!record.ran).then(|| "its VM is being made".into()),
                ),
            },
        };
        Some(MachineProgress {
            namespace: record.namespace.clone(),
            name: record.name.clone(),
            vmid: record.vmid.map(u32::from),
            host: self.listed.or(self.host).unwrap_or(&cordon.host).into(),
            state,
            message,
        })
    }
}

/// The line of a machine whose record or site is unknown, if its status has it on the host of a site
/// with one of these names.
pub fn unplaceable(
    machine: &ProxmoxMachine,
    host: &str,
    site_names: &[&str],
) -> Option<MachineProgress> {
    let status = machine.status.as_ref()?;
    let is_there = status.proxmox_node.as_deref() == Some(host)
        && status.vm_status.as_deref() != Some("lost")
        && (status.site.as_deref()).is_none_or(|site| site_names.contains(&site));
    is_there.then(|| MachineProgress {
        namespace: machine.metadata.namespace.clone().unwrap_or_default(),
        name: machine.metadata.name.clone().unwrap_or_default(),
        vmid: machine.spec.vmid(),
        host: host.into(),
        state: MaintenanceState::Blocked,
        message: Some("capve does not look after its VM at present: see its conditions".into()),
    })
}

/// The machines that have yet to leave, or to return.
pub fn remaining(all: &[MachineProgress]) -> impl Iterator<Item = &MachineProgress> {
    all.iter()
        .filter(|one| one.state != MaintenanceState::Moved)
}

/// Why the host is not drained, if it is not.
pub fn verdict(cordon: &Cordon, all: &[MachineProgress]) -> Option<Problem> {
    let (host, count) = (&cordon.host, remaining(all).count());
    let is_in = |state| move |one: &&MachineProgress| one.state == state;
    let blocked = Vec::from_iter(all.iter().filter(is_in(MaintenanceState::Blocked)));
    let (reason, mut message) = match cordon.order {
        Order::Return => (
            Reason::Returning,
            format!("machines yet to return to {host}: {count}"),
        ),
        _ if count == 0 => return None,
        _ if all.iter().filter(is_in(MaintenanceState::Staying)).count() == count => (
            Reason::Cordoned,
            format!("machines that stay on {host}: {count}"),
        ),
        _ if blocked.len() == count => (
            Reason::DrainBlocked,
            format!("machines that cannot leave {host}: {count}"),
        ),
        _ => (
            Reason::Draining,
            format!("machines yet to leave {host}: {count}"),
        ),
    };
    for one in blocked.iter().take(NAMED_MACHINES) {
        let why = one.message.as_deref().unwrap_or_default();
        message += &format!(". {}/{}: {why}", one.namespace, one.name);
    }
    if cordon.order == Order::Return && !blocked.is_empty() {
        message += ". To leave them where they are, set spec.returnMachines to false";
    }
    Some(Problem::new(reason, message))
}
