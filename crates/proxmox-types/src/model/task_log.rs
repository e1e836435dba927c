//! What a task's log says beyond its exit status, which is often no more than an exit code.

use url::Url;

use crate::{
    error::{Error, ErrorKind},
    value::{Upid, VolumeId, excerpt},
};

/// The most lines that are quoted, and the most characters of each.
const LINES: usize = 3;
const LINE_LENGTH: usize = 200;

/// Words by which a line reports a fault, in lower case.
const FAULT_WORDS: &[&str] = &[
    "can't",
    "cannot",
    "could not",
    "denied",
    "error",
    "exists",
    "fail",
    "insufficient",
    "invalid",
    "no route",
    "no space",
    "no such",
    "not exist",
    "not found",
    "refused",
    "timed out",
    "timeout",
    "unable",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskLog {
    pub lines: Vec<String>,
    /// How many lines the whole log has.
    pub total: u64,
}

impl TaskLog {
    /// The line that Proxmox sends in place of a log that it no longer has.
    pub fn missing_notice(&self) -> Option<&str> {
        let first = self.lines.first().map(String::as_str);
        let is_alone = self.lines.len() == 1 && self.total == 1;
        first.filter(|line| is_alone && line.starts_with("unable to open file - "))
    }

    /// Whether it goes on to the task's end.
    pub fn is_complete(&self) -> bool {
        self.lines.iter().any(|line| line.starts_with("TASK "))
    }

    /// Whether no line warns or reports a fault. Proxmox does not count every warning that it prints.
    pub fn is_clean(&self) -> bool {
        // The line that repeats a request's parameters may hold any words.
        let mut lines = self
            .lines
            .iter()
            .filter(|line| !line.starts_with("update VM "));
        !lines.any(|line| line.contains("WARN") || reports_fault(line))
    }

    /// What the task warned of, without repeats.
    pub fn warnings(&self) -> Vec<String> {
        let lines = self.lines.iter().map(|line| undated(line));
        last_distinct(lines.filter_map(|line| line.strip_prefix("WARN: ")))
    }

    /// Adds to a task's failure where it ran, what it reached for and the lines that tell why. They
    /// also classify a failure whose exit status says nothing known.
    pub fn explain(&self, upid: &Upid, failure: Error) -> Error {
        let lines = self.telling_lines(failure.message());
        let mut text = format!(" (on {}", upid.node());
        if let Some(url) = self.after("downloading ", ' ') {
            text += &format!(", from {}", quoted(url));
        } else if let Some(host) = self.migration_target() {
            text += &format!(", to {}", quoted(host));
        }
        text += ")";
        if !lines.is_empty() {
            text += &format!(". Its log says: {}", lines.join(" | "));
        }
        // A download's log holds the words of whatever server it asked.
        let is_open = *failure.kind() == ErrorKind::Other && upid.kind() != "download";
        let failure = match is_open {
            true => failure.classified_by(&lines.join("\n")),
            false => failure,
        };
        failure.followed_by(&text)
    }

    fn telling_lines(&self, exit_status: &str) -> Vec<String> {
        let lines = self.lines.iter().map(|line| gist(line)).filter(|line| {
            let is_aside = ["TASK ", "WARN: ", "# "]
                .iter()
                .any(|p| line.starts_with(p));
            !is_aside && !line.is_empty() && !exit_status.contains(line)
        });
        let faults = last_distinct(lines.clone().filter(|line| reports_fault(line)));
        // A program that exits with a code has usually said why just before.
        let is_bare_code = ["exit code", "exited with code"]
            .iter()
            .any(|words| exit_status.contains(words));
        if faults.is_empty() && is_bare_code {
            return lines.rev().take(1).map(quoted).collect();
        }
        faults
    }

    fn migration_target(&self) -> Option<&str> {
        (self.after("to node '", '\'')).or_else(|| self.after("'HostKeyAlias=", '\''))
    }

    /// The text between the first `start` and the next `end`.
    fn after(&self, start: &str, end: char) -> Option<&str> {
        let mut lines = self.lines.iter();
        lines.find_map(|line| Some(line.split_once(start)?.1.split_once(end)?.0))
    }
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

fn reports_fault(line: &str) -> bool {
    let line = line.to_lowercase();
    FAULT_WORDS.iter().any(|word| line.contains(word))
}

fn last_distinct<'a>(lines: impl DoubleEndedIterator<Item = &'a str>) -> Vec<String> {
    let mut kept: Vec<&str> = Vec::new();
    for line in lines.rev() {
        if kept.len() < LINES && !kept.iter().any(|later| later.contains(line)) {
            kept.push(line);
        }
    }
    kept.into_iter().rev().map(quoted).collect()
}

/// A line without its times, so that a failure that repeats reads the same.
fn gist(line: &str) -> &str {
    let line = undated(line);
    let timed = line.split_once(" (duration ");
    match timed.and_then(|(_, rest)| rest.split_once(')')) {
        Some((_, cause)) => cause.trim_start_matches([':', ' ']),
        None => line.strip_prefix("ERROR: ").unwrap_or(line),
    }
}

/// Drops a leading `2026-01-31 12:00:00`, which wget puts between dashes.
fn undated(line: &str) -> &str {
    const SHAPE: &str = "0000-00-00 00:00:00";
    let fits = |(byte, shape): (u8, u8)| byte == shape || (shape == b'0' && byte.is_ascii_digit());
    match line.trim_start_matches('-').split_at_checked(SHAPE.len()) {
        Some((date, rest)) if date.bytes().zip(SHAPE.bytes()).all(fits) => {
            rest.trim_start_matches('-').trim()
        }
        _ => line.trim(),
    }
}

/// A line as it may be shown: short, and without the password or signature that a URL may hold.
fn quoted(line: &str) -> String {
    let words = line.split_whitespace().map(|word| {
        let Some(start) = word.find("https://").or_else(|| word.find("http://")) else {
            return word.to_owned();
        };
        let (before, url) = word.split_at(start);
        Url::parse(url).map_or_else(
            |_| format!("{before}(a URL)"),
            |url| [before, &url.origin().ascii_serialization(), url.path()].concat(),
        )
    });
    excerpt(&words.collect::<Vec<_>>().join(" "), LINE_LENGTH)
}
