//! The migrations on one site: how many are under way, and the room that each holds on its target.

use std::collections::BTreeMap;
use std::time::Duration;

use capve_proxmox_types::NodeName;

use super::{HOLD, Path};
use crate::Inventory;
use crate::placement::Reservation;

#[derive(Clone, Debug)]
pub(super) struct Arrival {
    pub from: NodeName,
    pub reservation: Reservation,
    pub backing: Backing,
}

/// What the machine's status says to the move in its record, which anyone may have written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Backing {
    /// It shows a VM.
    Vm,
    /// It is empty, as after a restore.
    Unreported,
    NoVm,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// No record shows it yet. It lapses at this time.
    Chosen(Duration),
    Recorded,
    /// Its room is held until the machine's status shows the new host, or until this time.
    Ended(Duration),
}

#[derive(Debug, Default)]
pub(super) struct Moves(BTreeMap<Path, (Arrival, Stage)>);

impl Moves {
    pub fn hold(&mut self, path: Path, arrival: Arrival, now: Duration) {
        self.0.insert(path, (arrival, Stage::Chosen(now + HOLD)));
    }

    /// Takes in what a stored machine on `host` says.
    pub fn enter(
        &mut self,
        path: &Path,
        recorded: Option<Arrival>,
        host: &Option<NodeName>,
        now: Duration,
    ) {
        match (recorded, self.0.get_mut(path)) {
            (Some(arrival), known) => match (arrival.backing, known) {
                (Backing::Vm, _) => drop(self.0.insert(path.clone(), (arrival, Stage::Recorded))),
                (Backing::Unreported, None) => self.hold(path.clone(), arrival, now),
                // A move that is known goes on, whatever became of the status.
                _ => {}
            },
            (None, Some((arrival, _))) if arrival.reservation.host == *host => self.remove(path),
            (None, Some((_, stage @ Stage::Recorded))) => *stage = Stage::Ended(now + HOLD),
            (None, _) => {}
        }
    }

    pub fn remove(&mut self, path: &Path) {
        self.0.remove(path);
    }

    /// One from a host that is down may never end, and holds up no other.
    pub fn under_way(&self, beside: &Path, inventory: &Inventory, now: Duration) -> usize {
        let counts = |(arrival, stage): &&(Arrival, Stage)| {
            !matches!(stage, Stage::Ended(_)) && !inventory.is_down(&arrival.from)
        };
        self.current(beside, now).filter(counts).count()
    }

    pub fn reservations(&self, beside: &Path, now: Duration) -> impl Iterator<Item = &Reservation> {
        self.current(beside, now)
            .map(|(arrival, _)| &arrival.reservation)
    }

    fn current(&self, beside: &Path, now: Duration) -> impl Iterator<Item = &(Arrival, Stage)> {
        let others = self.0.iter().filter(move |(path, _)| *path != beside);
        others
            .map(|(_, held)| held)
            .filter(move |(_, stage)| match stage {
                Stage::Chosen(until) | Stage::Ended(until) => now < *until,
                Stage::Recorded => true,
            })
    }
}
