//! Checks of an identity's spec.

use kube::core::Selector;

use super::{Field, limits};
use crate::{ProxmoxIdentitySpec, identity::bytes, ranges::AddressSet};

pub(super) fn check(at: &mut Field<'_>, spec: &ProxmoxIdentitySpec) {
    let selector = (spec.allowed_namespaces.as_ref()).and_then(|all| all.selector.clone());
    if let Some(Err(error)) = selector.map(Selector::try_from) {
        at.child("allowedNamespaces.selector").fault(format!(
            "{error}: use In or NotIn with values, or Exists or DoesNotExist"
        ));
    }
    let limits = spec.limits.clone().unwrap_or_default();
    for (field, amount) in [
        ("limits.memory", limits.memory),
        ("limits.disk", limits.disk),
    ] {
        if let Some(amount) = amount.filter(|amount| bytes(amount).is_none()) {
            at.child(field)
                .fault(format!("{amount:?} is not an amount: write one like 480Gi"));
        }
    }
    at.optional_name("pool", &spec.pool);
    for (field, names) in [
        ("allowedNodes", &spec.allowed_nodes),
        ("storages", &spec.storages),
        ("pciMappings", &spec.pci_mappings),
    ] {
        at.child(field).hosts(names.as_deref().unwrap_or_default());
    }
    let networks = spec.networks.as_deref().unwrap_or_default();
    at.child("networks")
        .each(networks, limits::HOSTS, |at, network| {
            at.child("bridge").proxmox_name(&network.bridge);
        });
    let addresses = spec.addresses.as_deref().unwrap_or_default();
    at.child("addresses")
        .each(addresses, limits::RANGES, |at, entry| {
            if let Err(error) = AddressSet::parse([entry]) {
                at.fault(error.to_string());
            }
        });
}
