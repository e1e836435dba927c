//! What one process knows of one VM from its own requests. A restart loses it, which costs only
//! time. All times count from the moment at which it was made.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use capve_proxmox_types::{Error, ErrorKind, FirewallEdit, NodeName, Slot, Upid};
use capve_seed::Format;

use crate::{
    ActionKind, GuestSettings, HostVolume, Problem, Record, Retry, SpareId, Wait, backoff,
};

/// How long a request that got no answer may still take effect. Proxmox gives up forwarding one
/// after 30 s, and one that it took may run for a while longer.
const LATE_REQUESTS: Duration = Duration::from_secs(60);
/// The attempts at an action are forgotten once it has not been needed for this long.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(120);
/// An optional step that was given up is tried again after this long.
const GIVEN_UP_FOR: Duration = Duration::from_mins(30);

#[derive(Clone, Debug, Default)]
pub struct VmMemory {
    /// This process has written every version of the record, so it cannot be older than the VM.
    pub(crate) is_first_hand: bool,
    /// A hash of the record as this process last wrote or found it.
    pub(crate) stored: Option<u64>,
    /// Where the VM was last seen, or is about to be.
    pub(crate) host: Option<NodeName>,
    pub(crate) format: Option<Format>,
    pub(crate) running: Vec<Running>,
    /// A clone that an earlier manager began, and that this one has yet to follow.
    pub(crate) inherited_clone: Option<Upid>,
    pub(crate) clone_task: Option<Upid>,
    /// The clone's task succeeded, so the VM is whole and in its pool.
    pub(crate) cloned: bool,
    pub(crate) tried_pool: bool,
    /// The write that takes the record's spare was sent.
    pub(crate) tried_spare: bool,
    /// The spares that turned out not to be had, whatever their pool still says.
    pub(crate) missed_spares: Vec<SpareId>,
    /// No change to the VM has failed since its clone, so none is left pending.
    pub(crate) nothing_pending: bool,
    /// The VMID or the host stands in the way: an earlier guest's cloud-init volume has the name
    /// that the clone needs, or the clone's migration keeps failing.
    pub(crate) must_start_over: bool,
    pub(crate) failed_migrations: u32,
    /// The hosts that the VM or its earlier clones could not be moved to, the latest last.
    pub(crate) unreached: Vec<NodeName>,
    /// The disk and its GiB. The config keeps the old size if an earlier try grew the disk and
    /// then failed.
    pub(crate) resized: Option<(Slot, u64)>,
    /// A seed name that is recorded, and that nothing was ever sent to.
    pub(crate) unused_name: Option<HostVolume>,
    /// The seed whose upload succeeded, and what is in it.
    pub(crate) uploaded: Option<(HostVolume, Box<GuestSettings>)>,
    /// The image file whose download succeeded, checksum and all.
    pub(crate) downloaded: Option<HostVolume>,
    /// Importing that file failed in a way that trying again at once would not cure.
    pub(crate) import_failed: bool,
    /// Volumes that were deleted, or that capve has reported and given up on.
    pub(crate) dealt_with: BTreeSet<HostVolume>,
    /// The volumes that a proven VM's config named when it was destroyed.
    pub(crate) destroyed_with: BTreeSet<HostVolume>,
    /// The last write to the VM's firewall.
    pub(crate) firewall_edit: Option<Box<FirewallEdit>>,
    /// When that was sent. An earlier manager may have sent one just before this one began.
    pub(crate) firewall_changed: Duration,
    /// When the guest was first asked to shut down.
    pub(crate) shutdown_began: Option<Duration>,
    /// When Proxmox accepted the record's move. For an HA resource that only queues it.
    pub(crate) move_requested: Option<Duration>,
    /// The VM's HA group or rule is gone.
    pub(crate) unconfined: bool,
    /// Whether the VM's notes were current after the last try to write them.
    pub(crate) marked: Option<bool>,
    /// The datacenter does not let the token set capve's tag.
    pub(crate) tag_refused: bool,
    /// The messages of the warnings that were given.
    pub(crate) warned: HashSet<String>,
    /// The actions that Proxmox refused, or whose task failed, at their last try.
    pub(crate) failing: HashSet<ActionKind>,
    /// When a request that makes something last went unanswered.
    pub(crate) unanswered: Option<Duration>,
    /// The same for one that goes by the VMID alone.
    pub(crate) unanswered_by_vmid: Option<Duration>,
    given_up: HashMap<ActionKind, Duration>,
    attempts: HashMap<ActionKind, Attempts>,
}

