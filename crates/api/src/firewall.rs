//! A machine's part of Proxmox's firewall.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema::{atomic_list, set};

/// Proxmox's firewall on a VM.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Firewall {
    /// Security groups of the datacenter, in the order in which their rules apply.
    #[schemars(length(max = 16), transform = atomic_list)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<String>,
    /// What happens to incoming traffic that no rule matches. By default `Drop`.
    pub policy_in: Option<FirewallPolicy>,
    /// What happens to outgoing traffic that no rule matches. By default `Accept`.
    pub policy_out: Option<FirewallPolicy>,
    /// Lets the guest send only from its own static addresses, and a control-plane machine from the
    /// control plane's address too. Write `{}` for just those.
    pub ip_filter: Option<IpFilter>,
}

/// The verdict on traffic that no rule matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum FirewallPolicy {
    Accept,
    Drop,
    Reject,
}

impl FirewallPolicy {
    /// The name that Proxmox uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Accept => "ACCEPT",
            Self::Drop => "DROP",
            Self::Reject => "REJECT",
        }
    }
}

/// The source addresses that a guest may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IpFilter {
    /// Further addresses and CIDR blocks, such as those of load balancers, of Pods that are routed
    /// natively, and of DHCP.
    #[schemars(length(max = 32), transform = set)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_ranges: Vec<String>,
}
