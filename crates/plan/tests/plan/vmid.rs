//! The choice of a VMID.

use capve_api::VmIdRange;
use capve_plan::Reason;
use capve_plan::vmid::{Use, choose, range};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

#[test]
fn the_range_is_the_machines_own_or_grows_with_the_guests_within_the_datacenters() {
    let datacenter = 100..=5000;
    assert_eq!(range(None, &datacenter, 0), 100..=999);
    assert_eq!(range(None, &datacenter, 1000), 100..=4099);
    assert_eq!(range(None, &datacenter, usize::MAX), datacenter);
    let own = VmIdRange {
        start: 7000,
        end: 7001,
    };
    assert_eq!(range(Some(&own), &datacenter, 1000), 7000..=7001);
}

#[test]
fn the_csi_plugins_id_is_never_taken() {
    let chosen = choose(9999..=9999, 0, |_| Use::Free);
    assert_problem(chosen, Reason::VmIdUnavailable, "from 9999 to 9999");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_choice_is_in_the_range_and_as_free_as_any(
        start in select(vec![100_u32, 9996, 999_999_992]),
        uses in vec(select(vec![Use::Free, Use::JustFreed, Use::Taken]), 1..8),
        random: u32,
    ) {
        let ids = start..=start + uses.len() as u32 - 1;
        let use_of = |vmid: u32| if vmid == 9999 { Use::Taken } else { uses[(vmid - start) as usize] };
        let on_offer = |wanted: &Use| ids.clone().any(|vmid| use_of(vmid) == *wanted);
        let best = [Use::Free, Use::JustFreed].into_iter().find(on_offer);
        let chosen = choose(ids, random, |vmid| uses[(vmid.get() - start) as usize]);
        prop_assert_eq!(chosen.ok().map(|vmid| use_of(vmid.get())), best);
    }
}
