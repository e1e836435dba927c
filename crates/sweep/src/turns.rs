//! Turns clean runs into shots: every fault that fits, at every call that they made.

use std::collections::{BTreeMap, BTreeSet};

use crate::fault::{Fault, Traits};
use crate::plan::{Plan, Point, Shot, Trouble, draw};
use crate::scenario::Scenario;

/// Calls that serve all machines are polls and watches, whose number is a matter of time.
const SHARED_CALLS_BROKEN: usize = 2;
const SHARED_SHOTS_PER_RUN: usize = 12;

/// A shot whose point has life 0 if it is for any one life.
pub type Turn = (Scenario, Shot);

/// Every turn, in an order that the seed gives. Any start of it covers as many cells as it can.
pub fn all(seed: u64, clean: &BTreeMap<Scenario, Vec<(Point, Traits)>>) -> Vec<Turn> {
    let mut turns = Vec::new();
    let mut known = BTreeSet::new();
    for (scenario, points) in clean {
        for (point, traits) in points {
            let point = Point {
                life: point.life.map(|_| 0),
                ..point.clone()
            };
            // Templates belong to no life, but are made in steps as machines are.
            let call = &point.call;
            let is_step = point.life.is_some()
                || (*scenario == Scenario::Image && (call.is_write() || call.is_lookup()));
            if !is_step && point.nth > SHARED_CALLS_BROKEN {
                continue;
            }
            for fault in Fault::ALL {
                // A shared call is the same in every scenario that makes it.
                let key = (is_step.then_some(*scenario), point.clone(), fault);
                if fault.misfit(&point.call, *traits).is_none() && known.insert(key) {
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
    turns
}

/// Deals turns out to runs of at most `lives`, one turn to a life.
pub fn plans(turns: &[Turn], lives: usize) -> Vec<Plan> {
    const FEWEST_LIVES: usize = 3;
    let scenarios: BTreeSet<_> = turns.iter().map(|(scenario, _)| *scenario).collect();
    let mut plans = Vec::new();
    for scenario in scenarios {
        let shots = turns.iter().filter(|turn| turn.0 == scenario);
        let (own, shared): (Vec<_>, Vec<_>) = shots
            .map(|(_, shot)| shot.clone())
            .partition(|shot| shot.point.life.is_some());
        let runs = (own.len().div_ceil(lives)).max(shared.len().div_ceil(SHARED_SHOTS_PER_RUN));
        for run in 0..runs {
            let share = |shots: &[Shot]| -> Vec<_> {
                shots.iter().skip(run).step_by(runs).cloned().collect()
            };
            let mut shots = share(&own);
            for (life, shot) in shots.iter_mut().enumerate() {
                shot.point.life = Some(life);
            }
            let lives = shots.len().max(FEWEST_LIVES);
            shots.extend(share(&shared));
            plans.push(Plan {
                scenario,
                lives,
                trouble: Trouble::Shots(shots),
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
