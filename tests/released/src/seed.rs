//! `capve-seed` at 8dd5994. Written by `generate.py`.

use capve_seed as seed;
use ipnet::IpNet;
use serde::de::DeserializeOwned;
use serde::ser::Serialize;
use std::error::Error;
use std::fmt::Debug;
use std::fmt::Display;
use std::hash::Hash;
use std::net::IpAddr;
use std::net::Ipv4Addr;
use std::net::Ipv6Addr;
use std::panic::RefUnwindSafe;
use std::panic::UnwindSafe;

fields! { seed::Address { address: IpNet, gateway: Option<IpAddr>, metric: Option<u32> } }
implements! {
    seed::Address: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

fields! { seed::Endpoint { host: String, port: u16 } }
implements! {
    seed::Endpoint: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

variants! {
    seed::Error { BootstrapEmpty, BootstrapTooLarge { size: usize }, UnpackedTooLarge, DamagedGzip,
    Ignition { 0: String }, Invalid { field: String, problem: String }, Write { what: &'static str,
    cause: String } }
}
implements! {
    seed::Error: [Clone + Debug + Display + Eq + Error + PartialEq + RefUnwindSafe + Send + Sync +
    Unpin + UnwindSafe]
}

fields! {
    seed::Files { user_data: Vec<u8>, meta_data: String, network_config: String, vendor_data: String
    }
}
implements! {
    seed::Files: [Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe]
}
function! {
    @['this] seed::Files::entries => (this: &'this seed::Files) -> [(&'static str, &'this [u8]); 4]
}

variants! { seed::Format { CloudConfig, Ignition, Talos } }
implements! {
    seed::Format: [Clone + Copy + Debug + DeserializeOwned + Display + Eq + Hash + PartialEq +
    RefUnwindSafe + Send + Serialize + Sync + Unpin + UnwindSafe]
}
function! { seed::Format::detect => (value: &[u8], format_key: Option<&str>) -> seed::Format }

fields! {
    seed::Interface { name: String, mac: String, dhcp4: bool, dhcp6: bool,
    addresses: Vec<seed::Address>, dns: Vec<IpAddr>, mtu: Option<u32>, routes: Vec<seed::Route>,
    rules: Vec<seed::Rule> }
}
implements! {
    seed::Interface: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin
    + UnwindSafe]
}

constant! { seed::MAX_BOOTSTRAP_BYTES: usize }
constant! { seed::MAX_UNPACKED_BYTES: usize }

fields! {
    seed::Metadata { instance_id: String, hostname: String, provider_id: String, region: String,
    zone: String, proxmox_node: String, instance_type: String, kubernetes_version: Option<String>,
    ipv4_address: Option<Ipv4Addr>, ipv6_address: Option<Ipv6Addr>,
    control_plane_endpoint: Option<seed::Endpoint> }
}
implements! {
    seed::Metadata: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin
    + UnwindSafe]
}

fields! { seed::Network { interfaces: Vec<seed::Interface>, vrfs: Vec<seed::Vrf> } }
implements! {
    seed::Network: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! { seed::Network::validate => (this: &seed::Network) -> Result<(), seed::Error> }

fields! { seed::Route { to: IpNet, via: Option<IpAddr>, metric: Option<u32>, table: Option<u32> } }
implements! {
    seed::Route: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    seed::Route::parse => (to: Option<&str>, via: Option<&str>, is6: bool) -> Result<seed::Route,
    seed::Error>
}

fields! {
    seed::Rule { from: Option<IpNet>, to: Option<IpNet>, table: Option<u32>, priority: Option<u32> }
}
implements! {
    seed::Rule: [Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}
function! {
    seed::Rule::parse => (from: Option<&str>, to: Option<&str>, is6: bool) -> Result<seed::Rule,
    seed::Error>
}

implements! { seed::Seed: [Clone + Debug + RefUnwindSafe + Send + Sync + Unpin + UnwindSafe] }
function! {
    seed::Seed::new => (bootstrap: Vec<u8>, format: seed::Format, metadata: seed::Metadata,
    network: seed::Network) -> seed::Seed
}
function! {
    seed::Seed::scrubbed => (format: seed::Format, metadata: seed::Metadata, network: seed::Network)
    -> seed::Seed
}
function! { seed::Seed::files => (this: &seed::Seed) -> Result<seed::Files, seed::Error> }
function! { seed::Seed::iso => (this: &seed::Seed) -> Result<Vec<u8>, seed::Error> }

constant! { seed::VOLUME_LABEL: &str }

fields! {
    seed::Vrf { name: String, table: u32, interfaces: Vec<String>, routes: Vec<seed::Route>,
    rules: Vec<seed::Rule> }
}
implements! {
    seed::Vrf: [Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync + Unpin +
    UnwindSafe]
}

function! {
    seed::ignored_settings => (format: seed::Format, network: &seed::Network) -> Vec<String>
}
