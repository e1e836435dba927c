//! Keeps the inventory of one Proxmox cluster, at a cost that does not grow with its machines.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use capve_plan::{Inventory, Problem, Reason, diagnose};
use capve_proxmox::{Client, HostStatus, NodeName, Permissions, Resources, VmId};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{News, Subscribers, liveness::Liveness};
use crate::clock::Clock;

/// As often as Proxmox's statistics change.
const PERIOD: Duration = Duration::from_secs(10);
/// One failed poll would rewrite the status of every machine, so a second comes first.
const SECOND_TRY: Duration = Duration::from_secs(2);
const QUICK_ANSWER: Duration = Duration::from_millis(500);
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
    pub liveness: Liveness,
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
            liveness: Liveness::default(),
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

    /// Counts `host` as down until a probe reaches it.
    pub fn suspect(&self, host: &NodeName) {
        if self.liveness.fell_silent(host)
            && let Some(Ok(inventory)) = self.latest()
        {
            self.publish(Ok(Inventory::clone(&inventory)));
        }
    }

    /// Asks in the background whether `host` answers at all. The next poll shows one that has
    /// returned.
    pub fn probe(self: &Arc<Self>, host: &NodeName) {
        if !self.liveness.begin_probe(host) {
            return;
        }
        let (poller, client, host) = (Arc::downgrade(self), self.client.clone(), host.clone());
        tokio::spawn(async move {
            let failure = client.node_status(&host).await.err();
            let Some(poller) = poller.upgrade() else {
                return;
            };
            // Without a status it is the endpoint that failed, which says nothing of the host.
            match failure.map(|error| error.status()) {
                Some(Some(595..)) => poller.suspect(&host),
                Some(None) => {}
                None | Some(Some(_)) => poller.liveness.answered(&host),
            }
            poller.liveness.end_probe(&host);
        });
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
            let round = AssertUnwindSafe(poller.refresh(&mut privileges_checked));
            if round.catch_unwind().await.is_err() {
                let message =
                    "polling Proxmox panicked, which the manager's log shows; capve keeps trying";
                poller.publish(Err(Problem::new(Reason::ProxmoxError, message)));
            }
            poller
                .freed
                .lock()
                .retain(|_, since| clock.elapsed(*since) < JUST_FREED);
            drop(poller);
            clock.sleep(PERIOD).await;
        }
    }

    async fn refresh(self: &Arc<Self>, privileges_checked: &mut Option<Instant>) {
        let mut found = self.poll(privileges_checked).await;
        if found.is_err() && !matches!(self.latest(), Some(Err(_))) {
            self.clock.sleep(SECOND_TRY).await;
            found = self.poll(privileges_checked).await;
        }
        if let Ok(inventory) = &found {
            self.probe_silent_hosts(inventory).await;
        }
        self.publish(found);
    }

    async fn poll(&self, privileges_checked: &mut Option<Instant>) -> Result<Inventory, Problem> {
        // A host without quorum goes on answering, with stale lists.
        let client = self
            .client
            .up_to_date()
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
        Ok(Inventory::new(&self.site, resources))
    }

    /// Waits only for as long as a host that has returned needs to say so.
    async fn probe_silent_hosts(self: &Arc<Self>, inventory: &Inventory) {
        let mut silent = self.liveness.silent();
        silent.retain(|host| inventory.hosts.contains_key(host) && !inventory.is_down(host));
        for host in &silent {
            self.probe(host);
        }
        let deadline = tokio::time::Instant::now() + self.clock.scaled(QUICK_ANSWER);
        for host in &silent {
            self.liveness.await_probe(host, |_| deadline).await;
        }
    }

    fn publish(&self, mut found: Result<Inventory, Problem>) {
        if let Ok(inventory) = &mut found {
            if let Some(permissions) = &*self.permissions.lock() {
                inventory.restrict_to(permissions);
            }
            let silent = self.liveness.silent();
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
