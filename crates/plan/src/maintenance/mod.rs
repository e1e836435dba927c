//! What a ProxmoxHostMaintenance asks of machines, and how far they are.
//!
//! A machine finds the maintenances of its site and moves itself, under its own token and within
//! its own allowed hosts. The maintenance's controller names the site, and reports.

pub mod progress;
pub mod replacement;

use capve_api::names::PROXMOX_CLUSTER_ANNOTATION;
use capve_api::{ProxmoxHostMaintenance, ProxmoxHostMaintenanceSpec};

pub use crate::cordon::{Cordon, Order};
use crate::placement::list;
use crate::site::SiteId;
use crate::{Problem, Reason};

/// The site that was found for `maintenance`. It is noted, so that a site that comes later with the
/// same host name cannot lift the cordon.
pub fn noted_site(maintenance: &ProxmoxHostMaintenance) -> Option<SiteId> {
    let note = maintenance
        .metadata
        .annotations
        .as_ref()?
        .get(PROXMOX_CLUSTER_ANNOTATION)?;
    serde_json::from_str(note).ok().map(SiteId)
}

/// A site as one cluster knows it.
#[derive(Clone, Debug)]
pub struct KnownSite {
    pub id: SiteId,
    /// Its region, or else Proxmox's own name.
    pub name: String,
    pub hosts: Vec<String>,
    /// The VMIDs of the guests on the host in question.
    pub guests: Vec<u32>,
}

/// The one site that `spec` can mean.
pub fn find_site<'a>(
    spec: &ProxmoxHostMaintenanceSpec,
    known: &'a [KnownSite],
) -> Result<&'a KnownSite, Problem> {
    let is_named = |site: &&KnownSite| {
        spec.site.as_deref().is_none_or(|name| {
            let is_authority = |authority: &String| authority.eq_ignore_ascii_case(name);
            name == site.name
                || name == site.id.name()
                || site.id.0.authority.iter().any(is_authority)
        })
    };
    let named = distinct(known.iter().filter(is_named));
    let having = distinct(
        known
            .iter()
            .filter(is_named)
            .filter(|site| site.hosts.contains(&spec.host)),
    );
    let (reason, message) = match (having.as_slice(), named.as_slice()) {
        ([site], _) => return Ok(site),
        ([], []) if spec.site.is_some() => (
            Reason::UnknownHost,
            format!(
                "spec.site: no ProxmoxCluster has reached that site. They have reached {}",
                names(&distinct(known))
            ),
        ),
        ([], _) => {
            let hosts =
                std::collections::BTreeSet::from_iter(named.iter().flat_map(|site| &site.hosts));
            (
                Reason::UnknownHost,
                format!(
                    "spec.host: no ProxmoxCluster's site has a host {}. They have {}",
                    spec.host,
                    list(hosts)
                ),
            )
        }
        (several, _) => (
            Reason::InvalidSpec,
            format!(
                "several sites have a host {}: make this object again with spec.site, as one of {}",
                spec.host,
                names(several)
            ),
        ),
    };
    Err(Problem::new(reason, message))
}

fn distinct<'a>(sites: impl IntoIterator<Item = &'a KnownSite>) -> Vec<&'a KnownSite> {
    let mut found: Vec<&KnownSite> = Vec::new();
    for site in sites {
        if !found.iter().any(|other| other.id.may_be(&site.id)) {
            found.push(site);
        }
    }
    found
}

/// Sites that share a name are told apart by their certificate authorities.
fn names(sites: &[&KnownSite]) -> String {
    list(sites.iter().map(|site| {
        let is_shared = sites.iter().filter(|other| other.name == site.name).count() > 1;
        match site.id.0.authority.as_ref().filter(|_| is_shared) {
            Some(authority) => format!("{authority} (called {})", site.name),
            None => site.name.clone(),
        }
    }))
}
