//! Keeps a site's inventory, at a cost that does not grow with its machines.
//!
//! Each token has a [`View`] of it. One list serves all tokens that may see the same, and what a
//! token may do is still judged by its own privileges.

use std::cmp::Reverse;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use capve_plan::site::{Probe, Visibility};
use capve_plan::{Inventory, Problem, Reason, diagnose};
use capve_proxmox::{Client, HostStatus, NodeName, Permissions, Resources, VmId};
use futures::channel::mpsc;
use futures::future::join_all;
use futures::{FutureExt, Stream};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{liveness::Liveness, tasks::Tasks};
use crate::clock::Clock;

/// As often as Proxmox's statistics change.
const PERIOD: Duration = Duration::from_secs(10);
/// One failed poll would rewrite the status of every machine, so a second comes first.
const SECOND_TRY: Duration = Duration::from_secs(2);
const QUICK_ANSWER: Duration = Duration::from_millis(500);
const PRIVILEGES_PERIOD: Duration = Duration::from_mins(5);
/// Sooner while a machine may be waiting for a privilege, or tokens may share a list.
const GRANT_PERIOD: Duration = Duration::from_secs(25);
/// Of the tokens that share a list, so many have their permissions read in each such period.
const CHECKS_AT_ONCE: usize = 12;

/// A change that a poll found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// A site began or ceased to answer, or its hosts changed.
    Health,
    Guest(VmId),
}

#[derive(Clone, Default)]
pub struct Subscribers(Arc<Mutex<Vec<mpsc::UnboundedSender<News>>>>);

impl Subscribers {
    pub fn subscribe(&self) -> impl Stream<Item = News> + Send + use<> {
        let (sender, receiver) = mpsc::unbounded();
        self.0.lock().push(sender);
        receiver
    }

    pub fn tell(&self, news: News) {
        (self.0.lock()).retain(|subscriber| subscriber.unbounded_send(news).is_ok());
    }
}

pub(crate) struct Poller {
    clock: Clock,
    views: Mutex<Vec<Weak<View>>>,
    on_freed: Box<dyn Fn(VmId) + Send + Sync>,
    pub liveness: Liveness,
    pub tasks: Tasks,
}

/// The site as one token sees it.
pub(crate) struct View {
    client: Client,
    site_name: String,
    subscribers: Subscribers,
    /// `None` until the first poll has ended.
    pub latest: watch::Sender<Option<Result<Arc<Inventory>, Problem>>>,
    is_polling: AtomicBool,
    permissions: Mutex<Permissions>,
    /// When the permissions were read, and what they let the token see. `None` if that failed.
    checked: Mutex<Option<(Instant, Visibility)>>,
}

impl View {
    fn inventory(&self) -> Option<Arc<Inventory>> {
        self.latest.borrow().clone()?.ok()
    }

    /// `None` for a token in trouble, which has to poll for itself.
    fn visibility(&self) -> Option<Visibility> {
        self.inventory()?;
        Some(self.checked.lock().clone()?.1)
    }

    async fn check_privileges(&self, client: &Client) -> Result<(), Problem> {
        self.checked.lock().take();
        let permissions = (client.permissions(None).await).map_err(|error| diagnose(&error))?;
        *self.checked.lock() = Some((Instant::now(), Visibility::of(&permissions)?));
        *self.permissions.lock() = permissions;
        Ok(())
    }

    /// The token that polls for all has just vetted the endpoint, and doing so again would treble the cost.
    async fn recheck_privileges(&self) {
        let clients = self.client.as_last_vetted().into_iter();
        for client in clients.chain([self.client.clone()]) {
            if self.check_privileges(&client).await.is_ok() {
                return;
            }
        }
    }

    async fn poll(&self, clock: Clock) -> Result<Inventory, Problem> {
        // A host without quorum goes on answering, with stale lists.
        let client = (self.client.up_to_date().await).map_err(|error| diagnose(&error))?;
        let period = match self.inventory() {
            Some(inventory) if inventory.awaits_a_grant() => GRANT_PERIOD,
            _ => PRIVILEGES_PERIOD,
        };
        if (self.checked.lock().as_ref()).is_none_or(|(at, _)| clock.elapsed(*at) > period) {
            self.check_privileges(&client).await?;
        }
        let resources = client.resources().await.map_err(|error| diagnose(&error))?;
        Ok(Inventory::new(&self.site_name, resources))
    }
}

