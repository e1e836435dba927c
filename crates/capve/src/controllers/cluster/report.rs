//! What a ProxmoxCluster's status says, given what was found. No I/O.

use std::net::IpAddr;
use std::sync::Arc;

use capve_api::capi::CONTROL_PLANE_LABEL;
use capve_api::{
    Condition, FailureDomainStatus, Initialization, LocalReference, NodeLocation, NodeLocations,
    ProxmoxCluster, ProxmoxClusterSpec, ProxmoxClusterStatus, ProxmoxMachine, SiteStatus, validate,
};
use capve_plan::access::Access;
use capve_plan::address::NETWORK_ANNOTATION;

use capve_plan::site::SiteId;
use capve_plan::{Problem, Reason, availability, effective};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::contact::Hosts;
use crate::k8s::{self, set_condition};

pub(super) const READY: &str = "Ready";
pub(super) const RANGES_OVERLAP: &str = "RangesOverlap";
pub(super) const OUTSIDE_RANGES: &str = "AddressesOutsideRanges";
pub(super) const ORPHANED_VMS: &str = "OrphanedVms";
pub(super) const PROXMOX_AVAILABLE: &str = "ProxmoxAvailable";
const NAMED_ADDRESSES: usize = 8;

pub(super) struct Findings {
    /// What is wrong with the spec, or still missing from it.
    pub spec: Option<Problem>,
    /// Those of each site, the default one first.
    pub hosts: Vec<Hosts>,
    pub sites: Vec<SiteStatus>,
    /// The failure domains that get no new control-plane machines.
    pub withdrawn: Vec<String>,
    /// Clusters of other namespaces whose ranges overlap ours.
    pub overlapping: Vec<String>,
    /// Addresses in use that the ranges gave, and no longer list.
    pub outside_ranges: Vec<IpAddr>,
    /// What there is to say of its VMs that no object holds, if they could be looked for.
    pub orphans: Option<Option<Problem>>,
    /// Whether the Cluster remembers that we were provisioned, should our status have been erased.
    pub was_provisioned: bool,
    pub machines: Vec<Arc<ProxmoxMachine>>,
}

pub(super) fn paused(cluster: &ProxmoxCluster) -> ProxmoxClusterStatus {
    let mut status = cluster.status.clone().unwrap_or_default();
    k8s::set_paused(&mut status.conditions, cluster.metadata.generation, true);
    status
}

/// The status with only `Ready` and `Paused` changed.
pub(super) fn verdict(cluster: &ProxmoxCluster, problem: Option<&Problem>) -> ProxmoxClusterStatus {
    let mut status = cluster.status.clone().unwrap_or_default();
    let generation = cluster.metadata.generation;
    let outcome = problem.map_or(Ok(Reason::Ready), Err);
    set_result(&mut status.conditions, generation, READY, outcome);
    k8s::set_paused(&mut status.conditions, generation, false);
    status
}

/// Unlike [`k8s::set_outcome`], every problem makes the condition `False`.
fn set_result(
    conditions: &mut Vec<Condition>,
    generation: Option<i64>,
    type_: &str,
    result: Result<Reason, &Problem>,
) {
    let (reason, message) = result.map_or_else(|it| (it.reason, &*it.message), |it| (it, ""));
    set_condition(
        conditions,
        generation,
        type_,
        result.is_ok(),
        reason,
        message,
    );
}

