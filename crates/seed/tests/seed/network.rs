//! Routes, metrics and refusals, read back from `network-config`.

use capve_seed::{Format, Interface, Network, Route, Rule, Vrf, ignored_settings};
use serde_json::{Value, json};

use crate::fixtures::*;

fn config(network: Network) -> Value {
    yaml(&files(Format::CloudConfig, network).network_config)
}

fn routes(network: Network, link: &str) -> Value {
    config(network)["ethernets"][link]["routes"].take()
}

fn default_via(gateway: &str, metric: u32) -> Value {
    json!({"to": "0.0.0.0/0", "via": gateway, "metric": metric})
}

#[test]
fn a_nic_is_matched_by_mac_and_its_gateway_adds_a_default_route() {
    let nic = Interface {
        mac: "BC:24:11:00:00:0A".into(),
        mtu: Some(1),
        ..nic(3, &[V4])
    };
    let expected = json!({"version": 2, "ethernets": {"eth3": {
        "match": {"macaddress": "bc:24:11:00:00:0a"},
        "dhcp4": false,
        "dhcp6": false,
        "addresses": ["192.0.2.10/24"],
        "routes": [default_via("192.0.2.1", 100)],
    }}});
    assert_eq!(config(network([nic])), expected);
}

#[test]
fn two_addresses_with_one_gateway_add_one_default_route() {
    let mut nic = nic(0, &[V4, ("192.0.2.11/24", "192.0.2.1")]);
    nic.addresses[1].metric = None;
    assert_eq!(
        routes(network([nic]), "eth0"),
        json!([default_via("192.0.2.1", 100)])
    );
}

#[test]
fn a_later_gateway_gives_way_on_a_tied_metric() {
    for first in [nic(0, &[V4]), dhcp(0, true, false)] {
        let network = network([first, nic(1, &[SECOND_V4])]);
        assert_eq!(
            routes(network, "eth1"),
            json!([default_via("198.51.100.1", 101)])
        );
    }
    let config = config(network([nic(0, &[V4]), dhcp(1, true, false)]));
    assert_eq!(
        config["ethernets"]["eth1"]["dhcp4-overrides"]["route-metric"],
        101
    );
}

#[test]
fn a_written_default_route_keeps_its_metric_and_replaces_the_implied_one() {
    let mut network = network([nic(0, &[V4]), nic(1, &[SECOND_V4])]);
    network.interfaces[1].routes = vec![route("default", "198.51.100.1", Some(100))];
    assert_eq!(
        routes(network.clone(), "eth0"),
        json!([default_via("192.0.2.1", 101)])
    );
    assert_eq!(
        routes(network, "eth1"),
        json!([default_via("198.51.100.1", 100)])
    );
}

#[test]
fn a_vrf_members_gateway_goes_into_the_vrfs_table() {
    let expected = json!({"to": "0.0.0.0/0", "via": "198.51.100.1", "metric": 100, "table": 500});
    assert_eq!(routes(elaborate(), "eth1")[1], expected);
    assert_eq!(
        config(elaborate())["vrfs"]["vrf-ext"]["interfaces"],
        json!(["eth1"])
    );

    let mut network = elaborate();
    network.vrfs[0].routes = vec![route("default", "198.51.100.1", None)];
    let written = json!([{"to": "0.0.0.0/0", "via": "198.51.100.1", "table": 500}]);
    assert_eq!(routes(network, "eth1"), written);
}

#[test]
fn a_vrfs_route_goes_on_the_member_that_reaches_its_gateway() {
    let mut network = elaborate();
    network.interfaces = vec![
        nic(0, &[V4]),
        nic(1, &[("2001:db8:1::10/64", "")]),
        nic(2, &[(SECOND_V4.0, "")]),
    ];
    network.vrfs[0].interfaces.push("net2".into());
    network.vrfs[0].routes = vec![
        route("10.1.0.0/16", "198.51.100.2", None),
        route("10.2.0.0/16", "192.0.2.2", None),
        route("10.3.0.0/16", "", None),
        route("default", "2001:db8:1::1", None),
    ];
    let config = config(network);
    assert_eq!(
        config["ethernets"]["eth1"]["routes"],
        json!([{"to": "::/0", "via": "2001:db8:1::1", "table": 500}])
    );
    assert_eq!(
        config["ethernets"]["eth2"]["routes"],
        json!([
            {"to": "10.1.0.0/16", "via": "198.51.100.2", "table": 500},
            {"to": "10.2.0.0/16", "via": "192.0.2.2", "on-link": true, "table": 500},
        ])
    );
    assert_eq!(
        config["vrfs"]["vrf-ext"]["routes"],
        json!([{"to": "10.3.0.0/16", "via": "0.0.0.0", "scope": "link", "table": 500}])
    );
}

