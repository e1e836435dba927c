//! What a track can ask for: a query, a save, an action or a wait.
//!
//! A track asks for what it needs to know, one query at a time, so a pass costs only the requests
//! that its decision rests on.

use std::collections::BTreeSet;
use std::time::Duration;

use capve_api::HighAvailability;
use capve_proxmox_types::{
    CloneRequest, ConfigUpdate, DownloadRequest, FirewallEdit, HaName, HaSeparation, NodeName,
    PoolId, ReplicationJob, Slot, StorageId, VmId, VmStatus,
};
use capve_seed::Format;

use crate::relocation::Goal;
use crate::{
    ActionKind, FirewallPart, GuestSettings, HaEdit, HostVolume, OwnedVm, Problem, QueueId, Reason,
    Record,
};

/// Where a track stands: at its goal, or waiting.
pub type Outcome = Result<Reason, Wait>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Power {
    Running,
    Stopped,
    /// QEMU is there but the guest does not run; Proxmox's word for why, such as `io-error`.
    Halted(String),
}

impl Power {
    pub fn of(status: &VmStatus) -> Self {
        match (status.is_running(), status.qmpstatus.as_deref()) {
            (false, _) => Self::Stopped,
            // A backup starts QEMU to read a stopped VM's disks, and never lets the guest run.
            (true, Some("prelaunch")) if status.lock.as_deref() == Some("backup") => Self::Stopped,
            (true, Some("running") | None) => Self::Running,
            (true, Some(state)) => Self::Halted(state.into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Look(Query),
    /// Store this before going on.
    Save(Box<Record>),
    /// Store this, and note that nothing was ever sent to the seed name that it adds.
    SaveSeedName(Box<Record>, HostVolume),
    Act(Box<Action>),
    /// A task of this machine is running.
    Await(ActionKind),
    Wait(Wait),
    /// Tell a person, and go on.
    Warn(Problem),
    /// The track has reached its goal, which the reason names.
    Done(Reason),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    Vm(VmId),
    /// The same, as the spare that the record names would find it.
    Spare(VmId),
    Power(NodeName, VmId),
    /// Whether a task of this kind runs on the host. The VM is then read again, as it may have ended.
    LockTask {
        host: NodeName,
        kind: &'static str,
        vmid: Option<VmId>,
    },
    Addresses,
    /// The format of the bootstrap data.
    Format,
    /// A host and a VMID, which are then reserved.
    Placement,
    /// Whether the machine is at the front of this queue, which it joins if need be.
    Admission(QueueId),
    /// Which of these exist. The VM is then read again, so its state is the later of the two.
    Volumes(BTreeSet<HostVolume>),
    Ha(VmId, HaName),
    HaEntries(VmId, HaName),
    /// The anti-affinity rule of this name, and all that bears on it.
    HaRules(HaName),
    /// Whether fewer migrations than this are under way on the site.
    MayMigrate(usize),
    /// A host for the VM, on which room is then reserved.
    Destination(Box<OwnedVm>, Goal),
    /// The pool that the VM is in now.
    Pool(VmId),
    DatacenterFirewall,
    Firewall(NodeName, VmId, FirewallPart),
    /// The hosts' bridges, and perhaps their PCI mappings.
    Equipment {
        with_devices: bool,
    },
    Version,
    FreeVmid,
    /// Whether the file is being downloaded.
    Download(HostVolume),
    /// Whether any task for the VMID runs on one of the hosts. The VM is then read again.
    GuestTask(Vec<NodeName>, VmId),
    /// The ISOs on these storages, or for an image the downloads.
    Files(BTreeSet<(NodeName, StorageId)>),
    /// The volumes that the logs of recent destroys at the VMID name as not freed.
    Unfreed(NodeName, VmId),
    Replication(VmId),
    /// The VMs at other VMIDs that carry the record's UUID.
    Namesakes,
    /// What a clone would be made from now, and whether another host would suit it better.
    Recipes,
    /// The config without pending changes.
    ConfigInEffect(NodeName, VmId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Clone(CloneRequest),
    JoinPool(OwnedVm, PoolId),
    MoveToPool(OwnedVm, PoolId),
    LeavePool(OwnedVm, PoolId),
    Update(OwnedVm, ConfigUpdate, ActionKind),
    Migrate {
        vm: OwnedVm,
        target: NodeName,
        storage: Option<StorageId>,
    },
    /// Migrates a VM that has run.
    Relocate {
        vm: OwnedVm,
        target: NodeName,
        is_live: bool,
        /// The firewall's connections go along.
        with_connections: bool,
    },
    Resize {
        vm: OwnedVm,
        slot: Slot,
        gib: u64,
    },
    /// With `scrubbed`, a seed of that format without the bootstrap data.
    Upload {
        file: HostVolume,
        settings: GuestSettings,
        scrubbed: Option<Format>,
    },
    Start(OwnedVm),
    /// Asks the guest to power off, and gives it so many seconds.
    Shutdown(OwnedVm, u64),
    Stop(OwnedVm),
    Destroy(OwnedVm),
    DeleteSeed(HostVolume),
    /// A disk that outlived its VM.
    DeleteDisk(HostVolume),
    /// A cloud-init volume that outlived its drive.
    DeleteCloudInit(HostVolume),
    AddHaGroup(HaName, Vec<NodeName>),
    AddHaResource {
        vm: OwnedVm,
        group: Option<HaName>,
        settings: HighAvailability,
    },
    AddHaRule {
        vm: OwnedVm,
        name: HaName,
        hosts: Vec<NodeName>,
    },
    UnconfineHa(HaName, VmId),
    EditHa(OwnedVm, HaEdit),
    /// Writes an anti-affinity rule, or deletes one without members.
    Separate(HaSeparation),
    EditFirewall(OwnedVm, FirewallEdit),
    Download(DownloadRequest, HostVolume),
    /// Makes a VM whose disk is filled from a download.
    Import {
        host: NodeName,
        vmid: VmId,
        config: ConfigUpdate,
        pool: Option<PoolId>,
    },
    MakeTemplate(OwnedVm),
    RemoveHa(OwnedVm),
    RemoveReplication(OwnedVm, ReplicationJob),
}

impl Action {
    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Clone(..) => ActionKind::Clone,
            Self::JoinPool(..) => ActionKind::JoinPool,
            Self::MoveToPool(..) | Self::LeavePool(..) => ActionKind::ChangePool,
            Self::EditHa(..) => ActionKind::EditHa,
            Self::EditFirewall(..) => ActionKind::Firewall,
            Self::Update(_, _, kind) => *kind,
            Self::Migrate { .. } => ActionKind::Migrate,
            Self::Relocate { .. } => ActionKind::Relocate,
            Self::Separate(_) => ActionKind::Separate,
            Self::Resize { .. } => ActionKind::Resize,
            Self::Upload { .. } => ActionKind::Upload,
            Self::Start(_) => ActionKind::Start,
            Self::Shutdown(..) => ActionKind::Shutdown,
            Self::Stop(_) => ActionKind::Stop,
            Self::Destroy(_) => ActionKind::Destroy,
            Self::DeleteSeed(_) => ActionKind::DeleteSeed,
            Self::DeleteDisk(_) => ActionKind::DeleteDisk,
            Self::DeleteCloudInit(_) => ActionKind::ReplaceCloudInit,
            Self::AddHaGroup(..) | Self::AddHaRule { .. } => ActionKind::ConfineHa,
            Self::AddHaResource { .. } => ActionKind::RegisterHa,
            Self::UnconfineHa(..) => ActionKind::UnconfineHa,
            Self::Download(..) => ActionKind::Download,
            Self::Import { .. } => ActionKind::Import,
            Self::MakeTemplate(_) => ActionKind::MakeTemplate,
            Self::RemoveHa(_) => ActionKind::RemoveHa,
            Self::RemoveReplication(..) => ActionKind::RemoveReplication,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub problem: Problem,
    pub retry: Retry,
}

/// When to look again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// A watch, the inventory or a task will say when.
    OnEvent,
    After(Duration),
    Backoff,
}

impl Retry {
    pub fn sooner(self, other: Self) -> Self {
        match (self, other) {
            (Self::After(one), Self::After(other)) => Self::After(one.min(other)),
            (Self::After(delay), _) | (_, Self::After(delay)) => Self::After(delay),
            (Self::OnEvent, Self::OnEvent) => Self::OnEvent,
            _ => Self::Backoff,
        }
    }
}

impl Wait {
    /// As often as Proxmox's statistics change.
    pub const RECHECK: Duration = Duration::from_secs(10);

    /// For a read that failed. An error without a known cause is retried ever more slowly.
    pub fn for_failed_read(problem: Problem) -> Self {
        match problem.reason {
            Reason::ProxmoxError => Self {
                problem,
                retry: Retry::Backoff,
            },
            _ => problem.into(),
        }
    }

    pub fn on_event(problem: Problem) -> Self {
        Self {
            problem,
            retry: Retry::OnEvent,
        }
    }
}

/// A problem that nobody will announce the end of.
impl From<Problem> for Wait {
    fn from(problem: Problem) -> Self {
        Self {
            problem,
            retry: Retry::After(Self::RECHECK),
        }
    }
}

impl From<Problem> for Step {
    fn from(problem: Problem) -> Self {
        Self::Wait(problem.into())
    }
}

impl From<Query> for Step {
    fn from(look: Query) -> Self {
        Self::Look(look)
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self::Act(Box::new(action))
    }
}
