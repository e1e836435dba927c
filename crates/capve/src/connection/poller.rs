//! Keeps the inventory of one Proxmox cluster, at a cost that does not grow with its machines.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use capve_plan::{Inventory, Problem, Reason, diagnose};
use capve_proxmox::{Client, HostStatus, NodeName, Permissions, Resources, VmId};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{News, Subscribers};
use crate::clock::Clock;

/// As often as Proxmox's statistics change.
const PERIOD: Duration = Duration::from_secs(10);
/// One failed poll would rewrite the status of every machine, so a second comes first.
const SECOND_TRY: Duration = Duration::from_secs(2);
const PRIVILEGES_PERIOD: Duration = Duration::from_mins(5);
/// Sooner while a machine may be waiting for a privilege.
const GRANT_PERIOD: Duration = Duration::from_secs(25);
/// Proxmox keeps a guest's statistics for five minutes.
const JUST_FREED: Duration = Duration::from_mins(10);

type Latest = Option<Result<Arc<Inventory>, Problem>>;

pub(super) struct Poller {
    client: Client,
    site: String,
    clock: Clock,
    subscribers: Subscribers,
    latest: watch::Sender<Latest>,
    /// Hosts that the cluster calls online, but that calls do not reach.
    silent: Mutex<BTreeSet<NodeName>>,
    freed: Mutex<HashMap<VmId, Instant>>,
    permissions: Mutex<Option<Permissions>>,
}

impl Poller {
    pub fn start(
        client: Client,
        site: String,
        clock: Clock,
        subscribers: Subscribers,
    ) -> Arc<Self> {
        let poller = Arc::new(Self {
            client,
            site,
            clock,
            subscribers,
            latest: watch::Sender::new(None),
            silent: Mutex::default(),
            freed: Mutex::default(),
            permissions: Mutex::default(),
        });
        tokio::spawn(Self::run(Arc::downgrade(&poller), clock));
        poller
    }

    pub fn latest(&self) -> Latest {
        self.latest.borrow().clone()
    }

    pub async fn first(&self) -> Result<Arc<Inventory>, Problem> {
        let mut latest = self.latest.subscribe();
        let found = latest
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|latest| latest.clone());
        found.unwrap_or_else(|| {
            Err(Problem::new(
                Reason::ProxmoxError,
                "the connection was closed",
            ))
        })
    }

    /// Counts `host` as down until a poll reaches it.
    pub fn suspect(&self, host: &NodeName) {
        if self.silent.lock().insert(host.clone())
            && let Some(Ok(inventory)) = self.latest()
        {
            self.publish(Ok(Inventory::clone(&inventory)));
        }
    }

    pub fn note_freed(&self, vmid: VmId) {
        self.freed.lock().insert(vmid, Instant::now());
    }

    pub fn was_just_freed(&self, vmid: VmId) -> bool {
        self.freed.lock().contains_key(&vmid)
    }

    /// Takes in a list that was fetched for another purpose.
    pub fn update(&self, resources: Resources) {
        if matches!(self.latest(), Some(Ok(_))) {
            self.publish(Ok(Inventory::new(&self.site, resources)));
        }
    }

    async fn run(poller: Weak<Self>, clock: Clock) {
        let mut privileges_checked = None;
        while let Some(poller) = poller.upgrade() {
            let mut found = poller.poll(&mut privileges_checked).await;
            if found.is_err() && !matches!(poller.latest(), Some(Err(_))) {
                clock.sleep(SECOND_TRY).await;
                found = poller.poll(&mut privileges_checked).await;
            }
            poller.publish(found);
            poller
                .freed
                .lock()
                .retain(|_, since| clock.elapsed(*since) < JUST_FREED);
            drop(poller);
            clock.sleep(PERIOD).await;
        }
    }

    async fn poll(&self, privileges_checked: &mut Option<Instant>) -> Result<Inventory, Problem> {
        // A host without quorum goes on answering, with stale lists.
        let client = self
            .client
            .trusted()
            .await
            .map_err(|error| diagnose(&error))?;
        let period = match self.latest() {
            Some(Ok(inventory)) if inventory.awaits_a_grant() => GRANT_PERIOD,
            _ => PRIVILEGES_PERIOD,
        };
        if privileges_checked.is_none_or(|at| self.clock.elapsed(at) > period) {
            let permissions = client.permissions(None).await;
            let permissions = permissions.map_err(|error| diagnose(&error))?;
            sees_every_guest(&permissions)?;
            *self.permissions.lock() = Some(permissions);
            *privileges_checked = Some(Instant::now());
        }
        let resources = client.resources().await.map_err(|error| diagnose(&error))?;
        let inventory = Inventory::new(&self.site, resources);
        self.probe_silent_hosts(&inventory).await;
        Ok(inventory)
    }

    async fn probe_silent_hosts(&self, inventory: &Inventory) {
        let mut silent = self.silent.lock().clone();
        silent.retain(|host| {
            inventory
                .hosts
                .get(host)
                .is_some_and(|host| !host.is_down())
        });
        let probes = silent.iter().map(|host| async move {
            let reply = self.client.node_status(host).await;
            let answered = reply
                .err()
                .is_none_or(|error| error.status().is_some_and(|status| status < 595));
            answered.then_some(host)
        });
        for host in join_all(probes).await.into_iter().flatten() {
            self.silent.lock().remove(host);
        }
    }

    fn publish(&self, mut found: Result<Inventory, Problem>) {
        if let Ok(inventory) = &mut found {
            if let Some(permissions) = &*self.permissions.lock() {
                inventory.restrict_to(permissions);
            }
            let silent = self.silent.lock();
            for (name, host) in &mut inventory.hosts {
                if silent.contains(name) {
                    host.status = HostStatus::Offline;
                }
            }
        }
        let found = found.map(Arc::new);
        match (self.latest.send_replace(Some(found.clone())), found) {
            (Some(Ok(before)), Ok(now)) => {
                for vmid in now.changed_since(&before) {
                    if !now.guests.contains_key(&vmid) {
                        self.note_freed(vmid);
                    }
                    self.subscribers.tell(News::Guest(vmid));
                }
                if !before.hosts.keys().eq(now.hosts.keys()) {
                    self.subscribers.tell(News::Health);
                }
            }
            (Some(Err(before)), Err(now)) if before.reason == now.reason => {}
            (_, now) => {
                match now {
                    Ok(_) => tracing::info!(site = self.site, "Proxmox answers"),
                    Err(problem) => {
                        tracing::warn!(site = self.site, %problem, "Proxmox cannot be used")
                    }
                }
                self.subscribers.tell(News::Health);
            }
        }
    }
}

/// Proxmox leaves guests that the token may not see out of its lists, without a word.
fn sees_every_guest(permissions: &Permissions) -> Result<(), Problem> {
    if permissions
        .0
        .get("/vms")
        .and_then(|privileges| privileges.get("VM.Audit"))
        == Some(&true)
    {
        return Ok(());
    }
    let message = "the token lacks VM.Audit on /vms, with propagation. A clone joins its pool last, and placement \
                   must see other guests: grant it to the token and to its user";
    Err(Problem::new(Reason::MissingPrivilege, message))
}
