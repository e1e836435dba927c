//! Checks of a cluster's spec: endpoint, address ranges and zones.

use std::net::{IpAddr, Ipv6Addr};

use capve_proxmox_types::grammar;
use ipnet::IpNet;

use super::{Field, failure_domains, limits, machine};
use crate::{
    ApiEndpoint, DEFAULT_ZONE, IpConfig, IpFamily, ProxmoxClusterSpec, ProxmoxMachineSpec,
    ranges::{AddressSet, RangeError, parse_address},
};

pub(super) fn check(at: &mut Field<'_>, spec: &ProxmoxClusterSpec) {
    endpoint_claim(at, spec);
    check_pattern(at, spec);
}

/// The checks that hold in a ProxmoxClusterTemplate too, where a ClusterClass patch may be what
/// adds the ranges.
pub(super) fn check_pattern(at: &mut Field<'_>, spec: &ProxmoxClusterSpec) {
    endpoint(at, spec);
    at.child("allowedNodes").hosts(&spec.allowed_nodes);
    at.optional_name("seedStorage", &spec.seed_storage);
    if let Err(error) = spec.abandon_after() {
        at.child("abandonAfter").fault(error.to_string());
    }
    if let Err(error) = spec.withdraw_after() {
        at.child("withdrawAfter").fault(error.to_string());
    }
    failure_domains::secret_is_named(at, &spec.credentials_ref);
    if let Some(defaults) = &spec.machine_defaults {
        let mut machine = ProxmoxMachineSpec::default();
        defaults.apply(&mut machine);
        machine::check_pattern(&mut at.child("machineDefaults"), &machine);
    }

    ip_configs(at, [&spec.ipv4_config, &spec.ipv6_config]);
    at.dns_servers(&spec.dns_servers);
    at.child("zoneConfig")
        .each(&spec.zone_config, limits::ZONES, |at, zone| {
            if zone.zone == DEFAULT_ZONE {
                at.child("zone")
                    .fault("\"default\" names the cluster's own ranges: choose another name");
            }
            ip_configs(at, [&zone.ipv4_config, &zone.ipv6_config]);
            at.dns_servers(&zone.dns_servers);
        });

    failure_domains::check(at, spec);
}

/// An endpoint within the ranges does no harm, since the allocator skips it. Admission still refuses
/// it, because the ranges are most likely not what the user meant.
pub(super) fn endpoint_outside_ranges(at: &mut Field<'_>, spec: &ProxmoxClusterSpec) {
    if spec.control_plane_endpoint_claim.is_some() || spec.is_externally_managed_control_plane() {
        return;
    }
    let endpoint = spec.control_plane_endpoint.as_ref();
    let Some(host) = endpoint.and_then(|endpoint| parse_address(&endpoint.host)) else {
        return;
    };
    let mut configs = spec
        .zones()
        .filter_map(|zone| zone.ip_config(IpFamily::of(host)));
    if configs.any(|config| config.address_set().is_ok_and(|set| set.contains(host))) {
        at.child("controlPlaneEndpoint.host").fault(format!(
            "{host} is among the addresses for machines: take it out of them, or choose another endpoint"
        ));
    }
}

fn endpoint(at: &mut Field<'_>, spec: &ProxmoxClusterSpec) {
    if let Some(ApiEndpoint { host, .. }) = &spec.control_plane_endpoint
        && !host.is_empty()
        && host.parse::<IpAddr>().is_err()
        && !is_dns_name(host)
    {
        at.child("controlPlaneEndpoint.host").fault(format!(
            "{host:?} is not an IP address or a DNS name: write one, without scheme, port or brackets"
        ));
    }
}

fn endpoint_claim(at: &mut Field<'_>, spec: &ProxmoxClusterSpec) {
    if let Some(claim) = &spec.control_plane_endpoint_claim {
        let family = claim.ip_family(spec);
        let own = spec.zone(None).and_then(|zone| zone.ip_config(family));
        if own.is_none() {
            at.child("controlPlaneEndpointClaim").fault(format!(
                "the cluster has no {family} addresses to claim from: add {}",
                family.config_field()
            ));
        }
    }
}

fn is_dns_name(host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| label.len() <= 63 && grammar::is_word(label, "-_");
    // Digits and dots alone are a mistyped IPv4 address.
    let is_numeric = host
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    host.len() <= 253 && !is_numeric && host.split('.').all(is_label)
}

fn ip_configs(at: &mut Field<'_>, configs: [&Option<IpConfig>; 2]) {
    for (family, config) in IpFamily::ALL.into_iter().zip(configs) {
        if let Some(config) = config {
            ip_config(&mut at.child(family.config_field()), family, config);
        }
    }
}

fn ip_config(at: &mut Field<'_>, family: IpFamily, config: &IpConfig) {
    let bits = if family == IpFamily::V4 { 32 } else { 128 };
    if !(1..=bits).contains(&config.prefix) {
        at.child("prefix").fault(format!(
            "{} is not an {family} prefix length: use 1 to {bits}",
            config.prefix
        ));
    }
    // With a full-length prefix each address is a subnet of its own, and the gateway is outside.
    let subnet_of = |address| {
        IpNet::new(address, config.prefix)
            .ok()
            .filter(|_| (1..bits).contains(&config.prefix))
            .map(|net| net.trunc())
    };

    let gateway = gateway(&mut at.child("gateway"), family, &config.gateway);
    if config.addresses.is_empty() {
        at.child("addresses").fault(RangeError::Empty.to_string());
    }
    let mut subnet = None;
    at.child("addresses").each(&config.addresses, limits::RANGES, |at, entry| match AddressSet::parse([entry]) {
        Err(error) => at.fault(error.to_string()),
        Ok(set) if set.family() != family => {
            at.fault(format!("{entry:?} is not {family}: move it to {}", set.family().config_field()));
        }
        Ok(set) => {
            for range in set.ranges() {
                subnet = subnet.or_else(|| subnet_of(*range.start()));
                if let Some(net) = subnet.filter(|net| !net.contains(range.start()) || !net.contains(range.end())) {
                    at.fault(format!("{entry:?} reaches outside {net}: keep all addresses in one subnet, or shorten prefix"));
                }
            }
        }
    });

    if let (Some(gateway), Some(subnet)) = (gateway, subnet) {
        let is_link_local =
            matches!(gateway, IpAddr::V6(address) if Ipv6Addr::is_unicast_link_local(&address));
        if !subnet.contains(&gateway) && !is_link_local {
            at.child("gateway").fault(format!(
                "{gateway} is outside {subnet}, the subnet of the addresses: correct gateway, addresses or prefix"
            ));
        }
    }
}

fn gateway(at: &mut Field<'_>, family: IpFamily, text: &str) -> Option<IpAddr> {
    if text.is_empty() {
        at.fault("is missing: give the router's IP address");
        return None;
    }
    let gateway = at.address(text)?;
    if IpFamily::of(gateway) != family {
        at.fault(format!(
            "{gateway} is not {family}: give the router's {family} address"
        ));
        return None;
    }
    Some(gateway)
}
