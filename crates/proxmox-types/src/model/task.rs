//! Tasks: whether one has ended, and how.

use crate::{
    error::Error,
    value::{Upid, VmId, words},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskState {
    Running,
    /// With warnings, the log says what was left undone.
    Succeeded {
        warnings: u32,
    },
    Failed(Error),
}

impl TaskState {
    /// The state of a task that ended with `exit_status`.
    pub fn ended(upid: &Upid, exit_status: &str) -> Self {
        let warnings = match exit_status.trim() {
            "OK" => Some(0),
            other => other
                .strip_prefix("WARNINGS: ")
                .and_then(|count| count.parse().ok()),
        };
        match warnings {
            Some(warnings) => Self::Succeeded { warnings },
            None => Self::Failed(Error::from_task(upid.kind(), exit_status)),
        }
    }

    pub fn is_running(&self) -> bool {
        *self == Self::Running
    }
}

/// A row of a task list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Task {
    pub upid: Upid,
    pub state: TaskState,
    /// Seconds since the Unix epoch.
    pub end_time: Option<i64>,
}

words!(
    /// Which of a host's tasks to list.
    TaskSource, "task source", { Active = "active", Archive = "archive", All = "all" }
);

/// By default: every running task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskFilter {
    pub source: TaskSource,
    /// Such as `qmclone`.
    pub kind: Option<String>,
    /// For a clone this is the source's VMID.
    pub vmid: Option<VmId>,
    /// Only tasks that started at or after this Unix time.
    pub since: Option<i64>,
    /// The most rows to return, newest first.
    pub limit: u32,
}

impl Default for TaskFilter {
    fn default() -> Self {
        Self {
            source: TaskSource::Active,
            kind: None,
            vmid: None,
            since: None,
            limit: 5000,
        }
    }
}
