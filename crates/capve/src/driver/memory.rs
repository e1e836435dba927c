//! What this process remembers of one machine between passes. Losing it is always safe.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use capve_plan::{
    ActionKind, GuestSettings, HostVolume, Problem, Record, Retry, Wait, Witnessed, backoff,
};
use capve_proxmox::{Error, ErrorKind, NodeName, Slot, Upid};
use capve_seed::Format;

use super::Ticket;
use crate::clock::Clock;
use crate::connection::{Progress, Task, Wake};

/// Proxmox gives up forwarding a request after 30 s; one that it took may run for a while longer.
const STRAGGLERS: Duration = Duration::from_secs(60);
/// An action that has not been needed for this long starts with a clean slate.
const FORGIVEN_AFTER: Duration = Duration::from_secs(120);
/// An optional step that was given up is tried again after this long.
const GIVEN_UP_FOR: Duration = Duration::from_mins(30);

pub struct Memory {
    pub(super) wake: Wake,
    pub(super) witnessed: Witnessed,
    pub(super) running: Vec<Running>,
    pub(super) ticket: Option<Ticket>,
    /// Where the VM was last seen, or is about to be.
    pub(super) host: Option<NodeName>,
    pub(super) format: Option<Format>,
    /// A clone that an earlier manager began, and that this one has yet to follow.
    pub(super) inherited_clone: Option<Upid>,
    /// When a request that makes something last went unanswered.
    doubt: Option<Instant>,
    /// The same for one that goes by the VMID.
    vmid_doubt: Option<Instant>,
    given_up: HashMap<ActionKind, Instant>,
    /// A hash of the record as this process last wrote or found it.
    stored: Option<u64>,
    /// The present pass has a use for the place in a storage's queue.
    pub(super) keeps_place: bool,
    failed_migrations: u32,
    /// The hosts that clones were given up for, the latest last.
    pub(super) unreached: Vec<NodeName>,
    attempts: HashMap<ActionKind, Attempts>,
}

pub(super) struct Running {
    pub kind: ActionKind,
    pub task: Task,
    pub effect: Effect,
}

/// What an action's success proves.
pub(super) enum Effect {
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
}

struct Attempts {
    last: Instant,
    pause: Duration,
    successes: u32,
    failures: u32,
    problem: Option<Problem>,
}

impl Memory {
    /// For a machine for which nothing was ever sent.
    pub fn new(wake: Wake) -> Self {
        Self {
            wake,
            witnessed: Witnessed {
                is_first_hand: true,
                ..Witnessed::default()
            },
            running: Vec::new(),
            ticket: None,
            host: None,
            format: None,
            inherited_clone: None,
            doubt: None,
            vmid_doubt: None,
            given_up: HashMap::new(),
            stored: None,
            keeps_place: false,
            failed_migrations: 0,
            unreached: Vec::new(),
            attempts: HashMap::new(),
        }
    }

    /// For a machine that an earlier manager may have been in the middle of.
    pub fn resumed(wake: Wake, record: &Record) -> Self {
        Self {
            doubt: record.may_have_stragglers().then(Instant::now),
            // No record tells of a start or a stop.
            vmid_doubt: record.vmid.map(|_| Instant::now()),
            inherited_clone: record.clone_task.clone(),
            witnessed: Witnessed::default(),
            stored: Some(hash(record)),
            ..Self::new(wake)
        }
    }

    /// Gives up the machine's place in a storage's queue.
    pub fn leave_queue(&mut self) {
        self.ticket = None;
    }

    /// Call it after every pass, however that ended. A pass that never reached a track, or failed on
    /// the way, must not hold up the queue.
    pub(crate) fn end_pass(&mut self) {
        if !std::mem::take(&mut self.keeps_place) {
            self.leave_queue();
        }
    }

    /// Whether someone else has changed the record since this process last wrote or found it.
    pub(crate) fn is_rewritten(&self, record: &Record) -> bool {
        self.stored.is_some_and(|stored| stored != hash(record))
    }