pub(super) fn status(cluster: &ProxmoxCluster, findings: &Findings) -> ProxmoxClusterStatus {
    // Cluster API replaces no machine of a cluster that is not ready, so one site is enough.
    let trouble = unavailable(cluster, &findings.hosts);
    let outage = trouble
        .as_ref()
        .filter(|_| findings.hosts.iter().all(Result::is_err));
    // No address is given before Proxmox has answered.
    let obstacle = match (&findings.spec, outage) {
        (Some(spec), Some(cause)) if spec.reason == Reason::WaitingForAddress => Some(cause),
        (spec, outage) => spec.as_ref().or(outage),
    };
    // A misspelt or retired host is reported, but machines can still go to the others.
    let misspelt =
        (Access::all(&cluster.spec).iter().zip(&findings.hosts)).find_map(|(access, hosts)| {
            let on_site = effective::cluster(&cluster.spec, access, None);
            Some(at_site(
                cluster,
                access,
                unknown_hosts(&on_site, hosts.as_ref().ok()?)?,
            ))
        });
    let mut status = verdict(cluster, obstacle.or(misspelt.as_ref()));
    let (conditions, generation) = (&mut status.conditions, cluster.metadata.generation);

    let available = trouble.as_ref().map_or(Ok(Reason::Available), Err);
    set_result(conditions, generation, PROXMOX_AVAILABLE, available);
    let warnings = [
        (RANGES_OVERLAP, overlap(&findings.overlapping)),
        (OUTSIDE_RANGES, outside_ranges(&findings.outside_ranges)),
    ];
    let orphans = findings.orphans.clone();
    for (type_, warning) in warnings
        .into_iter()
        .chain(orphans.map(|found| (ORPHANED_VMS, found)))
    {
        match warning {
            Some(Problem { reason, message }) => {
                set_condition(conditions, generation, type_, true, reason, &message);
            }
            None => conditions.retain(|condition| condition.type_ != type_),
        }
    }
    if obstacle.is_none() || findings.was_provisioned {
        status.initialization = Some(Initialization {
            provisioned: Some(true),
        });
    }
    let site = SiteId::noted(cluster)
        .ok()
        .filter(|_| matches!(findings.hosts.first(), Some(Ok(_))));
    status.site = site.map(|site| site.name());
    status.sites.clone_from(&findings.sites);
    status.failure_domains = failure_domains(&cluster.spec, &findings.withdrawn);
    status.node_locations = node_locations(&findings.machines);
    status
}

/// Empty for a cluster with one site.
pub(super) fn sites(cluster: &ProxmoxCluster, hosts: &[Hosts], now: &Time) -> Vec<SiteStatus> {
    let accesses = Access::all(&cluster.spec);
    let sites = accesses.iter().zip(hosts).filter(|_| accesses.len() > 1);
    let statuses = sites.map(|(access, hosts)| {
        let trouble = hosts.as_ref().err().map(|problem| problem.reason);
        availability::site_status(cluster, access, trouble, now)
    });
    statuses.collect()
}

/// Why some sites cannot be used, under the reason of the first.
pub(super) fn unavailable(cluster: &ProxmoxCluster, hosts: &[Hosts]) -> Option<Problem> {
    let accesses = Access::all(&cluster.spec);
    let problems = (accesses.iter().zip(hosts))
        .filter_map(|(access, hosts)| Some(at_site(cluster, access, hosts.clone().err()?)));
    problems.reduce(|first, next| {
        let message = format!("{}. {}", first.message.trim_end_matches('.'), next.message);
        Problem::new(first.reason, message)
    })
}

/// Says which site a problem is on, if there are several. Their own names may be the same.
pub(super) fn at_site(cluster: &ProxmoxCluster, access: &Access, problem: Problem) -> Problem {
    if Access::all(&cluster.spec).len() == 1 {
        return problem;
    }
    let domains = Vec::from_iter(access.domains(&cluster.spec).map(|domain| &*domain.name));
    let site = match access.key {
        None => "the default site".into(),
        Some(_) => format!("the site of {}", domains.join(", ")),
    };
    Problem::new(problem.reason, format!("On {site}: {}", problem.message))
}

fn overlap(clusters: &[String]) -> Option<Problem> {
    let message = format!(
        "The address ranges overlap those of {}. capve skips the addresses that it sees in use there, on any Proxmox \
         cluster, but Kubernetes rules out duplicates only within a namespace: give each namespace its own ranges. \
         If the networks are separate, name this one in the annotation {NETWORK_ANNOTATION}.",
        clusters.join(", ")
    );
    (!clusters.is_empty()).then(|| Problem::new(Reason::RangesOverlap, message))
}

fn outside_ranges(addresses: &[IpAddr]) -> Option<Problem> {
    let named = addresses.iter().take(NAMED_ADDRESSES);
    let mut names = Vec::from_iter(named.map(ToString::to_string)).join(", ");
    if addresses.len() > NAMED_ADDRESSES {
        names += &format!(" and {} more", addresses.len() - NAMED_ADDRESSES);
    }
    let message = format!(
        "The ranges no longer list {names}, which the cluster still uses. Give them to nothing else. List them again, \
         or replace the machines that have them; a claimed endpoint never changes."
    );
    (!addresses.is_empty()).then(|| Problem::new(Reason::AddressesOutsideRanges, message))
}

pub(super) fn invalid_spec(spec: &ProxmoxClusterSpec) -> Option<Problem> {
    let faults: Vec<_> = validate::cluster(spec)
        .iter()
        .map(ToString::to_string)
        .collect();
    (!faults.is_empty()).then(|| Problem::new(Reason::InvalidSpec, faults.join("; ")))
}

