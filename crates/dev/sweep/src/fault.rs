//! The calls that capve makes, the ways to break one, and which way fits which call.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The verb of an event on a Kubernetes watch.
pub const EVENT: &str = "event";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Api {
    Kubernetes,
    Proxmox,
}

/// A kind of request, such as `POST /nodes/{node}/qemu/{vmid}/clone` or `patch proxmoxmachines`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Call {
    pub api: Api,
    pub target: String,
    pub verb: String,
}

impl Call {
    pub fn new(api: Api, verb: &str, target: &str) -> Self {
        let (verb, target) = (verb.into(), target.into());
        Self { api, target, verb }
    }

    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "GET" | "get" | "list" | "watch" | EVENT)
    }

    pub fn is_clone(&self) -> bool {
        self.target.ends_with("/clone")
    }

    pub fn is_create(&self) -> bool {
        self.verb == "POST" && self.target.ends_with("/qemu")
    }

    pub fn is_stop(&self) -> bool {
        self.target.ends_with("/status/stop")
    }

    pub fn is_destroy(&self) -> bool {
        self.verb == "DELETE" && self.target.ends_with("/{vmid}")
    }

    /// Whether capve asks with this what stands at a VMID.
    pub fn is_lookup(&self) -> bool {
        self.verb == "GET" && (self.target.ends_with("/config") || self.target.ends_with("/nextid"))
    }

    /// Whether Proxmox answers this from data that lags.
    pub fn lags(&self) -> bool {
        self.target == "/cluster/resources" || self.target.contains("/tasks")
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.target)
    }
}

/// What a clean run shows about one occurrence of a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    pub starts_task: bool,
    /// The very same question had been answered before.
    pub repeated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Fault {
    /// `kill -9`, and the call never arrives.
    CrashBefore,
    /// `kill -9`, and the call is carried out.
    CrashAfter,
    ReplyLost,
    /// A 5xx in place of the call.
    Refused,
    /// A 5xx, although the call is carried out.
    FailedAfter,
    /// Proxmox repeats an old answer, or a watch falls behind.
    Stale,
    MissedEvent,
    StatusErased,
    TaskFails,
    TaskFailsMidway,
    TaskKilled,
    LockTimesOut,
    CloneWithoutDisks,
    DiskLeftBehind,
    /// A 596 at once, and the call is carried out later.
    Late,
    /// `kill -9`, and the call is carried out later.
    CrashLate,
}

/// The table's columns, each under two lines of heading.
pub const COLUMNS: [(Fault, [&str; 2]); 10] = [
    (Fault::CrashBefore, ["crash", "before"]),
    (Fault::CrashAfter, ["crash", "after"]),
    (Fault::ReplyLost, ["reply", "lost"]),
    (Fault::Refused, ["5xx", "before"]),
    (Fault::FailedAfter, ["5xx", "after"]),
    (Fault::Late, ["lands", "late"]),
    (Fault::TaskFails, ["task", "fails"]),
    (Fault::Stale, ["stale", "read"]),
    (Fault::MissedEvent, ["missed", "event"]),
    (Fault::StatusErased, ["status", "erased"]),
];

impl Fault {
    pub const ALL: [Self; 16] = [
        Self::CrashBefore,
        Self::CrashAfter,
        Self::ReplyLost,
        Self::Refused,
        Self::FailedAfter,
        Self::Stale,
        Self::MissedEvent,
        Self::StatusErased,
        Self::TaskFails,
        Self::TaskFailsMidway,
        Self::TaskKilled,
        Self::LockTimesOut,
        Self::CloneWithoutDisks,
        Self::DiskLeftBehind,
        Self::Late,
        Self::CrashLate,
    ];

    /// The column that counts it: all the ways in which a task fails share one, and so do
    /// the late ones.
    pub fn column(self) -> Self {
        let has_its_own = COLUMNS.iter().any(|(fault, _)| *fault == self);
        match self {
            _ if has_its_own => self,
            Self::CrashLate => Self::Late,
            _ => Self::TaskFails,
        }
    }

