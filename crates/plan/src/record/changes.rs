//! What a record keeps of the changes to a VM that has run. The modules that make them add methods.

use std::collections::{BTreeMap, BTreeSet};

use capve_proxmox_types::{NodeName, StorageId};
use serde::{Deserialize, Serialize};

/// One version of the fields that follow the spec, apart from HA and the firewall.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LiveSettings {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) tags: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<Fingerprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) start_on_host_boot: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pool: Option<String>,
}

/// Finds a description among a VM's notes, and is far shorter. Proxmox may trim each line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub(crate) lines: usize,
    pub(crate) digest: String,
}

/// One version of what is asked of HA.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HaSettings {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_restart: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_relocate: Option<u32>,
    /// A digest of the allowed hosts that the site has.
    pub(crate) hosts: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FirewallProgress {
    /// The VM may have any part of a firewall of capve's.
    Begun,
    /// It was seen in force, for the manifests with this digest.
    InForce(String),
}

/// What a record keeps of its group's rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeparationRecord {
    /// Names the control plane or pool within the namespace.
    pub group: String,
    /// A digest of what the rule was last made to follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub followed: Option<String>,
    #[serde(default)]
    pub is_member: bool,
}

/// A migration that was decided on, and what it takes on its target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    pub from: NodeName,
    pub to: NodeName,
    pub memory_mib: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub space_gib: BTreeMap<StorageId, u64>,
}
