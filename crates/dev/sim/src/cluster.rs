//! What all listeners, tasks and handles of one simulator share.

use std::collections::HashMap;
use std::future::Future;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::faults::Faults;
use crate::http::Identity;
use crate::locks::Locks;
use crate::model::World;
use crate::timings::Clock;
use crate::{Config, Request, Result};

pub struct Cluster {
    world: Mutex<World>,
    pub clock: Clock,
    pub identity: Identity,
    pub locks: Locks,
    pub faults: Mutex<Faults>,
    pub log: Mutex<Vec<Request>>,
    pub record_replies: bool,
    /// The last answer to each GET, for stale reads.
    pub last_answers: Mutex<HashMap<String, (u16, String, Bytes)>>,
    pub runtime: Handle,
    /// Cancelled when the simulator stops.
    pub alive: CancellationToken,
}

impl Cluster {
    pub fn new(config: &Config) -> Result<Self> {
        let clock = Clock::new(config.time_scale);
        Ok(Self {
            world: Mutex::new(World::new(config, clock)),
            clock,
            identity: Identity::generate()?,
            locks: Locks::default(),
            faults: Mutex::default(),
            log: Mutex::default(),
            record_replies: config.record_replies,
            last_answers: Mutex::default(),
            runtime: Handle::current(),
            alive: CancellationToken::new(),
        })
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock();
        world.publish_statistics_if_due();
        world
    }

    /// Runs work in the background until it ends or `alive` is cancelled.
    pub fn spawn(&self, alive: CancellationToken, work: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(async move {
            tokio::select! {
                biased;
                () = alive.cancelled() => {}
                () = work => {}
            }
        });
    }

    /// Completes an entry of the request log.
    pub fn note(&self, index: usize, edit: impl FnOnce(&mut Request)) {
        if let Some(request) = self.log.lock().get_mut(index) {
            edit(request);
        }
    }
}
