//! What the controller remembers of its machines. A restart loses it, which costs only time.

use std::collections::HashSet;
use std::time::Instant;

use capve_plan::{Problem, Reason};
use parking_lot::Mutex;

use super::dhcp::DhcpLeases;
use super::node_labels::Labelled;
use super::nodes::MissingNodes;
use crate::controllers::harness::ObjectMemory;

pub(super) type MachineMemory = ObjectMemory<State>;

#[derive(Default)]
pub(crate) struct State {
    pub(super) leases: DhcpLeases,
    /// Why the Node has not joined, once that is worth saying.
    pub missing_node: Option<Problem>,
    /// When this process saw the VM run for the first time.
    pub first_ran: Option<Instant>,
    /// The VM's name when it was last read.
    pub vm_name: Option<String>,
    /// The VM must be read, whatever the inventory says.
    pub is_due_for_audit: bool,
    /// The brief wait that is not worth a write yet, and since when.
    pub unreported: Option<(Reason, Instant)>,
}

/// What the work that runs beside the machines' passes leaves for them, by UID.
#[derive(Default)]
pub(crate) struct Inbox {
    pub audits: Mutex<HashSet<Option<String>>>,
    pub(super) missing_nodes: MissingNodes,
    pub(super) labelled: Labelled,
}
