//! Carries out the planner's steps on Proxmox. It knows nothing of Kubernetes.
//!
//! | Module | Job |
//! |---|---|
//! | `site` | What all machines on one Proxmox cluster share: the pollers, reservations and storage queues |
//! | `connection` | One token's way into a site, and the reads that are made with it |
//! | `driver` | Takes one VM's steps, and keeps its record through a [`RecordStore`] |
//! | `clock` | The time that timers run on |
//!
//! A caller gets a [`Site`] from [`Sites`], opens a [`Connection`] to it, and runs a [`Driver`] for
//! each pass over a VM. No pass waits for Proxmox's tasks: the site's pollers call the VM's [`Wake`]
//! when one ends, and send [`News`] when the inventory changes.

mod clock;
mod connection;
mod driver;
mod renamed;
mod site;

pub use clock::Clock;
pub use connection::{Connection, Found, Holders, client};
pub use driver::{Bootstrap, Driver, Halt, Memory, RecordStore, Setting};
pub use site::{News, Permit, Progress, Site, Sites, StorageQueues, Subscribers, Task, Wake};
