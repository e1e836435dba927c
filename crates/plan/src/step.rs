//! The conversation between a track and whoever carries it out.
//!
//! A track is a pure function from a [`World`] to one [`Step`]. It asks for what it needs to know,
//! one look at a time, so a pass costs only the requests that its decision rests on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use capve_api::HighAvailability;
use capve_proxmox_types::{
    CloneRequest, ConfigUpdate, DownloadRequest, HaName, NodeName, PoolId, ReplicationJob, Slot,
    StorageId, Upid, Version, VmConfig, VmId, VmStatus, VolumeId,
};
use capve_seed::Format;

use crate::orphan::MarkedVm;
use crate::placement::PlacementFacts;
use crate::{
    Assigned, GuestSettings, HostVolume, Inventory, OwnedVm, Placement, Problem, QueueId, Reason,
    Record, Vm, VmSpec,
};

#[derive(Clone, Copy)]
pub struct World<'a> {
    pub desired: VmSpec<'a>,
    pub record: &'a Record,
    pub inventory: &'a Inventory,
    pub witnessed: &'a Witnessed,
    pub seen: &'a Seen,
}

/// What this process knows from its own requests. A restart loses it, which costs only time.
#[derive(Clone, Debug, Default)]
pub struct Witnessed {
    /// What the machine's running tasks are for.
    pub running: Vec<ActionKind>,
    /// A request that makes something went unanswered a moment ago, and may yet take effect.
    pub unsettled: bool,
    pub clone_task: Option<Upid>,
    /// The clone's task succeeded, so the VM is whole and in its pool.
    pub cloned: bool,
    pub tried_pool: bool,
    /// The VMID or the host stands in the way: an earlier guest's cloud-init volume has the name
    /// that the clone needs, or the clone's migration keeps failing.
    pub must_start_over: bool,
    /// The disk and its GiB. The config keeps the old size if an earlier try grew the disk and
    /// then failed.
    pub resized: Option<(Slot, u64)>,
    /// A seed name that is recorded, and that nothing was ever sent to.
    pub unused_name: Option<HostVolume>,
    /// The seed whose upload succeeded, and what is in it.
    pub uploaded: Option<(HostVolume, Box<GuestSettings>)>,
    /// Volumes that were deleted, or that capve has reported and given up on.
    pub dealt_with: BTreeSet<HostVolume>,
    /// The VM's HA group or rule is gone.
    pub unconfined: bool,
    /// The image file whose download succeeded, checksum and all.
    pub downloaded: Option<HostVolume>,
    /// Importing that file failed in a way that trying again at once would not cure.
    pub import_failed: bool,
    /// This process has written every version of the record, so it cannot be older than the VM.
    pub is_first_hand: bool,
    /// An unanswered request that goes by the VMID may yet take effect.
    pub vmid_in_doubt: bool,
    /// The actions that Proxmox refused, or whose task failed, at their last try.
    pub failing: HashSet<ActionKind>,
    /// The optional steps that have been tried long enough.
    pub given_up: HashSet<ActionKind>,
    /// The messages of the warnings that were given.
    pub warned: HashSet<String>,
    /// The volumes that a proven VM's config named when it was destroyed.
    pub destroyed_with: BTreeSet<HostVolume>,
    /// Whether the VM's notes were current after the last try to write them.
    pub marked: Option<bool>,
    /// The datacenter does not let the token set capve's tag.
    pub tag_refused: bool,
    /// No change to the VM has failed since its clone, so none is left pending.
    pub nothing_pending: bool,
}

/// The answers to this pass's looks. A write makes them stale, and clears them.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub vm: Option<Vm>,
    pub power: Option<Power>,
    pub lock_has_task: Option<bool>,
    pub addresses: Option<Result<Vec<Assigned>, Problem>>,
    pub format: Option<Result<Format, Problem>>,
    pub placement: Option<(VmId, Placement)>,
    pub admitted: Option<(QueueId, bool)>,
    /// Those of the volumes asked about that exist.
    pub volumes: Option<BTreeSet<HostVolume>>,
    pub ha: Option<HaSetup>,
    pub equipment: Option<PlacementFacts>,
    pub version: Option<Version>,
    pub free_vmid: Option<VmId>,
    /// The files that hosts were asked about, and whether each is being downloaded.
    pub downloading: BTreeMap<HostVolume, bool>,
    /// Comes with `power`.
    pub is_ha_managed: bool,
    /// The ISOs or downloads on the storages that were asked about.
    pub files: Option<BTreeSet<HostVolume>>,
    /// The volumes that the logs of destroys at the VMID name as not freed.
    pub unfreed: Option<Vec<VolumeId>>,
    pub replication: Option<Vec<ReplicationJob>>,
    /// The VMs at other VMIDs that carry the record's UUID.
    pub namesakes: Option<Vec<MarkedVm>>,
    /// The [`crate::recipe`] of each copy of the template that can be read.
    pub recipes: Option<BTreeMap<VmId, String>>,
    /// Comes with `recipes`. See [`crate::placement::host_to_leave`].
    pub host_to_leave: Option<NodeName>,
    pub config_in_effect: Option<VmConfig>,
}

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

