//! The names that earlier releases used. Nothing else in the project uses them.

use std::sync::Arc;

use capve_plan::placement::PlacementFacts;
use capve_plan::{Inventory, Problem, QueueId, Record, Template, VmSpec};
use capve_proxmox::VmId;
use tokio::sync::SemaphorePermit;

use crate::{Connection, Memory, Permit};

impl Connection {
    #[deprecated(note = "use `placement_facts`")]
    pub async fn survey(
        &self,
        subject: &VmSpec<'_>,
        record: &Record,
        inventory: Arc<Inventory>,
    ) -> Result<PlacementFacts, Problem> {
        self.placement_facts(subject, record, inventory).await
    }

    #[deprecated(note = "use `placement_facts_for`")]
    pub async fn survey_for(
        &self,
        subject: &VmSpec<'_>,
        record: &Record,
        templates: Vec<Template>,
        inventory: Arc<Inventory>,
    ) -> Result<PlacementFacts, Problem> {
        self.placement_facts_for(subject, record, templates, inventory)
            .await
    }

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
