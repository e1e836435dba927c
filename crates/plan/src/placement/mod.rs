//! Chooses a machine's host, and the route from its template to there.
//!
//! Only what is known to be absent rules a host out. What is merely unknown puts it behind the
//! others, and is a warning if the machine goes there all the same.

mod cpu;
mod demand;
mod destination;
mod facts;
mod fit;
mod formats;
mod inherited;
mod network;
mod route;
mod standing;
mod usage;

use capve_api::{AntiAffinity, CloneRoute};
use capve_proxmox_types::NodeName;

pub use cpu::outdated_model;
pub use destination::Migrant;
pub use facts::{Mappings, PlacementFacts, Questions};
pub(crate) use fit::list;
pub use fit::{same_shortfalls, seed_storage, seed_storage_for};
pub use standing::{check_movable, misplacement};
pub use usage::{Reservation, SpreadGroup};

#[allow(deprecated)]
pub use crate::renamed::placement::*;

use crate::{Inventory, Placement, Problem, Reason, Record, Template, VmSpec, boot, pci, quota};
use usage::Occupancy;

/// A host that is being checked, and the copy of the template that its VM would be cloned from.
struct Candidate<'a> {
    desired: &'a VmSpec<'a>,
    facts: &'a PlacementFacts,
    host: &'a NodeName,
    template: &'a Template,
}

/// What the checks of one host have found.
#[derive(Default)]
struct Findings {
    /// Each rules the host out, and is worded to follow its name.
    against: Vec<String>,
    warnings: Vec<Problem>,
    doubt: Doubt,
}

/// How likely it is that a start fails, for a reason that could not be checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    #[default]
    None,
    /// The host gave no answer.
    Unanswered,
    /// Its answer lacks something that the VM needs, which it may have all the same.
    Unlisted,
}

impl Findings {
    fn unknown(&mut self, message: String) {
        self.doubted(Doubt::Unanswered, message);
    }

    fn doubted(&mut self, doubt: Doubt, message: String) {
        self.doubt = self.doubt.max(doubt);
        self.warn(Reason::NotChecked, message);
    }

    fn warn(&mut self, reason: Reason, message: String) {
        let warning = Problem::new(reason, message);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// How one host does for a machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub host: String,
    /// The placement, or every reason against it.
    pub outcome: Result<Placement, Vec<String>>,
    /// What could not be checked there, and what the VM would depend on there.
    pub warnings: Vec<Problem>,
    rank: Rank,
}

/// Lower is better. The machine's own generation counts before its whole group: in a rolling
/// update the older ones are about to go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    doubt: Doubt,
    same_generation: usize,
    same_group: usize,
    migrates: bool,
    memory_per_mille: u64,
}

/// The hosts to consider: those allowed, or else those that hold the template. An image
/// belongs to no host, so its machines may go anywhere.
pub fn candidates(
    desired: &VmSpec,
    record: &Record,
    templates: &[Template],
    inventory: &Inventory,
) -> Result<Vec<String>, Problem> {
    let allowed = desired.allowed_hosts(desired.binding_domain(record))?;
    Ok(match allowed.as_slice() {
        [] if desired.spec.uses_image() => {
            inventory.hosts.keys().map(NodeName::to_string).collect()
        }
        [] => templates.iter().map(|copy| copy.host.to_string()).collect(),
        _ => allowed.into_iter().map(String::from).collect(),
    })
}

/// Judges every candidate. `reservations` are the other machines on this Proxmox cluster.
pub fn verdicts<'a>(
    desired: &VmSpec,
    record: &Record,
    group: SpreadGroup,
    facts: &PlacementFacts,
    reservations: impl IntoIterator<Item = &'a Reservation>,
) -> Result<Vec<Verdict>, Problem> {
    let occupancy = Occupancy::new(&facts.inventory, group, reservations);
    let judge = |host: String| judge(desired, host, facts, &occupancy);
    let hosts = candidates(desired, record, &facts.templates, &facts.inventory)?;
    Ok(hosts.into_iter().map(judge).collect())
}

