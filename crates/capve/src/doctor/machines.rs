//! Places a manifest's machines one after another with the controller's planner, and reports what
//! stands in their way.

use std::collections::BTreeMap;

use capve_api::{CloneRoute, ProxmoxClusterSpec, ProxmoxMachineSpec};
use capve_plan::placement::{self, PlacementFacts, Reservation, SpreadGroup, Verdict};
use capve_plan::privileges::Needs;
use capve_plan::{Inventory, Problem, Reason, VmSpec, clone_request};
use capve_proxmox::VmId;

use super::access::Site;
use super::blank_record;
use super::estate::{route_name, routes};
use super::manifest::{Group, Manifest, Origin};
use super::report::{Check, Landing, Level, Report, listed};
use super::sources::{self, Kind};
use crate::controllers::cluster::unknown_hosts;

/// Placing takes time in the square of the number of machines.
const MAX_MACHINES: usize = 2000;

/// A word in the planner's reason against a host, the field that is behind it, and the way out.
const CAUSES: [(&str, &str, &str); 7] = [
    (
        "no bridge",
        "spec.network",
        "name a bridge that the host has",
    ),
    (
        "of memory",
        "spec.memoryMiB",
        "lower memoryMiB, free some memory, or raise memoryAdjustment",
    ),
    ("CPUs", "spec.numCores", "lower numCores or numSockets"),
    (
        "PCI mapping",
        "spec.pciDevices",
        "add a device under Datacenter, Resource Mappings, or grant Mapping.Use",
    ),
    (
        "disk space",
        "spec.storage",
        "make room, or name another storage",
    ),
    (
        "type images",
        "spec.storage",
        "name a storage that the host has, or grant Datastore.Audit on this one",
    ),
    (
        "type iso",
        "spec",
        "set the cluster's seedStorage to a storage that the host has",
    ),
];

/// One group, with a spec and a cluster whose hosts exist.
struct Plan<'a> {
    group: &'a Group,
    spec: ProxmoxMachineSpec,
    cluster: ProxmoxClusterSpec,
    kin: SpreadGroup,
}

pub async fn check(site: &Site, manifest: &Manifest, needs: &mut Needs, report: &mut Report) {
    for cluster in &manifest.clusters {
        check_hosts(site, &cluster.spec, &cluster.origin, report);
    }
    let (mut tenants, mut placed) = (Vec::new(), Vec::new());
    for (position, group) in manifest.groups.iter().enumerate() {
        let plan = Plan::new(manifest, group, position, &site.inventory);
        let own = ProxmoxClusterSpec {
            allowed_nodes: group.machine.spec.allowed_nodes.clone(),
            ..Default::default()
        };
        check_hosts(site, &own, &group.machine.origin, report);
        if let Some((survey, source)) = plan.examine(site, manifest, needs, report).await
            && plan.place(&survey, &source, &mut tenants, report)
        {
            placed.push((plan, survey));
        }
    }
    for (plan, survey) in placed
        .iter()
        .filter(|(plan, _)| plan.group.surges && plan.group.replicas > 0)
    {
        if let Err(problem) = placement::place(
            &plan.subject(0),
            &blank_record(),
            plan.kin,
            survey,
            &tenants,
        ) {
            let message = format!(
                "a rolling update of {} would have to wait: {}",
                plan.group.name, problem.message
            );
            let finding = plan.group.machine.origin.finding(
                Check::Placement,
                &Problem { message, ..problem },
                "spec",
            );
            report.add(finding.level(Level::Warning));
        }
    }
}

fn check_hosts(site: &Site, spec: &ProxmoxClusterSpec, origin: &Origin, report: &mut Report) {
    let hosts: Vec<_> = site
        .inventory
        .hosts
        .keys()
        .map(ToString::to_string)
        .collect();
    if let Some(problem) = unknown_hosts(spec, &hosts) {
        report.add(origin.finding(Check::Hosts, &problem, "spec"));
    }
}

/// Mends a list whose misspelt hosts have been reported, so that they hide nothing else.
pub fn keep_known_hosts(names: &mut Vec<String>, inventory: &Inventory) {
    let all = || inventory.hosts.keys().map(ToString::to_string);
    if names.is_empty() {
        return;
    }
    let known: Vec<_> = all()
        .filter(|host| {
            names
                .iter()
                .any(|name| host.eq_ignore_ascii_case(name.trim()))
        })
        .collect();
    *names = if known.is_empty() {
        all().collect()
    } else {
        known
    };
}

