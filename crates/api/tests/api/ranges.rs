//! Address sets, against a plain set of addresses.

use std::{collections::BTreeSet, net::IpAddr};

use capve_api::ranges::{AddressSet, RangeError};
use proptest::{collection::vec, prelude::*};

use crate::seeded;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn host(number: u8) -> IpAddr {
    [192, 0, 2, number].into()
}

#[test]
fn spaces_and_case_do_not_matter() {
    let typed = AddressSet::parse([" 2001:DB8::A - 2001:DB8::F ", "2001:db8::10 / 124"]);
    assert_eq!(typed, AddressSet::parse(["2001:db8::a-2001:db8::1f"]));
    assert_eq!(typed.unwrap().size(), 22);
}

#[test]
fn bad_entries_are_named() {
    assert_eq!(AddressSet::parse([""; 0]), Err(RangeError::Empty));
    for entry in ["", "192.0.2", "192.0.2.1-", "192.0.2.1-5", "192.0.2.0/33"] {
        assert_eq!(
            AddressSet::parse([entry]),
            Err(RangeError::Malformed(entry.into()))
        );
    }
    assert!(matches!(
        AddressSet::parse(["192.0.2.9-192.0.2.1"]),
        Err(RangeError::Reversed(_))
    ));
    assert!(matches!(
        AddressSet::parse(["192.0.2.1-::1"]),
        Err(RangeError::MixedFamilies(_))
    ));
    assert_eq!(
        AddressSet::parse(["192.0.2.1", "::1"]),
        Err(RangeError::MixedFamilies("::1".into()))
    );
}

#[test]
fn the_whole_address_space_is_a_set_like_any_other() {
    let last = ip("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff");
    let mut all = AddressSet::parse(["::/0"]).unwrap();
    assert_eq!((all.size(), all.nth(u128::MAX)), (u128::MAX, Some(last)));
    all.remove(last);
    assert_eq!(all.next_from(last), Some(ip("::")));
    assert_eq!(
        AddressSet::parse(["2001:db8::/64"]).unwrap().size(),
        1 << 64
    );
}

#[test]
fn families_never_meet() {
    let (v4, v6) = (
        AddressSet::parse(["0.0.0.0/0"]).unwrap(),
        AddressSet::parse(["::/0"]).unwrap(),
    );
    assert!(!v4.overlaps(&v6) && !v4.contains(ip("::1")) && v6.next_from(host(1)).is_none());
}

fn set_and_model() -> impl Strategy<Value = (AddressSet, BTreeSet<IpAddr>)> {
    vec((any::<u8>(), 0..20u8), 1..6).prop_map(|ranges| {
        let ranges = ranges
            .into_iter()
            .map(|(first, more)| first..=first.saturating_add(more));
        let entries = ranges
            .clone()
            .map(|range| format!("{}-{}", host(*range.start()), host(*range.end())));
        (
            AddressSet::parse(entries).unwrap(),
            ranges.flatten().map(host).collect(),
        )
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_set_agrees_with_its_enumeration(
        (mut set, mut model) in set_and_model(),
        (other, other_model) in set_and_model(),
        removed: u8,
        probe: u8,
    ) {
        set.remove(host(removed));
        model.remove(&host(removed));
        prop_assert_eq!(set.size(), model.len() as u128);
        prop_assert_eq!(set.contains(host(probe)), model.contains(&host(probe)));
        prop_assert_eq!(set.nth(probe.into()), model.iter().nth(probe.into()).copied());
        prop_assert_eq!(set.next_from(host(probe)), model.range(host(probe)..).next().or(model.first()).copied());
        prop_assert_eq!(set.intersection(&other).size(), model.intersection(&other_model).count() as u128);
    }

    #[test]
    fn any_text_is_an_error_or_a_set_with_addresses(text in "[0-9a-fA-F:./ -]{0,12}|\\PC{0,12}") {
        prop_assert!(!AddressSet::parse([text]).is_ok_and(|set| set.is_empty()));
    }
}