pub fn unknown_hosts(spec: &ProxmoxClusterSpec, hosts: &[String]) -> Option<Problem> {
    let mut faults = Vec::new();
    let mut check = |field: &str, names: &[String]| {
        for name in names.iter().filter(|name| !hosts.contains(name)) {
            let is_meant = |host: &&String| host.eq_ignore_ascii_case(name.trim());
            faults.push(match hosts.iter().find(is_meant) {
                Some(host) => format!("{field}: write {name:?} as {host:?}"),
                None => format!("{field}: Proxmox has no host {name:?}"),
            });
        }
    };
    check("spec.allowedNodes", &spec.allowed_nodes);
    for domain in &spec.failure_domains {
        let field = format!("spec.failureDomains[{}].nodes", domain.name);
        check(&field, &domain.nodes);
    }
    let message = || format!("{}. The hosts are {}.", faults.join("; "), hosts.join(", "));
    (!faults.is_empty()).then(|| Problem::new(Reason::UnknownHost, message()))
}

fn failure_domains(spec: &ProxmoxClusterSpec, withdrawn: &[String]) -> Vec<FailureDomainStatus> {
    let published = spec.failure_domains.iter().map(|domain| {
        let nodes = ("nodes".to_owned(), domain.nodes.join(","));
        let zone = domain.zone.clone().map(|zone| ("zone".to_owned(), zone));
        FailureDomainStatus {
            name: domain.name.clone(),
            control_plane: Some(domain.allows_control_plane() && !withdrawn.contains(&domain.name)),
            attributes: zone.into_iter().chain([nodes]).collect(),
        }
    });
    published.collect()
}

pub(super) fn host_of(machine: &ProxmoxMachine) -> Option<&str> {
    let host = machine.status.as_ref()?.proxmox_node.as_deref();
    host.filter(|host| !host.is_empty())
}

fn node_locations(machines: &[Arc<ProxmoxMachine>]) -> Option<NodeLocations> {
    let mut locations = NodeLocations::default();
    for machine in machines {
        let Some(host) = host_of(machine) else {
            continue;
        };
        let list = match k8s::label(&**machine, CONTROL_PLANE_LABEL) {
            Some(_) => &mut locations.control_plane,
            None => &mut locations.workers,
        };
        list.push(NodeLocation {
            machine: LocalReference {
                name: machine.name_any(),
            },
            node: host.into(),
            zone: machine.spec.zone().map(String::from),
        });
    }
    (locations != NodeLocations::default()).then_some(locations)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn findings(hosts: Result<&[&str], Reason>) -> Findings {
        let hosts = hosts.map(|hosts| hosts.iter().map(ToString::to_string).collect());
        Findings {
            spec: None,
            hosts: vec![hosts.map_err(|reason| Problem::new(reason, "why"))],
            sites: Vec::new(),
            withdrawn: Vec::new(),
            overlapping: Vec::new(),
            outside_ranges: Vec::new(),
            orphans: None,
            was_provisioned: false,
            machines: Vec::new(),
        }
    }

    /// Applies the findings, and returns the reason and message of `Ready`.
    fn observe(cluster: &mut ProxmoxCluster, findings: &Findings) -> (String, String) {
        cluster.status = Some(status(cluster, findings));
        let ready = k8s::find_condition(cluster.conditions(), READY).unwrap();
        (ready.reason.clone(), ready.message.clone())
    }

    #[test]
    fn provisioned_waits_for_proxmox_and_then_stays() {
        let mut cluster = ProxmoxCluster::default();
        observe(&mut cluster, &findings(Err(Reason::Unauthorized)));
        assert!(!cluster.is_provisioned());
        assert_eq!(observe(&mut cluster, &findings(Ok(&["pve1"]))).0, "Ready");
        assert_eq!(
            observe(&mut cluster, &findings(Err(Reason::NoQuorum))).0,
            "NoQuorum"
        );
        assert!(cluster.is_provisioned());
    }

    #[test]
    fn a_misspelt_host_is_given_its_right_spelling() {
        let mut cluster = ProxmoxCluster::default();
        cluster.spec.allowed_nodes = vec!["PVE1".into(), "pve2".into(), "pve9".into()];
        let (reason, message) = observe(&mut cluster, &findings(Ok(&["pve1", "pve2"])));
        assert_eq!(reason, "UnknownHost");
        assert_eq!(
            message,
            r#"spec.allowedNodes: write "PVE1" as "pve1"; spec.allowedNodes: Proxmox has no host "pve9". The hosts are pve1, pve2."#
        );
        assert!(cluster.is_provisioned());
    }
}
