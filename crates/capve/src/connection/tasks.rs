//! Follows Proxmox's tasks, so that no reconcile has to wait for one.
//!
//! One poll of the cluster's task list serves all of them, and polling stops with the last task.
//! That list is capped and can be stale, so a task that it does not settle is asked for directly.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use capve_plan::Lesson;
use capve_proxmox::{
    Client, Error, ErrorKind, TaskState, Upid, VolumeId, clone_progress, download_progress,
    lock_tries, unfreed_volumes,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{Connection, Wake};
use crate::clock::Clock;
use crate::driver::Ticket;

const QUICKEST_POLL: Duration = Duration::from_millis(125);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// A fast clock must not turn polling into a busy loop.
const QUICKEST_REAL_POLL: Duration = Duration::from_millis(20);
/// The pause between polls is this part of the youngest task's age.
const AGE_PER_PAUSE: u32 = 30;
/// The list goes on showing a dead host's tasks as running. This also paces reports of progress.
const DIRECT_PERIOD: Duration = Duration::from_secs(10);
/// After this long without an answer, the world is observed in place of the task.
const PATIENCE: Duration = Duration::from_secs(20);
const DIRECT_AT_ONCE: usize = 8;
const LOG_TAIL: u64 = 20;

#[derive(Clone, Debug)]
pub enum Progress {
    Running {
        percent: Option<u8>,
    },
    Succeeded {
        took: Duration,
        /// The disks that a destroy left behind.
        unfreed: Vec<VolumeId>,
    },
    Failed(Error),
    /// How it ended, or whether, cannot be learnt.
    Lost(Error),
}

/// A task that is being followed.
#[derive(Clone)]
pub struct Task {
    pub upid: Upid,
    progress: Arc<Mutex<Progress>>,
}

impl Task {
    pub fn progress(&self) -> Progress {
        self.progress.lock().clone()
    }
}

struct Followed {
    task: Task,
    wake: Wake,
    /// Its place on a storage, which is freed when the task ends, whatever its machine is doing.
    ticket: Option<Ticket>,
    began: Instant,
    answered: Instant,
    log_lines: u64,
}

#[derive(Clone)]
pub(super) struct Tasks {
    client: Client,
    clock: Clock,
    /// `None` while no poller runs; otherwise the tasks that it has yet to take up.
    arrivals: Arc<Mutex<Option<Vec<Followed>>>>,
}

impl Connection {
    /// Calls `wake` when the task has ended, or has got further.
    pub fn follow(&self, upid: Upid, ticket: Option<Ticket>, wake: Wake) -> Task {
        let task = Task {
            upid,
            progress: Arc::new(Mutex::new(Progress::Running { percent: None })),
        };
        let now = Instant::now();
        let followed = Followed {
            task: task.clone(),
            wake,
            ticket,
            began: now,
            answered: now,
            log_lines: 0,
        };
        let mut arrivals = self.tasks.arrivals.lock();
        if arrivals.is_none() {
            tokio::spawn(self.tasks.clone().run());
        }
        arrivals.get_or_insert_default().push(followed);
        task
    }
}

impl Tasks {
    pub fn new(client: Client, clock: Clock) -> Self {
        Self {
            client,
            clock,
            arrivals: Arc::default(),
        }
    }

    async fn run(self) {
        let mut followed: Vec<Followed> = Vec::new();
        let mut polled = Instant::now();
        loop {
            tokio::time::sleep(self.clock.scaled(QUICKEST_POLL).max(QUICKEST_REAL_POLL)).await;
            {
                let mut arrivals = self.arrivals.lock();
                followed.extend(arrivals.replace(Vec::new()).into_iter().flatten());
                if followed.is_empty() {
                    *arrivals = None;
                    return;
                }
            }
            let youngest = followed
                .iter()
                .map(|one| self.clock.elapsed(one.began))
                .min()
                .unwrap_or_default();
            if self.clock.elapsed(polled) >= (youngest / AGE_PER_PAUSE).min(SLOWEST_POLL) {
                polled = Instant::now();
                followed = self.poll(followed).await;
            }
        }
    }

    /// Returns the tasks that still run.
    async fn poll(&self, followed: Vec<Followed>) -> Vec<Followed> {
        let listed = match followed.len() {
            1 => Vec::new(),
            _ => self.client.cluster_tasks().await.unwrap_or_default(),
        };
        let mut listed: HashMap<_, _> = listed
            .into_iter()
            .map(|task| (task.upid, task.state))
            .collect();
        let checks: Vec<_> = followed
            .into_iter()
            .map(|one| (listed.remove(&one.task.upid), one))
            .collect();
        let checks = stream::iter(checks)
            .map(|(state, one)| self.check(one, state))
            .buffer_unordered(DIRECT_AT_ONCE);
        checks
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    async fn check(&self, mut one: Followed, listed: Option<TaskState>) -> Option<Followed> {
        let is_due = self.clock.elapsed(one.answered) > DIRECT_PERIOD;
        if listed.as_ref().is_none_or(TaskState::is_running) {
            self.report_lock_tries(&one).await;
        }
        let state = match listed {
            Some(TaskState::Running) if !is_due => return Some(one),
            Some(TaskState::Running) | None => self.client.task_state(&one.task.upid).await,
            Some(ended) => Ok(ended),
        };
        let took = self.clock.elapsed(one.began);
        let (end, lesson) = match state {
            Ok(TaskState::Running) => {
                if is_due {
                    one.answered = Instant::now();
                    self.read_progress(&mut one).await;
                }
                return Some(one);
            }
            Ok(TaskState::Succeeded { .. }) => (
                Progress::Succeeded {
                    took,
                    unfreed: self.unfreed(&one.task.upid).await,
                },
                Some(Lesson::Succeeded),
            ),
            Ok(TaskState::Failed(error)) => {
                let lesson =
                    (*error.kind() == ErrorKind::LockTimeout).then_some(Lesson::LockTimedOut);
                (Progress::Failed(error), lesson)
            }
            Err(error)
                if *error.kind() != ErrorKind::UnknownTask
                    && self.clock.elapsed(one.answered) < PATIENCE =>
            {
                return Some(one);
            }
            Err(error) => (Progress::Lost(error), None),
        };
        if let (Some(ticket), Some(lesson)) = (one.ticket, lesson) {
            ticket.finish(lesson);
        }
        *one.task.progress.lock() = end;
        (one.wake)();
        None
    }

    /// Only its log tells that a task waits for its storage, long before it would time out.
    async fn report_lock_tries(&self, one: &Followed) {
        if let Some(ticket) = one.ticket.as_ref().filter(|ticket| ticket.wants_log()) {
            let log = self.client.task_log(&one.task.upid, 0, 0).await;
            ticket.saw(lock_tries(&log.unwrap_or_default().lines));
        }
    }

    /// A token that is confined to a pool cannot list the disks of a VM that is gone, so only the
    /// log tells it of them.
    async fn unfreed(&self, upid: &Upid) -> Vec<VolumeId> {
        if upid.kind() != "qmdestroy" {
            return Vec::new();
        }
        let log = self.client.task_log(upid, 0, 0).await;
        unfreed_volumes(&log.unwrap_or_default().lines)
    }

    async fn read_progress(&self, one: &mut Followed) {
        let upid = &one.task.upid;
        if !matches!(upid.kind(), "qmclone" | "qmcreate" | "download") {
            return;
        }
        let Ok(log) = self
            .client
            .task_log(upid, one.log_lines.saturating_sub(LOG_TAIL), 0)
            .await
        else {
            return;
        };
        one.log_lines = log.total;
        let percent = clone_progress(&log.lines).or_else(|| download_progress(&log.lines));
        let mut progress = one.task.progress.lock();
        if percent.is_some()
            && !matches!(*progress, Progress::Running { percent: known } if known == percent)
        {
            *progress = Progress::Running { percent };
            (one.wake)();
        }
    }
}
