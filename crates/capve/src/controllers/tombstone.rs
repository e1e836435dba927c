//! Tombstones: what is left of an abandoned machine until its VM can be destroyed.
//!
//! A tombstone is a ConfigMap that the ProxmoxCluster owns. It holds the machine's record and owns
//! its claims, so the addresses stay taken for as long as the VM could come back with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use capve_api::capi::{CLUSTER_NAME_LABEL, Cluster, WATCH_FILTER_LABEL};
use capve_api::names::{ABANDON_ANNOTATION, MACHINE_FINALIZER};
use capve_api::{ProxmoxCluster, ProxmoxMachine};
use capve_plan::address::{TOMBSTONE_ADDRESSES, UsesAddresses};
use capve_plan::placement::Reservation;
use capve_plan::reservation::Entry;
use capve_plan::{Problem, Reason, Record, Retry, TOMBSTONE_RECORD, Track, VmSpec, Wait};
use futures::stream;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::address;
use super::harness::{Halt, Harness, Link, ObjectMemory, Scope, SiteAccess, Store};
use crate::context::Context;
use crate::k8s::{self, Cache, Caches, Change, Error, TOMBSTONE_LABEL};

/// On a built-in kind, Kubernetes takes only a finalizer with a path.
const FINALIZER: &str = "capve.cluster.x-k8s.io/tombstone";
const CONCURRENCY: usize = 4;
/// Nothing that a tombstone waits for in Kubernetes wakes it.
const LATER: Retry = Retry::After(Wait::RECHECK);

fn name(record: &Record) -> String {
    format!("capve-tombstone-{}", record.uuid)
}

pub(crate) fn exists(ctx: &Context, record: &Record) -> bool {
    ctx.caches
        .tombstones
        .get(&record.namespace, &name(record))
        .is_some()
}

/// Hands `machine`'s record and claims to a tombstone, and returns its name. It can be repeated.
pub(crate) async fn raise(
    ctx: &Context,
    machine: &ProxmoxMachine,
    cluster: &ProxmoxCluster,
    record: &Record,
) -> Result<String, Error> {
    let inherited = |key: &str| Some((key.to_owned(), k8s::label(machine, key)?.to_owned()));
    let labels = [CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL]
        .into_iter()
        .filter_map(inherited);
    let metadata = ObjectMeta {
        name: Some(name(record)),
        namespace: machine.namespace(),
        labels: Some(
            labels
                .chain([(TOMBSTONE_LABEL.into(), "true".into())])
                .collect(),
        ),
        owner_references: Some(vec![k8s::owner_reference(cluster)]),
        finalizers: Some(vec![FINALIZER.into()]),
        ..ObjectMeta::default()
    };
    let addresses = machine.used_addresses();
    let addresses: Vec<_> = addresses.iter().map(ToString::to_string).collect();
    let data = Some(BTreeMap::from([
        (TOMBSTONE_RECORD.into(), serde_json::to_string(record)?),
        (TOMBSTONE_ADDRESSES.into(), addresses.join(" ")),
    ]));
    let tombstone = match ctx.caches.tombstones.get(&record.namespace, &name(record)) {
        Some(tombstone) => tombstone,
        None => {
            ctx.caches
                .tombstones
                .create(&ConfigMap {
                    metadata,
                    data,
                    ..ConfigMap::default()
                })
                .await?
        }
    };
    for claim in ctx.caches.claims_owned_by(machine) {
        let owners = json!({"metadata": {"ownerReferences": [k8s::owner_reference(&*tombstone)]}});
        ctx.caches.claims.patch(&claim, owners).await?;
    }
    Ok(name(record))
}

pub async fn run(ctx: Arc<Context>) {
    Harness::<TombstoneScope>::new()
        .run(&ctx, stream::empty(), CONCURRENCY)
        .await;
}

struct TombstoneScope {
    tombstone: Arc<ConfigMap>,
    cluster: Option<Arc<Cluster>>,
    site: Result<SiteAccess, Problem>,
}

impl Scope for TombstoneScope {
    type Object = ConfigMap;
    type State = ();
    type Shared = ();
    const CONTROLLER: &'static str = "tombstone";
    const FINALIZER: &'static str = FINALIZER;

    fn cache(caches: &Caches) -> &Cache<ConfigMap> {
        &caches.tombstones
    }

    fn of(ctx: &Context, tombstone: Arc<ConfigMap>) -> Self {
        let (caches, namespace) = (&ctx.caches, k8s::namespace(&*tombstone));
        let site = || {
            let message = "its ProxmoxCluster, which says how to reach Proxmox, is gone";
            let cluster = caches.proxmox_clusters.owner_of(&*tombstone);
            let cluster = cluster.ok_or_else(|| Problem::new(Reason::DeletionFailed, message))?;
            SiteAccess::of(
                ctx,
                &cluster,
                Some(&Record::of_tombstone(&tombstone)?),
                None,
            )
        };
        Self {
            cluster: k8s::cluster_name(&*tombstone)
                .and_then(|name| caches.clusters.get(namespace, name)),
            site: site(),
            tombstone,
        }
    }

