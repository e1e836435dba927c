//! Finds the template that a machine names, and judges whether a machine can be made from it.

mod host_devices;
mod start;

use capve_api::MatchPolicy;
use capve_proxmox_types::{NodeName, StorageId, Tags, VmConfig, VmId};

use crate::hardware::{self, invalid};
use crate::image::Offer;
use crate::ownership::is_marked;
use crate::{Guest, Inventory, Marks, Problem, Reason, Record, VmSpec, boot, seed_drive};

pub(crate) use host_devices::{HostDevice, host_devices};

const NEAR_MISSES: usize = 5;

/// A template whose config was read. With `snapName`, the drives are the snapshot's.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub vmid: VmId,
    pub host: NodeName,
    pub config: VmConfig,
}

/// How a manifest names its template.
#[derive(Clone, Debug, PartialEq)]
pub enum TemplateQuery {
    Id(VmId),
    Name(String),
    Tags(Tags, MatchPolicy),
    /// The templates of the ProxmoxImage of this name.
    Image(String, Vec<Offer>),
}

impl TemplateQuery {
    pub fn of(desired: &VmSpec) -> Result<Self, Problem> {
        let spec = desired.spec;
        if let Some(image) = &spec.image_ref {
            Ok(Self::Image(
                image.name.clone(),
                desired.image.cloned().transpose()?.unwrap_or_default(),
            ))
        } else if let Some(id) = spec.template_id {
            Ok(Self::Id(VmId::try_from(id).map_err(invalid("templateID"))?))
        } else if let Some(name) = &spec.template_name {
            Ok(Self::Name(name.trim().into()))
        } else if let Some(selector) = &spec.template_selector {
            let tags =
                Tags::new(&selector.match_tags).map_err(invalid("templateSelector.matchTags"))?;
            Ok(Self::Tags(tags, selector.match_policy))
        } else {
            Err(Problem::new(
                Reason::InvalidSpec,
                "set one of spec.templateID, templateName, templateSelector and imageRef",
            ))
        }
    }

    /// The copies of the template that the inventory shows, at most one on each host.
    pub fn find<'a>(&self, inventory: &'a Inventory) -> Result<Vec<(VmId, &'a Guest)>, Problem> {
        let guests = inventory
            .guests
            .iter()
            .filter(|(_, guest)| !guest.is_container);
        let mut found: Vec<_> = guests
            .filter(|(vmid, guest)| {
                self.matches(
                    **vmid,
                    guest.is_template,
                    guest.name.as_deref(),
                    &guest.tags,
                )
            })
            .map(|(vmid, guest)| (*vmid, guest))
            .collect();
        if matches!(self, Self::Tags(_, MatchPolicy::BestSubset)) {
            let fewest = found.iter().map(|(_, guest)| guest.tags.len()).min();
            found.retain(|(_, guest)| Some(guest.tags.len()) == fewest);
        }
        // Until the inventory lists them all, machines would crowd on the hosts of the first.
        if matches!(self, Self::Image(_, offers) if found.len() < offers.len()) {
            return Err(self.not_found(inventory));
        }
        for (vmid, guest) in &found {
            if let Some((twin, _)) = found
                .iter()
                .find(|(other, copy)| other != vmid && copy.host == guest.host)
            {
                let message = format!(
                    "the templates {vmid} and {twin} on {} both match {self}: keep one on each host, or use templateID",
                    guest.host
                );
                return Err(Problem::new(Reason::TemplateAmbiguous, message));
            }
        }
        // Other tags mean another image, such as another Kubernetes version, rather than a copy.
        if let (Self::Tags(..), [(first, one), rest @ ..]) = (self, found.as_slice())
            && let Some((second, other)) = rest.iter().find(|(_, other)| other.tags != one.tags)
        {
            let message = format!(
                "the templates {first} ({}) and {second} ({}) both match {self}: add a tag to matchTags, or if they \
                 are copies, give them the same tags",
                one.tags, other.tags
            );
            return Err(Problem::new(Reason::TemplateAmbiguous, message));
        }
        if found.is_empty() {
            Err(self.not_found(inventory))
        } else {
            Ok(found)
        }
    }

    /// Whether a config that was just read still matches. Clones inherit their template's tags, and
    /// the inventory can show a reused VMID with its predecessor's name.
    pub fn is_met_by(&self, vmid: VmId, config: &VmConfig) -> bool {
        match self {
            Self::Image(_, offers) => {
                config.is_template()
                    && offers
                        .iter()
                        .any(|offer| offer.vmid == vmid && is_marked(offer.uuid, config))
            }
            _ => self.matches(vmid, config.is_template(), config.name(), &config.tags()),
        }
    }

    fn matches(&self, vmid: VmId, is_template: bool, name: Option<&str>, tags: &Tags) -> bool {
        match self {
            Self::Id(wanted) => vmid == *wanted,
            Self::Image(_, offers) => offers.iter().any(|offer| offer.vmid == vmid),
            Self::Name(wanted) => is_template && name == Some(wanted),
            Self::Tags(wanted, MatchPolicy::Exact) => is_template && tags == wanted,
            Self::Tags(wanted, MatchPolicy::UniqueSubset | MatchPolicy::BestSubset) => {
                is_template && wanted.is_subset(tags)
            }
        }
    }

    pub fn not_found(&self, inventory: &Inventory) -> Problem {
        if let Self::Image(name, _) = self {
            let message =
                format!("Proxmox does not list the templates of the ProxmoxImage {name} yet");
            return Problem::new(Reason::WaitingForImage, message);
        }
        let templates = inventory
            .guests
            .iter()
            .filter(|(_, guest)| guest.is_template && !guest.is_container);
        let mut misses: Vec<_> = templates
            .map(|(vmid, guest)| self.miss(*vmid, guest))
            .collect();
        misses.sort();
        let nearest: Vec<_> = misses
            .into_iter()
            .take(NEAR_MISSES)
            .map(|(_, miss)| miss)
            .collect();
        let others = if nearest.is_empty() {
            "The token sees no template at all".into()
        } else {
            format!("The nearest: {}", nearest.join("; "))
        };
        Problem::new(
            Reason::TemplateNotFound,
            format!("no host has a template with {self}; capve goes on when one appears. {others}"),
        )
    }

    /// How far a template is from matching, and how it differs.
    fn miss(&self, vmid: VmId, guest: &Guest) -> (usize, String) {
        let name = guest.name.as_deref().unwrap_or_default();
        let which = format!("{vmid} ({name}) on {}", guest.host);
        match self {
            Self::Id(wanted) => (
                usize::try_from(wanted.get().abs_diff(vmid.get())).unwrap_or(usize::MAX),
                which,
            ),
            Self::Name(wanted) | Self::Image(wanted, _) => {
                let alike = name
                    .chars()
                    .zip(wanted.chars())
                    .take_while(|(a, b)| a.eq_ignore_ascii_case(b))
                    .count();
                (wanted.len().saturating_sub(alike), which)
            }
            Self::Tags(wanted, _) => {
                let (lacking, extra) = (
                    wanted.difference(&guest.tags),
                    guest.tags.difference(wanted),
                );
                let how = match (lacking.is_empty(), extra.is_empty()) {
                    (true, _) => {
                        format!("also has {extra}, which matchPolicy uniqueSubset would allow")
                    }
                    (false, true) => format!("lacks {lacking}"),
                    (false, false) => format!("lacks {lacking} and also has {extra}"),
                };
                (lacking.len(), format!("{which} {how}"))
            }
        }
    }
}

