//! Every decision of capve, without I/O.
//!
//! A machine's life is a few [`Track`]s. Each maps a [`World`] to the next [`Step`]; the caller
//! carries that out and asks again. The other modules are the decisions that the tracks rest on.

mod action_kind;
pub mod address;
pub mod adoption;
pub mod backoff;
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
pub mod origin;
pub mod orphan;
mod ownership;
pub mod pci;
pub mod placement;
pub mod privileges;
mod proof;
mod reason;
mod record;
mod renamed;
pub mod reservation;
pub mod seed_drive;
mod seed_name;
mod step;
mod storage_queue;
mod template;
mod track;
mod vm_spec;
pub mod vmid;

pub use action_kind::{diagnose, host_down};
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
pub use reason::{Problem, Reason};
pub use record::{
    HaProgress, HostStorage, HostVolume, Placement, Record, SeedRecord, TOMBSTONE_RECORD,
};
#[allow(deprecated)]
pub use renamed::root::*;
pub use step::{
    Action, ActionKind, HaSetup, Power, Query, Retry, Seen, Step, Wait, Witnessed, World,
};
pub use storage_queue::{Load, LockPacer, Queue, QueueId, TaskEnd};
pub use template::{Template, TemplateQuery};
pub use track::Track;
pub use vm_spec::VmSpec;
