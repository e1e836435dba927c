//! Plays Cluster API's core controllers at the bare level.
//!
//! It makes each Cluster and Machine the owner of its infrastructure object, copies what that
//! publishes, and deletes in core's order: Machines before their ProxmoxCluster, and each
//! infrastructure object before its owner. It leaves paused objects alone.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, ResourceExt};
use kube::runtime::reflector::{ObjectRef, Store, store::Writer};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::bed::Level;
use crate::client::Kube;
use crate::object::{CLUSTER_LABEL, Kind, Object, kind, merged};

pub(crate) const FINALIZER: &str = "testbed.cluster.x-k8s.io/stand-in";
const PAUSED: &str = "cluster.x-k8s.io/paused";

/// Watches the client's namespace and signals `changed` at each event, until the tasks are
/// dropped. At the full level it does no more, since the real core runs.
pub(crate) fn start(kube: &Kube, level: Level, changed: &watch::Sender<()>) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    let mut cache = |kind| Cache::start(kube, kind, changed.clone(), &mut tasks);
    let core = Core {
        kube: kube.clone(),
        clusters: cache(kind::CLUSTER),
        machines: cache(kind::MACHINE),
        proxmox_clusters: cache(kind::PROXMOX_CLUSTER),
        proxmox_machines: cache(kind::PROXMOX_MACHINE),
    };
    if level == Level::Full {
        return tasks;
    }
    let mut changes = changed.subscribe();
    tasks.spawn(async move {
        loop {
            // A write that failed is tried again by the next pass.
            let _ = tokio::time::timeout(Duration::from_secs(1), changes.changed()).await;
            core.pass().await;
        }
    });
    tasks
}

struct Cache {
    kind: Kind,
    resource: ApiResource,
    namespace: String,
    store: Store<DynamicObject>,
}

impl Cache {
    fn start(kube: &Kube, kind: Kind, changed: watch::Sender<()>, tasks: &mut JoinSet<()>) -> Self {
        let (api, resource) = kube.dynamic(kind);
        let writer = Writer::new(resource.clone());
        let store = writer.as_reader();
        let events = reflector(writer, watcher(api, watcher::Config::default())).default_backoff();
        tasks.spawn(events.for_each(move |_| {
            changed.send_replace(());
            std::future::ready(())
        }));
        Self {
            kind,
            resource,
            namespace: kube.namespace().to_owned(),
            store,
        }
    }

    fn get(&self, name: &str) -> Option<Arc<DynamicObject>> {
        let key = ObjectRef::new_with(name, self.resource.clone());
        self.store.get(&key.within(&self.namespace))
    }
}

struct Core {
    kube: Kube,
    clusters: Cache,
    machines: Cache,
    proxmox_clusters: Cache,
    proxmox_machines: Cache,
}

impl Core {
    async fn pass(&self) {
        for cluster in self.clusters.store.state() {
            if !is_paused(&cluster) {
                let _ = self.cluster(&cluster).await;
            }
        }
        for machine in self.machines.store.state() {
            let cluster = self.clusters.get(machine.data.text("/spec/clusterName"));
            if !is_paused(&machine) && !cluster.is_some_and(|cluster| is_paused(&cluster)) {
                let _ = self.machine(&machine).await;
            }
        }
    }

    async fn cluster(&self, cluster: &DynamicObject) -> Result<()> {
        let name = cluster.name_any();
        self.adopt(kind::CLUSTER, cluster, &self.proxmox_clusters)
            .await?;
        if cluster.metadata.deletion_timestamp.is_some() {
            let mut machines = self.kube.list(kind::MACHINE).await?;
            machines.retain(|machine| machine["spec"]["clusterName"] == name);
            for machine in machines.iter().filter(|machine| !machine.is_deleting()) {
                self.kube.delete(kind::MACHINE, machine.name()).await?;
            }
            if machines.is_empty() {
                self.finalize(kind::CLUSTER, cluster, &self.proxmox_clusters)
                    .await?;
            }
        } else if let Some(infrastructure) = to_publish(cluster, &self.proxmox_clusters) {
            let endpoint = &infrastructure.data["spec"]["controlPlaneEndpoint"];
            if !endpoint.text("/host").is_empty() {
                let spec = json!({"spec": {"controlPlaneEndpoint": endpoint}});
                self.kube.patch(kind::CLUSTER, &name, spec).await?;
            }
            let status = json!({
                "initialization": {"infrastructureProvisioned": true},
                "failureDomains": infrastructure.data["status"]["failureDomains"],
            });
            self.kube.patch_status(kind::CLUSTER, &name, status).await?;
        }
        Ok(())
    }

