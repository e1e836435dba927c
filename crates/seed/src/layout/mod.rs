//! Checks a [`Network`] and settles everything that it leaves implicit.
//!
//! The renderers print a [`Layout`] and decide nothing. Every name in it is safe as a file name
//! and in a unit file, and every route and rule names its table unless that is the main one.

mod routing;

use std::{collections::HashSet, net::IpAddr};

use ipnet::IpNet;

pub(crate) use routing::{PlacedRoute, Routing};

use crate::{Error, Interface, Network, Vrf};
use routing::{Defaults, Device};

/// Linux's limit on a device name.
const MAX_DEVICE_NAME: usize = 15;
const MTU_OF_THE_BRIDGE: u32 = 1;

pub(crate) struct Layout {
    pub links: Vec<Link>,
    pub domains: Vec<Domain>,
}

/// A NIC, ready to print.
pub(crate) struct Link {
    pub id: String,
    pub mac: String,
    pub dhcp4: bool,
    pub dhcp6: bool,
    /// The metric for a default route that DHCP brings.
    pub dhcp_metric: Option<u32>,
    pub addresses: Vec<IpNet>,
    pub dns: Vec<IpAddr>,
    pub mtu: Option<u32>,
    pub vrf: Option<String>,
    pub routing: Routing,
}

/// A VRF, ready to print.
pub(crate) struct Domain {
    pub name: String,
    pub table: u32,
    pub routing: Routing,
}

impl Link {
    /// Whether the link never gets an address, so that the boot must not wait for one.
    pub fn is_unaddressed(&self) -> bool {
        self.addresses.is_empty() && !self.dhcp4 && !self.dhcp6
    }
}

impl Network {
    /// Finds the first fault that would keep a seed from being built.
    pub fn validate(&self) -> Result<(), Error> {
        Layout::of(self).map(drop)
    }
}

impl Layout {
    pub fn of(network: &Network) -> Result<Self, Error> {
        check_interfaces(&network.interfaces)?;
        check_vrfs(network)?;

        // Written routes claim their metrics first: only implied ones give way.
        let mut defaults = Defaults::default();
        let mut domains = Vec::new();
        let mut handed = Vec::new();
        for vrf in &network.vrfs {
            let mut routing = Device::Vrf(vrf).written(&mut defaults)?;
            handed.extend(routing.hand_to_members(vrf, &network.interfaces));
            domains.push(Domain {
                name: vrf.name.clone(),
                table: vrf.table,
                routing,
            });
        }
        let mut written = Vec::new();
        for (index, interface) in network.interfaces.iter().enumerate() {
            let vrf = vrf_of(network, interface);
            let mut routing = Device::Nic(interface, vrf).written(&mut defaults)?;
            let carried = handed.iter().filter(|(carrier, _)| *carrier == index);
            let carried = carried.map(|(_, route)| *route);
            routing.routes = distinct(routing.routes.into_iter().chain(carried));
            written.push(routing);
        }

        let mut links = Vec::new();
        for (interface, mut routing) in network.interfaces.iter().zip(written) {
            let vrf = vrf_of(network, interface);
            let dhcp_metric = defaults.for_dhcp(interface, vrf);
            routing.routes.extend(defaults.implied(interface, vrf)?);
            links.push(Link {
                id: interface.name.replacen("net", "eth", 1),
                mac: interface.mac.to_ascii_lowercase(),
                dhcp4: interface.dhcp4,
                dhcp6: interface.dhcp6,
                dhcp_metric,
                addresses: distinct(interface.addresses.iter().map(|a| a.address)),
                dns: distinct(interface.dns.iter().copied()),
                mtu: interface.mtu.filter(|&mtu| mtu > MTU_OF_THE_BRIDGE),
                vrf: vrf.map(|vrf| vrf.name.clone()),
                routing,
            });
        }
        Ok(Self { links, domains })
    }
}

/// The items in their order, each once.
pub(crate) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

fn vrf_of<'a>(network: &'a Network, interface: &Interface) -> Option<&'a Vrf> {
    let mut vrfs = network.vrfs.iter();
    vrfs.find(|vrf| vrf.interfaces.contains(&interface.name))
}

fn check_interfaces(interfaces: &[Interface]) -> Result<(), Error> {
    if interfaces.is_empty() {
        return Err(Error::invalid("network", "needs at least one device"));
    }
    let (mut names, mut macs) = (HashSet::new(), HashSet::new());
    for Interface { name, mac, .. } in interfaces {
        let problem = if !is_numbered(name, "net") {
            "the name must be net0, net1 and so on".to_owned()
        } else if !names.insert(name) {
            "is listed twice: give each device its own name".to_owned()
        } else if !is_mac(mac) {
            format!("{mac:?} is not a MAC address such as bc:24:11:00:00:01")
        } else if !macs.insert(mac.to_ascii_lowercase()) {
            format!("another device has the MAC address {mac}: change one in the template")
        } else {
            continue;
        };
        return Err(Error::invalid(format!("network device {name:?}"), problem));
    }
    Ok(())
}

fn check_vrfs(network: &Network) -> Result<(), Error> {
    let (mut names, mut tables, mut members) = (HashSet::new(), HashSet::new(), HashSet::new());
    for vrf in &network.vrfs {
        let refuse = |problem: String| Err(Error::invalid(format!("VRF {:?}", vrf.name), problem));
        if !is_device_name(&vrf.name) {
            return refuse(format!(
                "the name must be 1 to {MAX_DEVICE_NAME} letters, digits, `-`, `_` or `.`, \
                 and not start with punctuation or be a number"
            ));
        }
        if is_reserved(&vrf.name) || !names.insert(&vrf.name) {
            return refuse("the name is taken in the guest: choose another".to_owned());
        }
        if vrf.table == 0 || !tables.insert(vrf.table) {
            return refuse("needs a table above 0 that no other VRF has".to_owned());
        }
        for member in distinct(&vrf.interfaces) {
            if !network.interfaces.iter().any(|i| &i.name == member) {
                return refuse(format!("{member:?} is not one of the network devices"));
            }
            if !members.insert(member) {
                return refuse(format!(
                    "{member} is in another VRF too: remove it from one"
                ));
            }
        }
    }
    Ok(())
}

fn is_numbered(name: &str, stem: &str) -> bool {
    name.len() <= MAX_DEVICE_NAME && name.strip_prefix(stem).is_some_and(is_number)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

fn is_mac(text: &str) -> bool {
    let is_octet = |part: &str| part.len() == 2 && part.bytes().all(|b| b.is_ascii_hexdigit());
    text.split(':').count() == 6 && text.split(':').all(is_octet)
}

fn is_device_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    name.len() <= MAX_DEVICE_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(allowed)
        && !is_number(name)
}

/// Names that the kernel, netplan or our own links use.
fn is_reserved(name: &str) -> bool {
    matches!(name, "lo" | "all" | "default" | "renderer") || is_numbered(name, "eth")
}
