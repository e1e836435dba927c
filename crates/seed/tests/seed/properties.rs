//! What holds for any input.

use std::{cell::RefCell, collections::HashSet, fs, net::IpAddr};

use capve_seed::{Address, Format, Interface, Metadata, Network, Route, Rule, Seed, Vrf};
use ipnet::IpNet;
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::Value;

use crate::{
    fixtures::*,
    readers::netplan_accepts,
    tools::{succeed, tool},
};

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let passes = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, passes).unwrap();
}

fn hostile_text() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        "\n",
        "\r",
        "\t",
        " ",
        ": ",
        " #",
        "- ",
        "---",
        "...",
        "'",
        "\"",
        "\\",
        "{",
        "[",
        "&a",
        "*a",
        "!!int",
        "|",
        ">",
        "%",
        "no",
        "on",
        "~",
        "null",
        "010",
        "1e3",
        "1_0",
        "12:34:56",
        "2026-01-01",
        "<<",
        "=",
        "\0",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "é",
        "zone: x",
    ];
    let piece = prop_oneof![
        4 => select(PIECES).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
        1 => Just("long words ".repeat(12)),
    ];
    vec(piece, 1..5).prop_map(|pieces| pieces.concat())
}

/// Few addresses and metrics, so that they often collide.
fn host(is6: bool, subnet: u8, host: u8) -> IpAddr {
    let text = if is6 {
        format!("2001:db8:{subnet}::{host}")
    } else {
        format!("10.0.{subnet}.{host}")
    };
    text.parse().unwrap()
}

fn metric() -> impl Strategy<Value = Option<u32>> {
    option::of(select(&[0, 1, 100, 101, 1024][..]))
}

fn address() -> impl Strategy<Value = Address> {
    let parts = (
        any::<bool>(),
        0..3u8,
        10..13u8,
        option::of(0..3u8),
        metric(),
    );
    parts.prop_map(|(is6, subnet, own, gateway, metric)| Address {
        address: IpNet::new_assert(host(is6, subnet, own), if is6 { 64 } else { 24 }),
        gateway: gateway.map(|subnet| host(is6, subnet, 1)),
        metric,
    })
}

fn routing() -> impl Strategy<Value = (Vec<Route>, Vec<Rule>)> {
    let route = (address(), any::<bool>()).prop_map(|(address, is_default)| Route {
        to: IpNet::new_assert(address.address.addr(), if is_default { 0 } else { 24 }),
        via: address.gateway,
        metric: address.metric,
        table: None,
    });
    let rule = address().prop_map(|address| Rule {
        from: Some(address.address),
        to: None,
        table: Some(500),
        priority: address.metric,
    });
    (vec(route, 0..2), vec(rule, 0..2))
}

fn valid_network() -> impl Strategy<Value = Network> {
    let link = (vec(address(), 0..4), any::<[bool; 3]>(), routing());
    let build = |(links, (routes, rules)): (Vec<_>, _)| {
        let mut vrf = Vrf {
            name: "on".into(),
            table: 500,
            interfaces: Vec::new(),
            routes,
            rules,
        };
        let mut interfaces = Vec::new();
        for (index, (addresses, flags, (routes, rules))) in links.into_iter().enumerate() {
            let [dhcp4, dhcp6, is_member]: [bool; 3] = flags;
            let nic = Interface {
                addresses,
                routes,
                rules,
                ..dhcp(index, dhcp4, dhcp6)
            };
            vrf.interfaces.extend(is_member.then(|| nic.name.clone()));
            interfaces.push(nic);
        }
        Network {
            interfaces,
            vrfs: vec![vrf],
        }
    };
    (vec(link, 1..4), routing())
        .prop_map(build)
        .prop_filter("written default routes tie", |network| {
            network.validate().is_ok()
        })
}

#[test]
fn hostile_text_stays_one_value_for_cloud_inits_yaml_parser() {
    let documents = RefCell::new(Vec::new());
    check(500, hostile_text(), |text| {
        let metadata = Metadata {
            hostname: text.clone(),
            ..metadata()
        };
        let files = Seed::scrubbed(Format::CloudConfig, metadata, simple())
            .files()
            .unwrap();
        documents.borrow_mut().push((text, files.meta_data));
    });
    let documents = documents.into_inner();
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("in.json"),
        serde_json::to_vec(&documents).unwrap(),
    )
    .unwrap();
    let script = "import json, yaml\n\
                  print(json.dumps([yaml.safe_load(d) for _, d in json.load(open('in.json'))]))";
    let output = succeed(tool("python3", folder.path()).args(["-c", script]));
    let read: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();

    assert_eq!(read.len(), 500);
    let mut expected = yaml(&files(Format::CloudConfig, simple()).meta_data);
    for ((text, _), read) in documents.into_iter().zip(read) {
        expected["hostname"] = text.clone().into();
        expected["local-hostname"] = text.into();
        assert_eq!(read, expected);
    }
}

#[test]
fn no_table_has_two_default_routes_of_one_family_and_metric() {
    check(300, valid_network(), |network| {
        let config = yaml(&files(Format::CloudConfig, network.clone()).network_config);
        let devices = ["ethernets", "vrfs"].map(|kind| config[kind].as_object().unwrap().values());
        let routes = devices
            .into_iter()
            .flatten()
            .filter_map(|d| d["routes"].as_array());
        let (mut slots, mut gateways) = (HashSet::new(), HashSet::new());
        for route in routes.flatten() {
            let to = route["to"].as_str().unwrap();
            if to.ends_with("/0") {
                let metric = route["metric"].as_u64().unwrap_or(0);
                let metric = if metric == 0 && to == "::/0" {
                    1024
                } else {
                    metric
                };
                assert!(
                    slots.insert((to, route["table"].as_u64(), metric)),
                    "{config}"
                );
                gateways.extend(route["via"].as_str());
            }
        }
        let addresses = network.interfaces.iter().flat_map(|nic| &nic.addresses);
        for gateway in addresses.filter_map(|address| address.gateway) {
            assert!(
                gateways.contains(gateway.to_string().as_str()),
                "{gateway} is lost"
            );
        }
    });
}

#[test]
fn netplan_accepts_any_network_that_the_seed_does() {
    check(100, valid_network(), |network| {
        let config = files(Format::CloudConfig, network).network_config;
        assert_eq!(netplan_accepts(&config), Ok(()), "{config}");
    });
}

#[test]
fn damaged_bootstrap_data_is_built_or_refused_without_being_shown() {
    let damage = (
        select(&FORMATS[..]),
        any::<bool>(),
        any::<prop::sample::Index>(),
        any::<u8>(),
    );
    check(500, damage, |(format, is_packed, index, byte)| {
        let data = bootstrap(format);
        let mut data = if is_packed { gzip(&data) } else { data };
        *index.get_mut(&mut data) = byte;
        for format in [format, Format::detect(&data, None)] {
            if let Err(error) = Seed::new(data.clone(), format, metadata(), simple()).files() {
                assert_eq!(format, Format::Ignition);
                assert!(!format!("{error} {error:?}").contains(&SECRET[..6]));
            }
        }
    });
}