    pub(super) fn note_stored(&mut self, record: &Record) {
        self.stored = Some(hash(record));
    }

    /// Forgets what rests on the record being the one that this process wrote.
    pub(super) fn doubt_record(&mut self, record: &Record) {
        self.witnessed.is_first_hand = false;
        self.witnessed.clone_task = None;
        self.witnessed.marked = None;
        self.note_stored(record);
    }

    /// Ends every pause after a failure, whose cause may have been corrected.
    pub fn forgive(&mut self) {
        self.attempts.clear();
    }

    /// The task that the machine waits for, and how far it is.
    pub fn task(&self) -> Option<(&Upid, Option<u8>)> {
        let task = &self.running.first()?.task;
        let percent = match task.progress() {
            Progress::Running { percent } => percent,
            _ => None,
        };
        Some((&task.upid, percent))
    }

    /// Brings up to date what the planner is told.
    pub(super) fn refresh(&mut self, clock: Clock) {
        self.witnessed.running = self.running.iter().map(|running| running.kind).collect();
        let is_recent = |at: Option<Instant>| at.is_some_and(|at| clock.elapsed(at) < STRAGGLERS);
        self.witnessed.unsettled = is_recent(self.doubt);
        self.witnessed.vmid_in_doubt = is_recent(self.vmid_doubt);
        (self.given_up).retain(|_, since| clock.elapsed(*since) < GIVEN_UP_FOR);
        self.witnessed.given_up = self.given_up.keys().copied().collect();
    }

    /// A listing came, and leaves no pause behind.
    pub(super) fn listed(&mut self, kind: ActionKind) {
        self.attempts.remove(&kind);
        self.given_up.remove(&kind);
    }

    pub(super) fn succeeded(&mut self, clock: Clock, kind: ActionKind, effect: Effect) {
        match effect {
            Effect::Nothing | Effect::Moved(_) => {}
            Effect::Cloned => {
                self.witnessed.cloned = true;
                self.witnessed.nothing_pending = true;
            }
            Effect::TriedPool => self.witnessed.tried_pool = true,
            Effect::Resized(slot, gib) => self.witnessed.resized = Some((slot, gib)),
            Effect::Uploaded(file, settings) => self.witnessed.uploaded = Some((file, settings)),
            Effect::Downloaded(file) => self.witnessed.downloaded = Some(file),
            Effect::Deleted(volume) => self.witnessed.dealt_with.extend([volume]),
            Effect::Unconfined => self.witnessed.unconfined = true,
            Effect::Freed(volumes) => self.witnessed.dealt_with.extend(volumes),
            Effect::Marked => self.witnessed.marked = Some(true),
        }
        self.given_up.remove(&kind);
        self.witnessed.failing.remove(&kind);
        // The start is worth another try before the VM is made anew.
        if matches!(kind, ActionKind::Configure | ActionKind::AddDisks) {
            self.witnessed.failing.remove(&ActionKind::Start);
        }
        let attempts = self.attempts(clock, kind);
        attempts.successes = attempts.successes.saturating_add(1);
        attempts.failures = 0;
        attempts.problem = None;
        attempts.pause = backoff::after_successes(attempts.successes, rand::random());
        if backoff::gives_up(kind, attempts.successes, None) {
            self.given_up.insert(kind, Instant::now());
        }
    }

    /// `may_land` says that the request could still take effect.
    pub(super) fn failed(&mut self, clock: Clock, kind: ActionKind, error: &Error, may_land: bool) {
        tracing::warn!(action = kind.label(), %error, "an action failed");
        if may_land && kind.makes_something() {
            self.doubt = Some(Instant::now());
        }
        if matches!(
            error.kind(),
            ErrorKind::OutcomeUnknown | ErrorKind::BadReply
        ) {
            self.went_unanswered(kind);
        } else {
            self.witnessed.failing.insert(kind);
        }
        self.witnessed.nothing_pending &= kind != ActionKind::Configure;
        let attempts = self.attempts(clock, kind);
        attempts.failures = attempts.failures.saturating_add(1);
        attempts.problem = Some(kind.failure(error));
        attempts.pause = backoff::after_failures(attempts.failures, rand::random());
        let gives_up = backoff::gives_up(kind, attempts.failures, Some(error));
        if kind.fails_dearly(error) {
            attempts.pause *= backoff::DEARLY;
            self.witnessed.import_failed = true;
        }
        self.given_up
            .extend(gives_up.then(|| (kind, Instant::now())));
    }

