//! Checks of a cluster's failure domains, and of edits that take a site from its machines.

use super::{Field, limits};
use crate::{FailureDomain, IdentityReference, ProxmoxClusterSpec, SecretReference};

type Credentials<'a> = (&'a Option<SecretReference>, &'a Option<IdentityReference>);

fn credentials<'a>(spec: &'a ProxmoxClusterSpec, domain: &'a FailureDomain) -> Credentials<'a> {
    match (&domain.credentials_ref, &domain.identity_ref) {
        (None, None) => (&spec.credentials_ref, &spec.identity_ref),
        own => own,
    }
}

pub(super) fn secret_is_named(at: &mut Field<'_>, secret: &Option<SecretReference>) {
    if secret.as_ref().is_some_and(|secret| secret.name.is_empty()) {
        at.child("credentialsRef.name")
            .fault("is missing: name the Secret, or remove credentialsRef");
    }
}

pub(super) fn check(at: &mut Field<'_>, spec: &ProxmoxClusterSpec) {
    at.child("failureDomains")
        .each(&spec.failure_domains, limits::HOSTS, |at, domain| {
            at.child("nodes").hosts(&domain.nodes);
            if let Some(zone) = &domain.zone
                && spec.zone(Some(zone)).is_none()
            {
                at.child("zone")
                    .fault(format!("there is no zone {zone:?}: add it to zoneConfig"));
            }
            secret_is_named(at, &domain.credentials_ref);
            region(at, spec, domain);
            let Some(overrides) = &domain.overrides else {
                return;
            };
            let at = &mut at.child("overrides");
            at.optional_name("storage", &overrides.storage);
            at.optional_name("seedStorage", &overrides.seed_storage);
            at.optional_name("pool", &overrides.pool);
            at.child("networkDevices").each(
                &overrides.network_devices,
                limits::NETWORK_DEVICES,
                |at, device| at.optional_name("bridge", &device.bridge),
            );
        });
}

fn region(at: &mut Field<'_>, spec: &ProxmoxClusterSpec, domain: &FailureDomain) {
    let first = spec.failure_domains.iter().find(|other| {
        other.region.is_some() && credentials(spec, other) == credentials(spec, domain)
    });
    if let Some(first) = first
        && domain.region.is_some()
        && domain.region != first.region
    {
        at.child("region").fault(format!(
            "differs from that of the domain {}, which is on the same site: give both one region",
            first.name
        ));
    }
}

/// Warns of credentials that the cluster no longer has: its own, and each domain's.
pub(super) fn sites_left(at: &mut Field<'_>, new: &ProxmoxClusterSpec, old: &ProxmoxClusterSpec) {
    let default = |spec: &'_ ProxmoxClusterSpec, other: Credentials| {
        (&spec.credentials_ref, &spec.identity_ref) == other
    };
    let has_sites = (old.failure_domains.iter()).any(|one| !default(old, credentials(old, one)));
    if !default(new, (&old.credentials_ref, &old.identity_ref))
        && (has_sites || old.identity_ref.is_some())
    {
        at.child(if new.identity_ref.is_some() { "identityRef" } else { "credentialsRef" }).fault(
        "has changed, and now also serves the machines that the default site has: unless it leads to that \
         site and has rights on their VMs, they can be neither watched nor deleted",
    );
    }
    for domain in &old.failure_domains {
        let before = credentials(old, domain);
        let is_kept = default(new, before)
            || (new.failure_domains.iter()).any(|one| credentials(new, one) == before);
        let now = new.failure_domain(&domain.name);
        let has_left_default = now.is_some_and(|now| !default(new, credentials(new, now)));
        let why = match default(old, before) {
            true if has_left_default => "its machines stay on the default site: replace them",
            false if !is_kept => {
                "unless other credentials of the cluster lead to its site, its machines can be neither \
                 watched nor deleted: delete them first"
            }
            _ => continue,
        };
        let change = now.map_or("is removed", |_| "has other credentials");
        at.child("failureDomains")
            .fault(format!("the domain {} {change}, and {why}", domain.name));
    }
}
