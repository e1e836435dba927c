//! The cluster as a whole: version, membership and quorum.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use crate::value::{NodeName, display};

/// The version of Proxmox VE on the host that answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

display!(Version, |version, f| {
    write!(f, "{}.{}.{}", version.major, version.minor, version.patch)
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterStatus {
    /// `None` for a standalone host.
    pub name: Option<String>,
    /// A standalone host always has quorum. One whose corosync has stopped wrongly claims it, which
    /// `Client::trusted` finds out.
    pub quorate: bool,
    pub nodes: Vec<ClusterMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterMember {
    pub name: NodeName,
    pub online: bool,
    /// Whether this is the host that answered.
    pub local: bool,
}

impl ClusterStatus {
    pub fn identity(&self) -> ClusterIdentity {
        ClusterIdentity {
            name: self.name.clone(),
            nodes: self.nodes.iter().map(|node| node.name.clone()).collect(),
            authority: None,
        }
    }

    /// The host that answered.
    pub fn local_host(&self) -> Option<&NodeName> {
        let local = self.nodes.iter().find(|node| node.local);
        local.map(|node| &node.name)
    }
}

/// What tells one Proxmox cluster from another. Proxmox gives them no unique ID.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClusterIdentity {
    /// `None` for a standalone host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub nodes: BTreeSet<NodeName>,
    /// The SHA-256 fingerprint of the certificate authority that Proxmox made at its installation,
    /// and that all hosts of a cluster share. `None` if it was not asked for, or not told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authority: Option<String>,
}

impl ClusterIdentity {
    /// Hosts come and go, and a standalone host may found a cluster; a cluster keeps its name and
    /// its certificate authority.
    pub fn is_same_cluster(&self, later: &Self) -> bool {
        self.mismatch(later).is_none()
    }

    /// Why an endpoint that shows `later` is not this cluster's, as "leads to ...".
    pub fn mismatch(&self, later: &Self) -> Option<String> {
        if (self.name.is_some() && self.name != later.name) || self.nodes.is_disjoint(&later.nodes)
        {
            return Some(format!("leads to {later}, not to {self}"));
        }
        let noted = self.authority.as_ref()?;
        match &later.authority {
            Some(found) if found == noted => None,
            Some(found) => Some(format!(
                "leads to another {later}: its certificate authority is {found}, not {noted}"
            )),
            None => Some(format!(
                "leads to a {later} that does not show the certificate authority {noted} at \
                 /nodes/localhost/certificates/info, which a proxy must let through"
            )),
        }
    }
}

impl fmt::Display for ClusterIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes: Vec<&str> = self.nodes.iter().map(NodeName::as_str).collect();
        match &self.name {
            Some(name) => write!(f, "cluster {name} ({})", nodes.join(", ")),
            None => write!(f, "standalone host {}", nodes.join(", ")),
        }
    }
}
