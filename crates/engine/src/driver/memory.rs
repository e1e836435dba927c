//! What this process keeps of one VM between passes. Losing it is always safe.

use std::time::Instant;

use capve_plan::{ActionKind, Record, VmMemory};
use capve_proxmox::Upid;

use crate::site::{Permit, Progress, Task, Wake};

pub struct Memory {
    /// The planner's part.
    pub vm: VmMemory,
    pub(super) held: Held,
}

/// What a VM holds on its site.
pub(super) struct Held {
    pub wake: Wake,
    /// The start of the planner's time.
    pub origin: Instant,
    pub tasks: Vec<(ActionKind, Task)>,
    pub permit: Option<Permit>,
    /// The present pass has a use for the permit.
    pub keeps_permit: bool,
}

impl Memory {
    /// For a VM for which nothing was ever sent.
    pub fn new(wake: Wake) -> Self {
        let held = Held {
            wake,
            origin: Instant::now(),
            tasks: Vec::new(),
            permit: None,
            keeps_permit: false,
        };
        Self {
            vm: VmMemory::new(),
            held,
        }
    }

    /// For a VM that an earlier manager may have been in the middle of.
    pub fn resumed(wake: Wake, record: &Record) -> Self {
        Self {
            vm: VmMemory::resumed(record),
            ..Self::new(wake)
        }
    }

    /// Gives up the VM's place in a storage's queue.
    pub fn leave_queue(&mut self) {
        self.held.permit = None;
    }

    /// Call it after every pass, however that ended. A pass that never reached a track, or failed on
    /// the way, must not hold up the queue.
    pub fn end_pass(&mut self) {
        if !std::mem::take(&mut self.held.keeps_permit) {
            self.leave_queue();
        }
    }

    /// The task that the VM waits for, and how far it is.
    pub fn task(&self) -> Option<(&Upid, Option<u8>)> {
        Some((&self.held.tasks.first()?.1.upid, self.held.percent()))
    }
}

impl Held {
    pub fn percent(&self) -> Option<u8> {
        match self.tasks.first()?.1.progress() {
            Progress::Running { percent } => percent,
            _ => None,
        }
    }
}
