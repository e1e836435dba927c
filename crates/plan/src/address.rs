//! Which address a claim on a cluster's ranges gets.
//!
//! The search starts at a hash of the claim, so a freed address is rarely the next one given, and
//! a repeated search finds the same one. Its cost grows with the addresses in use, never with the
//! size of the range.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use capve_api::capi::Cluster;
use capve_api::ipam::IPAddress;
use capve_api::ranges::{AddressSet, parse_address};
use capve_api::{
    ApiEndpoint, IpConfig, IpFamily, PoolReference, ProxmoxCluster, ProxmoxClusterSpec,
    ProxmoxMachine, names,
};
use ipnet::IpNet;
use k8s_openapi::api::core::v1::ConfigMap;
use sha2::{Digest, Sha256};

const POOL_KIND: &str = "ProxmoxCluster";

/// How a claim refers to the ranges of the ProxmoxCluster `name`.
pub fn cluster_pool(name: &str) -> PoolReference {
    PoolReference {
        api_group: names::GROUP.into(),
        kind: POOL_KIND.into(),
        name: name.into(),
    }
}

/// The ProxmoxCluster that `pool` refers to, unless it is another provider's pool.
pub fn serving_cluster(pool: &PoolReference) -> Option<&str> {
    (pool.kind == POOL_KIND && pool.api_group == names::GROUP).then_some(&pool.name)
}

/// What one zone of a cluster may give out in one family.
#[derive(Clone, Debug)]
pub struct Pool {
    usable: AddressSet,
    pub prefix: u8,
    pub gateway: IpAddr,
    /// Where the ranges are written, for messages.
    pub field: String,
}

impl Pool {
    /// The error says what to put right in the ProxmoxCluster.
    pub fn of(
        cluster: &ProxmoxClusterSpec,
        zone: Option<&str>,
        family: IpFamily,
    ) -> Result<Self, String> {
        let name = zone.unwrap_or(capve_api::DEFAULT_ZONE);
        let zone = cluster
            .zone(zone)
            .ok_or_else(|| format!("spec.zoneConfig has no zone {name:?}: add it"))?;
        let config = family.config_field();
        let field = match name {
            capve_api::DEFAULT_ZONE => format!("spec.{config}"),
            _ => format!("spec.zoneConfig[{name}].{config}"),
        };
        let config = zone
            .ip_config(family)
            .ok_or_else(|| format!("{field} is not set: add it"))?;
        let mut usable = config
            .address_set()
            .map_err(|error| format!("{field}.addresses: {error}"))?;
        if usable.family() != family {
            return Err(format!("{field}.addresses: list {family} addresses here"));
        }
        let written = &config.gateway;
        let gateway = parse_address(written)
            .filter(|gateway| IpFamily::of(*gateway) == family)
            .ok_or_else(|| format!("{field}.gateway: {written:?} is not an {family} address"))?;

        let edges: Vec<_> = usable
            .ranges()
            .flat_map(|range| [*range.start(), *range.end()])
            .collect();
        for address in edges.into_iter().chain([gateway]) {
            let subnet = IpNet::new(address, config.prefix).map_err(|_| {
                format!("{field}.prefix: {} is too long for {family}", config.prefix)
            })?;
            reserved_in(subnet)
                .into_iter()
                .for_each(|reserved| usable.remove(reserved));
        }
        usable.remove(gateway);
        Ok(Self {
            usable,
            prefix: config.prefix,
            gateway,
            field,
        })
    }

    /// A free address for the claim that `claim` names, or `None` if there is none.
    pub fn choose(&self, claim: &str, mut is_taken: impl FnMut(IpAddr) -> bool) -> Option<IpAddr> {
        let mut left = self.usable.clone();
        let mut candidate = left.nth(hash(claim).checked_rem(left.size())?)?;
        while is_taken(candidate) || self.is_reserved(candidate) {
            left.remove(candidate);
            candidate = left.next_from(candidate)?;
        }
        Some(candidate)
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.usable.contains(address)
    }

    /// How many addresses are not among `taken`.
    pub fn free(&self, taken: &[IpAddr]) -> u128 {
        let mut left = self.usable.clone();
        taken.iter().for_each(|address| left.remove(*address));
        left.size()
    }

    /// Only a range that spans several subnets still holds such addresses.
    fn is_reserved(&self, address: IpAddr) -> bool {
        IpNet::new(address, self.prefix).is_ok_and(|subnet| reserved_in(subnet).contains(&address))
    }
}

/// The addresses of a subnet that no host may have. Point-to-point subnets have none.
fn reserved_in(subnet: IpNet) -> Vec<IpAddr> {
    match subnet {
        _ if subnet.max_prefix_len() - subnet.prefix_len() < 2 => Vec::new(),
        IpNet::V4(_) => vec![subnet.network(), subnet.broadcast()],
        IpNet::V6(_) => vec![subnet.network()],
    }
}

/// Stable across releases and machines.
pub fn hash(claim: &str) -> u128 {
    Sha256::digest(claim)
        .iter()
        .take(16)
        .fold(0, |number, byte| number << 8 | u128::from(*byte))
}

