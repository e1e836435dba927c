//! Whether a host can plug in a VM's NICs. Proxmox checks none of this before the start.

use capve_proxmox_types::{Bridge, Nic};

use super::{Candidate, Doubt, Findings, demand, fit::list};
use crate::Reason;

/// The default MTU of VXLAN and EVPN zones.
const LEAST_USUAL_VNET_MTU: u32 = 1450;

/// The MTU that the bridge must allow. Proxmox ignores it on other models, and 1 means the bridge's.
pub(super) fn mtu(nic: &Nic) -> Option<u32> {
    let mtu = nic.get("mtu")?.parse().ok()?;
    (nic.model() == "virtio" && mtu > 1).then_some(mtu)
}

impl Candidate<'_> {
    pub fn check_network(&self, findings: &mut Findings) {
        let (host, facts) = (self.host, self.facts);
        let active = match facts.bridges.get(host) {
            Some(Ok(active)) => active,
            other => {
                let why = other.and_then(|read| read.as_ref().err());
                return findings.unknown(format!(
                    "the bridges of {host} were not checked ({}): try `pvesh get /nodes/{host}/network`",
                    why.map_or("it was not asked", String::as_str)
                ));
            }
        };
        for (index, nic) in &demand::nics(self.desired, &self.template.config) {
            let Some(name) = nic.bridge() else { continue };
            let on = |host| {
                let bridges = facts.bridge_details.get(host)?;
                bridges.iter().find(|bridge| bridge.name == name)
            };
            let refusal = match on(host) {
                Some(bridge) if !bridge.active => Some(format!(
                    "has no bridge {name} that is up: apply its network configuration"
                )),
                Some(bridge) => {
                    self.check_mtu(*index, nic, bridge, findings);
                    vlan_refusal(*index, nic, bridge)
                }
                None if active.contains(name) => None,
                // Vnets come from one configuration for all hosts, which names those that have them.
                None if (facts.bridge_details.keys().filter_map(on)).any(Bridge::is_vnet) => Some(
                    format!("has no bridge {name}: the zone of that vnet leaves this host out"),
                ),
                None => {
                    let message = format!(
                        "{host} does not list the bridge {name} (it lists {}). That is normal for one in \
                         /etc/network/interfaces.d; otherwise the VM will not start there: correct the name, \
                         add the bridge, or grant SDN.Use on it",
                        list(active)
                    );
                    findings.doubted(Doubt::Unlisted, message);
                    None
                }
            };
            let refusal = refusal.filter(|refusal| !findings.against.contains(refusal));
            findings.against.extend(refusal);
        }
    }

    fn check_mtu(&self, index: u16, nic: &Nic, bridge: &Bridge, findings: &mut Findings) {
        let Some(wanted) = mtu(nic) else { return };
        let (host, name, is_vnet) = (self.host, &bridge.name, bridge.is_vnet());
        let has_default = !is_vnet && self.facts.at_default_mtu.contains(host);
        let usual = match is_vnet {
            true => LEAST_USUAL_VNET_MTU,
            false => Bridge::DEFAULT_MTU,
        };
        match bridge.mtu.or(has_default.then_some(usual)) {
            Some(limit) if wanted > limit => findings.against.push(format!(
                "has an MTU of {limit} on {name}, but net{index} asks for {wanted}: raise it, or set mtu to 1"
            )),
            None if wanted > usual => findings.warn(
                Reason::NotChecked,
                format!(
                    "{host} does not tell the MTU of {name}, and the VM will not start if that is below the {wanted} \
                     of net{index}: see `ip link show {name}` there, or set mtu to 1"
                ),
            ),
            _ => {}
        }
    }
}

/// An ordinary Linux bridge takes a tag even if it is not VLAN-aware: Proxmox makes another for it.
fn vlan_refusal(index: u16, nic: &Nic, bridge: &Bridge) -> Option<String> {
    let refused: &[&str] = match bridge {
        _ if bridge.vlan_aware || bridge.is_open_vswitch() => &[],
        _ if bridge.is_vnet() => &["tag", "trunks"],
        _ => &["trunks"],
    };
    let option = refused.iter().find(|option| nic.get(option).is_some())?;
    let other_fix = match *option {
        "tag" => "set vlan to 0",
        _ => "remove them from the template",
    };
    Some(format!(
        "refuses the {option} of net{index}, because {} is not VLAN-aware: make it so, or {other_fix}",
        bridge.name
    ))
}
