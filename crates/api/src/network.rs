//! A machine's network devices, routes and VRFs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    IpFamily,
    schema::{NIC, ZONE, atomic_list, atomic_map, keyed_by, rule, set},
};

const MTU_RULE: &str = "self == 1 || (self >= 576 && self <= 65520)";

/// The network of a VM and of its guest.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// The VM's network devices.
    #[schemars(transform = keyed_by("name"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub network_devices: Vec<NetworkDevice>,
    /// Virtual routing domains in the guest, each with a routing table of its own.
    #[schemars(transform = keyed_by("name"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vrfs: Vec<Vrf>,
    /// The entry of the cluster's `zoneConfig` that addresses and name servers come from.
    #[schemars(regex(pattern = ZONE))]
    pub zone: Option<String>,
}

/// One network device.
#[skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkDevice {
    /// The device's slot in Proxmox, `net0` to `net31`.
    #[schemars(length(min = 4), regex(pattern = NIC))]
    #[serde(default = "first_device")]
    pub name: String,
    /// Bridge or SDN vnet to connect to. By default that of the template's device.
    #[schemars(length(min = 1))]
    pub bridge: Option<String>,
    /// The network card that the guest sees.
    #[serde(default)]
    pub model: NicModel,
    /// VLAN tag, or 0 for none. By default that of the template's device, if the bridge is the same.
    #[schemars(range(min = 0, max = 4094))]
    pub vlan: Option<u16>,
    /// MTU of the device in Proxmox, from 576 to 65520. 1 takes the bridge's.
    #[schemars(transform = rule(MTU_RULE, "mtu is out of range: use 576 to 65520, or 1 for the bridge's"))]
    pub mtu: Option<u16>,
    /// MTU of the link in the guest, from 576 to 65520. 1 leaves it as the device has it.
    #[schemars(transform = rule(MTU_RULE, "linkMtu is out of range: use 576 to 65520, or 1 for the device's"))]
    pub link_mtu: Option<u16>,
    /// Number of packet queues of a `virtio` device. Proxmox allows up to 64.
    #[schemars(range(min = 1))]
    pub queues: Option<u16>,
    /// Whether Proxmox's firewall filters the device's traffic.
    pub firewall: Option<bool>,
    /// Whether the device gets an IPv4 address from the cluster's ranges. If no device says true,
    /// the first one gets it, unless it says false or uses `dhcp4`.
    #[serde(rename = "defaultIPv4")]
    pub default_ipv4: Option<bool>,
    /// Whether the device gets an IPv6 address from the cluster's ranges. If no device says true,
    /// the first one gets it, unless it says false or uses `dhcp6`.
    #[serde(rename = "defaultIPv6")]
    pub default_ipv6: Option<bool>,
    /// Whether the guest asks DHCP for an IPv4 address. The guest agent reports it.
    pub dhcp4: Option<bool>,
    /// Whether the guest asks DHCP for an IPv6 address. The guest agent reports it.
    pub dhcp6: Option<bool>,
    /// Pools of any IPAM provider. The device gets one more address from each.
    #[schemars(transform = atomic_list)]
    pub ip_pool_ref: Vec<PoolReference>,
    /// IP addresses of name servers for this device. By default the cluster's.
    #[schemars(length(min = 1), transform = set)]
    pub dns_servers: Vec<String>,
    /// Static routes through this device.
    #[schemars(length(min = 1), transform = atomic_list)]
    pub routes: Vec<Route>,
    /// Rules that choose a routing table.
    #[schemars(length(min = 1), transform = atomic_list)]
    pub routing_policy: Vec<RoutingPolicy>,
}

fn first_device() -> String {
    "net0".into()
}

impl Default for NetworkDevice {
    fn default() -> Self {
        Self {
            name: first_device(),
            bridge: None,
            model: NicModel::default(),
            vlan: None,
            mtu: None,
            link_mtu: None,
            queues: None,
            firewall: None,
            default_ipv4: None,
            default_ipv6: None,
            dhcp4: None,
            dhcp6: None,
            ip_pool_ref: Vec::new(),
            dns_servers: Vec::new(),
            routes: Vec::new(),
            routing_policy: Vec::new(),
        }
    }
}

