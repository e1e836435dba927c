//! Follows Proxmox's tasks, so that no reconcile has to wait for one.
//!
//! One poll of the cluster's task list serves all of them, and polling stops with the last task.
//! That list is capped and can be stale, so a task that it does not settle is asked for directly.
//! No poll waits for those answers, so a host that hangs delays only its own tasks.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use capve_plan::TaskEnd;
use capve_proxmox::{
    Client, Error, ErrorKind, NodeName, TaskState, Upid, VolumeId, clone_progress,
    download_progress, lock_tries, unfreed_volumes,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::queues::{Permit, Wake};
use crate::clock::Clock;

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
/// For each host.
const DIRECT_AT_ONCE: usize = 4;
const LOG_TAIL: u64 = 20;
/// The types of task that free volumes, and may fail to without failing.
const FREEING: [&str; 2] = ["qmdestroy", "qmconfig"];

#[derive(Clone, Debug)]
pub enum Progress {
    Running {
        percent: Option<u8>,
    },
    Succeeded {
        took: Duration,
        /// The disks that a destroy left behind. Only [`Task::freed_all`] says that it left none.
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
    log: Arc<OnceLock<LogSummary>>,
}

impl Task {
    pub fn progress(&self) -> Progress {
        self.progress.lock().clone()
    }

    /// Whether a destroy or a change of config has succeeded, and its whole log was read and shows
    /// no fault.
    pub fn freed_all(&self) -> bool {
        self.log.get().is_some_and(|log| log.is_clean)
    }

    /// What a task that has succeeded warned of.
    pub fn warnings(&self) -> &[String] {
        self.log.get().map_or(&[], |log| &log.warnings)
    }
}

/// What the log of a task that succeeded has shown.
struct LogSummary {
    is_clean: bool,
    warnings: Vec<String>,
}

struct Followed {
    task: Task,
    /// With the token that began it.
    client: Client,
    wake: Wake,
    /// It is given back when the task ends, whatever its machine is doing.
    permit: Option<Permit>,
    began: Instant,
    answered: Instant,
    log_lines: u64,
}

impl Drop for Followed {
    /// However the following ends, even by a panic, the machine learns of it.
    fn drop(&mut self) {
        self.permit = None;
        let mut progress = self.task.progress.lock();
        if matches!(*progress, Progress::Running { .. }) {
            let problem = "capve lost track of the task; the manager's log may say why";
            *progress = Progress::Lost(Error::new("task_state", ErrorKind::Other, problem));
        }
        drop(progress);
        (self.wake)();
    }
}

#[derive(Clone)]
pub(crate) struct Tasks {
    clock: Clock,
    /// `None` while no poller runs; otherwise the tasks that it has yet to take up.
    arrivals: Arc<Mutex<Option<Vec<Followed>>>>,
    questions: Arc<Mutex<HashMap<NodeName, Arc<Semaphore>>>>,
}

impl Tasks {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            arrivals: Arc::default(),
            questions: Arc::default(),
        }
    }

    /// Calls `wake` when the task has ended, or has got further.
    pub fn follow(&self, client: &Client, upid: Upid, permit: Option<Permit>, wake: Wake) -> Task {
        let task = Task {
            upid,
            progress: Arc::new(Mutex::new(Progress::Running { percent: None })),
            log: Arc::default(),
        };
        let now = Instant::now();
        let followed = Followed {
            task: task.clone(),
            client: client.clone(),
            wake,
            permit,
            began: now,
            answered: now,
            log_lines: 0,
        };
        let mut arrivals = self.arrivals.lock();
        if arrivals.is_none() {
            tokio::spawn(self.clone().supervise());
        }
        arrivals.get_or_insert_default().push(followed);
        task
    }

    async fn supervise(self) {
        while let Err(error) = tokio::spawn(self.clone().run()).await
            && error.is_panic()
        {
            tracing::error!(%error, "following tasks failed; their machines look for themselves");
        }
    }

    async fn run(self) {
        let mut idle: Vec<Followed> = Vec::new();
        let mut checks = JoinSet::new();
        let mut polled = Instant::now();
        loop {
            tokio::time::sleep(self.clock.scaled(QUICKEST_POLL).max(QUICKEST_REAL_POLL)).await;
            while let Some(checked) = checks.try_join_next() {
                match checked {
                    Ok(still_running) => idle.extend(still_running),
                    Err(error) => tracing::error!(%error, "following a task failed"),
                }
            }
            {
                let mut arrivals = self.arrivals.lock();
                idle.extend(arrivals.replace(Vec::new()).into_iter().flatten());
                if idle.is_empty() && checks.is_empty() {
                    *arrivals = None;
                    return;
                }
            }
            let youngest = idle.iter().map(|one| self.clock.elapsed(one.began)).min();
            let pause = youngest.map(|age| (age / AGE_PER_PAUSE).min(SLOWEST_POLL));
            if pause.is_some_and(|pause| self.clock.elapsed(polled) >= pause) {
                polled = Instant::now();
                self.poll(&mut idle, &mut checks).await;
            }
        }
    }

    /// Starts a check of each task that needs one, which gives the task back if it still runs.
    async fn poll(&self, followed: &mut Vec<Followed>, checks: &mut JoinSet<Option<Followed>>) {
        // Any token's list will do. The newest task's has just worked.
        let newest = followed.iter().max_by_key(|one| one.began);
        let listed = match newest.filter(|_| followed.len() > 1) {
            Some(one) => one.client.cluster_tasks().await.unwrap_or_default(),
            None => Vec::new(),
        };
        let mut listed: HashMap<_, _> = listed
            .into_iter()
            .map(|task| (task.upid, task.state))
            .collect();
        for one in std::mem::take(followed) {
            let state = listed.remove(&one.task.upid);
            let wants_log = one.permit.as_ref().is_some_and(Permit::wants_log);
            if matches!(state, Some(TaskState::Running)) && !self.is_due(&one) && !wants_log {
                followed.push(one);
                continue;
            }
            let tasks = self.clone();
            let questions = (self.questions.lock())
                .entry(one.task.upid.node().clone())
                .or_insert_with(|| Arc::new(Semaphore::new(DIRECT_AT_ONCE)))
                .clone();
            checks.spawn(async move {
                let _permit = questions.acquire().await;
                tasks.check(one, state).await
            });
        }
    }

    fn is_due(&self, one: &Followed) -> bool {
        self.clock.elapsed(one.answered) > DIRECT_PERIOD
    }

    async fn check(&self, mut one: Followed, listed: Option<TaskState>) -> Option<Followed> {
        let is_due = self.is_due(&one);
        if listed.as_ref().is_none_or(TaskState::is_running) {
            self.report_lock_tries(&one).await;
        }
        let state = match listed {
            Some(TaskState::Running) if !is_due => return Some(one),
            Some(TaskState::Running) | None => one.client.task_state(&one.task.upid).await,
            Some(ended) => Ok(ended),
        };
        let took = self.clock.elapsed(one.began);
        let (end, task_end) = match state {
            Ok(TaskState::Running) => {
                if is_due {
                    one.answered = Instant::now();
                    self.read_progress(&mut one).await;
                }
                return Some(one);
            }
            Ok(TaskState::Succeeded { warnings }) => {
                let unfreed = self.read_success(&one, warnings).await;
                (
                    Progress::Succeeded { took, unfreed },
                    Some(TaskEnd::Succeeded),
                )
            }
            Ok(TaskState::Failed(error)) => {
                let upid = &one.task.upid;
                let log = one.client.task_log(upid, 0, 0).await;
                let error = log.unwrap_or_default().explain(upid, error);
                let task_end =
                    (*error.kind() == ErrorKind::LockTimeout).then_some(TaskEnd::LockTimedOut);
                (Progress::Failed(error), task_end)
            }
            Err(error)
                if *error.kind() != ErrorKind::UnknownTask
                    && self.clock.elapsed(one.answered) < PATIENCE =>
            {
                return Some(one);
            }
            Err(error) => (Progress::Lost(error), None),
        };
        if let (Some(permit), Some(task_end)) = (one.permit.take(), task_end) {
            permit.finish(task_end);
        }
        *one.task.progress.lock() = end;
        None
    }

    /// Only its log tells that a task waits for its storage, long before it would time out.
    async fn report_lock_tries(&self, one: &Followed) {
        if let Some(permit) = one.permit.as_ref().filter(|permit| permit.wants_log()) {
            let log = one.client.task_log(&one.task.upid, 0, 0).await;
            permit.saw(lock_tries(&log.unwrap_or_default().lines));
        }
    }

    /// Notes a task's warnings, and returns the disks that it left. A token that is confined to a
    /// pool cannot list the disks of a VM that is gone, so only the log tells it of them.
    async fn read_success(&self, one: &Followed, warnings: u32) -> Vec<VolumeId> {
        let task = &one.task;
        if !FREEING.contains(&task.upid.kind()) && warnings == 0 {
            return Vec::new();
        }
        match one.client.ended_task_log(&task.upid).await {
            Ok(log) => {
                task.log.get_or_init(|| LogSummary {
                    is_clean: log.is_clean(),
                    warnings: log.warnings(),
                });
                unfreed_volumes(&log.lines)
            }
            Err(error) => {
                tracing::warn!(task = %task.upid, warnings, %error, "cannot read a task's log");
                Vec::new()
            }
        }
    }

    async fn read_progress(&self, one: &mut Followed) {
        let upid = &one.task.upid;
        if !matches!(upid.kind(), "qmclone" | "qmcreate" | "download") {
            return;
        }
        let Ok(log) = one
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