/// What Proxmox HA has for one VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HaSetup {
    /// PVE 9 confines by rules, PVE 8 by groups.
    pub uses_rules: bool,
    pub has_resource: bool,
    pub has_confinement: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Query(Query),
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
    Power(NodeName, VmId),
    /// Whether a task of this kind runs on the host. The VM is then read again, as it may have ended.
    LockTask {
        host: NodeName,
        kind: &'static str,
        vmid: Option<VmId>,
    },
    Addresses,
    Format,
    Placement,
    Admission(QueueId),
    /// Which of these exist. The VM is then read again, so its state is the later of the two.
    Volumes(BTreeSet<HostVolume>),
    Ha(VmId, HaName),
    /// The hosts' bridges, and perhaps their PCI mappings.
    Equipment {
        with_devices: bool,
    },
    Version,
    FreeVmid,
    Download(HostVolume),
    /// Whether any task for the VMID runs on one of the hosts. The VM is then read again.
    GuestTask(Vec<NodeName>, VmId),
    /// The ISOs on these storages, or for an image the downloads.
    Files(BTreeSet<(NodeName, StorageId)>),
    Unfreed(NodeName, VmId),
    Replication(VmId),
    Namesakes,
    Recipes,
    /// The config without pending changes.
    ConfigInEffect(NodeName, VmId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Clone(CloneRequest),
    JoinPool(OwnedVm, PoolId),
    Update(OwnedVm, ConfigUpdate, ActionKind),
    Migrate {
        vm: OwnedVm,
        target: NodeName,
        storage: Option<StorageId>,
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

/// What an action is for. Retries, messages and metrics go by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ActionKind {
    Clone,
    JoinPool,
    Configure,
    Migrate,
    AddDisks,
    Resize,
    Upload,
    Attach,
    /// An attach that frees a volume, and so needs the storage's lock.
    ReplaceCloudInit,
    BootOrder,
    Start,
    Autostart,
    Eject,
    ConfineHa,
    RegisterHa,
    Unprotect,
    Stop,
    Destroy,
    DeleteSeed,
    DeleteDisk,
    UnconfineHa,
    Download,
    Import,
    MakeTemplate,
    /// Writes the notes and the tag of a finished VM.
    Mark,
    RemoveHa,
    RemoveReplication,
    /// Listings change nothing, but are retried and given up as actions are.
    ListDisks,
    ListSeeds,
    ListUnfreed,
}

impl Action {
    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Clone(..) => ActionKind::Clone,
            Self::JoinPool(..) => ActionKind::JoinPool,
            Self::Update(_, _, kind) => *kind,
            Self::Migrate { .. } => ActionKind::Migrate,
            Self::Resize { .. } => ActionKind::Resize,
            Self::Upload { .. } => ActionKind::Upload,
            Self::Start(_) => ActionKind::Start,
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
        Self::Query(look)
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self::Act(Box::new(action))
    }
}

impl Seen {
    /// Forgets what a write to Proxmox may have changed.
    pub fn forget_proxmox(&mut self) {
        *self = Self {
            addresses: self.addresses.take(),
            format: self.format.take(),
            ..Self::default()
        };
    }

    pub fn owned_vm(&self) -> Option<&OwnedVm> {
        match &self.vm {
            Some(Vm::Ours(vm)) => Some(vm),
            _ => None,
        }
    }
}

impl HostVolume {
    /// Listings name a linked clone's volume with or without its base, depending on the storage.
    pub fn is(&self, listed: &VolumeId) -> bool {
        (self.volume.storage(), self.volume.file_name()) == (listed.storage(), listed.file_name())
    }
}
