//! What Talos cannot take from `network-config`.
//!
//! It skips VRFs and routing policy, and drops the whole file over one route without a gateway.
//! All three are left out of the seed and reported.

use crate::{Network, layout::Layout};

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
    ignored.extend(network.vrfs.iter().map(|vrf| format!("VRF {}", vrf.name)));
    ignored
}
