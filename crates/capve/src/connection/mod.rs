//! What the manager holds for each Proxmox cluster and token: a client, the polled inventory, the
//! tasks being followed, and a short memory of what placement reads.

mod facts;
mod listings;
mod liveness;
mod locate;
mod poller;
mod shares;
mod tasks;
mod ttl_cache;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use capve_api::{ProxmoxCluster, names::PROXMOX_CLUSTER_ANNOTATION};
use capve_plan::{HostVolume, Inventory, Problem, Reason, diagnose};
use capve_proxmox::{Client, ClusterIdentity, NodeName, Settings, Upid, VmId};
use futures::channel::mpsc;
use futures::{Stream, StreamExt, future};
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

pub use self::locate::{ConfigView, Found};
pub(crate) use self::shares::CallPermit;
pub use self::tasks::{Progress, Task};
use self::{facts::FactCache, poller::Poller, shares::Shares, tasks::Tasks};
use crate::clock::Clock;
use crate::context::Context;
use crate::credentials::{self, Credentials};
use crate::driver::Fleet;
use crate::k8s;

/// How many machines talk to one Proxmox cluster at once, at most.
const TURNS: usize = 24;

/// Asks for a machine to be looked at again.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

/// A change that a poll found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// A Proxmox cluster began or ceased to answer, or its hosts changed.
    Health,
    Guest(VmId),
}

#[derive(Clone, Default)]
pub struct Subscribers(Arc<Mutex<Vec<mpsc::UnboundedSender<News>>>>);

impl Subscribers {
    fn tell(&self, news: News) {
        self.0
            .lock()
            .retain(|subscriber| subscriber.unbounded_send(news).is_ok());
    }
}

pub struct Connection {
    pub client: Client,
    pub clock: Clock,
    poller: Arc<Poller>,
    tasks: Tasks,
    facts: FactCache,
    listings: listings::Listings,
    pub(crate) scanner: crate::controllers::orphans::Scanner,
    turns: Semaphore,
    shares: Shares,
    agent_questions: Mutex<HashMap<NodeName, Arc<Semaphore>>>,
}

impl Connection {
    /// Polls `identity`'s cluster until the connection is dropped. Only a reader may do without one.
    pub fn open(
        mut settings: Settings,
        identity: Option<&ClusterIdentity>,
        clock: Clock,
        subscribers: Subscribers,
    ) -> Result<Self, Problem> {
        settings.cluster = identity.cloned();
        let site = identity.map(site).unwrap_or_default();
        let client = client(settings, clock)?;
        Ok(Self {
            poller: Poller::start(client.clone(), site, clock, subscribers),
            tasks: Tasks::new(client.clone(), clock),
            facts: FactCache::default(),
            listings: Default::default(),
            scanner: Default::default(),
            turns: Semaphore::new(TURNS),
            shares: Shares::of(TURNS),
            agent_questions: Mutex::default(),
            client,
            clock,
        })
    }

    /// Takes no more than half of the `workers`, so that a cluster that hangs leaves some for the others.
    fn sharing(self, workers: usize) -> Self {
        let calls = (workers / 2).clamp(1, TURNS);
        Self {
            turns: Semaphore::new(calls),
            shares: Shares::of(calls),
            ..self
        }
    }

    /// What the last poll found; `None` until the first has ended, which is announced as news.
    pub fn inventory(&self) -> Option<Result<Arc<Inventory>, Problem>> {
        self.poller.latest()
    }

    /// Like [`Self::inventory`], but waits for the first poll.
    pub async fn snapshot(&self) -> Result<Arc<Inventory>, Problem> {
        self.poller.first().await
    }

