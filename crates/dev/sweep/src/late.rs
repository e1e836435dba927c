//! Writes that Proxmox carries out long after their sender has had an error, or has died.

use std::collections::BTreeMap;

use capve_sim::Request;

use crate::cast::Role;
use crate::history;
use crate::plan::{Shot, draw, pick};
use crate::stage::Stage;

/// In simulated seconds. capve allows for 60; the rest is for a timer that fires late.
const DELAYS: [f64; 5] = [3.0, 12.0, 30.0, 45.0, 55.0];
/// For the task that a request starts.
pub const SETTLING: f64 = 3.0;

/// The late requests of a run, by their place in the simulator's log.
#[derive(Default)]
pub struct Late(BTreeMap<usize, Delayed>);

pub struct Delayed {
    pub lands: f64,
    /// The incarnation of the VM that stood at its VMID when it was sent.
    pub meant_for: Option<u64>,
    pub life: Option<usize>,
}

impl Late {
    pub fn get(&self, request: &Request) -> Option<&Delayed> {
        self.0.get(&request.index)
    }

    /// When a request took effect, late or not.
    pub fn landing(&self, request: &Request) -> f64 {
        self.get(request).map_or(request.at, |late| late.lands)
    }

    pub fn is_under_way(&self, now: f64) -> bool {
        self.under_way(now).next().is_some()
    }

    pub fn is_under_way_for(&self, life: usize, now: f64) -> bool {
        self.under_way(now).any(|late| late.life == Some(life))
    }

    fn under_way(&self, now: f64) -> impl Iterator<Item = &Delayed> {
        (self.0.values()).filter(move |late| now < late.lands + SETTLING)
    }
}

/// Notes that `request` lands late, and returns by how many simulated seconds.
pub fn delay(stage: &Stage, request: &Request, life: Option<usize>, shot: &Shot) -> f64 {
    let sim = &stage.world.sim;
    let mut seconds = pick(draw(stage.plan.seed(), shot), &DELAYS).unwrap_or_default();
    // It may then have to wait for a worker that lists a slow pool.
    if stage.plan.has(Role::Ailments) {
        seconds = seconds.min(45.0);
    }
    let delayed = Delayed {
        lands: sim.now() + seconds,
        meant_for: (request.vmid.and_then(|vmid| sim.vm(vmid))).map(|vm| vm.incarnation),
        life,
    };
    stage.late.lock().0.insert(request.index, delayed);
    stage.note(life, format!("{} lands in {seconds} s", request.path));
    if request.route.ends_with("/upload") {
        stage.spawn(|stage| async move {
            stage.sleep(seconds + SETTLING).await;
            let retired = stage.life(life).filter(|life| life.facts().said_retired);
            retired.inspect(|life| history::check_seed_is_gone(&stage, life));
        });
    }
    seconds
}
