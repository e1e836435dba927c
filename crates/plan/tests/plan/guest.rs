//! The addresses that a machine claims, and those that it learns.

use capve_api::NetworkStatus;
use capve_plan::{AddressSource, NicAddress, Reason, dhcp, wanted_claims};
use capve_proxmox_types::{GuestAddress, GuestInterface};
use ipnet::IpNet;
use serde_json::{Value, json};

use crate::support::*;

const MAC: &str = "BC:24:11:00:00:01";

fn with_devices(devices: Value) -> Manifests {
    Manifests::new(json!({"network": {"networkDevices": devices}}))
}

fn interface(mac: &str, addresses: &[&str]) -> GuestInterface {
    let address = |net: IpNet| GuestAddress {
        address: net.addr(),
        prefix: net.prefix_len(),
    };
    GuestInterface {
        name: "eth0".into(),
        mac: Some(mac.into()),
        addresses: addresses.iter().map(|text| address(parse(text))).collect(),
    }
}

/// The lease among `addresses`, for a NIC with the static 192.0.2.9 whose status shows `reported`.
fn lease(family: &str, reported: &[&str], addresses: &[&str]) -> Option<String> {
    let nic = NetworkStatus {
        network_name: Some("net0".into()),
        mac_addr: MAC.to_lowercase(),
        connected: true,
        ip_addrs: reported.iter().map(ToString::to_string).collect(),
    };
    let fixed = NicAddress {
        device: "net0".into(),
        address: parse("192.0.2.9"),
    };
    let pods = interface("02:00:00:00:00:01", &["203.0.113.1/24", "2001:db8:f::1/64"]);
    let manifests = with_devices(json!([{family: true}]));
    let interfaces = [pods, interface(MAC, addresses)];
    let leases = dhcp::leased(&manifests.desired(), &[nic], &[fixed], &interfaces)?;
    Some(leases[0].address.to_string())
}

#[test]
fn virtual_static_and_link_local_addresses_are_no_lease() {
    let others = [
        "192.0.2.4/24",
        "192.0.2.9/24",
        "192.0.2.200/32",
        "169.254.0.1/16",
        "fe80::1/64",
    ];
    assert_eq!(lease("dhcp4", &[], &others), None);
    assert_eq!(lease("dhcp6", &[], &others), None);
    let with_lease = [&others[..], &["192.0.2.77/24"]].concat();
    assert_eq!(lease("dhcp4", &[], &with_lease).unwrap(), "192.0.2.77");
}

#[test]
fn an_ipv6_virtual_address_does_not_displace_the_machines_own() {
    let (vip, own) = ("2001:db8::200/128", "2001:db8::7");
    for (reported, addresses) in [
        (&[][..], &["2001:db8::7/128"][..]),
        (&[], &[vip, "2001:db8::7/64"]),
        (&[own], &[vip, "2001:db8::7/128"]),
    ] {
        assert_eq!(lease("dhcp6", reported, addresses).unwrap(), own);
    }
}

#[test]
fn the_clusters_range_goes_to_the_device_that_asks_for_it_or_else_the_first() {
    let pool = json!([{"apiGroup": "example.com", "kind": "Pool", "name": "p"}]);
    for (devices, wanted) in [
        (json!([]), "net0:range"),
        (
            json!([{"defaultIPv6": true, "ipPoolRef": pool}]),
            "net0:range net0:p",
        ),
        (json!([{"defaultIPv4": false, "ipPoolRef": pool}]), "net0:p"),
        (
            json!([{}, {"name": "net1", "defaultIPv4": true}]),
            "net1:range",
        ),
        (json!([{"dhcp4": true}]), ""),
    ] {
        let claims = wanted_claims(&with_devices(devices).desired(), &record()).unwrap();
        let found = claims.iter().map(|claim| match &claim.source {
            AddressSource::Range { .. } => format!("{}:range", claim.device),
            AddressSource::Pool(pool) => format!("{}:{}", claim.device, pool.name),
        });
        assert_eq!(Vec::from_iter(found).join(" "), wanted);
    }
    let none = wanted_claims(
        &with_devices(json!([{"defaultIPv4": false}])).desired(),
        &record(),
    );
    assert_problem(none, Reason::InvalidSpec, "would have no address");
}

#[test]
fn a_claims_name_is_the_same_in_every_release() {
    let claims = wanted_claims(&with_devices(json!([])).desired(), &record()).unwrap();
    assert_eq!(claims[0].name, "a-net0-dd969919");
}
