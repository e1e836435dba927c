//! The moves that even out groups whose machines share hosts.
//!
//! Each takes a machine from its group's fullest host to the emptiest that fits, and only if that has
//! at least two fewer. So no machine moves twice, and where all hosts fit, no fewer moves would do.

use std::cmp::Reverse;

use capve_proxmox_types::NodeName;

use crate::placement::{Migrant, PlacementFacts, Reservation};
use crate::placement::{check_movable, misplacement};
use crate::relocation::{Goal, Move};

/// Each move with its machine's place in `machines`. `reservations` are all machines of the site.
pub fn moves(
    machines: &[Migrant],
    facts: &PlacementFacts,
    mut reservations: Vec<Reservation>,
) -> Vec<(usize, Move)> {
    let anywhere = Goal {
        host: None,
        is_return: false,
        max_parallel: usize::MAX,
    };
    let is_movable = |at: &usize| check_movable(machines[*at].vm, &facts.inventory).is_ok();
    let (mut unmoved, mut moves) = (
        Vec::from_iter((0..machines.len()).filter(is_movable)),
        Vec::new(),
    );
    loop {
        let beside = |one: Migrant| {
            let vmid = one.vm.vmid();
            reservations.iter().filter(move |other| other.vmid != vmid)
        };
        let neighbours = |one: Migrant, host: &NodeName| {
            beside(one)
                .filter(|other| {
                    other.kin.is_group_of(one.group) && other.host.as_ref() == Some(host)
                })
                .count()
        };
        // Outside its allowed hosts, any move is a gain.
        let crowding =
            |one: Migrant| match misplacement(one.desired, one.record, one.vm.host().as_str(), &[])
            {
                Some(_) => usize::MAX,
                None => neighbours(one, one.vm.host()),
            };
        unmoved.sort_by_cached_key(|at| (Reverse(crowding(machines[*at])), *at));
        let next = unmoved.iter().find_map(|at| {
            let one = machines[*at];
            let chosen = one.destination(&anywhere, facts, beside(one)).ok()?;
            (neighbours(one, &chosen.to) < crowding(one)).then_some((*at, chosen))
        });
        let Some((at, chosen)) = next else {
            return moves;
        };
        let (vmid, group) = (machines[at].vm.vmid(), machines[at].group);
        reservations.retain(|other| other.vmid != vmid);
        reservations.push(Reservation::arriving(vmid, &chosen, group));
        unmoved.retain(|other| *other != at);
        moves.push((at, chosen));
    }
}
