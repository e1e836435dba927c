//! A site is one Proxmox cluster or lone host, with all that its machines share, whichever token
//! they come with.

mod liveness;
mod poller;
mod queues;
mod tasks;

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use capve_plan::Record;
use capve_plan::reservation::{Entry, Reservations};
use capve_plan::site::SiteId;
use capve_proxmox::{Endpoint, Settings, Trust, VmId};
use parking_lot::Mutex;

pub use self::poller::{News, Subscribers};
pub(crate) use self::poller::{Poller, View};
pub use self::queues::{Permit, StorageQueues, Wake};
pub use self::tasks::{Progress, Task};
use crate::clock::Clock;

/// The URLs of a site, and which certificates are accepted there.
type Address = (BTreeSet<Endpoint>, Trust);

pub struct Site {
    pub clock: Clock,
    origin: Instant,
    pub queues: StorageQueues,
    reservations: Mutex<Reservations>,
    pollers: Mutex<Vec<(Address, Weak<Poller>)>>,
}

impl Site {
    pub fn new(clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            clock,
            origin: Instant::now(),
            queues: StorageQueues::default(),
            reservations: Mutex::default(),
            pollers: Mutex::default(),
        })
    }

    /// Runs `change` with the site's time. The lock lets fifty machines that arrive at once see each
    /// other's choices.
    pub fn reserve<T>(&self, change: impl FnOnce(&mut Reservations, Duration) -> T) -> T {
        change(
            &mut self.reservations.lock(),
            self.clock.elapsed(self.origin),
        )
    }

    pub fn note_freed(&self, vmid: VmId) {
        self.reserve(|all, now| all.note_freed(vmid, now));
    }

    /// Any server can claim to be this site, and one tenant's must not feed another's inventory. So
    /// only those who name the same address share a poller.
    pub(crate) fn poller(self: &Arc<Self>, settings: &Settings) -> Arc<Poller> {
        let endpoints = settings.endpoints.iter().cloned().collect();
        let address = (endpoints, settings.tls.clone());
        let mut pollers = self.pollers.lock();
        pollers.retain(|(_, poller)| poller.strong_count() > 0);
        let known = pollers.iter().find(|(known, _)| *known == address);
        known
            .and_then(|(_, poller)| poller.upgrade())
            .unwrap_or_else(|| {
                let site = self.clone();
                let poller = Poller::start(self.clock, Box::new(move |vmid| site.note_freed(vmid)));
                pollers.push((address, Arc::downgrade(&poller)));
                poller
            })
    }
}

/// The sites of one manager. None is forgotten, for what has been learnt of its storages.
#[derive(Default)]
pub struct Sites(Mutex<Vec<(SiteId, Arc<Site>)>>);

impl Sites {
    pub fn get(&self, id: &SiteId, clock: Clock) -> Arc<Site> {
        let mut sites = self.0.lock();
        // An exact match goes before one by names alone.
        let matches = sites.iter_mut().filter(|(known, _)| known.may_be(id));
        if let Some((known, site)) =
            matches.min_by_key(|(known, _)| known.0.authority != id.0.authority)
        {
            // From now on a namesake with another authority is another site.
            known.0.authority = known.0.authority.take().or_else(|| id.0.authority.clone());
            return site.clone();
        }
        let site = Site::new(clock);
        sites.push((id.clone(), site.clone()));
        site
    }

    /// Takes in what a stored VM may reserve on `home`. See [`Reservations::enter`].
    pub fn enter(&self, home: &Site, record: &Record, entry: Option<Entry>, has_access: bool) {
        // A VM is on one site, so what it had on another runs out.
        for (_, site) in self.0.lock().iter() {
            if !std::ptr::eq(&**site, home) || entry.is_none() {
                site.reserve(|all, now| all.let_lapse(record, now));
            }
        }
        if let Some(entry) = entry {
            home.reserve(|all, now| all.enter(record, entry, has_access, now));
        }
    }

    /// Ends the reservation of the record with this namespace and name.
    pub fn release(&self, namespace: &str, name: &str) {
        for (_, site) in self.0.lock().iter() {
            site.reserve(|all, _| all.remove(namespace, name));
        }
    }
}
