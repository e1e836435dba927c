//! Prints `network-config` version 2, for cloud-init and Talos.
//!
//! There is no top-level `network:` key and default routes are spelt as prefixes: old Talos
//! releases and cloud-init's renderers other than netplan need both.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    ops::Not,
};

use ipnet::IpNet;
use serde::Serialize;

use crate::{
    Error, Rule,
    layout::{Domain, Layout, Link, PlacedRoute, Routing},
    network::everywhere,
};

/// netplan 0.106 crashes on a VRF that has routes but no rule, and the guest is left without a
/// network. Such a VRF gets this rule, which no packet matches.
const INERT_RULE: Rule = Rule {
    from: Some(IpNet::new_assert(IpAddr::V4(Ipv4Addr::BROADCAST), 32)),
    to: None,
    table: None,
    // Behind the kernel's own rules.
    priority: Some(32768),
};

#[derive(Serialize)]
struct Document<'a> {
    version: u8,
    ethernets: BTreeMap<&'a str, Ethernet<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    vrfs: BTreeMap<&'a str, Vrf<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Ethernet<'a> {
    r#match: Match<'a>,
    dhcp4: bool,
    dhcp6: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    dhcp4_overrides: Option<DhcpOverrides>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dhcp6_overrides: Option<DhcpOverrides>,
    #[serde(skip_serializing_if = "Not::not")]
    optional: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    addresses: &'a [IpNet],
    #[serde(skip_serializing_if = "Option::is_none")]
    nameservers: Option<Nameservers<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mtu: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    routes: Vec<Route>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    routing_policy: Vec<Rule>,
}

#[derive(Serialize)]
struct Match<'a> {
    macaddress: &'a str,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
struct DhcpOverrides {
    route_metric: u32,
}

#[derive(Serialize)]
struct Nameservers<'a> {
    addresses: &'a [IpAddr],
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Vrf<'a> {
    table: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    interfaces: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    routes: Vec<Route>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    routing_policy: Vec<Rule>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Route {
    to: IpNet,
    /// The unspecified address stands for no gateway: sysconfig's renderer crashes without one.
    via: IpAddr,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<&'static str>,
    #[serde(skip_serializing_if = "Not::not")]
    on_link: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    metric: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<u32>,
}

pub(crate) fn render(layout: &Layout) -> Result<String, Error> {
    let (links, domains) = (layout.links.iter(), layout.domains.iter());
    let document = Document {
        version: 2,
        ethernets: links.map(|l| (l.id.as_str(), ethernet(l))).collect(),
        vrfs: domains.map(|d| (d.name.as_str(), vrf(d, layout))).collect(),
    };
    serde_saphyr::to_string(&document).map_err(|e| Error::write("network-config", e))
}

fn ethernet(link: &Link) -> Ethernet<'_> {
    let overrides = link
        .dhcp_metric
        .map(|route_metric| DhcpOverrides { route_metric });
    Ethernet {
        r#match: Match {
            macaddress: &link.mac,
        },
        dhcp4: link.dhcp4,
        dhcp6: link.dhcp6,
        dhcp4_overrides: overrides,
        // netplan insists that both families have the same overrides.
        dhcp6_overrides: overrides.filter(|_| link.dhcp6),
        optional: link.is_unaddressed(),
        addresses: &link.addresses,
        nameservers: (!link.dns.is_empty()).then_some(Nameservers {
            addresses: &link.dns,
        }),
        mtu: link.mtu,
        routes: routes(&link.routing),
        routing_policy: link.routing.rules.clone(),
    }
}

fn vrf<'a>(domain: &Domain, layout: &'a Layout) -> Vrf<'a> {
    let is_member = |link: &&Link| link.vrf.as_ref() == Some(&domain.name);
    let members = layout.links.iter().filter(is_member);
    let mut routing_policy = domain.routing.rules.clone();
    if routing_policy.is_empty() && !domain.routing.routes.is_empty() {
        routing_policy.push(INERT_RULE);
    }
    Vrf {
        table: domain.table,
        interfaces: members.map(|link| link.id.as_str()).collect(),
        routes: routes(&domain.routing),
        routing_policy,
    }
}

fn routes(routing: &Routing) -> Vec<Route> {
    let print = |&PlacedRoute { route, on_link }: &PlacedRoute| Route {
        to: route.to,
        via: route
            .via
            .unwrap_or(everywhere(route.to.addr().is_ipv6()).addr()),
        scope: route.via.is_none().then_some("link"),
        on_link,
        metric: route.metric,
        table: route.table,
    };
    routing.routes.iter().map(print).collect()
}
