//! A ProxmoxImage's templates: which there should be, and what is stored about each.
//!
//! Each template has a [`Record`] of its own, so it is found, owned and destroyed exactly as a
//! machine's VM is. In that record `started` means that the template is finished, and the seed's
//! files hold the download.

pub mod choice;
pub mod readiness;
pub mod shared;
mod source;

use capve_api::names::RECORD_ANNOTATION;
use capve_api::{ProxmoxClusterSpec, ProxmoxImage, ProxmoxImageSpec};
use capve_proxmox_types::NodeName;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(crate) use self::source::pool;
pub use self::source::{DEFAULT_CPU, Source, faults, import_storage, template_config};
use crate::claims::short_digest;
use crate::hardware::invalid;
pub use crate::vm_spec::{ChosenImage, Offer};
use crate::{Inventory, Owner, OwnerKind, Problem, Reason, Record, derived_uuid, record};

/// The first release that downloads a disk image for import.
pub const FIRST_VERSION: (u32, u32) = (8, 4);

/// Stored in the image's record annotation, under the rules of a machine's [`Record`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageRecord {
    version: u32,
    /// The object that this was written for. On any other it marks a copy.
    pub namespace: String,
    pub name: String,
    pub templates: Vec<ImageTemplate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageTemplate {
    pub host: NodeName,
    /// The [`edition`] that it is built from.
    pub edition: String,
    /// It is on its way out, and is never offered to a machine again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retired: bool,
    pub record: Record,
}

impl ImageRecord {
    /// The record that `image` holds, unless that is damaged or another object's.
    pub fn of(image: &ProxmoxImage) -> Result<Self, Problem> {
        let metadata = &image.metadata;
        let [namespace, name] =
            [&metadata.namespace, &metadata.name].map(|text| text.as_deref().unwrap_or_default());
        let Some(text) = (metadata.annotations.as_ref()).and_then(|all| all.get(RECORD_ANNOTATION))
        else {
            return Ok(Self::new(namespace, name));
        };
        let record = Self::parse(text)?;
        record.check_identity(namespace, name).map(|()| record)
    }

    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            version: record::VERSION,
            namespace: namespace.into(),
            name: name.into(),
            templates: Vec::new(),
        }
    }

    pub fn parse(text: &str) -> Result<Self, Problem> {
        record::parse_versioned(text)
    }

    /// Fails unless the record, and that of each template, was written for the image `namespace/name`.
    pub fn check_identity(&self, namespace: &str, name: &str) -> Result<(), Problem> {
        let own = Owner::new(OwnerKind::Image, namespace, name);
        let written_for = Owner::new(OwnerKind::Image, &self.namespace, &self.name);
        record::check_all(
            &own,
            written_for,
            self.templates.iter().map(|template| &template.record),
        )
    }

    pub fn offers(&self) -> Vec<Offer> {
        let finished = self
            .templates
            .iter()
            .filter(|template| template.record.started && !template.retired);
        finished
            .filter_map(|template| {
                Some(Offer {
                    vmid: template.record.vmid?,
                    uuid: template.record.uuid,
                })
            })
            .collect()
    }

    /// The record with one template of the present edition on each of `hosts`, and all others retired.
    pub fn aimed_at(
        &self,
        hosts: &[NodeName],
        edition: &str,
        mut new_uuid: impl FnMut() -> Uuid,
    ) -> Self {
        let mut aimed = self.clone();
        for template in &mut aimed.templates {
            template.retired |= template.edition != edition || !hosts.contains(&template.host);
        }
        for host in hosts {
            if !aimed
                .templates
                .iter()
                .any(|template| !template.retired && template.host == *host)
            {
                // No machine can have this name, so their reservations never collide.
                let name = format!("{}/{}", self.name, new_uuid());
                let uuid = derived_uuid(&self.namespace, &name, new_uuid());
                let record = Record::new(&self.namespace, &name, uuid);
                aimed.version = record::VERSION;
                aimed.templates.push(ImageTemplate {
                    host: host.clone(),
                    edition: edition.into(),
                    retired: false,
                    record,
                });
            }
        }
        aimed
    }

    /// The hosts that should have a template.
    pub fn wanted_hosts(
        &self,
        spec: &ProxmoxImageSpec,
        cluster: &ProxmoxClusterSpec,
        inventory: &Inventory,
    ) -> Result<Vec<NodeName>, Problem> {
        let storage = source::storage(spec)?;
        let present = || self.templates.iter().filter(|template| !template.retired);
        let listed = if spec.nodes.is_empty() {
            &cluster.allowed_nodes
        } else {
            &spec.nodes
        };
        let hosts: Vec<NodeName> = if listed.is_empty() {
            // A host that is down may list no storages, which is no reason to drop its template.
            let holds = |host: &&NodeName| {
                inventory.storage(host, &storage).is_some()
                    || present().any(|template| template.host == **host)
            };
            inventory.hosts.keys().filter(holds).cloned().collect()
        } else {
            listed
                .iter()
                .map(|host| NodeName::new(host.trim()).map_err(invalid("nodes")))
                .collect::<Result<_, _>>()?
        };
        if hosts.is_empty() {
            let message =
                format!("spec.storage: no host has a storage {storage} that the token may see");
            return Err(Problem::new(Reason::ImportFailed, message));
        }
        if !inventory.is_shared(&storage) {
            return Ok(hosts);
        }
        // One template serves all, but only while its host is up. One that has a VMID stays.
        let begun = |host: &NodeName| {
            present()
                .find(|template| template.host == *host)
                .map(|template| template.record.vmid.is_some())
        };
        let is_up = |host: &NodeName| {
            inventory
                .hosts
                .get(host)
                .is_some_and(|facts| facts.is_online())
        };
        let is_usable =
            |host: &NodeName| is_up(host) && import_storage(spec, inventory, host).is_ok();
        let (mut wanted, others): (Vec<_>, Vec<_>) =
            (hosts.into_iter()).partition(|host| begun(host) == Some(true));
        if !wanted.iter().any(is_up) {
            let best = (others.into_iter())
                .min_by_key(|host| (!is_usable(host), begun(host).is_none()))
                .filter(|host| wanted.is_empty() || is_usable(host));
            wanted.extend(best);
        }
        Ok(wanted)
    }
}

/// Differs when the templates would. It is stored, so what goes into it never changes.
pub fn edition(spec: &ProxmoxImageSpec) -> String {
    let hardware = spec.hardware.clone().unwrap_or_default();
    let parts = (
        spec.url.trim(),
        spec.checksum.trim(),
        spec.format,
        spec.storage.trim(),
        hardware,
    );
    short_digest(&serde_json::to_string(&parts).unwrap_or_default())
}
