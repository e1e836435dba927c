//! What Talos cannot take from `network-config`.
//!
//! It skips VRFs and routing policy, and drops the whole file over one route without a gateway.
//! All three are left out of the seed and reported. It also ignores the metric for DHCP, which
//! matters once a default route from there has a rival.

use crate::{Interface, Network, layout::Layout};

/// Removes what Talos would skip or choke on. A VRF member's routes keep their table, so its
/// gateway does not become the machine's.
pub(crate) fn restrict(mut layout: Layout) -> Layout {
    layout.domains.clear();
    for link in &mut layout.links {
        link.routing.rules.clear();
        link.routing.routes.retain(|r| r.route.via.is_some());
    }
    layout
}

/// Names what [`restrict`] removes.
pub(crate) fn ignored(network: &Network) -> Vec<String> {
    let mut ignored = Vec::new();
    for interface in &network.interfaces {
        let name = &interface.name;
        for route in interface.routes.iter().filter(|route| route.via.is_none()) {
            ignored.push(format!("{name}: route to {} without `via`", route.to));
        }
        if !interface.rules.is_empty() {
            ignored.push(format!("{name}: routingPolicy"));
        }
    }
    let has_default = |nic: &&Interface| {
        let gateways = nic.addresses.iter().filter_map(|address| address.gateway);
        let defaults = nic.routes.iter().filter(|route| route.to.prefix_len() == 0);
        nic.dhcp4 || (gateways.chain(defaults.filter_map(|it| it.via))).any(|via| via.is_ipv4())
    };
    if network.interfaces.iter().filter(has_default).count() > 1 {
        let dynamic = network.interfaces.iter().filter(|nic| nic.dhcp4);
        ignored.extend(
            dynamic.map(|nic| format!("{}: the metric of the default route from DHCP", nic.name)),
        );
    }
    ignored.extend(network.vrfs.iter().map(|vrf| format!("VRF {}", vrf.name)));
    ignored
}
