//! Turns clean runs into shots: every fault that fits, at every call that they made.

use std::collections::{BTreeMap, BTreeSet};

use crate::fault::{Api, Fault};
use crate::plan::{Phase, Plan, Point, Points, Shot, Trouble, draw};
use crate::scenario::Scenario;

/// Calls that serve all machines are polls and watches, whose number is a matter of time.
const SHARED_CALLS_BROKEN: usize = 2;
const SHARED_SHOTS_PER_RUN: usize = 20;
/// Enough for one to be replaced.
pub const FEWEST_LIVES: usize = 3;

/// A shot whose point has life 0 if it is for any one life.
pub type Turn = (Scenario, Shot);

/// Every turn, in an order that the seed gives. Any start of it has all faults alike, each at as
/// many calls as it can.
pub fn all(seed: u64, clean: &BTreeMap<Scenario, Vec<Points>>) -> Vec<Turn> {
    let mut turns = Vec::new();
    let mut known = BTreeSet::new();
    for (scenario, runs) in clean {
        for (point, traits) in runs.iter().flatten() {
            let point = Point {
                life: point.life.map(|_| 0),
                ..point.clone()
            };
            // Templates and spares belong to no life, but are made in steps as machines are.
            let call = &point.call;
            let is_step = point.life.is_some()
                || (matches!(scenario, Scenario::Image | Scenario::Warm)
                    && (call.is_write() || call.is_lookup()));
            // A call that goes to each host in turn is repeated only later, and its stale read
            // waits for that.
            let is_late = !is_step && point.nth > SHARED_CALLS_BROKEN;
            let point = Point {
                nth: if is_late {
                    SHARED_CALLS_BROKEN
                } else {
                    point.nth
                },
                ..point.clone()
            };
            // Polls, claims and the like are the same in every scenario that has them.
            let varies =
                is_step && (call.api == Api::Proxmox || call.target.starts_with("proxmox"));
            let faults = Fault::ALL.into_iter();
            for fault in faults.filter(|fault| !is_late || *fault == Fault::Stale) {
                // A read changes nothing, so a fault after it is no other than one before it.
                let is_repeat = matches!(fault, Fault::CrashAfter | Fault::FailedAfter)
                    && !call.is_write()
                    && point.nth > 1;
                let key = (varies.then_some(*scenario), point.clone(), fault);
                if !is_repeat && fault.misfit(call, *traits).is_none() && known.insert(key) {
                    let point = point.clone();
                    turns.push((*scenario, Shot { point, fault }));
                }
            }
        }
    }
    turns.sort_by_cached_key(|turn| draw(seed, turn));
    let mut earlier = BTreeMap::new();
    turns.sort_by_cached_key(|(_, shot)| {
        let cell = (shot.point.call.clone(), shot.fault.column());
        *earlier.entry(cell).and_modify(|n| *n += 1).or_insert(0)
    });
    let mut earlier = BTreeMap::new();
    turns.sort_by_cached_key(|(_, shot)| {
        let column = shot.fault.column();
        *earlier.entry(column).and_modify(|n| *n += 1).or_insert(0)
    });
    turns
}

/// Deals turns out to runs of at most `lives`. A life gets one on its way up and one on its way down.
pub fn plans(turns: &[Turn], lives: usize) -> Vec<Plan> {
    let scenarios: BTreeSet<_> = turns.iter().map(|(scenario, _)| *scenario).collect();
    let mut plans = Vec::new();
    for scenario in scenarios {
        let [up, down, shared] = [Some(Phase::Up), Some(Phase::Down), None].map(|own| {
            let shots = turns.iter().filter(|(its, Shot { point, .. })| {
                *its == scenario && point.life.map(|_| point.phase) == own
            });
            shots.map(|(_, shot)| shot).collect::<Vec<_>>()
        });
        let runs = up.len().max(down.len()).div_ceil(lives);
        let runs = runs.max(shared.len().div_ceil(SHARED_SHOTS_PER_RUN));
        for run in 0..runs {
            let mut shots = Vec::new();
            for pile in [&up, &down, &shared] {
                let share = pile.iter().skip(run).step_by(runs).enumerate();
                shots.extend(share.map(|(life, shot)| {
                    let mut shot = Shot::clone(shot);
                    shot.point.life = shot.point.life.map(|_| life);
                    shot
                }));
            }
            let needed = shots.iter().filter_map(|shot| Some(shot.point.life? + 1));
            plans.push(Plan {
                scenario,
                lives: needed.fold(FEWEST_LIVES, usize::max),
                trouble: Trouble::Shots(shots),
                cast: Vec::new(),
            });
        }
    }
    plans
}

/// The turns of a run that did not fire.
pub fn missed(plan: &Plan, fired: &[Shot]) -> Vec<Turn> {
    let Trouble::Shots(shots) = &plan.trouble else {
        return Vec::new();
    };
    let missed = shots.iter().filter(|shot| !fired.contains(shot));
    missed.map(|shot| (plan.scenario, shot.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::{Call, Traits};

    #[test]
    fn a_shared_call_that_is_first_repeated_late_gets_one_stale_read() {
        let points = (1..=6).map(|nth| {
            let point = Point {
                call: Call::new(Api::Proxmox, "GET", "/nodes/{node}/network"),
                phase: Phase::Up,
                life: None,
                nth,
            };
            let traits = Traits {
                starts_task: false,
                repeated: nth > 3,
            };
            (point, traits)
        });
        let turns = all(1, &[(Scenario::Linked, vec![points.collect()])].into());
        let stale = turns.iter().filter(|(_, shot)| shot.fault == Fault::Stale);
        assert_eq!(stale.count(), 1);
    }
}