/// The name of the IPAddress that holds `address`. Each address has one name, so the API server
/// refuses a second holder.
pub fn object_name(address: IpAddr) -> String {
    let groups = match address {
        IpAddr::V4(address) => address.octets().map(|octet| octet.to_string()).join("-"),
        IpAddr::V6(address) => address
            .segments()
            .map(|segment| format!("{segment:x}"))
            .join("-"),
    };
    format!("ip-{groups}")
}

/// The reverse of [`object_name`].
pub fn named_by(object_name: &str) -> Option<IpAddr> {
    let groups = object_name.strip_prefix("ip-")?;
    let v4 = groups.replace('-', ".").parse::<Ipv4Addr>().map(IpAddr::V4);
    v4.or_else(|_| groups.replace('-', ":").parse::<Ipv6Addr>().map(IpAddr::V6))
        .ok()
}

fn ip_configs(cluster: &ProxmoxClusterSpec) -> impl Iterator<Item = &IpConfig> {
    let by_zone = cluster.zones().map(|it| [it.ipv4_config, it.ipv6_config]);
    by_zone.flatten().flatten()
}

fn ranges(cluster: &ProxmoxClusterSpec) -> Vec<AddressSet> {
    ip_configs(cluster)
        .filter_map(|config| config.address_set().ok())
        .collect()
}

/// Whether two clusters list a common address.
pub fn ranges_overlap(one: &ProxmoxClusterSpec, other: &ProxmoxClusterSpec) -> bool {
    let theirs = ranges(other);
    ranges(one)
        .iter()
        .any(|set| theirs.iter().any(|their| set.overlaps(their)))
}

/// Those of the addresses `given` from a cluster's ranges that the ranges no longer list.
pub fn outside_ranges(
    cluster: &ProxmoxClusterSpec,
    given: impl IntoIterator<Item = IpAddr>,
) -> Vec<IpAddr> {
    let ranges = ranges(cluster);
    let is_outside = |address: &IpAddr| !ranges.iter().any(|set| set.contains(*address));
    let mut outside: Vec<_> = given.into_iter().filter(is_outside).collect();
    outside.sort_unstable();
    outside
}

/// On a ProxmoxCluster: a name for the network that its addresses are on.
pub const NETWORK_ANNOTATION: &str = "capve.cluster.x-k8s.io/network";

/// Whether one address can be used in both clusters at once. Only their owners can say so: two
/// sites may well share a VLAN. Clusters that name no network are on a common one.
pub fn on_separate_networks(one: &ProxmoxCluster, other: &ProxmoxCluster) -> bool {
    fn network(cluster: &ProxmoxCluster) -> &str {
        let annotations = cluster.metadata.annotations.as_ref();
        let name = annotations.and_then(|all| all.get(NETWORK_ANNOTATION));
        name.map_or("", |name| name.trim())
    }
    // An IPAddress is named after its address, so a namespace has room for only one holder.
    one.metadata.namespace != other.metadata.namespace && network(one) != network(other)
}

/// An object whose existence keeps addresses from being given out.
pub trait UsesAddresses {
    fn used_addresses(&self) -> Vec<IpAddr>;
}

impl UsesAddresses for IPAddress {
    fn used_addresses(&self) -> Vec<IpAddr> {
        parse_address(&self.spec.address).into_iter().collect()
    }
}

/// A machine counts beside its claims, which a foreground deletion removes while its VM still runs.
impl UsesAddresses for ProxmoxMachine {
    fn used_addresses(&self) -> Vec<IpAddr> {
        let reported = self.status.iter().flat_map(|status| &status.addresses);
        reported
            .filter_map(|entry| parse_address(&entry.address))
            .collect()
    }
}

/// In a tombstone: the addresses that its machine reported, with spaces between.
pub const TOMBSTONE_ADDRESSES: &str = "addresses";

/// A tombstone stands for a VM that can come back, whatever has become of its claims.
impl UsesAddresses for ConfigMap {
    fn used_addresses(&self) -> Vec<IpAddr> {
        let noted = self
            .data
            .iter()
            .filter_map(|data| data.get(TOMBSTONE_ADDRESSES));
        noted
            .flat_map(|list| list.split_whitespace())
            .filter_map(parse_address)
            .collect()
    }
}

impl UsesAddresses for Cluster {
    fn used_addresses(&self) -> Vec<IpAddr> {
        endpoint_address(self.spec.control_plane_endpoint.as_ref())
            .into_iter()
            .collect()
    }
}

impl UsesAddresses for ProxmoxCluster {
    fn used_addresses(&self) -> Vec<IpAddr> {
        let gateways = ip_configs(&self.spec).filter_map(|config| parse_address(&config.gateway));
        gateways
            .chain(endpoint_address(self.spec.control_plane_endpoint.as_ref()))
            .collect()
    }
}

