//! The names that earlier releases used. Nothing else in the project uses them.

#![allow(deprecated)]

use std::fmt::Display;
use std::sync::Arc;

use capve_api::ProxmoxCluster;
use futures::Stream;

use crate::context::Context;
use crate::credentials::{Credentials, CredentialsError};
use crate::k8s::{Cache, Next, Object, Trigger};

#[deprecated(note = "the manager runs its own controllers")]
pub async fn run_controller<K, F, E>(
    name: &'static str,
    ctx: Arc<Context>,
    cache: &Cache<K>,
    triggers: impl Stream<Item = impl Into<Trigger<K>>>,
    concurrency: usize,
    reconcile: impl Fn(Arc<K>, Arc<Context>) -> F,
) where
    K: Object,
    F: Future<Output = Result<Next, E>> + Send + 'static,
    E: Display + 'static,
{
    ctx.run_controller(name, cache, triggers, concurrency, reconcile)
        .await;
}

#[deprecated(note = "the manager finds its own credentials")]
pub async fn for_cluster(
    ctx: &Context,
    cluster: &ProxmoxCluster,
) -> Result<Credentials, CredentialsError> {
    let access = capve_plan::access::Access::default_of(&cluster.spec);
    let found = ctx.keyring.credentials(&ctx.caches, cluster, &access).await;
    found.map_err(|problem| CredentialsError(problem.message))
}

/// Old names of the crate root.
pub mod root {
    pub use crate::commands::doctor;
    pub use crate::controllers::{address, cluster, image, machine, template, tombstone};

    #[deprecated(note = "use `commands`")]
    pub mod cli {
        pub use crate::commands::main;
    }

    #[deprecated(note = "use `capve_engine`")]
    pub mod clock {
        pub use capve_engine::Clock;
    }

    #[deprecated(note = "use `capve_engine`")]
    pub mod connection {
        use std::sync::Arc;

        use capve_api::ProxmoxCluster;
        pub use capve_engine::{Connection, Found, News, Progress, Subscribers, Task, Wake};
        pub use capve_plan::ConfigView;
        use capve_plan::{Problem, access::Access, site::SiteId};
        use capve_proxmox::ClusterIdentity;

        pub use crate::connections::Connections;
        use crate::context::Context;

        pub fn site(identity: &ClusterIdentity) -> String {
            SiteId(identity.clone()).name()
        }

        pub fn noted_identity(cluster: &ProxmoxCluster) -> Result<ClusterIdentity, Problem> {
            SiteId::noted(cluster).map(|site| site.0)
        }

        pub async fn connect(
            ctx: &Context,
            cluster: &ProxmoxCluster,
        ) -> Result<Arc<Connection>, Problem> {
            ctx.connect(cluster, &Access::default_of(&cluster.spec))
                .await
        }

        pub async fn identify(
            ctx: &Context,
            cluster: &ProxmoxCluster,
        ) -> Result<ClusterIdentity, Problem> {
            ctx.identify(cluster, &Access::default_of(&cluster.spec))
                .await
        }
    }

    #[deprecated(note = "use `capve_engine`")]
    pub mod driver {
        use std::panic::AssertUnwindSafe;
        use std::sync::Arc;
        use std::time::Duration;

        pub use capve_engine::{Bootstrap, Memory, Permit as Ticket};
        use capve_engine::{Clock, Connection, RecordStore, Site, Sites, Wake};
        pub use capve_plan::Outcome;
        use capve_plan::placement::{Reservation, SpreadGroup};
        use capve_plan::{
            ActionKind, Assigned, Inventory, Problem, QueueId, Reason, Record, Seen, Track, VmSpec,
        };
        use capve_plan::{reservation::Entry, site::SiteId};
        use capve_proxmox::ClusterIdentity;

        use crate::k8s::Error;
        use crate::metrics::Metrics;

        /// These sites go by their names alone.
        fn named(sites: &Sites, name: &str, clock: Clock) -> Arc<Site> {
            let identity = ClusterIdentity {
                name: Some(name.into()),
                nodes: Default::default(),
                authority: None,
            };
            sites.get(&SiteId(identity), clock)
        }

        pub struct Fleet {
            pub gate: Gate,
            pub ledger: Ledger,
        }

        impl Default for Fleet {
            fn default() -> Self {
                let sites = Arc::<Sites>::default();
                Self {
                    gate: Gate(sites.clone()),
                    ledger: Ledger(AssertUnwindSafe(sites)),
                }
            }
        }

        #[derive(Default)]
        pub struct Gate(Arc<Sites>);

        impl Gate {
            pub fn join(&self, clock: Clock, lane: QueueId, wake: Wake) -> Ticket {
                named(&self.0, &lane.site, clock)
                    .queues
                    .join(clock, lane, wake)
            }

