//! Prints systemd-networkd units, for guests that boot with Ignition.

use std::fmt::Display;

use crate::layout::{Domain, Layout, Link, PlacedRoute, Routing};

/// A file for `/etc/systemd/network`.
pub(crate) struct Unit {
    pub name: String,
    pub text: String,
}

impl Unit {
    /// networkd applies only the first unit that matches, so ours sort before the image's.
    fn new(device: &str, kind: &str) -> Self {
        Self {
            name: format!("00-{device}.{kind}"),
            text: String::new(),
        }
    }

    fn section(&mut self, name: &str) -> &mut Self {
        let gap = if self.text.is_empty() { "" } else { "\n" };
        self.text += &format!("{gap}[{name}]\n");
        self
    }

    fn set(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.text += &format!("{key}={value}\n");
        self
    }

    fn each(&mut self, key: &str, values: impl IntoIterator<Item = impl Display>) -> &mut Self {
        values
            .into_iter()
            .fold(self, |unit, value| unit.set(key, value))
    }

    fn routing(&mut self, routing: &Routing) {
        for PlacedRoute { route, on_link } in &routing.routes {
            self.section("Route")
                .set("Destination", route.to)
                .each("Gateway", route.via)
                .each("GatewayOnLink", on_link.then_some("yes"))
                .each("Scope", route.via.is_none().then_some("link"))
                .each("Metric", route.metric)
                .each("Table", route.table);
        }
        for rule in &routing.rules {
            self.section("RoutingPolicyRule")
                .each("From", rule.from)
                .each("To", rule.to)
                .each("Table", rule.table)
                .each("Priority", rule.priority);
        }
    }
}

pub(crate) fn units(layout: &Layout) -> Vec<Unit> {
    let links = layout.links.iter().map(link_unit);
    links
        .chain(layout.domains.iter().flat_map(vrf_units))
        .collect()
}

fn link_unit(link: &Link) -> Unit {
    let dhcp = match (link.dhcp4, link.dhcp6) {
        (true, true) => "yes",
        (true, false) => "ipv4",
        (false, true) => "ipv6",
        (false, false) => "no",
    };
    let mut unit = Unit::new(&link.id, "network");
    // A bridge or VLAN on top of the NIC shares its MAC address, but not its type.
    unit.section("Match")
        .set("MACAddress", &link.mac)
        .set("Type", "ether");
    unit.section("Link")
        .set("RequiredForOnline", !link.is_unaddressed())
        .each("MTUBytes", link.mtu);
    unit.section("Network")
        .set("DHCP", dhcp)
        .each("Address", &link.addresses)
        .each("DNS", &link.dns)
        .each("VRF", &link.vrf);
    if let Some(metric) = link.dhcp_metric {
        unit.section("DHCPv4").set("RouteMetric", metric);
    }
    unit.routing(&link.routing);
    unit
}

fn vrf_units(domain: &Domain) -> [Unit; 2] {
    let mut device = Unit::new(&domain.name, "netdev");
    device
        .section("NetDev")
        .set("Name", &domain.name)
        .set("Kind", "vrf");
    device.section("VRF").set("Table", domain.table);

    let mut network = Unit::new(&domain.name, "network");
    network.section("Match").set("Name", &domain.name);
    network.section("Link").set("RequiredForOnline", false);
    network
        .section("Network")
        .set("ConfigureWithoutCarrier", true);
    network.routing(&domain.routing);
    [device, network]
}