/// An action whose task has not ended.
#[derive(Clone, Debug)]
pub(crate) struct Running {
    pub kind: ActionKind,
    pub effect: Effect,
}

/// What an action's success proves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Effect {
    Nothing,
    Cloned,
    TriedPool,
    Moved(NodeName),
    Resized(Slot, u64),
    Uploaded(HostVolume, Box<GuestSettings>),
    Downloaded(HostVolume),
    Deleted(HostVolume),
    Unconfined,
    /// The task frees these volumes, but succeeds even if it cannot.
    Freed(BTreeSet<HostVolume>),
    Marked,
    MoveRequested,
}

/// The recent tries of one kind of action.
#[derive(Clone, Debug, Default)]
struct Attempts {
    last: Duration,
    delay: Duration,
    successes: u32,
    failures: u32,
    problem: Option<Problem>,
}

impl VmMemory {
    /// For a VM for which nothing was ever sent.
    pub fn new() -> Self {
        Self {
            is_first_hand: true,
            ..Self::default()
        }
    }

    /// For a VM that an earlier manager may have been in the middle of.
    pub fn resumed(record: &Record) -> Self {
        Self {
            unanswered: record.may_have_late_requests().then_some(Duration::ZERO),
            // No record tells of a start or a stop.
            unanswered_by_vmid: record.vmid.map(|_| Duration::ZERO),
            inherited_clone: record.clone_task.clone(),
            stored: Some(record.digest()),
            ..Self::default()
        }
    }

    /// Whether someone else has changed the record since this process last wrote or found it.
    pub fn is_rewritten(&self, record: &Record) -> bool {
        self.stored.is_some_and(|stored| stored != record.digest())
    }

    /// Ends every back-off, as the cause of the failures may have been corrected.
    pub fn forget_attempts(&mut self) {
        self.attempts = HashMap::new();
    }

    /// Whether a request that makes something may yet take effect.
    pub(crate) fn may_still_make(&self, now: Duration) -> bool {
        self.unanswered.is_some_and(|at| now < at + LATE_REQUESTS)
    }

    /// Whether a request that goes by the VMID may yet take effect.
    pub(crate) fn may_still_hit_vmid(&self, now: Duration) -> bool {
        self.unanswered_by_vmid
            .is_some_and(|at| now < at + LATE_REQUESTS)
    }

    pub(crate) fn has_given_up(&self, kind: ActionKind, now: Duration) -> bool {
        self.given_up
            .get(&kind)
            .is_some_and(|since| now < *since + GIVEN_UP_FOR)
    }

    /// Why the action may not be tried yet.
    pub(crate) fn backoff(&self, kind: ActionKind, now: Duration) -> Option<Wait> {
        // A download is of no use before it may be imported.
        if kind == ActionKind::Download
            && let Some(wait) = self.backoff(ActionKind::Import, now)
        {
            return Some(wait);
        }
        let attempts = self.attempts.get(&kind)?;
        let left = (attempts.last + attempts.delay).saturating_sub(now);
        (!left.is_zero()).then(|| Wait {
            problem: attempts.problem.clone().unwrap_or_else(|| kind.under_way()),
            retry: Retry::After(left),
        })
    }

    pub(crate) fn last_failure(&self, kind: ActionKind) -> Option<&Problem> {
        self.attempts.get(&kind)?.problem.as_ref()
    }

    /// A move has begun, or one to `target` has ended. If it was tried in vain, that counts against the host.
    pub(crate) fn move_changed(&mut self, target: Option<&NodeName>) {
        let has_failed = self.failing.remove(&ActionKind::Relocate);
        let was_tried = self.move_requested.take().is_some() || has_failed;
        match target {
            Some(target) if self.host.as_ref() == Some(target) => self.unreached.clear(),
            Some(target) if was_tried => {
                self.unreached.retain(|other| other != target);
                self.unreached.push(target.clone());
            }
            _ => {}
        }
    }

    /// The problem of an action that has failed more than once in a row.
    pub(crate) fn repeated_failure(&self, kind: ActionKind) -> Option<&Problem> {
        let attempts = self.attempts.get(&kind)?;
        attempts.problem.as_ref().filter(|_| attempts.failures > 1)
    }

