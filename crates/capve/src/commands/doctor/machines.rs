//! Places a manifest's machines one after another with the controller's planner, and reports what
//! stands in their way.

use std::collections::BTreeMap;

use capve_api::{CloneRoute, ProxmoxClusterSpec, ProxmoxMachineSpec};
use capve_plan::placement::{self, PlacementFacts, Reservation, SpreadGroup, Verdict};
use capve_plan::privileges::Needs;
use capve_plan::quota::Quotas;
use capve_plan::{Problem, Reason, VmSpec, clone_request};
use capve_proxmox::VmId;

use super::access::Site;
use super::manifest::{Group, Manifest, Origin};
use super::report::{Check, Finding, Level, PlacedMachine, Report, listed};
use super::resources::{route_name, routes};
use super::sources::{self, Source};
use super::{blank_record, identities};
use crate::controllers::cluster::unknown_hosts;

/// Placing takes time in the square of the number of machines.
const MAX_MACHINES: usize = 2000;

/// Words in the planner's reason for refusing a host, the field that causes it, and the fix.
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

/// A group to place, with the unknown hosts taken out of its spec and its cluster.
struct Plan<'a> {
    group: &'a Group,
    origin: &'a Origin,
    spec: ProxmoxMachineSpec,
    cluster: ProxmoxClusterSpec,
    spread_group: SpreadGroup,
}

pub async fn check(site: &Site, manifest: &Manifest, needs: &mut Needs, report: &mut Report) {
    for cluster in &manifest.clusters {
        check_hosts(site, &cluster.spec, &cluster.origin, report);
    }
    let (mut reserved, mut surging, mut quotas) = (Vec::new(), Vec::new(), Quotas::default());
    for (position, group) in manifest.groups.iter().enumerate() {
        let plan = Plan::new(manifest, group, position, site);
        let own = ProxmoxClusterSpec {
            allowed_nodes: group.machine.spec.allowed_nodes.clone(),
            ..Default::default()
        };
        check_hosts(site, &own, plan.origin, report);
        if let Some((facts, source)) = plan.examine(site, manifest, needs, report).await
            && plan.place(&facts, &source, (&mut reserved, &mut quotas), report)
            && group.surges
            && group.replicas > 0
        {
            surging.push((plan, facts));
        }
    }
    for (plan, facts) in &surging {
        let (desired, name) = (plan.desired(0), &plan.group.name);
        let placed = placement::place(
            &desired,
            &blank_record(),
            plan.spread_group,
            facts,
            &reserved,
        );
        // Each group's spare machine has the same number, as updates can take turns.
        let charged = placed.and_then(|it| {
            identities::charge(&mut quotas, desired.identity, reserved.len(), it.size)
        });
        if let Err(problem) = charged {
            let context = format!("a rolling update of {name} would have to wait");
            report.add(plan.not_placed(&context, problem).level(Level::Warning));
        }
    }
}

fn check_hosts(site: &Site, spec: &ProxmoxClusterSpec, origin: &Origin, report: &mut Report) {
    if let Some(problem) = unknown_hosts(spec, &site.host_names()) {
        report.add(origin.finding(Check::Hosts, &problem, "spec"));
    }
}

/// Corrects or drops the misspelt hosts, which have been reported, so that they hide no other fault.
pub fn keep_known_hosts(names: &mut Vec<String>, site: &Site) {
    if names.is_empty() {
        return;
    }
    let mut known = site.host_names();
    known.retain(|host| names.iter().any(|it| host.eq_ignore_ascii_case(it.trim())));
    *names = if known.is_empty() {
        site.host_names()
    } else {
        known
    };
}