#[test]
fn only_a_gateway_outside_the_subnet_is_marked_on_link() {
    let nic = nic(
        0,
        &[
            ("192.0.2.10/32", "198.51.100.1"),
            ("2001:db8::10/64", "fe80::1"),
        ],
    );
    let routes = routes(network([nic]), "eth0");
    assert_eq!(
        [&routes[0]["on-link"], &routes[1]["on-link"]],
        [&json!(true), &Value::Null]
    );
}

#[test]
fn default_and_all_take_their_family_from_the_other_side_before_is6() {
    let to = |to, via, is6| Route::parse(Some(to), via, is6).unwrap().to.to_string();
    assert_eq!(to("default", Some("2001:db8::1"), false), "::/0");
    assert_eq!(to("all", Some("192.0.2.1"), true), "0.0.0.0/0");
    assert_eq!(to("all", None, true), "::/0");
    assert_eq!(to("192.0.2.7", Some(""), true), "192.0.2.7/32");
    let rule = Rule::parse(Some("all"), Some("2001:db8::/32"), false).unwrap();
    assert_eq!(rule.from.unwrap().to_string(), "::/0");

    for (to, via, field) in [
        (None, None, "to:"),
        (Some("x"), None, "to:"),
        (Some("all"), Some("x"), "via:"),
    ] {
        assert!(
            Route::parse(to, via, false)
                .unwrap_err()
                .to_string()
                .starts_with(field)
        );
    }
}

#[test]
fn each_fault_is_refused_with_its_place() {
    type Damage = fn(&mut Network);
    fn add_vrf(network: &mut Network, table: u32, member: &str) {
        let (name, interfaces) = ("other".into(), vec![member.into()]);
        network.vrfs.push(Vrf {
            name,
            table,
            interfaces,
            ..Vrf::default()
        });
    }
    let cases: [(Damage, &str); 17] = [
        (|n| n.interfaces.clear(), "network: needs at least one"),
        (
            |n| n.interfaces[0].name = "../x".into(),
            "\"../x\": the name must be",
        ),
        (
            |n| n.interfaces[1].name = "net0".into(),
            "\"net0\": is listed twice",
        ),
        (|n| n.interfaces[0].mac.push('\n'), "is not a MAC address"),
        (
            |n| n.interfaces[0].mac = n.interfaces[1].mac.clone(),
            "another device has the MAC",
        ),
        (
            |n| n.interfaces[0].addresses[0].gateway = V6.1.parse().ok(),
            "net0: address 192.0.2.10/24",
        ),
        (
            |n| n.interfaces[0].routes[0].via = V6.1.parse().ok(),
            "net0: route to 10.0.0.0/8",
        ),
        (
            |n| {
                n.interfaces[0].routes = vec![
                    route("all", "192.0.2.2", None),
                    route("all", "192.0.2.3", Some(0)),
                ]
            },
            "give them different metrics",
        ),
        (
            |n| n.interfaces[0].rules[0].table = None,
            "net0: routingPolicy[0]: needs a `table`",
        ),
        (
            |n| n.interfaces[0].rules[0].from = None,
            "needs `from` or `to`",
        ),
        (
            |n| n.interfaces[0].rules[0].to = V6.0.parse().ok(),
            "same address family",
        ),
        (
            |n| n.vrfs[0].name = "a\n[Route]".into(),
            "the name must be 1 to 15",
        ),
        (|n| n.vrfs[0].name = "eth0".into(), "the name is taken"),
        (
            |n| n.vrfs[0].rules[0].table = Some(7),
            "must be the VRF's, 500",
        ),
        (|n| add_vrf(n, 500, "net0"), "that no other VRF has"),
        (|n| add_vrf(n, 501, "net1"), "net1 is in another VRF too"),
        (
            |n| add_vrf(n, 501, "net9"),
            "\"net9\" is not one of the network devices",
        ),
    ];
    for (damage, expected) in cases {
        let mut network = elaborate();
        damage(&mut network);
        let message = network.validate().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn talos_gets_only_what_it_applies_and_the_rest_is_reported() {
    let text = files(Format::Talos, elaborate()).network_config;
    for absent in ["vrfs", "routing-policy", "172.16.0.0"] {
        assert!(!text.contains(absent), "{text}");
    }
    let links = yaml(&text)["ethernets"].take();
    assert_eq!(links["eth0"]["routes"].as_array().unwrap().len(), 3);
    assert_eq!(links["eth1"]["routes"][0]["table"], 500);
    assert_eq!(
        ignored_settings(Format::Talos, &elaborate()),
        [
            "net0: route to 172.16.0.0/12 without `via`",
            "net0: routingPolicy",
            "VRF vrf-ext"
        ]
    );
    assert!(ignored_settings(Format::Talos, &simple()).is_empty());
    let alone = network([dhcp(0, true, true), nic(1, &[V6])]);
    assert!(ignored_settings(Format::Talos, &alone).is_empty());
    assert_eq!(
        ignored_settings(
            Format::Talos,
            &network([nic(0, &[V4]), dhcp(1, true, false)])
        ),
        ["net1: the metric of the default route from DHCP"]
    );
}