impl NetworkDevice {
    /// The number in the device's name: 2 for `net2`.
    pub fn index(&self) -> Option<u8> {
        self.name.strip_prefix("net")?.parse().ok()
    }

    pub fn uses_dhcp(&self, family: IpFamily) -> bool {
        match family {
            IpFamily::V4 => self.dhcp4 == Some(true),
            IpFamily::V6 => self.dhcp6 == Some(true),
        }
    }

    /// `defaultIPv4` or `defaultIPv6`, as written.
    pub fn default_ip(&self, family: IpFamily) -> Option<bool> {
        match family {
            IpFamily::V4 => self.default_ipv4,
            IpFamily::V6 => self.default_ipv6,
        }
    }
}

/// The device that gets an address from the cluster's ranges of `family`, if the cluster has any.
pub fn default_device(devices: &[NetworkDevice], family: IpFamily) -> Option<&NetworkDevice> {
    let chosen = devices
        .iter()
        .find(|device| device.default_ip(family) == Some(true));
    chosen.or_else(|| {
        devices
            .first()
            .filter(|first| first.default_ip(family).is_none() && !first.uses_dhcp(family))
    })
}

/// A kind of network card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NicModel {
    E1000,
    #[default]
    Virtio,
    Rtl8139,
    Vmxnet3,
}

impl NicModel {
    /// The name that Proxmox uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::E1000 => "e1000",
            Self::Virtio => "virtio",
            Self::Rtl8139 => "rtl8139",
            Self::Vmxnet3 => "vmxnet3",
        }
    }
}

/// An address pool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = atomic_map)]
pub struct PoolReference {
    /// API group of the pool, such as `ipam.cluster.x-k8s.io`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_group: String,
    /// Kind of the pool, such as `InClusterIPPool`.
    pub kind: String,
    /// Name of the pool.
    pub name: String,
}

/// A static route.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    /// Destination: a CIDR block, an address, or `default` (also written `all`).
    pub to: Option<String>,
    /// IP address of the next hop. Without it, the destination is on the link.
    pub via: Option<String>,
    /// Metric of the route. The lowest wins.
    pub metric: Option<u32>,
    /// Routing table for the route. By default the main one, or the VRF's.
    pub table: Option<i32>,
    /// True for IPv6. Needed only when neither `to` nor `via` shows the family.
    pub is6: Option<bool>,
}

/// A rule that sends some packets to another routing table.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoutingPolicy {
    /// Source to match: a CIDR block, an address, or `all` (also written `default`).
    pub from: Option<String>,
    /// Destination to match: a CIDR block, an address, or `all` (also written `default`).
    pub to: Option<String>,
    /// Routing table for the packets that match. In a VRF, by default the VRF's.
    pub table: Option<i32>,
    /// Position among the rules. The lowest is tried first.
    #[schemars(range(max = u32::MAX), extend("format" = "int64"), transform = rule(
        "(self > 0 && self < 32765) || self > 32766",
        "priority 0, 32765 and 32766 are reserved: choose another"
    ))]
    pub priority: Option<u32>,
    /// True for IPv6. Needed only when neither `from` nor `to` shows the family.
    pub is6: Option<bool>,
}

/// A virtual routing domain in the guest.
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Vrf {
    /// Name of the VRF's interface in the guest, up to 15 characters.
    #[schemars(length(min = 3))]
    pub name: String,
    /// The VRF's routing table.
    #[schemars(range(min = 1), transform = rule(
        "self != 254 && self != 255",
        "table 254 and 255 belong to the kernel: choose another"
    ))]
    pub table: u32,
    /// Names of the network devices in the VRF, such as `net1`.
    #[schemars(inner(length(min = 4), regex(pattern = NIC)), transform = atomic_list)]
    pub interfaces: Vec<String>,
    /// Static routes in the VRF.
    #[schemars(length(min = 1), transform = atomic_list)]
    pub routes: Vec<Route>,
    /// Rules that send packets to the VRF's table.
    #[schemars(length(min = 1), transform = atomic_list)]
    pub routing_policy: Vec<RoutingPolicy>,
}
