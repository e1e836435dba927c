//! The names that earlier releases used. Nothing else in the project uses them.

#![allow(deprecated)]

/// Old names of the crate root.
pub mod root {
    pub use crate::{
        ActionKind as Purpose, LockPacer as Pacer, Query as Look, Queue as Lane, QueueId as LaneId,
        TaskEnd as Lesson, VmSpec as Subject,
    };

    #[deprecated(note = "use `backoff`")]
    pub mod pace {
        pub use crate::backoff::*;
    }

    #[deprecated(note = "use `origin`")]
    pub mod standing {
        pub use crate::origin::{
            HalfMade, MachineOrigin as Standing, adopted_record, first_record, half_made,
            origin as standing, own_record,
        };
    }
}

/// Old names of [`crate::placement`].
pub mod placement {
    #[deprecated(note = "use `PlacementFacts`")]
    pub type Survey = crate::placement::PlacementFacts;
    #[deprecated(note = "use `SpreadGroup`")]
    pub type Kin = crate::placement::SpreadGroup;
    #[deprecated(note = "use `Reservation`")]
    pub type Tenant = crate::placement::Reservation;
}

impl crate::Action {
    #[deprecated(note = "use `kind`")]
    pub fn purpose(&self) -> crate::ActionKind {
        self.kind()
    }
}
