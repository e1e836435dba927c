//! Checks that each cluster's address ranges are large enough for its machines.

use std::collections::BTreeMap;

use capve_api::{DEFAULT_ZONE, IpFamily, ProxmoxCluster, ProxmoxClusterSpec};
use capve_plan::address::{Pool, UsesAddresses};
use capve_plan::{AddressSource, Problem, Reason, VmSpec, planned_network, wanted_claims};

use super::blank_record;
use super::manifest::{Group, Manifest, Object};
use super::report::{Check, Report, spare_note};

/// What is asked of the ranges of one zone and family.
#[derive(Default)]
struct Demand {
    addresses: usize,
    /// Whether a rolling update needs a spare address. One is enough, as updates can take turns.
    surges: bool,
}

type Demands = BTreeMap<(String, IpFamily), Demand>;

pub fn check(manifest: &Manifest, report: &mut Report) {
    for (position, cluster) in manifest.clusters.iter().enumerate() {
        let mut demands = Demands::new();
        if let Some(claim) = &cluster.spec.control_plane_endpoint_claim {
            let family = claim.ip_family(&cluster.spec);
            demands
                .entry((DEFAULT_ZONE.into(), family))
                .or_default()
                .addresses += 1;
        }
        let fields = ["spec.ipv", "spec.zoneConfig", "spec.dnsServers"];
        let is_incomplete = fields.iter().any(|field| cluster.origin.has_dropped(field));
        for group in (manifest.groups.iter()).filter(|group| group.cluster == Some(position)) {
            let origin = &group.machine.origin;
            if let Err(problem) = add_demand(group, &cluster.spec, &mut demands)
                && !is_incomplete
                && !origin.has_dropped("spec.network")
            {
                report.add(origin.finding(Check::Addresses, &problem, "spec.network"));
            }
        }
        for ((zone, family), demand) in demands {
            judge(cluster, &zone, family, &demand, report);
        }
    }
}

fn add_demand(
    group: &Group,
    cluster: &ProxmoxClusterSpec,
    demands: &mut Demands,
) -> Result<(), Problem> {
    let (domains, record) = (group.domains(cluster), blank_record());
    let mut network = Ok(());
    for (turn, failure_domain) in domains.iter().copied().enumerate() {
        let desired = VmSpec {
            failure_domain,
            ..VmSpec::new(&group.name, &group.machine.spec, cluster)
        };
        for claim in wanted_claims(&desired, &record)? {
            if let AddressSource::Range { zone, family } = claim.source {
                let demand = demands.entry((zone, family)).or_default();
                let share = group.most.saturating_sub(turn).div_ceil(domains.len());
                demand.addresses = demand.addresses.saturating_add(share);
                demand.surges |= group.surges && share > 0;
            }
        }
        network = network.and(planned_network(&desired, &record, &[]).map(drop));
    }
    network
}

fn judge(
    cluster: &Object<ProxmoxClusterSpec>,
    zone: &str,
    family: IpFamily,
    demand: &Demand,
    report: &mut Report,
) {
    // Ranges that cannot be read have been reported with the manifest.
    let Ok(pool) = Pool::of(&cluster.spec, Some(zone), family) else {
        return;
    };
    let free = pool.free(&ProxmoxCluster::new("", cluster.spec.clone()).used_addresses());
    let field = format!("{}.addresses", pool.field);
    let needed = demand.addresses as u128;
    let least = needed + u128::from(demand.surges);
    if free >= least {
        let message = format!("{field}: {needed} of {free} are needed");
        report.add(cluster.origin.ok(Check::Addresses, &field, message));
    } else if !cluster.origin.has_dropped(&field) {
        let spare = spare_note(demand.surges);
        let message = format!(
            "{field}: has {free} that can be given out, but {needed} are needed{spare}: add at least {}",
            least - free
        );
        let problem = Problem::new(Reason::AddressesExhausted, message);
        // Without the spare address the cluster still comes up.
        let finding = cluster.origin.finding(Check::Addresses, &problem, &field);
        report.add(finding.warning_if(free >= needed));
    }
}
