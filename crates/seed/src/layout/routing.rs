//! Checks routes and rules, and derives default routes from gateways.
//!
//! No table gets two default routes with the same family and metric, and no device gets an
//! implied default route through a gateway that it already uses.

use std::net::IpAddr;

use ipnet::IpNet;

use super::distinct;
use crate::{Address, Error, Interface, Route, Rule, Vrf, network::everywhere};

const MAIN_TABLE: u32 = 254;
/// What the kernel makes of an IPv6 metric of 0.
const IPV6_DEFAULT_METRIC: u32 = 1024;
/// What netplan gives a route from DHCP.
const DHCP_METRIC: u32 = 100;

pub(crate) struct Routing {
    pub routes: Vec<PlacedRoute>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct PlacedRoute {
    pub route: Route,
    /// The gateway is in none of the link's subnets, which the kernel refuses unless told.
    pub on_link: bool,
}

/// Something that routes and rules are written on.
#[derive(Clone, Copy)]
pub(super) enum Device<'a> {
    Nic(&'a Interface, Option<&'a Vrf>),
    Vrf(&'a Vrf),
}

impl Device<'_> {
    /// The routes and rules that the user wrote on this device.
    pub fn written(self, defaults: &mut Defaults) -> Result<Routing, Error> {
        let (name, routes, rules) = match self {
            Self::Nic(nic, _) => (&nic.name, &nic.routes, &nic.rules),
            Self::Vrf(vrf) => (&vrf.name, &vrf.routes, &vrf.rules),
        };
        let mut placed = Vec::new();
        for route in distinct(routes.iter().map(|route| self.in_its_table(route))) {
            self.check_route(&route)
                .and_then(|()| defaults.claim(name, &route))
                .map_err(|e| Error::invalid(format!("{name}: route to {}", route.to), e))?;
            placed.push(self.place(route));
        }
        let rules = rules.iter().enumerate().map(|(index, rule)| {
            self.settle_rule(rule)
                .map_err(|e| Error::invalid(format!("{name}: routingPolicy[{index}]"), e))
        });
        Ok(Routing {
            routes: placed,
            rules: distinct(rules.collect::<Result<Vec<_>, _>>()?),
        })
    }

    fn table(self, written: Option<u32>) -> Option<u32> {
        let own = match self {
            Self::Nic(_, vrf) => vrf.map(|vrf| vrf.table),
            Self::Vrf(vrf) => Some(vrf.table),
        };
        written.filter(|&table| table != 0).or(own)
    }

    fn check_table(self, table: Option<u32>) -> Result<(), String> {
        match self {
            Self::Vrf(vrf) if table != Some(vrf.table) => Err(format!(
                "its table must be the VRF's, {}, or be left out",
                vrf.table
            )),
            _ => Ok(()),
        }
    }

    fn in_its_table(self, route: &Route) -> Route {
        Route {
            to: route.to.trunc(),
            table: self.table(route.table),
            ..*route
        }
    }

    fn check_route(self, route: &Route) -> Result<(), String> {
        match route.via {
            Some(via) if via.is_ipv6() != is6(route.to) => Err(format!(
                "the gateway {via} must be of the same address family"
            )),
            _ => self.check_table(route.table),
        }
    }

    fn settle_rule(self, rule: &Rule) -> Result<Rule, String> {
        let table = self.table(rule.table);
        match (rule.from, rule.to) {
            (None, None) => return Err("needs `from` or `to`".to_owned()),
            (Some(from), Some(to)) if is6(from) != is6(to) => {
                return Err("`from` and `to` must be of the same address family".to_owned());
            }
            _ if table.is_none() => return Err("needs a `table` outside a VRF".to_owned()),
            _ => self.check_table(table)?,
        }
        Ok(Rule { table, ..*rule })
    }

    fn place(self, route: Route) -> PlacedRoute {
        let on_link = match (self, route.via) {
            (Self::Nic(nic, _), Some(via)) => !may_reach(nic, via),
            _ => false,
        };
        PlacedRoute { route, on_link }
    }
}

impl Routing {
    /// Takes out those of a VRF's routes that go through a gateway, each with the index in `nics`
    /// of the member that is to carry it. Left on the VRF's own device, it would drop every packet.
    pub(super) fn hand_to_members(
        &mut self,
        vrf: &Vrf,
        nics: &[Interface],
    ) -> Vec<(usize, PlacedRoute)> {
        let is_member = |(_, nic): &(usize, &Interface)| vrf.interfaces.contains(&nic.name);
        let mut handed = Vec::new();
        self.routes.retain(|&PlacedRoute { route, .. }| {
            let members = nics.iter().enumerate().filter(is_member);
            let carrier = route.via.and_then(|via| {
                members.min_by_key(|(_, nic)| {
                    let has_family = |a: &Address| is6(a.address) == via.is_ipv6();
                    let has_family = nic.addresses.iter().any(has_family);
                    (!in_subnet(nic, via), !may_reach(nic, via), !has_family)
                })
            });
            if let Some((index, nic)) = carrier {
                handed.push((index, Device::Nic(nic, Some(vrf)).place(route)));
            }
            carrier.is_none()
        });
        handed
    }
}

