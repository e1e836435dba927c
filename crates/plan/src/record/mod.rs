//! The record: what was chosen for a machine and cannot be observed.
//!
//! It is stored, as JSON in one annotation, before each choice is acted on. Every later release
//! must read every record that this one writes: add fields with defaults, and raise [`VERSION`]
//! only when an older release would do harm by ignoring one.
//!
//! A record is input: anyone who may create the object can write it, and a restore can rewind it.

mod changes;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use capve_api::{CloneRoute, VmSize, names};
use capve_proxmox_types::{NodeName, Slot, StorageId, Upid, VmId, VolumeId};
use capve_seed::Format;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

use crate::identity::{could_belong_to, is_derived};
use crate::{History, Owner, OwnerKind, Problem, Reason};
pub(crate) use changes::Fingerprint;
pub use changes::{FirewallProgress, HaSettings, LiveSettings, Move, SeparationRecord};

/// Its UUID is random, as CAPMOX's are, so the VM has to show more than that to count as its own.
pub(crate) const FIRST_VERSION: u32 = 1;
/// Its UUID is derived from its namespace and name. Releases that cannot check that refuse it.
pub(crate) const VERSION: u32 = 2;

/// Between a warm pool's name and the suffix of one of its spares. No object's name has it.
pub(crate) const SPARE_SEPARATOR: char = '+';

pub(crate) const ELSEWHERE: &str = "an object of another namespace";

/// In a tombstone: its machine's record.
pub const TOMBSTONE_RECORD: &str = "record";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    /// The object that this was written for. On any other it marks a copy.
    pub namespace: String,
    pub name: String,
    pub uuid: Uuid,
    /// The key of the failure domain's credentials that lead to its site. `None` for the default site.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// The ProxmoxIdentity that it was made under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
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
    /// A digest of the template and the settings that the clone is made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clone_task: Option<Upid>,
    /// The spare that stands at `vmid`, and is taken in place of a clone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spare: Option<SpareId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub seed: SeedRecord,
    /// Set before the first start. From then on the VM is cloned or configured again only if
    /// Proxmox refuses that start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started: bool,
    /// The VM was seen running, so finding it stopped is someone else's doing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ran: bool,
    /// The datacenter refused capve's tag, so it is sent only along with another change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag_refused: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ha: Option<HaProgress>,
    /// `None` among them is a manifest without `highAvailability`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ha_settings: History<Option<HaSettings>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub live: History<LiveSettings>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firewall: Option<FirewallProgress>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub separation: Option<SeparationRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moving: Option<Move>,
    /// The hosts that maintenances have sent the VM away from, the earliest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub displaced_from: Vec<NodeName>,
    /// Noted before a destroy, or before a cloud-init drive is replaced. Both succeed even when
    /// they cannot free a volume.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volumes: BTreeSet<HostVolume>,
}

/// Where the VM comes from, where it goes, and what it takes there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// The name of the Proxmox cluster, which other sites may share.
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
    /// What it counts as, under a ProxmoxIdentity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<VmSize>,
}

/// The name and the UUID in a spare's own record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpareId {
    pub name: String,
    pub uuid: Uuid,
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
    /// That was made sure of by name, and not only by `files`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub searched: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HaProgress {
    /// A group or rule may exist, and has to be removed with the VM.
    Begun,
    Registered,
}

