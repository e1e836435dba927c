//! What is asked of one machine, gathered from the objects that describe it.

use std::borrow::Cow;

use capve_api::{
    ApiEndpoint, FailureDomain, IpFamily, NetworkDevice, ProxmoxClusterSpec, ProxmoxMachineSpec,
    Zone,
};

use crate::image::Offer;
use crate::{Evidence, Problem, Reason, Record};

#[derive(Clone, Copy, Debug)]
pub struct VmSpec<'a> {
    pub name: &'a str,
    pub spec: &'a ProxmoxMachineSpec,
    pub cluster: &'a ProxmoxClusterSpec,
    /// The failure domain that Cluster API asks for.
    pub failure_domain: Option<&'a str>,
    pub kubernetes_version: Option<&'a str>,
    pub endpoint: Option<&'a ApiEndpoint>,
    /// The templates of the machine's `imageRef`, or why it has none yet.
    pub image: Option<&'a Result<Vec<Offer>, Problem>>,
    /// The Cluster's name, for the VM's notes.
    pub cluster_name: Option<&'a str>,
    /// `control-plane` or `worker`, for the VM's notes.
    pub role: Option<&'a str>,
    pub evidence: Option<&'a Evidence>,
}

impl<'a> VmSpec<'a> {
    /// A machine that Cluster API has said nothing about.
    pub fn new(
        name: &'a str,
        spec: &'a ProxmoxMachineSpec,
        cluster: &'a ProxmoxClusterSpec,
    ) -> Self {
        Self {
            name,
            spec,
            cluster,
            failure_domain: None,
            kubernetes_version: None,
            image: None,
            cluster_name: None,
            role: None,
            evidence: None,
            endpoint: cluster.control_plane_endpoint.as_ref(),
        }
    }

    /// The guest's NICs. A manifest that lists none gets the template's first.
    pub fn devices(&self) -> Cow<'a, [NetworkDevice]> {
        match self.spec.network_devices() {
            [] => Cow::Owned(vec![NetworkDevice::default()]),
            devices => Cow::Borrowed(devices),
        }
    }

    /// The storage that a full clone is asked to go to. A linked one stays with its template.
    pub fn storage(&self) -> Option<&'a str> {
        written(self.spec.storage.as_deref()).filter(|_| self.spec.is_full_clone())
    }

    pub fn pool(&self) -> Option<&'a str> {
        written(self.spec.pool.as_deref())
    }

    pub fn snapshot(&self) -> Option<&'a str> {
        written(self.spec.snap_name.as_deref())
    }

    pub fn uses_dhcp(&self) -> bool {
        let uses =
            |device: &NetworkDevice| IpFamily::ALL.iter().any(|family| device.uses_dhcp(*family));
        self.spec.network_devices().iter().any(uses)
    }

    /// The hosts that the VM may be on; empty if the manifests leave that to the template.
    pub fn allowed_hosts(&self, domain: Option<&str>) -> Result<Vec<&'a str>, Problem> {
        let listed = match self.spec.allowed_nodes.as_slice() {
            [] => self.cluster.allowed_nodes.as_slice(),
            own => own,
        };
        let mut hosts: Vec<&str> = match domain {
            Some(name) => {
                let in_domain = self.domain(name)?.nodes.iter();
                let both: Vec<_> = in_domain
                    .filter(|host| listed.is_empty() || listed.contains(host))
                    .collect();
                if both.is_empty() {
                    let message =
                        format!("no host of the failure domain {name} is in allowedNodes: add one");
                    return Err(Problem::new(Reason::NoHostFits, message));
                }
                both.into_iter().map(|host| host.trim()).collect()
            }
            None if listed.is_empty() => {
                let domains = self.cluster.failure_domains.iter();
                domains
                    .flat_map(|domain| &domain.nodes)
                    .map(|host| host.trim())
                    .collect()
            }
            None => listed.iter().map(|host| host.trim()).collect(),
        };
        hosts.sort_unstable();
        hosts.dedup();
        Ok(hosts)
    }

    /// The failure domain that the VM is bound to: the one asked for, or the one that it was
    /// placed in if its addresses come from that domain's zone.
    pub fn binding_domain<'r>(&self, record: &'r Record) -> Option<&'r str>
    where
        'a: 'r,
    {
        let placed = record
            .placement
            .as_ref()
            .and_then(|placement| placement.failure_domain.as_deref());
        let has_zone = |name: &&str| {
            self.cluster
                .failure_domain(name)
                .is_some_and(|domain| domain.zone.is_some())
        };
        self.failure_domain.or(placed.filter(has_zone))
    }

    /// The failure domain that `host` puts the VM in.
    pub fn domain_of(&self, host: &str) -> Option<&'a str> {
        let holds = |domain: &&FailureDomain| domain.nodes.iter().any(|node| node.trim() == host);
        let mut holding = self
            .cluster
            .failure_domains
            .iter()
            .filter(holds)
            .map(|domain| domain.name.as_str());
        holding
            .clone()
            .find(|name| Some(*name) == self.failure_domain)
            .or_else(|| holding.next())
    }

    /// Where the VM's addresses and name servers come from.
    pub fn zone(&self, record: &Record) -> Result<Zone<'a>, Problem> {
        let of_domain = || {
            self.cluster
                .failure_domain(self.binding_domain(record)?)?
                .zone
                .as_deref()
        };
        let name = self.spec.zone().or_else(of_domain);
        self.cluster.zone(name).ok_or_else(|| {
            let known: Vec<_> = self.cluster.zones().map(|zone| zone.name).collect();
            let message = format!(
                "spec.network.zone: the ProxmoxCluster has no zone {:?}; it has {}",
                name.unwrap_or_default(),
                known.join(", ")
            );
            Problem::new(Reason::InvalidSpec, message)
        })
    }

    fn domain(&self, name: &str) -> Result<&'a FailureDomain, Problem> {
        self.cluster.failure_domain(name).ok_or_else(|| {
            let message = format!(
                "the Machine asks for the failure domain {name:?}: add it to the ProxmoxCluster's spec.failureDomains"
            );
            Problem::new(Reason::InvalidSpec, message)
        })
    }
}

/// Manifests in use write "" for "not set".
fn written(text: Option<&str>) -> Option<&str> {
    text.map(str::trim).filter(|text| !text.is_empty())
}