    /// The task may still be running, for all that is known.
    pub(super) fn task_lost(&mut self, clock: Clock, kind: ActionKind, error: &Error) {
        self.failed(clock, kind, error, true);
        self.witnessed.failing.remove(&kind);
        self.went_unanswered(kind);
    }

    fn went_unanswered(&mut self, kind: ActionKind) {
        if kind.goes_by_vmid() {
            self.vmid_doubt = Some(Instant::now());
        }
    }

    pub(super) fn task_failed(&mut self, clock: Clock, task: &Running, error: &Error) {
        self.failed(clock, task.kind, error, false);
        self.witnessed.must_start_over |= match &task.effect {
            // An earlier manager's clone has no effect, and may have been for another VMID.
            Effect::Cloned => *error.kind() == ErrorKind::CloudInitVolumeExists,
            Effect::Moved(target) => {
                self.failed_migrations = self.failed_migrations.saturating_add(1);
                let gives_up = backoff::starts_over(self.failed_migrations);
                self.unreached.extend(gives_up.then(|| target.clone()));
                gives_up
            }
            _ => false,
        };
    }

    /// Why the action may not be tried yet.
    pub(super) fn pause_before(&self, clock: Clock, kind: ActionKind) -> Option<Wait> {
        // A download is of no use before it may be imported.
        if kind == ActionKind::Download
            && let Some(wait) = self.pause_before(clock, ActionKind::Import)
        {
            return Some(wait);
        }
        let attempts = self.attempts.get(&kind)?;
        let left = attempts
            .pause
            .checked_sub(clock.elapsed(attempts.last))
            .filter(|left| !left.is_zero())?;
        let problem = attempts.problem.clone().unwrap_or_else(|| kind.under_way());
        Some(Wait {
            problem,
            retry: Retry::After(left),
        })
    }

    /// What to say while the action's task runs. One that keeps failing goes on saying so.
    pub(super) fn awaiting(&self, kind: ActionKind) -> Problem {
        let percent = self.task().and_then(|(_, percent)| percent);
        let failing = self
            .attempts
            .get(&kind)
            .filter(|attempts| attempts.failures > 1 && percent.is_none());
        failing
            .and_then(|attempts| attempts.problem.clone())
            .unwrap_or_else(|| {
                let mut problem = kind.under_way();
                problem
                    .message
                    .extend(percent.map(|percent| format!(": {percent}%")));
                problem
            })
    }

    /// Frees what only provisioning needed.
    pub(super) fn forget_provisioning(&mut self) {
        self.witnessed.uploaded = None;
        self.witnessed.clone_task = None;
        self.attempts = HashMap::new();
        self.witnessed.failing = Default::default();
        self.given_up = HashMap::new();
        // The notes have yet to say that the VM has run.
        self.witnessed.marked = Some(false);
    }

    fn attempts(&mut self, clock: Clock, kind: ActionKind) -> &mut Attempts {
        self.attempts.retain(|_, attempts| {
            clock.elapsed(attempts.last) < attempts.pause * 2 + FORGIVEN_AFTER
        });
        let now = Instant::now();
        let clean = Attempts {
            last: now,
            pause: Duration::ZERO,
            successes: 0,
            failures: 0,
            problem: None,
        };
        let attempts = self.attempts.entry(kind).or_insert(clean);
        attempts.last = now;
        attempts
    }
}

fn hash(record: &Record) -> u64 {
    let mut hasher = DefaultHasher::new();
    serde_json::to_string(record).ok().hash(&mut hasher);
    hasher.finish()
}
