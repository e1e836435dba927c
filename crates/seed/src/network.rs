//! The guest's network, as the caller describes it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde::Serialize;

use crate::Error;

/// All NICs and VRFs of one machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Network {
    /// When default routes tie on their metric, the earlier interface wins.
    pub interfaces: Vec<Interface>,
    pub vrfs: Vec<Vrf>,
}

/// One NIC. `netN` is called `ethN` in the guest's configuration and is matched by MAC address.
/// The kernel's name for it is left alone, since existing manifests refer to that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interface {
    /// The Proxmox name, such as `net0`.
    pub name: String,
    pub mac: String,
    pub dhcp4: bool,
    pub dhcp6: bool,
    pub addresses: Vec<Address>,
    pub dns: Vec<IpAddr>,
    /// The MTU inside the guest. 1, Proxmox's "as the bridge", sets none.
    pub mtu: Option<u32>,
    pub routes: Vec<Route>,
    pub rules: Vec<Rule>,
}

/// A static address. With a gateway it adds a default route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The address with its prefix length, such as `192.0.2.10/24`.
    pub address: IpNet,
    pub gateway: Option<IpAddr>,
    /// The default route's metric, raised to the next free one if another route has it.
    pub metric: Option<u32>,
}

/// A static route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub to: IpNet,
    /// Without a gateway, the destination is on the link.
    pub via: Option<IpAddr>,
    pub metric: Option<u32>,
    /// By default the VRF's table, or the main one outside a VRF.
    pub table: Option<u32>,
}

/// A routing policy rule. It serialises as netplan writes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Rule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<IpNet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<IpNet>,
    /// Required outside a VRF.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u32>,
}

/// A routing domain with a table of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vrf {
    pub name: String,
    pub table: u32,
    /// Members, by their Proxmox names.
    pub interfaces: Vec<String>,
    pub routes: Vec<Route>,
    pub rules: Vec<Rule>,
}

impl Route {
    /// Reads a route as a manifest writes it, leaving `metric` and `table` unset.
    ///
    /// `to` is a prefix, an address, `default` or `all`. The last two take their family from
    /// `via`, else from `is6`.
    pub fn parse(to: Option<&str>, via: Option<&str>, is6: bool) -> Result<Self, Error> {
        let via = written(via)
            .map(|text| {
                text.parse::<IpAddr>()
                    .map_err(|_| Error::invalid("via", format!("{text:?} is not an IP address")))
            })
            .transpose()?;
        let to = written(to)
            .ok_or_else(|| Error::invalid("to", "is missing: write a prefix or `default`"))?;
        Ok(Self {
            to: prefix("to", to, via.map_or(is6, |via| via.is_ipv6()))?,
            via,
            metric: None,
            table: None,
        })
    }
}

impl Rule {
    /// Reads a rule as a manifest writes it, leaving `table` and `priority` unset.
    ///
    /// `default` and `all` take their family from the other side, else from `is6`.
    pub fn parse(from: Option<&str>, to: Option<&str>, is6: bool) -> Result<Self, Error> {
        let (from, to) = (written(from), written(to));
        let literal = [from, to].into_iter().flatten().find(|t| !is_wildcard(t));
        let is6 = literal.map_or(is6, |text| text.contains(':'));
        Ok(Self {
            from: from.map(|text| prefix("from", text, is6)).transpose()?,
            to: to.map(|text| prefix("to", text, is6)).transpose()?,
            table: None,
            priority: None,
        })
    }
}

/// The prefix that covers a whole address family.
pub(crate) fn everywhere(is6: bool) -> IpNet {
    let unspecified: IpAddr = if is6 {
        Ipv6Addr::UNSPECIFIED.into()
    } else {
        Ipv4Addr::UNSPECIFIED.into()
    };
    IpNet::new_assert(unspecified, 0)
}

fn written(text: Option<&str>) -> Option<&str> {
    text.map(str::trim).filter(|text| !text.is_empty())
}

fn is_wildcard(text: &str) -> bool {
    matches!(text, "default" | "all")
}

fn prefix(field: &str, text: &str, is6: bool) -> Result<IpNet, Error> {
    if is_wildcard(text) {
        return Ok(everywhere(is6));
    }
    text.parse::<IpNet>()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| {
            let problem = format!("{text:?} is not a prefix, an address, `default` or `all`");
            Error::invalid(field, problem)
        })
}