            pub fn seat(&self, clock: Clock, lane: QueueId) -> Ticket {
                named(&self.0, &lane.site, clock).queues.seat(clock, lane)
            }
        }

        #[derive(Default)]
        pub struct Ledger(AssertUnwindSafe<Arc<Sites>>);

        impl Ledger {
            pub fn enter(&self, site: &str, record: &Record, tenant: Reservation) {
                let site = named(&self.0, site, Clock::default());
                self.0.enter(&site, record, Some(Entry::firm(tenant)), true);
            }

            pub fn remove(&self, namespace: &str, name: &str) {
                self.0.release(namespace, name);
            }
        }

        pub trait Keeper: Send + Sync {
            fn save(&mut self, record: &Record) -> impl Future<Output = Result<(), Error>> + Send;

            fn confirm(&mut self) -> impl Future<Output = Result<(), Error>> + Send;

            fn addresses(
                &mut self,
                _record: &Record,
            ) -> impl Future<Output = Result<Result<Vec<Assigned>, Problem>, Error>> + Send
            {
                async { Ok(Ok(Vec::new())) }
            }

            fn bootstrap(
                &self,
            ) -> impl Future<Output = Result<Result<Bootstrap, Problem>, Error>> + Send
            {
                let problem = Problem::new(
                    Reason::WaitingForBootstrapData,
                    "there is no bootstrap data",
                );
                async { Ok(Err(problem)) }
            }

            fn may_act(&self) -> Result<(), Error>;

            fn warn(&self, problem: &Problem);

            fn timed(&self, _purpose: ActionKind, _took: Duration) {}
        }

        struct Kept<'a, K>(&'a mut K, &'a Metrics);

        impl<K: Keeper> RecordStore for Kept<'_, K> {
            type Error = Error;

            async fn save(&mut self, record: &Record) -> Result<(), Error> {
                self.0.save(record).await
            }

            async fn confirm(&mut self) -> Result<(), Error> {
                self.0.confirm().await
            }

            async fn addresses(
                &mut self,
                record: &Record,
            ) -> Result<Result<Vec<Assigned>, Problem>, Error> {
                self.0.addresses(record).await
            }

            async fn bootstrap(&self) -> Result<Result<Bootstrap, Problem>, Error> {
                self.0.bootstrap().await
            }

            fn may_act(&self) -> Result<(), Error> {
                self.0.may_act()
            }

            fn warn(&self, problem: &Problem) {
                self.0.warn(problem);
            }

            fn timed(&self, kind: ActionKind, took: Duration) {
                self.1.step(kind.label(), took);
                self.0.timed(kind, took);
            }
        }

        #[derive(Debug, thiserror::Error)]
        pub enum Halt {
            #[error(transparent)]
            Kubernetes(#[from] Error),
            #[error("other machines are using the connection")]
            Busy,
        }

        #[derive(Clone, Copy)]
        pub struct Setting<'a> {
            pub connection: &'a Connection,
            pub fleet: &'a Fleet,
            pub metrics: &'a Metrics,
            pub subject: VmSpec<'a>,
            pub kin: SpreadGroup,
        }

        pub struct Driver<'a, K> {
            setting: Setting<'a>,
            inventory: Arc<Inventory>,
            keeper: &'a mut K,
            memory: &'a mut Memory,
            record: Record,
            seen: Seen,
        }

        impl<'a, K: Keeper> Driver<'a, K> {
            pub fn new(
                setting: Setting<'a>,
                inventory: Arc<Inventory>,
                keeper: &'a mut K,
                memory: &'a mut Memory,
                record: Record,
            ) -> Self {
                Self {
                    setting,
                    inventory,
                    keeper,
                    memory,
                    record,
                    seen: Seen::default(),
                }
            }

            pub fn record(&self) -> &Record {
                &self.record
            }

            pub fn seen(&self) -> &Seen {
                &self.seen
            }

            pub async fn follow(&mut self, track: Track<'_>) -> Result<Outcome, Halt> {
                let Setting {
                    connection,
                    fleet,
                    metrics,
                    subject,
                    kin,
                } = self.setting;
                let site = named(&fleet.ledger.0, &self.inventory.site, connection.clock);
                let setting = capve_engine::Setting {
                    connection,
                    site: &site,
                    desired: subject,
                    group: kin,
                };
                let (mut store, inventory) =
                    (Kept(&mut *self.keeper, metrics), self.inventory.clone());
                let mut driver = capve_engine::Driver::new(
                    setting,
                    inventory,
                    &mut store,
                    self.memory,
                    self.record.clone(),
                    Default::default(),
                );
                let end = driver.follow(track).await;
                (self.record, self.seen) = (driver.record().clone(), driver.answers().into());
                end.map_err(|halt| match halt {
                    capve_engine::Halt::Store(error) => Halt::Kubernetes(error),
                    capve_engine::Halt::Busy => Halt::Busy,
                })
            }
        }
    }
}
