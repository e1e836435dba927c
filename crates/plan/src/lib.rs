//! Every decision of capve, without I/O.
//!
//! A machine's life is a few [`Track`]s. Each maps a [`World`] to the next [`Step`]; the caller
//! carries that out and asks again. The other modules are the decisions that the tracks rest on.

pub mod address;
mod admission;
pub mod adoption;
pub mod boot;
mod capacity;
mod claims;
mod clone;
pub mod dhcp;
mod guest;
pub mod hardware;
mod identity;
pub mod image;
mod inventory;
mod marks;
pub mod node;
pub mod orphan;
mod ownership;
pub mod pace;
pub mod pci;
pub mod placement;
pub mod privileges;
mod proof;
mod purpose;
mod reason;
mod record;
pub mod reservation;
pub mod seed_drive;
mod seed_name;
pub mod standing;
mod step;
mod subject;
mod template;
mod track;
pub mod vmid;

pub use admission::{Lane, LaneId, Lesson, Load, Pacer};
pub use capacity::capacity;
pub use claims::{
    AddressSource, Assigned, NicAddress, WantedClaim, device_of_claim, wanted_claims,
};
pub use clone::{clone_request, recipe};
pub use guest::{GuestSettings, planned_network};
pub use identity::derived_uuid;
pub use inventory::{Guest, Host, Inventory, Storage};
pub use marks::{Marks, Notes, Owner, OwnerKind, TAG, refuses_tag};
pub use ownership::{OwnedVm, Vm, description, examine};
pub use proof::{Evidence, Rival, prove};
pub use purpose::{diagnose, host_down};
pub use reason::{Problem, Reason};
pub use record::{
    HaProgress, HostStorage, HostVolume, Placement, Record, SeedRecord, TOMBSTONE_RECORD,
};
pub use step::{Action, HaSetup, Look, Power, Purpose, Retry, Seen, Step, Wait, Witnessed, World};
pub use subject::Subject;
pub use template::{Template, TemplateQuery};
pub use track::Track;
