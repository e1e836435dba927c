//! Values that the tests share.

use std::io::Write;

use capve_seed::{
    Address, Endpoint, Files, Format, Interface, Metadata, Network, Route, Rule, Seed, Vrf,
};
use flate2::{Compression, write::GzEncoder};
use serde_json::Value;

pub const SECRET: &str = "abcdef.0123456789abcdef";
pub const UUID: &str = "6f1c1c0e-7a53-4f0b-9d55-0d6a1f6c2b11";
pub const FORMATS: [Format; 3] = [Format::CloudConfig, Format::Ignition, Format::Talos];

/// Small bootstrap data that holds [`SECRET`].
pub fn bootstrap(format: Format) -> Vec<u8> {
    match format {
        Format::CloudConfig => format!("## template: jinja\n#cloud-config\nruncmd: [{SECRET}]\n"),
        Format::Talos => format!("version: v1alpha1\nmachine:\n  token: {SECRET}\n"),
        Format::Ignition => format!(
            r#"{{"ignition":{{"version":"3.3.0"}},
                "storage":{{"files":[{{"path":"/token","contents":{{"source":"data:,{SECRET}"}}}}]}}}}"#
        ),
    }
    .into_bytes()
}

pub fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

pub fn metadata() -> Metadata {
    Metadata {
        instance_id: UUID.into(),
        hostname: "demo-worker-x7k2p".into(),
        provider_id: format!("proxmox://{UUID}"),
        region: "lab".into(),
        zone: "pve2".into(),
        proxmox_node: "pve2".into(),
        instance_type: "4VCPU-8GB".into(),
        kubernetes_version: Some("v1.34.3".into()),
        ipv4_address: "192.0.2.10".parse().ok(),
        ipv6_address: "2001:db8::10".parse().ok(),
        control_plane_endpoint: Some(Endpoint {
            host: "192.0.2.4".into(),
            port: 6443,
        }),
    }
}

pub fn seed(format: Format, network: Network) -> Seed {
    Seed::new(bootstrap(format), format, metadata(), network)
}

pub fn files(format: Format, network: Network) -> Files {
    seed(format, network).files().unwrap()
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// A NIC with `(address, gateway)` pairs, where an empty gateway is none. Its MAC address has only
/// digits, so YAML 1.1 would read it as a number if it were not quoted.
pub fn nic(index: usize, addresses: &[(&str, &str)]) -> Interface {
    let address = |(address, gateway): &(&str, &str)| Address {
        address: address.parse().unwrap(),
        gateway: gateway.parse().ok(),
        metric: Some(100),
    };
    Interface {
        name: format!("net{index}"),
        mac: format!("52:54:00:00:00:{index:02}"),
        addresses: addresses.iter().map(address).collect(),
        ..Interface::default()
    }
}

pub fn dhcp(index: usize, dhcp4: bool, dhcp6: bool) -> Interface {
    Interface {
        dhcp4,
        dhcp6,
        ..nic(index, &[])
    }
}

pub fn route(to: &str, via: &str, metric: Option<u32>) -> Route {
    Route {
        metric,
        ..Route::parse(Some(to), Some(via), false).unwrap()
    }
}

pub fn rule(from: &str, table: Option<u32>) -> Rule {
    Rule {
        table,
        ..Rule::parse(Some(from), None, false).unwrap()
    }
}

pub fn network(interfaces: impl Into<Vec<Interface>>) -> Network {
    Network {
        interfaces: interfaces.into(),
        vrfs: Vec::new(),
    }
}

pub const V4: (&str, &str) = ("192.0.2.10/24", "192.0.2.1");
pub const V6: (&str, &str) = ("2001:db8::10/64", "2001:db8::1");
pub const SECOND_V4: (&str, &str) = ("198.51.100.10/24", "198.51.100.1");

pub fn simple() -> Network {
    network([nic(0, &[V4])])
}

/// Two NICs, dual stack, routes, rules and a VRF.
pub fn elaborate() -> Network {
    let first = Interface {
        dns: vec![
            "192.0.2.53".parse().unwrap(),
            "2001:db8::53".parse().unwrap(),
        ],
        mtu: Some(9000),
        routes: vec![
            route("10.0.0.0/8", "192.0.2.2", Some(50)),
            route("172.16.0.0/12", "", None),
        ],
        rules: vec![Rule {
            priority: Some(10),
            ..rule("192.0.2.10", Some(7))
        }],
        ..nic(0, &[V4, V6])
    };
    Network {
        interfaces: vec![first, nic(1, &[SECOND_V4])],
        vrfs: vec![Vrf {
            name: "vrf-ext".into(),
            table: 500,
            interfaces: vec!["net1".into()],
            routes: vec![route("203.0.113.0/24", "198.51.100.2", None)],
            rules: vec![rule("203.0.113.0/24", None)],
        }],
    }
}

/// One network of each kind that a manifest can describe.
pub fn shapes() -> Vec<(&'static str, Network)> {
    let far_gateways = [
        ("192.0.2.10/32", "198.51.100.1"),
        ("2001:db8::10/128", "fe80::1"),
    ];
    let mut without_rules = elaborate();
    without_rules.vrfs[0].rules.clear();
    without_rules.vrfs[0].routes = vec![route("203.0.113.0/24", "", None)];
    vec![
        ("a VRF with routes but no rule", without_rules),
        ("IPv4", simple()),
        ("IPv6 only", network([nic(0, &[V6])])),
        (
            "DHCP",
            network([
                dhcp(0, true, true),
                dhcp(1, true, false),
                dhcp(2, false, true),
            ]),
        ),
        (
            "two gateways",
            network([nic(0, &[V4]), nic(1, &[SECOND_V4]), nic(2, &[])]),
        ),
        (
            "gateways outside the subnet",
            network([nic(0, &far_gateways)]),
        ),
        ("routes, rules and a VRF", elaborate()),
    ]
}
