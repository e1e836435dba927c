//! Finds the template that a machine names, and judges whether a machine can be made from it.

mod host_devices;
mod start;

use std::borrow::Cow;

use capve_api::MatchPolicy;
use capve_proxmox_types::{NodeName, Tags, VmConfig, VmId};

use crate::fence::Fence;
use crate::hardware::{self, invalid};
use crate::ownership::is_marked;
use crate::vm_spec::{Offer, required_version};
use crate::{Guest, Inventory, Marks, Problem, Reason, Record, TAG, VmSpec, boot, seed_drive};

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
        if spec.uses_image() {
            let offers = desired.image.cloned().transpose()?.unwrap_or_default();
            let named = spec.image_ref.as_ref().map(|image| &*image.name);
            let name = desired.image_name.or(named).unwrap_or_default();
            Ok(Self::Image(name.into(), offers))
        } else if let Some(id) = desired.template_id()? {
            Ok(Self::Id(id))
        } else if let Some(name) = &spec.template_name {
            Ok(Self::Name(name.trim().into()))
        } else if let Some(selector) = &spec.template_selector {
            let mut tags = Vec::from_iter(selector.match_tags.iter().map(String::as_str));
            if selector.follows_version() {
                tags.push(required_version(
                    desired.kubernetes_version,
                    "templateSelector",
                )?);
            }
            let tags = Tags::new(tags).map_err(invalid("templateSelector.matchTags"))?;
            Ok(Self::Tags(tags, selector.match_policy))
        } else {
            let message = "set one of spec.templateID, templateName, templateSelector, imageRef and imageSelector";
            Err(Problem::new(Reason::InvalidSpec, message))
        }
    }

    /// The inventory without the guests that the machine's identity does not let it clone, so that no
    /// message names them. Fails if only such guests match.
    pub fn allowed_in<'a>(
        &self,
        desired: &VmSpec,
        inventory: &'a Inventory,
    ) -> Result<Cow<'a, Inventory>, Problem> {
        let (Some(fence), false) = (
            desired.identity.map(Fence::of),
            matches!(self, Self::Image(..)),
        ) else {
            return Ok(Cow::Borrowed(inventory));
        };
        // A template with the tag is a ProxmoxImage's, or was a machine.
        let allowed = vms(inventory).filter(|(vmid, vm)| {
            vm.is_template
                && !vm.tags.contains(TAG)
                && fence.allows_template(*vmid, vm.name.as_deref(), &vm.tags)
        });
        let allowed = Inventory {
            site: inventory.site.clone(),
            hosts: inventory.hosts.clone(),
            guests: allowed.map(|(vmid, vm)| (vmid, vm.clone())).collect(),
            lacks_console: inventory.lacks_console,
        };
        let has_match = |inventory| {
            vms(inventory)
                .any(|(vmid, vm)| self.matches(vmid, vm.is_template, vm.name.as_deref(), &vm.tags))
        };
        match has_match(inventory) && !has_match(&allowed) {
            true => Err(fence.forbidden_source(self)),
            false => Ok(Cow::Owned(allowed)),
        }
    }

    /// The copies of the template that the inventory shows, at most one on each host.
    pub fn find<'a>(&self, inventory: &'a Inventory) -> Result<Vec<(VmId, &'a Guest)>, Problem> {
        let mut found: Vec<_> = vms(inventory)
            .filter(|(vmid, vm)| self.matches(*vmid, vm.is_template, vm.name.as_deref(), &vm.tags))
            .collect();
        if matches!(self, Self::Tags(_, MatchPolicy::BestSubset)) {
            let fewest = found.iter().map(|(_, guest)| guest.tags.len()).min();
            found.retain(|(_, guest)| Some(guest.tags.len()) == fewest);
        }
        // Until all of an image's templates are listed, machines would crowd on the first ones' hosts.
        let is_partial = matches!(self, Self::Image(_, offers) if found.len() < offers.len());
        if found.is_empty() || is_partial {
            return Err(self.not_found(inventory));
        }
        for (vmid, guest) in &found {
            let is_twin =
                |(other, copy): &&(VmId, &Guest)| other != vmid && copy.host == guest.host;
            if let Some((twin, _)) = found.iter().find(is_twin) {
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
        Ok(found)
    }

    /// Whether a config that was just read still matches. Clones inherit their template's tags, and
    /// the inventory can show a reused VMID with its predecessor's name.
    pub fn is_met_by(&self, vmid: VmId, config: &VmConfig) -> bool {
        match self {
            Self::Image(_, offers) => {
                let is_this = |offer: &Offer| offer.vmid == vmid && is_marked(offer.uuid, config);
                config.is_template() && offers.iter().any(is_this)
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
            let message = format!(
                "Proxmox does not list the templates of the ProxmoxImage {name} yet, or they are on another site"
            );
            return Problem::new(Reason::WaitingForImage, message);
        }
        let templates = vms(inventory).filter(|(_, vm)| vm.is_template);
        let mut misses: Vec<_> = templates.map(|(vmid, vm)| self.miss(vmid, vm)).collect();
        misses.sort();
        misses.truncate(NEAR_MISSES);
        let nearest: Vec<_> = misses.into_iter().map(|(_, miss)| miss).collect();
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
            Self::Name(wanted) | Self::Image(wanted, _) => (
                wanted.len().saturating_sub(common_prefix(name, wanted)),
                which,
            ),
            Self::Tags(wanted, _) => {
                let lacking = wanted.difference(&guest.tags);
                let extra = guest.tags.difference(wanted);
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

fn vms(inventory: &Inventory) -> impl Iterator<Item = (VmId, &Guest)> {
    let guests = inventory.guests.iter().map(|(vmid, guest)| (*vmid, guest));
    guests.filter(|(_, guest)| !guest.is_container)
}

/// How many characters two names share at their start, whatever their case.
pub(crate) fn common_prefix(one: &str, other: &str) -> usize {
    let pairs = one.chars().zip(other.chars());
    pairs.take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count()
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
        let (vmid, config, spec) = (self.vmid, &self.config, desired.spec);
        let unsuitable = |message: String| Problem::new(Reason::TemplateUnsuitable, message);
        // It may belong to another namespace, so no further fault describes its config.
        if Self::is_forbidden(config) {
            return vec![unsuitable(format!(
                "VM {vmid} is a machine's VM or an unfinished clone. It may hold another machine's keys, so it is never cloned: name a template"
            ))];
        }
        let fence = desired.identity.map(Fence::of);
        // The inventory lags, and a datacenter may have refused the tag.
        let is_unfit =
            !config.is_template() || (!spec.uses_image() && Marks::of(config).id().is_some());
        if let Some(fence) = fence.filter(|_| is_unfit) {
            return vec![fence.forbidden_source(TemplateQuery::Id(vmid))];
        }
        let configured = hardware::configured(desired, record, config);
        let refusals = [
            (boot::disk(desired, config).and_then(|_| boot::order(desired, config))).err(),
            desired.storage_id().err(),
            configured.as_ref().err().cloned(),
            hardware::data_disks(desired, config).err(),
            seed_drive::slot(desired, config).err(),
        ];
        let mut faults = fence.map_or_else(Vec::new, |it| it.machine(desired, record, config));
        faults.extend(refusals.into_iter().flatten());
        faults.dedup();
        faults.extend(host_devices::faults(self));
        if let Ok(configured) = configured {
            faults.extend(start::refusals(desired, &configured).map(unsuitable));
        }
        let slots = spec.additional_volumes().iter().map(|volume| &volume.disk);
        for slot in slots.filter(|slot| config.get(slot).is_some()) {
            faults.push(unsuitable(format!(
                "spec.disks.additionalVolumes: the template {vmid} uses {slot}: choose a free slot"
            )));
        }
        if spec.network_devices().is_empty() && config.nic(0).is_none() {
            faults.push(unsuitable(format!(
                "the template {vmid} has no net0: list it in spec.network.networkDevices"
            )));
        }
        if !desired.is_full_clone() && !config.is_template() {
            faults.push(unsuitable(format!(
                "VM {vmid} is not a template, which a linked clone needs: convert it, or set full to true"
            )));
        }
        faults
    }
}