impl<'a> Plan<'a> {
    fn new(manifest: &Manifest, group: &'a Group, position: usize, inventory: &Inventory) -> Self {
        let mut cluster = manifest
            .cluster_of(group)
            .map(|cluster| cluster.spec.clone())
            .unwrap_or_default();
        let mut spec = group.machine.spec.clone();
        let domains = cluster
            .failure_domains
            .iter_mut()
            .map(|domain| &mut domain.nodes);
        for names in domains.chain([&mut cluster.allowed_nodes, &mut spec.allowed_nodes]) {
            keep_known_hosts(names, inventory);
        }
        Self {
            group,
            spec,
            cluster,
            kin: SpreadGroup::new(position, ()),
        }
    }

    /// The group's machine with this number, counted from 0.
    fn subject(&self, number: usize) -> VmSpec<'_> {
        let domains = self.group.domains(&self.cluster);
        VmSpec {
            failure_domain: domains.into_iter().cycle().nth(number).flatten(),
            ..self.anywhere()
        }
    }

    fn anywhere(&self) -> VmSpec<'_> {
        VmSpec::new(&self.group.name, &self.spec, &self.cluster)
    }

    /// Judges the template and every host. Returns what to place by, unless that would be a guess.
    async fn examine(
        &self,
        site: &Site,
        manifest: &Manifest,
        needs: &mut Needs,
        report: &mut Report,
    ) -> Option<(PlacementFacts, Kind)> {
        let (subject, record, origin) =
            (self.anywhere(), blank_record(), &self.group.machine.origin);
        let field = sources::template_field(&subject);
        let source = sources::find(site, manifest, self.group, &subject, report).await;
        let real = if source.kind == Kind::Found {
            source.templates.as_slice()
        } else {
            &[]
        };
        needs.machine(&subject, real);
        let judged = source
            .templates
            .iter()
            .filter(|_| source.kind != Kind::Missing);
        let faults: Vec<_> = judged
            .flat_map(|template| template.faults(&subject, &record))
            .collect();
        for fault in faults
            .iter()
            .filter(|_| !origin.has_dropped("spec.network") && !origin.has_dropped("spec.disks"))
        {
            report.add(origin.finding(Check::Template, fault, field));
        }

        let survey =
            site.connection
                .survey_for(&subject, &record, source.templates, site.sized_inventory());
        let judge = |survey: PlacementFacts| {
            Ok((
                placement::verdicts(&subject, &record, self.kin, &survey, [])?,
                survey,
            ))
        };
        let failed = |problem| report.add(origin.finding(Check::Placement, &problem, "spec"));
        let (verdicts, survey) = survey.await.and_then(judge).map_err(failed).ok()?;
        self.report_hosts(&verdicts, &faults, report);
        let faults = self.report_rest(&survey, &verdicts, faults, &source.kind, report);
        let fitting: Vec<_> = verdicts
            .iter()
            .filter_map(|verdict| verdict.outcome.as_ref().ok())
            .collect();
        for placement in &fitting {
            if placement.route == CloneRoute::Migration {
                let stopover = placement.clone_storage.id.as_str();
                needs.migration(
                    subject.pool(),
                    (source.kind != Kind::Missing).then_some(stopover),
                );
            }
        }
        let first = fitting
            .first()
            .filter(|_| faults.is_empty() && source.kind != Kind::Missing)?;
        if let Err(problem) = clone_request(&subject, &record, VmId::MIN, first) {
            report.add(origin.finding(Check::Template, &problem, "spec"));
        }

        let linked = ProxmoxMachineSpec {
            full: Some(false),
            ..self.spec.clone()
        };
        let linked = placement::verdicts(
            &VmSpec {
                spec: &linked,
                ..subject
            },
            &record,
            self.kin,
            &survey,
            [],
        );
        let mut message = format!(
            "{} is bootable; routes: {}",
            template_name(&source.kind, first.template),
            routes(&verdicts)
        );
        if subject.spec.is_full_clone() {
            message += &format!("; linked clones: {}", routes(&linked.unwrap_or_default()));
        }
        report.add(
            Check::Template
                .ok(origin.title(), message)
                .at(origin.place(field)),
        );
        Some((survey, source.kind))
    }

    /// Reports the faults that only the survey shows, and every warning that a machine could get.
    /// Returns all faults.
    fn report_rest(
        &self,
        survey: &PlacementFacts,
        verdicts: &[Verdict],
        mut faults: Vec<Problem>,
        source: &Kind,
        report: &mut Report,
    ) -> Vec<Problem> {
        let (subject, origin) = (self.anywhere(), &self.group.machine.origin);
        let field = sources::template_field(&subject);
        for fault in placement::surveyed_faults(&subject, survey) {
            report.add(origin.finding(Check::Template, &fault, field));
            faults.push(fault);
        }
        let mut warnings = Vec::new();
        for verdict in verdicts {
            let of_host = match &verdict.outcome {
                Ok(placement) => placement::warnings(&subject, survey, placement),
                Err(_) => verdict.warnings.clone(),
            };
            for warning in of_host {
                if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
        }
        for warning in warnings {
            let finding = match warning.reason {
                Reason::NotChecked => origin.finding(Check::Placement, &warning, "spec"),
                _ if *source == Kind::Found => origin.finding(Check::Template, &warning, field),
                _ => continue,
            };
            report.add(finding.level(Level::Warning));
        }
        faults
    }

    /// A host that does not fit is a problem only when no other does.
    fn report_hosts(&self, verdicts: &[Verdict], faults: &[Problem], report: &mut Report) {
        let origin = &self.group.machine.origin;
        let mut hosts: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
        for verdict in verdicts {
            let against = verdict.outcome.as_ref().err().into_iter().flatten();
            for reason in
                against.filter(|reason| faults.iter().all(|fault| fault.message != **reason))
            {
                hosts.entry(reason).or_default().push(&verdict.host);
            }
        }
        let some_fit = verdicts.iter().any(|verdict| verdict.outcome.is_ok());
        for (reason, hosts) in hosts {
            let cause = CAUSES.iter().find(|(word, ..)| reason.contains(word));
            let problem = Problem::new(Reason::NoHostFits, format!("{}: {reason}", listed(hosts)));
            let mut finding = origin.finding(
                Check::Placement,
                &problem,
                cause.map_or("spec", |(_, field, _)| field),
            );
            finding.fix = cause.map(|(.., fix)| (*fix).into());
            report.add(finding.level(if some_fit {
                Level::Warning
            } else {
                Level::Problem
            }));
        }
    }

    /// Returns whether every machine of the group has a host.
    fn place(
        &self,
        survey: &PlacementFacts,
        source: &Kind,
        tenants: &mut Vec<Reservation>,
        report: &mut Report,
    ) -> bool {
        let (
            Group {
                name,
                replicas,
                machine,
                ..
            },
            record,
        ) = (self.group, blank_record());
        for number in 0..*replicas {
            if tenants.len() >= MAX_MACHINES {
                let message = format!("only the first {MAX_MACHINES} machines are placed here");
                report.add(Check::Placement.warning(name, message));
                return false;
            }
            match placement::place(&self.subject(number), &record, self.kin, survey, &*tenants) {
                Ok(placement) => {
                    tenants.push(Reservation::placed(
                        VmId::MAX,
                        &placement,
                        self.kin,
                        &self.spec,
                    ));
                    report.machines.push(Landing {
                        machine: format!("{name} {}/{replicas}", number + 1),
                        host: placement.host.to_string(),
                        template: template_name(source, placement.template),
                        route: route_name(placement.route),
                    });
                }
                Err(problem) => {
                    let message = format!(
                        "only {number} of the {replicas} machines of {name} find a place: {}",
                        problem.message
                    );
                    report.add(machine.origin.finding(
                        Check::Placement,
                        &Problem { message, ..problem },
                        "spec",
                    ));
                    return false;
                }
            }
        }
        true
    }
}

fn template_name(source: &Kind, vmid: VmId) -> String {
    match source {
        Kind::Image(name) => format!("image {name}"),
        Kind::Found | Kind::Missing => vmid.to_string(),
    }
}