fn endpoint_address(endpoint: Option<&ApiEndpoint>) -> Option<IpAddr> {
    parse_address(endpoint?.host.trim().trim_matches(['[', ']']))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn cluster(addresses: &[&str], prefix: u8, gateway: &str) -> ProxmoxClusterSpec {
        let addresses = addresses.iter().map(ToString::to_string).collect();
        let config = Some(IpConfig {
            addresses,
            prefix,
            gateway: gateway.into(),
            metric: None,
        });
        let (ipv4_config, ipv6_config) = if gateway.contains(':') {
            (None, config)
        } else {
            (config, None)
        };
        ProxmoxClusterSpec {
            ipv4_config,
            ipv6_config,
            ..ProxmoxClusterSpec::default()
        }
    }

    fn pool(addresses: &[&str], prefix: u8, gateway: &str) -> Pool {
        let family = IpFamily::of(gateway.parse().unwrap());
        Pool::of(&cluster(addresses, prefix, gateway), None, family).unwrap()
    }

    fn drain(pool: &Pool) -> Vec<String> {
        let mut taken = BTreeSet::new();
        while let Some(address) =
            pool.choose(&taken.len().to_string(), |address| taken.contains(&address))
        {
            assert!(taken.insert(address));
        }
        taken.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn gateway_network_and_broadcast_are_never_given() {
        let small = pool(&["192.0.2.0/29"], 29, "192.0.2.3");
        assert_eq!(
            drain(&small),
            [
                "192.0.2.1",
                "192.0.2.2",
                "192.0.2.4",
                "192.0.2.5",
                "192.0.2.6"
            ]
        );
        assert_eq!(
            small.free(&[
                "192.0.2.1".parse().unwrap(),
                "198.51.100.1".parse().unwrap()
            ]),
            4
        );
        assert_eq!(
            drain(&pool(&["2001:DB8::/126"], 126, "2001:db8::1")),
            ["2001:db8::2", "2001:db8::3"]
        );
        assert_eq!(
            drain(&pool(&["192.0.2.0/31"], 31, "192.0.2.1")),
            ["192.0.2.0"]
        );
        assert_eq!(drain(&pool(&["192.0.2.0/28"], 30, "192.0.2.1")).len(), 7);
        assert!(drain(&pool(&["192.0.2.1"], 24, "192.0.2.1")).is_empty());
    }

    #[test]
    fn a_block_smaller_than_the_subnet_keeps_its_edges() {
        assert_eq!(
            drain(&pool(&["192.0.2.8/31"], 24, "192.0.2.1")),
            ["192.0.2.8", "192.0.2.9"]
        );
    }

    #[test]
    fn a_huge_range_is_not_walked() {
        let mut probes = 0;
        let chosen = pool(&["2001:db8::/64"], 64, "2001:db8::1").choose("claim", |_| {
            probes += 1;
            probes < 3
        });
        assert!(chosen.is_some());
        assert_eq!(probes, 3);
    }

    #[test]
    fn claims_start_at_different_addresses_and_each_at_the_same_every_time() {
        let pool = pool(&["192.0.2.0/24"], 24, "192.0.2.1");
        let firsts = || {
            (0..20)
                .map(|claim| pool.choose(&claim.to_string(), |_| false))
                .collect::<Vec<_>>()
        };
        assert_eq!(firsts(), firsts());
        assert!(firsts().into_iter().collect::<BTreeSet<_>>().len() > 15);
    }

    #[test]
    fn an_unusable_range_names_its_field() {
        let fault = |range, prefix, gateway, zone, family| {
            let error = Pool::of(&cluster(&[range], prefix, gateway), zone, family).unwrap_err();
            error.split([':', ' ']).next().unwrap().to_owned()
        };
        let (range, gateway) = ("192.0.2.10", "192.0.2.1");
        let missing = |zone, family| fault(range, 24, gateway, zone, family);
        assert_eq!(missing(Some("west"), IpFamily::V4), "spec.zoneConfig");
        assert_eq!(missing(None, IpFamily::V6), "spec.ipv6Config");
        for (range, prefix, gateway, field) in [
            ("ten", 24, gateway, "spec.ipv4Config.addresses"),
            ("::1", 24, gateway, "spec.ipv4Config.addresses"),
            (range, 24, "router", "spec.ipv4Config.gateway"),
            (range, 64, gateway, "spec.ipv4Config.prefix"),
        ] {
            assert_eq!(fault(range, prefix, gateway, None, IpFamily::V4), field);
        }
    }

    #[test]
    fn overlap_needs_a_common_address() {
        let range = |text| cluster(&[text], 24, "192.0.2.1");
        assert!(ranges_overlap(
            &range("192.0.2.10-192.0.2.20"),
            &range("192.0.2.20/30")
        ));
        assert!(!ranges_overlap(
            &range("192.0.2.10-192.0.2.19"),
            &range("192.0.2.20/30")
        ));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_object_name_is_valid_and_gives_back_its_address(address: IpAddr) {
            let name = object_name(address);
            prop_assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')));
            prop_assert_eq!(named_by(&name), Some(address));
        }
    }
}
