//! Failures, classified once.
//!
//! Proxmox answers most failures with status 500 and a sentence, and ends a failed task with the
//! same sentences. This is the only place that reads them.

use std::fmt;

use crate::value::{InvalidValue, excerpt};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The most characters of Proxmox's words that an error keeps.
const MESSAGE_LIMIT: usize = 1000;

/// Defines [`ErrorKind`] from its variants, each with its label.
macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident $({ $($field:ident: $type:ty),+ })? = $label:literal,)+) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum ErrorKind {
            $($(#[$doc])* $kind $({ $($field: $type),+ })?),+
        }

        impl ErrorKind {
            /// A fixed word for metrics.
            pub const fn label(&self) -> &'static str {
                match self {
                    $(Self::$kind { .. } => $label),+
                }
            }
        }
    };
}

kinds! {
    /// The token is wrong, expired or disabled.
    Unauthorized = "unauthorized",
    /// Both fields are empty when Proxmox names neither. Several privileges are joined by `|`.
    Forbidden { path: String, privilege: String } = "forbidden",
    /// The certificate, which has this SHA-256 fingerprint, is not trusted.
    Tls { fingerprint: String } = "tls",
    /// No endpoint could be reached; nothing was sent.
    Unreachable = "unreachable",
    /// The endpoint could not reach the host that the call is for.
    HostUnreachable = "host_unreachable",
    /// A command that one host ran on another over SSH failed.
    SshFailed = "ssh_failed",
    /// The request went out and no answer came back.
    OutcomeUnknown = "outcome_unknown",
    /// The VM is not on the host that was asked. It may be on another.
    NotOnNode = "not_on_node",
    UnknownNode = "unknown_node",
    UnknownStorage = "unknown_storage",
    UnknownTask = "unknown_task",
    /// No such HA resource, group or rule.
    UnknownHaEntry = "unknown_ha_entry",
    /// The HA group still has a member.
    HaGroupInUse = "ha_group_in_use",
    VmIdTaken = "vmid_taken",
    /// An earlier guest left a cloud-init volume, whose name a clone to that VMID needs.
    CloudInitVolumeExists = "cloud_init_volume_exists",
    /// The HA resource, group, rule or pool membership is already there.
    AlreadyExists = "already_exists",
    /// The VM's config has a `lock`.
    Locked = "locked",
    /// Another operation held a file or storage lock for too long.
    LockTimeout = "lock_timeout",
    /// The config changed since it was read.
    DigestMismatch = "digest_mismatch",
    /// An uploaded or downloaded file is not the one that its checksum describes.
    ChecksumMismatch = "checksum_mismatch",
    NoQuorum = "no_quorum",
    /// The endpoint belongs to another Proxmox cluster.
    WrongCluster = "wrong_cluster",
    AlreadyRunning = "already_running",
    NotRunning = "not_running",
    /// The VM has to be stopped first.
    StillRunning = "still_running",
    /// The VM's `protection` flag forbids this.
    Protected = "protected",
    /// Linked clones depend on the template.
    InUse = "in_use",
    /// No guest agent is configured, or it does not answer.
    AgentNotRunning = "agent_not_running",
    /// A parameter was refused.
    Invalid = "invalid",
    /// This version of Proxmox does not have the call.
    Unsupported = "unsupported",
    /// The reply is malformed, empty, too big, or not from Proxmox.
    BadReply = "bad_reply",
    Other = "other",
}

impl ErrorKind {
    fn of_reply(status: u16, words: &str) -> Self {
        match status {
            400 => match Self::of_words(words) {
                kind @ (Self::VmIdTaken | Self::UnknownTask) => kind,
                _ => Self::Invalid,
            },
            401 => Self::Unauthorized,
            403 => Self::forbidden(words),
            500 => Self::of_words(words),
            501 => Self::Unsupported,
            595 => Self::HostUnreachable,
            // The first three come from a reverse proxy, which may have passed the request on.
            502..=504 | 596..=599 => Self::OutcomeUnknown,
            ..=399 | 404 | 405 => Self::BadReply,
            _ => Self::Other,
        }
    }