/// What `facts` show to be wrong with the manifest or its template, whichever the host.
pub fn common_faults(desired: &VmSpec, facts: &PlacementFacts) -> Vec<Problem> {
    let mut faults: Vec<_> = (facts.templates.iter())
        .filter_map(|template| inherited::host_drive(template, facts))
        .collect();
    faults.extend(cpu::unknown_model(desired, facts).filter(|p| p.reason != Reason::NotChecked));
    faults
}

/// What a person should know of a machine that is made as `placement` says. None of it stops the clone.
pub fn warnings(desired: &VmSpec, facts: &PlacementFacts, placement: &Placement) -> Vec<Problem> {
    let mut warnings = facts.unread.clone();
    warnings.extend(desired.version_mismatch());
    warnings.extend(cpu::unknown_model(desired, facts).filter(|p| p.reason == Reason::NotChecked));
    let is_source = |template: &&Template| template.vmid == placement.template;
    let source = facts.templates.iter().find(is_source);
    warnings.extend(source.and_then(Template::caution));
    let empty = Occupancy::new(&facts.inventory, SpreadGroup::default(), []);
    warnings.extend(judge(desired, placement.host.to_string(), facts, &empty).warnings);
    warnings
}

/// The best host. The one in the record is kept while it fits and clones can be moved to it, unless
/// it does not list a bridge of the VM's and another host does, or another has a spare.
pub fn place<'a>(
    desired: &VmSpec,
    record: &Record,
    group: SpreadGroup,
    facts: &PlacementFacts,
    reservations: impl IntoIterator<Item = &'a Reservation>,
) -> Result<Placement, Problem> {
    let faults = (facts.templates.iter()).flat_map(|template| template.faults(desired, record));
    if let Some(fault) = faults.chain(common_faults(desired, facts)).next() {
        return Err(fault);
    }
    let verdicts = verdicts(desired, record, group, facts, reservations)?;
    let chosen = record.placement.as_ref().map(|placement| &placement.host);
    let fitting = verdicts
        .iter()
        .filter_map(|verdict| Some((verdict.outcome.as_ref().ok()?, verdict.rank)));
    let best = fitting.min_by_key(|(Placement { host, template, .. }, rank)| {
        // Keeping a control plane apart is worth the wait for a clone.
        let spread = (desired.role == Some("control-plane"))
            .then_some((rank.same_generation, rank.same_group));
        let haste =
            (!facts.spares.is_empty()).then(|| (spread, facts.spare_on(host, *template).is_none()));
        let last_failure = facts.unreached.iter().rposition(|other| other == host);
        let is_unlisted = rank.doubt == Doubt::Unlisted;
        (
            last_failure,
            is_unlisted,
            haste,
            Some(host) != chosen,
            *rank,
        )
    });
    best.map(|(placement, _)| placement.clone()).ok_or_else(|| {
        let against = |Verdict { host, outcome, .. }: &Verdict| {
            Some(format!(
                "{host}: {}",
                outcome.as_ref().err()?.join(", and ")
            ))
        };
        let reasons = Vec::from_iter(verdicts.iter().filter_map(against)).join(". ");
        let message = format!("no host fits; capve goes on when one does. {reasons}");
        Problem::new(Reason::NoHostFits, message)
    })
}

/// The recorded host, if it does not list a bridge of the VM's and a host that does has room now.
/// A VM that fails to start there is better made again.
pub fn host_to_leave<'a>(
    desired: &VmSpec,
    record: &Record,
    group: SpreadGroup,
    facts: &PlacementFacts,
    reservations: impl IntoIterator<Item = &'a Reservation>,
) -> Option<NodeName> {
    let empty = Occupancy::new(&facts.inventory, group, []);
    // Whether the host fits does not count: the VM's own disks may have filled it.
    let doubt = |host: &NodeName| judge(desired, host.to_string(), facts, &empty).rank.doubt;
    let host = &record.placement.as_ref()?.host;
    let best = place(desired, record, group, facts, reservations).ok()?;
    (doubt(host) == Doubt::Unlisted && doubt(&best.host) == Doubt::None).then(|| host.clone())
}

