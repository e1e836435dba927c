//! One namespace of a bed, with no Proxmox behind it yet.

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::bed::Bed;
use crate::client::{Access, Kube};
use crate::object::kind;
use crate::stand_in;
use crate::world::{self, CLUSTER, NewMachine};

/// A namespace with an account for capve. At the bare level, Cluster API's core controllers are
/// played in it for as long as this value lives.
pub struct Namespace {
    /// An administrator's client.
    pub kube: Kube,
    /// Access with the rights that capve ships with.
    pub account: Access,
    pub(crate) changed: watch::Sender<()>,
    pub(crate) _core: JoinSet<()>,
}

impl Namespace {
    pub async fn create(bed: &Bed, name: &str) -> Result<Self> {
        let kube = bed.admin().connect(name)?;
        kube.apply(&kind::NAMESPACE.object(name, json!({}))).await?;
        let changed = watch::Sender::new(());
        Ok(Self {
            account: bed.capve_account(&kube).await?,
            _core: stand_in::start(&kube, bed.level(), &changed),
            changed,
            kube,
        })
    }

    /// Creates the Cluster [`CLUSTER`], and a ProxmoxCluster with exactly this spec.
    pub async fn cluster(&self, spec: Value) -> Result<Value> {
        world::create_cluster(&self.kube, CLUSTER, spec).await
    }

    /// Describes a worker with exactly this spec. Await the result to create it.
    pub fn machine(&self, name: &str, spec: Value) -> NewMachine<'_> {
        NewMachine::new(&self.kube, name, spec)
    }

    /// The objects and their conditions, for a report.
    pub async fn describe(&self) -> String {
        world::describe_objects(&self.kube).await
    }
}