impl std::fmt::Display for TemplateQuery {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Id(vmid) => write!(f, "the VMID {vmid}"),
            Self::Image(name, _) => write!(f, "the mark of the ProxmoxImage {name}"),
            Self::Name(name) => write!(f, "the name {name:?}"),
            Self::Tags(tags, MatchPolicy::Exact) => write!(f, "exactly the tags {tags}"),
            Self::Tags(tags, _) => write!(f, "the tags {tags}"),
        }
    }
}

impl Template {
    /// Whether this is the config of a machine's VM, or of a clone that may be about to become one.
    pub fn is_forbidden(config: &VmConfig) -> bool {
        config.is_clone_placeholder() || (!config.is_template() && Marks::of(config).is_machine())
    }

    /// The warning for a source that is an ordinary guest.
    pub fn caution(&self) -> Option<Problem> {
        (!self.config.is_template() && !Self::is_forbidden(&self.config)).then(|| {
            let message = format!(
                "VM {0} is not a template, so each machine gets whatever its disks hold at that moment, keys and \
                 machine ID included: convert it with `qm template {0}`, or name a template",
                self.vmid
            );
            Problem::new(Reason::NotATemplate, message)
        })
    }

    /// Everything that would fail after the clone, found before it by planning the same writes.
    pub fn faults(&self, desired: &VmSpec, record: &Record) -> Vec<Problem> {
        let (config, spec) = (&self.config, desired.spec);
        let unsuitable = |message: String| Problem::new(Reason::TemplateUnsuitable, message);
        // Nothing else is said of it, since it may be another tenant's.
        if Self::is_forbidden(config) {
            return vec![unsuitable(format!(
                "VM {} is a machine's VM or an unfinished clone. It may hold another machine's keys, so it is never cloned: name a template",
                self.vmid
            ))];
        }
        let mut faults: Vec<Problem> = [
            boot::disk(desired, config)
                .and_then(|_| boot::order(desired, config))
                .err(),
            (desired.storage())
                .and_then(|storage| StorageId::new(storage).err())
                .map(hardware::invalid("storage")),
            hardware::settings(desired, record, config).err(),
            hardware::data_disks(desired, config).err(),
            seed_drive::slot(desired, config).err(),
        ]
        .into_iter()
        .flatten()
        .collect();
        faults.dedup();
        faults.extend(host_devices::faults(self));
        if let Ok(configured) = hardware::configured(desired, record, config) {
            faults.extend(
                start::refusals(desired, &configured)
                    .into_iter()
                    .map(unsuitable),
            );
        }
        for volume in spec
            .additional_volumes()
            .iter()
            .filter(|volume| config.get(&volume.disk).is_some())
        {
            let slot = &volume.disk;
            faults.push(unsuitable(format!(
                "spec.disks.additionalVolumes: the template {} uses {slot}: choose a free slot",
                self.vmid
            )));
        }
        if spec.network_devices().is_empty() && config.nic(0).is_none() {
            faults.push(unsuitable(format!(
                "the template {} has no net0: list it in spec.network.networkDevices",
                self.vmid
            )));
        }
        if !spec.is_full_clone() && !config.is_template() {
            faults.push(unsuitable(format!("VM {} is not a template, which a linked clone needs: convert it, or set full to true", self.vmid)));
        }
        faults
    }
}
