//! The record: what was chosen for a machine and cannot be observed.
//!
//! It is stored, as JSON in one annotation, before each choice is acted on. Every later release
//! must read every record that this one writes: add fields with defaults, and raise [`VERSION`]
//! only when an older release would do harm by ignoring one.

use std::collections::{BTreeMap, BTreeSet};

use capve_api::{CloneRoute, names};
use capve_proxmox::{NodeName, Slot, StorageId, Upid, VmId, VolumeId};
use capve_seed::Format;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

use crate::{Problem, Reason};

pub(crate) const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    /// The object that this was written for. On any other it marks a copy.
    pub namespace: String,
    pub name: String,
    pub uuid: Uuid,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vmid: Option<VmId>,
    /// A VMID that the user wrote is never replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vmid_from_user: bool,
    /// The VM was made by CAPMOX.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clone_task: Option<Upid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub seed: SeedRecord,
    /// Set before the first start. From then on the VM is never cloned or configured again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started: bool,
    /// The VM was seen running, so finding it stopped is someone else's doing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ran: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ha: Option<HaProgress>,
    /// Noted before a destroy, or before a cloud-init drive is replaced. Both succeed even when
    /// they cannot free a volume.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volumes: BTreeSet<HostVolume>,
}

/// Where the VM comes from, where it goes, and what it takes there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// The Proxmox cluster, since host names and VMIDs mean nothing outside one.
    pub site: String,
    pub host: NodeName,
    pub route: CloneRoute,
    pub template: VmId,
    pub template_host: NodeName,
    /// The storage that the clone writes to, which on the migration route may not be the last.
    pub clone_storage: HostStorage,
    /// No other format would survive the migration.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_raw: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_domain: Option<String>,
    /// The disks that a whole clone has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disks: BTreeSet<Slot>,
    pub memory_mib: u64,
    /// GiB that the VM is expected to take on each storage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub space_gib: BTreeMap<StorageId, u64>,
    /// The PCI mappings of which the VM inherits a whole device each.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited_devices: Vec<String>,
    /// The template's `onboot`, which is held back until the VM has run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template_onboot: bool,
}

/// A storage, with its host unless all hosts share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostStorage {
    pub id: StorageId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<NodeName>,
}

/// A volume, and a host through which it can be reached.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostVolume {
    pub host: NodeName,
    pub volume: VolumeId,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeedRecord {
    /// Every ISO of this machine that may exist. A name is added before it is uploaded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: BTreeSet<HostVolume>,
    /// How many names have been given out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// No ISO with bootstrap data is left.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HaProgress {
    /// A group or rule may exist, and has to be removed with the VM.
    Begun,
    Registered,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Record {
    pub fn new(namespace: &str, name: &str, uuid: Uuid) -> Self {
        Self {
            version: VERSION,
            namespace: namespace.into(),
            name: name.into(),
            uuid,
            vmid: None,
            vmid_from_user: false,
            adopted: false,
            placement: None,
            clone_task: None,
            seed: SeedRecord::default(),
            started: false,
            ran: false,
            ha: None,
            volumes: BTreeSet::new(),
        }
    }

    pub fn parse(text: &str) -> Result<Self, Problem> {
        parse_versioned(text)
    }

    pub fn provider_id(&self) -> String {
        format!("{}{}", names::PROVIDER_ID_PREFIX, self.uuid)
    }

    /// A copy with `change` made to it.
    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Box<Self> {
        let mut changed = Box::new(self.clone());
        change(&mut changed);
        changed
    }

    pub(crate) fn cloud_init_volumes(&self) -> impl Iterator<Item = &HostVolume> {
        self.volumes
            .iter()
            .filter(|file| file.volume.is_cloud_init())
    }

    /// Whether a request of an earlier manager could still make a VM or an ISO.
    pub fn may_have_stragglers(&self) -> bool {
        !self.started || !(self.seed.retired || self.seed.files.is_empty())
    }
}

/// Reads a record, unless a later release wrote it.
pub(crate) fn parse_versioned<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let unreadable = |why: String| {
        let annotation = names::RECORD_ANNOTATION;
        let message = format!("the annotation {annotation} {why}; until then the VM is left alone");
        Problem::new(Reason::UnreadableRecord, message)
    };
    let damaged = |error| unreadable(format!("is damaged ({error}): restore it from a backup"));
    match serde_json::from_str::<Versioned>(text)
        .map_err(damaged)?
        .version
    {
        VERSION => serde_json::from_str(text).map_err(damaged),
        other => Err(unreadable(format!(
            "has version {other}: run the capve that wrote it"
        ))),
    }
}

/// The UUID in a `spec.providerID`.
pub fn uuid_of(provider_id: &str) -> Option<Uuid> {
    provider_id
        .strip_prefix(names::PROVIDER_ID_PREFIX)?
        .parse()
        .ok()
}
