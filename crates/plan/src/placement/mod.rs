//! Chooses a machine's host, and the route from its template to there.

mod demand;
mod fit;
mod route;
mod tenants;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use capve_api::{AntiAffinity, CloneRoute};
use capve_proxmox::{NodeName, StorageId, VmConfig};

pub use fit::seed_storage;
pub use tenants::{Kin, Tenant};

use crate::{Inventory, OwnedVm, Placement, Problem, Reason, Record, Subject, Template, pci};
use demand::Demand;
use tenants::Occupancy;

/// What was read of a Proxmox cluster in order to place one machine.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub inventory: Arc<Inventory>,
    /// The copies of the machine's template that could be read.
    pub templates: Vec<Template>,
    /// Each host's bridges and vnets, or why it could not be asked.
    pub bridges: BTreeMap<NodeName, Result<BTreeSet<String>, String>>,
    pub in_maintenance: BTreeSet<NodeName>,
    /// The hosts that have each PCI mapping, and how many devices each has under it.
    pub pci_mappings: BTreeMap<String, BTreeMap<NodeName, usize>>,
    /// The hosts that the machine's earlier clones could not be moved to, the latest last.
    pub unreached: Vec<NodeName>,
}

impl Survey {
    /// Whether `host` has the storages, bridges and PCI mappings of `vm`, as far as is known. What
    /// the VM's own host seems to lack is hidden from the token, and rules out no other.
    pub fn could_run(&self, host: &NodeName, vm: &OwnedVm) -> bool {
        self.lacks(host, vm.config())
            .is_subset(&self.lacks(vm.host(), vm.config()))
    }

    fn lacks(&self, host: &NodeName, config: &VmConfig) -> BTreeSet<Equipment> {
        let has_bridge = |bridge: &str| match self.bridges.get(host) {
            Some(Ok(bridges)) => bridges.contains(bridge),
            Some(Err(_)) | None => true,
        };
        let has_device = |mapping: &str| {
            let hosts = self.pci_mappings.get(mapping);
            hosts.is_none_or(|hosts| hosts.contains_key(host))
        };
        let storages = (config.drives())
            .filter_map(|(_, drive)| Some(drive.volume()?.storage().clone()))
            .filter(|storage| self.inventory.storage(host, storage).is_none());
        let bridges = (config.nics())
            .filter_map(|(_, nic)| nic.bridge().map(String::from))
            .filter(|bridge| !has_bridge(bridge));
        let mappings = pci::in_config(config)
            .map(|device| device.mapping)
            .filter(|mapping| !has_device(mapping));
        (storages.map(Equipment::Storage))
            .chain(bridges.map(Equipment::Bridge))
            .chain(mappings.map(Equipment::PciMapping))
            .collect()
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Equipment {
    Storage(StorageId),
    Bridge(String),
    PciMapping(String),
}

/// How one host does for a machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub host: String,
    /// The placement, or every reason against it.
    pub outcome: Result<Placement, Vec<String>>,
    rank: Rank,
}

/// Lower is better. The machine's own generation counts before its whole group: in a rolling
/// update the older ones are about to go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    same_generation: usize,
    same_group: usize,
    migrates: bool,
    memory_per_mille: u64,
}

/// The hosts to consider: those allowed, or else those that hold the template. An image
/// belongs to no host, so its machines may go anywhere.
pub fn candidates(
    subject: &Subject,
    record: &Record,
    templates: &[Template],
    inventory: &Inventory,
) -> Result<Vec<String>, Problem> {
    Ok(
        match subject
            .allowed_hosts(subject.binding_domain(record))?
            .as_slice()
        {
            [] if subject.spec.image_ref.is_some() => {
                inventory.hosts.keys().map(NodeName::to_string).collect()
            }
            [] => templates
                .iter()
                .map(|template| template.host.to_string())
                .collect(),
            allowed => allowed.iter().map(|host| (*host).to_owned()).collect(),
        },
    )
}

