//! Chooses a machine's host, and the route from its template to there.
//!
//! Only what is known to be absent rules a host out. What is merely unknown puts it behind the
//! others, and is a warning if the machine goes there all the same.

mod cpu;
mod demand;
mod fit;
mod formats;
mod inherited;
mod network;
mod route;
mod survey;
mod tenants;

use capve_api::{AntiAffinity, CloneRoute};
use capve_proxmox_types::NodeName;

pub use fit::{same_shortfalls, seed_storage};
pub use survey::{Mappings, Questions, Survey};
pub use tenants::{Kin, Tenant};

use crate::{Inventory, Placement, Problem, Reason, Record, Subject, Template, pci};
use demand::Demand;
use tenants::Occupancy;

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
    let judge = |host: String| judge(subject, host, survey, &occupancy);
    Ok(
        candidates(subject, record, &survey.templates, &survey.inventory)?
            .into_iter()
            .map(judge)
            .collect(),
    )
}

/// What only a survey shows to be wrong with the manifest or its template, whichever the host.
pub fn surveyed_faults(subject: &Subject, survey: &Survey) -> Vec<Problem> {
    let mut faults: Vec<_> = (survey.templates.iter())
        .filter_map(|template| inherited::host_drive(template, survey))
        .collect();
    faults.extend(cpu::unknown_model(subject, survey).filter(|p| p.reason != Reason::NotChecked));
    faults
}

/// What a person should know of a machine that is made as `placement` says. None of it stops the clone.
pub fn warnings(subject: &Subject, survey: &Survey, placement: &Placement) -> Vec<Problem> {
    let mut warnings = survey.unread.clone();
    warnings.extend(cpu::unknown_model(subject, survey).filter(|p| p.reason == Reason::NotChecked));
    let is_source = |template: &&Template| template.vmid == placement.template;
    let source = survey.templates.iter().find(is_source);
    warnings.extend(source.and_then(Template::caution));
    let empty = Occupancy::new(&survey.inventory, Kin::default(), []);
    warnings.extend(judge(subject, placement.host.to_string(), survey, &empty).warnings);
    warnings
}

/// The best host. One that the record names is kept for as long as it fits and can be reached, unless
/// it does not list something that another does.
pub fn place<'a>(
    subject: &Subject,
    record: &Record,
    kin: Kin,
    survey: &Survey,
    tenants: impl IntoIterator<Item = &'a Tenant>,
) -> Result<Placement, Problem> {
    let faults = (survey.templates.iter()).flat_map(|template| template.faults(subject, record));
    if let Some(fault) = faults.chain(surveyed_faults(subject, survey)).next() {
        return Err(fault);
    }
    let verdicts = verdicts(subject, record, kin, survey, tenants)?;
    let chosen = record.placement.as_ref().map(|placement| &placement.host);
    let fitting = verdicts
        .iter()
        .filter_map(|verdict| Some((verdict.outcome.as_ref().ok()?, verdict.rank)));
    let best = fitting.min_by_key(|(Placement { host, .. }, rank)| {
        let last_failure = survey.unreached.iter().rposition(|other| other == host);
        let is_unlisted = rank.doubt == Doubt::Unlisted;
        (last_failure, is_unlisted, Some(host) != chosen, *rank)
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

/// The recorded host, if it does not list a bridge of the VM's and a host that does has room now.
/// A VM that fails to start there is better made again.
pub fn host_to_leave<'a>(
    subject: &Subject,
    record: &Record,
    kin: Kin,
    survey: &Survey,
    tenants: impl IntoIterator<Item = &'a Tenant>,
) -> Option<NodeName> {
    let empty = Occupancy::new(&survey.inventory, kin, []);
    let doubt = |host: &NodeName| {
        let mut findings = Findings::default();
        // Only what it finds counts: the VM's own disks may have filled the host.
        drop(examine(
            subject,
            host.as_str(),
            survey,
            &empty,
            &mut findings,
        ));
        findings.doubt
    };
    let host = &record.placement.as_ref()?.host;
    let best = place(subject, record, kin, survey, tenants).ok()?.host;
    (doubt(host) == Doubt::Unlisted && doubt(&best) == Doubt::None).then(|| host.clone())
}

fn judge(subject: &Subject, host: String, survey: &Survey, occupancy: &Occupancy) -> Verdict {
    let mut findings = Findings::default();
    let outcome = examine(subject, &host, survey, occupancy, &mut findings);
    Verdict {
        host,
        rank: outcome.as_ref().map(|(_, rank)| *rank).unwrap_or_default(),
        outcome: outcome.map(|(placement, _)| placement),
        warnings: findings.warnings,
    }
}

fn examine(
    subject: &Subject,
    name: &str,
    survey: &Survey,
    occupancy: &Occupancy,
    findings: &mut Findings,
) -> Result<(Placement, Rank), Vec<String>> {
    let inventory = &survey.inventory;
    let (host, facts) = fit::usable_host(name, survey).map_err(|why| vec![why])?;
    let (template, route) = route::best(subject, host, survey);
    let Some(template) = template else {
        return Err(vec!["no copy of the template can be read".into()]);
    };
    let demand = Demand::new(subject, template, host, inventory);
    let taken = occupancy.on(host);
    fit::shortfalls(subject, host, facts, &demand, survey, occupancy, findings);
    network::check(&demand.nics, host, survey, findings);
    formats::data_disks(subject, template, host, inventory, findings);
    if let Ok(route) = &route {
        formats::cloud_init_drive(subject, template, route, inventory, findings);
    }
    inherited::check(template, host, survey, findings);
    let mut against = std::mem::take(&mut findings.against);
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
        doubt: findings.doubt,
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
