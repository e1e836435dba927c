//! Which VMs an anti-affinity rule may hold.

use std::collections::BTreeSet;

use capve_plan::separation::{HaRules, Hosts, Peer};
use capve_proxmox_types::{HaRule, HaSeparation, NodeName};
use proptest::prelude::*;

use crate::support::*;

fn hosts() -> [NodeName; 5] {
    std::array::from_fn(|at| parse(&format!("pve{at}")))
}

fn peers(places: &[usize]) -> (Vec<Peer>, HaRules) {
    let peers = Vec::from_iter((100..).zip(places).map(|(vmid, at)| Peer {
        vmid: id(vmid),
        host: hosts()[*at].clone(),
    }));
    let managed = peers.iter().map(|peer| peer.vmid).collect();
    (
        peers,
        HaRules {
            managed,
            ..HaRules::default()
        },
    )
}

#[test]
fn the_rule_steers_one_recovery_and_holds_up_no_second() {
    let (all, (peers, mut rules)) = (hosts(), peers(&[0, 1, 2, 3]));
    rules.separation = Some(HaSeparation {
        name: parse("apart"),
        vms: rules.managed.clone(),
        digest: None,
    });
    let members = |down: usize| {
        let hosts = Hosts {
            down: all[..down].iter().collect(),
            usable: all[down..].iter().collect(),
        };
        Vec::from_iter(rules.members(&peers, &hosts).into_iter().map(u32::from))
    };
    assert_eq!(members(1), [100, 101, 102, 103]);
    assert_eq!(members(2), [100, 102, 103]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_member_is_alone_and_has_a_spare_host_that_it_is_allowed(
        machines in prop::collection::vec((0..5_usize, prop::collection::btree_set(0..5_usize, 1..=5)), 0..7),
        usable in prop::collection::btree_set(0..5_usize, 0..=5),
    ) {
        let (all, (peers, mut rules)) = (hosts(), peers(&Vec::from_iter(machines.iter().map(|(at, _)| *at))));
        for (peer, (_, allowed)) in peers.iter().zip(&machines) {
            let nodes = allowed.iter().map(|at| (all[*at].clone(), None)).collect();
            rules.confinements.push(HaRule { name: parse("own"), nodes, vms: [peer.vmid].into(), containers: [].into(), strict: true, comment: None, digest: None });
        }
        let hosts = Hosts { usable: usable.iter().map(|at| &all[*at]).collect(), down: [].into() };
        let members = rules.members(&peers, &hosts);
        let held = Vec::from_iter(peers.iter().zip(&machines).filter(|(peer, _)| members.contains(&peer.vmid)).map(|(_, machine)| machine));
        let taken = BTreeSet::from_iter(held.iter().map(|(at, _)| *at));
        prop_assert!(taken.len() == held.len() && held.len() != 1 && taken.is_subset(&usable));
        for (_, allowed) in held {
            prop_assert!(!(&(allowed & &usable) - &taken).is_empty());
        }
    }
}
