//! Every decision of capve, without I/O.
//!
//! A VM's life is a few [`Track`]s. A [`Pass`] asks one for its next [`Step`], given the [`VmSpec`],
//! the [`Record`], the [`Inventory`], the [`VmMemory`] and this pass's [`Answers`]. The caller takes
//! the step, reports how it went, and asks again.
//!
//! | Modules | Decide |
//! |---|---|
//! | `pass`, `answers`, `vm_memory`, `backoff` | What a reply proves, and when to try again |
//! | `track`, `step`, `action_kind`, `reason` | The next step, and the words for it |
//! | `record`, `identity`, `marks`, `ownership`, `proof`, `origin`, `adoption`, `orphan` | Whose a VM is |
//! | `site`, `inventory`, `template`, `placement`, `reservation`, `vmid`, `storage_queue` | Where a VM goes, and when |
//! | `access`, `availability`, `effective` | Which site a VM is on, and what differs there |
//! | `fence`, `quota`, `allowance` | What a ProxmoxIdentity allows |
//! | `vm_spec`, `clone`, `hardware`, `boot`, `pci`, `firewall`, `seed_drive`, `seed_name`, `guest`, `hostname` | What is written to it |
//! | `history`, `edits`, `ha_edits` | What an edit changes once it has run |
//! | `maintenance`, `cordon`, `relocation`, `rebalance`, `separation` | When it moves to another host, and what keeps a group apart |
//! | `warm_pool`, `spare` | Which clones are kept ahead of need, and who may take one |
//! | `address`, `claims`, `dhcp` | Its addresses |
//! | `upkeep`, `abandonment`, `node`, `image`, `capacity` | What the controllers make of an outcome |
//! | `privileges` | What the token needs |

pub mod abandonment;
pub mod access;
mod action_kind;
pub mod address;
pub mod adoption;
pub mod allowance;
mod answers;
pub mod availability;
pub mod backoff;
pub mod boot;
mod capacity;
mod claims;
mod clone;
mod cordon;
pub mod dhcp;
mod edits;
pub mod effective;
pub mod fence;
mod firewall;
mod guest;
mod ha_edits;
pub mod hardware;
mod history;
pub mod hostname;
mod identity;
pub mod image;
mod inventory;
pub mod maintenance;
mod marks;
pub mod node;
pub mod origin;
pub mod orphan;
mod ownership;
mod pass;
pub mod pci;
pub mod placement;
pub mod privileges;
mod proof;
pub mod quota;
mod reason;
pub mod rebalance;
mod record;
pub mod relocation;
mod renamed;
pub mod reservation;
pub mod seed_drive;
mod seed_name;
pub mod separation;
pub mod site;
pub mod spare;
mod step;
mod storage_queue;
mod template;
mod track;
pub mod upkeep;
mod vm_memory;
mod vm_spec;
pub mod vmid;
pub mod warm_pool;

pub use action_kind::{ActionKind, diagnose, host_down};
pub use answers::{Answer, Answers};
pub use capacity::capacity;
pub use capve_api::VmSize;
pub use claims::{
    AddressSource, Assigned, NicAddress, WantedClaim, device_of_claim, wanted_claims,
};
pub use clone::{clone_request, recipe};

pub use firewall::FirewallPart;
pub use guest::{GuestSettings, planned_network};
pub use ha_edits::{HaEdit, HaEntries, HaSetup};
pub use history::History;
pub use identity::derived_uuid;
pub use inventory::{Guest, Host, Inventory, Storage};
pub use marks::{Marks, Notes, Owner, OwnerKind, TAG};
pub use ownership::{OwnedVm, Vm, description, examine};
pub use pass::{ConfigView, HaRuleEdit, Pass, TaskResult, VmLookup, ha_rule_edit, is_own_ha_rule};
pub use proof::{Evidence, Rival, prove};
pub use reason::{Problem, Reason};
pub use record::{
    FirewallProgress, HaProgress, HaSettings, HostStorage, HostVolume, LiveSettings, Placement,
    Record, SeedRecord, SpareId, TOMBSTONE_RECORD,
};
#[allow(deprecated)]
pub use renamed::root::*;
pub use step::{Action, Outcome, Power, Query, Retry, Step, Wait};
pub use storage_queue::{Load, LockPacer, Queue, QueueId, TaskEnd};
pub use template::{Template, TemplateQuery};
pub use track::Track;
pub use vm_memory::{Effect, VmMemory};
pub use vm_spec::VmSpec;