impl<'a> Plan<'a> {
    fn new(manifest: &Manifest, group: &'a Group, position: usize, site: &Site) -> Self {
        let mut cluster = manifest.cluster_of(group).cloned().unwrap_or_default();
        let mut spec = group.machine.spec.clone();
        let domains = cluster.failure_domains.iter_mut().map(|it| &mut it.nodes);
        for names in domains.chain([&mut cluster.allowed_nodes, &mut spec.allowed_nodes]) {
            keep_known_hosts(names, site);
        }
        Self {
            group,
            origin: &group.machine.origin,
            spec,
            cluster,
            spread_group: SpreadGroup::new(position, ()),
        }
    }

    /// The group's machine with this number, counted from 0.
    fn desired(&self, number: usize) -> VmSpec<'_> {
        let domains = self.group.domains(&self.cluster);
        VmSpec {
            failure_domain: domains.into_iter().cycle().nth(number).flatten(),
            ..self.anywhere()
        }
    }

    fn anywhere(&self) -> VmSpec<'_> {
        VmSpec {
            spec: &self.spec,
            ..self.group.desired(&self.cluster)
        }
    }

    fn not_placed(&self, context: &str, mut problem: Problem) -> Finding {
        problem.message = format!("{context}: {}", problem.message);
        self.origin.finding(Check::Placement, &problem, "spec")
    }

    /// Checks the template and every host. Returns what placing needs, or `None` if the template is
    /// missing or faulty, or no host fits.
    async fn examine(
        &self,
        site: &Site,
        manifest: &Manifest,
        needs: &mut Needs,
        report: &mut Report,
    ) -> Option<(PlacementFacts, Source)> {
        let (desired, record, origin) = (self.anywhere(), blank_record(), self.origin);
        let field = sources::template_field(&desired);
        let (source, templates) = sources::find(site, manifest, origin, &desired, report).await;
        let (is_found, is_missing) = (source == Source::Found, source == Source::Missing);
        needs.machine(&desired, if is_found { &templates } else { &[] });
        let judged = templates.iter().filter(|_| !is_missing);
        let mut faults =
            Vec::from_iter(judged.flat_map(|template| template.faults(&desired, &record)));
        if !origin.has_dropped("spec.network") && !origin.has_dropped("spec.disks") {
            for fault in &faults {
                report.add(origin.finding(Check::Template, fault, field));
            }
        }

        let inventory = site.sized_inventory();
        let facts = (site.connection).placement_facts_for(&desired, &record, templates, inventory);
        let judge = |facts: PlacementFacts| {
            let verdicts = placement::verdicts(&desired, &record, self.spread_group, &facts, [])?;
            Ok((verdicts, facts))
        };
        let failed = |problem| report.add(origin.finding(Check::Placement, &problem, "spec"));
        let (verdicts, facts) = facts.await.and_then(judge).map_err(failed).ok()?;
        self.report_hosts(&verdicts, &faults, report);
        for fault in placement::common_faults(&desired, &facts) {
            report.add(origin.finding(Check::Template, &fault, field));
            faults.push(fault);
        }
        self.report_warnings(&facts, &verdicts, is_found, report);
        let models = (facts.templates.iter().filter(|_| !is_missing))
            .filter_map(|it| placement::outdated_model(self.spec.cpu_type.as_deref(), &it.config));
        for message in models {
            let finding = Check::Template.warning(origin.title(), message);
            report.add(finding.at(origin.place("spec.cpuType")));
        }
        let fitting = || verdicts.iter().flat_map(|verdict| &verdict.outcome);
        for placement in fitting().filter(|placement| placement.route == CloneRoute::Migration) {
            let stopover = placement.clone_storage.id.as_str();
            needs.migration(desired.pool(), (!is_missing).then_some(stopover));
        }
        let first = (fitting().next()).filter(|_| faults.is_empty() && !is_missing)?;
        if let Err(problem) = clone_request(&desired, &record, VmId::MIN, first) {
            report.add(origin.finding(Check::Template, &problem, "spec"));
        }

        let name = source.template_name(first.template);
        let mut message = format!("{name} is bootable; routes: {}", routes(&verdicts));
        if desired.spec.is_full_clone() {
            let mut spec = self.spec.clone();
            spec.full = Some(false);
            let linked = VmSpec {
                spec: &spec,
                ..desired
            };
            let linked = placement::verdicts(&linked, &record, self.spread_group, &facts, []);
            message += &format!("; linked clones: {}", routes(&linked.unwrap_or_default()));
        }
        report.add(origin.ok(Check::Template, field, message));
        Some((facts, source))
    }

    /// Reports every warning that a machine could get on any host, but none about a stand-in.
    fn report_warnings(
        &self,
        facts: &PlacementFacts,
        verdicts: &[Verdict],
        is_found: bool,
        report: &mut Report,
    ) {
        let desired = self.anywhere();
        let warnings = verdicts.iter().flat_map(|verdict| match &verdict.outcome {
            Ok(placement) => placement::warnings(&desired, facts, placement),
            Err(_) => verdict.warnings.clone(),
        });
        for warning in warnings {
            let (check, field) = match warning.reason {
                Reason::NotChecked => (Check::Placement, "spec"),
                _ if is_found => (Check::Template, sources::template_field(&desired)),
                _ => continue,
            };
            let finding = self.origin.finding(check, &warning, field);
            report.add(finding.level(Level::Warning));
        }
    }

    /// A host that does not fit is a problem only when no other does.
    fn report_hosts(&self, verdicts: &[Verdict], faults: &[Problem], report: &mut Report) {
        let is_reported = |reason: &String| faults.iter().any(|fault| fault.message == *reason);
        let mut hosts: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
        for verdict in verdicts {
            let against = verdict.outcome.as_ref().err().into_iter().flatten();
            for reason in against.filter(|reason| !is_reported(reason)) {
                hosts.entry(reason).or_default().push(&verdict.host);
            }
        }
        let some_fit = verdicts.iter().any(|verdict| verdict.outcome.is_ok());
        for (reason, hosts) in hosts {
            let cause = CAUSES.iter().find(|(word, ..)| reason.contains(word));
            let problem = Problem::new(Reason::NoHostFits, format!("{}: {reason}", listed(hosts)));
            let field = cause.map_or("spec", |(_, field, _)| field);
            let mut finding = self.origin.finding(Check::Placement, &problem, field);
            finding.fix = cause.map(|(.., fix)| (*fix).into());
            report.add(finding.warning_if(some_fit));
        }
    }

    /// Returns whether every machine of the group has a host.
    fn place(
        &self,
        facts: &PlacementFacts,
        source: &Source,
        (reserved, quotas): (&mut Vec<Reservation>, &mut Quotas),
        report: &mut Report,
    ) -> bool {
        let (name, replicas, record) = (&self.group.name, self.group.replicas, blank_record());
        for number in 0..replicas {
            if reserved.len() >= MAX_MACHINES {
                let message = format!("only the first {MAX_MACHINES} machines are placed here");
                report.add(Check::Placement.warning(name, message));
                return false;
            }
            let desired = self.desired(number);
            let placed = placement::place(&desired, &record, self.spread_group, facts, &*reserved);
            match placed.and_then(|it| {
                identities::charge(quotas, desired.identity, reserved.len(), it.size).map(|()| it)
            }) {
                Ok(placement) => {
                    reserved.push(Reservation::placed(
                        VmId::MAX,
                        &placement,
                        self.spread_group,
                        &self.spec,
                    ));
                    report.machines.push(PlacedMachine {
                        machine: format!("{name} {}/{replicas}", number + 1),
                        site: None,
                        host: placement.host.to_string(),
                        template: source.template_name(placement.template),
                        route: route_name(placement.route),
                    });
                }
                Err(problem) => {
                    let context =
                        format!("only {number} of the {replicas} machines of {name} find a place");
                    report.add(self.not_placed(&context, problem));
                    return false;
                }
            }
        }
        true
    }
}
