//! What a cluster with several sites makes of one that does not answer.

use std::time::Duration;

use capve_api::capi::Cluster;
use capve_api::{ProxmoxCluster, SiteStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::Reason;
use crate::access::Access;

/// The status of the site of `access`, given why it cannot be used `now`.
pub fn site_status(
    cluster: &ProxmoxCluster,
    access: &Access,
    trouble: Option<Reason>,
    now: &Time,
) -> SiteStatus {
    let mut before = cluster.status.iter().flat_map(|status| &status.sites);
    let before = before.find(|site| site.credentials == access.label());
    let since = before.and_then(|site| site.unavailable_since.as_ref());
    let domains = access.domains(&cluster.spec);
    SiteStatus {
        credentials: access.label().into(),
        name: access.site_name(cluster),
        failure_domains: domains.map(|domain| domain.name.clone()).collect(),
        reason: trouble.unwrap_or(Reason::Available).to_string(),
        unavailable_since: trouble.map(|_| since.unwrap_or(now).clone()),
    }
}

/// The domains that new control-plane machines are kept from. `age` is how long ago a time was.
///
/// One is always left, as Cluster API would otherwise put the machine in no domain at all.
pub fn withdrawn<'a>(
    cluster: &ProxmoxCluster,
    sites: &'a [SiteStatus],
    age: impl Fn(&Time) -> Duration,
) -> Vec<&'a String> {
    // An abandoned machine's replacement must not land on the same lost site.
    let abandon_after = cluster.spec.abandon_after().ok().flatten();
    let patience = cluster.spec.withdraw_after().unwrap_or(Duration::MAX);
    let patience = patience.min(abandon_after.unwrap_or(Duration::MAX));
    let is_out = |site: &&SiteStatus| {
        (site.unavailable_since.as_ref()).is_some_and(|since| age(since) >= patience)
    };
    let out = sites.iter().filter(is_out);
    let out: Vec<_> = out.flat_map(|site| &site.failure_domains).collect();
    let mut domains = cluster.spec.failure_domains.iter();
    match domains.any(|domain| domain.allows_control_plane() && !out.contains(&&domain.name)) {
        true => out,
        false => Vec::new(),
    }
}

/// Whether `owner` still offers its control plane a domain that is going to be withdrawn.
pub fn offers_lost_domain(owner: &Cluster, cluster: &ProxmoxCluster) -> bool {
    let (Some(offers), Some(status)) = (&owner.status, &cluster.status) else {
        return false;
    };
    // Neither status is kept up during a deletion, and no machine is replaced then.
    let is_kept = [&owner.metadata, &cluster.metadata].map(|it| it.deletion_timestamp.is_none());
    let due = withdrawn(cluster, &status.sites, |_| Duration::MAX);
    is_kept == [true; 2]
        && (offers.failure_domains.iter().flatten())
            .any(|domain| domain.control_plane == Some(true) && due.contains(&&domain.name))
}
