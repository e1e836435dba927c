//! The names that earlier releases used. Nothing else in the project uses them.

use capve_plan::QueueId;
use capve_proxmox::VmId;
use tokio::sync::SemaphorePermit;

use crate::{Connection, Memory, Permit};

impl Connection {
    #[deprecated(note = "the driver takes its own permits")]
    pub fn take_turn(&self) -> Option<SemaphorePermit<'_>> {
        self.calls.free.try_acquire().ok()
    }

    #[deprecated(note = "use `Site::note_freed`")]
    pub fn note_freed(&self, vmid: VmId) {
        self.site().note_freed(vmid);
    }

    #[deprecated(note = "use `Site::reserve`")]
    pub fn was_just_freed(&self, vmid: VmId) -> bool {
        self.site()
            .reserve(|all, now| all.was_just_freed(vmid, now))
    }
}

impl Permit {
    #[deprecated(note = "use `queue`")]
    pub fn lane(&self) -> &QueueId {
        self.queue()
    }
}

impl Memory {
    #[deprecated(note = "use `VmMemory::forget_attempts`")]
    pub fn forgive(&mut self) {
        self.vm.forget_attempts();
    }
}
