//! Tasks: whether one has ended, how, and how far it is.

use crate::{
    error::Error,
    value::{Upid, VmId, VolumeId, words},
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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskLog {
    pub lines: Vec<String>,
    /// How many lines the whole log has.
    pub total: u64,
}

/// How much of the current disk is copied, in percent, by the last line that tells: for example
/// `transferred 1.0 GiB of 8.0 GiB (12.50%)`.
pub fn clone_progress(lines: &[impl AsRef<str>]) -> Option<u8> {
    lines.iter().rev().find_map(|line| {
        let (_, amounts) = line.as_ref().split_once("transferred ")?;
        let (percent, _) = amounts.split_once('(')?.1.split_once("%)")?;
        let whole: u8 = percent.split('.').next()?.parse().ok()?;
        (whole <= 100).then_some(whole)
    })
}

/// How much of a download is done, in percent, by wget's last line: for example
/// `32768K ........ ........ 12% 98.1M 4s`.
pub fn download_progress(lines: &[impl AsRef<str>]) -> Option<u8> {
    let words = lines
        .iter()
        .rev()
        .flat_map(|line| line.as_ref().split([' ', '.']));
    words
        .filter_map(|word| word.strip_suffix('%')?.parse().ok())
        .find(|percent| *percent <= 100)
}

/// How often a task has found a lock taken that could be a storage's. The lock of a shared storage
/// is named at each try. A file lock is announced once and not named.
pub fn lock_tries(lines: &[impl AsRef<str>]) -> usize {
    let awaited = lines
        .iter()
        .filter_map(|line| line.as_ref().strip_prefix("trying to acquire "));
    awaited
        .filter(|lock| lock.starts_with("cfs lock 'storage-") || lock.starts_with("lock"))
        .count()
}

/// The volumes that a destroy could not free. Before Proxmox VE 9.1 it still ends with `OK`.
pub fn unfreed_volumes(lines: &[impl AsRef<str>]) -> Vec<VolumeId> {
    let volume = |line: &str| {
        let (_, rest) = line.split_once("Could not remove disk '")?;
        rest.split_once('\'')?.0.parse().ok()
    };
    lines
        .iter()
        .filter_map(|line| volume(line.as_ref()))
        .collect()
}
