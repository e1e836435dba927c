//! What is asked of one machine, gathered from the objects that describe it.
//!
//! The manifest's text is trimmed, typed and defaulted here. Each accessor parses only its own
//! field, so a bad value fails only the steps that need it, and never a teardown.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use capve_api::{
    AdditionalVolume, ApiEndpoint, DiskFormat, FailureDomain, Firewall, HighAvailability, IpFamily,
    NetworkDevice, ProxmoxClusterSpec, ProxmoxIdentity, ProxmoxImageSpec, ProxmoxMachineSpec,
    RestartPolicy, SeedPolicy, VmIdRange, Zone,
};
use capve_proxmox_types::{InvalidValue, NodeName, PoolId, StorageId, VmConfig, VmId};

use uuid::Uuid;

use crate::cordon::Cordon;

use crate::{Problem, Reason, Record, SpareId};

/// A finished template, as a machine looks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    pub vmid: VmId,
    pub uuid: Uuid,
}

/// The ProxmoxImage that a machine names or selects.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChosenImage {
    /// Empty if none matches.
    pub name: String,
    pub kubernetes_version: Option<String>,
    /// Its templates, or why it has none yet.
    pub offers: Result<Vec<Offer>, Problem>,
}

/// A finished spare, as its pool's record describes it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SpareOffer {
    pub id: SpareId,
    pub vmid: VmId,
    pub host: NodeName,
    pub template: VmId,
    pub edition: String,
}

/// A running machine that may be put in its group's rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    pub vmid: VmId,
    pub host: NodeName,
}

