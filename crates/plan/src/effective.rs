//! The specs that a VM is really made from: its own, with its failure domain's overrides and the
//! defaults of its cluster and its identity, and the cluster's as it holds on the VM's site.

use std::borrow::Cow;
use std::collections::BTreeSet;

use capve_api::{
    NetworkDevice, Overrides, ProxmoxClusterSpec, ProxmoxIdentity, ProxmoxImageSpec,
    ProxmoxMachineSpec,
};

use crate::access::Access;

/// The overrides of the domain of this name, if that is on the site of `access`.
pub fn overrides<'a>(
    cluster: &'a ProxmoxClusterSpec,
    access: &Access<'a>,
    domain: Option<&str>,
) -> Option<&'a Overrides> {
    let mut domains = access.domains(cluster);
    domains
        .find(|one| Some(&*one.name) == domain)?
        .overrides
        .as_ref()
}

/// Host names mean nothing on another site, so this leaves out those of the other sites.
pub fn cluster<'a>(
    spec: &'a ProxmoxClusterSpec,
    access: &Access<'a>,
    overrides: Option<&Overrides>,
) -> Cow<'a, ProxmoxClusterSpec> {
    let mut on_site = Cow::Borrowed(spec);
    if access.domains(spec).count() < spec.failure_domains.len() {
        on_site.to_mut().failure_domains = access.domains(spec).cloned().collect();
    }
    if access.key.is_some() {
        on_site.to_mut().allowed_nodes.clear();
    }
    if let Some(storage) = overrides.and_then(|all| all.seed_storage.clone()) {
        on_site.to_mut().seed_storage = Some(storage);
    }
    on_site
}

/// A VM that `has_run` is past the fence's checks, so it cannot ask its way out of the pool.
pub fn machine<'a>(
    spec: &'a ProxmoxMachineSpec,
    cluster: &ProxmoxClusterSpec,
    overrides: Option<&Overrides>,
    identity: Option<&ProxmoxIdentity>,
    has_run: bool,
) -> Cow<'a, ProxmoxMachineSpec> {
    let mut effective = Cow::Borrowed(spec);
    if let Some(defaults) = &cluster.machine_defaults {
        defaults.apply(effective.to_mut());
    }
    if let Some(overrides) = overrides {
        overwrite(effective.to_mut(), overrides);
    }
    if let Some(ProxmoxIdentity { spec: fence, .. }) = identity {
        let spec = effective.to_mut();
        let is_unset = spec.pool.as_ref().is_none_or(|pool| pool.trim().is_empty());
        if fence.pool.is_some() && (is_unset || has_run) {
            spec.pool.clone_from(&fence.pool);
        }
        spec.vm_id_range = spec.vm_id_range.take().or(fence.vm_id_range.clone());
    }
    effective
}

/// `cluster` is the spec that holds on the image's site.
pub fn image(
    spec: &ProxmoxImageSpec,
    cluster: &ProxmoxClusterSpec,
    identity: Option<&ProxmoxIdentity>,
) -> ProxmoxImageSpec {
    let (mut spec, fence) = (spec.clone(), identity.map(|identity| &identity.spec));
    spec.pool = spec.pool.or_else(|| fence?.pool.clone());
    spec.vm_id_range = spec.vm_id_range.or_else(|| fence?.vm_id_range.clone());
    if spec.nodes.is_empty() {
        let mut hosts = BTreeSet::from_iter(&cluster.allowed_nodes);
        if hosts.is_empty() && spec.failure_domain.is_some() {
            hosts.extend(cluster.failure_domains.iter().flat_map(|one| &one.nodes));
        }
        match fence.and_then(|fence| fence.allowed_nodes.as_ref()) {
            Some(allowed) if hosts.is_empty() => hosts.extend(allowed),
            Some(allowed) => hosts.retain(|host| allowed.contains(host)),
            None => {}
        }
        spec.nodes = hosts.into_iter().cloned().collect();
    }
    spec
}

fn overwrite(spec: &mut ProxmoxMachineSpec, overrides: &Overrides) {
    if overrides.names_a_template() {
        spec.template_id = overrides.template_id;
        spec.template_name.clone_from(&overrides.template_name);
        (spec.template_selector).clone_from(&overrides.template_selector);
        spec.image_ref.clone_from(&overrides.image_ref);
        spec.image_selector = None;
        // Both describe the template that was replaced.
        (spec.source_node, spec.snap_name) = (None, None);
    }
    if overrides.storage.is_some() {
        spec.storage.clone_from(&overrides.storage);
        let disks = spec.disks.iter_mut();
        for volume in disks.flat_map(|disks| &mut disks.additional_volumes) {
            volume.storage.clone_from(&overrides.storage);
        }
    }
    spec.pool = overrides.pool.clone().or(spec.pool.take());
    for wanted in &overrides.network_devices {
        // A manifest that lists no device has the template's first.
        let implied = NetworkDevice::default();
        if spec.network_devices().is_empty() && wanted.name == implied.name {
            spec.network.get_or_insert_default().network_devices = vec![implied];
        }
        let devices = spec.network.iter_mut();
        let mut devices = devices.flat_map(|network| &mut network.network_devices);
        if let Some(device) = devices.find(|device| device.name == wanted.name) {
            device.bridge = wanted.bridge.clone().or(device.bridge.take());
            device.vlan = wanted.vlan.or(device.vlan);
        }
    }
}
