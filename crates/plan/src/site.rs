//! A site is one Proxmox cluster or lone host. This tells sites apart, and says which tokens may
//! share one list of a site's resources.

use std::collections::BTreeSet;

use capve_api::{ProxmoxCluster, names::PROXMOX_CLUSTER_ANNOTATION};
use capve_proxmox_types::{ClusterIdentity, Error, Permissions};

use crate::{Problem, Reason};

/// What it takes to find each kind of resource in Proxmox's list.
const AUDIT_PRIVILEGES: [(&str, &str); 3] = [
    ("/vms", "VM.Audit"),
    ("/storage", "Datastore.Audit"),
    ("/nodes", "Sys.Audit"),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(pub ClusterIdentity);

impl SiteId {
    /// The site that was noted on `cluster` at first contact.
    pub fn noted(cluster: &ProxmoxCluster) -> Result<Self, Problem> {
        let annotations = cluster.metadata.annotations.as_ref();
        let Some(note) = annotations.and_then(|all| all.get(PROXMOX_CLUSTER_ANNOTATION)) else {
            let message = "the ProxmoxCluster has not reached Proxmox yet: see its conditions";
            return Err(Problem::new(
                Reason::WaitingForClusterInfrastructure,
                message,
            ));
        };
        serde_json::from_str(note).map(Self).map_err(|error| {
            let message = format!("the ProxmoxCluster's annotation {PROXMOX_CLUSTER_ANNOTATION} is damaged ({error}): remove it");
            Problem::new(Reason::WrongProxmoxCluster, message)
        })
    }

    /// The cluster's name, or the lone host's. It is a guest's region, and is not unique.
    pub fn name(&self) -> String {
        let lone_host = || self.0.nodes.first().map(ToString::to_string);
        self.0.name.clone().or_else(lone_host).unwrap_or_default()
    }

    /// Whether both are surely notes of one site.
    pub fn is(&self, other: &Self) -> bool {
        self.0.authority.is_some() && self.0.authority == other.0.authority && self.may_be(other)
    }

    /// Whether both may be notes of one site, whichever was noted first. Names tell apart what a
    /// shared or missing authority cannot.
    pub fn may_be(&self, other: &Self) -> bool {
        let (one, other) = (&self.0, &other.0);
        one == other || one.is_same_cluster(other) || other.is_same_cluster(one)
    }
}

/// What asking a host for its status has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Answered,
    Silent,
    /// Neither of these says anything of the host.
    EndpointFailed,
    Refused,
}

impl Probe {
    pub fn of(failure: Option<&Error>) -> Self {
        match failure.map(Error::status) {
            Some(Some(595..)) => Self::Silent,
            Some(Some(401 | 403)) => Self::Refused,
            Some(None) => Self::EndpointFailed,
            None | Some(Some(_)) => Self::Answered,
        }
    }
}

/// The paths on which a token may audit. Tokens with equal visibility get equal lists, but for the
/// guests' pools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visibility(BTreeSet<(String, bool)>);

impl Visibility {
    /// Whether both differ in single guests at most, whose paths come and go with the guests.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.0.symmetric_difference(&other.0)).all(|(path, _)| path.starts_with("/vms/"))
    }

    /// Fails unless the token sees every guest. Proxmox leaves the others out without a word.
    pub fn of(permissions: &Permissions) -> Result<Self, Problem> {
        let paths = permissions.0.iter().filter_map(|(path, granted)| {
            let (top, audit) = AUDIT_PRIVILEGES
                .iter()
                .find(|(top, _)| path.starts_with(top))?;
            // Only the top paths have anything below them to propagate to.
            Some((path.clone(), *granted.get(*audit)? && path == top))
        });
        let paths: BTreeSet<_> = paths.collect();
        if paths.contains(&("/vms".into(), true)) {
            return Ok(Self(paths));
        }
        let message = "the token lacks VM.Audit on /vms, with propagation. A clone joins its pool last, and placement \
                       must see other guests: grant it to the token and to its user";
        Err(Problem::new(Reason::MissingPrivilege, message))
    }
}
