//! What the controllers of one manager share.

use std::sync::Arc;

use kube::Client;

use crate::clock::Clock;
use crate::connection::Connections;
use crate::controllers::address::OrphanAddresses;
use crate::credentials::Keyring;
use crate::k8s::{Caches, Events};
use crate::manager::{Leadership, Options};
use crate::metrics::Metrics;

pub struct Context {
    pub client: Client,
    pub options: Options,
    pub caches: Caches,
    pub clock: Clock,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    /// Ask it before each write to Proxmox. The caches ask before each write to Kubernetes.
    pub leadership: Leadership,
    pub connections: Connections,
    pub(crate) keyring: Keyring,
    pub(crate) orphan_addresses: OrphanAddresses,
}