    async fn machine(&self, machine: &DynamicObject) -> Result<()> {
        let name = machine.name_any();
        self.adopt(kind::MACHINE, machine, &self.proxmox_machines)
            .await?;
        if machine.metadata.deletion_timestamp.is_some() {
            self.finalize(kind::MACHINE, machine, &self.proxmox_machines)
                .await?;
        } else if let Some(infrastructure) = to_publish(machine, &self.proxmox_machines)
            && let Some(provider_id) = infrastructure.data["spec"]["providerID"].as_str()
        {
            let spec = json!({"spec": {"providerID": provider_id}});
            self.kube.patch(kind::MACHINE, &name, spec).await?;
            let status = json!({
                "initialization": {"infrastructureProvisioned": true},
                "addresses": infrastructure.data["status"]["addresses"],
            });
            self.kube.patch_status(kind::MACHINE, &name, status).await?;
        }
        Ok(())
    }

    /// Gives the owner a finalizer, and its infrastructure object an owner and a cluster label.
    async fn adopt(&self, kind: Kind, owner: &DynamicObject, cache: &Cache) -> Result<()> {
        if owner.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let name = owner.name_any();
        if !has_finalizer(owner) {
            let finalizers = [owner.finalizers(), &[FINALIZER.to_owned()]].concat();
            self.update(kind, owner, json!({"finalizers": finalizers}))
                .await?;
        }
        if let Some(object) = cache.get(owner.data.text("/spec/infrastructureRef/name"))
            && object.owner_references().is_empty()
            && !is_paused(&object)
        {
            let reference = kind.object(&name, json!({"metadata": {"uid": owner.uid()}}));
            let cluster = owner.data["spec"]["clusterName"].as_str().unwrap_or(&name);
            let metadata = json!({
                "ownerReferences": [reference.as_owner()],
                "labels": {CLUSTER_LABEL: cluster},
            });
            self.update(cache.kind, &object, metadata).await?;
        }
        Ok(())
    }

    /// Changes an object's metadata, unless the object has changed since it was seen.
    async fn update(&self, kind: Kind, seen: &DynamicObject, metadata: Value) -> Result<()> {
        let metadata = merged(
            metadata,
            &json!({"resourceVersion": seen.resource_version()}),
        );
        self.kube
            .patch(kind, &seen.name_any(), json!({"metadata": metadata}))
            .await
            .map(drop)
    }

    /// Deletes the owner's infrastructure object, and lets the owner go once that is gone.
    async fn finalize(&self, kind: Kind, owner: &DynamicObject, cache: &Cache) -> Result<()> {
        let name = owner.data.text("/spec/infrastructureRef/name");
        let cached = cache.get(name);
        let is_going = cached.is_some_and(|object| object.metadata.deletion_timestamp.is_some());
        if is_going || !has_finalizer(owner) {
            return Ok(());
        }
        if self.kube.find(cache.kind, name).await?.is_some() {
            return self.kube.delete(cache.kind, name).await;
        }
        let others: Vec<_> = (owner.finalizers().iter())
            .filter(|finalizer| *finalizer != FINALIZER)
            .collect();
        self.update(kind, owner, json!({"finalizers": others}))
            .await
    }
}

/// The owner's infrastructure object, if it is provisioned and the owner does not say so yet.
fn to_publish(owner: &DynamicObject, cache: &Cache) -> Option<Arc<DynamicObject>> {
    if owner.data["status"]["initialization"]["infrastructureProvisioned"] == true {
        return None;
    }
    let infrastructure = cache.get(owner.data.text("/spec/infrastructureRef/name"))?;
    infrastructure
        .data
        .is_provisioned()
        .then_some(infrastructure)
}

fn has_finalizer(object: &DynamicObject) -> bool {
    object.finalizers().iter().any(|name| name == FINALIZER)
}

fn is_paused(object: &DynamicObject) -> bool {
    object.data["spec"]["paused"] == true || object.annotations().contains_key(PAUSED)
}