    fn object(&self) -> &Arc<ConfigMap> {
        &self.tombstone
    }

    fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_deref()
    }

    fn site(&self) -> Result<&SiteAccess, Problem> {
        self.site.as_ref().map_err(Clone::clone)
    }

    fn changed(ctx: &Context, (): &(), change: &Change<ConfigMap>) {
        if let Some(gone) = change.gone() {
            (ctx.connections.sites).release(k8s::namespace(gone), &reservation_name(gone));
        }
    }

    async fn report_pause(&self, _: &Context) -> Result<Retry, Halt> {
        Ok(LATER)
    }

    async fn reconcile(
        &self,
        ctx: &Context,
        (): &(),
        memory: &mut ObjectMemory<()>,
    ) -> Result<Retry, Halt> {
        let tombstone = &*self.tombstone;
        let record = match Record::of_tombstone(tombstone) {
            Ok(record) => record,
            Err(problem) => return refused(ctx, tombstone, &problem).await,
        };
        // The machine may not have handed over all its claims yet, or may never have been deleted.
        let machine = (ctx.caches.proxmox_machines).get(&record.namespace, &record.name);
        if machine.is_some_and(|machine| {
            (k8s::has_finalizer(&*machine, MACHINE_FINALIZER) || !k8s::is_deleting(&*machine))
                && machine.spec.provider_id == Some(record.provider_id())
        }) {
            return Ok(LATER);
        }
        if k8s::is_abandoned(tombstone) {
            return remove(ctx, tombstone).await;
        }
        let mut store = Store::new(ctx, self);
        let outcome = match Link::of(ctx, self).await {
            Ok(Some(link)) => {
                // The VMID may be free already, with a request of the machine's still on its way to it.
                let entry = (record.vmid).map(|vmid| Entry::firm(Reservation::unplaced(vmid)));
                let named = record.with(|named| named.name = reservation_name(tombstone));
                (ctx.connections.sites).enter(link.connection.site(), &named, entry, true);
                let desired = VmSpec::bare(&record.name, &link.proxmox_cluster.spec);
                let mut driver =
                    store.driver(&link, desired, memory.vm(&record, true), record.clone());
                driver.follow(Track::Teardown).await?
            }
            Ok(None) => return Ok(LATER),
            Err(problem) => Err(problem.into()),
        };
        match outcome {
            Ok(_) => remove(ctx, &store.object).await,
            Err(wait) if wait.problem.reason == Reason::CopiedObject => {
                refused(ctx, &store.object, &wait.problem).await
            }
            Err(Wait { problem, retry }) => {
                warn_of_wait(ctx, tombstone, &problem);
                Ok(retry)
            }
        }
    }

    fn stored_text(tombstone: &ConfigMap) -> Option<&str> {
        Some(tombstone.data.as_ref()?.get(TOMBSTONE_RECORD)?)
    }

    fn patch(&self, _: &ConfigMap, record: &Record) -> Result<(String, Value), Error> {
        let text = serde_json::to_string(record)?;
        Ok((text.clone(), json!({"data": {TOMBSTONE_RECORD: text}})))
    }
}

/// No machine can have this name, so a successor of the same name has its own entry.
fn reservation_name(tombstone: &ConfigMap) -> String {
    format!("/{}", tombstone.name_any())
}

fn warn_of_wait(ctx: &Context, tombstone: &ConfigMap, problem: &Problem) {
    if !problem.reason.is_progress() {
        let message = format!(
            "{}. If the VM is gone for good, annotate this ConfigMap with {ABANDON_ANNOTATION}=true",
            problem.message.trim_end_matches('.')
        );
        ctx.events.warning(tombstone, problem.reason, &message);
    }
}

async fn refused(ctx: &Context, tombstone: &ConfigMap, problem: &Problem) -> Result<Retry, Halt> {
    if !k8s::is_abandoned(tombstone) {
        (ctx.events).warning(tombstone, problem.reason, &problem.message);
        // A copy stands for nothing. A damaged record may stand for a VM.
        if problem.reason != Reason::CopiedObject {
            return Ok(Retry::OnEvent);
        }
    }
    remove(ctx, tombstone).await
}

async fn remove(ctx: &Context, tombstone: &ConfigMap) -> Result<Retry, Halt> {
    address::release_claims(ctx, tombstone).await?;
    let cache = &ctx.caches.tombstones;
    if !k8s::is_deleting(tombstone) {
        cache.delete(tombstone).await?;
    }
    if let Some(deleting) = cache.get(k8s::namespace(tombstone), &tombstone.name_any()) {
        cache.remove_finalizer(&deleting, FINALIZER).await?;
    }
    Ok(Retry::OnEvent)
}
