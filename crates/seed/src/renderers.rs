//! What cloud-init's renderers other than netplan need, which Enterprise Linux uses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::Route;
use crate::layout::{Layout, PlacedRoute};

/// Addresses to which nothing is sent: IPv4's dummy address, and one of IPv6's discard-only block.
const UNUSED_V4: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 0, 8));
const UNUSED_V6: IpAddr = IpAddr::V6(Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 0));

/// NetworkManager's renderer sets up a link's second family after its routes, and crashes if the first
/// of those is a default route with a metric. That gets a route before it, which no packet matches.
pub(crate) fn accommodate(mut layout: Layout) -> Layout {
    for link in layout.links.iter_mut().filter(|link| link.vrf.is_none()) {
        let begins_with_ipv4 = link.dhcp4
            || (!link.dhcp6 && (link.addresses.first()).is_some_and(|it| it.addr().is_ipv4()));
        let unused = if begins_with_ipv4 {
            UNUSED_V6
        } else {
            UNUSED_V4
        };
        let routes = &mut link.routing.routes;
        let is_second = |it: &PlacedRoute| it.route.to.addr().is_ipv6() == begins_with_ipv4;
        let first = routes
            .iter()
            .copied()
            .enumerate()
            .find(|(_, it)| is_second(it));
        if let Some((index, default)) = first
            && default.route.to.prefix_len() == 0
            && default.route.metric.is_some()
        {
            let route = Route {
                to: IpNet::from(unused),
                metric: None,
                ..default.route
            };
            routes.insert(index, PlacedRoute { route, ..default });
        }
    }
    layout
}
