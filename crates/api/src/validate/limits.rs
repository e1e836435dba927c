//! The sizes past which a spec is refused. All are well above real use.

use capve_proxmox_types::{Nic, grammar};

/// Proxmox has the slots `net0` to `net31`.
pub const NETWORK_DEVICES: usize = Nic::CAPACITY as usize;
/// Proxmox's own limit.
pub const QUEUES: usize = grammar::NIC_QUEUES as usize;
pub const POOLS: usize = 16;
pub const ROUTES: usize = 256;
pub const VRFS: usize = 32;
pub const DNS_SERVERS: usize = 16;
pub const RANGES: usize = 1024;
pub const ZONES: usize = 256;
pub const HOSTS: usize = 256;
pub const TAGS: usize = 64;
/// Proxmox allows 8192, and the machine's UUID needs some.
pub const DESCRIPTION_BYTES: usize = 8000;

/// Every limit with what it counts, for the API reference.
pub const ALL: [(&str, usize); 11] = [
    ("Network devices of a machine", NETWORK_DEVICES),
    ("Queues of a device", QUEUES),
    ("Pools of a device", POOLS),
    ("Routes, or routing rules, of a device or VRF", ROUTES),
    ("VRFs of a machine", VRFS),
    ("Name servers in one list", DNS_SERVERS),
    ("Entries in one `addresses`", RANGES),
    ("Zones of a cluster", ZONES),
    ("Hosts in one list", HOSTS),
    ("Tags in one list", TAGS),
    ("Bytes in a `description`", DESCRIPTION_BYTES),
];
