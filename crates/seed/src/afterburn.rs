//! Prints `network-config` version 1, the only one that Afterburn reads.
//!
//! Afterburn uses it for its `PROXMOXVE_*` variables. The networkd units in the Ignition config
//! sort before Afterburn's and configure the links, so nothing that this form lacks is lost.

use serde_json::{Value, json};

use crate::{
    Error,
    layout::{Layout, Link, distinct},
};

pub(crate) fn render(layout: &Layout) -> Result<String, Error> {
    // Version 1 has no VRFs, and a member's gateway must stay out of the main table.
    let links = || layout.links.iter().filter(|link| link.vrf.is_none());
    let mut config: Vec<Value> = links().map(physical).collect();
    let dns = distinct(links().flat_map(|link| &link.dns));
    if !dns.is_empty() {
        config.push(json!({"type": "nameserver", "address": dns}));
    }
    serde_saphyr::to_string(&json!({"version": 1, "config": config}))
        .map_err(|e| Error::write("network-config", e))
}

fn physical(link: &Link) -> Value {
    let mut gateways: Vec<_> = (link.routing.routes.iter())
        .map(|placed| placed.route)
        .filter(|route| route.to.prefix_len() == 0 && route.table.is_none())
        .filter_map(|route| route.via)
        .collect();
    let mut subnets = Vec::new();
    for address in &link.addresses {
        let is6 = address.addr().is_ipv6();
        let kind = if is6 { "static6" } else { "static" };
        let is_usable = |via: &std::net::IpAddr| via.is_ipv6() == is6;
        subnets.push(match gateways.iter().copied().find(is_usable) {
            Some(gateway) => json!({"type": kind, "address": address, "gateway": gateway}),
            None => json!({"type": kind, "address": address}),
        });
        // Without metrics, there is room for one gateway in each family.
        gateways.retain(|via| !is_usable(via));
    }
    for (kind, is_on) in [("dhcp4", link.dhcp4), ("dhcp6", link.dhcp6)] {
        if is_on {
            subnets.push(json!({"type": kind}));
        }
    }
    json!({"type": "physical", "name": link.id, "mac_address": link.mac, "subnets": subnets})
}
