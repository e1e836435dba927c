//! What the controller remembers of each machine. A restart loses it, which costs only time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use capve_api::ProxmoxMachine;
use capve_plan::{Problem, Reason, Record};
use futures::channel::mpsc;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;

use super::dhcp::Leases;
use super::nodes::Notes;
use crate::connection::Wake;
use crate::driver::Memory;

pub(super) type Wakes = mpsc::UnboundedReceiver<ObjectRef<ProxmoxMachine>>;

pub(super) struct States {
    /// By UID, so that a new machine never meets a namesake's state.
    all: Mutex<HashMap<String, Arc<tokio::sync::Mutex<State>>>>,
    wakes: mpsc::UnboundedSender<ObjectRef<ProxmoxMachine>>,
    /// The UIDs of the machines whose turn in the audit has come.
    doubted: Mutex<HashSet<String>>,
    pub nodes: Notes,
}

pub(super) struct State {
    wake: Wake,
    memory: Option<Memory>,
    pub leases: Leases,
    /// Why the Node has not joined, once that is worth saying.
    pub missing_node: Option<Problem>,
    /// When this process saw the VM run for the first time.
    pub first_ran: Option<Instant>,
    /// The VM's name when it was last read. An admin may have changed it.
    pub vm_name: Option<String>,
    /// The VM must be read, whatever the inventory says.
    pub is_doubted: bool,
    /// The brief wait that is not worth a write yet, and since when.
    pub unreported: Option<(Reason, Instant)>,
}

impl States {
    pub fn new() -> (Self, Wakes) {
        let (wakes, receiver) = mpsc::unbounded();
        (
            Self {
                all: Mutex::default(),
                wakes,
                doubted: Mutex::default(),
                nodes: Notes::default(),
            },
            receiver,
        )
    }

    pub fn of(&self, machine: &ProxmoxMachine) -> Arc<tokio::sync::Mutex<State>> {
        let new = || {
            let (wakes, reference) = (self.wakes.clone(), ObjectRef::from_obj(machine));
            // Fails only once the controller has stopped.
            let wake = Arc::new(move || drop(wakes.unbounded_send(reference.clone())));
            let state = State {
                wake,
                memory: None,
                leases: Leases::default(),
                missing_node: None,
                first_ran: None,
                vm_name: None,
                is_doubted: false,
                unreported: None,
            };
            Arc::new(tokio::sync::Mutex::new(state))
        };
        self.all
            .lock()
            .entry(machine.uid().unwrap_or_default())
            .or_insert_with(new)
            .clone()
    }

    pub fn wake(&self, machine: &ProxmoxMachine) {
        // Fails only once the controller has stopped.
        let _ = self.wakes.unbounded_send(ObjectRef::from_obj(machine));
    }

    pub fn doubt(&self, machine: &ProxmoxMachine) {
        self.doubted.lock().extend(machine.uid());
    }

    pub fn take_doubt(&self, machine: &ProxmoxMachine) -> bool {
        (machine.uid()).is_some_and(|uid| self.doubted.lock().remove(&uid))
    }

    pub fn forget(&self, machine: &ProxmoxMachine) {
        self.take_doubt(machine);
        self.nodes.forget(machine);
        self.all.lock().remove(&machine.uid().unwrap_or_default());
    }
}

impl State {
    /// `stored` is the machine's record, if it has one. One that is there at first sight is an
    /// earlier manager's.
    pub fn memory(&mut self, stored: Option<&Record>) -> &mut Memory {
        self.memory.get_or_insert_with(|| match stored {
            Some(record) => Memory::resumed(self.wake.clone(), record),
            None => Memory::new(self.wake.clone()),
        })
    }

    pub fn existing_memory(&self) -> Option<&Memory> {
        self.memory.as_ref()
    }

    pub fn leave_queue(&mut self) {
        if let Some(memory) = &mut self.memory {
            memory.leave_queue();
        }
    }

    pub fn end_pass(&mut self) {
        if let Some(memory) = &mut self.memory {
            memory.end_pass();
        }
    }

    pub fn wake(&self) {
        (self.wake)();
    }
}
