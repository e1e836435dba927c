//! Task identifiers: `UPID:node:pid:process start:start:type:id:user:`.

use std::str::FromStr;

use super::{InvalidValue, NodeName, VmId, display, serde_as_text};

/// Names one task. It prints exactly as Proxmox gave it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Upid {
    text: String,
    node: NodeName,
    start_time: i64,
    kind: String,
    id: String,
    user: String,
}

impl Upid {
    /// The host that runs the task, and the only one that knows it.
    pub fn node(&self) -> &NodeName {
        &self.node
    }

    /// Such as `qmclone` or `imgcopy`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// What the task is about; may be empty. For a clone it is the source's VMID.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn vmid(&self) -> Option<VmId> {
        self.id.parse().ok()
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    /// Seconds since the Unix epoch, on the host's clock.
    pub fn start_time(&self) -> i64 {
        self.start_time
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn decode(text: &str) -> Option<Self> {
        let fields: Vec<&str> = text.split(':').collect();
        let ["UPID", node, pid, process_start, start, kind, id, user, ""] = fields[..] else {
            return None;
        };
        let is_hex = |digits: &str, most| {
            (8..=most).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_hexdigit())
        };
        let is_valid = is_hex(pid, 8)
            && is_hex(process_start, 9)
            && is_hex(start, 8)
            && !kind.is_empty()
            && !user.is_empty()
            && !text.contains(|c: char| c.is_ascii_whitespace() || c.is_control());
        is_valid.then_some(Self {
            text: text.to_owned(),
            node: node.parse().ok()?,
            start_time: i64::from_str_radix(start, 16).ok()?,
            kind: kind.to_owned(),
            id: id.to_owned(),
            user: user.to_owned(),
        })
    }
}

impl FromStr for Upid {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let problem = "expected UPID:node:pid:pstart:start:type:id:user:";
        Self::decode(text).ok_or_else(|| InvalidValue::new("task ID", text, problem))
    }
}

display!(Upid, |upid, f| f.write_str(&upid.text));

serde_as_text!(Upid);