    fn of_words(words: &str) -> Self {
        if words.contains("Permission check failed") {
            return Self::forbidden(words);
        }
        // Digits are dropped, so that a phrase can span a VMID.
        let words = words.replace(|c: char| c.is_ascii_digit(), "");
        let matches = |phrase: &str| {
            phrase
                .split('*')
                .try_fold(words.as_str(), |rest, part| Some(rest.split_once(part)?.1))
                .is_some()
        };
        PHRASES
            .iter()
            .find(|(phrase, _)| matches(phrase))
            .map_or(Self::Other, |(_, kind)| kind.clone())
    }

    /// Reads `Permission check failed (/vms/100, VM.Audit)`.
    fn forbidden(words: &str) -> Self {
        // A missing pool is reported as a failed permission check, but no grant would help.
        if words.contains("(pool '") && words.contains("' does not exist)") {
            return Self::Invalid;
        }
        let (path, privilege) = words
            .split_once("failed (")
            .and_then(|(_, rest)| rest.split_once(')')?.0.split_once(", "))
            .filter(|(path, _)| path.starts_with('/'))
            .unwrap_or_default();
        Self::Forbidden {
            path: path.to_owned(),
            privilege: privilege.to_owned(),
        }
    }
}

/// Proxmox's sentences without their digits; `*` stands for any text. The first match counts.
const PHRASES: &[(&str, ErrorKind)] = {
    use ErrorKind::*;
    &[
        ("no quorum", NoQuorum),
        // Without quorum the cluster file system is read-only, even for root.
        ("'/etc/pve/*' - Permission denied", NoQuorum),
        ("'/etc/pve/*' failed: Permission denied", NoQuorum),
        ("can't lock file '*' - got timeout", LockTimeout),
        ("got lock request timeout", LockTimeout),
        ("VM is locked (", Locked),
        ("VM  is locked (", Locked),
        ("Configuration file '*.conf' does not exist", NotOnNode),
        ("unable to find configuration file for VM", NotOnNode),
        ("hostname lookup '*' failed", UnknownNode),
        ("no such cluster node", UnknownNode),
        ("storage '*' does not exist", UnknownStorage),
        ("no such task", UnknownTask),
        ("config file already exists", VmIdTaken),
        ("VM  already exists", VmIdTaken),
        ("CT  already exists", VmIdTaken),
        ("atomic file '*.conf' failed: File exists", VmIdTaken),
        // Each kind of storage has its own words for this.
        ("vm--cloudinit*exists", CloudInitVolumeExists),
        ("file change by other user", DigestMismatch),
        ("file changed by other user", DigestMismatch),
        ("checksum mismatch", ChecksumMismatch),
        ("guest agent is not running", AgentNotRunning),
        ("No QEMU guest agent configured", AgentNotRunning),
        ("VM  already running", AlreadyRunning),
        ("VM  is not running", NotRunning),
        ("VM  not running", NotRunning),
        ("is running - destroy failed", StillRunning),
        ("can't migrate running VM", StillRunning),
        ("protection mode enabled", Protected),
        ("still in use by linked clone", InUse),
        ("ID '*' already defined", AlreadyExists),
        ("rule '*' already defined", AlreadyExists),
        ("is already a pool member", AlreadyExists),
        ("not HA managed", UnknownHaEntry),
        ("no such resource", UnknownHaEntry),
        ("no such ha group", UnknownHaEntry),
        ("no such ha rule", UnknownHaEntry),
        ("HA group '*' does not exist", UnknownHaEntry),
        ("HA rule '*' does not exist", UnknownHaEntry),
        ("ha group is used by service", HaGroupInUse),
        ("ha groups have*been migrated", Unsupported),
        // These are checked in the handler, so they do not come with status 400.
        ("no options specified", Invalid),
        ("balloon value too large", Invalid),
        ("invalid bootorder", Invalid),
        ("(VM uses local storage)", Invalid),
        ("can't clone to non-shared storage", Invalid),
        ("not allowed for linked clones", Invalid),
        ("snapshot '*' does not exist", Invalid),
        ("storage '*' does not support '*' content", Invalid),
        ("is not configured for content-type", Invalid),
        ("update pools failed: pool '*' does not exist", Invalid),
        ("Rule '*' is invalid", Invalid),
        ("can't activate storage '*' on node '", SshFailed),
        ("mkdir failed: ", SshFailed),
        ("ssh: connect to host", SshFailed),
        (
            "Can't connect to destination address using public key",
            SshFailed,
        ),
    ]
};