fn is6(prefix: IpNet) -> bool {
    prefix.addr().is_ipv6()
}

fn may_reach(nic: &Interface, gateway: IpAddr) -> bool {
    let is_dynamic = match gateway {
        IpAddr::V4(_) => nic.dhcp4,
        IpAddr::V6(gateway) => nic.dhcp6 || gateway.is_unicast_link_local(),
    };
    is_dynamic || in_subnet(nic, gateway)
}

fn in_subnet(nic: &Interface, gateway: IpAddr) -> bool {
    nic.addresses.iter().any(|a| a.address.contains(&gateway))
}

/// What must differ between any two default routes.
#[derive(Clone, Copy, PartialEq)]
struct Slot {
    table: u32,
    is6: bool,
    metric: u32,
}

impl Slot {
    fn of(route: &Route) -> Self {
        let is6 = is6(route.to);
        Self {
            table: route.table.unwrap_or(MAIN_TABLE),
            is6,
            metric: match route.metric.unwrap_or(0) {
                0 if is6 => IPV6_DEFAULT_METRIC,
                metric => metric,
            },
        }
    }
}

struct Claim {
    slot: Slot,
    device: String,
    via: Option<IpAddr>,
}

/// The default routes given out so far.
#[derive(Default)]
pub(super) struct Defaults(Vec<Claim>);

impl Defaults {
    /// Notes a written route, whose metric is never changed.
    fn claim(&mut self, device: &str, route: &Route) -> Result<(), String> {
        if route.to.prefix_len() != 0 {
            return Ok(());
        }
        let slot = Slot::of(route);
        if let Some(rival) = self.holder(slot) {
            return Err(format!(
                "{} has a default route with the same metric: give them different metrics",
                rival.device
            ));
        }
        self.note(slot, device, route.via);
        Ok(())
    }

    /// The metric for the default route that DHCP may bring.
    pub fn for_dhcp(&mut self, nic: &Interface, vrf: Option<&Vrf>) -> Option<u32> {
        let wanted = Slot {
            table: vrf.map_or(MAIN_TABLE, |vrf| vrf.table),
            is6: false,
            metric: DHCP_METRIC,
        };
        let slot = self.first_free(wanted).filter(|_| nic.dhcp4)?;
        self.note(slot, &nic.name, None);
        Some(slot.metric)
    }

    /// The default routes that a NIC's gateways add.
    pub fn implied(
        &mut self,
        nic: &Interface,
        vrf: Option<&Vrf>,
    ) -> Result<Vec<PlacedRoute>, Error> {
        let device = Device::Nic(nic, vrf);
        let is_near = |name: &str| name == nic.name || vrf.is_some_and(|vrf| vrf.name == name);
        let mut routes = Vec::new();
        for address in &nic.addresses {
            let Some(gateway) = address.gateway else {
                continue;
            };
            let refuse = |problem: String| {
                Error::invalid(
                    format!("{}: address {}", nic.name, address.address),
                    problem,
                )
            };
            let mut route = Route {
                to: everywhere(is6(address.address)),
                via: Some(gateway),
                metric: address.metric,
                table: device.table(None),
            };
            device.check_route(&route).map_err(refuse)?;
            let wanted = Slot::of(&route);
            let is_repeat = self.0.iter().any(|claim| {
                claim.via == route.via && claim.slot.table == wanted.table && is_near(&claim.device)
            });
            if is_repeat {
                continue;
            }
            let slot = self
                .first_free(wanted)
                .ok_or_else(|| refuse("no metric is free: lower the gateway's".to_owned()))?;
            if slot != wanted {
                route.metric = Some(slot.metric);
            }
            self.note(slot, &nic.name, route.via);
            routes.push(device.place(route));
        }
        Ok(routes)
    }

    fn holder(&self, slot: Slot) -> Option<&Claim> {
        self.0.iter().find(|claim| claim.slot == slot)
    }

    fn first_free(&self, wanted: Slot) -> Option<Slot> {
        (wanted.metric..=u32::MAX)
            .map(|metric| Slot { metric, ..wanted })
            .find(|&slot| self.holder(slot).is_none())
    }

    fn note(&mut self, slot: Slot, device: &str, via: Option<IpAddr>) {
        let device = device.to_owned();
        self.0.push(Claim { slot, device, via });
    }
}