impl HostVolume {
    /// Listings name a linked clone's volume with or without its base, depending on the storage.
    pub fn is(&self, listed: &VolumeId) -> bool {
        (self.volume.storage(), self.volume.file_name()) == (listed.storage(), listed.file_name())
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Record {
    pub fn new(namespace: &str, name: &str, uuid: Uuid) -> Self {
        Self {
            version: version_for(uuid),
            namespace: namespace.into(),
            name: name.into(),
            uuid,
            site: None,
            identity: None,
            vmid: None,
            vmid_from_user: false,
            adopted: false,
            placement: None,
            recipe: None,
            clone_task: None,
            spare: None,
            seed: SeedRecord::default(),
            started: false,
            ran: false,
            tag_refused: false,
            ha: None,
            ha_settings: History::default(),
            live: History::default(),
            firewall: None,
            separation: None,
            moving: None,
            displaced_from: Vec::new(),
            volumes: BTreeSet::new(),
        }
    }

    pub fn parse(text: &str) -> Result<Self, Problem> {
        parse_versioned(text)
    }

    /// The record in a tombstone, unless that is a copy: one in another namespace, or with the
    /// record of anything but a machine.
    pub fn of_tombstone(tombstone: &ConfigMap) -> Result<Self, Problem> {
        let text = tombstone
            .data
            .as_ref()
            .and_then(|data| data.get(TOMBSTONE_RECORD));
        let record = Self::parse(text.map_or("", String::as_str))?;
        let owner = record.owner();
        if Some(&owner.namespace) != tombstone.metadata.namespace.as_ref()
            || owner.kind != OwnerKind::Machine
        {
            return Err(copy(&format!("its record was written for {owner}")));
        }
        record.check_identity().map(|()| record)
    }

    /// An image's template is named `<image>/<suffix>` and a spare `<pool>+<suffix>`, which no
    /// machine can be.
    pub fn owner(&self) -> Owner {
        let (kind, name) = match (
            self.name.split_once('/'),
            self.name.split_once(SPARE_SEPARATOR),
        ) {
            (Some((image, _)), _) => (OwnerKind::Image, image),
            (None, Some((pool, _))) => (OwnerKind::WarmPool, pool),
            (None, None) => (OwnerKind::Machine, &*self.name),
        };
        Owner::new(kind, &self.namespace, name)
    }

    pub fn is_spare(&self) -> bool {
        self.owner().kind == OwnerKind::WarmPool
    }

    /// What it takes to prove the spare that this names. Its UUID ties it to this namespace.
    pub fn of_spare(&self) -> Option<Self> {
        let SpareId { name, uuid } = self.spare.as_ref()?;
        Some(Self::new(&self.namespace, name, *uuid))
            .filter(|spare| spare.is_spare() && spare.proves_itself())
    }

    /// `other` in words for the record's namespace, which is not told another's names.
    pub(crate) fn describe(&self, other: &Owner) -> String {
        match other.namespace == self.namespace {
            true => other.to_string(),
            false => ELSEWHERE.into(),
        }
    }

    /// Fails for a record that was rewritten for another object, as far as its UUID can tell.
    pub fn check_identity(&self) -> Result<(), Problem> {
        let is_sound = self.version == version_for(self.uuid)
            && could_belong_to(self.uuid, &self.namespace, &self.name);
        (is_sound.then_some(())).ok_or_else(|| copy("its UUID was made for another object"))
    }

    /// Whether the UUID alone ties a VM to this record, so that no other object can contest it.
    pub fn proves_itself(&self) -> bool {
        is_derived(self.uuid)
    }

    pub fn provider_id(&self) -> String {
        format!("{}{}", names::PROVIDER_ID_PREFIX, self.uuid)
    }

    /// Names the VM, its `host` and its template, for a log line or an event.
    pub fn describe_vm(&self, host: Option<&str>) -> Option<String> {
        let placement = self.placement.as_ref();
        let host = host.or(placement.map(|placed| placed.host.as_str()));
        let parts = [
            Some(format!("VM {}", self.vmid?)),
            host.map(|host| format!(" on {host}")),
            placement.map(|placed| format!(", from the template {}", placed.template)),
            (self.spare.as_ref()).map(|_| ", out of a warm pool".into()),
        ];
        Some(parts.into_iter().flatten().collect())
    }

    /// A copy with `change` made to it.
    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Box<Self> {
        let mut changed = Box::new(self.clone());
        change(&mut changed);
        changed
    }

    /// Tells this version of the record from others, within one process.
    pub(crate) fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        serde_json::to_string(self).ok().hash(&mut hasher);
        hasher.finish()
    }

    pub(crate) fn cloud_init_volumes(&self) -> impl Iterator<Item = &HostVolume> {
        self.volumes
            .iter()
            .filter(|file| file.volume.is_cloud_init())
    }

    /// Whether a request of an earlier manager could still make a VM or an ISO.
    pub fn may_have_late_requests(&self) -> bool {
        !self.started || !(self.seed.retired || self.seed.files.is_empty())
    }
}

fn version_for(uuid: Uuid) -> u32 {
    match is_derived(uuid) {
        true => VERSION,
        false => FIRST_VERSION,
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
        FIRST_VERSION..=VERSION => serde_json::from_str(text).map_err(damaged),
        other => Err(unreadable(format!(
            "has version {other}: run the capve that wrote it"
        ))),
    }
}

/// Fails unless a list of `records` was `written_for` its holder `own`, and so was each of them.
pub(crate) fn check_all<'a>(
    own: &Owner,
    written_for: Owner,
    mut records: impl Iterator<Item = &'a Record> + Clone,
) -> Result<(), Problem> {
    let mut owners = std::iter::once(written_for).chain(records.clone().map(Record::owner));
    match owners.find(|owner| owner != own) {
        Some(other) => Err(copy(&format!("its record was written for {other}"))),
        None => records.try_for_each(Record::check_identity),
    }
}

/// The UUID in a `spec.providerID`.
pub fn uuid_of(provider_id: &str) -> Option<Uuid> {
    provider_id
        .strip_prefix(names::PROVIDER_ID_PREFIX)?
        .parse()
        .ok()
}

/// What an object with another's identity reports.
pub(crate) fn copy(why: &str) -> Problem {
    let message = format!(
        "this is a copy and owns no VM: {why}. Delete it, or create it without the annotation {}, \
         spec.providerID and spec.virtualMachineID",
        names::RECORD_ANNOTATION
    );
    Problem::new(Reason::CopiedObject, message)
}