/// A failed call or task. It never holds the token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    call: String,
    kind: ErrorKind,
    message: String,
    status: Option<u16>,
    may_have_run: bool,
}

impl Error {
    pub fn new(call: &str, kind: ErrorKind, message: impl AsRef<str>) -> Self {
        Self(Box::new(Details {
            call: call.to_owned(),
            message: one_line(message.as_ref()),
            status: None,
            may_have_run: matches!(
                kind,
                ErrorKind::OutcomeUnknown | ErrorKind::BadReply | ErrorKind::Other
            ),
            kind,
        }))
    }

    /// Classifies a reply by its HTTP status and Proxmox's words.
    pub fn from_reply(call: &str, status: u16, words: &str) -> Self {
        let mut error = Self::new(call, ErrorKind::of_reply(status, words), words);
        error.0.status = Some(status);
        error
    }

    /// Classifies the exit status of a failed task of type `kind`.
    pub fn from_task(kind: &str, exit_status: &str) -> Self {
        let call = format!("task {kind}");
        Self::new(&call, ErrorKind::of_words(exit_status), exit_status).with_may_have_run(true)
    }

    #[doc(hidden)]
    pub fn invalid(call: &str, value: &InvalidValue) -> Self {
        Self::new(call, ErrorKind::Invalid, value.to_string())
    }

    #[doc(hidden)]
    pub fn with_may_have_run(mut self, may_have_run: bool) -> Self {
        self.0.may_have_run = may_have_run;
        self
    }

    /// Adds `text` to the message, which gives way if both do not fit.
    #[doc(hidden)]
    pub fn followed_by(mut self, text: &str) -> Self {
        let room = MESSAGE_LIMIT.saturating_sub(text.chars().count());
        let message = excerpt(self.message(), room.max(MESSAGE_LIMIT / 4)) + text;
        self.0.message = one_line(&message);
        self
    }

    pub(crate) fn classified_by(mut self, words: &str) -> Self {
        self.0.kind = ErrorKind::of_words(words);
        self
    }

    /// Whether the endpoint passed the call on and gave up waiting. The host may hang, or only this
    /// call may be slow.
    pub fn is_forwarding_timeout(&self) -> bool {
        self.status() == Some(596) && self.message().contains("timed out")
    }

    /// Whether the guest agent answered, but refused: for example, a file is not there.
    pub fn is_agent_refusal(&self) -> bool {
        self.message().starts_with("Agent error")
    }

    /// Whether a write failed because the datacenter does not let the token set `tag`.
    pub fn refuses_tag(&self, tag: &str) -> bool {
        let quoted = format!("'{tag}'");
        matches!(self.kind(), ErrorKind::Forbidden { privilege, .. } if privilege.ends_with(&quoted))
    }

    /// Whether the call was refused for its parameter `name`.
    pub fn refuses_parameter(&self, name: &str) -> bool {
        *self.kind() == ErrorKind::Invalid && self.message().contains(name)
    }

    /// The name of the client's method, or `task` and the task's type.
    pub fn call(&self) -> &str {
        &self.0.call
    }

    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Proxmox's own words on one line, or what went wrong on the way there.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The HTTP status, if the failure is a reply with a failing one.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// False only if the call surely changed nothing. Otherwise look before sending it again.
    pub fn may_have_run(&self) -> bool {
        self.0.may_have_run
    }
}

fn one_line(text: &str) -> String {
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    excerpt(&words.join(" "), MESSAGE_LIMIT)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        match self.status() {
            // Proxmox uses 500 for nearly everything, so it says nothing.
            None | Some(500) => Ok(()),
            Some(status) => write!(f, " (HTTP {status})"),
        }
    }
}

impl std::error::Error for Error {}
