//! What runs inside a VM: its boots, its guest agent, and the hook for real guests.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::VmConfig;

/// What a guest found when it started.
#[derive(Clone, Debug)]
pub struct Boot {
    pub vmid: u32,
    pub incarnation: u64,
    pub host: String,
    /// Simulated seconds since the start.
    pub at: f64,
    /// Whether its host started it while booting, because of `onboot`.
    pub is_autostart: bool,
    pub config: VmConfig,
    /// The disk that it booted from, such as `scsi0`.
    pub device: String,
    /// The drives that hold a `cidata` volume, Proxmox's own cloud-init drive included.
    /// A guest refuses to boot with more than one.
    pub cidata_drives: Vec<String>,
    /// The files of its `cidata` ISO; empty without one.
    pub seed: BTreeMap<String, Vec<u8>>,
}

impl Boot {
    /// The SMBIOS UUID.
    pub fn uuid(&self) -> Option<&str> {
        crate::grammar::property(self.config.get("smbios1")?, "uuid")
    }

    /// A file of the seed, such as `meta-data`, if it is text.
    pub fn seed_text(&self, name: &str) -> Option<&str> {
        std::str::from_utf8(self.seed.get(name)?).ok()
    }

    pub fn cpus(&self) -> u32 {
        crate::grammar::cpus(&self.config)
    }

    pub fn memory_mib(&self) -> u64 {
        crate::grammar::memory_mib(&self.config)
    }

    /// The bridge of a NIC, such as `net0`.
    pub fn bridge(&self, nic: &str) -> Option<&str> {
        crate::grammar::property(self.config.get(nic)?, "bridge")
    }

    /// The MAC address of each NIC, by its key.
    pub fn macs(&self) -> BTreeMap<String, String> {
        let nics = crate::grammar::nics(&self.config);
        nics.filter_map(|(key, nic)| Some((key.to_owned(), nic.mac?)))
            .collect()
    }
}

#[derive(Clone, Debug)]
pub enum GuestEvent {
    Started(Arc<Boot>),
    Refused {
        vmid: u32,
        incarnation: u64,
        reason: String,
    },
    Stopped {
        vmid: u32,
        incarnation: u64,
    },
}

/// The guest agent inside a VM.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Agent {
    /// None runs, so each call holds an API worker until it times out.
    #[default]
    Absent,
    Running(AgentAnswers),
}

impl Agent {
    /// An agent with the default answers.
    pub fn running() -> Self {
        Self::Running(AgentAnswers::default())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AgentAnswers {
    pub interfaces: Vec<Interface>,
    /// Text files by path.
    pub files: BTreeMap<String, String>,
    /// Results by a part of the command line. Any other program does not exist.
    pub commands: BTreeMap<String, Exec>,
    /// Refuse every command, as Talos does.
    pub refuse_exec: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Interface {
    pub name: String,
    pub mac: String,
    /// Addresses with their prefix lengths.
    pub addresses: Vec<(IpAddr, u8)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Exec {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A call to the guest agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AgentCall {
    /// A command without arguments, such as `ping` or `network-get-interfaces`.
    Simple(String),
    Exec {
        command: Vec<String>,
        input: Option<String>,
    },
    ExecStatus {
        pid: u64,
    },
    FileRead {
        path: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AgentError {
    NotRunning,
    /// The agent answered with this error.
    Refused(String),
}

/// Runs real guests in place of the simulated ones.
///
/// `start`, `stop` and `change_medium` are called in order, with the cluster's state
/// locked: they must return quickly and must not call the simulator.
pub trait Hypervisor: Send + Sync {
    /// Starts a guest. `media` has each CD drive, with its ISO unless it is empty.
    /// An error fails the start.
    fn start(&self, boot: &Boot, media: BTreeMap<String, Option<Bytes>>) -> Result<(), String>;

    fn stop(&self, vmid: u32);

    /// Puts an ISO into a running guest's CD drive, or ejects it.
    fn change_medium(&self, vmid: u32, drive: &str, medium: Option<Bytes>);

    /// Asks the guest's agent. The answer to a simple command is the agent's `return`
    /// value; the others are in the form of Proxmox's reply.
    fn agent(&self, vmid: u32, call: AgentCall) -> BoxFuture<'static, Result<Value, AgentError>>;
}
