//! Picks a machine's own addresses out of what its guest agent reports.

use std::net::IpAddr;

use capve_api::{IpFamily, NetworkStatus};
use capve_proxmox_types::{GuestAddress, GuestInterface};

use crate::{NicAddress, VmSpec};

/// One address for each NIC and family that uses DHCP, or `None` while any is missing.
///
/// Only interfaces with a NIC's own MAC address count, which leaves out those of Pods. Virtual IPs
/// sit on the NIC itself, but as host routes or as the control-plane endpoint. An IPv6 host route may
/// be either, so it is the last choice, unless it was the machine's address before.
pub fn leased(
    desired: &VmSpec,
    nics: &[NetworkStatus],
    fixed: &[NicAddress],
    interfaces: &[GuestInterface],
) -> Option<Vec<NicAddress>> {
    let endpoint: Option<IpAddr> = desired.endpoint.and_then(|at| at.host.parse().ok());
    let is_own = |found: &&GuestAddress| {
        let usable = match found.address {
            IpAddr::V4(v4) => found.prefix < 32 && !v4.is_link_local(),
            // DHCPv6 leases are /128 too.
            IpAddr::V6(v6) => !v6.is_unicast_link_local(),
        };
        usable
            && Some(found.address) != endpoint
            && !fixed.iter().any(|fixed| fixed.address == found.address)
    };
    let mut leases = Vec::new();
    for device in desired.spec.network_devices() {
        for family in IpFamily::ALL.into_iter().filter(|f| device.uses_dhcp(*f)) {
            let nic = (nics.iter()).find(|nic| nic.network_name.as_ref() == Some(&device.name))?;
            let is_nics = |mac: &String| mac.eq_ignore_ascii_case(&nic.mac_addr);
            let found = (interfaces.iter())
                .filter(|interface| interface.mac.as_ref().is_some_and(is_nics))
                .flat_map(|interface| &interface.addresses)
                .filter(is_own)
                .filter(|found| IpFamily::of(found.address) == family)
                .min_by_key(|found| {
                    let is_new = !nic.ip_addrs.contains(&found.address.to_string());
                    (is_new, found.prefix == 128)
                })?;
            leases.push(NicAddress {
                device: device.name.clone(),
                address: found.address,
            });
        }
    }
    Some(leases)
}
