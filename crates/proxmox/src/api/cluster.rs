//! The cluster as a whole: version, membership, quorum and VMIDs.

use std::{collections::BTreeSet, fmt, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::{
    Client, ErrorKind, NodeName, PropertyString, Result, VmId,
    client::{
        reply::{Json, Malformed, Parsed},
        request::{Request, path},
    },
};

/// The version of Proxmox VE on the host that answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    fn read(data: Json<'_>) -> Parsed<Self> {
        let text: String = data.required("version")?;
        let mut numbers = text.split(['.', '-', '~']).map(|part| part.parse().ok());
        let mut next = || numbers.next().flatten();
        let unreadable = || Malformed("version: expected one such as 9.0.3".into());
        Ok(Self {
            major: next().ok_or_else(unreadable)?,
            minor: next().ok_or_else(unreadable)?,
            patch: next().unwrap_or(0),
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterStatus {
    /// `None` for a standalone host.
    pub name: Option<String>,
    /// A standalone host always has quorum. One whose corosync has stopped wrongly claims it, which
    /// [`Client::trusted`] finds out.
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
        }
    }

    /// The host that answered.
    pub fn local_host(&self) -> Option<&NodeName> {
        let local = self.nodes.iter().find(|node| node.local);
        local.map(|node| &node.name)
    }

    pub(crate) fn request() -> Request {
        Request::get("cluster_status", path!["cluster", "status"])
    }

    pub(crate) fn read(reply: Json<'_>) -> Parsed<Self> {
        let (mut cluster, mut nodes) = (None, Vec::new());
        for row in reply.data().items()? {
            match row.required::<String>("type")?.as_str() {
                "cluster" => cluster = Some((row.required("name")?, row.flag("quorate")?)),
                "node" => nodes.push(ClusterMember {
                    name: row.required("name")?,
                    online: row.flag("online")?,
                    local: row.flag("local")?,
                }),
                _ => {}
            }
        }
        let (name, quorate) = match (cluster, nodes.len()) {
            (Some((name, quorate)), 1..) => (Some(name), quorate),
            (None, 1) => (None, true),
            _ => return Err(Malformed("it shows neither a cluster nor one host".into())),
        };
        Ok(Self {
            name,
            quorate,
            nodes,
        })
    }
}

/// Whether the cluster file system of the host that answered has quorum. It is part of the HA
/// status, which a host gives also where HA is not in use.
pub(crate) struct Quorum(pub bool);

impl Quorum {
    pub(crate) fn request() -> Request {
        Request::get("quorum", path!["cluster", "ha", "status", "current"])
    }

    pub(crate) fn read(reply: Json<'_>) -> Parsed<Self> {
        for row in reply.data().items()? {
            if row.required::<String>("type")? == "quorum" {
                return row.flag("quorate").map(Self);
            }
        }
        Err(Malformed("it has no row of type quorum".into()))
    }
}

/// What tells one Proxmox cluster from another. Proxmox gives them no unique ID.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClusterIdentity {
    /// `None` for a standalone host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub nodes: BTreeSet<NodeName>,
}

impl ClusterIdentity {
    /// Hosts come and go, and a standalone host may found a cluster; a cluster keeps its name.
    pub fn is_same_cluster(&self, later: &Self) -> bool {
        (self.name.is_none() || self.name == later.name) && !self.nodes.is_disjoint(&later.nodes)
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

impl Client {
    pub async fn version(&self) -> Result<Version> {
        let request = Request::get("version", path!["version"]);
        self.call(request, |r| Version::read(r.data())).await
    }

    pub async fn cluster_status(&self) -> Result<ClusterStatus> {
        self.call(ClusterStatus::request(), ClusterStatus::read)
            .await
    }

    /// The lowest free VMID. It is not reserved.
    pub async fn next_id(&self) -> Result<VmId> {
        let request = Request::get("next_id", path!["cluster", "nextid"]);
        self.call(request, |r| r.data().parse()).await
    }

    /// Sees every guest, whatever the token's privileges. A host without quorum may wrongly say
    /// yes, so ask a [`Client::trusted`] one before concluding that a VM is gone.
    pub async fn is_vmid_free(&self, vmid: VmId) -> Result<bool> {
        let request = Request::get("is_vmid_free", path!["cluster", "nextid"]).with("vmid", vmid);
        let confirm = |reply: Json<'_>| match reply.data().parse::<VmId>()? {
            free if free == vmid => Ok(true),
            other => Err(Malformed(format!("it is about VMID {other}, not {vmid}"))),
        };
        match self.call(request, confirm).await {
            Err(error) if *error.kind() == ErrorKind::VmIdTaken => Ok(false),
            outcome => outcome,
        }
    }

    /// The range from which the datacenter suggests VMIDs.
    pub async fn vmid_range(&self) -> Result<RangeInclusive<VmId>> {
        let request = Request::get("vmid_range", path!["cluster", "options"]);
        self.call(request, |r| read_vmid_range(r.data().field("next-id")))
            .await
    }
}

/// The option is an object or a property string, and its upper bound is exclusive.
fn read_vmid_range(option: Json<'_>) -> Parsed<RangeInclusive<VmId>> {
    let unreadable = || Malformed("next-id: expected lower and upper bounds".into());
    let bound = |name: &'static str| match option.value().as_str() {
        None => option.optional::<u32>(name),
        Some(text) => {
            let options = PropertyString::parse(text, None).map_err(|_| unreadable())?;
            let bound = options.get(name).map(str::parse).transpose();
            bound.map_err(|_| unreadable())
        }
    };
    let lower = bound("lower")?.unwrap_or(100);
    let upper = bound("upper")?.unwrap_or(1_000_000).saturating_sub(1);
    let clamped = |id: u32| VmId::new(id.clamp(VmId::MIN.get(), VmId::MAX.get()));
    let ends = clamped(lower).and_then(|lower| Ok(lower..=clamped(upper)?));
    ends.map_err(|_| unreadable())
}