fn judge(desired: &VmSpec, host: String, facts: &PlacementFacts, occupancy: &Occupancy) -> Verdict {
    let mut findings = Findings::default();
    let outcome = examine(desired, &host, facts, occupancy, &mut findings);
    let mut rank = outcome.as_ref().map(|(_, rank)| *rank).unwrap_or_default();
    rank.doubt = findings.doubt;
    Verdict {
        host,
        rank,
        outcome: outcome.map(|(placement, _)| placement),
        warnings: findings.warnings,
    }
}

fn examine(
    desired: &VmSpec,
    name: &str,
    facts: &PlacementFacts,
    occupancy: &Occupancy,
    findings: &mut Findings,
) -> Result<(Placement, Rank), Vec<String>> {
    let inventory = &facts.inventory;
    let (host, host_facts) = fit::usable_host(name, facts).map_err(|why| vec![why])?;
    if desired.is_cordoned(name) {
        return Err(vec![fit::CORDONED.into()]);
    }
    let (template, route) = route::best(desired, host, facts)
        .ok_or_else(|| vec!["no copy of the template can be read".into()])?;
    let candidate = Candidate {
        desired,
        facts,
        host,
        template,
    };
    let (config, taken) = (&template.config, occupancy.on(host));
    let memory_mib = desired.memory_mib(config);
    // A spare has its disks already.
    let space_gib = match facts.spare_on(host, template.vmid) {
        Some(_) => demand::Space::new(),
        None => demand::space(desired, config, host, inventory),
    };
    let target = fit::Target {
        desired,
        facts,
        host,
        figures: host_facts,
    };
    target.check_cpu_and_memory(desired.vcpus(config), memory_mib, taken, findings);
    target.check_space(&space_gib, occupancy, findings);
    (findings.against).extend(seed_storage_for(desired, inventory, host).err());
    candidate.check_pci_devices(taken, findings);
    candidate.check_network(findings);
    candidate.check_data_disk_formats(findings);
    if let Ok(route) = &route {
        candidate.check_cloud_init_format(route, findings);
    }
    candidate.check_inherited_devices(findings);
    let mut against = std::mem::take(&mut findings.against);
    if desired.spec.anti_affinity() == AntiAffinity::Required && taken.same_group > 0 {
        against.push(fit::HAS_SAME_GROUP.into());
    }
    let route = match route {
        Ok(route) if against.is_empty() => route,
        Err(why) if !against.contains(&why) => return Err([vec![why], against].concat()),
        _ => return Err(against),
    };
    let rank = Rank {
        doubt: findings.doubt,
        same_generation: taken.same_generation,
        same_group: taken.same_group,
        migrates: route.kind == CloneRoute::Migration,
        memory_per_mille: taken.memory_per_mille(memory_mib, host_facts),
    };
    let placement = Placement {
        site: inventory.site.clone(),
        host: host.clone(),
        route: route.kind,
        template: template.vmid,
        template_host: template.host.clone(),
        clone_storage: route.clone_storage,
        needs_raw: route.needs_raw,
        failure_domain: desired.domain_of(host.as_str()).map(String::from),
        disks: boot::disks(config).map(|(slot, _)| slot).collect(),
        memory_mib,
        space_gib,
        inherited_devices: pci::whole(pci::inherited(desired.spec, config)),
        template_onboot: config.flag("onboot"),
        size: desired
            .identity
            .map(|_| quota::planned_size(desired, config)),
    };
    Ok((placement, rank))
}
