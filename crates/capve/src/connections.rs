//! The manager's connections to Proxmox: one for each set of credentials that a cluster uses.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use capve_api::ProxmoxCluster;
use capve_engine::{Connection, News, Sites, Subscribers};
use capve_plan::Problem;
use capve_plan::access::Access;
use capve_plan::site::SiteId;
use futures::{Stream, StreamExt, future};
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;

use crate::credentials::Credentials;
use crate::k8s::Caches;

#[derive(Default)]
pub struct Connections {
    open: Mutex<Open>,
    subscribers: Subscribers,
    pub sites: Sites,
    #[deprecated(note = "use `sites`")]
    #[allow(deprecated)]
    pub fleet: crate::renamed::root::driver::Fleet,
}

#[derive(Default)]
struct Open {
    /// A connection lives while some cluster's latest credentials lead to it.
    by_cluster: HashMap<ObjectRef<ProxmoxCluster>, HashMap<Option<String>, Arc<Connection>>>,
    by_credentials: HashMap<(Credentials, SiteId), Weak<Connection>>,
}

impl Connections {
    pub fn news(&self) -> impl Stream<Item = News> + Send + use<> {
        self.subscribers.subscribe()
    }

    pub fn health_changes(&self) -> impl Stream<Item = ()> + Send + use<> {
        self.news()
            .filter_map(|news| future::ready((news == News::Health).then_some(())))
    }

    /// The connection for `key`, which is made with `open` if there is none, and kept for
    /// the `access` of `cluster`.
    pub(crate) fn get(
        &self,
        (cluster, access): (&ProxmoxCluster, &Access),
        caches: &Caches,
        key: &(Credentials, SiteId),
        open: impl FnOnce(Subscribers) -> Result<Connection, Problem>,
    ) -> Result<Arc<Connection>, Problem> {
        let mut all = self.open.lock();
        let connection = match all.by_credentials.get(key).and_then(Weak::upgrade) {
            Some(connection) => connection,
            None => {
                let opened = Arc::new(open(self.subscribers.clone())?);
                all.by_credentials
                    .retain(|_, connection| connection.strong_count() > 0);
                all.by_credentials
                    .insert(key.clone(), Arc::downgrade(&opened));
                opened
            }
        };
        // A cluster leaves the cache before it is closed, and nothing would close it a second time.
        if caches.is_present(cluster) {
            let own = all
                .by_cluster
                .entry(ObjectRef::from_obj(cluster))
                .or_default();
            let before = own.insert(access.key.clone(), connection.clone());
            if before.is_some_and(|before| !Arc::ptr_eq(&before, &connection)) {
                self.subscribers.tell(News::Health);
            }
        }
        Ok(connection)
    }

    /// Closes the connections of credentials that `cluster` no longer names.
    pub(crate) fn close_unnamed(&self, cluster: &ProxmoxCluster) {
        let named = Access::all(&cluster.spec);
        if let Some(own) = self
            .open
            .lock()
            .by_cluster
            .get_mut(&ObjectRef::from_obj(cluster))
        {
            own.retain(|key, _| named.iter().any(|access| access.key == *key));
        }
    }

    pub fn close(&self, cluster: &ProxmoxCluster) {
        self.open
            .lock()
            .by_cluster
            .remove(&ObjectRef::from_obj(cluster));
    }
}
