//! What the guest is told about itself: its meta-data and its network.

use std::net::IpAddr;

use capve_api::{NetworkDevice, RoutingPolicy};
use capve_proxmox_types::VmConfig;
use capve_seed::{Address, Endpoint, Interface, Metadata, Network, Route, Rule, Vrf};

use crate::{Assigned, OwnedVm, Problem, Reason, Record, VmSpec, hostname};

/// Everything in a seed but the bootstrap data.
#[derive(Clone, Debug, PartialEq)]
pub struct GuestSettings {
    pub metadata: Metadata,
    pub network: Network,
}

impl GuestSettings {
    pub fn new(
        desired: &VmSpec,
        record: &Record,
        site: &str,
        vm: &OwnedVm,
        addresses: &[Assigned],
    ) -> Result<Self, Problem> {
        let config = vm.config();
        let vcpus = u64::from(config.sockets()) * u64::from(config.cores());
        let devices = desired.devices();
        let of = |name| addresses.iter().filter(move |given| given.device == name);
        let by_nic = devices.iter().flat_map(|device| of(device.name.as_str()));
        let mut ips = by_nic.map(|given| given.address.addr());
        let metadata = Metadata {
            instance_id: record.uuid.to_string(),
            hostname: hostname::of_vm(desired, record).into(),
            provider_id: record.provider_id(),
            region: desired.region().unwrap_or(site).into(),
            zone: vm.host().to_string(),
            proxmox_node: vm.host().to_string(),
            // As the Proxmox cloud controller would name it.
            instance_type: format!("{vcpus}VCPU-{}GB", config.memory_mib() / 1024),
            kubernetes_version: desired.kubernetes_version.map(String::from),
            ipv4_address: ips.clone().find_map(|ip| match ip {
                IpAddr::V4(address) => Some(address),
                IpAddr::V6(_) => None,
            }),
            ipv6_address: ips.find_map(|ip| match ip {
                IpAddr::V4(_) => None,
                IpAddr::V6(address) => Some(address),
            }),
            control_plane_endpoint: desired.endpoint.map(|endpoint| Endpoint {
                host: endpoint.host.clone(),
                port: endpoint.port,
            }),
        };
        let mac = |device: &NetworkDevice| mac_address(config, device);
        let network = network(desired, record, addresses, mac)?;
        Ok(Self { metadata, network })
    }
}

/// The network that the guest will be given, with stand-ins for the MAC addresses.
pub fn planned_network(
    desired: &VmSpec,
    record: &Record,
    addresses: &[Assigned],
) -> Result<Network, Problem> {
    let mac = |device: &NetworkDevice| {
        let index = device.index().unwrap_or_default();
        Ok(format!("02:00:00:00:00:{index:02x}"))
    };
    network(desired, record, addresses, mac)
}

fn mac_address(config: &VmConfig, device: &NetworkDevice) -> Result<String, Problem> {
    let nic = device.index().and_then(|index| config.nic(index.into()));
    nic.and_then(|nic| nic.mac().map(String::from))
        .ok_or_else(|| {
            let message = format!(
                "the VM has no {}: list it, with a bridge, in spec.network.networkDevices",
                device.name
            );
            Problem::new(Reason::InvalidSpec, message)
        })
}

fn network(
    desired: &VmSpec,
    record: &Record,
    addresses: &[Assigned],
    mac: impl Fn(&NetworkDevice) -> Result<String, Problem>,
) -> Result<Network, Problem> {
    let zone = desired.zone(record)?;
    let mut interfaces = Vec::new();
    for device in desired.devices().iter() {
        let own = addresses.iter().filter(|given| given.device == device.name);
        let dns = match device.dns_servers.as_slice() {
            [] => zone.dns_servers,
            own => own,
        };
        let parse = |server: &String| {
            let refusal = |_| refused(format!("the name server {server:?} is not an IP address"));
            server.trim().parse().map_err(refusal)
        };
        interfaces.push(Interface {
            name: device.name.clone(),
            mac: mac(device)?,
            dhcp4: device.dhcp4 == Some(true),
            dhcp6: device.dhcp6 == Some(true),
            addresses: own
                .map(|assigned| Address {
                    address: assigned.address,
                    gateway: assigned.gateway,
                    metric: assigned.metric,
                })
                .collect(),
            dns: dns.iter().map(parse).collect::<Result<_, _>>()?,
            mtu: device.link_mtu.or(device.mtu).map(u32::from),
            routes: routes(&device.routes)?,
            rules: rules(&device.routing_policy)?,
        });
    }
    let vrf = |vrf: &capve_api::Vrf| {
        Ok(Vrf {
            name: vrf.name.clone(),
            table: vrf.table,
            interfaces: vrf.interfaces.clone(),
            routes: routes(&vrf.routes)?,
            rules: rules(&vrf.routing_policy)?,
        })
    };
    let vrfs = desired.spec.network.iter().flat_map(|all| &all.vrfs);
    let network = Network {
        interfaces,
        vrfs: vrfs.map(vrf).collect::<Result<_, Problem>>()?,
    };
    network.validate().map_err(refused)?;
    Ok(network)
}

fn routes(routes: &[capve_api::Route]) -> Result<Vec<Route>, Problem> {
    let convert = |route: &capve_api::Route| {
        let (to, via) = (route.to.as_deref(), route.via.as_deref());
        let parsed = Route::parse(to, via, route.is6 == Some(true)).map_err(refused)?;
        Ok(Route {
            metric: route.metric,
            table: table(route.table)?,
            ..parsed
        })
    };
    routes.iter().map(convert).collect()
}

fn rules(rules: &[RoutingPolicy]) -> Result<Vec<Rule>, Problem> {
    let convert = |rule: &RoutingPolicy| {
        let (from, to) = (rule.from.as_deref(), rule.to.as_deref());
        let parsed = Rule::parse(from, to, rule.is6 == Some(true)).map_err(refused)?;
        Ok(Rule {
            priority: rule.priority,
            table: table(rule.table)?,
            ..parsed
        })
    };
    rules.iter().map(convert).collect()
}

/// CAPMOX reads table 0 as none.
fn table(table: Option<i32>) -> Result<Option<u32>, Problem> {
    let convert = |table| {
        u32::try_from(table).map_err(|_| refused(format!("the routing table {table} is negative")))
    };
    table.filter(|table| *table != 0).map(convert).transpose()
}

fn refused(why: impl std::fmt::Display) -> Problem {
    Problem::new(Reason::InvalidSpec, format!("spec.network: {why}"))
}