#[derive(Clone, Copy, Debug)]
pub struct VmSpec<'a> {
    pub name: &'a str,
    pub spec: &'a ProxmoxMachineSpec,
    pub cluster: &'a ProxmoxClusterSpec,
    /// The failure domain that Cluster API asks for.
    pub failure_domain: Option<&'a str>,
    pub kubernetes_version: Option<&'a str>,
    pub endpoint: Option<&'a ApiEndpoint>,
    /// The templates of the machine's image, or why it has none yet.
    pub image: Option<&'a Result<Vec<Offer>, Problem>>,
    pub image_name: Option<&'a str>,
    /// The Kubernetes version that the image declares.
    pub image_version: Option<&'a str>,
    /// The Cluster's name, for the VM's notes.
    pub cluster_name: Option<&'a str>,
    /// `control-plane` or `worker`, for the VM's notes.
    pub role: Option<&'a str>,
    /// The image that the VM is a template of.
    pub template_of: Option<&'a ProxmoxImageSpec>,
    /// What confines the VM.
    pub identity: Option<&'a ProxmoxIdentity>,
    /// The cordoned hosts of its site.
    pub cordons: &'a [Cordon],
    /// The host that a person wants it on.
    pub move_to: Option<&'a str>,
    /// Names its control plane or pool within the namespace.
    pub group_name: Option<&'a str>,
    /// The machines of that group that HA may keep apart, in order. It may be one of them.
    pub peers: &'a [Peer],
    /// The spares of its namespace, site and identity.
    pub spares: &'a [SpareOffer],
    /// VMIDs that others keep volumes under.
    pub reserved_vmids: &'a [VmId],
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
            image_name: None,
            image_version: None,
            reserved_vmids: &[],
            cluster_name: None,
            role: None,
            template_of: None,
            identity: None,
            cordons: &[],
            move_to: None,
            group_name: None,
            peers: &[],
            spares: &[],
            endpoint: cluster.control_plane_endpoint.as_ref(),
        }
    }

    /// A VM of which nothing is asked, as one that is only to be destroyed.
    pub fn bare(name: &'a str, cluster: &'a ProxmoxClusterSpec) -> Self {
        static NOTHING: LazyLock<ProxmoxMachineSpec> = LazyLock::new(Default::default);
        Self::new(name, &NOTHING, cluster)
    }

    /// A template of `image`.
    pub fn of_image(
        name: &'a str,
        image: &'a ProxmoxImageSpec,
        cluster: &'a ProxmoxClusterSpec,
    ) -> Self {
        Self {
            cluster_name: image.cluster(),
            template_of: Some(image),
            ..Self::bare(name, cluster)
        }
    }

    pub fn with_image(self, image: Option<&'a ChosenImage>) -> Self {
        Self {
            image: image.map(|image| &image.offers),
            image_name: image.map(|image| &*image.name),
            image_version: image.and_then(|image| image.kubernetes_version.as_deref()),
            ..self
        }
    }

    /// The warning for an image that declares another Kubernetes version than the Machine's.
    pub fn version_mismatch(&self) -> Option<Problem> {
        let (name, has, wanted) = (
            self.image_name?,
            self.image_version?,
            self.kubernetes_version?,
        );
        (has != wanted).then(|| {
            let message = format!(
                "the ProxmoxImage {name} has Kubernetes {has}, but the Machine asks for {wanted}: name an \
                 image of that version, or use imageSelector"
            );
            Problem::new(Reason::VersionMismatch, message)
        })
    }

    pub fn vmid_range(&self) -> Option<&'a VmIdRange> {
        let of_image = self.template_of.map(|image| &image.vm_id_range);
        of_image.unwrap_or(&self.spec.vm_id_range).as_ref()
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
        written(self.spec.storage.as_deref()).filter(|_| self.is_full_clone())
    }

    pub fn pool(&self) -> Option<&'a str> {
        written(self.spec.pool.as_deref())
    }

    pub fn snapshot(&self) -> Option<&'a str> {
        written(self.spec.snap_name.as_deref())
    }

    pub(crate) fn storage_id(&self) -> Result<Option<StorageId>, Problem> {
        typed("storage", self.storage().map(StorageId::new))
    }

    pub(crate) fn pool_id(&self) -> Result<Option<PoolId>, Problem> {
        typed("pool", self.pool().map(PoolId::new))
    }

    pub(crate) fn template_id(&self) -> Result<Option<VmId>, Problem> {
        typed("templateID", self.spec.template_id.map(VmId::try_from))
    }

    pub(crate) fn vmid(&self) -> Result<Option<VmId>, Problem> {
        typed("virtualMachineID", self.spec.vmid().map(VmId::new))
    }

    pub(crate) fn is_full_clone(&self) -> bool {
        self.spec.is_full_clone()
    }

    /// The format of a full clone's disks. A linked clone has its template's.
    pub(crate) fn format(&self) -> Option<DiskFormat> {
        self.spec.format.filter(|_| self.is_full_clone())
    }

    pub(crate) fn description(&self) -> Option<&'a str> {
        self.spec.description.as_deref()
    }

    pub(crate) fn memory_mib(&self, template: &VmConfig) -> u64 {
        (self.spec.memory_mib()).map_or(template.memory_mib(), u64::from)
    }

    pub(crate) fn vcpus(&self, template: &VmConfig) -> u64 {
        let sockets = self.spec.num_sockets.unwrap_or(template.sockets());
        u64::from(sockets) * u64::from(self.spec.num_cores.unwrap_or(template.cores()))
    }

    pub(crate) fn is_data_disk(&self, slot: &str) -> bool {
        (self.spec.additional_volumes().iter()).any(|volume| volume.disk == slot)
    }

    pub(crate) fn high_availability(&self) -> Option<&'a HighAvailability> {
        self.spec.high_availability.as_ref()
    }

    pub(crate) fn firewall(&self) -> Option<&'a Firewall> {
        self.spec.firewall.as_ref()
    }

    pub(crate) fn restarts(&self) -> bool {
        self.spec.restart_policy() == RestartPolicy::Always
    }

    pub(crate) fn shutdown_timeout(&self) -> Duration {
        Duration::from_secs(self.spec.shutdown_timeout_seconds.unwrap_or(0).into())
    }

    pub(crate) fn seed_policy(&self) -> Option<SeedPolicy> {
        self.spec.seed_policy
    }

    pub fn uses_dhcp(&self) -> bool {
        let uses =
            |device: &NetworkDevice| IpFamily::ALL.iter().any(|family| device.uses_dhcp(*family));
        self.spec.network_devices().iter().any(uses)
    }

    pub fn is_cordoned(&self, host: &str) -> bool {
        self.cordons.iter().any(|cordon| cordon.host == host)
    }

    /// The hosts that the VM may be on; empty if the manifests leave that to the template.
    pub fn allowed_hosts(&self, domain: Option<&str>) -> Result<Vec<&'a str>, Problem> {
        let listed = match self.spec.allowed_nodes.as_slice() {
            [] => self.cluster.allowed_nodes.as_slice(),
            own => own,
        };
        let mut hosts = Vec::from_iter(listed);
        if let Some(name) = domain {
            hosts = Vec::from_iter(&self.domain(name)?.nodes);
            hosts.retain(|host| listed.is_empty() || listed.contains(host));
            if hosts.is_empty() {
                let message =
                    format!("no host of the failure domain {name} is in allowedNodes: add one");
                return Err(Problem::new(Reason::NoHostFits, message));
            }
        } else if listed.is_empty() {
            hosts.extend(
                self.cluster
                    .failure_domains
                    .iter()
                    .flat_map(|one| &one.nodes),
            );
        }
        let mut hosts: Vec<_> = hosts.into_iter().map(|host| host.trim()).collect();
        hosts.sort_unstable();
        hosts.dedup();
        self.confined(hosts)
    }

    fn confined(&self, mut hosts: Vec<&'a str>) -> Result<Vec<&'a str>, Problem> {
        let Some(identity) = self.identity else {
            return Ok(hosts);
        };
        let Some(allowed) = &identity.spec.allowed_nodes else {
            return Ok(hosts);
        };
        let allowed = Vec::from_iter(allowed.iter().map(|host| host.trim()));
        let asked = hosts.join(", ");
        match hosts.is_empty() {
            true => hosts.clone_from(&allowed),
            false => hosts.retain(|host| allowed.contains(host)),
        }
        if hosts.is_empty() {
            let name = identity.metadata.name.as_deref().unwrap_or_default();
            let message = format!(
                "the ProxmoxIdentity {name} allows none of the hosts [{asked}]: use some of [{}]",
                allowed.join(", ")
            );
            return Err(Problem::new(Reason::NotAllowed, message));
        }
        Ok(hosts)
    }

    /// The region that the failure domains give to the VM's site.
    pub fn region(&self) -> Option<&'a str> {
        (self.cluster.failure_domains.iter()).find_map(|domain| domain.region.as_deref())
    }

    /// The failure domain that the VM is bound to: the one asked for, or the one that it was
    /// placed in if its addresses come from that domain's zone.
    pub fn binding_domain<'r>(&self, record: &'r Record) -> Option<&'r str>
    where
        'a: 'r,
    {
        let placement = record.placement.as_ref();
        let placed = placement.and_then(|placement| placement.failure_domain.as_deref());
        let has_zone = |name: &&str| self.domain(name).is_ok_and(|domain| domain.zone.is_some());
        self.failure_domain.or(placed.filter(has_zone))
    }

    /// The failure domain that `host` puts the VM in.
    pub fn domain_of(&self, host: &str) -> Option<&'a str> {
        let holds = |domain: &&FailureDomain| domain.nodes.iter().any(|node| node.trim() == host);
        let holding = self.cluster.failure_domains.iter().filter(holds);
        let names = holding.map(|domain| domain.name.as_str());
        names.min_by_key(|name| Some(*name) != self.failure_domain)
    }

    /// Where the VM's addresses and name servers come from.
    pub fn zone(&self, record: &Record) -> Result<Zone<'a>, Problem> {
        let domain = self
            .binding_domain(record)
            .and_then(|name| self.domain(name).ok());
        let name = self.spec.zone().or_else(|| domain?.zone.as_deref());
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

    pub(crate) fn domain(&self, name: &str) -> Result<&'a FailureDomain, Problem> {
        self.cluster.failure_domain(name).ok_or_else(|| {
            let message = format!(
                "the Machine asks for the failure domain {name:?}: add it to the ProxmoxCluster's spec.failureDomains"
            );
            Problem::new(Reason::InvalidSpec, message)
        })
    }
}

