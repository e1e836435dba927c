//! Whether a create or an update is let in.
//!
//! An update is refused only for faults that it adds, so an object from before a check existed can
//! still be repaired, relabelled and deleted.

use kube::ResourceExt;
use serde_json::json;

use super::{Fault, cluster, collect, failure_domains, machine};
use crate::{
    IpFamily, ProxmoxCluster, ProxmoxClusterTemplate, ProxmoxIdentity, ProxmoxMachine,
    ProxmoxMachineSpec, ProxmoxMachineTemplate, capi::TOPOLOGY_DRY_RUN_ANNOTATION, default_device,
    fields,
};

const TEMPLATE_SPEC: &str = "spec.template.spec";

/// A kind that the webhook validates.
pub trait Admit: ResourceExt {
    /// What is wrong with the object as it stands.
    fn faults(&self) -> Vec<Fault>;

    /// The changes from `old` that are not allowed.
    fn forbidden_changes(&self, _old: &Self) -> Vec<Fault> {
        Vec::new()
    }

    /// The changes from `old` that are allowed but will not do what the user expects.
    fn idle_changes(&self, _old: &Self) -> Vec<Fault> {
        Vec::new()
    }
}

/// The request is allowed if there are no faults.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub faults: Vec<Fault>,
    pub warnings: Vec<Fault>,
}

/// Judges the creation of `new`, or with `old` an update.
pub fn admit<K: Admit>(new: &K, old: Option<&K>, dry_run: bool) -> Verdict {
    let mut faults = new.faults();
    let mut warnings = Vec::new();
    if let Some(old) = old {
        let existing = old.faults();
        faults.retain(|fault| !existing.contains(fault));
        // Cluster API finds out by a dry run whether a ClusterClass changes an object, and then
        // replaces it.
        if !(dry_run && new.annotations().contains_key(TOPOLOGY_DRY_RUN_ANNOTATION)) {
            faults.extend(new.forbidden_changes(old));
        }
        warnings = new.idle_changes(old);
    }
    Verdict { faults, warnings }
}

impl Admit for ProxmoxCluster {
    fn faults(&self) -> Vec<Fault> {
        collect("spec", |at| {
            cluster::check(at, &self.spec);
            cluster::endpoint_outside_ranges(at, &self.spec);
        })
    }

    fn forbidden_changes(&self, old: &Self) -> Vec<Fault> {
        let endpoint = old.spec.control_plane_endpoint.as_ref();
        let Some(endpoint) = endpoint.filter(|endpoint| endpoint.is_valid()) else {
            return Vec::new();
        };
        collect("spec", |at| {
            if old.is_provisioned()
                && !self.spec.is_externally_managed_control_plane()
                && self.spec.control_plane_endpoint.as_ref() != Some(endpoint)
            {
                at.child("controlPlaneEndpoint").fault(format!(
                    "cannot change once the cluster is provisioned: keep host {} and port {}",
                    endpoint.host, endpoint.port
                ));
            }
            if self.spec.control_plane_endpoint_claim != old.spec.control_plane_endpoint_claim {
                at.child("controlPlaneEndpointClaim")
                    .fault("cannot change once the cluster has an endpoint: put it back as it was");
            }
        })
    }

    fn idle_changes(&self, old: &Self) -> Vec<Fault> {
        collect("spec", |at| {
            if old.is_provisioned() {
                failure_domains::sites_left(at, &self.spec, &old.spec);
            }
        })
    }
}

impl Admit for ProxmoxIdentity {
    fn faults(&self) -> Vec<Fault> {
        super::identity(&self.spec)
    }
}

impl Admit for ProxmoxClusterTemplate {
    /// The endpoint may lie within the ranges here: both are often placeholders for patches.
    fn faults(&self) -> Vec<Fault> {
        collect(TEMPLATE_SPEC, |at| {
            cluster::check_pattern(at, &self.spec.template.spec)
        })
    }
}

impl Admit for ProxmoxMachine {
    fn faults(&self) -> Vec<Fault> {
        super::machine(&self.spec)
    }

    fn forbidden_changes(&self, old: &Self) -> Vec<Fault> {
        collect("spec", |at| {
            if let Some(id) = &old.spec.provider_id
                && self.spec.provider_id.as_ref() != Some(id)
            {
                at.child("providerID").fault(format!(
                    "ties the machine to its VM and cannot change: keep {id}"
                ));
            }
            if !old.is_provisioned() {
                return;
            }
            if let Some(vmid) = old.spec.vmid()
                && self.spec.vmid() != Some(vmid)
            {
                at.child("virtualMachineID").fault(format!(
                    "cannot change once the machine is provisioned: keep {vmid}"
                ));
            }
            if self.spec.boot_volume() != old.spec.boot_volume() {
                at.child("disks.bootVolume")
                    .fault("cannot change once the machine is provisioned: replace the machine");
            }
        })
    }

    fn idle_changes(&self, old: &Self) -> Vec<Fault> {
        if !old.is_provisioned() {
            return Vec::new();
        }
        let (new, old) = (json!(meaning(&self.spec)), json!(meaning(&old.spec)));
        collect("spec", |at| {
            let changed = |name| new.get(name) != old.get(name);
            for field in (fields::MACHINE.iter()).filter(|one| one.warns && changed(one.name)) {
                at.child(field.name)
                    .fault("does not reach a VM that is already provisioned: replace the machine");
            }
        })
    }
}

impl Admit for ProxmoxMachineTemplate {
    fn faults(&self) -> Vec<Fault> {
        collect(TEMPLATE_SPEC, |at| {
            machine::check_pattern(at, &self.spec.template.spec)
        })
    }

    fn forbidden_changes(&self, old: &Self) -> Vec<Fault> {
        collect(TEMPLATE_SPEC, |at| {
            if meaning(&self.spec.template.spec) != meaning(&old.spec.template.spec) {
                at.fault("cannot change: make a new ProxmoxMachineTemplate and refer to that");
            }
        })
    }
}

/// The spec with its implied values written out. CAPMOX wrote them into stored objects, so applying
/// the original manifest again must not count as a change.
fn meaning(spec: &ProxmoxMachineSpec) -> ProxmoxMachineSpec {
    let is_default = |family, name: &str| {
        default_device(spec.network_devices(), family).is_some_and(|device| device.name == name)
    };
    let mut meaning = spec.clone();
    meaning.full = Some(spec.is_full_clone());
    for device in meaning
        .network
        .iter_mut()
        .flat_map(|network| &mut network.network_devices)
    {
        device.default_ipv4 = Some(is_default(IpFamily::V4, &device.name));
        device.default_ipv6 = Some(is_default(IpFamily::V6, &device.name));
    }
    meaning
}