    pub fn take_turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.try_acquire().ok()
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

/// The name under which a Proxmox cluster's hosts, storages and VMIDs are told from another's.
pub fn site(identity: &ClusterIdentity) -> String {
    let lone_host = || identity.nodes.first().map(ToString::to_string);
    identity.name.clone().or_else(lone_host).unwrap_or_default()
}

fn client(mut settings: Settings, clock: Clock) -> Result<Client, Problem> {
    settings.time_scale = clock.scale();
    Client::new(settings)
        .map_err(|error| Problem::new(Reason::InvalidCredentials, error.to_string()))
}

#[derive(Default)]
pub struct Connections {
    open: Mutex<Open>,
    subscribers: Subscribers,
    /// Shared by all connections: two tokens may lead to the same hosts and storages.
    pub fleet: Fleet,
}

#[derive(Default)]
struct Open {
    /// A connection lives while some cluster's latest credentials lead to it.
    by_cluster: HashMap<ObjectRef<ProxmoxCluster>, Arc<Connection>>,
    by_credentials: HashMap<(Credentials, ClusterIdentity), Weak<Connection>>,
}

impl Connections {
    pub fn news(&self) -> impl Stream<Item = News> + Send + use<> {
        let (sender, receiver) = mpsc::unbounded();
        self.subscribers.0.lock().push(sender);
        receiver
    }

    pub fn health_changes(&self) -> impl Stream<Item = ()> + Send + use<> {
        self.news()
            .filter_map(|news| future::ready((news == News::Health).then_some(())))
    }

    pub fn close(&self, cluster: &ProxmoxCluster) {
        self.open
            .lock()
            .by_cluster
            .remove(&ObjectRef::from_obj(cluster));
    }
}

/// The Proxmox cluster that was noted at first contact.
pub fn noted_identity(cluster: &ProxmoxCluster) -> Result<ClusterIdentity, Problem> {
    let Some(note) = k8s::annotation(cluster, PROXMOX_CLUSTER_ANNOTATION) else {
        let message = "the ProxmoxCluster has not reached Proxmox yet: see its conditions";
        return Err(Problem::new(
            Reason::WaitingForClusterInfrastructure,
            message,
        ));
    };
    serde_json::from_str(note).map_err(|error| {
        let message = format!("the ProxmoxCluster's annotation {PROXMOX_CLUSTER_ANNOTATION} is damaged ({error}): remove it");
        Problem::new(Reason::WrongProxmoxCluster, message)
    })
}

/// The connection that the cluster's present credentials lead to. It sends nothing itself.
pub async fn connect(ctx: &Context, cluster: &ProxmoxCluster) -> Result<Arc<Connection>, Problem> {
    let key = (
        credentials::for_cluster(ctx, cluster).await?,
        noted_identity(cluster)?,
    );
    let connections = &ctx.connections;
    let mut open = connections.open.lock();
    let connection = match open.by_credentials.get(&key).and_then(Weak::upgrade) {
        Some(connection) => connection,
        None => {
            let opened = Connection::open(
                observed(ctx, &key.0),
                Some(&key.1),
                ctx.clock,
                connections.subscribers.clone(),
            )?;
            let opened = Arc::new(opened.sharing(ctx.options.concurrency));
            open.by_credentials
                .retain(|_, connection| connection.strong_count() > 0);
            open.by_credentials.insert(key, Arc::downgrade(&opened));
            opened
        }
    };
    // A cluster leaves the cache before it is closed, and nothing would close it a second time.
    if !ctx.caches.proxmox_clusters.holds(cluster) {
        return Ok(connection);
    }
    let before = open
        .by_cluster
        .insert(ObjectRef::from_obj(cluster), connection.clone());
    if before.is_some_and(|before| !Arc::ptr_eq(&before, &connection)) {
        connections.subscribers.tell(News::Health);
    }
    Ok(connection)
}

/// First contact: which Proxmox cluster the credentials lead to.
pub async fn identify(ctx: &Context, cluster: &ProxmoxCluster) -> Result<ClusterIdentity, Problem> {
    let credentials = credentials::for_cluster(ctx, cluster).await?;
    let client = client(observed(ctx, &credentials), ctx.clock)?;
    client.identity().await.map_err(|error| diagnose(&error))
}

fn observed(ctx: &Context, credentials: &Credentials) -> Settings {
    Settings {
        observer: Some(ctx.metrics.proxmox_observer()),
        ..credentials.settings()
    }
}