    pub fn is_crash(self) -> bool {
        matches!(self, Self::CrashBefore | Self::CrashAfter | Self::CrashLate)
    }

    /// Why this cannot happen to `call`, if it cannot.
    pub fn misfit(self, call: &Call, traits: Traits) -> Option<Gap> {
        let unless = |fits: bool, gap| (!fits).then_some(gap);
        match self {
            Self::Stale | Self::MissedEvent if call.verb == EVENT => None,
            _ if call.verb == EVENT => Some(Gap::NotARequest),
            Self::MissedEvent => Some(Gap::NotAnEvent),
            Self::Stale if call.is_write() => Some(Gap::NotARead),
            Self::Stale if call.api == Api::Kubernetes => Some(Gap::ReadsAreCurrent),
            Self::Stale if call.target.ends_with("/nextid") => Some(Gap::NeedsPartition),
            Self::Stale => unless(traits.repeated, Gap::AskedOnce),
            Self::Late | Self::CrashLate => {
                unless(call.api == Api::Proxmox && call.is_write(), Gap::NotLate)
            }
            Self::CloneWithoutDisks => unless(call.is_clone(), Gap::NoTask),
            Self::DiskLeftBehind => unless(call.is_destroy(), Gap::NoTask),
            Self::LockTimesOut => unless(call.is_clone() || call.is_destroy(), Gap::NoTask),
            Self::TaskFails | Self::TaskFailsMidway | Self::TaskKilled => {
                unless(traits.starts_task, Gap::NoTask)
            }
            _ => None,
        }
    }
}

/// Why a cell of the table is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    NotARequest,
    NotAnEvent,
    NotARead,
    ReadsAreCurrent,
    NeedsPartition,
    AskedOnce,
    NoTask,
    NotLate,
    Recovery,
    Sampled,
    Unexplained,
}

impl Gap {
    pub fn mark_and_meaning(self) -> (&'static str, &'static str) {
        match self {
            Self::NotARequest => ("e", "an event is no request: it can only be late or lost"),
            Self::NotAnEvent => ("-", "only an event can be missed: see the `event` rows"),
            Self::NotARead => ("w", "a write is not a read"),
            Self::ReadsAreCurrent => (
                "k",
                "Kubernetes answers these reads with current data; caches lag in the `event` rows",
            ),
            Self::NeedsPartition => (
                "p",
                "stale only on a host that is cut off, which the mixes do",
            ),
            Self::AskedOnce => ("o", "asked once, so there is no older answer"),
            Self::NoTask => ("t", "the call starts no task"),
            Self::NotLate => ("l", "only writes to Proxmox are made to land late"),
            Self::Recovery => (
                "r",
                "made only after a race or another fault, so it is broken only by chance",
            ),
            Self::Sampled => ("s", "left out of this short sweep"),
            Self::Unexplained => ("?", "UNEXPLAINED: the fault should have fired"),
        }
    }
}

/// Someone other than capve, or an accident.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Actor {
    /// Another client takes the machine's VMID while it is free.
    TakesVmid,
    /// An admin deletes the VM, and another client takes its VMID.
    Replaces,
    Migrates,
    Renames,
    Stops,
    Locks,
    Protects,
    Deletes,
    HostDown,
    HostCutOff,
    QuorumLost,
    CopiesMachine,
    CopiesTombstone,
    CopiesImage,
    RestoresWithStatus,
    RestoresWithoutStatus,
    /// An admin clones the VM.
    Clones,
    /// An admin restores the VM to another VMID, and keeps the original.
    RestoresBeside,
    /// An admin restores the VM to another VMID, and removes the original.
    RestoresInstead,
    /// corosync stops on the host of the first URL.
    CorosyncStops,
    HostHangs,
    UploadsCutOff,
    ListingsFail,
    BacksUp,
    Hibernates,
    FailsInHa,
    Replicates,
    /// capve knows one host's URL only.
    OneUrl,
    SlowListings,
    TagRefused,
    /// The default site stops answering.
    SiteLost,
    /// A tenant asks for what its identity does not allow.
    Trespasses,
}

/// What happens at a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mishap {
    Fault(Fault),
    Actor(Actor),
}