/// Judges every candidate. `tenants` are the other machines on this Proxmox cluster.
pub fn verdicts<'a>(
    subject: &Subject,
    record: &Record,
    kin: Kin,
    survey: &Survey,
    tenants: impl IntoIterator<Item = &'a Tenant>,
) -> Result<Vec<Verdict>, Problem> {
    let occupancy = Occupancy::new(&survey.inventory, kin, tenants);
    let judge = |host: String| match judge(subject, &host, survey, &occupancy) {
        Ok((placement, rank)) => Verdict {
            host,
            outcome: Ok(placement),
            rank,
        },
        Err(against) => Verdict {
            host,
            outcome: Err(against),
            rank: Rank::default(),
        },
    };
    Ok(
        candidates(subject, record, &survey.templates, &survey.inventory)?
            .into_iter()
            .map(judge)
            .collect(),
    )
}

/// The best host. One that the record names is kept for as long as it fits and can be reached.
pub fn place<'a>(
    subject: &Subject,
    record: &Record,
    kin: Kin,
    survey: &Survey,
    tenants: impl IntoIterator<Item = &'a Tenant>,
) -> Result<Placement, Problem> {
    if let Some(fault) = survey
        .templates
        .iter()
        .flat_map(|template| template.faults(subject, record))
        .next()
    {
        return Err(fault);
    }
    let verdicts = verdicts(subject, record, kin, survey, tenants)?;
    let chosen = record.placement.as_ref().map(|placement| &placement.host);
    let fitting = verdicts
        .iter()
        .filter_map(|verdict| Some((verdict.outcome.as_ref().ok()?, verdict.rank)));
    let best = fitting.min_by_key(|(Placement { host, .. }, rank)| {
        let last_failure = survey.unreached.iter().rposition(|other| other == host);
        (last_failure, Some(host) != chosen, *rank)
    });
    best.map(|(placement, _)| placement.clone()).ok_or_else(|| {
        let against = |verdict: &Verdict| {
            Some(format!(
                "{}: {}",
                verdict.host,
                verdict.outcome.as_ref().err()?.join(", and ")
            ))
        };
        let reasons: Vec<_> = verdicts.iter().filter_map(against).collect();
        Problem::new(
            Reason::NoHostFits,
            format!(
                "no host fits; capve goes on when one does. {}",
                reasons.join(". ")
            ),
        )
    })
}

fn judge(
    subject: &Subject,
    name: &str,
    survey: &Survey,
    occupancy: &Occupancy,
) -> Result<(Placement, Rank), Vec<String>> {
    let inventory = &survey.inventory;
    let (host, facts) = fit::usable_host(name, survey).map_err(|why| vec![why])?;
    let (template, route) = route::best(subject, host, survey);
    let Some(template) = template else {
        return Err(vec!["no copy of the template can be read".into()]);
    };
    let demand = Demand::new(subject, template, host, inventory);
    let taken = occupancy.on(host);
    let mut against = fit::shortfalls(subject, host, facts, &demand, survey, occupancy);
    if subject.spec.anti_affinity() == AntiAffinity::Required && taken.same_group > 0 {
        against
            .push("has a machine of the same group, which antiAffinity: Required forbids".into());
    }
    let route = match route {
        Ok(route) if against.is_empty() => route,
        other => {
            return Err(other
                .err()
                .into_iter()
                .filter(|why| !against.contains(why))
                .chain(against.clone())
                .collect());
        }
    };
    let rank = Rank {
        same_generation: taken.same_generation,
        same_group: taken.same_group,
        migrates: route.kind == CloneRoute::Migration,
        memory_per_mille: (taken.memory_mib.saturating_add(demand.memory_mib)).saturating_mul(1000)
            / facts.memory_mib.max(1),
    };
    let disks = template
        .config
        .drives()
        .filter(|(slot, drive)| slot.is_bootable() && drive.is_disk());
    let placement = Placement {
        site: inventory.site.clone(),
        host: host.clone(),
        route: route.kind,
        template: template.vmid,
        template_host: template.host.clone(),
        clone_storage: route.clone_storage,
        needs_raw: route.needs_raw,
        failure_domain: subject.domain_of(host.as_str()).map(String::from),
        disks: disks.map(|(slot, _)| slot).collect(),
        memory_mib: demand.memory_mib,
        space_gib: demand.space_gib,
        inherited_devices: pci::whole(pci::inherited(subject.spec, &template.config)),
        template_onboot: template.config.flag("onboot"),
    };
    Ok((placement, rank))
}