/// The views that may share a list, each group in the order in which they came.
fn grouped(views: Vec<Arc<View>>) -> Vec<Vec<Arc<View>>> {
    let mut groups: Vec<(Option<Visibility>, Vec<Arc<View>>)> = Vec::new();
    for view in views {
        let visibility = view.visibility();
        let is_same = |(known, _): &&mut (Option<_>, _)| known.is_some() && *known == visibility;
        match groups.iter_mut().find(is_same) {
            Some((_, group)) => group.push(view),
            None => groups.push((visibility, vec![view])),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

/// Reads again the permissions of the token that polls for `group`, and of those that are most due.
/// If they have all changed alike, and only by guests, so have the others'. If not, all are read.
async fn compare(clock: Clock, mut group: Vec<Arc<View>>) {
    let Some(before) = group.first().and_then(|first| first.visibility()) else {
        return;
    };
    group[1..].sort_by_cached_key(|view| {
        let age = (view.checked.lock().as_ref()).map(|(at, _)| clock.elapsed(*at));
        let is_awaited = view.inventory().is_some_and(|it| it.awaits_a_grant());
        Reverse(age.map(|age| age + PRIVILEGES_PERIOD * u32::from(is_awaited)))
    });

    let (sample, rest) = group.split_at(group.len().min(CHECKS_AT_ONCE));
    check_all(sample).await;
    let found = Vec::from_iter(sample.iter().filter_map(|view| view.visibility()));
    match found.as_slice() {
        [now, others @ ..] if now.is_like(&before) && others.iter().all(|one| one == now) => {
            for view in rest {
                if let Some((_, visibility)) = &mut *view.checked.lock() {
                    visibility.clone_from(now);
                }
            }
        }
        _ => check_all(rest).await,
    }
}

async fn check_all(views: &[Arc<View>]) {
    join_all(views.iter().map(|view| view.recheck_privileges())).await;
}

impl Poller {
    /// `on_freed` is told of each guest that leaves the inventory.
    pub fn start(clock: Clock, on_freed: Box<dyn Fn(VmId) + Send + Sync>) -> Arc<Self> {
        let poller = Arc::new(Self {
            clock,
            views: Mutex::default(),
            on_freed,
            liveness: Liveness::default(),
            tasks: Tasks::new(clock),
        });
        tokio::spawn(Self::run(Arc::downgrade(&poller), clock));
        poller
    }

    /// Keeps a view current until it is dropped. Its first poll is its own, and begins at once.
    pub fn view(
        self: &Arc<Self>,
        client: Client,
        site_name: String,
        subscribers: Subscribers,
    ) -> Arc<View> {
        let view = Arc::new(View {
            client,
            site_name,
            subscribers,
            latest: watch::Sender::new(None),
            is_polling: true.into(),
            permissions: Mutex::default(),
            checked: Mutex::default(),
        });
        self.views.lock().push(Arc::downgrade(&view));
        tokio::spawn(self.clone().refresh_all(vec![view.clone()]));
        view
    }

    fn views(&self) -> Vec<Arc<View>> {
        let mut views = self.views.lock();
        views.retain(|view| view.strong_count() > 0);
        views.iter().filter_map(Weak::upgrade).collect()
    }

    /// Counts `host` as down until a probe reaches it.
    pub fn suspect(&self, host: &NodeName) {
        if !self.liveness.fell_silent(host) {
            return;
        }
        for view in self.views() {
            if let Some(inventory) = view.inventory() {
                self.publish(&view, Ok(Inventory::clone(&inventory)));
            }
        }
    }

    /// Asks in the background whether `host` answers at all. The next poll shows one that has
    /// returned.
    pub fn probe(self: &Arc<Self>, client: &Client, host: &NodeName) {
        if !self.liveness.begin_probe(host) {
            return;
        }
        let others = self.views().into_iter().map(|view| view.client.clone());
        let clients = Vec::from_iter(std::iter::once(client.clone()).chain(others));
        let (poller, host) = (Arc::downgrade(self), host.clone());
        tokio::spawn(async move {
            let mut found = Probe::Refused;
            for client in clients {
                found = Probe::of(client.node_status(&host).await.err().as_ref());
                if found != Probe::Refused {
                    break;
                }
            }
            let Some(poller) = poller.upgrade() else {
                return;
            };
            match found {
                Probe::Silent => poller.suspect(&host),
                Probe::EndpointFailed => {}
                // A host that no token may probe must not stay down for good.
                Probe::Answered | Probe::Refused => poller.liveness.answered(&host),
            }
            poller.liveness.end_probe(&host);
        });
    }

    /// Takes in a list that was fetched for another purpose.
    pub fn update(&self, view: &View, resources: Resources) {
        if view.inventory().is_some() {
            self.publish(view, Ok(Inventory::new(&view.site_name, resources)));
        }
    }

    async fn run(poller: Weak<Self>, clock: Clock) {
        let mut compared = Instant::now();
        loop {
            clock.sleep(PERIOD).await;
            let Some(poller) = poller.upgrade() else {
                return;
            };
            let mut views = poller.views();
            views.retain(|view| !view.is_polling.swap(true, SeqCst));
            // All at one moment, since the paths in the permissions come and go with the guests.
            if views.len() > 1 && clock.elapsed(compared) > GRANT_PERIOD {
                compared = Instant::now();
                let checks = join_all(
                    grouped(views.clone())
                        .into_iter()
                        .map(|group| compare(clock, group)),
                );
                // A token whose check has failed polls for itself, which reports the cause.
                drop(AssertUnwindSafe(checks).catch_unwind().await);
            }
            // No token waits for another's poll.
            for group in grouped(views) {
                tokio::spawn(poller.clone().refresh_all(group));
            }
        }
    }

    /// Polls with the first token of `group`, and with the others only if that fails.
    async fn refresh_all(self: Arc<Self>, group: Vec<Arc<View>>) {
        let Some((first, others)) = group.split_first() else {
            return;
        };
        self.refresh(first).await;
        let (poller, shared) = (&self, &first.inventory());
        let follow = others.iter().map(|view| async move {
            let Some(shared) = shared else {
                return poller.refresh(view).await;
            };
            let mut inventory = Inventory::clone(shared);
            inventory.site.clone_from(&view.site_name);
            inventory.hide_pools(&view.permissions.lock());
            poller.publish(view, Ok(inventory));
            // Each client has to see a load balancer for itself, before it trusts an absence.
            if first.client.is_load_balanced() {
                drop(view.client.up_to_date().await);
            }
        });
        drop(AssertUnwindSafe(join_all(follow)).catch_unwind().await);
        for view in &group {
            view.is_polling.store(false, SeqCst);
        }
    }

    async fn refresh(self: &Arc<Self>, view: &View) {
        let poll = async {
            let mut found = view.poll(self.clock).await;
            if found.is_err() && !matches!(*view.latest.borrow(), Some(Err(_))) {
                self.clock.sleep(SECOND_TRY).await;
                found = view.poll(self.clock).await;
            }
            if let Ok(inventory) = &found {
                self.probe_silent_hosts(&view.client, inventory).await;
            }
            found
        };
        let found = AssertUnwindSafe(poll)
            .catch_unwind()
            .await
            .unwrap_or_else(|_| {
                let message =
                    "polling Proxmox panicked, which the manager's log shows; capve keeps trying";
                Err(Problem::new(Reason::ProxmoxError, message))
            });
        self.publish(view, found);
    }

    /// Waits only for as long as a host that has returned needs to say so.
    async fn probe_silent_hosts(self: &Arc<Self>, client: &Client, inventory: &Inventory) {
        let mut silent = self.liveness.silent();
        silent.retain(|host| inventory.hosts.contains_key(host) && !inventory.is_down(host));
        for host in &silent {
            self.probe(client, host);
        }
        let deadline = tokio::time::Instant::now() + self.clock.scaled(QUICK_ANSWER);
        for host in &silent {
            self.liveness.await_probe(host, |_| deadline).await;
        }
    }

    fn publish(&self, view: &View, mut found: Result<Inventory, Problem>) {
        if let Ok(inventory) = &mut found {
            inventory.restrict_to(&view.permissions.lock());
            for host in self.liveness.silent() {
                (inventory.hosts.entry(host)).and_modify(|host| host.status = HostStatus::Offline);
            }
        }
        let (found, site) = (found.map(Arc::new), &view.site_name);
        match (view.latest.send_replace(Some(found.clone())), found) {
            (Some(Ok(before)), Ok(now)) => {
                for vmid in now.changed_since(&before) {
                    if !now.guests.contains_key(&vmid) {
                        (self.on_freed)(vmid);
                    }
                    view.subscribers.tell(News::Guest(vmid));
                }
                if !before.hosts.keys().eq(now.hosts.keys()) {
                    view.subscribers.tell(News::Health);
                }
            }
            (Some(Err(before)), Err(now)) if before.reason == now.reason => {}
            (_, now) => {
                match now {
                    Ok(_) => tracing::info!(site, "Proxmox answers"),
                    Err(problem) => tracing::warn!(site, %problem, "Proxmox cannot be used"),
                }
                view.subscribers.tell(News::Health);
            }
        }
    }
}
