//! What goes wrong in a run, and when. A plan and a point decide it, so a plan can be run again.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::cast::Role;
use crate::fault::{Actor, Api, Call, Fault, Mishap, Traits};
use crate::scenario::Scenario;

/// A mix stops breaking a call after this many of it, so that faults end.
const OWN_CALLS_MIXED: usize = 12;
const SHARED_CALLS_MIXED: usize = 40;
const CAST_CALLS_MIXED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Phase {
    Up,
    Down,
}

/// The `nth` time that a call is made in a phase, for one life or for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Point {
    pub call: Call,
    pub phase: Phase,
    pub life: Option<usize>,
    pub nth: usize,
}

/// The points that a run passed.
pub type Points = Vec<(Point, Traits)>;

/// One fault, at its point or at the first such call after it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shot {
    pub point: Point,
    pub fault: Fault,
}

impl Shot {
    pub fn is_due(&self, now: &Point) -> bool {
        let at = &self.point;
        (at.life, at.phase, &at.call) == (now.life, now.phase, &now.call) && at.nth <= now.nth
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Trouble {
    Clean,
    Shots(Vec<Shot>),
    /// Faults and outside actors, drawn from this seed.
    Mix(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub scenario: Scenario,
    pub lives: usize,
    pub trouble: Trouble,
    #[serde(default)]
    pub cast: Vec<Role>,
}

impl Plan {
    pub fn has(&self, role: Role) -> bool {
        self.cast.contains(&role)
    }

    /// That of a mix.
    pub fn seed(&self) -> u64 {
        match self.trouble {
            Trouble::Mix(seed) => seed,
            Trouble::Clean | Trouble::Shots(_) => 0,
        }
    }

    /// Whether a new machine must get a VMID that was just freed, where a late request finds it.
    /// Then no stranger may take one.
    pub fn has_no_spare_vmid(&self) -> bool {
        self.has(Role::Latecomer) && self.seed().is_multiple_of(2)
    }

    /// The first two thirds of the lives start together. Half of those then make way for the rest.
    pub fn first_wave(&self) -> usize {
        self.lives - self.lives / 3
    }

    /// The size of the machines' range. With spares, it holds each machine and a stranger for each.
    pub fn vmids(&self) -> usize {
        let machines = match self.has_no_spare_vmid() {
            true => self.first_wave(),
            false => 2 * self.lives,
        };
        // A pool has as many spares as the first wave, and as many on their way out.
        machines + 2 * self.first_wave() * usize::from(self.scenario == Scenario::Warm)
    }

    /// What a role does to one life.
    fn actors(&self, role: Role) -> &'static [Actor] {
        use Actor::*;
        match role {
            _ if !self.has(role) => &[],
            Role::Copier if self.scenario == Scenario::Image => {
                &[CopiesMachine, CopiesImage, CopiesTombstone, CopiesImage]
            }
            Role::Copier => &[CopiesMachine, CopiesTombstone, CopiesMachine],
            Role::Cloner => &[Clones, RestoresInstead, RestoresBeside, RestoresInstead],
            Role::Ailments => &[
                BacksUp,
                CorosyncStops,
                Hibernates,
                HostHangs,
                FailsInHa,
                ListingsFail,
                UploadsCutOff,
            ],
            Role::Restorer | Role::Latecomer => &[],
        }
    }

    /// What the cast does to a life at rest. Each role takes every other life, and goes through all
    /// that it can do.
    pub fn cast_at_rest(&self, life: usize) -> impl Iterator<Item = Actor> {
        self.cast.iter().filter_map(move |role| {
            let place = life + draw(self.seed(), ("at rest", role));
            pick(place / 2, self.actors(*role)).filter(|_| place.is_multiple_of(2))
        })
    }

    /// What befalls a life's VM just before its Machine is deleted.
    pub fn cast_at_deletion(&self, life: usize) -> Option<Actor> {
        let special = match self.scenario {
            Scenario::Migration => Actor::Replicates,
            scenario if scenario.uses_ha() => Actor::FailsInHa,
            _ => Actor::ListingsFail,
        };
        let actors = [
            Some(special),
            None,
            Some(Actor::Hibernates),
            None,
            Some(Actor::BacksUp),
            None,
        ];
        let place = life + draw(self.seed(), "at deletion");
        pick(place, &actors)?.filter(|_| self.has(Role::Ailments))
    }

    /// What the cast does at a point.
    pub fn cast_at(&self, point: &Point) -> Option<Mishap> {
        let (seed, call) = (self.seed(), &point.call);
        let one_in = |count, role| draw(seed, (role, point)).is_multiple_of(count);
        let roll = draw(seed, ("cast", point));
        if point.nth > CAST_CALLS_MIXED || call.api != Api::Proxmox {
            return None;
        }
        let rarity = if call.is_stop() || call.is_destroy() {
            3
        } else {
            12
        };
        if self.has(Role::Latecomer) && call.is_write() && one_in(rarity, Role::Latecomer) {
            let faults = [Fault::Late, Fault::Late, Fault::Late, Fault::CrashLate];
            return pick(roll, &faults).map(Mishap::Fault);
        }
        let mut roles = self.cast.iter().filter(|_| point.life.is_some());
        let role =
            roles.find(|role| one_in(if **role == Role::Ailments { 25 } else { 60 }, **role))?;
        pick(roll, self.actors(*role)).map(Mishap::Actor)
    }
}

/// A number that depends on nothing but the seed and the question.
pub fn draw(seed: u64, question: impl std::fmt::Debug) -> usize {
    let digest = Sha256::digest(format!("{seed} {question:?}"));
    let bytes = digest.iter().take(4);
    bytes.fold(0, |number, byte| number << 8 | usize::from(*byte))
}

pub fn pick<T: Copy>(roll: usize, choices: &[T]) -> Option<T> {
    choices.get(roll.checked_rem(choices.len())?).copied()
}

/// What a mix does at a point. Each seed makes a few calls break often, so that faults pile up on
/// one step and reach the calls that only recovery makes.
pub fn mixed(seed: u64, point: &Point) -> Option<Mishap> {
    let limit = match point.life {
        Some(_) => OWN_CALLS_MIXED,
        None => SHARED_CALLS_MIXED,
    };
    if point.call.is_create() && point.nth <= 6 && draw(seed, point).is_multiple_of(4) {
        return Some(Mishap::Actor(Actor::TakesVmid));
    }
    let is_hot = point.nth <= 3 && draw(seed, ("hot", &point.call)).is_multiple_of(8);
    let chances = match (point.nth <= limit, is_hot) {
        (false, _) => 0,
        (true, true) => 35,
        (true, false) if point.call.api == Api::Proxmox => 7,
        (true, false) => 3,
    };
    // Two seeds in ten bring a storm. The rest leave capve room to get on between faults.
    let out_of = if seed % 10 < 2 { 100 } else { 400 };
    if draw(seed, ("whether", point)) % out_of >= chances {
        return None;
    }
    let roll = draw(seed, ("which", point));
    if point.life.is_some() && draw(seed, ("actor", point)).is_multiple_of(3) {
        return pick(roll, &actors_at(Some(&point.call))).map(Mishap::Actor);
    }
    let traits = Traits {
        starts_task: point.call.api == Api::Proxmox && point.call.is_write(),
        repeated: point.call.lags(),
    };
    // A crash hits every life at once, so it comes at half the rate.
    let may_crash = draw(seed, ("crash", point)).is_multiple_of(2);
    let fits = |fault: &Fault| {
        fault.misfit(&point.call, traits).is_none()
            && (may_crash || !fault.is_crash())
            && fault.column() != Fault::Late
    };
    let faults: Vec<_> = Fault::ALL.into_iter().filter(fits).collect();
    pick(roll, &faults).map(Mishap::Fault)
}

/// Who may act at a call, or while the machine is at rest.
///
/// A stranger arrives only ahead of a lookup or a clone. Proxmox cannot make a stop or a destroy
/// conditional, so no client is safe from one that arrives between its check and its write.
pub fn actors_at(call: Option<&Call>) -> Vec<Actor> {
    use Actor::*;
    let mut actors = [Migrates, Renames, Stops, Locks, Protects].repeat(2);
    actors.extend([Deletes, HostDown, HostCutOff, QuorumLost]);
    match call {
        Some(call) if call.is_clone() => actors.extend([TakesVmid; 20]),
        Some(call) if call.is_lookup() => actors.extend([TakesVmid, Replaces].repeat(6)),
        Some(_) => {}
        None => actors.push(Replaces),
    }
    actors
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(seed: u64) -> Vec<Option<Mishap>> {
        let call = Call::new(Api::Proxmox, "POST", "/nodes/{node}/qemu/{vmid}/clone");
        let points = (0..200).map(|index| Point {
            call: call.clone(),
            phase: Phase::Up,
            life: Some(index / 20),
            nth: index % 20 + 1,
        });
        points.map(|point| mixed(seed, &point)).collect()
    }

    #[test]
    fn a_seed_gives_one_schedule_whose_faults_end() {
        assert_eq!(schedule(1), schedule(1));
        assert_ne!(schedule(1), schedule(2));
        for life in schedule(1).chunks(20) {
            assert!(life[OWN_CALLS_MIXED..].iter().all(Option::is_none));
        }
    }
}
