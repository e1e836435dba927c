//! Which address claims a machine needs, and whether one that it holds already will do.

use std::net::IpAddr;

use capve_api::{IpFamily, PoolReference, default_device};
use ipnet::IpNet;
use sha2::{Digest, Sha256};

use crate::{Problem, Reason, Record, VmSpec};

/// Leaves room for the rest of a claim's name.
const MAX_MACHINE_NAME: usize = 200;

/// A claim that the manifest calls for.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedClaim {
    /// Depends on the machine's UUID and on the source, so an old claim is never taken for that
    /// of a later machine with the same name, or of a changed pool.
    pub name: String,
    pub device: String,
    pub source: AddressSource,
}

impl WantedClaim {
    pub fn could_have_given(&self, given: &NicAddress) -> bool {
        let suits = match self.source {
            AddressSource::Range { family, .. } => family == IpFamily::of(given.address),
            AddressSource::Pool(_) => true,
        };
        suits && self.device == given.device
    }

    /// Whether a claim that CAPMOX made for `machine` of `cluster` already does this one's job.
    pub fn is_met_by_inherited(
        &self,
        machine: &str,
        cluster: &str,
        claim: &str,
        pool: &PoolReference,
    ) -> bool {
        let same_source = match &self.source {
            AddressSource::Pool(wanted) => (&wanted.kind, &wanted.name) == (&pool.kind, &pool.name),
            AddressSource::Range { family, .. } => {
                let suffix = match family {
                    IpFamily::V4 => "-v4-icip",
                    IpFamily::V6 => "-v6-icip",
                };
                pool.name.starts_with(cluster) && pool.name.ends_with(suffix)
            }
        };
        same_source && device_of_claim(machine, claim) == self.device
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AddressSource {
    Range { zone: String, family: IpFamily },
    Pool(PoolReference),
}

/// A static address of one NIC.
#[derive(Clone, Debug, PartialEq)]
pub struct Assigned {
    pub device: String,
    pub address: IpNet,
    pub gateway: Option<IpAddr>,
    pub metric: Option<u32>,
}

/// An address of one NIC, static or leased, as status shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NicAddress {
    pub device: String,
    pub address: IpAddr,
}

pub fn wanted_claims(desired: &VmSpec, record: &Record) -> Result<Vec<WantedClaim>, Problem> {
    let zone = desired.zone(record)?;
    let devices = desired.devices();
    let machine = desired.name.get(..MAX_MACHINE_NAME).unwrap_or(desired.name);
    let machine = machine.trim_end_matches(['.', '-']);
    let mut wanted = Vec::new();
    let mut want = |device: &str, what: String, source| {
        let digest = short_digest(&format!("{}/{what}", record.uuid));
        wanted.push(WantedClaim {
            name: format!("{machine}-{device}-{digest}"),
            device: device.into(),
            source,
        });
    };
    for family in IpFamily::ALL {
        // CAPMOX stores `defaultIPv6: true` even where there is no IPv6 range, so that is no error.
        if let (Some(device), Some(_)) = (default_device(&devices, family), zone.ip_config(family))
        {
            let source = AddressSource::Range {
                zone: zone.name.into(),
                family,
            };
            want(&device.name, format!("{}/{family}", zone.name), source);
        }
    }
    for device in devices.iter() {
        for (index, pool) in device.ip_pool_ref.iter().enumerate() {
            let what = format!("{index}/{}/{}/{}", pool.api_group, pool.kind, pool.name);
            want(&device.name, what, AddressSource::Pool(pool.clone()));
        }
    }
    if wanted.is_empty() && !desired.uses_dhcp() {
        let message = "the machine would have no address: give the ProxmoxCluster an ipv4Config or \
                       ipv6Config, or give a network device ipPoolRef, dhcp4 or dhcp6";
        return Err(Problem::new(Reason::InvalidSpec, message));
    }
    Ok(wanted)
}

/// The NIC that a claim is for. Both CAPMOX and capve put it in the claim's name.
pub fn device_of_claim<'a>(machine: &str, claim: &'a str) -> &'a str {
    let is_device = |part: &&str| {
        part.strip_prefix("net")
            .is_some_and(|index| index.parse::<u8>().is_ok())
    };
    let rest = claim.strip_prefix(machine).unwrap_or(claim);
    rest.rsplit('-').find(is_device).unwrap_or("net0")
}

/// Part of stored names, so the method never changes.
pub(crate) fn short_digest(text: &str) -> String {
    let digest: Vec<u8> = Sha256::digest(text).into_iter().take(4).collect();
    hex::encode(digest)
}
