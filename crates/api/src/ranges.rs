//! Sets of IP addresses, parsed from lists of ranges, CIDR blocks and single addresses.
//!
//! No operation walks the addresses, so a /64 costs as much as a /24. A set holds one family.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ops::RangeInclusive,
};

use ipnet::IpNet;
use rangemap::RangeInclusiveSet;

use crate::IpFamily;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RangeError {
    #[error("no addresses are listed: add a range, a CIDR block or an address")]
    Empty,
    #[error(
        "{0:?} is not a range, a CIDR block or an address: write it like 192.0.2.10-192.0.2.50, 192.0.2.0/26 or 192.0.2.10"
    )]
    Malformed(String),
    #[error("{0:?} ends before it starts: put the lower address first")]
    Reversed(String),
    #[error("{0:?} mixes IPv4 and IPv6: list each family in its own config")]
    MixedFamilies(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddressSet {
    family: IpFamily,
    numbers: RangeInclusiveSet<u128>,
}

impl AddressSet {
    pub fn empty(family: IpFamily) -> Self {
        Self {
            family,
            numbers: RangeInclusiveSet::new(),
        }
    }

    /// The union of `entries`. Spaces and the case of IPv6 digits do not matter.
    pub fn parse<S: AsRef<str>>(entries: impl IntoIterator<Item = S>) -> Result<Self, RangeError> {
        let mut set: Option<Self> = None;
        for entry in entries {
            let entry = entry.as_ref();
            let (first, last) = bounds(entry).ok_or_else(|| RangeError::Malformed(entry.into()))?;
            let set = set.get_or_insert_with(|| Self::empty(IpFamily::of(first)));
            let (Some(first), Some(last)) = (set.number(first), set.number(last)) else {
                return Err(RangeError::MixedFamilies(entry.into()));
            };
            if first > last {
                return Err(RangeError::Reversed(entry.into()));
            }
            set.numbers.insert(first..=last);
        }
        set.ok_or(RangeError::Empty)
    }

    pub fn family(&self) -> IpFamily {
        self.family
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    /// The number of addresses. `::/0` has one more than fits, and gives `u128::MAX`.
    pub fn size(&self) -> u128 {
        self.numbers.iter().fold(0, |sum: u128, range| {
            sum.saturating_add(range.end() - range.start())
                .saturating_add(1)
        })
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.number(address)
            .is_some_and(|number| self.numbers.contains(&number))
    }

    /// Takes an address out, if it is in the set.
    pub fn remove(&mut self, address: IpAddr) {
        if let Some(number) = self.number(address) {
            self.numbers.remove(number..=number);
        }
    }

    /// The addresses that are in both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        if self.family != other.family {
            return Self::empty(self.family);
        }
        Self {
            family: self.family,
            numbers: self.numbers.intersection(&other.numbers).collect(),
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.intersection(other).is_empty()
    }

    /// The address at `index` in ascending order.
    pub fn nth(&self, mut index: u128) -> Option<IpAddr> {
        for range in self.numbers.iter() {
            let last_index = range.end() - range.start();
            if index <= last_index {
                return Some(self.address(range.start() + index));
            }
            index -= last_index + 1;
        }
        None
    }

    /// The first address at or after `start`, going round to the lowest after the highest.
    pub fn next_from(&self, start: IpAddr) -> Option<IpAddr> {
        let start = self.number(start)?;
        let later = self
            .numbers
            .overlapping(start..=u128::MAX)
            .next()
            .map(|range| start.max(*range.start()));
        later
            .map(|number| self.address(number))
            .or_else(|| self.nth(0))
    }

    /// The longest runs of consecutive addresses, in ascending order.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<IpAddr>> {
        self.numbers
            .iter()
            .map(|range| self.address(*range.start())..=self.address(*range.end()))
    }

    fn number(&self, address: IpAddr) -> Option<u128> {
        match (self.family, address) {
            (IpFamily::V4, IpAddr::V4(address)) => Some(address.to_bits().into()),
            (IpFamily::V6, IpAddr::V6(address)) => Some(address.to_bits()),
            _ => None,
        }
    }

    fn address(&self, number: u128) -> IpAddr {
        match self.family {
            // Every number in an IPv4 set came from 32 bits.
            IpFamily::V4 => Ipv4Addr::from_bits(number as u32).into(),
            IpFamily::V6 => Ipv6Addr::from_bits(number).into(),
        }
    }
}

/// One address, as people type it.
pub fn parse_address(text: &str) -> Option<IpAddr> {
    text.trim().parse().ok()
}

/// A CIDR block, or one address as a block of its own.
pub fn parse_network(text: &str) -> Option<IpNet> {
    match text.split_once('/') {
        Some((address, prefix)) => {
            IpNet::new(parse_address(address)?, prefix.trim().parse().ok()?).ok()
        }
        None => parse_address(text).map(IpNet::from),
    }
}

fn bounds(entry: &str) -> Option<(IpAddr, IpAddr)> {
    match entry.split_once('-') {
        Some((first, last)) => Some((parse_address(first)?, parse_address(last)?)),
        None => parse_network(entry).map(|block| (block.network(), block.broadcast())),
    }
}
