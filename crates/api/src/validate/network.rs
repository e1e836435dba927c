//! Checks of a machine's network devices, routes, routing rules and VRFs.

use std::collections::{HashMap, HashSet};

use capve_proxmox_types::{Nic, grammar};

use super::{Field, limits};
use crate::{IpFamily, Network, NetworkDevice, Route, RoutingPolicy, Vrf, ranges::parse_network};

/// Linux's limit on the name of an interface.
const LONGEST_INTERFACE_NAME: usize = 15;

pub(super) fn check(at: &mut Field<'_>, network: &Network) {
    let mut defaults = HashSet::new();
    at.child("networkDevices").each(
        &network.network_devices,
        limits::NETWORK_DEVICES,
        |at, nic| {
            device(at, nic);
            for family in IpFamily::ALL {
                if nic.default_ip(family) == Some(true) && !defaults.insert(family) {
                    at.child(&format!("default{family}"))
                        .fault("is true on an earlier device too: set it on one only");
                }
            }
        },
    );

    let mut tables = HashMap::new();
    let mut members = HashMap::new();
    at.child("vrfs").each(&network.vrfs, limits::VRFS, |at, domain| {
        vrf(at, domain);
        if let Some(other) = tables.insert(domain.table, &domain.name) {
            at.child("table").fault(format!("VRF {other:?} has table {} too: give each its own", domain.table));
        }
        at.child("interfaces").each(&domain.interfaces, limits::NETWORK_DEVICES, |at, name| {
            if !network.network_devices.iter().any(|nic| nic.name == *name) {
                at.fault(format!("there is no device {name:?}: add it to networkDevices, or remove it here"));
            } else if let Some(other) = members.insert(name, &domain.name) {
                at.fault(format!("{name} is already in VRF {other:?}: list it once"));
            }
        });
    });
}

fn device(at: &mut Field<'_>, nic: &NetworkDevice) {
    if grammar::index(&nic.name, "net", Nic::CAPACITY).is_none() {
        at.child("name").fault(format!(
            "{:?} is not a network slot: use net0 to net31",
            nic.name
        ));
    }
    at.optional_name("bridge", &nic.bridge);
    if let Some(queues) = nic.queues.filter(|queues| *queues > grammar::NIC_QUEUES) {
        at.child("queues").fault(format!(
            "{queues} is more than Proxmox allows: use {} or fewer",
            limits::QUEUES
        ));
    }
    at.dns_servers(&nic.dns_servers);
    at.child("ipPoolRef")
        .each(&nic.ip_pool_ref, limits::POOLS, |at, pool| {
            for (field, value) in [
                ("apiGroup", &pool.api_group),
                ("kind", &pool.kind),
                ("name", &pool.name),
            ] {
                if value.is_empty() {
                    at.child(field)
                        .fault(format!("is missing: give the pool's {field}"));
                }
            }
        });
    at.child("routes").each(&nic.routes, limits::ROUTES, route);
    at.child("routingPolicy")
        .each(&nic.routing_policy, limits::ROUTES, |at, policy| {
            rule(at, policy);
            if policy.table.is_none() {
                at.child("table")
                    .fault("is missing: name the routing table that the rule selects");
            }
        });
}

fn vrf(at: &mut Field<'_>, vrf: &Vrf) {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if vrf.name.len() > LONGEST_INTERFACE_NAME || !vrf.name.chars().all(allowed) {
        at.child("name").fault(format!(
            "{:?} cannot name an interface: use up to {LONGEST_INTERFACE_NAME} letters, digits and - _ .",
            vrf.name
        ));
    }
    let same_table = |at: &mut Field<'_>, table: Option<i32>| {
        if let Some(table) = table.filter(|table| *table > 0 && table.unsigned_abs() != vrf.table) {
            at.child("table").fault(format!(
                "{table} is not the VRF's table: write {}, or leave it out",
                vrf.table
            ));
        }
    };
    at.child("routes")
        .each(&vrf.routes, limits::ROUTES, |at, entry| {
            route(at, entry);
            same_table(at, entry.table);
        });
    at.child("routingPolicy")
        .each(&vrf.routing_policy, limits::ROUTES, |at, policy| {
            rule(at, policy);
            same_table(at, policy.table);
        });
}

fn route(at: &mut Field<'_>, route: &Route) {
    if written(&route.to).is_none() {
        at.child("to")
            .fault("is missing: write a CIDR block, an address or default");
    }
    let to = block_family(&mut at.child("to"), &route.to);
    let via = written(&route.via)
        .and_then(|via| at.child("via").address(via))
        .map(IpFamily::of);
    if let (Some(to), Some(via)) = (to, via)
        && to != via
    {
        at.child("via").fault(format!(
            "is {via}, but to is {to}: give a next hop of the same family"
        ));
    }
    table(at, route.table);
}

fn rule(at: &mut Field<'_>, policy: &RoutingPolicy) {
    if written(&policy.from).is_none() && written(&policy.to).is_none() {
        at.fault("the rule matches nothing: set from or to");
    }
    let from = block_family(&mut at.child("from"), &policy.from);
    let to = block_family(&mut at.child("to"), &policy.to);
    if let (Some(from), Some(to)) = (from, to)
        && from != to
    {
        at.child("to").fault(format!(
            "is {to}, but from is {from}: write one rule for each family"
        ));
    }
    table(at, policy.table);
}

fn table(at: &mut Field<'_>, table: Option<i32>) {
    if let Some(table) = table.filter(|table| *table < 0) {
        at.child("table").fault(format!(
            "{table} is not a routing table: give a positive number"
        ));
    }
}

/// The family of a source or destination, unless it is absent, a wildcard or malformed.
fn block_family(at: &mut Field<'_>, text: &Option<String>) -> Option<IpFamily> {
    let text = written(text).filter(|text| !matches!(*text, "default" | "all"))?;
    let block = parse_network(text);
    if block.is_none() {
        at.fault(format!(
            "{text:?} is not understood: write a CIDR block, an address, default or all"
        ));
    }
    block.map(|block| IpFamily::of(block.addr()))
}

fn written(text: &Option<String>) -> Option<&str> {
    text.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}