    /// A listing is a read, so one that succeeds may be repeated at once.
    pub(crate) fn listed(&mut self, kind: ActionKind) {
        self.attempts.remove(&kind);
        self.given_up.remove(&kind);
    }

    /// A firewall takes many writes in a row. Only the same one twice shows that it does not hold.
    pub(crate) fn editing_firewall(&mut self, edit: &FirewallEdit) {
        if self
            .firewall_edit
            .replace(Box::new(edit.clone()))
            .as_deref()
            != Some(edit)
        {
            self.attempts.remove(&ActionKind::Firewall);
        }
    }

    pub(crate) fn succeeded(&mut self, kind: ActionKind, effect: Effect, now: Duration) {
        match effect {
            Effect::Nothing | Effect::Moved(_) => {}
            Effect::Cloned => (self.cloned, self.nothing_pending) = (true, true),
            Effect::TriedPool => self.tried_pool = true,
            Effect::Resized(slot, gib) => self.resized = Some((slot, gib)),
            Effect::Uploaded(file, settings) => self.uploaded = Some((file, settings)),
            Effect::Downloaded(file) => self.downloaded = Some(file),
            Effect::Deleted(volume) => self.dealt_with.extend([volume]),
            Effect::Unconfined => self.unconfined = true,
            Effect::Freed(volumes) => self.dealt_with.extend(volumes),
            Effect::Marked => self.marked = Some(true),
            Effect::MoveRequested => self.move_requested = Some(now),
        }
        self.given_up.remove(&kind);
        self.failing.remove(&kind);
        // The start is worth another try before the VM is made anew.
        if matches!(kind, ActionKind::Configure | ActionKind::AddDisks) {
            self.failing.remove(&ActionKind::Start);
        }
        let attempts = self.attempts(kind, now);
        attempts.successes = attempts.successes.saturating_add(1);
        (attempts.failures, attempts.problem) = (0, None);
        attempts.delay = backoff::after_successes(attempts.successes, jitter(now));
        if backoff::gives_up(kind, attempts.successes, None) {
            self.given_up.insert(kind, now);
        }
    }

    /// `may_land` says that the request could still take effect.
    pub(crate) fn failed(
        &mut self,
        kind: ActionKind,
        error: &Error,
        may_land: bool,
        now: Duration,
    ) {
        if may_land && kind.makes_something() {
            self.unanswered = Some(now);
        }
        match error.kind() {
            ErrorKind::OutcomeUnknown | ErrorKind::BadReply => self.went_unanswered(kind, now),
            _ => self.failing.extend([kind]),
        }
        self.nothing_pending &= kind != ActionKind::Configure;
        self.import_failed |= kind.is_costly_to_retry(error);
        let attempts = self.attempts(kind, now);
        attempts.failures = attempts.failures.saturating_add(1);
        attempts.problem = Some(kind.failure(error));
        attempts.delay = backoff::after_failures(attempts.failures, jitter(now));
        if kind.is_costly_to_retry(error) {
            attempts.delay *= backoff::COSTLY;
        } else if kind == ActionKind::Relocate {
            attempts.delay *= backoff::MIGRATING;
        }
        if backoff::gives_up(kind, attempts.failures, Some(error)) {
            self.given_up.insert(kind, now);
        }
    }

    pub(crate) fn went_unanswered(&mut self, kind: ActionKind, now: Duration) {
        if kind.goes_by_vmid() {
            self.unanswered_by_vmid = Some(now);
        }
    }

    /// Frees what only provisioning needed.
    pub(crate) fn forget_provisioning(&mut self) {
        self.forget_attempts();
        (self.uploaded, self.clone_task) = (None, None);
        (self.failing, self.given_up, self.unreached) = Default::default();
        // The notes have yet to say that the VM has run.
        self.marked = Some(false);
    }

    fn attempts(&mut self, kind: ActionKind, now: Duration) -> &mut Attempts {
        (self.attempts).retain(|_, old| now < old.last + old.delay * 2 + FORGOTTEN_AFTER);
        let attempts = self.attempts.entry(kind).or_default();
        attempts.last = now;
        attempts
    }
}

/// From 0 to 1. The nanoseconds of the clock are random enough to spread retries.
fn jitter(now: Duration) -> f64 {
    let mut hasher = DefaultHasher::new();
    now.hash(&mut hasher);
    hasher.finish() as f64 / u64::MAX as f64
}
