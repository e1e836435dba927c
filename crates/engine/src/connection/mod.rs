//! One token's way into a site: a client, its view of the inventory, and the reads that are judged
//! for that token alone.

mod calls;
mod facts;
mod listings;
mod locate;
mod marked;
mod ttl_cache;

use std::collections::HashMap;
use std::sync::Arc;

use capve_plan::site::SiteId;
use capve_plan::{HostVolume, Inventory, Problem, Reason};
use capve_proxmox::{Client, ClusterIdentity, Error, ErrorKind, NodeName, Settings, Upid};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use self::calls::CallPermit;
pub use self::locate::Found;
pub use self::marked::Holders;
use crate::clock::Clock;
use crate::site::{Permit, Poller, Site, Subscribers, Task, View, Wake};

pub struct Connection {
    pub client: Client,
    pub clock: Clock,
    site: Arc<Site>,
    poller: Arc<Poller>,
    view: Arc<View>,
    facts: facts::FactCache,
    listings: listings::Listings,
    scanner: marked::Scanner,
    pub(crate) calls: calls::Calls,
    agent_questions: Mutex<HashMap<NodeName, Arc<Semaphore>>>,
}

impl Connection {
    /// A connection with a site to itself. Only a reader may do without an `identity`.
    pub fn open(
        mut settings: Settings,
        identity: Option<&ClusterIdentity>,
        clock: Clock,
        subscribers: Subscribers,
    ) -> Result<Self, Problem> {
        settings.cluster = identity.cloned();
        Self::to(Site::new(clock), settings, subscribers, usize::MAX)
    }

    /// Has `site` polled until the connection is dropped. It takes no more than half of the caller's
    /// `workers`, so that a site that hangs leaves some for the others.
    pub fn to(
        site: Arc<Site>,
        settings: Settings,
        subscribers: Subscribers,
        workers: usize,
    ) -> Result<Self, Problem> {
        let name = settings.cluster.clone().map(|noted| SiteId(noted).name());
        let (poller, clock) = (site.poller(&settings), site.clock);
        let client = client(settings, clock)?;
        Ok(Self {
            view: poller.view(client.clone(), name.unwrap_or_default(), subscribers),
            facts: Default::default(),
            listings: Default::default(),
            scanner: Default::default(),
            calls: calls::Calls::new(workers / 2),
            agent_questions: Mutex::default(),
            site,
            poller,
            client,
            clock,
        })
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    /// What the last poll found; `None` until the first has ended, which is announced as news.
    pub fn inventory(&self) -> Option<Result<Arc<Inventory>, Problem>> {
        self.view.latest.borrow().clone()
    }

    /// Like [`Self::inventory`], but waits for the first poll.
    pub async fn snapshot(&self) -> Result<Arc<Inventory>, Problem> {
        drop(self.view.latest.subscribe().wait_for(Option::is_some).await);
        let closed = || {
            Err(Problem::new(
                Reason::ProxmoxError,
                "the connection was closed",
            ))
        };
        self.inventory().unwrap_or_else(closed)
    }

    /// Calls `wake` when the task has ended, or has got further.
    pub fn follow(&self, upid: Upid, permit: Option<Permit>, wake: Wake) -> Task {
        self.poller.tasks.follow(&self.client, upid, permit, wake)
    }

    /// Gives up on a `read` of `host` once that host seems to hang. For what placement can do
    /// without, so that machines bound for other hosts do not wait.
    pub async fn unless_hung<T>(
        &self,
        host: &NodeName,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let probe = || self.poller.probe(&self.client, host);
        tokio::select! {
            biased;
            outcome = read => outcome,
            () = self.poller.liveness.seems_hung(host, self.clock, probe) => {
                let problem = format!("{host} is not answering");
                Err(Error::new("reading the host", ErrorKind::OutcomeUnknown, problem))
            }
        }
    }

    /// Uploads a seed by the cheapest way that `inventory` shows.
    pub async fn upload_iso(
        &self,
        inventory: &Inventory,
        file: &HostVolume,
        iso: Vec<u8>,
    ) -> capve_proxmox::Result<Upid> {
        let storage = file.volume.storage();
        let shares = |host: &&NodeName| {
            let storage = inventory.storage(host, storage);
            storage.is_some_and(|storage| storage.shared && storage.available)
        };
        let hosts = inventory.hosts.keys();
        let peers: Vec<_> = hosts.filter(shares).cloned().collect();
        let name = file.volume.file_name();
        self.client
            .upload_shared_iso(&file.host, &peers, storage, name, iso)
            .await
    }

    /// The right to put a question to a guest agent on `host`, unless another is under way. A silent
    /// agent holds one of the host's three API workers for seconds.
    pub fn ask_agents_of(&self, host: &NodeName) -> Option<OwnedSemaphorePermit> {
        let mut hosts = self.agent_questions.lock();
        hosts
            .entry(host.clone())
            .or_insert_with(|| Arc::new(Semaphore::new(1)))
            .clone()
            .try_acquire_owned()
            .ok()
    }
}

/// A client whose time-outs run on `clock`.
pub fn client(mut settings: Settings, clock: Clock) -> Result<Client, Problem> {
    settings.time_scale = clock.scale();
    Client::new(settings)
        .map_err(|error| Problem::new(Reason::InvalidCredentials, error.to_string()))
}