/// The storage that a data disk names for itself.
pub(crate) fn own_storage(volume: &AdditionalVolume) -> Option<Result<StorageId, InvalidValue>> {
    Some(StorageId::new(volume.storage.as_ref()?.trim()))
}

/// A NIC's bridge and VLAN tag, where the manifest names them. `vlan: 0` is no tag.
pub(crate) fn bridge_and_tag(device: &NetworkDevice) -> (Option<&str>, Option<String>) {
    let tag = device
        .vlan
        .filter(|tag| *tag != 0)
        .map(|tag| tag.to_string());
    (device.bridge.as_deref().map(str::trim), tag)
}

/// The Kubernetes version that the selector in `field` goes by.
pub(crate) fn required_version<'a>(
    version: Option<&'a str>,
    field: &str,
) -> Result<&'a str, Problem> {
    written(version).ok_or_else(|| {
        let message = format!(
            "spec.{field}: goes by the Kubernetes version, and there is none: set the Machine's version, or a \
             warm pool's kubernetesVersion"
        );
        Problem::new(Reason::InvalidSpec, message)
    })
}

/// Names the manifest's field in a value's refusal.
pub(crate) fn invalid(field: &str) -> impl Fn(InvalidValue) -> Problem {
    move |error| Problem::new(Reason::InvalidSpec, format!("spec.{field}: {error}"))
}

fn typed<T>(field: &str, value: Option<Result<T, InvalidValue>>) -> Result<Option<T>, Problem> {
    value.transpose().map_err(invalid(field))
}

/// Manifests in use write "" for "not set".
fn written(text: Option<&str>) -> Option<&str> {
    text.map(str::trim).filter(|text| !text.is_empty())
}
